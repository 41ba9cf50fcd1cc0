//! R4: A0 corrupts LDS if a two-address operation is not aligned to its whole payload; B0 does not
//! need that. Each becomes two plain operations.
//!
//! ```text
//! ds_load_2addr_b32 v[0:1], v2 offset0:1 offset1:3   ->   ds_load_b32 v0, v2 offset:4
//!                                                         ds_load_b32 v1, v2 offset:12
//! ```
//!
//! The halves are ordered so that neither overwrites a source of the other. Nothing waits for them:
//! LDS operations finish in order, so later waits still hold, and W1 relaxes those.
//!
//! Two writes of one value to one address become one. AMD's manuals disagree on which of two
//! different values remains, so that is refused.

use std::ops::Range;

use super::site::Arg;
use super::{Rule, RuleResult, Site, waits};
use crate::isa::{Bank, Instruction, Op, field, op};
use crate::program::bank_of;
use crate::range::overlap;

pub const RULE: Rule = Rule::new("R4-two-address-ds", is_two_address, apply);

/// What a 16-bit offset cannot hold goes into the address.
const OFFSET_LIMIT: u32 = 1 << 16;

#[derive(Clone, Copy)]
struct DsForm {
    half: Op,
    dwords: u16,
    /// Bytes per unit of offset.
    unit: u32,
    has_data: bool,
    has_result: bool,
}

pub fn is_two_address(op: Op) -> bool {
    form(op).is_some()
}

fn form(op: Op) -> Option<DsForm> {
    let (half, unit) = match op {
        op::DS_LOAD_2ADDR_B32 => (op::DS_LOAD_B32, 4),
        op::DS_LOAD_2ADDR_B64 => (op::DS_LOAD_B64, 8),
        op::DS_LOAD_2ADDR_STRIDE64_B32 => (op::DS_LOAD_B32, 256),
        op::DS_LOAD_2ADDR_STRIDE64_B64 => (op::DS_LOAD_B64, 512),
        op::DS_STORE_2ADDR_B32 => (op::DS_STORE_B32, 4),
        op::DS_STORE_2ADDR_B64 => (op::DS_STORE_B64, 8),
        op::DS_STORE_2ADDR_STRIDE64_B32 => (op::DS_STORE_B32, 256),
        op::DS_STORE_2ADDR_STRIDE64_B64 => (op::DS_STORE_B64, 512),
        op::DS_STOREXCHG_2ADDR_RTN_B32 => (op::DS_STOREXCHG_RTN_B32, 4),
        op::DS_STOREXCHG_2ADDR_RTN_B64 => (op::DS_STOREXCHG_RTN_B64, 8),
        op::DS_STOREXCHG_2ADDR_STRIDE64_RTN_B32 => (op::DS_STOREXCHG_RTN_B32, 256),
        op::DS_STOREXCHG_2ADDR_STRIDE64_RTN_B64 => (op::DS_STOREXCHG_RTN_B64, 512),
        _ => return None,
    };
    Some(DsForm {
        half,
        dwords: if matches!(unit, 4 | 256) { 1 } else { 2 },
        unit,
        has_data: !matches!(half, op::DS_LOAD_B32 | op::DS_LOAD_B64),
        has_result: !matches!(half, op::DS_STORE_B32 | op::DS_STORE_B64),
    })
}

/// One of the two accesses, with its physical registers. Those that it lacks are empty.
struct HalfAccess {
    offset: u32,
    address: u16,
    data: Range<u16>,
    result: Range<u16>,
}

impl HalfAccess {
    #[inline(always)]
    fn of(pair: &Instruction, form: DsForm, index: usize, mode: u8) -> Self {
        let first = |number, bank| 256 * u16::from(bank_of(mode, bank)) + pair.get(number) as u16;
        let tuple = |first: u16, exists| first..first + u16::from(exists) * form.dwords;
        let (offset, data) = match index {
            0 => (field::DS_OFFSET0, first(field::DS_DATA0, Bank::Src1)),
            _ => (field::DS_OFFSET1, first(field::DS_DATA1, Bank::Src2)),
        };
        let result = first(field::DS_VDST, Bank::Dst) + index as u16 * form.dwords;
        Self {
            offset: pair.get(offset) * form.unit,
            address: first(field::DS_ADDR, Bank::Src0),
            data: tuple(data, form.has_data),
            result: tuple(result, form.has_result),
        }
    }

    fn overwrites(&self, other: &Self) -> bool {
        self.result.contains(&other.address) || overlap(&self.result, &other.data)
    }

    /// Whether it can be written without a bank switch or a new address.
    fn is_plain(&self, mode: u8) -> bool {
        let is_in = |tuple: &Range<u16>, bank| {
            tuple.is_empty() || tuple.start / 256 == u16::from(bank_of(mode, bank))
        };
        self.offset < OFFSET_LIMIT
            && is_in(&self.data, Bank::Src1)
            && is_in(&self.result, Bank::Dst)
    }

