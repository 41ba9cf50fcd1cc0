//! Collects the kept addresses: those that the program holds as values.

use super::relative::RelativePointers;
use super::walk::Walk;
use super::{Fate, TableSlots, Trace, stored};
use crate::elf::Object;

/// Each list is sorted, and leaves out the addresses in data, which never moves.
pub(super) struct Held {
    /// All of them.
    pub kept: Vec<u64>,
    /// Those that may be used for more than a load.
    pub pointers: Vec<u64>,
    /// Those that the program is known to hold.
    pub certain: Vec<u64>,
    /// The others, which come only from numbers that look like entries of a relative table.
    pub lookalikes: Vec<u64>,
}

impl Held {
    /// `walks` has the walk of each trace.
    pub fn new(
        object: &Object,
        relative: RelativePointers,
        slots: &TableSlots,
        traces: &[Trace],
        walks: &[Walk],
    ) -> Self {
        let mut pointers = stored::pointers(object);
        pointers.extend(relative.likely);
        pointers.extend(slots.0.iter().map(|slot| slot.entry));
        let mut loaded = Vec::new();
        for (trace, walk) in traces.iter().zip(walks) {
            if trace.references.iter().any(|r| r.fate == Fate::Kept) {
                match walk.loads.is_empty() {
                    true => pointers.extend(walk.values()),
                    false => loaded.extend(walk.values()),
                }
            }
        }
        let [pointers, loaded, mut lookalikes] =
            [pointers, loaded, relative.lookalikes].map(|mut addresses| {
                addresses.retain(|&address| !object.is_data(address));
                addresses.sort_unstable();
                addresses.dedup();
                addresses
            });
        let certain = union(&pointers, &loaded);
        lookalikes.retain(|address| certain.binary_search(address).is_err());
        Self {
            kept: union(&certain, &lookalikes),
            pointers: union(&pointers, &lookalikes),
            certain,
            lookalikes,
        }
    }
}

fn union(first: &[u64], second: &[u64]) -> Vec<u64> {
    let mut all = [first, second].concat();
    // This sort merges runs that are sorted already.
    all.sort();
    all.dedup();
    all
}
