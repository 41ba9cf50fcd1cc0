//! Looks again at a function's branches and rare instructions, once they are marked.

use std::ops::Range;

use super::flow::{Transfer, falls_through, short_target};
use super::text::{Code, S_BRANCH, Text, is_fill};
use super::{Function, Obstacle};
use crate::isa::op;

/// Compilers start functions on instruction cache lines.
const CACHE_LINE: u64 = 128;

/// What the branches and events of a stretch of code show, each list by address.
#[derive(Default)]
pub struct Findings {
    pub get_pcs: Vec<u64>,
    pub long_jumps: Vec<(u64, u64)>,
    pub prefetches: Vec<u64>,
    pub undecodable: Vec<u64>,
    pub obstacles: Vec<Obstacle>,
    pub gaps: Vec<Range<u64>>,
    pub transfers: Vec<u64>,
    /// Branches to other functions that are yet to be followed.
    leaving: Vec<u64>,
}

impl Findings {
    pub fn append(mut self, mut later: Self) -> Self {
        self.get_pcs.append(&mut later.get_pcs);
        self.long_jumps.append(&mut later.long_jumps);
        self.prefetches.append(&mut later.prefetches);
        self.undecodable.append(&mut later.undecodable);
        self.obstacles.append(&mut later.obstacles);
        self.gaps.append(&mut later.gaps);
        self.transfers.append(&mut later.transfers);
        self
    }

    /// Notes the fill behind an instruction that ends a path, and returns where that ends.
    fn note_gap(&mut self, code: &Code, start: u64, limit: u64) -> u64 {
        let words = (start..limit / 4 * 4).step_by(4);
        let end = start + 4 * words.take_while(|&at| is_fill(code.word(at))).count() as u64;
        if (end > start || end.is_multiple_of(CACHE_LINE)) && end < code.addresses.end {
            self.gaps.push(start..end);
        }
        end
    }

    fn refuse(&mut self, address: u64, reason: &'static str) {
        self.obstacles.push(Obstacle { address, reason });
    }
}

const BAD_TARGET: &str = "its target is not the start of an instruction";

/// Labels a branch's target, once that has been scanned.
#[inline]
fn follow_branch(text: &Text, code: &Code, address: u64, found: &mut Findings) {
    let word = code.word(address);
    let target = short_target(address, word);
    let home = match code.addresses.contains(&target) {
        true => Some(code),
        false => text.at(target),
    };
    let is_linked = text.linked_branches.contains_key(&address);
    // All other branches are of one family.
    let is_call = word >> 23 != S_BRANCH >> 23;
    if is_linked || is_call {
        found.transfers.push(address);
    }
    match home.filter(|home| home.starts.has(target)) {
        _ if is_linked => code.branches.remove(address),
        Some(_) if is_call => {}
        Some(home) => home.labels.add(target),
        None => {
            code.branches.remove(address);
            found.refuse(address, BAD_TARGET);
        }
    }
}

/// Looks at a function's branches while it is in the cache. Those that leave it are only listed.
pub fn examine_branches(text: &Text, function: &mut Function) -> Findings {
    let (code, range) = (text.of(function.range.start), &function.range);
    let mut found = Findings::default();
    for address in code.branches.within(range.clone()) {
        let word = code.word(address);
        match range.contains(&short_target(address, word)) {
            true => follow_branch(text, code, address, &mut found),
            false => found.leaving.push(address),
        }
        if word >> 16 == S_BRANCH >> 16 {
            found.note_gap(code, address + 4, range.end);
        }
    }
    function.keeps_branches = found.leaving.is_empty();
    found
}

/// Adds what needs all functions scanned.
pub fn examine(text: &Text, range: Range<u64>, mut found: Findings) -> Findings {
    let code = text.of(range.start);
    for address in std::mem::take(&mut found.leaving) {
        follow_branch(text, code, address, &mut found);
    }
    let mut filled_to = 0;
    for address in code.events.within(range.clone()) {
        if address < filled_to {
            continue;
        }
        let Some(instruction) = code.fetch(address) else {
            found.undecodable.push(address);
            continue;
        };
        match (instruction.op(), text.flow(address, &instruction).transfer) {
            (op::S_GET_PC_I64, _) => found.get_pcs.push(address),
            (op::S_PREFETCH_INST_PC_REL | op::S_PREFETCH_DATA_PC_REL, _) => {
                found.prefetches.push(address);
            }
            (op::S_ADD_PC_I64, Transfer::Jump(target)) => {
                found.long_jumps.push((address, target));
                text.add_label(target);
            }
            (op::S_ADD_PC_I64, _) => found.refuse(address, "its target is not a known instruction"),
            (_, Transfer::Unknown | Transfer::Call(_)) => found.transfers.push(address),
            _ => {}
        }
        if !falls_through(instruction.op()) {
            // A fill word that ends a path stays, so that a path that ran into it still ends.
            filled_to = found.note_gap(code, address + instruction.size() as u64, range.end);
        }
    }
    found.transfers.sort_unstable();
    found.gaps.sort_by_key(|gap| (gap.end, gap.start));
    found.gaps.dedup_by_key(|gap| gap.end);
    found
}
