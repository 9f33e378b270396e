//! The thread pool. Work is cut into tasks whose results never depend on how they are scheduled.

use std::ops::Range;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, OnceLock};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::runtime::cancel::{self, Token};
use crate::{Error, Result};

/// A forked child inherits a pool but not its threads, so each process adds its own to this list.
struct ProcessPool {
    process: u32,
    pool: ThreadPool,
    next: OnceLock<Box<ProcessPool>>,
}

/// The pool of this process, which is started on first use.
fn pool() -> &'static ThreadPool {
    static FIRST: OnceLock<Box<ProcessPool>> = OnceLock::new();
    let process = std::process::id();
    let mut slot = &FIRST;
    loop {
        let link = slot.get_or_init(|| {
            let builder = ThreadPoolBuilder::new().num_threads(threads());
            Box::new(ProcessPool {
                process,
                pool: builder.build().expect("threads can be started"),
                next: OnceLock::new(),
            })
        });
        if link.process == process {
            return &link.pool;
        }
        slot = &link.next;
    }
}

/// The size of the pool: `POLARS_MAX_THREADS`, or one thread per core.
pub fn threads() -> usize {
    static THREADS: OnceLock<usize> = OnceLock::new();
    *THREADS.get_or_init(|| {
        std::env::var("POLARS_MAX_THREADS")
            .ok()
            .and_then(|count| count.parse().ok())
            .or_else(|| std::thread::available_parallelism().ok())
            .map_or(1, std::num::NonZero::get)
    })
}

/// Maps `tasks` in order. The calling thread starts on them at once, and the pool joins in as it
/// wakes. After an error no task is started, and the first in order is the one returned.
pub fn map<T: Send, R: Send>(
    tasks: Vec<T>,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    // Called through a pointer, the work is compiled once and not at each of its calls below.
    let work: &(dyn Fn(T) -> Result<R> + Sync) = std::hint::black_box(&work);
    if tasks.len() <= 1 {
        return tasks.into_iter().map(work).collect();
    }
    let helpers = threads().min(tasks.len()) - 1;
    let mut results: Vec<_> = tasks.iter().map(|_| Err(Error::Interrupted)).collect();
    let queue = Mutex::new(Some(tasks.into_iter().zip(&mut results)));
    let locked = || queue.lock().expect("no task runs under the lock");
    let next = || locked().as_mut()?.next();
    let drain = || {
        while let Some((task, result)) = next() {
            *result = cancel::check().and_then(|()| work(task));
            if result.is_err() {
                locked().take();
            }
        }
    };
    let token = Token::current();
    pool().in_place_scope(|scope| {
        // Nothing is sent: the channel closes when the last helper is done.
        let (busy, helpers_done) = mpsc::channel::<()>();
        for busy in std::iter::repeat_n(busy, helpers) {
            scope.spawn(|_| {
                token.share(drain);
                drop(busy);
            });
        }
        drain();
        // While it waits for the helpers, this thread goes on asking the user whether to stop.
        while cancel::is_polling_thread()
            && helpers_done.recv_timeout(cancel::POLL_INTERVAL) == Err(RecvTimeoutError::Timeout)
        {
            cancel::is_requested();
        }
    });
    drop(queue);
    cancel::check()?;
    results.into_iter().collect()
}

/// Cuts `range` into consecutive pieces of `size`, the last one shorter.
pub fn pieces(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(size).map(move |start| start..end.min(start + size))
}

/// How many items of about `nanoseconds` each make a task worth handing to another thread.
pub fn grain(nanoseconds: usize) -> usize {
    const TASK_NANOSECONDS: usize = 250_000;
    (TASK_NANOSECONDS / nanoseconds.max(1)).max(1)
}

/// Cuts `items` into tasks: each is a range of items, and the number of output rows that it makes.
/// An item takes about `nanoseconds` and makes `rows_each` rows.
pub fn tasks(items: usize, nanoseconds: usize, rows_each: usize) -> Vec<(Range<usize>, usize)> {
    // Long tasks make better use of the cache, and 32 for each thread still balance the load.
    let long_task = (items / (32 * threads())).min(64 * grain(nanoseconds));
    pieces(0..items, grain(nanoseconds).max(long_task))
        .map(|range| (range.clone(), range.len() * rows_each))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn results_come_in_the_order_of_the_tasks() {
        for count in [0, 1, 2, 1000] {
            let squares = map((0..count).collect(), |task: usize| Ok(task * task));
            assert_eq!(squares, Ok((0..count).map(|task| task * task).collect()));
        }
    }

    #[test]
    fn the_first_error_in_order_is_returned() {
        let error = |task: u32| Error::value("task", "small", task.into());
        let work = |task| if task < 70 { Ok(()) } else { Err(error(task)) };
        assert_eq!(map((0..1000).collect(), work), Err(error(70)));
    }

    #[test]
    fn a_task_may_start_tasks_of_its_own() {
        let sum_below = |end: usize| Ok(map((0..end).collect(), Ok)?.iter().sum::<usize>());
        assert_eq!(map(vec![4, 5, 101], sum_below), Ok(vec![6, 10, 5050]));
    }

    #[test]
    fn tasks_cover_each_item_once() {
        assert_eq!(pieces(3..10, 3).collect::<Vec<_>>(), [3..6, 6..9, 9..10]);
        for (items, nanoseconds) in [(0, 1), (10, 0), (100_000, 100), (5000, 1_000_000)] {
            let tasks = tasks(items, nanoseconds, 3);
            assert!(tasks.iter().all(|(range, rows)| *rows == 3 * range.len()));
            assert!(tasks.into_iter().flat_map(|(range, _)| range).eq(0..items));
        }
    }
}
