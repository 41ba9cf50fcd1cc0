//! Conversions between f32 and the formats with five exponent bits and a bias of 15, in integer
//! instructions. They need no VCC or SCC, and do not depend on the rounding or denormal modes.

use super::site::{Arg, encode, hwreg};
use super::{RuleResult, Site};
use crate::isa::{Value, field, op};

const HW_REG_WAVE_MODE: u32 = 1;
const FP16_OVFL: u32 = hwreg(HW_REG_WAVE_MODE, 23, 1);

const FRACTION_BITS: u32 = 23;
pub const INFINITY: u32 = 0x7F80_0000;
/// The f32 exponent of the smallest normal value.
const NORMAL_EXPONENT: u32 = 113;

/// A format, less any sign bit.
#[derive(Clone, Copy)]
pub struct FloatFormat {
    fraction_bits: u32,
    /// The code behind that of the largest finite value.
    overflow: u32,
}

pub const UE5M3: FloatFormat = FloatFormat {
    fraction_bits: 3,
    overflow: 0xFF,
};

pub const F16: FloatFormat = FloatFormat {
    fraction_bits: 10,
    overflow: 0x7C00,
};

impl FloatFormat {
    /// The fraction bits that a normal f32 value loses.
    fn dropped_bits(self) -> u32 {
        FRACTION_BITS - self.fraction_bits
    }

    /// The f32 exponent of half the smallest subnormal value.
    fn lowest_exponent(self) -> u32 {
        NORMAL_EXPONENT - 1 - self.fraction_bits
    }

    /// Overwrites `code`, gives `value` its f32 bits, and sets `mask` to all ones where it is not
    /// finite. There `value` has the code's fraction.
    pub fn decode(self, site: &mut Site, code: Arg, value: Arg, mask: Arg) -> RuleResult {
        // A subnormal is code x 2^-scale. Lowering the exponent of 0 gives a negative number.
        let scale = 14 + self.fraction_bits;
        site.emit(op::V_CVT_F32_U32_E64, &[value, code])?;
        site.emit(
            op::V_SUB_NC_U32_E64,
            &[value, value, Arg::bits(scale << FRACTION_BITS)],
        )?;
        site.emit(op::V_MAX_I32_E64, &[value, value, Arg::int(0)])?;
        less_than(site, mask, code, Arg::bits(1 << self.fraction_bits))?;
        let (shift, bias) = (self.dropped_bits(), (NORMAL_EXPONENT - 1) << FRACTION_BITS);
        site.emit(
            op::V_LSHL_ADD_U32,
            &[code, code, Arg::bits(shift), Arg::bits(bias)],
        )?;
        site.emit(op::V_BFI_B32, &[value, mask, value, code])?;
        let largest = bias + ((self.overflow - 1) << shift);
        less_than(site, mask, Arg::bits(largest), code)
    }
}

/// Reads MODE.FP16_OVFL into a scratch SGPR.
pub fn read_fp16_overflow(site: &mut Site) -> RuleResult<Arg> {
    let selector = site.scratch_sgprs(1)?;
    let read = encode(op::S_GETREG_B32, &[Value::Scalar(selector)])?;
    site.push(read.with(field::SIMM16, FP16_OVFL));
    Ok(Arg::sgpr(selector))
}

/// Sets `mask` to all ones where `a` is less than `b`; both are below 2^31.
fn less_than(site: &mut Site, mask: Arg, a: Arg, b: Arg) -> RuleResult {
    site.emit(op::V_SUB_NC_U32_E64, &[mask, a, b])?;
    site.emit(op::V_ASHRREV_I32_E64, &[mask, Arg::int(31), mask])
}

pub struct Encoder {
    pub format: FloatFormat,
    /// Gets the code in its low bits; the other bits may be set.
    pub code: Arg,
    pub shift: Arg,
    pub spare: Arg,
    /// What [`read_fp16_overflow`] gave.
    pub saturates: Arg,
}

impl Encoder {
    /// Rounds the magnitude of `x` to nearest even, or by the top bits of `seed`.
    pub fn encode(&self, site: &mut Site, x: Arg, seed: Option<Arg>) -> RuleResult {
        let Self {
            format,
            code,
            shift,
            spare,
            ..
        } = *self;
        let bits = Arg::bits;
        let magnitude =
            |site: &mut Site, to| site.emit(op::V_BFE_U32, &[to, x, Arg::int(0), Arg::int(31)]);
        // With the exponent limited to that of the smallest normal value, one subtraction leaves
        // a normal value rebiased, and a subnormal one as its significand with the leading 1.
        magnitude(site, code)?;
        let exponent = shift;
        site.emit(
            op::V_LSHRREV_B32_E64,
            &[exponent, bits(FRACTION_BITS), code],
        )?;
        site.emit(
            op::V_MAX_U32_E64,
            &[exponent, exponent, bits(format.lowest_exponent())],
        )?;
        site.emit(
            op::V_MIN_U32_E64,
            &[exponent, exponent, bits(NORMAL_EXPONENT)],
        )?;
        let less_one = bits((1u32 << FRACTION_BITS).wrapping_neg());
        site.emit(
            op::V_LSHL_ADD_U32,
            &[spare, exponent, bits(FRACTION_BITS), less_one],
        )?;
        site.emit(op::V_SUB_NC_U32_E64, &[code, code, spare])?;
        site.emit(
            op::V_SUB_NC_U32_E64,
            &[
                shift,
                bits(NORMAL_EXPONENT + format.dropped_bits()),
                exponent,
            ],
        )?;

        // Nearest even adds just under a half, and the lowest bit that is kept.
        if seed.is_none() {
            site.emit(op::V_BFE_U32, &[spare, code, shift, Arg::int(1)])?;
            site.emit(op::V_ADD_NC_U32_E64, &[code, code, spare])?;
        }
        site.emit(op::V_SUB_NC_U32_E64, &[spare, Arg::int(32), shift])?;
        site.emit(
            op::V_LSHRREV_B32_E64,
            &[spare, spare, seed.unwrap_or(bits(u32::MAX >> 1))],
        )?;
        site.emit(op::V_ADD_NC_U32_E64, &[code, code, spare])?;
        site.emit(op::V_LSHRREV_B32_E64, &[code, shift, code])?;

        // FP16_OVFL turns overflow into the largest value. The tiny give 0, and NaN all ones.
        site.emit(
            op::V_SUB_NC_U32_E64,
            &[spare, bits(format.overflow), self.saturates],
        )?;
        site.emit(op::V_MIN_U32_E64, &[code, code, spare])?;
        magnitude(site, shift)?;
        less_than(
            site,
            spare,
            shift,
            bits(format.lowest_exponent() << FRACTION_BITS),
        )?;
        site.emit(op::V_BFI_B32, &[code, spare, Arg::int(0), code])?;
        less_than(site, spare, bits(INFINITY), shift)?;
        site.emit(op::V_OR_B32_E64, &[code, code, spare])
    }
}
