//! Finds the addresses that the program computes or is given, and decides what becomes of each.
//!
//! After linking, nothing shows whether an address inside `.text` means code. It may as well be a
//! data address minus a constant, as in `table[i - 5000]`. So the decision rests on how the address
//! is used. If every use is a jump, a call or a prefetch, it follows the code. Any other address is
//! *kept*: it has the same value after the rewrite. That is right if it means data, and a thunk
//! makes it right if it means code.
//!
//! `walker` follows each PC value, `fate` judges its uses, and `held` collects the kept addresses.

mod dead_sgprs;
mod fate;
mod held;
mod path;
mod relative;
mod slots;
mod step;
mod stored;
mod walk;
mod walker;

use std::ops::Range;

use foldhash::HashMap;

use super::functions::Functions;
use super::scan_results::ScanResults;
use super::{Obstacle, Text};
use crate::elf::Object;
use held::Held;
use relative::RelativePointers;
pub use relative::relative_pointers;
pub use slots::TableSlots;
pub use stored::is_exported;
pub(super) use walk::{ComputedJump, ComputedLoad, Walk};

/// One `s_get_pc_i64`, with the addresses that are computed from its value.
#[derive(Debug, Clone)]
pub struct Trace {
    pub get_pc: u64,
    /// A linked object has at most one. If there is none, nothing needs a correction.
    pub references: Vec<Reference>,
    /// The instructions that must stay together, so that a later analysis finds the same addresses.
    pub idiom: Range<u64>,
    /// The furthest address at which a prefetch through it starts.
    pub prefetch: Option<u64>,
}

/// An address that is computed from the PC.
#[derive(Debug, Clone, Copy)]
pub struct Reference {
    pub target: u64,
    pub fate: Fate,
    /// The first addition of a constant to the PC.
    pub addition: Option<Addition>,
    /// Whether the correction goes into that constant. If not, it goes into a new addition behind
    /// the `s_get_pc_i64`.
    pub is_corrected_in_place: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Addition {
    /// This `s_add_nc_u64`.
    Wide(u64),
    /// This `s_add_co_u32` and this `s_add_co_ci_u32`.
    Halves(u64, u64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// It is only jumped to or called, and follows its instruction.
    Jump,
    /// It is only prefetched, or not used. It follows the code; past the end of the code it keeps
    /// its distance from the PC.
    Hint,
    /// It keeps its value. In a relocatable object it follows what it points to.
    Kept,
}

impl Addition {
    /// The instruction that completes the sum.
    pub fn last(self) -> u64 {
        let (Self::Wide(last) | Self::Halves(_, last)) = self;
        last
    }
}

impl Trace {
    /// The value that the `s_get_pc_i64` writes.
    pub fn pc(&self) -> u64 {
        self.get_pc + 4
    }
}

#[derive(Default)]
pub struct Addresses {
    /// One for each `s_get_pc_i64`, by address.
    pub traces: Vec<Trace>,
    /// The kept addresses that lie in code or in no section at all, sorted.
    pub kept: Vec<u64>,
    /// Those of them that may be used for more than a load, sorted.
    pub(super) pointers: Vec<u64>,
    /// Those of them that come only from numbers which look like entries of a relative table,
    /// sorted.
    pub(super) lookalikes: Vec<u64>,
    pub slots: TableSlots,
    /// Whether data holds distances to functions, as a relative vtable does.
    pub(super) has_relative_tables: bool,
    /// The walk of each trace, in the same order, and then those of the unusual return addresses.
    pub(super) walks: Vec<Walk>,
    pub(super) obstacles: Vec<Obstacle>,
}

impl Addresses {
    pub(super) fn new(
        object: &Object,
        text: &Text,
        functions: &Functions,
        scan: &ScanResults,
    ) -> Self {
        let mut walks = walker::from_get_pcs(object, text, functions, &scan.get_pcs);
        let decisions = walks.iter().map(|walk| fate::decide(object, text, walk));
        let (mut traces, of_traces): (Vec<_>, Vec<_>) = decisions.unzip();

        let relative = relative_tables(object, text, functions);
        let slots = TableSlots::new(object);
        let has_relative_tables = !relative.is_empty() || !slots.0.is_empty();
        let held = Held::new(object, relative, &slots, &traces, &walks);
        if !object.is_relocatable() {
            let may_be_function = |address| {
                let landing = text
                    .landing(address)
                    .filter(|_| !object.is_kernel_entry(address));
                landing.is_some_and(|landing| functions.may_be_entered_at(text, landing))
            };
            fate::allow_for_pointers(&mut traces, &walks, &held, may_be_function);
        }

        let returns = walker::from_calls(object, text, functions, &scan.transfers);
        let mut obstacles: Vec<_> = of_traces.into_iter().flatten().collect();
        obstacles.extend(ambiguous_tables(text, functions, &slots));
        obstacles.extend(returns.iter().filter_map(fate::misused_return_address));
        walks.extend(returns);
        Self {
            traces,
            kept: held.kept,
            pointers: held.pointers,
            lookalikes: held.lookalikes,
            has_relative_tables,
            slots,
            walks,
            obstacles,
        }
    }

    /// The kept addresses in a range.
    pub fn kept_within(&self, range: &Range<u64>) -> &[u64] {
        super::within(&self.kept, range, |&value| value)
    }

    /// The addresses that the program may hold because of the trace at a position.
    pub fn values_of(&self, trace: usize) -> impl Iterator<Item = u64> {
        self.walks[trace].values()
    }

    /// Each jump or call that a computed address was seen to reach.
    pub(super) fn jumps(&self) -> impl Iterator<Item = &ComputedJump> {
        self.walks.iter().flat_map(|walk| &walk.jumps)
    }

    /// Each load that a computed address was seen to reach.
    pub(super) fn loads(&self) -> impl Iterator<Item = &ComputedLoad> {
        self.walks.iter().flat_map(|walk| &walk.loads)
    }

    /// The sum of each addition to an address; `None` if some path adds an unknown amount there.
    pub(super) fn sums(&self) -> HashMap<u64, Option<u64>> {
        let mut sums = HashMap::default();
        for &(at, sum) in self.walks.iter().flat_map(|walk| &walk.additions) {
            let known = sums.entry(at).or_insert(sum);
            *known = known.and(sum);
        }
        sums
    }
}

/// Where the relative tables of a linked object lead.
fn relative_tables(object: &Object, text: &Text, functions: &Functions) -> RelativePointers {
    let is_instruction = |address| text.may_be_start(address) && !object.is_kernel_entry(address);
    let is_entry = |address, is_likely| match is_likely {
        _ if text.thunks.covers(address) => text.thunks.body(address).is_some(),
        true => functions.may_be_entered_at(text, address),
        false => functions.may_start_at(text, address),
    };
    relative_pointers(object, is_instruction, is_entry)
}

/// The functions of a relocatable object that a relative table may name in two ways.
fn ambiguous_tables(
    text: &Text,
    functions: &Functions,
    slots: &TableSlots,
) -> impl Iterator<Item = Obstacle> {
    let slots = slots.0.iter();
    let ambiguous = slots.filter(|slot| slot.is_ambiguous && text.at(slot.entry).is_some());
    ambiguous.map(|slot| Obstacle {
        address: functions.at(slot.entry).range.start,
        reason: "a table of distances leads into this function, and no symbol shows from where they count",
    })
}
