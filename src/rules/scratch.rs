//! Finds registers that a replacement may overwrite.
//!
//! In order of preference: one that no code in the same wave names; an unused `vcc_hi`; one that
//! is proven dead at the site; and for VGPRs a larger allocation. Only a dead one can still have a
//! load or a replay under way, so only that one costs waits.
//!
//! The calling convention never makes a register free: compilers keep values in any register that
//! they know a callee to leave alone. It narrows the choice where callers may be out of sight. Those
//! expect the callee-saved registers back, and a function can pass on or return an argument without
//! naming it, so there a dead register comes first.

use std::ops::Range;

use super::{Outcome, Site, waits};
use crate::program::{Needs, Registers, SGPRS, VGPR_GRANULE, VGPRS, convention};

const VCC: u8 = 106;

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

    /// All that code in the same wave names, or may share with code that we cannot see.
    fn named(&self) -> Registers {
        let (program, unit) = (self.analysis.program, self.analysis.unit);
        let named = program.named_around(unit).with(&self.busy());
        match self.analysis.owners().is_exposed {
            true => named.with(&program.shared_with_others(unit)),
            false => named,
        }
    }

    fn live(&self) -> Registers {
        self.live_after().with(&self.busy())
    }

    /// Takes one SGPR, or an aligned pair, and returns its selector.
    pub fn scratch_sgprs(&mut self, count: u8) -> Outcome<u8> {
        // VCC serves too, as a whole or by its high half.
        let find = |taken: &Registers| {
            let vcc = VCC + 2 - count..VCC + 2;
            let is_free = vcc.clone().all(|selector| !taken.has_scalar(selector));
            taken.free_sgprs(count, 0).or(is_free.then_some(vcc.start))
        };
        let named = self.named();
        let unnamed = (named.free_sgprs(count, named.sgpr_count()))
            .or_else(|| find(&named).filter(|&first| first != VCC));
        let dead = (unnamed.is_none() || !self.analysis.owners().is_known)
            .then(|| find(&self.live()))
            .flatten();
        let dead = dead.or_else(|| {
            let live = unnamed
                .is_none()
                .then(|| self.analysis.program.live_sgprs(self.address));
            find(&live?.with(&self.busy()))
        });
        let first =
            (dead.or(unnamed)).ok_or("its patch needs a scratch SGPR, and all are in use")?;
        if dead.is_some() {
            self.push(waits::scalar_loads());
            self.push(waits::replays());
        }
        if dead.is_none() && first < SGPRS {
            self.needs = self.needs.max(&Needs::for_sgprs(first + count));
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
        // A caller that we cannot see has at least the arguments, and what the function uses.
        let foreign = || {
            let named = self.analysis.named().vgpr_count();
            (named.max(convention::ARGUMENT_VGPRS.end)).next_multiple_of(VGPR_GRANULE)
        };
        let local = owners.fewest_vgprs.min(VGPRS.into()) as u16;
        let allocated = if owners.is_known {
            local
        } else {
            local.min(foreign())
        };
        let named = self.named();
        let unnamed = |end| find(&named, named.vgpr_count()..end).or_else(|| find(&named, 0..end));
        let spare = unnamed(allocated);
        let dead = (spare.is_none() || !owners.is_known)
            .then(|| find(&self.live(), 0..allocated))
            .flatten();
        let most = if owners.has_foreign_kernels {
            limit.min(foreign())
        } else {
            limit
        };
        let first = dead.or(spare).or_else(|| unnamed(most)).or_else(|| unnamed(limit)).ok_or(
            "its patch needs scratch VGPRs: all are in use, and more would not leave room for a \
             workgroup, or the metadata does not show that they would",
        )?;
        if dead.is_some() {
            self.await_borrowed_vgprs();
        } else if first + count > most {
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
