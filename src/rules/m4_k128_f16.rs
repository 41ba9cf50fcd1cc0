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

use super::c1_ue5m3::read_fp16_overflow;
use super::matrix::{Body, FIRST_VGPR, K128_F16, NEUTRAL_PREFIX, has_body};
use super::site::Arg;
use super::{Outcome, Rule, Site, m7_spacing, waits};
use crate::isa::{Bank, Field, Instruction, op};
use crate::program::with_bank;

pub const RULE: Rule = Rule::new("M4-k128-f16", |op| has_body(op, K128_F16), apply);

const RESULTS: u16 = 8;
const INFINITY: u32 = 0x7F80_0000;
const LARGEST_F16: u32 = 0x477F_E000;
const NEGATE_SRC1: Field = Field::bits(62, 62);

fn apply(site: &mut Site) -> Outcome {
    let mut body = Body::of_k128(&site.instruction)?;
    // 0, and 0.5, 1, 2 and 4 with either sign, have the same selector as f16 and as f32.
    if !matches!(body.c, 128 | 240..=247 | FIRST_VGPR..) {
        return Err("its constant C has no equal among the f32 inline constants");
    }
    let operands = site.instruction.operands();
    let d = site.vgpr(&operands[0])?;
    site.clear();
    let sums = site.scratch_vgprs(RESULTS)?;
    let saturates = read_fp16_overflow(site)?;
    let sum = |index| Arg::Vgpr(sums + index);
    let bank = (sums / 256) as u8;
    let mut mode = with_bank(site.mode()?, Bank::Dst, bank);
    body.d = u32::from(sums % 256);
    if let Arg::Vgpr(c) = site.arg(&operands[3])? {
        for pair in 0..RESULTS / 2 {
            let (low, high, packed) = (sum(2 * pair), sum(2 * pair + 1), Arg::Vgpr(c + pair));
            site.emit(op::V_LSHRREV_B32_E64, &[high, Arg::int(16), packed])?;
            site.emit(op::V_CVT_F32_F16_E64, &[low, packed])?;
            site.emit(op::V_CVT_F32_F16_E64, &[high, high])?;
        }
        site.push(waits::vector_results());
        mode = with_bank(mode, Bank::Src2, bank);
        body.c = FIRST_VGPR + body.d;
    }
    let multiply = body.scaled(NEUTRAL_PREFIX)?;
    site.push_in(mode, multiply)?;
    site.push(waits::vector_results());
    (0..m7_spacing::slots(&multiply).before_valu).for_each(|_| site.push(waits::v_nop()));

    // D is free from here on, so its first register holds the limit.
    let limit = Arg::Vgpr(d);
    let step = Arg::bits(LARGEST_F16.wrapping_sub(INFINITY));
    site.emit(op::V_MUL_LO_U32, &[limit, saturates, step])?;
    site.emit(op::V_ADD_NC_U32_E64, &[limit, limit, Arg::bits(INFINITY)])?;
    for sum in (0..RESULTS).map(sum) {
        site.emit(op::V_MINIMUM_F32, &[sum, sum, limit])?;
        let negated = |maximum: Instruction| maximum.with(NEGATE_SRC1, 1);
        site.emit_with(op::V_MAXIMUM_F32, &[sum, sum, limit], negated)?;
    }
    for pair in 0..RESULTS / 2 {
        let operands = [Arg::Vgpr(d + pair), sum(2 * pair), sum(2 * pair + 1)];
        site.emit(op::V_CVT_PK_F16_F32, &operands)?;
    }
    Ok(())
}
