//! The instructions that hold a distance other than a branch's, and their new values.
//!
//! A constant that must change takes the widest form at once, so sizes never depend on addresses.

use foldhash::HashSet;

use super::piece::{Body, Piece};
use super::{AddressMap, Job, New, Old};
use crate::error::Result;
use crate::isa::{self, Instruction, Value, field, op};
use crate::program::{Addition, Fate, Program, Reference, Trace, constant, constant_of};

const LITERAL_64: u32 = 254;
const LITERAL_32: u32 = 255;
/// `s_add_nc_u64` with a 64-bit literal.
const WIDE_ADD_SIZE: u32 = 12;

#[derive(Clone)]
pub struct Correction {
    instruction: Instruction,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    /// A part of a reference, by the positions of its trace and of itself there.
    Address(usize, usize, Part),
    LongJump(Old),
    Prefetch,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Wide,
    /// A constant that the linker fills in, whose width must stay.
    Linked,
    Low,
    /// With the constant of the low half.
    High(u32),
    Behind,
}

/// A piece for each instruction that moving the code affects.
pub fn pieces(job: Job) -> Result<Vec<Piece>> {
    let (program, object) = (job.program, job.program.object);
    let linked: HashSet<u64> = (object.relocations())
        .filter(|_| object.is_relocatable())
        .map(|(table, entry)| object.place_of(table, entry))
        .collect();
    let mut kinds = Vec::new();
    for (position, trace) in program.addresses.traces.iter().enumerate() {
        let references = trace.references.iter().enumerate();
        for (index, reference) in references.filter(|(_, r)| !overshoots(program, r)) {
            let mut add = |at, part| kinds.push((at, Kind::Address(position, index, part)));
            match (reference.addition).filter(|_| reference.is_corrected_in_place) {
                Some(Addition::Wide(at)) if linked.contains(&(at + 4)) => add(at, Part::Linked),
                Some(Addition::Wide(at)) => add(at, Part::Wide),
                Some(Addition::Halves(low, high)) => {
                    let constant = program.text.fetch(low).map_or(0, |low| constant_of(&low));
                    add(low, Part::Low);
                    add(high, Part::High(constant as u32));
                }
                None => add(trace.get_pc, Part::Behind),
            }
        }
    }
    let surviving = (program.findings.long_jumps.iter())
        .filter(|(address, _)| job.plan.replacement(program, *address).is_none());
    kinds.extend(surviving.map(|&(address, target)| (address, Kind::LongJump(Old(target)))));
    kinds.extend((program.findings.prefetches.iter()).map(|&address| (address, Kind::Prefetch)));
    kinds.sort_by_key(|(address, _)| *address);
    if let Some(pair) = kinds.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        let reason = "it adds one constant to several program counters, so the code cannot move";
        return Err(program.refuse(pair[0].0, reason));
    }
    let pieces = kinds.into_iter().filter_map(|(address, kind)| {
        let instruction = program.text.fetch(address)?;
        Some(Piece {
            old: Old(address),
            old_size: instruction.size() as u32,
            body: Body::Correction(Correction { instruction, kind }),
        })
    });
    Ok(pieces.collect())
}

/// Whether a reference only prefetches past the end of the code, and so keeps its distance.
fn overshoots(program: &Program, reference: &Reference) -> bool {
    reference.fate == Fate::Hint && program.object.section_at(reference.target).is_none()
}

/// Where the code or data at an address now is.
pub fn follow(program: &Program, map: &AddressMap, old: Old) -> New {
    match program.text.at(old.0) {
        None if program.object.is_data(old.0) => old.unmoved(),
        Some(_) if program.is_reentered(old.0) => map.landing(old),
        _ => map.pointee(old),
    }
}

