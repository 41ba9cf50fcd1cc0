//! The address map, as debug data needs it.
//!
//! A linker points the debug data of discarded code at 0, 1 or -1 but keeps its lengths, which may
//! reach into real code. So whether something moves is decided by where it starts.

use std::ops::Range;

use crate::layout::{AddressMap, Old, SectionMap};

/// Code that debug data describes, from some address on.
#[derive(Clone, Copy)]
pub struct MovedCode<'a> {
    map: &'a AddressMap,
    section: &'a SectionMap,
    /// The new address of its start.
    pub new_start: u64,
}

impl<'a> MovedCode<'a> {
    /// `None` unless `start` is in code, or at its end.
    pub fn at(map: &'a AddressMap, start: u64) -> Option<Self> {
        let start = Old(start);
        let section = map.holding(start).or_else(|| map.holding(start - 1))?;
        Some(Self {
            map,
            section,
            new_start: map.start(start).0,
        })
    }

    /// The new start of a later instruction, including whatever was inserted in front of it.
    pub fn start(&self, old: u64) -> u64 {
        match self.map.holding(Old(old)) {
            Some(section) => section.start(Old(old)).0.max(self.new_start),
            None => self.end(old),
        }
    }

    /// Where this code ends, if it ended at `old`. An end past all code stays as far past it.
    pub fn end(&self, old: u64) -> u64 {
        let (old, limit) = (Old(old), self.section.old.end);
        let new = match self.map.holding(old - 1) {
            Some(section) => section.end(old).0,
            None if old > limit => self.section.end(limit).0.saturating_add(old - limit),
            None => 0,
        };
        new.max(self.new_start)
    }
}

/// The new range for an old one. A range that does not start in code is unchanged.
pub fn moved_range(map: &AddressMap, old: Range<u64>) -> Range<u64> {
    match MovedCode::at(map, old.start) {
        Some(code) if old.is_empty() => code.new_start..code.new_start,
        // Anything that starts at the end of the code is data.
        Some(code) if old.start < code.section.old.end.0 => code.new_start..code.end(old.end),
        _ => old,
    }
}

/// [`moved_range`] for a start and a length.
pub fn moved_extent(map: &AddressMap, start: u64, length: u64) -> (u64, u64) {
    let new = moved_range(map, start..start.wrapping_add(length));
    (new.start, new.end.wrapping_sub(new.start))
}
