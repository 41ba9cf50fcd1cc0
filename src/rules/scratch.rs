//! Finds registers that a replacement may overwrite.
//!
//! In order of preference: one that no code in the same wave names; an unused `vcc_hi`; one that
//! is proven dead at the site; and for VGPRs a larger allocation. Only a dead one can still have a
//! load or a replay under way, so only that one costs waits.
//!
//! The calling convention never makes a register free: compilers keep values in any register that
//! they know a callee to leave alone. It only narrows the choice where callers may be out of sight,
//! and there a dead register comes first.

use std::ops::Range;

use super::{Outcome, Site, waits};
use crate::program::{Needs, Registers, SGPRS, VGPRS};

/// A write to these delays a later read of the flat-scratch base, which would need a wait.
const FLAT_SCRATCH_SGPRS: Range<u8> = 102..104;
const VCC: u8 = 106;
const VCC_HI: u8 = 107;
/// `.sgpr_count` includes VCC.
const VCC_SIZE: u32 = 2;
const VGPR_GRANULE: u16 = 16;
const CALLER_SAVED_SGPRS: Range<u8> = 4..30;
/// From here on, a callee preserves every other stripe of VGPRs.
const FIRST_CALLEE_SAVED_VGPR: u16 = 40;
const STRIPE: u16 = 8;

impl Site<'_> {
    /// Declares that the replacement overwrites these registers.
    pub fn clobber(&mut self, add: impl FnOnce(&mut Registers)) {
        add(self.scratch.get_or_insert_default());
    }

    pub fn live_after(&self) -> Registers {
        self.analysis.live_after(self.address)
    }

    /// The instruction's own registers, and the scratch that is taken already.
    fn busy(&self) -> Registers {
        let own = Registers::of(&self.instruction, self.modes().known(), |_| true);
        (self.scratch.as_ref()).map_or(own, |scratch| own.with(scratch))
    }

    /// All that code in the same wave names, or may expect a call to preserve.
    fn named(&self) -> Registers {
        let mut named = (self.analysis.program.named_around(self.analysis.unit)).with(&self.busy());
        if !self.analysis.owners().is_known {
            named.add_scalars(0..CALLER_SAVED_SGPRS.start);
            named.add_scalars(CALLER_SAVED_SGPRS.end..SGPRS);
            for stripe in (FIRST_CALLEE_SAVED_VGPR..VGPRS).step_by(2 * STRIPE as usize) {
                named.add_vectors(stripe..stripe + STRIPE);
            }
        }
        named
    }

    fn live(&self) -> Registers {
        self.live_after().with(&self.busy())
    }

    /// Takes one SGPR, or an aligned pair, and returns its selector.
    pub fn scratch_sgprs(&mut self, count: u8) -> Outcome<u8> {
        let find = |taken: &Registers, selectors: Range<u8>| {
            let mut aligned = selectors.filter(|first| first.is_multiple_of(count));
            aligned.find(|&first| {
                !FLAT_SCRATCH_SGPRS.contains(&first)
                    && (first..first + count).all(|selector| !taken.has_scalar(selector))
            })
        };
        let named = self.named();
        let unnamed = (find(&named, named.sgpr_count()..SGPRS))
            .or_else(|| find(&named, 0..SGPRS))
            .or_else(|| find(&named, VCC_HI..VCC_HI + 1));
        let dead = (unnamed.is_none() || !self.analysis.owners().is_known)
            .then(|| find(&self.live(), 0..VCC + 2))
            .flatten();
        let first =
            (dead.or(unnamed)).ok_or("its patch needs a scratch SGPR, and all are in use")?;
        if dead.is_some() {
            self.push(waits::scalar_loads());
            self.push(waits::replays());
        } else if first < SGPRS {
            let sgprs = u32::from(first + count) + VCC_SIZE;
            self.needs = self.needs.max(&Needs { sgprs, vgprs: 0 });
        }
        self.clobber(|scratch| scratch.add_scalars(first..first + count));
        Ok(first)
    }

    /// Takes `count` VGPRs in a row, from an even number if several, and returns the first.
    pub fn scratch_vgprs(&mut self, count: u16) -> Outcome<u16> {
        self.mode()?;
        let find = |taken: &Registers, numbers: Range<u16>| {
            let end = numbers.end;
            let mut aligned = numbers.filter(|first| count == 1 || first.is_multiple_of(2));
            aligned.find(|&first| {
                first + count <= end && (first..first + count).all(|n| !taken.has_vector(n))
            })
        };
        let owners = self.analysis.owners();
        let limit = owners.vgpr_limit.min(VGPRS.into()) as u16;
        // A caller that we cannot see has at least the registers that the function uses.
        let allocated = match owners.is_known {
            true => owners.fewest_vgprs as u16,
            false => limit.min(
                self.analysis
                    .named()
                    .vgpr_count()
                    .next_multiple_of(VGPR_GRANULE),
            ),
        };
        let named = self.named();
        let unnamed = |end| find(&named, named.vgpr_count()..end).or_else(|| find(&named, 0..end));
        let spare = unnamed(allocated);
        let dead = (spare.is_none() || !owners.is_known)
            .then(|| find(&self.live(), 0..allocated))
            .flatten();
        let first = dead.or(spare).or_else(|| unnamed(limit)).ok_or(
            "its patch needs scratch VGPRs: all are in use, and more would not leave room for a \
             workgroup, or the metadata does not show that they would",
        )?;
        if dead.is_some() {
            self.await_borrowed_vgprs();
        } else if first + count > allocated && owners.is_exposed {
            return Err(
                "its patch needs more VGPRs, which its callers in other objects would lack",
            );
        }
        let vgprs = u32::from(first + count);
        self.needs = self.needs.max(&Needs { sgprs: 0, vgprs });
        self.clobber(|scratch| scratch.add_vectors(first..first + count));
        Ok(first)
    }

    fn await_borrowed_vgprs(&mut self) {
        if !std::mem::replace(&mut self.has_borrowed_vgpr, true) {
            self.push(waits::vector_loads());
            self.push(waits::replays());
            self.push(waits::vector_sources());
        }
    }
}
