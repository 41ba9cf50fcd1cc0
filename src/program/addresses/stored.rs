//! The addresses that a program is given by the loader, or by a linker that is yet to run.

use std::cell::LazyCell;

use object::elf::{ET_EXEC, SHT_DYNSYM};

use crate::elf::relocation::{self, Base};
use crate::elf::{Object, Symbol, SymbolTable};

/// What relocations put into memory, and what other objects can look up.
pub(super) fn pointers(object: &Object) -> Vec<u64> {
    let mut pointers = Vec::new();
    for (table, entry) in object.relocations() {
        let is_loaded = match table.applies_to {
            Some(index) => object.is_relocatable() && object.sections[index].is_allocated(),
            None => true,
        };
        let symbol = object
            .symbol_of(table, entry)
            .filter(|symbol| symbol.section.is_some());
        let symbol = symbol.map(|symbol| symbol.address);
        match relocation::formula(entry.kind).filter(|_| is_loaded) {
            Some((Base::Absolute, _)) => {
                pointers.extend(object.target_of(table, entry));
                // The relocation keeps its value only if its symbol does.
                pointers.extend(symbol.filter(|_| !object.is_relocatable()));
            }
            Some((Base::GotSlot, _)) => pointers.extend(symbol),
            _ => {}
        }
    }
    let is_exported = is_exported(object);
    for table in &object.symbol_tables {
        let exports = table.symbols.iter().filter(|s| is_exported(table, s));
        pointers.extend(exports.map(|symbol| symbol.address));
    }
    pointers
}

/// A test for the symbols in code that other objects can use. A kernel's is not among them, since
/// kernels are launched by their descriptors.
pub fn is_exported<'a>(object: &'a Object) -> impl Fn(&SymbolTable, &Symbol) -> bool + 'a {
    let kernels = LazyCell::new(|| object.kernel_symbol_addresses());
    move |table, symbol| {
        let is_visible = match object.is_relocatable() {
            true => !symbol.is_local(),
            // Pointers in a file with fixed addresses have no relocations to show them.
            false if object.header.e_type == ET_EXEC => symbol.is_function(),
            false => object.sections[table.section].header.sh_type == SHT_DYNSYM,
        };
        is_visible
            && symbol
                .section
                .is_some_and(|index| object.sections[index].is_code())
            && !symbol.is_section()
            && !object.is_kernel_entry(symbol.address)
            && !kernels.contains(&symbol.address)
    }
}
