//! What the matrix rules share: the fields of an instruction, and the one form that A0 has for
//! K=128.
//!
//! A scaled instruction is a prefix of two words and a body of two. An unscaled one is a body.

use std::sync::LazyLock;

use super::RuleResult;
use crate::isa::{self, Family, Field, Instruction, Op, Value, field, op};

/// The source that a prefix does not use, and the value in it that stalls nothing.
pub const PREFIX_UNUSED_SOURCE: (Field, u32) = (field::VOP3_SRC2, FIRST_VGPR);

pub const NOT_VALID: &str = "A and B must be VGPRs, and C a VGPR or an inline constant";

/// A source field from this value on names a VGPR, and from half of it a constant.
pub const FIRST_VGPR: u32 = 256;
/// Formats of the f8f6f4 body; 2 and 3 have six bits.
const FP8: u32 = 0;
pub const BF8: u32 = 1;
pub const FP4: u32 = 4;

/// A field of a body: on its own, and behind a prefix.
type BodyField = [Field; 2];

const fn body_field(high: u8, low: u8) -> BodyField {
    [Field::bits(high, low), Field::bits(high + 64, low + 64)]
}

const D: BodyField = body_field(7, 0);
const A: BodyField = body_field(40, 32);
const B: BodyField = body_field(49, 41);
const C: BodyField = body_field(58, 50);
const MAGNITUDE_OF_C: BodyField = body_field(10, 10);
const NEGATE_C: BodyField = body_field(63, 63);
const CLAMP: BodyField = body_field(15, 15);
const A_FORMAT: BodyField = body_field(13, 11);
const B_FORMAT_HIGH: BodyField = body_field(14, 14);
const B_FORMAT_LOW: BodyField = body_field(60, 59);

/// The K=128 opcodes for 8-bit floats, with an f32 and with an f16 result, and their formats.
const K128: [(Op, Op, [u32; 2]); 4] = [
    (
        op::V_WMMA_F32_16X16X128_FP8_FP8,
        op::V_WMMA_F16_16X16X128_FP8_FP8,
        [FP8, FP8],
    ),
    (
        op::V_WMMA_F32_16X16X128_FP8_BF8,
        op::V_WMMA_F16_16X16X128_FP8_BF8,
        [FP8, BF8],
    ),
    (
        op::V_WMMA_F32_16X16X128_BF8_FP8,
        op::V_WMMA_F16_16X16X128_BF8_FP8,
        [BF8, FP8],
    ),
    (
        op::V_WMMA_F32_16X16X128_BF8_BF8,
        op::V_WMMA_F16_16X16X128_BF8_BF8,
        [BF8, BF8],
    ),
];

pub fn is_k128_f32(op: Op) -> bool {
    K128.iter().any(|form| form.0 == op)
}

pub fn is_k128_f16(op: Op) -> bool {
    K128.iter().any(|form| form.1 == op)
}

pub fn is_f8f6f4(op: Op) -> bool {
    matches!(
        op,
        op::V_WMMA_F32_16X16X128_F8F6F4
            | op::V_WMMA_SCALE_F32_16X16X128_F8F6F4
            | op::V_WMMA_SCALE16_F32_16X16X128_F8F6F4
    )
}

pub fn is_m32_fp4(op: Op) -> bool {
    matches!(
        op,
        op::V_WMMA_F32_32X16X128_F4
            | op::V_WMMA_SCALE_F32_32X16X128_F4
            | op::V_WMMA_SCALE16_F32_32X16X128_F4
    )
}

fn is_k64_from_8_bit_floats(op: Op) -> bool {
    matches!(
        op,
        op::V_WMMA_F32_16X16X64_FP8_FP8
            | op::V_WMMA_F32_16X16X64_FP8_BF8
            | op::V_WMMA_F32_16X16X64_BF8_FP8
            | op::V_WMMA_F32_16X16X64_BF8_BF8
            | op::V_WMMA_F16_16X16X64_FP8_FP8
            | op::V_WMMA_F16_16X16X64_FP8_BF8
            | op::V_WMMA_F16_16X16X64_BF8_FP8
            | op::V_WMMA_F16_16X16X64_BF8_BF8
    )
}

