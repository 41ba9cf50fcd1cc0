//! Checks an instruction whose distance the layout corrected.

use super::{Check, ensure};
use crate::isa::{Instruction, Value, field, op};
use crate::program::constant;

pub const UNDECODABLE: &str = "its replacement does not decode";

/// Only the constant may differ, or else an addition was put behind an `s_get_pc_i64`.
pub fn check_correction(
    original: &Instruction,
    replacement: impl Iterator<Item = Option<Instruction>>,
) -> Check {
    let replacement: Vec<_> = replacement.collect::<Option<_>>().ok_or(UNDECODABLE)?;
    let registers = |instruction: &Instruction| -> Vec<Option<Value>> {
        let operands = instruction.operands();
        let values = operands.iter().map(|operand| operand.value);
        values
            .map(|value| constant(value).is_none().then_some(value))
            .collect()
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
