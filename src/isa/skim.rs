//! Finds where instructions start and sorts them by opcode, several times faster than decoding.
//!
//! Each start depends on the length of the instruction before, and following that chain leaves the
//! processor waiting. So four chains are followed side by side, three of them from a guess. A wrong
//! guess soon falls in with the true chain, and what it marked until then is taken back.

use super::decode::LONGEST;
use super::instruction::Suffix;
use super::table::{ENTRIES, Entry, GROUPS, Group, Length};
use super::{Instruction, Op, decode};

/// The source fields within a dword, as their lowest bit and their width. In a set of them, bit `n`
/// says that field `n` asks for a 32-bit literal, and bit `n + 8` that it is unusual.
const FIELDS: [(u32, u32); 5] = [(0, 8), (8, 8), (0, 9), (9, 9), (18, 9)];
/// An instruction has the first three in its first word, and the last three in its second; those
/// are shifted up to give each of the six a bit of its own.
const IN_FIRST: u32 = 0x0707;
const IN_SECOND: u32 = 0x1c1c;
const SECOND_SHIFT: u32 = 3;
const LITERALS: u32 = 0xff;

/// An opcode's summary holds the set of its source fields, then its dwords, class and this bit.
const WORDS_SHIFT: u32 = 16;
const CLASS_SHIFT: u32 = 24;
const UNUSUAL: u32 = 1 << 31;

const CHAINS: usize = 4;
const SUMMARIES: usize = ENTRIES.len().next_power_of_two();

/// Gives the class of an instruction that had to be decoded, or of an unknown word.
type Closely<'a> = &'a dyn Fn(Option<Instruction>) -> u8;

/// The tables lie together, so that one register addresses them all.
pub struct Skimmer {
    groups: [Group; 512],
    /// For each byte of a dword and its value, what it allows the fields to be.
    allowed: [[u16; 256]; 4],
    /// Beside `ENTRIES`.
    summaries: [u32; SUMMARIES],
}

/// The unusual selectors are those of rare suffixes, and the flat-scratch base.
fn allowed_by(position: u32, byte: u32) -> u16 {
    let selectors = [
        (255, 0),
        (230, 8),
        (231, 8),
        (233, 8),
        (234, 8),
        (250, 8),
        (254, 8),
    ];
    let mut allowed = 0;
    for (index, (low, width)) in FIELDS.into_iter().enumerate() {
        let shared = ((1 << width) - 1) << low & 0xff << (8 * position);
        for (selector, shift) in selectors {
            let agrees = (selector << low ^ byte << (8 * position)) & shared == 0;
            allowed |= u16::from(agrees) << (index + shift);
        }
    }
    allowed
}

fn summary(entry: &Entry, words: u8, class: u8) -> u32 {
    let field = |low: u8| {
        let field = (u32::from(low % 32), entry.source_mask.count_ones());
        let index = FIELDS.iter().position(|known| *known == field);
        index.map_or(0, |index| {
            1 << index << (u32::from(low / 32) * SECOND_SHIFT)
        })
    };
    let fields = entry
        .source_shifts
        .iter()
        .fold(0, |all, &low| all | field(low));
    let (suffix, asks) = match entry.length {
        Length::BySources => (Suffix::None, fields),
        Length::Fixed => (Suffix::None, 0),
        Length::WithLiteral32 => (Suffix::Literal32, 0),
        Length::WithLiteral64 | Length::ScalePrefix | Length::Unknown => return UNUSUAL,
    };
    let words = u32::from(words + suffix.words());
    asks | fields << 8 | words << WORDS_SHIFT | u32::from(class) << CLASS_SHIFT
}

