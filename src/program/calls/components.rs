//! What holds for all the code that calls connect: its bank modes, and which registers it uses.
//!
//! Each answer takes a pass over that code, so it is computed when first asked for, and kept.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::sync::OnceLock;

use foldhash::HashMap;
use rayon::prelude::*;

use super::{Calls, propagate};
use crate::program::liveness::Effect;
use crate::program::units::Groups;
use crate::program::wave_liveness::{SgprEffect, WaveLiveness};
use crate::program::{Analysis, Program, Registers, convention};

/// Nodes that calls connect, in either direction.
#[derive(Default)]
struct Component {
    /// Sorted.
    nodes: Vec<usize>,
    keeps_bank_convention: OnceLock<bool>,
    /// In the order of `nodes`.
    named: OnceLock<Vec<Registers>>,
    shares_all_arguments: OnceLock<bool>,
    vgprs_of_unseen_callers: OnceLock<HashMap<usize, u16>>,
    live_sgprs: OnceLock<WaveLiveness<SgprEffect>>,
    live_after_sites: OnceLock<HashMap<u64, Registers>>,
}

pub(super) struct Components {
    /// By node: the number of its component.
    numbers: Vec<usize>,
    /// All nodes, sorted by component.
    nodes: Vec<usize>,
    /// By number. Most components are one function that nobody asks about.
    components: Vec<OnceLock<Box<Component>>>,
}

impl Components {
    fn new(calls: &Calls) -> Self {
        let mut groups = Groups::new(calls.callees.len());
        for (caller, callees) in calls.callees.iter().enumerate() {
            callees
                .iter()
                .for_each(|&callee| groups.join(caller, callee));
        }
        let (numbers, count) = groups.number();
        let mut nodes: Vec<usize> = (0..numbers.len()).collect();
        nodes.sort_by_key(|&node| numbers[node]);
        Self {
            numbers,
            nodes,
            components: (0..count).map(|_| OnceLock::new()).collect(),
        }
    }

    fn of(&self, node: usize) -> &Component {
        let number = self.numbers[node];
        self.components[number].get_or_init(|| {
            let before = |number| self.nodes.partition_point(|&n| self.numbers[n] < number);
            Box::new(Component {
                nodes: self.nodes[before(number)..before(number + 1)].to_vec(),
                ..Component::default()
            })
        })
    }
}

