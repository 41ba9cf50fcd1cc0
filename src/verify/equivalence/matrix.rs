//! Matrix products with K=128, each as the scaled f8f6f4 instructions of 16 rows that it equals.

use std::ops::Range;

use super::state::{SymbolicState, inline_float};
use super::templates::{self, Conversions};
use super::terms::{Operator, Term};
use super::{Check, ensure};
use crate::isa::{Family, Field, Instruction, Operand, Operands, Value, op};
use crate::program::constant;

const F8F6F4: u16 = 0x33;
const M32_FP4: u16 = 0x88;
pub const K128_F16: Range<u16> = 0x84..M32_FP4;
const FP4: u64 = 4;
/// The VGPRs of an f32 result with 16 rows.
const TILE: usize = 8;

/// Bits of a body: the modifiers of C, and all modifiers and formats of an f8f6f4 body.
const C_MODIFIERS: u64 = 1 << 63 | 1 << 10;
const BODY_MODIFIERS: u64 = !0 << 59 | 0xFF00;
/// Bits of a prefix: all that says how to read the scales, and which lanes hold those of A.
const SCALE_MODIFIERS: u64 = !0 << 59 | 0x9F00;
const UPPER_A_SCALES: u64 = 1 << 11;
/// Bits that no prefix uses, for the operands of the scales: which are VGPRs, and how wide they are.
const VECTOR_SCALES: [u64; 2] = [1, 2];
const WIDE_SCALES: u64 = 4;
/// A scale of inline 0 stands for 1.0, unlike a register that holds 0.
const NEUTRAL_SCALE: Term = Term::Selector(128, 0);
const REUSE_HINTS: Field = Field::bits(14, 13);

pub struct MatrixProduct {
    operands: Operands,
    code: u16,
    /// The body and the prefix, as a scaled f8f6f4 instruction would encode them.
    body: u64,
    prefix: Option<u64>,
}

impl MatrixProduct {
    /// The f8f6f4 form, scaled or not.
    pub fn general(instruction: &Instruction) -> Option<Self> {
        (instruction.op().code() == F8F6F4).then(|| Self::of(instruction))?
    }

    pub fn of(instruction: &Instruction) -> Option<Self> {
        let code = instruction
            .op()
            .is_matrix()
            .then(|| instruction.op().code())?;
        let pairs = instruction.words().as_chunks().0.iter();
        let mut parts = pairs.map(|&[low, high]| u64::from(high) << 32 | u64::from(low));
        let body = parts.next_back()?;
        let with_formats =
            |a: u64, b: u64| body & C_MODIFIERS | a << 11 | (b & 3) << 59 | (b >> 2) << 14;
        let body = match code {
            F8F6F4 => body & BODY_MODIFIERS,
            // The low bits of these opcodes say which of A and B are BF8 and not FP8.
            0x80..M32_FP4 => with_formats((code >> 1 & 1).into(), (code & 1).into()),
            M32_FP4 => with_formats(FP4, FP4),
            _ => return None,
        };
        Some(Self {
            operands: instruction.operands(),
            code,
            body,
            prefix: parts.next().map(|prefix| prefix & SCALE_MODIFIERS),
        })
    }

    pub fn has_f16_result(&self) -> bool {
        K128_F16.contains(&self.code)
    }

    pub fn execute(&self, state: &mut SymbolicState) -> Check {
        let (d, c) = (&self.operands[0], &self.operands[3]);
        let bits = inline_float(c.value).map(f32::to_bits);
        let sums = match bits.or(constant(c.value).map(|number| number as u32)) {
            Some(bits) => vec![Term::Constant(bits); d.dwords.into()],
            None => vectors(state, c)?,
        };
        let results = self.multiply(state, &sums)?;
        state.write(d, results);
        Ok(())
    }

    /// An f16 result is the f32 one, rounded once.
    pub fn execute_through_f32(
        &self,
        state: &mut SymbolicState,
        conversions: Conversions,
    ) -> Check {
        let (terms, c) = (state.terms, &self.operands[3]);
        let sums = match widened_constant(c.value) {
            Some(bits) => vec![Term::Constant(bits); TILE],
            None => vectors(state, c)?
                .into_iter()
                .flat_map(|packed| templates::widen_f16_pair(terms, conversions, packed))
                .collect(),
        };
        let results = self.multiply(state, &sums)?;
        let pairs = results.as_chunks().0.iter();
        let narrow = |&pair| templates::narrow_to_f16_pair(terms, conversions, pair);
        state.write(&self.operands[0], pairs.map(narrow));
        Ok(())
    }

