//! Finds the source line of a code address in an object's DWARF.
//!
//! The lines only help people to find a site, so debug data that cannot be read gives no line and
//! no error.

use std::borrow::Cow;

use gimli::{DwarfSections, EndianSlice, LittleEndian, SectionId};

use crate::debug::{EncodedSection, ExpansionLimit};
use crate::elf::{Object, relocation};
use crate::error::printable;
use crate::report::SourceLine;

/// The line of each address, in the same order.
pub fn find(object: &Object, addresses: &[u64]) -> Vec<Option<SourceLine>> {
    let found = (!addresses.is_empty()).then(|| look_up(object, addresses));
    found
        .flatten()
        .unwrap_or_else(|| vec![None; addresses.len()])
}

fn look_up(object: &Object, addresses: &[u64]) -> Option<Vec<Option<SourceLine>>> {
    let mut allowance = ExpansionLimit::for_file(object.bytes);
    let load = |id| Ok::<_, ()>(read_section(object, id, &mut allowance).unwrap_or_default());
    let sections = DwarfSections::load(load).ok()?;
    let dwarf = sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian));
    let context = addr2line::Context::from_dwarf(dwarf).ok()?;
    let lines = addresses.iter().map(|&address| {
        let location = context.find_location(address).ok()??;
        Some(SourceLine {
            file: printable(location.file?.as_bytes()),
            line: location.line?,
            column: location.column.filter(|&column| column != 0),
        })
    });
    Some(lines.collect())
}

/// A section's plain bytes. Those of a relocatable object are linked at its synthetic addresses.
fn read_section<'a>(
    object: &Object<'a>,
    id: SectionId,
    allowance: &mut ExpansionLimit,
) -> Option<Cow<'a, [u8]>> {
    let name = id.name().trim_start_matches('.').as_bytes();
    let index = object
        .sections
        .iter()
        .position(|section| section.plain_name() == name)?;
    let section = &object.sections[index];
    let stored =
        EncodedSection::parse(section.name, section.header.sh_flags.0, section.data).ok()?;
    let mut bytes = stored.expand(allowance).ok()?;
    let tables = object.relocation_tables.iter();
    for table in tables.filter(|table| object.is_relocatable() && table.applies_to == Some(index)) {
        for entry in &table.entries {
            let formula = relocation::formula(entry.kind);
            if let (Some((_, bits)), Some(target)) = (formula, object.target_of(table, entry)) {
                let rest = bytes.to_mut().get_mut(entry.offset as usize..)?;
                let field = rest.get_mut(..bits.size())?;
                field.copy_from_slice(&bits.stored(target)[..bits.size()]);
            }
        }
    }
    Some(bytes)
}