/// Dense, with 8-, 6- or 4-bit floating-point inputs.
pub fn is_low_precision(op: Op) -> bool {
    op.is_matrix()
        && (is_f8f6f4(op)
            || is_k64_from_8_bit_floats(op)
            || is_k128_f32(op)
            || is_k128_f16(op)
            || is_m32_fp4(op))
}

/// The prefix whose two scales are 1.0, which is what the constant 0 means there.
pub fn neutral_prefix() -> [u32; 2] {
    static WORDS: LazyLock<[u32; 2]> = LazyLock::new(|| {
        let prefix = isa::encode(op::V_WMMA_LD_SCALE_PAIRED_B32, &[Value::int(0); 2]);
        let (unused, value) = PREFIX_UNUSED_SOURCE;
        let prefix = prefix.expect("scales can be constants").with(unused, value);
        [prefix.words()[0], prefix.words()[1]]
    });
    *WORDS
}

/// An f8f6f4 body with all of its modifiers at 0.
static PLAIN_BODY: LazyLock<Instruction> = LazyLock::new(|| {
    let body = isa::encode(op::V_WMMA_F32_16X16X128_F8F6F4, &[Value::Vector(0); 4]);
    body.expect("v0 can start each operand")
});

/// The fields of a body.
#[derive(Clone, Copy)]
pub struct MatrixBody {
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

impl MatrixBody {
    pub fn of(instruction: &Instruction) -> Self {
        let is_scaled = instruction.family() == Family::Vop3px2;
        let get = |field: BodyField| instruction.get(field[usize::from(is_scaled)]);
        Self {
            d: get(D),
            a: get(A),
            b: get(B),
            c: get(C),
            takes_magnitude_of_c: get(MAGNITUDE_OF_C) != 0,
            negates_c: get(NEGATE_C) != 0,
            clamps: get(CLAMP) != 0,
            formats: [get(A_FORMAT), get(B_FORMAT_HIGH) << 2 | get(B_FORMAT_LOW)],
        }
    }

    /// The body of a K=128 FP8 or BF8 instruction, whose opcode gives the formats.
    pub fn of_k128(instruction: &Instruction) -> RuleResult<Self> {
        let op = instruction.op();
        let form = K128.iter().find(|form| form.0 == op || form.1 == op);
        Self::of(instruction).with_formats(form.expect("it is a K=128 opcode").2)
    }

    pub fn with_formats(self, formats: [u32; 2]) -> RuleResult<Self> {
        if self.a < FIRST_VGPR || self.b < FIRST_VGPR || !matches!(self.c, 128..=248 | FIRST_VGPR..)
        {
            return Err(NOT_VALID);
        }
        Ok(Self { formats, ..self })
    }

    /// As a scaled f8f6f4 instruction. The reuse hints of other bodies are not carried over.
    pub fn scaled(&self, prefix: [u32; 2]) -> RuleResult<Instruction> {
        let [a_format, b_format] = self.formats;
        let fields = [
            (D, self.d),
            (A, self.a),
            (B, self.b),
            (C, self.c),
            (MAGNITUDE_OF_C, self.takes_magnitude_of_c.into()),
            (NEGATE_C, self.negates_c.into()),
            (A_FORMAT, a_format),
            (B_FORMAT_HIGH, b_format >> 2),
            (B_FORMAT_LOW, b_format),
        ];
        let set =
            |body: Instruction, ([field, _], value): (BodyField, u32)| body.with(field, value);
        let body = fields.into_iter().fold(*PLAIN_BODY, set);
        join(prefix, body.words())
    }
}

pub fn join(prefix: [u32; 2], body: &[u32]) -> RuleResult<Instruction> {
    let pair = Instruction::from_words(&[prefix[0], prefix[1], body[0], body[1]]);
    pair.filter(|pair| pair.family() == Family::Vop3px2)
        .ok_or("it has no scaled form")
}
