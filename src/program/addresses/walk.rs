//! Follows a program counter along every path until it is overwritten, and records its uses.
//!
//! Whatever is not understood counts as an escape, and so does running out of steps. That only
//! makes the value a kept one, which is always right.

use std::collections::hash_map::Entry;
use std::ops::Range;

use foldhash::HashMap;
use rayon::prelude::*;

use super::Addition;
use super::leftovers::Leftovers;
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

/// The position in [`Walk::sums`] of the counter itself.
pub(super) const COUNTER: usize = 0;

/// What was seen of the value of one `s_get_pc_i64`, or of one return address.
#[derive(Default)]
pub struct Walk {
    /// The instruction that yields the value.
    pub origin: u64,
    /// From the first constant that was needed to the last use nearby.
    pub idiom: Range<u64>,
    /// The counter, and then each address that an addition makes of it.
    pub(super) sums: Vec<Sum>,
    pub jumps: Vec<Jump>,
    pub loads: Vec<Load>,
    pub prefetch: Option<u64>,
    /// Each addition with its result, if that is known.
    pub additions: Vec<(u64, Option<u64>)>,
    /// The targets of the branches whose outcome the constants decide.
    pub decided: Vec<u64>,
    /// The jumps that end the arms which those branches never take.
    pub dead_jumps: Vec<u64>,
    pub(super) is_out_of_steps: bool,
    /// Whether the value was still held at a jump whose target was not known.
    is_cut_short: bool,
}

#[derive(Default)]
pub(super) struct Sum {
    /// The address when it is first used.
    pub target: u64,
    pub is_used: bool,
    pub formed_at: u64,
    pub addition: Option<Addition>,
    /// Whether no other path leads to its addition.
    pub is_exclusive: bool,
    /// Whether, besides, it overwrites the only copy of the counter before any branch.
    pub replaces_counter: bool,
    pub is_prefetched: bool,
    /// The addresses that were stored, spilled, loaded through or otherwise lost sight of.
    pub escapes: Vec<u64>,
    /// The addresses that were still in a register at a call or return.
    pub left: Vec<u64>,
}

#[derive(Clone, Copy)]
pub struct Jump {
    pub site: u64,
    pub target: u64,
    pub(super) sum: usize,
    /// Whether an offset is added to the target at run time.
    pub is_indexed: bool,
    /// Whether no other path leads here from the origin.
    pub is_exclusive: bool,
    /// Whether it is a call, or a jump to another function.
    pub leaves_function: bool,
}

#[derive(Clone, Copy)]
pub struct Load {
    pub site: u64,
    pub address: u64,
    /// Whether an offset is added to the address at run time.
    pub is_indexed: bool,
}

impl Walk {
    /// The addresses that the program may hold, if the value is kept.
    pub(super) fn values(&self) -> impl Iterator<Item = u64> {
        let held = self.sums.iter().flat_map(|sum| [&sum.escapes, &sum.left]);
        (held.flatten().copied())
            .chain(self.jumps.iter().map(|jump| jump.target))
            .chain(self.loads.iter().map(|load| load.address))
    }
}

