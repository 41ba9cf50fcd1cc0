//! Checks the bytes of the code: copies are equal, and each span is what its kind allows.

use std::ops::Range;

use rayon::prelude::*;

use super::moves::{Side, Stretch};
use super::references::{Hops, check_branches, plain_branch_target};
use super::tables::Fields;
use super::{Check, Claim, Pair, ensure, first_flaw, replacements};
use crate::isa::{self, Instruction, op};
use crate::layout::{Span, SpanKind};
use crate::program::{Analysis, Code, S_CODE_END, S_NOP_0, is_fill};

/// A function's copies, spans and branches are checked together, while it is in the cache.
pub fn check(
    pair: &Pair,
    claim: &Claim,
    hops: &Hops,
    fields: &Fields,
    stubs: &[Range<u64>],
) -> Check {
    let units = pair.old.units.par_iter().enumerate();
    first_flaw(units.map(|(index, unit)| {
        let analysis = Analysis::new(pair.old, index);
        unit.chunks().try_for_each(|range| {
            let section = pair.moves.holding(range.start);
            let part = section
                .ok_or("a section has no spans")?
                .narrow(range.clone());
            check_copies(pair, &part, fields)?;
            for span in part.spans.iter().filter(|span| span.old >= range.start) {
                check_span(pair, claim, hops, &analysis, &part, span)
                    .map_err(|flaw| format!("{}: {flaw}", pair.old.describe(span.old)))?;
            }
            check_branches(pair, hops, &part)
        })
    }))?;
    check_additions(pair, stubs)
}

fn check_copies(pair: &Pair, part: &Stretch, fields: &Fields) -> Check {
    let (old, new) = (
        pair.old_file.data(part.section),
        pair.new_file.data(part.section),
    );
    let code = pair.old.text.of(part.old.start);
    let old_base = code.addresses.start;
    let new_base = pair.new.object.sections[part.section].address;
    let compare = |range: Range<u64>, to: u64| -> Check {
        let before = &old[(range.start - old_base) as usize..(range.end - old_base) as usize];
        let after = &new[(to - new_base) as usize..][..before.len()];
        // The distance in a branch is checked by where it leads.
        let mut start = 0;
        let skipped = code
            .branches
            .within(range.clone())
            .map(|at| (at - range.start) as usize);
        for end in skipped.chain([before.len()]) {
            let (before, after) = (&before[start..end], &after[start..end]);
            let offset = range.start + start as u64 - old_base;
            if before != after
                && let Some(at) = fields.first_unexplained(part.section, offset, before, after)
            {
                return Err(format!(
                    "{}: copied bytes changed",
                    pair.old.describe(old_base + at)
                ));
            }
            start = end + 2;
        }
        Ok(())
    };
    let (mut old_end, mut new_end) = (part.old.start, part.place(part.old.start, Side::End));
    for span in part.spans {
        if old_end < span.old {
            compare(old_end..span.old, new_end)?;
        }
        if span.old_end() >= old_end {
            (old_end, new_end) = (span.old_end(), part.new_of(span) + u64::from(span.new_size));
        }
    }
    match old_end < part.old.end {
        true => compare(old_end..part.old.end, new_end),
        false => Ok(()),
    }
}

/// What stands for nothing old must be padding or a stub.
fn check_additions(pair: &Pair, stubs: &[Range<u64>]) -> Check {
    for code in &pair.new.text.sections {
        let old = (pair.old.object.sections.get(code.section)).filter(|old| old.is_code());
        let start = old.map_or(code.addresses.start, |old| {
            pair.moves
                .place_in(code.section, old.addresses().end, Side::End)
        });
        let words = (start.next_multiple_of(4)..code.addresses.end / 4 * 4).step_by(4);
        let is_in_stub = |&address: &u64| {
            let stub = stubs.get(stubs.partition_point(|stub| stub.end <= address));
            stub.is_some_and(|stub| stub.contains(&address))
        };
        let mut strays = words.filter(|address| code.word(*address) != S_CODE_END);
        if let Some(address) = strays.find(|address| !is_in_stub(address)) {
            let shown = pair.new.object.shown(address);
            return Err(format!(
                "the new word at {shown:#x} is neither padding nor a stub"
            ));
        }
    }
    Ok(())
}

