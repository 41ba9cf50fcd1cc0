//! Where control can arrive by calls, through pointers and from other objects.

use super::addresses::Addresses;
use super::flow::Transfer;
use super::functions::Functions;
use super::text::Text;
use super::transfers::Transfers;
use super::unreached::Unreached;
use crate::elf::Object;
use crate::isa::op;

/// The name of every section that holds thunks.
pub const THUNK_SECTION: &[u8] = b".text.thunks";
/// The size of the instructions of a stub that has the longer prologue.
pub const LONGEST_STUB: u64 = 44;
/// A thunk is followed for this many instructions.
const LONGEST_THUNK: usize = 16;

/// Each list is sorted, and holds only addresses at which an instruction starts.
#[derive(Default)]
pub struct EntryPoints {
    /// Where a kept address may lead. If the code of a linked object moves, each gets a thunk.
    pub kept: Vec<u64>,
    /// Where a call or jump through a pointer may lead.
    pub pointed: Vec<u64>,
    /// The functions that other objects can call, whatever callers they have here.
    pub exposed: Vec<u64>,
    /// The functions that the thunks of an earlier rewrite lead to.
    pub(super) behind_thunks: Vec<u64>,
    /// Where any call may lead, or any jump whose target is not known.
    pub(super) callable: Vec<u64>,
}

