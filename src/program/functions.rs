//! Cuts the code into functions, and groups those that jump into each other into units.

use std::ops::Range;

use rayon::prelude::*;

use super::Program;
use super::findings::BankWrite;
use super::flow::{Transfer, TransferSite, short_target};
use super::text::{Text, is_fill};
use crate::elf::{Descriptor, Object};

/// A stretch of an executable section, up to the next function.
#[derive(Clone)]
pub struct Function<'a> {
    pub range: Range<u64>,
    pub name: Option<&'a [u8]>,
    /// Its symbol's size; 0 if it has none.
    declared_size: u64,
    /// Data among the code, which is copied and never decoded.
    pub is_data: bool,
    /// Whether it is known that none of its short branches leaves it.
    pub keeps_branches: bool,
    pub unit: usize,
}

/// Functions between which control passes other than by calls. Analyses run on whole units, so a
/// stub and its kernel, or a tail call's two ends, need no special care.
#[derive(Default)]
pub struct Unit {
    /// Their code, by address.
    pub ranges: Vec<Range<u64>>,
    /// Whether any instruction sets a VGPR bank other than 0.
    pub(super) switches_banks: bool,
    /// Whether any instruction sets the banks from a register.
    pub(super) loses_banks: bool,
}

impl Unit {
    /// Its code in ranges that fit the cache, for work that passes over each several times.
    pub fn chunks(&self) -> impl Iterator<Item = Range<u64>> {
        const CHUNK: u64 = 256 << 10;
        self.ranges.iter().flat_map(|range| {
            let starts = range.clone().step_by(CHUNK as usize);
            starts.map(|start| start..range.end.min(start + CHUNK))
        })
    }
}

impl<'a> Function<'a> {
    fn named(start: u64, name: &'a [u8], declared_size: u64) -> Self {
        Self {
            name: Some(name),
            declared_size,
            ..Self::at(start, false)
        }
    }

    fn at(start: u64, is_data: bool) -> Self {
        Self {
            range: start..start,
            name: None,
            declared_size: 0,
            is_data,
            keeps_branches: false,
            unit: 0,
        }
    }
}

/// The functions and data that symbols and descriptors show.
pub(super) fn named<'a>(object: &'a Object, text: &Text) -> Vec<Function<'a>> {
    let mut starts = Vec::new();
    let mut data = Vec::new();
    for symbol in object.symbols() {
        let home = text.at(symbol.address);
        let Some(code) = home.filter(|code| Some(code.section) == symbol.section) else {
            continue;
        };
        let size = symbol.raw.st_size.min(code.addresses.end - symbol.address);
        if symbol.is_function() && symbol.address.is_multiple_of(4) {
            starts.push(Function::named(symbol.address, symbol.name, size));
        } else if symbol.is_data() && size > 0 {
            data.push(symbol.address / 4 * 4..(symbol.address + size).next_multiple_of(4));
        }
    }
    starts.extend(
        (object.kernels.iter()).map(|kernel| Function::named(kernel.entry, kernel.name, 0)),
    );
    // A descriptor among the code is data, whatever its symbol says.
    let descriptors =
        (object.kernels.iter()).filter(|kernel| object.sections[kernel.section].is_code());
    data.extend(descriptors.map(|kernel| {
        kernel.address / 4 * 4..(kernel.address + Descriptor::SIZE as u64).next_multiple_of(4)
    }));
    data.sort_by_key(|range| range.start);
    let mut data_end = 0;
    for (index, range) in data.iter().enumerate() {
        // One inside another starts nothing, or padding would come between them.
        if range.start >= data_end {
            starts.push(Function::at(range.start, true));
        }
        data_end = data_end.max(range.end);
        let is_last = data.get(index + 1).is_none_or(|next| next.start > data_end);
        if is_last && text.at(data_end).is_some() {
            starts.push(Function::at(data_end, false));
        }
    }
    starts.extend((text.sections.iter()).map(|code| Function::at(code.addresses.start, false)));
    // Of those at one address, the first gives the name and the kind.
    starts.sort_by_cached_key(|function| function.range.start);
    starts.dedup_by(|later, first| {
        let is_same = later.range.start == first.range.start;
        if is_same {
            first.declared_size = first.declared_size.max(later.declared_size);
        }
        is_same
    });
    close_ranges(&mut starts, text);
    starts
}

fn close_ranges(functions: &mut [Function], text: &Text) {
    let mut next = u64::MAX;
    for function in functions.iter_mut().rev() {
        let end = next.min(text.of(function.range.start).addresses.end);
        function.keeps_branches &= function.range.end == end;
        function.range.end = end;
        next = function.range.start;
    }
}

