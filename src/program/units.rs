//! Groups the functions that jump into each other into units.

use std::ops::{Deref, Range};

use rayon::prelude::*;

use super::flow::{Transfer, branch_target_of};
use super::functions::{Function, Functions};
use super::scan_results::ScanResults;
use super::text::Text;
use super::transfers::Transfers;
use super::within;

/// Functions between which control passes by jumps or by falling through. Data flow is solved for
/// whole units, so a stub and its kernel, or the two ends of a tail call, need no special care.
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

/// All units of a program. It dereferences to their list.
pub struct Units {
    list: Vec<Unit>,
    /// The position of each function's unit, by the function's position.
    pub of_function: Vec<usize>,
    /// Each jump or fall from one function into another, as their positions.
    pub edges: Vec<(usize, usize)>,
}

impl Deref for Units {
    type Target = [Unit];

    fn deref(&self) -> &[Unit] {
        &self.list
    }
}

impl Units {
    pub(super) fn new(
        text: &Text,
        functions: &Functions,
        scan: &ScanResults,
        transfers: &Transfers,
    ) -> Self {
        let edges = functions.par_iter().enumerate();
        let edges = edges.flat_map_iter(|(position, function)| {
            let targets = exits(text, scan, transfers, function);
            targets.map(move |target| (position, functions.position(target)))
        });
        let edges: Vec<_> = edges.collect();
        let mut groups = Groups::new(functions.len());
        edges.iter().for_each(|&(from, to)| groups.join(from, to));
        let (of_function, count) = groups.number();
        let mut list = Vec::new();
        list.resize_with(count, Unit::default);
        let mut writes = scan.bank_writes.iter().peekable();
        for (function, &number) in functions.iter().zip(&of_function) {
            let unit = &mut list[number];
            unit.ranges.push(function.range.clone());
            while let Some(write) = writes.next_if(|write| write.address < function.range.end) {
                unit.switches_banks |= write.is_known;
                unit.loses_banks |= !write.is_known;
            }
        }
        Self {
            list,
            of_function,
            edges,
        }
    }
}

/// The addresses outside a function to which it jumps or falls.
fn exits<'a>(
    text: &'a Text,
    scan: &'a ScanResults,
    transfers: &'a Transfers,
    function: &'a Function,
) -> impl Iterator<Item = u64> + 'a {
    let range = &function.range;
    let code = text.of(range.start);
    let may_leave = match function.has_only_local_branches {
        true => 0..0,
        false => range.clone(),
    };
    let leaving = code
        .branches
        .within(may_leave)
        .filter(|&address| !range.contains(&branch_target_of(address, code.word(address))));
    let long = within(&scan.long_jumps, range, |jump| jump.0);
    let direct = leaving
        .chain(long.iter().map(|jump| jump.0))
        .filter_map(|address| Some(text.flow(address, &code.fetch(address)?).transfer));
    let others = transfers.within(range).iter().map(|site| site.transfer);
    let jumps = direct.chain(others).filter_map(|transfer| match transfer {
        Transfer::Jump(target) if !range.contains(&target) => Some(target),
        _ => None,
    });
    let falls = range.end < code.addresses.end && code.is_fallen_into(range.end);
    jumps.chain(falls.then_some(range.end))
}

/// A union-find structure, in which the lowest member of a set leads it.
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
