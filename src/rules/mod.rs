//! The workarounds: what triggers each, and the instructions that replace it.
//!
//! A rule sees one instruction at a time, as a [`Site`], and knows nothing of where its code will
//! go. To add one, write its file and name it in [`rules!`].

mod denormals;
mod edits;
pub mod entry;
mod matrix;
mod planner;
mod scratch;
mod site;
mod small_float;
mod waits;

use std::cell::OnceCell;

pub use edits::{Edit, EditPlan, Edits, FixUp, FixUpKind};
pub use matrix::is_low_precision;
pub use planner::RuleSet;
use site::Site;

use crate::isa::Op;
use crate::program::{Analysis, Code, Solution};
use crate::request::Request;

macro_rules! rules {
    ($($module:ident: $title:literal,)*) => {
        $(mod $module;)*
        /// In the order in which they see a site.
        const RULES: &[Rule] = &[$($module::RULE),*];
        /// What each rule does to a site, as the summary shows it. The order is that of `RULES`.
        const TITLES: &[&str] = &[$($title),*];
    };
}

rules! {
    t1_missing_instruction: "missing instruction",
    r2_cluster_load: "cluster load made global",
    r3_barrier_first: "barrier signal made plain",
    r4_two_address_ds: "two-address LDS split",
    r5_ds_addtid: "LDS lane address computed",
    r6_tensor_mask: "multicast mask cleared",
    r7_strict_tensor_mask: "multicast mask guarded",
    r8_flat_scratch_base: "scratch base read fixed",
    r9_mode_write: "mode write spaced",
    r10_add_pc: "long jump replaced",
    r11_known_gaps: "endless sleep limited",
    m0_unsupported_forms: "unsupported matrix form",
    m1_prefix_source: "scale prefix fixed",
    m2_bare_f8f6f4: "scale prefix added",
    m3_k128_f32: "FP8 matrix form replaced",
    m4_k128_f16: "FP8 matrix summed in f32",
    m5_m32_fp4: "FP4 matrix split",
    c1_ue5m3: "UE5M3 conversion emulated",
    c2_unsupported_conversions: "scaled conversion emulated",
    h1_permute_follower: "permute spaced",
    h2_dual_last_vgpr: "dual instruction split",
    h3_tensor_depth: "tensor queue limited",
    // These work on the final code, and each sees the edits of the one before.
    w1_lds_wait: "LDS wait raised",
    m7_spacing: "matrix instruction spaced",
    m8_completion_wait: "matrix result awaited",
    r1_clause: "clause removed",
}

const _: () = assert!(
    RULES.len() <= 32,
    "a set of rules has a bit for each in a `u32`"
);

/// Why a site cannot be patched.
type Reason = &'static str;
type RuleResult<T = ()> = std::result::Result<T, Reason>;

struct Rule {
    /// Its id, a hyphen and a few words, as reports show it.
    name: &'static str,
    passes: &'static [Pass],
    trigger: Trigger,
    /// Patches a site, or leaves it alone if it is fit already.
    apply: fn(&mut Site) -> RuleResult,
    /// Runs over a unit's edits once all its sites are done; it gets the rule's bit.
    finish: fn(&Analysis, &mut Edits, u32),
    /// Whether code inserted in front of an address would break up what the rule looks for.
    binds: fn(&Code, u64) -> bool,
    /// Whether its work is done in `finish`. The verifier then has a check of its own for it.
    works_on_final_code: bool,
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

/// The data-flow solutions for a unit. Each is solved when a site first asks for it.
#[derive(Default)]
struct States {
    prologues: MissingPrologues,
    before_first_access: OnceCell<Solution<bool>>,
    denormals: OnceCell<Solution<denormals::Values>>,
    late_scc: OnceCell<Solution<r7_strict_tensor_mask::LateScc>>,
    tensors_in_flight: OnceCell<Solution<u32>>,
}

/// Which kernels may run without an entry prologue after the rewrite.
#[derive(Clone, Copy, Default)]
enum MissingPrologues {
    #[default]
    None,
    /// The request adds none, so a caller in another object may lack one.
    InOtherObjects,
    /// A kernel of this object lacks one too.
    Anywhere,
}

impl States {
    fn new(prologues: MissingPrologues) -> Self {
        Self {
            prologues,
            ..Self::default()
        }
    }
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
    const fn new(
        name: &'static str,
        ops: fn(Op) -> bool,
        apply: fn(&mut Site) -> RuleResult,
    ) -> Self {
        Self {
            name,
            passes: &[Pass::B0ToA0],
            trigger: Trigger::Opcodes(ops),
            apply,
            finish: |_, _, _| {},
            binds: |_, _| false,
            works_on_final_code: false,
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

/// What the rule with a name does, in a few words.
pub fn title(name: &str) -> Option<&'static str> {
    let position = RULES.iter().position(|rule| rule.name == name)?;
    Some(TITLES[position])
}

/// Whether code may be inserted in front of an address without hiding an earlier patch.
pub fn may_insert_before(code: &Code, address: u64) -> bool {
    !RULES.iter().any(|rule| (rule.binds)(code, address))
}
