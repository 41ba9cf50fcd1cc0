//! The record of a walk: what became of one PC value on all paths.

use std::ops::Range;

use super::Addition;

/// The position in [`Walk::sums`] of the PC value itself.
pub(super) const PC: usize = 0;

/// What was seen of the value of one `s_get_pc_i64`, or of one return address.
#[derive(Default)]
pub struct Walk {
    /// The instruction that yields the value.
    pub origin: u64,
    /// The instructions that compute the address, and its uses nearby.
    pub idiom: Range<u64>,
    /// The PC value, and then each address that an addition makes of it.
    pub(super) sums: Vec<Sum>,
    pub jumps: Vec<ComputedJump>,
    pub loads: Vec<ComputedLoad>,
    /// The furthest address at which a prefetch starts.
    pub prefetch: Option<u64>,
    /// Each addition with its result, if that is known.
    pub additions: Vec<(u64, Option<u64>)>,
    /// The targets of the branches whose outcome is known, because they compare constants.
    pub decided: Vec<u64>,
    /// The jumps at the end of the arms that those branches never take.
    pub dead_jumps: Vec<u64>,
    pub(super) is_out_of_steps: bool,
    /// Whether the value was still held at a jump whose target was not known.
    pub(super) is_cut_short: bool,
}

/// The PC value, or an address that is computed from it.
#[derive(Default)]
pub(super) struct Sum {
    /// The address when it is first used.
    pub target: u64,
    pub is_used: bool,
    /// The instruction that first adds to the PC value.
    pub formed_at: u64,
    pub addition: Option<Addition>,
    /// Whether no other path leads to its addition.
    pub is_exclusive: bool,
    /// Whether that addition also overwrites the only copy of the PC value, before any branch.
    pub replaces_pc: bool,
    pub is_prefetched: bool,
    /// The values that it had when it was stored, spilled, loaded through or otherwise lost from
    /// sight.
    pub escapes: Vec<u64>,
    /// The values that it had when it was still in a register at a call or return.
    pub left: Vec<u64>,
}

/// A jump or call to a computed address.
#[derive(Clone, Copy)]
pub struct ComputedJump {
    pub site: u64,
    pub target: u64,
    pub(super) sum: usize,
    /// Whether an offset is added to the target at run time.
    pub is_indexed: bool,
    /// Whether no other path leads here from the origin.
    pub is_exclusive: bool,
    /// Whether it is a call, or a jump to another function.
    pub leaves_function: bool,
}

/// A load from a computed address.
#[derive(Clone, Copy)]
pub struct ComputedLoad {
    pub site: u64,
    pub address: u64,
    /// Whether an offset is added to the address at run time.
    pub is_indexed: bool,
}

impl Walk {
    /// The addresses that the program may hold, if the value is kept.
    pub(super) fn values(&self) -> impl Iterator<Item = u64> {
        let held = self.sums.iter().flat_map(|sum| [&sum.escapes, &sum.left]);
        held.flatten()
            .copied()
            .chain(self.jumps.iter().map(|jump| jump.target))
            .chain(self.loads.iter().map(|load| load.address))
    }
}
