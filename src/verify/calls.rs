//! The verifier's own call graph, over the functions of the result. A call of a thunk counts as a
//! call of the thunk's body.

use foldhash::HashSet;

use super::Versions;
use super::thunks::Thunk;
use crate::layout::Old;
use crate::program::{Program, Transfer, convention, is_inside_kernel_without_indirect_jumps};

/// A function by its position, or the one node that stands for every pointer.
pub type CallNode = usize;

pub struct ReturnPoints<'a> {
    program: &'a Program<'a>,
    thunks: &'a [Thunk],
    /// For each node, the addresses that it can return to.
    return_points: Vec<Vec<u64>>,
    /// For each node, the nodes that jump or fall into it, and so return when it does.
    jumpers: Vec<Vec<CallNode>>,
    /// For each node, the nodes that call it or jump to it.
    pub callers: Vec<Vec<CallNode>>,
    /// Where pointers lead.
    pub pointed: Vec<u64>,
    /// The functions that other objects can call.
    pub exposed: HashSet<CallNode>,
    /// For each node, whether a caller in another object can reach it.
    pub serves_others: Vec<bool>,
    /// For each node, whether that caller can be a kernel whose VGPR count is not known.
    pub serves_foreign_kernels: Vec<bool>,
    /// For each node, whether it leads to a call or jump through a pointer.
    pub may_call_others: Vec<bool>,
}

impl<'a> ReturnPoints<'a> {
    pub fn new(versions: &Versions<'a>, thunks: &'a [Thunk], kept: &[Old]) -> Self {
        let program = versions.new;
        let (functions, count) = (&program.functions, program.functions.len() + 1);
        let is_body =
            |address: u64| !is_added(versions, address) || program.object.is_kernel_entry(address);
        let mut calls = Self {
            program,
            thunks,
            return_points: vec![Vec::new(); count],
            jumpers: vec![Vec::new(); count],
            callers: vec![Vec::new(); count],
            pointed: Vec::new(),
            exposed: HashSet::default(),
            serves_others: Vec::new(),
            serves_foreign_kernels: Vec::new(),
            may_call_others: Vec::new(),
        };
        let pointer = calls.pointer();
        let direct = program
            .entries
            .pointed
            .iter()
            .copied()
            .filter(|&at| is_body(at));
        let bodies = thunks.iter().map(|thunk| thunk.body.0).filter(|&body| {
            !is_inside_kernel_without_indirect_jumps(
                program.object,
                functions,
                &program.transfers,
                body,
            )
        });
        calls.pointed = direct.chain(bodies).collect();
        let mut jumps: Vec<(CallNode, CallNode)> = program.units.edges.clone();
        jumps.retain(|&(from, to)| {
            [from, to]
                .iter()
                .all(|&at| is_body(functions[at].range.start))
        });
        jumps.extend(
            calls
                .pointed
                .iter()
                .map(|&at| (pointer, functions.position(at))),
        );
        let mut edges = Vec::new();
        for site in program.transfers.iter() {
            let from = functions.position(site.address);
            let to = site
                .transfer
                .target()
                .map(|target| functions.position(calls.body_of(target)));
            let to = to.unwrap_or(pointer);
            match site.transfer {
                _ if !is_body(functions[from].range.start) || program.is_return(site) => {}
                Transfer::Call(_) => {
                    calls.return_points[to].push(site.address + site.instruction.size() as u64);
                    edges.push((from, to));
                }
                _ => jumps.push((from, to)),
            }
        }
        jumps
            .iter()
            .for_each(|&(from, to)| calls.jumpers[to].push(from));
        let mut callees = vec![Vec::new(); count];
        for (from, to) in edges.into_iter().chain(jumps) {
            calls.callers[to].push(from);
            callees[from].push(to);
        }

        let held = kept
            .iter()
            .filter(|value| !versions.old.is_kernel_entry(value.0));
        let held = held
            .filter_map(|&value| versions.moves.landing(value))
            .map(|body| body.0);
        let exported = program
            .entries
            .exposed
            .iter()
            .filter(|_| versions.old.is_relocatable());
        let starts = held.filter(|&at| {
            program.text.is_start(at) && functions.may_be_entered_at(&program.text, at)
        });
        calls.exposed = starts
            .chain(exported.copied())
            .map(|at| functions.position(at))
            .collect();
        let exposed = calls.exposed.iter().copied();
        // In a stripped result, the only symbol of such a function names its thunk.
        let bodies = versions
            .old
            .symbols()
            .filter(|symbol| convention::is_kernel_body(symbol.name));
        let bodies = bodies.filter_map(|symbol| versions.moves.landing(Old(symbol.address)));
        let bodies: HashSet<CallNode> = bodies.map(|body| functions.position(body.0)).collect();
        let foreign = exposed
            .clone()
            .filter(|node| versions.old.is_relocatable() || !bodies.contains(node));
        calls.serves_foreign_kernels = reached(&callees, foreign.collect());
        calls.may_call_others = reached(&calls.callers, vec![pointer]);
        calls.serves_others = reached(&callees, exposed.collect());
        calls
    }

    pub fn pointer(&self) -> CallNode {
        self.program.functions.len()
    }

    /// Where a jump to an address ends up.
    pub fn body_of(&self, address: u64) -> u64 {
        let thunk = self
            .thunks
            .binary_search_by_key(&Old(address), |thunk| thunk.address);
        thunk.map_or(address, |position| self.thunks[position].body.0)
    }

    /// The addresses that a node returns to, and the nodes that return when it does.
    pub fn returns_of(&self, node: CallNode) -> (&[u64], &[CallNode]) {
        (&self.return_points[node], &self.jumpers[node])
    }
}

/// For each node, whether the given edges lead to it from one of the `pending` nodes.
fn reached(edges: &[Vec<CallNode>], mut pending: Vec<CallNode>) -> Vec<bool> {
    let mut reached = vec![false; edges.len()];
    while let Some(node) = pending.pop() {
        if !std::mem::replace(&mut reached[node], true) {
            pending.extend(&edges[node]);
        }
    }
    reached
}

/// Whether an address of the result is in a section that the input did not have.
pub fn is_added(versions: &Versions, address: u64) -> bool {
    let code = versions.new.text.at(address);
    code.is_some_and(|code| code.section >= versions.old.sections.len())
}
