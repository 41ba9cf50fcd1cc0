//! Encoding families and opcodes.

use std::fmt;

use super::table::{self, OpcodeRow, OperandPlace, ROWS, class, on};
use crate::Processor;

/// An encoding format, under its name in the ISA guide.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Family {
    /// Vector ALU with one source.
    Vop1,
    /// Vector comparison.
    Vopc,
    /// Vector ALU with two sources.
    Vop2,
    /// Scalar ALU with one source.
    Sop1,
    /// Scalar comparison.
    Sopc,
    /// Program control: branches, waits and messages.
    Sopp,
    /// Scalar ALU with a 16-bit constant.
    Sopk,
    /// Scalar ALU with two sources.
    Sop2,
    /// Memory access through a buffer descriptor.
    Vbuffer,
    /// Two vector operations in one instruction.
    Vopd,
    /// A scale prefix and a matrix instruction, which nothing may separate.
    Vop3px2,
    /// Packed and matrix arithmetic.
    Vop3p,
    /// Two vector operations with up to three sources each.
    Vopd3,
    /// Tensor loads and stores.
    Vimage,
    /// Vector ALU with up to three sources and modifiers.
    Vop3,
    /// LDS access.
    Vds,
    /// Memory access through a flat address.
    Vflat,
    /// Access to a wave's private memory.
    Vscratch,
    /// Access to global memory.
    Vglobal,
    /// Scalar memory access.
    Smem,
}

/// An opcode, whatever suffix follows it and whichever optional operands it is given.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Op(pub(super) u16);

/// Every opcode, under its mnemonic in capitals. All dual instructions are `V_DUAL` or `V_DUAL3`.
pub mod op {
    use super::Op;

    include!(concat!(env!("OUT_DIR"), "/names.rs"));
}

impl Op {
    /// The number of opcodes.
    pub const COUNT: usize = table::OP_COUNT;

    /// A number below `COUNT`, for tables indexed by opcode.
    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }

    /// Every opcode, in the order of [`index`](Self::index).
    pub fn all() -> impl Iterator<Item = Op> {
        (0..Self::COUNT as u16).map(Op)
    }

    /// Its encoding format.
    #[inline]
    pub fn family(self) -> Family {
        table::FAMILIES[self.index()]
    }

    /// The opcode field: the body's for a scaled matrix instruction, and 0 for a dual one.
    #[inline]
    pub fn code(self) -> u16 {
        self.row().code
    }

    /// LLVM's name for it, such as `v_add_f32_e64`.
    pub fn mnemonic(self) -> &'static str {
        self.row().mnemonic
    }

    /// Whether it runs in the vector ALU, matrix instructions included.
    #[inline]
    pub fn is_valu(self) -> bool {
        use Family::*;
        matches!(
            self.family(),
            Vop1 | Vopc | Vop2 | Vopd | Vop3px2 | Vop3p | Vopd3 | Vop3
        )
    }

    /// Whether it is a buffer, tensor, flat, scratch or global access. LDS access is not.
    #[inline]
    pub fn is_vector_memory(self) -> bool {
        use Family::*;
        matches!(self.family(), Vbuffer | Vimage | Vflat | Vscratch | Vglobal)
    }

    /// Whether it waits for a counter, or for all of them.
    #[inline]
    pub(crate) fn is_wait(self) -> bool {
        matches!(
            self,
            op::S_WAIT_ALU
                | op::S_WAIT_IDLE
                | op::S_WAIT_LOADCNT
                | op::S_WAIT_STORECNT
                | op::S_WAIT_XCNT
                | op::S_WAIT_DSCNT
                | op::S_WAIT_KMCNT
                | op::S_WAIT_LOADCNT_DSCNT
                | op::S_WAIT_STORECNT_DSCNT
                | op::S_WAIT_ASYNCCNT
                | op::S_WAIT_TENSORCNT
        )
    }

    /// Whether one of its fields can name a scalar register as a destination.
    pub fn writes_scalar_register(self) -> bool {
        let mut slots = self.row().explicit.iter();
        slots.any(|slot| slot.writes && slot.place != OperandPlace::Vcc && !slot.takes.vector)
    }

    /// WMMA or SWMMAC, scaled or not. A scale prefix on its own is neither.
    #[inline]
    pub fn is_matrix(self) -> bool {
        self.is_in(class::MATRIX)
    }

    /// SWMMAC: a matrix instruction whose first source is sparse.
    #[inline]
    pub fn is_sparse(self) -> bool {
        self.is_in(class::SPARSE)
    }

    /// The first half of a scaled matrix instruction, with no second half behind it.
    pub fn is_scale_prefix(self) -> bool {
        self.is_in(class::SCALE_PREFIX)
    }

    /// Whether it runs in the transcendental unit, beside the other vector instructions.
    pub fn is_transcendental(self) -> bool {
        self.is_in(class::TRANSCENDENTAL)
    }

    /// Whether it is one of the `v_cvt_scale_pk*`, which widen packed floats and scale them.
    pub fn is_scaled_conversion(self) -> bool {
        self.is_in(class::SCALED_CONVERSION)
    }

    /// Whether some operand reads a constant as 16 bits, or as a pair of those.
    pub fn has_16_bit_constants(self) -> bool {
        use table::Constant::*;
        let mut slots = self.row().explicit.iter();
        slots.any(|slot| matches!(slot.constant, I16 | F16 | Bf16 | V2i16 | V2f16 | V2bf16))
    }

    /// Whether a processor has this opcode. `Gfx1250` stands for B0, and `Gfx1250Strict` for A0.
    pub fn is_on(self, processor: Processor) -> bool {
        on::includes(self.row().on, processor)
    }

    #[inline]
    pub(super) fn is_in(self, class: u8) -> bool {
        self.row().classes & class != 0
    }

    #[inline]
    pub(super) const fn row(self) -> &'static OpcodeRow {
        &ROWS[self.0 as usize]
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.mnemonic())
    }
}
