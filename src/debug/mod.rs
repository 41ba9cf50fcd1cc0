//! DWARF and unwind tables, repaired through the address map.

use crate::elf::{Draft, Section};
use crate::error::{Result, printable, refused};
use crate::layout::AddressMap;

/// Makes everything that describes code true of the draft, whose code and symbols have moved.
pub fn repair(_map: &AddressMap, draft: &mut Draft) -> Result<()> {
    match draft.object.sections.iter().find(|s| describes_code(s)) {
        Some(section) => Err(refused!(
            "the code must move, and {} cannot follow it",
            printable(section.name)
        )),
        None => Ok(()),
    }
}

/// Whether [`repair`] is in charge of a section's contents and of its static relocations.
pub fn describes_code(section: &Section) -> bool {
    let prefixes: [&[u8]; 3] = [b".debug_", b".zdebug_", b".eh_frame"];
    prefixes.iter().any(|name| section.name.starts_with(name))
}
