//! What a wait instruction waits for.

use super::super::{Check, ensure};
use crate::isa::{Field, Instruction, op};

#[derive(Clone, Copy, PartialEq)]
pub enum Counter {
    Loads,
    Stores,
    Lds,
    ScalarLoads,
    /// Memory instructions that may be replayed.
    Replays,
    Asynchronous,
    Tensors,
    /// VA_VDST: vector instructions that have yet to write their results.
    VectorResults,
    /// VM_VSRC: memory instructions that have yet to read their VGPRs.
    MemorySources,
}

const COUNTERS: usize = Counter::MemorySources as usize + 1;

/// The count that waits for nothing.
pub const NO_WAIT: u32 = u32::MAX;

/// For each counter, how many operations may still be in flight after a wait.
#[derive(Clone, Copy)]
pub struct Counts {
    wait: Instruction,
    counts: [u32; COUNTERS],
}

const LOW_COUNT: Field = Field::bits(5, 0);

impl Counts {
    #[inline]
    pub fn of(wait: &Instruction) -> Option<Self> {
        use Counter::*;
        const HIGH_COUNT: Field = Field::bits(13, 8);
        const VA_VDST: Field = Field::bits(15, 12);
        const VM_VSRC: Field = Field::bits(4, 2);
        let fields: &[_] = match wait.op() {
            op::S_WAIT_LOADCNT => &[(Loads, LOW_COUNT)],
            op::S_WAIT_STORECNT => &[(Stores, LOW_COUNT)],
            op::S_WAIT_DSCNT => &[(Lds, LOW_COUNT)],
            op::S_WAIT_KMCNT => &[(ScalarLoads, LOW_COUNT)],
            op::S_WAIT_XCNT => &[(Replays, LOW_COUNT)],
            op::S_WAIT_ASYNCCNT => &[(Asynchronous, LOW_COUNT)],
            op::S_WAIT_TENSORCNT => &[(Tensors, LOW_COUNT)],
            op::S_WAIT_LOADCNT_DSCNT => &[(Loads, HIGH_COUNT), (Lds, LOW_COUNT)],
            op::S_WAIT_STORECNT_DSCNT => &[(Stores, HIGH_COUNT), (Lds, LOW_COUNT)],
            op::S_WAIT_ALU => &[(VectorResults, VA_VDST), (MemorySources, VM_VSRC)],
            op::S_WAIT_IDLE => &[],
            _ => return None,
        };
        let mut counts = [NO_WAIT; COUNTERS];
        for &(counter, field) in fields {
            counts[counter as usize] = wait.get(field);
        }
        Some(Self {
            wait: *wait,
            counts,
        })
    }

    pub fn get(&self, counter: Counter) -> u32 {
        self.counts[counter as usize]
    }

    pub fn drains(&self, counter: Counter) -> bool {
        self.get(counter) == 0
    }

    /// Finds this wait of the input in the code that replaces it. Only its LDS count may have
    /// changed. If that count rose, returns the new wait and its address.
    pub fn raised_in(
        &self,
        patch: impl Iterator<Item = (u64, Instruction)>,
    ) -> Check<Option<(u64, u32)>> {
        let old = self.get(Counter::Lds);
        let restored = |wait: Instruction| match old {
            NO_WAIT => wait,
            _ => wait.with(LOW_COUNT, old),
        };
        let kept = patch
            .filter(|&(_, wait)| restored(wait) == self.wait)
            .last();
        ensure!(kept.is_some(), "a wait of the input is missing");
        let counts = kept.map(|(address, wait)| (address, wait.get(LOW_COUNT)));
        Ok(counts.filter(|&(_, new)| new > old))
    }
}
