//! Counts the instructions and waits that a rewrite adds to each kernel.

use std::ops::Range;

use rayon::prelude::*;

use super::instructions;
use crate::isa::Instruction;
use crate::layout::{Layout, LayoutInput, Old, SpanKind};
use crate::program::Analysis;
use crate::report::{Additions, ObjectReport};
use crate::rules::entry::KernelEntry;

/// How many instructions there are, and how many of them are waits.
fn count(code: impl Iterator<Item = Instruction>) -> (u64, u64) {
    code.fold((0, 0), |(all, waits), instruction| {
        (all + 1, waits + u64::from(instruction.op().is_wait()))
    })
}

impl Additions {
    /// Adds what the words `new` have more than the code that they replace.
    fn add(&mut self, old: impl Iterator<Item = Instruction>, new: &[u32], is_in_loop: bool) {
        let (old, new) = (count(old), count(instructions(bytemuck::cast_slice(new))));
        let (instructions, waits) = (new.0.saturating_sub(old.0), new.1.saturating_sub(old.1));
        self.instructions += instructions;
        self.waits += waits;
        if is_in_loop {
            self.instructions_in_loops += instructions;
            self.waits_in_loops += waits;
        }
    }
}

/// `layout` is `None` if nothing changes.
pub fn describe_additions(input: LayoutInput, layout: Option<&Layout>, report: &mut ObjectReport) {
    let program = input.program;
    let mut entries: Vec<&KernelEntry> = input.entries.iter().collect();
    entries.sort_by_key(|entry| program.unit_at(entry.body));
    let by_unit = entries.par_chunk_by(|a, b| program.unit_at(a.body) == program.unit_at(b.body));
    let counted = by_unit.flat_map_iter(|entries| {
        let loops = std::cell::LazyCell::new(|| {
            Analysis::new(program, program.unit_at(entries[0].body)).loop_blocks()
        });
        let is_in_loop = move |address| {
            let blocks: &[Range<u64>] = &loops;
            let next = blocks.get(blocks.partition_point(|block| block.end <= address));
            next.is_some_and(|block| block.start <= address)
        };
        entries
            .iter()
            .map(move |&entry| (entry, of_patches(input, entry, &is_in_loop)))
    });
    for (entry, patches) in counted.collect::<Vec<_>>() {
        for position in entry.kernels.clone() {
            let stub = layout.and_then(|layout| layout.stub_words(position));
            let prologue = stub.as_deref().or_else(|| inline_prologue(layout?, entry));
            let mut added = patches;
            added.add(std::iter::empty(), prologue.unwrap_or_default(), false);
            if let Some((address, words)) = &entry.repair {
                let old = program.text.of(*address).bytes(*address..address + 12);
                added.add(instructions(old), words, false);
            }
            report.kernels[position].added = Some(added);
        }
    }
}

/// The words that the layout put in front of an entry, which may be only the start of its form.
fn inline_prologue(layout: &Layout, entry: &KernelEntry) -> Option<&'static [u32]> {
    let address = Old(entry.address);
    let spans = &layout.map().holding(address)?.spans;
    let at_entry = spans[spans.partition_point(|span| span.old < address)..].iter();
    let mut at_entry = at_entry.take_while(|span| span.old == address);
    let prologue = at_entry.find(|span| span.kind == SpanKind::Prologue)?;
    entry.missing?.get(..prologue.new_size as usize / 4)
}

fn of_patches(
    input: LayoutInput,
    entry: &KernelEntry,
    is_in_loop: &impl Fn(u64) -> bool,
) -> Additions {
    let program = input.program;
    let own_code = entry.body..program.function_at(entry.body).range.end;
    let mut added = Additions::default();
    for (edit, words) in input.plan.within(program, own_code) {
        let replaced = edit.address..edit.address + u64::from(edit.old_size);
        let old = instructions(program.text.of(edit.address).bytes(replaced));
        added.add(old, words, is_in_loop(edit.address));
    }
    added
}
