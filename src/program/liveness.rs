//! Which registers may still be read after an instruction.
//!
//! Nothing is inferred from a calling convention: a call, a return or an unknown word reads
//! everything.
//!
//! A vector write reaches only the active lanes. So it ends the life of a value only for places
//! from which it is reached with EXEC unchanged, and serves a later read only under the same EXEC.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::Registers;
use super::graph::{Analysis, BasicBlock};
use crate::isa::{Instruction, Value, field, op};

/// The id of the trap that aborts a program. No wave returns from it.
const ABORT_TRAP: u32 = 2;

/// Whether an instruction may read registers that its operands do not name, as a debugger does.
pub(super) fn may_read_anything(instruction: &Instruction) -> bool {
    instruction.indexes_registers()
        || instruction.op() == op::S_TRAP && instruction.get(field::SIMM16) % 16 != ABORT_TRAP
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Live {
    /// Read before they are overwritten, as seen by the lanes that are active here.
    pub active: Registers,
    /// The VGPRs that are read before they are overwritten and before EXEC changes.
    same_exec: Registers,
    /// The VGPRs that may be read in a lane which is not active here.
    any_lane: Registers,
}

/// What a sequence of instructions does to liveness.
#[derive(Default)]
pub(super) struct Effect {
    reads: Live,
    /// All SGPRs that it overwrites, and the VGPRs that it overwrites before it changes EXEC.
    kills: Registers,
    /// The VGPRs that it overwrites under the EXEC with which it ends.
    last_kills: Registers,
    changes_exec: bool,
}

impl Effect {
    pub fn reading(registers: Registers) -> Self {
        Self {
            reads: Live {
                active: registers,
                same_exec: Registers::default(),
                any_lane: registers.only_vectors(),
            },
            ..Self::default()
        }
    }

    /// That of one instruction, less that of any code which it calls.
    pub fn of_operands(instruction: Option<Instruction>, mode: Option<u8>) -> Self {
        let Some(instruction) = instruction.filter(|known| !may_read_anything(known)) else {
            return Self::reading(Registers::ALL);
        };
        let mut effect = Self::default();
        // It may set SCC or leave it, and it reads no register that liveness is asked about.
        if instruction.op() == op::S_BARRIER_SIGNAL_ISFIRST {
            return effect;
        }
        for operand in instruction.operands().iter() {
            if operand.reads {
                effect.reads.active.add_operand(operand, mode);
            }
            let is_certain = mode.is_some() || operand.bank.is_none();
            if operand.writes && !operand.partial && is_certain {
                effect.kills.add_operand(operand, mode);
            }
            effect.changes_exec |= operand.writes && operand.value == Value::EXEC_LO;
        }
        match instruction.reads_other_lanes() {
            true => effect.reads.any_lane = effect.reads.active.only_vectors(),
            false => effect.reads.same_exec = effect.reads.active.only_vectors(),
        }
        effect.last_kills = effect.kills.only_vectors();
        effect
    }

    pub fn live_before(&self, after: &Live) -> Live {
        let mut through = *after;
        through.same_exec = after.same_exec.without(&self.last_kills);
        if self.changes_exec {
            through.any_lane = after.any_lane.with(&std::mem::take(&mut through.same_exec));
            let scalars = after.active.without(&Registers::ALL.only_vectors());
            through.active = scalars.with(&through.any_lane);
        }
        through.active = through.active.without(&self.kills);
        through.with(&self.reads)
    }

    /// This effect, followed by `later`.
    pub fn then(&self, later: &Self) -> Self {
        let kills = match self.changes_exec {
            true => later.kills.without(&Registers::ALL.only_vectors()),
            false => later.kills,
        };
        Self {
            reads: self.live_before(&later.reads),
            kills: kills.with(&self.kills),
            last_kills: match later.changes_exec {
                true => later.last_kills,
                false => later.last_kills.with(&self.last_kills),
            },
            changes_exec: self.changes_exec || later.changes_exec,
        }
    }
}

impl Live {
    const ALL: Self = Self {
        active: Registers::ALL,
        same_exec: Registers::ALL.only_vectors(),
        any_lane: Registers::ALL.only_vectors(),
    };

    pub fn with(&self, other: &Self) -> Self {
        Self {
            active: self.active.with(&other.active),
            same_exec: self.same_exec.with(&other.same_exec),
            any_lane: self.any_lane.with(&other.any_lane),
        }
    }
}

pub(super) struct Liveness {
    /// By block.
    at_start: Vec<Live>,
    /// What is live after each site of the block that was last asked about, last site first.
    sites: Vec<(u64, Registers)>,
}

fn live_at_end(block: &BasicBlock, at_start: &[Live]) -> Live {
    let beyond = if block.escapes {
        Live::ALL
    } else {
        Live::default()
    };
    block
        .successors
        .iter()
        .flatten()
        .fold(beyond, |live, &next| live.with(&at_start[next]))
}

impl Analysis<'_> {
    /// The registers that may be read after the instruction at one of the marked sites.
    pub fn live_after(&self, site: u64) -> Registers {
        let liveness = self
            .liveness
            .get_or_init(|| RefCell::new(self.solve_liveness()));
        let Liveness { at_start, sites } = &mut *liveness.borrow_mut();
        let find = |sites: &[(u64, _)]| sites.binary_search_by(|known| site.cmp(&known.0));
        if find(sites).is_err() {
            let block = &self.blocks()[self.block_at(site)];
            let code = self.program.text.of(site);
            let mut live = live_at_end(block, at_start);
            sites.clear();
            let addresses: Vec<u64> = code.starts.within(block.range.clone()).collect();
            for &address in addresses.iter().rev() {
                if code.sites.has(address) {
                    sites.push((address, live.active));
                }
                live = self.effect(address, code.fetch(address)).live_before(&live);
            }
        }
        find(sites).map_or(Registers::ALL, |position| sites[position].1)
    }

    fn effect(&self, address: u64, instruction: Option<Instruction>) -> Effect {
        match instruction.map(|known| known.op()) {
            Some(op::S_CALL_I64 | op::S_SWAP_PC_I64) => Effect::reading(Registers::ALL),
            _ => Effect::of_operands(instruction, self.modes(address).known()),
        }
    }

    fn solve_liveness(&self) -> Liveness {
        let blocks = self.blocks();
        let effects = blocks.iter().map(|block| {
            self.instructions(block)
                .fold(Effect::default(), |so_far, (address, instruction)| {
                    so_far.then(&self.effect(address, instruction))
                })
        });
        let effects: Vec<Effect> = effects.collect();
        let mut predecessors = vec![Vec::new(); blocks.len()];
        for (index, block) in blocks.iter().enumerate() {
            block
                .successors
                .iter()
                .flatten()
                .for_each(|&next| predecessors[next].push(index));
        }
        let mut at_start = vec![Live::default(); blocks.len()];
        let mut pending: BTreeSet<usize> = (0..blocks.len()).collect();
        while let Some(index) = pending.pop_last() {
            let live = effects[index].live_before(&live_at_end(&blocks[index], &at_start));
            if live != at_start[index] {
                at_start[index] = live;
                pending.extend(&predecessors[index]);
            }
        }
        Liveness {
            at_start,
            sites: Vec::new(),
        }
    }
}
