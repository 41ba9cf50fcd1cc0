//! Follows every path from each matrix instruction, and checks the spacing and the wait that A0
//! needs before its registers are used again.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;

use super::super::{Check, Versions, ensure};
use super::counters::{Counter, Counts};
use super::order::Demands;
use crate::isa::{Family, Field, Instruction, Operand, Value, op};
use crate::layout::New;
use crate::program::{Analysis, Registers, Transfer, VGPRS, mode_after, physical, with_bank};
use crate::rules::is_low_precision;

/// How an instruction uses a VGPR.
#[derive(Clone, Copy)]
enum Use {
    VectorRead,
    VectorWrite,
    /// A matrix instruction reads it, other than as the accumulator.
    MatrixRead,
}

/// For each use and VGPR, how many vector instructions must still run before that use is safe.
#[derive(Clone, PartialEq)]
struct Spacing {
    slots: Box<[[u8; VGPRS as usize]; 3]>,
    most: u8,
}

/// The registers that matrix instructions may still be using, on some path to an instruction.
#[derive(Clone, Default, PartialEq)]
struct Running {
    spacing: Option<Spacing>,
    /// The registers of the matrix instructions that finish late. Only a wait frees them.
    late_results: Registers,
    late_operands: Registers,
}

/// The VGPRs that an operand can name.
fn vgprs(operand: &Operand, mode: Option<u8>) -> impl Iterator<Item = Range<usize>> {
    let banks = match (operand.value, mode) {
        (Value::Vector(_), None) => 4,
        (Value::Vector(_), Some(_)) => 1,
        _ => 0,
    };
    let in_bank = move |bank| operand.bank.map_or(0, |field| with_bank(0, field, bank));
    let ranges =
        (0..banks).filter_map(move |bank| physical(operand, mode.unwrap_or(in_bank(bank))));
    ranges.map(|range| range.start.into()..range.end.min(VGPRS).into())
}

/// Whether it is the f8f6f4 instruction, which takes its input formats from fields.
fn has_format_fields(matrix: &Instruction) -> bool {
    matrix.op().code() == op::V_WMMA_F32_16X16X128_F8F6F4.code()
}

/// The spacing that it needs before a vector instruction, and before a matrix instruction.
fn slots_of(matrix: &Instruction) -> (u8, u8) {
    let body = if matrix.family() == Family::Vop3px2 {
        64
    } else {
        0
    };
    let bits = |high: u8, low: u8| matrix.get(Field::bits(body + high, body + low));
    // Formats 0 and 1 have eight bits.
    let has_8_bit_input = || bits(13, 12) == 0 || bits(14, 14) | bits(60, 60) == 0;
    match matrix.op() {
        op::V_WMMA_F32_16X16X4_F32 => (0, 1),
        op::V_SWMMAC_I32_16X16X128_IU8 => (8, 5),
        op if op.is_sparse() => (2, 3),
        op::V_WMMA_I32_16X16X64_IU8 => (8, 9),
        _ if has_format_fields(matrix) && has_8_bit_input() => (8, 9),
        _ => (4, 5),
    }
}

impl Running {
    fn is_idle(&self) -> bool {
        self.spacing.is_none() && self.late_results.is_empty()
    }

    /// Returns whether anything changed.
    fn join(&mut self, other: &Self) -> bool {
        let before = self.clone();
        self.late_results = self.late_results.with(&other.late_results);
        self.late_operands = self.late_operands.with(&other.late_operands);
        match (&mut self.spacing, &other.spacing) {
            (Some(own), Some(other)) => {
                own.most = own.most.max(other.most);
                let slots = own
                    .slots
                    .as_flattened_mut()
                    .iter_mut()
                    .zip(other.slots.as_flattened());
                slots.for_each(|(own, other)| *own = *other.max(own));
            }
            (own @ None, other) => own.clone_from(other),
            _ => {}
        }
        *self != before
    }

    fn check_completion(&self, instruction: &Instruction, mode: Option<u8>) -> Check {
        let op = instruction.op();
        let uses_vgprs = op.is_valu() || op.is_vector_memory() || op.family() == Family::Vds;
        let conflicts = |operand: &Operand| {
            let claimed = if operand.writes {
                &self.late_operands
            } else {
                &self.late_results
            };
            vgprs(operand, mode)
                .flatten()
                .any(|number| claimed.has_vector(number as u16))
        };
        let is_early = match uses_vgprs {
            _ if self.late_results.is_empty() => false,
            true => instruction.indexes_registers() || instruction.operands().iter().any(conflicts),
            false => matches!(op, op::S_SENDMSG | op::S_ALLOC_VGPR),
        };
        ensure!(
            !is_early,
            "on some path nothing has waited for a matrix instruction whose registers it uses"
        );
        Ok(())
    }

