//! Raises the waits for LDS behind R4's splits, so that they wait for no more than they did.
//!
//! LDS operations finish in order, so `s_wait_dscnt N` lets the last N run on and waits for all
//! older ones. Each of those N that was split is two now, and N rises by one for it.
//!
//! ```text
//! ds_load_b32 v0, v9                ->   ds_load_b32 v0, v9
//! ds_load_2addr_b32 v[2:3], v9 ..        ds_load_b32 v2, v9 ..
//!                                        ds_load_b32 v3, v9 ..
//! s_wait_dscnt 1                         s_wait_dscnt 2
//! ```
//!
//! Where paths differ, the one with the fewest splits counts. A wait that is too low is only slow.

use super::Edits;
use crate::isa::{Family, Field, Instruction, Op, op};
use crate::program::{Analysis, Code, Solution};

/// The count in all three opcodes that wait for LDS.
const COUNT: Field = Field::bits(5, 0);

/// Which of the last LDS operations were split; bit 0 stands for the latest.
#[derive(Clone, Copy, PartialEq)]
struct Splits(u64);

impl Splits {
    /// Also stands for operations that are not known.
    const NONE: Self = Self(0);

    fn among_last(self, count: u32) -> u32 {
        (self.0 & !u64::MAX.unbounded_shl(count)).count_ones()
    }

    /// The history that has, among any number of last operations, the fewer splits of the two.
    fn fewest(self, other: Self) -> Self {
        if self == other {
            return self;
        }
        let fewest = |count| self.among_last(count).min(other.among_last(count));
        let rises = |bit| u64::from(fewest(bit + 1) - fewest(bit)) << bit;
        Self((0..u64::BITS).map(rises).sum())
    }
}

fn is_counted(op: Op) -> bool {
    matches!(op.family(), Family::Vds | Family::Vflat)
}

pub fn raise(analysis: &Analysis, edits: &mut Edits, rule: u32) {
    let program = analysis.program;
    let functions = program.units[analysis.unit].ranges.iter();
    let waits = functions.flat_map(|range| counted_waits(program.text.of(range.start), range));
    let mut splits = None;
    let mut raised = Vec::new();
    for (address, wait) in waits {
        let splits = splits.get_or_insert_with(|| solve(analysis, edits));
        let count = wait.get(COUNT);
        let new = COUNT
            .max()
            .min(count + splits.at(address).among_last(count));
        raised.extend((new > count).then(|| (address, wait.with(COUNT, new))));
    }
    for (address, wait) in raised {
        edits.push(address, wait.size(), rule, &[wait]);
    }
    edits.sort();
}

/// The waits for LDS with a count above 0. Most have 0, so words are searched and none is marked.
fn counted_waits<'a>(
    code: &'a Code,
    range: &std::ops::Range<u64>,
) -> impl Iterator<Item = (u64, Instruction)> + use<'a> {
    const GROUP: usize = 256;
    let family = super::waits::lds().words()[0] >> 20;
    let may_match = move |word: &[u8; 4]| {
        let word = u32::from_le_bytes(*word);
        (word >> 20 == family) & (word & COUNT.max() != 0)
    };
    let start = range.start.next_multiple_of(4).min(range.end);
    let groups = (start..)
        .step_by(GROUP)
        .zip(code.bytes(start..range.end).chunks(GROUP));
    let groups = groups.map(|(address, bytes)| (address, bytes.as_chunks().0));
    groups
        .filter(move |(_, words)| words.iter().fold(false, |any, word| any | may_match(word)))
        .flat_map(|(address, words)| (address..).step_by(4).zip(words))
        .filter(move |(address, word)| may_match(word) && code.starts.has(*address))
        .filter_map(|(address, _)| Some((address, code.fetch(address)?)))
        .filter(|(_, wait)| {
            matches!(
                wait.op(),
                op::S_WAIT_DSCNT | op::S_WAIT_LOADCNT_DSCNT | op::S_WAIT_STORECNT_DSCNT
            )
        })
}

fn solve(analysis: &Analysis, edits: &Edits) -> Solution<Splits> {
    let step = |splits: Splits, address, instruction: Option<&Instruction>| match instruction
        .map(Instruction::op)
    {
        None | Some(op::S_CALL_I64 | op::S_SWAP_PC_I64) => Splits::NONE,
        Some(op) if is_counted(op) => {
            let counted = |edit| edits.instructions(edit).filter(|i| is_counted(i.op()));
            let is_split = edits
                .at(address)
                .is_some_and(|edit| counted(edit).count() > 1);
            Splits(splits.0 << 1 | u64::from(is_split))
        }
        Some(_) => splits,
    };
    analysis.solve(|_| Splits::NONE, Splits::fewest, step)
}
