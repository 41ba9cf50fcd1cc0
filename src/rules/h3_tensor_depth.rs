//! H3: on both steppings, a tensor load or store may be issued only while at most ten others are in
//! flight. If some path reaches one with more in flight, a wait goes in front of it.
//!
//! ```text
//! tensor_load_to_lds s[0:3], s[4:11]   ->   s_wait_tensorcnt 10
//!                                           tensor_load_to_lds s[0:3], s[4:11]
//! ```

use super::{Pass, Rule, RuleResult, Site, waits};
use crate::isa::{Instruction, Op, field, op};
use crate::program::{Analysis, Code, EntryKind, Solution};

pub const RULE: Rule = Rule {
    passes: Pass::ALL,
    ..Rule::new("H3-tensor-depth", is_transfer, apply)
};

const MOST_OTHERS: u32 = 10;
/// The most operations that can be in flight once this rule has run. Unknown code may leave this
/// many.
const FULL: u32 = MOST_OTHERS + 1;

fn is_transfer(op: Op) -> bool {
    matches!(op, op::TENSOR_LOAD_TO_LDS | op::TENSOR_STORE_FROM_LDS)
}

fn apply(site: &mut Site) -> RuleResult {
    let in_flight = site
        .states
        .tensors_in_flight
        .get_or_init(|| solve(site.analysis));
    if *in_flight.at(site.address) > MOST_OTHERS {
        site.splice(0..0, [waits::tensors(MOST_OTHERS)]);
    }
    Ok(())
}

/// The most tensor operations that can be in flight in front of each instruction.
fn solve(analysis: &Analysis) -> Solution<u32> {
    let seed = |entry| if entry == EntryKind::Kernel { 0 } else { FULL };
    let step = |count: u32, _, instruction: Option<&Instruction>| {
        instruction.map_or(FULL, |instruction| match instruction.op() {
            op::S_CALL_I64 | op::S_SWAP_PC_I64 => FULL,
            op::S_WAIT_TENSORCNT => count.min(instruction.get(field::SIMM16)),
            op => FULL.min(count + u32::from(is_transfer(op))),
        })
    };
    let skips = |code: &Code, at| code.is_non_scalar(at) && !code.sites.has(at);
    analysis.solve_skipping(skips, seed, u32::max, step)
}
