//! R11: two instructions differ on A0 in ways for which AMD has published no patch.
//!
//! An `s_monitor_sleep` with no time limit gets the longest limit. That is equivalent, since a wave
//! can be woken for no reason anyway, and must check what it waits for.
//!
//! ```text
//! s_monitor_sleep 0x8000   ->   s_monitor_sleep 0x7f
//! ```
//!
//! Nothing can stand for `s_get_barrier_state`, so it is refused if it can run.

use super::{Rule, RuleResult, Site};
use crate::isa::{field, op};

pub const RULE: Rule = Rule::new(
    "R11-known-gaps",
    |op| matches!(op, op::S_MONITOR_SLEEP | op::S_GET_BARRIER_STATE),
    apply,
);

const SLEEP_FOREVER: u32 = 1 << 15;
const LONGEST_SLEEP: u32 = 0x7F;

fn apply(site: &mut Site) -> RuleResult {
    let instruction = site.instruction;
    if instruction.op() == op::S_GET_BARRIER_STATE {
        if site.analysis.is_reachable(site.address) {
            return Err("A0 leaves a count out of the result for some barriers");
        }
        site.notice("copied, since no path reaches it; A0 can get its result wrong");
    } else if instruction.get(field::SIMM16) & SLEEP_FOREVER != 0 {
        site.replace(instruction.with(field::SIMM16, LONGEST_SLEEP));
    }
    Ok(())
}
