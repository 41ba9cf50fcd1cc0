//! Checks the shape and the effects of the instructions that stand for one old instruction.
//!
//! That they compute the same values is shown by the tests' interpreter, not here.

use foldhash::HashMap;

use super::{Check, ensure};
use crate::isa::{Family, Instruction, Value, field, op};
use crate::program::{Modes, Registers, constant, falls_through, has_short_distance, mode_after};

const UNDECODABLE: &str = "its replacement does not decode";

/// Whether an instruction can go on anywhere but at the next one.
fn leaves(instruction: &Instruction) -> bool {
    let op = instruction.op();
    !falls_through(op) || has_short_distance(op) || op == op::S_SWAP_PC_I64
}

/// What rules made of an instruction: it has one exit, writes the same destinations, and leaves the
/// bank mode as the original does. Returns the other registers that it leaves changed, if any.
pub fn check(
    modes: Modes,
    original: &Instruction,
    replacement: impl Iterator<Item = Option<Instruction>> + Clone,
) -> Check<Option<Box<Registers>>> {
    let first = modes.iter().next();
    let mut mode = first;
    let (mut written, mut has_left) = (Registers::default(), false);
    let add_writes = |written: &mut Registers, instruction: &Instruction, mode| {
        // Waits and no-ops are most of all replacements, and write nothing.
        if instruction.family() != Family::Sopp {
            instruction.for_each_destination(|operand| written.add_operand(operand, mode));
        }
    };
    for instruction in replacement.clone() {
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
    if written == expected {
        return Ok(None);
    }
    // A barrier signal may drop its SCC, which is then as wrong as if it were overwritten.
    let dropped = expected.without(&written);
    ensure!(
        dropped.scalars() == 0 && dropped.only_vectors().is_empty(),
        "its replacement leaves out a destination"
    );
    let lost =
        (written.without(&expected).with(&dropped)).without(&restored(replacement.flatten()));
    Ok((!lost.is_empty()).then(|| Box::new(lost)))
}

/// The scalar registers, SCC among them, whose values some code saves and puts back.
fn restored(code: impl Iterator<Item = Instruction>) -> Registers {
    // What each register that was written holds now: the first value of which register, if any.
    let mut held: HashMap<Value, Option<Value>> = HashMap::default();
    for instruction in code {
        let operands = instruction.operands();
        let source = |index: usize| {
            let register = operands[index].value;
            held.get(&register).copied().unwrap_or(Some(register))
        };
        let is = |index: usize, number| constant(operands[index].value) == Some(number);
        let scc = held.get(&Value::Scc).copied().unwrap_or(Some(Value::Scc));
        let copied = match instruction.op() {
            op::S_MOV_B32 => source(1),
            op::S_CSELECT_B32 if is(1, 1) && is(2, 0) => scc,
            op::S_CMP_LG_U32 if is(1, 0) => source(0).filter(|&saved| saved == Value::Scc),
            _ => None,
        };
        for operand in operands.iter().filter(|operand| operand.writes) {
            match operand.value {
                Value::Scalar(first) => {
                    let registers = (first..first + operand.dwords).map(Value::Scalar);
                    held.extend(registers.map(|register| (register, copied)));
                }
                register => drop(held.insert(register, copied)),
            }
        }
    }
    let mut registers = Registers::default();
    for (register, _) in held
        .into_iter()
        .filter(|&(register, value)| value == Some(register))
    {
        match register {
            Value::Scalar(selector) => registers.add_scalars(selector..selector + 1),
            _ => registers.add_scc(),
        }
    }
    registers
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
