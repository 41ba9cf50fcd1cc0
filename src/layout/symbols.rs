//! Moves the symbols in code along with it.

use super::AddressMap;
use crate::elf::Draft;

pub fn follow(map: &AddressMap, draft: &mut Draft) {
    let object = draft.object;
    if !object.is_relocatable() && map.holding(draft.entry).is_some() {
        draft.entry = map.start(draft.entry);
    }
    for (table, symbols) in object.symbol_tables.iter().enumerate() {
        for (index, symbol) in symbols.symbols.iter().enumerate() {
            let home = (symbol.section.map(|section| &object.sections[section]))
                .filter(|section| section.is_code());
            let Some(section) = home.and_then(|section| map.holding(section.address)) else {
                continue;
            };
            let size = symbol.raw.st_size;
            let start = section.beyond(symbol.address, |old| match symbol.is_section() {
                true => section.end(old),
                false => section.start(old),
            });
            let end = section.beyond(symbol.address.wrapping_add(size), |old| section.end(old));
            let size = if size == 0 {
                0
            } else {
                end.saturating_sub(start)
            };
            draft.move_symbol(table, index, start.wrapping_sub(section.new.start), size);
        }
    }
}
