//! Runs the rules of a request over a program, and collects their edits.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::site::Site;
use super::{Edits, Pass, Plan, RULES, States, Trigger, positions, r8_flat_scratch_base};
use crate::error::Result;
use crate::isa::Op;
use crate::program::{Analysis, MAY_BE_DATA, Program, Watch};
use crate::request::Request;

/// Refuses a word that can run and does not decode, since no rule can say that A0 runs it.
fn check_all_is_known(program: &Program) -> Result<()> {
    let words = &program.findings.undecodable;
    Analysis::first_reachable(program, words.iter().copied()).map_or(Ok(()), |position| {
        let reason = "this is no known instruction, so no rule can make it fit for A0";
        Err(program.refuse(words[position], reason))
    })
}

/// The rules that a request runs, as bits by their position in the list.
pub struct RuleSet {
    pass: Option<Pass>,
    all: u32,
    by_opcode: Vec<u32>,
    by_selector: u32,
    watch: OnceLock<Watch>,
}

impl RuleSet {
    /// The rules of a pass, less the one whose id is `without`.
    pub fn new(pass: Option<Pass>, request: &Request, without: Option<&str>) -> Self {
        let bits = |picks: &dyn Fn(Trigger) -> bool| {
            let chosen = RULES.iter().enumerate().filter(|(_, rule)| {
                pass.is_some_and(|pass| rule.passes.contains(&pass))
                    && picks(rule.trigger)
                    && without.is_none_or(|id| rule.name.split('-').next() != Some(id))
            });
            chosen.map(|(position, _)| 1 << position).sum::<u32>()
        };
        let by_opcode = |op| {
            bits(&|trigger| match trigger {
                Trigger::Opcodes(ops) => ops(op),
                Trigger::Requested(ops) => ops(op, request),
                Trigger::FlatScratchBase => false,
            })
        };
        Self {
            pass,
            all: bits(&|_| true),
            by_opcode: Op::all().map(by_opcode).collect(),
            watch: OnceLock::new(),
            by_selector: bits(&|trigger| matches!(trigger, Trigger::FlatScratchBase)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.all == 0
    }

    /// What a [`Program`] must mark for [`plan`](Self::plan).
    pub fn watch(&self) -> &Watch {
        let also = match self.by_selector {
            0 => |_: &_| false,
            _ => r8_flat_scratch_base::may_read,
        };
        (self.watch).get_or_init(|| Watch::new(|op| self.by_opcode[op.index()] != 0, also))
    }

    /// The edits that a program needs. Of several refusals, the first in the code is returned.
    pub fn plan(&self, program: &Program) -> Result<Plan> {
        if !self.is_empty() {
            program.check_all_is_seen()?;
        }
        if self.pass == Some(Pass::B0ToA0) {
            check_all_is_known(program)?;
        }
        let units = (0..program.units.len()).into_par_iter();
        let units: Vec<_> = units.map(|unit| self.plan_unit(program, unit)).collect();
        let plan = Plan::new(units.into_iter().collect::<Result<_>>()?);
        let mut doubtful = program.doubtful.iter();
        match doubtful.find_map(|range| plan.within(program, range.clone()).next()) {
            Some((edit, _)) => {
                let reason = format_args!("it would be patched, but {MAY_BE_DATA}");
                Err(program.refuse(edit.address, reason))
            }
            None => Ok(plan),
        }
    }

    fn plan_unit(&self, program: &Program, unit: usize) -> Result<Edits> {
        let analysis = Analysis::new(program, unit);
        let states = States::default();
        let mut edits = Edits::default();
        let mut buffer = Vec::new();
        let mut triggered = 0;
        for range in program.units[unit].chunks() {
            let code = program.text.of(range.start);
            // The sites lie far apart. Asked for together, they come from memory side by side.
            for address in code.sites.within(range.clone()) {
                std::hint::black_box(code.word(address));
            }
            for address in code.sites.within(range.clone()) {
                let Some(instruction) = code.fetch(address) else {
                    continue;
                };
                let by_selector = r8_flat_scratch_base::may_read(&instruction);
                let rules = self.by_opcode[instruction.op().index()]
                    | (u32::from(by_selector) * self.by_selector);
                triggered |= rules;
                let mut site =
                    Site::new(&analysis, &states, code, address, instruction, &mut buffer);
                for position in positions(rules) {
                    let rule = &RULES[position];
                    site.run(rule.apply, 1 << position)
                        .map_err(|reason| program.refuse(address, reason).by_rule(rule.name))?;
                }
                site.finish(&mut edits);
            }
        }
        for position in positions(triggered) {
            (RULES[position].finish)(&analysis, &mut edits, 1 << position);
        }
        edits.drop_unchanged();
        Ok(edits)
    }
}
