//! Whether the register that a jump went through is read again.
//!
//! A compiler may set one pair aside for all long branches of a function. Following each one's
//! value until it is overwritten would pass over the function once for each, so they share this.

use foldhash::HashSet;

use crate::isa::{Operand, Value};
use crate::program::flow::Transfer;
use crate::program::text::Text;

/// The labels from which an SGPR is known to be overwritten or left behind, and never read.
#[derive(Default)]
pub(super) struct Leftovers(HashSet<(u64, u8)>);

impl Leftovers {
    /// Whether some path from `start` may read an SGPR. Each instruction takes one of `steps`.
    pub fn is_read(&mut self, text: &Text, start: u64, sgpr: u8, steps: &mut i64) -> bool {
        let covers = |operand: &Operand| matches!(operand.value, Value::Scalar(first) if (first..first + operand.dwords).contains(&sgpr));
        let mut visited = HashSet::default();
        let mut pending = vec![start];
        while let Some(mut address) = pending.pop() {
            while let Some(code) = text.at(address).filter(|code| code.starts.has(address)) {
                let place = (address, sgpr);
                if code.labels.has(address) && (self.0.contains(&place) || !visited.insert(place)) {
                    break;
                }
                *steps -= 1;
                let instruction = code.fetch(address).filter(|i| !i.indexes_registers());
                let Some(instruction) = instruction.filter(|_| *steps >= 0) else {
                    return true;
                };
                let operands = instruction.operands();
                if operands.iter().any(|o| o.reads && covers(o)) {
                    return true;
                }
                if operands.iter().any(|o| o.writes && !o.partial && covers(o)) {
                    break;
                }
                let flow = text.flow(address, &instruction);
                if let Transfer::Jump(target) = flow.transfer {
                    pending.push(target);
                }
                if !flow.falls_through {
                    break;
                }
                address += instruction.size() as u64;
            }
        }
        self.0.extend(visited);
        false
    }
}
