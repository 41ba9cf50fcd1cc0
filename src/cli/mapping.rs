//! A mapped file that may be cut short while it is read.
//!
//! Touching a page that is gone raises SIGBUS, which would end the run without a word. The handler
//! puts zeros there, and the caller throws away whatever was made of them.

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use memmap2::Mmap;
use nix::libc::{self, c_int, c_void, siginfo_t};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

/// Files are done one at a time, so these describe the latest mapping.
static START: AtomicUsize = AtomicUsize::new(0);
static SIZE: AtomicUsize = AtomicUsize::new(0);
static IS_LOST: AtomicBool = AtomicBool::new(false);

pub struct Mapping(Mmap);

impl Mapping {
    pub fn new(file: &File) -> io::Result<Self> {
        let action = SigAction::new(
            SigHandler::SigAction(on_bus_error),
            SaFlags::SA_ONSTACK,
            SigSet::empty(),
        );
        // SAFETY: the handler makes only system calls. We replace files by renaming, which leaves
        // a mapped one as it was. If another process edits it, the result is thrown away.
        let map = unsafe {
            sigaction(Signal::SIGBUS, &action)?;
            Mmap::map(file)?
        };
        START.store(map.as_ptr().addr(), SeqCst);
        SIZE.store(map.len(), SeqCst);
        IS_LOST.store(false, SeqCst);
        Ok(Self(map))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Whether a page could not be read, so that the bytes are no longer the file's.
    pub fn is_lost(&self) -> bool {
        IS_LOST.load(SeqCst)
    }
}

extern "C" fn on_bus_error(signal: c_int, info: *mut siginfo_t, _: *mut c_void) {
    let (start, size) = (START.load(SeqCst), SIZE.load(SeqCst));
    let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    IS_LOST.store(true, SeqCst);
    // SAFETY: the kernel passes a valid `info`, and only the mapping that faulted is replaced.
    unsafe {
        if (*info).si_addr().addr().wrapping_sub(start) >= size
            || libc::mmap(start as _, size, libc::PROT_READ, flags, -1, 0) == libc::MAP_FAILED
        {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}
