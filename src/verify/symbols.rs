//! Checks that symbols name the corresponding places, and that exported ones kept their values.

use std::cell::LazyCell;

use foldhash::{HashMap, HashSet};
use goblin::elf::Sym;
use goblin::elf::section_header::{SHT_DYNSYM, SHT_RELA, SHT_SYMTAB};
use goblin::elf::sym::{STT_OBJECT, STT_SECTION};

use super::moves::Side;
use super::tables::locate;
use super::thunks::Thunk;
use super::{Check, Pair, ensure};
use crate::error::printable;
use crate::layout::{New, Old};

fn tables(pair: &Pair) -> impl Iterator<Item = usize> {
    let sections = pair.old_file.sections.iter().enumerate();
    let tables = sections.filter(|(_, section)| matches!(section.sh_type, SHT_SYMTAB | SHT_DYNSYM));
    tables.map(|(index, _)| index)
}

/// The symbols of a table whose values the loader or other objects use, with those values.
fn held(pair: &Pair, table: usize) -> Check<HashMap<usize, Old>> {
    let file = &pair.old_file;
    let mut relocated = HashSet::default();
    for (index, section) in file.sections.iter().enumerate() {
        if (section.sh_type, section.sh_info, section.sh_link as usize) == (SHT_RELA, 0, table) {
            relocated.extend(file.relocations(index)?.iter().map(|entry| entry.r_sym));
        }
    }
    let is_dynamic = file.sections[table].sh_type == SHT_DYNSYM;
    if file.is_relocatable() || (relocated.is_empty() && !is_dynamic) {
        return Ok(HashMap::default());
    }
    let kernels = LazyCell::new(|| pair.old.kernel_symbol_addresses());
    let symbols = file.symbols(table)?;
    let held = symbols.iter().enumerate().filter(|(index, symbol)| {
        let is_kernel =
            || pair.old.is_kernel_entry(symbol.st_value) || kernels.contains(&symbol.st_value);
        (pair.old.sections.get(symbol.st_shndx)).is_some_and(|home| home.is_code())
            && symbol.st_type() != STT_SECTION
            && (relocated.contains(index) || (is_dynamic && !is_kernel()))
    });
    Ok(held
        .map(|(index, symbol)| (index, Old(symbol.st_value)))
        .collect())
}

/// The values of the symbols in code that the loader or other objects use.
pub fn held_values(pair: &Pair) -> Check<Vec<Old>> {
    let mut values = Vec::new();
    for table in tables(pair) {
        values.extend(held(pair, table)?.into_values());
    }
    Ok(values)
}

pub fn check(pair: &Pair, thunks: &[Thunk]) -> Check {
    tables(pair).try_for_each(|table| check_table(pair, table, thunks))
}

fn check_table(pair: &Pair, table: usize, thunks: &[Thunk]) -> Check {
    let (old, new) = (pair.old_file.symbols(table)?, pair.new_file.symbols(table)?);
    let strings = pair.new_file.sections[table].sh_link as usize;
    let name = |symbol: &Sym| pair.new_file.string(strings, symbol.st_name);
    let held = held(pair, table)?;
    ensure!(old.len() <= new.len(), "a symbol is gone");
    for (index, (before, after)) in old.iter().zip(new.iter()).enumerate() {
        let kind = |symbol: &Sym| (symbol.st_name, symbol.st_info, symbol.st_other);
        ensure!(
            kind(&before) == kind(&after)
                && names_the_same(pair, &before, &after, held.contains_key(&index)),
            "symbol {} does not name what it named",
            printable(name(&after))
        );
    }
    let kernels = pair.new.object.kernels.iter();
    let entries = LazyCell::new(|| {
        kernels
            .map(|k| (k.entry, k.name))
            .collect::<HashMap<_, _>>()
    });
    for added in new.iter().skip(old.len()) {
        let address = locate(&pair.new_file, pair.new.object, &added).1;
        let is_true = match name(&added).strip_suffix(b".stub") {
            Some(kernel) => entries.get(&address) == Some(&kernel),
            None => thunks
                .binary_search_by_key(&Old(address), |thunk| thunk.address)
                .is_ok(),
        };
        ensure!(
            is_true,
            "the new symbol {} names neither its kernel's entry nor a thunk",
            printable(name(&added))
        );
    }
    Ok(())
}

fn names_the_same(pair: &Pair, before: &Sym, after: &Sym, is_held: bool) -> bool {
    let (section, start) = locate(&pair.old_file, pair.old, before);
    let (start, address) = (
        Old(start),
        New(locate(&pair.new_file, pair.new.object, after).1),
    );
    let is_code = section.is_some_and(|index| pair.old.sections[index].is_code());
    let is_section = before.st_type() == STT_SECTION;
    let is_data = is_code
        && !is_section
        && !pair.old.is_relocatable()
        && ((before.st_type() == STT_OBJECT && before.st_size > 0) || pair.moves.is_data(start));
    let has_left =
        |index: usize| pair.old.sections[index].address != pair.new.object.sections[index].address;
    if (is_held || is_data) && address != start.unmoved() {
        return false;
    }
    if (is_held || is_data) && section.is_some_and(has_left) {
        let home = pair
            .new
            .object
            .section_at(address.0)
            .filter(|_| pair.moves.holding(start).is_some());
        let keeps_index = !is_data && after.st_shndx == before.st_shndx;
        return (keeps_index || home.is_none_or(|home| home == after.st_shndx))
            && (after.st_size == before.st_size || (!is_data && after.st_size < before.st_size));
    }
    let place =
        |old: Old, side| section.map_or(old.unmoved(), |at| pair.moves.place_in(at, old, side));
    let new_start = place(start, if is_section { Side::End } else { Side::Start });
    let size = match before.st_size {
        size if size == 0 || !is_code => size,
        size => place(start + size, Side::End).max(new_start) - new_start,
    };
    (address, after.st_size, after.st_shndx) == (new_start, size, before.st_shndx)
}
