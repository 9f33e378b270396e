//! Stops long work when the user asks, on every thread that shares in it.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::Error;

/// How often the user is asked.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A flag that one call's threads share.
#[derive(Clone, Default)]
pub(crate) struct Token(Arc<AtomicBool>);

/// What a thread knows of the call that it works for.
struct Watch {
    token: Token,
    /// On the calling thread alone: how to ask the user, and when that was last done.
    poll: Option<(fn() -> bool, Instant)>,
}

thread_local! {
    static WATCH: RefCell<Option<Watch>> = const { RefCell::new(None) };
}

fn watching<R>(watch: Watch, work: impl FnOnce() -> R) -> R {
    let outer = WATCH.replace(Some(watch));
    let result = work();
    WATCH.set(outer);
    result
}

/// Runs `work`, calling `should_stop` now and then on this thread. Once that has said yes, the
/// result is [`Error::Interrupted`], so the work may leave anything unfinished.
pub fn interruptible<T, E: From<Error>>(
    should_stop: fn() -> bool,
    work: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    let token = Token::default();
    let watch = Watch { token: token.clone(), poll: Some((should_stop, Instant::now())) };
    let result = watching(watch, work);
    if token.0.load(Ordering::Relaxed) { Err(Error::Interrupted.into()) } else { result }
}

impl Token {
    /// That of the call which this thread works for.
    pub(crate) fn current() -> Self {
        WATCH.with_borrow(|watch| watch.as_ref().map(|own| own.token.clone())).unwrap_or_default()
    }

    /// Runs `work` on a helper thread, as a part of this token's call.
    pub(crate) fn share<R>(&self, work: impl FnOnce() -> R) -> R {
        watching(Watch { token: self.clone(), poll: None }, work)
    }
}

/// Whether this is the thread that asks the user, and so must not wait for long.
pub(crate) fn is_polling_thread() -> bool {
    WATCH.with_borrow(|watch| watch.as_ref().is_some_and(|own| own.poll.is_some()))
}

/// Whether to give up. It takes tens of nanoseconds, so ask between steps of a microsecond or more.
pub(crate) fn is_requested() -> bool {
    let Some((token, due)) = WATCH.with_borrow_mut(|watch| {
        let Watch { token, poll } = watch.as_mut()?;
        let due = poll.as_mut().filter(|(_, last)| last.elapsed() > POLL_INTERVAL);
        let due = due.map(|(should_stop, last)| {
            *last = Instant::now();
            *should_stop
        });
        Some((token.clone(), due))
    }) else {
        return false;
    };
    // A signal handler may call back into this crate, so nothing is borrowed while it runs.
    if !token.0.load(Ordering::Relaxed) && due.is_some_and(|should_stop| should_stop()) {
        token.0.store(true, Ordering::Relaxed);
    }
    token.0.load(Ordering::Relaxed)
}

/// [`is_requested`], as an error.
pub(crate) fn check() -> crate::Result<()> {
    if is_requested() { Err(Error::Interrupted) } else { Ok(()) }
}

/// [`is_requested`], if algebra on `width` columns takes long enough to be worth the asking.
#[inline(always)]
pub(crate) fn is_requested_at_width(width: usize) -> bool {
    width >= 48 && is_requested()
}
