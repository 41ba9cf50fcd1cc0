//! Which registers may still be read at a place, by any code of the same wave.
//!
//! The liveness within a unit takes each call and return to read everything. This one follows
//! them: a call leads to its callee and goes on behind itself, and a return leads behind every call
//! of its unit. Code in other objects reads what the calling convention lets it. The analysis
//! decodes all code that calls connect, so it is the last resort.
//!
//! SGPRs are solved apart from VGPRs, because thunks ask for them and their sets are much smaller.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::flow::Transfer;
use super::liveness::{Effect, Live, may_read_anything};
use super::{Analysis, Program, Registers, convention};
use crate::isa::Instruction;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum FlowPoint {
    /// A block, or the part of one behind a call.
    Code(u64),
    /// Wherever a unit returns to.
    Return(usize),
    /// Wherever a pointer leads.
    Pointer,
    /// Wherever the code that a pointer leads to returns to.
    PointerReturn,
}

/// What some code does to the liveness of one kind of register.
pub(super) trait Summary: Default {
    type Live: Copy + Default + PartialEq;

    fn of(analysis: &Analysis, address: u64, instruction: Option<Instruction>) -> Self;
    fn reading(registers: Registers) -> Self;
    /// This code, followed by `later`.
    fn then(&self, later: &Self) -> Self;
    fn live_before(&self, after: &Self::Live) -> Self::Live;
    fn union(a: &Self::Live, b: &Self::Live) -> Self::Live;
}

/// SGPRs, as bits by selector.
#[derive(Default)]
pub(super) struct SgprEffect {
    reads: u128,
    kills: u128,
}

impl Summary for SgprEffect {
    type Live = u128;

    fn of(_: &Analysis, _: u64, instruction: Option<Instruction>) -> Self {
        let Some(instruction) = instruction.filter(|known| !may_read_anything(known)) else {
            return Self::reading(Registers::ALL);
        };
        let scalars = |pick| Registers::of(&instruction, Some(0), pick).scalars();
        Self {
            reads: scalars(|o| o.reads),
            kills: scalars(|o| o.writes && !o.partial),
        }
    }

    fn reading(registers: Registers) -> Self {
        Self {
            reads: registers.scalars(),
            kills: 0,
        }
    }

    fn then(&self, later: &Self) -> Self {
        Self {
            reads: self.live_before(&later.reads),
            kills: self.kills | later.kills,
        }
    }

    fn live_before(&self, after: &u128) -> u128 {
        after & !self.kills | self.reads
    }

    fn union(a: &u128, b: &u128) -> u128 {
        a | b
    }
}

impl Summary for Effect {
    type Live = Live;

    fn of(analysis: &Analysis, address: u64, instruction: Option<Instruction>) -> Self {
        Self::of_operands(instruction, analysis.modes(address).known())
    }

    fn reading(registers: Registers) -> Self {
        Self::reading(registers)
    }

    fn then(&self, later: &Self) -> Self {
        self.then(later)
    }

    fn live_before(&self, after: &Live) -> Live {
        self.live_before(after)
    }

    fn union(a: &Live, b: &Live) -> Live {
        a.with(b)
    }
}

#[derive(Default)]
struct FlowNode<S: Summary> {
    summary: S,
    successors: Vec<usize>,
    live_after: S::Live,
}

/// The solution for the units that calls connect.
#[derive(Default)]
pub(super) struct WaveLiveness<S: Summary> {
    nodes: Vec<FlowNode<S>>,
    positions: HashMap<FlowPoint, usize>,
    /// Where each code node ends, by where it starts.
    ends: BTreeMap<u64, u64>,
}

impl<S: Summary> WaveLiveness<S> {
    pub fn new(program: &Program, units: impl Iterator<Item = usize>) -> Self {
        let mut graph = Self::default();
        graph.node(FlowPoint::Pointer).summary = S::reading(convention::arguments());
        units.for_each(|unit| graph.add_unit(&Analysis::new(program, unit)));
        let nodes = &mut graph.nodes;
        let mut predecessors = vec![Vec::new(); nodes.len()];
        for (index, node) in nodes.iter().enumerate() {
            node.successors
                .iter()
                .for_each(|&next| predecessors[next].push(index));
        }
        let mut pending: Vec<usize> = (0..nodes.len()).collect();
        let mut is_pending = vec![true; nodes.len()];
        while let Some(index) = pending.pop() {
            is_pending[index] = false;
            let live = nodes[index].summary.live_before(&nodes[index].live_after);
            for &earlier in &predecessors[index] {
                let joined = S::union(&nodes[earlier].live_after, &live);
                let has_grown = std::mem::replace(&mut nodes[earlier].live_after, joined) != joined;
                if has_grown && !std::mem::replace(&mut is_pending[earlier], true) {
                    pending.push(earlier);
                }
            }
        }
        graph
    }

