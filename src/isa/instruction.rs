//! One decoded instruction: its words as they came, its opcode and its suffix.

use super::decode::{LONGEST, decode_bits};
use super::table::{DualSide, OpcodeRow, VOPD_X, VOPD_Y, VOPD3_X, VOPD3_Y, class};
use super::{Family, Field, Op, op};

/// A decoded instruction of one to four dwords. It prints as assembly.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Instruction {
    /// The words past `length` are 0.
    words: [u32; 4],
    op: Op,
    length: u8,
    pub(super) suffix: Suffix,
}

/// What follows the words that every instruction of a family has.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(super) enum Suffix {
    None,
    Literal32,
    Literal64,
    Dpp16,
    Dpp8,
}

impl Suffix {
    /// The suffix that a source field calls for.
    #[inline]
    pub(super) const fn of(selector: u32) -> Suffix {
        match selector {
            255 => Suffix::Literal32,
            254 => Suffix::Literal64,
            250 => Suffix::Dpp16,
            233 | 234 => Suffix::Dpp8,
            _ => Suffix::None,
        }
    }

    #[inline]
    pub(super) fn words(self) -> u8 {
        u8::from(self != Suffix::None) + u8::from(self == Suffix::Literal64)
    }

    #[inline]
    pub(super) fn is_dpp(self) -> bool {
        matches!(self, Suffix::Dpp16 | Suffix::Dpp8)
    }
}

impl Instruction {
    /// Keeps the first `length` words of `bits`.
    #[inline]
    pub(super) fn new(op: Op, bits: u128, length: u8, suffix: Suffix) -> Instruction {
        static KEPT: [u128; 5] = [0, !0 >> 96, !0 >> 64, !0 >> 32, !0];
        let bits = bits & KEPT[usize::from(length)];
        Instruction {
            words: [0, 32, 64, 96].map(|shift| (bits >> shift) as u32),
            op,
            length,
            suffix,
        }
    }

    /// Decodes the instruction that starts `words`.
    #[inline]
    pub fn from_words(words: &[u32]) -> Option<Instruction> {
        let words = words.iter().take(LONGEST);
        let bits = words
            .clone()
            .rfold(0, |bits, &word| bits << 32 | u128::from(word));
        decode_bits(bits, words.len())
    }

    /// Its opcode.
    #[inline]
    pub fn op(&self) -> Op {
        self.op
    }

    /// Its encoding format.
    #[inline]
    pub fn family(&self) -> Family {
        self.op.family()
    }

    /// Its length in bytes.
    #[inline]
    pub fn size(&self) -> usize {
        4 * usize::from(self.length)
    }

    /// Its dwords, with any literal or DPP suffix.
    #[inline]
    pub fn words(&self) -> &[u32] {
        &self.words[..self.length.into()]
    }

    /// The value of a field.
    #[inline]
    pub fn get(&self, field: Field) -> u32 {
        // Two adjacent words hold any field, and are quicker to shift than all four.
        let word = |index: u8| u64::from(self.words[usize::from(index % 4)]);
        let pair = word(field.low / 32) | word(field.low / 32 + 1) << 32;
        (pair >> (field.low % 32)) as u32 & field.max()
    }

    /// Sets a field to the low bits of `value`. The opcode and the length stay as they are.
    #[inline]
    #[must_use]
    pub fn with(mut self, field: Field, value: u32) -> Instruction {
        let changed = u64::from((self.get(field) ^ value) & field.max()) << (field.low % 32);
        for (index, changed) in (field.low / 32..).zip([changed as u32, (changed >> 32) as u32]) {
            self.words[usize::from(index % 4)] ^= changed * u32::from(index < self.length);
        }
        self
    }

    /// Changes the opcode field alone, to another opcode of the same family.
    ///
    /// # Panics
    /// If `op` is of another family.
    #[inline]
    #[must_use]
    pub fn with_op(self, op: Op) -> Instruction {
        assert_eq!(op.family(), self.family(), "{op:?} is of another family");
        let row = op.row();
        let bits = self.bits() & !row.opcode_mask | row.bits & row.opcode_mask;
        Instruction::new(op, bits, self.length, self.suffix)
    }

    /// The 32-bit or 64-bit literal as it is stored, before any operand extends it.
    #[inline]
    pub fn literal(&self) -> Option<u64> {
        matches!(self.suffix, Suffix::Literal32 | Suffix::Literal64).then(|| self.suffix_bits())
    }

    /// Whether M0 is added to register numbers, so that any register may be read or written.
    #[inline]
    pub fn indexes_registers(&self) -> bool {
        self.op.is_in(class::INDEXED)
    }

    /// Whether a DPP suffix makes it read its first source from other lanes.
    #[inline]
    pub fn has_dpp(&self) -> bool {
        self.suffix.is_dpp()
    }

    /// Whether a lane may read a VGPR of another lane, or the instruction chooses a lane itself, as
    /// `v_writelane_b32` does.
    #[inline]
    pub fn reads_other_lanes(&self) -> bool {
        self.has_dpp()
            || self
                .op
                .is_in(class::CROSS_LANE | class::MATRIX | class::SCALE_PREFIX)
    }

    /// Whether it is the DPP form of a 64-bit or full-width operation, which only gfx1251 has.
    #[inline]
    pub fn has_wide_dpp(&self) -> bool {
        self.has_dpp() && self.op.is_in(class::WIDE_DPP)
    }

    #[inline]
    pub(super) fn bits(&self) -> u128 {
        let [a, b, c, d] = self.words.map(u128::from);
        a | b << 32 | c << 64 | d << 96
    }

    pub(super) fn bit(&self, position: u8) -> bool {
        self.bits() >> position & 1 == 1
    }

    /// The number that scattered bits spell, lowest first.
    pub(super) fn gather(&self, positions: &[u8]) -> usize {
        let highest_first = positions.iter().rev();
        highest_first.fold(0, |value, &bit| value << 1 | usize::from(self.bit(bit)))
    }

    /// The position of the suffix's first bit, if there is a suffix.
    pub(super) fn suffix_start(&self) -> u8 {
        32 * (self.length - self.suffix.words())
    }

    pub(super) fn suffix_bits(&self) -> u64 {
        (self.bits() >> self.suffix_start()) as u64
    }

    /// The opcode's row, or those of both halves of a dual instruction.
    #[inline]
    pub(super) fn rows(&self) -> (&'static OpcodeRow, Option<&'static OpcodeRow>) {
        let half = |side: &DualSide| side.halves[self.get(side.opcode) as usize].as_ref();
        let (first, second) = match self.op {
            op::V_DUAL => (half(&VOPD_X), half(&VOPD_Y)),
            op::V_DUAL3 => (half(&VOPD3_X), half(&VOPD3_Y)),
            _ => (None, None),
        };
        (first.unwrap_or(self.op.row()), second)
    }
}
