//! The one pass over the code of the result.
//!
//! Each stretch gets the checks of its spans and of its waits together, while it is in the CPU's
//! cache. All checks of a unit share one analysis.

use rayon::prelude::*;

use super::branches::Islands;
use super::equivalence::{Proven, Prover};
use super::liveness::ClobberingPatch;
use super::spans::SpanCheck;
use super::tables::Fields;
use super::waits::{self, Demands, Dependent, WaitCheck};
use super::{Check, Versions};
use crate::program::Analysis;
use crate::rules::RuleSet;

/// What is known of code whose spans hold.
pub struct CheckedCode {
    pub clobbering: Vec<ClobberingPatch>,
    /// Whether it is fit for the target. A flaw here is reported only if there is no other.
    pub hazards: Check,
}

pub fn check(
    versions: &Versions,
    islands: &Islands,
    fields: &Fields,
    rules: &RuleSet,
) -> Check<CheckedCode> {
    let spans = SpanCheck::new(versions, islands, fields);
    let demands = Demands::of(rules);
    let units = (0..versions.new.units.len()).into_par_iter();
    let units = units.map_init(Proven::default, |proven, unit| {
        let analysis = &Analysis::new(versions.new, unit);
        let prover = &Prover::new(analysis, proven);
        let mut clobbering = Vec::new();
        let mut waits = WaitCheck::new(versions, analysis, rules, &demands);
        let mut hazards = Ok(());
        for range in versions.new.units[unit].chunks() {
            spans.check(analysis, prover, &range, &mut clobbering)?;
            hazards = hazards.and_then(|()| waits.check_range(range));
        }
        Ok((clobbering, hazards.and_then(|()| waits.finish())))
    });
    type Found = (Vec<ClobberingPatch>, Check<Vec<Dependent>>);
    let is_blank = |(clobbering, dependent): &Found| {
        clobbering.is_empty() && dependent.as_ref().is_ok_and(Vec::is_empty)
    };
    let units: Vec<Check<Found>> = units
        .filter(|unit| !unit.as_ref().is_ok_and(is_blank))
        .collect();
    let (clobbering, dependent): (Vec<_>, Vec<_>) = units.into_iter().collect::<Check<_>>()?;
    let dependent: Check<Vec<_>> = dependent.into_iter().collect();
    Ok(CheckedCode {
        clobbering: clobbering.into_iter().flatten().collect(),
        hazards: dependent
            .and_then(|units| waits::check_dependent(versions, rules, &units))
            .and_then(|()| check_all_was_examined(versions, rules)),
    })
}

/// No jump may lead into an instruction, where no rule has looked.
fn check_all_was_examined(versions: &Versions, rules: &RuleSet) -> Check {
    let hidden = (!rules.is_empty()).then(|| versions.new.check_no_hidden_instructions().err());
    hidden
        .flatten()
        .map_or(Ok(()), |error| Err(format!("a trigger remains: {error}")))
}
