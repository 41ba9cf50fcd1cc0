//! The terms that stand for computations which no single instruction of A0 does.
//!
//! A patch must build the very same term. The tests beside this file prove that each term has the
//! right value for every input, by evaluating it over ranges.

#[cfg(test)]
mod ranges;
#[cfg(test)]
mod tests;

use super::terms::Term::Constant;
use super::terms::{Register, Term, Terms};
use crate::isa::op;

/// Operands of `s_getreg_b32`: MODE.FP16_OVFL, and the cluster id, which is 0 outside a cluster.
const FP16_OVFL: u128 = 0x05C1;
const CLUSTER_ID: u128 = 0x199C;
const M0: Term = Term::Initial(Register::Scalar(125));
const NEGATE_SECOND_SOURCE: u128 = 1 << 62;

const F32_INFINITY: u32 = f32::INFINITY.to_bits();
const UE5M3_NAN_AS_F32: u32 = 0x7FA3_D000;
/// How much more an f32 exponent is biased than one of five bits.
const REBIAS: u32 = 127 - 15;

/// (M0 + 4 × lane) mod 2^20.
pub fn lane_address(terms: &Terms) -> Term {
    let lane = terms.of(op::V_MBCNT_LO_U32_B32, [Constant(!0), Constant(0)]);
    let address = terms.of(op::V_LSHL_ADD_U32, [lane, Constant(2), M0]);
    terms.of(op::V_AND_B32_E64, [address, Constant(0xF_FFFF)])
}

/// The first dword of a tensor's group 1, with 0 in its low half.
pub fn without_mask(terms: &Terms, dword: Term) -> Term {
    terms.of(op::S_PACK_HH_B32_B16, [Constant(0), dword])
}

pub fn without_mask_outside_clusters(terms: &Terms, dword: Term) -> Term {
    let id = terms.modified(op::S_GETREG_B32, CLUSTER_ID, []);
    let is_outside = terms.of(op::S_CMP_EQ_U32, [id, Constant(0)]);
    let choices = [without_mask(terms, dword), dword, is_outside];
    terms.of(op::S_CSELECT_B32, choices)
}

/// The value of one byte of `packed`.
pub fn f32_from_ue5m3(terms: &Terms, packed: Term, byte: u32) -> Term {
    let code = terms.bits(packed, 8 * byte, 8);
    let (value, is_nan) = UE5M3.decode(terms, code);
    terms.select(is_nan, Constant(UE5M3_NAN_AS_F32), value)
}

/// `old`, with the nearest codes for two values in one of its halves.
pub fn ue5m3_pair(terms: &Terms, old: Term, values: [Term; 2], half: u32) -> Term {
    let [low, high] = values.map(|value| UE5M3.encode(terms, value, None));
    let low = terms.of(op::V_AND_B32_E64, [low, Constant(0xFF)]);
    let pair = terms.of(op::V_LSHL_OR_B32, [high, Constant(8), low]);
    terms.insert(old, pair, 0xFFFF, 16 * half)
}

/// `old`, with one byte set to the code for a value that a seed rounds.
pub fn stochastic_ue5m3(terms: &Terms, old: Term, value: Term, seed: Term, byte: u32) -> Term {
    terms.insert(old, UE5M3.encode(terms, value, Some(seed)), 0xFF, 8 * byte)
}

/// How to convert between f16 and f32.
#[derive(Clone, Copy)]
pub enum Conversions {
    /// By conversion instructions, which run with these denormal bits in MODE.
    Float(u8),
    Integer,
}

/// The low and the high half of `packed`, as f32.
pub fn widen_f16_pair(terms: &Terms, conversions: Conversions, packed: Term) -> [Term; 2] {
    if let Conversions::Float(denormals) = conversions {
        let halves = [packed, terms.shift_right(packed, Constant(16))];
        return halves
            .map(|half| terms.of(op::V_CVT_F32_F16_E64, [half, Constant(denormals.into())]));
    }
    [0, 16].map(|low| {
        let (value, is_special) = F16.decode(terms, terms.bits(packed, low, 15));
        let magnitude = terms.of(
            op::V_AND_OR_B32,
            [is_special, Constant(F32_INFINITY), value],
        );
        let sign = terms.of(op::V_LSHLREV_B32_E64, [Constant(16 - low), packed]);
        terms.select(Constant(!0 >> 1), magnitude, sign)
    })
}

/// Two values as f16, rounded to nearest even. With FP16_OVFL, infinities saturate too.
pub fn narrow_to_f16_pair(terms: &Terms, conversions: Conversions, values: [Term; 2]) -> Term {
    if let Conversions::Float(denormals) = conversions {
        let limit = f16_limit(terms);
        let [low, high] = values.map(|value| {
            let below = terms.of(op::V_MINIMUM_F32, [value, limit]);
            terms.modified(op::V_MAXIMUM_F32, NEGATE_SECOND_SOURCE, [below, limit])
        });
        return terms.of(
            op::V_CVT_PK_F16_F32,
            [low, high, Constant(denormals.into())],
        );
    }
    let [low, high] = values.map(|value| {
        let sign = terms.shift_right(value, Constant(16));
        terms.select(Constant(0x7FFF), F16.encode(terms, value, None), sign)
    });
    terms.of(op::V_LSHL_OR_B32, [high, Constant(16), low])
}