impl Program<'_> {
    /// Starts a function, or data, at each address that starts none yet.
    pub(super) fn split_functions(&mut self, cuts: Vec<(u64, bool)>) {
        let cuts = cuts.into_iter().filter(|cut| self.text.at(cut.0).is_some());
        let new: Vec<_> = cuts
            .map(|(at, is_data)| Function::at(at, is_data))
            .collect();
        self.functions.extend(new);
        self.functions.sort_by_key(|function| function.range.start);
        self.functions.dedup_by(|later, first| {
            let is_same = later.range.start == first.range.start;
            first.is_data |= is_same && later.is_data;
            is_same
        });
        close_ranges(&mut self.functions, &self.text);
    }

    /// Finds the functions of stripped code: what is called, pointed to or follows padding.
    pub(super) fn split_unnamed(&mut self) {
        let padded = self.gaps.iter().filter(|gap| !gap.is_empty());
        let unlabelled = (padded.map(|gap| gap.end)).filter(|&end| self.text.is_start(end));
        let starts = (self.callable.iter().chain(&self.taken).copied()).chain(unlabelled);
        let cuts = starts.filter(|&start| {
            let function = self.function_at(start);
            start >= function.range.start + function.declared_size.max(1)
                && !self.text.of(start).is_fallen_into(start)
        });
        let cuts: Vec<_> = cuts.map(|start| (start, false)).collect();
        if !cuts.is_empty() {
            self.split_functions(cuts);
        }
    }

    /// A function's bytes, without the padding behind it.
    pub fn extent(&self, function: &Function) -> Range<u64> {
        let Range { start, end } = function.range;
        if function.declared_size > 0 {
            return start..start + function.declared_size;
        }
        let code = self.text.of(start);
        let is_padding = |&at: &u64| code.starts.has(at) && is_fill(code.word(at));
        let words = (0..(end - start) / 4).rev().map(|index| start + 4 * index);
        start..words.take_while(is_padding).last().unwrap_or(end)
    }

    fn position_of(&self, address: u64) -> usize {
        (self.functions).partition_point(|function| function.range.start <= address) - 1
    }

    /// The addresses outside a function to which it jumps or falls.
    fn exits(&self, function: &Function) -> Vec<u64> {
        let range = &function.range;
        let code = self.text.of(range.start);
        let unsure = if function.keeps_branches {
            0..0
        } else {
            range.clone()
        };
        let leaving = (code.branches.within(unsure))
            .filter(|&address| !range.contains(&short_target(address, code.word(address))));
        let long = within(&self.long_jumps, range, |jump| jump.0)
            .iter()
            .map(|jump| jump.0);
        let direct = (leaving.chain(long))
            .filter_map(|address| Some(self.flow(address, &code.fetch(address)?).transfer));
        let others = self.transfers_in(range).iter().map(|site| site.transfer);
        let jumps = direct.chain(others).filter_map(|transfer| match transfer {
            Transfer::Jump(target) if !range.contains(&target) => Some(target),
            _ => None,
        });
        let falls = range.end < code.addresses.end && code.is_fallen_into(range.end);
        jumps.chain(falls.then_some(range.end)).collect()
    }

    /// The calls, returns and computed jumps in a range.
    pub fn transfers_in(&self, range: &Range<u64>) -> &[TransferSite] {
        within(&self.transfers, range, |site| site.address)
    }

    pub(super) fn form_units(&mut self, bank_writes: &[BankWrite]) {
        let exits: Vec<_> = (self.functions.par_iter())
            .map(|function| self.exits(function))
            .collect();
        let data = self.functions.iter().filter(|function| function.is_data);
        self.data = data.map(|data| data.range.start).collect();
        let mut groups = Groups::new(self.functions.len());
        for (position, exits) in exits.iter().enumerate() {
            for &target in exits {
                groups.join(position, self.position_of(target));
            }
        }
        let (numbers, count) = groups.number();
        self.units.resize_with(count, Unit::default);
        let mut writes = (bank_writes
            .iter()
            .filter(|write| self.text.is_start(write.address)))
        .peekable();
        for (function, number) in self.functions.iter_mut().zip(numbers) {
            function.unit = number;
            let unit = &mut self.units[number];
            unit.ranges.push(function.range.clone());
            while let Some(write) = writes.next_if(|write| write.address < function.range.end) {
                unit.switches_banks |= write.is_known;
                unit.loses_banks |= !write.is_known;
            }
        }
    }
}

/// The items of a list by address that lie in a range.
fn within<'a, T>(list: &'a [T], range: &Range<u64>, address: fn(&T) -> u64) -> &'a [T] {
    let before = |end| list.partition_point(|item| address(item) < end);
    &list[before(range.start)..before(range.end)]
}

/// Disjoint sets, each led by its lowest member.
pub(super) struct Groups(Vec<usize>);

impl Groups {
    pub fn new(count: usize) -> Self {
        Self((0..count).collect())
    }

    fn leader(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    pub fn join(&mut self, first: usize, second: usize) {
        let (first, second) = (self.leader(first), self.leader(second));
        self.0[first.max(second)] = first.min(second);
    }

    /// Each member's set, numbered from 0 in order of appearance, and how many there are.
    pub fn number(mut self) -> (Vec<usize>, usize) {
        let mut numbers = Vec::with_capacity(self.0.len());
        let mut count = 0;
        for member in 0..self.0.len() {
            let known = numbers.get(self.leader(member)).copied();
            numbers.push(known.unwrap_or(count));
            count += usize::from(known.is_none());
        }
        (numbers, count)
    }
}
