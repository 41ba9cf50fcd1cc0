//! C2: conversions that A0 lacks or may get wrong, and whose B0 behaviour is not known well enough
//! to emulate. They are refused.

use super::{Outcome, Rule, Site};
use crate::isa::{Family, Op, field, op};

pub const RULE: Rule = Rule::new(
    "C2-unsupported-conversions",
    |op| is_from_f16(op) || first_block16_select(op).is_some(),
    apply,
);

fn is_from_f16(op: Op) -> bool {
    matches!(op, op::V_CVT_PK_FP8_F16 | op::V_CVT_SR_FP8_F16)
}

/// The lowest `scale_sel` of a `v_cvt_scale_pk*` that means blocks of 16.
fn first_block16_select(op: Op) -> Option<u32> {
    match (op.family(), op.code()) {
        (Family::Vop3, 0x2A8..=0x2AD) => Some(8),
        (Family::Vop3, 0x29F..=0x2A1 | 0x2C7..=0x2CC) => Some(4),
        _ => None,
    }
}

fn apply(site: &mut Site) -> Outcome {
    let instruction = site.instruction;
    if is_from_f16(instruction.op()) && instruction.get(field::VOP3_CLAMP) != 0 {
        return Err("what clamp means on an FP8 conversion from f16 is not known");
    }
    let first = first_block16_select(instruction.op());
    if first.is_some_and(|first| instruction.get(field::VOP3_OPSEL) >= first) {
        return Err("A0 has no scale blocks of 16 in conversions");
    }
    Ok(())
}
