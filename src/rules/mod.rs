//! The workarounds: what triggers each, and the instructions that replace it.
//!
//! A rule sees one instruction at a time, as a [`Site`], and knows nothing of where its code will
//! go. To add one, write its file and name it in [`rules!`].

mod denormals;
mod edits;
pub mod entry;
mod matrix;
mod scratch;
mod site;
mod small_float;
mod waits;

use std::cell::OnceCell;
use std::sync::OnceLock;

use rayon::prelude::*;

pub use edits::{Edit, Edits, FixUp, FixUpKind, Plan};
use site::Site;

use crate::error::Result;
use crate::isa::Op;
use crate::program::{Analysis, Code, MAY_BE_DATA, Program, Solution, Watch};
use crate::request::Request;

macro_rules! rules {
    ($($module:ident,)*) => {
        $(mod $module;)*
        /// In the order in which they see a site.
        const RULES: &[Rule] = &[$($module::RULE),*];
    };
}

rules! {
    t1_missing_instruction,
    r1_clause,
    r1_patched_clause,
    r2_cluster_load,
    r3_barrier_first,
    r4_two_address_ds,
    r5_ds_addtid,
    r6_tensor_mask,
    r7_strict_tensor_mask,
    r8_flat_scratch_base,
    r9_mode_write,
    r10_add_pc,
    r11_known_gaps,
    m0_unsupported_forms,
    m1_prefix_source,
    m2_bare_f8f6f4,
    m3_k128_f32,
    m4_k128_f16,
    m5_m32_fp4,
    m8_completion_wait,
    m7_spacing,
    c1_ue5m3,
    c2_unsupported_conversions,
    h1_permute_follower,
    h2_dual_last_vgpr,
    h3_tensor_depth,
}

/// Why a site cannot be patched.
type Reason = &'static str;
type Outcome<T = ()> = std::result::Result<T, Reason>;

struct Rule {
    /// Its id, a hyphen and a few words, as reports show it.
    name: &'static str,
    passes: &'static [Pass],
    trigger: Trigger,
    /// Patches a site, or leaves it alone if it is fit already.
    apply: fn(&mut Site) -> Outcome,
    /// Runs over a unit's edits once all its sites are done; it gets the rule's bit.
    finish: fn(&Analysis, &mut Edits, u32),
    /// Whether code inserted in front of an address would break up what the rule looks for.
    binds: fn(&Code, u64) -> bool,
}

/// Which request runs a rule.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    B0ToA0,
    StrictB0,
    /// Any other request for A0 or in strict mode: only the hazards that both steppings have.
    BothSteppings,
}

impl Pass {
    const ALL: &[Self] = &[Self::B0ToA0, Self::StrictB0, Self::BothSteppings];
}

/// What rules follow along the paths of a unit, each solved when a site first asks for it.
#[derive(Default)]
struct States {
    denormals: OnceCell<Solution<denormals::Values>>,
    late_scc: OnceCell<Solution<r7_strict_tensor_mask::LateScc>>,
    tensors_in_flight: OnceCell<Solution<u32>>,
}

#[derive(Clone, Copy)]
enum Trigger {
    Opcodes(fn(Op) -> bool),
    /// Opcodes that depend on the request.
    Requested(fn(Op, &Request) -> bool),
    /// Any instruction with selector 230 or 231 where a source field can be.
    FlatScratchBase,
}

impl Rule {
    const fn new(name: &'static str, ops: fn(Op) -> bool, apply: fn(&mut Site) -> Outcome) -> Self {
        Self {
            name,
            passes: &[Pass::B0ToA0],
            trigger: Trigger::Opcodes(ops),
            apply,
            finish: |_, _, _| {},
            binds: |_, _| false,
        }
    }
}

/// The positions of the bits that are set.
pub fn positions(mut bits: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        position
    })
}

/// The names of the rules whose bits are set.
pub fn names(bits: u32) -> impl Iterator<Item = &'static str> {
    positions(bits).map(|position| RULES[position].name)
}

/// Whether code may be inserted in front of an address without hiding an earlier patch.
pub fn may_insert_before(code: &Code, address: u64) -> bool {
    !RULES.iter().any(|rule| (rule.binds)(code, address))
}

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