impl Program<'_> {
    fn component(&self, unit: usize) -> &Component {
        let calls = self.calls();
        calls
            .components
            .get_or_init(|| Components::new(calls))
            .of(unit)
    }

    fn units_of(&self, component: &Component) -> impl Iterator<Item = usize> {
        let nodes = component.nodes.iter().copied();
        nodes.filter(|&node| node != self.pointer_node())
    }

    /// Whether all the code that a unit is connected to by calls has its banks at 0 across them.
    pub(in crate::program) fn keeps_bank_convention(&self, unit: usize) -> bool {
        let component = self.component(unit);
        *component.keeps_bank_convention.get_or_init(|| {
            let mut units = self.units_of(component);
            units.all(|unit| Analysis::new(self, unit).leaves_in_bank_zero())
        })
    }

    /// The registers that a unit which other objects can reach must leave alone for them.
    fn shared_with_others(&self, unit: usize) -> Registers {
        let component = self.component(unit);
        let shares_all = component.shares_all_arguments.get_or_init(|| {
            self.units_of(component)
                .filter(|&unit| self.owners(unit).is_exposed)
                .any(|unit| {
                    self.calls().callees[unit].contains(&self.pointer_node())
                        || Analysis::new(self, unit).writes_vgpr(convention::ARGUMENT_VGPRS.end - 1)
                })
        });
        match shares_all {
            true => convention::shared(),
            false => convention::shared().without(&convention::wide_results()),
        }
    }

    /// The SGPRs that any code of the same wave may read from an instruction on.
    pub fn live_sgprs(&self, address: u64) -> Registers {
        let component = self.component(self.unit_at(address));
        let solve = || WaveLiveness::new(self, self.units_of(component));
        Registers::of_scalars(component.live_sgprs.get_or_init(solve).before(address))
    }

    /// The VGPRs whose active lanes any code of the same wave may read after a marked site.
    pub fn live_vgprs_after(&self, site: u64) -> Registers {
        let component = self.component(self.unit_at(site));
        let solve = || WaveLiveness::<Effect>::new(self, self.units_of(component));
        let sites = component
            .live_after_sites
            .get_or_init(|| solve().after_sites(self));
        sites.get(&site).unwrap_or(&Registers::ALL).only_vectors()
    }

    /// The VGPRs that a kernel of another object has if it reaches a unit: enough for every
    /// function on its way there.
    pub fn vgprs_of_unseen_callers(&self, unit: usize) -> u16 {
        let component = self.component(unit);
        let counts = component.vgprs_of_unseen_callers.get_or_init(|| {
            let own = |unit| convention::vgprs_to_call(Analysis::new(self, unit).vgpr_count());
            let units = self.units_of(component);
            let own: HashMap<usize, u16> = units.map(|unit| (unit, own(unit))).collect();
            let is_entered = |&unit: &usize| {
                let exposed = &self.entries.exposed;
                self.units[unit].ranges.iter().any(|range| {
                    let first = exposed.partition_point(|&entry| entry < range.start);
                    exposed.get(first).is_some_and(|&entry| entry < range.end)
                })
            };
            // The ways that need the fewest come first, so each node is settled when first reached.
            let roots = self.units_of(component).filter(is_entered);
            let mut pending: BTreeSet<_> = roots.map(|root| (own[&root], root)).collect();
            let mut reached = HashMap::default();
            while let Some((count, node)) = pending.pop_first() {
                if let Entry::Vacant(entry) = reached.entry(node) {
                    entry.insert(count);
                    let way = |&callee| (count.max(*own.get(&callee).unwrap_or(&0)), callee);
                    pending.extend(self.calls().callees[node].iter().map(way));
                }
            }
            own.into_iter().chain(reached).collect()
        });
        counts[&unit]
    }

    /// The SGPRs that may hold a value for somebody: those that some instruction writes, and those
    /// that the convention shares with other objects. Functions that `is_exempt` do not count.
    pub fn occupied_sgprs(&self, is_exempt: impl Fn(u64) -> bool + Sync) -> Registers {
        let functions = self
            .functions
            .par_iter()
            .filter(|f| !is_exempt(f.range.start));
        let written = functions.map(|f| f.written_sgprs(self.text.of(f.range.start)));
        Registers::of_scalars(written.reduce(|| 0, |a, b| a | b)).with(&convention::shared())
    }

    /// The registers that may hold a value while a unit runs: those that this object's code in the
    /// same wave names, and those that may pass unnamed from or to another object.
    pub fn occupied_around(&self, unit: usize) -> Registers {
        let mut occupied = self.named_in_object(unit);
        if self.shares_wave_with_foreign_callee(unit) {
            occupied = occupied.with(&convention::arguments());
        }
        if self.owners(unit).is_exposed {
            occupied = occupied.with(&self.shared_with_others(unit));
        }
        occupied
    }

    /// The registers that a unit names, or any code that can run in the same wave, and for which
    /// work may therefore be in flight. A callee in another object may name any.
    pub fn named_around(&self, unit: usize) -> Registers {
        match self.shares_wave_with_foreign_callee(unit) {
            true => Registers::ALL,
            false => self.named_in_object(unit),
        }
    }

    /// The registers that a unit names, or any code of this object that can run in the same wave.
    fn named_in_object(&self, unit: usize) -> Registers {
        let calls = self.calls();
        let component = self.component(unit);
        let nodes = &component.nodes;
        let position = |node: &usize| {
            nodes
                .binary_search(node)
                .expect("calls stay in a component")
        };
        let named = component.named.get_or_init(|| {
            let mut named: Vec<_> = nodes.iter().map(|&node| self.named_in(node)).collect();
            for edges in [&calls.callers, &calls.callees] {
                let of_node = |&node: &usize| edges[node].iter().map(position).collect();
                let edges: Vec<_> = nodes.iter().map(of_node).collect();
                propagate(&mut named, &edges, Registers::with);
            }
            named
        });
        named[position(&unit)]
    }

    /// The registers that a node names itself.
    fn named_in(&self, node: usize) -> Registers {
        match node == self.pointer_node() {
            true => Registers::default(),
            false => {
                let analysis = Analysis::new(self, node);
                let (named, has_unknown) = analysis.named_and_unknown();
                if has_unknown { Registers::ALL } else { named }
            }
        }
    }
}

impl Analysis<'_> {
    /// One more than the highest VGPR that the unit names. An unknown bank counts as bank 0.
    fn vgpr_count(&self) -> u16 {
        let all = self
            .blocks()
            .iter()
            .flat_map(|block| self.instructions(block));
        let counts = all.filter_map(|(address, instruction)| {
            let mode = self.modes(address).known().unwrap_or(0);
            Some(Registers::of(&instruction?, Some(mode), |_| true).vgpr_count())
        });
        counts.max().unwrap_or(0)
    }

    fn writes_vgpr(&self, number: u16) -> bool {
        let mut all = self
            .blocks()
            .iter()
            .flat_map(|block| self.instructions(block));
        all.any(|(_, instruction)| {
            instruction
                .is_some_and(|known| Registers::of(&known, None, |o| o.writes).has_vector(number))
        })
    }

    /// The registers that the unit names, and whether it can run an instruction that hides some.
    fn named_and_unknown(&self) -> (Registers, bool) {
        *self.named.get_or_init(|| {
            let (mut named, mut has_unknown) = (Registers::default(), false);
            for range in &self.program.units[self.unit].ranges {
                let code = self.program.text.of(range.start);
                for (address, instruction) in code.instructions(range.clone()) {
                    match instruction.filter(|known| !known.indexes_registers()) {
                        Some(known) => {
                            let mode = self.modes(address).known();
                            named = named.with(&Registers::of(&known, mode, |_| true));
                        }
                        None => has_unknown |= self.is_reachable(address),
                    }
                }
            }
            (named, has_unknown)
        })
    }
}
