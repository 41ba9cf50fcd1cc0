//! H1: on both steppings, a `v_perm_pk16_*` needs a safe vector instruction directly behind it.
//!
//! ```text
//! v_perm_pk16_b4_u4 v[0:1], v2, v3, v[4:5]   ->   v_perm_pk16_b4_u4 v[0:1], v2, v3, v[4:5]
//!                                                 v_nop
//! ```
//!
//! Only an existing `v_nop` counts as safe. LLVM accepts other one-cycle instructions too, but
//! AMD's guide does not list them, and a patch of such an instruction may start with scalar code.

use super::{Pass, Rule, RuleResult, Site, waits};
use crate::isa::{Op, op};
use crate::program::Code;

pub const RULE: Rule = Rule {
    passes: Pass::ALL,
    binds: is_before_follower,
    ..Rule::new("H1-permute-follower", is_permute, apply)
};

fn is_permute(op: Op) -> bool {
    matches!(
        op,
        op::V_PERM_PK16_B4_U4 | op::V_PERM_PK16_B6_U4 | op::V_PERM_PK16_B8_U4
    )
}

fn apply(site: &mut Site) -> RuleResult {
    let behind = site.position() + 1;
    // Padding or a prologue can come between two functions.
    let function = &site.analysis.program.function_at(site.address).range;
    let is_followed = behind == site.patch().len()
        && function.contains(&site.next())
        && is_v_nop(site.text, site.next());
    if !is_followed {
        site.splice(behind..behind, [waits::v_nop()]);
    }
    Ok(())
}

fn is_v_nop(code: &Code, address: u64) -> bool {
    code.following(address)
        .next()
        .is_some_and(|(_, next)| next.op() == op::V_NOP)
}

fn is_before_follower(code: &Code, address: u64) -> bool {
    is_v_nop(code, address)
        && code
            .before(address)
            .is_some_and(|(_, i)| is_permute(i.op()))
}
