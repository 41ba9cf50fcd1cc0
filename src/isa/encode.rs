//! Builds an instruction from an opcode and operands, refusing what the hardware does not allow.

use super::instruction::Suffix;
use super::operand::{FIRST_VGPR, SCC};
use super::table::{OperandForm, OperandPlace, Slot};
use super::{Family, Field, Instruction, Op, Value};

/// Encodes `op` with its explicit operands in assembly order; `None` if that is impossible.
///
/// - Immediates and modifiers keep their defaults; set them with [`Instruction::with`].
/// - `off` is [`Value::NULL`]. Operands that assembly leaves out at the end may be left out here.
/// - An atomic returns if it is given a destination, and a buffer address is an offset (`offen`).
/// - A literal takes 32 bits if it fits them unsigned, or else 64.
/// - A dual instruction cannot be encoded, because its `Op` does not name the halves.
pub fn encode(op: Op, operands: &[Value]) -> Option<Instruction> {
    let row = op.row();
    if matches!(op.family(), Family::Vopd | Family::Vopd3) {
        return None;
    }
    let mut slots = row.explicit;
    if let [destination, rest @ ..] = slots
        && destination.writes
        && is_optional(destination)
        && !matches!(operands.get(2), Some(Value::Vector(_)))
    {
        slots = rest;
    }
    let may_end_early = matches!(op.family(), Family::Vflat | Family::Vimage | Family::Smem);
    if operands.len() > slots.len() || operands.len() < slots.len() && !may_end_early {
        return None;
    }

    if !has_descriptors(op, slots, operands) {
        return None;
    }

    let mut partial = PartialInstruction {
        bits: row.bits,
        literal: None,
    };
    let values = operands.iter().chain(std::iter::repeat(&Value::NULL));
    for (slot, &value) in slots.iter().zip(values) {
        partial.place(slot, value)?;
    }
    let (literal, suffix) = partial.literal.unwrap_or((0, Suffix::None));
    let allows_64_bits = row.words == 1;
    if suffix == Suffix::Literal64 && !allows_64_bits {
        return None;
    }
    let bits = partial.bits | u128::from(literal).unbounded_shl(32 * u32::from(row.words));
    let instruction = Instruction::new(op, bits, row.words + suffix.words(), suffix);
    let aligned = |(slot, &value)| is_aligned(&instruction, slot, value);
    (slots.iter().zip(operands).all(aligned) && fits_scalar_bus(op, slots, operands))
        .then_some(instruction)
}

/// The words of `op` with some fields set, for constants. Unlike [`encode`], it checks no operand.
pub(crate) const fn words_of<const N: usize>(op: Op, mut fields: &[(Field, u32)]) -> [u32; N] {
    assert!(op.row().words as usize == N);
    let mut bits = op.row().bits;
    while let [(field, value), rest @ ..] = fields {
        bits = field.insert(bits, *value);
        fields = rest;
    }
    let mut words = [0; N];
    let mut index = 0;
    while index < N {
        words[index] = (bits >> (32 * index)) as u32;
        index += 1;
    }
    words
}

/// [`words_of`] for an instruction of one word.
pub(crate) const fn word_of(op: Op, fields: &[(Field, u32)]) -> u32 {
    words_of::<1>(op, fields)[0]
}

struct PartialInstruction {
    bits: u128,
    literal: Option<(u64, Suffix)>,
}

impl PartialInstruction {
    fn place(&mut self, slot: &Slot, value: Value) -> Option<()> {
        if let (OperandForm::Widths(bits, _), true) = (slot.form, is_optional(slot)) {
            if value == Value::NULL {
                return Some(());
            }
            self.bits |= 1 << bits[0];
        }
        let (field, number) = match (slot.place, value) {
            (OperandPlace::Vcc, Value::VCC_LO) => return Some(()),
            (OperandPlace::Literal, Value::Literal(literal)) => {
                return self.share(slot, literal, slot.dwords == 2).map(drop);
            }
            (_, Value::Vector(128..)) if slot.holds_half_in_number() => return None,
            (OperandPlace::Vgpr(field), Value::Vector(number)) => (field, number.into()),
            (OperandPlace::ScalarPair(field), Value::Scalar(number)) => {
                (field, (number / 2).into())
            }
            (OperandPlace::Selector(field), _) => (field, self.selector(slot, value)?),
            _ => return None,
        };
        self.bits = field.insert(self.bits, number);
        (number <= field.max()).then_some(())
    }

