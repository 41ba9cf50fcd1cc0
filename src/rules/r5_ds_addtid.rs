//! R5: A0 takes 16 bits of M0 for a lane-addressed LDS access where B0 takes 20, so it misses all
//! LDS above 64 KiB. The address is computed instead: a load does so in its own destination, a
//! store in a scratch VGPR.
//!
//! ```text
//! ds_load_addtid_b32 v1 offset:8   ->   v_mbcnt_lo_u32_b32 v1, -1, 0
//!                                       v_lshl_add_u32 v1, v1, 2, m0
//!                                       v_and_b32 v1, v1, 0xfffff
//!                                       ds_load_b32 v1, v1 offset:8
//! ```

use super::r4_two_address_ds::await_result_register;
use super::site::Arg;
use super::{Rule, RuleResult, Site, waits};
use crate::isa::{Instruction, Value, field, op};

pub const RULE: Rule = Rule::new(
    "R5-ds-addtid",
    |op| matches!(op, op::DS_LOAD_ADDTID_B32 | op::DS_STORE_ADDTID_B32),
    apply,
);

const ADDRESS_MASK: u32 = (1 << 20) - 1;

fn apply(site: &mut Site) -> RuleResult {
    let value = Arg::Vgpr(site.vgpr(&site.instruction.operands()[0])?);
    let offset = site.instruction.get(field::DS_OFFSET);
    let at_offset = |access: Instruction| access.with(field::DS_OFFSET, offset);
    site.clear();
    if site.instruction.op() == op::DS_LOAD_ADDTID_B32 {
        await_result_register(site);
        compute_address(site, value)?;
        site.emit_with(op::DS_LOAD_B32, &[value, value], at_offset)
    } else {
        let address = Arg::Vgpr(site.scratch_vgprs(1)?);
        compute_address(site, address)?;
        site.emit_with(op::DS_STORE_B32, &[address, value], at_offset)?;
        site.push(waits::vector_sources());
        Ok(())
    }
}

fn compute_address(site: &mut Site, address: Arg) -> RuleResult {
    let m0 = Arg::Other(Value::M0);
    site.emit(
        op::V_MBCNT_LO_U32_B32,
        &[address, Arg::int(-1), Arg::int(0)],
    )?;
    site.emit(op::V_LSHL_ADD_U32, &[address, address, Arg::int(2), m0])?;
    site.emit(
        op::V_AND_B32_E64,
        &[address, address, Arg::bits(ADDRESS_MASK)],
    )?;
    site.push(waits::vector_results());
    Ok(())
}
