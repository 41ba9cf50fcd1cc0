//! Finds registers that a patch may overwrite.
//!
//! In order of preference: one that no code in the same wave names; an unused `vcc_hi`; one that
//! is proven dead at the site; for VGPRs a larger allocation; and for SGPRs a live one, spilled to
//! a lane of a VGPR. Only a dead or spilled one can still have a load or a replay under way, so
//! only those cost waits.
//!
//! The calling convention never makes a register free: compilers keep values in any register that
//! they know a callee to leave alone. It narrows the choice where callers may be out of sight. Those
//! expect the callee-saved registers back, and a function can pass on or return an argument without
//! naming it, so there a dead register comes first.
//!
//! A call through a pointer may lead out of sight too. What one such callee returns can reach the
//! next unnamed, so around these calls an argument register is taken only if it is dead. The callee
//! may have used any other register, so those cost waits as well.

use std::ops::Range;

use super::site::Arg;
use super::{RuleResult, Site, waits};
use crate::isa::op;
use crate::program::{Needs, Registers, SGPRS, VGPRS};

const NO_SGPRS: &str = "its patch needs a scratch SGPR: all are in use, and no VGPR is free to \
                        spill one to";
const NO_SPILL_FOR_CALLERS: &str = "its patch needs a scratch SGPR: all are in use, and a spill \
                                    could overwrite a lane that its callers in other objects use";
const NO_VGPRS: &str = "its patch needs scratch VGPRs: all are in use, and more would not leave \
                        room for a workgroup, or the metadata does not show that they would";
const NO_VGPRS_IN_CALLERS: &str =
    "its patch needs more VGPRs, which its callers in other objects would lack";

/// The selector of `vcc_lo`.
const VCC: u8 = 106;

/// Live SGPRs that wait in the lanes of one VGPR while a patch uses them.
pub struct Spills {
    vgpr: u16,
    /// By lane.
    sgprs: Vec<u8>,
}

/// The first of `count` SGPRs that are not `taken`. VCC serves too, as a whole or by its high half.
fn find_sgprs(taken: &Registers, count: u8) -> Option<u8> {
    let vcc = VCC + 2 - count..VCC + 2;
    let is_free = vcc.clone().all(|selector| !taken.has_scalar(selector));
    taken.free_sgprs(count, 0).or(is_free.then_some(vcc.start))
}

/// The first of `count` VGPRs among `numbers` that are not `taken`; an even one if several.
fn find_vgprs(taken: &Registers, count: u16, numbers: Range<u16>) -> Option<u16> {
    let end = numbers.end;
    let mut aligned = numbers.filter(|first| count == 1 || first.is_multiple_of(2));
    aligned.find(|&first| {
        first + count <= end && (first..first + count).all(|number| !taken.has_vector(number))
    })
}

/// The VGPRs of the waves that reach a site.
struct VgprCounts {
    /// What all of them have.
    allocated: u16,
    /// What all of them can be given.
    most: u16,
    /// What those of this object's kernels can be given.
    most_in_object: u16,
}

