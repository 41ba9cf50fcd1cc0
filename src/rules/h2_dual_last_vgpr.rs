//! H2: on both steppings, if the first half of a dual instruction is 64-bit, the second half reads
//! a wrong value from the last VGPR of the wave's allocation. The halves are issued one by one.
//!
//! ```text
//! v_dual_add_f64 v[0:1], v[4:5], v[8:9] :: v_dual_mov_b32 v3, v15
//!     ->   v_add_f64_e64 v[0:1], v[4:5], v[8:9]
//!          v_mov_b32_e64 v3, v15
//! ```
//!
//! A larger allocation would do too, but compilers use the last VGPR just where a kernel cannot
//! grow, and it would need every caller to be known.

use super::site::{Arg, encode};
use super::{Pass, Rule, RuleResult, Site};
use crate::isa::{Bank, Field, Instruction, Op, Operand, Value, field, op};
use crate::program::{Registers, VGPR_GRANULE, physical, with_bank};

pub const RULE: Rule = Rule {
    passes: Pass::ALL,
    ..Rule::new("H2-dual-last-vgpr", |op| op == op::V_DUAL3, apply)
};

const X_OPCODE: Field = Field::bits(23, 18);
const Y_OPCODE: Field = Field::bits(17, 12);
const X_NEGATE: Field = Field::bits(43, 41);
const Y_NEGATE: Field = Field::bits(46, 44);
const Y_TRUTH_TABLE: Field = Field::bits(87, 80);
const VOP3_NEGATE: Field = Field::bits(63, 61);
/// The parts of the truth table of `v_bitop3_b32`, each with its lowest bit in the table.
const VOP3_TRUTH_TABLE: [(Field, u8); 3] = [
    (VOP3_NEGATE, 0),
    (Field::bits(10, 8), 3),
    (Field::bits(60, 59), 6),
];

/// The instruction that does the work of a 64-bit first half, and how many operands it has.
fn single_x(dual: &Instruction) -> Option<(Op, usize)> {
    Some(match dual.get(X_OPCODE) {
        0x20 => (op::V_FMA_F64, 4),
        0x21 => (op::V_ADD_F64_E64, 3),
        0x22 => (op::V_MUL_F64_E64, 3),
        0x23 => (op::V_MAX_NUM_F64_E64, 3),
        0x24 => (op::V_MIN_NUM_F64_E64, 3),
        _ => return None,
    })
}

fn single_y(dual: &Instruction) -> Option<Op> {
    Some(match dual.get(Y_OPCODE) {
        0x00 => op::V_FMAC_F32_E64,
        0x03 => op::V_MUL_F32_E64,
        0x04 => op::V_ADD_F32_E64,
        0x05 => op::V_SUB_F32_E64,
        0x06 => op::V_SUBREV_F32_E64,
        0x07 => op::V_MUL_DX9_ZERO_F32_E64,
        0x08 => op::V_MOV_B32_E64,
        0x09 => op::V_CNDMASK_B32_E64,
        0x0A => op::V_MAX_NUM_F32_E64,
        0x0B => op::V_MIN_NUM_F32_E64,
        0x10 => op::V_ADD_NC_U32_E64,
        0x11 => op::V_LSHLREV_B32_E64,
        0x12 => op::V_BITOP3_B32,
        0x13 => op::V_FMA_F32,
        0x14 => op::V_SUB_NC_U32_E64,
        0x15 => op::V_LSHRREV_B32_E64,
        0x16 => op::V_ASHRREV_I32_E64,
        0x17 => op::V_MAX_I32_E64,
        0x18 => op::V_MIN_I32_E64,
        _ => return None,
    })
}

fn apply(site: &mut Site) -> RuleResult {
    let Some((x_op, x_count)) = single_x(&site.instruction) else {
        return Ok(());
    };
    // R8 may have changed a source.
    let position = site.position();
    let dual = site.patch()[position];
    let operands = dual.operands();
    let (x, y) = operands.explicit().split_at(x_count);
    if !y.iter().any(|source| may_read_last_vgpr(site, source)) {
        return Ok(());
    }
    let x = single(x_op, x)?.with(VOP3_NEGATE, dual.get(X_NEGATE));
    let y = match single_y(&dual).ok_or("its second half has no form of its own")? {
        op::V_BITOP3_B32 => bit_operation(y, dual.get(Y_TRUTH_TABLE))?,
        y_op => single(y_op, y)?.with(VOP3_NEGATE, dual.get(Y_NEGATE)),
    };
    let keeps_sources = |[first, second]: &[Instruction; 2]| {
        site.modes().iter().all(|mode| {
            let written = Registers::of(first, Some(mode), |o| o.writes);
            !written.meets(&Registers::of(second, Some(mode), |o| o.reads))
        })
    };
    match [[x, y], [y, x]].into_iter().find(keeps_sources) {
        Some(halves) => site.splice(position..position + 1, halves),
        None => site.rebuild(position, |site| with_detour(site, x, y))?,
    }
    Ok(())
}

/// Each half overwrites a source of the other, so the second one's result waits in scratch.
fn with_detour(site: &mut Site, x: Instruction, y: Instruction) -> RuleResult {
    let destination = y.operands()[0];
    let result = Arg::Vgpr(site.vgpr(&destination)?);
    let detour = site.scratch_vgprs(1)?;
    if destination.reads {
        site.emit(op::V_MOV_B32_E64, &[Arg::Vgpr(detour), result])?;
    }
    let mode = with_bank(site.mode()?, Bank::Dst, (detour / 256) as u8);
    site.push_in(mode, y.with(field::VOP3_VDST, detour.into()))?;
    site.push(x);
    site.emit(op::V_MOV_B32_E64, &[result, Arg::Vgpr(detour)])
}

/// Patches only raise allocations, so a VGPR below the last of the smallest one stays safe.
fn may_read_last_vgpr(site: &Site, operand: &Operand) -> bool {
    let end_in = |mode| physical(operand, mode).map(|registers| registers.end);
    if !operand.reads || !end_in(0).is_some_and(|end| end.is_multiple_of(VGPR_GRANULE)) {
        return false;
    }
    let owners = site.analysis.owners();
    let mut ends = site.modes().iter().filter_map(end_in);
    !owners.is_known || ends.any(|end| u32::from(end) >= owners.fewest_vgprs)
}

fn single(op: Op, operands: &[Operand]) -> RuleResult<Instruction> {
    let values: Vec<_> = operands.iter().map(|operand| operand.value).collect();
    encode(op, &values)
}

/// `v_dual_bitop2_b32` is `v_bitop3_b32` with 0 as its third source.
fn bit_operation(operands: &[Operand], table: u32) -> RuleResult<Instruction> {
    let [d, a, b] = [0, 1, 2].map(|index| operands[index].value);
    let plain = encode(op::V_BITOP3_B32, &[d, a, b, Value::int(0)])?;
    let parts = VOP3_TRUTH_TABLE.into_iter();
    Ok(parts.fold(plain, |new, (field, low)| new.with(field, table >> low)))
}
