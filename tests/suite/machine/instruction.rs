//! An instruction, decoded once however often it runs.

use hotswap_rewrite::isa;

use super::alu::{self, Operation};
use super::memory::Access;

/// What carries an instruction out.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Unit {
    #[default]
    Scalar,
    Vector,
    Matrix,
    ScalarMemory,
    Lds,
    /// Global, cluster, scratch and buffer instructions.
    Global,
    Flat,
    Tensor,
}

/// What a wave can wait for (guide 5.7.1).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Counter {
    Load,
    Store,
    Ds,
    Async,
    Tensor,
    Km,
    X,
}

impl Counter {
    pub const ALL: [(&str, Self); 7] = [
        ("loadcnt", Self::Load),
        ("storecnt", Self::Store),
        ("dscnt", Self::Ds),
        ("asynccnt", Self::Async),
        ("tensorcnt", Self::Tensor),
        ("kmcnt", Self::Km),
        ("xcnt", Self::X),
    ];

    /// An instruction that would take a counter beyond this waits until there is room.
    pub const MOST: u32 = 63;
}

#[derive(Default)]
pub struct Instruction {
    /// The mnemonic, without `_e32` or `_e64`.
    pub name: &'static str,
    pub unit: Unit,
    pub size: u64,
    bits: u128,
    /// Its arithmetic, if each lane computes by itself.
    pub operations: Vec<Operation>,
    pub access: Option<Access>,
    /// How many operations it leaves in flight, on each counter that it waits for.
    pub waits: Vec<(Counter, u32)>,
}

impl Instruction {
    pub fn decode(code: &[u8]) -> Option<Self> {
        let decoded = isa::decode(code)?;
        let (name, size) = (decoded.op().mnemonic(), decoded.size());
        let mut bytes = [0; 16];
        bytes[..size].copy_from_slice(&code[..size]);
        let unit = match bytes[3] {
            0x80..=0xBF => Unit::Scalar,
            0xCC if name.contains("wmma") => Unit::Matrix,
            0xD0..=0xD3 => Unit::Tensor,
            0xD8..=0xDB => Unit::Lds,
            0xEC => Unit::Flat,
            0xC4..=0xC7 | 0xED | 0xEE => Unit::Global,
            0xF4..=0xF7 => Unit::ScalarMemory,
            _ => Unit::Vector,
        };
        let mut instruction = Self {
            name: name
                .strip_suffix("_e32")
                .or(name.strip_suffix("_e64"))
                .unwrap_or(name),
            unit,
            size: size as u64,
            bits: u128::from_le_bytes(bytes),
            ..Self::default()
        };
        match unit {
            _ if name.starts_with("s_wait_") => instruction.waits = instruction.decode_waits(),
            Unit::Scalar | Unit::Vector => {
                instruction.operations = alu::decode(&instruction).unwrap_or_default()
            }
            Unit::Matrix | Unit::Tensor => {}
            _ => instruction.access = Access::named(name),
        }
        Some(instruction)
    }

    fn decode_waits(&self) -> Vec<(Counter, u32)> {
        let (high, low) = (self.field(13, 8), self.field(5, 0));
        match &self.name["s_wait_".len()..] {
            "idle" => Counter::ALL.map(|(_, counter)| (counter, 0)).into(),
            "loadcnt_dscnt" => vec![(Counter::Load, high), (Counter::Ds, low)],
            "storecnt_dscnt" => vec![(Counter::Store, high), (Counter::Ds, low)],
            name => {
                let named = Counter::ALL.iter().filter(|(known, _)| *known == name);
                named
                    .map(|&(_, counter)| (counter, self.field(15, 0)))
                    .collect()
            }
        }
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

    pub fn is_mode_write(&self) -> bool {
        self.name.starts_with("s_setreg") && self.field(5, 0) == 1
    }

    /// `s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)`.
    pub fn frees_vgprs(&self) -> bool {
        self.name == "s_sendmsg" && self.field(7, 0) == 3
    }

    pub fn form(&self) -> String {
        format!("{} in the form {:#x}", self.name, self.bits)
    }
}
