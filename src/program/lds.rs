//! Finds the LDS operations in front of an address, where no data flow is needed for that.

use super::marks::Marks;
use super::{Code, falls_through};
use crate::isa::{Family, Op, op};

/// Limits on the search, which keep it short however the code looks.
const MOST_BYTES: u64 = 4 << 10;
const MOST_INSTRUCTIONS: usize = 256;

/// Whether the counter for LDS counts an opcode.
pub fn counts_as_lds(op: Op) -> bool {
    matches!(op.family(), Family::Vds | Family::Vflat)
}

impl Code<'_> {
    /// The last `count` LDS operations before an address, latest first, if they are the same on
    /// all paths and lie close. That is so for most waits.
    pub fn last_lds_operations(&self, address: u64, count: usize) -> Option<Vec<u64>> {
        let start = address.saturating_sub(MOST_BYTES).max(self.addresses.start);
        let marks = [&self.lds, &self.labels, &self.special, &self.branches];
        let mut found = Vec::with_capacity(count);
        for at in Marks::any_backwards(marks, start..address + 4).take(MOST_INSTRUCTIONS) {
            match self.fetch(at)?.op() {
                op::S_CALL_I64 | op::S_SWAP_PC_I64 => return None,
                op if !falls_through(op) => return None,
                op => found.extend((at < address && counts_as_lds(op)).then_some(at)),
            }
            if found.len() == count {
                return Some(found);
            }
            if self.labels.has(at) {
                return None;
            }
        }
        None
    }
}
