//! A length decoder: it finds where instructions start, and gives each the class of its opcode,
//! several times faster than a full decode.
//!
//! Each start depends on the length of the instruction before, and following that chain leaves the
//! CPU waiting. So four chains are followed side by side, three of them from a guessed start. A chain
//! that starts inside an instruction soon meets the true one, and its marks up to there are cleared.

use std::ops::Range;

use super::decode::LONGEST;
use super::instruction::Suffix;
use super::table::{DecodeEntry, ENTRIES, GROUPS, Group, Length};
use super::{Instruction, Op, decode};

/// The source fields within the first two dwords, as their lowest bit and their width.
const FIELDS: [(u32, u32); 6] = [(0, 8), (8, 8), (0, 9), (32, 9), (41, 9), (50, 9)];
/// The bytes that hold them.
const SOURCE_BYTES: [usize; 6] = [0, 1, 4, 5, 6, 7];

/// An opcode's summary holds its dwords and its class in a byte each. Then come a bit for each
/// field that can ask for a 32-bit literal, one for each that can be unusual, and one for an opcode
/// that always is.
const LITERAL: u32 = 1 << 16;
const UNUSUAL_FIELD: u32 = 1 << 24;
const UNUSUAL: u32 = 1 << 31;

const CHAINS: usize = 4;
const SUMMARIES: usize = ENTRIES.len().next_power_of_two();
/// The most dwords that are skimmed at once.
pub const SKIM_BLOCK: usize = 2048;

/// Gives the class of an instruction that had to be decoded, or of an unknown word.
type Closely<'a> = &'a dyn Fn(Option<Instruction>) -> u8;

/// The tables lie together, so that one register addresses them all.
pub struct Skimmer {
    groups: [Group; 512],
    /// For each of the source bytes and its value, the bits of a summary that it leaves possible.
    allowed: [[u32; 256]; SOURCE_BYTES.len()],
    /// Beside `ENTRIES`.
    summaries: [u32; SUMMARIES],
}

/// A copy of some code, and the classes found in it. Its fixed size saves bounds checks.
pub struct SkimBlock {
    code: [[u8; 4]; SKIM_BLOCK + LONGEST],
    /// The dwords of `code` that are real.
    length: usize,
    /// 0 where no instruction starts.
    pub classes: [u8; SKIM_BLOCK],
}

impl Default for SkimBlock {
    fn default() -> Self {
        Self {
            code: [[0; 4]; _],
            length: 0,
            classes: [0; _],
        }
    }
}

/// The bits of a summary that stay possible when the byte at `position` has this value. A selector
/// is unusual, and calls for a full decode, if it means DPP, a 64-bit literal or the flat-scratch base.
fn allowed_by(position: usize, byte: usize) -> u32 {
    let unusual = [230, 231, 233, 234, 250, 254];
    let mut allowed = UNUSUAL;
    for (index, (low, width)) in FIELDS.into_iter().enumerate() {
        let shared: u64 = ((1 << width) - 1) << low & 0xff << (8 * position);
        let agrees =
            |selector: u64| (selector << low ^ (byte as u64) << (8 * position)) & shared == 0;
        allowed |= (u32::from(agrees(255)) * LITERAL) << index;
        allowed |= (u32::from(unusual.into_iter().any(agrees)) * UNUSUAL_FIELD) << index;
    }
    allowed
}

fn summary(entry: &DecodeEntry, words: u8, class: u8) -> u32 {
    let field = |low: u8| {
        let field = (low.into(), entry.source_mask.count_ones());
        let index = FIELDS.iter().position(|known| *known == field);
        index.map_or(0, |index| 1 << index)
    };
    let fields = || {
        entry
            .source_shifts
            .iter()
            .fold(0, |all, &low| all | field(low))
    };
    let (suffix, asks) = match entry.length {
        Length::BySources => (Suffix::None, LITERAL),
        Length::Fixed => (Suffix::None, 0),
        Length::WithLiteral32 => (Suffix::Literal32, 0),
        Length::WithLiteral64 | Length::ScalePrefix | Length::Unknown => return UNUSUAL,
    };
    (fields() * (asks | UNUSUAL_FIELD)) | u32::from(class) << 8 | u32::from(words + suffix.words())
}

