//! Checks that no wave makes its first vector-memory access inside a clause.
//!
//! A prologue is such an access, so this matters only to a request that adds none. The search
//! starts wherever a wave can come into the object, and each path ends at its first access.

use foldhash::HashSet;

use super::waits::member_count;
use super::{Check, Versions};
use crate::isa::{Instruction, op};
use crate::layout::{New, Old};
use crate::program::Analysis;

/// `kept` holds the addresses through which kernels of other objects may call.
pub fn check(versions: &Versions, kept: &[Old]) -> Check {
    let program = versions.new;
    let bodies = kept.iter().filter_map(|&kept| versions.moves.landing(kept));
    let callbacks = bodies.map(|body| body.0).filter(|&body| {
        program.text.is_start(body)
            && Analysis::new(program, program.unit_at(body))
                .owners()
                .has_foreign_kernels
    });
    let kernels = program.object.kernels.iter().map(|kernel| kernel.entry);
    let mut pending: Vec<u64> = kernels.chain(callbacks).collect();
    let mut visited = HashSet::default();
    while let Some(start) = pending.pop() {
        if program.text.is_start(start) && visited.insert(start) {
            follow(versions, start, &mut pending)?;
        }
    }
    Ok(())
}

/// Follows the code up to its first access or the next label, and notes where else it leads.
fn follow(versions: &Versions, start: u64, pending: &mut Vec<u64>) -> Check {
    let code = versions.new.text.of(start);
    let is_access = |(_, instruction): &(u64, Instruction)| instruction.op().is_vector_memory();
    for (address, instruction) in code.following(start).take_while(|next| !is_access(next)) {
        if address != start && code.labels.has(address) {
            pending.push(address);
            break;
        }
        if instruction.op() == op::S_CLAUSE {
            let mut members = code.following(address + 4).take(member_count(&instruction));
            if members.any(|member| is_access(&member)) {
                let flaw = "a wave's first vector-memory instruction can lie in this clause";
                return versions.at(New(address), Err(flaw.into()));
            }
        }
        let flow = versions.new.flow(address, &instruction);
        pending.extend(flow.transfer.target());
        if !flow.falls_through {
            break;
        }
    }
    Ok(())
}
