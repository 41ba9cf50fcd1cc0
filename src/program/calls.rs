//! The call graph over units, and what follows from it: whose registers a unit runs in.
//!
//! One extra node stands for every pointer. Calls and jumps that do not resolve lead to it, and it
//! leads to all code whose address is taken.

use std::collections::VecDeque;
use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};

use super::flow::Transfer;
use super::functions::Groups;
use super::{Analysis, Program, Registers};
use crate::elf::Symbol;
use crate::isa::{Value, op};

/// Where compilers keep the return address.
pub(super) const LINK_REGISTER: Value = Value::Scalar(30);

/// What the kernels that reach a unit have in common.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Owners {
    /// Whether some kernel reaches it, and no code outside the object can.
    pub is_known: bool,
    /// Whether another object can call it: once the two are linked, or through a pointer.
    pub is_exposed: bool,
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
}

pub(super) struct Calls {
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
    pub fn unit_at(&self, address: u64) -> usize {
        self.function_at(address).unit
    }

    fn pointer_node(&self) -> usize {
        self.units.len()
    }

    fn calls(&self) -> &Calls {
        self.calls.get_or_init(|| {
            let count = self.units.len() + 1;
            let (mut callees, mut callers) = (vec![Vec::new(); count], vec![Vec::new(); count]);
            let mut groups = Groups::new(count);
            for (caller, callee) in self.call_edges() {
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
            let mut owners = self.roots(!callers[self.pointer_node()].is_empty());
            spread(&mut owners, &callees, Owners::join);
            Calls {
                callees,
                callers,
                owners,
                component_of,
                components,
            }
        })
    }

    fn call_edges(&self) -> Vec<(usize, usize)> {
        let callee =
            |target: Option<u64>| target.map_or(self.pointer_node(), |at| self.unit_at(at));
        // Each node with a register in which it is given a return address.
        let links = self
            .transfers
            .iter()
            .filter_map(|site| match site.transfer {
                Transfer::Call(target) => Some((callee(target), site.register())),
                _ => None,
            });
        let links: HashSet<(usize, Value)> = links.collect();
        let [callable, taken]: [HashSet<usize>; 2] = [&self.callable, &self.taken]
            .map(|all| all.iter().map(|&at| self.unit_at(at)).collect());
        let is_link = |unit, register| {
            (register == LINK_REGISTER && callable.contains(&unit))
                || links.contains(&(unit, register))
                || (taken.contains(&unit) && links.contains(&(self.pointer_node(), register)))
        };
        let edges = self.transfers.iter().filter_map(|site| {
            let unit = self.unit_at(site.address);
            let is_return =
                || site.instruction.op() == op::S_SET_PC_I64 && is_link(unit, site.register());
            match site.transfer {
                Transfer::Call(target) => Some((unit, callee(target))),
                Transfer::Unknown if !is_return() => Some((unit, self.pointer_node())),
                _ => None,
            }
        });
        let mut edges: Vec<_> = edges.collect();
        if edges.iter().any(|edge| edge.1 == self.pointer_node()) {
            edges.extend((self.taken.iter()).map(|&at| (self.pointer_node(), self.unit_at(at))));
        }
        edges.sort_unstable();
        edges.dedup();
        edges
    }

    fn roots(&self, follows_pointers: bool) -> HashMap<usize, Owners> {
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
        let exposed = Owners {
            is_exposed: true,
            ..Owners::NONE
        };
        // An address that nothing here calls is meant for code elsewhere.
        let escaping =
            (self.taken.iter()).filter(|_| self.object.is_relocatable() || !follows_pointers);
        let exported = self.exported().chain(escaping.copied());
        let exported = exported.filter(|&address| !self.is_kernel_entry(address));
        let mut roots = HashMap::default();
        for (unit, owners) in kernels.chain(exported.map(|at| (self.unit_at(at), exposed))) {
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

    /// Whether all the code that a unit is connected to by calls has its banks at 0 across them.
    pub(super) fn keeps_bank_convention(&self, unit: usize) -> bool {
        let component = self.component(unit);
        *component.keeps_bank_convention.get_or_init(|| {
            let mut units = (component.members.iter()).filter(|&&n| n != self.pointer_node());
            units.all(|&unit| Analysis::new(self, unit).leaves_in_bank_zero())
        })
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
    pub fn charge(&self, mut needs: HashMap<usize, Needs>) -> Vec<Needs> {
        if !needs.is_empty() {
            spread(&mut needs, &self.calls().callers, Needs::max);
        }
        let units = (self.object.kernels.iter()).map(|kernel| self.unit_at(kernel.entry));
        (units.map(|unit| needs.get(&unit).copied().unwrap_or_default())).collect()
    }
}

impl Analysis<'_> {
    /// The registers that the unit's instructions name.
    pub fn named(&self) -> Registers {
        self.named_and_unknown().0
    }

    /// Those, and whether it can run an instruction whose registers are not known.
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
