//! How far one file may expand. Compression lets a few bytes ask for any amount of time and memory.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::error::{Result, invalid};

/// Each limit is its floor plus this many times the file's size.
const RATIO: u64 = 256;
const HELD_FLOOR: u64 = 256 << 20;
/// Disk images and freshly made tensors are mostly zeros, which compress 30,000 times.
const READ_FLOOR: u64 = 16 << 30;

/// What each member, section, bundle and entry counts as, since millions of empty ones compress to
/// nothing but cost time and memory all the same.
pub(super) const PART_COST: usize = 1024;

pub(super) struct Allowance {
    file_size: u64,
    /// The bytes that were taken into memory.
    held: AtomicU64,
    /// Those, and the bytes that were only read past.
    read: AtomicU64,
}

impl Allowance {
    pub(super) fn new(file_size: u64) -> Self {
        Self {
            file_size,
            held: AtomicU64::new(0),
            read: AtomicU64::new(0),
        }
    }

    /// Counts `size` more bytes as taken into memory, and fails past the limit.
    pub(super) fn hold(&self, size: usize) -> Result<()> {
        self.held
            .update(Relaxed, Relaxed, |held| held.saturating_add(size as u64));
        self.read(size as u64)
    }

    /// Counts `size` more bytes as read and not kept, and fails past the limit.
    pub(super) fn read(&self, size: u64) -> Result<()> {
        self.read
            .update(Relaxed, Relaxed, |read| read.saturating_add(size));
        self.check()
    }

    /// Counts only `kept` bytes as still in memory, unless the limit has been passed already.
    pub(super) fn release(&self, kept: usize) {
        if self.check().is_ok() {
            self.held.store(kept as u64, Relaxed);
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        for (total, floor) in [(&self.held, HELD_FLOOR), (&self.read, READ_FLOOR)] {
            let limit = floor.saturating_add(self.file_size.saturating_mul(RATIO));
            if total.load(Relaxed) > limit {
                return Err(invalid!(
                    "the file's contents are past the limit of {limit} bytes \
                     ({} MiB plus {RATIO} times the file's size)",
                    floor >> 20
                ));
            }
        }
        Ok(())
    }
}
