//! C2: a `v_cvt_scale_pk*` on A0 has only the selectors for scale blocks of 32.
//!
//! Lanes n and n + 16 both find their scale in one lane of the scale operand, n or n + 16. The
//! selector picks that half of the wave, and a byte for each of the two lanes (guide 7.6.3).
//!
//! For 8-bit sources, blocks of 16 give the two lanes different bytes, and blocks of 32 cannot. So
//! the conversion runs twice. The second run is for the half that holds the scales, since the guide
//! does not say what is read from an inactive lane.
//!
//! ```text
//! v_cvt_scale_pk8_f16_fp8 D, X, v9 scale_sel:8
//!     ->   s_mov_b32 s8, exec_lo
//!          v_cvt_scale_pk8_f16_fp8 D, X, v9 scale_sel:4       byte 1
//!          s_pack_ll_b32_b16 exec_lo, s8, 0
//!          v_cvt_scale_pk8_f16_fp8 D, X, v9 scale_sel:0       byte 0, for lanes 0 to 15
//!          s_mov_b32 exec_lo, s8
//! ```
//!
//! For 4- and 6-bit sources, blocks of 16 pair the bytes as 0 with 2 and 1 with 3, and blocks of 32
//! as 0 with 1 and 2 with 3. So bytes 1 and 2 of the scale change places, in inactive lanes too.
//!
//! ```text
//! v_cvt_scale_pk8_f16_fp4 D, X, v9 scale_sel:4
//!     ->   s_mov_b32 s8, exec_lo
//!          s_mov_b32 exec_lo, -1
//!          v_perm_b32 v10, v9, v9, 0x3010200
//!          s_mov_b32 exec_lo, s8
//!          v_cvt_scale_pk8_f16_fp4 D, X, v10 scale_sel:0
//! ```
//!
//! With no VGPR to spare, the bytes change places in the scale's own register, and back again. If
//! that register holds data too, the conversion reads a copy of the data, which needs only the
//! active lanes.
//!
//! This rule also refuses FP8 conversions from f16 with `clamp`, on which the sources disagree.

use super::matrix::FIRST_VGPR;
use super::site::Arg;
use super::{Rule, RuleResult, Site, waits};
use crate::isa::{Bank, Field, Instruction, Op, Value, field, op};
use crate::program::{Registers, constant, physical, with_bank};

pub const RULE: Rule = Rule::new(
    "C2-unsupported-conversions",
    |op| is_from_f16(op) || op.is_scaled_conversion(),
    apply,
);

/// The positions of the operands.
const RESULT: usize = 0;
const DATA: usize = 1;
const SCALE: usize = 2;

const SCALE_SEL: Field = field::VOP3_OPSEL;
const LITERAL: Field = Field::bits(95, 64);
/// The selector of `v_perm_b32` that makes bytes 1 and 2 change places.
const SWAP_MIDDLE_BYTES: u32 = u32::from_le_bytes([0, 2, 1, 3]);

fn is_from_f16(op: Op) -> bool {
    matches!(op, op::V_CVT_PK_FP8_F16 | op::V_CVT_SR_FP8_F16)
}

fn is_from_8_bits(op: Op) -> bool {
    matches!(
        op,
        op::V_CVT_SCALE_PK8_F16_FP8
            | op::V_CVT_SCALE_PK8_BF16_FP8
            | op::V_CVT_SCALE_PK8_F32_FP8
            | op::V_CVT_SCALE_PK8_F16_BF8
            | op::V_CVT_SCALE_PK8_BF16_BF8
            | op::V_CVT_SCALE_PK8_F32_BF8
    )
}

fn apply(site: &mut Site) -> RuleResult {
    let instruction = site.instruction;
    if is_from_f16(instruction.op()) {
        return match instruction.get(field::VOP3_CLAMP) {
            0 => Ok(()),
            _ => Err("what clamp means on an FP8 conversion from f16 is not known"),
        };
    }
    let selector = instruction.get(SCALE_SEL);
    match (is_from_8_bits(instruction.op()), selector) {
        (true, ..8) | (false, ..4) => Ok(()),
        // Bytes 0 and 1 of lanes 0 to 15.
        (true, 8 | 9) => convert_twice(site, WaveHalf::Lower, [4, 0]),
        // Bytes 2 and 3 of lanes 16 to 31.
        (true, 10 | 11) => convert_twice(site, WaveHalf::Upper, [3, 7]),
        (true, _) => Err("its scale_sel is reserved"),
        // These sources ignore bit 3, so this means blocks of 32.
        (false, 8..12) => {
            site.replace(instruction.with(SCALE_SEL, selector % 4));
            Ok(())
        }
        (false, _) => convert_with_swapped_bytes(site, instruction.with(SCALE_SEL, selector % 4)),
    }
}

/// The half of the wave that holds the scales.
enum WaveHalf {
    Lower,
    Upper,
}

/// The guide forbids an overlap, and the second conversion reads the sources after D is written.
fn check_no_overlap(site: &Site) -> RuleResult {
    let overlaps = |mode| {
        let written = Registers::of(&site.instruction, Some(mode), |o| o.writes);
        written.meets(&Registers::of(&site.instruction, Some(mode), |o| o.reads))
    };
    match site.modes().iter().any(overlaps) {
        true => Err("its result overlaps a source"),
        false => Ok(()),
    }
}

