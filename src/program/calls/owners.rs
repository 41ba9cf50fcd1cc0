//! The kernels that reach each unit, and so own the registers that it runs in.

use super::propagate;
use crate::program::{Program, convention};

/// What the kernels that reach a unit have in common.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Owners {
    /// Whether some kernel reaches it, and no code outside the object can.
    pub is_known: bool,
    /// Whether another object can call it: once the two are linked, or through a pointer.
    pub is_exposed: bool,
    /// Whether a kernel whose VGPRs we cannot raise may be among those callers.
    pub has_foreign_kernels: bool,
    /// The VGPRs that all of them have.
    pub fewest_vgprs: u32,
    pub most_vgprs: u32,
    /// The VGPRs that all of them can be given.
    pub vgpr_limit: u32,
    pub is_never_clustered: bool,
}

impl Owners {
    const NONE: Self = Self {
        is_known: false,
        is_exposed: false,
        has_foreign_kernels: false,
        fewest_vgprs: u32::MAX,
        most_vgprs: 0,
        vgpr_limit: u32::MAX,
        is_never_clustered: true,
    };

    fn join(&self, other: &Self) -> Self {
        let is_exposed = self.is_exposed || other.is_exposed;
        let most_vgprs = self.most_vgprs.max(other.most_vgprs);
        Self {
            is_known: most_vgprs > 0 && !is_exposed,
            is_exposed,
            has_foreign_kernels: self.has_foreign_kernels || other.has_foreign_kernels,
            fewest_vgprs: self.fewest_vgprs.min(other.fewest_vgprs),
            most_vgprs,
            vgpr_limit: self.vgpr_limit.min(other.vgpr_limit),
            is_never_clustered: self.is_never_clustered && other.is_never_clustered,
        }
    }
}

/// The register counts that code needs its kernels to declare.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Needs {
    pub sgprs: u32,
    pub vgprs: u32,
}

impl Needs {
    /// For the SGPRs below `end`.
    pub fn for_sgprs(end: u8) -> Self {
        // `.sgpr_count` includes VCC.
        Self {
            sgprs: u32::from(end) + 2,
            vgprs: 0,
        }
    }

    pub fn max(&self, other: &Self) -> Self {
        Self {
            sgprs: self.sgprs.max(other.sgprs),
            vgprs: self.vgprs.max(other.vgprs),
        }
    }
}

impl Program<'_> {
    /// By node: the kernels that start in it, and the other objects that can call it.
    fn roots(&self) -> Vec<Owners> {
        let kernels = self.object.kernels.iter().map(|kernel| {
            let owners = Owners {
                fewest_vgprs: kernel.descriptor.vgprs(),
                most_vgprs: kernel.descriptor.vgprs(),
                vgpr_limit: kernel.vgpr_limit(),
                is_never_clustered: kernel.is_never_clustered(),
                ..Owners::NONE
            };
            (self.unit_at(kernel.entry), owners)
        });
        let exposed = self.entries.exposed.iter().map(|&entry| {
            let is_body = self
                .function_at(entry)
                .name
                .is_some_and(convention::is_kernel_body);
            let owners = Owners {
                is_exposed: true,
                has_foreign_kernels: self.object.is_relocatable() || !is_body,
                ..Owners::NONE
            };
            (self.unit_at(entry), owners)
        });
        let mut roots = vec![Owners::NONE; self.pointer_node() + 1];
        for (unit, owners) in kernels.chain(exposed) {
            roots[unit] = roots[unit].join(&owners);
        }
        roots
    }

    pub fn owners(&self, unit: usize) -> Owners {
        let calls = self.calls();
        let owners = calls.owners.get_or_init(|| {
            let mut owners = self.roots();
            propagate(&mut owners, &calls.callees, Owners::join);
            owners
        });
        owners[unit]
    }

    /// Charges the needs of units to all that call them, and returns each kernel's total.
    pub fn charge(&self, by_unit: impl Iterator<Item = (usize, Needs)>) -> Vec<Needs> {
        let kernels = &self.object.kernels;
        let mut by_unit = by_unit
            .filter(|(_, own)| *own != Needs::default())
            .peekable();
        if by_unit.peek().is_none() {
            return vec![Needs::default(); kernels.len()];
        }
        let mut needs = vec![Needs::default(); self.pointer_node() + 1];
        by_unit.for_each(|(unit, own)| needs[unit] = needs[unit].max(&own));
        propagate(&mut needs, &self.calls().callers, Needs::max);
        let of_kernel = kernels
            .iter()
            .map(|kernel| needs[self.unit_at(kernel.entry)]);
        of_kernel.collect()
    }
}
