//! Checks that relocations name the corresponding places.

use std::collections::BTreeMap;

use foldhash::HashSet;
use goblin::elf::dynamic::{DT_FINI, DT_INIT};
use goblin::elf::section_header::{SHT_DYNAMIC, SHT_RELA};
use goblin::elf::{Reloc, Sym, Symtab};

use super::file::RawElf;
use super::moves::Side;
use super::{Check, Versions, common_prefix, ensure, symbols};
use crate::elf::relocation::{Base, R_AMDGPU_RELATIVE64, StoredBits, formula};
use crate::elf::{Descriptor, Object};
use crate::layout::{New, Old};
use crate::program::Transfer;

/// The fields that may differ from the input, because another check covers their values. It maps a
/// section and an old offset to the field's size.
#[derive(Default)]
pub struct Fields(BTreeMap<(usize, u64), u64>);

impl Fields {
    fn add(&mut self, section: usize, offset: u64, size: usize) {
        if self.end_of(section, offset).is_none() {
            self.0.insert((section, offset), size as u64);
        }
    }

    /// The end of the field that holds a byte.
    fn end_of(&self, section: usize, offset: u64) -> Option<u64> {
        let ((_, start), size) = self.0.range((section, 0)..=(section, offset)).next_back()?;
        (offset - start < *size).then_some(start + size)
    }

    /// The first offset outside all fields at which two versions of the bytes from `start` differ.
    pub fn first_unexplained(
        &self,
        section: usize,
        start: u64,
        old: &[u8],
        new: &[u8],
    ) -> Option<u64> {
        let mut at = 0;
        while at < old.len() {
            at += common_prefix(&old[at..], &new[at..]);
            match self.end_of(section, start + at as u64) {
                Some(end) => at = (end - start) as usize,
                None => return (at < old.len()).then_some(start + at as u64),
            }
        }
        None
    }
}

/// Checks the relocations, the dynamic section and `e_entry`. Returns the fields that this covers,
/// and the addresses that the loader gives to the program or to other objects.
pub fn check(versions: &Versions) -> Check<(Fields, Vec<Old>)> {
    let mut held = symbols::held_values(versions)?;
    let object = versions.old;
    let mut fields = Fields::default();
    for kernel in &object.kernels {
        let offset = kernel.address - object.sections[kernel.section].address;
        fields.add(kernel.section, offset, Descriptor::SIZE);
    }
    let entry_fields = object
        .kernels
        .iter()
        .map(|k| k.address + Descriptor::ENTRY_FIELD);
    let entry_fields: HashSet<u64> = entry_fields.collect();
    for (index, section) in versions.old_file.sections.iter().enumerate() {
        match section.sh_type {
            SHT_RELA => check_relocations(versions, index, &entry_fields, &mut fields, &mut held)?,
            SHT_DYNAMIC => check_dynamic(versions, index, &mut fields)?,
            _ => {}
        }
    }
    let (old, new) = (
        versions.old_file.header.e_entry,
        versions.new_file.header.e_entry,
    );
    let moves = !object.is_relocatable() && versions.moves.holding(Old(old)).is_some();
    let expected = if moves {
        versions.moves.place(Old(old), Side::Start).0
    } else {
        old
    };
    ensure!(new == expected, "e_entry did not follow its code");
    Ok((fields, held))
}

/// A symbol's section and its address, which is synthetic in a relocatable object.
pub fn locate(file: &RawElf, object: &Object, symbol: &Sym) -> (Option<usize>, u64) {
    let section = object
        .sections
        .get(symbol.st_shndx)
        .filter(|_| symbol.st_shndx != 0);
    let base = section
        .filter(|_| file.is_relocatable())
        .map_or(0, |section| section.address);
    (
        section.map(|_| symbol.st_shndx),
        base.wrapping_add(symbol.st_value),
    )
}

/// The addresses of one relocation, which are synthetic in a relocatable object.
pub struct Resolved {
    /// The section of its place.
    section: Option<usize>,
    pub place: u64,
    /// The section of its symbol.
    symbol_section: Option<usize>,
    pub target: u64,
}

pub fn resolve(
    file: &RawElf,
    object: &Object,
    table: usize,
    symbols: &Symtab,
    entry: &Reloc,
) -> Resolved {
    let applies_to = Some(file.sections[table].sh_info as usize).filter(|&index| index != 0);
    let base = applies_to
        .filter(|_| file.is_relocatable())
        .map(|i| object.sections[i].address);
    let place = entry.r_offset.wrapping_add(base.unwrap_or(0));
    let symbol = symbols.get(entry.r_sym).filter(|_| entry.r_sym != 0);
    let (symbol_section, address) =
        symbol.map_or((None, 0), |symbol| locate(file, object, &symbol));
    Resolved {
        section: applies_to.or_else(|| object.section_at(place)),
        place,
        symbol_section,
        target: address.wrapping_add_signed(entry.r_addend.unwrap_or(0)),
    }
}

/// Whether the place of a relocation holds its value.
fn holds_value(object: &Object, relocation: &Resolved, base: Base, bits: StoredBits) -> bool {
    let value = match base {
        Base::Absolute => relocation.target,
        _ => relocation.target.wrapping_sub(relocation.place),
    };
    let stored = relocation.section.and_then(|index| {
        let section = &object.sections[index];
        section
            .data
            .get(relocation.place.checked_sub(section.address)? as usize..)
    });
    base != Base::GotSlot
        && !object.is_relocatable()
        && stored.is_some_and(|stored| stored.starts_with(&bits.stored(value)[..bits.size()]))
}

