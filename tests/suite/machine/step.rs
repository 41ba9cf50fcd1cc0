//! The record of one executed instruction, which the checks for hazards and errata read.

use std::ops::{Deref, Range};
use std::rc::Rc;

use super::instruction::{Counter, Instruction};

/// A scalar register by its selector, or a physical VGPR.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Register {
    Scalar(u32),
    Vector(u32),
}

/// What the spacing rules need to know of a matrix instruction.
#[derive(Debug, Clone)]
pub struct MatrixUse {
    /// The VGPRs of A, B and the sparse index.
    pub factors: Vec<Range<u32>>,
    /// How many slots A0 needs before a dependent VALU instruction.
    pub slots_before_vector: u32,
    /// The same, before a matrix instruction that takes the result as a factor.
    pub slots_before_matrix: u32,
    /// Whether it is dense, with inputs of 8 float bits or fewer.
    pub finishes_late: bool,
}

#[derive(Default)]
pub struct Step {
    instruction: Rc<Instruction>,
    /// MODE before the instruction.
    pub mode: u32,
    pub expert_scheduling: bool,
    pub reads: Vec<Register>,
    /// Where the reads of its last operation, such as the second half of a dual one, start.
    pub last_operation_reads: usize,
    pub writes: Vec<Register>,
    /// The counters that it raised, of those for vector memory and LDS.
    pub counters: Vec<Counter>,
    pub jumped: bool,
    pub matrix: Option<MatrixUse>,
}

impl Step {
    pub fn begin(&mut self, instruction: &Rc<Instruction>, mode: u32, expert_scheduling: bool) {
        self.instruction = instruction.clone();
        (self.mode, self.expert_scheduling) = (mode, expert_scheduling);
        self.reads.clear();
        self.writes.clear();
        self.counters.clear();
        (self.jumped, self.matrix) = (false, None);
    }

    /// The banks before the instruction, in the order of `s_set_vgpr_msb`.
    pub fn banks(&self) -> u32 {
        ((self.mode >> 12) as u8).rotate_right(2).into()
    }
}

impl Deref for Step {
    type Target = Instruction;

    fn deref(&self) -> &Instruction {
        &self.instruction
    }
}
