//! Checks the bytes of the code: copies are equal, and each span is what its kind allows.

use std::ops::Range;

use foldhash::HashSet;

use super::branches::{Islands, check_long_jump, plain_branch_target};
use super::equivalence::{Prover, is_idle};
use super::liveness::ClobberingPatch;
use super::moves::{CheckedSection, Side};
use super::tables::Fields;
use super::{Check, Versions, ensure, replacements};
use crate::isa::{self, Instruction, op};
use crate::layout::{New, Old, Span, SpanKind};
use crate::program::{
    Addition, Analysis, Code, S_NOP_0, branch_target_of, is_fill, is_short_branch,
};

/// One section, while a unit of the result is checked.
struct Checker<'a, 'unit> {
    versions: &'a Versions<'a>,
    islands: &'a Islands,
    fields: &'a Fields,
    /// The instructions that add a constant to a PC value.
    additions: &'a HashSet<u64>,
    analysis: &'unit Analysis<'unit>,
    prover: &'unit Prover<'a, 'unit>,
    moved: &'a CheckedSection<'a>,
    code: &'a Code<'a>,
}

/// What the checks of all units share.
pub struct SpanCheck<'a> {
    versions: &'a Versions<'a>,
    islands: &'a Islands,
    fields: &'a Fields,
    /// The instructions that add a constant to a PC value.
    additions: HashSet<u64>,
}

impl<'a> SpanCheck<'a> {
    pub fn new(versions: &'a Versions<'a>, islands: &'a Islands, fields: &'a Fields) -> Self {
        let traces = versions.new.addresses.traces.iter();
        let references = traces.flat_map(|trace| &trace.references);
        let additions = references
            .filter_map(|reference| reference.addition)
            .flat_map(|addition| {
                let (Addition::Wide(first) | Addition::Halves(first, _)) = addition;
                [first, addition.last()]
            });
        Self {
            versions,
            islands,
            fields,
            additions: additions.collect(),
        }
    }

    /// Checks the copies, spans and branches of a range of the result, and adds its patches that
    /// clobber registers to `patches`.
    pub fn check<'unit>(
        &'a self,
        analysis: &'unit Analysis<'unit>,
        prover: &'unit Prover<'a, 'unit>,
        range: &Range<u64>,
        patches: &mut Vec<ClobberingPatch>,
    ) -> Check {
        let versions = self.versions;
        let Some((moved, _)) = versions.moves.origin(New(range.start)) else {
            return Ok(());
        };
        let checker = Checker {
            versions,
            islands: self.islands,
            fields: self.fields,
            additions: &self.additions,
            analysis,
            prover,
            moved,
            code: versions.new.text.of(range.start),
        };
        checker.check_range(moved.old_range(&New::range(range)), patches)
    }
}

/// Decodes some bytes up to a size. Yields `None` where they do not decode.
fn instructions(mut rest: &[u8], size: u32) -> impl Iterator<Item = Option<Instruction>> + Clone {
    let mut left = size as usize;
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let instruction = (left > 0)
                .then(|| isa::decode(rest))?
                .filter(|i| i.size() <= left);
            let size = instruction.map_or(left, |known| known.size());
            (rest, left) = (rest.get(size..)?, left - size);
            Some(instruction)
        },
    )
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u32> + Clone {
    bytes
        .as_chunks()
        .0
        .iter()
        .map(|word| u32::from_le_bytes(*word))
}

impl Checker<'_, '_> {
    fn check_range(&self, range: Range<Old>, patches: &mut Vec<ClobberingPatch>) -> Check {
        let moved = self.moved;
        let spans = &moved.spans[moved.count_before(range.start)..moved.count_before(range.end)];
        let (mut old, mut new) = (range.start, moved.place(range.start, Side::End));
        for span in spans {
            self.check_copy(old..span.old, new)?;
            let start = moved.new_of(span).start;
            let verdict = self
                .check_span(span)
                .map_err(|flaw| self.with_original(span, flaw));
            patches.extend(self.versions.at(start, verdict)?);
            (old, new) = (span.old_end(), moved.new_of(span).end);
        }
        self.check_copy(old..range.end, new)
    }

