//! Follows each `s_get_pc_i64` to the addresses that it yields.
//!
//! Linking leaves no relocation for these, so moving either end would break them silently. The
//! program counter is followed along every path until it is overwritten. Adding a constant to it
//! forms a *reference*, which can be corrected where it is formed. A reference is followed only
//! along the straight path, to see whether it is adjusted further and what uses it. Past a branch
//! it is only watched for loads, which show that it points to a table among the code.

mod path;
mod step;

use std::ops::Range;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use foldhash::HashMap;
use rayon::prelude::*;

use super::Obstacle;
use super::text::Text;
use crate::elf::Object;
use path::Tracer;

/// Instructions that all traces together may visit, per dword of code and in any case.
const STEPS_PER_DWORD: i64 = 64;
const STEPS_AT_LEAST: i64 = 1 << 20;
/// How far in front of the `s_get_pc_i64` a constant may be set.
const LOOK_BACK: usize = 64;

/// What becomes of one `s_get_pc_i64`.
#[derive(Debug, Clone)]
pub struct Trace {
    pub get_pc: u64,
    /// In the order in which they are found.
    pub references: Vec<Reference>,
    /// Instructions that must stay together for it to be recognised again.
    pub idiom: Range<u64>,
    /// The furthest address outside data at which a prefetch through it starts.
    pub prefetch: Option<u64>,
    /// The additions and jumps that its references account for.
    pub(super) followed: Vec<u64>,
    /// Why it cannot be corrected.
    pub obstacle: Option<Obstacle>,
    /// Whether the counter was still held at a jump whose target was not known.
    is_cut_short: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Reference {
    pub target: u64,
    pub form: Form,
    pub usage: Usage,
    /// The addition that forms it.
    formed_at: u64,
    is_after_branch: bool,
    is_after_label: bool,
}

/// Where a correction can go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// Into the constant of this `s_add_nc_u64`.
    Wide(u64),
    /// Into the constants of this `s_add_co_u32` and this `s_add_co_ci_u32`.
    Halves(u64, u64),
    /// Into a new addition behind the `s_get_pc_i64`.
    Behind,
}

/// The most telling use of a reference that was seen; later ones tell more.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    Unseen,
    Prefetch,
    Other,
    /// Something is added to it that is known only at run time.
    Indexed,
    Load,
    /// By this `s_set_pc_i64` or `s_swap_pc_i64`, if no other value can reach it.
    Transfer(Option<u64>),
}

impl Trace {
    /// The value that the `s_get_pc_i64` writes.
    pub fn counter(&self) -> u64 {
        self.get_pc + 4
    }
}

impl Reference {
    /// Whether it follows its target. A prefetch that overshoots the code keeps its distance.
    pub fn is_pinned(&self, object: &Object) -> bool {
        self.usage != Usage::Prefetch || object.section_at(self.target).is_some()
    }
}

/// The jumps and calls that have one known target, by their address.
fn resolved(text: &Text, traces: &[Trace]) -> HashMap<u64, u64> {
    let references = traces.iter().flat_map(|trace| &trace.references);
    let resolved = references.filter_map(|reference| match reference.usage {
        Usage::Transfer(site) if text.is_start(reference.target) => Some((site?, reference.target)),
        _ => None,
    });
    resolved.collect()
}

/// Traces each of `sites`, and returns the traces with the transfers that they resolve.
pub(super) fn trace_all(
    object: &Object,
    text: &Text,
    sites: &[u64],
) -> (Vec<Trace>, HashMap<u64, u64>) {
    let bytes = (text.sections.iter()).map(|code| code.addresses.end - code.addresses.start);
    let budget = AtomicI64::new(bytes.sum::<u64>() as i64 / 4 * STEPS_PER_DWORD + STEPS_AT_LEAST);
    let trace = |get_pc: u64, jumps: &HashMap<u64, u64>| {
        let from = |start| Tracer::new(object, text, jumps, &budget, get_pc).run(start);
        let trace = from(get_pc);
        let earlier = || text.of(get_pc).straight_before(get_pc).take(LOOK_BACK);
        match trace.obstacle.and_then(|_| earlier().last()) {
            Some((start, _)) => from(start),
            None => trace,
        }
    };
    let none = HashMap::default();
    let mut traces: Vec<Trace> = sites.par_iter().map(|&at| trace(at, &none)).collect();
    // A counter that is parked across a computed jump can be followed once that is resolved.
    let jumps = resolved(text, &traces);
    (traces.par_iter_mut().filter(|old| old.is_cut_short))
        .for_each(|old| *old = trace(old.get_pc, &jumps));
    if budget.load(Relaxed) < 0 {
        // Which traces were finished depends on timing, so none counts.
        for trace in &mut traces {
            trace.references.clear();
            trace.obstacle = Some(Obstacle {
                address: trace.get_pc,
                reason: "program counters stay in registers along too many paths to follow",
            });
        }
    }
    let jumps = resolved(text, &traces);
    (traces, jumps)
}
