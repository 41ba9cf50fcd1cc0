//! Builds a [`Program`]: decodes, then looks again at the few instructions that refer to code.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::OnceLock;

use rayon::prelude::*;

use super::addresses::{self, Reference, Usage};
use super::flow::{Transfer, falls_through, short_target};
use super::text::{Code, S_BRANCH, Text, is_fill};
use super::{Function, Obstacle, Program, functions};
use crate::elf::relocation::{self, Base};
use crate::elf::{Object, Symbol};
use crate::isa::op;

/// Compilers start functions on instruction cache lines.
const CACHE_LINE: u64 = 128;

/// What the branches and events of a stretch of code show, each list by address.
#[derive(Default)]
struct Findings {
    get_pcs: Vec<u64>,
    long_jumps: Vec<(u64, u64)>,
    prefetches: Vec<u64>,
    undecodable: Vec<u64>,
    obstacles: Vec<Obstacle>,
    gaps: Vec<Range<u64>>,
    transfers: Vec<u64>,
    /// Branches to other functions that are yet to be followed.
    leaving: Vec<u64>,
}

impl Findings {
    fn append(mut self, mut later: Self) -> Self {
        self.get_pcs.append(&mut later.get_pcs);
        self.long_jumps.append(&mut later.long_jumps);
        self.prefetches.append(&mut later.prefetches);
        self.undecodable.append(&mut later.undecodable);
        self.obstacles.append(&mut later.obstacles);
        self.gaps.append(&mut later.gaps);
        self.transfers.append(&mut later.transfers);
        self
    }

    /// Notes the fill behind an instruction that ends a path, and returns where that ends.
    fn note_gap(&mut self, code: &Code, start: u64, limit: u64) -> u64 {
        let words = (start..limit / 4 * 4).step_by(4);
        let end = start + 4 * words.take_while(|&at| is_fill(code.word(at))).count() as u64;
        if (end > start || end.is_multiple_of(CACHE_LINE)) && end < code.addresses.end {
            self.gaps.push(start..end);
        }
        end
    }

    fn refuse(&mut self, address: u64, reason: &'static str) {
        self.obstacles.push(Obstacle { address, reason });
    }
}

const BAD_TARGET: &str = "its target is not the start of an instruction";

/// Labels a branch's target, once that has been scanned.
#[inline]
fn follow_branch(text: &Text, code: &Code, address: u64, found: &mut Findings) {
    let word = code.word(address);
    let target = short_target(address, word);
    let home = match code.addresses.contains(&target) {
        true => Some(code),
        false => text.at(target),
    };
    let is_linked = text.linked_branches.contains_key(&address);
    // All other branches are of one family.
    let is_call = word >> 23 != S_BRANCH >> 23;
    if is_linked || is_call {
        found.transfers.push(address);
    }
    match home.filter(|home| home.starts.has(target)) {
        _ if is_linked => code.branches.remove(address),
        Some(_) if is_call => {}
        Some(home) => home.labels.add(target),
        None => {
            code.branches.remove(address);
            found.refuse(address, BAD_TARGET);
        }
    }
}

/// Looks at a function's branches while it is in the cache. Those that leave it are only listed.
fn examine_branches(text: &Text, function: &mut Function) -> Findings {
    let (code, range) = (text.of(function.range.start), &function.range);
    let mut found = Findings::default();
    for address in code.branches.within(range.clone()) {
        let word = code.word(address);
        match range.contains(&short_target(address, word)) {
            true => follow_branch(text, code, address, &mut found),
            false => found.leaving.push(address),
        }
        if word >> 16 == S_BRANCH >> 16 {
            found.note_gap(code, address + 4, range.end);
        }
    }
    function.keeps_branches = found.leaving.is_empty();
    found
}

