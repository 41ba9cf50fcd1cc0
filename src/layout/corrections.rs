//! Corrections: new distances for computed addresses, long jumps and prefetches.
//!
//! A constant that must change takes the widest form at once, so sizes never depend on addresses.

use foldhash::HashSet;

use super::piece::{Piece, PieceKind};
use super::{AddressMap, LayoutInput, New, Old};
use crate::error::Result;
use crate::isa::{self, Instruction, Value, field, op};
use crate::program::{Addition, Fate, Program, Reference, Trace, constant, constant_of};

/// The source selectors that ask for a literal.
const LITERAL_64: u32 = 254;
const LITERAL_32: u32 = 255;
/// `s_add_nc_u64` with a 64-bit literal.
const WIDE_ADD_SIZE: u32 = 12;

#[derive(Clone)]
pub struct Correction {
    instruction: Instruction,
    distance: Distance,
}

#[derive(Clone, Copy)]
enum Distance {
    /// A part of a computed address. The numbers are the position of its trace, and of its
    /// reference in that trace.
    Address(usize, usize, AddressPart),
    LongJump(Old),
    Prefetch,
}

#[derive(Clone, Copy, PartialEq)]
enum AddressPart {
    /// The constant of an `s_add_nc_u64`.
    Wide,
    /// A constant that the linker fills in, whose width must stay.
    Linked,
    /// The constant of an `s_add_co_u32`.
    Low,
    /// The constant of an `s_add_co_ci_u32`. It holds that of the low half, for the carry.
    High(u32),
    /// A new addition behind the `s_get_pc_i64`.
    Behind,
}

/// A piece for each instruction that moving the code affects.
pub fn pieces(input: LayoutInput) -> Result<Vec<Piece>> {
    let (program, object) = (input.program, input.program.object);
    let linked: HashSet<u64> = object
        .relocations()
        .filter(|_| object.is_relocatable())
        .map(|(table, entry)| object.place_of(table, entry))
        .collect();
    let mut distances = Vec::new();
    for (position, trace) in program.addresses.traces.iter().enumerate() {
        let references = trace.references.iter().enumerate();
        for (index, reference) in references.filter(|(_, r)| !overshoots(program, r)) {
            let mut add = |at, part| distances.push((at, Distance::Address(position, index, part)));
            match reference
                .addition
                .filter(|_| reference.is_corrected_in_place)
            {
                Some(Addition::Wide(at)) if linked.contains(&(at + 4)) => {
                    add(at, AddressPart::Linked)
                }
                Some(Addition::Wide(at)) => add(at, AddressPart::Wide),
                Some(Addition::Halves(low, high)) => {
                    let constant = program.text.fetch(low).map_or(0, |low| constant_of(&low));
                    add(low, AddressPart::Low);
                    add(high, AddressPart::High(constant as u32));
                }
                None => add(trace.get_pc, AddressPart::Behind),
            }
        }
    }
    let surviving = program
        .scan
        .long_jumps
        .iter()
        .filter(|(address, _)| input.plan.replacement(program, *address).is_none());
    distances
        .extend(surviving.map(|&(address, target)| (address, Distance::LongJump(Old(target)))));
    distances.extend(
        program
            .scan
            .prefetches
            .iter()
            .map(|&address| (address, Distance::Prefetch)),
    );
    distances.sort_by_key(|(address, _)| *address);
    if let Some(pair) = distances.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        let reason = "it adds one constant to several program counters, so the code cannot move";
        return Err(program.refuse(pair[0].0, reason));
    }
    let pieces = distances.into_iter().filter_map(|(address, distance)| {
        let instruction = program.text.fetch(address)?;
        Some(Piece {
            old: Old(address),
            old_size: instruction.size() as u32,
            kind: PieceKind::Correction(Correction {
                instruction,
                distance,
            }),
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

/// By how much the distance from the PC to a reference's target grew.
pub fn shift(program: &Program, map: &AddressMap, trace: &Trace, reference: &Reference) -> i64 {
    let (pc, target) = (Old(trace.pc()), Old(reference.target));
    let new_target = match reference.fate {
        _ if overshoots(program, reference) => return 0,
        Fate::Jump => map.landing(target),
        Fate::Kept if !program.object.is_relocatable() => target.unmoved(),
        Fate::Kept | Fate::Hint => follow(program, map, target),
    };
    let added = u64::from(!reference.is_corrected_in_place) * u64::from(WIDE_ADD_SIZE);
    (new_target - (map.end(pc) - added)).wrapping_sub(target - pc) as i64
}

/// The new address behind a `s_prefetch_*_pc_rel`, and its new offset.
pub fn prefetch_offset(program: &Program, map: &AddressMap, address: Old) -> (New, i64) {
    const REACH: i64 = 1 << 23;
    let next = map.end(address + 8);
    let offset = match program.prefetch_target(address.0) {
        (target, true) => follow(program, map, Old(target)) - next,
        (target, false) => Old(target) - (address + 8),
    };
    // A prefetch is only a hint, so one that no longer reaches fetches the code behind itself.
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
        match self.distance {
            Distance::Address(_, _, AddressPart::Wide) | Distance::LongJump(_) => WIDE_ADD_SIZE,
            Distance::Address(_, _, AddressPart::Low | AddressPart::High(_)) => 8,
            Distance::Address(_, _, AddressPart::Behind) => 4 + WIDE_ADD_SIZE,
            Distance::Address(_, _, AddressPart::Linked) | Distance::Prefetch => {
                self.instruction.size() as u32
            }
        }
    }

    /// By how much the distance grows that its constant is a part of.
    pub fn shift(&self, program: &Program, map: &AddressMap) -> i64 {
        let Distance::Address(trace, reference, _) = self.distance else {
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
        let (selector, value) = match self.distance {
            Distance::Prefetch => {
                let (_, offset) = prefetch_offset(program, map, old);
                return instruction
                    .with(field::SMEM_OFFSET, offset as u32)
                    .words()
                    .to_vec();
            }
            Distance::Address(_, _, AddressPart::Linked) => return instruction.words().to_vec(),
            // This addition leaves SCC alone, so the code behind it only sees another PC value.
            Distance::Address(_, _, AddressPart::Behind) => {
                let pair = instruction.operands()[0].value;
                let add = isa::encode(op::S_ADD_NC_U64, &[pair, pair, Value::int(0)]);
                let add = add.expect("the pair was the destination of a 64-bit instruction");
                let add = with_literal(add, LITERAL_64, corrected(0));
                return [instruction.words(), &add].concat();
            }
            Distance::LongJump(target) => {
                let next = map.end(old + instruction.size() as u64);
                (LITERAL_64, map.landing(target) - next)
            }
            Distance::Address(_, _, AddressPart::Wide) => (LITERAL_64, corrected(constant)),
            Distance::Address(_, _, AddressPart::Low) => (LITERAL_32, corrected(constant)),
            Distance::Address(_, _, AddressPart::High(low)) => {
                (LITERAL_32, corrected(constant << 32 | u64::from(low)) >> 32)
            }
        };
        with_literal(instruction, selector, value)
    }
}
