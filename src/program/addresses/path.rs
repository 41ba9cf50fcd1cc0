//! Walks the paths from one `s_get_pc_i64`, and collects what happens to its value.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use foldhash::{HashMap, HashSet};

use super::{Form, Reference, Trace, Usage};
use crate::elf::Object;
use crate::isa::{Instruction, op};
use crate::program::Obstacle;
use crate::program::flow::{Transfer, falls_through};
use crate::program::text::Text;

/// How many scalar instructions a formed address is followed for.
const REFERENCE_STEPS: u32 = 256;
const LONGEST_ARM: usize = 32;
const VISIT_STEPS: i64 = 2;
const STEPS_PER_BRANCH: u32 = 32;

/// Something that holds 32 bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Slot {
    Sgpr(u8),
    /// A VGPR by its physical number, and one of its lanes.
    Lane(u16, u8),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Word {
    Constant(u32),
    Low(Pointer),
    /// The high half of any pointer; the low half says which.
    High,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Pointer {
    /// `None` once something was added that is known only at run time.
    pub address: Option<u64>,
    /// The reference that it comes from; `None` for the counter itself.
    pub reference: Option<usize>,
    /// Whether it is a reference that other paths, which are not followed, have too.
    pub is_past_branch: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Scc {
    Unknown,
    Known(bool),
    /// From adding `addend` to the low half of `base`, into `low`.
    Carry {
        low: u8,
        base: Pointer,
        addend: u32,
        subtracts: bool,
        /// The address of that addition, if its constant can be replaced.
        patchable: Option<u64>,
    },
}

#[derive(Clone)]
pub(super) struct Path {
    pub address: u64,
    pub words: Vec<(Slot, Word)>,
    pub scc: Scc,
    /// The VGPR bank mode, once it has mattered or changed.
    pub mode: Option<u8>,
    /// Whether this is the only way here, and it starts at the `s_get_pc_i64`.
    pub is_exclusive: bool,
    /// Whether it took a branch that only the counter itself is followed across.
    pub has_branched: bool,
    scalar_steps: u32,
}

impl Word {
    fn is_counter(&self) -> bool {
        matches!(self, Self::Low(pointer) if pointer.reference.is_none())
    }
}

impl Path {
    pub fn get(&self, slot: Slot) -> Option<Word> {
        let held = self.words.iter().find(|(held, _)| *held == slot);
        held.map(|&(_, word)| word)
    }

    pub fn set(&mut self, slot: Slot, word: Option<Word>) {
        self.words.retain(|(held, _)| *held != slot);
        self.words.extend(word.map(|word| (slot, word)));
    }

    fn holds_counter(&self) -> bool {
        self.words.iter().any(|(_, word)| word.is_counter())
    }

    fn holds_pointer(&self) -> bool {
        (self.words.iter()).any(|(_, word)| matches!(word, Word::Low(_)))
    }

    /// Other paths join here. Forgetting constants also keeps loops from being unrolled.
    fn join(&mut self) {
        self.is_exclusive = false;
        self.scc = Scc::Unknown;
        (self.words).retain(|(_, word)| !matches!(word, Word::Constant(_)));
    }

    fn keep_only_counter(&mut self) {
        (self.words).retain(|(_, word)| word.is_counter() || *word == Word::High);
    }
}

/// An address, with where the counter is and the bank mode.
type Visit = (u64, Vec<(Slot, Word)>, Option<u8>);

pub(super) struct Tracer<'a> {
    pub object: &'a Object<'a>,
    pub text: &'a Text<'a>,
    jumps: &'a HashMap<u64, u64>,
    budget: &'a AtomicI64,
    pub trace: Trace,
    pending: Vec<Path>,
    visited: HashSet<Visit>,
    /// A call or return at which the counter was still held.
    escape: Option<u64>,
    /// Additions and jumps, each with the reference that accounts for it.
    pub followed: Vec<(u64, usize)>,
}

impl<'a> Tracer<'a> {
    pub fn new(
        object: &'a Object<'a>,
        text: &'a Text<'a>,
        jumps: &'a HashMap<u64, u64>,
        budget: &'a AtomicI64,
        get_pc: u64,
    ) -> Self {
        Self {
            object,
            text,
            jumps,
            budget,
            trace: Trace {
                get_pc,
                references: Vec::new(),
                idiom: get_pc..get_pc + 4,
                prefetch: None,
                followed: Vec::new(),
                obstacle: None,
                is_cut_short: false,
            },
            pending: Vec::new(),
            visited: HashSet::default(),
            escape: None,
            followed: Vec::new(),
        }
    }

    /// Follows the counter, with the constants that are set from `start` on.
    pub fn run(mut self, start: u64) -> Trace {
        let get_pc = self.trace.get_pc;
        let mut path = Path {
            address: start,
            words: Vec::new(),
            scc: Scc::Unknown,
            mode: None,
            is_exclusive: true,
            has_branched: false,
            scalar_steps: 0,
        };
        self.trace.idiom.start = start;
        let lead = self.text.of(get_pc).following(start);
        for (address, instruction) in lead.take_while(|(address, _)| *address <= get_pc) {
            path.address = address;
            self.step(&mut path, &instruction);
            if address == get_pc {
                self.start(&mut path, &instruction);
            }
        }
        path.address = get_pc + 4;
        self.pending.push(path);
        while let Some(path) = self.pending.pop() {
            let steps = self.walk(path);
            if self.budget.fetch_sub(steps, Relaxed) < steps {
                break;
            }
        }
        self.finish()
    }

    /// Follows one path to its end, and returns how many instructions that took.
    fn walk(&mut self, mut path: Path) -> i64 {
        let mut steps = 1;
        let mut is_expected = false;
        while let Some(code) = self.text.at(path.address) {
            if code.labels.has(path.address) && !is_expected {
                // What is kept of a visit costs memory, so it counts like steps.
                steps += if path.holds_counter() {
                    VISIT_STEPS * path.words.len() as i64
                } else {
                    0
                };
                self.arrive(&mut path);
            }
            let is_wanted = path.holds_counter()
                || (path.holds_pointer() && path.scalar_steps < REFERENCE_STEPS);
            if !is_wanted || !code.starts.has(path.address) {
                break;
            }
            steps += 1;
            let Some(instruction) = code.fetch(path.address) else {
                path.address += 4;
                continue;
            };
            self.step(&mut path, &instruction);
            match self.advance_path(&mut path, &instruction) {
                Some(expected) => is_expected = expected,
                None => break,
            }
        }
        steps
    }

    /// At a label, the counter goes on only if it has not been here like this before.
    fn arrive(&mut self, path: &mut Path) {
        path.join();
        path.scalar_steps += 1;
        if path.holds_counter() {
            let mut held = path.clone();
            held.keep_only_counter();
            held.words.sort_by_key(|(slot, _)| *slot);
            if !self.visited.insert((path.address, held.words, path.mode)) {
                path.words.retain(|(_, word)| !word.is_counter());
            }
        }
    }

    /// Moves to the next instruction, and says whether a branch with a known outcome led there.
    fn advance_path(&mut self, path: &mut Path, instruction: &Instruction) -> Option<bool> {
        let address = path.address;
        let flow = self.text.flow(address, instruction);
        path.address += instruction.size() as u64;
        let target = match flow.transfer {
            Transfer::None => {
                path.scalar_steps += u32::from(super::step::is_scalar_arithmetic(instruction));
                return flow.falls_through.then_some(false);
            }
            Transfer::Jump(target) => Some(target),
            Transfer::Call(_) => None,
            Transfer::Unknown => self.jumps.get(&address).copied(),
        };
        let is_taken = match (instruction.op(), path.scc) {
            (op::S_CBRANCH_SCC0, Scc::Known(scc)) => Some(!scc),
            (op::S_CBRANCH_SCC1, Scc::Known(scc)) => Some(scc),
            _ => None,
        };
        if let (Some(is_taken), Some(target)) = (is_taken, target.filter(|&t| t > address)) {
            let (taken, skipped) = if is_taken {
                (target, path.address)
            } else {
                (path.address, target)
            };
            // The jump that ends the other arm never runs with this counter.
            let mut arm = self.text.of(address).following(skipped).take(LONGEST_ARM);
            let end = arm.find(|(_, instruction)| !falls_through(instruction.op()));
            self.trace.followed.extend(end.map(|(jump, _)| jump));
            path.address = taken;
            return Some(is_taken);
        }
        path.join();
        path.has_branched = true;
        path.scalar_steps += STEPS_PER_BRANCH;
        path.words.retain_mut(|(_, word)| match word {
            Word::Low(Pointer {
                reference: Some(index),
                is_past_branch,
                ..
            }) => {
                *is_past_branch = true;
                let reference = &self.trace.references[*index];
                target.is_some() && reference.usage < Usage::Load && !self.is_data(reference.target)
            }
            _ => true,
        });
        if !path.holds_counter() {
            return flow.falls_through.then_some(false);
        }
        match target {
            Some(target) => {
                let mut taken = Path {
                    address: target,
                    ..path.clone()
                };
                taken.keep_only_counter();
                // The target of a computed jump is no label yet.
                if !self.text.of(target).labels.has(target) {
                    self.arrive(&mut taken);
                }
                self.pending.push(taken);
            }
            None => {
                self.escape.get_or_insert(address);
                self.trace.is_cut_short |= instruction.op() == op::S_SET_PC_I64;
            }
        }
        flow.falls_through.then_some(false)
    }

    pub fn refuse(&mut self, address: u64, reason: &'static str) {
        (self.trace.obstacle).get_or_insert(Obstacle { address, reason });
    }

    /// The pointer after the instruction at `at` adds `delta`, which forms a reference if it was
    /// the counter itself.
    pub fn add(&mut self, path: &Path, pointer: Pointer, delta: Option<i64>, at: u64) -> Pointer {
        if pointer.is_past_branch {
            return pointer;
        }
        let (Some(base), Some(delta)) = (pointer.address, delta) else {
            self.note_use(pointer, Usage::Indexed, at);
            return Pointer {
                address: None,
                ..pointer
            };
        };
        // Data never moves, so an offset into it needs no following.
        if pointer.reference.is_some() && self.is_data(base) {
            return pointer;
        }
        let target = base.wrapping_add_signed(delta);
        let references = &mut self.trace.references;
        let index = pointer.reference.unwrap_or_else(|| {
            let known = references.iter().position(|known| known.formed_at == at);
            known.unwrap_or(references.len())
        });
        if index == references.len() {
            references.push(Reference {
                target,
                form: Form::Behind,
                usage: Usage::Unseen,
                formed_at: at,
                is_after_branch: path.has_branched,
                is_after_label: !path.is_exclusive,
            });
        }
        if references[index].usage == Usage::Unseen {
            references[index].target = target;
            self.followed.push((path.address, index));
        }
        Pointer {
            address: Some(target),
            reference: Some(index),
            is_past_branch: false,
        }
    }

    pub fn is_data(&self, address: u64) -> bool {
        let section = (self.object.section_at(address))
            .or_else(|| self.object.section_at(address.wrapping_sub(1)));
        section.is_some_and(|index| !self.object.sections[index].is_code())
    }

    /// Records a use of a reference. The counter itself has no reference to record it in.
    pub fn note_use(&mut self, pointer: Pointer, usage: Usage, at: u64) {
        let Some(reference) = pointer.reference.map(|i| &mut self.trace.references[i]) else {
            return;
        };
        let target = pointer.address.unwrap_or(reference.target);
        if matches!(usage, Usage::Transfer(_))
            && reference.usage >= Usage::Load
            && target != reference.target
        {
            return self.refuse(at, "one computed address leads to several jump targets");
        }
        if usage > reference.usage {
            (reference.usage, reference.target) = (usage, target);
        }
    }

    fn finish(mut self) -> Trace {
        let trace = &mut self.trace;
        let is_unused = trace.references.is_empty() && trace.prefetch.is_none();
        // What a prefetch loop adds is its stride, and no address.
        let prefetches = trace.prefetch.is_some();
        let is_kept =
            |r: &Reference| !(prefetches && r.is_after_label && r.usage <= Usage::Prefetch);
        let followed =
            (self.followed.iter()).filter(|(_, index)| is_kept(&trace.references[*index]));
        trace.followed.extend(followed.map(|&(address, _)| address));
        trace.references.retain(is_kept);
        let has_no_place = trace.references.iter().any(|reference| {
            reference.form == Form::Behind
                && (reference.is_after_branch || trace.references.len() > 1)
        });
        if let Some(address) = self.escape.filter(|_| is_unused) {
            self.refuse(address, "the program counter is passed on to other code");
        } else if has_no_place {
            let reason =
                "it forms several addresses, or one beyond a branch, with no constant to correct";
            self.refuse(self.trace.get_pc, reason);
        }
        self.trace
    }
}