/// Converts with one selector in all active lanes, and then with another in `half` of them.
fn convert_twice(site: &mut Site, half: WaveHalf, selectors: [u32; 2]) -> RuleResult {
    check_no_overlap(site)?;
    let [first, mut second] = selectors.map(|selector| site.instruction.with(SCALE_SEL, selector));
    site.clear();
    let selector = save_exec(site)?;
    let (exec, saved, zero) = (Value::EXEC_LO, Value::Scalar(selector), Value::int(0));
    if second.operands()[SCALE].value == exec {
        second = second.with(field::VOP3_SRC1, selector.into());
    }
    site.push(first);
    match half {
        WaveHalf::Lower => site.scalar(op::S_PACK_LL_B32_B16, &[exec, saved, zero])?,
        WaveHalf::Upper => site.scalar(op::S_PACK_LH_B32_B16, &[exec, zero, saved])?,
    }
    site.push(second);
    site.scalar(op::S_MOV_B32, &[exec, saved])
}

/// Copies EXEC to a scratch SGPR, and makes it safe to write: a replay would read it again.
fn save_exec(site: &mut Site) -> RuleResult<u8> {
    let saved = site.scratch_sgprs(1)?;
    site.wait_once(waits::replays());
    site.scalar(op::S_MOV_B32, &[Value::Scalar(saved), Value::EXEC_LO])?;
    Ok(saved)
}

/// Runs `conversion` on a scale whose bytes 1 and 2 have changed places. LLVM lets D overlap the
/// sources of a conversion from FP4, so this allows for that.
fn convert_with_swapped_bytes(site: &mut Site, conversion: Instruction) -> RuleResult {
    let scale = conversion.operands()[SCALE];
    site.clear();
    if let Some(bits) = constant(scale.value) {
        // Bytes 1 and 2 of an inline integer are equal.
        let [a, b, c, d] = (bits as u32).to_le_bytes();
        site.push(conversion.with(LITERAL, u32::from_le_bytes([a, c, b, d])));
        return Ok(());
    }
    match site.arg(&scale)? {
        Arg::Vgpr(scale) => convert_with_vector_scale(site, conversion, scale),
        scale => convert_with_scalar_scale(site, conversion, scale),
    }
}

fn is_in_operand(conversion: &Instruction, position: usize, mode: u8, vgpr: u16) -> bool {
    physical(&conversion.operands()[position], mode).is_some_and(|tuple| tuple.contains(&vgpr))
}

fn swap_middle_bytes(site: &mut Site, to: u16, from: Arg) -> RuleResult {
    let selector = Arg::bits(SWAP_MIDDLE_BYTES);
    site.emit(op::V_PERM_B32, &[Arg::Vgpr(to), from, from, selector])
}

/// Scalar shifts would overwrite SCC, so the bytes change places in a free register of D.
fn convert_with_scalar_scale(site: &mut Site, conversion: Instruction, scale: Arg) -> RuleResult {
    let mode = site.mode()?;
    let mut results = physical(&conversion.operands()[RESULT], mode).unwrap_or_default();
    let is_free = |&number: &u16| !is_in_operand(&conversion, DATA, mode, number);
    let d = results.find(is_free).expect("D is wider than the data");
    let swapped = site.scratch_sgprs(1)?;
    swap_middle_bytes(site, d, scale)?;
    site.emit(op::V_READFIRSTLANE_B32, &[Arg::sgpr(swapped), Arg::Vgpr(d)])?;
    site.push(conversion.with(field::VOP3_SRC1, swapped.into()));
    Ok(())
}

/// Copies the active lanes of the data to scratch VGPRs, and returns the first.
fn copy_data(site: &mut Site, mode: u8) -> RuleResult<u16> {
    let data = physical(&site.instruction.operands()[DATA], mode).unwrap_or_default();
    let copy = site.scratch_vgprs(data.end - data.start)?;
    for (to, from) in (copy..).zip(data) {
        site.emit(op::V_MOV_B32_E32, &[Arg::Vgpr(to), Arg::Vgpr(from)])?;
    }
    Ok(copy)
}

fn convert_with_vector_scale(site: &mut Site, conversion: Instruction, scale: u16) -> RuleResult {
    let mode = site.mode()?;
    let is_data_too = is_in_operand(&conversion, DATA, mode, scale);
    let saved = Value::Scalar(save_exec(site)?);
    let swap_in_all_lanes = |site: &mut Site, to| {
        site.scalar(op::S_MOV_B32, &[Value::EXEC_LO, Value::int(-1)])?;
        swap_middle_bytes(site, to, Arg::Vgpr(scale))?;
        site.scalar(op::S_MOV_B32, &[Value::EXEC_LO, saved])
    };
    if let Some(copy) = site.whole_wave_vgpr(is_data_too) {
        swap_in_all_lanes(site, copy)?;
        let mode = with_bank(mode, Bank::Src1, (copy / 256) as u8);
        let source = FIRST_VGPR + u32::from(copy % 256);
        return site.push_in(mode, conversion.with(field::VOP3_SRC1, source));
    }
    let data = is_data_too.then(|| copy_data(site, mode)).transpose()?;
    site.wait_once(waits::vector_sources());
    swap_in_all_lanes(site, scale)?;
    match data {
        Some(copy) => {
            let mode = with_bank(mode, Bank::Src0, (copy / 256) as u8);
            let source = FIRST_VGPR + u32::from(copy % 256);
            site.push_in(mode, conversion.with(field::VOP3_SRC0, source))?;
        }
        None => site.push(conversion),
    }
    if is_in_operand(&conversion, RESULT, mode, scale) {
        // The active lanes hold results now, and two swaps leave those as they are.
        swap_middle_bytes(site, scale, Arg::Vgpr(scale))?;
    }
    swap_in_all_lanes(site, scale)?;
    site.push(waits::vector_results());
    Ok(())
}
