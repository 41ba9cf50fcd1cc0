//! M7: vector instructions run beside a matrix instruction with no interlock. Some must lie between
//! it and the next use of its registers, and A0 needs more of these slots than B0. Every path from
//! each matrix instruction is walked over the final code, and a `v_nop` is added for each slot that
//! the worst path lacks.
//!
//! ```text
//! v_wmma_i32_16x16x64_iu8 v[0:7], A, B, C   ->   v_wmma_i32_16x16x64_iu8 v[0:7], A, B, C
//! v_add_nc_u32 v0, v0, v0                        v_nop                              8 times
//!                                                v_add_nc_u32 v0, v0, v0
//! ```
//!
//! There are two hazards. One is a vector instruction that reads or writes the result, or writes a
//! source. The other is a matrix instruction that reads the result other than as its accumulator.
//! Unknown code, behind a call or a return, counts as a hazard too.

use foldhash::HashMap;

use super::matrix::{BF8, MatrixBody, is_f8f6f4};
use super::{Edits, Rule, waits};
use crate::isa::{Instruction, Op, Operand, op};
use crate::program::{Analysis, Registers, Transfer, mode_after};

pub const RULE: Rule = Rule {
    finish,
    works_on_final_code: true,
    ..Rule::new("M7-spacing", Op::is_matrix, |site| {
        site.keep();
        Ok(())
    })
};

/// How far a walk goes before it assumes a hazard, which keeps the time linear. Only scalar and
/// memory instructions can make it long. A conditional branch counts as many steps.
const LONGEST_WALK: usize = 1 << 14;
const STEPS_PER_BRANCH: usize = 128;

/// How many vector instructions must lie between a matrix instruction and a hazard.
#[derive(Clone, Copy)]
pub struct Slots {
    pub before_valu: u8,
    before_matrix: u8,
}

pub fn slots(producer: &Instruction) -> Slots {
    let formats = MatrixBody::of(producer).formats;
    let (before_valu, before_matrix) = match producer.op() {
        op::V_WMMA_F32_16X16X4_F32 => (0, 1),
        op::V_WMMA_I32_16X16X64_IU8 => (8, 9),
        op::V_SWMMAC_I32_16X16X128_IU8 => (8, 5),
        op if op.is_sparse() => (2, 3),
        op if is_f8f6f4(op) && formats.iter().any(|&format| format <= BF8) => (8, 9),
        _ => (4, 5),
    };
    Slots {
        before_valu,
        before_matrix,
    }
}

fn finish(analysis: &Analysis, edits: &mut Edits, rule: u32) {
    let mut walk = SpacingWalk::default();
    // Last first, so that the slots added for one instruction count for those before it.
    for position in (0..edits.list().len()).rev() {
        let edit = edits.list()[position];
        let mut mode = analysis.modes(edit.address).known();
        let mut rest = edits.instructions(&edit);
        let mut missing = 0;
        while let Some(instruction) = rest.next() {
            mode = mode_after(&instruction, mode);
            if instruction.op().is_matrix() {
                let producer = Producer::new(&instruction, mode);
                let next = edit.address + u64::from(edit.old_size);
                let start = PathState { slots: 0, mode };
                let lacks = walk.shortfall(analysis, edits, &producer, rest.clone(), next, start);
                missing = missing.max(lacks);
            }
        }
        drop(rest);
        if missing > 0 {
            edits.append(position, rule, &vec![waits::v_nop(); missing.into()]);
        }
    }
}

struct Producer {
    needs: Slots,
    result: Registers,
    /// The result and all sources.
    operands: Registers,
}

#[derive(Clone, Copy)]
struct PathState {
    slots: u8,
    mode: Option<u8>,
}

