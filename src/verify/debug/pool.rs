//! `.debug_addr`. An entry does not say what it is, so it is checked where it is used.

use std::collections::{BTreeMap, BTreeSet};

use super::read::Read;
use super::units::UnitContext;
use super::{Comparison, Number};
use crate::verify::{Check, ensure};

pub struct PoolReader<'a> {
    section: Comparison<'a>,
    /// The old entries whose uses have kept their index.
    kept: Vec<&'a [u8]>,
    /// For each contribution, by its old offset: the new offsets of the entries that were added to
    /// it.
    added: BTreeMap<u64, BTreeSet<u64>>,
}

fn offset(unit: &UnitContext, index: Number) -> Number {
    let [old, new] =
        [index.old, index.new].map(|i| i.saturating_mul(unit.encoding.address_size.into()));
    unit.addr_base.plus(Number { old, new })
}

impl<'a> PoolReader<'a> {
    pub fn new(section: Comparison<'a>) -> Self {
        Self {
            section,
            kept: Vec::new(),
            added: BTreeMap::new(),
        }
    }

    /// The address that a unit names by an index. The caller must check it.
    pub fn entry(&mut self, unit: &UnitContext, index: Number) -> Check<Number> {
        let (at, size) = (offset(unit, index), unit.encoding.address_size);
        let mut old = self.section.input_at(at.old)?.take_bytes(size.into())?;
        if index.is_unchanged() {
            self.kept.push(old);
        } else {
            let [old_link, new_link] = self.section.links_at(at);
            ensure!(
                old_link.is_some() == new_link.is_some(),
                "a new address lacks its relocation"
            );
            let header_size = 2 * u64::from(unit.encoding.format.word_size());
            let added = self
                .added
                .entry(unit.addr_base.old.wrapping_sub(header_size));
            added
                .or_default()
                .extend(at.new..at.new.saturating_add(size.into()));
        }
        Ok(Number {
            old: old.fixed(size.into())?,
            new: self.section.output_at(at.new)?.fixed(size.into())?,
        })
    }

    /// Whether an old entry holds a code address, if relocations can tell.
    pub fn names_code(&self, unit: &UnitContext, index: Number) -> Option<bool> {
        self.section.names_code(offset(unit, index).old)
    }

    /// Takes the entries that were used, once all uses are checked.
    pub fn into_section(mut self) -> Check<Comparison<'a>> {
        self.section.walk(|section| {
            for (start, added) in self.added {
                let table = section.input_at(start)?.contribution()?;
                let table = table.ok_or("an address table has no header")?;
                let end = &table.body[table.body.len()..];
                let first = section.moved(section.offset_of(end));
                let size = section.new_tail(&table, end)?.len() as u64;
                ensure!(
                    added.into_iter().eq(first..first + size),
                    "the new addresses are not those behind the table at {start:#x}"
                );
            }
            let mut kept = self.kept.into_iter();
            kept.try_for_each(|entry| section.fixed(&mut { entry }, entry.len()).map(drop))
        })?;
        Ok(self.section)
    }
}
