//! The call graph over units, and what follows from it: whose registers a unit runs in.
//!
//! One extra node stands for every pointer. Calls and jumps that do not resolve lead to it, and it
//! leads to all code whose address is taken.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, VecDeque};
use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::convention::{self, LINK_REGISTER};
use super::flow::Transfer;
use super::liveness::Effect;
use super::transfers::TransferSite;
use super::units::Groups;
use super::wave_liveness::{SgprEffect, WaveLiveness};
use super::{Analysis, Program, Registers};
use crate::elf::Symbol;
use crate::isa::{Value, op};

/// What the kernels that reach a unit have in common.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Owners {
    /// Whether some kernel reaches it, and no code outside the object can.
    pub is_known: bool,
    /// Whether another object can call it: once the two are linked, or through a pointer.
    pub is_exposed: bool,
    /// Whether a kernel whose VGPRs we cannot raise may be among those callers.
    pub has_foreign_kernels: bool,
    /// The VGPRs that all of them have.
    pub fewest_vgprs: u32,
    pub most_vgprs: u32,
    /// The VGPRs that all of them can be given.
    pub vgpr_limit: u32,
    pub is_never_clustered: bool,
}

impl Owners {
    const NONE: Self = Self {
        is_known: false,
        is_exposed: false,
        has_foreign_kernels: false,
        fewest_vgprs: u32::MAX,
        most_vgprs: 0,
        vgpr_limit: u32::MAX,
        is_never_clustered: true,
    };

    fn join(&self, other: &Self) -> Self {
        let is_exposed = self.is_exposed || other.is_exposed;
        let most_vgprs = self.most_vgprs.max(other.most_vgprs);
        Self {
            is_known: most_vgprs > 0 && !is_exposed,
            is_exposed,
            has_foreign_kernels: self.has_foreign_kernels || other.has_foreign_kernels,
            fewest_vgprs: self.fewest_vgprs.min(other.fewest_vgprs),
            most_vgprs,
            vgpr_limit: self.vgpr_limit.min(other.vgpr_limit),
            is_never_clustered: self.is_never_clustered && other.is_never_clustered,
        }
    }
}

/// The register counts that code needs its kernels to declare.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Needs {
    pub sgprs: u32,
    pub vgprs: u32,
}

impl Needs {
    /// For the SGPRs below `end`.
    pub fn for_sgprs(end: u8) -> Self {
        // `.sgpr_count` includes VCC.
        Self {
            sgprs: u32::from(end) + 2,
            vgprs: 0,
        }
    }

    pub fn max(&self, other: &Self) -> Self {
        Self {
            sgprs: self.sgprs.max(other.sgprs),
            vgprs: self.vgprs.max(other.vgprs),
        }
    }
}

/// Nodes that calls connect, in either direction.
#[derive(Default)]
struct Component {
    members: Vec<usize>,
    keeps_bank_convention: OnceLock<bool>,
    named: OnceLock<HashMap<usize, Registers>>,
    shares_all_arguments: OnceLock<bool>,
    vgprs_of_unseen_callers: OnceLock<HashMap<usize, u16>>,
    live_sgprs: OnceLock<WaveLiveness<SgprEffect>>,
    live_after_sites: OnceLock<HashMap<u64, Registers>>,
}

pub(super) struct Calls {
    /// The jumps that are returns.
    returns: HashSet<u64>,
    callees: Vec<Vec<usize>>,
    callers: Vec<Vec<usize>>,
    owners: HashMap<usize, Owners>,
    component_of: Vec<usize>,
    components: Vec<Component>,
}

/// Passes values along edges until nothing changes.
fn spread<T: Copy + PartialEq>(
    values: &mut HashMap<usize, T>,
    edges: &[Vec<usize>],
    join: impl Fn(&T, &T) -> T,
) {
    let mut pending: VecDeque<usize> = values.keys().copied().collect();
    let mut is_pending: HashSet<usize> = pending.iter().copied().collect();
    while let Some(node) = pending.pop_front() {
        is_pending.remove(&node);
        let value = values[&node];
        for &next in &edges[node] {
            let joined = values.get(&next).map_or(value, |old| join(old, &value));
            if values.insert(next, joined) != Some(joined) && is_pending.insert(next) {
                pending.push_back(next);
            }
        }
    }
}

