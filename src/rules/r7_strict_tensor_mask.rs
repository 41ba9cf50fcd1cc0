//! R7, for a B0 target in strict mode: a tensor load must have no multicast mask when its wave is
//! in no cluster. If the metadata rules clusters out, R6's patch does; otherwise the wave asks.
//!
//! ```text
//! tensor_load_to_lds s[0:3], s[4:11]   ->   s_cselect_b32 s13, 1, 0      if SCC is read later
//!                                           s_getreg_b32 s12, hwreg(HW_REG_IB_STS2, 6, 4)
//!                                           s_cmp_eq_u32 s12, 0
//!                                           s_mov_b32 s12, s4
//!                                           s_pack_hh_b32_b16 s4, 0, s4
//!                                           s_cselect_b32 s4, s4, s12
//!                                           s_cmp_lg_u32 s13, 0          if SCC is read later
//!                                           tensor_load_to_lds s[0:3], s[4:11]
//!                                           s_mov_b32 s4, s12            if s4 is read later
//! ```
//!
//! Clauses survive this request, so one that covers a patched load is removed.

use super::r6_tensor_mask::{clear_mask, is_unmasked, mask_register};
use super::site::encode;
use super::{Outcome, Pass, Rule, Site, r1_clause, waits};
use crate::isa::{Family, Instruction, Value, field, op};
use crate::program::{Code, Registers};

pub const RULE: Rule = Rule {
    pass: Pass::StrictB0,
    binds: leads_to_load,
    ..Rule::new(
        "R7-strict-tensor-mask",
        |op| matches!(op, op::TENSOR_LOAD_TO_LDS | op::S_CLAUSE),
        apply,
    )
};

/// `hwreg(HW_REG_IB_STS2, 6, 4)`, which is 0 outside a cluster.
const CLUSTER_ID: u32 = 0x199C;
const TEST_LENGTH: usize = 5;

fn apply(site: &mut Site) -> Outcome {
    if site.instruction.op() == op::S_CLAUSE {
        let members = site.text.following(site.next());
        let mut members = members.take(r1_clause::length(&site.instruction));
        if members.any(|(address, member)| needs_patch(site, address, &member)) {
            site.replace(waits::s_nop());
        }
        return Ok(());
    }
    if !needs_patch(site, site.address, &site.instruction) {
        return Ok(());
    }
    let owners = site.analysis.owners();
    if owners.is_known && owners.is_never_clustered {
        return clear_mask(site);
    }
    let selector = mask_register(site)?;
    let live = site.live_after();
    site.clear();
    let saved = Value::Scalar(site.scratch_sgprs(1)?);
    let saved_scc = live.has_scc().then(|| site.scratch_sgprs(1)).transpose()?;
    site.clobber(Registers::add_scc);
    let [zero, one] = [0, 1].map(Value::int);
    if let Some(scc) = saved_scc {
        site.scalar(op::S_CSELECT_B32, &[Value::Scalar(scc), one, zero])?;
    }
    for instruction in test(Value::Scalar(selector), saved)? {
        site.push(instruction);
    }
    if let Some(scc) = saved_scc {
        site.scalar(op::S_CMP_LG_U32, &[Value::Scalar(scc), zero])?;
    }
    site.push(site.instruction);
    if live.has_scalar(selector) {
        site.scalar(op::S_MOV_B32, &[Value::Scalar(selector), saved])?;
    }
    Ok(())
}

/// Clears the mask if the wave is in no cluster, and leaves its old value in `saved`.
fn test(mask: Value, saved: Value) -> Outcome<[Instruction; TEST_LENGTH]> {
    let zero = Value::int(0);
    Ok([
        encode(op::S_GETREG_B32, &[saved])?.with(field::SIMM16, CLUSTER_ID),
        encode(op::S_CMP_EQ_U32, &[saved, zero])?,
        encode(op::S_MOV_B32, &[saved, mask])?,
        encode(op::S_PACK_HH_B32_B16, &[mask, zero, mask])?,
        encode(op::S_CSELECT_B32, &[mask, mask, saved])?,
    ])
}

fn needs_patch(site: &Site, address: u64, load: &Instruction) -> bool {
    if load.op() != op::TENSOR_LOAD_TO_LDS || is_unmasked(site.analysis, address, load) {
        return false;
    }
    let mask = load.operands()[1].value;
    let mut earlier = site
        .text
        .straight_before(address)
        .map(|(_, i)| i)
        .peekable();
    earlier.next_if(|restore| restore.op() == op::S_CMP_LG_U32);
    let saved = (earlier.peek())
        .filter(|select| select.op() == op::S_CSELECT_B32)
        .map(|select| select.operands()[2].value);
    let expected = (saved.filter(|&saved| saved != mask)).and_then(|saved| test(mask, saved).ok());
    !expected.is_some_and(|test| earlier.take(TEST_LENGTH).eq(test.into_iter().rev()))
}

/// Whether an address lies within the scalar instructions in front of a tensor load.
fn leads_to_load(code: &Code, address: u64) -> bool {
    let is_scalar = |instruction: &Instruction| {
        use Family::{Sop1, Sop2, Sopc, Sopk};
        matches!(instruction.family(), Sop1 | Sop2 | Sopc | Sopk)
    };
    let mut following = code.following(address).take(TEST_LENGTH + 1);
    code.before(address).is_some_and(|(_, i)| is_scalar(&i))
        && (following.find(|(_, next)| !is_scalar(next)))
            .is_some_and(|(_, next)| next.op() == op::TENSOR_LOAD_TO_LDS)
}
