//! Follows a PC value along every path until it is overwritten, and records its uses.
//!
//! A use that is not understood counts as an escape, and so does running out of steps. An address
//! that escapes is kept, which is always right.

use std::collections::hash_map::Entry;
use std::ops::Range;

use foldhash::HashMap;
use rayon::prelude::*;

use super::dead_sgprs::DeadSgprs;
use super::path::{Known, Location, Pointer, Scc, WalkState};
use super::walk::{ComputedJump, PC, Sum, Walk};
use crate::elf::Object;
use crate::isa::{Instruction, Value, op};
use crate::program::convention::LINK_REGISTER;
use crate::program::flow::{Transfer, falls_through};
use crate::program::functions::Functions;
use crate::program::text::Text;

/// The instructions that the walks of one function may visit together, per dword of it.
const STEPS_PER_DWORD: i64 = 64;
/// Each walk adds this many, which is enough to form its address and jump there.
const STEPS_PER_WALK: i64 = 512;

/// A visit to a label: its address, the sum in each location, and the bank mode.
type LabelVisit = (u64, Vec<(Location, usize)>, Option<u8>);

/// What the walks of one function share.
pub(super) struct Walker<'a> {
    pub object: &'a Object<'a>,
    pub text: &'a Text<'a>,
    pub functions: &'a Functions<'a>,
    pub function: &'a Range<u64>,
    /// The bank mode, if nothing in the function changes it.
    fixed_mode: Option<u8>,
    /// The targets that other walks found for computed jumps, by the jumps' addresses.
    known_jumps: &'a HashMap<u64, u64>,
    steps: i64,
    dead_sgprs: DeadSgprs,
    pub walk: Walk,
    pending: Vec<WalkState>,
    visited: HashMap<LabelVisit, Vec<Pointer>>,
}

/// Runs `walk` for each site. The sites of one function share one budget of steps.
fn by_function(
    (object, text, functions): (&Object, &Text, &Functions),
    known_jumps: &HashMap<u64, u64>,
    sites: &[u64],
    walk: impl Fn(&mut Walker, u64) -> Walk + Sync,
) -> Vec<Walk> {
    let mut groups = Vec::new();
    let mut rest = sites;
    while let Some(&first) = rest.first() {
        let function = functions.at(first);
        let own;
        (own, rest) = rest.split_at(rest.partition_point(|&site| site < function.range.end));
        groups.push((function, own));
    }
    let walks = groups.into_par_iter().flat_map_iter(|(function, sites)| {
        let range = &function.range;
        let mut walker = Walker {
            object,
            text,
            functions,
            function: range,
            fixed_mode: (!function.writes_banks).then_some(0),
            known_jumps,
            steps: (range.end - range.start) as i64 / 4 * STEPS_PER_DWORD,
            dead_sgprs: DeadSgprs::default(),
            walk: Walk::default(),
            pending: Vec::new(),
            visited: HashMap::default(),
        };
        let walk = &walk;
        sites.iter().map(move |&site| walk(&mut walker, site))
    });
    walks.collect()
}

/// The walk of each `s_get_pc_i64`.
pub(super) fn from_get_pcs(
    object: &Object,
    text: &Text,
    functions: &Functions,
    sites: &[u64],
) -> Vec<Walk> {
    let run = |jumps: &_, sites: &_| {
        by_function((object, text, functions), jumps, sites, |walker, site| {
            walker.walk_pc(site)
        })
    };
    let mut walks = run(&HashMap::default(), sites);
    // A walk that stopped at a computed jump can go on, now that other walks found its target.
    let cut_short = walks.iter().filter(|walk| walk.is_cut_short);
    let cut_short: Vec<u64> = cut_short.map(|walk| walk.origin).collect();
    if !cut_short.is_empty() {
        let jumps = walks.iter().flat_map(|walk| &walk.jumps);
        let jumps = jumps.filter(|jump| jump.is_exclusive && !jump.is_indexed);
        let again = run(&jumps.map(|j| (j.site, j.target)).collect(), &cut_short);
        let old = walks.iter_mut().filter(|walk| walk.is_cut_short);
        old.zip(again).for_each(|(old, new)| *old = new);
    }
    walks
}

/// The walks of the return addresses that may be used for more than to return: those in another
/// register than the convention's, and those of calls within a function.
pub(super) fn from_calls(
    object: &Object,
    text: &Text,
    functions: &Functions,
    transfers: &[(u64, Instruction)],
) -> Vec<Walk> {
    let calls = transfers.iter().filter(|(site, call)| {
        let is_unusual = || call.operands()[0].value != LINK_REGISTER;
        let Transfer::Call(Some(callee)) = text.flow(*site, call).transfer else {
            return false;
        };
        is_unusual() || functions.at(*site).range.contains(&callee)
    });
    let sites: Vec<u64> = calls.map(|(site, _)| *site).collect();
    let all = (object, text, functions);
    by_function(all, &HashMap::default(), &sites, |walker, site| {
        walker.walk_return_address(site)
    })
}

