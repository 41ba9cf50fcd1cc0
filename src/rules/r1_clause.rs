//! R1: a clause promises a run of like memory instructions, and patching one of them can break that
//! promise and fault. A clause is only a hint, so all of them go.
//!
//! ```text
//! s_clause 1        ->   s_nop 0
//! ```

use super::{Outcome, Rule, Site, waits};
use crate::isa::{Instruction, field, op};
use crate::program::Code;

pub const RULE: Rule = Rule {
    binds: is_inside_clause,
    ..Rule::new("R1-clause", |op| op == op::S_CLAUSE, apply)
};

const LONGEST: usize = 64;

fn apply(site: &mut Site) -> Outcome {
    site.replace(waits::s_nop());
    Ok(())
}

/// How many instructions a clause covers.
pub fn length(clause: &Instruction) -> usize {
    clause.get(field::SIMM16) as usize % LONGEST + 1
}

fn is_inside_clause(code: &Code, address: u64) -> bool {
    let earlier = std::iter::successors(code.before(address), |&(at, _)| code.before(at));
    (earlier.take(LONGEST).enumerate())
        .any(|(between, (_, earlier))| earlier.op() == op::S_CLAUSE && between < length(&earlier))
}
