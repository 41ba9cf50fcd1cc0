//! Lists all that DWARF and unwind tables say about code addresses.

use std::convert::Infallible;
use std::iter::{from_fn, successors};

use foldhash::HashSet;
use gimli::constants as dw;
use gimli::{
    AttributeValue, BaseAddresses, CallFrameInstruction, CieOrFde, DebugAranges, DebugFrame,
    DebugInfo, DebugLine, DebugLineOffset, Dwarf, EhFrame, IncompleteLineProgram, UnitHeader,
    UnwindSection,
};

use super::sections::{Bytes, Sections};

const ADDRESS_SIZE: u8 = 8;

/// A range; or an address, with the start of the sequence or entry that it belongs to.
#[derive(PartialEq)]
pub struct Fact {
    /// What is said of it, such as a line and column, or a digest of that.
    pub label: u64,
    pub start: u64,
    pub end: u64,
}

/// The facts of one unit or table.
#[derive(Default)]
pub struct Facts {
    pub list: Vec<Fact>,
    /// Where its functions start.
    pub functions: Vec<u64>,
}

impl Facts {
    /// The facts that `read` finds, and a mark if it could not go on.
    fn of(read: impl FnOnce(&mut Self) -> gimli::Result<()>) -> Self {
        let mut facts = Self::default();
        if read(&mut facts).is_err() {
            facts.add(u64::MAX, 0, 0);
        }
        facts
    }

    fn add(&mut self, label: impl Into<u64>, start: u64, end: u64) {
        let label = label.into();
        self.list.push(Fact { label, start, end });
    }
}

/// The facts of each part in turn, with its section's name, so that only one part is in memory.
pub fn parts<'a>(
    sections: &'a Sections,
    reads_eh_frame: bool,
) -> impl Iterator<Item = (&'static str, Facts)> + 'a {
    let named = |name| move |facts| (name, facts);
    let lines = line_programs(sections).map(|program| Facts::of(|facts| rows(program, facts)));
    let aranges = (sections.all(".debug_aranges"))
        .map(|(_, bytes)| Facts::of(|facts| address_ranges(bytes.into(), facts)));
    let frames = (sections.all(".debug_frame"))
        .map(|(at, bytes)| Facts::of(|facts| unwind_entries(DebugFrame::from(bytes), at, facts)));
    let eh_frames = (sections.all(".eh_frame").filter(move |_| reads_eh_frame))
        .map(|(at, bytes)| Facts::of(|facts| unwind_entries(EhFrame::from(bytes), at, facts)));
    let mut units = Units::new(sections);
    let headers = sections.all(".debug_info").flat_map(|(_, bytes)| {
        let mut headers = DebugInfo::from(bytes).units();
        from_fn(move || headers.next().ok()?)
    });
    let units = headers.map(move |header| Facts::of(|facts| units.read(header, facts)));
    (lines.map(named(".debug_line")))
        .chain(units.map(named(".debug_info")))
        .chain(aranges.map(named(".debug_aranges")))
        .chain(frames.map(named(".debug_frame")))
        .chain(eh_frames.map(named(".eh_frame")))
}

fn line_programs<'a>(
    sections: &'a Sections,
) -> impl Iterator<Item = IncompleteLineProgram<Bytes<'a>>> {
    let section = DebugLine::from(sections.first(".debug_line"));
    let at =
        move |offset| (section.program(DebugLineOffset(offset), ADDRESS_SIZE, None, None)).ok();
    successors(at(0), move |program| {
        let header = program.header();
        let length = usize::from(header.format().initial_length_size()) + header.unit_length();
        at(header.offset().0 + length)
    })
}

fn rows(program: IncompleteLineProgram<Bytes>, facts: &mut Facts) -> gimli::Result<()> {
    let (mut rows, mut sequence) = (program.rows(), None);
    while let Some((_, row)) = rows.next_row()? {
        let column = match row.column() {
            gimli::ColumnType::LeftEdge => 0,
            gimli::ColumnType::Column(column) => column.get(),
        };
        let position = row.file_index() << 48 ^ column << 32 ^ row.line().map_or(0, u64::from);
        facts.add(
            position,
            *sequence.get_or_insert(row.address()),
            row.address(),
        );
        sequence = sequence.filter(|_| !row.end_sequence());
    }
    Ok(())
}