impl Walker<'_> {
    fn walk_pc(&mut self, get_pc: u64) -> Walk {
        let code = self.text.of(get_pc);
        let walk = self.run(get_pc, get_pc, get_pc + 4);
        if walk.additions.iter().all(|(_, sum)| sum.is_some()) {
            return walk;
        }
        // What it adds may be a constant that was set in front of it.
        let earlier = code
            .straight_line_before(get_pc)
            .take_while(|(_, instruction)| {
                instruction.op() != op::S_GET_PC_I64 && !instruction.op().is_valu()
            });
        match earlier.last() {
            Some((start, _)) => self.run(start, get_pc, get_pc + 4),
            None => walk,
        }
    }

    fn walk_return_address(&mut self, site: u64) -> Walk {
        let call = self.text.fetch(site);
        let callee = call.and_then(|call| self.text.flow(site, &call).transfer.target());
        self.run(site, site, callee.unwrap_or(site + 4))
    }

    /// Follows the value that the instruction at `origin` writes. The walk goes on at `next`, and
    /// knows the constants that are set between `start` and `origin`.
    fn run(&mut self, start: u64, origin: u64, next: u64) -> Walk {
        self.steps = self.steps.max(0) + STEPS_PER_WALK;
        self.walk = Walk {
            origin,
            idiom: start..origin + 4,
            sums: vec![Sum {
                target: origin + 4,
                ..Sum::default()
            }],
            ..Walk::default()
        };
        let mut path = WalkState::new(start, self.fixed_mode);
        let lead = self.text.of(origin).following(start);
        for (address, instruction) in lead.take_while(|(address, _)| *address <= origin) {
            path.address = address;
            self.step(&mut path, &instruction);
            if address == origin
                && let Value::Scalar(pair) = instruction.operands()[0].value
            {
                let pc = Pointer {
                    address: origin + 4,
                    is_indexed: false,
                    sum: PC,
                };
                path.set(Location::Sgpr(pair), Some(Known::Low(pc)));
                path.set(Location::Sgpr(pair + 1), Some(Known::High));
            }
        }
        path.address = next;
        self.follow(path);
        while let Some(mut path) = self.pending.pop() {
            // The target of a computed jump is no label yet.
            let code = self.text.of(path.address);
            if code.labels.has(path.address) || self.is_worth_following(&mut path) {
                self.follow(path);
            }
        }
        if !self.visited.is_empty() {
            self.visited = HashMap::default();
        }
        // If any load has an index, all count as having one: the first round of a loop loads before
        // its index is added.
        if self.walk.loads.iter().any(|load| load.is_indexed) {
            self.walk
                .loads
                .iter_mut()
                .for_each(|load| load.is_indexed = true);
        }
        std::mem::take(&mut self.walk)
    }

    /// Follows one path until it holds no pointer, and queues the others that branch off it.
    fn follow(&mut self, mut path: WalkState) {
        let mut is_decided = false;
        while path.pointers().next().is_some() {
            let address = path.address;
            let Some(code) = self
                .text
                .at(address)
                .filter(|code| code.starts.has(address))
            else {
                return;
            };
            if code.labels.has(address) && !is_decided && !self.is_worth_following(&mut path) {
                return;
            }
            self.steps -= 1;
            let instruction = code.fetch(address).filter(|i| !i.indexes_registers());
            let Some(instruction) = instruction.filter(|_| self.steps >= 0) else {
                self.walk.is_out_of_steps |= self.steps < 0;
                return path.pointers().for_each(|(_, held)| self.escape(held));
            };
            let jumps = self.walk.jumps.len();
            self.step(&mut path, &instruction);
            let jump = self.walk.jumps.get(jumps).copied();
            match self.advance(&mut path, &instruction, jump) {
                Some(decided) => is_decided = decided,
                None => return,
            }
        }
    }

    /// Whether a path brings anything new to a place where others may join it.
    fn is_worth_following(&mut self, path: &mut WalkState) -> bool {
        path.generalise();
        path.contents.sort_by_key(|(location, _)| *location);
        // What is kept of a visit costs memory, so it counts like steps.
        self.steps -= path.contents.len() as i64;
        let (shape, pointers): (_, Vec<Pointer>) = path
            .pointers()
            .map(|(location, held)| ((location, held.sum), held))
            .unzip();
        let earlier = match self.visited.entry((path.address, shape, path.mode)) {
            Entry::Occupied(earlier) => earlier.into_mut(),
            Entry::Vacant(vacant) => return !vacant.insert(pointers).is_empty(),
        };
        // An address that differs between visits is one with an unknown offset.
        let mut is_new = false;
        let held = path
            .contents
            .iter_mut()
            .filter_map(|(_, content)| match content {
                Known::Low(pointer) => Some(pointer),
                _ => None,
            });
        for (pointer, earlier) in held.zip(earlier) {
            if pointer != earlier {
                is_new |= !earlier.is_indexed;
                earlier.is_indexed = true;
                *pointer = *earlier;
            }
        }
        is_new
    }

    /// Moves to the next instruction, and says whether a branch with a known outcome led there.
    fn advance(
        &mut self,
        path: &mut WalkState,
        instruction: &Instruction,
        jump: Option<ComputedJump>,
    ) -> Option<bool> {
        let site = path.address;
        let flow = self.text.flow(site, instruction);
        path.address += instruction.size() as u64;
        let target = match flow.transfer {
            Transfer::None => return flow.falls_through.then_some(false),
            Transfer::Jump(target) => Some(target),
            Transfer::Call(_) => None,
            Transfer::Unknown => match jump {
                Some(jump) => (!jump.leaves_function).then_some(jump.target),
                None => self.known_jumps.get(&site).copied(),
            },
        };
        let target = target.and_then(|target| self.text.landing(target));
        if let Some(target) = target.filter(|&target| target > site && path.is_exclusive)
            && let Some(is_taken) = outcome(instruction, path.scc)
        {
            self.decide(path, target, is_taken);
            return Some(is_taken);
        }
        path.has_branched = true;
        if target.is_none() {
            self.walk.is_cut_short |= instruction.op() == op::S_SET_PC_I64 && jump.is_none();
            path.pointers().for_each(|(_, held)| self.leave(held));
            path.generalise();
        }
        let onward = target.or(flow.falls_through.then_some(path.address))?;
        if let Some(jump) = jump
            && self.is_last_use(path, &jump, onward)
        {
            return None;
        }
        self.pending.extend(target.map(|address| WalkState {
            address,
            ..path.clone()
        }));
        flow.falls_through.then_some(false)
    }

    /// Takes the one arm of a branch that the constants allow.
    fn decide(&mut self, path: &mut WalkState, target: u64, is_taken: bool) {
        let skipped = match is_taken {
            true => std::mem::replace(&mut path.address, target),
            false => target,
        };
        let code = self.text.of(skipped - 4);
        let arm = code.following(skipped);
        let mut arm = arm.take_while(|&(at, _)| at == skipped || !code.labels.has(at));
        let end = arm.find(|(_, instruction)| {
            self.steps -= 1;
            self.steps < 0 || !falls_through(instruction.op())
        });
        self.walk.dead_jumps.extend(end.map(|(jump, _)| jump));
        self.walk.decided.push(target);
    }

    /// Whether the target of a jump is the only pointer on its path, and nothing reads it again.
    fn is_last_use(&mut self, path: &WalkState, jump: &ComputedJump, onward: u64) -> bool {
        let mut pointers = path.pointers();
        match (pointers.next(), pointers.next()) {
            (Some((Location::Sgpr(sgpr), held)), None) if held.address == jump.target => !self
                .dead_sgprs
                .is_read(self.text, onward, sgpr, &mut self.steps),
            _ => false,
        }
    }

    /// Marks the sum of a pointer as used, and returns it.
    pub fn used(&mut self, pointer: Pointer) -> &mut Sum {
        let sum = &mut self.walk.sums[pointer.sum];
        if !std::mem::replace(&mut sum.is_used, true) {
            sum.target = pointer.address;
        }
        sum
    }

    pub fn escape(&mut self, pointer: Pointer) {
        push_if_new(&mut self.used(pointer).escapes, pointer.address);
    }

    fn leave(&mut self, pointer: Pointer) {
        push_if_new(&mut self.used(pointer).left, pointer.address);
    }
}

fn push_if_new(addresses: &mut Vec<u64>, address: u64) {
    if addresses.last() != Some(&address) {
        addresses.push(address);
    }
}

/// Whether a branch is taken, if SCC decides that.
fn outcome(branch: &Instruction, scc: Scc) -> Option<bool> {
    match (branch.op(), scc) {
        (op::S_CBRANCH_SCC0, Scc::Known(scc)) => Some(!scc),
        (op::S_CBRANCH_SCC1, Scc::Known(scc)) => Some(scc),
        _ => None,
    }
}
