//! An interpreter of gfx1250 kernels, after the pseudo-code of AMD's ISA guide.
//!
//! A [`Device`] runs whole grids, and [`run`] runs a lone wave of a generated test. Both stand in
//! for either stepping: on A0, a trigger that was left unpatched computes the wrong thing or faults.
//! To be a second opinion the interpreter takes only an instruction's length and mnemonic from the
//! library. It works out fields, widths and bank roles itself, and stops at what it does not know.
//! `docs/internals/evidence.md` lists what is modelled.

mod alu;
mod barrier;
mod control;
mod device;
mod errata;
mod float;
mod hazards;
mod image;
mod instruction;
mod lone_wave;
mod matrix;
mod memory;
mod number;
mod scheduler;
mod scoreboard;
mod source;
mod step;
mod tests;
mod wave;

pub use device::{Device, Grid};
pub use image::{Descriptor, Image};
pub use lone_wave::{BUFFER, Launch, Run, run};
pub use source::{Kernel, source};

/// One VGPR.
pub type Lanes = [u32; 32];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Silicon {
    #[default]
    B0,
    A0,
}

/// The hardware that is modelled.
#[derive(Debug, Clone, Copy, Default)]
pub struct Model {
    pub silicon: Silicon,
    /// Whether a wave that starts without the entry prologue faults.
    pub needs_prologue: bool,
    /// Whether the hazards that both steppings have are faults. Inputs may still have them.
    pub has_shared_hazards: bool,
    /// Whether code must drain XCNT even where compilers do not. Patches are held to that.
    pub needs_explicit_drains: bool,
    /// Seeds the registers that the hardware leaves undefined.
    pub junk: u64,
}

/// Why a kernel did not run to its end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Stop {
    /// The code is wrong for the modelled hardware.
    Fault(String),
    /// The interpreter does not know an instruction, which says nothing about the code.
    Unknown(String),
}

impl Stop {
    /// A test that expects a fault must not pass because the interpreter gave up, so that panics.
    pub fn into_fault(self) -> String {
        match self {
            Self::Fault(fault) => fault,
            Self::Unknown(form) => panic!("the interpreter does not know {form}"),
        }
    }
}

/// Something a wave does that others can see, apart from writing memory.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// The value that `s_ttracedata` or `s_ttracedata_imm` sent.
    Marker(u32),
    /// The id that was signalled.
    Barrier(i32),
    /// The descriptor groups that the tensor engine saw.
    TensorLoad(Vec<Vec<u32>>),
    TensorStore(Vec<Vec<u32>>),
}
