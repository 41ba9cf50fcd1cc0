//! The VGPR bank mode: which quarter of the 1,024 registers each operand position reaches.
//!
//! Compilers keep all banks at 0 across calls, but hand-written code need not. So that is assumed
//! only where the whole call graph is seen to keep to it.

use std::ops::Range;

use super::flow::Transfer;
use super::graph::{Analysis, EntryKind, Solution};
use crate::isa::{Bank, Instruction, Operand, Value, field, op};

const HW_REG_MODE: u32 = 1;

/// The modes that are possible at a place. Knowing them all, and not just that they differ, lets
/// a rule use what they have in common.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Modes([u64; 4]);

impl Modes {
    const ANY: Self = Self([!0; 4]);
    const ZERO: Self = Self([1, 0, 0, 0]);

    fn only(mode: u8) -> Self {
        let mut modes = [0; 4];
        modes[usize::from(mode / 64)] = 1 << (mode % 64);
        Self(modes)
    }

    fn or(self, other: Self) -> Self {
        Self(std::array::from_fn(|i| self.0[i] | other.0[i]))
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = u8> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let group = rest.iter().position(|&bits| bits != 0)?;
            let bit = rest[group].trailing_zeros();
            rest[group] &= rest[group] - 1;
            Some(64 * group as u8 + bit as u8)
        })
    }

    /// The mode, if all paths agree on it.
    #[inline]
    pub fn known(self) -> Option<u8> {
        let mut modes = self.iter();
        modes.next().filter(|_| modes.next().is_none())
    }
}

pub fn bank_of(mode: u8, field: Bank) -> u8 {
    mode >> (2 * field as u8) & 3
}

pub fn with_bank(mode: u8, field: Bank, bank: u8) -> u8 {
    let shift = 2 * field as u8;
    mode & !(3 << shift) | bank << shift
}

/// The registers of a VGPR operand in a mode. A tuple may run on into the next bank.
pub fn physical(operand: &Operand, mode: u8) -> Option<Range<u16>> {
    let Value::Vector(number) = operand.value else {
        return None;
    };
    let bank = operand.bank.map_or(0, |field| bank_of(mode, field));
    let first = 256 * u16::from(bank) + u16::from(number);
    Some(first..first + u16::from(operand.dwords))
}

/// Whether an instruction is an `s_setreg*` of any part of MODE.
pub fn is_mode_write(instruction: &Instruction) -> bool {
    matches!(instruction.op(), op::S_SETREG_B32 | op::S_SETREG_IMM32_B32)
        && instruction.get(field::SIMM16) & 0x3f == HW_REG_MODE
}

/// The mode after an instruction. Any write of MODE sets all banks, whatever field it names.
pub fn mode_after(instruction: &Instruction, before: Option<u8>) -> Option<u8> {
    match instruction.op() {
        op::S_SET_VGPR_MSB => Some(instruction.get(field::SIMM16) as u8),
        // MODE has the destination's bank lowest, and `s_set_vgpr_msb` has it highest.
        op::S_SETREG_IMM32_B32 if is_mode_write(instruction) => {
            Some(((instruction.words()[1] >> 12) as u8).rotate_right(2))
        }
        op::S_SETREG_B32 if is_mode_write(instruction) => None,
        _ => before,
    }
}

impl Analysis<'_> {
    /// The modes in which the instruction at `address` can run.
    #[inline]
    pub fn modes(&self, address: u64) -> Modes {
        // Most programs never select another bank, and need no call graph to show that.
        if self.program.scan.bank_writes.is_empty() {
            return Modes::ZERO;
        }
        let solution = self.modes.get_or_init(|| {
            let is_conventional = self.program.keeps_bank_convention(self.unit);
            let at_calls = if is_conventional {
                Modes::ZERO
            } else {
                Modes::ANY
            };
            (!is_conventional || self.writes_banks()).then(|| self.solve_modes(at_calls))
        });
        solution.as_ref().map_or(Modes::ZERO, |s| *s.at(address))
    }

    fn writes_banks(&self) -> bool {
        let unit = &self.program.units[self.unit];
        unit.switches_banks || (unit.loses_banks && self.has_upper_banks())
    }

    /// Whether the unit may use VGPRs past v255. If not, working code has bank 0 in every field
    /// that it uses.
    fn has_upper_banks(&self) -> bool {
        let owners = self.owners();
        self.program.units[self.unit].switches_banks || !owners.is_known || owners.most_vgprs > 256
    }

    /// Whether every call, return and unknown jump of the unit is made with all banks at 0.
    pub(super) fn leaves_in_bank_zero(&self) -> bool {
        let program = self.program;
        let ranges = program.units[self.unit].ranges.iter();
        let mut exits = ranges
            .flat_map(|range| program.transfers.within(range))
            .filter(|site| !matches!(site.transfer, Transfer::Jump(_)))
            .peekable();
        if exits.peek().is_none() || !self.writes_banks() {
            return true;
        }
        let solution = self.solve_modes(Modes::ZERO);
        exits.all(|site| *solution.at(site.address) == Modes::ZERO)
    }

    fn solve_modes(&self, at_calls: Modes) -> Solution<Modes> {
        let seed = |entry| match entry {
            EntryKind::Kernel => Modes::ZERO,
            EntryKind::Callable | EntryKind::Unreachable => at_calls,
        };
        let has_upper_banks = self.has_upper_banks();
        self.solve_sparse(
            |code| [&code.special, &code.branches],
            seed,
            Modes::or,
            |modes, address, instruction| {
                let Some(instruction) = instruction else {
                    return modes;
                };
                match (instruction.op(), mode_after(instruction, None)) {
                    (op::S_CALL_I64 | op::S_SWAP_PC_I64, _) => at_calls,
                    (op::S_SETREG_B32, _) if is_mode_write(instruction) && has_upper_banks => {
                        Modes::ANY
                    }
                    (op::S_SET_VGPR_MSB, Some(mode)) if self.follows_mode_write(address) => {
                        Modes::only(mode).or(modes)
                    }
                    (_, mode) => mode.map_or(modes, Modes::only),
                }
            },
        )
    }

    /// The hardware can lose a bank switch that directly follows a write of MODE.
    fn follows_mode_write(&self, address: u64) -> bool {
        let code = self.program.text.of(address);
        let earliest = address.saturating_sub(8).max(code.addresses.start);
        let earlier = code.special.within(earliest..address);
        earlier
            .filter(|&start| code.bank_switch(start).is_none())
            .any(|start| {
                let ends_here = |write: &Instruction| start + write.size() as u64 == address;
                code.fetch(start)
                    .filter(ends_here)
                    .is_some_and(|i| is_mode_write(&i))
            })
    }
}
