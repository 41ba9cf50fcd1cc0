//! Checks that no wave makes its first vector-memory access inside a clause.
//!
//! A prologue is such an access, so this matters only to a request that adds none. The search
//! starts wherever a wave can come into the object, and each path ends at its first access.

use foldhash::HashSet;

use super::waits::member_count;
use super::{Check, Versions};
use crate::isa::op;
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
    while let Some(address) = pending.pop() {
        let Some(instruction) = program.text.fetch(address) else {
            continue;
        };
        let code = program.text.of(address);
        let is_revisited = code.labels.has(address) && !visited.insert(address);
        if is_revisited || instruction.op().is_vector_memory() {
            continue;
        }
        let next = address + instruction.size() as u64;
        if instruction.op() == op::S_CLAUSE {
            let mut members = code.following(next).take(member_count(&instruction));
            if members.any(|(_, member)| member.op().is_vector_memory()) {
                let flaw = "a wave's first vector-memory instruction can lie in this clause";
                return versions.at(New(address), Err(flaw.into()));
            }
        }
        let flow = program.flow(address, &instruction);
        pending.extend(flow.transfer.target());
        pending.extend(flow.falls_through.then_some(next));
    }
    Ok(())
}
