//! C1: on B0 `clamp` makes three FP8 conversions use UE5M3: no sign, five exponent bits and three
//! of fraction, with 0xFF for NaN. A0 ignores the bit and gives E4M3. They are computed with integer
//! instructions instead.
//!
//! ```text
//! v_cvt_f32_fp8 d, x clamp            ->   d = decode(byte of x)
//! v_cvt_pk_fp8_f32 d, x, y clamp      ->   half of d = encode(x) | encode(y) << 8
//! v_cvt_sr_fp8_f32 d, x, seed clamp   ->   byte of d = encode(x), rounded by the seed
//! ```
//!
//! With DPP, a move fetches x from the other lanes first.

use super::site::Arg;
use super::small_float::{Encoder, UE5M3, read_fp16_overflow};
use super::{Rule, RuleResult, Site};
use crate::isa::{Field, Instruction, field, op};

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

const OUTPUT_MODIFIER: Field = Field::bits(60, 59);
/// The first source of an instruction that has a DPP16 word.
const DPP16: u32 = 250;
/// `row_mask` and `bank_mask`.
const DPP_MASKS: Field = Field::bits(95, 88);
const DPP_BOUND_CTRL: Field = Field::bits(83, 83);
/// The NaN that code 0xFF decodes to.
const NAN: u32 = 0x7FA3_D000;

fn apply(site: &mut Site) -> RuleResult {
    let instruction = site.instruction;
    if instruction.get(field::VOP3_CLAMP) == 0 {
        return Ok(());
    }
    if instruction.size() > 12 {
        return Err("a 32-bit source cannot be a 64-bit literal");
    }
    if instruction.has_dpp() && !writes_all_active_lanes(&instruction) {
        return Err("its DPP form may leave active lanes unwritten, which is not emulated");
    }
    if instruction.get(OUTPUT_MODIFIER) != 0 {
        return Err("its output modifier is not emulated");
    }
    let operands = instruction.operands();
    let (d, x) = (site.arg(&operands[0])?, site.arg(&operands[1])?);
    let select = instruction.get(field::VOP3_OPSEL);
    site.clear();
    if instruction.op() == op::V_CVT_F32_FP8_E64 {
        let x = fetch_from_other_lanes(site, x, |_| Ok(d))?;
        return decode(site, d, x, (select & 1) << 1 | select >> 1 & 1);
    }
    let y = site.arg(&operands[2])?;
    let encoder = Encoder {
        format: UE5M3,
        code: Arg::Vgpr(site.scratch_vgprs(1)?),
        shift: Arg::Vgpr(site.scratch_vgprs(1)?),
        spare: Arg::Vgpr(site.scratch_vgprs(1)?),
        saturates: read_fp16_overflow(site)?,
    };
    let x = fetch_from_other_lanes(site, x, |site| site.scratch_vgprs(1).map(Arg::Vgpr))?;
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

fn writes_all_active_lanes(instruction: &Instruction) -> bool {
    instruction.get(field::VOP3_SRC0) != DPP16
        || instruction.get(DPP_MASKS) == DPP_MASKS.max() && instruction.get(DPP_BOUND_CTRL) == 1
}

/// The first source as a plain operand. With DPP, that is a copy in the register that `to` gives.
fn fetch_from_other_lanes(
    site: &mut Site,
    x: Arg,
    to: impl FnOnce(&mut Site) -> RuleResult<Arg>,
) -> RuleResult<Arg> {
    let conversion = site.instruction;
    if !conversion.has_dpp() {
        return Ok(x);
    }
    let copy = to(site)?;
    site.emit_with(op::V_MOV_B32_E64, &[copy, x], |plain| {
        let head = plain.with(field::VOP3_SRC0, conversion.get(field::VOP3_SRC0));
        let words = [head.words()[0], head.words()[1], conversion.words()[2]];
        Instruction::from_words(&words).expect("v_mov_b32 has every DPP form")
    })?;
    Ok(copy)
}

fn decode(site: &mut Site, d: Arg, x: Arg, byte: u32) -> RuleResult {
    let value = Arg::Vgpr(site.scratch_vgprs(1)?);
    let mask = Arg::Vgpr(site.scratch_vgprs(1)?);
    site.emit(op::V_BFE_U32, &[d, x, Arg::bits(8 * byte), Arg::int(8)])?;
    UE5M3.decode(site, d, value, mask)?;
    site.emit(op::V_BFI_B32, &[d, mask, Arg::bits(NAN), value])
}
