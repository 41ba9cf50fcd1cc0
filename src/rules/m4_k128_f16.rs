//! M4: A0 lacks the K=128 FP8 and BF8 opcodes with an f16 result. Two K=64 steps would round twice
//! (2048 + 1 + 1 would give 2048), so the sum is made in f32, in eight scratch VGPRs T.
//!
//! ```text
//! v_wmma_f16_16x16x128_fp8_fp8 D, A, B, C
//!     ->   v_cvt_f32_f16 T[i], C[i]                               for 8 halves
//!          v_wmma_scale_f32_16x16x128_f8f6f4 T, A, B, T, 0, 0
//!          v_minimum_f32, v_maximum_f32 T[i], +-limit             for 8 results
//!          v_cvt_pk_f16_f32 D[i], T[2i], T[2i+1]                  for 4 registers
//! ```
//!
//! With FP16_OVFL a matrix instruction saturates infinities too, and the conversion does not; the
//! limit is 65504 then, and otherwise infinite.
//!
//! A matrix instruction keeps f16 denormals whatever MODE says, and the conversions obey it. Where
//! MODE flushes them, `s_denorm_mode` goes around the patch. Where MODE is not known, integer code
//! converts instead: restoring it would take an `s_setreg_b32`, which also overwrites the banks.

use super::matrix::{FIRST_VGPR, MatrixBody, NOT_VALID, is_k128_f16, neutral_prefix};
use super::site::{Arg, encode};
use super::small_float::{Encoder, F16, INFINITY, read_fp16_overflow};
use super::{Rule, RuleResult, Site, denormals, m7_spacing, waits};
use crate::isa::{Bank, Field, Instruction, Value, field, op};
use crate::program::{constant, with_bank};

pub const RULE: Rule = Rule::new("M4-k128-f16", is_k128_f16, apply);

const RESULTS: u16 = 8;
const LARGEST_F16: u32 = 0x477F_E000;
/// 1 / (2 pi), rounded to f16.
const F16_INVERSE_TWO_PI: f32 = 1304.0 / 8192.0;
const F16_SMALLEST: f32 = 1.0 / (1 << 24) as f32;
const NEGATE_SRC1: Field = Field::bits(62, 62);

fn apply(site: &mut Site) -> RuleResult {
    let body = MatrixBody::of_k128(&site.instruction)?;
    let operands = site.instruction.operands();
    let d = site.vgpr(&operands[0])?;
    let c = Accumulator::of(site.arg(&operands[3])?)?;
    site.clear();
    let sums = site.scratch_vgprs(RESULTS)?;
    let saturates = read_fp16_overflow(site)?;
    let Some(mode) = denormals::mode_at(site) else {
        c.load(site, sums, widen_as_integers)?;
        multiply(site, body, c, sums)?;
        return narrow_as_integers(site, d, sums, saturates);
    };
    let flushes = mode & denormals::KEEP_F16 != denormals::KEEP_F16;
    let set_mode = |mode| encode(op::S_DENORM_MODE, &[]).map(|set| set.with(field::SIMM16, mode));
    if flushes {
        site.push(set_mode(mode | denormals::KEEP_F16)?);
    }
    c.load(site, sums, widen)?;
    multiply(site, body, c, sums)?;
    narrow(site, d, sums, saturates)?;
    if flushes {
        site.push(set_mode(mode)?);
    }
    Ok(())
}

/// The operand C.
#[derive(Clone, Copy, PartialEq)]
enum Accumulator {
    Vgprs(u16),
    /// An inline constant that means the same as f16 and as f32: 0, ±0.5, ±1, ±2 or ±4.
    Inline,
    /// Any other inline constant, with the f32 bits of the f16 that it stands for.
    Bits(u32),
}

impl Accumulator {
    fn of(c: Arg) -> RuleResult<Self> {
        Ok(match c {
            Arg::Vgpr(first) => Self::Vgprs(first),
            Arg::Other(Value::Inline(128 | 240..=247)) => Self::Inline,
            Arg::Other(Value::Inline(248)) => Self::Bits(F16_INVERSE_TWO_PI.to_bits()),
            // An integer's low 16 bits are read as an f16 (guide 7.7.2): a denormal, or a NaN.
            Arg::Other(value) => match constant(value).ok_or(NOT_VALID)? {
                code @ 0.. => Self::Bits((code as f32 * F16_SMALLEST).to_bits()),
                code => Self::Bits((code << 13) as u32),
            },
        })
    }

    /// Puts it in `sums` as f32, unless the instruction can take it as it is.
    fn load(
        self,
        site: &mut Site,
        sums: u16,
        widen: fn(&mut Site, u16, u16) -> RuleResult,
    ) -> RuleResult {
        match self {
            Self::Vgprs(first) => widen(site, sums, first),
            Self::Inline => Ok(()),
            Self::Bits(bits) => (sums..sums + RESULTS).try_for_each(|sum| {
                site.emit(op::V_MOV_B32_E32, &[Arg::Vgpr(sum), Arg::bits(bits)])
            }),
        }
    }
}

