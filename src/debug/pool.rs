//! `.debug_addr`: the addresses that DWARF 5 names by index.
//!
//! An entry does not say what it is, so only its uses change it. Two uses of one entry may now
//! need different values: one function's end and the next one's start, with padding between them,
//! or a function and a `__shared__` variable with the same number. The later use gets a new entry.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;

use super::cursor::{Contribution, NumberField};
use super::table::{OldBytes, Table};
use super::unit::DwarfUnit;
use crate::error::Result;

const OVERLAP: &str = "two address tables overlap";

pub struct Pool<'a> {
    pub table: Table<'a>,
    /// The value that its first use gave each entry, by the entry's offset.
    claimed: HashMap<usize, u64>,
    /// The bytes of each table up to its last used entry, by the table's offset.
    used: BTreeMap<u64, Range<usize>>,
    /// The index of each added entry, by the offset of the old entry and the new value.
    added_indices: HashMap<(usize, u64), u64>,
    /// The entries to append to each contribution, with their values, by the contribution's offset.
    added: BTreeMap<u64, Vec<(NumberField, u64)>>,
}

impl<'a> Pool<'a> {
    pub fn new(table: Table<'a>) -> Self {
        Self {
            table,
            claimed: HashMap::default(),
            used: BTreeMap::new(),
            added_indices: HashMap::default(),
            added: BTreeMap::new(),
        }
    }

    /// The old entry that a unit names by `index`.
    pub fn entry(&self, unit: &DwarfUnit, index: u64) -> Result<NumberField> {
        let mut input = self.table.input.cursor().seek(unit.addr_base)?;
        input.skip(index.saturating_mul(unit.address_size.into()))?;
        input.fixed(unit.address_size)
    }

    /// The index at which a use of the entry `index` finds `value`.
    pub fn claim(&mut self, unit: &DwarfUnit, index: u64, value: u64) -> Result<u64> {
        let entry = self.entry(unit, index)?;
        let start = unit.addr_base.wrapping_sub(2 * u64::from(unit.offset_size));
        let used = self.used.entry(start).or_insert(unit.addr_base as usize..0);
        used.end = used.end.max(entry.end());
        if *self.claimed.entry(entry.at).or_insert(value) == value {
            self.table.edits.set(entry, value)?;
            return Ok(index);
        }
        if let Some(&index) = self.added_indices.get(&(entry.at, value)) {
            return Ok(index);
        }
        let end = contribution_at(&self.table.input, start)?.body.end() as u64;
        let added = self.added.entry(start).or_default();
        let index = end.saturating_sub(unit.addr_base) / u64::from(entry.size) + added.len() as u64;
        added.push((entry, value));
        self.added_indices.insert((entry.at, value), index);
        Ok(index)
    }

    /// Adds the new entries, once all uses are known.
    pub fn finish(mut self) -> Result<Table<'a>> {
        let Table { input, edits, .. } = &mut self.table;
        let mut done = 0;
        for (start, entries) in self.added {
            let contribution = contribution_at(input, start)?;
            let whole = contribution.start..contribution.body.end();
            let used = self.used.insert(start, whole.clone()).unwrap_or_default();
            if whole.start < done || used.end > whole.end {
                return Err(contribution.body.damaged(OVERLAP));
            }
            done = whole.end;
            for (entry, value) in entries {
                edits.duplicate(entry, done, value);
            }
            edits.set_length(&contribution)?;
        }
        input.check_apart(self.used.into_values().collect(), OVERLAP)?;
        Ok(self.table)
    }
}

fn contribution_at<'a>(input: &'a OldBytes, start: u64) -> Result<Contribution<'a>> {
    let mut input = input.cursor().seek(start)?;
    let contribution = input.contribution()?;
    let contribution = contribution.filter(|found| found.start as u64 == start);
    contribution.ok_or_else(|| input.damaged("an address table has no header"))
}
