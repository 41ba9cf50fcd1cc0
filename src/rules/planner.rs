//! Runs the rules of a request over a program, and collects their edits.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::site::Site;
use super::{
    EditPlan, Edits, MissingPrologues, Pass, RULES, Rule, States, Trigger, entry, names, positions,
    r8_flat_scratch_base,
};
use crate::error::Result;
use crate::isa::{Instruction, Op, op};
use crate::program::{Analysis, Code, Program, SiteFilter, within};
use crate::request::Request;
use crate::target::Processor;
use crate::unpatchable::{Cause, Survey, TRAP, Unpatchable};

/// The rules that a request runs, as bits by their position in the list.
pub struct RuleSet {
    pass: Option<Pass>,
    adds_prologues: bool,
    all: u32,
    /// Those that work on the final code.
    on_final_code: u32,
    by_opcode: Vec<u32>,
    by_selector: u32,
    /// Those that look at the DPP forms which only gfx1251 has.
    by_wide_dpp: u32,
    site_filter: OnceLock<SiteFilter>,
}

fn id(rule: &Rule) -> &'static str {
    rule.name.split('-').next().unwrap_or_default()
}

impl RuleSet {
    /// The rules of a pass, less the one whose id is `without`.
    pub fn new(pass: Option<Pass>, request: &Request, without: Option<&str>) -> Self {
        let bits = |picks: &dyn Fn(&Rule) -> bool| {
            let picked = RULES.iter().enumerate().filter(|(_, rule)| picks(rule));
            picked.map(|(position, _)| 1 << position).sum::<u32>()
        };
        let all = bits(&|rule| {
            pass.is_some_and(|pass| rule.passes.contains(&pass)) && without != Some(id(rule))
        });
        let mut by_opcode = vec![0; Op::all().count()];
        for position in positions(all) {
            let is_trigger = |op: &Op| match RULES[position].trigger {
                Trigger::Opcodes(ops) => ops(*op),
                Trigger::Requested(ops) => ops(*op, request),
                Trigger::FlatScratchBase => false,
            };
            for op in Op::all().filter(is_trigger) {
                by_opcode[op.index()] |= 1 << position;
            }
        }
        Self {
            pass,
            adds_prologues: request.entry_trampolines,
            all,
            on_final_code: bits(&|rule| rule.works_on_final_code),
            by_opcode,
            by_wide_dpp: match request.target_processor() {
                Processor::Gfx1251 => 0,
                _ => all & bits(&|rule| matches!(rule.trigger, Trigger::Requested(_))),
            },
            site_filter: OnceLock::new(),
            by_selector: all & bits(&|rule| matches!(rule.trigger, Trigger::FlatScratchBase)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.all == 0
    }

    /// Whether the rule with this id, such as `M7`, is among them.
    pub fn runs(&self, rule_id: &str) -> bool {
        positions(self.all).any(|position| id(&RULES[position]) == rule_id)
    }

    /// Whether they make B0 code fit for A0. A word that does not decode is then refused.
    pub fn is_b0_to_a0(&self) -> bool {
        self.pass == Some(Pass::B0ToA0)
    }

    /// The rules that look at an instruction, as bits.
    #[inline]
    pub fn triggered_by(&self, instruction: &Instruction) -> u32 {
        let by_selector = r8_flat_scratch_base::may_read(instruction);
        self.by_opcode[instruction.op().index()]
            | (u32::from(by_selector) * self.by_selector)
            | (u32::from(instruction.has_wide_dpp()) * self.by_wide_dpp)
    }

    /// What a [`Program`] must mark for these rules.
    pub fn site_filter(&self) -> &SiteFilter {
        let also = match self.by_selector {
            0 => Instruction::has_wide_dpp,
            _ => {
                |found: &Instruction| found.has_wide_dpp() || r8_flat_scratch_base::may_read(found)
            }
        };
        let is_site =
            |op: Op| self.by_opcode[op.index()] != 0 || (op == op::S_TRAP && !self.is_empty());
        self.site_filter
            .get_or_init(|| SiteFilter::new(is_site, also))
    }

    /// The edits that a program needs, and every site for which there is none.
    pub fn survey(&self, program: &Program) -> Result<Survey> {
        if !self.is_empty() {
            program.check_no_hidden_instructions()?;
        }
        let prologues = self.missing_prologues(program);
        let units = (0..program.units.len()).into_par_iter();
        let (edits, sites): (Vec<_>, Vec<_>) = units
            .map(|unit| self.plan_unit(program, unit, prologues))
            .unzip();
        let plan = EditPlan::new(edits);
        let (mut traps, mut unpatchable): (Vec<_>, Vec<_>) = sites
            .into_iter()
            .flatten()
            .partition(Unpatchable::is_trapped);
        traps.sort_by_key(|site| site.address);
        unpatchable.sort_by_key(|site| site.address);
        add_possible_data(program, &plan, &mut unpatchable);
        Ok(Survey {
            plan,
            unpatchable,
            traps,
        })
    }

    fn missing_prologues(&self, program: &Program) -> MissingPrologues {
        let lacks = |entry: &entry::KernelEntry| entry.missing.is_some();
        match self.is_b0_to_a0() && !self.adds_prologues {
            false => MissingPrologues::None,
            true if entry::survey(program.object).iter().any(lacks) => MissingPrologues::Anywhere,
            true => MissingPrologues::InOtherObjects,
        }
    }

    /// Whether a rule may patch or refuse an instruction for its own sake.
    #[inline]
    pub fn examines(&self, instruction: &Instruction) -> bool {
        self.triggered_by(instruction) & !self.on_final_code != 0
    }

    /// For the verifier: says what is left to patch or refuse in a unit of a result. `sites` are
    /// its instructions that the rules [examine](Self::examines).
    pub fn remaining_trigger(&self, analysis: &Analysis, sites: &[u64]) -> Option<String> {
        let program = analysis.program;
        let mut planner = UnitPlanner::new(self, analysis, MissingPrologues::None);
        sites
            .iter()
            .for_each(|&address| planner.visit(program.text.of(address), address));
        if let Some(site) = planner.unpatchable.iter().find(|site| !site.is_trapped()) {
            return Some(format!("a trigger remains: {}", site.refusal(program)));
        }
        let edit = planner.edits.list().iter().find(|edit| edit.rules != 0)?;
        let rules = names(edit.rules).collect::<Vec<_>>().join(", ");
        Some(format!(
            "a trigger of {rules} remains: {}",
            program.describe(edit.address)
        ))
    }

    /// A unit's edits, and its sites that have none: those that are refused or are traps already.
    fn plan_unit(
        &self,
        program: &Program,
        unit: usize,
        prologues: MissingPrologues,
    ) -> (Edits, Vec<Unpatchable>) {
        let analysis = Analysis::new(program, unit);
        let mut planner = UnitPlanner::new(self, &analysis, prologues);
        for range in program.units[unit].chunks() {
            let code = program.text.of(range.start);
            // The sites lie far apart. Asked for together, they come from memory side by side.
            for address in code.sites.within(range.clone()) {
                std::hint::black_box(code.word(address));
            }
            code.sites
                .within(range)
                .for_each(|address| planner.visit(code, address));
        }
        let UnitPlanner {
            mut edits,
            unpatchable,
            triggered,
            ..
        } = planner;
        // A `finish` step may rely on every site of its rule having been patched.
        if unpatchable.iter().all(Unpatchable::is_trapped) {
            for position in positions(triggered) {
                (RULES[position].finish)(&analysis, &mut edits, 1 << position);
            }
        }
        edits.drop_unchanged();
        (edits, unpatchable)
    }

    /// The words of a unit that can run and do not decode.
    fn unknown_words(&self, analysis: &Analysis) -> Vec<Unpatchable> {
        let program = analysis.program;
        let ranges = program.units[analysis.unit].ranges.iter();
        let words = ranges.flat_map(|range| within(&program.scan.undecodable, range, |&at| at));
        let refused =
            words.filter(|&&address| self.is_b0_to_a0() && analysis.is_reachable(address));
        let cause = Cause::UnknownWord;
        refused
            .map(|&address| Unpatchable { address, cause })
            .collect()
    }
}

/// Applies the rules to the sites of one unit, in the order of their addresses.
struct UnitPlanner<'a> {
    rules: &'a RuleSet,
    analysis: &'a Analysis<'a>,
    states: States,
    /// Holds the patch of each site in turn.
    buffer: Vec<Instruction>,
    edits: Edits,
    unpatchable: Vec<Unpatchable>,
    /// The rules that have seen a site, as bits.
    triggered: u32,
}

impl<'a> UnitPlanner<'a> {
    fn new(rules: &'a RuleSet, analysis: &'a Analysis<'a>, prologues: MissingPrologues) -> Self {
        Self {
            rules,
            analysis,
            states: States::new(prologues),
            buffer: Vec::new(),
            edits: Edits::default(),
            unpatchable: rules.unknown_words(analysis),
            triggered: 0,
        }
    }

