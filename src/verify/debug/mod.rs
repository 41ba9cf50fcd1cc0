//! Checks that debug and unwind data describe the corresponding code.
//!
//! Both versions are read with `gimli`, which the repair does not use to find addresses, as lists
//! of [`Fact`]s. Where `gimli` stops at a vendor extension, it must stop in both.

mod facts;
mod sections;

use super::moves::{Moves, Side};
use super::{Check, Pair, ensure};
use facts::{Fact, Facts};
use sections::Sections;

pub fn check(pair: &Pair) -> Check {
    if !pair.moves.moves_code {
        return Ok(());
    }
    let old = Sections::read(&pair.old_file, pair.old.object)?;
    let new = Sections::read(&pair.new_file, pair.new.object)?;
    // Made-up addresses can lie further apart than an unwind table's pointers reach.
    let is_near = !pair.new_file.is_relocatable() || pair.new.object.image_end() < 1 << 31;
    let mut new_parts = facts::parts(&new, is_near);
    for (name, before) in facts::parts(&old, is_near) {
        let after = new_parts.next().filter(|part| part.0 == name);
        let (_, after) = after.ok_or_else(|| format!("a part of {name} is gone"))?;
        compare(pair, &before, &after).map_err(|flaw| format!("{name}: {flaw}"))?;
    }
    Ok(())
}

fn compare(pair: &Pair, old: &Facts, new: &Facts) -> Check {
    let is_code = |address| pair.moves.holding(address).is_some();
    // The lists of a function that the linker discarded count from 0, and may reach into code.
    let has_discarded = old.functions.iter().any(|&start| !is_code(start));
    let mut rest = new.list.iter().peekable();
    for before in &old.list {
        let is_match = |after: &&Fact| {
            let may_stay = has_discarded || !is_code(before.start);
            before.label == after.label
                && ((may_stay && (before == *after || pair.old_file.is_relocatable()))
                    || follows(&pair.moves, before, after))
        };
        // A range of nothing but padding can become empty, and is then not listed.
        let vanishes = || {
            let end = pair.moves.place(before.end, Side::End);
            before.start < before.end && end <= pair.moves.place(before.start, Side::Start)
        };
        ensure!(
            rest.next_if(is_match).is_some() || vanishes(),
            "what it said of {:#x} to {:#x} did not follow the code",
            pair.old.object.shown(before.start),
            pair.old.object.shown(before.end)
        );
    }
    ensure!(rest.next().is_none(), "it says more than it did");
    Ok(())
}

/// Whether both addresses stand for the old ones, on either side of any new padding.
fn follows(moves: &Moves, old: &Fact, new: &Fact) -> bool {
    let Some(home) = (moves.holding(old.start)).or(moves.holding(old.start.wrapping_sub(1))) else {
        return false;
    };
    let stands_for = |old: u64, new: u64| {
        let mut places = [(old, Side::Start), (old.wrapping_sub(1), Side::End)].into_iter();
        places.any(|(inside, side)| {
            moves
                .holding(inside)
                .is_some_and(|s| s.place(old, side) == new)
        }) || (old > home.old.end && new == moves.place_in(home.section, old, Side::End))
    };
    stands_for(old.start, new.start)
        && (stands_for(old.end, new.end) || (old.end <= old.start && new.end == new.start))
}
