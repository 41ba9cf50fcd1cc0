//! M2: after a trap or a context switch, A0 can resume an f8f6f4 instruction only as the second half
//! of a pair. It gets a prefix whose scales are 1.0.
//!
//! ```text
//! v_wmma_f32_16x16x128_f8f6f4 D, A, B, C   ->   v_wmma_scale_f32_16x16x128_f8f6f4 D, A, B, C, 0, 0
//! ```

use super::matrix::{join, neutral_prefix};
use super::{Rule, RuleResult, Site};
use crate::isa::op;

pub const RULE: Rule = Rule::new(
    "M2-bare-f8f6f4",
    |op| op == op::V_WMMA_F32_16X16X128_F8F6F4,
    apply,
);

fn apply(site: &mut Site) -> RuleResult {
    site.replace(join(neutral_prefix(), site.instruction.words())?);
    Ok(())
}