impl Site<'_> {
    /// Declares that the patch overwrites these registers.
    pub fn clobber(&mut self, add: impl FnOnce(&mut Registers)) {
        add(self.scratch.get_or_insert_default());
    }

    pub fn live_after(&self) -> Registers {
        self.analysis.live_after(self.address)
    }

    /// The instruction's own registers, and the scratch that is taken already.
    fn busy(&self) -> Registers {
        let own = Registers::of(&self.instruction, self.modes().known(), |_| true);
        self.scratch
            .as_ref()
            .map_or(own, |scratch| own.with(scratch))
    }

    /// All that code in the same wave names, or may share with code that we cannot see.
    fn named(&self) -> Registers {
        let (program, unit) = (self.analysis.program, self.analysis.unit);
        program.occupied_around(unit).with(&self.busy())
    }

    /// The registers for which other code may have left work in flight.
    fn maybe_in_flight(&self) -> Registers {
        self.analysis.program.named_around(self.analysis.unit)
    }

    /// Takes one SGPR, or an aligned pair, and returns its selector. It spills if it must.
    pub fn scratch_sgprs(&mut self, count: u8) -> RuleResult<u8> {
        match self.free_sgprs(count) {
            Some(first) => Ok(first),
            None => self.spill_sgprs(count),
        }
    }

    /// [`scratch_sgprs`](Self::scratch_sgprs), for a patch that has a better way than to spill.
    pub fn free_sgprs(&mut self, count: u8) -> Option<u8> {
        let named = self.named();
        let unnamed = named
            .free_sgprs(count, named.sgpr_count())
            .or_else(|| find_sgprs(&named, count).filter(|&first| first != VCC));
        let outside = |live: Registers| find_sgprs(&live.with(&self.busy()), count);
        let dead = match unnamed {
            Some(_) if self.analysis.owners().is_known => None,
            Some(_) => outside(self.live_after()),
            None => outside(self.live_after())
                .or_else(|| outside(self.analysis.program.live_sgprs(self.address))),
        };
        let first = dead.or(unnamed)?;
        if dead.is_some() || self.maybe_in_flight().has_scalar(first) {
            self.await_borrowed_sgprs();
        }
        if dead.is_none() && first < SGPRS {
            self.needs = self.needs.max(&Needs::for_sgprs(first + count));
        }
        self.clobber(|scratch| scratch.add_scalars(first..first + count));
        Some(first)
    }

    fn await_borrowed_sgprs(&mut self) {
        self.wait_once(waits::scalar_loads());
        self.wait_once(waits::replays());
    }

    fn spill_sgprs(&mut self, count: u8) -> RuleResult<u8> {
        self.mode()?;
        let first = self.busy().free_sgprs(count, 0).ok_or(NO_SGPRS)?;
        if self.analysis.owners().has_foreign_kernels {
            return Err(NO_SPILL_FOR_CALLERS);
        }
        let mut spills = match self.spills.take() {
            Some(spills) => spills,
            None => Spills {
                vgpr: self.whole_wave_vgpr(true).ok_or(NO_SGPRS)?,
                sgprs: Vec::new(),
            },
        };
        self.await_borrowed_sgprs();
        for sgpr in first..first + count {
            let lane = Arg::int(spills.sgprs.len() as i32);
            let operands = [Arg::Vgpr(spills.vgpr), Arg::sgpr(sgpr), lane];
            self.emit(op::V_WRITELANE_B32, &operands)?;
            spills.sgprs.push(sgpr);
        }
        // R7 recognises its own patch only with no bank switch inside.
        self.restore_mode();
        self.spills = Some(spills);
        self.needs = self.needs.max(&Needs::for_sgprs(first + count));
        self.clobber(|scratch| scratch.add_scalars(first..first + count));
        Ok(first)
    }

    /// Gives the spilled SGPRs their values back, at the end of a rule's patch.
    pub(super) fn reload_spills(&mut self) -> RuleResult {
        let Some(Spills { vgpr, sgprs }) = self.spills.take() else {
            return Ok(());
        };
        (0..).zip(sgprs).try_for_each(|(lane, sgpr)| {
            let lane = Arg::int(lane);
            self.emit(
                op::V_READLANE_B32,
                &[Arg::sgpr(sgpr), Arg::Vgpr(vgpr), lane],
            )
        })
    }

    fn vgpr_counts(&self) -> VgprCounts {
        let (program, unit) = (self.analysis.program, self.analysis.unit);
        let owners = self.analysis.owners();
        let [local, most_in_object] =
            [owners.fewest_vgprs, owners.vgpr_limit].map(|count| count.min(VGPRS.into()) as u16);
        let unseen = match owners.is_known {
            true => VGPRS,
            false => program.vgprs_of_unseen_callers(unit),
        };
        VgprCounts {
            allocated: local.min(unseen),
            most: match owners.has_foreign_kernels {
                true => most_in_object.min(unseen),
                false => most_in_object,
            },
            most_in_object,
        }
    }

    /// The first of `count` VGPRs below `end` that no code names, if possible above all that it does.
    fn unnamed_vgprs(&self, count: u16, end: u16) -> Option<u16> {
        let named = self.named();
        find_vgprs(&named, count, named.vgpr_count()..end)
            .or_else(|| find_vgprs(&named, count, 0..end))
    }

    /// Takes `count` VGPRs in a row, from an even number if several, and returns the first. Only
    /// their active lanes may be written.
    pub fn scratch_vgprs(&mut self, count: u16) -> RuleResult<u16> {
        self.mode()?;
        let counts = self.vgpr_counts();
        let outside = |live: Registers| {
            let taken = live.with(&self.busy());
            find_vgprs(&taken, count, 0..counts.allocated)
        };
        let spare = self.unnamed_vgprs(count, counts.allocated);
        let unnamed = spare.or_else(|| self.unnamed_vgprs(count, counts.most));
        let dead = match (spare, unnamed) {
            (Some(_), _) if self.analysis.owners().is_known => None,
            (_, Some(_)) => outside(self.live_after()),
            (_, None) => outside(self.live_after())
                .or_else(|| outside(self.analysis.program.live_vgprs_after(self.address))),
        };
        let first = dead.or(unnamed).ok_or_else(|| {
            match self.unnamed_vgprs(count, counts.most_in_object) {
                Some(_) => NO_VGPRS_IN_CALLERS,
                None => NO_VGPRS,
            }
        })?;
        if dead.is_some() {
            self.await_borrowed_vgprs();
        }
        self.take_vgprs(first..first + count);
        Ok(first)
    }

    /// Takes a VGPR whose inactive lanes may be written too. The caller checks that the bank mode
    /// is known.
    ///
    /// It must be one that no code names. A caller in another object may have a value in the
    /// inactive lanes of any register.
    pub fn whole_wave_vgpr(&mut self, may_grow: bool) -> Option<u16> {
        if self.analysis.owners().has_foreign_kernels {
            return None;
        }
        let counts = self.vgpr_counts();
        let grown = || self.unnamed_vgprs(1, counts.most).filter(|_| may_grow);
        let number = self.unnamed_vgprs(1, counts.allocated).or_else(grown)?;
        self.take_vgprs(number..number + 1);
        Some(number)
    }

    fn take_vgprs(&mut self, numbers: Range<u16>) {
        if self.maybe_in_flight().has_vector(numbers.start) {
            self.await_borrowed_vgprs();
        }
        let vgprs = u32::from(numbers.end);
        self.needs = self.needs.max(&Needs { sgprs: 0, vgprs });
        self.clobber(|scratch| scratch.add_vectors(numbers));
    }

    fn await_borrowed_vgprs(&mut self) {
        if !std::mem::replace(&mut self.has_borrowed_vgpr, true) {
            self.push(waits::vector_loads());
            self.push(waits::replays());
            self.push(waits::vector_sources());
        }
    }
}
