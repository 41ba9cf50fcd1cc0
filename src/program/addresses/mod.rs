//! The addresses that the program forms or is given, and what must become of each.
//!
//! Linking erases whether a number inside `.text` means code or is an offset from data, so nothing
//! here asks. An address whose every use is a jump, a call or a prefetch follows the code. Any
//! other is *kept*: it has the same value afterwards, which is right as an offset from data, and
//! a thunk makes it right as code.

mod fate;
mod leftovers;
mod relative;
mod slots;
mod step;
mod stored;
mod walk;

use std::ops::Range;

use foldhash::HashMap;

use super::findings::Findings;
use super::functions::Functions;
use super::{Obstacle, Text};
use crate::elf::Object;
pub use relative::relative_pointers;
pub use slots::TableSlots;
pub use stored::is_exported;
pub(super) use walk::{Jump, Load, Walk};

/// What becomes of one `s_get_pc_i64`.
#[derive(Debug, Clone)]
pub struct Trace {
    pub get_pc: u64,
    /// At most one in a linked object. With none, the counter needs no correction.
    pub references: Vec<Reference>,
    /// Instructions that must stay together for it to be recognised again.
    pub idiom: Range<u64>,
    /// The furthest address at which a prefetch through it starts.
    pub prefetch: Option<u64>,
}

/// An address that is formed from the program counter.
#[derive(Debug, Clone, Copy)]
pub struct Reference {
    pub target: u64,
    pub fate: Fate,
    /// The first constant that is added to the counter.
    pub addition: Option<Addition>,
    /// Whether that constant can take the correction. If not, a new addition behind the
    /// `s_get_pc_i64` does.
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
    /// At most a prefetch uses it. It follows code, and keeps its distance if it overshoots.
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
    pub fn counter(&self) -> u64 {
        self.get_pc + 4
    }
}

#[derive(Default)]
pub struct Addresses {
    /// One for each `s_get_pc_i64`, by address.
    pub traces: Vec<Trace>,
    /// The kept values that lie in code or in no section at all, sorted.
    pub kept: Vec<u64>,
    /// Those of them that are held for more than to be loaded through, sorted.
    pub(super) pointers: Vec<u64>,
    /// Those of them that come only from numbers which look like distances, sorted.
    pub(super) lookalikes: Vec<u64>,
    pub slots: TableSlots,
    /// Whether data holds distances to functions, as a relative vtable does.
    pub(super) has_relative_tables: bool,
    /// What was seen of each program counter, and of each unusual return address.
    pub(super) walks: Vec<Walk>,
    pub(super) obstacles: Vec<Obstacle>,
}

impl Addresses {
    pub(super) fn new(
        object: &Object,
        text: &Text,
        functions: &Functions,
        findings: &Findings,
    ) -> Self {
        let mut walks = walk::counters(object, text, functions, &findings.get_pcs);
        let mut obstacles = Vec::new();
        let traces = walks.iter().map(|walk| {
            let (trace, obstacle) = fate::decide(object, text, walk);
            obstacles.extend(obstacle);
            trace
        });
        let mut traces: Vec<Trace> = traces.collect();

        let relative = relative_pointers(
            object,
            |address| text.is_start(address) && !object.is_kernel_entry(address),
            |address, is_likely| match is_likely {
                true => functions.may_be_entered_at(text, address),
                false => functions.may_start_at(text, address),
            },
        );
        let slots = TableSlots::new(object);
        obstacles.extend(slots.0.iter().filter(|slot| slot.is_ambiguous).filter_map(|slot| {
            text.at(slot.entry).map(|_| Obstacle {
                address: functions.at(slot.entry).range.start,
                reason: "a table of distances leads into this function, and no symbol shows from where they count",
            })
        }));
        let has_relative_tables =
            !(relative.likely.is_empty() && relative.lookalikes.is_empty() && slots.0.is_empty());
        let mut pointers = stored::pointers(object);
        pointers.extend(relative.likely);
        pointers.extend(slots.0.iter().map(|slot| slot.entry));
        let mut loaded = Vec::new();
        for (trace, walk) in traces.iter().zip(&walks) {
            let is_kept = |reference: &Reference| reference.fate == Fate::Kept;
            match (trace.references.iter().any(is_kept), walk.loads.is_empty()) {
                (true, true) => pointers.extend(walk.values()),
                (true, false) => loaded.extend(walk.values()),
                (false, _) => {}
            }
        }
        let outside_data = |mut values: Vec<u64>| {
            values.retain(|&value| !object.is_data(value));
            values.sort_unstable();
            values.dedup();
            values
        };
        let mut lookalikes = outside_data(relative.lookalikes);
        let certain = outside_data([pointers.as_slice(), &loaded].concat());
        lookalikes.retain(|value| certain.binary_search(value).is_err());
        let pointers = outside_data([pointers.as_slice(), &lookalikes].concat());
        let kept = outside_data([certain.as_slice(), &lookalikes].concat());
        if !object.is_relocatable() {
            let may_be_function =
                |at| !object.is_kernel_entry(at) && functions.may_be_entered_at(text, at);
            fate::allow_for_pointers(&mut traces, &walks, &kept, &certain, may_be_function);
        }

        let links = walk::links(object, text, functions, &findings.transfers);
        obstacles.extend(links.iter().filter_map(fate::misused_link));
        walks.extend(links);
        Self {
            traces,
            kept,
            pointers,
            lookalikes,
            has_relative_tables,
            slots,
            walks,
            obstacles,
        }
    }

    /// The kept values in a range.
    pub fn kept_within(&self, range: &Range<u64>) -> &[u64] {
        super::within(&self.kept, range, |&value| value)
    }

    /// The addresses that the program may hold of the counter of a trace, by the trace's position.
    pub fn values_of(&self, trace: usize) -> impl Iterator<Item = u64> {
        self.walks[trace].values()
    }

    /// Each jump or call that a formed address was seen to reach.
    pub(super) fn jumps(&self) -> impl Iterator<Item = &Jump> {
        self.walks.iter().flat_map(|walk| &walk.jumps)
    }

    /// Each load that a formed address was seen to reach.
    pub(super) fn loads(&self) -> impl Iterator<Item = &Load> {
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
