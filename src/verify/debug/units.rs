//! The attributes that hold code addresses or offsets, and the sections that they lead to.

use gimli::constants as dw;

use super::addresses::Anchor;
use super::entries::{self, Attribute, DW_FORM_LLVM_ADDRX_OFFSET};
use super::lists::UsedLists;
use super::pool::PoolReader;
use super::read::Read;
use super::{Comparison, Comparisons, Number, expression};
use crate::verify::{Check, ensure};

const DW_AT_LLVM_STMT_SEQUENCE: dw::DwAt = dw::DwAt(0x3e0c);

/// What it takes to read a unit's lists and expressions.
#[derive(Clone, Copy)]
pub struct UnitContext {
    pub encoding: gimli::Encoding,
    pub addr_base: Number,
    /// The base address of its lists; `None` if its code was discarded.
    pub base: Option<Number>,
}

/// The section that an attribute holds an offset into.
#[derive(Clone, Copy)]
enum OffsetTarget {
    Line,
    Addresses,
    Macros,
    /// An index into [`UnitChecker::lists`].
    Lists(usize),
}

struct UnitChecker<'a> {
    pool: PoolReader<'a>,
    /// The range lists and then the location lists, each before DWARF 5 and since.
    lists: [UsedLists<'a>; 4],
    /// They are checked last, when it is known where everything went.
    offsets: Vec<(OffsetTarget, Number)>,
}

/// Checks the units and the sections that they refer to, except `line`, which is already checked.
pub fn check<'a>(sections: &mut Comparisons<'a>, line: &Comparison) -> Check {
    let mut infos = sections.all("debug_info");
    infos.extend(sections.all("debug_types"));
    if infos.is_empty() {
        return Ok(());
    }
    let units = infos
        .iter_mut()
        .map(|info| info.walk(|info| entries::units(info)));
    let units: Vec<_> = units.collect::<Check<_>>()?;
    let mut abbreviations = sections.one("debug_abbrev");
    let tables = abbreviations.walk(|own| entries::abbreviations(own.input(), &units))?;
    abbreviations.finish()?;
    let mut walk = UnitChecker {
        pool: PoolReader::new(sections.one("debug_addr")),
        lists: [
            "debug_ranges",
            "debug_rnglists",
            "debug_loc",
            "debug_loclists",
        ]
        .map(|name| UsedLists::new(sections.one(name))),
        offsets: Vec::new(),
    };
    for (mut info, units) in infos.into_iter().zip(units) {
        info.walk(|info| {
            for unit in units {
                let table = &tables[&unit.header.debug_abbrev_offset().0];
                walk.unit(info, unit, table)?;
            }
            // Other entries and the name indexes hold the offsets of entries.
            ensure!(!info.has_resized_fields(), "an entry changed its size");
            Ok(())
        })?;
        info.finish()?;
    }
    walk.finish(line, sections.one("debug_macro"))
}

fn find<'a>(attributes: &[Attribute<'a>], name: dw::DwAt) -> Option<Attribute<'a>> {
    attributes.iter().copied().find(|found| found.name == name)
}

/// What an entry's attributes are read with.
struct AttributeContext {
    unit: UnitContext,
    /// Where the unit's offset tables of range lists and of location lists are.
    list_bases: [u64; 2],
    /// The entry's `DW_AT_low_pc`.
    low: Option<(Number, Option<Anchor>)>,
}

impl<'a> UnitChecker<'a> {
    fn unit(
        &mut self,
        info: &mut Comparison<'a>,
        mut entries: entries::EntryReader<'a>,
        table: &gimli::Abbreviations,
    ) -> Check {
        let mut attributes = Vec::new();
        let mut has_entry = entries.next(table, &mut attributes)?;
        let mut offset = |name| {
            let found = find(&attributes, name).filter(|a| a.form == dw::DW_FORM_sec_offset);
            found.map_or(Ok(Number::default()), |found| found.number(info))
        };
        let mut scope = AttributeContext {
            unit: UnitContext {
                encoding: entries.header.encoding(),
                addr_base: offset(dw::DW_AT_addr_base)?,
                base: None,
            },
            list_bases: [
                offset(dw::DW_AT_rnglists_base)?.old,
                offset(dw::DW_AT_loclists_base)?.old,
            ],
            low: None,
        };
        let (base, anchor) = self
            .low(info, &scope.unit, &attributes)?
            .unwrap_or_default();
        let is_absolute = base.old == 0 && find(&attributes, dw::DW_AT_high_pc).is_none();
        scope.unit.base = (is_absolute || anchor.is_some()).then_some(base);
        while has_entry {
            scope.low = self.low(info, &scope.unit, &attributes)?;
            for &attribute in &attributes {
                self.attribute(info, &scope, attribute)?;
            }
            has_entry = entries.next(table, &mut attributes)?;
        }
        Ok(())
    }

