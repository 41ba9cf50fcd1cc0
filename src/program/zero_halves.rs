//! Which SGPRs hold 0 in their low 16 bits on every path.

use super::Analysis;
use super::flow::constant;
use crate::isa::{Instruction, Value, field, op};

impl Analysis<'_> {
    /// Whether the low half of a scalar register is 0 in front of the instruction at `address`.
    pub fn has_zero_low_half(&self, address: u64, selector: u8) -> bool {
        let solution = self.zero_halves.get_or_init(|| {
            let step = |zeros, _, known: Option<&_>| known.map_or(0, |known| after(zeros, known));
            self.solve(|_| 0, |a, b| a & b, step)
        });
        solution.at(address) >> selector & 1 != 0
    }
}

fn after(mut zeros: u128, instruction: &Instruction) -> u128 {
    if instruction.indexes_registers()
        || matches!(instruction.op(), op::S_CALL_I64 | op::S_SWAP_PC_I64)
    {
        return 0;
    }
    let operands = instruction.operands();
    let number = |index: usize| constant(operands[index].value);
    let half_is_zero = |index: usize, half: u8| match (number(index), operands[index].value) {
        (Some(value), _) => (value >> (32 * half)) as u16 == 0,
        (None, Value::Scalar(first)) if first + half < 128 => zeros >> (first + half) & 1 != 0,
        _ => false,
    };
    let is_zero = |index| half_is_zero(index, 0);
    let is_high_bit = |index| number(index).is_some_and(|bit| bit & 31 >= 16);
    let result = match instruction.op() {
        op::S_MOV_B64 => u128::from(is_zero(1)) | u128::from(half_is_zero(1, 1)) << 1,
        op => u128::from(match op {
            op::S_MOVK_I32 => instruction.get(field::SIMM16) == 0,
            op::S_MOV_B32 | op::S_AND_NOT1_B32 | op::S_PACK_LL_B32_B16 | op::S_PACK_LH_B32_B16 => {
                is_zero(1)
            }
            op::S_PACK_HH_B32_B16 | op::S_PACK_HL_B32_B16 => number(1) == Some(0),
            op::S_AND_B32 => is_zero(1) || is_zero(2),
            op::S_OR_B32 | op::S_XOR_B32 | op::S_CSELECT_B32 => is_zero(1) && is_zero(2),
            op::S_LSHL_B32 => is_zero(1) || is_high_bit(2),
            op::S_BITSET0_B32 => is_zero(0),
            op::S_BITSET1_B32 => is_zero(0) && is_high_bit(1),
            _ => false,
        }),
    };
    for (index, operand) in operands.iter().enumerate().filter(|(_, o)| o.writes) {
        if let Value::Scalar(first) = operand.value {
            zeros &= !(((1 << operand.dwords) - 1) << first);
            zeros |= if index == 0 { result << first } else { 0 };
        }
    }
    zeros
}
