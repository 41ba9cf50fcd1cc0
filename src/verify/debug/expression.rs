//! Addresses inside DWARF expressions. LDS addresses are small numbers that can equal code ones.

use gimli::constants as dw;
use gimli::{EndianSlice, LittleEndian, Operation};

use super::Comparison;
use super::pool::PoolReader;
use super::units::UnitContext;
use crate::verify::Check;

/// Whether an attribute holds a location, or a list of them.
pub fn is_location(name: dw::DwAt) -> bool {
    use dw::*;
    const LOCATIONS: [DwAt; 12] = [
        DW_AT_location,
        DW_AT_data_member_location,
        DW_AT_frame_base,
        DW_AT_return_addr,
        DW_AT_segment,
        DW_AT_static_link,
        DW_AT_string_length,
        DW_AT_use_location,
        DW_AT_vtable_elem_location,
        // `DW_AT_LLVM_active_lane`, and both numbers of `DW_AT_LLVM_lane_pc`.
        DwAt(0x3e08),
        DwAt(0x3e0b),
        DwAt(0x3e12),
    ];
    LOCATIONS.contains(&name)
}

/// Whether an attribute's block is an expression that can hold a code address.
pub fn is_held_by(name: dw::DwAt) -> bool {
    use dw::*;
    const VALUES: [DwAt; 6] = [
        DW_AT_call_data_value,
        DW_AT_call_target,
        DW_AT_call_value,
        DW_AT_GNU_call_site_data_value,
        DW_AT_GNU_call_site_target,
        DW_AT_GNU_call_site_value,
    ];
    is_location(name) || VALUES.contains(&name)
}

/// Without a relocation, an address may move only if it is the expression's result, and must move
/// if that result is a function pointer. Nothing may change behind a vendor's operation.
pub fn check<'a>(
    section: &mut Comparison<'a>,
    expression: &'a [u8],
    unit: &UnitContext,
    pool: &mut PoolReader,
) -> Check {
    if memchr::memchr2(dw::DW_OP_addr.0, dw::DW_OP_addrx.0, expression).is_none() {
        return Ok(());
    }
    let mut rest = EndianSlice::new(expression, LittleEndian);
    while let Some((&opcode, mut operand)) = rest.slice().split_first()
        && Operation::parse(&mut rest, unit.encoding).is_ok()
    {
        let (names_code, address) = match dw::DwOp(opcode) {
            dw::DW_OP_addr => (
                section.names_code(section.offset_of(operand)),
                section.fixed(&mut operand, unit.encoding.address_size.into())?,
            ),
            dw::DW_OP_addrx => {
                let index = section.leb(&mut operand)?;
                (pool.names_code(unit, index), pool.entry(unit, index)?)
            }
            _ => continue,
        };
        let value = rest.strip_prefix(&[dw::DW_OP_stack_value.0]);
        let is_result = value
            .unwrap_or(&rest)
            .first()
            .is_none_or(|&next| matches!(dw::DwOp(next), dw::DW_OP_piece | dw::DW_OP_bit_piece));
        let is_pointer = value.is_some() && section.addresses.is_function(address.old);
        match names_code.unwrap_or(is_result && (is_pointer || !address.is_unchanged())) {
            true if section.addresses.pointee_of(address.old) == address.old => {
                section.addresses.check_behind(None, address)?;
            }
            true => section.addresses.check(address).map(drop)?,
            false => section.addresses.check_behind(None, address)?,
        }
    }
    Ok(())
}
