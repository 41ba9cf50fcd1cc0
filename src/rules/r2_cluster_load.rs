//! R2: A0 routes multicast loads wrongly. The global load with the same fields brings the same data
//! to this workgroup alone, and every workgroup of the cluster issues its own.
//!
//! ```text
//! cluster_load_b32 v0, v1, s[2:3]   ->   global_load_b32 v0, v1, s[2:3]
//! ```

use super::{Rule, RuleResult, Site};
use crate::isa::{Op, op};

pub const RULE: Rule = Rule::new("R2-cluster-load", |op| demoted(op).is_some(), apply);

fn demoted(op: Op) -> Option<Op> {
    Some(match op {
        op::CLUSTER_LOAD_B32 => op::GLOBAL_LOAD_B32,
        op::CLUSTER_LOAD_B64 => op::GLOBAL_LOAD_B64,
        op::CLUSTER_LOAD_B128 => op::GLOBAL_LOAD_B128,
        op::CLUSTER_LOAD_ASYNC_TO_LDS_B8 => op::GLOBAL_LOAD_ASYNC_TO_LDS_B8,
        op::CLUSTER_LOAD_ASYNC_TO_LDS_B32 => op::GLOBAL_LOAD_ASYNC_TO_LDS_B32,
        op::CLUSTER_LOAD_ASYNC_TO_LDS_B64 => op::GLOBAL_LOAD_ASYNC_TO_LDS_B64,
        op::CLUSTER_LOAD_ASYNC_TO_LDS_B128 => op::GLOBAL_LOAD_ASYNC_TO_LDS_B128,
        _ => return None,
    })
}

fn apply(site: &mut Site) -> RuleResult {
    if let Some(global) = demoted(site.instruction.op()) {
        site.replace(site.instruction.with_op(global));
    }
    Ok(())
}