    /// Adds to a patch's flaw which instruction the patch replaces.
    #[cold]
    fn with_original(&self, span: &Span, flaw: String) -> String {
        match (
            span.kind,
            isa::decode(self.moved.bytes(span.old..span.old_end())),
        ) {
            (SpanKind::Rules(_), Some(original)) => format!("{flaw}; the input has `{original}`"),
            _ => flaw,
        }
    }

    #[inline]
    fn check_copy(&self, old: Range<Old>, new: New) -> Check {
        if old.is_empty() {
            return Ok(());
        }
        let (versions, section) = (self.versions, self.moved.section);
        let (offset, size) = (old.start - self.moved.old.start, old.end - old.start);
        let before = &versions.old_file.data(section)[offset as usize..][..size as usize];
        let after =
            &versions.new_file.data(section)[(new.0 - self.code.addresses.start) as usize..];
        let compare = |range: Range<usize>| {
            let (before, after) = (&before[range.clone()], &after[range.clone()]);
            let start = offset + range.start as u64;
            match (before != after)
                .then(|| self.fields.first_unexplained(section, start, before, after))
            {
                Some(Some(at)) => {
                    versions.at(new + (at - offset), Err("copied bytes changed".into()))
                }
                _ => Ok(()),
            }
        };
        // The distance in a branch is checked by where it leads.
        let mut start = 0;
        for site in self
            .code
            .branches
            .within(new.0..new.0 + size / 4 * 4)
            .map(New)
        {
            let end = (site - new) as usize;
            compare(start..end)?;
            versions.at(site, self.check_branch(old.start + (site - new), site))?;
            start = end + 2;
        }
        compare(start..before.len())
    }

    #[inline]
    fn check_branch(&self, old: Old, new: New) -> Check {
        let (versions, word) = (self.versions, self.code.word(new.0));
        let original = words(self.moved.bytes(old..old + 4)).sum();
        let target = Old(branch_target_of(old.0, original));
        let goal = match self.moved.old.contains(&target) {
            true => self.moved.landing(target),
            false => versions.moves.landing(target),
        };
        let destination = New(branch_target_of(new.0, word));
        let arrives = |goal| destination == goal || self.islands.lead(versions, destination, goal);
        // An unreachable branch with no valid target is copied as it is.
        let is_stray = || {
            word == original
                && goal.is_none_or(|goal| !versions.new.text.is_start(goal.0))
                && !self.analysis.is_reachable(new.0)
        };
        ensure!(
            goal.is_some_and(arrives) || is_stray(),
            "the branch does not lead where it did"
        );
        Ok(())
    }

