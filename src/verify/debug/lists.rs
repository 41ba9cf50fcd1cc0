//! Range and location lists. Each entry keeps its kind and its expression.

use gimli::constants as dw;

use super::pool::PoolReader;
use super::read::Read;
use super::units::UnitContext;
use super::{Comparison, Number, expression};
use crate::verify::{Check, ensure};

/// One of the four sections, and the lists in it that units use.
pub struct UsedLists<'a> {
    pub section: Comparison<'a>,
    uses: Vec<(u64, UnitContext)>,
}

impl<'a> UsedLists<'a> {
    pub fn new(section: Comparison<'a>) -> Self {
        let uses = Vec::new();
        Self { section, uses }
    }

    pub fn add(&mut self, unit: &UnitContext, offset: u64) {
        self.uses.push((offset, *unit));
    }

    /// Adds the list with an index in the offset table at `base`.
    pub fn add_indexed(&mut self, unit: &UnitContext, base: u64, index: u64) -> Check {
        let size = unit.encoding.format.word_size();
        let mut table = self.section.input_at(base)?;
        table.take_bytes(index.saturating_mul(size.into()))?;
        self.add(unit, base.wrapping_add(table.fixed(size.into())?));
        Ok(())
    }

    pub fn check(&mut self, pool: &mut PoolReader) -> Check {
        self.uses.sort_by_key(|(offset, _)| *offset);
        self.section.walk(|section| {
            let name = section.versions.plain_name;
            let mut end = 0;
            for (offset, unit) in &self.uses {
                // A list may be the tail of another.
                if *offset >= end {
                    let mut list = ListReader {
                        input: section.input_at(*offset)?,
                        has_expressions: name.starts_with(b"debug_loc"),
                        base: unit.base,
                        section,
                        unit,
                        pool,
                    };
                    while list.check_entry()? {}
                    end = list.section.offset_of(list.input);
                }
            }
            match name.ends_with(b"lists") {
                true => check_headers(section),
                false => Ok(()),
            }
        })
    }
}

/// The lengths and offset tables of DWARF 5.
fn check_headers(section: &mut Comparison) -> Check {
    let mut input = section.input();
    while let Some(contribution) = input.contribution()? {
        let mut table = contribution.body;
        table.take_bytes(4)?;
        let count = table.fixed(4)?;
        let old = section.offset_of(table);
        let base = Number {
            old,
            new: section.moved(old),
        };
        for _ in 0..count {
            let offset = section.fixed(&mut table, contribution.length.len())?;
            section.check_offset(base.plus(offset))?;
        }
        let end = section.end_of(&contribution)?;
        section.check_offset(end)?;
    }
    Ok(())
}

struct ListReader<'a, 'w, 'p> {
    section: &'w mut Comparison<'a>,
    unit: &'w UnitContext,
    pool: &'w mut PoolReader<'p>,
    input: &'a [u8],
    has_expressions: bool,
    /// `None` if its code was discarded.
    base: Option<Number>,
}

impl<'a> ListReader<'a, '_, '_> {
    /// Returns whether the list goes on.
    fn check_entry(&mut self) -> Check<bool> {
        if self.unit.encoding.version < 5 {
            return self.check_pair();
        }
        // The `DW_RLE_*` codes are the `DW_LLE_*` codes without `default_location`.
        let kind = self.input.byte()?;
        let kind = kind.saturating_add(u8::from(!self.has_expressions && kind >= 5));
        match dw::DwLle(kind) {
            dw::DW_LLE_end_of_list => return Ok(false),
            dw::DW_LLE_base_addressx => return self.indexed().and_then(|base| self.set_base(base)),
            dw::DW_LLE_base_address => return self.direct().and_then(|base| self.set_base(base)),
            dw::DW_LLE_GNU_view_pair => {
                return self.input.leb().and(self.input.leb()).map(|_| true);
            }
            dw::DW_LLE_default_location => {}
            dw::DW_LLE_offset_pair => match self.base {
                Some(base) => {
                    let (start, end) = (base.plus(self.leb()?), base.plus(self.leb()?));
                    self.section.addresses.check_range(start, end)?;
                }
                None => self.input.leb().and(self.input.leb()).map(drop)?,
            },
            kind => {
                let (start, end) = match kind {
                    dw::DW_LLE_startx_endx => (self.indexed()?, Some(self.indexed()?)),
                    dw::DW_LLE_start_end => (self.direct()?, Some(self.direct()?)),
                    dw::DW_LLE_startx_length => (self.indexed()?, None),
                    dw::DW_LLE_start_length => (self.direct()?, None),
                    _ => return Err("a list entry is of no known kind".into()),
                };
                let end = end.map_or_else(|| self.leb().map(|length| start.plus(length)), Ok)?;
                self.section.addresses.check_range(start, end)?;
            }
        }
        self.check_expression(Read::leb)
    }

    /// An entry of DWARF 2 to 4.
    fn check_pair(&mut self) -> Check<bool> {
        let size = usize::from(self.unit.encoding.address_size);
        let all_ones = u64::MAX >> (64 - 8 * size);
        let mut pair = self.input.take_bytes(2 * size as u64)?;
        if pair.iter().all(|&byte| byte == 0) {
            return Ok(false);
        }
        if { pair }.fixed(size)? == all_ones {
            let base = self.section.fixed(&mut &pair[size..], size)?;
            return self.set_base(base);
        }
        if let Some(base) = self.base {
            let (start, end) = (
                self.section.fixed(&mut pair, size)?,
                self.section.fixed(&mut pair, size)?,
            );
            ensure!(
                start.new | end.new != 0 && start.new != all_ones,
                "an entry changed its kind"
            );
            let check = |base: Number| {
                self.section
                    .addresses
                    .check_range(base.plus(start), base.plus(end))
            };
            // An empty range at the base would end the list, so it is given as 1 to 1.
            match check(base) {
                Err(_) if (start.new, end.new) == (1, 1) => check(Number {
                    new: base.new.wrapping_sub(1),
                    ..base
                })?,
                result => result?,
            };
        }
        self.check_expression(|input| input.fixed(2))
    }

    fn set_base(&mut self, base: Number) -> Check<bool> {
        // Before DWARF 5 the tombstone is 1, and 0 announces absolute addresses.
        let is_absolute = base.old == 0 && self.unit.encoding.version < 5;
        let is_code = self.section.addresses.check(base)?.is_some();
        self.base = (is_absolute || is_code).then_some(base);
        Ok(true)
    }

    fn check_expression(&mut self, size: fn(&mut &'a [u8]) -> Check<u64>) -> Check<bool> {
        if self.has_expressions {
            let size = size(&mut self.input)?;
            expression::check(
                self.section,
                self.input.take_bytes(size)?,
                self.unit,
                self.pool,
            )?;
        }
        Ok(true)
    }

    fn leb(&mut self) -> Check<Number> {
        self.section.leb(&mut self.input)
    }

    fn direct(&mut self) -> Check<Number> {
        self.section
            .fixed(&mut self.input, self.unit.encoding.address_size.into())
    }

    fn indexed(&mut self) -> Check<Number> {
        let index = self.leb()?;
        self.pool.entry(self.unit, index)
    }
}
