//! The call graph over units.
//!
//! One extra node stands for every pointer. Calls and jumps that do not resolve lead to it, and it
//! leads to all code whose address is taken. It also stands for the code of other objects, to which
//! any pointer may lead.

mod components;
mod owners;

use std::collections::VecDeque;
use std::sync::OnceLock;

use foldhash::HashSet;

pub use owners::{Needs, Owners};

use super::Program;
use super::convention::LINK_REGISTER;
use super::flow::Transfer;
use super::transfers::TransferSite;
use crate::isa::{Value, op};
use components::Components;

pub(super) struct Calls {
    /// The addresses of the jumps that are returns, sorted.
    returns: Vec<u64>,
    /// These four are by node.
    callees: Vec<Vec<usize>>,
    callers: Vec<Vec<usize>>,
    owners: OnceLock<Vec<Owners>>,
    shares_wave_with_foreign_callee: OnceLock<Vec<bool>>,
    components: OnceLock<Components>,
}

/// Passes the values of nodes along their edges until nothing changes.
fn propagate<T: Copy + PartialEq>(values: &mut [T], edges: &[Vec<usize>], join: fn(&T, &T) -> T) {
    let mut is_pending: Vec<bool> = edges.iter().map(|edges| !edges.is_empty()).collect();
    let mut pending: VecDeque<usize> = (0..edges.len()).filter(|&n| is_pending[n]).collect();
    while let Some(node) = pending.pop_front() {
        is_pending[node] = false;
        for &next in &edges[node] {
            let joined = join(&values[next], &values[node]);
            let has_changed = std::mem::replace(&mut values[next], joined) != joined;
            if has_changed && !std::mem::replace(&mut is_pending[next], true) {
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
            let returns = self.returns();
            for (caller, callee) in self.call_edges(&returns) {
                callees[caller].push(callee);
                callers[callee].push(caller);
            }
            Calls {
                returns,
                callees,
                callers,
                owners: OnceLock::new(),
                shares_wave_with_foreign_callee: OnceLock::new(),
                components: OnceLock::new(),
            }
        })
    }

    /// Whether a callee in another object can run before a unit, and another after it. That holds
    /// for code that calls through a pointer, for its callers, and for all that those call.
    ///
    /// A pointer to an exposed function does not pass this on. Its caller cannot tell that function
    /// from one in another object, so it relies on the calling convention alone.
    pub fn shares_wave_with_foreign_callee(&self, unit: usize) -> bool {
        let (calls, pointer) = (self.calls(), self.pointer_node());
        let by_node = calls.shares_wave_with_foreign_callee.get_or_init(|| {
            let mut by_node = vec![false; pointer + 1];
            by_node[pointer] = true;
            let mut callees = calls.callees.clone();
            callees[pointer].retain(|&callee| !self.owners(callee).is_exposed);
            for edges in [&calls.callers, &callees] {
                propagate(&mut by_node, edges, |a, b| a | b);
            }
            by_node
        });
        by_node[unit]
    }

    fn callee_node(&self, target: Option<u64>) -> usize {
        target.map_or(self.pointer_node(), |at| self.unit_at(at))
    }

    /// A jump is a return if its register is one in which callers pass the return address, and no
    /// address that the code computes was seen to reach it.
    fn returns(&self) -> Vec<u64> {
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
        let mut returns: Vec<u64> = returns.map(|site| site.address).collect();
        returns.sort_unstable();
        returns
    }

    pub fn is_return(&self, site: &TransferSite) -> bool {
        self.calls().returns.binary_search(&site.address).is_ok()
    }

    fn call_edges(&self, returns: &[u64]) -> Vec<(usize, usize)> {
        let edges = self.transfers.iter().filter_map(|site| {
            let callee = match site.transfer {
                Transfer::Call(target) => self.callee_node(target),
                Transfer::Unknown if returns.binary_search(&site.address).is_err() => {
                    self.pointer_node()
                }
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
}
