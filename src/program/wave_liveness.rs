//! Which SGPRs may still be read at a place, by any code of the same wave.
//!
//! The liveness within a unit takes each call and return to read everything. This one follows
//! them: a call leads to its callee and goes on behind itself, and a return leads behind every call
//! of its unit. It decodes all code that calls connect, so it is the last resort.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::flow::Transfer;
use super::{Analysis, Program, Registers, convention};
use crate::isa::{Instruction, op};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    /// A block, or the part of one behind a call.
    Code(u64),
    /// Wherever a unit returns to.
    Return(usize),
    /// Wherever a pointer leads.
    Pointer,
    /// Wherever the code that a pointer leads to returns to.
    PointerReturn,
}

#[derive(Default)]
struct Node {
    reads: u128,
    kills: u128,
    successors: Vec<usize>,
    live: u128,
}

/// The solution for the units that calls connect.
#[derive(Default)]
pub(super) struct WaveLiveness {
    nodes: Vec<Node>,
    positions: HashMap<Place, usize>,
    /// The starts of the code nodes.
    starts: BTreeSet<u64>,
}

/// The SGPRs that an instruction reads, and those that it overwrites.
fn effect(instruction: Option<Instruction>) -> (u128, u128) {
    let is_plain = |known: &Instruction| !known.indexes_registers() && known.op() != op::S_TRAP;
    instruction.filter(is_plain).map_or((!0, 0), |known| {
        let scalars = |pick| Registers::of(&known, Some(0), pick).scalars();
        (scalars(|o| o.reads), scalars(|o| o.writes && !o.partial))
    })
}

impl WaveLiveness {
    pub fn new(program: &Program, units: impl Iterator<Item = usize>) -> Self {
        let mut graph = Self::default();
        graph.node(Place::Pointer).reads = convention::arguments().scalars();
        units.for_each(|unit| graph.add_unit(&Analysis::new(program, unit)));
        let mut predecessors = vec![Vec::new(); graph.nodes.len()];
        for (index, node) in graph.nodes.iter().enumerate() {
            (node.successors.iter()).for_each(|&next| predecessors[next].push(index));
        }
        // Each set only grows, so a node passes on what it gained and nothing is summed twice.
        let mut pending: Vec<_> = (graph.nodes.iter().map(|node| node.reads).enumerate()).collect();
        while let Some((index, live)) = pending.pop() {
            let gained = live & !graph.nodes[index].live;
            graph.nodes[index].live |= gained;
            let earlier = predecessors[index].iter().filter(|_| gained != 0);
            pending.extend(earlier.map(|&at| (at, gained & !graph.nodes[at].kills)));
        }
        graph
    }

    fn position(&mut self, place: Place) -> usize {
        *self.positions.entry(place).or_insert_with(|| {
            self.nodes.push(Node::default());
            self.nodes.len() - 1
        })
    }

    fn node(&mut self, place: Place) -> &mut Node {
        let position = self.position(place);
        &mut self.nodes[position]
    }

    fn link(&mut self, from: Place, to: Place) {
        let to = self.position(to);
        self.node(from).successors.push(to);
    }

    fn add_unit(&mut self, analysis: &Analysis) {
        let (program, returns) = (analysis.program, Place::Return(analysis.unit));
        for block in analysis.blocks() {
            let start = block.range.start;
            if program.entries.pointed.binary_search(&start).is_ok() {
                self.link(Place::Pointer, Place::Code(start));
                self.link(returns, Place::PointerReturn);
            }
            if program.entries.exposed.binary_search(&start).is_ok() {
                self.node(returns).reads = convention::callee_saved().scalars();
            }
            let mut place = Place::Code(start);
            self.starts.insert(start);
            let mut last = start;
            for (address, instruction) in analysis.instructions(block) {
                let (reads, kills) = effect(instruction);
                let node = self.node(place);
                node.reads |= reads & !node.kills;
                node.kills |= kills;
                last = address;
                let transfer = instruction.map(|known| program.flow(address, &known).transfer);
                if let (Some(Transfer::Call(callee)), Some(call)) = (transfer, instruction) {
                    let next = address + call.size() as u64;
                    let (entry, exit) = match callee {
                        Some(at) => (Place::Code(at), Place::Return(program.unit_at(at))),
                        None => (Place::Pointer, Place::PointerReturn),
                    };
                    self.link(place, entry);
                    self.link(place, Place::Code(next));
                    self.link(exit, Place::Code(next));
                    place = Place::Code(next);
                    self.starts.insert(next);
                }
            }
            // A call that ends its block leads to the next one already.
            if place == Place::Code(block.range.end) {
                continue;
            }
            for &next in block.successors.iter().flatten() {
                self.link(place, Place::Code(analysis.blocks()[next].range.start));
            }
            match program.transfers.within(&(last..last + 4)) {
                _ if !block.escapes => {}
                [site] if program.is_return(site) => self.link(place, returns),
                [_] => {
                    self.link(place, Place::Pointer);
                    self.link(place, returns);
                    self.link(Place::PointerReturn, returns);
                }
                _ => self.node(place).reads = !0,
            }
        }
    }

    /// The SGPRs that may be read from an instruction on, before they are overwritten.
    pub fn before(&self, address: u64) -> u128 {
        let Some(&start) = self.starts.range(..=address).next_back() else {
            return !0;
        };
        let node = &self.nodes[self.positions[&Place::Code(start)]];
        // Inside a node, whatever it writes may be live too.
        node.live | (node.kills * u128::from(start < address))
    }
}
