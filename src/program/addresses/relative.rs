//! Finds tables of distances to functions, such as relative vtables.
//!
//! The linker leaves no relocation for `function - table`, so every word of data is tried. A number
//! that only looks like such a distance costs a thunk that nobody runs.

use object::elf::SHT_PROGBITS;

use crate::elf::{Descriptor, Object};

/// The addresses that relative tables lead to.
///
/// A table starts with a word that leads from itself, or from one of the empty slots in front of
/// it, to a function's entry. It goes on for as long as its words lead from there to instructions.
pub fn relative_pointers(
    object: &Object,
    is_instruction: impl Fn(u64) -> bool,
    is_entry: impl Fn(u64) -> bool,
) -> Vec<u64> {
    let mut code = object.code_sections().map(|(_, code)| code.addresses());
    let Some(first) = code.next() else {
        return Vec::new();
    };
    let code = first.start..code.last().unwrap_or(first).end;
    let mut descriptors: Vec<u64> = object.kernels.iter().map(|k| k.address).collect();
    descriptors.sort_unstable();
    let is_in_descriptor = |address: u64| {
        let before = &descriptors[..descriptors.partition_point(|&start| start <= address)];
        (before.last()).is_some_and(|start| address - start < Descriptor::SIZE as u64)
    };
    let sections = object.allocated().filter(|(_, section)| {
        // In a relocatable object such a distance still has its relocation.
        !object.is_relocatable()
            && section.header.sh_type == SHT_PROGBITS
            && !section.is_code()
            && !section.describes_code()
    });
    let mut pointers = Vec::new();
    for (_, section) in sections {
        let words = (section.address..).step_by(4);
        let (mut table, mut empty_slots) = (None, 0);
        for (place, word) in words.zip(section.data.as_chunks().0) {
            let distance = i64::from(i32::from_le_bytes(*word));
            if distance == 0 {
                empty_slots += 1;
                continue;
            }
            let from = |base: u64| base.wrapping_add_signed(distance);
            let earliest = place - 4 * std::mem::take(&mut empty_slots);
            let leads_to_code = |&base: &u64| {
                code.contains(&from(base)) && !is_in_descriptor(place) && is_instruction(from(base))
            };
            table = table.filter(leads_to_code);
            pointers.extend(table.map(from));
            let bases = (0..=(place - earliest) / 4).map(|slot| place - 4 * slot);
            if let Some(base) = (bases.filter(leads_to_code)).find(|&base| is_entry(from(base))) {
                pointers.push(from(base));
                // A table that is under way has the better claim, while it leads to entries.
                table = table.filter(|&base| is_entry(from(base))).or(Some(base));
            }
        }
    }
    pointers
}