fn address_ranges(section: DebugAranges<Bytes>, facts: &mut Facts) -> gimli::Result<()> {
    let mut headers = section.headers();
    while let Some(header) = headers.next()? {
        let mut entries = header.entries();
        while let Some(range) = entries.next()?.map(|entry| entry.range()) {
            facts.add(header.debug_info_offset().0 as u64, range.begin, range.end);
        }
    }
    Ok(())
}

fn unwind_entries<'a, S: UnwindSection<Bytes<'a>>>(
    section: S,
    address: u64,
    facts: &mut Facts,
) -> gimli::Result<()> {
    let bases = BaseAddresses::default().set_eh_frame(address);
    let mut entries = section.entries(&bases);
    while let Some(entry) = entries.next()? {
        let CieOrFde::Fde(entry) = entry else {
            continue;
        };
        let entry = entry.parse(S::cie_from_offset)?;
        let (start, unit) = (entry.initial_address(), entry.cie().code_alignment_factor());
        facts.add(0u64, start, entry.end_address());
        let (mut rules, mut at, mut count) = (entry.instructions(&section, &bases), start, 0u64);
        // A vendor's rule ends what can be read of this entry, but not of the next.
        while let Ok(Some(rule)) = rules.next() {
            count += 1;
            at = match rule {
                CallFrameInstruction::AdvanceLoc { delta } => {
                    at.wrapping_add(unit.wrapping_mul(delta.into()))
                }
                CallFrameInstruction::SetLoc { address } => address,
                _ => continue,
            };
            facts.add(count, start, at);
        }
    }
    Ok(())
}

struct Units<'a> {
    dwarf: Dwarf<Bytes<'a>>,
    /// The offsets of the line programs.
    programs: Vec<usize>,
    /// The work that is left. Compilers stay far below it, but lists that are tails of one
    /// another, or units that share a header, would take quadratic time.
    budget: usize,
}

impl<'a> Units<'a> {
    fn new(sections: &'a Sections) -> Self {
        let Ok(mut dwarf) = Dwarf::load(|id| Ok::<_, Infallible>(sections.first(id.name())));
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        let programs = line_programs(sections).map(|program| program.header().offset().0);
        Self {
            dwarf,
            programs: programs.collect(),
            budget: 64 * sections.size(),
        }
    }

    fn read(&mut self, header: UnitHeader<Bytes<'a>>, facts: &mut Facts) -> gimli::Result<()> {
        let is_type = matches!(header.type_(), gimli::UnitType::Type { .. });
        if is_type || self.budget == 0 {
            return Ok(());
        }
        let unit = self.dwarf.unit(header)?;
        let unit = unit.unit_ref(&self.dwarf);
        if let Some(header) = unit.line_program.as_ref().map(|program| program.header()) {
            let position = self.programs.binary_search(&header.offset().0);
            facts.add(position.map_or(u64::MAX, |position| position as u64), 0, 0);
            self.budget = self.budget.saturating_sub(header.header_length());
        }
        let (mut seen_ranges, mut seen_locations) = (HashSet::default(), HashSet::default());
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs()?.filter(|_| self.budget > 0) {
            let known = facts.list.len();
            let low = entry.attr_value(dw::DW_AT_low_pc);
            let low = low.map(|low| unit.attr_address(low)).transpose()?.flatten();
            (facts.functions).extend(low.filter(|_| entry.tag() == dw::DW_TAG_subprogram));
            for attribute in entry.attrs() {
                let (name, value) = (attribute.name(), attribute.value());
                let label = (entry.offset().0 as u64) << 16 | u64::from(name.0);
                let from_low = low.filter(|_| name == dw::DW_AT_high_pc);
                if let Some(address) = unit.attr_address(value)? {
                    facts.add(label, from_low.unwrap_or(address), address);
                } else if let (Some(low), AttributeValue::Udata(size)) = (from_low, value) {
                    facts.add(label, low, low.wrapping_add(size));
                } else if let Some(offset) = unit.attr_ranges_offset(value)? {
                    let mut ranges = unit.ranges(offset)?;
                    let is_new = seen_ranges.insert(offset);
                    while is_new && let Some(range) = ranges.next()? {
                        facts.add(label, range.begin, range.end);
                    }
                } else if let Some(offset) = unit.attr_locations_offset(value)? {
                    let mut locations = unit.locations(offset)?;
                    let is_new = seen_locations.insert(offset);
                    while is_new && let Some(location) = locations.next()? {
                        let label = label ^ (location.data.0.len() as u64) << 48;
                        facts.add(label, location.range.begin, location.range.end);
                    }
                }
            }
            self.budget = self.budget.saturating_sub(facts.list.len() - known);
        }
        Ok(())
    }
}
