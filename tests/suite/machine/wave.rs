//! A wave's state, and the operand accesses that all instructions share.

use std::cell::RefCell;
use std::ops::{Range, RangeInclusive};

use super::barrier::Barrier;
use super::memory::{FLAT_SCRATCH_BASE, InFlight, Memory, SHARED_BASE};
use super::number::Type;
use super::step::{Register, Step};
use super::{Descriptor, Event, Lanes, Model, Silicon, Stop, float};

// Operand selectors (guide 4.1).
pub const VCC: u32 = 106;
pub const TTMP: u32 = 108;
pub const NULL: u32 = 124;
pub const M0: u32 = 125;
pub const EXEC: u32 = 126;
pub const INLINE_ZERO: u32 = 128;
pub const FLAT_SCRATCH_LO: u32 = 230;
pub const FLAT_SCRATCH_HI: u32 = 231;
pub const INLINE_FLOATS: RangeInclusive<u32> = 240..=248;
/// A reserved selector, which stands here for the immediate of a SOPK instruction.
pub const SIMM16: u32 = 249;
pub const SCC: u32 = 253;
pub const LITERAL64: u32 = 254;
pub const LITERAL32: u32 = 255;
pub const FIRST_VGPR: u32 = 256;

const FLOAT_CONSTANTS: [f64; 9] = [
    0.5,
    -0.5,
    1.,
    -1.,
    2.,
    -2.,
    4.,
    -4.,
    0.159_154_943_091_895_32,
];

/// The field of the bank mode that governs an operand, by its place in MODE.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Dst = 12,
    Src0 = 14,
    Src1 = 16,
    Src2 = 18,
}

