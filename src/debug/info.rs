//! `.debug_info`, and the sections that its attributes lead to.
//!
//! No entry changes its size, so all references between entries, and the name indexes, stay valid.
//! One walk moves the addresses and notes the lists and section offsets. The lists are repaired
//! next, and the offsets last, when it is known where everything went.

use gimli::constants as dw;

use super::cursor::{Cursor, NumberField, cannot_follow};
use super::edits::SectionEdits;
use super::expression::{Expressions, Yields, may_hold_address};
use super::lists::{Address, Lists};
use super::moved_code::MovedCode;
use super::pool::Pool;
use super::table::Table;
use super::unit::{self, AttributeValue, DwarfUnit, UnitHeader};
use crate::error::Result;
use crate::layout::{AddressMap, Old};

/// `DW_AT_LLVM_stmt_sequence`: an offset into `.debug_line`.
const STMT_SEQUENCE: dw::DwAt = dw::DwAt(0x3e0c);
/// AMD's `DW_AT_LLVM_active_lane` and `DW_AT_LLVM_lane_pc`, and the latter's number in LLVM.
const LANE_LOCATIONS: [dw::DwAt; 3] = [dw::DwAt(0x3e08), dw::DwAt(0x3e0b), dw::DwAt(0x3e12)];

/// The repair of all units of an object.
pub struct Info<'a> {
    pub map: &'a AddressMap,
    pub pool: Pool<'a>,
    /// `.debug_ranges`, `.debug_rnglists`, `.debug_loc` and `.debug_loclists`.
    pub lists: [Lists<'a>; 4],
    pub expressions: Expressions<'a>,
}

/// The section that an attribute holds an offset into.
#[derive(Clone, Copy)]
enum Leads {
    Line,
    Addresses,
    Macros,
    /// An index into [`Info::lists`].
    Lists(usize),
}

/// What the walk over one section leaves for later.
#[derive(Default)]
struct Later<'a> {
    offsets: Vec<(NumberField, Leads)>,
    /// The attributes to repair, each with the index of its unit.
    expressions: Vec<((Cursor<'a>, Yields), usize)>,
}

fn ranges_of(unit: &DwarfUnit) -> usize {
    usize::from(unit.version >= 5)
}

fn locations_of(unit: &DwarfUnit) -> usize {
    2 + ranges_of(unit)
}

impl<'a> Info<'a> {
    /// Repairs the sections that hold units, and returns the other tables that it was given.
    /// `line` is already repaired.
    pub fn repair(
        mut self,
        sections: &mut [Table],
        abbreviations: &Table,
        line: &Table,
        macros: &mut Table,
    ) -> Result<Vec<Table<'a>>> {
        let (inputs, mut edits): (Vec<_>, Vec<_>) = sections
            .iter_mut()
            .map(|table| (&table.input, &mut table.edits))
            .unzip();
        let mut headers = Vec::new();
        for (index, input) in inputs.iter().enumerate() {
            let mut input = input.cursor();
            while let Some(contribution) = input.contribution()? {
                let in_types = input.section.ends_with(b"_types");
                headers.push((index, UnitHeader::read(&contribution, in_types)?));
            }
        }
        let offsets = headers.iter().map(|(_, header)| header.abbreviations);
        let abbreviations = unit::abbreviations(abbreviations.input.cursor(), offsets.collect())?;
        let mut later: Vec<_> = inputs.iter().map(|_| Later::default()).collect();
        let mut units = Vec::new();
        for (index, header) in headers {
            let mut walk = UnitWalk {
                info: &mut self,
                section: header.entries.section,
                unit: header.unit,
                unit_index: units.len(),
                edits: edits[index],
                later: &mut later[index],
            };
            walk.entries(header.entries, &abbreviations[&header.abbreviations])?;
            units.push(walk.unit);
        }

        // Expressions wait until all functions are known.
        for ((input, edits), later) in inputs.iter().zip(&mut edits).zip(&later) {
            for &(expression, unit) in &later.expressions {
                let (unit, pool) = (&units[unit], &mut self.pool);
                self.expressions
                    .repair(expression, unit, (input, edits), pool)?;
            }
        }
        for lists in &mut self.lists {
            lists.repair(self.map, &units, &self.expressions, &mut self.pool)?;
        }
        let [_, range_lists, _, location_lists] = &mut self.lists;
        range_lists.repair_headers()?;
        location_lists.repair_headers()?;
        let addresses = self.pool.finish()?;

        for (edits, later) in edits.into_iter().zip(later) {
            for (field, into) in later.offsets {
                let table = match into {
                    Leads::Line => line,
                    Leads::Addresses => &addresses,
                    Leads::Lists(index) => &self.lists[index].table,
                    Leads::Macros => {
                        repair_macro_header(macros, field.value, line)?;
                        continue;
                    }
                };
                edits.set(field, table.edits.moved_offset(field.value))?;
            }
        }
        let lists = self.lists.into_iter().map(|lists| lists.table);
        Ok(lists.chain([addresses]).collect())
    }
}

