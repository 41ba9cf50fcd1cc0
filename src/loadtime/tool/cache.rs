//! The rewrites of this process, by the content of their input.
//!
//! An entry is in use while an executable or a load holds it. The others stay for a while, since
//! programs load the same bytes again for the next GPU, but only so many that a program that
//! compiles kernels without end does not grow.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use hotswap_rewrite::{Error, Result};

const IDLE_ENTRIES: usize = 256;
/// The entry that was asked for last stays, whatever its size.
const IDLE_BYTES: usize = 512 << 20;

/// The 128-bit XXH3 hash of an input. A cryptographic hash would cost a fifth of the rewrite, and
/// whoever could forge a collision here already chooses the code that the process runs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Digest(u128);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(twox_hash::XxHash3_128::oneshot(bytes))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// The result of a rewrite. The first thread to ask fills it in, and the others wait for that one.
pub type CacheEntry = Arc<OnceLock<Result<Option<Vec<u8>>>>>;

pub struct Cache {
    /// Each with the time at which it was last asked for.
    entries: BTreeMap<Digest, (CacheEntry, u64)>,
    time: u64,
}

impl Cache {
    pub const EMPTY: Self = Self {
        entries: BTreeMap::new(),
        time: 0,
    };

    pub fn entry(&mut self, digest: Digest) -> CacheEntry {
        self.time += 1;
        let (entry, last_use) = self.entries.entry(digest).or_default();
        *last_use = self.time;
        // A lack of memory says nothing about the input, so the next load tries again.
        if matches!(entry.get(), Some(Err(Error::OutOfResources(_)))) {
            *entry = CacheEntry::default();
        }
        entry.clone()
    }

    /// Drops the idle entries that are past the limits, oldest first.
    pub fn trim(&mut self) {
        let idle = self
            .entries
            .iter()
            .filter(|(_, (entry, _))| Arc::strong_count(entry) == 1);
        let mut idle: Vec<_> = idle
            .map(|(&digest, (entry, last_use))| (Reverse(*last_use), digest, size(entry)))
            .collect();
        idle.sort_unstable();
        let mut bytes = 0;
        for (newer, (_, digest, size)) in idle.into_iter().enumerate() {
            bytes += size;
            if newer >= IDLE_ENTRIES || (newer > 0 && bytes > IDLE_BYTES) {
                self.entries.remove(&digest);
            }
        }
    }
}

fn size(entry: &CacheEntry) -> usize {
    match entry.get() {
        Some(Ok(Some(output))) => output.len(),
        _ => 0,
    }
}