/// Something that holds 32 bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Slot {
    Sgpr(u8),
    /// A VGPR by its physical number, and one of its lanes.
    Lane(u16, u8),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Word {
    Constant(u32),
    Low(Pointer),
    /// The high half of any pointer; the low half says which.
    High,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Pointer {
    pub address: u64,
    /// Whether something was added that is known only at run time.
    pub is_indexed: bool,
    /// A position in [`Walk::sums`].
    pub sum: usize,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Scc {
    Unknown,
    Known(bool),
    /// From adding `addend` to the low half of `base`, into `low`, by the instruction at `at`.
    Carry {
        at: u64,
        low: u8,
        base: Pointer,
        addend: u32,
        subtracts: bool,
        /// Whether the addend is a constant operand, which can be replaced.
        is_patchable: bool,
    },
}

#[derive(Clone)]
pub(super) struct Path {
    pub address: u64,
    pub words: Vec<(Slot, Word)>,
    pub scc: Scc,
    /// The VGPR bank mode, if it is known.
    pub mode: Option<u8>,
    /// Whether this is the only way here from the origin.
    pub is_exclusive: bool,
    pub has_branched: bool,
}

impl Path {
    fn new(address: u64, mode: Option<u8>) -> Self {
        Self {
            address,
            words: Vec::new(),
            scc: Scc::Unknown,
            mode,
            is_exclusive: true,
            has_branched: false,
        }
    }

    pub fn get(&self, slot: Slot) -> Option<Word> {
        let held = self.words.iter().find(|(held, _)| *held == slot);
        held.map(|&(_, word)| word)
    }

    pub fn set(&mut self, slot: Slot, word: Option<Word>) {
        self.words.retain(|(held, _)| *held != slot);
        self.words.extend(word.map(|word| (slot, word)));
    }

    pub fn pointers(&self) -> impl Iterator<Item = (Slot, Pointer)> {
        self.words.iter().filter_map(|&(slot, word)| match word {
            Word::Low(pointer) => Some((slot, pointer)),
            _ => None,
        })
    }

    /// Other code may have run. Forgetting constants also keeps loops from being unrolled.
    fn join(&mut self) {
        self.is_exclusive = false;
        self.scc = Scc::Unknown;
        (self.words).retain(|(_, word)| !matches!(word, Word::Constant(_)));
    }
}

/// An address, with the sum in each slot and the bank mode.
type Visit = (u64, Vec<(Slot, usize)>, Option<u8>);

/// What the walks of one function share.
pub(super) struct Walker<'a> {
    pub object: &'a Object<'a>,
    pub text: &'a Text<'a>,
    pub functions: &'a Functions<'a>,
    pub function: &'a Range<u64>,
    /// The bank mode, if nothing in the function changes it.
    fixed_mode: Option<u8>,
    /// The targets of other counters' jumps, by their sites.
    known_jumps: &'a HashMap<u64, u64>,
    steps: i64,
    leftovers: Leftovers,
    pub walk: Walk,
    pending: Vec<Path>,
    visited: HashMap<Visit, Vec<Pointer>>,
}

/// Runs `walk` for each site, and lets those of one function share their steps.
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
            leftovers: Leftovers::default(),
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
pub(super) fn counters(
    object: &Object,
    text: &Text,
    functions: &Functions,
    sites: &[u64],
) -> Vec<Walk> {
    let run = |jumps: &_, sites: &_| {
        by_function((object, text, functions), jumps, sites, |walker, site| {
            walker.counter(site)
        })
    };
    let mut walks = run(&HashMap::default(), sites);
    // A value that is held across a computed jump can be followed once that has a target.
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

/// The walks of the return addresses that the calling convention says nothing about.
pub(super) fn links(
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
        // A call within a function can be a way to get an address.
        is_unusual() || functions.at(*site).range.contains(&callee)
    });
    let sites: Vec<u64> = calls.map(|(site, _)| *site).collect();
    let all = (object, text, functions);
    by_function(all, &HashMap::default(), &sites, |walker, site| {
        walker.link(site)
    })
}

