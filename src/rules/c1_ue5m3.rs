//! C1: on B0 `clamp` makes three FP8 conversions use UE5M3: no sign, five exponent bits and three
//! of fraction, with 0xFF for NaN. A0 ignores the bit and gives E4M3. They are computed with integer
//! instructions instead, which need no VCC or SCC and do not depend on the rounding modes.
//!
//! ```text
//! v_cvt_f32_fp8 d, x clamp            ->   d = decode(byte of x)
//! v_cvt_pk_fp8_f32 d, x, y clamp      ->   half of d = encode(x) | encode(y) << 8
//! v_cvt_sr_fp8_f32 d, x, seed clamp   ->   byte of d = encode(x), rounded by the seed
//! ```

use super::site::{Arg, encode};
use super::{Outcome, Rule, Site};
use crate::isa::{Field, Value, field, op};

pub const RULE: Rule = Rule::new(
    "C1-ue5m3",
    |op| {
        matches!(
            op,
            op::V_CVT_F32_FP8_E64 | op::V_CVT_PK_FP8_F32 | op::V_CVT_SR_FP8_F32
        )
    },
    apply,
);

/// `hwreg(HW_REG_WAVE_MODE, 23, 1)`.
const FP16_OVFL: u32 = 23 << 6 | 1;
const OUTPUT_MODIFIER: Field = Field::bits(60, 59);

const FRACTION_BITS: u32 = 23;
const INFINITY: u32 = 0x7F80_0000;
/// The NaN that code 0xFF decodes to.
const NAN: u32 = 0x7FA3_D000;
/// The f32 exponents of the smallest normal value, and of half the smallest subnormal one.
const NORMAL_EXPONENT: u32 = 113;
const LOWEST_EXPONENT: u32 = 109;
/// The fraction bits that a normal value loses.
const DROPPED_BITS: u32 = 20;

fn apply(site: &mut Site) -> Outcome {
    let instruction = site.instruction;
    if instruction.get(field::VOP3_CLAMP) == 0 {
        return Ok(());
    }
    if matches!(instruction.get(field::VOP3_SRC0), 233 | 234 | 250) || instruction.size() > 12 {
        return Err("its DPP or 64-bit literal form is not emulated");
    }
    if instruction.get(OUTPUT_MODIFIER) != 0 {
        return Err("its output modifier is not emulated");
    }
    let operands = instruction.operands();
    let (d, x) = (site.arg(&operands[0])?, site.arg(&operands[1])?);
    let select = instruction.get(field::VOP3_OPSEL);
    site.clear();
    if instruction.op() == op::V_CVT_F32_FP8_E64 {
        return decode(site, d, x, (select & 1) << 1 | select >> 1 & 1);
    }
    let y = site.arg(&operands[2])?;
    let encoder = Encoder::new(site)?;
    let code = encoder.code;
    let (mask, shift) = if instruction.op() == op::V_CVT_SR_FP8_F32 {
        encoder.encode(site, x, Some(y))?;
        (0xFF, 8 * (select >> 2))
    } else {
        let low = Arg::Vgpr(site.scratch_vgprs(1)?);
        encoder.encode(site, x, None)?;
        site.emit(op::V_AND_B32_E64, &[low, code, Arg::bits(0xFF)])?;
        encoder.encode(site, y, None)?;
        site.emit(op::V_LSHL_OR_B32, &[code, code, Arg::int(8), low])?;
        (0xFFFF, 16 * (select >> 3))
    };
    if shift > 0 {
        site.emit(op::V_LSHLREV_B32_E64, &[code, Arg::bits(shift), code])?;
    }
    site.emit(op::V_BFI_B32, &[d, Arg::bits(mask << shift), code, d])
}

/// Reads MODE.FP16_OVFL into a scratch SGPR.
pub fn read_fp16_overflow(site: &mut Site) -> Outcome<Arg> {
    let selector = site.scratch_sgprs(1)?;
    let read = encode(op::S_GETREG_B32, &[Value::Scalar(selector)])?;
    site.push(read.with(field::SIMM16, FP16_OVFL));
    Ok(Arg::sgpr(selector))
}

/// Sets `mask` to all ones where `a` is less than `b`; both are below 2^31.
fn less_than(site: &mut Site, mask: Arg, a: Arg, b: Arg) -> Outcome {
    site.emit(op::V_SUB_NC_U32_E64, &[mask, a, b])?;
    site.emit(op::V_ASHRREV_I32_E64, &[mask, Arg::int(31), mask])
}

fn decode(site: &mut Site, d: Arg, x: Arg, byte: u32) -> Outcome {
    let value = Arg::Vgpr(site.scratch_vgprs(1)?);
    let mask = Arg::Vgpr(site.scratch_vgprs(1)?);
    let code = d;
    site.emit(op::V_BFE_U32, &[code, x, Arg::bits(8 * byte), Arg::int(8)])?;
    // A subnormal is code x 2^-17. Lowering the exponent of 0 gives a negative number.
    site.emit(op::V_CVT_F32_U32_E64, &[value, code])?;
    site.emit(
        op::V_SUB_NC_U32_E64,
        &[value, value, Arg::bits(17 << FRACTION_BITS)],
    )?;
    site.emit(op::V_MAX_I32_E64, &[value, value, Arg::int(0)])?;
    less_than(site, mask, code, Arg::int(8))?;
    let bias = (NORMAL_EXPONENT - 1) << FRACTION_BITS;
    site.emit(
        op::V_LSHL_ADD_U32,
        &[d, code, Arg::bits(DROPPED_BITS), Arg::bits(bias)],
    )?;
    site.emit(op::V_BFI_B32, &[value, mask, value, d])?;
    less_than(site, mask, Arg::bits(bias + (0xFE << DROPPED_BITS)), d)?;
    site.emit(op::V_BFI_B32, &[d, mask, Arg::bits(NAN), value])
}

struct Encoder {
    /// Gets the code in its low byte; the other bits may be set.
    code: Arg,
    shift: Arg,
    spare: Arg,
    saturates: Arg,
}

impl Encoder {
    fn new(site: &mut Site) -> Outcome<Self> {
        Ok(Self {
            code: Arg::Vgpr(site.scratch_vgprs(1)?),
            shift: Arg::Vgpr(site.scratch_vgprs(1)?),
            spare: Arg::Vgpr(site.scratch_vgprs(1)?),
            saturates: read_fp16_overflow(site)?,
        })
    }

    /// Rounds to nearest even, or by the top bits of `seed`.
    fn encode(&self, site: &mut Site, x: Arg, seed: Option<Arg>) -> Outcome {
        let Self {
            code, shift, spare, ..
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
            &[exponent, exponent, bits(LOWEST_EXPONENT)],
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
            &[shift, bits(NORMAL_EXPONENT + DROPPED_BITS), exponent],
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

        // Overflow gives 0xFF, or 0xFE with FP16_OVFL; the tiny give 0, and NaN gives 0xFF.
        site.emit(op::V_SUB_NC_U32_E64, &[spare, bits(0xFF), self.saturates])?;
        site.emit(op::V_MIN_U32_E64, &[code, code, spare])?;
        magnitude(site, shift)?;
        less_than(site, spare, shift, bits(LOWEST_EXPONENT << FRACTION_BITS))?;
        site.emit(op::V_BFI_B32, &[code, spare, Arg::int(0), code])?;
        less_than(site, spare, bits(INFINITY), shift)?;
        site.emit(op::V_OR_B32_E64, &[code, code, spare])
    }
}
