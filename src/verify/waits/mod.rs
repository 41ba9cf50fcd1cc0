//! The verifier's own account of waits and hazards, over all paths of the result.
//!
//! Whatever had finished before an instruction of the input must have finished before it in the
//! result. A copied wait ensures that, because a patch can only add operations to a counter, and
//! the wait then leaves fewer old ones in flight. What remains to check is the waits that changed
//! (`counters`, `lds`), the instructions that patches add (`scoreboard`), and what the errata
//! require (`matrix`, `order`).

mod counters;
mod lds;
mod matrix;
mod order;
mod scoreboard;

use std::ops::Range;

use rayon::prelude::*;

use super::equivalence::is_idle;
use super::moves::CheckedSection;
use super::{Check, Versions};
use crate::isa::{self, Family, Instruction, op};
use crate::layout::{New, Old, Span, SpanKind};
use crate::program::{Analysis, Code, Program};
use crate::rules::RuleSet;
pub use order::{Demands, member_count};
use scoreboard::Surroundings;

/// A patch that is safe only if the code around it leaves some register alone.
pub struct Dependent {
    old: Old,
    new: New,
    original: Instruction,
    code: Vec<Instruction>,
    mode: Option<u8>,
}

/// Checks the patches of each unit that depend on the code around them.
pub fn check_dependent(versions: &Versions, rules: &RuleSet, units: &[Vec<Dependent>]) -> Check {
    if units.iter().all(Vec::is_empty) {
        return Ok(());
    }
    // Few objects have such patches, so only they pay for a scan of the input.
    let input = Program::new(versions.old, rules.site_filter());
    super::first_flaw(
        units
            .par_iter()
            .map(|patches| check_in_place(versions, &input, patches)),
    )
}

fn check_in_place(versions: &Versions, input: &Program, patches: &[Dependent]) -> Check {
    let unit_of = |patch: &Dependent| input.unit_at(patch.old.0);
    for patches in patches.chunk_by(|a, b| unit_of(a) == unit_of(b)) {
        let analysis = Analysis::new(input, unit_of(&patches[0]));
        let late_scc = std::cell::OnceCell::new();
        for patch in patches {
            let around = Surroundings::at(&analysis, &late_scc, patch.old.0);
            let verdict = scoreboard::check(&patch.original, &patch.code, patch.mode, &around);
            versions.at(patch.new, verdict)?;
        }
    }
    Ok(())
}

/// The check of one unit of the result.
pub struct WaitCheck<'a> {
    versions: &'a Versions<'a>,
    analysis: &'a Analysis<'a>,
    rules: &'a RuleSet,
    demands: &'a Demands,
    raised: Vec<lds::Raised>,
    dependent: Vec<Dependent>,
    matrix_sites: Vec<u64>,
    tensor_sites: Vec<u64>,
    /// The instructions that the rules look at again.
    examined: Vec<u64>,
}

impl<'a> WaitCheck<'a> {
    pub fn new(
        versions: &'a Versions<'a>,
        analysis: &'a Analysis<'a>,
        rules: &'a RuleSet,
        demands: &'a Demands,
    ) -> Self {
        Self {
            versions,
            analysis,
            rules,
            demands,
            raised: Vec::new(),
            dependent: Vec::new(),
            matrix_sites: Vec::new(),
            tensor_sites: Vec::new(),
            examined: Vec::new(),
        }
    }

    /// Checks what needs no paths in the next range of the unit. Its spans must be checked.
    pub fn check_range(&mut self, range: Range<u64>) -> Check {
        let versions = self.versions;
        // Stubs and thunks have checks of their own.
        let Some((moved, _)) = versions.moves.origin(New(range.start)) else {
            return Ok(());
        };
        let code = versions.new.text.of(range.start);
        let old = moved.old_range(&New::range(&range));
        let [first, end] = [old.start, old.end].map(|old| moved.count_before(old));
        for span in &moved.spans[first..end] {
            if let SpanKind::Rules(_) = span.kind {
                let verdict = self.check_patch(moved, code, span);
                versions.at(moved.new_of(span).start, verdict)?;
            }
        }
        self.check_sites(moved, &moved.spans[first..], range)
    }