impl Walker<'_> {
    fn counter(&mut self, get_pc: u64) -> Walk {
        let code = self.text.of(get_pc);
        let walk = self.run(get_pc, get_pc, get_pc + 4);
        if walk.additions.iter().all(|(_, sum)| sum.is_some()) {
            return walk;
        }
        // What it adds may be a constant that was set in front of it.
        let earlier = code.straight_before(get_pc).take_while(|(_, instruction)| {
            instruction.op() != op::S_GET_PC_I64 && !instruction.op().is_valu()
        });
        match earlier.last() {
            Some((start, _)) => self.run(start, get_pc, get_pc + 4),
            None => walk,
        }
    }

    fn link(&mut self, site: u64) -> Walk {
        let call = self.text.fetch(site);
        let callee = call.and_then(|call| self.text.flow(site, &call).transfer.target());
        self.run(site, site, callee.unwrap_or(site + 4))
    }

    /// Follows the value of the instruction at `origin` from `next` on, with the constants that are
    /// set from `start` on.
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
        let mut path = Path::new(start, self.fixed_mode);
        let lead = self.text.of(origin).following(start);
        for (address, instruction) in lead.take_while(|(address, _)| *address <= origin) {
            path.address = address;
            self.step(&mut path, &instruction);
            if address == origin
                && let Value::Scalar(pair) = instruction.operands()[0].value
            {
                let counter = Pointer {
                    address: origin + 4,
                    is_indexed: false,
                    sum: COUNTER,
                };
                path.set(Slot::Sgpr(pair), Some(Word::Low(counter)));
                path.set(Slot::Sgpr(pair + 1), Some(Word::High));
            }
        }
        path.address = next;
        self.follow(path);
        while let Some(mut path) = self.pending.pop() {
            // The target of a computed jump is no label yet.
            let code = self.text.of(path.address);
            if code.labels.has(path.address) || self.arrive(&mut path) {
                self.follow(path);
            }
        }
        if !self.visited.is_empty() {
            self.visited = HashMap::default();
        }
        // The first round of a loop, or one that was peeled off it, loads with no index yet.
        if self.walk.loads.iter().any(|load| load.is_indexed) {
            self.walk
                .loads
                .iter_mut()
                .for_each(|load| load.is_indexed = true);
        }
        std::mem::take(&mut self.walk)
    }

    /// Follows one path until it holds no pointer, and notes the others that branch off it.
    fn follow(&mut self, mut path: Path) {
        let mut is_decided = false;
        while path.pointers().next().is_some() {
            let address = path.address;
            let Some(code) = (self.text.at(address)).filter(|code| code.starts.has(address)) else {
                return;
            };
            if code.labels.has(address) && !is_decided && !self.arrive(&mut path) {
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

    /// Whether a path has anything new to say at a place where others may join it.
    fn arrive(&mut self, path: &mut Path) -> bool {
        path.join();
        path.words.sort_by_key(|(slot, _)| *slot);
        // What is kept of a visit costs memory, so it counts like steps.
        self.steps -= path.words.len() as i64;
        let (shape, pointers): (_, Vec<Pointer>) =
            (path.pointers().map(|(slot, held)| ((slot, held.sum), held))).unzip();
        let earlier = match self.visited.entry((path.address, shape, path.mode)) {
            Entry::Occupied(earlier) => earlier.into_mut(),
            Entry::Vacant(vacant) => return !vacant.insert(pointers).is_empty(),
        };
        // An address that differs between visits is one with an unknown offset.
        let mut is_new = false;
        let held = path.words.iter_mut().filter_map(|(_, word)| match word {
            Word::Low(pointer) => Some(pointer),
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
        path: &mut Path,
        instruction: &Instruction,
        jump: Option<Jump>,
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
            path.join();
        }
        let onward = target.or(flow.falls_through.then_some(path.address))?;
        if let Some(jump) = jump
            && self.is_spent(path, &jump, onward)
        {
            return None;
        }
        self.pending.extend(target.map(|address| Path {
            address,
            ..path.clone()
        }));
        flow.falls_through.then_some(false)
    }

    /// Takes the one arm of a branch that the constants allow.
    fn decide(&mut self, path: &mut Path, target: u64, is_taken: bool) {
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

    /// Whether all that a path holds is the target of its jump, and nothing reads that again.
    fn is_spent(&mut self, path: &Path, jump: &Jump, onward: u64) -> bool {
        let mut pointers = path.pointers();
        match (pointers.next(), pointers.next()) {
            (Some((Slot::Sgpr(sgpr), held)), None) if held.address == jump.target => {
                !(self.leftovers).is_read(self.text, onward, sgpr, &mut self.steps)
            }
            _ => false,
        }
    }

    /// The sum of a pointer that is being used.
    pub fn used(&mut self, pointer: Pointer) -> &mut Sum {
        let sum = &mut self.walk.sums[pointer.sum];
        if !std::mem::replace(&mut sum.is_used, true) {
            sum.target = pointer.address;
        }
        sum
    }

    pub fn escape(&mut self, pointer: Pointer) {
        note(&mut self.used(pointer).escapes, pointer.address);
    }

    fn leave(&mut self, pointer: Pointer) {
        note(&mut self.used(pointer).left, pointer.address);
    }
}

fn note(addresses: &mut Vec<u64>, address: u64) {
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