/// 65504 with FP16_OVFL, and else infinity.
fn f16_limit(terms: &Terms) -> Term {
    let difference = Constant(65504f32.to_bits().wrapping_sub(F32_INFINITY));
    let lowered = terms.of(op::V_MUL_LO_U32, [saturates(terms), difference]);
    terms.sum(lowered, Constant(F32_INFINITY))
}

fn saturates(terms: &Terms) -> Term {
    terms.modified(op::S_GETREG_B32, FP16_OVFL, [])
}

/// Unsigned, with five bits of exponent.
#[derive(Clone, Copy)]
struct SmallFloat {
    fraction: u32,
    first_special: u32,
}

const UE5M3: SmallFloat = SmallFloat {
    fraction: 3,
    first_special: 0xFF,
};
const F16: SmallFloat = SmallFloat {
    fraction: 10,
    first_special: 0x7C00,
};

impl SmallFloat {
    /// The f32 bits of a finite code, and all ones if the code is not finite.
    fn decode(self, terms: &Terms, code: Term) -> (Term, Term) {
        let (widening, bias) = (23 - self.fraction, REBIAS << 23);
        let normal = terms.of(
            op::V_LSHL_ADD_U32,
            [code, Constant(widening), Constant(bias)],
        );
        let integer = terms.of(op::V_CVT_F32_U32_E64, [code]);
        let scaled = terms.difference(integer, Constant((14 + self.fraction) << 23));
        let subnormal = terms.of(op::V_MAX_I32_E64, [scaled, Constant(0)]);
        let is_subnormal = terms.is_less(code, Constant(1 << self.fraction));
        let largest = Constant(((self.first_special - 1) << widening) + bias);
        (
            terms.select(is_subnormal, subnormal, normal),
            terms.is_less(largest, normal),
        )
    }

    /// The code for the magnitude of an f32, or all ones for NaN.
    fn encode(self, terms: &Terms, value: Term, seed: Option<Term>) -> Term {
        let (lowest, normal) = (REBIAS - self.fraction, REBIAS + 1);
        let magnitude = terms.bits(value, 0, 31);
        let exponent = terms.shift_right(magnitude, Constant(23));
        let exponent = terms.of(op::V_MAX_U32_E64, [exponent, Constant(lowest)]);
        let exponent = terms.of(op::V_MIN_U32_E64, [exponent, Constant(normal)]);
        let excess = terms.of(
            op::V_LSHL_ADD_U32,
            [exponent, Constant(23), Constant(!0 << 23)],
        );
        let exact = terms.difference(magnitude, excess);
        let dropped = terms.difference(Constant(normal + 23 - self.fraction), exponent);

        let is_odd = || terms.of(op::V_BFE_U32, [exact, dropped, Constant(1)]);
        let (start, noise) = match seed {
            Some(seed) => (exact, seed),
            None => (terms.sum(exact, is_odd()), Constant(!0 >> 1)),
        };
        let noise = terms.shift_right(noise, terms.difference(Constant(32), dropped));
        let rounded = terms.shift_right(terms.sum(start, noise), dropped);

        let limit = terms.difference(Constant(self.first_special), saturates(terms));
        let limited = terms.of(op::V_MIN_U32_E64, [rounded, limit]);
        let is_tiny = terms.is_less(magnitude, Constant(lowest << 23));
        let is_nan = terms.is_less(Constant(F32_INFINITY), magnitude);
        let code = terms.select(is_tiny, Constant(0), limited);
        terms.of(op::V_OR_B32_E64, [code, is_nan])
    }
}

impl Terms {
    fn sum(&self, a: Term, b: Term) -> Term {
        self.of(op::V_ADD_NC_U32_E64, [a, b])
    }

    fn difference(&self, a: Term, b: Term) -> Term {
        self.of(op::V_SUB_NC_U32_E64, [a, b])
    }

    fn shift_right(&self, value: Term, count: Term) -> Term {
        self.of(op::V_LSHRREV_B32_E64, [count, value])
    }

    fn bits(&self, value: Term, low: u32, count: u32) -> Term {
        self.of(op::V_BFE_U32, [value, Constant(low), Constant(count)])
    }

    /// All ones or 0, for two numbers below 2^31.
    fn is_less(&self, a: Term, b: Term) -> Term {
        self.of(op::V_ASHRREV_I32_E64, [Constant(31), self.difference(a, b)])
    }

    /// Each bit from `set` where the mask has a one, and else from `clear`.
    fn select(&self, mask: Term, set: Term, clear: Term) -> Term {
        self.of(op::V_BFI_B32, [mask, set, clear])
    }

    /// `old`, with the bits of `new` that a mask picks, both shifted left.
    fn insert(&self, old: Term, new: Term, mask: u32, shift: u32) -> Term {
        let shifted = match shift {
            0 => new,
            _ => self.of(op::V_LSHLREV_B32_E64, [Constant(shift), new]),
        };
        self.select(Constant(mask << shift), shifted, old)
    }
}
