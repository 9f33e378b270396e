//! The thread pool. Work is cut into tasks whose results never depend on how they are scheduled.

use std::cell::Cell;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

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

thread_local! {
    static SHOULD_STOP: Cell<Option<fn() -> bool>> = const { Cell::new(None) };
}

/// Runs `work`, polling `should_stop` on this thread whenever it waits for the pool.
pub fn interruptible<R>(should_stop: fn() -> bool, work: impl FnOnce() -> R) -> R {
    let outer = SHOULD_STOP.replace(Some(should_stop));
    let result = work();
    SHOULD_STOP.set(outer);
    result
}

/// Maps `tasks` in order. A single task runs on the calling thread.
pub fn map<T: Send, R: Send>(
    tasks: Vec<T>,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    if tasks.len() <= 1 {
        return tasks.into_iter().map(work).collect();
    }
    let stopped = AtomicBool::new(false);
    let run = || {
        let guarded = |task| match stopped.load(Ordering::Relaxed) {
            true => Err(Error::Interrupted),
            false => work(task),
        };
        tasks.into_par_iter().with_max_len(1).map(guarded).collect()
    };
    let Some(should_stop) = SHOULD_STOP.get() else {
        return pool().install(run);
    };
    let (sender, receiver) = mpsc::channel();
    pool().in_place_scope(|scope| {
        scope.spawn(move |_| drop(sender.send(run())));
        loop {
            match receiver.recv_timeout(Duration::from_millis(50)) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) if !should_stop() => {}
                Err(_) => {
                    stopped.store(true, Ordering::Relaxed);
                    return Err(Error::Interrupted);
                }
            }
        }
    })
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
