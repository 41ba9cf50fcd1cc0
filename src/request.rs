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
    target_processor: Processor,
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
    /// List the kernels, functions and notices in the report, which is the default. Refusals and
    /// traps are always listed.
    pub list_kernels: bool,
    /// Fill in [`KernelReport::added`](crate::report::KernelReport::added), which takes a search for
    /// loops.
    pub count_additions: bool,
}

impl Request {
    /// A request with every option off. A source with no stepping counts as B0, a target as A0.
    ///
    /// # Errors
    /// The two names must be of one processor, or be `gfx1250` and `gfx1250-strict` in that order.
    pub fn new(source: Target, target: Target) -> Result<Self> {
        if !source.processor.covers(target.processor) {
            return Err(invalid!(
                "cannot rewrite {} code for {}: source and target must name the same processor, \
                 or gfx1250 and gfx1250-strict",
                source.processor,
                target.processor
            ));
        }
        Ok(Self {
            processor: source.processor,
            target_processor: target.processor,
            source: source.stepping.unwrap_or(Stepping::B0),
            target: target.stepping.unwrap_or(Stepping::A0),
            entry_trampolines: false,
            strict_mode: false,
            trap_unpatchable: false,
            entry_placement: None,
            stub_symbols: false,
            list_patches: false,
            threads: None,
            list_kernels: true,
            count_additions: false,
        })
    }

    /// The processor whose code is rewritten.
    pub fn processor(&self) -> Processor {
        self.processor
    }

    /// The processor that the result is for.
    pub fn target_processor(&self) -> Processor {
        self.target_processor
    }

    /// Whether gfx1250 code is relabelled as `gfx1250-strict`.
    pub(crate) fn retargets(&self) -> bool {
        self.processor != self.target_processor
    }

    /// The request as it applies to one code object. For an A0, the object's own processor can
    /// overrule the source's stepping: strict code is built for A0, and generic code never is.
    /// Code that is relabelled counts as B0, since no later run could tell that it was.
    pub(crate) fn for_code(&self, built_for: Processor) -> Self {
        let source = match built_for {
            Processor::Gfx1250Strict if self.is_for_a0() => Stepping::A0,
            Processor::Generic if self.is_for_a0() => Stepping::B0,
            Processor::Gfx1250 if self.retargets() => Stepping::B0,
            _ => self.source,
        };
        Self {
            source,
            ..self.clone()
        }
    }

    /// The processor whose instructions the input may hold. The rules replace those that B0 has
    /// and A0 lacks, but only if the source is B0.
    pub(crate) fn instruction_set(&self) -> Processor {
        match self.source {
            _ if !self.is_for_a0() => self.target_processor,
            Stepping::B0 => Processor::Gfx1250,
            Stepping::A0 => Processor::Gfx1250Strict,
        }
    }

    /// Whether the B0-to-A0 rules run.
    pub(crate) fn is_b0_to_a0(&self) -> bool {
        self.source == Stepping::B0 && self.is_for_a0()
    }

    /// Whether the strict-mode rule for a B0 target runs.
    pub(crate) fn is_strict_b0(&self) -> bool {
        self.strict_mode && self.is_for_b0()
    }

    /// Whether the rules for hazards of both steppings run: for an A0 target, and in strict mode.
    pub(crate) fn avoids_hazards(&self) -> bool {
        self.strict_mode || self.is_for_a0()
    }

    /// Whether prologues go straight to stubs, with only the entries decoded.
    pub(crate) fn is_b0_to_b0(&self) -> bool {
        !self.strict_mode && self.source == Stepping::B0 && self.is_for_b0()
    }

    fn is_for_a0(&self) -> bool {
        self.target_processor == Processor::Gfx1250Strict
            || (self.target_processor, self.target) == (Processor::Gfx1250, Stepping::A0)
    }

    fn is_for_b0(&self) -> bool {
        (self.target_processor, self.target) == (Processor::Gfx1250, Stepping::B0)
    }
}
