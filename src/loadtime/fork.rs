//! Keeps `fork` from copying this library in the middle of its work.
//!
//! A child has only the thread that forked. A lock that another thread held would stay locked, and
//! a rewrite that it had begun would be waited for in vain. So `fork` waits until no thread is at work.

use std::cell::Cell;
use std::sync::{Once, PoisonError, RwLock, RwLockWriteGuard};

/// Work shares this lock, and `fork` takes it alone.
static GATE: RwLock<()> = RwLock::new(());

thread_local! {
    static HELD_ACROSS_FORK: Cell<Option<RwLockWriteGuard<'static, ()>>> = const { Cell::new(None) };
}

/// Runs `work` while no thread forks. It must call neither this function again nor the HSA
/// runtime, whose own `fork` handlers take locks.
pub fn hold_off<R>(work: impl FnOnce() -> R) -> R {
    static HANDLERS: Once = Once::new();
    HANDLERS.call_once(|| {
        // SAFETY: the handlers take no arguments, and the library is never unloaded.
        unsafe { libc::pthread_atfork(Some(close), Some(open), Some(open)) };
    });
    let _working = GATE.read().unwrap_or_else(PoisonError::into_inner);
    work()
}

extern "C" fn close() {
    let guard = GATE.write().unwrap_or_else(PoisonError::into_inner);
    // A thread that forks while it exits has no thread-local storage, so it unlocks at once.
    let _ = HELD_ACROSS_FORK.try_with(|held| held.set(Some(guard)));
}

extern "C" fn open() {
    let _ = HELD_ACROSS_FORK.try_with(Cell::take);
}
