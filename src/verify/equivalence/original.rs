//! The meaning of the instructions that the proof cannot treat as opaque.
//!
//! This is the verifier's own statement of each erratum.
//! `docs/internals/verifier.md` lists what it assumes.

use super::execute::execute;
use super::matrix::{K128_F16, MatrixProduct};
use super::state::SymbolicState;
use super::templates::{self, Conversions};
use super::terms::{Register, Term};
use super::{Check, ensure, is_idle, lanes, lds};
use crate::isa::{Field, Instruction, Op, field, op};

const SLEEP_FOREVER: u32 = 1 << 15;
const LONGEST_SLEEP: u32 = 0x7F;
const KEEP_F16_DENORMALS: u8 = 0b1100;
const OUTPUT_MODIFIER: Field = Field::bits(60, 59);

/// A few instructions have two right patches, with different terms.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Usual,
    Other,
}

pub fn has_other_way(original: &Instruction) -> bool {
    original.op() == op::TENSOR_LOAD_TO_LDS || needs_denormals(original)
}

/// Whether a patch may depend on MODE's denormal bits.
pub fn needs_denormals(original: &Instruction) -> bool {
    original.op().is_matrix() && K128_F16.contains(&original.op().code())
}

/// Runs an instruction of the input. Returns the register of that instruction which a patch may
/// clobber, if there is one.
pub fn specify(
    state: &mut SymbolicState,
    original: &Instruction,
    way: Way,
) -> Check<Option<Register>> {
    let has_clamp = original.get(field::VOP3_CLAMP) != 0;
    match original.op() {
        op if op == op::S_CLAUSE || is_idle(op) => {}
        op::S_BARRIER_SIGNAL_ISFIRST => {
            execute(state, &original.with_op(op::S_BARRIER_SIGNAL))?;
            return Ok(Some(Register::Scc));
        }
        op::S_MONITOR_SLEEP if original.get(field::SIMM16) & SLEEP_FOREVER != 0 => {
            execute(state, &original.with(field::SIMM16, LONGEST_SLEEP))?
        }
        op::TENSOR_LOAD_TO_LDS => return load_without_multicast(state, original, way).map(Some),
        op::V_CVT_F32_FP8_E64 | op::V_CVT_PK_FP8_F32 | op::V_CVT_SR_FP8_F32 if has_clamp => {
            convert_ue5m3(state, original)?
        }
        op if let Some(global) = without_cluster(op) => execute(state, &original.with_op(global))?,
        _ if let Some(product) = MatrixProduct::of(original) => multiply(state, &product, way)?,
        _ if lds::execute_original(state, original) => {}
        _ => execute(state, original)?,
    }
    Ok(None)
}

/// The `global_load_*` that has the name of a `cluster_load_*`.
fn without_cluster(op: Op) -> Option<Op> {
    let name = op.mnemonic().strip_prefix("cluster_")?;
    Op::all().find(|other| other.mnemonic().strip_prefix("global_") == Some(name))
}

fn multiply(state: &mut SymbolicState, product: &MatrixProduct, way: Way) -> Check {
    if !product.has_f16_result() {
        return product.execute(state);
    }
    let conversions = match (way, state.denormals) {
        (Way::Usual, Some(bits)) => Conversions::Float(bits | KEEP_F16_DENORMALS),
        _ => Conversions::Integer,
    };
    product.execute_through_f32(state, conversions)
}

/// The load sees a mask of 0, always or else outside a cluster. Returns the mask's register.
fn load_without_multicast(
    state: &mut SymbolicState,
    load: &Instruction,
    way: Way,
) -> Check<Register> {
    let operands = load.operands();
    let mut registers = operands.iter().map(|group| state.registers(group));
    let mask = registers.nth(1).and_then(|mut group| group.next());
    let mask = mask.ok_or("its descriptor has no register for the mask")?;
    let named = operands.iter().flat_map(|group| state.registers(group));
    ensure!(
        named.filter(|&register| register == mask).count() == 1,
        "its mask is part of another descriptor group"
    );
    let old = state.get(mask);
    let new = match way {
        Way::Usual => templates::without_mask(state.terms, old),
        Way::Other => templates::without_mask_outside_clusters(state.terms, old),
    };
    state.set(mask, new);
    execute(state, load)?;
    state.written.clear();
    Ok(mask)
}

/// UE5M3 has no sign, so the modifiers of the sources change nothing.
fn convert_ue5m3(state: &mut SymbolicState, conversion: &Instruction) -> Check {
    let (terms, operands) = (state.terms, conversion.operands());
    let source = |index: usize| -> Term { state.read_as_32_bits(&operands[index])[0] };
    let first = match conversion.has_dpp() {
        true => lanes::dpp_source(state, conversion),
        false => Some(source(1)),
    };
    let first = first
        .filter(|_| conversion.get(OUTPUT_MODIFIER) == 0)
        .ok_or("the proof does not know this form of a conversion")?;
    let select = conversion.get(field::VOP3_OPSEL);
    let result = match conversion.op() {
        op::V_CVT_F32_FP8_E64 => {
            let byte = [0, 2, 1, 3][select as usize % 4];
            templates::f32_from_ue5m3(terms, first, byte)
        }
        op::V_CVT_PK_FP8_F32 => {
            templates::ue5m3_pair(terms, source(0), [first, source(2)], select / 8)
        }
        _ => templates::stochastic_ue5m3(terms, source(0), first, source(2), select / 4),
    };
    state.write(&operands[0], [result]);
    Ok(())
}
