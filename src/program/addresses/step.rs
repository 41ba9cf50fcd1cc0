//! What one instruction does to the constants and pointers on a path.

use super::path::{Path, Pointer, Scc, Slot, Tracer, Word};
use super::{Form, Usage};
use crate::isa::{Family, Instruction, Op, Operand, Value, field, op};
use crate::program::banks::physical;
use crate::program::flow::{constant, scalar_offset};

/// How far back a bank switch is looked for when a counter is parked in a VGPR.
const MODE_LOOK_BACK: u64 = 1 << 16;
const LONGEST_IDIOM: u64 = 2048;

pub(super) fn is_scalar_arithmetic(instruction: &Instruction) -> bool {
    matches!(
        instruction.family(),
        Family::Sop1 | Family::Sop2 | Family::Sopk
    )
}

/// Whether an opcode accesses memory, other than as a hint.
fn is_load(op: Op) -> bool {
    let is_hint = matches!(
        op,
        op::S_PREFETCH_INST | op::S_PREFETCH_DATA | op::GLOBAL_PREFETCH_B8
    );
    !is_hint && (op.family() == Family::Smem || op.is_vector_memory())
}

fn is_vector_addition(op: Op) -> bool {
    let starts = ["v_add", "v_sub", "v_lshl_add", "v_mad"];
    starts.iter().any(|start| op.mnemonic().starts_with(start))
}

/// One half of a scalar operand.
fn read(path: &Path, operand: &Operand, half: u8) -> Option<Word> {
    match (constant(operand.value), operand.value) {
        (Some(value), _) => Some(Word::Constant((value >> (32 * half)) as u32)),
        (None, Value::Scalar(number)) => path.get(Slot::Sgpr(number + half)),
        _ => None,
    }
}

fn write(path: &mut Path, operand: &Operand, half: u8, word: Option<Word>) {
    if let (Value::Scalar(number), false) = (operand.value, operand.value == Value::NULL) {
        path.set(Slot::Sgpr(number + half), word);
    }
}

fn number(word: Option<Word>) -> Option<u32> {
    match word? {
        Word::Constant(value) => Some(value),
        _ => None,
    }
}

fn pointer(path: &Path, operand: &Operand) -> Option<Pointer> {
    match read(path, operand, 0)? {
        Word::Low(pointer) => Some(pointer),
        _ => None,
    }
}

/// Of the two sources of a sum or difference, the one that `is_base`, and then the other.
fn split(
    operands: &[Operand],
    subtracts: bool,
    is_base: impl Fn(&Operand) -> bool,
) -> Option<(&Operand, &Operand)> {
    match (is_base(&operands[1]), is_base(&operands[2])) {
        (true, false) => Some((&operands[1], &operands[2])),
        (false, true) if !subtracts => Some((&operands[2], &operands[1])),
        _ => None,
    }
}

