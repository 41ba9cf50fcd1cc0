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
//! Two barrier instructions write SCC late. Where one may still do so, a wait comes first.

use super::r6_tensor_mask::{clear_mask, is_unmasked, mask_register};
use super::site::{encode, hwreg};
use super::{Pass, Rule, RuleResult, Site, waits};
use crate::isa::{Family, Instruction, Value, field, op};
use crate::program::{Analysis, Code, EntryKind, Registers, Solution, constant};

pub const RULE: Rule = Rule {
    passes: &[Pass::StrictB0],
    binds: leads_to_load,
    ..Rule::new(
        "R7-strict-tensor-mask",
        |op| op == op::TENSOR_LOAD_TO_LDS,
        apply,
    )
};

const HW_REG_IB_STS2: u32 = 28;
/// It is 0 outside a cluster.
const CLUSTER_ID: u32 = hwreg(HW_REG_IB_STS2, 6, 4);
const TEST_LENGTH: usize = 5;

fn apply(site: &mut Site) -> RuleResult {
    if is_unmasked(site) || is_patched(site) {
        return Ok(());
    }
    let owners = site.analysis.owners();
    if owners.is_known && owners.is_never_clustered {
        return clear_mask(site);
    }
    let selector = mask_register(site)?;
    let live = site.live_after();
    site.clear();
    let late_scc = site
        .states
        .late_scc
        .get_or_init(|| solve_late_scc(site.analysis));
    if *late_scc.at(site.address) != LateScc::None {
        site.push(waits::scalar_loads());
    }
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
fn test(mask: Value, saved: Value) -> RuleResult<[Instruction; TEST_LENGTH]> {
    let zero = Value::int(0);
    Ok([
        encode(op::S_GETREG_B32, &[saved])?.with(field::SIMM16, CLUSTER_ID),
        encode(op::S_CMP_EQ_U32, &[saved, zero])?,
        encode(op::S_MOV_B32, &[saved, mask])?,
        encode(op::S_PACK_HH_B32_B16, &[mask, zero, mask])?,
        encode(op::S_CSELECT_B32, &[mask, mask, saved])?,
    ])
}

fn is_patched(site: &Site) -> bool {
    let mask = site.instruction.operands()[1].value;
    let earlier = site.text.straight_line_before(site.address);
    let mut earlier = earlier.map(|(_, i)| i).peekable();
    earlier.next_if(|wait| wait.op() == op::S_WAIT_TENSORCNT);
    earlier.next_if(|restore| restore.op() == op::S_CMP_LG_U32);
    let saved = earlier
        .peek()
        .filter(|select| select.op() == op::S_CSELECT_B32)
        .map(|select| select.operands()[2].value);
    let expected = saved
        .filter(|&saved| saved != mask)
        .and_then(|saved| test(mask, saved).ok());
    expected.is_some_and(|test| earlier.take(TEST_LENGTH).eq(test.into_iter().rev()))
}

/// Whether an address lies within the scalar instructions in front of a tensor load.
fn leads_to_load(code: &Code, address: u64) -> bool {
    let is_scalar = |instruction: &Instruction| {
        use Family::{Sop1, Sop2, Sopc, Sopk};
        matches!(instruction.family(), Sop1 | Sop2 | Sopc | Sopk)
            || instruction.op() == op::S_WAIT_TENSORCNT
    };
    let mut following = code.following(address).take(TEST_LENGTH + 2);
    code.before(address).is_some_and(|(_, i)| is_scalar(&i))
        && following
            .find(|(_, next)| !is_scalar(next))
            .is_some_and(|(_, next)| next.op() == op::TENSOR_LOAD_TO_LDS)
}

/// Whether a write of SCC may still be on its way.
#[derive(Clone, Copy, PartialEq)]
pub enum LateScc {
    None,
    /// Only from a signal of this barrier, so a wait for the barrier ends it too.
    Signal(i16),
    Any,
}

impl LateScc {
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, late) | (late, Self::None) => late,
            _ if self == other => self,
            _ => Self::Any,
        }
    }

    fn after(self, instruction: &Instruction) -> Self {
        let immediate = instruction.get(field::SIMM16) as i16;
        match instruction.op() {
            op::S_BARRIER_SIGNAL_ISFIRST => {
                // A wait for a named barrier waits for the one that was joined, whatever its id.
                let id = constant(instruction.operands()[0].value).filter(|&id| id < 0);
                self.or(id.map_or(Self::Any, |id| Self::Signal(id as i16)))
            }
            op::S_BARRIER_LEAVE | op::S_CALL_I64 | op::S_SWAP_PC_I64 => Self::Any,
            op::S_BARRIER_WAIT if self == Self::Signal(immediate) => Self::None,
            op::S_WAIT_KMCNT if immediate == 0 => Self::None,
            _ => self,
        }
    }
}

fn solve_late_scc(analysis: &Analysis) -> Solution<LateScc> {
    let seed = |entry| match entry {
        EntryKind::Kernel => LateScc::None,
        _ => LateScc::Any,
    };
    analysis.solve(seed, LateScc::or, |late, _, instruction| {
        instruction.map_or(LateScc::Any, |instruction| late.after(instruction))
    })
}
