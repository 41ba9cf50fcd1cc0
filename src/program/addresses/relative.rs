//! Finds relative tables in a linked object: tables of distances to functions, such as relative
//! vtables.
//!
//! The linker leaves no relocation for `function - table`, so every word of data is tried. A table
//! starts with a word that leads to a function's entry, counted from the word itself or from one of
//! the zero words in front of it. It goes on for as long as its words lead to instructions.

use std::cell::OnceCell;

use foldhash::HashSet;
use object::elf::SHT_PROGBITS;

use crate::elf::{Descriptor, Object, Section};

/// One run of words can be read as several tables. This many readings are followed together.
const MOST_READINGS: usize = 4;

/// The addresses that words of data lead to, as distances from their tables.
#[derive(Default)]
pub struct RelativePointers {
    /// From tables that start as real ones do: at a symbol, or behind the header of a vtable.
    pub likely: Vec<u64>,
    /// From words in the middle of other numbers. Each gets a thunk, which probably nobody runs.
    pub lookalikes: Vec<u64>,
}

impl RelativePointers {
    pub fn is_empty(&self) -> bool {
        self.likely.is_empty() && self.lookalikes.is_empty()
    }
}

/// One way to read some words as a table.
#[derive(Clone, Copy)]
struct TableReading {
    /// The address that the distances count from.
    base: u64,
    is_likely: bool,
}

struct TableSearch<'a, I, E> {
    object: &'a Object<'a>,
    is_instruction: I,
    is_entry: E,
    /// The addresses of the kernel descriptors, sorted. Their words are skipped.
    descriptors: Vec<u64>,
    symbols: OnceCell<HashSet<u64>>,
}

/// `is_entry` is given an address, and whether the table that leads there is a likely one.
pub fn relative_pointers(
    object: &Object,
    is_instruction: impl Fn(u64) -> bool,
    is_entry: impl Fn(u64, bool) -> bool,
) -> RelativePointers {
    let mut found = RelativePointers::default();
    let mut code = object.code_sections().map(|(_, code)| code.addresses());
    // In a relocatable object such a distance still has its relocation.
    let Some(first) = code.next().filter(|_| !object.is_relocatable()) else {
        return found;
    };
    let code = first.start..code.last().unwrap_or(first).end;
    let mut descriptors: Vec<u64> = object.kernels.iter().map(|k| k.address).collect();
    descriptors.sort_unstable();
    let search = TableSearch {
        object,
        is_instruction: |address| code.contains(&address) && is_instruction(address),
        is_entry,
        descriptors,
        symbols: OnceCell::new(),
    };
    for (_, section) in object.allocated() {
        let is_data = !section.is_code() && !section.describes_code();
        if is_data && section.header.sh_type == SHT_PROGBITS {
            search.read_section(section, &mut found);
        }
    }
    found
}

fn word_at(section: &Section, address: u64) -> Option<i64> {
    let (words, _) = section.data.as_chunks();
    let word = words.get(address.checked_sub(section.address)? as usize / 4)?;
    Some(i64::from(i32::from_le_bytes(*word)))
}

impl<I: Fn(u64) -> bool, E: Fn(u64, bool) -> bool> TableSearch<'_, I, E> {
    fn read_section(&self, section: &Section, found: &mut RelativePointers) {
        let first = self
            .descriptors
            .partition_point(|&start| start < section.address);
        let mut descriptors = self.descriptors[first..].iter().peekable();
        let (mut next, mut zeros) = (section.address, 0);
        let mut readings: Vec<TableReading> = Vec::new();
        while let Some(distance) = word_at(section, next) {
            let place = next;
            if let Some(start) = descriptors.next_if(|&&start| start <= place) {
                next = place.max((start + Descriptor::SIZE as u64) / 4 * 4);
                readings.clear();
                zeros = 0;
                continue;
            }
            next += 4;
            if distance == 0 {
                zeros += 1;
                continue;
            }
            let target = |reading: &TableReading| reading.base.wrapping_add_signed(distance);
            readings.retain(|reading| (self.is_instruction)(target(reading)));
            if let Some(new) =
                self.new_reading(section, place, std::mem::take(&mut zeros), distance)
            {
                readings.insert(0, new);
            }
            for reading in &readings {
                match reading.is_likely {
                    true => found.likely.push(target(reading)),
                    false => found.lookalikes.push(target(reading)),
                }
            }
            // Readings that lead to clear function entries come first, and then the newer ones.
            readings.sort_by_key(|reading| !(self.is_entry)(target(reading), false));
            readings.truncate(MOST_READINGS);
        }
    }

    /// The table that the word at `place` may start, given how many zero words precede it.
    fn new_reading(
        &self,
        section: &Section,
        place: u64,
        zeros: u64,
        distance: i64,
    ) -> Option<TableReading> {
        let target = |base: u64| base.wrapping_add_signed(distance);
        let bases = (0..=zeros).map(|count| place - 4 * count);
        let bases = bases.filter(|&base| (self.is_instruction)(target(base)));
        let mut readings = bases.map(|base| TableReading {
            base,
            is_likely: self.is_likely_start(section, base),
        });
        let clear = readings
            .clone()
            .find(|r| (self.is_entry)(target(r.base), false));
        clear.or_else(|| readings.find(|r| (self.is_entry)(target(r.base), r.is_likely)))
    }

    /// A vtable's slots follow a zero, or the distance to its type information.
    fn is_likely_start(&self, section: &Section, base: u64) -> bool {
        let is_header = |word: i64| {
            word == 0 || (word % 4 == 0 && self.object.is_data(base.wrapping_add_signed(word)))
        };
        let symbols = || self.object.symbols().map(|symbol| symbol.address).collect();
        word_at(section, base.wrapping_sub(4)).is_none_or(is_header)
            || self.symbols.get_or_init(symbols).contains(&base)
    }
}