    fn plain(&self, pair: Instruction, form: DsForm) -> Instruction {
        let number = |tuple: &Range<u16>| {
            if tuple.is_empty() {
                0
            } else {
                tuple.start.into()
            }
        };
        pair.with_op(form.half)
            .with(field::DS_OFFSET, self.offset)
            .with(field::DS_DATA0, number(&self.data))
            .with(field::DS_DATA1, 0)
            .with(field::DS_VDST, number(&self.result))
    }
}

fn apply(site: &mut Site) -> RuleResult {
    let pair = site.instruction;
    let Some(form) = form(pair.op()) else {
        return Ok(());
    };
    let halves = |mode| {
        [
            HalfAccess::of(&pair, form, 0, mode),
            HalfAccess::of(&pair, form, 1, mode),
        ]
    };
    let writes_one_place =
        form.has_data && pair.get(field::DS_OFFSET0) == pair.get(field::DS_OFFSET1);
    let count = if writes_one_place { 1 } else { 2 };
    let (mut is_plain, mut forward, mut backward) = (true, true, true);
    for mode in site.modes().iter() {
        let halves = halves(mode);
        if writes_one_place && halves[0].data != halves[1].data {
            return Err("it writes two values to one address, and which remains is not known");
        }
        is_plain &= halves[..count].iter().all(|half| half.is_plain(mode));
        forward &= writes_one_place || !halves[0].overwrites(&halves[1]);
        backward &= !halves[1].overwrites(&halves[0]);
    }
    let order = &(if forward || !backward { [0, 1] } else { [1, 0] })[..count];
    let copies_result = writes_one_place && form.has_result;
    site.clear();
    if is_plain && (forward || backward) && !copies_result {
        let halves = halves(0);
        order
            .iter()
            .for_each(|&index| site.push(halves[index].plain(pair, form)));
        return Ok(());
    }
    let mut halves = halves(site.mode()?);
    // Each half of this exchange overwrites a source of the other, so one result takes a detour.
    let result = halves[0].result.clone();
    if !forward && !backward {
        let detour = site.scratch_vgprs(form.dwords)?;
        // Another patch may have computed in those registers.
        site.push(waits::vector_results());
        halves[0].result = detour..detour + form.dwords;
    }
    let mut far_address = None;
    for &index in order {
        emit(site, form, &halves[index], &mut far_address)?;
    }
    let from = halves[0].result.clone();
    let to = if copies_result {
        halves[1].result.clone()
    } else {
        result
    };
    if from != to {
        await_result_register(site);
        for (to, from) in to.zip(from) {
            site.emit(op::V_MOV_B32_E64, &[Arg::Vgpr(to), Arg::Vgpr(from)])?;
        }
        site.push(waits::vector_results());
    } else if far_address.is_some() {
        // The next patch may write that register.
        site.push(waits::vector_sources());
    }
    Ok(())
}

/// Emits a half. `far_address` is the scratch register with the raised address, once there is one.
fn emit(
    site: &mut Site,
    form: DsForm,
    half: &HalfAccess,
    far_address: &mut Option<u16>,
) -> RuleResult {
    let mut address = half.address;
    if half.offset >= OFFSET_LIMIT {
        address = match *far_address {
            Some(known) => known,
            None if form.has_data => {
                let scratch = *far_address.insert(site.scratch_vgprs(1)?);
                raise_address(site, scratch, half.address)?
            }
            None => {
                await_result_register(site);
                raise_address(site, half.result.start, half.address)?
            }
        };
    }
    let [result, address, data] = [half.result.start, address, half.data.start].map(Arg::Vgpr);
    let operands = &[result, address, data][usize::from(!form.has_result)..];
    let operands = &operands[..operands.len() - usize::from(!form.has_data)];
    let offset = half.offset % OFFSET_LIMIT;
    site.emit_with(form.half, operands, |half| {
        half.with(field::DS_OFFSET, offset)
    })
}

/// LDS operations finish in order among themselves, so code need not have waited for an earlier one
/// that uses a load's result register. Arithmetic that writes it first must.
pub fn await_result_register(site: &mut Site) {
    site.push(waits::lds());
    site.push(waits::vector_sources());
}

fn raise_address(site: &mut Site, to: u16, from: u16) -> RuleResult<u16> {
    let operands = [Arg::Vgpr(to), Arg::Vgpr(from), Arg::bits(OFFSET_LIMIT)];
    site.emit(op::V_ADD_NC_U32_E64, &operands)?;
    site.push(waits::vector_results());
    Ok(to)
}
