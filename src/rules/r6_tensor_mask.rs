//! R6: a tensor load with a multicast mask hangs A0. The mask is the low half of the first SGPR of
//! descriptor group 1, so that half is cleared for the load, unless it is 0 on every path already.
//!
//! ```text
//! tensor_load_to_lds s[0:3], s[4:11]   ->   s_mov_b32 s12, s4            if s4 is read later
//!                                           s_pack_hh_b32_b16 s4, 0, s4
//!                                           tensor_load_to_lds s[0:3], s[4:11]
//!                                           s_mov_b32 s4, s12            if s4 is read later
//! ```
//!
//! The restore needs no wait: the tensor engine replays from its own copy of the descriptor.

use super::{Rule, RuleResult, Site};
use crate::isa::{Value, op};
use crate::program::{Registers, SGPRS};

pub const RULE: Rule = Rule::new("R6-tensor-mask", |op| op == op::TENSOR_LOAD_TO_LDS, apply);

fn apply(site: &mut Site) -> RuleResult {
    if is_unmasked(site) {
        return Ok(());
    }
    clear_mask(site)
}

/// Whether a tensor load's mask is 0 on every path.
pub fn is_unmasked(site: &Site) -> bool {
    let group = site.instruction.operands()[1].value;
    matches!(group, Value::Scalar(first) if site.analysis.has_zero_low_half(site.address, first))
}

/// The register that holds the mask.
pub fn mask_register(site: &mut Site) -> RuleResult<u8> {
    let operands = site.instruction.operands();
    let Value::Scalar(first @ ..SGPRS) = operands[1].value else {
        return Err("its descriptor group 1 is not in s0 to s105, so its mask cannot be cleared");
    };
    let mut others = Registers::default();
    for index in [0, 2, 3].into_iter().filter(|&i| i < operands.len()) {
        others.add_operand(&operands[index], None);
    }
    if others.has_scalar(first) {
        return Err("the register with its mask is part of another descriptor group too");
    }
    site.clobber(|scratch| scratch.add_scalars(first..first + 1));
    Ok(first)
}

pub fn clear_mask(site: &mut Site) -> RuleResult {
    let selector = mask_register(site)?;
    let mask = Value::Scalar(selector);
    site.clear();
    let is_live = site.live_after().has_scalar(selector);
    let saved = is_live.then(|| site.scratch_sgprs(1)).transpose()?;
    if let Some(saved) = saved {
        site.scalar(op::S_MOV_B32, &[Value::Scalar(saved), mask])?;
    }
    site.scalar(op::S_PACK_HH_B32_B16, &[mask, Value::int(0), mask])?;
    site.push(site.instruction);
    if let Some(saved) = saved {
        site.scalar(op::S_MOV_B32, &[mask, Value::Scalar(saved)])?;
    }
    Ok(())
}
