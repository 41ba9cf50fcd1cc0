//! M1: the sequencer takes a scalar selector in the unused third source of a scale prefix for a
//! real dependency, and stalls. Selector 0x100 avoids that; results do not change.
//!
//! ```text
//! CC350000 02020702 ...   ->   CC350000 04020702 ...
//! ```
//!
//! That is all that `v_wmma_scale16_f32_16x16x128_f8f6f4` needs (M6).

use super::matrix::PREFIX_UNUSED_SOURCE;
use super::{Rule, RuleResult, Site};
use crate::isa::Family;

pub const RULE: Rule = Rule::new(
    "M1-prefix-source",
    |op| op.family() == Family::Vop3px2,
    apply,
);

fn apply(site: &mut Site) -> RuleResult {
    let (field, value) = PREFIX_UNUSED_SOURCE;
    if site.instruction.get(field) != value {
        site.replace(site.instruction.with(field, value));
    }
    Ok(())
}
