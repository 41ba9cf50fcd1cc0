//! `v_cvt_scale_pk*`: each half of the wave converts its own values, with a scale that `scale_sel`
//! picks by its byte and by the half of the wave that holds it (the ISA guide, 7.6.3).

use super::execute::vop3_modifiers;
use super::lanes::{self, Exec};
use super::state::SymbolicState;
use super::terms::{Operator, Term};
use super::{Check, bytes, ensure};
use crate::isa::{Field, Instruction, Operand, Value, op};

pub const OVERLAP: &str = "the result of a scaled conversion overlaps a source";

const SCALE_SEL: Field = Field::bits(14, 11);

/// The half of the wave that holds the scales, and the byte for each half that converts.
fn selection(conversion: &Instruction) -> Option<(usize, [u32; 2])> {
    const FROM_8_BITS: [(usize, [u32; 2]); 12] = [
        (0, [0, 0]),
        (1, [0, 0]),
        (0, [2, 2]),
        (1, [2, 2]),
        (0, [1, 1]),
        (1, [1, 1]),
        (0, [3, 3]),
        (1, [3, 3]),
        (0, [0, 1]),
        (0, [0, 1]),
        (1, [2, 3]),
        (1, [2, 3]),
    ];
    const BYTES_FROM_FEWER_BITS: [[u32; 2]; 4] = [[0, 1], [2, 3], [0, 2], [1, 3]];
    let select = conversion.get(SCALE_SEL) as usize;
    // Only eight values of 8 bits fill two dwords.
    match conversion.operands()[1].dwords == 2 {
        true => FROM_8_BITS.get(select).copied(),
        false => Some((select % 2, BYTES_FROM_FEWER_BITS[select / 2 % 4])),
    }
}

pub fn execute(state: &mut SymbolicState, conversion: &Instruction) -> Check {
    let (terms, operands) = (state.terms, conversion.operands());
    let (d, packed, scale) = (&operands[0], &operands[1], &operands[2]);
    let (holder, positions) = selection(conversion).ok_or("its scale_sel is reserved")?;
    let mut sources = state.registers(packed).chain(state.registers(scale));
    if sources.any(|source| state.registers(d).any(|register| register == source)) {
        // The guide forbids this for every format, but compilers emit it for FP4.
        ensure!(packed.dwords == 1, "{OVERLAP}");
        state.has_overlapping_conversion = true;
    }
    let exec = lanes::exec(state)?;
    // A scale may not be read from a lane that the patch has switched off.
    ensure!(
        exec == Exec::Unchanged || exec == Exec::Half(holder),
        "{}",
        lanes::UNKNOWN_EXEC
    );
    let unused = vop3_modifiers(&conversion.with(SCALE_SEL, 0));
    let function = Operator::Instruction(conversion.op(), unused.into());
    let halves = positions.map(|position| {
        let mut arguments = state.read(packed);
        arguments.extend(scale_byte(state, scale, holder, position));
        terms.apply(function, arguments)
    });
    for (index, register) in (0..).zip(state.registers(d)) {
        let half = |half: usize| match exec {
            Exec::Half(active) if active != half => state.get(register),
            _ => halves[half].dword(index),
        };
        state.set(register, lanes::join_halves(terms, [half(0), half(1)]));
    }
    Ok(())
}

/// What identifies a scale. One in a VGPR comes from another lane, which may be inactive.
fn scale_byte(state: &SymbolicState, scale: &Operand, holder: usize, position: u32) -> Vec<Term> {
    let byte = |dword| {
        let (origin, position) = bytes::origin(state.terms, dword, position);
        [origin, Term::Constant(position)]
    };
    let dword = match scale.value {
        Value::NULL => Term::Constant(0),
        _ => state.read_as_32_bits(scale)[0],
    };
    match state
        .registers(scale)
        .find_map(|register| register.inactive())
    {
        Some(inactive) => {
            let holder = [Term::Constant(holder as u32)];
            [&byte(dword)[..], &byte(state.get(inactive)), &holder].concat()
        }
        None => {
            let uniform = state.terms.arguments(dword, op::V_READFIRSTLANE_B32);
            byte(uniform.map_or(dword, |[uniform]| uniform)).into()
        }
    }
}
