//! Checks the instructions that must be adjacent, and the number of tensor operations in flight.

use super::super::moves::CheckedSection;
use super::super::{Check, Versions, ensure};
use super::counters::{Counter, Counts};
use crate::isa::{Field, Instruction, Op, op};
use crate::layout::{New, Span, SpanKind};
use crate::program::{Analysis, Code, EntryKind, is_mode_write};
use crate::rules::RuleSet;

/// Which hazards the request's target has.
pub struct Demands {
    /// Whether the scan has marked the instructions that the hazards are about.
    pub has_sites: bool,
    pub tensor_depth: bool,
    pub matrix_spacing: bool,
    pub matrix_completion: bool,
    mode_write: bool,
    permute_follower: bool,
}

impl Demands {
    pub fn of(rules: &RuleSet) -> Self {
        Self {
            has_sites: !rules.is_empty(),
            tensor_depth: rules.runs("H3"),
            matrix_spacing: rules.runs("M7"),
            matrix_completion: rules.runs("M8"),
            mode_write: rules.runs("R9"),
            permute_follower: rules.runs("H1"),
        }
    }
}

pub fn member_count(clause: &Instruction) -> usize {
    const LENGTH: Field = Field::bits(5, 0);
    clause.get(LENGTH) as usize + 1
}

/// A clause must have its old members. `later` are the spans that start behind it.
#[inline]
pub fn check_clause(
    analysis: &Analysis,
    address: u64,
    clause: &Instruction,
    moved: &CheckedSection,
    later: &[Span],
) -> Check {
    let code = analysis.program.text.of(address);
    let members = code.starts.within(address + 4..code.addresses.end);
    let last = members.take(member_count(clause)).last().unwrap_or(address);
    let mut inside = later
        .iter()
        .take_while(|span| moved.new_of(span).start.0 <= last);
    // A prefetch whose distance or address was corrected is still the same member.
    let is_same = |span: &Span| {
        matches!(span.kind, SpanKind::Correction | SpanKind::Repair)
            && span.old_size == span.new_size
    };
    ensure!(
        inside.all(is_same) || !analysis.is_reachable(address),
        "the members of this clause changed"
    );
    Ok(())
}

pub fn check_neighbours(
    code: &Code,
    address: u64,
    instruction: &Instruction,
    demands: &Demands,
) -> Check {
    let is_v_nop = |(_, neighbour): &(u64, Instruction)| neighbour.op() == op::V_NOP;
    match instruction.op() {
        op::V_PERM_PK16_B4_U4 | op::V_PERM_PK16_B6_U4 | op::V_PERM_PK16_B8_U4
            if demands.permute_follower =>
        {
            ensure!(
                code.following(address)
                    .nth(1)
                    .is_some_and(|next| is_v_nop(&next)),
                "no v_nop follows this permute"
            )
        }
        _ if demands.mode_write && is_mode_write(instruction) => ensure!(
            code.straight_line_before(address)
                .take(2)
                .filter(is_v_nop)
                .count()
                == 2,
            "some path reaches this write of MODE without two v_nop"
        ),
        _ => {}
    }
    Ok(())
}

pub fn is_tensor_transfer(op: Op) -> bool {
    matches!(op, op::TENSOR_LOAD_TO_LDS | op::TENSOR_STORE_FROM_LDS)
}

/// No path may reach one of the `transfers` with more than ten others in flight.
pub fn check_tensor_depth(versions: &Versions, analysis: &Analysis, transfers: &[u64]) -> Check {
    const TOO_MANY: u32 = 11;
    if transfers.is_empty() {
        return Ok(());
    }
    let seed = |entry| {
        if entry == EntryKind::Callable {
            TOO_MANY
        } else {
            0
        }
    };
    let step = |in_flight: u32, _, instruction: Option<&Instruction>| match instruction {
        Some(known) if is_tensor_transfer(known.op()) => TOO_MANY.min(in_flight + 1),
        Some(known) if !matches!(known.op(), op::S_CALL_I64 | op::S_SWAP_PC_I64) => {
            Counts::of(known).map_or(in_flight, |wait| in_flight.min(wait.get(Counter::Tensors)))
        }
        _ => TOO_MANY,
    };
    let skips = |code: &Code, at| code.is_non_scalar(at) && !code.sites.has(at);
    let in_flight = analysis.solve_skipping(skips, seed, u32::max, step);
    match transfers
        .iter()
        .find(|&&address| *in_flight.at(address) == TOO_MANY)
    {
        Some(&address) => {
            let flaw = "more than ten other tensor operations can be in flight";
            versions.at(New(address), Err(flaw.into()))
        }
        None => Ok(()),
    }
}
