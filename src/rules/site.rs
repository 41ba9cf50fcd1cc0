//! One instruction that a rule looks at, and the code that is built to stand for it.
//!
//! Rules name VGPRs by their physical numbers. The site switches banks where that needs it, and
//! switches back at the end.

use std::ops::Range;

use super::scratch::Spills;
use super::{Edits, FixUp, FixUpKind, RuleResult, States, waits};
use crate::isa::{self, Instruction, Op, Operand, Value, field, op};
use crate::program::{Analysis, Code, Modes, Needs, Registers, VGPRS, physical, with_bank};

const UNKNOWN_MODE: &str = "its patch must switch VGPR banks, and the paths to it do not show one \
                            bank mode";

const LOOK_BACK: usize = 64;

/// An operand of an instruction that a rule emits.
#[derive(Clone, Copy, PartialEq)]
pub enum Arg {
    Vgpr(u16),
    Other(Value),
}

impl Arg {
    pub const fn int(value: i32) -> Self {
        Self::Other(Value::int(value))
    }

    pub const fn bits(value: u32) -> Self {
        Self::int(value as i32)
    }

    pub const fn sgpr(selector: u8) -> Self {
        Self::Other(Value::Scalar(selector))
    }
}

pub struct Site<'a> {
    pub analysis: &'a Analysis<'a>,
    pub(super) states: &'a States,
    pub text: &'a Code<'a>,
    pub address: u64,
    /// As it is in the input.
    pub instruction: Instruction,
    /// What stands for it so far.
    code: &'a mut Vec<Instruction>,
    /// The mode at the end of `code`, while that is not the site's own.
    switched_to: Option<u8>,
    is_changed: bool,
    is_kept: bool,
    rules: u32,
    pub(super) scratch: Option<Box<Registers>>,
    /// With the position in `code` of the instruction that holds it.
    fix_up: Option<(usize, FixUpKind, u64)>,
    pub(super) needs: Needs,
    pub(super) has_borrowed_vgpr: bool,
    pub(super) spills: Option<Spills>,
    notice: Option<&'static str>,
}

impl<'a> Site<'a> {
    pub(super) fn new(
        analysis: &'a Analysis<'a>,
        states: &'a States,
        text: &'a Code<'a>,
        address: u64,
        instruction: Instruction,
        code: &'a mut Vec<Instruction>,
    ) -> Self {
        code.clear();
        code.push(instruction);
        Self {
            analysis,
            states,
            text,
            address,
            instruction,
            code,
            switched_to: None,
            is_changed: false,
            is_kept: false,
            rules: 0,
            scratch: None,
            fix_up: None,
            needs: Needs::default(),
            has_borrowed_vgpr: false,
            spills: None,
            notice: None,
        }
    }

    pub(super) fn run(&mut self, apply: fn(&mut Site) -> RuleResult, bit: u32) -> RuleResult {
        apply(self)?;
        self.reload_spills()?;
        self.restore_mode();
        if std::mem::take(&mut self.has_borrowed_vgpr) {
            // A load may be the next to write that register.
            self.push(waits::vector_results());
        }
        if std::mem::take(&mut self.is_changed) {
            self.rules |= bit;
        }
        Ok(())
    }

    pub(super) fn finish(self, edits: &mut Edits) {
        if self.rules != 0 || self.is_kept {
            edits.push(self.address, self.instruction.size(), self.rules, self.code);
        }
        edits
            .fix_ups
            .extend(self.fix_up.map(|(position, kind, target)| {
                FixUp {
                    site: self.address..self.next(),
                    tail: self.code[position + 1..]
                        .iter()
                        .map(|i| i.size() as u32)
                        .sum(),
                    kind,
                    target,
                }
            }));
        edits.needs = edits.needs.max(&self.needs);
        edits
            .notices
            .extend(self.notice.map(|notice| (self.address, notice)));
    }

    /// The address behind the instruction.
    pub fn next(&self) -> u64 {
        self.address + self.instruction.size() as u64
    }

    pub fn modes(&self) -> Modes {
        self.analysis.modes(self.address)
    }

    pub fn mode(&self) -> RuleResult<u8> {
        self.modes().known().ok_or(UNKNOWN_MODE)
    }

    /// An operand of the instruction, as an operand for new ones.
    pub fn arg(&self, operand: &Operand) -> RuleResult<Arg> {
        Ok(match (physical(operand, self.mode()?), operand.value) {
            (Some(registers), _) => Arg::Vgpr(registers.start),
            (None, value) => Arg::Other(value),
        })
    }

    /// The first register of one of the instruction's VGPR operands.
    pub fn vgpr(&self, operand: &Operand) -> RuleResult<u16> {
        let registers = physical(operand, self.mode()?).ok_or("an operand must be a VGPR")?;
        Ok(registers.start)
    }

    /// Lists the site among the edits even if nothing changes, for a rule's `finish` to add to.
    pub fn keep(&mut self) {
        self.is_kept = true;
    }

    pub fn notice(&mut self, notice: &'static str) {
        self.notice = Some(notice);
    }

    /// What earlier rules made of the instruction.
    pub fn patch(&self) -> &[Instruction] {
        self.code
    }

    /// Where the instruction is in the [patch](Self::patch), which must have kept its opcode.
    pub fn position(&self) -> usize {
        let position = self
            .code
            .iter()
            .position(|kept| kept.op() == self.instruction.op());
        position.expect("no earlier rule changes this opcode")
    }

