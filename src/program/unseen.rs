//! Refuses a program that can run bytes as other instructions than those that the rules saw.

use super::flow::{branch_target_of, is_short_branch, long_target};
use super::{Analysis, Obstacle, Program};
use crate::error::Result;
use crate::isa::{self, op};

impl Program<'_> {
    /// The instructions that cannot be decoded because the next function starts inside them.
    pub fn cut_short(&self) -> impl Iterator<Item = u64> {
        self.scan.undecodable.iter().copied().filter(|&word| {
            let code = self.text.of(word);
            isa::decode(code.bytes(word..code.addresses.end)).is_some()
        })
    }

    /// Refuses a reachable jump into an instruction or into data, and overlapping instructions.
    pub fn check_no_hidden_instructions(&self) -> Result<()> {
        let cut: Vec<u64> = self.cut_short().collect();
        if let Some(position) = Analysis::first_reachable(self, cut.iter().copied()) {
            return Err(self.refuse(
                cut[position],
                "a symbol or a kernel's entry starts inside this instruction",
            ));
        }
        let direct = self.scan.obstacles.iter();
        let direct = direct.filter_map(|&Obstacle { address, .. }| {
            let jump = self.text.fetch(address)?;
            Some(match jump.op() {
                op::S_ADD_PC_I64 => (address, long_target(address, &jump)?),
                op if is_short_branch(op) => (address, branch_target_of(address, jump.words()[0])),
                _ => return None,
            })
        });
        let computed = self.addresses.walks.iter().flat_map(|walk| {
            let jumps = walk.jumps.iter().filter(|jump| !jump.is_indexed);
            jumps.map(|jump| (walk.origin, jump.target))
        });
        let jumps = direct
            .chain(computed)
            .filter(|jump| self.text.is_between_instructions(jump.1));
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
