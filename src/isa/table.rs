//! The opcode table as static data. The build script writes the values from `opcodes.txt`.

use super::{Bank, Family, Field, Operand, Value};

/// An opcode, or one half of a dual instruction.
pub struct OpcodeRow {
    pub mnemonic: &'static str,
    pub code: u16,
    /// The encoding without operands; unused fields hold what LLVM puts there.
    pub bits: u128,
    /// The bits that tell this opcode from the others of its family.
    pub opcode_mask: u128,
    /// The length without a suffix.
    pub words: u8,
    /// Bits of [`class`].
    pub classes: u8,
    /// Bits of [`on`]: the processors that have it.
    pub on: u8,
    pub explicit: &'static [Slot],
    pub implicit: &'static [Operand],
    pub immediates: &'static [Immediate],
    pub modifiers: &'static [Modifier],
}

pub mod class {
    pub const INDEXED: u8 = 1;
    pub const MATRIX: u8 = 2;
    pub const SPARSE: u8 = 4;
    pub const SCALE_PREFIX: u8 = 8;
    pub const TRANSCENDENTAL: u8 = 16;
    pub const WIDE_DPP: u8 = 32;
    pub const SCALED_CONVERSION: u8 = 64;
    pub const CROSS_LANE: u8 = 128;
}

pub mod on {
    use crate::Processor;

    pub const GFX1250: u8 = 1;
    pub const GFX1250_STRICT: u8 = 2;
    pub const GFX1251: u8 = 4;
    pub const ALL: u8 = GFX1250 | GFX1250_STRICT | GFX1251;

    /// Whether `processor` is among `processors`. Generic code must suit gfx1250 and gfx1251.
    pub fn includes(processors: u8, processor: Processor) -> bool {
        let needed = match processor {
            Processor::Gfx1250 => GFX1250,
            Processor::Gfx1250Strict => GFX1250_STRICT,
            Processor::Gfx1251 => GFX1251,
            Processor::Generic => GFX1250 | GFX1251,
        };
        processors & needed == needed
    }
}

/// How one operand is encoded and used.
pub struct Slot {
    pub place: OperandPlace,
    pub dwords: u8,
    pub form: OperandForm,
    pub reads: bool,
    pub writes: bool,
    pub partial: bool,
    pub bank: Option<Bank>,
    pub takes: Takes,
    pub constant: Constant,
    /// The bits that negate it, take its magnitude, extend its sign and pick its high half.
    pub neg: Option<u8>,
    pub abs: Option<u8>,
    pub sext: Option<u8>,
    pub high: Option<u8>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum OperandPlace {
    /// Scalar registers, then constants from 128 and, if the field is that wide, VGPRs from 256.
    Selector(Field),
    Vgpr(Field),
    /// Half the number of a scalar register.
    ScalarPair(Field),
    /// A dual instruction's second destination, which lacks its lowest bit: that is the opposite
    /// of the first destination's.
    OtherParity(Field),
    Literal,
    /// The short encodings name VCC without a field for it.
    Vcc,
}

/// How other fields of the instruction change an operand's width or access.
#[derive(Clone, Copy)]
pub enum OperandForm {
    Constant,
    /// These bits, lowest first, index its widths. Width 0 leaves it out.
    Widths(&'static [u8], &'static [u8]),
    /// It is twice as wide when this field holds no scalar base.
    Address(Field),
    /// It is also written when this bit is set.
    Returns(u8),
}

pub struct Takes {
    pub vector: bool,
    pub scalar: bool,
    pub m0: bool,
    pub inline: bool,
    pub literal: bool,
}

/// The type that an operand gives to a constant. `V2` types are packed pairs.
#[derive(Clone, Copy, PartialEq)]
pub enum Constant {
    I16,
    I32,
    I64,
    F16,
    Bf16,
    F32,
    F64,
    V2i16,
    V2i32,
    V2f16,
    V2bf16,
    V2f32,
}

impl Constant {
    /// The bits of a 32-bit literal that count.
    pub fn literal_mask(self) -> u32 {
        match self {
            Constant::I16 | Constant::F16 | Constant::Bf16 => u16::MAX.into(),
            _ => u32::MAX,
        }
    }
}

/// A number that assembly writes among the operands, at `position`.
pub struct Immediate {
    pub position: usize,
    pub field: Field,
    pub style: Style,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Decimal,
    /// Decimal up to 64, then hexadecimal.
    Short,
    Hex,
    SignedHex,
    Hwreg,
    Sendmsg,
    Instid,
    Depctr,
}

/// Text after the operands. Bits are listed lowest first.
pub enum Modifier {
    /// The bits index the texts, of which the default is empty.
    Choice(&'static [u8], &'static [&'static str]),
    /// `name:[0,1,0]`; an element without a bit is always 0.
    List(&'static str, &'static [Option<u8>]),
    Decimal(&'static str, &'static [u8]),
    Signed(&'static str, &'static [u8]),
    /// A truth table.
    Table(&'static str, &'static [u8]),
}

/// The instructions whose first word has the same top nine bits: their length, and where their
/// entries are.
#[derive(Clone, Copy)]
#[repr(align(8))]
pub struct Group {
    pub words: u8,
    pub opcode_shift: u8,
    pub opcode_mask: u16,
    pub first_entry: u16,
}

/// What the decoder needs to know about one value of an opcode field.
#[derive(Clone, Copy)]
pub struct DecodeEntry {
    pub op: u16,
    /// The source fields that can call for a suffix. With fewer than three, the first is repeated;
    /// with none, the mask is 0.
    pub source_mask: u16,
    pub source_shifts: [u8; 3],
    pub length: Length,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Length {
    BySources,
    WithLiteral32,
    WithLiteral64,
    /// It has no room for a suffix, whatever its sources are.
    Fixed,
    ScalePrefix,
    Unknown,
}

/// The halves that can stand on one side of a dual instruction, indexed by its opcode field.
pub struct DualSide {
    pub opcode: Field,
    pub halves: &'static [Option<OpcodeRow>],
}

include!(concat!(env!("OUT_DIR"), "/table.rs"));
