//! A bitmap with one bit for each dword of a section.
//!
//! Threads fill it together, and any range can be walked without an index: 200 MB of code takes
//! 6 MB, however many addresses are marked.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The bytes of code that one 64-bit group of marks covers.
pub const GROUP: u64 = 64 * 4;

pub struct Marks {
    base: u64,
    groups: Vec<AtomicU64>,
}

impl Marks {
    pub fn new(addresses: &Range<u64>) -> Self {
        let base = addresses.start / GROUP * GROUP;
        let count = (addresses.end - base) / GROUP + 1;
        Self {
            base,
            groups: (0..count).map(|_| AtomicU64::new(0)).collect(),
        }
    }

    /// The bit that stands for an address within its group.
    #[inline]
    pub fn bit(address: u64) -> u64 {
        1 << (address / 4 % 64)
    }

    #[inline]
    fn group(&self, address: u64) -> &AtomicU64 {
        &self.groups[((address - self.base) / GROUP) as usize]
    }

    /// Sets `bits` in the group of `address`. The caller is the only thread that marks within
    /// `own`.
    #[inline]
    pub fn add_bits(&self, address: u64, bits: u64, own: &Range<u64>) {
        let (group, start) = (self.group(address), address / GROUP * GROUP);
        if own.start <= start && start + GROUP <= own.end {
            // Several times quicker than the atomic operation.
            group.store(group.load(Relaxed) | bits, Relaxed);
        } else {
            group.fetch_or(bits, Relaxed);
        }
    }

    #[inline]
    pub fn add(&self, address: u64) {
        self.group(address).fetch_or(Self::bit(address), Relaxed);
    }

    /// Marks every dword of a range. The caller is the only thread that marks within `own`.
    pub fn fill(&self, range: Range<u64>, own: &Range<u64>) {
        for group in (range.start / GROUP * GROUP..range.end).step_by(GROUP as usize) {
            let below =
                |end: u64| !u64::MAX.unbounded_shl((end.saturating_sub(group) / 4).min(64) as u32);
            self.add_bits(group, below(range.end) & !below(range.start), own);
        }
    }

    pub fn remove(&self, address: u64) {
        self.group(address).fetch_and(!Self::bit(address), Relaxed);
    }

    #[inline]
    pub fn has(&self, address: u64) -> bool {
        address.is_multiple_of(4) && self.group(address).load(Relaxed) & Self::bit(address) != 0
    }

    /// The marks of the group that holds an address.
    #[inline]
    pub fn bits(&self, address: u64) -> u64 {
        self.group(address).load(Relaxed)
    }

    /// The marked addresses in a range, in order.
    #[inline]
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = u64> {
        Self::any_within([self], range)
    }

    /// The addresses in a range that any of several sets marks, in order.
    #[inline]
    pub fn any_within<const N: usize>(
        sets: [&Self; N],
        range: Range<u64>,
    ) -> impl Iterator<Item = u64> {
        let load = move |address| sets.iter().fold(0, |all, set| all | set.bits(address));
        let first = range.start.next_multiple_of(4);
        let mut group = first / GROUP * GROUP;
        let mut bits = match first < range.end {
            true => load(first) & !(Self::bit(first) - 1),
            false => 0,
        };
        std::iter::from_fn(move || {
            while bits == 0 {
                group += GROUP;
                if group >= range.end {
                    return None;
                }
                bits = load(group);
            }
            let address = group + 4 * u64::from(bits.trailing_zeros());
            bits &= bits - 1;
            (address < range.end).then_some(address)
        })
    }

    /// The addresses in a range that any of some marks has, from the last to the first.
    pub fn any_backwards<const N: usize>(
        marks: [&Self; N],
        range: Range<u64>,
    ) -> impl Iterator<Item = u64> {
        let groups = range.start / GROUP..range.end.div_ceil(GROUP);
        let addresses = groups.rev().flat_map(move |group| {
            let group = group * GROUP;
            let mut bits = marks
                .iter()
                .fold(0, |any, marks| any | marks.group(group).load(Relaxed));
            std::iter::from_fn(move || {
                let position = bits.checked_ilog2()?;
                bits ^= 1 << position;
                Some(group + 4 * u64::from(position))
            })
        });
        addresses.filter(move |address| range.contains(address))
    }
}
