//! What the matrix rules share: the fields of an instruction, and the one form that A0 has for
//! K=128.
//!
//! A scaled instruction is a prefix of two words and a body of two. An unscaled one is a body.

use super::Outcome;
use crate::isa::{Family, Field, Instruction, Op};

pub const F8F6F4: u16 = 0x33;
pub const M32_FP4: u16 = 0x88;
pub const K128_F32: std::ops::RangeInclusive<u16> = 0x80..=0x83;
pub const K128_F16: std::ops::RangeInclusive<u16> = 0x84..=0x87;

/// The prefix whose two scales are 1.0.
pub const NEUTRAL_PREFIX: [u32; 2] = [0xCC35_0000, 0x0401_0080];
/// The source that a prefix does not use, and the value in it that stalls nothing.
pub const PREFIX_UNUSED_SOURCE: (Field, u32) = (Field::bits(58, 50), 0x100);

/// A source field from this value on names a VGPR, and from half of it a constant.
pub const FIRST_VGPR: u32 = 256;
/// Formats of the f8f6f4 body; FP8 is 0, and 2 and 3 have six bits.
pub const BF8: u32 = 1;
pub const FP4: u32 = 4;

/// Whether an opcode is a matrix instruction, scaled or not, whose body has one of these codes.
pub fn has_body(op: Op, codes: std::ops::RangeInclusive<u16>) -> bool {
    op.is_matrix() && codes.contains(&op.code())
}

/// Dense, with 8-, 6- or 4-bit floating-point inputs.
pub fn is_low_precision(op: Op) -> bool {
    op.is_matrix() && matches!(op.code(), F8F6F4 | 0x46..=0x49 | 0x6A..=0x71 | 0x80..=M32_FP4)
}

/// The fields of a body.
#[derive(Clone, Copy)]
pub struct Body {
    pub d: u32,
    pub a: u32,
    pub b: u32,
    pub c: u32,
    takes_magnitude_of_c: bool,
    negates_c: bool,
    pub clamps: bool,
    /// Of A and B. Only the f8f6f4 body has them.
    pub formats: [u32; 2],
}

impl Body {
    pub fn of(instruction: &Instruction) -> Self {
        let start = 2 * usize::from(instruction.family() == Family::Vop3px2);
        let [low, high] = [0, 1].map(|index| instruction.words()[start + index]);
        Self {
            d: low & 0xff,
            a: high & 0x1ff,
            b: high >> 9 & 0x1ff,
            c: high >> 18 & 0x1ff,
            takes_magnitude_of_c: low >> 10 & 1 != 0,
            negates_c: high >> 31 != 0,
            clamps: low >> 15 & 1 != 0,
            formats: [low >> 11 & 7, (low >> 14 & 1) << 2 | high >> 27 & 3],
        }
    }

    /// The body of a K=128 FP8 or BF8 instruction, whose opcode gives the formats.
    pub fn of_k128(instruction: &Instruction) -> Outcome<Self> {
        let code = u32::from(instruction.op().code());
        Self::of(instruction).with_formats([code >> 1 & 1, code & 1])
    }

    pub fn with_formats(self, formats: [u32; 2]) -> Outcome<Self> {
        if self.a < FIRST_VGPR || self.b < FIRST_VGPR || !matches!(self.c, 128..=248 | FIRST_VGPR..)
        {
            return Err("A and B must be VGPRs, and C a VGPR or an inline constant");
        }
        Ok(Self { formats, ..self })
    }

    /// As a scaled f8f6f4 instruction. The reuse hints of other bodies are not carried over.
    pub fn scaled(&self, prefix: [u32; 2]) -> Outcome<Instruction> {
        let [a_format, b_format] = self.formats;
        let low = 0xCC00_0000
            | u32::from(F8F6F4) << 16
            | (b_format >> 2) << 14
            | a_format << 11
            | u32::from(self.takes_magnitude_of_c) << 10
            | self.d;
        let high = u32::from(self.negates_c) << 31
            | (b_format & 3) << 27
            | self.c << 18
            | self.b << 9
            | self.a;
        join(prefix, &[low, high])
    }
}

pub fn join(prefix: [u32; 2], body: &[u32]) -> Outcome<Instruction> {
    let pair = Instruction::from_words(&[prefix[0], prefix[1], body[0], body[1]]);
    (pair.filter(|pair| pair.family() == Family::Vop3px2)).ok_or("it has no scaled form")
}