    #[inline]
    fn visit(&mut self, code: &Code, address: u64) {
        let Some(instruction) = code.fetch(address) else {
            return;
        };
        if code.word(address) == TRAP {
            let cause = Cause::Trapped;
            self.unpatchable.push(Unpatchable { address, cause });
        }
        let rules = self.rules.triggered_by(&instruction);
        self.triggered |= rules;
        let mut site = Site::new(
            self.analysis,
            &self.states,
            code,
            address,
            instruction,
            &mut self.buffer,
        );
        let outcome = positions(rules).try_for_each(|position| {
            let Rule { name, apply, .. } = RULES[position];
            let outcome = site.run(apply, 1 << position);
            outcome.map_err(|reason| Cause::Rule { name, reason })
        });
        match outcome {
            Ok(()) => site.finish(&mut self.edits),
            Err(cause) => self.unpatchable.push(Unpatchable { address, cause }),
        }
    }
}

/// Refuses each site that a rule changes or refuses in bytes that may be data. The list stays sorted.
fn add_possible_data(program: &Program, plan: &EditPlan, unpatchable: &mut Vec<Unpatchable>) {
    let cause = Cause::MayBeData;
    let mut patched = Vec::new();
    for range in &program.doubtful {
        let first = unpatchable.partition_point(|site| site.address < range.start);
        let refused = unpatchable[first..].iter_mut();
        refused
            .take_while(|site| site.address < range.end)
            .for_each(|site| site.cause = cause);
        let addresses = plan.within(program, range.clone()).map(|e| e.0.address);
        patched.extend(addresses.map(|address| Unpatchable { address, cause }));
    }
    unpatchable.extend(patched);
    unpatchable.sort_by_key(|site| site.address);
    unpatchable.dedup_by_key(|site| site.address);
}