impl Tracer<'_> {
    pub(super) fn start(&mut self, path: &mut Path, get_pc: &Instruction) {
        let counter = Pointer {
            address: Some(self.trace.counter()),
            reference: None,
            is_past_branch: false,
        };
        let destination = &get_pc.operands()[0];
        write(path, destination, 0, Some(Word::Low(counter)));
        write(path, destination, 1, Some(Word::High));
    }

    pub(super) fn step(&mut self, path: &mut Path, instruction: &Instruction) {
        let operands = instruction.operands();
        let op = instruction.op();
        let is_followed = match op {
            op::S_MOV_B32 | op::S_MOV_B64 => {
                let halves = [0, 1].map(|half| read(path, &operands[1], half));
                for half in 0..operands[0].dwords {
                    write(path, &operands[0], half, halves[usize::from(half)]);
                }
                Some(())
            }
            op::S_MOVK_I32 => {
                let value = instruction.get(field::SIMM16) as i16 as u32;
                write(path, &operands[0], 0, Some(Word::Constant(value)));
                Some(())
            }
            // The sign extension that gfx1200 needs changes nothing here.
            op::S_SEXT_I32_I16 => (read(path, &operands[1], 0) == Some(Word::High))
                .then(|| write(path, &operands[0], 0, Some(Word::High))),
            op::S_ADD_NC_U64 => self.add_wide(path, instruction, &operands, false),
            op::S_SUB_NC_U64 => self.add_wide(path, instruction, &operands, true),
            op::S_ADD_CO_U32 | op::S_ADD_CO_I32 => self.add_low(path, instruction, false),
            op::S_SUB_CO_U32 | op::S_SUB_CO_I32 => self.add_low(path, instruction, true),
            op::S_ADD_CO_CI_U32 => self.add_high(path, instruction, false),
            op::S_SUB_CO_CI_U32 => self.add_high(path, instruction, true),
            op::V_WRITELANE_B32 => self.lane(path, &operands[0], &operands[2]).map(|lane| {
                let word = read(path, &operands[1], 0);
                path.set(lane, word.filter(|word| !matches!(word, Word::Constant(_))));
            }),
            op::V_READLANE_B32 => (self.lane(path, &operands[1], &operands[2]))
                .map(|lane| write(path, &operands[0], 0, path.get(lane))),
            op::S_SET_VGPR_MSB => {
                path.mode = Some(instruction.get(field::SIMM16) as u8);
                Some(())
            }
            _ => None,
        };
        if is_followed.is_none() {
            self.step_other(path, instruction, &operands);
        }
    }

    /// Any instruction that makes no pointer: it uses those it reads, and ends what it writes.
    fn step_other(&mut self, path: &mut Path, instruction: &Instruction, operands: &[Operand]) {
        let source = |index| number(read(path, operands.get(index)?, 0)).map(|v| v as i32);
        let [first, second, third] = [0, 1, 2].map(source);
        let compare = |holds: fn(&i32, &i32) -> bool| Some(holds(&first?, &second?));
        let (result, scc) = match instruction.op() {
            op::S_ADD_CO_U32 | op::S_ADD_CO_I32 => {
                (second.zip(third).map(|(a, b)| a.wrapping_add(b)), None)
            }
            op::S_SUB_CO_U32 | op::S_SUB_CO_I32 => {
                (second.zip(third).map(|(a, b)| a.wrapping_sub(b)), None)
            }
            op::S_ABS_I32 => (second.map(i32::wrapping_abs), None),
            op::S_CMP_GE_I32 => (None, compare(i32::ge)),
            op::S_CMP_GT_I32 => (None, compare(i32::gt)),
            op::S_CMP_LE_I32 => (None, compare(i32::le)),
            op::S_CMP_LT_I32 => (None, compare(i32::lt)),
            _ => (None, None),
        };
        for operand in operands.iter().filter(|operand| operand.reads) {
            let covers = self.slots(path, operand);
            for index in 0..path.words.len() {
                if let (slot, Word::Low(pointer)) = path.words[index]
                    && covers(slot)
                {
                    self.use_pointer(path, instruction, pointer);
                }
            }
        }
        for operand in operands.iter().filter(|operand| operand.writes) {
            let covers = self.slots(path, operand);
            path.words.retain(|&(slot, _)| !covers(slot));
            if operand.value == Value::Scc {
                path.scc = scc.map_or(Scc::Unknown, Scc::Known);
            }
        }
        if let Some(result) = result {
            write(path, &operands[0], 0, Some(Word::Constant(result as u32)));
        }
    }

    fn use_pointer(&mut self, path: &Path, instruction: &Instruction, mut pointer: Pointer) {
        let at = path.address;
        let usage = match instruction.op() {
            op if is_load(op) => Usage::Load,
            _ if pointer.is_past_branch => return,
            op::S_PREFETCH_INST | op::S_PREFETCH_DATA => {
                let base = pointer.address.unwrap_or(self.trace.counter());
                if pointer.reference.is_none() || !self.is_data(base) {
                    let start = base.wrapping_add_signed(scalar_offset(instruction));
                    self.trace.prefetch = self.trace.prefetch.max(Some(start));
                }
                return self.note_use(pointer, Usage::Prefetch, at);
            }
            op::S_SET_PC_I64 | op::S_SWAP_PC_I64 => {
                if pointer.address.is_none() {
                    return self.refuse(at, "its target is an address plus a run-time offset");
                }
                pointer = self.add(path, pointer, Some(0), at);
                let into_code = pointer.address.is_some_and(|target| !self.is_data(target));
                (self.followed).extend(pointer.reference.filter(|_| into_code).map(|i| (at, i)));
                Usage::Transfer(path.is_exclusive.then_some(at))
            }
            op if is_vector_addition(op) => Usage::Indexed,
            _ => Usage::Other,
        };
        if pointer.reference.is_none() {
            self.refuse(at, "it uses the program counter with no constant added");
        }
        self.note_use(pointer, usage, at);
        self.extend_idiom(path, instruction);
    }

    fn extend_idiom(&mut self, path: &Path, instruction: &Instruction) {
        let end = path.address + instruction.size() as u64;
        if end <= self.trace.get_pc + LONGEST_IDIOM {
            self.trace.idiom.end = self.trace.idiom.end.max(end);
        }
    }

    fn add_wide(
        &mut self,
        path: &mut Path,
        add: &Instruction,
        operands: &[Operand],
        subtracts: bool,
    ) -> Option<()> {
        let (base, addend) = split(operands, subtracts, |o| pointer(path, o).is_some())?;
        let [low, high] = [0, 1].map(|half| number(read(path, addend, half)));
        let delta = low.zip(high).map(|(low, high)| join(low, high, subtracts));
        let base = pointer(path, base)?;
        let sum = self.add(path, base, delta, path.address);
        if let (None, Some(index)) = (base.reference, sum.reference)
            && !subtracts
            && constant(addend.value).is_some()
        {
            self.trace.references[index].form = Form::Wide(path.address);
        }
        self.extend_idiom(path, add);
        write(path, &operands[0], 0, Some(Word::Low(sum)));
        write(path, &operands[0], 1, Some(Word::High));
        Some(())
    }

    /// Until the high half follows, the addend counts as signed.
    fn add_low(&mut self, path: &mut Path, add: &Instruction, subtracts: bool) -> Option<()> {
        let operands = add.operands();
        let (source, operand) = split(&operands, subtracts, |o| pointer(path, o).is_some())?;
        let Value::Scalar(low) = operands[0].value else {
            return None;
        };
        let base = pointer(path, source)?;
        let addend = number(read(path, operand, 0));
        let delta = addend.map(|addend| join(addend, (addend as i32 >> 31) as u32, subtracts));
        let patchable = add.op() == op::S_ADD_CO_U32
            && base.reference.is_none()
            && constant(operand.value).is_some();
        path.scc = addend.map_or(Scc::Unknown, |addend| Scc::Carry {
            low,
            base,
            addend,
            subtracts,
            patchable: patchable.then_some(path.address),
        });
        let sum = self.add(path, base, delta, path.address);
        self.extend_idiom(path, add);
        write(path, &operands[0], 0, Some(Word::Low(sum)));
        Some(())
    }

    fn add_high(&mut self, path: &mut Path, add: &Instruction, borrows: bool) -> Option<()> {
        let operands = add.operands();
        let is_high = |operand: &Operand| read(path, operand, 0) == Some(Word::High);
        let (_, operand) = split(&operands, borrows, is_high)?;
        if let Scc::Carry {
            low,
            base,
            addend,
            subtracts,
            patchable,
        } = path.scc
            && let Some(Word::Low(so_far)) = path.get(Slot::Sgpr(low))
        {
            let high = number(read(path, operand, 0)).filter(|_| subtracts == borrows);
            let delta = high.map(|high| join(addend, high, subtracts));
            let formed_at = (so_far.reference).map(|i| self.trace.references[i].formed_at);
            let sum = self.add(path, base, delta, formed_at.unwrap_or(0));
            if let (Some(first), Some(index), Some(_)) =
                (patchable, sum.reference, constant(operand.value))
            {
                self.trace.references[index].form = Form::Halves(first, path.address);
            }
            path.set(Slot::Sgpr(low), Some(Word::Low(sum)));
            self.extend_idiom(path, add);
        }
        path.scc = Scc::Unknown;
        write(path, &operands[0], 0, Some(Word::High));
        Some(())
    }

    /// The first physical register of a VGPR operand.
    fn vgpr(&self, path: &mut Path, operand: &Operand) -> Option<u16> {
        let mode = *path.mode.get_or_insert_with(|| {
            let get_pc = self.trace.get_pc;
            let code = self.text.of(get_pc);
            let from = get_pc.saturating_sub(MODE_LOOK_BACK);
            let events = code.events.within(from.max(code.addresses.start)..get_pc);
            let switches = (events.filter_map(|address| code.fetch(address)))
                .filter(|event| matches!(event.op(), op::S_SET_VGPR_MSB | op::S_ENDPGM));
            switches.last().map_or(0, |s| s.get(field::SIMM16) as u8)
        });
        physical(operand, mode).map(|range| range.start)
    }

    fn lane(&self, path: &mut Path, vector: &Operand, lane: &Operand) -> Option<Slot> {
        let lane = number(read(path, lane, 0))? % 32;
        Some(Slot::Lane(self.vgpr(path, vector)?, lane as u8))
    }

    /// A test for whether an operand covers a slot.
    fn slots(&self, path: &mut Path, operand: &Operand) -> impl Fn(Slot) -> bool + use<> {
        let has_lanes = (path.words.iter()).any(|(slot, _)| matches!(slot, Slot::Lane(..)));
        let vgpr = has_lanes.then(|| self.vgpr(path, operand)).flatten();
        let Operand { value, dwords, .. } = *operand;
        move |slot| match (slot, value, vgpr) {
            (Slot::Sgpr(held), Value::Scalar(first), _) => (first..first + dwords).contains(&held),
            (Slot::Lane(held, _), _, Some(first)) => {
                (first..first + u16::from(dwords)).contains(&held)
            }
            _ => false,
        }
    }
}

fn join(low: u32, high: u32, negates: bool) -> i64 {
    let value = (u64::from(high) << 32 | u64::from(low)) as i64;
    if negates { value.wrapping_neg() } else { value }
}
