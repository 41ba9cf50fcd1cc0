//! Decides whether the bytes of code sections that no known path reaches are code or data.
//!
//! That matters only if a kept address leads into the code, so other objects skip it. Code must be
//! patched and data must not be, so bytes that could be either are listed as doubtful.

use std::ops::Range;

use super::addresses::Addresses;
use super::flow::{falls_through, is_short_branch};
use super::functions::{Function, Functions};
use super::marks::Marks;
use super::scan_results::ScanResults;
use super::text::{Code, Text, is_fill};
use super::transfers::Transfers;
use super::within;
use crate::elf::Object;
use crate::isa::op;

#[derive(Default)]
pub(super) struct Unreached {
    /// The starts of code that neither a path nor a kept address leads to, sorted.
    pub code: Vec<u64>,
    /// Bytes that something loads from, or that cannot run, sorted.
    pub data: Vec<Range<u64>>,
    /// Bytes that may be either, sorted.
    pub doubtful: Vec<Range<u64>>,
}

/// The instructions of one section that the search has visited, and those that it accepted as code.
struct Progress {
    visited: Marks,
    code: Marks,
}

struct Reachability<'a> {
    text: &'a Text<'a>,
    /// The functions that may hold unreached bytes, by address. All others count as reached.
    suspects: Vec<&'a Function<'a>>,
    /// One for each section of the text.
    progress: Vec<Progress>,
    /// Whether function symbols were removed, so that the lack of one says nothing.
    is_stripped: bool,
    goes_through_pointers: bool,
}

/// What the paths from one address show.
#[derive(Default)]
struct Paths {
    instructions: Vec<u64>,
    has_unknown_word: bool,
    /// Whether one ends the wave, calls, or joins known code.
    has_exit: bool,
    returns: bool,
}

impl Unreached {
    pub fn new(
        object: &Object,
        text: &Text,
        functions: &Functions,
        scan: &ScanResults,
        addresses: &Addresses,
        transfers: &Transfers,
    ) -> Self {
        let mut unreached = Self::default();
        let kept = || {
            addresses
                .kept
                .iter()
                .copied()
                .filter(|&value| text.at(value).is_some())
        };
        if kept().next().is_none() {
            return unreached;
        }
        let suspects = suspects(text, functions, scan, kept());
        if suspects.is_empty() {
            return unreached;
        }
        let progress = text.sections.iter().map(|code| Progress {
            visited: Marks::new(&code.addresses),
            code: Marks::new(&code.addresses),
        });
        let search = Reachability {
            text,
            suspects,
            progress: progress.collect(),
            is_stripped: object.is_stripped(),
            goes_through_pointers: transfers.goes_through_pointers,
        };

        let named = search.suspects.iter().filter(|f| f.name.is_some());
        let from_outside = scan
            .far_jumps
            .iter()
            .filter(|(site, _)| search.suspect(*site).is_none())
            .map(|jump| jump.1);
        let roots = named
            .map(|function| function.range.start)
            .chain(from_outside)
            .chain(text.linked_branches().map(|branch| branch.1))
            .chain(addresses.jumps().map(|jump| jump.target));
        roots.for_each(|root| search.accept(&search.paths_from(root)));
        for &pointer in &addresses.pointers {
            let paths = search.paths_from(pointer);
            if search.is_code(pointer, &paths) && search.can_run(paths.returns) {
                search.accept(&paths);
            }
        }
        let mut loads: Vec<u64> = addresses.loads().map(|load| load.address).collect();
        loads.sort_unstable();
        for function in &search.suspects {
            unreached.classify(&search, function.range.clone(), addresses, &loads);
        }
        unreached
    }

    /// Classifies the bytes of a function that are not accepted as code yet.
    fn classify(
        &mut self,
        search: &Reachability,
        range: Range<u64>,
        addresses: &Addresses,
        loads: &[u64],
    ) {
        let code = search.text.of(range.start);
        let mut next = range.start;
        while let Some(rest) = search.next_unreached(next..range.end) {
            let is_loaded = !within(loads, &rest, |&address| address).is_empty();
            let content = code.skip_fill(rest.clone());
            let is_pointed_to = !addresses.kept_within(&rest).is_empty();
            next = rest.end;
            if content == rest.end && !is_pointed_to {
                continue;
            }
            let paths = (!is_loaded && content < rest.end).then(|| search.paths_from(content));
            match paths.filter(|paths| search.is_code(content, paths)) {
                Some(paths) => {
                    search.accept(&paths);
                    self.code.push(content);
                    // Only fill lies in front of it.
                    let fill = rest.start..content;
                    self.data
                        .extend((!addresses.kept_within(&fill).is_empty()).then_some(fill));
                    next = content;
                }
                None if is_loaded || !search.may_run(code, content..rest.end) => {
                    self.data.push(rest)
                }
                None => self.doubtful.push(content..rest.end),
            }
        }
    }
}

