//! R3: for the cluster barrier, id -3, A0 can report the wrong wave as first in SCC.
//!
//! ```text
//! s_barrier_signal_isfirst -3   ->   s_barrier_signal -3       if nothing reads that SCC
//! ```
//!
//! The plain signal sets no SCC, so where SCC is read it would elect every wave or none. Other ids
//! then stay as they are, and -3 is refused. An id in M0 cannot be negative, and stays.

use super::{Rule, RuleResult, Site};
use crate::isa::op;
use crate::program::constant;

pub const RULE: Rule = Rule::new(
    "R3-barrier-first",
    |op| op == op::S_BARRIER_SIGNAL_ISFIRST,
    apply,
);

const CLUSTER_BARRIER: i32 = -3;

fn apply(site: &mut Site) -> RuleResult {
    let Some(id) = constant(site.instruction.operands()[0].value) else {
        return Ok(());
    };
    if !site.live_after().has_scc() {
        site.replace(site.instruction.with_op(op::S_BARRIER_SIGNAL));
    } else if id as i32 == CLUSTER_BARRIER {
        return Err("its SCC result may be read, and A0 can get it wrong for the cluster barrier");
    }
    Ok(())
}
