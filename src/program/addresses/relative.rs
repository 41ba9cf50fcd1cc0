//! Finds tables of distances to functions, such as relative vtables.
//!
//! The linker leaves no relocation for `function - table`, so every word of data is tried.

use std::cell::LazyCell;

use foldhash::HashSet;
use object::elf::SHT_PROGBITS;

use crate::elf::{Descriptor, Object};

/// How many readings of one run of words are followed together.
const MOST_TABLES: usize = 4;

/// The addresses that words of data lead to, as distances from their tables.
#[derive(Default)]
pub struct RelativePointers {
    /// From tables that start as such tables do: at a symbol, or behind the header of a vtable.
    pub likely: Vec<u64>,
    /// From words in the middle of other numbers. Each gets a thunk, which probably nobody runs.
    pub lookalikes: Vec<u64>,
}

impl RelativePointers {
    pub fn is_empty(&self) -> bool {
        self.likely.is_empty() && self.lookalikes.is_empty()
    }
}

/// A table starts with a word that leads from itself, or from one of the empty slots in front of
/// it, to a function's entry. It goes on for as long as its words lead from there to instructions.
///
/// `is_entry` is also told whether the table is a likely one.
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
    let named = LazyCell::new(|| object.symbols().map(|s| s.address).collect::<HashSet<_>>());
    let sections = object.allocated().filter(|(_, section)| {
        section.header.sh_type == SHT_PROGBITS && !section.is_code() && !section.describes_code()
    });
    for (_, section) in sections {
        let words = section.data.as_chunks().0;
        let word_at = |place: u64| {
            let word = words.get(place.checked_sub(section.address)? as usize / 4)?;
            Some(i64::from(i32::from_le_bytes(*word)))
        };
        // A vtable has nothing in front of its slots, or the distance to its type information.
        let is_likely = |base: u64| {
            word_at(base.wrapping_sub(4)).is_none_or(|header| {
                header == 0 || (header % 4 == 0 && object.is_data(base.wrapping_add_signed(header)))
            }) || named.contains(&base)
        };
        let first = descriptors.partition_point(|&start| start < section.address);
        let mut descriptors = descriptors[first..].iter().peekable();
        let (mut next, mut empty_slots) = (section.address, 0);
        // Each base that the words may count from, and whether it is a likely one.
        let mut tables: Vec<(u64, bool)> = Vec::new();
        while let Some(distance) = word_at(next) {
            let place = next;
            if let Some(start) = descriptors.next_if(|&&start| start <= place) {
                next = place.max((start + Descriptor::SIZE as u64) / 4 * 4);
                tables.clear();
                empty_slots = 0;
                continue;
            }
            next += 4;
            if distance == 0 {
                empty_slots += 1;
                continue;
            }
            let from = |base: u64| base.wrapping_add_signed(distance);
            let leads_to_code =
                |&base: &u64| code.contains(&from(base)) && is_instruction(from(base));
            let leads_to_entry = |&(base, is_likely): &_| is_entry(from(base), is_likely);
            tables.retain(|(base, _)| leads_to_code(base));
            let bases = (0..=std::mem::take(&mut empty_slots)).map(|slot| place - 4 * slot);
            let bases = bases
                .filter(leads_to_code)
                .map(|base| (base, is_likely(base)));
            let started = bases.clone().find(|&(base, _)| is_entry(from(base), false));
            let started = started.or_else(|| bases.clone().find(leads_to_entry));
            tables.splice(0..0, started);
            for &(base, is_likely) in &tables {
                match is_likely {
                    true => found.likely.push(from(base)),
                    false => found.lookalikes.push(from(base)),
                }
            }
            // Those that lead to plain entries have the better claim, and then the newer.
            tables.sort_by_key(|&(base, _)| !is_entry(from(base), false));
            tables.truncate(MOST_TABLES);
        }
    }
    found
}