    /// Checks the rest, and returns the patches for [`check_dependent`].
    pub fn finish(self) -> Check<Vec<Dependent>> {
        let Self {
            versions, analysis, ..
        } = self;
        lds::check(versions, analysis, &self.raised)?;
        order::check_tensor_depth(versions, analysis, &self.tensor_sites)?;
        matrix::check(versions, analysis, &self.matrix_sites, self.demands)?;
        let trigger = self.rules.remaining_trigger(analysis, &self.examined);
        trigger.map_or(Ok(self.dependent), Err)
    }

    /// `spans` starts with the first span that can lie in the range.
    fn check_sites(
        &mut self,
        moved: &CheckedSection,
        mut spans: &[Span],
        range: Range<u64>,
    ) -> Check {
        let (code, demands) = (self.versions.new.text.of(range.start), self.demands);
        let sites = if demands.has_sites {
            &code.sites
        } else {
            &code.starts
        };
        for address in sites.within(range) {
            let Some(instruction) = code.fetch(address) else {
                continue;
            };
            self.examined
                .extend(self.rules.examines(&instruction).then_some(address));
            let verdict = match instruction.op() {
                op::S_CLAUSE => {
                    let is_passed = |span: &&Span| moved.new_of(span).start.0 <= address;
                    spans = &spans[spans.iter().take_while(is_passed).count()..];
                    order::check_clause(self.analysis, address, &instruction, moved, spans)
                }
                op => {
                    self.matrix_sites.extend(op.is_matrix().then_some(address));
                    let is_limited = demands.tensor_depth && order::is_tensor_transfer(op);
                    self.tensor_sites.extend(is_limited.then_some(address));
                    order::check_neighbours(code, address, &instruction, demands)
                }
            };
            self.versions.at(New(address), verdict)?;
        }
        Ok(())
    }

    #[inline]
    fn check_patch(&mut self, moved: &CheckedSection, code: &Code, span: &Span) -> Check {
        // An insertion is only waits, which `spans` checks along with the shape of each patch.
        let original = isa::decode(moved.bytes(span.old..moved.old.end));
        let Some(original) = original.filter(|_| span.old_size > 0) else {
            return Ok(());
        };
        let new = moved.new_of(span);
        let patch = || {
            code.following(new.start.0)
                .take_while(|(address, _)| *address < new.end.0)
        };
        if let Some(counts) = counters::Counts::of(&original) {
            let raised = counts.raised_in(patch())?;
            self.raised
                .extend(raised.map(|(address, count)| lds::Raised {
                    address,
                    count,
                    old_count: counts.get(counters::Counter::Lds),
                }));
            return Ok(());
        }
        // LDS operations stay in order, so the halves of a split need nothing between them.
        // Their first six bits show the family, which spares decoding a million of them.
        let is_lds = |address| code.word(address) >> 26 == original.words()[0] >> 26;
        let is_plain = match original.family() {
            Family::Vds => code.starts.within(New::plain(&new)).all(is_lds),
            // One instruction of the same unit has the original's registers, as `equivalence` shows.
            _ => {
                let mut working = patch().filter(|(_, part)| !is_idle(part.op()));
                let is_alike = |(_, part): (u64, Instruction)| {
                    part.family() == original.family()
                        || (part.op().is_matrix() && original.op().is_matrix())
                };
                working.next().is_none_or(is_alike) && working.next().is_none()
            }
        };
        if is_plain {
            return Ok(());
        }
        let code: Vec<_> = patch().map(|(_, part)| part).collect();
        let mode = self.analysis.modes(new.start.0).known();
        if scoreboard::check(&original, &code, mode, &Surroundings::WORST).is_err() {
            self.dependent.push(Dependent {
                old: span.old,
                new: new.start,
                original,
                code,
                mode,
            });
        }
        Ok(())
    }
}