fn new_place(versions: &Versions, before: &Resolved) -> New {
    let place = Old(before.place);
    match before
        .section
        .filter(|&index| !versions.old.sections[index].is_code() || !versions.moves.is_data(place))
    {
        // Map the second byte of the place, to skip whatever was inserted in front of its
        // instruction.
        Some(index) => versions.moves.place_in(index, place + 1, Side::End) - 1,
        None => place.unmoved(),
    }
}

fn has_right_target(
    versions: &Versions,
    before: &Resolved,
    found: New,
    (base, bits): (Base, StoredBits),
    is_entry_field: bool,
) -> bool {
    let (section, target) = (
        before.section.map(|index| &versions.old.sections[index]),
        Old(before.target),
    );
    let is_loaded = section.is_none_or(|section| section.is_allocated());
    let place = new_place(versions, before).0;
    let is_in_instruction = section.is_some_and(|section| section.is_code())
        && versions.new.text.at(place).is_some()
        && !versions.new.function_at(place).is_data;
    let excess = match is_loaded {
        true => versions.slots.excess(before.place, before.target),
        false => 0,
    };
    let on = |side| {
        before.symbol_section.map_or(target.unmoved(), |at| {
            versions.moves.place_in(at, target - excess, side) + excess
        })
    };
    match base {
        // A branch within its section is checked as any other.
        _ if bits == StoredBits::Branch => {
            before.symbol_section == before.section || found == on(Side::Landing)
        }
        // Kernels and computed addresses are checked with these relocations applied.
        Base::Place | Base::GotSlot if is_in_instruction || (is_loaded && is_entry_field) => true,
        Base::Absolute | Base::Place if is_loaded && !versions.old.is_relocatable() => {
            found == target.unmoved()
        }
        _ if before.symbol_section.is_some() && versions.moves.is_data(target) => {
            found == target.unmoved()
        }
        _ => {
            // A jump back to a kernel's entry must not run its prologue again.
            let jumps_back = || {
                let mut sites = versions
                    .new
                    .transfers
                    .within(&versions.new.function_at(found.0).range)
                    .iter();
                is_loaded
                    && base == Base::Absolute
                    && sites.any(|site| site.transfer == Transfer::Unknown)
            };
            found == on(Side::Landing) || (found == on(Side::Start) && !jumps_back())
        }
    }
}

fn check_relocations(
    versions: &Versions,
    table: usize,
    entry_fields: &HashSet<u64>,
    fields: &mut Fields,
    held: &mut Vec<Old>,
) -> Check {
    let (old, new) = (versions.old, versions.new.object);
    let header = &versions.old_file.sections[table];
    if old.sections[header.sh_info as usize].describes_code() && versions.moves.moves_code {
        return Ok(());
    }
    let name = || versions.old_file.name(table);
    let [old_entries, new_entries] =
        [&versions.old_file, &versions.new_file].map(|f| f.relocations(table));
    let [old_symbols, new_symbols] =
        [&versions.old_file, &versions.new_file].map(|file| file.symbols(header.sh_link as usize));
    let (old_entries, new_entries) = (old_entries?, new_entries?);
    let (old_symbols, new_symbols) = (old_symbols?, new_symbols?);
    // A static relocation of data that stayed behind has no place in its section any more.
    let is_dynamic = header.sh_info == 0;
    let is_dropped = |entry: &Reloc| {
        old.sections[header.sh_info as usize].is_code()
            && versions.moves.is_data(Old(entry.r_offset))
    };
    let old_entries = || old_entries.iter().filter(|entry| !is_dropped(entry));
    ensure!(
        old_entries().count() == new_entries.len(),
        "{} changed its length",
        name()
    );
    for (first, second) in old_entries().zip(new_entries.iter()) {
        let before = resolve(&versions.old_file, old, table, &old_symbols, &first);
        let after = resolve(&versions.new_file, new, table, &new_symbols, &second);
        let (base, bits) = formula(first.r_type).unwrap_or((Base::Absolute, StoredBits::Low));
        let was_applied = holds_value(old, &before, base, bits);
        let is_entry_field = entry_fields.contains(&before.place);
        ensure!(
            (first.r_type, first.r_sym) == (second.r_type, second.r_sym)
                && New(after.place) == new_place(versions, &before)
                && has_right_target(
                    versions,
                    &before,
                    New(after.target),
                    (base, bits),
                    is_entry_field
                )
                && (!is_dynamic || first.r_addend == second.r_addend)
                && (!was_applied || holds_value(new, &after, base, bits)),
            "the relocation at {:#x} in {} does not refer to what it did",
            first.r_offset,
            name()
        );
        let is_defined = before.symbol_section.is_some() || first.r_type == R_AMDGPU_RELATIVE64;
        held.extend((is_dynamic && is_defined && first.r_type != 0).then_some(Old(before.target)));
        if let (Some(index), true) = (before.section, was_applied) {
            fields.add(
                index,
                before.place - old.sections[index].address,
                bits.size(),
            );
        }
    }
    Ok(())
}

fn check_dynamic(versions: &Versions, index: usize, fields: &mut Fields) -> Check {
    let [old, new] = [&versions.old_file, &versions.new_file].map(|file| {
        let (words, _) = file.data(index).as_chunks::<8>();
        words
            .as_chunks::<2>()
            .0
            .iter()
            .map(|entry| entry.map(u64::from_le_bytes))
    });
    for (position, ([tag, before], [_, after])) in old.zip(new).enumerate() {
        if matches!(tag, DT_INIT | DT_FINI) {
            let is_right = New(after) == versions.moves.place(Old(before), Side::Start);
            ensure!(is_right, "DT_INIT or DT_FINI did not follow its code");
            fields.add(index, 16 * position as u64 + 8, 8);
        }
    }
    Ok(())
}
