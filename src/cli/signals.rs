//! Holds back interrupts while a temporary file exists, so that none is left behind.
//!
//! Only the main thread writes files. Every other thread is started while signals are held back
//! and keeps that mask, so a signal waits for the main thread and then has its usual effect.

use nix::sys::signal::{SigSet, Signal};

/// While this lives, requests to end the process wait.
pub struct Deferred(SigSet);

impl Deferred {
    pub fn new() -> Self {
        let signals = Signal::SIGINT | Signal::SIGTERM | Signal::SIGHUP | Signal::SIGQUIT;
        // SIGXFSZ stays blocked for good: a write past `ulimit -f` then fails like any other.
        let blocked = (signals | Signal::SIGXFSZ).thread_block();
        blocked.expect("these signals can be blocked");
        Self(signals)
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        self.0
            .thread_unblock()
            .expect("these signals can be unblocked");
    }
}
