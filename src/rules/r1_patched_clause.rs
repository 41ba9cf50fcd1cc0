//! R1, for the requests that keep clauses: one goes only if a patch falls inside it.

use super::{Edits, Pass, Rule, r1_clause, waits};
use crate::isa::op;
use crate::program::Analysis;

pub const RULE: Rule = Rule {
    passes: &[Pass::StrictB0, Pass::BothSteppings],
    finish,
    ..Rule::new(
        r1_clause::RULE.name,
        |op| op == op::S_CLAUSE,
        |site| {
            site.keep();
            Ok(())
        },
    )
};

fn finish(analysis: &Analysis, edits: &mut Edits, rule: u32) {
    // Last first, since a clause that goes is a patch inside any clause around it.
    let mut next_patch = None;
    for position in (0..edits.list().len()).rev() {
        let edit = edits.list()[position];
        let mut following = analysis
            .program
            .text
            .of(edit.address)
            .following(edit.address);
        let clause = following.next().filter(|(_, i)| i.op() == op::S_CLAUSE);
        let covers_patch = clause.zip(next_patch).is_some_and(|((_, clause), patch)| {
            let mut members = following.take(r1_clause::length(&clause));
            members.any(|(address, _)| address == patch)
        });
        if covers_patch {
            edits.replace(position, rule, &[waits::s_nop()]);
        }
        if covers_patch || edit.rules != 0 {
            next_patch = Some(edit.address);
        }
    }
}
