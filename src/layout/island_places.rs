//! Where an island may stand: between two instructions that nothing binds together.

use std::ops::Range;

use super::piece::{Piece, PieceKind};
use super::{LayoutInput, Old};
use crate::program::Code;
use crate::rules;

/// A place is looked for in cells of old code, from the furthest back.
const CELL: u64 = 1024;

pub struct Places<'a> {
    input: LayoutInput<'a>,
    pieces: &'a [Piece],
    /// What islands must not split, sorted and merged.
    idioms: Vec<Range<u64>>,
}

impl<'a> Places<'a> {
    pub fn new(input: LayoutInput<'a>, pieces: &'a [Piece]) -> Self {
        Self {
            input,
            pieces,
            idioms: idioms(input),
        }
    }

    /// A place near the end of a range; if possible no label, so that no branch runs into it.
    pub fn late_in(&self, range: Range<Old>) -> Option<Old> {
        let range = Old::plain(&range);
        let program = self.input.program;
        // Nothing may be inserted into a function whose unknown words can run.
        let is_known = |address| {
            let (own, words) = (
                &program.function_at(address).range,
                &program.scan.undecodable,
            );
            words
                .get(words.partition_point(|&word| word < own.start))
                .is_none_or(|word| !own.contains(word))
        };
        self.search(&range, &is_known)
            .or_else(|| self.search(&range, &|_| true))
            .map(Old)
    }

    fn search(&self, range: &Range<u64>, suits: &dyn Fn(u64) -> bool) -> Option<u64> {
        let sections = &self.input.program.text.sections;
        let before = sections.partition_point(|code| code.addresses.start < range.end);
        let sections = sections[..before].iter().rev();
        let mut sections = sections.take_while(|code| range.start < code.addresses.end);
        sections.find_map(|code| {
            let (start, end) = (
                range.start.max(code.addresses.start),
                range.end.min(code.addresses.end),
            );
            (start..end).rev().step_by(CELL as usize).find_map(|last| {
                let starts = || {
                    code.starts
                        .within(start.max(last.saturating_sub(CELL))..last + 1)
                };
                let plain = starts().filter(|&address| !code.labels.has(address));
                plain
                    .chain(starts())
                    .find(|&address| suits(address) && self.is_free(code, address))
            })
        })
    }

    fn is_free(&self, code: &Code, address: u64) -> bool {
        let (idioms, pieces) = (&self.idioms, self.pieces);
        let idiom = idioms.get(idioms.partition_point(|idiom| idiom.end <= address));
        let piece = pieces.get(pieces.partition_point(|piece| piece.old_end().0 < address));
        code.before(address).is_some()
            && idiom.is_none_or(|idiom| address <= idiom.start)
            && piece
                .is_none_or(|p| address < p.old.0 || !matches!(p.kind, PieceKind::Padding { .. }))
            && rules::may_insert_before(code, address)
    }
}

/// The ranges that an island must not split: idioms and prologues.
fn idioms(input: LayoutInput) -> Vec<Range<u64>> {
    let computed = input
        .program
        .addresses
        .traces
        .iter()
        .map(|trace| trace.idiom.clone());
    let prologues = input
        .entries
        .iter()
        .map(|entry| entry.address.saturating_sub(4)..entry.prologue_end.max(entry.address + 4));
    let mut idioms: Vec<_> = computed.chain(prologues).collect();
    idioms.sort_by_key(|idiom| idiom.start);
    idioms.dedup_by(|later, first| {
        let overlaps = later.start < first.end;
        first.end = if overlaps {
            first.end.max(later.end)
        } else {
            first.end
        };
        overlaps
    });
    idioms
}
