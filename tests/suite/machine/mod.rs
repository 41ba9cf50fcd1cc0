//! A wave32 interpreter for what the stepping rules read and emit.
//!
//! It stands in for both steppings: on A0, each trigger that was left unpatched computes the wrong
//! thing or faults. To be a second opinion it takes only an instruction's length and mnemonic from
//! the library. Fields, widths and bank roles are worked out here, and an instruction that it does
//! not know panics. `docs/evidence.md` lists what is modelled.

mod cross_lane;
mod float;
mod hazards;
mod image;
mod matrix;
mod memory;
mod scalar;
mod scaled;
mod scoreboard;
mod source;
mod step;
mod tests;
mod vector;
mod wave;

use hazards::Checker;
pub use image::{Descriptor, Image};
pub use source::{Kernel, source};
use step::{Step, Unit};
use wave::Wave;

/// One VGPR.
pub type Lanes = [u32; 32];

/// The address of [`Launch::buffer`], which is also the kernel's argument pointer.
pub const BUFFER: u64 = 0x7A00_4000_0000;

const STEP_LIMIT: usize = 10_000_000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Silicon {
    #[default]
    B0,
    A0,
}

/// What a wave starts with, beyond its code object.
#[derive(Debug, Clone, Default)]
pub struct Launch {
    pub silicon: Silicon,
    /// Global memory.
    pub buffer: Vec<u8>,
    /// 0 outside a cluster.
    pub cluster_id: u32,
    /// What `s_barrier_signal_isfirst` should report.
    pub first_at_barriers: bool,
    /// Whether a wave that starts without the entry prologue faults.
    pub needs_prologue: bool,
    /// Whether the hazards that both steppings have are faults. Inputs may still have them.
    pub has_shared_hazards: bool,
    /// Seeds the registers that the hardware leaves undefined.
    pub junk: u64,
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

/// What a wave left behind.
#[derive(Debug, Clone)]
pub struct Run {
    pub events: Vec<Event>,
    pub buffer: Vec<u8>,
    pub lds: Vec<u8>,
    /// One more than the highest VGPR that it touched.
    pub vgprs_used: u32,
    /// One more than the highest of s0-s105 that it touched.
    pub sgprs_used: u32,
    /// How often it did not go on at the next instruction.
    pub jumps: usize,
}

impl Run {
    /// The first visible way in which `self` is not what was expected.
    pub fn difference_from(&self, expected: &Run) -> Option<String> {
        difference("event", &self.events, &expected.events)
            .or_else(|| difference("buffer byte", &self.buffer, &expected.buffer))
            .or_else(|| difference("LDS byte", &self.lds, &expected.lds))
    }

    /// The buffer as dwords.
    pub fn dwords(&self) -> Vec<u32> {
        let (dwords, _) = self.buffer.as_chunks();
        dwords.iter().copied().map(u32::from_le_bytes).collect()
    }
}

fn difference<T: PartialEq + std::fmt::Debug>(
    what: &str,
    found: &[T],
    expected: &[T],
) -> Option<String> {
    if found == expected {
        return None;
    }
    let same = found.iter().zip(expected).take_while(|(a, b)| a == b);
    let at = same.count();
    let (found, expected) = (found.get(at), expected.get(at));
    Some(format!("{what} {at} is {found:x?}, not {expected:x?}"))
}

/// Runs one wave of `kernel` to its end. An error is a fault or a hazard, with its address.
pub fn run(image: &Image, kernel: &str, launch: &Launch) -> Result<Run, String> {
    let mut wave = Wave::start(image, &image.descriptor(kernel), launch);
    let mut checker = Checker::new(launch);
    for _ in 0..STEP_LIMIT {
        let address = wave.pc.wrapping_sub(Image::BASE);
        let code = image.code_at(wave.pc);
        wave.step = Step::fetch(code, wave.mode, wave.expert_scheduling)
            .ok_or_else(|| format!("{address:#x}: no instruction here"))?;
        wave.pc += wave.step.size;
        let next = wave.pc;
        match wave.step.unit {
            Unit::Scalar => wave.scalar_instruction(),
            Unit::Vector => wave.vector_instruction(),
            Unit::Matrix => wave.matrix_instruction(),
            Unit::ScalarMemory => wave.scalar_memory_instruction(),
            Unit::Lds => wave.lds_instruction(),
            Unit::Global => wave.global_instruction(),
            Unit::Tensor => wave.tensor_instruction(),
        }
        wave.output.jumps += usize::from(wave.pc != next);
        if let Some(fault) = wave.fault.take().or_else(|| checker.see(&wave.step).err()) {
            return Err(format!("{address:#x}: {}: {fault}", wave.step.name));
        }
        if wave.step.name == "s_endpgm" {
            return Ok(wave.output);
        }
    }
    Err("the wave does not end".into())
}
