//! What an instruction reads and writes.

use std::ops::Deref;

use super::instruction::Suffix;
use super::table::{OperandForm, OperandPlace, Slot};
use super::{Field, Instruction, Op, field, op};

/// What an operand names: a register or a constant.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Value {
    /// A selector below 128: s0-s105, VCC, the trap temporaries, null, M0 or EXEC.
    Scalar(u8),
    /// The low eight bits of a VGPR's number; `s_set_vgpr_msb` supplies the rest.
    Vector(u8),
    /// Any other selector: constants, apertures, the flat-scratch base.
    Inline(u8),
    /// A constant in the words behind the instruction.
    Literal(u64),
    /// The scalar condition code.
    Scc,
}

/// Selectors with a meaning of their own.
pub(super) const VCCZ: u8 = 251;
pub(super) const EXECZ: u8 = 252;
pub(super) const SCC: u8 = 253;
pub(super) const FIRST_VGPR: u32 = 256;

/// The bit that a dual instruction's second destination takes the opposite of.
const FIRST_DESTINATION_PARITY: u8 = 56;

impl Value {
    /// The low half of VCC, which is all of it in a wave of 32 lanes.
    pub const VCC_LO: Value = Value::Scalar(106);
    /// The high half of VCC.
    pub const VCC_HI: Value = Value::Scalar(107);
    /// Reads as 0 and discards writes. It also stands for an address operand that is `off`.
    pub const NULL: Value = Value::Scalar(124);
    /// The M0 register.
    pub const M0: Value = Value::Scalar(125);
    /// The mask of active lanes.
    pub const EXEC_LO: Value = Value::Scalar(126);

    /// An inline constant if there is one, or else a 32-bit literal.
    pub const fn int(value: i32) -> Value {
        match value {
            0..=64 => Value::Inline((128 + value) as u8),
            -16..0 => Value::Inline((192 - value) as u8),
            _ => Value::Literal(value as u32 as u64),
        }
    }
}

/// A field of `s_set_vgpr_msb`; `as u8` gives its position in the immediate, in units of two bits.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Bank {
    /// The bank of the first source.
    Src0,
    /// The bank of the second source.
    Src1,
    /// The bank of the third source.
    Src2,
    /// The bank of the destination.
    Dst,
}

/// One register range or constant that an instruction uses.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Operand {
    /// The first register, or the constant.
    pub value: Value,
    /// How many registers it spans. A lane mask spans one. So does null, even in a 64-bit
    /// operand, since the register behind it is M0.
    pub dwords: u8,
    /// Whether the instruction reads it.
    pub reads: bool,
    /// Whether the instruction writes it.
    pub writes: bool,
    /// The write may keep some old bits, even in active lanes.
    pub partial: bool,
    /// `None` for all but VGPRs, and for the scales of a matrix instruction, which are in bank 0.
    pub bank: Option<Bank>,
    /// `None` if the opcode implies the operand.
    pub field: Option<Field>,
}

impl Operand {
    const fn implied_read(value: Value) -> Operand {
        Operand {
            value,
            dwords: 1,
            reads: true,
            writes: false,
            partial: false,
            bank: None,
            field: None,
        }
    }
}

/// An instruction's operands: those that assembly shows, in its order, then the implicit ones.
#[derive(Clone, Copy, Debug)]
pub struct Operands {
    /// A dual instruction shows up to eight; VCC, EXEC, M0 and SCC can be implicit.
    list: [Operand; 12],
    length: u8,
    shown: u8,
}

impl Operands {
    /// The operands that assembly shows, which are what `encode` takes.
    pub fn explicit(&self) -> &[Operand] {
        &self.list[..self.shown.into()]
    }

    fn push(&mut self, operand: Operand) {
        self.list[usize::from(self.length)] = operand;
        self.length += 1;
    }

    fn imply(&mut self, operand: Operand) {
        if !self[self.shown.into()..].contains(&operand) {
            self.push(operand);
        }
    }
}

impl Deref for Operands {
    type Target = [Operand];

    fn deref(&self) -> &[Operand] {
        &self.list[..self.length.into()]
    }
}

impl Instruction {
    /// All that it reads and writes, apart from memory.
    pub fn operands(&self) -> Operands {
        let mut operands = Operands {
            list: [Operand::implied_read(Value::NULL); _],
            length: 0,
            shown: 0,
        };
        let (first, second) = self.rows();
        let mut names_condition = false;
        for row in [first].into_iter().chain(second) {
            for slot in row.explicit {
                if let Some(operand) = self.operand(slot) {
                    names_condition |= matches!(operand.value, Value::Inline(VCCZ | EXECZ));
                    operands.push(operand);
                }
            }
        }
        operands.shown = operands.length;
        for &operand in first.implicit {
            operands.push(operand);
        }
        for &operand in second.map_or(&[][..], |row| row.implicit) {
            operands.imply(operand);
        }
        if names_condition {
            for (selector, mask) in [(VCCZ, Value::VCC_LO), (EXECZ, Value::EXEC_LO)] {
                if operands.iter().any(|o| o.value == Value::Inline(selector)) {
                    operands.imply(Operand::implied_read(mask));
                }
            }
        }
        for &value in self.mirrored_in_hardware_register() {
            operands.imply(Operand::implied_read(value));
        }
        operands
    }

