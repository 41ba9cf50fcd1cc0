//! M3: A0 lacks the K=128 FP8 and BF8 opcodes. The f8f6f4 form computes the same in one step, so
//! nothing is rounded twice, and any overlap of operands stays safe.
//!
//! ```text
//! v_wmma_f32_16x16x128_fp8_bf8 D, A, B, C
//!     ->   v_wmma_scale_f32_16x16x128_f8f6f4 D, A, B, C, 0, 0 matrix_b_fmt:MATRIX_FMT_BF8
//! ```

use super::matrix::{MatrixBody, is_k128_f32, neutral_prefix};
use super::{Rule, RuleResult, Site};

pub const RULE: Rule = Rule::new("M3-k128-f32", is_k128_f32, apply);

fn apply(site: &mut Site) -> RuleResult {
    site.replace(MatrixBody::of_k128(&site.instruction)?.scaled(neutral_prefix())?);
    Ok(())
}
