//! Checks that branches, computed addresses and prefetches lead to the corresponding places.

use std::ops::Range;

use foldhash::HashSet;
use rayon::prelude::*;

use super::moves::{Side, Stretch};
use super::{Check, Pair, ensure, first_flaw};
use crate::isa::{Instruction, op};
use crate::layout::SpanKind;
use crate::program::{
    Analysis, Code, PREFETCH_OVERSHOOT_LIMIT, PREFETCH_REACH, Trace, Transfer, Usage,
    has_short_distance, short_target,
};

/// The target of the word at an address, if that is an `s_branch`.
pub fn plain_branch_target(code: &Code, address: u64) -> Option<u64> {
    let word = code.word(address);
    (Instruction::from_words(&[word])?.op() == op::S_BRANCH).then(|| short_target(address, word))
}

/// The new branches that stand for no old one.
pub struct Hops {
    /// The slots of each island, sorted.
    islands: Vec<Range<u64>>,
    /// Where code now is that was not meant: by pointers that led outside all code, and by copies
    /// of branches that led nowhere, none of which runs.
    stray_targets: HashSet<u64>,
}

impl Hops {
    pub fn new(pair: &Pair) -> Self {
        let islands = pair.moves.sections.iter().flat_map(|section| {
            let islands = (section.spans.iter()).filter(|span| span.kind == SpanKind::Island);
            islands.map(|span| {
                section.new_of(span) + 4..section.new_of(span) + u64::from(span.new_size)
            })
        });
        let mut hops: Vec<_> = islands.collect();
        hops.sort_by_key(|island| island.start);
        let strays = pair.old.obstacles.iter().filter_map(|obstacle| {
            let branch = pair
                .old
                .text
                .fetch(obstacle.address)
                .filter(|i| has_short_distance(i.op()))?;
            let address = pair.moves.place(obstacle.address + 1, Side::End) - 1;
            Some(short_target(address, branch.words()[0]))
        });
        let object = pair.old.object;
        let formed = pair.old.traces.iter().flat_map(|trace| &trace.references);
        let stored = object
            .relocations()
            .filter_map(|(table, entry)| object.target_of(table, entry));
        let offsets = (formed.map(|reference| reference.target).chain(stored)).filter(|&target| {
            !object.is_relocatable()
                && pair.old.text.at(target).is_none()
                && pair.new.text.is_start(target)
        });
        Self {
            islands: hops,
            stray_targets: strays.chain(offsets).collect(),
        }
    }

    pub fn is_stray_target(&self, address: u64) -> bool {
        self.stray_targets.contains(&address)
    }

    /// Whether a branch to `address` ends up at `goal`. A chain passes each island at most once.
    fn lead(&self, pair: &Pair, address: u64, goal: u64) -> bool {
        let next = |&address: &u64| {
            let island = self
                .islands
                .get(self.islands.partition_point(|island| island.end <= address))?;
            island.contains(&address).then_some(())?;
            plain_branch_target(pair.new.text.of(address), address)
        };
        let mut chain = std::iter::successors(Some(address), next).take(self.islands.len() + 1);
        chain.any(|address| address == goal)
    }
}

pub fn check(pair: &Pair, hops: &Hops) -> Check {
    let at = |address, check: Check| {
        check.map_err(|flaw| format!("{}: {flaw}", pair.old.describe(address)))
    };
    for &(site, target) in &pair.old.long_jumps {
        at(site, check_long_jump(pair, hops, site, target))?;
    }
    if !pair.moves.moves_code {
        return Ok(());
    }
    ensure!(pair.old.is_decoded, "code moved that was not decoded");
    let traces = pair.old.traces.par_iter();
    first_flaw(traces.map(|trace| at(trace.get_pc, check_trace(pair, trace))))?;
    for &address in &pair.old.prefetches {
        at(address, check_prefetch(pair, address))?;
    }
    check_obstacles(pair)?;
    check_prefetch_ends(pair)
}

