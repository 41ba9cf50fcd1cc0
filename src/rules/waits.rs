//! The waits and no-ops that replacements are made safe with.

use crate::isa::{self, Field, Instruction, Op, field, op};

/// The counts of `s_wait_alu` for vector results, and for the sources of memory instructions.
const VA_VDST: Field = Field::bits(15, 12);
const VM_VSRC: Field = Field::bits(4, 2);
/// The operand of `s_wait_alu` that waits for nothing.
const NO_ALU_WAIT: u32 = 0xFF9F;

fn plain(op: Op) -> Instruction {
    isa::encode(op, &[]).expect("it has no operands")
}

fn wait(op: Op, count: u32) -> Instruction {
    plain(op).with(field::SIMM16, count)
}

pub fn s_nop() -> Instruction {
    wait(op::S_NOP, 0)
}

pub fn v_nop() -> Instruction {
    plain(op::V_NOP)
}

/// No memory instruction can be replayed, and so read its sources again.
pub fn replays() -> Instruction {
    wait(op::S_WAIT_XCNT, 0)
}

pub fn lds() -> Instruction {
    wait(op::S_WAIT_DSCNT, 0)
}

pub fn scalar_loads() -> Instruction {
    wait(op::S_WAIT_KMCNT, 0)
}

pub fn tensors(count: u32) -> Instruction {
    wait(op::S_WAIT_TENSORCNT, count)
}

/// Loads from memory and from LDS.
pub fn vector_loads() -> Instruction {
    wait(op::S_WAIT_LOADCNT_DSCNT, 0)
}

/// Vector results have reached their registers. Under expert scheduling nothing else keeps a
/// memory instruction from reading them early.
pub fn vector_results() -> Instruction {
    wait(op::S_WAIT_ALU, NO_ALU_WAIT).with(VA_VDST, 0)
}

/// Memory instructions have read their VGPRs.
pub fn vector_sources() -> Instruction {
    wait(op::S_WAIT_ALU, NO_ALU_WAIT).with(VM_VSRC, 0)
}

pub fn all_alu() -> Instruction {
    wait(op::S_WAIT_ALU, 0)
}

/// Whether an instruction waits at least as [`vector_results`] does.
pub fn awaits_vector_results(instruction: &Instruction) -> bool {
    instruction.op() == op::S_WAIT_ALU && instruction.get(VA_VDST) == 0
}
