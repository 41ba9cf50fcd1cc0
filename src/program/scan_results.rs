//! Scans each function, and lists what its branches and special instructions do.

use std::ops::Range;

use rayon::prelude::*;

use super::banks::mode_after;
use super::flow::{Transfer, branch_target_of, constant, falls_through};
use super::marks::Marks;
use super::text::{Code, S_BRANCH, Text};
use super::{Function, Obstacle, SiteFilter};
use crate::isa::{Instruction, SkimBlock, op};

/// Compilers start functions on instruction cache lines.
const CACHE_LINE: u64 = 128;

/// The results of the scan. Each list is sorted by address, unless it says otherwise.
#[derive(Default)]
pub struct ScanResults {
    /// Each `s_get_pc_i64`.
    pub(super) get_pcs: Vec<u64>,
    /// Each `s_add_pc_i64` that has a known target, with that target.
    pub long_jumps: Vec<(u64, u64)>,
    /// Each `s_add_pc_i64` whose distance is in a register.
    pub(super) register_jumps: Vec<u64>,
    /// The long jumps, the direct calls and the branches that leave their functions, with their
    /// targets, in no order.
    pub(super) far_jumps: Vec<(u64, u64)>,
    /// Each `s_prefetch_*_pc_rel`.
    pub prefetches: Vec<u64>,
    /// The words that start no known instruction.
    pub undecodable: Vec<u64>,
    pub(super) obstacles: Vec<Obstacle>,
    /// The fill between the end of a path and the next code. It is empty if that code is aligned as
    /// a function would be.
    pub gaps: Vec<Range<u64>>,
    /// The instructions that follow the end of a path and its fill, and that no branch of their own
    /// function leads to.
    pub(super) path_starts: Vec<u64>,
    /// Calls, returns, computed jumps, and branches that the linker will aim.
    pub(super) transfers: Vec<(u64, Instruction)>,
    pub(super) bank_writes: Vec<BankWrite>,
    /// Long jumps, and branches to other functions, which wait until all code is scanned.
    leaving: Vec<u64>,
    /// The branches whose own distance leads to no instruction, or is for the linker to fill in.
    unaimed: Vec<u64>,
}

/// An instruction that may select a VGPR bank other than 0.
pub struct BankWrite {
    pub address: u64,
    /// Whether the banks come from a constant, and not from a register.
    pub is_known: bool,
}

impl ScanResults {
    /// Scans and examines every function that is not data.
    pub fn of(text: &Text, functions: &mut [Function], filter: &SiteFilter) -> Self {
        let code = functions.par_iter_mut().filter(|f| !f.is_data);
        let start = || (Self::default(), Box::<SkimBlock>::default());
        let parts = code.fold(start, |(mut found, mut block), function| {
            let range = function.range.clone();
            text.of(range.start).scan(range, filter, &mut block);
            examine(text, function, &mut found);
            (found, block)
        });
        let parts: Vec<_> = parts.map(|(found, _)| found).collect();
        let complete = parts.into_par_iter().map(|found| found.complete(text));
        let mut found = Self::concat(complete.collect());
        // Fill in front of a branch target belongs to its function.
        found
            .gaps
            .retain(|gap| !text.of(gap.end).labels.has(gap.end));
        found
    }

    /// Resolves the jumps that leave their functions, which needs all code scanned, and sorts the
    /// lists.
    fn complete(mut self, text: &Text) -> Self {
        for address in std::mem::take(&mut self.leaving) {
            let code = text.of(address);
            if code.branches.has(address) {
                follow_branch(text, code, address, &mut self);
            } else {
                self.follow_long_jump(text, address);
            }
        }
        for address in std::mem::take(&mut self.unaimed) {
            text.of(address).branches.remove(address);
            text.of(address).special.add(address);
        }
        self.transfers.sort_by_key(|site| site.0);
        self.gaps.sort_by_key(|gap| (gap.end, gap.start));
        self.gaps.dedup_by_key(|gap| gap.end);
        self
    }

    fn follow_long_jump(&mut self, text: &Text, address: u64) {
        let jump = text.fetch(address);
        let transfer = jump.map(|jump| text.flow(address, &jump).transfer);
        if let Some(Transfer::Jump(target)) = transfer {
            self.long_jumps.push((address, target));
            self.far_jumps.push((address, target));
            text.add_labels([target]);
        } else if jump.is_some_and(|jump| constant(jump.operands()[0].value).is_none()) {
            self.register_jumps.push(address);
        } else {
            self.add_obstacle(address, "its target is not a known instruction");
        }
    }

