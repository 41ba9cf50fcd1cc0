//! The code of an object as a program: functions, references, and analyses on demand.
//!
//! One pass decodes everything and keeps a few bits per dword. Symbols only split that pass and
//! name things; what the later stages act on comes from the code, its descriptors and its
//! relocations, so that a stripped copy is rewritten alike.

mod addresses;
mod banks;
mod calls;
mod findings;
mod flow;
mod functions;
mod graph;
mod liveness;
mod marks;
mod pointers;
mod registers;
mod scan;
mod strays;
mod survey;
mod text;
mod zero_halves;

use std::ops::Range;
use std::sync::OnceLock;

use foldhash::HashMap;

pub use addresses::{Form, Reference, Trace, Usage};
pub use banks::{Modes, bank_of, is_mode_write, mode_after, physical, with_bank};
pub use calls::{Needs, Owners};
pub use flow::{Transfer, constant, falls_through, has_short_distance, short_target};
pub use functions::{Function, Unit};
pub use graph::{Analysis, Entry, Solution};
pub use registers::{Registers, SGPRS, VGPRS};
pub use scan::Watch;
pub use text::{Code, S_BRANCH, S_CODE_END, S_NOP_0, Text, is_fill};

use crate::elf::Object;
use crate::error::{Error, printable, refused};

/// The most that a prefetch instruction covers: 32 lines of 128 bytes.
pub const PREFETCH_REACH: u64 = 32 * 128;
/// A prefetch that starts further than this behind its own instruction and all code is not padded for.
pub const PREFETCH_OVERSHOOT_LIMIT: u64 = 16 << 20;

/// Why code cannot move, if it can run.
#[derive(Debug, Clone, Copy)]
pub struct Obstacle {
    pub address: u64,
    pub reason: &'static str,
}

pub struct Program<'a> {
    pub object: &'a Object<'a>,
    pub text: Text<'a>,
    /// Whether the text was decoded; if not, it has no instructions.
    pub is_decoded: bool,
    /// By address. They tile the sections.
    pub functions: Vec<Function<'a>>,
    pub units: Vec<Unit>,
    /// One for each `s_get_pc_i64`, by address.
    pub traces: Vec<Trace>,
    /// Each `s_add_pc_i64` that has a known target, with that target.
    pub long_jumps: Vec<(u64, u64)>,
    /// Each `s_prefetch_*_pc_rel`.
    pub prefetches: Vec<u64>,
    pub undecodable: Vec<u64>,
    pub obstacles: Vec<Obstacle>,
    /// Fill, possibly none, between the end of a path and an aligned start of other code.
    pub gaps: Vec<Range<u64>>,
    /// The first instruction that reads or sets the program counter, other than a branch.
    pub counter_use: Option<u64>,
    /// Addresses in code that pointers hold as an offset from data, sorted.
    pub offsets_from_data: Vec<u64>,
    /// Where each stretch of data among the code starts, sorted.
    data: Vec<u64>,
    /// By address.
    transfers: Vec<flow::TransferSite>,
    /// The targets of computed jumps and calls, by the address of the instruction.
    resolved: HashMap<u64, u64>,
    /// Code addresses that are held as values, sorted.
    taken: Vec<u64>,
    /// Where calls and jumps through pointers can arrive, sorted.
    callable: Vec<u64>,
    /// Kernel entries whose address is taken and whose own code jumps through pointers, sorted.
    reentered: Vec<u64>,
    calls: OnceLock<calls::Calls>,
}

impl<'a> Program<'a> {
    /// Decodes an object, marking the instructions that `watch` picks.
    pub fn new(object: &'a Object, watch: &Watch) -> Self {
        survey::survey(object, Some(watch))
    }

    /// The functions that symbols show, for a rewrite that needs no instruction: it has none.
    pub fn undecoded(object: &'a Object) -> Self {
        survey::survey(object, None)
    }

    /// Where a `s_prefetch_*_pc_rel` starts, and whether that is a place in the object.
    pub fn prefetch_target(&self, address: u64) -> (u64, bool) {
        let offset = self
            .text
            .fetch(address)
            .map_or(0, |i| flow::scalar_offset(&i));
        let target = (address + 8).wrapping_add_signed(offset);
        (target, self.object.section_at(target).is_some())
    }

    /// Whether a pointer to an address may be a jump back to a kernel's entry. It then stands for
    /// the first instruction, since a prologue must not run again once `s[0:1]` has changed.
    pub fn is_reentered(&self, address: u64) -> bool {
        self.reentered.binary_search(&address).is_ok()
    }

    /// Whether there is anything but code between two code addresses.
    pub fn has_data_between(&self, one: u64, other: u64) -> bool {
        let before = |address| self.data.partition_point(|&start| start < address);
        before(one) != before(other) || !self.text.of(one).addresses.contains(&other)
    }

    /// The function that holds a code address.
    pub fn function_at(&self, address: u64) -> &Function<'a> {
        let after = (self.functions).partition_point(|function| function.range.start <= address);
        &self.functions[after - 1]
    }

    /// Whether a function with a name starts at a code address.
    fn is_named_function(&self, address: u64) -> bool {
        let function = self.function_at(address);
        function.name.is_some() && function.range.start == address
    }

    /// The kernel or function that holds a code address, for people.
    pub fn name_at(&self, address: u64) -> String {
        let function = self.function_at(address);
        let start = self.object.shown(function.range.start);
        (function.name).map_or_else(|| format!("function at {start:#x}"), printable)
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
        let shown = self.object.shown(address);
        format!("{} at {shown:#x}: `{instruction}`", self.name_at(address))
    }

    pub fn refuse(&self, address: u64, reason: impl std::fmt::Display) -> Error {
        refused!("{}: {reason}", self.describe(address))
            .at(self.name_at(address), Some(self.object.shown(address)))
    }
}
