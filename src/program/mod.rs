//! Analyses the code of one object: its functions, its control flow and the addresses that it
//! holds.
//!
//! No list of instructions is built. One scan finds the length and class of each instruction, and
//! notes them in bitmaps with a bit for each dword ([`Code`]). Later steps decode only the marked
//! instructions. Each part of a [`Program`] is built whole from those before it, and `build.rs`
//! lists the steps. Data flow is solved on demand, for one unit at a time ([`Analysis`]).

mod addresses;
mod banks;
mod build;
mod calls;
pub mod convention;
mod entries;
mod flow;
mod functions;
mod graph;
mod index;
mod known_thunks;
mod lds;
mod liveness;
mod loops;
mod marks;
mod offset_jumps;
mod registers;
mod scan;
mod scan_results;
mod text;
mod transfers;
mod units;
mod unreached;
mod unseen;
mod wave_liveness;
mod zero_halves;

use std::ops::Range;
use std::sync::OnceLock;

pub use addresses::{
    Addition, Addresses, Fate, Reference, TableSlots, Trace, is_exported, relative_pointers,
};
pub use banks::{Modes, bank_of, is_mode_write, mode_after, physical, with_bank};
pub use build::MAY_BE_DATA;
pub use calls::{Needs, Owners};
pub use entries::{LONGEST_STUB, THUNK_SECTION, is_inside_kernel_without_indirect_jumps};
pub use flow::{
    Flow, Transfer, branch_target_of, constant, constant_of, falls_through, is_short_branch,
    long_target, prefetch_target,
};
pub use functions::Function;
pub use graph::{Analysis, EntryKind, Solution};
pub use index::AddressIndex;
pub use known_thunks::KnownThunks;
pub use lds::counts_as_lds;
pub use registers::{Registers, SGPRS, VGPR_GRANULE, VGPRS};
pub use scan::SiteFilter;
pub use text::{Code, S_BRANCH, S_CODE_END, S_NOP_0, Text, is_fill, linked_bytes};

use crate::elf::Object;
use crate::error::{Error, Refusal, printable};
use crate::isa::Instruction;

/// The most that a prefetch instruction covers: 32 lines of 128 bytes.
pub const PREFETCH_REACH: u64 = 32 * 128;
/// The image is not padded for a prefetch that starts more than this far behind the code.
pub const PREFETCH_OVERSHOOT_LIMIT: u64 = 16 << 20;
/// How far instruction fetch runs ahead of the wave.
pub const FETCH_AHEAD: u64 = 256;

/// An instruction that keeps the code from moving, unless no path reaches it.
#[derive(Debug, Clone, Copy)]
pub struct Obstacle {
    pub address: u64,
    pub reason: &'static str,
}

pub struct Program<'a> {
    pub object: &'a Object<'a>,
    /// Whether the text was decoded; if not, it has no instructions.
    pub is_decoded: bool,
    pub text: Text<'a>,
    pub scan: scan_results::ScanResults,
    pub addresses: Addresses,
    pub transfers: transfers::Transfers,
    pub entries: entries::EntryPoints,
    pub functions: functions::Functions<'a>,
    pub units: units::Units,
    /// Bytes that [may be code or data](MAY_BE_DATA), sorted.
    pub doubtful: Vec<Range<u64>>,
    /// By address.
    pub obstacles: Vec<Obstacle>,
    calls: OnceLock<calls::Calls>,
}

/// The items of a sorted list whose addresses lie in a range.
pub fn within<'a, T>(list: &'a [T], range: &Range<u64>, address: fn(&T) -> u64) -> &'a [T] {
    let before = |end| list.partition_point(|item| address(item) < end);
    &list[before(range.start)..before(range.end.max(range.start))]
}

impl<'a> Program<'a> {
    /// Decodes an object, marking the instructions that `filter` picks.
    pub fn new(object: &'a Object, filter: &SiteFilter) -> Self {
        Self::with_thunks(object, filter, KnownThunks::default())
    }

    /// The same, except that the sections of some thunks are not decoded.
    pub fn with_thunks(object: &'a Object, filter: &SiteFilter, thunks: KnownThunks) -> Self {
        build::build(object, Some(filter), thunks)
    }

    /// A program with functions but no instructions, for a rewrite that changes only the entries.
    pub fn undecoded(object: &'a Object) -> Self {
        build::build(object, None, KnownThunks::default())
    }

    /// The flow of an instruction, with computed jumps and calls resolved where they can be.
    pub fn flow(&self, address: u64, instruction: &Instruction) -> Flow {
        self.transfers.flow(&self.text, address, instruction)
    }

    /// Where a `s_prefetch_*_pc_rel` starts, and whether that is a place in the object.
    pub fn prefetch_target(&self, address: u64) -> (u64, bool) {
        let prefetch = self.text.fetch(address);
        let target = prefetch.map_or(address, |known| prefetch_target(address, &known));
        (target, self.object.section_at(target).is_some())
    }

    /// Whether a kernel may jump back to its own entry through a pointer. That pointer must then
    /// lead behind the prologue, which must not run again once `s[0:1]` has changed.
    pub fn is_reentered(&self, address: u64) -> bool {
        let jumps = |range| {
            let mut sites = self.transfers.within(range).iter();
            sites.any(|site| site.transfer == Transfer::Unknown)
        };
        self.object.is_kernel_entry(address)
            && self.entries.pointed.binary_search(&address).is_ok()
            && self.units[self.unit_at(address)].ranges.iter().any(jumps)
    }

    /// The function that holds a code address.
    pub fn function_at(&self, address: u64) -> &Function<'a> {
        self.functions.at(address)
    }

    /// The position of the unit that holds a code address.
    pub fn unit_at(&self, address: u64) -> usize {
        self.units.of_function[self.functions.position(address)]
    }

    /// The kernel or function that holds a code address, for people.
    pub fn name_at(&self, address: u64) -> String {
        let function = self.function_at(address);
        let start = self.object.display_address(function.range.start);
        function
            .name
            .map_or_else(|| format!("function at {start:#x}"), printable)
    }

    /// The kernel, address and instruction at a code address, for people.
    pub fn describe(&self, address: u64) -> String {
        let code = self.text.of(address);
        let word = address / 4 * 4;
        let instruction = match self.text.fetch(word) {
            Some(instruction) => instruction.to_string(),
            None if word + 4 <= code.addresses.end => format!(".long {:#010x}", code.word(word)),
            None => ".byte".to_owned(),
        };
        let shown = self.object.display_address(address);
        format!("{} at {shown:#x}: `{instruction}`", self.name_at(address))
    }

    pub fn refuse(&self, address: u64, reason: impl std::fmt::Display) -> Error {
        Refusal::of_site(self, address, reason).into()
    }
}
