//! The types of operands, and what their bits are worth.

use super::float::{self, f32_bits, f32_value};

/// `B` stands for both plain bits and unsigned integers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    I8,
    B16,
    I16,
    B24,
    I24,
    B32,
    I32,
    B64,
    I64,
    F16,
    Bf16,
    F32,
    F64,
}

use Type::{B16, B24, B32, B64, Bf16, F16, F32, F64, I8, I16, I24, I32, I64};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    Up,
    Down,
    TowardsZero,
}

/// A MODE that rounds to nearest, keeps all denormals and lets f16 overflow.
pub const IEEE_MODE: u32 = 0xF0;

pub fn saturates_f16(mode: u32) -> bool {
    mode >> 23 & 1 == 1
}

impl Type {
    /// By a word of a mnemonic.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "i8" => I8,
            "b16" | "u16" => B16,
            "i16" => I16,
            "u24" => B24,
            "i24" => I24,
            "b32" | "u32" => B32,
            "i32" => I32,
            "b64" | "u64" => B64,
            "i64" => I64,
            "f16" => F16,
            "bf16" => Bf16,
            "f32" => F32,
            "f64" => F64,
            _ => return None,
        })
    }

    pub fn bits(self) -> u32 {
        match self {
            I8 => 8,
            B16 | I16 | F16 | Bf16 => 16,
            B24 | I24 => 24,
            B32 | I32 | F32 => 32,
            B64 | I64 | F64 => 64,
        }
    }

    pub fn is_wide(self) -> bool {
        self.bits() == 64
    }

    pub fn is_half(self) -> bool {
        self.bits() == 16
    }

    pub fn is_float(self) -> bool {
        matches!(self, F16 | Bf16 | F32 | F64)
    }

    pub fn sign_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }

    /// The integer in the low bits.
    pub fn integer(self, bits: u64) -> i128 {
        let unused = 64 - self.bits();
        match self {
            I8 | I16 | I24 | I32 | I64 => ((bits << unused) as i64 >> unused) as i128,
            _ => (bits << unused >> unused) as i128,
        }
    }

    /// The nearest integer that the type can hold.
    pub fn saturate(self, value: i128) -> i128 {
        let least = self.integer(self.sign_bit()).min(0);
        value.clamp(least, least + (1 << self.bits()) - 1)
    }

    pub fn fraction_bits(self) -> u32 {
        match self {
            F16 => 10,
            Bf16 => 7,
            F32 => 23,
            _ => 52,
        }
    }

    pub fn is_denormal_or_zero(self, bits: u64) -> bool {
        (bits % self.sign_bit()) >> self.fraction_bits() == 0
    }

    /// `keeps` holds MODE's bit for f32 denormals, and two bits higher that for f16 and f64.
    fn flushed(self, bits: u64, keeps: u32) -> u64 {
        let keeps = if self == F32 { keeps } else { keeps >> 2 };
        if keeps & 1 == 0 && self != Bf16 && self.is_denormal_or_zero(bits) {
            bits & self.sign_bit()
        } else {
            bits
        }
    }

    /// What the low bits are worth as an input.
    pub fn real(self, bits: u64, mode: u32) -> f64 {
        if !self.is_float() {
            return self.integer(bits) as f64;
        }
        let bits = self.flushed(bits, mode >> 4);
        match self {
            F16 => float::F16.value(bits as u32),
            Bf16 => float::BF16.value(bits as u32),
            F32 => f32_value(bits as u32),
            _ => f64::from_bits(bits),
        }
    }

    pub fn rounding(self, mode: u32) -> Rounding {
        let field = match self {
            F32 => mode,
            F16 | F64 => mode >> 2,
            _ => 0,
        };
        [
            Rounding::Nearest,
            Rounding::Up,
            Rounding::Down,
            Rounding::TowardsZero,
        ][field as usize % 4]
    }

    /// The bits of a result: a float rounds as MODE says, and an integer truncates and saturates.
    pub fn rounded(self, value: f64, mode: u32) -> u64 {
        // Unlike a matrix instruction, arithmetic keeps true infinities under FP16_OVFL.
        let saturates = saturates_f16(mode) && value.is_finite();
        let nearest = match self {
            F16 => float::F16.nearest(value, saturates).into(),
            Bf16 => float::BF16.nearest(value, saturates).into(),
            F32 => f32_bits(value).into(),
            F64 => value.to_bits(),
            _ => return self.saturate(value as i128) as u64,
        };
        let rounds_outwards = match self.rounding(mode) {
            Rounding::Nearest => return self.flushed(nearest, mode >> 5),
            Rounding::Up => value > 0.,
            Rounding::Down => value < 0.,
            Rounding::TowardsZero => false,
        };
        // The neighbours of a float have the neighbouring codes.
        let magnitude = |bits| self.real(bits, IEEE_MODE).abs();
        let bits = match rounds_outwards {
            true if magnitude(nearest) < value.abs() => {
                let is_capped = saturates && self == F16 && magnitude(nearest + 1).is_infinite();
                nearest + u64::from(!is_capped)
            }
            false if magnitude(nearest) > value.abs() => nearest - 1,
            _ => nearest,
        };
        self.flushed(bits, mode >> 5)
    }
}