    /// The [`operands`](Self::operands) that it writes, without the cost of listing the others.
    #[inline]
    pub fn for_each_destination(&self, mut visit: impl FnMut(&Operand)) {
        let (first, second) = self.rows();
        for row in std::iter::once(first).chain(second) {
            let may_write =
                |slot: &&Slot| slot.writes || matches!(slot.form, OperandForm::Returns(_));
            for slot in row.explicit.iter().filter(may_write) {
                self.operand(slot)
                    .iter()
                    .filter(|o| o.writes)
                    .for_each(&mut visit);
            }
            row.implicit
                .iter()
                .filter(|o| o.writes)
                .for_each(&mut visit);
        }
    }

    /// Each operation with its share of the instruction's `operands`: one, or the two halves of a
    /// dual instruction. A half comes with an opcode only if it is a move or a `v_cndmask`.
    pub fn halves<'a>(
        &self,
        operands: &'a Operands,
    ) -> impl Iterator<Item = (Option<Op>, &'a [Operand])> {
        const DUAL_MOV: u16 = 8;
        const DUAL_CNDMASK: u16 = 9;
        let halves = match self.rows() {
            (first, Some(second)) => {
                let (x, y) = operands.explicit().split_at(first.explicit.len());
                [(first, x), (second, y)].map(|(row, operands)| match row.code {
                    DUAL_MOV => Some((Some(op::V_MOV_B32_E32), operands)),
                    DUAL_CNDMASK => Some((Some(op::V_CNDMASK_B32_E32), operands)),
                    _ => Some((None, operands)),
                })
            }
            _ => [Some((Some(self.op()), &**operands)), None],
        };
        halves.into_iter().flatten()
    }

    /// STATUS holds VCCZ and EXECZ, and STATE_PRIV holds SCC.
    fn mirrored_in_hardware_register(&self) -> &'static [Value] {
        match (self.op(), self.get(field::SIMM16) % 64) {
            (op::S_GETREG_B32, 2) => &[Value::VCC_LO, Value::EXEC_LO],
            (op::S_GETREG_B32, 4) => &[Value::Scc],
            _ => &[],
        }
    }

    /// `None` for the destination of an atomic that returns nothing.
    #[inline(always)]
    pub(super) fn operand(&self, slot: &Slot) -> Option<Operand> {
        let (mut value, field) = self.locate(slot);
        let (mut dwords, mut writes) = (slot.dwords, slot.writes);
        match slot.form {
            OperandForm::Constant => {}
            OperandForm::Widths(bits, widths) => dwords = widths[self.gather(bits)],
            OperandForm::Address(base) if self.select(self.get(base)) == Value::NULL => dwords *= 2,
            OperandForm::Address(_) => {}
            OperandForm::Returns(bit) => writes = self.bit(bit),
        }
        if dwords == 0 && writes {
            return None;
        }
        if dwords == 0 || value == Value::NULL {
            (value, dwords) = (Value::NULL, 1);
        }
        if let (Value::Vector(number), true) = (&mut value, slot.holds_half_in_number()) {
            *number &= 0x7f;
        }
        Some(Operand {
            value,
            dwords,
            reads: slot.reads,
            writes,
            // DPP skips the lanes that its masks leave out or that have no source lane.
            partial: writes && (slot.partial || self.suffix.is_dpp()),
            bank: slot.bank.filter(|_| matches!(value, Value::Vector(_))),
            field,
        })
    }

    #[inline(always)]
    fn locate(&self, slot: &Slot) -> (Value, Option<Field>) {
        let vector = |field| (Value::Vector(self.get(field) as u8), Some(field));
        match slot.place {
            OperandPlace::Selector(_) if self.is_dpp_source(slot) => {
                vector(Field::bits(self.suffix_start() + 7, self.suffix_start()))
            }
            OperandPlace::Selector(field) => (self.select(self.get(field)), Some(field)),
            OperandPlace::Vgpr(field) => vector(field),
            OperandPlace::ScalarPair(field) => (self.select(2 * self.get(field)), Some(field)),
            OperandPlace::OtherParity(field) => {
                let parity = u8::from(!self.bit(FIRST_DESTINATION_PARITY));
                let number = (self.get(field) as u8) << 1 | parity;
                (Value::Vector(number), Some(field))
            }
            OperandPlace::Literal => (self.select(255), None),
            OperandPlace::Vcc => (Value::VCC_LO, None),
        }
    }

    /// Whether this is the first source and a DPP suffix holds its register.
    #[inline]
    pub(super) fn is_dpp_source(&self, slot: &Slot) -> bool {
        self.suffix.is_dpp()
            && matches!(
                slot.place,
                OperandPlace::Selector(field::VOP_SRC0 | field::VOP3_SRC0)
            )
    }

    #[inline]
    fn select(&self, selector: u32) -> Value {
        let low = selector as u8;
        match (selector, self.suffix) {
            (FIRST_VGPR.., _) => Value::Vector(low),
            (..128, _) => Value::Scalar(low),
            (254 | 255, Suffix::Literal32 | Suffix::Literal64) => {
                Value::Literal(self.suffix_bits())
            }
            _ if low == SCC => Value::Scc,
            _ => Value::Inline(low),
        }
    }
}

impl Slot {
    /// The short encodings pick a 16-bit operand's half with the top bit of the register number.
    #[inline]
    pub(super) fn holds_half_in_number(&self) -> bool {
        match (self.place, self.high) {
            (OperandPlace::Selector(field) | OperandPlace::Vgpr(field), Some(bit)) => {
                field.contains(bit)
            }
            _ => false,
        }
    }
}