    /// Adds A times B to some f32 sums.
    fn multiply(&self, state: &SymbolicState, sums: &[Term]) -> Check<Vec<Term>> {
        let a = vectors(state, &self.operands[1])?;
        let mut shared = vectors(state, &self.operands[2])?;
        let mut prefix = self.prefix.unwrap_or(0);
        for (index, vector_bit) in (4..).zip(VECTOR_SCALES) {
            let Some(scale) = self.prefix.map(|_| &self.operands[index]) else {
                shared.push(NEUTRAL_SCALE);
                continue;
            };
            match scale.value {
                Value::Inline(selector) => shared.push(Term::Selector(selector, 0)),
                _ => shared.extend(state.read(scale)),
            }
            prefix |= u64::from(matches!(scale.value, Value::Vector(_))) * vector_bit;
            prefix |= u64::from(scale.dwords == 2) * WIDE_SCALES;
        }
        let tiles = sums.len() / TILE;
        let mut results = Vec::new();
        for (index, (a, sums)) in a.chunks(a.len() / tiles).zip(sums.chunks(TILE)).enumerate() {
            if self.code == M32_FP4 {
                prefix = prefix & !UPPER_A_SCALES | (index as u64 * UPPER_A_SCALES);
            }
            let function = Operator::Product(u128::from(self.body) << 64 | u128::from(prefix));
            let product = state.terms.apply(function, [a, sums, &shared].concat());
            results.extend(product.dwords().take(TILE));
        }
        Ok(results)
    }
}

/// The f32 bits of an inline constant that is read as an f16. An integer gives the bits of the f16.
fn widened_constant(value: Value) -> Option<u32> {
    const DROPPED_BITS: u32 = 13;
    match (inline_float(value), value) {
        // Only 1/(2 pi) has more bits than an f16, and it rounds up.
        (Some(float), _) => Some(float.to_bits().next_multiple_of(1 << DROPPED_BITS)),
        (_, Value::Inline(_)) => constant(value).map(|code| match code {
            0.. => (code as f32 / 2f32.powi(24)).to_bits(),
            _ => (code as u32) << DROPPED_BITS,
        }),
        _ => None,
    }
}

fn vectors(state: &SymbolicState, operand: &Operand) -> Check<Vec<Term>> {
    ensure!(
        matches!(operand.value, Value::Vector(_)),
        "a matrix operand is of a kind that the proof does not know"
    );
    Ok(state.read(operand))
}

/// Whether an f8f6f4 instruction has the formats, scales and operands of a product of 16 rows with
/// an f32 result. Then the terms are equal in any bank mode, and need not be built.
pub fn is_same_product(original: &Instruction, new: &Instruction) -> bool {
    let (Some(old), Some(general)) = (MatrixProduct::of(original), MatrixProduct::general(new))
    else {
        return false;
    };
    // Scales that are left out are inline 0.
    let places = |product: &MatrixProduct| {
        let mut places = [(Value::int(0), 1, None); 6];
        for (slot, operand) in places.iter_mut().zip(product.operands.explicit()) {
            *slot = (operand.value, operand.dwords, operand.bank);
        }
        places
    };
    old.code < K128_F16.start
        && (old.body, old.prefix.unwrap_or(0)) == (general.body, general.prefix.unwrap_or(0))
        && places(&old) == places(&general)
        && !adds_reuse_hint(original, new)
}

/// Whether an instruction of a patch promises a reuse of A or B that the original did not.
pub fn adds_reuse_hint(original: &Instruction, new: &Instruction) -> bool {
    let hints = new.get(REUSE_HINTS);
    let has_hints = new.family() == Family::Vop3px2
        || (new.op().is_matrix() && new.op() != op::V_WMMA_F32_16X16X128_F8F6F4);
    has_hints && hints != 0 && (new.op(), hints) != (original.op(), original.get(REUSE_HINTS))
}
