//! Moves the symbols along with their code, except those whose values must stay.

use foldhash::HashSet;
use object::elf::SHT_DYNSYM;

use super::thunks::Thunks;
use super::{AddressMap, Old, SectionMap};
use crate::elf::{Draft, Symbol};
use crate::program::is_exported;

pub fn follow(map: &AddressMap, thunks: &Thunks, draft: &mut Draft) {
    let object = draft.object;
    if !object.is_relocatable() && map.holding(Old(draft.entry)).is_some() {
        draft.entry = map.start(Old(draft.entry)).0;
    }
    let dynamic = object
        .relocations()
        .filter(|(table, entry)| table.applies_to.is_none() && entry.symbol != 0);
    let relocated: HashSet<_> = dynamic
        .map(|(table, entry)| (table.symbols, entry.symbol))
        .collect();
    let is_exported = is_exported(object);
    for (position, table) in object.symbol_tables.iter().enumerate() {
        let is_dynamic = object.sections[table.section].header.sh_type == SHT_DYNSYM;
        for (index, symbol) in table.symbols.iter().enumerate() {
            let home = symbol
                .section
                .map(|section| &object.sections[section])
                .filter(|section| section.is_code());
            let Some(section) = home.and_then(|section| map.holding(Old(section.address))) else {
                continue;
            };
            let address = Old(symbol.address);
            let has_left =
                !object.is_relocatable() && section.new.start != section.old.start.unmoved();
            let stays = has_left
                && !symbol.is_section()
                && (map.is_data(address)
                    || relocated.contains(&(Some(position), index as u32))
                    || (is_dynamic && is_exported(table, symbol)));
            let keeps_index = is_dynamic && !symbol.name.ends_with(b".kd");
            let (home, offset, size) = match stays {
                true => unmoved(thunks, section, symbol, keeps_index),
                false => moved(section, symbol),
            };
            draft.move_symbol(position, index, home, offset, size);
        }
    }
}

/// The section, offset and size of a symbol that names data or a thunk now.
///
/// A symbol in `.dynsym` keeps its section's index. `strip` does not change that table, but it does
/// renumber the thunks' section, whose header follows those of the sections that it removes. A
/// kernel descriptor cannot do so, because the loader reads it through its section.
fn unmoved(
    thunks: &Thunks,
    section: &SectionMap,
    symbol: &Symbol,
    keeps_index: bool,
) -> (usize, u64, u64) {
    let (address, size) = (Old(symbol.address), symbol.raw.st_size);
    let outside = (section.section, address.unmoved() - section.new.start);
    let (home, offset) = thunks
        .home_of(address)
        .filter(|_| !keeps_index)
        .unwrap_or(outside);
    let size = thunks
        .at(address)
        .map_or(size, |thunk| thunk.size.min(size));
    (home, offset, size)
}

/// The section, offset and size of a symbol that follows its code.
fn moved(section: &SectionMap, symbol: &Symbol) -> (usize, u64, u64) {
    let (address, size) = (Old(symbol.address), symbol.raw.st_size);
    let start = section.beyond(address, |old| match symbol.is_section() {
        true => section.end(old),
        false => section.start(old),
    });
    let end = section.beyond(address + size, |old| section.end(old));
    let size = if size == 0 { 0 } else { end.max(start) - start };
    (section.section, start - section.new.start, size)
}
