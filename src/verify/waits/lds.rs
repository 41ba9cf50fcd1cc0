//! Shows that an LDS wait whose count was raised leaves no more of the input's operations in flight
//! than it did before.

use super::super::moves::Origin;
use super::super::{Check, Versions};
use crate::isa::{Instruction, op};
use crate::layout::New;
use crate::program::{Analysis, EntryKind, Solution, counts_as_lds};

const LARGEST_COUNT: usize = 63;

/// A wait of the result whose count for LDS is above the input's.
pub struct Raised {
    pub address: u64,
    pub count: u32,
    pub old_count: u32,
}

/// Element n is the most LDS operations of the input that the last n operations of the result can
/// belong to.
type Coverage = [u8; LARGEST_COUNT + 1];

fn unknown() -> Coverage {
    std::array::from_fn(|count| count as u8)
}

/// Whether an operation stands for the same instruction of the input as the one before it.
fn is_later_part(versions: &Versions, address: u64) -> bool {
    let Some((moved, Origin::Span(span))) = versions.moves.origin(New(address)) else {
        return false;
    };
    let code = versions.new.text.of(address);
    let mut earlier = code.lds.within(moved.new_of(span).start.0..address);
    earlier.any(|at| code.fetch(at).is_some_and(|part| counts_as_lds(part.op())))
}

pub fn check(versions: &Versions, analysis: &Analysis, waits: &[Raised]) -> Check {
    let mut solution = None;
    for wait in waits {
        let (code, count) = (versions.new.text.of(wait.address), wait.count as usize);
        let running = match code.last_lds_operations(wait.address, count).as_deref() {
            // The oldest belongs to an operation of the input, whichever part of it it is.
            Some([later @ .., _oldest]) => {
                1 + later
                    .iter()
                    .filter(|&&at| !is_later_part(versions, at))
                    .count()
            }
            _ => solution
                .get_or_insert_with(|| solve(versions, analysis))
                .at(wait.address)[count]
                .into(),
        };
        if running > wait.old_count as usize {
            let flaw = format!(
                "on some path it leaves {running} LDS operations of the input in flight, and not {}",
                wait.old_count
            );
            return versions.at(New(wait.address), Err(flaw));
        }
    }
    Ok(())
}

fn solve(versions: &Versions, analysis: &Analysis) -> Solution<Coverage> {
    let seed = |entry| match entry {
        EntryKind::Unreachable => [0; _],
        EntryKind::Kernel | EntryKind::Callable => unknown(),
    };
    let join = |mut a: Coverage, b: Coverage| {
        a.iter_mut().zip(b).for_each(|(a, b)| *a = b.max(*a));
        a
    };
    let step = |window: Coverage, address, instruction: Option<&Instruction>| match instruction {
        Some(known) if counts_as_lds(known.op()) => {
            let is_new = !is_later_part(versions, address);
            let mut next: Coverage = [0; _];
            next[1] = 1;
            for (more, fewer) in next[2..].iter_mut().zip(&window[1..]) {
                *more = fewer + u8::from(is_new);
            }
            next
        }
        Some(known) if !matches!(known.op(), op::S_CALL_I64 | op::S_SWAP_PC_I64) => window,
        _ => unknown(),
    };
    analysis.solve_sparse(
        |code| [&code.lds, &code.special, &code.branches],
        seed,
        join,
        step,
    )
}