/// The functions that may hold unreached bytes, by address.
fn suspects<'a>(
    text: &Text,
    functions: &'a Functions,
    scan: &ScanResults,
    kept: impl Iterator<Item = u64>,
) -> Vec<&'a Function<'a>> {
    let path_starts = scan.path_starts.iter().copied();
    let unlabelled = path_starts.filter(|&start| !text.of(start).labels.has(start));
    let inner = kept.filter(|&address| !functions.is_named(address));
    let mut suspects: Vec<_> = unlabelled.chain(inner).map(|at| functions.at(at)).collect();
    suspects.extend(functions.iter().filter(|function| function.name.is_none()));
    suspects.retain(|function| !function.is_data);
    suspects.sort_by_key(|function| function.range.start);
    suspects.dedup_by_key(|function| function.range.start);
    suspects
}

impl Reachability<'_> {
    fn suspect(&self, address: u64) -> Option<&Function<'_>> {
        let position = self
            .suspects
            .partition_point(|function| function.range.end <= address);
        let function = self.suspects.get(position).copied();
        function.filter(|function| function.range.start <= address)
    }

    fn progress(&self, address: u64) -> &Progress {
        &self.progress[self
            .text
            .sections
            .partition_point(|code| code.addresses.end <= address)]
    }

    /// Follows all paths from an address, as far as no search has gone before.
    fn paths_from(&self, start: u64) -> Paths {
        let mut paths = Paths::default();
        let mut pending = vec![start];
        while let Some(mut address) = pending.pop() {
            let Some(function) = self.suspect(address) else {
                paths.has_exit = true;
                continue;
            };
            let (code, progress) = (self.text.of(address), self.progress(address));
            while address < function.range.end && code.starts.has(address) {
                if progress.visited.has(address) {
                    paths.has_exit |= progress.code.has(address);
                    break;
                }
                progress.visited.add(address);
                paths.instructions.push(address);
                let Some(instruction) = code.fetch(address) else {
                    paths.has_unknown_word = true;
                    address += 4;
                    continue;
                };
                let flow = self.text.flow(address, &instruction);
                pending.extend(flow.transfer.target());
                paths.returns |= instruction.op() == op::S_SET_PC_I64;
                paths.has_exit |= paths.returns
                    || matches!(
                        instruction.op(),
                        op::S_ENDPGM | op::S_SWAP_PC_I64 | op::S_TRAP
                    );
                if !flow.falls_through {
                    break;
                }
                address += instruction.size() as u64;
            }
        }
        paths
    }

    fn accept(&self, paths: &Paths) {
        paths
            .instructions
            .iter()
            .for_each(|&address| self.progress(address).code.add(address));
    }

    /// Whether paths are well-formed code where code is to be expected.
    fn is_code(&self, start: u64, paths: &Paths) -> bool {
        let is_covered = self
            .suspect(start)
            .is_some_and(|function| function.covers(start));
        (is_covered || self.is_stripped)
            && paths.has_exit
            && !paths.has_unknown_word
            && !paths.instructions.is_empty()
    }

    /// Whether anything could go to unreached code. Other objects call only code that returns.
    fn can_run(&self, returns: bool) -> bool {
        returns || self.goes_through_pointers || self.is_stripped
    }

    /// Whether bytes could be code that works: something can go there, and they have a way out.
    fn may_run(&self, code: &Code, range: Range<u64>) -> bool {
        let special = code.special.within(range.clone());
        let special = special.filter(|&address| !is_fill(code.word(address)));
        let (mut leaves, mut returns) = (code.branches.within(range).next().is_some(), false);
        let ops = special.filter_map(|address| Some(code.fetch(address)?.op()));
        // A branch among these leads to no instruction, so it is no way out.
        for op in ops.filter(|&op| !is_short_branch(op)) {
            leaves |= !falls_through(op) || op == op::S_SWAP_PC_I64;
            returns |= op == op::S_SET_PC_I64;
        }
        leaves && self.can_run(returns)
    }

    /// The first part of a range that is not accepted as code.
    fn next_unreached(&self, range: Range<u64>) -> Option<Range<u64>> {
        let code = self.text.at(range.start).filter(|_| !range.is_empty())?;
        let known = &self.progress(range.start).code;
        let start = code
            .starts
            .within(range.clone())
            .find(|&start| !known.has(start))?;
        Some(start..known.within(start..range.end).next().unwrap_or(range.end))
    }
}