    fn concat(mut parts: Vec<Self>) -> Self {
        fn all<T>(parts: &mut [ScanResults], list: fn(&mut ScanResults) -> &mut Vec<T>) -> Vec<T> {
            let mut all = Vec::with_capacity(parts.iter_mut().map(|part| list(part).len()).sum());
            for part in parts {
                all.extend(std::mem::take(list(part)));
            }
            all
        }
        let parts = &mut parts;
        Self {
            get_pcs: all(parts, |part| &mut part.get_pcs),
            long_jumps: all(parts, |part| &mut part.long_jumps),
            register_jumps: all(parts, |part| &mut part.register_jumps),
            far_jumps: all(parts, |part| &mut part.far_jumps),
            prefetches: all(parts, |part| &mut part.prefetches),
            undecodable: all(parts, |part| &mut part.undecodable),
            obstacles: all(parts, |part| &mut part.obstacles),
            gaps: all(parts, |part| &mut part.gaps),
            path_starts: all(parts, |part| &mut part.path_starts),
            transfers: all(parts, |part| &mut part.transfers),
            bank_writes: all(parts, |part| &mut part.bank_writes),
            leaving: Vec::new(),
            unaimed: Vec::new(),
        }
    }

    /// Notes the fill behind an instruction that ends a path, and returns where that ends.
    fn note_gap(&mut self, code: &Code, start: u64, limit: u64) -> u64 {
        let end = code.skip_fill(start..limit.max(start));
        if end < limit && !code.labels.has(end) {
            self.path_starts.push(end);
        }
        if (end > start || end.is_multiple_of(CACHE_LINE)) && end < code.addresses.end {
            self.gaps.push(start..end);
        }
        end
    }

    /// Notes the bank mode that an instruction leaves, if it starts from 0.
    fn note_banks(&mut self, address: u64, mode: Option<u8>) {
        if mode != Some(0) {
            let is_known = mode.is_some();
            self.bank_writes.push(BankWrite { address, is_known });
        }
    }

    fn add_obstacle(&mut self, address: u64, reason: &'static str) {
        self.obstacles.push(Obstacle { address, reason });
    }
}

const BAD_TARGET: &str = "its target is not the start of an instruction";

/// Whether an instruction with a 16-bit distance is `s_call_i64`. All the others are of
/// `s_branch`'s family.
fn is_call(word: u32) -> bool {
    word >> 23 != S_BRANCH >> 23
}

/// Labels a branch's target, once that has been scanned.
fn follow_branch(text: &Text, code: &Code, address: u64, found: &mut ScanResults) {
    let word = code.word(address);
    let target = branch_target_of(address, word);
    let section = match code.addresses.contains(&target) {
        true => Some(code),
        false => text.at(target),
    };
    let is_linked = text.linked_branches.contains_key(&address);
    if is_linked || is_call(word) {
        found
            .transfers
            .extend(code.fetch(address).map(|branch| (address, branch)));
    }
    match section.filter(|section| section.starts.has(target)) {
        _ if is_linked => found.unaimed.push(address),
        Some(section) => {
            found.far_jumps.push((address, target));
            if !is_call(word) {
                section.labels.add(target);
            }
        }
        None => {
            found.unaimed.push(address);
            found.add_obstacle(address, BAD_TARGET);
        }
    }
}

/// Looks at a function that was just scanned, while it is in the cache.
fn examine(text: &Text, function: &mut Function, found: &mut ScanResults) {
    let (code, range) = (text.of(function.range.start), function.range.clone());
    let (leaving, path_starts) = (found.leaving.len(), found.path_starts.len());
    let (transfers, bank_writes) = (found.transfers.len(), found.bank_writes.len());
    examine_branches(text, code, &range, found);
    function.has_only_local_branches = found.leaving.len() == leaving;
    examine_special(code, &range, found);
    function.writes_banks = found.bank_writes.len() > bank_writes;
    let is_label = |start: &mut u64| code.labels.has(*start);
    found
        .path_starts
        .extract_if(path_starts.., is_label)
        .for_each(drop);
    // Code with calls or returns will be asked this, and the answer is cheap now.
    if found.transfers.len() > transfers {
        function.written_sgprs(code);
    }
}

/// Labels the targets of a function's branches. Those that leave it are only listed.
fn examine_branches(text: &Text, code: &Code, range: &Range<u64>, found: &mut ScanResults) {
    let is_plain = |address, word| !is_call(word) && !text.linked_branches.contains_key(&address);
    for address in code.branches.within(range.clone()) {
        let word = code.word(address);
        let target = branch_target_of(address, word);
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
}

fn examine_special(code: &Code, range: &Range<u64>, found: &mut ScanResults) {
    let mut next = range.start;
    while let Some(address) = code.special.within(next..range.end).next() {
        next = address + 4;
        if let Some(mode) = code.bank_switch(address) {
            found.note_banks(address, Some(mode));
            continue;
        }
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
                found.transfers.push((address, instruction));
            }
            _ => found.note_banks(address, mode_after(&instruction, Some(0))),
        }
        if !falls_through(instruction.op()) {
            // The gap starts behind this instruction even if it is fill itself, so that the path
            // still ends when the gap is replaced.
            next = found.note_gap(code, address + instruction.size() as u64, range.end);
        }
    }
}