impl Skimmer {
    /// `class_of` gives each opcode a number from 1 to 127.
    pub fn new(class_of: impl Fn(Op) -> u8) -> Box<Self> {
        let by_byte = |position| std::array::from_fn(|byte| allowed_by(position, byte));
        let mut skimmer = Box::new(Self {
            groups: GROUPS,
            allowed: SOURCE_BYTES.map(by_byte),
            summaries: [0; _],
        });
        for family in GROUPS.chunk_by(|a, b| a.first_entry == b.first_entry) {
            let first = usize::from(family[0].first_entry);
            let entries = &ENTRIES[first..=first + usize::from(family[0].opcode_mask)];
            for (slot, entry) in skimmer.summaries[first..].iter_mut().zip(entries) {
                *slot = summary(entry, family[0].words, class_of(Op(entry.op)));
            }
        }
        skimmer
    }

    /// Marks what starts at a position at least `LONGEST` from the end, and returns its dwords.
    #[inline(always)]
    fn step(&self, block: &mut SkimBlock, index: usize, closely: Closely) -> usize {
        let index = index % SKIM_BLOCK;
        let word = u32::from_le_bytes(block.code[index]);
        let group = &self.groups[(word >> 23) as usize];
        let opcode = (word >> group.opcode_shift) as usize & usize::from(group.opcode_mask);
        let summary = self.summaries[(usize::from(group.first_entry) + opcode) % SUMMARIES];
        let bytes = block.code[index..index + 2].as_flattened();
        let allowed = self.allowed.iter().zip(SOURCE_BYTES);
        let allowed = allowed.fold(u32::MAX, |all, (by_value, at)| {
            all & by_value[usize::from(bytes[at])]
        });
        let found = summary & allowed;
        if found >= UNUSUAL_FIELD {
            return look_closely(block, index, closely);
        }
        block.classes[index] = (summary >> 8) as u8;
        usize::from(summary as u8) + usize::from(found != 0)
    }

    /// Puts the classes of the instructions that start in the first dwords of `code` at `places`
    /// in the block, and zeros elsewhere. Returns the place behind the last of them.
    #[inline(never)]
    pub fn run(
        &self,
        code: &[[u8; 4]],
        block: &mut SkimBlock,
        places: Range<usize>,
        closely: Closely,
    ) -> usize {
        let code = &code[..code.len().min(places.len() + LONGEST)];
        block.length = places.start + code.len();
        block.code[places.start..block.length].copy_from_slice(code);
        block.classes.fill(0);
        let whole = code.len().saturating_sub(LONGEST - 1).min(places.len());
        let share = Some(whole / CHAINS)
            .filter(|&share| share > 2 * LONGEST)
            .unwrap_or(0);
        let start = |chain: usize| places.start + chain * share;
        let mut chains: [usize; CHAINS] = std::array::from_fn(start);
        while (1..).zip(chains).all(|(next, at)| at < start(next)) {
            for at in &mut chains {
                *at += self.step(block, *at, closely);
            }
        }
        let mut at = chains[0];
        for (chain, end) in chains.into_iter().enumerate().skip(1) {
            let guessed = start(chain)..end.min(start(chain + 1));
            at = self.follow(block, at, guessed.start, closely);
            block.classes[guessed.start..at].fill(0);
            at = self.follow(block, at, guessed.end, closely);
            at = if at < guessed.end { end } else { at };
        }
        self.follow(block, at, places.end, closely)
    }