    /// Replaces a part of the [patch](Self::patch), in the bank mode that holds there.
    pub fn splice(&mut self, part: Range<usize>, new: impl IntoIterator<Item = Instruction>) {
        self.code.splice(part, new);
        self.is_changed = true;
    }

    /// Drops the instruction, and whatever earlier rules made of it.
    pub fn clear(&mut self) {
        self.code.clear();
        self.is_changed = true;
    }

    pub fn replace(&mut self, instruction: Instruction) {
        self.clear();
        self.push(instruction);
    }

    /// Adds an instruction that runs in the site's own bank mode.
    #[inline]
    pub fn push(&mut self, instruction: Instruction) {
        if self.switched_to.is_some() && instruction.operands().iter().any(|o| o.bank.is_some()) {
            self.restore_mode();
        }
        self.code.push(instruction);
        self.is_changed = true;
    }

    /// Adds a wait, unless the patch has it already. The patch must not have used memory since.
    pub fn wait_once(&mut self, wait: Instruction) {
        if !self.code.contains(&wait) {
            self.push(wait);
        }
    }

    /// Replaces the instruction at `position` of the [patch](Self::patch) by what `build` adds.
    pub fn rebuild(
        &mut self,
        position: usize,
        build: impl FnOnce(&mut Self) -> RuleResult,
    ) -> RuleResult {
        let rest = self.code.split_off(position);
        build(self)?;
        self.restore_mode();
        self.code.extend(&rest[1..]);
        Ok(())
    }

    /// Leaves the distance in the instruction that was added last to the layout.
    pub fn fix_up(&mut self, kind: FixUpKind, target: u64) {
        self.fix_up = Some((self.code.len() - 1, kind, target));
    }

    /// Adds an instruction that runs in `mode`.
    pub fn push_in(&mut self, mode: u8, instruction: Instruction) -> RuleResult {
        let is_valu = |instruction: &Instruction| instruction.op().is_valu();
        if is_valu(&instruction)
            && !self.code.iter().any(is_valu)
            && self.may_follow_transcendental()
        {
            self.code.push(waits::v_nop());
        }
        self.switch(self.mode()?, mode);
        self.code.push(instruction);
        self.is_changed = true;
        Ok(())
    }

    /// Whether the last vector instruction before the site may be a transcendental one. That runs
    /// beside the next, which must not read its result or write its source; no wait helps.
    fn may_follow_transcendental(&self) -> bool {
        let mut earlier = self.text.straight_line_before(self.address).take(LOOK_BACK);
        earlier
            .find(|(_, i)| i.op().is_valu())
            .is_none_or(|(_, i)| i.op().is_transcendental())
    }

    /// Adds an instruction with no VGPR operand.
    pub fn scalar(&mut self, op: Op, operands: &[Value]) -> RuleResult {
        self.push(encode(op, operands)?);
        Ok(())
    }

    /// Adds an instruction, with its operands in assembly order.
    pub fn emit(&mut self, op: Op, args: &[Arg]) -> RuleResult {
        self.emit_with(op, args, |instruction| instruction)
    }

    /// [`emit`](Self::emit), with `finish` to set the fields that are no operands.
    pub fn emit_with(
        &mut self,
        op: Op,
        args: &[Arg],
        finish: impl Fn(Instruction) -> Instruction,
    ) -> RuleResult {
        let mut values = [Value::NULL; 6];
        for (value, arg) in values.iter_mut().zip(args) {
            *value = match *arg {
                Arg::Vgpr(number) if number >= VGPRS => return Err("an operand lies past v1023"),
                Arg::Vgpr(number) => Value::Vector(number as u8),
                Arg::Other(value) => value,
            };
        }
        let instruction = finish(encode(op, &values[..args.len()])?);
        let mut mode = self.switched_to.unwrap_or(self.mode()?);
        for (operand, arg) in instruction.operands().iter().zip(args) {
            if let (Some(field), Arg::Vgpr(number)) = (operand.bank, arg) {
                mode = with_bank(mode, field, (number / 256) as u8);
            }
        }
        self.push_in(mode, instruction)
    }

    pub(super) fn restore_mode(&mut self) {
        if let Some(Ok(own)) = self.switched_to.map(|_| self.mode()) {
            self.switch(own, own);
        }
    }

    fn switch(&mut self, own: u8, to: u8) {
        let from = self.switched_to.unwrap_or(own);
        if from != to {
            // A replayed load would read its address from the new bank. The wait also keeps the
            // switch away from a write of MODE in front of it, which would lose it.
            let switch = isa::encode(op::S_SET_VGPR_MSB, &[]).expect("it has no operands");
            let modes = u32::from(from) << 8 | u32::from(to);
            self.code
                .extend([waits::replays(), switch.with(field::SIMM16, modes)]);
        }
        self.switched_to = (to != own).then_some(to);
    }
}

/// The operand of `s_getreg_b32` for `size` bits of a hardware register.
pub const fn hwreg(register: u32, offset: u32, size: u32) -> u32 {
    register | offset << 6 | (size - 1) << 11
}

pub fn encode(op: Op, operands: &[Value]) -> RuleResult<Instruction> {
    isa::encode(op, operands).ok_or("its operands have no encoding in the replacement")
}
