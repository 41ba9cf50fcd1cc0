//! Checks that symbols and relocations name the corresponding places.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use goblin::elf::section_header::{SHT_DYNAMIC, SHT_DYNSYM, SHT_RELA, SHT_SYMTAB};
use goblin::elf::sym::STT_SECTION;
use goblin::elf::{Reloc, Sym, Symtab};

use super::file::File;
use super::moves::Side;
use super::{Check, Pair, common_prefix, ensure};
use crate::debug::describes_code;
use crate::elf::relocation::{Base, Bits, R_AMDGPU_RELATIVE64, formula};
use crate::elf::{Descriptor, Object};
use crate::error::printable;

const DT_INIT: u64 = 12;
const DT_FINI: u64 = 13;

/// The bytes that may differ because they were checked by meaning: each one's size, by its
/// section and old offset.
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

/// Checks the relocations, the dynamic section and `e_entry`.
pub fn check(pair: &Pair) -> Check<Fields> {
    let object = pair.old.object;
    let mut fields = Fields::default();
    for kernel in &object.kernels {
        let offset = kernel.address - object.sections[kernel.section].address;
        fields.add(kernel.section, offset, Descriptor::SIZE);
    }
    let entry_fields = (object.kernels.iter()).map(|k| k.address + Descriptor::ENTRY_FIELD);
    let entry_fields: HashSet<u64> = entry_fields.collect();
    for (index, section) in pair.old_file.sections.iter().enumerate() {
        match section.sh_type {
            SHT_RELA => check_relocations(pair, index, &entry_fields, &mut fields)?,
            SHT_DYNAMIC => check_dynamic(pair, index, &mut fields)?,
            _ => {}
        }
    }
    let (old, new) = (pair.old_file.header.e_entry, pair.new_file.header.e_entry);
    let moves = !object.is_relocatable() && pair.moves.holding(old).is_some();
    let expected = if moves {
        pair.moves.place(old, Side::Start)
    } else {
        old
    };
    ensure!(new == expected, "e_entry did not follow its code");
    Ok(fields)
}

/// A symbol's section, and its address in the space that the programs use.
fn locate(file: &File, object: &Object, symbol: &Sym) -> (Option<usize>, u64) {
    let section = (object.sections.get(symbol.st_shndx)).filter(|_| symbol.st_shndx != 0);
    let base = (section.filter(|_| file.is_relocatable())).map_or(0, |section| section.address);
    (
        section.map(|_| symbol.st_shndx),
        base.wrapping_add(symbol.st_value),
    )
}

pub fn check_symbols(pair: &Pair) -> Check {
    let sections = pair.old_file.sections.iter().enumerate();
    let mut tables =
        sections.filter(|(_, section)| matches!(section.sh_type, SHT_SYMTAB | SHT_DYNSYM));
    tables.try_for_each(|(index, _)| check_symbol_table(pair, index))
}

fn check_symbol_table(pair: &Pair, table: usize) -> Check {
    let (old, new) = (pair.old_file.symbols(table)?, pair.new_file.symbols(table)?);
    let strings = pair.new_file.sections[table].sh_link as usize;
    let name = |symbol: &Sym| pair.new_file.string(strings, symbol.st_name);
    ensure!(old.len() <= new.len(), "a symbol is gone");
    for (before, after) in old.iter().zip(new.iter()) {
        let kind = |symbol: &Sym| {
            (
                symbol.st_name,
                symbol.st_info,
                symbol.st_other,
                symbol.st_shndx,
            )
        };
        let (section, start) = locate(&pair.old_file, pair.old.object, &before);
        let place = |old, side| section.map_or(old, |index| pair.moves.place_in(index, old, side));
        let is_code = section.is_some_and(|index| pair.old.object.sections[index].is_code());
        let side = if before.st_type() == STT_SECTION {
            Side::End
        } else {
            Side::Start
        };
        let new_start = place(start, side);
        let size = match before.st_size {
            size if size == 0 || !is_code => size,
            size => place(start.wrapping_add(size), Side::End).saturating_sub(new_start),
        };
        let address = locate(&pair.new_file, pair.new.object, &after).1;
        ensure!(
            kind(&before) == kind(&after) && (address, after.st_size) == (new_start, size),
            "symbol {} does not name what it named",
            printable(name(&after))
        );
    }
    let kernels = pair.new.object.kernels.iter();
    let entries: HashMap<_, _> = match old.len() < new.len() {
        true => kernels.map(|kernel| (kernel.entry, kernel.name)).collect(),
        false => HashMap::default(),
    };
    for added in new.iter().skip(old.len()) {
        let address = locate(&pair.new_file, pair.new.object, &added).1;
        let kernel = name(&added).strip_suffix(b".stub");
        ensure!(
            kernel.is_some() && entries.get(&address).copied() == kernel,
            "the new symbol {} does not name its kernel's entry",
            printable(name(&added))
        );
    }
    Ok(())
}

