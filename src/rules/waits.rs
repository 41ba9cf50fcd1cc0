//! The waits and no-ops that replacements are made safe with.

use crate::isa::{Instruction, field, op};
use crate::program::S_NOP_0;

#[inline(always)]
fn word(word: u32) -> Instruction {
    Instruction::from_words(&[word]).expect("a one-word instruction")
}

pub fn s_nop() -> Instruction {
    word(S_NOP_0)
}

pub fn v_nop() -> Instruction {
    word(0x7E00_0000)
}

/// `s_wait_xcnt 0`: no memory instruction can be replayed, and so read its sources again.
pub fn replays() -> Instruction {
    word(0xBFC5_0000)
}

/// `s_wait_dscnt 0`.
pub fn lds() -> Instruction {
    word(0xBFC6_0000)
}

/// `s_wait_kmcnt 0`.
pub fn scalar_loads() -> Instruction {
    word(0xBFC7_0000)
}

/// `s_wait_tensorcnt count`.
pub fn tensors(count: u32) -> Instruction {
    word(0xBFCB_0000 | count)
}

/// `s_wait_loadcnt_dscnt 0`.
pub fn vector_loads() -> Instruction {
    word(0xBFC8_0000)
}

/// `s_wait_alu depctr_va_vdst(0)`: vector results have reached their registers. Under expert
/// scheduling nothing else keeps a memory instruction from reading them early.
pub fn vector_results() -> Instruction {
    word(0xBF88_0F9F)
}

/// `s_wait_alu depctr_vm_vsrc(0)`: memory instructions have read their VGPRs.
pub fn vector_sources() -> Instruction {
    word(0xBF88_FF83)
}

/// `s_wait_alu 0`.
pub fn all_alu() -> Instruction {
    word(0xBF88_0000)
}

/// Whether an instruction waits at least as [`vector_results`] does.
pub fn awaits_vector_results(instruction: &Instruction) -> bool {
    instruction.op() == op::S_WAIT_ALU && instruction.get(field::SIMM16) >> 12 == 0
}