/// By how much the distance from the counter to a reference's target grew.
pub fn shift(program: &Program, map: &AddressMap, trace: &Trace, reference: &Reference) -> i64 {
    let (counter, target) = (Old(trace.counter()), Old(reference.target));
    let new_target = match reference.fate {
        _ if overshoots(program, reference) => return 0,
        Fate::Jump => map.landing(target),
        Fate::Kept if !program.object.is_relocatable() => target.unmoved(),
        Fate::Kept | Fate::Hint => follow(program, map, target),
    };
    let added = u64::from(!reference.is_corrected_in_place) * u64::from(WIDE_ADD_SIZE);
    (new_target - (map.end(counter) - added)).wrapping_sub(target - counter) as i64
}

/// The new address behind a `s_prefetch_*_pc_rel`, and its new offset.
pub fn prefetch_offset(program: &Program, map: &AddressMap, address: Old) -> (New, i64) {
    const REACH: i64 = 1 << 23;
    let next = map.end(address + 8);
    let offset = match program.prefetch_target(address.0) {
        (target, true) => follow(program, map, Old(target)) - next,
        (target, false) => Old(target) - (address + 8),
    };
    // It is only a hint, so one that no longer reaches fetches what is at hand.
    let offset = Some(offset as i64).filter(|offset| (-REACH..REACH).contains(offset));
    (next, offset.unwrap_or(0))
}

/// The words of a scalar instruction with its constant source replaced by a literal.
fn with_literal(instruction: Instruction, selector: u32, value: u64) -> Vec<u32> {
    let operands = instruction.operands();
    let sources = operands
        .iter()
        .filter(|o| o.reads && constant(o.value).is_some());
    let fields = sources.filter_map(|source| source.field);
    let first = fields.fold(instruction, |new, field| new.with(field, selector));
    let words = [first.words()[0], value as u32, (value >> 32) as u32];
    words[..if selector == LITERAL_64 { 3 } else { 2 }].to_vec()
}

impl Correction {
    pub fn size(&self) -> u32 {
        match self.kind {
            Kind::Address(_, _, Part::Wide) | Kind::LongJump(_) => WIDE_ADD_SIZE,
            Kind::Address(_, _, Part::Low | Part::High(_)) => 8,
            Kind::Address(_, _, Part::Behind) => 4 + WIDE_ADD_SIZE,
            Kind::Address(_, _, Part::Linked) | Kind::Prefetch => self.instruction.size() as u32,
        }
    }

    /// By how much the number that its constant is a part of grows.
    pub fn shift(&self, program: &Program, map: &AddressMap) -> i64 {
        let Kind::Address(trace, reference, _) = self.kind else {
            return 0;
        };
        let trace = &program.addresses.traces[trace];
        shift(program, map, trace, &trace.references[reference])
    }

    /// The words for the instruction at `old`.
    pub fn words(&self, program: &Program, map: &AddressMap, old: Old) -> Vec<u32> {
        let instruction = self.instruction;
        let corrected = |value: u64| value.wrapping_add_signed(self.shift(program, map));
        let constant = constant_of(&instruction);
        let (selector, value) = match self.kind {
            Kind::Prefetch => {
                let (_, offset) = prefetch_offset(program, map, old);
                return (instruction.with(field::SMEM_OFFSET, offset as u32).words()).to_vec();
            }
            Kind::Address(_, _, Part::Linked) => return instruction.words().to_vec(),
            // This addition leaves SCC alone, so whatever follows sees only another counter.
            Kind::Address(_, _, Part::Behind) => {
                let pair = instruction.operands()[0].value;
                let add = isa::encode(op::S_ADD_NC_U64, &[pair, pair, Value::int(0)]);
                let add = add.expect("the pair was the destination of a 64-bit instruction");
                let add = with_literal(add, LITERAL_64, corrected(0));
                return [instruction.words(), &add].concat();
            }
            Kind::LongJump(target) => {
                let next = map.end(old + instruction.size() as u64);
                (LITERAL_64, map.landing(target) - next)
            }
            Kind::Address(_, _, Part::Wide) => (LITERAL_64, corrected(constant)),
            Kind::Address(_, _, Part::Low) => (LITERAL_32, corrected(constant)),
            Kind::Address(_, _, Part::High(low)) => {
                (LITERAL_32, corrected(constant << 32 | u64::from(low)) >> 32)
            }
        };
        with_literal(instruction, selector, value)
    }
}
