//! Which lanes a patch works on, and the instructions that move one lane.
//!
//! A VGPR is two terms: one for the lanes that are active in front of the patch, and one for the
//! others. A patch may switch all lanes on, or one half of the wave off.

use super::Check;
use super::bytes;
use super::state::SymbolicState;
use super::terms::{Operator, Register, Term, Terms};
use crate::isa::{Instruction, field, op};

const EXEC: Register = Register::Scalar(126);
const LANES: u32 = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Exec {
    Unchanged,
    All,
    /// The active lanes among 0 to 15, or among 16 to 31.
    Half(usize),
}

pub const UNKNOWN_EXEC: &str = "its replacement goes on under another EXEC mask";

pub fn exec(state: &SymbolicState) -> Check<Exec> {
    let (old, new, zero) = (Term::Initial(EXEC), state.get(EXEC), Term::Constant(0));
    let is = |op, arguments| state.terms.arguments(new, op) == Some(arguments);
    match new {
        _ if new == old => Ok(Exec::Unchanged),
        Term::Constant(u32::MAX) => Ok(Exec::All),
        _ if is(op::S_PACK_LL_B32_B16, [old, zero]) => Ok(Exec::Half(0)),
        _ if is(op::S_PACK_LH_B32_B16, [zero, old]) => Ok(Exec::Half(1)),
        _ => Err(UNKNOWN_EXEC.into()),
    }
}

/// A vector whose two halves of the wave come from two terms.
pub fn join_halves(terms: &Terms, halves: [Term; 2]) -> Term {
    let own = |index: usize| match terms.arguments_of::<2>(halves[index], Operator::Halves) {
        Some(parts) => parts[index],
        None => halves[index],
    };
    terms.apply(Operator::Halves, vec![own(0), own(1)]).dword(0)
}

/// The first source of a VOP3 instruction with DPP, if every active lane gets a value.
pub fn dpp_source(state: &SymbolicState, instruction: &Instruction) -> Option<Term> {
    const DPP16: u32 = 250;
    /// `row_mask`, `bank_mask` and `bound_ctrl`.
    const ALL_LANES: u32 = 0xFF08_0000;
    let selector = instruction.get(field::VOP3_SRC0);
    let control = instruction.words().get(2)? & !0xFF;
    if !instruction.has_dpp() || (selector == DPP16 && control & ALL_LANES != ALL_LANES) {
        return None;
    }
    let active = state.registers(&instruction.operands()[1]).next()?;
    let lanes = vec![state.get(active), state.get(active.inactive()?)];
    let function = Operator::Dpp(selector, control);
    Some(state.terms.apply(function, lanes).dword(0))
}

/// Runs a move between an SGPR and one lane, if the proof can follow it.
pub fn move_lane(state: &mut SymbolicState, instruction: &Instruction) -> Option<()> {
    let op = instruction.op();
    if !matches!(
        op,
        op::V_WRITELANE_B32 | op::V_READLANE_B32 | op::V_READFIRSTLANE_B32
    ) {
        return None;
    }
    let (terms, operands) = (state.terms, instruction.operands());
    let source = state.read_as_32_bits(&operands[1])[0];
    if op == op::V_READFIRSTLANE_B32 {
        // With no lane active the value is undefined, so only vector instructions may rely on it.
        (exec(state) == Ok(Exec::Unchanged) && bytes::is_uniform(terms, source)).then_some(())?;
        let first = terms.of(op, [source]);
        state.write(&operands[0], [first]);
        return Some(());
    }
    let Term::Constant(lane @ ..LANES) = state.read(&operands[2])[0] else {
        return None;
    };
    let vector = &operands[usize::from(op == op::V_READLANE_B32)];
    let active = state.registers(vector).next()?;
    let parts = [active, active.inactive()?];
    if op == op::V_WRITELANE_B32 {
        for part in parts {
            let arguments = [source, Term::Constant(lane), state.get(part)];
            state.set(part, terms.of(op, arguments));
        }
    } else {
        let [active, inactive] = parts.map(|part| written_lane(terms, state.get(part), lane));
        state.write(&operands[0], [active.filter(|_| active == inactive)?]);
    }
    Some(())
}

fn written_lane(terms: &Terms, mut vector: Term, lane: u32) -> Option<Term> {
    loop {
        let [value, written, older] = terms.arguments(vector, op::V_WRITELANE_B32)?;
        if written == Term::Constant(lane) {
            return Some(value);
        }
        vector = older;
    }
}
