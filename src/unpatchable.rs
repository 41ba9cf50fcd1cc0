//! Sites that no rule can patch, and the trap that may stand in their place.

use std::fmt::Display;

use crate::error::{Refusal, Result};
use crate::isa::{field, op, word_of};
use crate::program::{MAY_BE_DATA, Program};
use crate::rules::EditPlan;

const UNKNOWN_WORD: &str = "this is no known instruction, so no rule can make it fit for A0";

/// `s_trap 0xa002`, the first word of a trap. The hardware reads only the low four bits, and 2 is
/// the id of `__builtin_trap`, on which the runtime aborts the queue. The high bits let a later run
/// tell our traps from the program's own.
pub const TRAP: u32 = word_of(op::S_TRAP, &[(field::SIMM16, 0xA002)]);
/// `s_trap 2`, which fills the other words of the instruction that a trap replaces.
const TRAP_FILL: u32 = word_of(op::S_TRAP, &[(field::SIMM16, 2)]);

/// The words that replace the instruction, or the unknown word, at `address`.
pub fn trap_words(program: &Program, address: u64) -> &'static [u32] {
    let instruction = program.text.fetch(address);
    &[TRAP, TRAP_FILL, TRAP_FILL, TRAP_FILL][..instruction.map_or(1, |known| known.words().len())]
}

/// An instruction or word that cannot be made fit for the target.
#[derive(Clone, Copy)]
pub struct Unpatchable {
    pub address: u64,
    pub cause: Cause,
}

#[derive(Clone, Copy)]
pub enum Cause {
    /// A rule has no patch for this form, or no registers for it.
    Rule {
        name: &'static str,
        reason: &'static str,
    },
    /// The word can run and does not decode, so no rule can say that A0 runs it.
    UnknownWord,
    /// A rule applies to the bytes, but they may be data.
    MayBeData,
    /// Code must move for a patch or a prologue, and this reference to code could not follow it.
    Obstacle { reason: &'static str },
    /// An earlier rewrite has put a trap here.
    Trapped,
}

/// What the rules made of a program.
pub struct Survey {
    /// It is complete only if no site is unpatchable.
    pub plan: EditPlan,
    /// By address.
    pub unpatchable: Vec<Unpatchable>,
    /// The traps of earlier rewrites, by address.
    pub traps: Vec<Unpatchable>,
}

impl Survey {
    /// The plan, or the first refusal.
    pub fn into_plan(self, program: &Program) -> Result<EditPlan> {
        let first = self.unpatchable.first();
        first.map_or(Ok(self.plan), |site| Err(site.refusal(program).into()))
    }
}

impl Unpatchable {
    pub fn is_trapped(&self) -> bool {
        matches!(self.cause, Cause::Trapped)
    }

    pub fn refusal(&self, program: &Program) -> Refusal {
        let (reason, rule) = match self.cause {
            Cause::Rule { name, reason } => (format!("{reason} ({name})"), Some(name)),
            Cause::UnknownWord => (UNKNOWN_WORD.into(), None),
            Cause::MayBeData => (format!("it would be patched, but {MAY_BE_DATA}"), None),
            Cause::Obstacle { reason } => (format!("{reason}, so the code cannot move"), None),
            Cause::Trapped => ("an earlier rewrite could not patch this site".into(), None),
        };
        Refusal {
            rule,
            ..Refusal::of_site(program, self.address, reason)
        }
    }
}

impl Refusal {
    /// The refusal of the instruction at a code address.
    pub(crate) fn of_site(program: &Program, address: u64, reason: impl Display) -> Self {
        Self {
            message: format!("{}: {reason}", program.describe(address)),
            kernel: Some(program.name_at(address)),
            address: Some(program.object.display_address(address)),
            code_address: Some(address),
            ..Self::default()
        }
    }
}
