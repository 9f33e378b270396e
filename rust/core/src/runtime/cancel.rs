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
    /// Present on the calling thread alone.
    poll: Option<Poll>,
}

/// How to ask the user whether to stop, and when that was last done.
struct Poll {
    should_stop: fn() -> bool,
    last_asked: Instant,
}

impl Poll {
    /// The question to put, if it is time to ask again.
    fn take_if_due(&mut self) -> Option<fn() -> bool> {
        if self.last_asked.elapsed() <= POLL_INTERVAL {
            return None;
        }
        self.last_asked = Instant::now();
        Some(self.should_stop)
    }
}

thread_local! {
    static WATCH: RefCell<Option<Watch>> = const { RefCell::new(None) };
}

/// Runs `work` with `watch` as this thread's, and then puts back the one that it had.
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
    let poll = Poll { should_stop, last_asked: Instant::now() };
    let watch = Watch { token: token.clone(), poll: Some(poll) };
    let result = watching(watch, work);
    if token.0.load(Ordering::Relaxed) { Err(Error::Interrupted.into()) } else { result }
}

impl Token {
    /// The token of the call that this thread works for.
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
        Some((token.clone(), poll.as_mut().and_then(Poll::take_if_due)))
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::parallel;

    /// Works until it is told to stop, or else for longer than any test should take.
    fn work_until_stopped() -> crate::Result<()> {
        let start = Instant::now();
        while start.elapsed() < Duration::from_secs(30) {
            check()?;
            std::thread::sleep(Duration::from_millis(1));
        }
        panic!("the request to stop never came");
    }

    #[test]
    fn a_request_reaches_every_thread_and_ends_with_its_call() {
        let result =
            interruptible(|| true, || parallel::map(vec![(); 8], |()| work_until_stopped()));
        assert_eq!(result, Err(Error::Interrupted));
        assert!(!is_requested());
    }

    #[test]
    fn unfinished_work_is_never_returned() {
        let result = interruptible(|| true, || Ok::<_, Error>(work_until_stopped().is_ok()));
        assert_eq!(result, Err(Error::Interrupted));
    }

    #[test]
    fn work_goes_on_while_the_answer_is_no() {
        let work = || {
            std::thread::sleep(2 * POLL_INTERVAL);
            check()
        };
        assert_eq!(interruptible(|| false, work), Ok(()));
    }
}
