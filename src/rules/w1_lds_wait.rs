//! W1: raises the waits for LDS behind R4's splits, so that they wait for no more than they did.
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

use super::r4_two_address_ds::is_two_address;
use super::{Edits, Rule};
use crate::isa::{Field, Instruction, op};
use crate::program::{Analysis, Code, Solution, counts_as_lds};

pub const RULE: Rule = Rule {
    finish,
    works_on_final_code: true,
    ..Rule::new("W1-lds-wait", is_two_address, |_| Ok(()))
};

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
        // The smaller count can rise only at an operation that one of the two has split.
        let (mut counts, mut fewest, mut rest) = ([0, 0], 0, self.0 | other.0);
        while rest != 0 {
            let bit = 1 << rest.trailing_zeros();
            let before = counts[0].min(counts[1]);
            counts[0] += u32::from(self.0 & bit != 0);
            counts[1] += u32::from(other.0 & bit != 0);
            fewest |= bit * u64::from(counts[0].min(counts[1]) > before);
            rest &= !bit;
        }
        Self(fewest)
    }
}

fn is_split(edits: &Edits, address: u64) -> bool {
    let parts = |edit| {
        edits
            .instructions(edit)
            .filter(|part| counts_as_lds(part.op()))
    };
    edits
        .at(address)
        .is_some_and(|edit| parts(edit).count() > 1)
}

fn finish(analysis: &Analysis, edits: &mut Edits, rule: u32) {
    let program = analysis.program;
    let functions = program.units[analysis.unit].ranges.iter();
    let waits = functions.flat_map(|range| counted_waits(program.text.of(range.start), range));
    let mut splits = None;
    let mut raised = Vec::new();
    for (address, wait) in waits {
        let count = wait.get(COUNT);
        let added = match program
            .text
            .of(address)
            .last_lds_operations(address, count as usize)
        {
            Some(last) => last.iter().filter(|&&at| is_split(edits, at)).count() as u32,
            None => splits
                .get_or_insert_with(|| solve(analysis, edits))
                .at(address)
                .among_last(count),
        };
        let new = COUNT.max().min(count + added);
        raised.extend((new > count).then(|| (address, wait.with(COUNT, new))));
    }
    for (address, wait) in raised {
        edits.push(address, wait.size(), rule, &[wait]);
    }
    edits.sort();
}

/// The waits for LDS with a count above 0.
fn counted_waits<'a>(
    code: &'a Code,
    range: &std::ops::Range<u64>,
) -> impl Iterator<Item = (u64, Instruction)> + use<'a> {
    // The other marked instructions are of other families, and need no decoding.
    let family = super::waits::lds().words()[0] >> 23;
    let is_counted_wait = move |word: u32| word >> 23 == family && word & COUNT.max() != 0;
    let marked = code.lds.within(range.clone());
    marked
        .filter(move |&address| is_counted_wait(code.word(address)))
        .filter_map(|address| Some((address, code.fetch(address)?)))
}

fn solve(analysis: &Analysis, edits: &Edits) -> Solution<Splits> {
    let step = |splits: Splits, address, instruction: Option<&Instruction>| match instruction
        .map(Instruction::op)
    {
        None | Some(op::S_CALL_I64 | op::S_SWAP_PC_I64) => Splits::NONE,
        Some(op) if counts_as_lds(op) => {
            Splits(splits.0 << 1 | u64::from(is_split(edits, address)))
        }
        Some(_) => splits,
    };
    analysis.solve_sparse(
        |code| [&code.lds, &code.special, &code.branches],
        |_| Splits::NONE,
        Splits::fewest,
        step,
    )
}
