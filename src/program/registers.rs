//! Sets of registers.

use std::ops::Range;

use super::banks::{physical, with_bank};
use crate::isa::{Instruction, Operand, Value};

/// Every wave owns s0 to s105.
pub const SGPRS: u8 = 106;
pub const VGPRS: u16 = 1024;
pub const VGPR_GRANULE: u16 = crate::elf::VGPR_GRANULE as u16;

/// A write to these delays a later read of the flat-scratch base, which would need a wait.
const FLAT_SCRATCH_SGPRS: Range<u8> = 102..104;

/// Scalar registers by selector, VGPRs by physical number, and SCC.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Registers {
    /// SCC takes the bit of null, which is no register.
    scalars: u128,
    vectors: [u64; VGPRS as usize / 64],
}

const SCC: u128 = 1 << 124;

/// A range of VGPRs as groups of 64, each with its bits.
fn vector_bits(range: Range<u16>) -> impl Iterator<Item = (usize, u64)> {
    let (mut next, end) = (range.start, range.end.min(VGPRS));
    std::iter::from_fn(move || {
        let first = (next < end).then_some(next)?;
        let count = (end - first).min(64 - first % 64);
        next += count;
        Some((
            usize::from(first / 64),
            u64::MAX >> (64 - count) << (first % 64),
        ))
    })
}

impl Registers {
    pub const ALL: Self = Self {
        scalars: !0,
        vectors: [!0; _],
    };

    /// The registers of an instruction's operands that `pick` accepts.
    pub fn of(instruction: &Instruction, mode: Option<u8>, pick: fn(&Operand) -> bool) -> Self {
        let mut registers = Self::default();
        for operand in instruction.operands().iter().filter(|o| pick(o)) {
            registers.add_operand(operand, mode);
        }
        registers
    }

    /// Adds an operand's registers; in an unknown mode, those of every bank.
    pub fn add_operand(&mut self, operand: &Operand, mode: Option<u8>) {
        match (operand.value, mode, operand.bank) {
            (Value::NULL, ..) => {}
            (Value::Scc, ..) => self.scalars |= SCC,
            (Value::Scalar(first), ..) => self.add_scalars(first..first + operand.dwords),
            (_, None, Some(field)) => {
                (0..4).for_each(|bank| self.add_operand(operand, Some(with_bank(0, field, bank))));
            }
            _ => self.add_vectors(physical(operand, mode.unwrap_or(0)).unwrap_or(0..0)),
        }
    }

    pub fn add_scalars(&mut self, range: Range<u8>) {
        for selector in range.filter(|&selector| selector < 128) {
            self.scalars |= (1 << selector) & !SCC;
        }
    }

    pub fn add_vectors(&mut self, range: Range<u16>) {
        vector_bits(range).for_each(|(group, bits)| self.vectors[group] |= bits);
    }

    /// Whether an operand names one of the set's VGPRs; in an unknown mode, in any bank.
    pub fn has_vector_of(&self, operand: &Operand, mode: Option<u8>) -> bool {
        match (mode, operand.bank) {
            (None, Some(field)) => {
                (0..4).any(|bank| self.has_vector_of(operand, Some(with_bank(0, field, bank))))
            }
            _ => physical(operand, mode.unwrap_or(0)).is_some_and(|range| {
                vector_bits(range).any(|(group, bits)| self.vectors[group] & bits != 0)
            }),
        }
    }

    /// The scalar registers, as bits by selector.
    pub fn scalars(&self) -> u128 {
        self.scalars & !SCC
    }

    pub fn of_scalars(scalars: u128) -> Self {
        Self {
            scalars: scalars & !SCC,
            ..Self::default()
        }
    }

    pub fn add_scc(&mut self) {
        self.scalars |= SCC;
    }

    pub fn has_scc(&self) -> bool {
        self.scalars & SCC != 0
    }

    pub fn has_scalar(&self, selector: u8) -> bool {
        self.scalars >> selector & 1 != 0
    }

    pub fn has_vector(&self, number: u16) -> bool {
        self.vectors[usize::from(number / 64)] >> (number % 64) & 1 != 0
    }

    /// The lowest of s0 to s105, from `first` on, that starts `count` aligned ones outside the set.
    pub fn free_sgprs(&self, count: u8, first: u8) -> Option<u8> {
        (first.next_multiple_of(count)..SGPRS)
            .step_by(count.into())
            .find(|&first| {
                !FLAT_SCRATCH_SGPRS.contains(&first)
                    && (first..first + count).all(|selector| !self.has_scalar(selector))
            })
    }

    /// One more than the highest of s0 to s105 in the set.
    pub fn sgpr_count(&self) -> u8 {
        (u128::BITS - (self.scalars & ((1 << SGPRS) - 1)).leading_zeros()) as u8
    }

    /// One more than the highest VGPR in the set.
    pub fn vgpr_count(&self) -> u16 {
        let last = self.vectors.iter().rposition(|&group| group != 0);
        last.map_or(0, |last| {
            64 * (last as u16 + 1) - self.vectors[last].leading_zeros() as u16
        })
    }

    pub const fn only_vectors(self) -> Self {
        Self { scalars: 0, ..self }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn meets(&self, other: &Self) -> bool {
        !self.common(other).is_empty()
    }

    pub fn common(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a & b)
    }

    pub fn with(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a | b)
    }

    pub fn without(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a & !b)
    }

    fn combine(&self, other: &Self, bits: impl Fn(u128, u128) -> u128) -> Self {
        let vector = |i: usize| bits(self.vectors[i].into(), other.vectors[i].into()) as u64;
        Self {
            scalars: bits(self.scalars, other.scalars),
            vectors: std::array::from_fn(vector),
        }
    }
}