/// The lanes whose bits are set.
pub fn lanes_of(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then_some(mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// What the waves of a workgroup share.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub model: Model,
    pub memory: &'a RefCell<Memory>,
    pub lds: &'a RefCell<Vec<u8>>,
    /// The workgroup's and the cluster's.
    pub barriers: [&'a RefCell<Barrier>; 2],
    /// 0 outside a cluster.
    pub cluster_id: u32,
    /// Generated tests have random tensor descriptors, which are only recorded.
    pub moves_tensors: bool,
}

/// What a wave is given, beyond what its descriptor says.
pub struct Start {
    /// Selectors and values. The other registers hold junk.
    pub sgprs: Vec<(u32, u32)>,
    /// The ids of its threads within the workgroup.
    pub threads: Range<u32>,
    /// For each thread.
    pub scratch_bytes: u32,
}

pub struct Wave<'a> {
    pub around: Surroundings<'a>,
    /// The instruction in hand; accesses are recorded in it.
    pub step: Step,
    /// The address after that instruction.
    pub pc: u64,
    pub scc: bool,
    pub mode: u32,
    pub expert_scheduling: bool,
    sgprs: [u32; 128],
    vgprs: Vec<Lanes>,
    /// By lane.
    pub scratch: Vec<Vec<u8>>,
    pub in_flight: InFlight,
    /// How often it has waited at each of the barriers around it.
    pub barrier_waits: [u32; 2],
    /// Whether its turn ends as soon as it has signalled a barrier that is not complete.
    pub lags: bool,
    /// Ends its turn after this instruction.
    pub yields: bool,
    pub has_ended: bool,
    /// Ends the run after this instruction.
    pub stop: Option<Stop>,
    // What a `Run` reports.
    pub events: Vec<Event>,
    pub vgprs_used: u32,
    pub sgprs_used: u32,
    pub jumps: usize,
}

impl<'a> Wave<'a> {
    pub fn start(around: Surroundings<'a>, descriptor: &Descriptor, start: &Start) -> Self {
        let mut junk =
            fastrand::Rng::with_seed(around.model.junk ^ u64::from(start.threads.start) << 32);
        let mut wave = Self {
            around,
            step: Step::default(),
            pc: descriptor.entry(),
            scc: junk.bool(),
            mode: descriptor.mode(),
            expert_scheduling: false,
            sgprs: std::array::from_fn(|_| junk.u32(..)),
            vgprs: (0..descriptor.vgprs())
                .map(|_| [junk.u32(..); 32])
                .collect(),
            scratch: vec![vec![junk.u8(..); start.scratch_bytes as usize]; 32],
            in_flight: InFlight::default(),
            barrier_waits: [0; 2],
            lags: start.threads.start / 32 % 2 == 1,
            yields: false,
            has_ended: false,
            stop: None,
            events: Vec::new(),
            vgprs_used: 0,
            sgprs_used: 0,
            jumps: 0,
        };
        for &(selector, value) in &start.sgprs {
            wave.sgprs[selector as usize] = value;
        }
        wave.sgprs[EXEC as usize] = u32::MAX >> (32 - start.threads.len());
        wave.vgprs[0] = std::array::from_fn(|lane| start.threads.start + lane as u32);
        if !wave.pc.is_multiple_of(256) {
            wave.fail("the entry is not aligned");
        }
        wave.prefetch(wave.pc, descriptor.prefetched_bytes());
        wave
    }

    pub fn is_a0(&self) -> bool {
        self.around.model.silicon == Silicon::A0
    }

    pub fn fail(&mut self, reason: impl Into<String>) {
        self.stop.get_or_insert(Stop::Fault(reason.into()));
    }

    /// Guessing at an instruction would make a test pass for no reason.
    pub fn unknown(&mut self) {
        self.stop = Some(Stop::Unknown(self.step.form()));
    }

    pub fn last_vgpr(&self) -> Register {
        Register::Vector(self.vgprs.len() as u32 - 1)
    }

    pub fn active_lanes(&mut self) -> impl Iterator<Item = usize> + use<> {
        lanes_of(self.sgpr(EXEC))
    }

    /// A read that is not recorded as the instruction's.
    pub fn peek_sgpr(&self, selector: u32) -> u32 {
        self.sgprs[selector as usize]
    }

    pub fn sgpr(&mut self, selector: u32) -> u32 {
        if selector == NULL {
            return 0;
        }
        self.step.reads.push(Register::Scalar(selector));
        *self.touch_sgpr(selector)
    }

    /// Writes SCC or one register, or for a wide type a pair.
    pub fn set_scalar(&mut self, selector: u32, kind: Type, value: u64) {
        if selector == NULL {
            return;
        }
        if kind.is_wide() {
            self.need_even(selector);
            self.set_scalar(selector + 1, Type::B32, value >> 32);
        }
        self.step.writes.push(Register::Scalar(selector));
        match selector {
            SCC => self.scc = value != 0,
            _ => *self.touch_sgpr(selector) = value as u32,
        }
    }

    fn touch_sgpr(&mut self, selector: u32) -> &mut u32 {
        if selector < VCC {
            self.sgprs_used = self.sgprs_used.max(selector + 1);
        }
        &mut self.sgprs[selector as usize]
    }

    /// The value of a source selector below 256.
    pub fn scalar(&mut self, selector: u32, kind: Type) -> u64 {
        let value = match selector {
            NULL => 0,
            0..128 if kind.is_wide() => {
                self.need_even(selector);
                u64::from(self.sgpr(selector)) | u64::from(self.sgpr(selector + 1)) << 32
            }
            0..128 => self.sgpr(selector).into(),
            128..=192 => (selector - 128).into(),
            193..=208 => (192 - i64::from(selector)) as u64,
            FLAT_SCRATCH_LO | FLAT_SCRATCH_HI => self.flat_scratch_base(selector, kind),
            // A 32-bit read of the aperture's base gives its low half.
            235 => SHARED_BASE,
            240..=248 => {
                let value = FLOAT_CONSTANTS[selector as usize - 240];
                match kind {
                    Type::F16 => float::F16.nearest(value, false).into(),
                    _ if kind.is_wide() => value.to_bits(),
                    _ => (value as f32).to_bits().into(),
                }
            }
            SIMM16 => self.step.signed_field(15, 0) as u64,
            SCC => {
                self.step.reads.push(Register::Scalar(SCC));
                self.scc.into()
            }
            LITERAL64 => self.step.literal(8),
            LITERAL32 if kind == Type::I64 => self.step.literal(4) as i32 as u64,
            LITERAL32 if kind == Type::F64 => self.step.literal(4) << 32,
            LITERAL32 => self.step.literal(4),
            _ => {
                self.unknown();
                0
            }
        };
        if kind.is_wide() {
            value
        } else {
            value & 0xFFFF_FFFF
        }
    }

    fn flat_scratch_base(&mut self, selector: u32, kind: Type) -> u64 {
        self.step.reads.push(Register::Scalar(selector));
        if kind.is_wide()
            && self
                .around
                .model
                .silicon
                .reads_whole_scratch_base(selector, self.step.name)
        {
            FLAT_SCRATCH_BASE
        } else {
            FLAT_SCRATCH_BASE >> (32 * (selector - FLAT_SCRATCH_LO)) & 0xFFFF_FFFF
        }
    }

    /// The physical VGPR that an 8-bit field names.
    pub fn banked(&self, role: Role, field: u32) -> u32 {
        256 * (self.mode >> role as u32 & 3) + field
    }

    /// Reads `count` VGPRs from the physical register `first`.
    pub fn vgprs(&mut self, first: u32, count: u32) -> Vec<Lanes> {
        self.step
            .reads
            .extend((first..first + count).map(Register::Vector));
        match self.touch_vgprs(first, count) {
            Some(registers) => registers.to_vec(),
            None => vec![[0; 32]; count as usize],
        }
    }

    /// Writes the active lanes of as many VGPRs as there are values.
    pub fn set_vgprs(&mut self, first: u32, values: &[Lanes]) {
        let exec = self.sgpr(EXEC);
        self.set_lanes(first, values, exec);
    }

    pub fn set_lanes(&mut self, first: u32, values: &[Lanes], lanes: u32) {
        self.claim_vgprs(first, values.len() as u32);
        for (register, values) in (first..).zip(values) {
            self.put_lanes(register, values, lanes, None);
        }
    }

    /// Records that the instruction writes these VGPRs, now or when it finishes.
    pub fn claim_vgprs(&mut self, first: u32, count: u32) {
        self.step
            .writes
            .extend((first..first + count).map(Register::Vector));
        self.touch_vgprs(first, count);
    }

    /// Writes a claimed VGPR. If only 16 bits are written, `half` says whether the upper ones.
    pub fn put_lanes(&mut self, register: u32, values: &Lanes, lanes: u32, half: Option<bool>) {
        let Some(register) = self.vgprs.get_mut(register as usize) else {
            return;
        };
        match half {
            None if lanes == u32::MAX => *register = *values,
            None => lanes_of(lanes).for_each(|lane| register[lane] = values[lane]),
            Some(high) => {
                let shift = 16 * u32::from(high);
                for lane in lanes_of(lanes) {
                    register[lane] =
                        register[lane] & !(0xFFFF << shift) | (values[lane] & 0xFFFF) << shift;
                }
            }
        }
    }

    fn touch_vgprs(&mut self, first: u32, count: u32) -> Option<&mut [Lanes]> {
        if count == 0 {
            return None;
        }
        let end = first + count;
        if count > 1 {
            self.need_even(first);
        }
        if end as usize > self.vgprs.len() {
            self.fail(format!("v{} is beyond the allocation", end - 1));
        }
        self.vgprs_used = self.vgprs_used.max(end);
        self.vgprs.get_mut(first as usize..end as usize)
    }

    /// The value in each lane of a 9-bit source selector.
    pub fn source(&mut self, selector: u32, role: Role, kind: Type) -> [u64; 32] {
        if selector < FIRST_VGPR {
            return [self.scalar(selector, kind); 32];
        }
        let first = self.banked(role, selector - FIRST_VGPR);
        let halves = self.vgprs(first, 1 + u32::from(kind.is_wide()));
        std::array::from_fn(|lane| {
            let high = halves.get(1).map_or(0, |high| high[lane]);
            u64::from(halves[0][lane]) | u64::from(high) << 32
        })
    }

    fn need_even(&mut self, first: u32) {
        if first % 2 == 1 {
            self.fail("a register tuple starts on an odd number");
        }
    }
}
