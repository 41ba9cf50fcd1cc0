//! M0: matrix encodings whose behaviour on A0 no source gives, and which are therefore refused.

use super::matrix::MatrixBody;
use super::{Rule, RuleResult, Site};
use crate::isa::{Family, field, op};

pub const RULE: Rule = Rule::new(
    "M0-unsupported-forms",
    |op| op.is_matrix() || op.is_scale_prefix(),
    apply,
);

fn apply(site: &mut Site) -> RuleResult {
    let instruction = site.instruction;
    let op = instruction.op();
    if op.is_scale_prefix() {
        return Err("this scale prefix has no matrix instruction behind it");
    }
    if matches!(
        op,
        op::V_WMMA_I32_16X16X64_IU8 | op::V_SWMMAC_I32_16X16X128_IU8
    ) {
        return Ok(());
    }
    let is_scaled = instruction.family() == Family::Vop3px2;
    if MatrixBody::of(&instruction).clamps || instruction.get(field::VOP3_CLAMP) != 0 {
        return Err("clamp must not be set on a floating-point matrix instruction");
    }
    if !is_scaled && instruction.size() > 8 {
        return Err("a matrix instruction cannot take a literal or DPP");
    }
    Ok(())
}
