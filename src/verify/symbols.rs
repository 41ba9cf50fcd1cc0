//! Checks that symbols name the corresponding places, and that exported ones kept their values.

use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use goblin::elf::Sym;
use goblin::elf::section_header::{SHT_DYNSYM, SHT_RELA, SHT_SYMTAB};
use goblin::elf::sym::{STT_OBJECT, STT_SECTION};
use rayon::prelude::*;

use super::moves::Side;
use super::tables::locate;
use super::thunks::Thunk;
use super::{Check, Versions, ensure, first_flaw};
use crate::error::printable;
use crate::layout::{New, Old};
use crate::program::AddressIndex;

fn tables(versions: &Versions) -> impl Iterator<Item = usize> {
    let sections = versions.old_file.sections.iter().enumerate();
    let tables = sections.filter(|(_, section)| matches!(section.sh_type, SHT_SYMTAB | SHT_DYNSYM));
    tables.map(|(index, _)| index)
}

/// Returns a predicate that tells whether the loader or other objects use a symbol's value. The
/// predicate takes a symbol of the input and its index. Returns `None` if the table can have no
/// such symbol.
fn is_held<'a>(
    versions: &'a Versions,
    table: usize,
) -> Check<Option<impl Fn(usize, &Sym) -> bool + Sync + 'a>> {
    let (file, object) = (&versions.old_file, versions.old);
    let mut relocated = HashSet::default();
    for (index, section) in file.sections.iter().enumerate() {
        if (section.sh_type, section.sh_info, section.sh_link as usize) == (SHT_RELA, 0, table) {
            for entry in file.relocations(index)?.iter() {
                relocated.insert(entry.r_sym);
            }
        }
    }
    let is_dynamic = file.sections[table].sh_type == SHT_DYNSYM;
    let can_hold = !file.is_relocatable() && (is_dynamic || !relocated.is_empty());
    let kernels = LazyLock::new(|| object.kernel_symbol_addresses());
    Ok(can_hold.then_some(move |index, symbol: &Sym| {
        let section = object.sections.get(symbol.st_shndx);
        let is_kernel =
            || object.is_kernel_entry(symbol.st_value) || kernels.contains(&symbol.st_value);
        section.is_some_and(|section| section.is_code())
            && symbol.st_type() != STT_SECTION
            && (relocated.contains(&index) || (is_dynamic && !is_kernel()))
    }))
}

/// The values of the symbols in code that the loader or other objects use.
pub fn held_values(versions: &Versions) -> Check<Vec<Old>> {
    let mut values = Vec::new();
    for table in tables(versions) {
        if let Some(is_held) = is_held(versions, table)? {
            let symbols = versions.old_file.symbols(table)?;
            let symbols = symbols.iter().enumerate();
            let held = symbols.filter(|(index, symbol)| is_held(*index, symbol));
            values.extend(held.map(|(_, symbol)| Old(symbol.st_value)));
        }
    }
    Ok(values)
}

pub fn check(versions: &Versions, thunks: &[Thunk]) -> Check {
    tables(versions).try_for_each(|table| check_table(versions, table, thunks))
}

fn check_table(versions: &Versions, table: usize, thunks: &[Thunk]) -> Check {
    let (old, new) = (
        versions.old_file.symbols(table)?,
        versions.new_file.symbols(table)?,
    );
    ensure!(old.len() <= new.len(), "a symbol is gone");
    let strings = versions.new_file.sections[table].sh_link as usize;
    let name = |symbol: &Sym| versions.new_file.string(strings, symbol.st_name);
    let is_held = is_held(versions, table)?;
    let check_old = |index, before: &Sym, after: &Sym| {
        let kind = |symbol: &Sym| (symbol.st_name, symbol.st_info, symbol.st_other);
        let is_held = is_held.as_ref().is_some_and(|test| test(index, before));
        ensure!(
            kind(before) == kind(after) && names_the_same(versions, table, before, after, is_held),
            "symbol {} does not name what it named",
            printable(name(after))
        );
        Ok(())
    };
    let entries = LazyLock::new(|| {
        let kernels = versions.new.object.kernels.iter();
        kernels
            .map(|k| (k.entry, k.name))
            .collect::<HashMap<_, _>>()
    });
    let thunk_address = |thunk: &Thunk| thunk.address.0;
    let thunk_index = LazyLock::new(|| AddressIndex::new(thunks, thunk_address));
    let check_added = |added: &Sym| {
        let address = locate(&versions.new_file, versions.new.object, added).1;
        let is_right = match name(added).strip_suffix(b".stub") {
            Some(kernel) => entries.get(&address) == Some(&kernel),
            None => {
                let position = thunk_index.count_below(thunks, address, thunk_address);
                thunks.get(position).map(thunk_address) == Some(address)
            }
        };
        ensure!(
            is_right,
            "the new symbol {} names neither its kernel's entry nor a thunk",
            printable(name(added))
        );
        Ok(())
    };
    let indices = (0..new.len()).into_par_iter().with_min_len(1 << 10);
    first_flaw(indices.map(|index| {
        let after = new.get(index).ok_or("a symbol cannot be read")?;
        match old.get(index).filter(|_| index < old.len()) {
            Some(before) => check_old(index, &before, &after),
            None => check_added(&after),
        }
    }))
}

/// Whether a symbol followed its code, or kept its value if it `is_held` or names data.
fn names_the_same(
    versions: &Versions,
    table: usize,
    before: &Sym,
    after: &Sym,
    is_held: bool,
) -> bool {
    let (section, start) = locate(&versions.old_file, versions.old, before);
    let (start, address) = (
        Old(start),
        New(locate(&versions.new_file, versions.new.object, after).1),
    );
    let is_code = section.is_some_and(|index| versions.old.sections[index].is_code());
    let is_section = before.st_type() == STT_SECTION;
    let is_data = is_code
        && !is_section
        && !versions.old.is_relocatable()
        && ((before.st_type() == STT_OBJECT && before.st_size > 0)
            || versions.moves.is_data(start));
    let has_left = |index: usize| {
        versions.old.sections[index].address != versions.new.object.sections[index].address
    };
    if (is_held || is_data) && address != start.unmoved() {
        return false;
    }
    if (is_held || is_data) && section.is_some_and(has_left) {
        let holder = versions
            .new
            .object
            .section_at(address.0)
            .filter(|_| versions.moves.holding(start).is_some());
        let header = &versions.old_file.sections[table];
        let name = versions
            .old_file
            .string(header.sh_link as usize, before.st_name);
        let keeps_index = after.st_shndx == before.st_shndx;
        // `strip` renumbers the new sections, but does not change `.dynsym`. The loader reads a
        // descriptor through its section.
        let has_right_index = match header.sh_type == SHT_DYNSYM && !name.ends_with(b".kd") {
            true => keeps_index,
            false => {
                (keeps_index && !is_data) || holder.is_none_or(|holder| holder == after.st_shndx)
            }
        };
        return has_right_index
            && (after.st_size == before.st_size || (!is_data && after.st_size < before.st_size));
    }
    let place =
        |old: Old, side| section.map_or(old.unmoved(), |at| versions.moves.place_in(at, old, side));
    let new_start = place(start, if is_section { Side::End } else { Side::Start });
    let size = match before.st_size {
        size if size == 0 || !is_code => size,
        size => place(start + size, Side::End).max(new_start) - new_start,
    };
    (address, after.st_size, after.st_shndx) == (new_start, size, before.st_shndx)
}
