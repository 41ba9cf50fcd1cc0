//! What the rules decided: for each patched instruction, the words that replace it.

use std::ops::Range;

use rayon::prelude::*;

use crate::isa::Instruction;
use crate::program::{Needs, Program};

/// The replacement of one instruction. With an `old_size` of 0, it is an insertion in front of one.
#[derive(Clone, Copy)]
pub struct Edit {
    pub address: u64,
    /// The rules that made it, as bits.
    pub rules: u32,
    first_word: u32,
    word_count: u16,
    pub old_size: u8,
}

impl Edit {
    pub fn new_size(&self) -> u32 {
        4 * u32::from(self.word_count)
    }
}

/// A distance in a patch, which the layout fills in.
#[derive(Clone)]
pub struct FixUp {
    /// The addresses of the instruction that the patch stands for.
    pub site: Range<u64>,
    /// The bytes of the patch behind the instruction that holds the distance.
    pub tail: u32,
    pub kind: FixUpKind,
    /// The instruction that it must lead to.
    pub target: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FixUpKind {
    /// The 16-bit distance of a branch. If that is too short, the branch goes through islands.
    Branch,
    /// A 64-bit literal. It is added to the PC value that lies this many bytes before the literal's
    /// end.
    Literal { from_pc: u32 },
}

/// The edits of one unit. Their words share one buffer, so a site costs no allocation.
#[derive(Default)]
pub struct Edits {
    /// By address.
    list: Vec<Edit>,
    words: Vec<u32>,
    /// By address.
    pub(super) fix_ups: Vec<FixUp>,
    pub(super) needs: Needs,
    pub(super) notices: Vec<(u64, &'static str)>,
}

impl Edits {
    pub(super) fn push(&mut self, address: u64, old_size: usize, rules: u32, code: &[Instruction]) {
        let first_word = self.words.len();
        code.iter()
            .for_each(|instruction| self.words.extend_from_slice(instruction.words()));
        self.list.push(Edit {
            address,
            rules,
            first_word: first_word as u32,
            word_count: (self.words.len() - first_word) as u16,
            old_size: old_size as u8,
        });
    }

    /// Appends to the edit at a position in the list.
    pub(super) fn append(&mut self, position: usize, rule: u32, code: &[Instruction]) {
        let edit = self.list[position];
        let whole: Vec<_> = self
            .instructions(&edit)
            .chain(code.iter().copied())
            .collect();
        self.replace(position, rule, &whole);
        let first = self
            .fix_ups
            .partition_point(|fix_up| fix_up.site.start < edit.address);
        let own = self.fix_ups[first..]
            .iter_mut()
            .take_while(|f| f.site.start == edit.address);
        own.for_each(|fix_up| fix_up.tail += code.iter().map(|i| i.size() as u32).sum::<u32>());
    }

    /// Replaces the instructions of the edit at a position in the list. The code behind a fix-up
    /// must keep its size.
    fn replace(&mut self, position: usize, rule: u32, code: &[Instruction]) {
        let edit = &mut self.list[position];
        edit.first_word = self.words.len() as u32;
        self.words.extend(code.iter().flat_map(Instruction::words));
        edit.word_count = (self.words.len() - edit.first_word as usize) as u16;
        edit.rules |= rule;
    }

    /// Replaces the last instruction of the edit at a position in the list.
    pub(super) fn replace_last(&mut self, position: usize, rule: u32, new: Instruction) {
        let mut code: Vec<_> = self.instructions(&self.list[position]).collect();
        code.pop();
        code.push(new);
        self.replace(position, rule, &code);
    }

    /// Inserts an instruction at each of some sorted places. A place is the address of an old
    /// instruction, and a position in its [final code](Self::final_code).
    pub(super) fn insert(
        &mut self,
        places: impl IntoIterator<Item = (u64, usize), IntoIter: DoubleEndedIterator>,
        rule: u32,
        new: Instruction,
    ) {
        let sorted = self.list.len();
        // Last first, so that the other positions in a patch stay right.
        for (address, index) in places.into_iter().rev() {
            match self.list[..sorted].binary_search_by_key(&address, |edit| edit.address) {
                Ok(position) => {
                    let mut code: Vec<_> = self.instructions(&self.list[position]).collect();
                    code.insert(index, new);
                    self.replace(position, rule, &code);
                }
                Err(_) => self.push(address, 0, rule, &[new]),
            }
        }
        self.sort();
    }

    /// Restores the order of the list, after edits were pushed out of turn.
    pub(super) fn sort(&mut self) {
        self.list.sort_by_key(|edit| edit.address);
    }

