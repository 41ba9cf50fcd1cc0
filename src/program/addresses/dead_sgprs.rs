//! Finds out whether the SGPR that a jump went through is read again.
//!
//! A compiler may use one pair for all long branches of a function. To follow each value until it
//! is overwritten would take one pass over the function for each branch, so the walks share what
//! they learn here.

use foldhash::HashSet;

use crate::isa::{Operand, Value};
use crate::program::flow::Transfer;
use crate::program::text::Text;

/// Labels, each with an SGPR that no path from there reads before it is overwritten.
#[derive(Default)]
pub(super) struct DeadSgprs(HashSet<(u64, u8)>);

impl DeadSgprs {
    /// Whether some path from `start` may read an SGPR. Each instruction takes one of `steps`.
    pub fn is_read(&mut self, text: &Text, start: u64, sgpr: u8, steps: &mut i64) -> bool {
        let covers = |operand: &Operand| match operand.value {
            Value::Scalar(first) => (first..first + operand.dwords).contains(&sgpr),
            _ => false,
        };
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