/// The header of a unit's macros may name its line table.
fn repair_macro_header(macros: &mut Table, offset: u64, line: &Table) -> Result<()> {
    let mut header = macros.input.cursor().seek(offset)?;
    header.skip(2)?;
    let flags = header.byte()?;
    if flags & 2 != 0 {
        let field = header.fixed(if flags & 1 == 0 { 4 } else { 8 })?;
        macros
            .edits
            .set(field, line.edits.moved_offset(field.value))?;
    }
    Ok(())
}

/// The walk over one unit.
struct UnitWalk<'w, 'a, 'e, 'i> {
    info: &'w mut Info<'a>,
    section: &'i [u8],
    unit: DwarfUnit,
    unit_index: usize,
    edits: &'w mut SectionEdits<'e>,
    later: &'w mut Later<'i>,
}

/// An attribute that holds a code address, in any of its forms.
#[derive(Clone, Copy)]
struct Pc {
    address: Address,
    /// A number to add, which lets LLVM share one entry of `.debug_addr` in a whole section.
    addend: Option<NumberField>,
    old: u64,
}

type Attributes<'i> = [(dw::DwAt, AttributeValue<'i>)];

fn find<'i>(attributes: &Attributes<'i>, name: dw::DwAt) -> Option<AttributeValue<'i>> {
    let found = attributes.iter().find(|attribute| attribute.0 == name);
    found.map(|attribute| attribute.1)
}

