//! The small float formats, by their values.
//!
//! The rewriter converts with integer shifts and adds. To be a second opinion, this module never
//! looks at an f32's bits: it finds a number's two neighbours in the format and compares distances.
//! All of those are binary fractions that an f64 holds exactly.

use super::Lanes;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Specials {
    None,
    /// The largest code is NaN, and there is no infinity.
    LastIsNan,
    Ieee,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Format {
    signed: bool,
    exponent_bits: u32,
    fraction_bits: u32,
    specials: Specials,
}

pub const F16: Format = Format::new(true, 5, 10, Specials::Ieee);
pub const BF16: Format = Format::new(true, 8, 7, Specials::Ieee);
pub const FP8: Format = Format::new(true, 4, 3, Specials::LastIsNan);
pub const BF8: Format = Format::new(true, 5, 2, Specials::Ieee);
pub const FP6: Format = Format::new(true, 2, 3, Specials::None);
pub const BF6: Format = Format::new(true, 3, 2, Specials::None);
pub const FP4: Format = Format::new(true, 2, 1, Specials::None);
pub const UE5M3: Format = Format::new(false, 5, 3, Specials::LastIsNan);

pub fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

/// 32 bits from `bit` on, of a lane's registers taken as one string.
pub fn bits_at(registers: &[Lanes], lane: usize, bit: usize) -> u32 {
    let dword = |index: usize| registers.get(index).map_or(0, |r| u64::from(r[lane]));
    ((dword(bit / 32) | dword(bit / 32 + 1) << 32) >> (bit % 32)) as u32
}

/// The scale in the low byte of `bits`.
pub fn e8m0(bits: u32) -> f64 {
    match bits as u8 {
        0xFF => f64::NAN,
        byte => power_of_two(i32::from(byte) - 127),
    }
}

/// The bits of the nearest f32. All NaNs become one, because their payloads are not modelled.
pub fn f32_bits(value: f64) -> u32 {
    if value.is_nan() {
        0x7FC0_0000
    } else {
        (value as f32).to_bits()
    }
}

pub fn f32_value(bits: u32) -> f64 {
    f32::from_bits(bits).into()
}

impl Format {
    const fn new(signed: bool, exponent_bits: u32, fraction_bits: u32, specials: Specials) -> Self {
        Self {
            signed,
            exponent_bits,
            fraction_bits,
            specials,
        }
    }

    /// The format that a mnemonic calls `name`, if it has 16 bits or fewer.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "f16" => F16,
            "bf16" => BF16,
            "fp8" => FP8,
            "bf8" => BF8,
            "fp6" => FP6,
            "bf6" => BF6,
            "fp4" => FP4,
            _ => return None,
        })
    }

    pub fn bits(self) -> u32 {
        u32::from(self.signed) + self.exponent_bits + self.fraction_bits
    }

    fn sign_bit(self) -> u32 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    /// The first code above the finite ones.
    fn overflow(self) -> u32 {
        match self.specials {
            Specials::None => self.sign_bit(),
            Specials::LastIsNan => self.sign_bit() - 1,
            Specials::Ieee => self.sign_bit() - (1 << self.fraction_bits),
        }
    }

    /// What a code without its sign would be worth if no code were special.
    fn magnitude(self, code: u32) -> f64 {
        let one = 1 << self.fraction_bits;
        let (exponent, fraction) = (code / one, code % one);
        let significand = if exponent == 0 {
            fraction
        } else {
            one + fraction
        };
        let bias = (1 << (self.exponent_bits - 1)) - 1;
        let scale = exponent.max(1) as i32 - bias - self.fraction_bits as i32;
        f64::from(significand) * power_of_two(scale)
    }

    /// The value of the code in the low bits of `bits`.
    pub fn value(self, bits: u32) -> f64 {
        let code = bits % self.sign_bit();
        let magnitude = if code < self.overflow() {
            self.magnitude(code)
        } else if code == self.overflow() && self.specials == Specials::Ieee {
            f64::INFINITY
        } else {
            f64::NAN
        };
        let negative = self.signed && bits & self.sign_bit() != 0;
        if negative { -magnitude } else { magnitude }
    }

    /// Rounds to nearest, ties to even. `saturate` turns overflow and infinity into the maximum.
    pub fn nearest(self, value: f64, saturate: bool) -> u32 {
        self.encode(value, saturate, |below, part| {
            part > 0.5 || part == 0.5 && below % 2 == 1
        })
    }

    /// Rounds up if `seed`, as a fraction of one step, covers what is missing to the next code.
    /// Less than half of the smallest code gives zero with any seed.
    pub fn stochastic(self, value: f64, seed: u32, saturate: bool) -> u32 {
        self.encode(value, saturate, |below, part| {
            (below > 0 || part >= 0.5) && f64::from(seed) * power_of_two(-32) >= 1. - part
        })
    }

    /// `rounds_up` gets the code below the value, and how much of the way to the next it lies.
    fn encode(self, value: f64, saturate: bool, rounds_up: impl Fn(u32, f64) -> bool) -> u32 {
        if value.is_nan() {
            return self.sign_bit() - 1;
        }
        let (mut below, mut above) = (0, self.overflow() + 1);
        while above - below > 1 {
            let middle = below.midpoint(above);
            if self.magnitude(middle) <= value.abs() {
                below = middle;
            } else {
                above = middle;
            }
        }
        let (low, high) = (self.magnitude(below), self.magnitude(above));
        let code = below + u32::from(rounds_up(below, (value.abs() - low) / (high - low)));
        let sign = u32::from(self.signed && value.is_sign_negative()) * self.sign_bit();
        sign | code.min(self.overflow() - u32::from(saturate || self.specials == Specials::None))
    }
}