    fn position(&mut self, place: FlowPoint) -> usize {
        *self.positions.entry(place).or_insert_with(|| {
            self.nodes.push(FlowNode::default());
            self.nodes.len() - 1
        })
    }

    fn node(&mut self, place: FlowPoint) -> &mut FlowNode<S> {
        let position = self.position(place);
        &mut self.nodes[position]
    }

    fn code_node(&self, start: u64) -> &FlowNode<S> {
        &self.nodes[self.positions[&FlowPoint::Code(start)]]
    }

    fn link(&mut self, from: FlowPoint, to: FlowPoint) {
        let to = self.position(to);
        self.node(from).successors.push(to);
    }

    fn append(&mut self, place: FlowPoint, summary: &S) {
        let node = self.node(place);
        node.summary = node.summary.then(summary);
    }

    fn add_unit(&mut self, analysis: &Analysis) {
        let (program, returns) = (analysis.program, FlowPoint::Return(analysis.unit));
        for block in analysis.blocks() {
            let mut start = block.range.start;
            if program.entries.pointed.binary_search(&start).is_ok() {
                self.link(FlowPoint::Pointer, FlowPoint::Code(start));
                self.link(returns, FlowPoint::PointerReturn);
            }
            if program.entries.exposed.binary_search(&start).is_ok() {
                let mut read = convention::read_after_return();
                if program.shares_wave_with_foreign_callee(analysis.unit) {
                    // It may hand on whatever that callee returns.
                    read = read.with(&convention::arguments());
                }
                self.node(returns).summary = S::reading(read);
            }
            let mut last = start;
            for (address, instruction) in analysis.instructions(block) {
                let place = FlowPoint::Code(start);
                self.append(place, &S::of(analysis, address, instruction));
                last = address;
                let transfer = instruction.map(|known| program.flow(address, &known).transfer);
                if let (Some(Transfer::Call(callee)), Some(call)) = (transfer, instruction) {
                    let next = address + call.size() as u64;
                    let (entry, exit) = match callee {
                        Some(at) => (FlowPoint::Code(at), FlowPoint::Return(program.unit_at(at))),
                        None => (FlowPoint::Pointer, FlowPoint::PointerReturn),
                    };
                    self.link(place, entry);
                    self.link(place, FlowPoint::Code(next));
                    self.link(exit, FlowPoint::Code(next));
                    self.ends.insert(start, next);
                    start = next;
                }
            }
            // A call that ends its block leads to the next one already.
            if start == block.range.end {
                continue;
            }
            self.ends.insert(start, block.range.end);
            let place = FlowPoint::Code(start);
            for &next in block.successors.iter().flatten() {
                self.link(place, FlowPoint::Code(analysis.blocks()[next].range.start));
            }
            match program.transfers.within(&(last..last + 4)) {
                _ if !block.escapes => {}
                [site] if program.is_return(site) => self.link(place, returns),
                [_] => {
                    self.link(place, FlowPoint::Pointer);
                    self.link(place, returns);
                    self.link(FlowPoint::PointerReturn, returns);
                }
                _ => self.node(place).live_after = Self::everything(),
            }
        }
    }

    fn everything() -> S::Live {
        S::reading(Registers::ALL).live_before(&S::Live::default())
    }
}

impl WaveLiveness<SgprEffect> {
    /// The SGPRs that may be read from an instruction on, before they are overwritten.
    pub fn before(&self, address: u64) -> u128 {
        let Some((&start, _)) = self.ends.range(..=address).next_back() else {
            return Self::everything();
        };
        let node = self.code_node(start);
        // Inside a node, whatever it writes may be live too.
        let written = node.summary.kills * u128::from(start < address);
        node.summary.live_before(&node.live_after) | written
    }
}

impl WaveLiveness<Effect> {
    /// By marked site: the registers whose active lanes may be read after it.
    pub fn after_sites(&self, program: &Program) -> HashMap<u64, Registers> {
        let mut sites = HashMap::default();
        let mut analyses = HashMap::default();
        for (&start, &end) in &self.ends {
            let code = program.text.of(start);
            let Some(first) = code.sites.within(start..end).next() else {
                continue;
            };
            let unit = program.unit_at(start);
            let analysis = analyses
                .entry(unit)
                .or_insert_with(|| Analysis::new(program, unit));
            let mut live = self.code_node(start).live_after;
            let addresses: Vec<u64> = code.starts.within(first..end).collect();
            for &address in addresses.iter().rev() {
                if code.sites.has(address) {
                    sites.insert(address, live.active);
                }
                live = <Effect as Summary>::of(analysis, address, code.fetch(address))
                    .live_before(&live);
            }
        }
        sites
    }
}