/// Adds what needs all functions scanned.
fn examine(text: &Text, range: Range<u64>, mut found: Findings) -> Findings {
    let code = text.of(range.start);
    for address in std::mem::take(&mut found.leaving) {
        follow_branch(text, code, address, &mut found);
    }
    let mut filled_to = 0;
    for address in code.events.within(range.clone()) {
        if address < filled_to {
            continue;
        }
        let Some(instruction) = code.fetch(address) else {
            found.undecodable.push(address);
            continue;
        };
        match (instruction.op(), text.flow(address, &instruction).transfer) {
            (op::S_GET_PC_I64, _) => found.get_pcs.push(address),
            (op::S_PREFETCH_INST_PC_REL | op::S_PREFETCH_DATA_PC_REL, _) => {
                found.prefetches.push(address);
            }
            (op::S_ADD_PC_I64, Transfer::Jump(target)) => {
                found.long_jumps.push((address, target));
                text.add_label(target);
            }
            (op::S_ADD_PC_I64, _) => found.refuse(address, "its target is not a known instruction"),
            (_, Transfer::Unknown | Transfer::Call(_)) => found.transfers.push(address),
            _ => {}
        }
        if !falls_through(instruction.op()) {
            // A fill word that ends a path stays, so that a path that ran into it still ends.
            filled_to = found.note_gap(code, address + instruction.size() as u64, range.end);
        }
    }
    found.transfers.sort_unstable();
    found.gaps.sort_by_key(|gap| (gap.end, gap.start));
    found.gaps.dedup_by_key(|gap| gap.end);
    found
}

/// The code addresses that relocations put into memory.
fn relocated_pointers<'a>(object: &'a Object) -> impl Iterator<Item = u64> + 'a {
    object.relocations().filter_map(|(table, entry)| {
        let is_loaded = match table.applies_to {
            Some(index) => object.is_relocatable() && object.sections[index].is_allocated(),
            None => true,
        };
        match relocation::formula(entry.kind).filter(|_| is_loaded)?.0 {
            Base::Absolute => object.target_of(table, entry),
            Base::GotSlot => Some(object.symbol_of(table, entry)?.address),
            Base::Place => None,
        }
    })
}

pub(super) fn survey<'a>(
    object: &'a Object,
    scan: impl Fn(&Code, Range<u64>) + Sync,
) -> Program<'a> {
    let text = Text::new(object);
    let mut functions = functions::named(object, &text);
    let scanned = (functions
        .par_iter_mut()
        .filter(|function| !function.is_data))
    .map(|function| {
        scan(text.of(function.range.start), function.range.clone());
        (function.range.clone(), examine_branches(&text, function))
    });
    let mut found = (scanned.collect::<Vec<_>>().into_par_iter())
        .map(|(range, found)| examine(&text, range, found))
        .reduce(Findings::default, Findings::append);
    // Fill in front of a branch target belongs to its function.
    (found.gaps).retain(|gap| !text.of(gap.end).labels.has(gap.end));

    let mut taken: Vec<u64> = relocated_pointers(object).collect();
    let entries = object.kernels.iter().map(|kernel| kernel.entry);
    for address in taken.iter().copied().chain(entries) {
        text.add_label(address);
    }
    let (traces, resolved) = addresses::trace_all(object, &text, &found.get_pcs);
    let counter_uses = [&found.get_pcs, &found.prefetches, &found.transfers];
    let counter_use = (counter_uses.iter().filter_map(|uses| uses.first().copied()))
        .chain(found.long_jumps.first().map(|jump| jump.0))
        .min();
    let mut program = Program {
        object,
        text,
        is_decoded: true,
        functions,
        units: Vec::new(),
        traces,
        long_jumps: found.long_jumps,
        prefetches: found.prefetches,
        undecodable: found.undecodable,
        obstacles: found.obstacles,
        gaps: found.gaps,
        counter_use,
        offsets_from_data: Vec::new(),
        data: Vec::new(),
        transfers: found.transfers,
        resolved,
        taken: Vec::new(),
        callable: Vec::new(),
        reentered: Vec::new(),
        calls: OnceLock::new(),
    };
    program.set_tables_apart();
    let unnamed = object.relocations().filter(|(_, entry)| entry.symbol == 0);
    let unnamed = unnamed.filter_map(|(table, entry)| object.target_of(table, entry));
    program.find_offsets_from_data(&unnamed.collect::<Vec<_>>());
    taken.extend(program.follow_references());
    program.find_entries(taken);
    program.split_unnamed();
    program.form_units();
    program.find_reentered();
    program
}

