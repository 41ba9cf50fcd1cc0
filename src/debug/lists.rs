//! Range and location lists: `.debug_rnglists` and `.debug_loclists`, and before DWARF 5
//! `.debug_ranges` and `.debug_loc`.
//!
//! A list can be read only with its unit's base address, so it is found through the attribute that
//! names it. Every entry keeps its kind, and its numbers grow where they must.

use std::ops::Range;

use super::cursor::{Cursor, NumberField, cannot_follow};
use super::edits::SectionEdits;
use super::expression::{Expressions, Yields, may_hold_address};
use super::moved_code::{MovedCode, moved_extent, moved_range};
use super::pool::Pool;
use super::table::Table;
use super::unit::DwarfUnit;
use crate::error::Result;
use crate::layout::{AddressMap, Old};

/// One of the four sections, and the lists in it that are in use.
pub struct Lists<'a> {
    pub table: Table<'a>,
    has_expressions: bool,
    /// The offset of each list, and the index of the unit that uses it.
    uses: Vec<(u64, usize)>,
    /// The bytes of the lists that are repaired.
    extents: Vec<Range<usize>>,
}

/// An address as an entry gives it.
#[derive(Clone, Copy)]
pub enum Address {
    Direct(NumberField),
    /// An index into `.debug_addr`.
    Indexed(NumberField),
}

enum ListEntry {
    End,
    Base(Address),
    OffsetPair(NumberField, NumberField),
    StartEnd(Address, Address),
    StartLength(Address, NumberField),
    DefaultLocation,
    /// GCC's location views.
    ViewPair,
}

impl Address {
    pub fn old(self, unit: &DwarfUnit, pool: &Pool) -> Result<u64> {
        match self {
            Self::Direct(field) => Ok(field.value),
            Self::Indexed(index) => Ok(pool.entry(unit, index.value)?.value),
        }
    }

    /// The field, and what it must hold to give `address`.
    pub fn giving(
        self,
        address: u64,
        unit: &DwarfUnit,
        pool: &mut Pool,
    ) -> Result<(NumberField, u64)> {
        match self {
            Self::Direct(field) => Ok((field, address)),
            Self::Indexed(index) => Ok((index, pool.claim(unit, index.value, address)?)),
        }
    }
}

impl<'a> Lists<'a> {
    pub fn of_ranges(table: Table<'a>) -> Self {
        Self {
            table,
            has_expressions: false,
            uses: Vec::new(),
            extents: Vec::new(),
        }
    }

    pub fn of_locations(table: Table<'a>) -> Self {
        Self {
            has_expressions: true,
            ..Self::of_ranges(table)
        }
    }

    pub fn add(&mut self, offset: u64, unit: usize) {
        self.uses.push((offset, unit));
    }

    /// The offset of the list with an index in the offset table at `base`.
    pub fn offset_of(&self, base: u64, index: u64, unit: &DwarfUnit) -> Result<u64> {
        let mut input = self.table.input.cursor().seek(base)?;
        input.skip(index.saturating_mul(unit.offset_size.into()))?;
        Ok(base.wrapping_add(input.fixed(unit.offset_size)?.value))
    }

    /// Repairs the lists in use, each once and in the order of the section.
    pub fn repair(
        &mut self,
        map: &AddressMap,
        units: &[DwarfUnit],
        expressions: &Expressions,
        pool: &mut Pool,
    ) -> Result<()> {
        self.uses.sort_unstable();
        let mut uses = self.uses.iter().peekable();
        let Table {
            input: section,
            edits,
            ..
        } = &mut self.table;
        while let Some(&(offset, unit)) = uses.next() {
            let unit = &units[unit];
            let mut input = section.cursor().seek(offset)?;
            let mut list = ListRepair {
                map,
                unit,
                base: unit.base,
                edits,
                pool,
            };
            // A list may be the tail of another, whose base can be a different one.
            let mut has_two_bases = false;
            loop {
                let at = input.position() as u64;
                while let Some(&(offset, other)) = uses.next_if(|other| other.0 <= at) {
                    let other = &units[other];
                    if offset < at || other.addr_base != unit.addr_base {
                        return Err(input.damaged("two lists overlap"));
                    }
                    has_two_bases |= other.base != list.base;
                }
                let entry = match unit.version {
                    5.. => read_entry(&mut input, unit, self.has_expressions)?,
                    _ => read_pair(&mut input, unit)?,
                };
                match entry {
                    ListEntry::End => break,
                    ListEntry::Base(_) => has_two_bases = false,
                    ListEntry::OffsetPair(..) if has_two_bases => {
                        let why = format_args!("the entry at {at:#x} is used with two bases");
                        return Err(cannot_follow(input.section, why));
                    }
                    _ => {}
                }
                list.move_entry(&entry)?;
                if self.has_expressions
                    && !matches!(entry, ListEntry::Base(_) | ListEntry::ViewPair)
                {
                    let size = if unit.version >= 5 {
                        input.leb()?
                    } else {
                        input.fixed(2)?
                    };
                    let expression = input.take(size.value)?;
                    if may_hold_address(&expression) {
                        let expression = (expression, Yields::Location);
                        expressions.repair(expression, unit, (section, list.edits), list.pool)?;
                    }
                }
            }
            self.extents.push(offset as usize..input.position());
        }
        Ok(())
    }