    fn selector(&mut self, slot: &Slot, value: Value) -> Option<u32> {
        let takes = &slot.takes;
        let takes_special = takes.scalar && takes.inline;
        let (allowed, selector) = match value {
            Value::Vector(number) => return takes.vector.then_some(FIRST_VGPR + u32::from(number)),
            Value::Literal(literal) if takes.literal => {
                return self.share(slot, literal, literal > u32::MAX.into());
            }
            Value::Scalar(number @ ..128) => {
                (takes.scalar || takes.m0 && value == Value::M0, number)
            }
            Value::Inline(number @ (128..=208 | 240..=248)) => (takes.inline, number),
            // The flat-scratch base and the apertures.
            Value::Inline(number @ (230 | 231 | 235..=238)) => (takes_special, number),
            Value::Scc => (takes_special, SCC),
            _ => return None,
        };
        allowed.then_some(selector.into())
    }

    /// Stores the instruction's one literal, and gives the selector for it.
    fn share(&mut self, slot: &Slot, literal: u64, wide: bool) -> Option<u32> {
        let largest = slot.constant.literal_mask().into();
        let (suffix, selector, fits) = match wide {
            true => (Suffix::Literal64, 254, slot.dwords == 2),
            false => (Suffix::Literal32, 255, literal <= largest),
        };
        let stored = *self.literal.get_or_insert((literal, suffix));
        (fits && stored == (literal, suffix)).then_some(selector)
    }
}

fn is_optional(slot: &Slot) -> bool {
    matches!(slot.form, OperandForm::Widths(_, [0, ..]))
}

/// A descriptor cannot be null, except that a tensor may lack both of its last two groups.
fn has_descriptors(op: Op, slots: &[Slot], operands: &[Value]) -> bool {
    let is_null = |index| {
        operands
            .get(index)
            .is_none_or(|&value| value == Value::NULL)
    };
    let required = match op.family() {
        Family::Vimage if is_null(2) && is_null(3) => 2,
        _ => slots.len(),
    };
    (0..required).all(|index| !is_null(index) || slots[index].dwords < 4 || slots[index].writes)
}

/// Register tuples start on an even number, and scalar ones wider than a pair on a multiple of 4.
fn is_aligned(instruction: &Instruction, slot: &Slot, value: Value) -> bool {
    let dwords = match slot.form {
        OperandForm::Address(_) => instruction.operand(slot).map_or(1, |found| found.dwords),
        _ => slot.dwords,
    };
    match (value, dwords) {
        (_, 1) => true,
        (Value::Vector(number), _) | (Value::Scalar(number), 2) => number % 2 == 0,
        (Value::Scalar(number), _) => number % 4 == 0,
        _ => true,
    }
}

/// A vector instruction reads at most two different scalars or literals; a 64-bit shift only one.
fn fits_scalar_bus(op: Op, slots: &[Slot], operands: &[Value]) -> bool {
    use super::op::*;
    let limit = match op {
        V_LSHLREV_B64_E32 | V_LSHLREV_B64_E64 | V_LSHRREV_B64 | V_ASHRREV_I64 => 1,
        // These also read VCC.
        V_DIV_FMAS_F32 | V_DIV_FMAS_F64 => 1,
        _ if op.is_valu() => 2,
        _ => return true,
    };
    let uses_bus = |index: usize| {
        let is_free = matches!(operands[index], Value::Vector(_) | Value::NULL)
            || matches!(operands[index], Value::Inline(128..=208 | 240..=248));
        slots[index].reads && !is_free
    };
    let is_repeat = |index: usize| {
        let read = |index: usize| (uses_bus(index), operands[index], slots[index].dwords);
        (0..index).any(|earlier| read(earlier) == read(index))
    };
    let reads = (0..operands.len()).filter(|&index| uses_bus(index) && !is_repeat(index));
    reads.count() <= limit
}