impl Program<'_> {
    /// Finds data that lies among the code with no symbol: something loads from it, and no path
    /// leads there. It reaches to the next label or function.
    fn set_tables_apart(&mut self) {
        let references = self.traces.iter().flat_map(|trace| &trace.references);
        let (loads, others): (Vec<&Reference>, Vec<_>) =
            references.partition(|r| r.usage == Usage::Load);
        let jumped_to = (others
            .iter()
            .filter(|r| matches!(r.usage, Usage::Transfer(_))))
        .map(|reference| reference.target);
        let called = self.transfers.iter().filter_map(|&address| {
            match self.flow(address, &self.text.fetch(address)?).transfer {
                Transfer::Call(target) => target,
                Transfer::Jump(target) => Some(target),
                _ => None,
            }
        });
        (jumped_to.chain(called)).for_each(|target| self.text.add_label(target));

        let mut starts: Vec<u64> = loads.iter().map(|load| load.target / 4 * 4).collect();
        starts.sort_unstable();
        let mut tables: Vec<Range<u64>> = Vec::new();
        for start in starts {
            let is_known = tables.last().is_some_and(|table| table.contains(&start));
            let Some(code) = self.text.at(start).filter(|_| !is_known) else {
                continue;
            };
            let function = self.function_at(start);
            let is_function = function.name.is_some() && function.range.start == start;
            if code.starts.has(start) && !is_function && !code.is_fallen_into(start) {
                let mut labels = code.labels.within(start..function.range.end);
                tables.push(start..labels.next().unwrap_or(function.range.end));
            }
        }
        // In compiled code a load from padding is an offset from data.
        let is_compiled = !tables.is_empty() && self.object.is_compiled_and_linked();
        let is_padding = |table: &Range<u64>| {
            let code = self.text.of(table.start);
            (table.start..table.end / 4 * 4)
                .step_by(4)
                .all(|address| is_fill(code.word(address)))
        };
        tables.retain(|table| !(table.is_empty() || is_compiled && is_padding(table)));
        if tables.is_empty() {
            return;
        }
        for table in &tables {
            self.text.of(table.start).forget(table.clone());
        }
        let text = &self.text;
        self.traces.retain(|trace| text.is_start(trace.get_pc));
        self.long_jumps.retain(|jump| text.is_start(jump.0));
        self.gaps.retain_mut(|gap| {
            // A table may start with words that look like fill.
            let next = tables.get(tables.partition_point(|table| table.end <= gap.start));
            gap.end = next.map_or(gap.end, |table| gap.end.min(table.start));
            gap.start <= gap.end && text.of(gap.end).before(gap.start).is_some()
        });
        self.obstacles.retain(|found| text.is_start(found.address));
        for addresses in [
            &mut self.prefetches,
            &mut self.undecodable,
            &mut self.transfers,
        ] {
            addresses.retain(|&address| text.is_start(address));
        }
        let cuts = tables
            .iter()
            .flat_map(|t| [(t.start, true), (t.end, false)]);
        self.split_functions(cuts.collect());
    }

    fn is_call(&self, site: u64) -> bool {
        (self.text.fetch(site)).is_some_and(|i| i.op() == op::S_SWAP_PC_I64)
    }

    fn calls_pointers(&self) -> bool {
        let mut unresolved = (self.transfers.iter()).filter(|at| !self.resolved.contains_key(at));
        unresolved.any(|&site| self.is_call(site))
    }

    /// Notes what the traces stumbled on, and returns the code addresses that they leave as values.
    fn follow_references(&mut self) -> Vec<u64> {
        let calls_pointers = self.calls_pointers();
        let mut taken = Vec::new();
        for trace in &self.traces {
            self.obstacles.extend(trace.obstacle);
            for reference in &trace.references {
                let target = reference.target;
                let Some(code) = self.text.at(target) else {
                    continue;
                };
                match reference.usage {
                    Usage::Transfer(_) if !code.starts.has(target) => {
                        self.obstacles.push(Obstacle {
                            address: trace.get_pc,
                            reason: "the address that it forms is inside an instruction",
                        });
                    }
                    // The pair may serve for more calls than the one that was seen.
                    Usage::Transfer(Some(site)) => {
                        taken.extend((calls_pointers && self.is_call(site)).then_some(target));
                    }
                    Usage::Prefetch | Usage::Load if code.is_fallen_into(target / 4 * 4) => {}
                    _ => taken.push(target),
                }
            }
        }
        self.obstacles.extend(self.stray_uses());
        self.obstacles.sort_by_key(|obstacle| obstacle.address);
        taken
    }

    fn find_entries(&mut self, mut taken: Vec<u64>) {
        let mut has_unknown = self.object.is_relocatable();
        for &address in &self.transfers {
            let flow = self.text.fetch(address).map(|i| self.flow(address, &i));
            match flow.map(|flow| flow.transfer) {
                Some(Transfer::Call(Some(callee))) => self.callable.push(callee),
                Some(Transfer::Jump(_)) => {}
                _ => has_unknown = true,
            }
        }
        if self.calls_pointers() {
            // The host can look an exported function up, and hand its address to a kernel.
            let tables = self.object.symbol_tables.iter().filter(|table| {
                self.object.sections[table.section].header.sh_type == object::elf::SHT_DYNSYM
            });
            let exports = tables.flat_map(|table| &table.symbols);
            let is_kernel = self.kernel_symbols();
            let functions = exports.filter(|symbol| symbol.is_function() && !is_kernel(symbol));
            taken.extend(functions.map(|symbol| symbol.address));
        }
        taken.retain(|&address| self.text.is_start(address) && !self.is_offset_from_data(address));
        taken.sort_unstable();
        taken.dedup();
        if has_unknown {
            self.callable.extend(&taken);
        }
        self.callable.extend(self.exported().collect::<Vec<_>>());
        self.callable.sort_unstable();
        self.callable.dedup();
        for &address in &self.callable {
            self.text.add_label(address);
        }
        self.taken = taken;
    }

    fn find_reentered(&mut self) {
        let mut entries = self.taken.clone();
        entries.retain(|&address| self.is_kernel_entry(address));
        if entries.is_empty() {
            return;
        }
        let jumps = self.transfers.iter().filter(|&&address| {
            let flow = self.text.fetch(address).map(|i| self.flow(address, &i));
            flow.is_some_and(|flow| flow.transfer == Transfer::Unknown)
        });
        let units: HashSet<usize> = jumps.map(|&address| self.unit_at(address)).collect();
        entries.retain(|&entry| units.contains(&self.unit_at(entry)));
        self.reentered = entries;
    }

    /// The code that other objects can call once this one is linked with them.
    pub(super) fn exported(&self) -> impl Iterator<Item = u64> {
        let symbols = self.object.symbols().filter(|symbol| {
            self.object.is_relocatable() && !symbol.is_local() && symbol.section.is_some()
        });
        let is_kernel = self.object.is_relocatable().then(|| self.kernel_symbols());
        let symbols = symbols.filter(move |symbol| {
            is_kernel
                .as_ref()
                .is_some_and(|is_kernel| !is_kernel(symbol))
        });
        symbols
            .map(|symbol| symbol.address)
            .filter(|&address| self.text.is_start(address))
    }

    /// A test for the symbols of kernels, which are not at their entries if those are stubs.
    fn kernel_symbols(&self) -> impl Fn(&Symbol) -> bool {
        let names: HashSet<_> = self
            .object
            .kernels
            .iter()
            .map(|kernel| kernel.name)
            .collect();
        move |symbol| self.is_kernel_entry(symbol.address) || names.contains(symbol.name)
    }

    pub fn is_kernel_entry(&self, address: u64) -> bool {
        (self.object.kernels)
            .binary_search_by_key(&address, |kernel| kernel.entry)
            .is_ok()
    }
}