/// Whether an address lies inside a kernel that makes no jump or call through a pointer. Only a
/// kernel's own code jumps into the middle of it, so no pointer to such an address is ever
/// followed.
pub fn is_inside_kernel_without_indirect_jumps(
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

impl EntryPoints {
    pub(super) fn new(
        object: &Object,
        text: &Text,
        functions: &Functions,
        addresses: &Addresses,
        transfers: &Transfers,
        unreached: &Unreached,
    ) -> Self {
        let finder = Finder {
            object,
            text,
            functions,
            addresses,
            transfers,
            stubs: Stubs::find(object, text, transfers),
        };
        let held = finder.held();
        let exposed = finder.exposed(&held);
        let kept = held.iter().copied().chain(text.thunks.bodies());
        let referenced = finder.instructions(kept);
        let behind_thunks = finder.behind_thunks(&referenced);
        let followed = referenced.iter().copied();
        let followed = followed.filter(|&address| !finder.is_never_followed(address));
        let mut unreferenced = finder.unreferenced(unreached);
        unreferenced.retain(|address| referenced.binary_search(address).is_err());
        let kept = finder.instructions(referenced.iter().chain(&unreferenced).copied());
        let pointed = finder.instructions(followed.chain(unreferenced).chain(finder.computed()));

        let has_unknown_target =
            object.is_relocatable() || transfers.iter().any(|site| site.is_unresolved());
        let indirect = if has_unknown_target {
            &pointed
        } else {
            &exposed
        };
        let callable = finder.instructions(finder.called().chain(indirect.iter().copied()));
        Self {
            kept,
            pointed,
            exposed,
            behind_thunks,
            callable,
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

/// The entry stubs of an earlier rewrite. A stub is a prologue, a jump, and then `s_code_end`.
struct Stubs {
    /// The addresses of their jumps, sorted.
    jumps: Vec<u64>,
    /// The kernels' own code, to which those lead, sorted.
    targets: Vec<u64>,
}

impl Stubs {
    fn find(object: &Object, text: &Text, transfers: &Transfers) -> Self {
        let stubs = object.kernels.iter().filter_map(|kernel| {
            let start = kernel.entry..kernel.entry + LONGEST_STUB;
            let jump = transfers.within(&start).first()?;
            let is_stub = text.fetch(jump.address + 4)?.op() == op::S_CODE_END;
            is_stub.then_some((jump.address, jump.transfer.target()?))
        });
        let (jumps, mut targets): (Vec<_>, Vec<_>) = stubs.unzip();
        targets.sort_unstable();
        Self { jumps, targets }
    }
}

/// The parts of a program from which its entries are found.
struct Finder<'a> {
    object: &'a Object<'a>,
    text: &'a Text<'a>,
    functions: &'a Functions<'a>,
    addresses: &'a Addresses,
    transfers: &'a Transfers,
    stubs: Stubs,
}

impl Finder<'_> {
    /// The instructions that some addresses lead to, sorted, and each once.
    fn instructions(&self, addresses: impl Iterator<Item = u64>) -> Vec<u64> {
        let mut found: Vec<u64> = addresses.filter_map(|at| self.text.landing(at)).collect();
        // The addresses come as a few sorted runs, which this sort merges.
        found.sort();
        found.dedup();
        found
    }

    /// The kept addresses, and the entries that pointers give once a tag is masked off.
    fn held(&self) -> Vec<u64> {
        let untagged = self.addresses.pointers.iter().filter_map(|&pointer| {
            let entry = match self.text.at(pointer) {
                Some(code) => {
                    let section = &self.object.sections[code.section];
                    self.functions.untagged(self.text, section, pointer)
                }
                None if self.text.thunks.covers(pointer) => pointer / 4 * 4,
                None => pointer,
            };
            (entry != pointer && !self.object.is_kernel_entry(entry)).then_some(entry)
        });
        self.addresses
            .kept
            .iter()
            .copied()
            .chain(untagged)
            .collect()
    }

    /// Whether a function other than a kernel may start at an instruction.
    fn is_function(&self, address: u64) -> bool {
        self.functions.may_be_entered_at(self.text, address)
            && !self.object.is_kernel_entry(address)
            && self.stubs.targets.binary_search(&address).is_err()
    }

    fn is_in_thunk(&self, address: u64) -> bool {
        self.object.sections[self.text.of(address).section].name == THUNK_SECTION
    }

    /// The code that an instruction leads to, if it starts a thunk, or else the instruction itself.
    /// `None` for a thunk that is not plain to follow.
    fn destination(&self, mut address: u64) -> Option<u64> {
        if !self.is_in_thunk(address) {
            return Some(address);
        }
        for _ in 0..LONGEST_THUNK {
            let instruction = self.text.fetch(address)?;
            // A branch that starts no function is a hop in an island.
            let has_arrived = || instruction.op() != op::S_BRANCH || self.is_function(address);
            if !self.is_in_thunk(address) && has_arrived() {
                return Some(address);
            }
            address = match self
                .transfers
                .flow(self.text, address, &instruction)
                .transfer
            {
                Transfer::None => address + instruction.size() as u64,
                Transfer::Jump(target) => target,
                Transfer::Call(_) | Transfer::Unknown => break,
            };
        }
        None
    }

    /// The functions that `held` addresses lead to, since the program can hand those on.
    fn exposed(&self, held: &[u64]) -> Vec<u64> {
        let lookalikes = &self.addresses.lookalikes;
        let certain = held
            .iter()
            .filter(|at| lookalikes.binary_search(at).is_err());
        let mut exposed = self.instructions(certain.copied());
        exposed.retain(|&at| {
            self.destination(at)
                .is_none_or(|body| self.is_function(body))
        });
        exposed
    }

    fn behind_thunks(&self, referenced: &[u64]) -> Vec<u64> {
        let thunks = referenced.iter().filter(|&&at| self.is_in_thunk(at));
        let bodies = thunks.filter_map(|&thunk| self.destination(thunk));
        self.instructions(bodies.filter(|&body| self.is_function(body)))
    }

    /// Whether a kept address leads into a kernel where no jump can go. It is then an offset from
    /// data that only happens to fall on code.
    fn is_never_followed(&self, address: u64) -> bool {
        self.destination(address).is_some_and(|body| {
            let is_in_kernel = self.stubs.targets.binary_search(&body).is_ok()
                || is_inside_kernel_without_indirect_jumps(
                    self.object,
                    self.functions,
                    self.transfers,
                    body,
                );
            is_in_kernel && !self.is_function(body)
        })
    }

    /// Code that nothing is seen to lead to. Arithmetic that is out of sight, as on a number in
    /// memory, can still turn a kept address into a pointer to it.
    fn unreferenced(&self, unreached: &Unreached) -> Vec<u64> {
        let has_kept_code = || self.addresses.kept.iter().any(|&at| self.text.is_code(at));
        if !self.transfers.goes_through_pointers || !has_kept_code() {
            return Vec::new();
        }
        let named = self.functions.iter().filter(|f| f.name.is_some());
        let starts = named.map(|function| function.range.start).filter(|&start| {
            let code = self.text.of(start);
            !code.labels.has(start) && !code.is_fallen_into(start)
        });
        starts.chain(unreached.code.iter().copied()).collect()
    }

    /// The addresses that are computed from the PC and may reach a jump whose target is not known.
    fn computed(&self) -> impl Iterator<Item = u64> {
        let jumps = self.addresses.jumps().filter(|jump| {
            // The callee finds the address in its register, and may call it again. A kernel that
            // its stub jumps to does not.
            let may_be_reused = jump.leaves_function
                && self.transfers.goes_through_pointers
                && self.stubs.jumps.binary_search(&jump.site).is_err();
            may_be_reused || self.transfers.has_unresolved(&(jump.site..jump.site + 4))
        });
        jumps.map(|jump| jump.target)
    }

    /// The targets of direct calls.
    fn called(&self) -> impl Iterator<Item = u64> {
        self.transfers
            .iter()
            .filter_map(|site| match site.transfer {
                Transfer::Call(callee) => callee,
                _ => None,
            })
    }
}
