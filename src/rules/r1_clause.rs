//! R1: a clause promises a run of like memory instructions, and a patch among them can break that
//! promise and fault. A clause is only a hint, so one that an edit falls in goes.
//!
//! ```text
//! s_clause 1                       ->   s_nop 0
//! ds_load_2addr_b32 v[0:1], v2          ds_load_b32 v0, v2
//! ds_load_b32 v3, v2 offset:64          ds_load_b32 v1, v2
//!                                       ds_load_b32 v3, v2 offset:64
//! ```
//!
//! A wave's first vector-memory instruction must be outside any clause. The entry prologue sees to
//! that. Where a kernel may stay without one, each clause that may hold that instruction goes too.

use super::{Edits, MissingPrologues, Pass, Rule, RuleResult, Site, waits};
use crate::isa::{Family, Instruction, field, op};
use crate::program::{Analysis, Code, Solution, falls_through, is_short_branch};

pub const RULE: Rule = Rule {
    passes: Pass::ALL,
    finish,
    works_on_final_code: true,
    binds: is_inside_clause,
    ..Rule::new("R1-clause", |op| op == op::S_CLAUSE, apply)
};

const LONGEST: usize = 64;

/// How many instructions a clause covers.
pub fn length(clause: &Instruction) -> usize {
    clause.get(field::SIMM16) as usize % LONGEST + 1
}

/// The instructions that the clause at an address covers.
pub fn members<'a>(
    code: &'a Code,
    address: u64,
    clause: &Instruction,
) -> impl Iterator<Item = (u64, Instruction)> + use<'a> {
    code.following(address + 4).take(length(clause))
}

fn apply(site: &mut Site) -> RuleResult {
    let may_lack_prologue = match site.states.prologues {
        MissingPrologues::None => false,
        MissingPrologues::InOtherObjects => site.analysis.owners().has_foreign_kernels,
        MissingPrologues::Anywhere => true,
    };
    match may_lack_prologue && may_hold_first_access(site) {
        true => site.replace(waits::s_nop()),
        false => site.keep(),
    }
    Ok(())
}

fn may_hold_first_access(site: &Site) -> bool {
    let is_first = site
        .states
        .before_first_access
        .get_or_init(|| solve(site.analysis));
    let mut members = members(site.text, site.address, &site.instruction);
    *is_first.at(site.address) && members.any(|(_, member)| member.op().is_vector_memory())
}

/// Whether some path reaches each instruction without a vector-memory instruction.
fn solve(analysis: &Analysis) -> Solution<bool> {
    analysis.solve(
        |_| true,
        |a, b| a || b,
        |is_first, _, instruction| {
            is_first && !instruction.is_some_and(|known| known.op().is_vector_memory())
        },
    )
}

fn finish(analysis: &Analysis, edits: &mut Edits, rule: u32) {
    let program = analysis.program;
    let functions = &program.units[analysis.unit].ranges;
    // Last first, since a clause that goes is an edit inside any clause around it.
    let mut next_edit = u64::MAX;
    for position in (0..edits.list().len()).rev() {
        let edit = edits.list()[position];
        let last = (edit.old_size == 4).then(|| edits.instructions(&edit).last());
        if let Some(clause) = last.flatten().filter(|last| last.op() == op::S_CLAUSE) {
            // Padding or a prologue can come between two functions.
            let own = functions.partition_point(|range| range.end <= edit.address);
            let limit = next_edit.min(functions[own].end);
            if !stays_whole(program.text.of(edit.address), edit.address, &clause, limit) {
                edits.replace_last(position, rule, waits::s_nop());
            }
        }
        if edits.list()[position].rules != 0 {
            next_edit = edit.address;
        }
    }
}

/// Whether a clause ends before `limit`, and holds nothing that the layout may change.
fn stays_whole(code: &Code, address: u64, clause: &Instruction, limit: u64) -> bool {
    let is_copied = |address: u64, member: &Instruction| match member.op() {
        // The prologue that faults is such a pair, and is repaired.
        op::GLOBAL_PREFETCH_B8 => {
            let next = code.following(address).nth(1);
            next.is_none_or(|(_, next)| next.op() != op::V_NOP)
        }
        op if !falls_through(op) || is_short_branch(op) => false,
        op => !matches!(
            op.family(),
            Family::Sop1 | Family::Sop2 | Family::Sopc | Family::Sopk
        ),
    };
    let copied = members(code, address, clause)
        .take_while(|(address, member)| *address < limit && is_copied(*address, member));
    copied.count() == length(clause)
}

fn is_inside_clause(code: &Code, address: u64) -> bool {
    let earlier = std::iter::successors(code.before(address), |&(at, _)| code.before(at));
    let mut earlier = earlier.take(LONGEST).enumerate();
    earlier
        .any(|(between, (_, earlier))| earlier.op() == op::S_CLAUSE && between < length(&earlier))
}
