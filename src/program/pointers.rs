//! Tells pointers to code from pointers to data that merely fall into it.
//!
//! A compiler folds the constant of `table[i - 5000]` into the table's address, which may then lie
//! in `.text`, and linking leaves no trace of what was meant. But a compiler neither reads its code
//! nor takes an address inside a function. Hand-written code does both, and folds nothing.

use std::collections::HashSet;

use super::addresses::Usage;
use super::calls::LINK_REGISTER;
use super::text::is_fill;
use super::{Obstacle, Program};
use crate::isa::op;

/// What an address in a code section stands for.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Code,
    Data,
    Unclear,
}

/// What is known about the whole object.
struct Evidence {
    is_compiled: bool,
    has_data_in_code: bool,
    /// Jumps through a pointer other than a return address, sorted.
    pointer_jumps: Vec<u64>,
    symbols: HashSet<u64>,
}

impl Program<'_> {
    /// Whether a pointer to an address in code is an offset from data, and so must stay.
    pub fn is_offset_from_data(&self, address: u64) -> bool {
        self.offsets_from_data.binary_search(&address).is_ok()
    }

    /// Sorts the traces' references, and the `relocated` pointers that name no symbol.
    pub(super) fn find_offsets_from_data(&mut self, relocated: &[u64]) {
        let references = self.traces.iter().flat_map(|trace| {
            let references = trace.references.iter();
            references.map(|reference| (Some(trace.get_pc), reference.target, reference.usage))
        });
        let stored = relocated
            .iter()
            .map(|&target| (None, target, Usage::Unseen));
        let pointers = references.chain(stored).filter(|&(_, target, usage)| {
            !matches!(usage, Usage::Transfer(_) | Usage::Prefetch)
                && self.text.at(target).is_some()
                && !self.function_at(target).is_data
        });
        let (mut evidence, mut offsets, mut obstacles) = (None, Vec::new(), Vec::new());
        for (get_pc, target, usage) in pointers {
            let function = self.function_at(target);
            if usage < Usage::Indexed && function.name.is_some() && function.range.start == target {
                continue;
            }
            match self.meaning(
                evidence.get_or_insert_with(|| self.evidence()),
                target,
                usage,
            ) {
                Meaning::Code => {}
                Meaning::Data => offsets.push(target),
                Meaning::Unclear => obstacles.push(Obstacle {
                    address: get_pc.unwrap_or(function.range.start),
                    reason: match (get_pc, usage) {
                        (_, Usage::Load) => {
                            "something is loaded through an address among instructions"
                        }
                        (Some(_), _) => {
                            "the address that it forms may be in code or an offset from data"
                        }
                        (None, _) => "a pointer into this function may be an offset from data",
                    },
                }),
            }
        }
        offsets.sort_unstable();
        self.offsets_from_data = offsets;
        self.obstacles.extend(obstacles);
    }

    fn evidence(&self) -> Evidence {
        let jumps = self.transfers.iter().copied().filter(|address| {
            let jump = self
                .text
                .fetch(*address)
                .filter(|i| i.op() == op::S_SET_PC_I64);
            jump.is_some_and(|jump| jump.operands()[0].value != LINK_REGISTER)
                && !self.resolved.contains_key(address)
        });
        let symbols = self
            .object
            .symbols()
            .filter(|symbol| symbol.section.is_some());
        Evidence {
            is_compiled: self.object.is_compiled_and_linked(),
            has_data_in_code: !self.undecodable.is_empty()
                || self.functions.iter().any(|f| f.is_data),
            pointer_jumps: jumps.collect(),
            symbols: symbols.map(|symbol| symbol.address).collect(),
        }
    }

    fn meaning(&self, evidence: &Evidence, target: u64, usage: Usage) -> Meaning {
        let code = self.text.of(target);
        let is_instruction = code.starts.has(target) && !is_fill(code.word(target));
        let is_in_flow = !code.starts.has(target) || code.is_fallen_into(target);
        if !evidence.is_compiled {
            let is_unclear = usage == Usage::Load
                || (usage == Usage::Indexed && is_in_flow && !self.object.is_relocatable());
            return if is_unclear {
                Meaning::Unclear
            } else {
                Meaning::Code
            };
        }
        if usage < Usage::Indexed {
            let (own, jumps) = (&self.function_at(target).range, &evidence.pointer_jumps);
            let own_jump = jumps.get(jumps.partition_point(|&jump| jump < own.start));
            let is_label = !is_in_flow || own_jump.is_some_and(|jump| own.contains(jump));
            if evidence.symbols.contains(&target) || (is_instruction && is_label) {
                return Meaning::Code;
            }
        }
        let may_be_jumped_to =
            usage != Usage::Load && code.starts.has(target) && !evidence.pointer_jumps.is_empty();
        match may_be_jumped_to || evidence.has_data_in_code {
            true => Meaning::Unclear,
            false => Meaning::Data,
        }
    }
}
