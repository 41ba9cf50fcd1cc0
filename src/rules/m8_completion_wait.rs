//! M8: A0 finishes a dense 8-, 6- or 4-bit matrix instruction later than B0, and under expert
//! scheduling it is the code that must wait for it.
//!
//! ```text
//! v_wmma_f32_16x16x64_fp8_fp8 D, A, B, C   ->   v_wmma_f32_16x16x64_fp8_fp8 D, A, B, C
//!                                               s_wait_alu depctr_va_vdst(0)
//! ```
//!
//! A wait that is there already counts, also behind more such instructions that read no result
//! that is still pending.

use super::matrix::{K128_F16, K128_F32, has_body, is_low_precision};
use super::{Outcome, Rule, Site, waits};
use crate::isa::{Op, op};
use crate::program::{Code, Registers};

/// M4 uses its result at once, so it has waited itself.
pub const RULE: Rule = Rule {
    binds: is_before_wait,
    ..Rule::new(
        "M8-completion-wait",
        |op| is_low_precision(op) && !has_body(op, K128_F16),
        apply,
    )
};

/// How far ahead a wait is looked for.
const LONGEST_RUN: usize = 64;

fn apply(site: &mut Site) -> Outcome {
    if !is_awaited(site) {
        site.push(waits::vector_results());
    }
    Ok(())
}

/// Whether other rules leave an instruction as one instruction with the same operands.
fn stays(op: Op) -> bool {
    op.code() < *K128_F32.start()
}

fn is_bank_switch(op: Op) -> bool {
    matches!(op, op::S_WAIT_XCNT | op::S_SET_VGPR_MSB)
}

fn is_awaited(site: &Site) -> bool {
    let mut pending = Registers::default();
    let run = if stays(site.instruction.op()) {
        LONGEST_RUN
    } else {
        2
    };
    let end = site.analysis.program.function_at(site.address).range.end;
    let following = site.text.following(site.address).take(run);
    for (address, next) in following.take_while(|(address, _)| *address < end) {
        if waits::awaits_vector_results(&next) {
            return true;
        }
        if is_bank_switch(next.op()) {
            continue;
        }
        let mode = site.analysis.modes(address).known();
        let joins_run = is_low_precision(next.op())
            && stays(next.op())
            && !pending.meets(&Registers::of(&next, mode, |o| o.reads));
        if address != site.address && !joins_run {
            return false;
        }
        pending = pending.with(&Registers::of(&next, mode, |o| o.writes));
    }
    false
}

fn is_before_wait(code: &Code, address: u64) -> bool {
    let is_in_run = |op| is_low_precision(op) || is_bank_switch(op);
    let mut following = code.following(address).take(LONGEST_RUN);
    code.before(address).is_some_and(|(_, i)| is_in_run(i.op()))
        && (following.find(|(_, next)| !is_in_run(next.op())))
            .is_some_and(|(_, next)| waits::awaits_vector_results(&next))
}