    /// Follows the true chain to `end`, or to a mark, and clears the marks inside its instructions.
    fn follow(&self, block: &mut SkimBlock, mut at: usize, end: usize, closely: Closely) -> usize {
        while at < end && block.classes[at] == 0 {
            let words = match at + LONGEST <= block.length {
                true => self.step(block, at, closely),
                false => look_closely(block, at, closely),
            };
            // Unlike a loop over the words, this takes no branch.
            for (offset, class) in block.classes[at..]
                .iter_mut()
                .enumerate()
                .take(LONGEST)
                .skip(1)
            {
                *class *= u8::from(offset >= words);
            }
            at += words;
        }
        at
    }
}

/// Marks what starts at a position, and returns its dwords. An unknown word stands alone.
#[cold]
#[inline(never)]
fn look_closely(block: &mut SkimBlock, index: usize, closely: Closely) -> usize {
    let instruction = decode(block.code[index..block.length].as_flattened());
    block.classes[index] = closely(instruction);
    instruction.map_or(1, |known| known.words().len())
}

#[cfg(test)]
mod tests {
    use super::super::Value;
    use super::*;

    /// The class that shows that an instruction was decoded.
    const DECODED: u8 = 127;

    #[test]
    fn skimming_agrees_with_decoding_and_misses_no_flat_scratch_base() {
        let class_of = |op: Op| (op.index() % 126) as u8 + 1;
        let skimmer = Skimmer::new(class_of);
        let mut random = fastrand::Rng::with_seed(1250);
        let (mut block, mut skimmed) = (SkimBlock::default(), 0);
        for row in Op::all().flat_map(|op| [op.row(); 300]) {
            let kept = row.opcode_mask | 0xff << 24;
            let mut bits = row.bits & kept | random.u128(..) & !kept;
            let shift = random.choice([0, 8, 32, 41, 50]).unwrap();
            let selector = random
                .choice([255, 1, 230, 231, 233, 234, 250, 254])
                .unwrap();
            bits = bits & !(0x1ff << shift) | selector << shift;
            let bytes = bits.to_le_bytes();
            let words = skimmer.run(bytes.as_chunks().0, &mut block, 0..1, &|_| DECODED);
            if block.classes[0] == DECODED {
                continue;
            }
            skimmed += 1;
            let decoded = decode(&bytes).unwrap();
            assert_eq!(
                (block.classes[0], words),
                (class_of(decoded.op()), decoded.words().len())
            );
            let mut wide = decoded.operands().to_vec();
            wide.retain(|o| o.dwords == 2 && matches!(o.value, Value::Inline(230 | 231)));
            assert_eq!(wide, [], "{decoded}");
        }
        assert!(skimmed > 100 * Op::COUNT);
    }

    #[test]
    fn wrong_guesses_leave_no_mark() {
        let (skimmer, mut block) = (Skimmer::new(|_| 1), SkimBlock::default());
        let mut random = fastrand::Rng::with_seed(1250);
        // Each word starts an instruction of one to four, so chains can stay apart for long.
        let words = [
            0xBF80_0000u32,
            0xD503_0000,
            0xEE05_0000,
            0xBE80_01FE,
            0x7E00_02FF,
            !0,
        ];
        for _ in 0..20_000 {
            let kinds = [(); 2].map(|()| random.choice(words).unwrap().to_le_bytes());
            let code: Vec<_> = (0..random.usize(..200))
                .map(|_| kinds[random.usize(..9) / 8])
                .collect();
            let count = random.usize(..=code.len());
            let first = *random.choice(&[0, 17, SKIM_BLOCK - count]).unwrap();
            let (mut expected, mut end) = ([0; SKIM_BLOCK], 0);
            while end < count {
                expected[first + end] = 1;
                end += decode(code[end..].as_flattened()).map_or(1, |known| known.words().len());
            }
            let reached = skimmer.run(&code, &mut block, first..first + count, &|_| 1);
            assert_eq!((reached, block.classes), (first + end, expected));
        }
    }
}
