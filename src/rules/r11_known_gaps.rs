//! R11: two instructions differ on A0 in ways that no published patch covers. They are copied, and
//! the report says where they are.

use super::{Outcome, Rule, Site};
use crate::isa::{field, op};

pub const RULE: Rule = Rule::new(
    "R11-known-gaps",
    |op| matches!(op, op::S_MONITOR_SLEEP | op::S_GET_BARRIER_STATE),
    apply,
);

const SLEEP_FOREVER: u32 = 1 << 15;

fn apply(site: &mut Site) -> Outcome {
    if site.instruction.op() == op::S_GET_BARRIER_STATE {
        site.notice("copied, but A0 leaves a count out of the result for some barriers");
    } else if site.instruction.get(field::SIMM16) & SLEEP_FOREVER != 0 {
        site.notice("copied, but a sleep with no time limit has an A0 erratum with no known patch");
    }
    Ok(())
}
