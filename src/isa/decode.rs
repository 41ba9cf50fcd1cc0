//! Finds an instruction's opcode and length.
//!
//! Most instructions have no literal or DPP suffix. For speed, all source fields are tested for one
//! at once, and only an instruction that has one takes the slower path.

use super::instruction::Suffix;
use super::table::{DecodeEntry, ENTRIES, GROUPS, Length, SCALED};
use super::{Instruction, Op};

/// The dwords of the longest instruction.
pub(super) const LONGEST: usize = 4;

/// Decodes the instruction that starts `bytes`; `None` if it is unknown or cut short.
#[inline(always)]
pub fn decode(bytes: &[u8]) -> Option<Instruction> {
    match bytes.first_chunk() {
        Some(chunk) => decode_bits(u128::from_le_bytes(*chunk), LONGEST),
        None => decode_last(bytes),
    }
}

#[cold]
fn decode_last(bytes: &[u8]) -> Option<Instruction> {
    let mut padded = [0; 4 * LONGEST];
    padded[..bytes.len()].copy_from_slice(bytes);
    decode_bits(u128::from_le_bytes(padded), bytes.len() / 4)
}

/// Decodes the instruction that starts `bits`, of which `available` dwords are real.
#[inline(always)]
pub(super) fn decode_bits(bits: u128, available: usize) -> Option<Instruction> {
    let word = bits as u32;
    let group = GROUPS[(word >> 23) as usize];
    let code = (word >> group.opcode_shift) as u16 & group.opcode_mask;
    let entry = &ENTRIES[usize::from(group.first_entry + code)];
    let asked = entry.source_shifts.map(|shift| {
        let selector = (bits as u64 >> shift) as u16 & entry.source_mask;
        SUFFIXES[usize::from(selector) % SUFFIXES.len()]
    });
    let unusual = asked[0] as u8 | asked[1] as u8 | asked[2] as u8 | entry.length as u8;
    let (op, length, suffix) = if unusual == 0 {
        (Op(entry.op), group.words, Suffix::None)
    } else {
        extended(entry, group.words, asked, bits)?
    };
    (usize::from(length) <= available).then(|| Instruction::new(op, bits, length, suffix))
}

static SUFFIXES: [Suffix; 512] = {
    let mut suffixes = [Suffix::None; 512];
    let mut selector = 0;
    while selector < suffixes.len() {
        suffixes[selector] = Suffix::of(selector as u32);
        selector += 1;
    }
    suffixes
};

/// The opcode, length and suffix of an instruction that may be longer than its family's `words`.
#[inline]
fn extended(
    entry: &DecodeEntry,
    words: u8,
    asked: [Suffix; 3],
    bits: u128,
) -> Option<(Op, u8, Suffix)> {
    let suffix = match entry.length {
        Length::Unknown => return None,
        Length::Fixed => Suffix::None,
        Length::WithLiteral32 => Suffix::Literal32,
        Length::WithLiteral64 => Suffix::Literal64,
        Length::BySources => shared_suffix(Op(entry.op), asked)?,
        Length::ScalePrefix => match scaled(bits) {
            Some(pair) => return Some((pair, 4, Suffix::None)),
            None => shared_suffix(Op(entry.op), asked)?,
        },
    };
    Some((Op(entry.op), words + suffix.words(), suffix))
}

/// There is room for one suffix, so sources that call for different ones make no instruction.
#[inline]
fn shared_suffix(op: Op, [first, others @ ..]: [Suffix; 3]) -> Option<Suffix> {
    let has_no_dpp = || !op.is_valu() || op == super::op::V_DUAL;
    let mut suffix = first;
    if first.is_dpp() && has_no_dpp() {
        suffix = Suffix::None;
    }
    for other in others {
        if matches!(other, Suffix::Literal32 | Suffix::Literal64) {
            if suffix != Suffix::None && suffix != other {
                return None;
            }
            suffix = other;
        }
    }
    Some(suffix)
}

/// The scaled matrix instruction that a prefix forms with the body behind it, if it has one.
fn scaled(bits: u128) -> Option<Op> {
    let mut pairs = SCALED.into_iter().map(Op);
    pairs.find(|op| (bits ^ op.row().bits) & op.row().opcode_mask == 0)
}
