//! Where control can arrive from code that the flow graph does not show.

use super::addresses::Addresses;
use super::flow::Transfer;
use super::functions::Functions;
use super::orphans::Orphans;
use super::text::{Code, Text};
use super::transfers::Transfers;
use crate::elf::Object;
use crate::isa::op;

/// The name of every section that holds thunks.
pub const THUNK_SECTION: &[u8] = b".text.thunks";
/// The instructions of a stub with the longer prologue.
pub const LONGEST_STUB: u64 = 44;

/// Each list holds only starts of instructions, sorted unless it says otherwise.
#[derive(Default)]
pub struct Entries {
    /// Where a kept value may lead. If the code of a linked object moves, each gets a thunk.
    pub kept: Vec<u64>,
    /// Where a call or jump through a pointer may lead: those, and formed addresses.
    pub pointed: Vec<u64>,
    /// The functions that other objects can call, whatever callers they have here.
    pub exposed: Vec<u64>,
    /// The functions that thunks lead to, in the order of the thunks.
    pub(super) behind_thunks: Vec<u64>,
    /// Where any call may lead, or any jump whose target is not known.
    pub(super) callable: Vec<u64>,
}

fn sorted(text: &Text, addresses: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut addresses: Vec<u64> = addresses.filter(|&at| text.is_start(at)).collect();
    addresses.sort_unstable();
    addresses.dedup();
    addresses
}

/// The code of the kernels whose entry is a stub: a prologue, a jump, and then fill.
fn stub_targets(object: &Object, text: &Text, transfers: &Transfers) -> impl Iterator<Item = u64> {
    object.kernels.iter().filter_map(|kernel| {
        let jump = transfers
            .within(&(kernel.entry..kernel.entry + LONGEST_STUB))
            .first()?;
        let is_stub = text.fetch(jump.address + 4)?.op() == op::S_CODE_END;
        jump.transfer.target().filter(|_| is_stub)
    })
}

/// The code that an address leads to through any thunk; `None` if that is not plain to see.
fn destination(
    object: &Object,
    text: &Text,
    transfers: &Transfers,
    mut address: u64,
    is_function: impl Fn(u64) -> bool,
) -> Option<u64> {
    const MOST_STEPS: usize = 16;
    let is_thunk = |code: &Code| object.sections[code.section].name == THUNK_SECTION;
    if !is_thunk(text.of(address)) {
        return Some(address);
    }
    for _ in 0..MOST_STEPS {
        let instruction = text.fetch(address).filter(|_| text.is_start(address))?;
        // Branches may go on along islands.
        let has_arrived = || instruction.op() != op::S_BRANCH || is_function(address);
        if !is_thunk(text.of(address)) && has_arrived() {
            return Some(address);
        }
        address = match transfers.flow(text, address, &instruction).transfer {
            Transfer::None => address + instruction.size() as u64,
            Transfer::Jump(target) => target,
            Transfer::Call(_) | Transfer::Unknown => break,
        };
    }
    None
}

/// Whether an address lies inside a kernel that goes through no pointer, so that nothing does there.
pub fn is_inside_closed_kernel(
    object: &Object,
    functions: &Functions,
    transfers: &Transfers,
    address: u64,
) -> bool {
    let function = functions.at(address);
    address > function.range.start
        && function.declares(address)
        && object.is_kernel_entry(function.range.start)
        && !transfers.has_unresolved(&function.range)
}

impl Entries {
    pub(super) fn new(
        object: &Object,
        text: &Text,
        functions: &Functions,
        addresses: &Addresses,
        transfers: &Transfers,
        orphans: &Orphans,
    ) -> Self {
        let untagged = addresses.pointers.iter().filter_map(|&pointer| {
            let code = text.at(pointer)?;
            let entry = functions.untagged(text, &object.sections[code.section], pointer);
            (!object.is_kernel_entry(entry)).then_some(entry)
        });
        let named = sorted(text, addresses.kept.iter().copied().chain(untagged));
        let behind_stubs = sorted(text, stub_targets(object, text, transfers));
        let is_function = |address| {
            functions.may_be_entered_at(text, address)
                && !object.is_kernel_entry(address)
                && behind_stubs.binary_search(&address).is_err()
        };
        // A thunk for an offset from data leads into the middle of a function, and nobody calls it.
        let (mut exposed, mut behind_thunks, mut unused) = (Vec::new(), Vec::new(), Vec::new());
        for &address in &named {
            let body = destination(object, text, transfers, address, is_function);
            if body.is_none_or(is_function) {
                exposed.extend(
                    addresses
                        .lookalikes
                        .binary_search(&address)
                        .is_err()
                        .then_some(address),
                );
                behind_thunks.extend(body.filter(|&body| body != address));
            } else if body.is_some_and(|body| {
                behind_stubs.binary_search(&body).is_ok()
                    || is_inside_closed_kernel(object, functions, transfers, body)
            }) {
                unused.push(address);
            }
        }

        let direct = transfers.iter().filter_map(|site| match site.transfer {
            Transfer::Call(callee) => callee,
            _ => None,
        });
        let direct = sorted(text, direct);
        // Arithmetic that is out of sight, as in memory, can turn a kept value into the address of
        // code that nothing else leads to.
        let has_kept_code = || addresses.kept.iter().any(|&value| text.at(value).is_some());
        let mut unreferenced = Vec::new();
        if transfers.goes_through_pointers && has_kept_code() {
            let starts = functions.iter().filter(|function| function.name.is_some());
            unreferenced.extend(
                starts
                    .map(|function| function.range.start)
                    .filter(|&start| {
                        let code = text.of(start);
                        !code.labels.has(start) && !code.is_fallen_into(start)
                    }),
            );
            unreferenced.extend(&orphans.code);
        }
        let kept = sorted(text, named.into_iter().chain(unreferenced));

        let formed = addresses.jumps().filter(|jump| {
            let site = transfers.within(&(jump.site..jump.site + 4));
            // The pair may serve for more calls than the one that was seen. A stub's serves for none.
            let is_stub = object.is_kernel_entry(functions.at(jump.site).range.start);
            site.iter().any(|site| site.is_unresolved())
                || (jump.leaves_function && transfers.goes_through_pointers && !is_stub)
        });
        let formed = formed.map(|jump| jump.target);
        let callees = kept
            .iter()
            .copied()
            .filter(|at| unused.binary_search(at).is_err());
        let pointed = sorted(text, callees.chain(formed));
        let has_unknown = object.is_relocatable() || transfers.iter().any(|s| s.is_unresolved());
        let callable = [&direct, if has_unknown { &pointed } else { &exposed }];
        Self {
            callable: sorted(text, callable.into_iter().flatten().copied()),
            kept,
            pointed,
            exposed,
            behind_thunks,
        }
    }

    /// The entries of a program in which a jump can land on any instruction.
    pub(super) fn everywhere(self, text: &Text) -> Self {
        let sections = text.sections.iter();
        let starts = sections.flat_map(|code| code.starts.within(code.addresses.clone()));
        let all: Vec<u64> = starts.collect();
        Self {
            pointed: all.clone(),
            callable: all,
            ..self
        }
    }
}
