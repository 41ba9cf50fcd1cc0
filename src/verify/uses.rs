//! Finds every use of a computed address whose value changed. It does no arithmetic of its own.
//!
//! It follows each copy of the low half until that is overwritten. A use other than a move, an
//! addition, a jump or a prefetch could tell the new value from the old, and is a fault.

use foldhash::HashSet;

use super::Check;
use crate::isa::{Instruction, Operand, Value, op};
use crate::program::{Analysis, Program, Transfer, constant, physical};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Sgpr(u8),
    /// A VGPR by its physical number, and one of its lanes.
    Lane(u16, i64),
}

/// One fact of the search: an instruction, a location that holds the address in front of it, and
/// whether a jump went through the address on the way there.
type Fact = (u64, Holder, bool);

#[derive(Default)]
pub struct Uses {
    pub is_jumped_to: bool,
    pub is_called: bool,
}

/// The searches from the `s_get_pc_i64` instructions of one function.
pub struct UseSearch<'a> {
    analysis: Analysis<'a>,
    /// The facts that hold after a jump through the address. They lead to the same uses in every
    /// search, so the searches share them.
    after_jumps: HashSet<Fact>,
}

impl<'a> UseSearch<'a> {
    pub fn new(program: &'a Program<'a>, address: u64) -> Self {
        Self {
            analysis: Analysis::new(program, program.unit_at(address)),
            after_jumps: HashSet::default(),
        }
    }

    pub fn uses(&mut self, get_pc: u64) -> Check<Uses> {
        let program = self.analysis.program;
        let mut uses = Uses::default();
        let Some(Value::Scalar(low)) = program.text.fetch(get_pc).map(|i| i.operands()[0].value)
        else {
            return Ok(uses);
        };
        let mut visited = HashSet::default();
        let mut pending = vec![(get_pc + 4, Holder::Sgpr(low), false)];
        while let Some(fact @ (address, holder, was_jumped_through)) = pending.pop() {
            let Some(instruction) = program.text.fetch(address) else {
                continue;
            };
            let seen = if was_jumped_through {
                &mut self.after_jumps
            } else {
                &mut visited
            };
            if program.text.of(address).labels.has(address) && !seen.insert(fact) {
                continue;
            }
            let (copy, survives) = self.step(address, &instruction, holder)?;
            let is_call = instruction.op() == op::S_SWAP_PC_I64;
            let jumps = (is_call || instruction.op() == op::S_SET_PC_I64)
                && instruction
                    .operands()
                    .iter()
                    .any(|o| o.reads && self.covers(address, o, holder));
            uses.is_jumped_to |= jumps;
            uses.is_called |= jumps && is_call;
            let flow = program.flow(address, &instruction);
            let target = match flow.transfer {
                Transfer::Jump(target) if instruction.op() != op::S_SET_PC_I64 => Some(target),
                Transfer::Jump(target) => Some(target)
                    .filter(|target| program.function_at(address).range.contains(target)),
                _ => None,
            };
            let next = flow
                .falls_through
                .then_some(address + instruction.size() as u64);
            let holders = [copy, survives.then_some(holder)].into_iter().flatten();
            for holder in holders {
                let onward = next.into_iter().chain(target);
                pending.extend(onward.map(|at| (at, holder, was_jumped_through || jumps)));
            }
        }
        Ok(uses)
    }

    fn vgprs(&self, address: u64, operand: &Operand) -> Option<std::ops::Range<u16>> {
        let is_vector = matches!(operand.value, Value::Vector(_));
        let mode = is_vector.then(|| self.analysis.modes(address).iter().next())??;
        physical(operand, mode)
    }

    fn covers(&self, address: u64, operand: &Operand, holder: Holder) -> bool {
        match (holder, operand.value) {
            (Holder::Sgpr(held), Value::Scalar(first)) => {
                (first..first + operand.dwords).contains(&held)
            }
            (Holder::Lane(held, _), _) => self
                .vgprs(address, operand)
                .is_some_and(|r| r.contains(&held)),
            _ => false,
        }
    }

    /// The new copy that an instruction makes, and whether the old one is still there.
    fn step(
        &self,
        address: u64,
        instruction: &Instruction,
        holder: Holder,
    ) -> Check<(Option<Holder>, bool)> {
        let operands = instruction.operands();
        let covers = |operand: &Operand| self.covers(address, operand, holder);
        let lane = |vector| {
            let first = self.vgprs(address, &operands[vector])?.start;
            Some(Holder::Lane(first, constant(operands[2].value)? & 31))
        };
        let destination = match operands.first().map(|operand| operand.value) {
            Some(Value::Scalar(first)) => Some(Holder::Sgpr(first)),
            _ => None,
        };
        let is_read = operands.iter().any(|o| o.reads && covers(o));
        let survives = !operands.iter().any(|o| o.writes && covers(o));
        Ok(match instruction.op() {
            op::V_WRITELANE_B32 if lane(0).is_some() => (
                lane(0).filter(|_| covers(&operands[1])),
                lane(0) != Some(holder),
            ),
            op::V_READLANE_B32 if lane(1).is_some() => {
                (destination.filter(|_| lane(1) == Some(holder)), survives)
            }
            _ if !is_read => (None, survives),
            op::S_MOV_B32
            | op::S_MOV_B64
            | op::S_ADD_NC_U64
            | op::S_SUB_NC_U64
            | op::S_ADD_CO_U32
            | op::S_ADD_CO_I32
            | op::S_SUB_CO_U32
            | op::S_SUB_CO_I32 => (
                destination.filter(|&copy| copy != holder),
                survives || destination == Some(holder),
            ),
            op::S_SET_PC_I64 | op::S_SWAP_PC_I64 | op::S_PREFETCH_INST | op::S_PREFETCH_DATA => {
                (None, survives)
            }
            _ => {
                return Err(format!(
                    "the address that it forms changed, and `{instruction}` uses it"
                ));
            }
        })
    }
}
