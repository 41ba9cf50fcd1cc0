//! The control-flow graph of a unit, and forward data flow over it.

use std::cell::{OnceCell, RefCell};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use foldhash::HashMap;

use super::Code;
use super::banks::Modes;
use super::flow::Transfer;
use super::liveness::Liveness;
use super::marks::Marks;
use super::{Owners, Program, Registers};
use crate::isa::Instruction;

/// How control can reach a block from outside its unit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EntryKind {
    Kernel,
    Callable,
    /// Control cannot reach it. Such code is analysed all the same, starting from this state.
    Unreachable,
}

/// A basic block: instructions that run in sequence. A call does not end one.
pub(super) struct BasicBlock {
    pub range: Range<u64>,
    pub successors: [Option<usize>; 2],
    /// Whether control can go on from here to code that is not known.
    pub escapes: bool,
}

/// The analyses of one unit, each computed when it is first asked for.
pub struct Analysis<'a> {
    pub program: &'a Program<'a>,
    pub unit: usize,
    blocks: OnceCell<Vec<BasicBlock>>,
    reachable: OnceCell<Solution<bool>>,
    /// `None` if all banks are 0 throughout.
    pub(super) modes: OnceCell<Option<Solution<Modes>>>,
    pub(super) liveness: OnceCell<RefCell<Liveness>>,
    pub(super) named: OnceCell<(Registers, bool)>,
    pub(super) zero_halves: OnceCell<Solution<u128>>,
}

/// A state for each instruction of a unit, held as the addresses at which it changes.
pub struct Solution<S>(Vec<(u64, S)>);

impl<S> Solution<S> {
    /// The state in front of the instruction at `address`.
    pub fn at(&self, address: u64) -> &S {
        &self.0[self.0.partition_point(|change| change.0 <= address) - 1].1
    }
}

/// The blocks whose states have changed. The first in the code is taken first.
struct Worklist {
    is_pending: Vec<bool>,
    heap: BinaryHeap<Reverse<usize>>,
}

impl Worklist {
    fn new(is_pending: Vec<bool>) -> Self {
        let blocks = (0..is_pending.len()).filter(|&block| is_pending[block]);
        Self {
            heap: blocks.map(Reverse).collect(),
            is_pending,
        }
    }

    fn insert(&mut self, block: usize) {
        if !std::mem::replace(&mut self.is_pending[block], true) {
            self.heap.push(Reverse(block));
        }
    }

    fn pop_first(&mut self) -> Option<usize> {
        let Reverse(block) = self.heap.pop()?;
        self.is_pending[block] = false;
        Some(block)
    }
}

impl<'a> Analysis<'a> {
    pub fn new(program: &'a Program<'a>, unit: usize) -> Self {
        Self {
            program,
            unit,
            blocks: OnceCell::new(),
            reachable: OnceCell::new(),
            modes: OnceCell::new(),
            liveness: OnceCell::new(),
            named: OnceCell::new(),
            zero_halves: OnceCell::new(),
        }
    }

    pub fn owners(&self) -> Owners {
        self.program.owners(self.unit)
    }

    pub(super) fn blocks(&self) -> &[BasicBlock] {
        self.blocks.get_or_init(|| self.find_blocks())
    }

    /// The index of the block that holds an address of the unit.
    pub(super) fn block_at(&self, address: u64) -> usize {
        self.blocks()
            .partition_point(|block| block.range.start <= address)
            - 1
    }

