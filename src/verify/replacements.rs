//! Checks the shape and the effects of the instructions that stand for one old instruction.
//!
//! That they compute the same values is shown by the tests' interpreter, not here.

use super::{Check, ensure};
use crate::isa::{Family, Instruction, Value, field, op};
use crate::program::{
    Analysis, Registers, constant, falls_through, has_short_distance, mode_after,
};

const UNDECODABLE: &str = "its replacement does not decode";

/// Whether an instruction can go on anywhere but at the next one.
fn leaves(instruction: &Instruction) -> bool {
    let op = instruction.op();
    !falls_through(op) || has_short_distance(op) || op == op::S_SWAP_PC_I64
}

/// What rules made of an instruction: it has one exit, writes the same destinations and otherwise
/// only its scratch, and leaves the bank mode as the original does.
pub fn check(
    analysis: &Analysis,
    address: u64,
    original: &Instruction,
    replacement: impl Iterator<Item = Option<Instruction>>,
    scratch: Option<&Registers>,
) -> Check {
    let modes = analysis.modes(address);
    let first = modes.iter().next();
    let mut mode = first;
    let (mut written, mut has_left) = (Registers::default(), false);
    let add_writes = |written: &mut Registers, instruction: &Instruction, mode| {
        // Waits and no-ops are most of all replacements, and write nothing.
        if instruction.family() != Family::Sopp {
            instruction.for_each_destination(|operand| written.add_operand(operand, mode));
        }
    };
    for instruction in replacement {
        let instruction = instruction.ok_or(UNDECODABLE)?;
        ensure!(!has_left, "its replacement has a second exit");
        has_left = leaves(&instruction);
        if instruction.op() == op::S_SET_VGPR_MSB {
            let previous = (instruction.get(field::SIMM16) >> 8) as u8;
            ensure!(
                modes.known().is_some() && mode == Some(previous),
                "its replacement switches banks from a mode that it is not known to be in"
            );
        }
        add_writes(&mut written, &instruction, mode);
        mode = mode_after(&instruction, mode);
    }
    ensure!(
        has_left == leaves(original),
        "its replacement has another exit"
    );
    ensure!(
        mode == mode_after(original, first),
        "its replacement does not restore the bank mode"
    );
    let mut expected = Registers::default();
    add_writes(&mut expected, original, first);
    if written != expected {
        let allowed = scratch.map_or(expected, |scratch| expected.with(scratch));
        ensure!(
            written.without(&allowed).is_empty(),
            "its replacement writes a register that is neither a destination nor its scratch"
        );
        // A barrier signal may drop an SCC that nothing reads.
        written.add_scc();
        ensure!(
            expected.without(&written).is_empty(),
            "its replacement leaves out a destination"
        );
    }
    Ok(())
}

/// A corrected distance: nothing but the constant differs, or the get-PC has an addition behind it.
pub fn check_correction(
    original: &Instruction,
    replacement: impl Iterator<Item = Option<Instruction>>,
) -> Check {
    let replacement: Vec<_> = replacement.collect::<Option<_>>().ok_or(UNDECODABLE)?;
    let registers = |instruction: &Instruction| -> Vec<Option<Value>> {
        let operands = instruction.operands();
        let values = operands.iter().map(|operand| operand.value);
        (values.map(|value| constant(value).is_none().then_some(value))).collect()
    };
    let is_sound = match (original.op(), replacement.as_slice()) {
        (op::S_GET_PC_I64, [get_pc, add]) => {
            let pair = registers(original)[0];
            get_pc == original
                && add.op() == op::S_ADD_NC_U64
                && registers(add) == [pair, pair, None]
        }
        (op::S_PREFETCH_INST_PC_REL | op::S_PREFETCH_DATA_PC_REL, [prefetch]) => {
            prefetch.with(field::SMEM_OFFSET, 0) == original.with(field::SMEM_OFFSET, 0)
        }
        (op::S_ADD_NC_U64 | op::S_ADD_CO_U32 | op::S_ADD_CO_CI_U32 | op::S_ADD_PC_I64, [add]) => {
            add.op() == original.op() && registers(add) == registers(original)
        }
        _ => false,
    };
    ensure!(is_sound, "more than its distance changed");
    Ok(())
}
