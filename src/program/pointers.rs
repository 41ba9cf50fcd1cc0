//! Tells pointers to code from pointers to data that merely fall into it.
//!
//! A compiler folds the constant of `table[i - 5000]` into the table's address, which may then lie
//! in `.text`, and only `--emit-relocs` leaves a trace of what was meant. Such an address must stay
//! when the code moves. Hand-written code folds nothing, but takes the addresses of its labels.

use std::cell::LazyCell;

use foldhash::HashSet;

use super::addresses::{Form, Usage};
use super::calls::LINK_REGISTER;
use super::text::{Code, is_fill};
use super::{Obstacle, Program};
use crate::elf::relocation::formula;
use crate::isa::op;

/// `s_wait_loadcnt_dscnt 0` and `s_wait_kmcnt 0`, with which LLVM opens every callable function.
const FUNCTION_OPENING: [u32; 2] = [0xBFC8_0000, 0xBFC7_0000];
/// A function's address with a tag or a small constant added lies this near to it.
const NEAR: u64 = 32;

/// What an address in a code section stands for.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Code,
    Data,
    Unclear,
}

/// An address that is formed behind `get_pc`, or else stored by a relocation.
#[derive(Clone, Copy)]
struct Pointer {
    get_pc: Option<u64>,
    target: u64,
    usage: Usage,
    /// The literal or field that the linker filled in. Only hand-written code has none.
    place: Option<u64>,
}

/// What is known about the whole object.
struct Evidence {
    is_compiled: bool,
    has_data_in_code: bool,
    /// Whether any jump, call or return goes through a register to a place that is not known.
    has_unknown_transfer: bool,
    /// The jumps among those that are no returns, sorted.
    pointer_jumps: Vec<u64>,
    symbols: HashSet<u64>,
}

impl Code<'_> {
    pub(super) fn opens_function(&self, address: u64) -> bool {
        address + 8 <= self.addresses.end
            && self.starts.has(address)
            && [address, address + 4].map(|at| self.word(at)) == FUNCTION_OPENING
    }
}

