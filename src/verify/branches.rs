//! Checks that branches, long jumps and prefetches lead to the corresponding places.

use std::ops::Range;

use super::moves::{CheckedMap, Origin};
use super::{Check, Versions, ensure};
use crate::isa::{Instruction, op};
use crate::layout::{New, Old, SpanKind};
use crate::program::{
    Analysis, Code, FETCH_AHEAD, PREFETCH_OVERSHOOT_LIMIT, PREFETCH_REACH, Transfer,
    branch_target_of, is_fill, long_target, prefetch_target,
};

/// The target of the word at an address, if that is an `s_branch`.
pub fn plain_branch_target(code: &Code, address: New) -> Option<New> {
    branch_target(address, code.word(address.0))
}

fn branch_target(address: New, word: u32) -> Option<New> {
    let is_branch = Instruction::from_words(&[word])?.op() == op::S_BRANCH;
    is_branch.then(|| New(branch_target_of(address.0, word)))
}

/// The slots of each island, sorted.
pub struct Islands(Vec<Range<New>>);

impl Islands {
    pub fn new(versions: &Versions) -> Self {
        Self::of(&versions.moves)
    }

    pub fn of(moves: &CheckedMap) -> Self {
        let islands = moves.sections.iter().flat_map(|section| {
            let islands = section
                .spans
                .iter()
                .filter(|span| span.kind == SpanKind::Island);
            islands.map(|span| section.new_of(span).start + 4..section.new_of(span).end)
        });
        let mut islands: Vec<_> = islands.collect();
        islands.sort_by_key(|island| island.start);
        Self(islands)
    }

    /// Whether a branch to `address` ends up at `goal`.
    pub fn lead(&self, versions: &Versions, address: New, goal: New) -> bool {
        self.follow(address, goal, |at| {
            Some(versions.new.text.at(at.0)?.word(at.0))
        })
    }

    /// Like [`Self::lead`], for a linked result that is not analysed yet.
    pub fn lead_in(&self, moves: &CheckedMap, address: New, goal: New) -> bool {
        let word_at = |at| Some(u32::from_le_bytes(*moves.new_code(at)?.first_chunk()?));
        address.0.is_multiple_of(4) && self.follow(address, goal, word_at)
    }

    /// A chain passes each island at most once.
    fn follow(&self, address: New, goal: New, word_at: impl Fn(New) -> Option<u32>) -> bool {
        let next = |&address: &New| {
            let island = self
                .0
                .get(self.0.partition_point(|island| island.end <= address))?;
            island.contains(&address).then_some(())?;
            branch_target(address, word_at(address)?)
        };
        let mut chain = std::iter::successors(Some(address), next).take(self.0.len() + 1);
        chain.any(|address| address == goal)
    }
}

/// Checks the code that ends at `end` and stands for the `s_add_pc_i64` at `site`.
pub fn check_long_jump(
    versions: &Versions,
    islands: &Islands,
    site: Old,
    jump: &Instruction,
    end: New,
) -> Check {
    let Some(goal) =
        long_target(site.0, jump).and_then(|target| versions.moves.landing(Old(target)))
    else {
        return Ok(());
    };
    let last = versions
        .new
        .text
        .at(end.0 - 4)
        .and_then(|code| code.before(end.0));
    let transfer = last.map(|(address, last)| versions.new.flow(address, &last).transfer);
    ensure!(
        !versions.new.text.is_start(goal.0)
            || matches!(transfer, Some(Transfer::Jump(to)) if islands.lead(versions, New(to), goal)),
        "the jump does not lead where it did"
    );
    Ok(())
}

/// Checks the long jumps and prefetches that were copied, the obstacles, and the end of the code.
pub fn check_moved_code(versions: &Versions, islands: &Islands) -> Check {
    let new = versions.new;
    for &(site, _) in &new.scan.long_jumps {
        let jump = new.text.fetch(site);
        if let (Some((_, Origin::Copy(old))), Some(jump)) = (versions.moves.origin(New(site)), jump)
        {
            let end = New(site + jump.size() as u64);
            versions.at(
                New(site),
                check_long_jump(versions, islands, old, &jump, end),
            )?;
        }
    }
    if versions.moves.moves_code {
        for &address in &new.scan.prefetches {
            versions.at(New(address), check_prefetch(versions, New(address)))?;
        }
        check_obstacles(versions)?;
        check_prefetch_ends(versions)?;
    }
    check_fetch_end(versions)
}

fn check_prefetch(versions: &Versions, address: New) -> Check {
    const REACH: u64 = 1 << 23;
    let Some((site, prefetch)) = versions.moves.original(address) else {
        return Ok(());
    };
    let target = Old(prefetch_target(site.0, &prefetch));
    let next = address + 8;
    let found = New(versions.new.prefetch_target(address.0).0);
    let is_aimed_at = |goal: New| match (goal - next).wrapping_add(REACH) < 2 * REACH {
        true => found == goal,
        false => found == next,
    };
    let is_right = match versions.old.section_at(target.0) {
        Some(_) => versions.moves.pointees(target).into_iter().any(is_aimed_at),
        None => is_aimed_at(address + (target - site)),
    };
    ensure!(is_right, "it does not prefetch what it did");
    Ok(())
}

/// Code must not have moved if it holds an obstacle. Obstacles are copied, so the scan of the
/// result finds them too.
fn check_obstacles(versions: &Versions) -> Check {
    let obstacles = versions.new.obstacles.iter();
    let copied = obstacles.filter(|found| versions.moves.origin(New(found.address)).is_some());
    let copied: Vec<_> = copied.collect();
    match Analysis::first_reachable(versions.new, copied.iter().map(|found| found.address)) {
        Some(position) => {
            let flaw = format!("code moved although {}", copied[position].reason);
            versions.at(New(copied[position].address), Err(flaw))
        }
        None => Ok(()),
    }
}

fn check_prefetch_ends(versions: &Versions) -> Check {
    let (new, object) = (versions.new, versions.new.object);
    let relative = new.scan.prefetches.iter().filter_map(|&address| {
        let (target, is_in_section) = new.prefetch_target(address);
        (!is_in_section || new.text.is_code(target)).then_some((address, target))
    });
    let traces = new.addresses.traces.iter();
    let computed = traces.filter_map(|trace| Some((trace.get_pc, trace.prefetch?)));
    let last = object.code_sections().last();
    let code_end = last.map_or(0, |(_, section)| section.addresses().end);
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

/// Instruction fetch behind the last instruction stays inside the image, unless the code is as it
/// was.
fn check_fetch_end(versions: &Versions) -> Check {
    let object = versions.new.object;
    let last = object.code_sections().last();
    let Some((index, section)) = last.filter(|_| !object.is_relocatable()) else {
        return Ok(());
    };
    let old = versions.old.sections.get(index).map(|old| old.addresses());
    let has_stayed = old == Some(section.addresses()) && !versions.moves.moves_code;
    let too_late = object.image_end().saturating_sub(FETCH_AHEAD);
    let first = too_late.saturating_sub(section.address).div_ceil(4) as usize;
    let mut words = section.data.as_chunks().0.iter().skip(first);
    ensure!(
        has_stayed || words.all(|&word| is_fill(u32::from_le_bytes(word))),
        "instruction fetch runs past the end of the image"
    );
    Ok(())
}
