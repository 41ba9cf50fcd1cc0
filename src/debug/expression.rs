//! Code addresses inside DWARF expressions, such as a function pointer of known value.
//!
//! `DW_OP_addr` also names `__shared__` variables, whose addresses are small numbers that may fall
//! inside the code. A relocation tells the two apart. Without one, an address is code only if
//! nothing more is computed from it and a function starts there. Reading stops at the first vendor
//! operation, which is no error: an expression never changes its length.

use foldhash::HashSet;
use gimli::constants as dw;
use gimli::{EndianSlice, LittleEndian, Operation};

use super::cursor::Cursor;
use super::edits::SectionEdits;
use super::pool::Pool;
use super::table::OldBytes;
use super::unit::DwarfUnit;
use crate::elf::Object;
use crate::error::Result;
use crate::layout::{AddressMap, Old};

/// What an expression yields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Yields {
    Location,
    Value,
}

pub struct Expressions<'a> {
    map: &'a AddressMap,
    /// Old addresses at which a function starts.
    pub functions: HashSet<u64>,
    /// Old addresses of variables that lie in a code section.
    variables: HashSet<u64>,
}

/// A quick test that rules most expressions out.
pub fn may_hold_address(expression: &Cursor) -> bool {
    memchr::memchr2(dw::DW_OP_addr.0, dw::DW_OP_addrx.0, expression.rest()).is_some()
}

impl<'a> Expressions<'a> {
    pub fn new(map: &'a AddressMap, object: &Object) -> Self {
        let in_code = |is_data| {
            let symbols = object.symbols().filter(|symbol| {
                symbol.is_data() == is_data
                    && symbol
                        .section
                        .is_some_and(|home| object.sections[home].is_code())
            });
            symbols.map(|symbol| symbol.address).collect()
        };
        Self {
            map,
            functions: in_code(false),
            variables: in_code(true),
        }
    }

    /// Repairs an expression that lies in `section`.
    pub fn repair(
        &self,
        (mut input, yields): (Cursor, Yields),
        unit: &DwarfUnit,
        (section, edits): (&OldBytes, &mut SectionEdits),
        pool: &mut Pool,
    ) -> Result<()> {
        while !input.is_empty() {
            let mut operands = input;
            let opcode = dw::DwOp(operands.byte()?);
            let Some(size) = operation_size(input.rest(), unit) else {
                break;
            };
            input.skip(size)?;
            if opcode == dw::DW_OP_addr {
                let address = operands.fixed(unit.address_size)?;
                if section.names_code(address).is_none()
                    && self.is_code(address.value, input.rest(), yields)
                {
                    edits.set(address, self.map.pointee(Old(address.value)).0)?;
                }
            } else if opcode == dw::DW_OP_addrx {
                let index = operands.leb()?;
                let entry = pool.entry(unit, index.value)?;
                let is_code = pool
                    .table
                    .input
                    .names_code(entry)
                    .unwrap_or_else(|| self.is_code(entry.value, input.rest(), yields));
                let value = if is_code {
                    self.map.pointee(Old(entry.value)).0
                } else {
                    entry.value
                };
                edits.set(index, pool.claim(unit, index.value, value)?)?;
            }
        }
        Ok(())
    }

    fn is_code(&self, address: u64, following: &[u8], yields: Yields) -> bool {
        let (rest, yields) = match following.strip_prefix(&[dw::DW_OP_stack_value.0]) {
            Some(rest) => (rest, Yields::Value),
            None => (following, yields),
        };
        let is_result = rest
            .first()
            .is_none_or(|&next| matches!(dw::DwOp(next), dw::DW_OP_piece | dw::DW_OP_bit_piece));
        is_result
            && (self.variables.contains(&address)
                || yields == Yields::Value && self.functions.contains(&address))
    }
}

fn operation_size(bytes: &[u8], unit: &DwarfUnit) -> Option<u64> {
    let encoding = gimli::Encoding {
        address_size: unit.address_size,
        version: unit.version,
        format: match unit.offset_size {
            4 => gimli::Format::Dwarf32,
            _ => gimli::Format::Dwarf64,
        },
    };
    let mut rest = EndianSlice::new(bytes, LittleEndian);
    Operation::parse(&mut rest, encoding).ok()?;
    Some((bytes.len() - rest.len()) as u64)
}
