//! M0: matrix encodings whose behaviour on A0 no source gives, and which are therefore refused.

use super::matrix::Body;
use super::{Outcome, Rule, Site};
use crate::isa::{Family, Op, op};

pub const RULE: Rule = Rule::new(
    "M0-unsupported-forms",
    |op| op.is_matrix() || is_lone_prefix(op),
    apply,
);

fn is_lone_prefix(op: Op) -> bool {
    matches!(
        op,
        op::V_WMMA_LD_SCALE_PAIRED_B32 | op::V_WMMA_LD_SCALE16_PAIRED_B64
    )
}

fn apply(site: &mut Site) -> Outcome {
    let instruction = site.instruction;
    let op = instruction.op();
    if is_lone_prefix(op) {
        return Err("this scale prefix has no matrix instruction behind it");
    }
    if matches!(
        op,
        op::V_WMMA_I32_16X16X64_IU8 | op::V_SWMMAC_I32_16X16X128_IU8
    ) {
        return Ok(());
    }
    if op.mnemonic().contains("_iu") {
        return Err("the spacing that A0 needs after this gfx12 integer form is not known");
    }
    let is_scaled = instruction.family() == Family::Vop3px2;
    if Body::of(&instruction).clamps || instruction.words()[0] >> 15 & 1 != 0 {
        return Err("clamp must not be set on a floating-point matrix instruction");
    }
    if !is_scaled && instruction.size() > 8 {
        return Err("a matrix instruction cannot take a literal or DPP");
    }
    Ok(())
}