impl Program<'_> {
    fn pointer_node(&self) -> usize {
        self.units.len()
    }

    fn calls(&self) -> &Calls {
        self.calls.get_or_init(|| {
            let count = self.units.len() + 1;
            let (mut callees, mut callers) = (vec![Vec::new(); count], vec![Vec::new(); count]);
            let mut groups = Groups::new(count);
            let returns = self.returns();
            for (caller, callee) in self.call_edges(&returns) {
                callees[caller].push(callee);
                callers[callee].push(caller);
                groups.join(caller, callee);
            }
            let (component_of, component_count) = groups.number();
            let mut components = Vec::new();
            components.resize_with(component_count, Component::default);
            for (node, &component) in component_of.iter().enumerate() {
                components[component].members.push(node);
            }
            let mut owners = self.roots();
            spread(&mut owners, &callees, Owners::join);
            Calls {
                returns,
                callees,
                callers,
                owners,
                component_of,
                components,
            }
        })
    }

    fn callee_node(&self, target: Option<u64>) -> usize {
        target.map_or(self.pointer_node(), |at| self.unit_at(at))
    }

    /// The jumps through a register in which their unit is given a return address, unless a formed
    /// address was seen to reach them.
    fn returns(&self) -> HashSet<u64> {
        let links = self
            .transfers
            .iter()
            .filter_map(|site| match site.transfer {
                Transfer::Call(target) => Some((self.callee_node(target), site.register())),
                _ => None,
            });
        let links: HashSet<(usize, Value)> = links.collect();
        let [callable, pointed] = [&self.entries.callable, &self.entries.pointed].map(|entries| {
            let mut units = vec![false; self.units.len()];
            entries
                .iter()
                .for_each(|&at| units[self.unit_at(at)] = true);
            units
        });
        let walks = self.addresses.walks.iter().flat_map(|walk| {
            let formed = walk
                .jumps
                .iter()
                .filter(|jump| jump.target != walk.origin + 4);
            formed.map(|jump| jump.site)
        });
        let formed: HashSet<u64> = walks.collect();
        let returns = self.transfers.iter().filter(|site| {
            let is_link = |unit: usize, register| {
                (register == LINK_REGISTER && callable[unit])
                    || links.contains(&(unit, register))
                    || (pointed[unit] && links.contains(&(self.pointer_node(), register)))
            };
            site.transfer == Transfer::Unknown
                && site.instruction.op() == op::S_SET_PC_I64
                && is_link(self.unit_at(site.address), site.register())
                && !formed.contains(&site.address)
        });
        returns.map(|site| site.address).collect()
    }

    pub fn is_return(&self, site: &TransferSite) -> bool {
        self.calls().returns.contains(&site.address)
    }

    fn call_edges(&self, returns: &HashSet<u64>) -> Vec<(usize, usize)> {
        let edges = self.transfers.iter().filter_map(|site| {
            let callee = match site.transfer {
                Transfer::Call(target) => self.callee_node(target),
                Transfer::Unknown if !returns.contains(&site.address) => self.pointer_node(),
                _ => return None,
            };
            Some((self.unit_at(site.address), callee))
        });
        let mut edges: Vec<_> = edges.collect();
        if edges.iter().any(|edge| edge.1 == self.pointer_node()) {
            let pointed = self.entries.pointed.iter();
            edges.extend(pointed.map(|&at| (self.pointer_node(), self.unit_at(at))));
        }
        edges.sort_unstable();
        edges.dedup();
        edges
    }

    fn roots(&self) -> HashMap<usize, Owners> {
        let kernels = self.object.kernels.iter().map(|kernel| {
            let owners = Owners {
                fewest_vgprs: kernel.descriptor.vgprs(),
                most_vgprs: kernel.descriptor.vgprs(),
                vgpr_limit: kernel.vgpr_limit(),
                is_never_clustered: kernel.is_never_clustered(),
                ..Owners::NONE
            };
            (self.unit_at(kernel.entry), owners)
        });
        let exposed = self.entries.exposed.iter().map(|&entry| {
            let is_body = self
                .function_at(entry)
                .name
                .is_some_and(convention::is_kernel_body);
            let owners = Owners {
                is_exposed: true,
                has_foreign_kernels: self.object.is_relocatable() || !is_body,
                ..Owners::NONE
            };
            (self.unit_at(entry), owners)
        });
        let mut roots = HashMap::default();
        for (unit, owners) in kernels.chain(exposed) {
            let known = roots.entry(unit).or_insert(Owners::NONE);
            *known = known.join(&owners);
        }
        roots
    }

    pub fn owners(&self, unit: usize) -> Owners {
        let owners = self.calls().owners.get(&unit);
        owners.copied().unwrap_or(Owners::NONE)
    }

    fn component(&self, unit: usize) -> &Component {
        let calls = self.calls();
        &calls.components[calls.component_of[unit]]
    }

    fn units_of(&self, component: &Component) -> impl Iterator<Item = usize> {
        let members = component.members.iter().copied();
        members.filter(|&node| node != self.pointer_node())
    }

    /// Whether all the code that a unit is connected to by calls has its banks at 0 across them.
    pub(super) fn keeps_bank_convention(&self, unit: usize) -> bool {
        let component = self.component(unit);
        *component.keeps_bank_convention.get_or_init(|| {
            let mut units = self.units_of(component);
            units.all(|unit| Analysis::new(self, unit).leaves_in_bank_zero())
        })
    }

    /// The registers that a unit which other objects can reach must leave alone for them.
    pub fn shared_with_others(&self, unit: usize) -> Registers {
        let component = self.component(unit);
        let shares_all = component.shares_all_arguments.get_or_init(|| {
            self.units_of(component)
                .filter(|&unit| self.owners(unit).is_exposed)
                .any(|unit| {
                    self.calls().callees[unit].contains(&self.pointer_node())
                        || Analysis::new(self, unit).writes_vgpr(convention::ARGUMENT_VGPRS.end - 1)
                })
        });
        let mut shared = convention::shared();
        if !shares_all {
            let passed_on = convention::arguments().only_vectors();
            shared = shared.without(&passed_on.without(&convention::results()));
        }
        shared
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
        let sites = (component.live_after_sites).get_or_init(|| solve().after_sites(self));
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

    /// The registers that a unit names, or any code that can run in the same wave.
    pub fn named_around(&self, unit: usize) -> Registers {
        let calls = self.calls();
        let component = self.component(unit);
        let named = component.named.get_or_init(|| {
            let own = (component.members.iter()).map(|&node| (node, self.named_in(node)));
            let mut named = own.collect();
            spread(&mut named, &calls.callers, Registers::with);
            spread(&mut named, &calls.callees, Registers::with);
            named
        });
        named[&unit]
    }

    /// The registers that a node names itself. A pointer may lead to code that is imported.
    fn named_in(&self, node: usize) -> Registers {
        let is_import = |symbol: &Symbol| symbol.is_undefined() && !symbol.name.is_empty();
        match node == self.pointer_node() {
            true if self.object.symbols().any(is_import) => Registers::ALL,
            true => Registers::default(),
            false => {
                let analysis = Analysis::new(self, node);
                let (named, has_unknown) = analysis.named_and_unknown();
                if has_unknown { Registers::ALL } else { named }
            }
        }
    }

    /// Charges the needs of units to all that call them, and returns each kernel's total.
    pub fn charge(&self, by_unit: impl Iterator<Item = (usize, Needs)>) -> Vec<Needs> {
        let mut needs: HashMap<usize, Needs> = HashMap::default();
        for (unit, own) in by_unit {
            let all = needs.entry(unit).or_default();
            *all = all.max(&own);
        }
        if !needs.is_empty() {
            spread(&mut needs, &self.calls().callers, Needs::max);
        }
        let units = (self.object.kernels.iter()).map(|kernel| self.unit_at(kernel.entry));
        (units.map(|unit| needs.get(&unit).copied().unwrap_or_default())).collect()
    }
}

impl Analysis<'_> {
    /// One more than the highest VGPR that the unit names. An unknown bank counts as bank 0.
    fn vgpr_count(&self) -> u16 {
        let all = (self.blocks().iter()).flat_map(|block| self.instructions(block));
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

    /// The registers that the unit names, and whether it can run an instruction whose registers are not known.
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
