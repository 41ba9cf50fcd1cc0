//! What one instruction does to the constants and pointers on a path.

use super::Addition;
use super::path::{Known, Location, Pointer, Scc, WalkState};
use super::walk::{ComputedJump, ComputedLoad, PC, Sum};
use super::walker::Walker;
use crate::isa::{Family, Instruction, Operand, Value, field, op};
use crate::program::banks::{mode_after, physical};
use crate::program::flow::{constant, scalar_offset};

/// Uses of a PC value count as part of its idiom up to this many bytes behind the `s_get_pc_i64`.
const LONGEST_IDIOM: u64 = 2048;
const LANES: u32 = 32;
/// The scalar selectors above this one are M0 and EXEC.
const NULL_SELECTOR: u8 = 124;

/// One half of a scalar operand.
fn read(path: &WalkState, operand: &Operand, half: u8) -> Option<Known> {
    match (constant(operand.value), operand.value) {
        (Some(value), _) => Some(Known::Constant((value >> (32 * half)) as u32)),
        (None, Value::Scalar(number)) => path.get(Location::Sgpr(number + half)),
        _ => None,
    }
}

fn write(path: &mut WalkState, operand: &Operand, half: u8, content: Option<Known>) {
    if let (Value::Scalar(number), false) = (operand.value, operand.value == Value::NULL) {
        path.set(Location::Sgpr(number + half), content);
    }
}

fn number(content: Option<Known>) -> Option<u32> {
    match content? {
        Known::Constant(value) => Some(value),
        _ => None,
    }
}

fn pointer(path: &WalkState, operand: &Operand) -> Option<Pointer> {
    match read(path, operand, 0)? {
        Known::Low(pointer) => Some(pointer),
        _ => None,
    }
}