impl<'i> UnitWalk<'_, '_, '_, 'i> {
    fn entries(&mut self, mut input: Cursor<'i>, table: &gimli::Abbreviations) -> Result<()> {
        let mut attributes = Vec::new();
        let mut is_first = true;
        while !input.is_empty() {
            let Some(tag) = self.unit.read_entry(&mut input, table, &mut attributes)? else {
                continue;
            };
            if std::mem::take(&mut is_first) {
                self.read_bases(tag, &attributes)?;
            }
            let low = self.low_pc(&attributes)?;
            if let (dw::DW_TAG_subprogram, Some(low)) = (tag, low) {
                self.info.expressions.functions.insert(low);
            }
            for &(name, value) in &attributes {
                self.attribute(tag, name, value, low)?;
            }
        }
        Ok(())
    }

    fn read_bases(&mut self, tag: dw::DwTag, attributes: &Attributes) -> Result<()> {
        let has = |name| find(attributes, name).is_some();
        let has_code = has(dw::DW_AT_low_pc) || has(dw::DW_AT_ranges);
        if has_code && (tag == dw::DW_TAG_skeleton_unit || has(dw::DW_AT_GNU_dwo_id)) {
            let why = "with split DWARF (-gsplit-dwarf), code offsets lie in another file";
            return Err(cannot_follow(self.section, why));
        }
        let offset = |name| match find(attributes, name) {
            Some(AttributeValue::Offset(field)) => field.value,
            _ => 0,
        };
        self.unit.addr_base = offset(dw::DW_AT_addr_base);
        self.unit.rnglists_base = offset(dw::DW_AT_rnglists_base);
        self.unit.loclists_base = offset(dw::DW_AT_loclists_base);
        let base = self.low_pc(attributes)?.unwrap_or(0);
        let is_absolute = base == 0 && !has(dw::DW_AT_high_pc);
        let is_live = is_absolute || MovedCode::at(self.info.map, base).is_some();
        self.unit.base = is_live.then_some(base);
        Ok(())
    }

    fn low_pc(&self, attributes: &Attributes) -> Result<Option<u64>> {
        let Some(value) = find(attributes, dw::DW_AT_low_pc) else {
            return Ok(None);
        };
        Ok(self.pc(dw::DW_AT_low_pc, value)?.map(|pc| pc.old))
    }

    fn pc(&self, name: dw::DwAt, value: AttributeValue) -> Result<Option<Pc>> {
        let (address, addend) = match (name, value) {
            (_, AttributeValue::Address(field)) => (Address::Direct(field), None),
            (_, AttributeValue::Indexed(index, addend)) => (Address::Indexed(index), addend),
            (
                dw::DW_AT_low_pc | dw::DW_AT_call_return_pc | dw::DW_AT_call_pc,
                AttributeValue::Block(mut sum),
            ) => {
                let (first, index) = (sum.byte()?, sum.leb()?);
                let (second, addend) = (sum.byte()?, sum.fixed(4)?);
                if [first, second] != [dw::DW_OP_addrx.0, dw::DW_OP_const4u.0] {
                    return Err(sum.damaged("an address is not given as one"));
                }
                (Address::Indexed(index), Some(addend))
            }
            _ => return Ok(None),
        };
        let base = address.old(&self.unit, &self.info.pool)?;
        let is_live = MovedCode::at(self.info.map, base).is_some();
        let addend = addend.filter(|_| is_live);
        let old = base.wrapping_add(addend.map_or(0, |addend| addend.value));
        Ok(Some(Pc {
            address,
            addend,
            old,
        }))
    }

    fn set_pc(&mut self, pc: Pc, mut new: u64) -> Result<()> {
        if let Some(addend) = pc.addend {
            let base = self
                .info
                .map
                .start(Old(pc.old.wrapping_sub(addend.value)))
                .0;
            self.edits.set(addend, new.wrapping_sub(base))?;
            new = base;
        }
        let (field, value) = pc.address.giving(new, &self.unit, &mut self.info.pool)?;
        self.edits.set(field, value)
    }

    fn attribute(
        &mut self,
        tag: dw::DwTag,
        name: dw::DwAt,
        value: AttributeValue<'i>,
        low: Option<u64>,
    ) -> Result<()> {
        let map = self.info.map;
        if let Some(pc) = self.pc(name, value)? {
            // No code ends at the start of a section.
            let end = || {
                map.holding(Old(pc.old) - 1)
                    .map_or(map.start(Old(pc.old)).0, |code| code.end(Old(pc.old)).0)
            };
            let new = match (name, low) {
                (dw::DW_AT_high_pc, Some(low)) => {
                    MovedCode::at(map, low).map_or(pc.old, |code| code.end(pc.old))
                }
                (dw::DW_AT_high_pc | dw::DW_AT_call_return_pc, _) => end(),
                (dw::DW_AT_low_pc, _) if tag == dw::DW_TAG_GNU_call_site => end(),
                _ => map.start(Old(pc.old)).0,
            };
            return self.set_pc(pc, new);
        }
        match (name, value) {
            (dw::DW_AT_high_pc | dw::DW_AT_entry_pc, _) => self.distance(name, value, low)?,
            (dw::DW_AT_start_scope, AttributeValue::Constant(_)) if self.unit.version >= 4 => {
                self.distance(name, value, None)?;
            }
            (_, AttributeValue::Offset(field)) => self.offset(name, field),
            // Before DWARF 4, section offsets had the forms of constants.
            (_, AttributeValue::Constant(field))
                if self.unit.version < 4
                    && (field.size >= 4 && !field.is_leb)
                    && name != dw::DW_AT_data_member_location =>
            {
                self.offset(name, field);
            }
            (_, AttributeValue::RangeListIndex(index)) => {
                self.indexed_list(ranges_of(&self.unit), self.unit.rnglists_base, index)?;
            }
            (_, AttributeValue::LocationListIndex(index)) => {
                self.indexed_list(locations_of(&self.unit), self.unit.loclists_base, index)?;
            }
            (_, AttributeValue::Block(expression)) if may_hold_address(&expression) => {
                let expression = yields(name).map(|yields| ((expression, yields), self.unit_index));
                self.later.expressions.extend(expression);
            }
            _ => {}
        }
        Ok(())
    }

    /// Repairs an attribute that counts from `low`.
    fn distance(&mut self, name: dw::DwAt, value: AttributeValue, low: Option<u64>) -> Result<()> {
        let (old, field) = match value {
            AttributeValue::Constant(field) => (field.value, Some(field)),
            AttributeValue::Implicit(value) => (value as u64, None),
            _ => return Ok(()),
        };
        let new = low.map(|low| match MovedCode::at(self.info.map, low) {
            Some(code) if name == dw::DW_AT_high_pc => {
                code.end(low.wrapping_add(old)) - code.new_start
            }
            Some(code) => code.start(low.wrapping_add(old)) - code.new_start,
            None => old,
        });
        match (new, field) {
            _ if old == 0 || new == Some(old) => Ok(()),
            (Some(new), Some(field)) => self.edits.set(field, new),
            _ => {
                let why = format_args!("{name} is given in a form that cannot be changed");
                Err(cannot_follow(self.section, why))
            }
        }
    }

    fn indexed_list(&mut self, lists: usize, base: u64, index: u64) -> Result<()> {
        let lists = &mut self.info.lists[lists];
        lists.add(lists.offset_of(base, index, &self.unit)?, self.unit_index);
        Ok(())
    }

    fn offset(&mut self, name: dw::DwAt, field: NumberField) {
        let (ranges, locations) = (ranges_of(&self.unit), locations_of(&self.unit));
        let mut list = |lists: usize| {
            self.info.lists[lists].add(field.value, self.unit_index);
            Leads::Lists(lists)
        };
        let into = match name {
            dw::DW_AT_stmt_list | STMT_SEQUENCE => Leads::Line,
            dw::DW_AT_addr_base => Leads::Addresses,
            dw::DW_AT_macros | dw::DW_AT_GNU_macros => Leads::Macros,
            dw::DW_AT_rnglists_base => Leads::Lists(ranges),
            dw::DW_AT_loclists_base | dw::DW_AT_GNU_locviews => Leads::Lists(locations),
            dw::DW_AT_ranges | dw::DW_AT_start_scope => list(ranges),
            _ if yields(name) == Some(Yields::Location) => list(locations),
            _ => return,
        };
        self.later.offsets.push((field, into));
    }
}

/// What an attribute yields if it holds an expression. Other blocks are plain data.
fn yields(name: dw::DwAt) -> Option<Yields> {
    match name {
        dw::DW_AT_location
        | dw::DW_AT_frame_base
        | dw::DW_AT_return_addr
        | dw::DW_AT_string_length
        | dw::DW_AT_data_member_location
        | dw::DW_AT_segment
        | dw::DW_AT_static_link
        | dw::DW_AT_use_location
        | dw::DW_AT_vtable_elem_location => Some(Yields::Location),
        _ if LANE_LOCATIONS.contains(&name) => Some(Yields::Location),
        dw::DW_AT_call_target
        | dw::DW_AT_call_value
        | dw::DW_AT_call_data_value
        | dw::DW_AT_GNU_call_site_target
        | dw::DW_AT_GNU_call_site_value
        | dw::DW_AT_GNU_call_site_data_value => Some(Yields::Value),
        _ => None,
    }
}
