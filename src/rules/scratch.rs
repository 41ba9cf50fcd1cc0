//! Finds registers that a replacement may overwrite.
//!
//! In order of preference: one that no code in the same wave names; an unused `vcc_hi`; one that
//! is proven dead at the site; and for VGPRs a larger allocation. Only a dead one can still have a
//! load or a replay under way, so only that one costs waits.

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

    /// All that may hold a value somewhere; everything, if the callers are not all known.
    fn named(&self) -> Registers {
        match self.analysis.owners().is_known {
            true => (self.analysis.program.named_around(self.analysis.unit)).with(&self.busy()),
            false => Registers::ALL,
        }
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
        let unnamed = find(&named, named.sgpr_count()..SGPRS).or_else(|| find(&named, 0..SGPRS));
        if let Some(first) = unnamed {
            let sgprs = u32::from(first + count) + VCC_SIZE;
            self.needs = self.needs.max(&Needs { sgprs, vgprs: 0 });
        }
        let first = match unnamed.or_else(|| find(&named, VCC_HI..VCC_HI + 1)) {
            Some(first) => first,
            None => {
                let dead = find(&self.live_after().with(&self.busy()), 0..VCC + 2)
                    .ok_or("its patch needs a scratch SGPR, and all are in use")?;
                self.push(waits::scalar_loads());
                self.push(waits::replays());
                dead
            }
        };
        self.clobber(|scratch| scratch.add_scalars(first..first + count));
        Ok(first)
    }

    /// Takes `count` VGPRs in a row, from an even number if several, and returns the first.
    pub fn scratch_vgprs(&mut self, count: u16) -> Outcome<u16> {
        self.mode()?;
        let find = |taken: &Registers, numbers: Range<u16>| {
            let end = numbers.end.min(VGPRS);
            let mut aligned = numbers.filter(|first| count == 1 || first.is_multiple_of(2));
            aligned.find(|&first| {
                first + count <= end && (first..first + count).all(|n| !taken.has_vector(n))
            })
        };
        let owners = self.analysis.owners();
        let (allocated, limit) = match owners.is_known {
            true => (owners.fewest_vgprs as u16, owners.vgpr_limit as u16),
            false => (self.analysis.named().vgpr_count().next_multiple_of(VGPR_GRANULE), 0),
        };
        let named = self.named();
        let unnamed =
            |end| find(&named, named.vgpr_count()..end).or_else(|| find(&named, 0..end));
        let mut first = unnamed(allocated);
        if first.is_none() {
            first = find(&self.live_after().with(&self.busy()), 0..allocated);
            if first.is_some() {
                self.await_borrowed_vgprs();
            }
        }
        let first = first.or_else(|| unnamed(limit)).ok_or(match owners.is_known {
            true => "its patch needs scratch VGPRs: all are in use, and more would not leave room \
                     for a workgroup, or the metadata does not show that they would",
            false => "its patch needs scratch VGPRs: none is dead here, and not all the kernels \
                      that can call it are in this object",
        })?;
        if owners.is_known {
            let vgprs = u32::from(first + count);
            self.needs = self.needs.max(&Needs { sgprs: 0, vgprs });
        }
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
