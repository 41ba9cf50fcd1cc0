//! The instructions that hold a distance other than a branch's, and their new values.
//!
//! A constant that must change takes the widest form at once, so sizes never depend on addresses.

use foldhash::HashSet;

use super::piece::{Body, Piece};
use super::{AddressMap, Job};
use crate::error::Result;
use crate::isa::{self, Instruction, Value, field, op};
use crate::program::{Form, Program, Reference, Trace, Usage, constant};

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
    LongJump(u64),
    Prefetch,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Wide,
    /// A constant that the linker fills in, whose width must stay.
    Linked,
    Low,
    High,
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
    for (position, trace) in program.traces.iter().enumerate() {
        let references = trace.references.iter().enumerate();
        for (index, reference) in references.filter(|(_, r)| r.is_pinned(object)) {
            let mut add = |at, part| kinds.push((at, Kind::Address(position, index, part)));
            match reference.form {
                Form::Wide(at) if linked.contains(&(at + 4)) => add(at, Part::Linked),
                Form::Wide(at) => add(at, Part::Wide),
                Form::Behind => add(trace.get_pc, Part::Behind),
                Form::Halves(low, high) => {
                    add(low, Part::Low);
                    add(high, Part::High);
                }
            }
        }
    }
    let surviving = (program.long_jumps.iter())
        .filter(|(address, _)| job.plan.replacement(program, *address).is_none());
    kinds.extend(surviving.map(|&(address, target)| (address, Kind::LongJump(target))));
    kinds.extend((program.prefetches.iter()).map(|&address| (address, Kind::Prefetch)));
    kinds.sort_by_key(|(address, _)| *address);
    if let Some(pair) = kinds.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        let reason = "it adds one constant to several program counters, so the code cannot move";
        return Err(program.refuse(pair[0].0, reason));
    }
    let pieces = kinds.into_iter().filter_map(|(old, kind)| {
        let instruction = program.text.fetch(old)?;
        Some(Piece {
            old,
            old_size: instruction.size() as u32,
            body: Body::Correction(Correction { instruction, kind }),
        })
    });
    Ok(pieces.collect())
}

/// Where an address that may be code or data now is.
pub fn follow(program: &Program, map: &AddressMap, old: u64) -> u64 {
    let is_data = program.object.section_at(old).is_some() && program.text.at(old).is_none();
    let stays = is_data || program.is_offset_from_data(old);
    match (stays, program.is_reentered(old)) {
        (true, _) => old,
        (_, true) => map.landing(old),
        _ => map.start(old),
    }
}

/// By how much the distance from the counter to a reference's target grew.
pub fn shift(program: &Program, map: &AddressMap, trace: &Trace, reference: &Reference) -> i64 {
    if !reference.is_pinned(program.object) {
        return 0;
    }
    let target = match reference.usage {
        Usage::Transfer(_) if program.text.at(reference.target).is_some() => {
            map.landing(reference.target)
        }
        _ => follow(program, map, reference.target),
    };
    let added = u64::from(reference.form == Form::Behind) * u64::from(WIDE_ADD_SIZE);
    let counter = map.end(trace.counter()) - added;
    let old_distance = reference.target.wrapping_sub(trace.counter());
    target.wrapping_sub(counter).wrapping_sub(old_distance) as i64
}

/// The new address behind a `s_prefetch_*_pc_rel`, and its new offset.
pub fn prefetch_offset(program: &Program, map: &AddressMap, address: u64) -> (u64, i64) {
    const REACH: i64 = 1 << 23;
    let next = map.end(address + 8);
    let offset = match program.prefetch_target(address) {
        (target, true) => follow(program, map, target).wrapping_sub(next) as i64,
        (target, false) => target.wrapping_sub(address + 8) as i64,
    };
    // It is only a hint, so one that no longer reaches fetches what is at hand.
    (
        next,
        if (-REACH..REACH).contains(&offset) {
            offset
        } else {
            0
        },
    )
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

fn constant_of(instruction: &Instruction) -> u64 {
    let operands = instruction.operands();
    let mut sources = operands.iter().filter(|operand| operand.reads);
    sources
        .find_map(|source| constant(source.value))
        .unwrap_or(0) as u64
}

impl Correction {
    pub fn size(&self) -> u32 {
        match self.kind {
            Kind::Address(_, _, Part::Wide) | Kind::LongJump(_) => WIDE_ADD_SIZE,
            Kind::Address(_, _, Part::Low | Part::High) => 8,
            Kind::Address(_, _, Part::Behind) => 4 + WIDE_ADD_SIZE,
            Kind::Address(_, _, Part::Linked) | Kind::Prefetch => self.instruction.size() as u32,
        }
    }

    /// By how much the number that its constant is a part of grows.
    pub fn shift(&self, program: &Program, map: &AddressMap) -> i64 {
        let Kind::Address(trace, reference, _) = self.kind else {
            return 0;
        };
        let trace = &program.traces[trace];
        shift(program, map, trace, &trace.references[reference])
    }

    /// The words for the instruction at `old`.
    pub fn words(&self, program: &Program, map: &AddressMap, old: u64) -> Vec<u32> {
        let instruction = self.instruction;
        let corrected = |value: u64| value.wrapping_add_signed(self.shift(program, map));
        match self.kind {
            Kind::Prefetch => {
                let (_, offset) = prefetch_offset(program, map, old);
                (instruction.with(field::SMEM_OFFSET, offset as u32).words()).to_vec()
            }
            Kind::LongJump(target) => {
                let next = map.end(old + instruction.size() as u64);
                with_literal(
                    instruction,
                    LITERAL_64,
                    map.landing(target).wrapping_sub(next),
                )
            }
            Kind::Address(_, _, Part::Linked) => instruction.words().to_vec(),
            Kind::Address(_, _, Part::Wide) => with_literal(
                instruction,
                LITERAL_64,
                corrected(constant_of(&instruction)),
            ),
            Kind::Address(_, _, Part::Low) => with_literal(
                instruction,
                LITERAL_32,
                corrected(constant_of(&instruction)),
            ),
            Kind::Address(trace, reference, Part::High) => {
                let low = match program.traces[trace].references[reference].form {
                    Form::Halves(low, _) => program.text.fetch(low),
                    _ => None,
                };
                let low = low.map_or(0, |low| constant_of(&low) as u32);
                let value = constant_of(&instruction) << 32 | u64::from(low);
                with_literal(instruction, LITERAL_32, corrected(value) >> 32)
            }
            // This addition leaves SCC alone, so whatever follows sees only another counter.
            Kind::Address(_, _, Part::Behind) => {
                let pair = instruction.operands()[0].value;
                let add = isa::encode(op::S_ADD_NC_U64, &[pair, pair, Value::int(0)]);
                let add = add.expect("the pair was the destination of a 64-bit instruction");
                [
                    instruction.words(),
                    &with_literal(add, LITERAL_64, corrected(0)),
                ]
                .concat()
            }
        }
    }
}
