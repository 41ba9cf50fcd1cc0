//! T1: an instruction that the target lacks is refused if it can run.
//!
//! The opcode table says which processors have each one. An opcode that B0 has and A0 lacks is no
//! trigger when the source is B0, since other rules replace it.

use super::{Pass, Rule, RuleResult, Site, Trigger};

pub const RULE: Rule = Rule {
    passes: Pass::ALL,
    trigger: Trigger::Requested(|op, request| !op.is_on(request.instruction_set())),
    ..Rule::new("T1-missing-instruction", |_| false, apply)
};

fn apply(site: &mut Site) -> RuleResult {
    if !site.analysis.is_reachable(site.address) {
        site.notice("copied, since no path reaches it; the target lacks this instruction");
        return Ok(());
    }
    Err(match site.instruction.has_wide_dpp() {
        true => "the target has no DPP form of this instruction",
        false => "the target lacks this instruction",
    })
}
