//! Finds uses of code addresses that no trace accounts for.
//!
//! A reference is followed only so far, and a return address not at all. So each jump is also
//! looked at from its own end: if arithmetic made its target, a trace must have seen that.

use foldhash::HashSet;
use rayon::prelude::*;

use super::addresses::Usage;
use super::flow::{has_short_distance, long_target, short_target};
use super::{Analysis, Obstacle, Program};
use crate::error::Result;
use crate::isa::{self, Instruction, Op, Value, op};

const LOOK_BACK: usize = 32;

fn is_addition(op: Op) -> bool {
    matches!(
        op,
        op::S_ADD_NC_U64
            | op::S_SUB_NC_U64
            | op::S_ADD_CO_U32
            | op::S_ADD_CO_I32
            | op::S_SUB_CO_U32
            | op::S_SUB_CO_I32
            | op::S_ADD_CO_CI_U32
            | op::S_SUB_CO_CI_U32
            | op::S_ADDK_CO_I32
    )
}

impl Program<'_> {
    pub(super) fn stray_uses(&self) -> Vec<Obstacle> {
        let followed = self.traces.iter().flat_map(|trace| &trace.followed);
        let followed: HashSet<u64> = followed.copied().collect();
        let jumps = self.transfers.par_iter().filter_map(|site| {
            let (address, jump) = (site.address, site.instruction);
            let reason = match jump.op() {
                op::S_CALL_I64 if short_target(address, jump.words()[0]) == address + 4 => {
                    let is_linked = self.text.linked_branches.contains_key(&address);
                    (!is_linked).then_some("it calls the next instruction to get its address")?
                }
                op::S_SET_PC_I64 | op::S_SWAP_PC_I64 if !followed.contains(&address) => {
                    let addition = self.addition_before(address, &jump)?;
                    (!followed.contains(&addition))
                        .then_some("its target is an address plus an offset that is not known")?
                }
                _ => return None,
            };
            Some(Obstacle { address, reason })
        });
        jumps.collect()
    }

    /// The addition that made a jump's target, if the instructions in front of it show one.
    fn addition_before(&self, address: u64, jump: &Instruction) -> Option<u64> {
        let code = self.text.of(address);
        let earlier = std::iter::successors(code.before(address), |&(at, _)| code.before(at));
        let mut earlier = (earlier.take(LOOK_BACK))
            .take_while(|(_, instruction)| super::falls_through(instruction.op()));
        let mut pair = jump.operands().iter().find(|operand| operand.reads)?.value;
        loop {
            let Value::Scalar(low) = pair else {
                return None;
            };
            let (at, writer) = earlier.find(|(_, instruction)| {
                let mut writes = false;
                instruction.for_each_destination(|operand| {
                    writes |= matches!(operand.value, Value::Scalar(first)
                        if first <= low + 1 && low < first + operand.dwords);
                });
                writes
            })?;
            match writer.op() {
                op::S_MOV_B64 => pair = writer.operands()[1].value,
                op => return is_addition(op).then_some(at),
            }
        }
    }

    /// The undecodable words that start an instruction which the next function's start cuts short.
    pub fn cut_short(&self) -> impl Iterator<Item = u64> {
        self.undecodable.iter().copied().filter(|&word| {
            let code = self.text.of(word);
            isa::decode(code.bytes(word..code.addresses.end)).is_some()
        })
    }

    /// Refuses a program that can run bytes of a code section which were not decoded as they run.
    pub fn check_all_is_seen(&self) -> Result<()> {
        let cut: Vec<u64> = self.cut_short().collect();
        if let Some(position) = Analysis::first_reachable(self, cut.iter().copied()) {
            return Err(self.refuse(
                cut[position],
                "a symbol or a kernel's entry starts inside this instruction",
            ));
        }
        let is_unseen = |target| self.text.at(target).is_some() && !self.text.is_start(target);
        let direct = self
            .obstacles
            .iter()
            .filter_map(|&Obstacle { address, .. }| {
                let jump = self.text.fetch(address)?;
                Some(match jump.op() {
                    op::S_ADD_PC_I64 => (address, long_target(address, &jump)?),
                    op if has_short_distance(op) => {
                        (address, short_target(address, jump.words()[0]))
                    }
                    _ => return None,
                })
            });
        let computed = self.traces.iter().flat_map(|trace| {
            let jumps = (trace.references.iter()).filter(|r| matches!(r.usage, Usage::Transfer(_)));
            jumps.map(|reference| (trace.get_pc, reference.target))
        });
        let jumps = direct.chain(computed).filter(|jump| is_unseen(jump.1));
        let sites: Vec<u64> = jumps.map(|jump| jump.0).collect();
        match Analysis::first_reachable(self, sites.iter().copied()) {
            Some(position) => Err(self.refuse(
                sites[position],
                "its target is inside an instruction or in data, so what runs there is not known",
            )),
            None => Ok(()),
        }
    }
}
