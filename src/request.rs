//! What the caller asks for, and the passes that this selects.

use std::num::NonZeroUsize;

use crate::error::{Result, invalid};
use crate::target::{Processor, Stepping, Target};

/// Where entry prologues go, when the caller overrides the choice.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EntryPlacement {
    /// In front of each kernel's code, which is laid out again.
    Inline,
    /// In appended stubs that jump to the kernel.
    Stub,
}

/// One rewrite: from which target to which, and with what options.
#[derive(Debug, Clone)]
pub struct Request {
    processor: Processor,
    source: Stepping,
    target: Stepping,
    /// Give every kernel the entry prologue.
    pub entry_trampolines: bool,
    /// For a B0 target, work around its hazards and mask tensor loads outside a cluster.
    pub strict_mode: bool,
    /// Turn each site that cannot be patched into a trap, and do not refuse its object.
    pub trap_unpatchable: bool,
    /// Overrides where prologues go.
    pub entry_placement: Option<EntryPlacement>,
    /// Add `<kernel>.stub` symbols in a B0-to-B0 request too; other requests always do.
    pub stub_symbols: bool,
    /// Fill in [`ObjectReport::patches`](crate::report::ObjectReport::patches).
    pub list_patches: bool,
    /// The most threads that a call starts; `None` stands for one per core. A call that is made
    /// on a thread of a `rayon` pool starts none, and works in that pool.
    pub threads: Option<NonZeroUsize>,
    /// Whether the caller gets the report, without which its kernels and sites are not listed.
    pub(crate) wants_report: bool,
}

impl Request {
    /// A request with every option off. A source with no stepping counts as B0, a target as A0.
    ///
    /// # Errors
    /// The two names must be of one processor.
    pub fn new(source: Target, target: Target) -> Result<Self> {
        if source.processor != target.processor {
            return Err(invalid!(
                "cannot rewrite {} code for {}: source and target must name the same processor",
                source.processor,
                target.processor
            ));
        }
        Ok(Self {
            processor: source.processor,
            source: source.stepping.unwrap_or(Stepping::B0),
            target: target.stepping.unwrap_or(Stepping::A0),
            entry_trampolines: false,
            strict_mode: false,
            trap_unpatchable: false,
            entry_placement: None,
            stub_symbols: false,
            list_patches: false,
            threads: None,
            wants_report: true,
        })
    }

    /// The processor whose code is rewritten.
    pub fn processor(&self) -> Processor {
        self.processor
    }

    /// Whether the B0-to-A0 rules run.
    pub(crate) fn is_b0_to_a0(&self) -> bool {
        self.steppings() == Some((Stepping::B0, Stepping::A0))
    }

    /// Whether the strict-mode rule for a B0 target runs.
    pub(crate) fn is_strict_b0(&self) -> bool {
        self.strict_mode && matches!(self.steppings(), Some((_, Stepping::B0)))
    }

    /// Whether the rules for hazards of both steppings run: for an A0 target, and in strict mode.
    pub(crate) fn avoids_hazards(&self) -> bool {
        self.strict_mode
            || self.processor == Processor::Gfx1250Strict
            || matches!(self.steppings(), Some((_, Stepping::A0)))
    }

    /// Whether prologues go straight to stubs, with only the entries decoded.
    pub(crate) fn is_b0_to_b0(&self) -> bool {
        !self.strict_mode && self.steppings() == Some((Stepping::B0, Stepping::B0))
    }

    fn steppings(&self) -> Option<(Stepping, Stepping)> {
        (self.processor == Processor::Gfx1250).then_some((self.source, self.target))
    }
}