    /// Corrects the lengths and offset tables of a DWARF 5 section, once its lists are repaired.
    pub fn repair_headers(&mut self) -> Result<()> {
        let (mut input, edits) = (self.table.input.cursor(), &mut self.table.edits);
        while let Some(contribution) = input.contribution()? {
            let mut header = contribution.body;
            header.skip(4)?;
            let count = header.fixed(4)?.value;
            let base = header.position() as u64;
            for _ in 0..count {
                let offset = header.fixed(contribution.offset_size())?;
                let list = edits.moved_offset(base.wrapping_add(offset.value));
                edits.set(offset, list.wrapping_sub(edits.moved_offset(base)))?;
            }
            self.extents.push(contribution.start..header.position());
            edits.set_length(&contribution)?;
        }
        let parts = std::mem::take(&mut self.extents);
        self.table
            .input
            .check_apart(parts, "a list overlaps a header")
    }
}

/// Reads an entry of DWARF 5, up to its expression.
fn read_entry(input: &mut Cursor, unit: &DwarfUnit, is_location: bool) -> Result<ListEntry> {
    let kind = input.byte()?;
    // The `DW_RLE_*` codes are the `DW_LLE_*` codes without `default_location`.
    let kind = match kind {
        5..=7 if !is_location => kind + 1,
        8.. if !is_location => u8::MAX,
        _ => kind,
    };
    let direct = |input: &mut Cursor| input.fixed(unit.address_size).map(Address::Direct);
    let indexed = |input: &mut Cursor| input.leb().map(Address::Indexed);
    Ok(match gimli::DwLle(kind) {
        gimli::DW_LLE_end_of_list => ListEntry::End,
        gimli::DW_LLE_base_addressx => ListEntry::Base(indexed(input)?),
        gimli::DW_LLE_startx_endx => ListEntry::StartEnd(indexed(input)?, indexed(input)?),
        gimli::DW_LLE_startx_length => ListEntry::StartLength(indexed(input)?, input.leb()?),
        gimli::DW_LLE_offset_pair => ListEntry::OffsetPair(input.leb()?, input.leb()?),
        gimli::DW_LLE_default_location => ListEntry::DefaultLocation,
        gimli::DW_LLE_base_address => ListEntry::Base(direct(input)?),
        gimli::DW_LLE_start_end => ListEntry::StartEnd(direct(input)?, direct(input)?),
        gimli::DW_LLE_start_length => ListEntry::StartLength(direct(input)?, input.leb()?),
        gimli::DW_LLE_GNU_view_pair => input.leb().and(input.leb()).map(|_| ListEntry::ViewPair)?,
        _ => return Err(input.damaged("a list entry is of no known kind")),
    })
}

/// Reads an entry of DWARF 2 to 4, up to its expression.
fn read_pair(input: &mut Cursor, unit: &DwarfUnit) -> Result<ListEntry> {
    let (start, end) = (
        input.fixed(unit.address_size)?,
        input.fixed(unit.address_size)?,
    );
    Ok(match (start.signed(), end.value) {
        (0, 0) => ListEntry::End,
        (u64::MAX, _) => ListEntry::Base(Address::Direct(end)),
        _ => ListEntry::OffsetPair(start, end),
    })
}

/// The repair of one list.
struct ListRepair<'a, 'e, 'p> {
    map: &'a AddressMap,
    unit: &'a DwarfUnit,
    /// The old base address; `None` if its code was discarded.
    base: Option<u64>,
    edits: &'a mut SectionEdits<'e>,
    pool: &'a mut Pool<'p>,
}

impl ListRepair<'_, '_, '_> {
    fn move_entry(&mut self, entry: &ListEntry) -> Result<()> {
        match *entry {
            ListEntry::Base(address) => {
                let old = address.old(self.unit, self.pool)?;
                // Before DWARF 5 the tombstone is 1, and 0 announces absolute addresses.
                let is_absolute = old == 0 && self.unit.version < 5;
                self.base = (is_absolute || MovedCode::at(self.map, old).is_some()).then_some(old);
                self.set(address, self.map.start(Old(old)).0)
            }
            ListEntry::OffsetPair(start, end) => {
                let Some(base) = self.base else { return Ok(()) };
                let old = base.wrapping_add(start.value)..base.wrapping_add(end.value);
                let new = moved_range(self.map, old);
                let offsets =
                    [new.start, new.end].map(|a| a.wrapping_sub(self.map.start(Old(base)).0));
                // Before DWARF 5, an empty range at the base would read as the end of the list.
                let ends_list = offsets == [0, 0] && self.unit.version < 5;
                let offsets = if ends_list { [1, 1] } else { offsets };
                self.edits.set_growing(start, offsets[0])?;
                self.edits.set_growing(end, offsets[1])
            }
            ListEntry::StartEnd(start, end) => {
                let old = start.old(self.unit, self.pool)?..end.old(self.unit, self.pool)?;
                let new = moved_range(self.map, old);
                self.set(start, new.start)?;
                self.set(end, new.end)
            }
            ListEntry::StartLength(start, length) => {
                let old = start.old(self.unit, self.pool)?;
                let (new, new_length) = moved_extent(self.map, old, length.value);
                self.set(start, new)?;
                self.edits.set_growing(length, new_length)
            }
            ListEntry::End | ListEntry::DefaultLocation | ListEntry::ViewPair => Ok(()),
        }
    }

    fn set(&mut self, address: Address, new: u64) -> Result<()> {
        let (field, value) = address.giving(new, self.unit, self.pool)?;
        self.edits.set_growing(field, value)
    }
}
