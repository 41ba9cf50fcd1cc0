//! The value that each address in debug data must have in the result.
//!
//! A linker points the data of discarded code at 0 or 1 but keeps its lengths, which may reach into
//! real code. So it is the start of each range, sequence or list that decides whether it moves.
//!
//! A relocatable object has no addresses. Its output is read as if it were linked, with the code
//! where the spans say and all else at the input's synthetic addresses.

use super::Number;
use crate::layout::{New, Old};
use crate::verify::moves::Side;
use crate::verify::{Check, Versions, ensure};

pub struct AddressChecker<'a> {
    versions: &'a Versions<'a>,
    /// The old addresses of the function symbols, sorted.
    functions: Vec<u64>,
}

/// The start of a range, sequence or list in code. The later addresses are checked relative to it.
#[derive(Clone, Copy)]
pub struct Anchor {
    start: Number,
    /// The old end of its section.
    limit: u64,
}

impl<'a> AddressChecker<'a> {
    pub fn new(versions: &'a Versions<'a>) -> Self {
        let symbols = versions.old.symbols().filter(|s| s.is_function());
        let mut functions: Vec<_> = symbols.map(|symbol| symbol.address).collect();
        functions.sort_unstable();
        Self {
            versions,
            functions,
        }
    }

    pub fn is_function(&self, old: u64) -> bool {
        self.functions.binary_search(&old).is_ok()
    }

    /// Where a section lies in each version.
    pub fn of_section(&self, index: usize) -> Number {
        let (before, after) = (
            &self.versions.old.sections[index],
            &self.versions.new.object.sections[index],
        );
        let code = self
            .versions
            .moves
            .holding(Old(before.address))
            .filter(|code| code.section == index);
        let new = match code {
            Some(code) => code.as_claimed(New(after.address)).0,
            None if self.versions.old_file.is_relocatable() => before.address,
            None => after.address,
        };
        Number {
            old: before.address,
            new,
        }
    }

    /// The new start of the code that started at an address, if any did.
    fn start(&self, old: u64) -> Option<u64> {
        let code = self.versions.moves.holding(Old(old))?;
        Some(code.as_claimed(code.place(Old(old), Side::Start)).0)
    }

    /// The new end of the code that ended at an address, if any did.
    fn end(&self, old: u64) -> Option<u64> {
        let code = self.versions.moves.holding(Old(old) - 1)?;
        Some(code.as_claimed(code.place(Old(old), Side::End)).0)
    }

    /// The new value of an address that is part of no range. An address outside code does not
    /// change.
    pub fn place(&self, old: u64) -> u64 {
        self.start(old).or_else(|| self.end(old)).unwrap_or(old)
    }

    /// Where the code or data at an address is now.
    pub fn pointee_of(&self, old: u64) -> u64 {
        match self.versions.moves.is_data(Old(old)) {
            true => old,
            false => self.place(old),
        }
    }

    /// Checks an address that is part of no range. Returns its anchor if it is in code or at its
    /// end.
    pub fn check(&self, address: Number) -> Check<Option<Anchor>> {
        let moves = &self.versions.moves;
        let old = address.old;
        let Some(code) = moves.holding(Old(old)).or(moves.holding(Old(old) - 1)) else {
            return self.check_behind(None, address).map(|()| None);
        };
        let new = Some(address.new);
        self.require(address, self.start(old) == new || self.end(old) == new)?;
        Ok(Some(Anchor {
            start: address,
            limit: code.old.end.0,
        }))
    }

    /// Checks an address that belongs to an anchor. Its new value never lies before the anchor's.
    pub fn check_behind(&self, anchor: Option<Anchor>, address: Number) -> Check {
        let Some(Anchor { start, limit }) = anchor else {
            return self.require(address, address.is_unchanged());
        };
        let Number { old, new } = address;
        let is_at = |place: Option<u64>| place.is_some_and(|place| place.max(start.new) == new);
        let past_code = || Some(self.end(limit)?.saturating_add(old.checked_sub(limit)?));
        let is_empty = old <= start.old && new == start.new;
        self.require(
            address,
            is_at(self.start(old)) || is_at(self.end(old).or_else(past_code)) || is_empty,
        )
    }

    pub fn check_range(&self, start: Number, end: Number) -> Check<Option<Anchor>> {
        // Anything that starts at the end of the code is data.
        let anchor =
            match self.versions.moves.holding(Old(start.old)).is_none() && start.old < end.old {
                true => self.check_behind(None, start).map(|()| None)?,
                false => self.check(start)?,
            };
        self.check_behind(anchor, end).map(|()| anchor)
    }

    fn require(&self, address: Number, holds: bool) -> Check {
        ensure!(
            holds,
            "its reference to {:#x} did not follow the code",
            self.versions.old.display_address(address.old)
        );
        Ok(())
    }
}