impl Producer {
    fn new(instruction: &Instruction, mode: Option<u8>) -> Self {
        let (mut result, mut operands) = (Registers::default(), Registers::default());
        for operand in instruction.operands().explicit() {
            operands.add_operand(operand, mode);
            if operand.writes {
                result.add_operand(operand, mode);
            }
        }
        Self {
            needs: slots(instruction),
            result,
            operands,
        }
    }

    fn reach(&self) -> u8 {
        self.needs.before_valu.max(self.needs.before_matrix)
    }

    /// The slots that must lie in front of a vector instruction.
    fn needed_before(&self, consumer: &Instruction, mode: Option<u8>) -> u8 {
        let op = consumer.op();
        let accumulator = if op.is_sparse() { 0 } else { 3 };
        let operands = consumer.operands();
        let reads_result = operands.iter().enumerate().any(|(index, operand)| {
            operand.reads
                && !(op.is_matrix() && index == accumulator)
                && self.result.has_vector_of(operand, mode)
        });
        let overwrites =
            |operand: &Operand| operand.writes && self.operands.has_vector_of(operand, mode);
        match op.is_matrix() {
            true => u8::from(reads_result) * self.needs.before_matrix,
            false => {
                let is_hazard =
                    reads_result || operands.iter().any(overwrites) || consumer.indexes_registers();
                u8::from(is_hazard) * self.needs.before_valu
            }
        }
    }

    /// Runs over some instructions, and returns the most slots that one of them lacked.
    fn pass(&self, code: impl Iterator<Item = Instruction>, state: &mut PathState) -> u8 {
        let mut missing = 0;
        for instruction in code {
            state.mode = mode_after(&instruction, state.mode);
            if instruction.op().is_valu() && state.slots < self.reach() {
                let needed = self.needed_before(&instruction, state.mode);
                missing = missing.max(needed.saturating_sub(state.slots));
                state.slots += 1;
            }
        }
        missing
    }
}

/// Buffers for the walks from all producers of a unit.
#[derive(Default)]
struct SpacingWalk {
    pending: Vec<(u64, PathState)>,
    /// The fewest slots with which each label was reached.
    visited: HashMap<(u64, Option<u8>), u8>,
}

impl SpacingWalk {
    /// The slots that the worst path lacks, through the `rest` of an edit and on from `next`.
    fn shortfall(
        &mut self,
        analysis: &Analysis,
        edits: &Edits,
        producer: &Producer,
        rest: impl Iterator<Item = Instruction>,
        next: u64,
        mut state: PathState,
    ) -> u8 {
        let program = analysis.program;
        let mut missing = producer.pass(rest, &mut state);
        self.visited.clear();
        self.pending.push((next, state));
        let (unpadded, mut steps) = (producer.reach().saturating_sub(state.slots), 0);
        while let Some((address, mut state)) = self.pending.pop() {
            if state.slots >= producer.reach() {
                continue;
            }
            let Some(instruction) = program.text.fetch(address) else {
                missing = missing.max(producer.reach() - state.slots);
                continue;
            };
            if program.text.of(address).labels.has(address) {
                let fewest = self.visited.entry((address, state.mode)).or_insert(u8::MAX);
                if state.slots >= *fewest {
                    continue;
                }
                *fewest = state.slots;
            }
            let flow = program.flow(address, &instruction);
            let forks = flow.falls_through && flow.transfer != Transfer::None;
            steps += if forks { STEPS_PER_BRANCH } else { 1 };
            if steps > LONGEST_WALK {
                self.pending.clear();
                return missing.max(unpadded);
            }
            missing =
                missing.max(producer.pass(edits.final_code(address, instruction), &mut state));
            match flow.transfer {
                Transfer::None => {}
                Transfer::Jump(target) => self.pending.push((target, state)),
                Transfer::Call(_) | Transfer::Unknown => {
                    missing = missing.max(producer.reach() - state.slots);
                    continue;
                }
            }
            if flow.falls_through {
                let next = address + instruction.size() as u64;
                self.pending.push((next, state));
            }
        }
        missing
    }
}
