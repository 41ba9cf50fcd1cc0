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
    pub(super) fn extract(self, bits: u128) -> u32 {
        (bits >> self.low) as u32 & self.max()
    }

    #[inline]
    pub(super) fn insert(self, bits: u128, value: u32) -> u128 {
        let changed = (self.extract(bits) ^ value) & self.max();
        bits ^ u128::from(changed) << self.low
    }
}

pub const SIMM16: Field = Field::bits(15, 0);
pub const SDST: Field = Field::bits(22, 16);
pub const SSRC0: Field = Field::bits(7, 0);
pub const SSRC1: Field = Field::bits(15, 8);

pub const DS_OFFSET: Field = Field::bits(15, 0);
pub const DS_OFFSET0: Field = Field::bits(7, 0);
pub const DS_OFFSET1: Field = Field::bits(15, 8);
pub const DS_ADDR: Field = Field::bits(39, 32);
pub const DS_DATA0: Field = Field::bits(47, 40);
pub const DS_DATA1: Field = Field::bits(55, 48);
pub const DS_VDST: Field = Field::bits(63, 56);

/// Half the number of the first base register.
pub const SMEM_SBASE: Field = Field::bits(5, 0);
pub const SMEM_SDATA: Field = Field::bits(12, 6);
pub const SMEM_OFFSET: Field = Field::bits(55, 32);
pub const SMEM_SOFFSET: Field = Field::bits(63, 57);

/// The cache scope and the offset of flat, global, scratch and buffer instructions.
pub const VMEM_SCOPE: Field = Field::bits(51, 50);
pub const VMEM_OFFSET: Field = Field::bits(95, 72);

pub const VOP_SRC0: Field = Field::bits(8, 0);
pub const VOP3_VDST: Field = Field::bits(7, 0);
pub const VOP3_OPSEL: Field = Field::bits(14, 11);
pub const VOP3_CLAMP: Field = Field::bits(15, 15);
pub const VOP3_SRC0: Field = Field::bits(40, 32);
pub const VOP3_SRC1: Field = Field::bits(49, 41);
pub const VOP3_SRC2: Field = Field::bits(58, 50);
