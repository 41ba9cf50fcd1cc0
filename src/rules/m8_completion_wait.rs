//! M8: A0 finishes a dense 8-, 6- or 4-bit matrix instruction later than B0, and under expert
//! scheduling it is the code that must wait for it. On each path the wait stands before the first
//! instruction that reads or writes the result, or writes a source. It serves all that are pending.
//!
//! ```text
//! v_wmma_f32_16x16x64_fp8_fp8 v[0:7], A, B, C    ->   v_wmma_f32_16x16x64_fp8_fp8 v[0:7], A, B, C
//! v_wmma_f32_16x16x64_fp8_fp8 v[8:15], A, B, C        v_wmma_f32_16x16x64_fp8_fp8 v[8:15], A, B, C
//!                                                     s_wait_alu depctr_va_vdst(0)
//! ds_store_b32 v40, v0                                ds_store_b32 v40, v0
//! ```
//!
//! Code that is not known, behind a call or a return, counts as such an instruction.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::matrix::is_low_precision;
use super::{Edits, Rule, r1_clause, waits};
use crate::isa::{Family, Instruction, op};
use crate::program::{Analysis, Code, Registers, Transfer, mode_after};

pub const RULE: Rule = Rule {
    finish,
    works_on_final_code: true,
    ..Rule::new("M8-completion-wait", is_low_precision, |site| {
        site.keep();
        Ok(())
    })
};

/// The VGPRs of the matrix instructions that nothing has waited for.
#[derive(Clone, Copy, Default, PartialEq)]
struct PendingVgprs {
    results: Registers,
    /// The results and the sources.
    operands: Registers,
}

impl PendingVgprs {
    fn is_empty(&self) -> bool {
        self.results.is_empty()
    }

    fn with(&self, other: &Self) -> Self {
        Self {
            results: self.results.with(&other.results),
            operands: self.operands.with(&other.operands),
        }
    }

    fn of(matrix: &Instruction, mode: Option<u8>) -> Self {
        Self {
            results: Registers::of(matrix, mode, |operand| operand.writes).only_vectors(),
            operands: Registers::of(matrix, mode, |_| true).only_vectors(),
        }
    }

    fn is_needed_by(&self, instruction: &Instruction, mode: Option<u8>) -> bool {
        let op = instruction.op();
        // Each of these two can give VGPRs back.
        let may_free = matches!(op, op::S_SENDMSG | op::S_ALLOC_VGPR);
        if !(op.is_valu() || op.is_vector_memory() || op.family() == Family::Vds) {
            return may_free;
        }
        instruction.indexes_registers()
            || instruction.operands().iter().any(|operand| {
                let pending = if operand.writes {
                    &self.operands
                } else {
                    &self.results
                };
                pending.has_vector_of(operand, mode)
            })
    }
}

fn finish(analysis: &Analysis, edits: &mut Edits, rule: u32) {
    let holds_producer = |edit: &&_| edits.instructions(edit).any(|i| is_low_precision(i.op()));
    let producers = edits.list().iter().filter(holds_producer);
    let mut walk = CompletionWalk {
        analysis,
        edits,
        queue: producers
            .map(|edit| (edit.address, PendingVgprs::default()))
            .collect(),
        at_labels: HashMap::default(),
        waits: BTreeSet::new(),
    };
    while let Some((address, pending)) = walk.queue.pop_first() {
        walk.follow(address, pending);
    }
    let places = walk.waits;
    edits.insert(places, rule, waits::vector_results());
}

/// Follows the final code from each matrix instruction, for as long as anything is pending.
struct CompletionWalk<'a> {
    analysis: &'a Analysis<'a>,
    edits: &'a Edits,
    /// Lowest address first, so that a wait is seen by the paths that run through it later.
    queue: BTreeMap<u64, PendingVgprs>,
    at_labels: HashMap<u64, PendingVgprs>,
    /// Each by the address of an instruction, and a position in the code that stands for it.
    waits: BTreeSet<(u64, usize)>,
}

impl CompletionWalk<'_> {
    fn follow(&mut self, mut address: u64, mut pending: PendingVgprs) {
        let program = self.analysis.program;
        let code = program.text.of(address);
        while let Some(instruction) = code.fetch(address) {
            let flow = program.flow(address, &instruction);
            let next = address + instruction.size() as u64;
            let leaves = matches!(flow.transfer, Transfer::Call(_) | Transfer::Unknown);
            self.step(code, address, instruction, leaves, &mut pending);
            if pending.is_empty() {
                return;
            }
            if let Transfer::Jump(target) = flow.transfer {
                self.arrive(target, &pending);
            }
            if !flow.falls_through || !code.addresses.contains(&next) || !code.starts.has(next) {
                return;
            }
            if code.labels.has(next) {
                return self.arrive(next, &pending);
            }
            address = next;
            // A matrix instruction on the way needs no walk of its own.
            self.queue.remove(&next);
        }
    }

    fn arrive(&mut self, label: u64, pending: &PendingVgprs) {
        let known = self.at_labels.entry(label).or_default();
        let joined = known.with(pending);
        if joined != *known {
            *known = joined;
            self.queue.insert(label, joined);
        }
    }

    /// Runs the code that stands for one instruction, and places the waits that it needs.
    fn step(
        &mut self,
        code: &Code,
        address: u64,
        original: Instruction,
        leaves: bool,
        pending: &mut PendingVgprs,
    ) {
        let mut mode = self.analysis.modes(address).known();
        let mut patch = self
            .edits
            .final_code(address, original)
            .enumerate()
            .peekable();
        while let Some((position, instruction)) = patch.next() {
            if waits::awaits_vector_results(&instruction) {
                *pending = PendingVgprs::default();
            } else if !pending.is_empty() {
                let is_needed = (leaves && patch.peek().is_none())
                    || pending.is_needed_by(&instruction, mode)
                    || self.is_needed_in_clause(code, address, &instruction, pending);
                if is_needed {
                    self.waits.insert((address, position));
                }
                if self.waits.contains(&(address, position)) {
                    *pending = PendingVgprs::default();
                }
            }
            if is_low_precision(instruction.op()) {
                *pending = pending.with(&PendingVgprs::of(&instruction, mode));
            }
            mode = mode_after(&instruction, mode);
        }
    }

    /// A wait in front of a clause saves the clause.
    fn is_needed_in_clause(
        &self,
        code: &Code,
        address: u64,
        clause: &Instruction,
        pending: &PendingVgprs,
    ) -> bool {
        clause.op() == op::S_CLAUSE
            && r1_clause::members(code, address, clause)
                .any(|(at, member)| pending.is_needed_by(&member, self.analysis.modes(at).known()))
    }
}
