//! Reads relative tables in a relocatable object: tables of distances to code, such as relative
//! vtables.
//!
//! A relocation can only count from its own place, so `function - table` is written as
//! `function + offset - slot`, where `offset` is that of the slot in its table. Symbol plus addend
//! thus lies past the function's entry, and it is the entry that must follow the code.

use std::cell::OnceCell;

use foldhash::HashSet;

use crate::elf::relocation::{self, Base, StoredBits};
use crate::elf::{Object, RelocationTable, Section, Symbol};

/// The most zero words that are looked at in front of a table's first relocation.
const MOST_EMPTY_SLOTS: usize = 256;

pub struct TableSlot {
    pub place: u64,
    /// The code that the program reaches through it.
    pub entry: u64,
    /// Whether it might as well count from its table as from itself.
    pub is_ambiguous: bool,
}

/// The slots of all relative tables, by place.
#[derive(Default)]
pub struct TableSlots(pub Vec<TableSlot>);

/// A relocation that stores the 32-bit distance from its place to code.
struct DistanceToCode<'a> {
    place: u64,
    target: u64,
    symbol: &'a Symbol<'a>,
}

struct SlotReader<'a> {
    object: &'a Object<'a>,
    /// The addresses of all symbols, and of the functions among them.
    symbols: OnceCell<HashSet<u64>>,
    functions: OnceCell<HashSet<u64>>,
}

impl TableSlots {
    pub fn new(object: &Object) -> Self {
        if !object.is_relocatable() {
            return Self::default();
        }
        let reader = SlotReader {
            object,
            symbols: OnceCell::new(),
            functions: OnceCell::new(),
        };
        let mut slots = Vec::new();
        for table in &object.relocation_tables {
            let section = table.applies_to.map(|index| &object.sections[index]);
            let data = section.filter(|s| s.is_allocated() && !s.is_code() && !s.describes_code());
            if let Some(section) = data {
                reader.read(section, distances_to_code(object, table), &mut slots);
            }
        }
        slots.sort_by_key(|slot| slot.place);
        Self(slots)
    }

    /// How far the target of the relocation at a place lies past the entry that it stands for.
    pub fn excess(&self, place: u64, target: u64) -> u64 {
        let position = self.0.binary_search_by_key(&place, |slot| slot.place);
        position.map_or(0, |position| target.wrapping_sub(self.0[position].entry))
    }
}

/// By place.
fn distances_to_code<'a>(object: &'a Object, table: &RelocationTable) -> Vec<DistanceToCode<'a>> {
    let distances = table.entries.iter().filter_map(|entry| {
        let symbol = object.symbol_of(table, entry)?;
        let is_distance = relocation::formula(entry.kind)? == (Base::Place, StoredBits::Low);
        (is_distance && object.sections[symbol.section?].is_code()).then_some(DistanceToCode {
            place: object.place_of(table, entry),
            target: object.target_of(table, entry)?,
            symbol,
        })
    });
    let mut distances: Vec<_> = distances.collect();
    distances.sort_by_key(|distance| distance.place);
    distances
}

impl SlotReader<'_> {
    fn read(&self, section: &Section, distances: Vec<DistanceToCode>, slots: &mut Vec<TableSlot>) {
        // The start of the table so far, and its last slot.
        let mut previous: Option<(u64, u64)> = None;
        let mut was_function = true;
        for DistanceToCode {
            place,
            target,
            symbol,
        } in distances
        {
            let starts = self.possible_starts(section, place);
            let table = previous.filter(|&(_, last)| starts.clone().any(|start| start == last));
            let entry_from = |start: u64| target.wrapping_sub(place - start);
            let mut starts = table.map(|(start, _)| start).into_iter().chain(starts);
            let start = starts.find(|&start| match symbol.is_function() {
                true => entry_from(start) == symbol.address,
                false => self.is_function(entry_from(start)),
            });
            let is_adjacent = table.is_some_and(|(_, last)| last + 4 == place);
            slots.push(TableSlot {
                place,
                entry: entry_from(start.unwrap_or(place)),
                is_ambiguous: is_adjacent && (start.is_none() || !was_function),
            });
            was_function = start.is_some();
            previous = Some((start.unwrap_or(place), place));
        }
    }

    /// Where the table of the slot at `place` may start, nearest first. Empty and relocated slots
    /// hold zeros, so the search ends at another number, or at a symbol.
    fn possible_starts(&self, section: &Section, place: u64) -> impl Iterator<Item = u64> + Clone {
        let earlier = move |&slot: &u64| {
            let offset = slot.checked_sub(section.address + 4)?;
            let word = section.data.get(offset as usize..)?.first_chunk()?;
            (*word == [0; 4] && !self.has_symbol(slot)).then(|| slot - 4)
        };
        std::iter::successors(Some(place), earlier).take(MOST_EMPTY_SLOTS)
    }

    fn has_symbol(&self, address: u64) -> bool {
        let all = || self.object.symbols().map(|symbol| symbol.address).collect();
        self.symbols.get_or_init(all).contains(&address)
    }

    fn is_function(&self, address: u64) -> bool {
        let functions = self.object.symbols().filter(|symbol| symbol.is_function());
        let all = || functions.map(|symbol| symbol.address).collect();
        self.functions.get_or_init(all).contains(&address)
    }
}
