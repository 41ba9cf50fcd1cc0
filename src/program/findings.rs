//! Scans each function, and looks again at the branches and rare instructions that this marks.

use std::ops::Range;

use rayon::prelude::*;

use super::banks::mode_after;
use super::flow::{Transfer, TransferSite, falls_through, short_target};
use super::marks::Marks;
use super::text::{Code, S_BRANCH, Text, is_fill};
use super::{Function, Obstacle, Watch};
use crate::isa::{Block, op};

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
    pub transfers: Vec<TransferSite>,
    pub bank_writes: Vec<BankWrite>,
    /// Long jumps, and branches to other functions, which wait until all code is scanned.
    leaving: Vec<u64>,
}

/// An instruction that may select a VGPR bank other than 0.
pub struct BankWrite {
    pub address: u64,
    /// Whether the banks come from a constant, and not from a register.
    pub is_known: bool,
}

impl Findings {
    /// Scans and examines every function that is not data.
    pub fn of(text: &Text, functions: &mut [Function], watch: &Watch) -> Self {
        let code = functions.par_iter_mut().filter(|f| !f.is_data);
        let start = || (Self::default(), Box::<Block>::default());
        let parts = code.fold(start, |(mut found, mut block), function| {
            let range = function.range.clone();
            text.of(range.start).scan(range, watch, &mut block);
            examine(text, function, &mut found);
            (found, block)
        });
        let parts: Vec<_> = parts.map(|(found, _)| found).collect();
        let complete = parts.into_par_iter().map(|found| found.complete(text));
        complete.reduce(Self::default, Self::append)
    }

    /// Adds what needs all functions scanned, and puts the lists in order.
    fn complete(mut self, text: &Text) -> Self {
        for address in std::mem::take(&mut self.leaving) {
            let code = text.of(address);
            if code.branches.has(address) {
                follow_branch(text, code, address, &mut self);
            } else if let Some(Transfer::Jump(target)) = code
                .fetch(address)
                .map(|jump| text.flow(address, &jump).transfer)
            {
                self.long_jumps.push((address, target));
                text.add_label(target);
            } else {
                self.refuse(address, "its target is not a known instruction");
            }
        }
        self.transfers.sort_by_key(|site| site.address);
        self.gaps.sort_by_key(|gap| (gap.end, gap.start));
        self.gaps.dedup_by_key(|gap| gap.end);
        self
    }

    fn append(mut self, mut later: Self) -> Self {
        self.get_pcs.append(&mut later.get_pcs);
        self.long_jumps.append(&mut later.long_jumps);
        self.prefetches.append(&mut later.prefetches);
        self.undecodable.append(&mut later.undecodable);
        self.obstacles.append(&mut later.obstacles);
        self.gaps.append(&mut later.gaps);
        self.transfers.append(&mut later.transfers);
        self.bank_writes.append(&mut later.bank_writes);
        self
    }

    /// Notes the fill behind an instruction that ends a path, and returns where that ends.
    fn note_gap(&mut self, code: &Code, start: u64, limit: u64) -> u64 {
        let words = code.bytes(start..limit.max(start)).as_chunks().0.iter();
        let fill = words.take_while(|&&word| is_fill(u32::from_le_bytes(word)));
        let end = start + 4 * fill.count() as u64;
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

/// Whether a word with a 16-bit distance is a call. All other branches are of one family.
fn is_call(word: u32) -> bool {
    word >> 23 != S_BRANCH >> 23
}

/// Labels a branch's target, once that has been scanned.
fn follow_branch(text: &Text, code: &Code, address: u64, found: &mut Findings) {
    let word = code.word(address);
    let target = short_target(address, word);
    let home = match code.addresses.contains(&target) {
        true => Some(code),
        false => text.at(target),
    };
    let is_linked = text.linked_branches.contains_key(&address);
    if is_linked || is_call(word) {
        let site = |branch| TransferSite::new(address, branch);
        found.transfers.extend(code.fetch(address).map(site));
    }
    match home.filter(|home| home.starts.has(target)) {
        _ if is_linked => code.branches.remove(address),
        Some(_) if is_call(word) => {}
        Some(home) => home.labels.add(target),
        None => {
            code.branches.remove(address);
            found.refuse(address, BAD_TARGET);
        }
    }
}

/// Looks at a function while it is in the cache. Jumps that may leave it are only listed.
fn examine(text: &Text, function: &mut Function, found: &mut Findings) {
    let (code, range) = (text.of(function.range.start), &function.range);
    let is_plain = |address, word| !is_call(word) && !text.linked_branches.contains_key(&address);
    let listed = found.leaving.len();
    for address in code.branches.within(range.clone()) {
        let word = code.word(address);
        let target = short_target(address, word);
        match range.contains(&target) {
            true if is_plain(address, word) && code.starts.has(target) => {
                code.labels.add_bits(target, Marks::bit(target), range)
            }
            true => follow_branch(text, code, address, found),
            false => found.leaving.push(address),
        }
        if word >> 16 == S_BRANCH >> 16 {
            found.note_gap(code, address + 4, range.end);
        }
    }
    function.keeps_branches = found.leaving.len() == listed;
    let mut next = range.start;
    while let Some(address) = code.events.within(next..range.end).next() {
        next = address + 4;
        let Some(instruction) = code.fetch(address) else {
            found.undecodable.push(address);
            continue;
        };
        match instruction.op() {
            op::S_GET_PC_I64 => found.get_pcs.push(address),
            op::S_PREFETCH_INST_PC_REL | op::S_PREFETCH_DATA_PC_REL => {
                found.prefetches.push(address)
            }
            op::S_ADD_PC_I64 => found.leaving.push(address),
            op::S_SET_PC_I64 | op::S_SWAP_PC_I64 | op::S_RFE_I64 => {
                (found.transfers).push(TransferSite::new(address, instruction));
            }
            _ => match mode_after(&instruction, Some(0)) {
                Some(0) => {}
                mode => found.bank_writes.push(BankWrite {
                    address,
                    is_known: mode.is_some(),
                }),
            },
        }
        if !falls_through(instruction.op()) {
            // A fill word that ends a path stays, so that a path that ran into it still ends.
            next = found.note_gap(code, address + instruction.size() as u64, range.end);
        }
    }
}