/// The instructions of a range; `None` where the rest is none.
fn instructions(code: &Code, range: Range<u64>) -> impl Iterator<Item = Option<Instruction>> {
    let mut rest = code.bytes(range.start..code.addresses.end);
    let mut left = (range.end - range.start) as usize;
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

fn words(code: &Code, range: Range<u64>) -> impl Iterator<Item = u32> {
    range.step_by(4).map(|address| code.word(address))
}

fn check_span(
    pair: &Pair,
    claim: &Claim,
    hops: &Hops,
    analysis: &Analysis,
    section: &Stretch,
    span: &Span,
) -> Check {
    let new = section.new_of(span)..section.new_of(span) + u64::from(span.new_size);
    let old_code = pair.old.text.of(span.old);
    let new_code = pair
        .new
        .text
        .of(pair.new.object.sections[section.section].address);
    let branch_target = |address| plain_branch_target(new_code, address);
    let mut replaced = instructions(old_code, span.old..span.old_end());
    let replacement = || instructions(new_code, new.clone());
    match span.kind {
        SpanKind::Padding => {
            let old = span.old..span.old_end();
            let is_unused = old_code.labels.within(old.clone()).count() == 0;
            ensure!(
                is_unused && words(old_code, old).all(is_fill),
                "code was taken for padding"
            );
            let landing = pair.moves.place(span.old_end(), Side::Landing);
            let is_bypassed = !new.is_empty() && branch_target(new.start) == Some(landing);
            let fill = || words(new_code, new.clone()).skip(is_bypassed.into());
            ensure!(fill().all(is_fill), "the new padding is not padding");
            ensure!(
                is_bypassed
                    || !old_code.is_fallen_into(span.old_end())
                    || (new.end == landing && fill().all(|word| word == S_NOP_0)),
                "code that ran on now runs into padding or a prologue"
            );
        }
        SpanKind::Prologue => {
            let is_entry = pair.old.is_kernel_entry(span.old);
            ensure!(
                span.old_size == 0 && is_entry,
                "a prologue is not at an entry"
            );
        }
        SpanKind::Island => ensure!(
            span.old_size == 0
                && old_code.starts.has(span.old)
                && !new.is_empty()
                && branch_target(new.start) == Some(new.end)
                && (new.clone().step_by(4)).all(|address| branch_target(address).is_some()),
            "an island is not branches behind one that skips them"
        ),
        SpanKind::Repair => {
            let is_prefetch =
                |i: Option<Instruction>| i.is_some_and(|i| i.op() == op::GLOBAL_PREFETCH_B8);
            let are_nops = words(new_code, new.clone()).all(|word| word == S_NOP_0);
            ensure!(
                replaced.all(is_prefetch) && (are_nops || replacement().all(is_prefetch)),
                "a repair replaces more than a prefetch"
            );
        }
        SpanKind::Reference | SpanKind::Rules(_) => {
            let (Some(Some(original)), None) = (replaced.next(), replaced.next()) else {
                return Err("a replacement does not stand for one instruction".to_owned());
            };
            ensure!(
                old_code.starts.has(span.old) && !new.is_empty() && new_code.starts.has(new.start),
                "a replacement does not start with an instruction"
            );
            let mut entries = new_code.labels.within(new.start + 4..new.end);
            ensure!(
                entries.all(|entry| hops.is_stray_target(entry)),
                "a replacement has a second entry"
            );
            if span.kind == SpanKind::Reference {
                return replacements::check_correction(&original, replacement());
            }
            let scratch = (!claim.scratch.is_empty()).then(|| claim.scratch.get(&span.old));
            replacements::check(
                analysis,
                span.old,
                &original,
                replacement(),
                scratch.flatten(),
            )?;
        }
    }
    Ok(())
}
