//! A wave's state, and the operand accesses that all instructions share.

use std::sync::LazyLock;

use super::step::{Register, Step};
use super::{BUFFER, Descriptor, Event, Image, Lanes, Launch, Run, Silicon, float};

pub const VCC: u32 = 106;
pub const NULL: u32 = 124;
pub const M0: u32 = 125;
pub const EXEC: u32 = 126;
pub const FLAT_SCRATCH_LO: u32 = 230;
pub const FLAT_SCRATCH_HI: u32 = 231;
const FLAT_SCRATCH_BASE: u64 = 0x4031_5926_8979_3200;

const INLINE_FLOATS: [f64; 9] = [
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

static LDS_AT_START: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut lds = vec![0; 320 << 10];
    fastrand::Rng::with_seed(0).fill(&mut lds);
    lds
});

/// The field of the bank mode that governs an operand, by its place in MODE.
#[derive(Debug, Clone, Copy)]
pub enum Role {
    Dst = 12,
    Src0 = 14,
    Src1 = 16,
    Src2 = 18,
}

/// An operand's type, as far as it decides width, constants and modifiers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    F16,
    B32,
    F32,
    B64,
    I64,
    F64,
}

impl Type {
    pub fn is_wide(self) -> bool {
        matches!(self, Self::B64 | Self::I64 | Self::F64)
    }
}

pub struct Wave<'a> {
    pub image: &'a Image,
    pub launch: &'a Launch,
    /// The instruction in hand; accesses are recorded in it.
    pub step: Step,
    /// The address after that instruction.
    pub pc: u64,
    pub scc: bool,
    pub mode: u32,
    pub expert_scheduling: bool,
    /// Ends the run after this instruction.
    pub fault: Option<String>,
    pub output: Run,
    sgprs: [u32; 128],
    vgprs: Vec<Lanes>,
}

impl<'a> Wave<'a> {
    pub fn start(image: &'a Image, descriptor: &Descriptor, launch: &'a Launch) -> Self {
        let mut junk = fastrand::Rng::with_seed(launch.junk);
        let mut wave = Self {
            image,
            launch,
            step: Step::default(),
            pc: descriptor.entry(),
            scc: junk.bool(),
            mode: descriptor.mode(),
            expert_scheduling: false,
            fault: None,
            output: Run {
                events: Vec::new(),
                buffer: launch.buffer.clone(),
                lds: LDS_AT_START.clone(),
                vgprs_used: 0,
                sgprs_used: 0,
                jumps: 0,
            },
            sgprs: std::array::from_fn(|_| junk.u32(..)),
            vgprs: (0..descriptor.vgprs())
                .map(|_| [junk.u32(..); 32])
                .collect(),
        };
        for pair in wave.sgprs.chunks_mut(2).take(descriptor.pointers()) {
            pair.copy_from_slice(&[BUFFER as u32, (BUFFER >> 32) as u32]);
        }
        wave.sgprs[EXEC as usize] = u32::MAX;
        wave.vgprs[0] = std::array::from_fn(|lane| lane as u32);
        if !wave.pc.is_multiple_of(256) {
            wave.fail("the entry is not aligned");
        }
        wave.prefetch(wave.pc, descriptor.prefetched_bytes());
        wave
    }

    pub fn is_a0(&self) -> bool {
        self.launch.silicon == Silicon::A0
    }

    pub fn fail(&mut self, reason: impl Into<String>) {
        self.fault.get_or_insert(reason.into());
    }

    pub fn record(&mut self, event: Event) {
        self.output.events.push(event);
    }

    /// Real inputs prefetch past their image, so only the stepping that runs results minds.
    pub fn prefetch(&mut self, address: u64, size: usize) {
        if self.is_a0() && self.image.read(address, size).is_none() {
            self.fail("a prefetch leaves the image");
        }
    }

    pub fn saturates_f16(&self) -> bool {
        self.mode >> 23 & 1 == 1
    }

    pub fn last_vgpr(&self) -> Register {
        Register::Vector(self.vgprs.len() as u32 - 1)
    }

    pub fn active_lanes(&mut self) -> impl Iterator<Item = usize> + use<> {
        let exec = self.sgpr(EXEC);
        (0..32).filter(move |lane| exec >> lane & 1 == 1)
    }

    pub fn sgpr(&mut self, selector: u32) -> u32 {
        if selector == NULL {
            return 0;
        }
        self.step.reads.push(Register::Scalar(selector));
        *self.touch_sgpr(selector)
    }

    /// Writes one register, or for a wide type a pair.
    pub fn set_scalar(&mut self, selector: u32, kind: Type, value: u64) {
        if selector == NULL {
            return;
        }
        if kind.is_wide() {
            self.need_even(selector);
            self.set_scalar(selector + 1, Type::B32, value >> 32);
        }
        self.step.writes.push(Register::Scalar(selector));
        *self.touch_sgpr(selector) = value as u32;
    }

    fn touch_sgpr(&mut self, selector: u32) -> &mut u32 {
        if selector < VCC {
            self.output.sgprs_used = self.output.sgprs_used.max(selector + 1);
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
            240..=248 => {
                let value = INLINE_FLOATS[selector as usize - 240];
                match kind {
                    Type::F16 => float::F16.nearest(value, false).into(),
                    Type::B32 | Type::F32 => (value as f32).to_bits().into(),
                    _ => value.to_bits(),
                }
            }
            253 => self.scc.into(),
            254 => self.step.literal(8),
            255 if kind == Type::I64 => self.step.literal(4) as i32 as u64,
            255 if kind == Type::F64 => self.step.literal(4) << 32,
            255 => self.step.literal(4),
            _ => self.step.unknown(),
        };
        if kind.is_wide() {
            value
        } else {
            value & 0xFFFF_FFFF
        }
    }

    /// Where A0 fails to give the whole base, it gives the half that the selector names.
    fn flat_scratch_base(&mut self, selector: u32, kind: Type) -> u64 {
        self.step.reads.push(Register::Scalar(selector));
        let works_on_a0 = selector == FLAT_SCRATCH_LO && self.step.name.starts_with("s_");
        if kind.is_wide() && (works_on_a0 || !self.is_a0()) {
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

    pub fn set_lanes(&mut self, first: u32, values: &[Lanes], mask: u32) {
        let count = values.len() as u32;
        self.step
            .writes
            .extend((first..first + count).map(Register::Vector));
        let registers = self.touch_vgprs(first, count).unwrap_or_default();
        for (register, value) in registers.iter_mut().zip(values) {
            for lane in (0..32).filter(|lane| mask >> lane & 1 == 1) {
                register[lane] = value[lane];
            }
        }
    }

    fn touch_vgprs(&mut self, first: u32, count: u32) -> Option<&mut [Lanes]> {
        let end = first + count;
        if count > 1 {
            self.need_even(first);
        }
        if end as usize > self.vgprs.len() {
            self.fail(format!("v{} is beyond the allocation", end - 1));
        }
        self.output.vgprs_used = self.output.vgprs_used.max(end);
        self.vgprs.get_mut(first as usize..end as usize)
    }

    /// The value in each lane of a 9-bit source selector.
    pub fn source(&mut self, selector: u32, role: Role, kind: Type) -> [u64; 32] {
        if selector < 256 {
            return [self.scalar(selector, kind); 32];
        }
        let first = self.banked(role, selector - 256);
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