pub fn check_branches(pair: &Pair, hops: &Hops, part: &Stretch) -> Check {
    let range = &part.old;
    let old = pair.old.text.of(range.start);
    let new = pair
        .new
        .text
        .of(pair.new.object.sections[part.section].address);
    let (mut place_site, mut place_target) = (part.cursor(), part.cursor());
    for site in old.branches.within(range.clone()) {
        let target = short_target(site, old.word(site));
        let goal = match range.contains(&target) {
            true => place_target(target, Side::Landing),
            false => pair.moves.place(target, Side::Landing),
        };
        let address = place_site(site + 4, Side::End) - 4;
        let destination = short_target(address, new.word(address));
        ensure!(
            old.word(site) >> 16 == new.word(address) >> 16
                && (destination == goal || hops.lead(pair, destination, goal)),
            "{}: the branch does not lead where it did",
            pair.old.describe(site)
        );
    }
    // A branch that the linker will aim has its target in a relocation.
    for site in pair.old.transfers_in(range).iter().map(|site| site.address) {
        if let Some(target) = pair.old.text.linked_target(site) {
            let address = part.place(site + 4, Side::End) - 4;
            let goal = pair.moves.place(target, Side::Landing);
            let is_true =
                !pair.new.is_decoded || pair.new.text.linked_target(address) == Some(goal);
            ensure!(
                is_true,
                "{}: its relocation does not lead where it did",
                pair.old.describe(site)
            );
        }
    }
    Ok(())
}

fn check_long_jump(pair: &Pair, hops: &Hops, site: u64, target: u64) -> Check {
    let size = pair
        .old
        .text
        .fetch(site)
        .map_or(4, |jump| jump.size() as u64);
    let section = pair.moves.holding(site).ok_or("a section has no spans")?;
    let end = section.place(site + size, Side::End);
    let last = pair.new.text.of(end - 4).before(end);
    let transfer = last.map(|(address, last)| pair.new.flow(address, &last).transfer);
    let goal = pair.moves.place(target, Side::Landing);
    ensure!(
        !pair.new.is_decoded
            || matches!(transfer, Some(Transfer::Jump(to)) if hops.lead(pair, to, goal)),
        "the jump does not lead where it did"
    );
    Ok(())
}

fn check_trace(pair: &Pair, old: &Trace) -> Check {
    if old.obstacle.is_some() {
        return Ok(());
    }
    let section = pair
        .moves
        .holding(old.get_pc)
        .ok_or("a section has no spans")?;
    let get_pc = section.place(old.get_pc + 1, Side::End) - 1;
    let traces = &pair.new.traces;
    let new = (traces
        .binary_search_by_key(&get_pc, |trace| trace.get_pc)
        .ok())
    .map(|position| &traces[position])
    .filter(|new| new.obstacle.is_none() && new.references.len() == old.references.len())
    .ok_or("its value is no longer used as it was")?;
    for (before, after) in old.references.iter().zip(&new.references) {
        let goal = match before.usage {
            _ if !before.is_pinned(pair.old.object) => {
                before.target.wrapping_sub(old.get_pc).wrapping_add(get_pc)
            }
            Usage::Transfer(_) => pair.moves.place(before.target, Side::Landing),
            _ => pair.place_of_pointer(before.target),
        };
        ensure!(
            after.target == goal,
            "the address that it forms is not the one it formed"
        );
    }
    Ok(())
}

fn check_prefetch(pair: &Pair, old: u64) -> Check {
    const REACH: u64 = 1 << 23;
    let address = pair.moves.place(old + 1, Side::End) - 1;
    let goal = match pair.old.prefetch_target(old) {
        (target, true) => pair.place_of_pointer(target),
        (target, false) => target.wrapping_sub(old).wrapping_add(address),
    };
    let next = address + 8;
    let reaches = goal.wrapping_sub(next).wrapping_add(REACH) < 2 * REACH;
    let is_true = pair.new.prefetch_target(address).0 == if reaches { goal } else { next };
    ensure!(is_true, "it does not prefetch what it did");
    Ok(())
}

fn check_obstacles(pair: &Pair) -> Check {
    let addresses = pair.old.obstacles.iter().map(|obstacle| obstacle.address);
    match Analysis::first_reachable(pair.old, addresses) {
        Some(position) => {
            let site = pair.old.describe(pair.old.obstacles[position].address);
            Err(format!("{site}: code moved although this cannot follow it"))
        }
        None => Ok(()),
    }
}

fn check_prefetch_ends(pair: &Pair) -> Check {
    let (new, object) = (pair.new, pair.new.object);
    let relative = new.prefetches.iter().filter_map(|&address| {
        let (target, is_in_section) = new.prefetch_target(address);
        (!is_in_section || new.text.at(target).is_some()).then_some((address, target))
    });
    let computed = (new.traces.iter()).filter_map(|trace| Some((trace.get_pc, trace.prefetch?)));
    let code_end = new
        .text
        .sections
        .last()
        .map_or(0, |code| code.addresses.end);
    let image_end = object.image_end();
    for (address, start) in relative.chain(computed) {
        ensure!(
            object.is_relocatable()
                || start > code_end + PREFETCH_OVERSHOOT_LIMIT
                || start + PREFETCH_REACH <= image_end,
            "{}: a prefetch ends outside the image",
            new.describe(address)
        );
    }
    Ok(())
}
