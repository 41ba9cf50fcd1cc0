//! Reads tables of distances to code in a relocatable object, such as relative vtables.
//!
//! `function - table` is stored as a distance from the slot itself, so symbol + addend lies past
//! the function's entry by the slot's offset in its table. It is the entry that must follow the code.

use std::cell::LazyCell;

use foldhash::HashSet;

use crate::elf::Object;
use crate::elf::relocation::{self, Base, Bits};

/// The most empty slots that are looked at in front of a table's first relocation.
const MOST_EMPTY_SLOTS: usize = 256;

pub struct TableSlot {
    pub place: u64,
    /// What the program takes it to mean.
    pub entry: u64,
    /// Whether it might as well count from its table as from itself.
    pub is_ambiguous: bool,
}

/// It holds the slots by place.
#[derive(Default)]
pub struct TableSlots(pub Vec<TableSlot>);

impl TableSlots {
    pub fn new(object: &Object) -> Self {
        let tables = object
            .relocation_tables
            .iter()
            .filter(|_| object.is_relocatable());
        let functions = object.symbols().filter(|symbol| symbol.is_function());
        let functions = LazyCell::new(|| functions.map(|s| s.address).collect::<HashSet<_>>());
        let named = LazyCell::new(|| object.symbols().map(|s| s.address).collect::<HashSet<_>>());
        let mut slots = Vec::new();
        for table in tables {
            let section = table.applies_to.map(|index| &object.sections[index]);
            let Some(section) =
                section.filter(|s| s.is_allocated() && !s.is_code() && !s.describes_code())
            else {
                continue;
            };
            let distances = table.entries.iter().filter_map(|entry| {
                let symbol = object.symbol_of(table, entry)?;
                let is_distance = relocation::formula(entry.kind)? == (Base::Place, Bits::Low);
                (is_distance && object.sections[symbol.section?].is_code()).then_some((
                    object.place_of(table, entry),
                    object.target_of(table, entry)?,
                    symbol,
                ))
            });
            let mut distances: Vec<_> = distances.collect();
            distances.sort_by_key(|distance| distance.0);
            // Relocated slots hold zeros too. Another number or a symbol starts another table.
            let continues = |place: u64| {
                let word = (place.checked_sub(section.address + 4))
                    .and_then(|offset| section.data.get(offset as usize..)?.first_chunk());
                word == Some(&[0; 4]) && !named.contains(&place)
            };
            // The start of the table so far, and its last slot.
            let mut previous: Option<(u64, u64)> = None;
            let mut was_function = true;
            for (place, target, symbol) in distances {
                let earlier =
                    std::iter::successors(Some(place), |&at| continues(at).then(|| at - 4));
                let earlier = earlier.take(MOST_EMPTY_SLOTS);
                let table = previous.filter(|&(_, last)| earlier.clone().any(|at| at == last));
                let entry_from = |base: u64| target.wrapping_sub(place - base);
                let mut bases = table.map(|(base, _)| base).into_iter().chain(earlier);
                let base = bases.find(|&base| match symbol.is_function() {
                    true => entry_from(base) == symbol.address,
                    false => functions.contains(&entry_from(base)),
                });
                let is_adjacent = table.is_some_and(|(_, last)| last + 4 == place);
                slots.push(TableSlot {
                    place,
                    entry: entry_from(base.unwrap_or(place)),
                    is_ambiguous: is_adjacent && (base.is_none() || !was_function),
                });
                was_function = base.is_some();
                previous = Some((base.unwrap_or(place), place));
            }
        }
        slots.sort_by_key(|slot| slot.place);
        Self(slots)
    }

    /// How far the target of the relocation at a place lies past what it means.
    pub fn excess(&self, place: u64, target: u64) -> u64 {
        let position = self.0.binary_search_by_key(&place, |slot| slot.place);
        position.map_or(0, |position| target.wrapping_sub(self.0[position].entry))
    }
}