/// One relocation, in the space that the programs use.
pub struct Resolved {
    /// The section of its place.
    section: Option<usize>,
    pub place: u64,
    /// The section of its symbol.
    home: Option<usize>,
    pub target: u64,
}

pub fn resolve(
    file: &File,
    object: &Object,
    table: usize,
    symbols: &Symtab,
    entry: &Reloc,
) -> Resolved {
    let applies_to = Some(file.sections[table].sh_info as usize).filter(|&index| index != 0);
    let base = (applies_to.filter(|_| file.is_relocatable())).map(|i| object.sections[i].address);
    let place = entry.r_offset.wrapping_add(base.unwrap_or(0));
    let symbol = symbols.get(entry.r_sym).filter(|_| entry.r_sym != 0);
    let (home, address) = symbol.map_or((None, 0), |symbol| locate(file, object, &symbol));
    Resolved {
        section: applies_to.or_else(|| object.section_at(place)),
        place,
        home,
        target: address.wrapping_add_signed(entry.r_addend.unwrap_or(0)),
    }
}

/// Whether the place of a relocation holds its value.
fn holds_value(object: &Object, relocation: &Resolved, base: Base, bits: Bits) -> bool {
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

fn check_relocations(
    pair: &Pair,
    table: usize,
    entry_fields: &HashSet<u64>,
    fields: &mut Fields,
) -> Check {
    let (old, new) = (pair.old.object, pair.new.object);
    let header = &pair.old_file.sections[table];
    if describes_code(&old.sections[header.sh_info as usize]) && pair.moves.moves_code {
        return Ok(());
    }
    let name = || pair.old_file.name(table);
    let [old_entries, new_entries] = [&pair.old_file, &pair.new_file].map(|f| f.relocations(table));
    let [old_symbols, new_symbols] =
        [&pair.old_file, &pair.new_file].map(|file| file.symbols(header.sh_link as usize));
    let (old_entries, new_entries) = (old_entries?, new_entries?);
    let (old_symbols, new_symbols) = (old_symbols?, new_symbols?);
    ensure!(
        old_entries.len() == new_entries.len(),
        "{} changed its length",
        name()
    );
    for (first, second) in old_entries.iter().zip(new_entries.iter()) {
        let before = resolve(&pair.old_file, old, table, &old_symbols, &first);
        let after = resolve(&pair.new_file, new, table, &new_symbols, &second);
        let (base, bits) = formula(first.r_type).unwrap_or((Base::Absolute, Bits::Low));
        // One byte in, a place is past all that was inserted in front of its instruction.
        let place = (before.section).map_or(before.place, |i| {
            pair.moves.place_in(i, before.place + 1, Side::End) - 1
        });
        let is_in_code = before
            .section
            .is_some_and(|index| old.sections[index].is_code());
        let is_loaded = before
            .section
            .is_some_and(|index| old.sections[index].is_allocated());
        // Kernels and computed addresses are checked with these relocations applied.
        let is_applied = base != Base::Absolute
            && ((is_loaded && entry_fields.contains(&before.place))
                || (is_in_code && !pair.old.function_at(before.place).is_data));
        let side = pair.side_of_pointer(before.target);
        let target = match before.home {
            Some(index) => pair.moves.place_in(index, before.target, side),
            None if first.r_type == R_AMDGPU_RELATIVE64 && first.r_sym == 0 => {
                pair.place_of_pointer(before.target)
            }
            None => before.target,
        };
        let held_value = holds_value(old, &before, base, bits);
        ensure!(
            (first.r_type, first.r_sym) == (second.r_type, second.r_sym)
                && after.place == place
                && (is_applied || after.target == target)
                && (!held_value || holds_value(new, &after, base, bits)),
            "the relocation at {:#x} in {} does not refer to what it did",
            first.r_offset,
            name()
        );
        if let (Some(index), true) = (before.section, held_value) {
            fields.add(
                index,
                before.place - old.sections[index].address,
                bits.size(),
            );
        }
    }
    Ok(())
}

fn check_dynamic(pair: &Pair, index: usize, fields: &mut Fields) -> Check {
    let [old, new] = [&pair.old_file, &pair.new_file].map(|file| {
        let (words, _) = file.data(index).as_chunks::<8>();
        (words.as_chunks::<2>().0.iter()).map(|entry| entry.map(u64::from_le_bytes))
    });
    for (position, ([tag, before], [_, after])) in old.zip(new).enumerate() {
        if matches!(tag, DT_INIT | DT_FINI) {
            let is_true = after == pair.moves.place(before, Side::Start);
            ensure!(is_true, "DT_INIT or DT_FINI did not follow its code");
            fields.add(index, 16 * position as u64 + 8, 8);
        }
    }
    Ok(())
}
