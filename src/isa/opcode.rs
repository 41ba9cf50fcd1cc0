//! Encoding families and opcodes.

use std::fmt;

use super::table::{self, Place, ROWS, Row, class, on};
use crate::Processor;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Family {
    Vop1,
    Vopc,
    Vop2,
    Sop1,
    Sopc,
    Sopp,
    Sopk,
    Sop2,
    Vbuffer,
    Vopd,
    /// A scale prefix and a matrix instruction, which nothing may separate.
    Vop3px2,
    Vop3p,
    Vopd3,
    Vimage,
    Vop3,
    Vds,
    Vflat,
    Vscratch,
    Vglobal,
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
    pub const COUNT: usize = table::OP_COUNT;

    /// A number below `COUNT`, for tables indexed by opcode.
    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }

    pub fn all() -> impl Iterator<Item = Op> {
        (0..Self::COUNT as u16).map(Op)
    }

    /// Of the two scaled forms of a matrix opcode, this finds the one with 32-bit scales.
    pub fn find(family: Family, code: u16) -> Option<Op> {
        Self::all().find(|op| op.family() == family && op.code() == code)
    }

    #[inline]
    pub fn family(self) -> Family {
        table::FAMILIES[self.index()]
    }

    /// The opcode field: the body's for a scaled matrix instruction, and 0 for a dual one.
    #[inline]
    pub fn code(self) -> u16 {
        self.row().code
    }

    pub fn mnemonic(self) -> &'static str {
        self.row().mnemonic
    }

    #[inline]
    pub fn is_valu(self) -> bool {
        use Family::*;
        matches!(
            self.family(),
            Vop1 | Vopc | Vop2 | Vopd | Vop3px2 | Vop3p | Vopd3 | Vop3
        )
    }

    #[inline]
    pub fn is_vector_memory(self) -> bool {
        use Family::*;
        matches!(self.family(), Vbuffer | Vimage | Vflat | Vscratch | Vglobal)
    }

    /// Whether one of its fields can name a scalar register as a destination.
    pub fn writes_scalar_register(self) -> bool {
        let mut slots = self.row().explicit.iter();
        slots.any(|slot| slot.writes && slot.place != Place::Vcc && !slot.takes.vector)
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

    /// Whether a processor has this opcode. `Gfx1250` stands for B0, and `Gfx1250Strict` for A0.
    pub fn is_on(self, processor: Processor) -> bool {
        on::includes(self.row().on, processor)
    }

    #[inline]
    pub(super) fn is_in(self, class: u8) -> bool {
        self.row().classes & class != 0
    }

    #[inline]
    pub(super) fn row(self) -> &'static Row {
        &ROWS[self.index()]
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.mnemonic())
    }
}
