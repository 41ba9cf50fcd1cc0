//! Where this library gets its memory.
//!
//! With `malloc` alone, page faults take a third of a large rewrite, and the host's heap keeps
//! what the rewrite has freed. So each large block is a mapping of its own, which asks for huge
//! pages and goes back to the system when it is freed. Small blocks come from the host's `malloc`,
//! which survives `fork` and which memory checkers understand.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_void;
use std::ptr::null_mut;

const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;

#[global_allocator]
static ALLOCATOR: HugePages = HugePages;

struct HugePages;

fn is_mapped(size: usize, layout: Layout) -> bool {
    size >= HUGE_PAGE && layout.align() <= PAGE
}

/// Linux starts a mapping of whole huge pages at the start of one.
fn mapped_size(size: usize) -> usize {
    size.next_multiple_of(HUGE_PAGE)
}

fn block(mapping: *mut c_void) -> *mut u8 {
    if mapping == libc::MAP_FAILED {
        null_mut()
    } else {
        mapping.cast()
    }
}

fn map(size: usize) -> *mut u8 {
    let size = mapped_size(size);
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the mapping is new. If either call fails, the advice has no effect.
    unsafe {
        let mapping = libc::mmap(null_mut(), size, protection, flags, -1, 0);
        libc::madvise(mapping, size, libc::MADV_HUGEPAGE);
        block(mapping)
    }
}

// SAFETY: a block's layout says which of the two sources it came from, and it goes back to that one.
#[expect(
    clippy::undocumented_unsafe_blocks,
    reason = "one argument covers them, above"
)]
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match is_mapped(layout.size(), layout) {
            true => map(layout.size()),
            false => unsafe { System.alloc(layout) },
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        match is_mapped(layout.size(), layout) {
            true => map(layout.size()),
            false => unsafe { System.alloc_zeroed(layout) },
        }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        match is_mapped(layout.size(), layout) {
            true => _ = unsafe { libc::munmap(start.cast(), mapped_size(layout.size())) },
            false => unsafe { System.dealloc(start, layout) },
        }
    }

    unsafe fn realloc(&self, start: *mut u8, old: Layout, size: usize) -> *mut u8 {
        match (is_mapped(old.size(), old), is_mapped(size, old)) {
            (false, false) => unsafe { System.realloc(start, old, size) },
            (true, true) => {
                let (from, to) = (mapped_size(old.size()), mapped_size(size));
                block(unsafe { libc::mremap(start.cast(), from, to, libc::MREMAP_MAYMOVE) })
            }
            _ => unsafe {
                let new = self.alloc(Layout::from_size_align_unchecked(size, old.align()));
                if !new.is_null() {
                    new.copy_from_nonoverlapping(start, size.min(old.size()));
                    self.dealloc(start, old);
                }
                new
            },
        }
    }
}
