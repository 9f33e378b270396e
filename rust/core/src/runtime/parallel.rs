//! The thread pool. Work is cut into tasks whose results never depend on how they are scheduled.

use std::ops::Range;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, OnceLock};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::runtime::cancel::{self, Token};
use crate::{Error, Result};

/// A forked child inherits a pool but not its threads, so each process appends its own to this list.
struct ProcessPool {
    process: u32,
    pool: ThreadPool,
    next: OnceLock<Box<ProcessPool>>,
}

fn pool() -> &'static ThreadPool {
    static FIRST: OnceLock<Box<ProcessPool>> = OnceLock::new();
    let process = std::process::id();
    let mut slot = &FIRST;
    loop {
        let entry = slot.get_or_init(|| {
            let builder = ThreadPoolBuilder::new().num_threads(threads());
            Box::new(ProcessPool {
                process,
                pool: builder.build().expect("threads can be started"),
                next: OnceLock::new(),
            })
        });
        if entry.process == process {
            return &entry.pool;
        }
        slot = &entry.next;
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
    (250_000 / nanoseconds.max(1)).max(1)
}

/// Tasks for `items` of about `nanoseconds` and `rows_each` output rows apiece.
pub fn tasks(items: usize, nanoseconds: usize, rows_each: usize) -> Vec<(Range<usize>, usize)> {
    // Long tasks get more out of their caches; 32 a thread still balance.
    let share = (items / (32 * threads())).min(64 * grain(nanoseconds));
    pieces(0..items, grain(nanoseconds).max(share))
        .map(|range| (range.clone(), range.len() * rows_each))
        .collect()
}
