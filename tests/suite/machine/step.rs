//! One executed instruction: its bits, and the record of it that the hazard checker reads.

use std::ops::Range;

use hotswap_rewrite::isa;

/// What carries an instruction out.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Unit {
    #[default]
    Scalar,
    Vector,
    Matrix,
    ScalarMemory,
    Lds,
    Global,
    Tensor,
}

/// A scalar register by its selector, or a physical VGPR.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Register {
    Scalar(u32),
    Vector(u32),
}

/// What the spacing rules need to know of a matrix instruction.
#[derive(Debug, Clone)]
pub struct MatrixUse {
    /// The VGPRs of A, B and the sparse index.
    pub factors: Vec<Range<u32>>,
    /// How many slots A0 needs before a dependent VALU instruction.
    pub slots_before_vector: u32,
    /// The same, before a matrix instruction that takes the result as a factor.
    pub slots_before_matrix: u32,
    /// Whether it is dense, with inputs of 8 float bits or fewer.
    pub finishes_late: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Step {
    /// The mnemonic, without `_e32` or `_e64`.
    pub name: &'static str,
    pub unit: Unit,
    pub size: u64,
    bits: u128,
    /// MODE before the instruction.
    pub mode: u32,
    pub expert_scheduling: bool,
    pub reads: Vec<Register>,
    pub writes: Vec<Register>,
    pub jumped: bool,
    pub matrix: Option<MatrixUse>,
}

impl Step {
    pub fn fetch(code: &[u8], mode: u32, expert_scheduling: bool) -> Option<Self> {
        let instruction = isa::decode(code)?;
        let (name, size) = (instruction.op().mnemonic(), instruction.size());
        let mut bytes = [0; 16];
        bytes[..size].copy_from_slice(&code[..size]);
        let unit = match bytes[3] {
            0x80..=0xBF => Unit::Scalar,
            0xCC if name.contains("wmma") => Unit::Matrix,
            0xD0..=0xD3 => Unit::Tensor,
            0xD8..=0xDB => Unit::Lds,
            0xEE => Unit::Global,
            0xF4..=0xF7 => Unit::ScalarMemory,
            _ => Unit::Vector,
        };
        Some(Self {
            name: name.trim_end_matches("_e32").trim_end_matches("_e64"),
            unit,
            size: size as u64,
            bits: u128::from_le_bytes(bytes),
            mode,
            expert_scheduling,
            ..Self::default()
        })
    }

    /// Bits `[high:low]`, counted through the whole instruction.
    pub fn field(&self, high: u32, low: u32) -> u32 {
        ((self.bits >> low) & ((2 << (high - low)) - 1)) as u32
    }

    pub fn signed_field(&self, high: u32, low: u32) -> i64 {
        ((self.bits << (127 - high)) as i128 >> (127 - high + low)) as i64
    }

    pub fn bit(&self, bit: u32) -> bool {
        self.field(bit, bit) == 1
    }

    /// The literal in the last `bytes` of the instruction.
    pub fn literal(&self, bytes: u64) -> u64 {
        (self.bits >> (8 * (self.size - bytes))) as u64
    }

    /// The banks before the instruction, in the order of `s_set_vgpr_msb`.
    pub fn banks(&self) -> u32 {
        ((self.mode >> 12) as u8).rotate_right(2).into()
    }

    pub fn is_mode_write(&self) -> bool {
        self.name.starts_with("s_setreg") && self.field(5, 0) == 1
    }

    /// `s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)`.
    pub fn frees_vgprs(&self) -> bool {
        self.name == "s_sendmsg" && self.field(7, 0) == 3
    }

    /// Guessing at an instruction would make a test pass for no reason.
    pub fn unknown(&self) -> ! {
        let Self { name, bits, .. } = self;
        panic!("the interpreter does not know {name} in the form {bits:#x}")
    }
}