    pub(super) fn drop_unchanged(&mut self) {
        self.list.retain(|edit| edit.rules != 0);
    }

    pub fn list(&self) -> &[Edit] {
        &self.list
    }

    pub fn at(&self, address: u64) -> Option<&Edit> {
        let position = self
            .list
            .binary_search_by_key(&address, |edit| edit.address);
        position.ok().map(|position| &self.list[position])
    }

    pub fn words(&self, edit: &Edit) -> &[u32] {
        &self.words[edit.first_word as usize..][..edit.word_count.into()]
    }

    /// The code that stands for the instruction at an address.
    pub fn final_code(
        &self,
        address: u64,
        original: Instruction,
    ) -> impl Iterator<Item = Instruction> {
        let edit = self.at(address);
        let is_copied = edit.is_none_or(|edit| edit.old_size == 0);
        let patch = edit.into_iter().flat_map(|edit| self.instructions(edit));
        patch.chain(is_copied.then_some(original))
    }

    pub fn instructions(&self, edit: &Edit) -> impl Iterator<Item = Instruction> + Clone {
        let mut words = self.words(edit);
        std::iter::from_fn(move || {
            let instruction = Instruction::from_words(words)?;
            words = &words[instruction.words().len()..];
            Some(instruction)
        })
    }
}

/// The edits of a program, by unit.
pub struct EditPlan(Vec<Edits>);

impl EditPlan {
    pub(super) fn new(units: Vec<Edits>) -> Self {
        Self(units)
    }

    /// Any one edit, if there is one.
    pub fn any(&self) -> Option<&Edit> {
        self.0.iter().find_map(|edits| edits.list.first())
    }

    /// Every edit, in no useful order.
    pub fn edits(&self) -> impl Iterator<Item = &Edit> {
        self.0.iter().flat_map(|edits| &edits.list)
    }

    /// How many bytes the edits add.
    pub fn growth(&self) -> i64 {
        let lists = self.0.par_iter().flat_map_iter(|edits| &edits.list);
        lists
            .map(|edit| i64::from(edit.new_size()) - i64::from(edit.old_size))
            .sum()
    }

    /// The edits in a range of one section, by address, each with its words.
    pub fn within<'a>(
        &'a self,
        program: &'a Program,
        range: Range<u64>,
    ) -> impl Iterator<Item = (&'a Edit, &'a [u32])> {
        self.lists_within(program, range)
            .flat_map(|(edits, list)| list.iter().map(|edit| (edit, edits.words(edit))))
    }

    /// The edits in a range, split by function. Each list comes with the edits of its unit.
    pub fn lists_within<'a>(
        &'a self,
        program: &'a Program,
        range: Range<u64>,
    ) -> impl Iterator<Item = (&'a Edits, &'a [Edit])> {
        let first = program
            .functions
            .partition_point(|f| f.range.end <= range.start);
        let functions = program.functions[first..]
            .iter()
            .zip(&program.units.of_function[first..]);
        let functions = functions.take_while(move |(function, _)| function.range.start < range.end);
        functions.map(move |(function, &unit)| {
            let edits = &self.0[unit];
            let before = |end| match (edits.list.first(), edits.list.last()) {
                // Most units are one function, and need no search.
                (Some(first), _) if end <= first.address => 0,
                (_, Some(last)) if last.address < end => edits.list.len(),
                _ => edits.list.partition_point(|edit| edit.address < end),
            };
            let start = before(function.range.start.max(range.start));
            (
                edits,
                &edits.list[start..before(function.range.end.min(range.end))],
            )
        })
    }

    /// The words that replace the instruction at an address, if any do.
    pub fn replacement(&self, program: &Program, address: u64) -> Option<&[u32]> {
        let edits = &self.0[program.unit_at(address)];
        edits.at(address).map(|edit| edits.words(edit))
    }

    /// Every fix-up, in no useful order.
    pub fn fix_ups(&self) -> impl Iterator<Item = &FixUp> {
        self.0.iter().flat_map(|edits| &edits.fix_ups)
    }

    /// The register counts that the patches of each unit need, by the unit's position.
    pub fn needs(&self) -> impl Iterator<Item = (usize, Needs)> {
        let needs = self.0.iter().map(|edits| edits.needs).enumerate();
        needs.filter(|need| need.1 != Needs::default())
    }

    /// Instructions that were left alone but deserve a look.
    pub fn notices(&self) -> impl Iterator<Item = (u64, &'static str)> {
        self.0.iter().flat_map(|edits| &edits.notices).copied()
    }
}