    fn check_span(&self, span: &Span) -> Check<Option<ClobberingPatch>> {
        let (versions, code) = (self.versions, self.code);
        let new = self.moved.new_of(span);
        let (before, after) = (
            self.moved.bytes(span.old..span.old_end()),
            code.bytes(New::plain(&new)),
        );
        let branch_target = |address| plain_branch_target(code, address);
        match span.kind {
            SpanKind::Padding => {
                ensure!(words(before).all(is_fill), "code was taken for padding");
                let landing = versions.moves.place(span.old_end(), Side::Landing);
                let is_bypassed = !new.is_empty() && branch_target(new.start) == Some(landing);
                let mut fill = words(after).skip(is_bypassed.into());
                ensure!(
                    fill.clone().all(is_fill),
                    "the new padding holds other words than fill"
                );
                let ran_on =
                    words(before).all(|word| word == S_NOP_0) && code.is_fallen_into(new.start.0);
                ensure!(
                    is_bypassed
                        || !ran_on
                        || (new.end == landing && fill.all(|word| word == S_NOP_0)),
                    "code that fell through now runs into padding or a prologue"
                );
            }
            SpanKind::Prologue => ensure!(
                span.old_size == 0 && versions.old.is_kernel_entry(span.old.0),
                "a prologue is not at an entry"
            ),
            SpanKind::Island => ensure!(
                span.old_size == 0
                    && code.starts.has(new.start.0)
                    && !new.is_empty()
                    && branch_target(new.start) == Some(new.end)
                    && New::plain(&new)
                        .step_by(4)
                        .all(|at| branch_target(New(at)).is_some()),
                "an island is not a row of branches behind a branch that skips them"
            ),
            SpanKind::Data => {
                let last = code
                    .before(new.start.0)
                    .filter(|_| code.is_fallen_into(new.start.0));
                let runs_on = last.is_some_and(|(at, last)| {
                    !matches!(last.op(), op::S_TRAP | op::S_SWAP_PC_I64 | op::S_CALL_I64)
                        && Analysis::first_reachable(versions.new, [at].into_iter()).is_some()
                });
                let is_entry =
                    code.starts.has(new.start.0) && versions.new.functions.is_named(new.start.0);
                ensure!(
                    !versions.old.is_relocatable() && after == [0; 4] && !runs_on && !is_entry,
                    "code was taken for data"
                );
            }
            SpanKind::Repair => {
                let are_prefetches = |bytes: &[u8]| {
                    let mut all = instructions(bytes, bytes.len() as u32);
                    all.all(|i| i.is_some_and(|i| i.op() == op::GLOBAL_PREFETCH_B8))
                };
                ensure!(
                    are_prefetches(before)
                        && (words(after).all(|word| word == S_NOP_0) || are_prefetches(after)),
                    "a repair replaces more than a prefetch"
                );
            }
            SpanKind::Rules(_) if span.old_size == 0 => {
                let mut all = instructions(after, span.new_size);
                ensure!(
                    !new.is_empty()
                        && code.starts.has(new.start.0)
                        && all.all(|i| i.is_some_and(|i| is_idle(i.op()))),
                    "an insertion holds more than waits"
                );
            }
            SpanKind::Correction | SpanKind::Rules(_) => return self.check_replacement(span, new),
        }
        Ok(None)
    }

    #[inline]
    fn check_replacement(&self, span: &Span, new: Range<New>) -> Check<Option<ClobberingPatch>> {
        let (versions, code) = (self.versions, self.code);
        let original = isa::decode(self.moved.bytes(span.old..self.moved.old.end));
        let original = original
            .filter(|original| original.size() == span.old_size as usize)
            .ok_or("a replacement does not stand for one instruction")?;
        ensure!(
            !new.is_empty() && code.starts.has(new.start.0),
            "a replacement does not start with an instruction"
        );
        let replacement = instructions(code.bytes(new.start.0..code.addresses.end), span.new_size);
        let lost = if span.kind == SpanKind::Correction {
            replacements::check_correction(&original, replacement)?;
            let is_addition = matches!(
                original.op(),
                op::S_ADD_NC_U64 | op::S_ADD_CO_U32 | op::S_ADD_CO_CI_U32
            );
            ensure!(
                !is_addition || self.additions.contains(&new.start.0),
                "a constant was corrected that is not added to the PC"
            );
            None
        } else {
            // A branch inside a patch would keep its old distance, although the code may have
            // moved.
            ensure!(!is_short_branch(original.op()), "a branch was replaced");
            let bytes = code.bytes(New::plain(&new));
            self.prover
                .check(&original, new.start.0, bytes, replacement)?
        };
        let mut next = new.end;
        if original.op() == op::S_ADD_PC_I64 {
            check_long_jump(versions, self.islands, span.old, &original, new.end)?;
            let last = code
                .before(new.end.0)
                .map(|(at, last)| versions.new.flow(at, &last));
            next = last
                .and_then(|flow| flow.transfer.target())
                .map_or(next, New);
        }
        Ok(lost.map(|lost| ClobberingPatch {
            start: new.start,
            original,
            next,
            lost: lost.registers,
            any_lane: lost.inactive,
        }))
    }
}
