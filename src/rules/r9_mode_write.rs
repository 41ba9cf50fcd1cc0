//! R9: on A0 a write of MODE can overtake the vector instructions before it. Two `v_nop` directly
//! in front of it keep the order. A `v_nop` that is already there on every path counts as one of
//! them.
//!
//! ```text
//! s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1   ->   v_nop
//!                                                             v_nop
//!                                                             s_setreg_imm32_b32 ...
//! ```

use super::{Rule, RuleResult, Site, waits};
use crate::isa::op;
use crate::program::{Code, is_mode_write};

pub const RULE: Rule = Rule {
    binds: is_among_nops,
    ..Rule::new(
        "R9-mode-write",
        |op| matches!(op, op::S_SETREG_B32 | op::S_SETREG_IMM32_B32),
        apply,
    )
};

const NOPS: usize = 2;

fn apply(site: &mut Site) -> RuleResult {
    let earlier = site.text.straight_line_before(site.address).take(NOPS);
    let present = earlier.take_while(|(_, i)| i.op() == op::V_NOP).count();
    if is_mode_write(&site.instruction) && present < NOPS {
        site.clear();
        (present..NOPS).for_each(|_| site.push(waits::v_nop()));
        site.push(site.instruction);
    }
    Ok(())
}

fn is_among_nops(code: &Code, address: u64) -> bool {
    let mut following = code.following(address).take(NOPS);
    code.before(address)
        .is_some_and(|(_, i)| i.op() == op::V_NOP)
        && following.any(|(_, next)| is_mode_write(&next))
}
