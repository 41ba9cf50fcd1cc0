//! A result with the places at which it can be damaged, and its mutants.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use fastrand::Rng;
use goblin::elf::Elf;
use hotswap_rewrite::isa::{self, Family, Field, Instruction, Value, field, op};
use hotswap_rewrite::testing::{AddressMap, Span, SpanKind};

use super::super::{S_NOP, result_of};
use super::listing::Listing;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Kind {
    RaisedWait,
    RemovedWait,
    Register,
    /// An offset or another constant.
    Offset,
    Bank,
}

impl Kind {
    pub const ALL: [Self; 5] = [
        Self::RaisedWait,
        Self::RemovedWait,
        Self::Register,
        Self::Offset,
        Self::Bank,
    ];
}

/// An instruction of a patch, with the fields that a kind of mutant can change.
struct Place {
    span: Span,
    address: u64,
    instruction: Instruction,
    fields: Vec<Field>,
}

pub struct Specimen<'a> {
    pub input: &'a [u8],
    pub output: Vec<u8>,
    pub map: AddressMap,
    places: BTreeMap<Kind, Vec<Place>>,
    listing: OnceLock<Listing>,
}

pub struct Mutant {
    pub kind: Kind,
    pub span: Span,
    pub address: u64,
    pub bytes: Vec<u8>,
}

/// Where a linked object holds the byte at an address.
pub fn offset_of(object: &[u8], address: u64) -> usize {
    let segments = Elf::parse(object).unwrap().program_headers;
    let holds = |s: &&_| goblin::elf::ProgramHeader::vm_range(s).contains(&(address as usize));
    let segment = segments.iter().find(holds).unwrap();
    (address - segment.p_vaddr + segment.p_offset) as usize
}

/// The counts of a wait that can rise. The largest value of a field waits for nothing.
fn counts(wait: &Instruction) -> Vec<Field> {
    let name = wait.op().mnemonic();
    let fields: &[_] = match name.strip_prefix("s_wait_") {
        None | Some("idle") => &[],
        Some("alu") => &[(0, 0), (1, 1), (4, 2), (7, 7), (8, 8), (11, 9), (15, 12)],
        Some("loadcnt_dscnt" | "storecnt_dscnt") => &[(5, 0), (13, 8)],
        Some(_) => &[(5, 0)],
    };
    let fields = fields.iter().map(|&(high, low)| Field::bits(high, low));
    fields
        .filter(|&count| wait.get(count) < count.max())
        .collect()
}

fn fields(kind: Kind, instruction: &Instruction) -> Vec<Field> {
    let operands = instruction.operands();
    let of_operands = |picks: fn(Value) -> bool| {
        let picked = operands.iter().filter(move |operand| picks(operand.value));
        picked.filter_map(|operand| operand.field)
    };
    match kind {
        Kind::RaisedWait | Kind::RemovedWait => counts(instruction),
        Kind::Register => {
            of_operands(|value| matches!(value, Value::Scalar(_) | Value::Vector(_))).collect()
        }
        Kind::Offset => {
            let last = 8 * instruction.size() as u8 - 1;
            let literal = instruction.literal().map(|_| Field::bits(last, last - 31));
            let offset = match instruction.family() {
                Family::Vds => Some(field::DS_OFFSET),
                Family::Vglobal => Some(field::VMEM_OFFSET),
                _ => None,
            };
            let integers = of_operands(|value| matches!(value, Value::Inline(128..=208)));
            integers.chain(literal).chain(offset).collect()
        }
        // The last switch of a patch goes back to the site's own mode, and can be wrong as well.
        Kind::Bank if instruction.op() == op::S_SET_VGPR_MSB => {
            [0, 2, 4, 6].map(|low| Field::bits(low + 1, low)).into()
        }
        Kind::Bank => Vec::new(),
    }
}

/// The instructions of a span, with their addresses.
fn instructions(code: &[u8], span: Span) -> impl Iterator<Item = (u64, Instruction)> {
    let mut rest = &code[..span.new_size as usize];
    std::iter::from_fn(move || {
        let (address, instruction) = (span.new_end().0 - rest.len() as u64, isa::decode(rest)?);
        rest = &rest[instruction.size()..];
        Some((address, instruction))
    })
}

impl<'a> Specimen<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        let (output, map) = result_of(input);
        let mut places = BTreeMap::<_, Vec<_>>::new();
        for section in &map.sections {
            let start = section.new.start.0;
            let code = &output[offset_of(&output, start)..];
            let spans = section.spans.iter();
            for &span in spans.filter(|span| matches!(span.kind, SpanKind::Rules(_))) {
                let all = instructions(&code[(span.new.0 - start) as usize..], span);
                for ((address, instruction), kind) in all.flat_map(|i| Kind::ALL.map(|k| (i, k))) {
                    let fields = fields(kind, &instruction);
                    if !fields.is_empty() {
                        places.entry(kind).or_default().push(Place {
                            span,
                            address,
                            instruction,
                            fields,
                        });
                    }
                }
            }
        }
        Self {
            input,
            output,
            map,
            places,
            listing: OnceLock::new(),
        }
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.places.contains_key(&kind)
    }

    pub fn listing(&self) -> &Listing {
        self.listing.get_or_init(|| Listing::of(&self.output))
    }

    pub fn mutant(&self, kind: Kind, random: &mut Rng) -> Mutant {
        let place = random.choice(&self.places[&kind]).unwrap();
        let field = *random.choice(&place.fields).unwrap();
        let old = place.instruction.get(field);
        let new = match kind {
            Kind::RaisedWait | Kind::RemovedWait => old + 1,
            // A neighbour is the likely mistake, and the one most likely to pass.
            _ if random.bool() => old.wrapping_add_signed(random.choice([-2, -1, 1, 2]).unwrap()),
            _ => old ^ 1 << random.u32(..field.max().count_ones()),
        };
        let mut bytes = self.output.clone();
        let start = offset_of(&bytes, place.span.new.0);
        let mut put = |address: u64, words: &[u32]| {
            let place = &mut bytes[start + (address - place.span.new.0) as usize..];
            for (bytes, word) in place.as_chunks_mut().0.iter_mut().zip(words) {
                *bytes = word.to_le_bytes();
            }
        };
        let changed = place.instruction.with(field, new);
        match kind {
            Kind::RemovedWait => put(place.address, &[S_NOP]),
            _ => put(place.address, changed.words()),
        }
        // A rule with a wrong bank would state that bank in its next switch, too.
        let next_switch = instructions(&self.output[start..], place.span)
            .find(|(address, next)| *address > place.address && next.op() == op::S_SET_VGPR_MSB);
        if let (Kind::Bank, Some((address, next))) = (kind, next_switch) {
            let previous = changed.get(field::SIMM16) & 0xFF;
            put(address, next.with(Field::bits(15, 8), previous).words());
        }
        assert_ne!(bytes, self.output);
        Mutant {
            kind,
            span: place.span,
            address: place.address,
            bytes,
        }
    }

    pub fn describe(&self, mutant: &Mutant) -> String {
        let start = offset_of(&self.output, mutant.span.new.0);
        let [old, new] = [&self.output, &mutant.bytes].map(|object| {
            let all = instructions(&object[start..], mutant.span);
            let mut later = all.skip_while(|(address, _)| *address < mutant.address);
            later.next().map(|(_, instruction)| instruction.to_string())
        });
        let original = isa::decode(&self.input[offset_of(self.input, mutant.span.old.0)..]);
        let original = original.map(|instruction| instruction.to_string());
        format!(
            "{old:?} at {:#x} is {new:?}, for {original:?}",
            mutant.address
        )
    }
}
