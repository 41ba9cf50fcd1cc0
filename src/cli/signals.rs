//! Removes the temporary files when the process is asked to end.
//!
//! The signals are blocked in every thread, and one thread waits for them. So an interrupt ends a
//! long write at once, but never falls between two renames that belong together.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use nix::libc;
use nix::sys::signal::{SigSet, Signal, raise};

static TEMPORARY_FILES: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
static UNINTERRUPTED: Mutex<()> = Mutex::new(());

/// Call it before any other thread is started, so that all inherit the mask.
pub fn watch() -> std::io::Result<()> {
    let endings = [
        Signal::SIGINT,
        Signal::SIGTERM,
        Signal::SIGHUP,
        Signal::SIGQUIT,
    ];
    let endings: SigSet = endings.into_iter().filter(|&s| !is_ignored(s)).collect();
    // With SIGXFSZ blocked, a write past `ulimit -f` fails like any other.
    (endings | Signal::SIGXFSZ).thread_block()?;
    let end_when_asked = move || {
        let Ok(signal) = endings.wait() else { return };
        let (_renames, files) = (defer(), temporary_files());
        for file in files.iter() {
            let _nobody_is_left_to_tell = std::fs::remove_file(file);
        }
        let _only_returns_in_process_1 = endings.thread_unblock().and_then(|()| raise(signal));
        std::process::exit(128 + signal as i32);
    };
    std::thread::Builder::new().spawn(end_when_asked).map(drop)
}

/// While the guard lives, a request to end the process waits.
pub fn defer() -> MutexGuard<'static, ()> {
    UNINTERRUPTED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The files to remove.
pub fn temporary_files() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    TEMPORARY_FILES
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
}

/// A blocked signal reaches `sigwait` even if `nohup` set it to be ignored, so this must be asked.
fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as i32, std::ptr::null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