impl Skimmer {
    /// `class_of` gives each opcode a number from 1 to 127.
    pub fn new(class_of: impl Fn(Op) -> u8) -> Box<Self> {
        let by_byte = |position| std::array::from_fn(|byte| allowed_by(position, byte as u32));
        let mut skimmer = Box::new(Self {
            groups: GROUPS,
            allowed: [0, 1, 2, 3].map(by_byte),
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

    #[inline(always)]
    fn sources(&self, bytes: &[u8]) -> u32 {
        let allowed = self.allowed.iter().zip(bytes);
        allowed.fold(u32::MAX, |all, (by_value, &byte)| {
            all & u32::from(by_value[usize::from(byte)])
        })
    }

    /// The class and the dwords of what starts at a position, at least `LONGEST` from the end.
    #[inline(always)]
    fn step(&self, code: &[[u8; 4]], index: usize, closely: Closely) -> (u8, usize) {
        let word = u32::from_le_bytes(code[index]);
        let group = &self.groups[(word >> 23) as usize];
        let opcode = (word >> group.opcode_shift) as usize & usize::from(group.opcode_mask);
        let summary = self.summaries[(usize::from(group.first_entry) + opcode) % SUMMARIES];
        let first = self.sources(&code[index][..2]) & IN_FIRST;
        let second = self.sources(&code[index + 1]) & IN_SECOND;
        let found = summary & (first | second << SECOND_SHIFT | UNUSUAL);
        if found > LITERALS {
            return look_closely(code, index, closely);
        }
        let words = (summary >> WORDS_SHIFT) as u8 + u8::from(found != 0);
        ((summary >> CLASS_SHIFT) as u8, words.into())
    }

    /// Marks the instructions that start in the first dwords of `code` in `classes`, which come as
    /// zeros. Returns the position behind the last of them.
    #[inline(never)]
    pub fn run(&self, code: &[[u8; 4]], classes: &mut [u8], closely: Closely) -> usize {
        let whole = code.len().saturating_sub(LONGEST - 1).min(classes.len());
        let share = Some(whole / CHAINS)
            .filter(|&share| share > 2 * LONGEST)
            .unwrap_or(0);
        let mut chains: [usize; CHAINS] = std::array::from_fn(|chain| chain * share);
        while (1..).zip(chains).all(|(next, at)| at < next * share) {
            for at in &mut chains {
                let words;
                (classes[*at], words) = self.step(code, *at, closely);
                *at += words;
            }
        }
        let mut at = chains[0];
        for (chain, end) in chains.into_iter().enumerate().skip(1) {
            let guessed = chain * share..end.min((chain + 1) * share);
            at = self.follow(code, at, guessed.start, classes, closely);
            classes[guessed.start..at].fill(0);
            at = self.follow(code, at, guessed.end, classes, closely);
            at = if at < guessed.end { end } else { at };
        }
        self.follow(code, at, classes.len(), classes, closely)
    }

    /// Follows the true chain to `end`, or to a mark, and takes back the marks that it steps over.
    fn follow(
        &self,
        code: &[[u8; 4]],
        mut at: usize,
        end: usize,
        classes: &mut [u8],
        closely: Closely,
    ) -> usize {
        while at < end && classes[at] == 0 {
            let (class, words) = match at + LONGEST <= code.len() {
                true => self.step(code, at, closely),
                false => look_closely(code, at, closely),
            };
            let own = classes[at..].iter_mut().take(words);
            own.zip([class, 0, 0, 0])
                .for_each(|(mark, class)| *mark = class);
            at += words;
        }
        at
    }
}

/// The class and the dwords of what starts at a position. An unknown word stands alone.
#[cold]
#[inline(never)]
fn look_closely(code: &[[u8; 4]], index: usize, closely: Closely) -> (u8, usize) {
    let instruction = decode(code[index..].as_flattened());
    (
        closely(instruction),
        instruction.map_or(1, |known| known.words().len()),
    )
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
        let mut skimmed = 0;
        for row in Op::all().flat_map(|op| [op.row(); 300]) {
            let kept = row.opcode_mask | 0xff << 24;
            let mut bits = row.bits & kept | random.u128(..) & !kept;
            let shift = random.choice([0, 8, 32, 41, 50]).unwrap();
            let selector = random
                .choice([255, 1, 230, 231, 233, 234, 250, 254])
                .unwrap();
            bits = bits & !(0x1ff << shift) | selector << shift;
            let (bytes, mut class) = (bits.to_le_bytes(), [0]);
            let words = skimmer.run(bytes.as_chunks().0, &mut class, &|_| DECODED);
            if class == [DECODED] {
                continue;
            }
            skimmed += 1;
            let decoded = decode(&bytes).unwrap();
            assert_eq!(
                (class[0], words),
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
        let skimmer = Skimmer::new(|_| 1);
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
            let (mut expected, mut end) = (vec![0; count], 0);
            while end < count {
                expected[end] = 1;
                end += decode(code[end..].as_flattened()).map_or(1, |known| known.words().len());
            }
            let mut classes = vec![0; count];
            assert_eq!(skimmer.run(&code, &mut classes, &|_| 1), end);
            assert_eq!(classes, expected);
        }
    }
}