impl Program<'_> {
    /// Whether a pointer to an address in code is an offset from data, and so must stay.
    pub fn is_offset_from_data(&self, address: u64) -> bool {
        self.offsets_from_data.binary_search(&address).is_ok()
    }

    /// Whether offsets from data can have been folded into addresses, with no relocation left.
    pub(super) fn is_compiled_and_linked(&self) -> bool {
        let mut sections = self.text.sections.iter();
        !self.object.is_relocatable()
            && (self
                .object
                .metadata
                .kernels
                .iter()
                .any(|kernel| kernel.is_compiled)
                || sections.any(|code| code.opens_function(code.addresses.start)))
    }

    /// Sorts the traces' references, and the relocated pointers that name no symbol.
    pub(super) fn find_offsets_from_data(&mut self) {
        let formed = self.traces.iter().flat_map(|trace| {
            trace.references.iter().map(|reference| Pointer {
                get_pc: Some(trace.get_pc),
                target: reference.target,
                usage: reference.usage,
                place: match reference.form {
                    Form::Wide(addition) | Form::Halves(addition, _) => Some(addition + 4),
                    Form::Behind => None,
                },
            })
        });
        let stored = self
            .object
            .relocations()
            .filter(|(_, entry)| entry.symbol == 0);
        let stored = stored.filter_map(|(table, entry)| {
            Some(Pointer {
                get_pc: None,
                target: self.object.target_of(table, entry)?,
                usage: Usage::Unseen,
                place: Some(self.object.place_of(table, entry)),
            })
        });
        let pointers = formed.chain(stored);
        let in_code = pointers.filter(|&Pointer { target, usage, .. }| {
            !matches!(usage, Usage::Transfer(_) | Usage::Prefetch)
                && (self.text.at(target).is_some() || self.is_end_of_code(target))
        });
        let evidence = LazyCell::new(|| self.evidence());
        let places = LazyCell::new(|| self.places_linked_to_data());
        let judge = |pointer: Pointer| {
            let Pointer { target, usage, .. } = pointer;
            let meaning = if pointer.place.is_some_and(|place| places.contains(&place)) {
                Meaning::Data
            } else if self.is_end_of_code(target) {
                self.meaning_of_end(&evidence, pointer)
            } else if self.function_at(target).is_data
                || (usage < Usage::Indexed && self.is_named_function(target))
            {
                Meaning::Code
            } else {
                self.meaning(&evidence, pointer)
            };
            (pointer, meaning)
        };
        let judged: Vec<_> = in_code.map(judge).collect();
        let offsets = judged
            .iter()
            .filter(|(_, meaning)| *meaning == Meaning::Data);
        self.offsets_from_data = offsets.map(|(pointer, _)| pointer.target).collect();
        self.offsets_from_data.sort_unstable();
        for (pointer, meaning) in judged {
            let is_both = meaning == Meaning::Code && self.is_offset_from_data(pointer.target);
            if meaning == Meaning::Unclear || is_both {
                self.obstacles.push(self.doubt_about(pointer));
            }
        }
    }

    /// The places at which a relocation that the linker kept names a symbol in data.
    fn places_linked_to_data(&self) -> HashSet<u64> {
        let object = self.object;
        let is_loaded = |index: usize| object.sections[index].is_allocated();
        let kept = object.relocations().filter(|(table, entry)| {
            let home = || object.symbol_of(table, entry)?.section;
            !object.is_relocatable()
                && table.applies_to.is_some_and(is_loaded)
                && formula(entry.kind).is_some()
                && home().is_some_and(|home| !object.sections[home].is_code())
        });
        kept.map(|(table, entry)| object.place_of(table, entry))
            .collect()
    }

    /// The address behind a code section follows that section, unless another one starts there.
    fn is_end_of_code(&self, address: u64) -> bool {
        self.text.at(address.wrapping_sub(1)).is_some() && self.object.section_at(address).is_none()
    }

    fn doubt_about(&self, pointer: Pointer) -> Obstacle {
        let inside = pointer.target - u64::from(self.is_end_of_code(pointer.target));
        Obstacle {
            address: (pointer.get_pc).unwrap_or(self.function_at(inside).range.start),
            reason: match (pointer.get_pc, pointer.usage) {
                (_, Usage::Load) => "something is loaded through an address among instructions",
                (Some(_), _) => "the address that it forms may be in code or an offset from data",
                (None, _) => "a pointer into this function may be an offset from data",
            },
        }
    }

    fn evidence(&self) -> Evidence {
        let unknown = || self.transfers.iter().filter(|site| site.is_unresolved());
        let jumps = unknown().filter(|site| {
            site.instruction.op() == op::S_SET_PC_I64 && site.register() != LINK_REGISTER
        });
        let symbols = self
            .object
            .symbols()
            .filter(|symbol| symbol.section.is_some());
        Evidence {
            is_compiled: self.is_compiled_and_linked(),
            has_data_in_code: !self.undecodable.is_empty()
                || self.functions.iter().any(|f| f.is_data),
            has_unknown_transfer: unknown().next().is_some(),
            pointer_jumps: jumps.map(|site| site.address).collect(),
            symbols: symbols.map(|symbol| symbol.address).collect(),
        }
    }

    /// A compiler takes the end of no function, but that of a table may be meant.
    fn meaning_of_end(&self, evidence: &Evidence, pointer: Pointer) -> Meaning {
        let is_marked = evidence.symbols.contains(&pointer.target)
            || self.function_at(pointer.target - 1).is_data;
        if !evidence.is_compiled || pointer.place.is_none() || is_marked {
            Meaning::Code
        } else if evidence.has_data_in_code {
            Meaning::Unclear
        } else {
            Meaning::Data
        }
    }

    fn meaning(&self, evidence: &Evidence, pointer: Pointer) -> Meaning {
        let Pointer {
            get_pc,
            target,
            usage,
            ..
        } = pointer;
        let code = self.text.of(target);
        let is_start = code.starts.has(target);
        if !evidence.is_compiled || pointer.place.is_none() {
            let is_in_flow = || !is_start || code.is_fallen_into(target);
            return match usage {
                Usage::Load => Meaning::Unclear,
                Usage::Indexed if is_in_flow() && !self.object.is_relocatable() => Meaning::Unclear,
                _ => Meaning::Code,
            };
        }
        let is_entry = evidence.symbols.contains(&target) || code.opens_function(target);
        let is_used_as_data = usage >= Usage::Indexed;
        let stands_apart = is_start && !is_fill(code.word(target)) && !code.is_fallen_into(target);
        if !is_used_as_data && (is_entry || stands_apart) {
            return Meaning::Code;
        }
        let mut near = code
            .starts
            .within(target.saturating_sub(NEAR - 1).max(code.addresses.start)..target + 1);
        if near.any(|address| code.opens_function(address)) {
            return Meaning::Unclear;
        }
        let (own, jumps) = (&self.function_at(target).range, &evidence.pointer_jumps);
        if is_start && !is_used_as_data && evidence.has_unknown_transfer {
            let jump = jumps.get(jumps.partition_point(|&jump| jump < own.start));
            // A label's address is of use only to a jump through a pointer.
            let formed_at = get_pc.filter(|_| !jumps.is_empty());
            let is_label =
                (jump.into_iter().chain(&formed_at)).any(|address| own.contains(address));
            return if is_label {
                Meaning::Code
            } else {
                Meaning::Unclear
            };
        }
        let may_be_jump_table = usage == Usage::Indexed && !jumps.is_empty();
        match may_be_jump_table || evidence.has_data_in_code {
            true => Meaning::Unclear,
            false => Meaning::Data,
        }
    }
}
