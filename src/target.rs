//! ISA names: which processor, and which stepping of it.

use std::fmt;

/// A gfx12.5 processor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Processor {
    /// `gfx1250`, the only one with steppings.
    Gfx1250,
    /// `gfx1250-strict`: gfx1250 code compiled for the A0 stepping.
    Gfx1250Strict,
    /// `gfx1251`.
    Gfx1251,
    /// `gfx12-5-generic`.
    Generic,
}

impl Processor {
    const ALL: [(Self, &str, u8); 4] = [
        (Self::Gfx1250, "gfx1250", 0x49),
        (Self::Gfx1250Strict, "gfx1250-strict", 0xeb),
        (Self::Gfx1251, "gfx1251", 0x5a),
        (Self::Generic, "gfx12-5-generic", 0x5b),
    ];

    /// The processor that the low byte of an ELF header's `e_flags` names.
    pub(crate) fn from_elf_flags(flags: u32) -> Option<Self> {
        let known = Self::ALL.iter().find(|known| known.2 == flags as u8);
        known.map(|known| known.0)
    }

    /// Whether a request for this processor covers code that was built for `built_for`.
    pub(crate) fn covers(self, built_for: Self) -> bool {
        self == built_for || (self, built_for) == (Self::Gfx1250, Self::Gfx1250Strict)
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::ALL[*self as usize].1)
    }
}

/// A silicon revision of gfx1250.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stepping {
    /// The first silicon, which needs the stepping rules.
    A0,
    /// The later silicon, which compilers build for.
    B0,
}

/// A parsed ISA name, such as `amdgcn-amd-amdhsa--gfx1250` or `gfx1250-a0`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Target {
    /// The processor.
    pub processor: Processor,
    /// The stepping, if the name gives one.
    pub stepping: Option<Stepping>,
}