    /// Checks a vector instruction, and counts it as a slot.
    fn take_slot(&mut self, instruction: &Instruction, mode: Option<u8>) -> Check {
        let Some(spacing) = &mut self.spacing else {
            return Ok(());
        };
        let op = instruction.op();
        let accumulator = if op.is_sparse() { 0 } else { 3 };
        let is_claimed = |kind: Use, range: Range<usize>| {
            spacing.slots[kind as usize][range]
                .iter()
                .any(|&slots| slots > 0)
        };
        let operands = instruction.operands();
        let is_early = operands.iter().enumerate().any(|(position, operand)| {
            let kind = match (op.is_matrix(), operand.writes) {
                (true, _) if position == accumulator || !operand.reads => return false,
                (true, _) => Use::MatrixRead,
                (false, true) => Use::VectorWrite,
                (false, false) => Use::VectorRead,
            };
            vgprs(operand, mode).any(|range| is_claimed(kind, range))
        });
        let may_be_early =
            instruction.indexes_registers() && is_claimed(Use::VectorWrite, 0..VGPRS.into());
        ensure!(
            !is_early && !may_be_early,
            "on some path it comes too soon after a matrix instruction"
        );
        spacing
            .slots
            .as_flattened_mut()
            .iter_mut()
            .for_each(|slots| *slots = slots.saturating_sub(1));
        spacing.most -= 1;
        self.spacing.take_if(|spacing| spacing.most == 0);
        Ok(())
    }

    fn start(&mut self, matrix: &Instruction, mode: Option<u8>, demands: &Demands) {
        if demands.matrix_completion && is_low_precision(matrix.op()) {
            let registers = |pick| Registers::of(matrix, mode, pick).only_vectors();
            self.late_results = self.late_results.with(&registers(|operand| operand.writes));
            self.late_operands = self.late_operands.with(&registers(|_| true));
        }
        if !demands.matrix_spacing {
            return;
        }
        let (before_vector, before_matrix) = slots_of(matrix);
        let spacing = self.spacing.get_or_insert_with(|| Spacing {
            slots: Box::new([[0; _]; _]),
            most: 0,
        });
        spacing.most = spacing.most.max(before_vector).max(before_matrix);
        for operand in matrix.operands().iter() {
            let claims = [
                (Use::VectorWrite, before_vector),
                (Use::VectorRead, before_vector),
                (Use::MatrixRead, before_matrix),
            ];
            for &(kind, needed) in &claims[..if operand.writes { 3 } else { 1 }] {
                for range in vgprs(operand, mode) {
                    let slots = spacing.slots[kind as usize][range].iter_mut();
                    slots.for_each(|slots| *slots = needed.max(*slots));
                }
            }
        }
    }

    fn step(&mut self, instruction: &Instruction, mode: Option<u8>, demands: &Demands) -> Check {
        self.check_completion(instruction, mode)?;
        if instruction.op().is_valu() {
            self.take_slot(instruction, mode)?;
        } else if Counts::of(instruction).is_some_and(|wait| wait.drains(Counter::VectorResults)) {
            (self.late_results, self.late_operands) = Default::default();
        }
        if instruction.op().is_matrix() {
            self.start(instruction, mode, demands);
        }
        Ok(())
    }
}

pub fn check(versions: &Versions, analysis: &Analysis, sites: &[u64], demands: &Demands) -> Check {
    let program = analysis.program;
    let mut queue: BTreeMap<u64, Running> = sites
        .iter()
        .map(|&site| (site, Running::default()))
        .collect();
    let mut at_labels: HashMap<u64, Running> = HashMap::default();
    while let Some((start, mut running)) = queue.pop_first() {
        let code = program.text.of(start);
        let mut mode = analysis.modes(start).known();
        for (address, instruction) in code.following(start) {
            queue.remove(&address);
            versions.at(New(address), running.step(&instruction, mode, demands))?;
            if running.is_idle() {
                break;
            }
            mode = mode_after(&instruction, mode);
            let flow = program.flow(address, &instruction);
            if let Transfer::Call(_) | Transfer::Unknown = flow.transfer {
                let flaw = "on some path a matrix instruction still runs when control leaves here";
                return versions.at(New(address), Err(flaw.into()));
            }
            let next = address + instruction.size() as u64;
            let ends_block = !code.addresses.contains(&next) || code.labels.has(next);
            let falls =
                (flow.falls_through && ends_block && program.text.is_start(next)).then_some(next);
            for label in flow.transfer.target().into_iter().chain(falls) {
                let known = at_labels.entry(label).or_default();
                if known.join(&running) {
                    queue.insert(label, known.clone());
                }
            }
            if ends_block || !flow.falls_through {
                break;
            }
        }
    }
    Ok(())
}
