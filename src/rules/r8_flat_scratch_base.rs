//! R8: on B0 a 64-bit source of `src_flat_scratch_base_lo` or `_hi` is the whole base. On A0 only
//! the scalar unit reads it so, and only through `_lo`.
//!
//! ```text
//! s_mov_b64 s[0:1], src_flat_scratch_base_hi   ->   s_mov_b64 s[0:1], src_flat_scratch_base_lo
//!
//! v_mov_b64 v[0:1], src_flat_scratch_base_lo   ->   s_wait_alu 0
//!                                                   s_mov_b64 s[8:9], src_flat_scratch_base_lo
//!                                                   v_mov_b64 v[0:1], s[8:9]
//! ```
//!
//! With no SGPR pair to spare, two `v_mov_b32` build the base in the destination, or in scratch.

use super::site::Arg;
use super::{Rule, RuleResult, Site, Trigger, waits};
use crate::isa::{Bank, Family, Field, Instruction, Operand, Value, field, op};
use crate::program::{Registers, with_bank};

pub const RULE: Rule = Rule {
    trigger: Trigger::FlatScratchBase,
    ..Rule::new("R8-flat-scratch-base", |_| false, apply)
};

const BASE_LO: u8 = 230;
const BASE_HI: u8 = 231;

/// A quick test that no trigger fails: it has one of the two selectors where some family has a
/// source.
#[inline]
pub fn may_read(instruction: &Instruction) -> bool {
    const SOURCES: [u8; 5] = [0, 8, 32, 41, 50];
    let selector = |low: u8| instruction.get(Field::bits(low + 7, low)) as u8;
    SOURCES
        .iter()
        .fold(false, |found, &low| found | (selector(low) & !1 == BASE_LO))
}

fn is_wide_base(operand: &Operand) -> bool {
    operand.dwords == 2 && matches!(operand.value, Value::Inline(BASE_LO | BASE_HI))
}

/// The instruction with `selector` wherever it read the base.
fn reading(instruction: Instruction, selector: u32) -> Instruction {
    let operands = instruction.operands();
    let fields = operands
        .iter()
        .filter(|o| is_wide_base(o))
        .filter_map(|o| o.field);
    fields.fold(instruction, |new, field| new.with(field, selector))
}

fn apply(site: &mut Site) -> RuleResult {
    let instruction = site.instruction;
    let operands = instruction.operands();
    if !operands.iter().any(is_wide_base) || instruction.op().is_matrix() {
        return Ok(());
    }
    if !instruction.op().is_valu() {
        let patched = reading(instruction, BASE_LO.into());
        let is_alu = matches!(
            instruction.family(),
            Family::Sop1 | Family::Sop2 | Family::Sopc
        );
        if is_alu && patched != instruction {
            site.replace(patched);
        }
        return Ok(());
    }
    site.clear();
    site.push(waits::all_alu());
    let pair = match site.free_sgprs(2) {
        Some(pair) => pair,
        // A copy in VGPRs could make its two halves read the same register bank port.
        None if matches!(instruction.op(), op::V_DUAL | op::V_DUAL3) => site.scratch_sgprs(2)?,
        None => return read_from_vgprs(site),
    };
    let copy = [Value::Scalar(pair), Value::Inline(BASE_LO)];
    site.scalar(op::S_MOV_B64, &copy)?;
    site.push(reading(instruction, pair.into()));
    Ok(())
}

fn read_from_vgprs(site: &mut Site) -> RuleResult {
    let instruction = site.instruction;
    let operands = instruction.operands();
    let mut mode = site.mode()?;
    let mut destination = Registers::default();
    destination.add_operand(&operands[0], Some(mode));
    let is_free = matches!(
        operands[0],
        Operand {
            value: Value::Vector(_),
            dwords: 2,
            writes: true,
            ..
        }
    ) && !destination.meets(&Registers::of(&instruction, Some(mode), |o| o.reads));
    let pair = match is_free {
        true => site.vgpr(&operands[0])?,
        false => site.scratch_vgprs(2)?,
    };
    for (half, selector) in [(0, BASE_LO), (1, BASE_HI)] {
        let half = [Arg::Vgpr(pair + half), Arg::Other(Value::Inline(selector))];
        site.emit(op::V_MOV_B32_E64, &half)?;
    }
    for operand in operands.iter().filter(|operand| is_wide_base(operand)) {
        let bank = match operand.field {
            Some(field::VOP_SRC0 | field::VOP3_SRC0) => Bank::Src0,
            Some(field::VOP3_SRC1) => Bank::Src1,
            _ => Bank::Src2,
        };
        mode = with_bank(mode, bank, (pair / 256) as u8);
    }
    site.push_in(mode, reading(instruction, 256 + u32::from(pair % 256)))?;
    if !is_free && instruction.op().is_transcendental() {
        // The next vector instruction may write the scratch registers that it still reads.
        site.push(waits::v_nop());
    }
    Ok(())
}