/// Leaves the product in `sums`.
fn multiply(site: &mut Site, mut body: MatrixBody, c: Accumulator, sums: u16) -> RuleResult {
    let bank = (sums / 256) as u8;
    let mut mode = with_bank(site.mode()?, Bank::Dst, bank);
    body.d = u32::from(sums % 256);
    if c != Accumulator::Inline {
        site.push(waits::vector_results());
        mode = with_bank(mode, Bank::Src2, bank);
        body.c = FIRST_VGPR + body.d;
    }
    let multiply = body.scaled(neutral_prefix())?;
    site.push_in(mode, multiply)?;
    site.push(waits::vector_results());
    (0..m7_spacing::slots(&multiply).before_valu).for_each(|_| site.push(waits::v_nop()));
    Ok(())
}

/// Each register of the tuple `packed`, with the sums for its low and its high half.
fn pairs(packed: u16, sums: u16) -> impl Iterator<Item = [Arg; 3]> {
    let registers = move |pair| [packed + pair, sums + 2 * pair, sums + 2 * pair + 1];
    (0..RESULTS / 2).map(move |pair| registers(pair).map(Arg::Vgpr))
}

fn widen(site: &mut Site, sums: u16, c: u16) -> RuleResult {
    for [packed, low, high] in pairs(c, sums) {
        site.emit(op::V_LSHRREV_B32_E64, &[high, Arg::int(16), packed])?;
        site.emit(op::V_CVT_F32_F16_E64, &[low, packed])?;
        site.emit(op::V_CVT_F32_F16_E64, &[high, high])?;
    }
    Ok(())
}

fn narrow(site: &mut Site, d: u16, sums: u16, saturates: Arg) -> RuleResult {
    // D is free from here on, so its first register holds the limit.
    let limit = Arg::Vgpr(d);
    let step = Arg::bits(LARGEST_F16.wrapping_sub(INFINITY));
    site.emit(op::V_MUL_LO_U32, &[limit, saturates, step])?;
    site.emit(op::V_ADD_NC_U32_E64, &[limit, limit, Arg::bits(INFINITY)])?;
    for sum in (sums..sums + RESULTS).map(Arg::Vgpr) {
        site.emit(op::V_MINIMUM_F32, &[sum, sum, limit])?;
        let negated = |maximum: Instruction| maximum.with(NEGATE_SRC1, 1);
        site.emit_with(op::V_MAXIMUM_F32, &[sum, sum, limit], negated)?;
    }
    pairs(d, sums).try_for_each(|operands| site.emit(op::V_CVT_PK_F16_F32, &operands))
}

fn widen_as_integers(site: &mut Site, sums: u16, c: u16) -> RuleResult {
    let code = Arg::Vgpr(site.scratch_vgprs(1)?);
    let mask = Arg::Vgpr(site.scratch_vgprs(1)?);
    for [packed, low, high] in pairs(c, sums) {
        for (sum, shift) in [(low, 0), (high, 16)] {
            let magnitude = [code, packed, Arg::int(shift), Arg::int(15)];
            site.emit(op::V_BFE_U32, &magnitude)?;
            F16.decode(site, code, sum, mask)?;
            site.emit(op::V_AND_OR_B32, &[sum, mask, Arg::bits(INFINITY), sum])?;
            let sign = code;
            site.emit(op::V_LSHLREV_B32_E64, &[sign, Arg::int(16 - shift), packed])?;
            site.emit(op::V_BFI_B32, &[sum, Arg::int(i32::MAX), sum, sign])?;
        }
    }
    Ok(())
}

fn narrow_as_integers(site: &mut Site, d: u16, sums: u16, saturates: Arg) -> RuleResult {
    // D is free until all sums are converted.
    let [code, shift, spare] = [d, d + 1, d + 2].map(Arg::Vgpr);
    let encoder = Encoder {
        format: F16,
        code,
        shift,
        spare,
        saturates,
    };
    for sum in (sums..sums + RESULTS).map(Arg::Vgpr) {
        encoder.encode(site, sum, None)?;
        // This moves the sign to its place.
        site.emit(op::V_LSHRREV_B32_E64, &[sum, Arg::int(16), sum])?;
        site.emit(op::V_BFI_B32, &[sum, Arg::bits(0x7FFF), code, sum])?;
    }
    pairs(d, sums).try_for_each(|[packed, low, high]| {
        site.emit(op::V_LSHL_OR_B32, &[packed, high, Arg::int(16), low])
    })
}