    fn low(
        &mut self,
        info: &mut Comparison<'a>,
        unit: &UnitContext,
        attributes: &[Attribute<'a>],
    ) -> Check<Option<(Number, Option<Anchor>)>> {
        let Some(low) = find(attributes, dw::DW_AT_low_pc) else {
            return Ok(None);
        };
        let low = self.address(info, unit, low)?;
        low.map(|low| Ok((low, info.addresses.check(low)?)))
            .transpose()
    }

    /// Takes an attribute's address, if it has one of the forms of an address.
    fn address(
        &mut self,
        info: &mut Comparison<'a>,
        unit: &UnitContext,
        attribute: Attribute<'a>,
    ) -> Check<Option<Number>> {
        use dw::*;
        let mut bytes = attribute.bytes;
        // An expression is `DW_OP_addrx`, `DW_OP_const4u` and `DW_OP_plus`.
        let opcode_size = match attribute.form {
            dw::DW_FORM_addr => return attribute.number(info).map(Some),
            dw::DW_FORM_addrx
            | dw::DW_FORM_addrx1
            | dw::DW_FORM_addrx2
            | dw::DW_FORM_addrx3
            | dw::DW_FORM_addrx4
            | dw::DW_FORM_GNU_addr_index => {
                return self.pool.entry(unit, attribute.number(info)?).map(Some);
            }
            DW_FORM_LLVM_ADDRX_OFFSET => 0,
            _ if attribute.is_block()
                && [DW_AT_low_pc, DW_AT_call_pc, DW_AT_call_return_pc]
                    .contains(&attribute.name) =>
            {
                1
            }
            _ => return Ok(None),
        };
        bytes.take_bytes(opcode_size)?;
        let base = self.pool.entry(unit, info.leb(&mut bytes)?)?;
        bytes.take_bytes(opcode_size)?;
        Ok(Some(match info.addresses.check(base)? {
            Some(_) => base.plus(info.fixed(&mut bytes, 4)?),
            None => base,
        }))
    }

    fn attribute(
        &mut self,
        info: &mut Comparison<'a>,
        scope: &AttributeContext,
        attribute: Attribute<'a>,
    ) -> Check {
        use dw::*;
        let Attribute {
            name,
            form,
            mut bytes,
            ..
        } = attribute;
        let (unit, addresses) = (&scope.unit, info.addresses);
        if let Some(address) = self.address(info, unit, attribute)? {
            return match scope.low.filter(|_| name == DW_AT_high_pc) {
                Some((_, anchor)) => addresses.check_behind(anchor, address),
                None => addresses.check(address).map(drop),
            };
        }
        if name == DW_AT_high_pc || name == DW_AT_entry_pc {
            let constants = [
                DW_FORM_data1,
                DW_FORM_data2,
                DW_FORM_data4,
                DW_FORM_data8,
                DW_FORM_udata,
                DW_FORM_sdata,
            ];
            let distance = match attribute.implicit {
                Some(value) => Number {
                    old: value as u64,
                    new: value as u64,
                },
                None if constants.contains(&form) => attribute.number(info)?,
                None => return Ok(()),
            };
            let (low, anchor) = scope.low.unwrap_or_default();
            return addresses.check_behind(anchor, low.plus(distance));
        }
        let is_recent = usize::from(unit.encoding.version >= 5);
        let (ranges, locations) = (is_recent, 2 + is_recent);
        match form {
            dw::DW_FORM_sec_offset => {}
            // Before DWARF 4, section offsets had the forms of constants.
            dw::DW_FORM_data4 | dw::DW_FORM_data8
                if unit.encoding.version < 4 && name != DW_AT_data_member_location => {}
            dw::DW_FORM_rnglistx => {
                return self.lists[ranges].add_indexed(unit, scope.list_bases[0], bytes.leb()?);
            }
            dw::DW_FORM_loclistx => {
                return self.lists[locations].add_indexed(unit, scope.list_bases[1], bytes.leb()?);
            }
            _ if attribute.is_block() && expression::is_held_by(name) => {
                return expression::check(info, bytes, unit, &mut self.pool);
            }
            _ => return Ok(()),
        }
        let (target, is_list) = match name {
            dw::DW_AT_stmt_list | DW_AT_LLVM_STMT_SEQUENCE => (OffsetTarget::Line, false),
            dw::DW_AT_addr_base => (OffsetTarget::Addresses, false),
            dw::DW_AT_macros | dw::DW_AT_GNU_macros => (OffsetTarget::Macros, false),
            dw::DW_AT_rnglists_base => (OffsetTarget::Lists(ranges), false),
            dw::DW_AT_loclists_base | dw::DW_AT_GNU_locviews => {
                (OffsetTarget::Lists(locations), false)
            }
            dw::DW_AT_ranges | dw::DW_AT_start_scope => (OffsetTarget::Lists(ranges), true),
            _ if expression::is_location(name) => (OffsetTarget::Lists(locations), true),
            _ => return Ok(()),
        };
        let offset = attribute.number(info)?;
        if let (OffsetTarget::Lists(index), true) = (target, is_list) {
            self.lists[index].add(unit, offset.old);
        }
        self.offsets.push((target, offset));
        Ok(())
    }

    fn finish(mut self, line: &Comparison, mut macros: Comparison<'a>) -> Check {
        for lists in &mut self.lists {
            lists.check(&mut self.pool)?;
        }
        let addresses = self.pool.into_section()?;
        for (target, offset) in self.offsets {
            let section = match target {
                OffsetTarget::Line => line,
                OffsetTarget::Addresses => &addresses,
                OffsetTarget::Lists(index) => &self.lists[index].section,
                OffsetTarget::Macros => {
                    macros.walk(|macros| check_macro_header(macros, offset.old, line))?;
                    &macros
                }
            };
            section
                .check_offset(offset)
                .map_err(|flaw| format!(".debug_info: {flaw}"))?;
        }
        let lists = self.lists.into_iter().map(|lists| lists.section);
        lists
            .chain([addresses, macros])
            .try_for_each(Comparison::finish)
    }
}

/// The header of a unit's macros may name its line table.
fn check_macro_header(macros: &mut Comparison, offset: u64, line: &Comparison) -> Check {
    let mut header = macros.input_at(offset)?;
    let flags = header.take_bytes(3)?[2];
    let (is_64_bit, has_line_table) = (flags & 1 != 0, flags & 2 != 0);
    match has_line_table {
        true => line.check_offset(macros.fixed(&mut header, if is_64_bit { 8 } else { 4 })?),
        false => Ok(()),
    }
}
