//! Mapped files whose pages may fail: an input that is cut short, or a result on a full disk.
//!
//! Touching such a page raises SIGBUS, which would end the run without a word. The handler puts
//! zeros in place of the whole mapping, and the caller throws away whatever was made with them.

use std::fs::File;
use std::io;
use std::ops::{Deref, DerefMut, Range};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use hotswap_rewrite::tree::Memory;
use memmap2::{Advice, Mmap, MmapMut};
use nix::libc::{self, c_int, c_void, siginfo_t};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::unistd::{Whence, lseek};

/// Files are done one at a time, so these describe the latest mapping of each kind.
static INPUT: Guard = Guard::new();
static OUTPUT: Guard = Guard::new();

/// What the handler knows of a mapping.
struct Guard {
    start: AtomicUsize,
    size: AtomicUsize,
    is_lost: AtomicBool,
}

impl Guard {
    const fn new() -> Self {
        Self {
            start: AtomicUsize::new(0),
            size: AtomicUsize::new(0),
            is_lost: AtomicBool::new(false),
        }
    }

    fn watch(&self, mapped: &[u8]) -> io::Result<()> {
        self.start.store(mapped.as_ptr().addr(), SeqCst);
        self.size.store(mapped.len(), SeqCst);
        self.is_lost.store(false, SeqCst);
        let handler = SigHandler::SigAction(on_bus_error);
        let action = SigAction::new(handler, SaFlags::SA_ONSTACK, SigSet::empty());
        // SAFETY: the handler makes only system calls.
        unsafe { sigaction(Signal::SIGBUS, &action)? };
        Ok(())
    }

    /// Another mapping may get the same addresses.
    fn forget(&self, mapped: &[u8]) {
        if self.start.load(SeqCst) == mapped.as_ptr().addr() {
            self.size.store(0, SeqCst);
        }
    }

    fn holds(&self, address: usize) -> bool {
        address.wrapping_sub(self.start.load(SeqCst)) < self.size.load(SeqCst)
    }
}

pub struct InputMapping(Mmap);

impl InputMapping {
    pub fn new(file: &File) -> io::Result<Self> {
        // SAFETY: we replace files by renaming, which leaves a mapped one as it was. If another
        // process edits it, the result is thrown away.
        let map = unsafe { Mmap::map(file)? };
        INPUT.watch(&map)?;
        Ok(Self(map))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Whether a page could not be read, so that the bytes are no longer the file's.
    pub fn is_lost(&self) -> bool {
        INPUT.is_lost.load(SeqCst)
    }
}

impl Drop for InputMapping {
    fn drop(&mut self) {
        INPUT.forget(&self.0);
    }
}

pub struct OutputMapping {
    map: MmapMut,
    file: File,
    /// The ranges of which few pages are written.
    sparse: Vec<Range<usize>>,
}

impl OutputMapping {
    /// Huge pages halve the time for a file whose space `is_reserved`, and double it otherwise.
    pub fn new(file: &File, is_reserved: bool) -> io::Result<Self> {
        // SAFETY: the file is new, has a temporary name, and only its owner may open it.
        let map = unsafe { MmapMut::map_mut(file)? };
        if is_reserved {
            let _only_a_hint = map.advise(Advice::HugePage);
        }
        OUTPUT.watch(&map)?;
        Ok(Self {
            map,
            file: file.try_clone()?,
            sparse: Vec::new(),
        })
    }

    /// Whether a page of the latest one could not be stored, so that its file lacks the bytes.
    pub fn is_lost() -> bool {
        OUTPUT.is_lost.load(SeqCst)
    }
}

impl Memory for OutputMapping {
    fn expect_sparse(&mut self, range: Range<usize>) {
        for advice in [Advice::NoHugePage, Advice::Random] {
            let _only_a_hint = self.map.advise_range(advice, range.start, range.len());
        }
        self.sparse.push(range);
    }

    /// A file system that does not track holes reports none.
    fn holes(&self) -> Vec<Range<usize>> {
        let seek = |from: usize, whence| {
            lseek(&self.file, from as _, whence)
                .ok()
                .map(|to| to as usize)
        };
        let mut holes = Vec::new();
        for range in &self.sparse {
            let mut from = range.start;
            while let Some(start) = seek(from, Whence::SeekHole).filter(|&start| start < range.end)
                && let Some(end) = seek(start, Whence::SeekData).filter(|&end| end > start)
            {
                holes.push(start..end.min(range.end));
                from = end;
            }
        }
        holes.sort_by_key(|hole| hole.start);
        holes
    }
}

impl Deref for OutputMapping {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.map
    }
}

impl DerefMut for OutputMapping {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.map
    }
}

impl Drop for OutputMapping {
    fn drop(&mut self) {
        OUTPUT.forget(&self.map);
    }
}

extern "C" fn on_bus_error(signal: c_int, info: *mut siginfo_t, _: *mut c_void) {
    const FLAGS: c_int = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the kernel passes a valid `info`.
    let address = unsafe { (*info).si_addr() }.addr();
    let guards = [
        (&INPUT, libc::PROT_READ),
        (&OUTPUT, libc::PROT_READ | libc::PROT_WRITE),
    ];
    let is_replaced = guards.into_iter().any(|(guard, protection)| {
        let (start, size) = (guard.start.load(SeqCst), guard.size.load(SeqCst));
        guard.holds(address) && {
            guard.is_lost.store(true, SeqCst);
            // SAFETY: only the mapping that faulted is replaced.
            unsafe { libc::mmap(start as _, size, protection, FLAGS, -1, 0) != libc::MAP_FAILED }
        }
    });
    if !is_replaced {
        // SAFETY: both calls are allowed in a handler.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holes_hold_no_written_byte_and_a_lost_page_is_noticed() {
        let file = tempfile::tempfile().unwrap();
        file.set_len(1 << 20).unwrap();
        let mut mapping = OutputMapping::new(&file, false).unwrap();
        mapping.expect_sparse(0..1 << 20);
        let written = [0, 100_000, 700_001, (1 << 20) - 1];
        written.iter().for_each(|&at| mapping[at] = 1);
        let holes = mapping.holes();
        assert!(
            holes
                .iter()
                .all(|hole| !written.iter().any(|at| hole.contains(at)))
        );

        assert!(!OutputMapping::is_lost());
        file.set_len(0).unwrap();
        std::hint::black_box(&mut mapping)[1 << 19] = 1;
        assert!(OutputMapping::is_lost());
    }
}
