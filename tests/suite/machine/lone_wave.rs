//! Runs one wave of a generated kernel, all of whose pointers lead to one buffer.

use std::cell::RefCell;

use super::barrier::Barrier;
use super::memory::{Memory, fresh_lds};
use super::scheduler::Scheduler;
use super::wave::{Start, Surroundings, Wave};
use super::{Event, Image, Model, Silicon, Stop};

/// The address of [`Launch::buffer`], which is also the kernel's argument pointer.
pub const BUFFER: u64 = 0x7A00_4000_0000;

/// What a wave starts with, beyond its code object. Four fields are those of [`Model`].
#[derive(Debug, Clone, Default)]
pub struct Launch {
    pub silicon: Silicon,
    /// Global memory.
    pub buffer: Vec<u8>,
    /// 0 outside a cluster.
    pub cluster_id: u32,
    /// What `s_barrier_signal_isfirst` should report.
    pub first_at_barriers: bool,
    pub needs_prologue: bool,
    pub has_shared_hazards: bool,
    pub junk: u64,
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
    let mut memory = Memory::default();
    memory.map_image(image);
    memory.map(BUFFER, launch.buffer.clone());
    let (memory, lds) = (RefCell::new(memory), RefCell::new(fresh_lds()));
    let barrier = RefCell::new(Barrier::of_lone_wave(launch.first_at_barriers));
    let surroundings = Surroundings {
        model: Model {
            silicon: launch.silicon,
            needs_prologue: launch.needs_prologue,
            has_shared_hazards: launch.has_shared_hazards,
            needs_explicit_drains: true,
            junk: launch.junk,
        },
        memory: &memory,
        lds: &lds,
        barriers: [&barrier; 2],
        cluster_id: launch.cluster_id,
        moves_tensors: false,
    };
    let descriptor = image.descriptor(kernel);
    let pointers = [BUFFER as u32, (BUFFER >> 32) as u32].repeat(descriptor.pointers());
    let start = Start {
        sgprs: (0..).zip(pointers).collect(),
        threads: 0..32,
        scratch_bytes: descriptor.scratch_bytes(),
    };
    let mut waves = [Wave::start(surroundings, &descriptor, &start)];
    Scheduler::default()
        .run(&mut waves)
        .map_err(Stop::into_fault)?;
    let [
        Wave {
            events,
            vgprs_used,
            sgprs_used,
            jumps,
            ..
        },
    ] = waves;
    Ok(Run {
        events,
        buffer: memory
            .borrow()
            .bytes(BUFFER, launch.buffer.len())
            .unwrap()
            .to_vec(),
        lds: lds.take(),
        vgprs_used,
        sgprs_used,
        jumps,
    })
}
