//! Thunks that the caller has checked already, and that need no analysis.
//!
//! The verifier runs each new thunk before it analyses the result. The thunks' sections are then
//! not decoded, and the address of a thunk stands for the instruction that the thunk jumps to.

use std::ops::Range;

use super::AddressIndex;

pub struct KnownThunks {
    /// The addresses of their sections, sorted.
    sections: Vec<Range<u64>>,
    /// Where instructions stood before the code moved, sorted.
    vacated: Vec<Range<u64>>,
    /// The address of each thunk and of its body, sorted.
    jumps: Vec<(u64, u64)>,
    index: AddressIndex,
}

impl Default for KnownThunks {
    fn default() -> Self {
        Self::new(Vec::new(), Vec::new(), Vec::new())
    }
}

fn holds(ranges: &[Range<u64>], address: u64) -> bool {
    let range = ranges.get(ranges.partition_point(|range| range.end <= address));
    range.is_some_and(|range| range.start <= address)
}

impl KnownThunks {
    pub fn new(
        sections: Vec<Range<u64>>,
        vacated: Vec<Range<u64>>,
        jumps: Vec<(u64, u64)>,
    ) -> Self {
        Self {
            index: AddressIndex::new(&jumps, |jump| jump.0),
            sections,
            vacated,
            jumps,
        }
    }

    /// Whether an address lies in one of their sections.
    #[inline]
    pub fn covers(&self, address: u64) -> bool {
        holds(&self.sections, address)
    }

    /// Whether an address in one of their sections held an instruction before the code moved.
    pub(super) fn is_vacated(&self, address: u64) -> bool {
        self.covers(address) && holds(&self.vacated, address)
    }

    /// Where the thunk at an address leads, if one stands there.
    #[inline]
    pub(super) fn body(&self, address: u64) -> Option<u64> {
        let position = self.index.count_below(&self.jumps, address, |jump| jump.0);
        let &(thunk, body) = self.jumps.get(position)?;
        (thunk == address).then_some(body)
    }

    pub(super) fn bodies(&self) -> impl Iterator<Item = u64> {
        self.jumps.iter().map(|jump| jump.1)
    }
}
