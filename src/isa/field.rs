//! Bit fields of an instruction, and names for those that rewrites read or set.

/// Up to 32 adjacent bits, counted through the whole instruction: 32 is bit 0 of its second word.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Field {
    pub(super) low: u8,
    pub(super) width: u8,
}

impl Field {
    /// Bits `high` down to `low`, both included.
    pub const fn bits(high: u8, low: u8) -> Field {
        assert!(low <= high && high < 128 && high - low < 32);
        Field {
            low,
            width: high - low + 1,
        }
    }

    /// The largest value that fits.
    pub const fn max(self) -> u32 {
        u32::MAX >> (32 - self.width)
    }

    pub(super) fn contains(self, bit: u8) -> bool {
        (self.low..self.low + self.width).contains(&bit)
    }

    #[inline]
    pub(super) const fn extract(self, bits: u128) -> u32 {
        (bits >> self.low) as u32 & self.max()
    }

    #[inline]
    pub(super) const fn insert(self, bits: u128, value: u32) -> u128 {
        let changed = (self.extract(bits) ^ value) & self.max();
        bits ^ (changed as u128) << self.low
    }
}

/// The constant of a SOPP or SOPK instruction.
pub const SIMM16: Field = Field::bits(15, 0);
/// The destination of a scalar ALU instruction.
pub const SDST: Field = Field::bits(22, 16);
/// The first source of a scalar ALU instruction.
pub const SSRC0: Field = Field::bits(7, 0);

/// The offset of an LDS access with one address.
pub const DS_OFFSET: Field = Field::bits(15, 0);
/// The first offset of an LDS access with two addresses.
pub const DS_OFFSET0: Field = Field::bits(7, 0);
/// The second offset of an LDS access with two addresses.
pub const DS_OFFSET1: Field = Field::bits(15, 8);
/// The VGPR that holds the LDS address.
pub const DS_ADDR: Field = Field::bits(39, 32);
/// The first VGPR operand that an LDS access stores.
pub const DS_DATA0: Field = Field::bits(47, 40);
/// The second VGPR operand that an LDS access stores.
pub const DS_DATA1: Field = Field::bits(55, 48);
/// The destination of an LDS access.
pub const DS_VDST: Field = Field::bits(63, 56);

/// The constant offset of a scalar memory instruction.
pub const SMEM_OFFSET: Field = Field::bits(55, 32);
/// The constant offset of a flat, global, scratch or buffer instruction.
pub const VMEM_OFFSET: Field = Field::bits(95, 72);

/// The SGPR pair that a global instruction adds to its address.
pub(crate) const VMEM_SADDR: Field = Field::bits(6, 0);
/// The `scope` of a flat, global, scratch or buffer instruction.
pub(crate) const VMEM_SCOPE: Field = Field::bits(51, 50);

/// The first source of VOP1, VOP2 and VOPC.
pub const VOP_SRC0: Field = Field::bits(8, 0);
/// The destination of VOP3 and VOP3P.
pub const VOP3_VDST: Field = Field::bits(7, 0);
/// The bits of VOP3 that select halves or bytes of its operands.
pub const VOP3_OPSEL: Field = Field::bits(14, 11);
/// The `clamp` bit of VOP3 and VOP3P.
pub const VOP3_CLAMP: Field = Field::bits(15, 15);
/// The first source of VOP3 and VOP3P.
pub const VOP3_SRC0: Field = Field::bits(40, 32);
/// The second source of VOP3 and VOP3P.
pub const VOP3_SRC1: Field = Field::bits(49, 41);
/// The third source of VOP3 and VOP3P.
pub const VOP3_SRC2: Field = Field::bits(58, 50);
