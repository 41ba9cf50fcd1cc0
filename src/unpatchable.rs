//! Sites that no rule can patch, and the trap that may stand in their place.

use crate::error::{Error, Result};
use crate::program::{MAY_BE_DATA, Program};
use crate::rules::Plan;

/// `s_trap 0xa002`, the first word of a trap. The hardware reads only the low four bits, and 2 is
/// the id of `__builtin_trap`, on which the runtime aborts the queue. The high bits let a later run
/// tell our traps from the program's own.
pub const TRAP: u32 = 0xBF90_A002;
/// `s_trap 2`, which fills the other words of the instruction that a trap replaces.
pub const TRAP_FILL: u32 = 0xBF90_0002;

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
    /// An earlier rewrite has put a trap here.
    Trapped,
}

/// What the rules made of a program.
pub struct Survey {
    /// It is complete only if no site is unpatchable.
    pub plan: Plan,
    /// By address.
    pub unpatchable: Vec<Unpatchable>,
    /// The traps of earlier rewrites, by address.
    pub traps: Vec<Unpatchable>,
}

impl Survey {
    /// The plan, or the first refusal.
    pub fn into_plan(self, program: &Program) -> Result<Plan> {
        let first = self.unpatchable.first();
        first.map_or(Ok(self.plan), |site| Err(site.refuse(program)))
    }
}

impl Unpatchable {
    pub fn refuse(&self, program: &Program) -> Error {
        let refuse = |reason: &str| program.refuse(self.address, reason);
        match self.cause {
            Cause::Rule { name, reason } => refuse(reason).by_rule(name),
            Cause::UnknownWord => {
                refuse("this is no known instruction, so no rule can make it fit for A0")
            }
            Cause::MayBeData => refuse(&format!("it would be patched, but {MAY_BE_DATA}")),
            Cause::Trapped => refuse("an earlier rewrite could not patch this site"),
        }
    }
}