    pub(super) fn instructions(
        &self,
        block: &BasicBlock,
    ) -> impl Iterator<Item = (u64, Option<Instruction>)> + use<'a> {
        self.program
            .text
            .of(block.range.start)
            .instructions(block.range.clone())
    }

    fn find_blocks(&self) -> Vec<BasicBlock> {
        let program = self.program;
        // Each block's range, where it falls through to, and where else it goes.
        let mut found = Vec::new();
        for range in &program.units[self.unit].ranges {
            let code = program.text.of(range.start);
            if !code.starts.has(range.start) {
                continue;
            }
            let mut start = range.start;
            let marks = [&code.labels, &code.branches, &code.special];
            for address in Marks::any_within(marks, range.clone()) {
                if address > start && code.labels.has(address) {
                    found.push((start..address, Some(address), Transfer::None));
                    start = address;
                }
                let may_transfer = code.branches.has(address)
                    || (code.special.has(address) && code.bank_switch(address).is_none());
                let Some(instruction) = may_transfer.then(|| code.fetch(address)).flatten() else {
                    continue;
                };
                let flow = program.flow(address, &instruction);
                if !flow.falls_through
                    || matches!(flow.transfer, Transfer::Jump(_) | Transfer::Unknown)
                {
                    let end = address + instruction.size() as u64;
                    found.push((start..end, flow.falls_through.then_some(end), flow.transfer));
                    start = end;
                }
            }
            let end = range.end / 4 * 4;
            found.extend((start < end).then_some((start..end, Some(end), Transfer::None)));
        }
        let blocks = found
            .iter()
            .zip(1..)
            .map(|((range, next, transfer), behind)| {
                let position = |address| match found.get(behind) {
                    Some((range, ..)) if range.start == address => Some(behind),
                    _ => found
                        .binary_search_by_key(&address, |block| block.0.start)
                        .ok(),
                };
                let target = match transfer {
                    Transfer::Jump(target) => Some(*target),
                    _ => None,
                };
                // An inner `None` is an address at which no block of this unit starts.
                let successors = [*next, target].map(|address| address.map(position));
                BasicBlock {
                    range: range.clone(),
                    successors: successors.map(Option::flatten),
                    escapes: *transfer == Transfer::Unknown || successors.contains(&Some(None)),
                }
            });
        blocks.collect()
    }

    /// The ways in which control can reach an address from outside the unit.
    fn entries(&self, address: u64) -> impl Iterator<Item = EntryKind> {
        let program = self.program;
        let is_kernel = program.object.is_kernel_entry(address);
        let is_callable = program.entries.callable.binary_search(&address).is_ok();
        let kernel = is_kernel.then_some(EntryKind::Kernel);
        kernel
            .into_iter()
            .chain(is_callable.then_some(EntryKind::Callable))
    }

    /// Solves a forward data-flow problem. `seed` gives the state at an entry, `join` merges two
    /// states, and `step` gives the state after an instruction or undecodable word.
    pub fn solve<S: Copy + PartialEq>(
        &self,
        seed: impl Fn(EntryKind) -> S,
        join: impl Fn(S, S) -> S,
        step: impl Fn(S, u64, Option<&Instruction>) -> S,
    ) -> Solution<S> {
        self.solve_skipping(|_, _| false, seed, join, step)
    }

    /// [`solve`](Self::solve), without decoding the instructions that are known to change nothing.
    pub fn solve_skipping<S: Copy + PartialEq>(
        &self,
        skips: impl Fn(&Code, u64) -> bool,
        seed: impl Fn(EntryKind) -> S,
        join: impl Fn(S, S) -> S,
        step: impl Fn(S, u64, Option<&Instruction>) -> S,
    ) -> Solution<S> {
        let mut changes: Vec<(u64, S)> = Vec::new();
        self.visit(
            seed,
            |a, b| join(a, *b),
            |state, code, address| {
                if !skips(code, address) {
                    *state = step(*state, address, code.fetch(address).as_ref());
                }
            },
            |&state, address| {
                if changes.last().is_none_or(|last| last.1 != state) {
                    changes.push((address, state));
                }
            },
        );
        Solution(changes)
    }

    /// [`solve`](Self::solve) for a problem in which only marked instructions change the state.
    /// The others are not even visited.
    pub fn solve_sparse<S: Copy + PartialEq, const N: usize>(
        &self,
        marks: impl for<'c> Fn(&'c Code) -> [&'c Marks; N],
        seed: impl Fn(EntryKind) -> S,
        join: impl Fn(S, S) -> S,
        step: impl Fn(S, u64, Option<&Instruction>) -> S,
    ) -> Solution<S> {
        let blocks = self.blocks();
        // A block's last pass starts from its final state, so the changes of that pass are kept.
        let mut inner: Vec<Vec<(u64, S)>> = vec![Vec::new(); blocks.len()];
        let pass = |state: &mut S, index: usize| {
            let (range, changes) = (&blocks[index].range, &mut inner[index]);
            let code = self.program.text.of(range.start);
            changes.clear();
            for address in Marks::any_within(marks(code), range.clone()) {
                let after = step(*state, address, code.fetch(address).as_ref());
                if after != *state && address + 4 < range.end {
                    changes.push((address + 4, after));
                }
                *state = after;
            }
        };
        let states = self.states_at_blocks(seed, |a, b| join(a, *b), pass);
        let most = blocks.len() + inner.iter().map(Vec::len).sum::<usize>();
        let mut changes: Vec<(u64, S)> = Vec::with_capacity(most);
        for ((block, state), inner) in blocks.iter().zip(states).zip(inner) {
            if changes.last().is_none_or(|last| last.1 != state) {
                changes.push((block.range.start, state));
            }
            changes.extend(inner);
        }
        Solution(changes)
    }

    /// Solves a forward problem, and shows `visit` the state in front of each instruction in turn.
    pub(super) fn visit<S: Clone + PartialEq>(
        &self,
        seed: impl Fn(EntryKind) -> S,
        join: impl Fn(S, &S) -> S,
        step: impl Fn(&mut S, &Code, u64),
        mut visit: impl FnMut(&S, u64),
    ) {
        let starts = |block: &BasicBlock| {
            let code = self.program.text.of(block.range.start);
            code.starts
                .within(block.range.clone())
                .map(move |address| (code, address))
        };
        let pass = |state: &mut S, index: usize| {
            starts(&self.blocks()[index]).for_each(|(code, address)| step(state, code, address));
        };
        let states = self.states_at_blocks(seed, join, pass);
        for (block, mut state) in self.blocks().iter().zip(states) {
            for (code, address) in starts(block) {
                visit(&state, address);
                step(&mut state, code, address);
            }
        }
    }

    /// The state at the start of each block. `pass` takes a state through the block at an index.
    fn states_at_blocks<S: Clone + PartialEq>(
        &self,
        seed: impl Fn(EntryKind) -> S,
        join: impl Fn(S, &S) -> S,
        mut pass: impl FnMut(&mut S, usize),
    ) -> Vec<S> {
        let blocks = self.blocks();
        let seeds = blocks.iter().map(|block| {
            let entries = self.entries(block.range.start);
            entries.map(&seed).reduce(|a, b| join(a, &b))
        });
        let mut states: Vec<Option<S>> = seeds.collect();
        let mut pending = Worklist::new(states.iter().map(Option::is_some).collect());
        // Reachable code is solved first and then frozen, so that dead code cannot weaken what is
        // known about it.
        let mut is_frozen: Option<Vec<bool>> = None;
        let mut unreached = 0..blocks.len();
        loop {
            while let Some(index) = pending.pop_first() {
                let block = &blocks[index];
                let mut state = states[index].clone().expect("a pending block has a state");
                pass(&mut state, index);
                for &next in block.successors.iter().flatten() {
                    let old = states[next].clone();
                    let joined = Some(old.map_or_else(|| state.clone(), |old| join(old, &state)));
                    if states[next] != joined
                        && is_frozen.as_ref().is_none_or(|frozen| !frozen[next])
                    {
                        states[next] = joined;
                        pending.insert(next);
                    }
                }
            }
            is_frozen.get_or_insert_with(|| states.iter().map(Option::is_some).collect());
            let Some(index) = unreached.find(|&index| states[index].is_none()) else {
                break;
            };
            states[index] = Some(seed(EntryKind::Unreachable));
            pending.insert(index);
        }
        let states = states.into_iter();
        states
            .map(|state| state.expect("every block was seeded or reached"))
            .collect()
    }

    /// The position, among some addresses, of the first that [can run](Self::is_reachable).
    pub fn first_reachable(
        program: &Program,
        mut addresses: impl Iterator<Item = u64>,
    ) -> Option<usize> {
        let mut analyses = HashMap::default();
        addresses.position(|address| {
            let unit = program.unit_at(address);
            let analysis = analyses
                .entry(unit)
                .or_insert_with(|| Analysis::new(program, unit));
            analysis.is_reachable(address)
        })
    }

    /// Whether a path leads to an instruction from an entry or from the start of a named function.
    pub fn is_reachable(&self, address: u64) -> bool {
        let is_named = |address| self.program.functions.is_named(address);
        let solution = self.reachable.get_or_init(|| {
            let step = |reached: bool, address, _: Option<&_>| reached || is_named(address);
            self.solve(|entry| entry != EntryKind::Unreachable, |a, b| a || b, step)
        });
        *solution.at(address) || is_named(address)
    }
}