/// Splits the sources of a sum or difference into the one that `is_base`, and the addend.
fn base_and_addend(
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

fn signed_addend(low: u32, high: u32, negates: bool) -> i64 {
    let value = (u64::from(high) << 32 | u64::from(low)) as i64;
    if negates { value.wrapping_neg() } else { value }
}

/// Whether an operand covers a location. In an unknown mode, a VGPR may be that of any bank.
fn covers(operand: &Operand, mode: Option<u8>, location: Location) -> bool {
    match (location, operand.value) {
        (Location::Sgpr(held), Value::Scalar(first)) => {
            (first..first + operand.dwords).contains(&held)
        }
        (Location::Lane(held, _), Value::Vector(first)) => match mode {
            Some(mode) => physical(operand, mode).is_some_and(|range| range.contains(&held)),
            None => (held as u8).wrapping_sub(first) < operand.dwords,
        },
        _ => false,
    }
}

impl Walker<'_> {
    pub(super) fn step(&mut self, path: &mut WalkState, instruction: &Instruction) {
        let operands = instruction.operands();
        // Any instruction may read EXEC or M0, so a pointer there is out of sight.
        let is_followed = match instruction.op() {
            _ if matches!(operands.first(), Some(o) if o.writes && is_m0_or_exec(o)) => None,
            op::S_MOV_B32 | op::S_MOV_B64 => {
                let halves = [0, 1].map(|half| read(path, &operands[1], half));
                for half in 0..operands[0].dwords {
                    write(path, &operands[0], half, halves[usize::from(half)]);
                }
                Some(())
            }
            op::S_MOVK_I32 => {
                let value = instruction.get(field::SIMM16) as i16 as u32;
                write(path, &operands[0], 0, Some(Known::Constant(value)));
                Some(())
            }
            // The sign extension that gfx1200 needs changes nothing here.
            op::S_SEXT_I32_I16 => (read(path, &operands[1], 0) == Some(Known::High))
                .then(|| write(path, &operands[0], 0, Some(Known::High))),
            op::S_ADD_NC_U64 => self.add_wide(path, instruction, &operands, false),
            op::S_SUB_NC_U64 => self.add_wide(path, instruction, &operands, true),
            op::S_ADD_CO_U32 | op::S_ADD_CO_I32 => self.add_low(path, instruction, false),
            op::S_SUB_CO_U32 | op::S_SUB_CO_I32 => self.add_low(path, instruction, true),
            op::S_ADD_CO_CI_U32 => self.add_high(path, instruction, false),
            op::S_SUB_CO_CI_U32 => self.add_high(path, instruction, true),
            op::V_WRITELANE_B32 => self.spill(path, &operands),
            op::V_READLANE_B32 => self
                .lane(path, &operands[1], &operands[2])
                .map(|lane| write(path, &operands[0], 0, path.get(lane))),
            _ => None,
        };
        if is_followed.is_none() {
            self.step_other(path, instruction, &operands);
        }
        path.mode = mode_after(instruction, path.mode);
    }

    /// Any instruction that makes no new pointer. It uses the pointers that it reads, and ends
    /// those that it overwrites.
    fn step_other(
        &mut self,
        path: &mut WalkState,
        instruction: &Instruction,
        operands: &[Operand],
    ) {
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
            for (location, held) in path.pointers() {
                if covers(operand, path.mode, location) {
                    let is_base = operand.dwords == 2 && pointer(path, operand) == Some(held);
                    self.use_pointer(path, instruction, held, is_base);
                }
            }
        }
        for operand in operands.iter().filter(|operand| operand.writes) {
            let mode = path.mode;
            let is_certain = !operand.partial && (mode.is_some() || operand.bank.is_none());
            for (location, held) in path.pointers() {
                if !is_certain && covers(operand, mode, location) {
                    self.escape(held);
                }
            }
            path.contents
                .retain(|&(location, _)| !covers(operand, mode, location));
            if operand.value == Value::Scc {
                path.scc = scc.map_or(Scc::Unknown, Scc::Known);
            }
        }
        if let Some(result) = result {
            write(path, &operands[0], 0, Some(Known::Constant(result as u32)));
        }
    }

    /// `is_base` says that a 64-bit operand is this very pointer.
    fn use_pointer(
        &mut self,
        path: &WalkState,
        user: &Instruction,
        pointer: Pointer,
        is_base: bool,
    ) {
        let (site, op) = (path.address, user.op());
        match op {
            _ if !is_base => self.escape(pointer),
            op::S_PREFETCH_INST | op::S_PREFETCH_DATA => {
                let start = pointer.address.wrapping_add_signed(scalar_offset(user));
                self.walk.prefetch = self.walk.prefetch.max(Some(start));
                self.used(pointer).is_prefetched = true;
            }
            op::S_SET_PC_I64 | op::S_SWAP_PC_I64 => {
                self.used(pointer);
                self.walk.jumps.push(ComputedJump {
                    site,
                    target: pointer.address,
                    sum: pointer.sum,
                    is_indexed: pointer.is_indexed,
                    is_exclusive: path.is_exclusive,
                    leaves_function: op == op::S_SWAP_PC_I64
                        || !self.function.contains(&pointer.address),
                });
            }
            _ => {
                self.escape(pointer);
                let is_scalar = op.family() == Family::Smem;
                if is_scalar || (op.family() == Family::Vglobal && op != op::GLOBAL_PREFETCH_B8) {
                    let operands = user.operands();
                    let has_offset =
                        |o: &Operand| o.reads && o.dwords == 1 && o.value != Value::NULL;
                    let offset = if is_scalar { scalar_offset(user) } else { 0 };
                    self.walk.loads.push(ComputedLoad {
                        site,
                        address: pointer.address.wrapping_add_signed(offset),
                        is_indexed: pointer.is_indexed || operands.iter().any(has_offset),
                    });
                }
            }
        }
        self.extend_idiom(path, user);
    }

    fn extend_idiom(&mut self, path: &WalkState, instruction: &Instruction) {
        let end = path.address + instruction.size() as u64;
        if end <= self.walk.origin + LONGEST_IDIOM {
            self.walk.idiom.end = self.walk.idiom.end.max(end);
        }
    }

    /// The pointer after the instruction at `at` adds `delta` to it.
    fn add(&mut self, path: &WalkState, base: Pointer, delta: Option<i64>, at: u64) -> Pointer {
        let Some(delta) = delta.filter(|_| !base.is_indexed) else {
            self.walk.additions.push((at, None));
            return Pointer {
                is_indexed: true,
                ..base
            };
        };
        let address = base.address.wrapping_add_signed(delta);
        self.walk.additions.push((at, Some(address)));
        let sums = &mut self.walk.sums;
        let known = match base.sum {
            PC => sums.iter().rposition(|sum| sum.formed_at == at),
            sum => Some(sum),
        };
        let sum = known.unwrap_or_else(|| {
            sums.push(Sum {
                formed_at: at,
                is_exclusive: path.is_exclusive,
                ..Sum::default()
            });
            sums.len() - 1
        });
        if !sums[sum].is_used {
            sums[sum].target = address;
        }
        Pointer {
            address,
            is_indexed: false,
            sum,
        }
    }

    /// Notes that `addition` made `sum` from the PC value. Returns the sum, unless it need not be
    /// followed.
    fn complete(&mut self, path: &WalkState, sum: Pointer, addition: Addition) -> Option<Known> {
        let formed = &mut self.walk.sums[sum.sum];
        formed.addition = Some(addition);
        formed.replaces_pc &= path.is_exclusive && !path.has_branched;
        // Data never moves, so an address there is kept whatever uses it.
        if formed.replaces_pc && self.object.is_data(sum.address) {
            self.escape(sum);
            return None;
        }
        Some(Known::Low(sum))
    }

    /// Notes whether an addition overwrites the only copy of the PC value.
    fn note_replacement(&mut self, path: &WalkState, sum: Pointer, to: &Operand, from: &Operand) {
        let is_alone = to.value == from.value && path.pointers().count() == 1;
        self.walk.sums[sum.sum].replaces_pc = is_alone;
    }

    fn add_wide(
        &mut self,
        path: &mut WalkState,
        add: &Instruction,
        operands: &[Operand],
        subtracts: bool,
    ) -> Option<()> {
        let (source, addend) =
            base_and_addend(operands, subtracts, |o| pointer(path, o).is_some())?;
        let base = pointer(path, source).filter(|_| read(path, source, 1) == Some(Known::High))?;
        let [low, high] = [0, 1].map(|half| number(read(path, addend, half)));
        let delta = low
            .zip(high)
            .map(|(low, high)| signed_addend(low, high, subtracts));
        let sum = self.add(path, base, delta, path.address);
        let mut content = Some(Known::Low(sum));
        if base.sum != sum.sum && !subtracts && constant(addend.value).is_some() {
            self.note_replacement(path, sum, &operands[0], source);
            content = self.complete(path, sum, Addition::Wide(path.address));
        }
        self.extend_idiom(path, add);
        write(path, &operands[0], 0, content);
        write(path, &operands[0], 1, Some(Known::High));
        Some(())
    }

    /// The addition to a pointer's low half. The addend counts as signed until `add_high` sees the
    /// rest.
    fn add_low(&mut self, path: &mut WalkState, add: &Instruction, subtracts: bool) -> Option<()> {
        let operands = add.operands();
        let (source, operand) =
            base_and_addend(&operands, subtracts, |o| pointer(path, o).is_some())?;
        let Value::Scalar(low) = operands[0].value else {
            return None;
        };
        let base = pointer(path, source)?;
        let addend = number(read(path, operand, 0));
        let delta =
            addend.map(|addend| signed_addend(addend, (addend as i32 >> 31) as u32, subtracts));
        let sum = self.add(path, base, delta, path.address);
        if base.sum != sum.sum {
            self.note_replacement(path, sum, &operands[0], source);
        }
        path.scc = addend.map_or(Scc::Unknown, |addend| Scc::Carry {
            at: path.address,
            low,
            base,
            addend,
            subtracts,
            is_patchable: add.op() == op::S_ADD_CO_U32 && constant(operand.value).is_some(),
        });
        self.extend_idiom(path, add);
        write(path, &operands[0], 0, Some(Known::Low(sum)));
        Some(())
    }

    fn add_high(&mut self, path: &mut WalkState, add: &Instruction, borrows: bool) -> Option<()> {
        let operands = add.operands();
        let is_high = |operand: &Operand| read(path, operand, 0) == Some(Known::High);
        let (_, operand) = base_and_addend(&operands, borrows, is_high)?;
        if let Scc::Carry {
            at,
            low,
            base,
            addend,
            subtracts,
            is_patchable,
        } = path.scc
            && let Some(Known::Low(_)) = path.get(Location::Sgpr(low))
        {
            let high = number(read(path, operand, 0)).filter(|_| subtracts == borrows);
            let sum = self.add(
                path,
                base,
                high.map(|high| signed_addend(addend, high, subtracts)),
                at,
            );
            let content =
                match base.sum != sum.sum && is_patchable && constant(operand.value).is_some() {
                    true => self.complete(path, sum, Addition::Halves(at, path.address)),
                    false => Some(Known::Low(sum)),
                };
            path.set(Location::Sgpr(low), content);
            self.extend_idiom(path, add);
        }
        path.scc = Scc::Unknown;
        write(path, &operands[0], 0, Some(Known::High));
        Some(())
    }

    /// Follows a `v_writelane_b32`, unless it spills a function's address. A caller may spill
    /// hundreds of those for its whole length, so they simply escape.
    fn spill(&mut self, path: &mut WalkState, operands: &[Operand]) -> Option<()> {
        let is_function = |at| {
            self.text.thunks.body(at).is_some()
                || (self.text.is_start(at) && self.functions.may_start_at(self.text, at))
        };
        let content = match read(path, &operands[1], 0) {
            Some(Known::Low(pointer)) if is_function(pointer.address) => return None,
            content => content.filter(|content| !matches!(content, Known::Constant(_))),
        };
        let lane = self.lane(path, &operands[0], &operands[2])?;
        path.set(lane, content);
        Some(())
    }

    fn lane(&self, path: &mut WalkState, vector: &Operand, lane: &Operand) -> Option<Location> {
        let lane = constant(lane.value)? as u32 % LANES;
        if path.mode.is_none() && !path.has_branched && path.is_exclusive {
            path.mode = self.mode_on_straight_path(path.address);
        }
        Some(Location::Lane(
            physical(vector, path.mode?)?.start,
            lane as u8,
        ))
    }

    /// The bank mode that the instructions in front of an address show, with no label between.
    fn mode_on_straight_path(&self, address: u64) -> Option<u8> {
        let code = self.text.of(address);
        let label = code.labels.within(self.function.start..address + 1).last();
        let start = label.unwrap_or(self.function.start);
        let special = code.special.within(start..address);
        let at_start = (start == self.function.start).then_some(0);
        special.fold(at_start, |mode, event| {
            mode_after(&code.fetch(event)?, mode)
        })
    }
}

fn is_m0_or_exec(operand: &Operand) -> bool {
    matches!(operand.value, Value::Scalar(selector) if selector > NULL_SELECTOR)
}
