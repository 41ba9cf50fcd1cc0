//! Builds a [`Program`]: scans, then works out what is data and where control can arrive.

use std::ops::Range;
use std::sync::OnceLock;

use foldhash::HashSet;

use super::addresses::{self, Reference, Usage};
use super::findings::Findings;
use super::flow::Transfer;
use super::text::{Text, is_fill};
use super::{Obstacle, Program, Watch, functions};
use crate::elf::relocation::{self, Base};
use crate::elf::{Object, Symbol};
use crate::isa::op;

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

/// With no `watch`, nothing is decoded.
pub(super) fn survey<'a>(object: &'a Object, watch: Option<&Watch>) -> Program<'a> {
    let text = Text::new(object);
    let mut functions = functions::named(object, &text);
    let scan = |watch| Findings::of(&text, &mut functions, watch);
    let mut found = watch.map(scan).unwrap_or_default();
    // Fill in front of a branch target belongs to its function.
    (found.gaps).retain(|gap| !text.of(gap.end).labels.has(gap.end));

    let mut taken: Vec<u64> = relocated_pointers(object).collect();
    let entries = object.kernels.iter().map(|kernel| kernel.entry);
    for address in taken.iter().copied().chain(entries) {
        text.add_label(address);
    }
    let (traces, resolved) = addresses::trace_all(object, &text, &found.get_pcs);
    let first_uses = [
        found.get_pcs.first().copied(),
        found.prefetches.first().copied(),
        found.transfers.first().map(|site| site.address),
        found.long_jumps.first().map(|jump| jump.0),
    ];
    let mut program = Program {
        object,
        text,
        is_decoded: watch.is_some(),
        functions,
        units: Vec::new(),
        traces,
        long_jumps: found.long_jumps,
        prefetches: found.prefetches,
        undecodable: found.undecodable,
        obstacles: found.obstacles,
        gaps: found.gaps,
        counter_use: first_uses.into_iter().flatten().min(),
        offsets_from_data: Vec::new(),
        data: Vec::new(),
        transfers: found.transfers,
        resolved,
        taken: Vec::new(),
        callable: Vec::new(),
        reentered: Vec::new(),
        calls: OnceLock::new(),
    };
    program.resolve_transfers();
    program.set_tables_apart();
    program.find_offsets_from_data();
    taken.extend(program.follow_references());
    program.find_entries(taken);
    program.split_unnamed();
    program.form_units(&found.bank_writes);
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
        let called = self
            .transfers
            .iter()
            .filter_map(|site| match site.transfer {
                Transfer::Call(target) => target,
                Transfer::Jump(target) => Some(target),
                _ => None,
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
            let is_function = self.is_named_function(start);
            if code.starts.has(start) && !is_function && !code.is_fallen_into(start) {
                let end = self.function_at(start).range.end;
                tables.push(start..code.labels.within(start..end).next().unwrap_or(end));
            }
        }
        // In compiled code a load from padding or from a function is through an offset from data.
        let is_compiled = !tables.is_empty() && self.is_compiled_and_linked();
        let is_no_table = |table: &Range<u64>| {
            let code = self.text.of(table.start);
            let mut words = (table.start..table.end / 4 * 4).step_by(4);
            (words.find(|&address| !is_fill(code.word(address))))
                .is_none_or(|first| code.opens_function(first))
        };
        tables.retain(|table| !(table.is_empty() || is_compiled && is_no_table(table)));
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
        self.transfers.retain(|site| text.is_start(site.address));
        for addresses in [&mut self.prefetches, &mut self.undecodable] {
            addresses.retain(|&address| text.is_start(address));
        }
        let cuts = tables
            .iter()
            .flat_map(|t| [(t.start, true), (t.end, false)]);
        self.split_functions(cuts.collect());
        self.resolve_transfers();
    }

    fn is_call(&self, site: u64) -> bool {
        let sites = self.transfers_in(&(site..site + 4));
        sites
            .iter()
            .any(|site| site.instruction.op() == op::S_SWAP_PC_I64)
    }

    fn calls_pointers(&self) -> bool {
        (self.transfers.iter())
            .any(|site| site.instruction.op() == op::S_SWAP_PC_I64 && site.is_unresolved())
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
        for site in &self.transfers {
            match site.transfer {
                Transfer::Call(Some(callee)) => self.callable.push(callee),
                Transfer::Jump(_) => {}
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
        // A function on which an offset from data falls may still be reached by its symbol.
        taken.retain(|&address| {
            self.text.is_start(address)
                && (!self.is_offset_from_data(address) || self.is_named_function(address))
        });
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
        let jumps = (self.transfers.iter()).filter(|site| site.transfer == Transfer::Unknown);
        let units: HashSet<usize> = jumps.map(|site| self.unit_at(site.address)).collect();
        entries.retain(|&entry| units.contains(&self.unit_at(entry)));
        self.reentered = entries;
    }

    /// The code that other objects can call once this one is linked with them.
    pub(super) fn exported(&self) -> impl Iterator<Item = u64> {
        let exported = self.object.is_relocatable().then(|| {
            let is_kernel = self.kernel_symbols();
            let symbols = self.object.symbols();
            symbols.filter(move |s| !s.is_local() && s.section.is_some() && !is_kernel(s))
        });
        let addresses = exported.into_iter().flatten().map(|symbol| symbol.address);
        addresses.filter(|&address| self.text.is_start(address))
    }

    /// A test for the symbols of kernels, which are not at their entries if those are stubs.
    fn kernel_symbols(&self) -> impl Fn(&Symbol) -> bool {
        let names: HashSet<_> = self
            .object
            .kernels
            .iter()
            .map(|kernel| kernel.name)
            .collect();
        // A stub is a prologue and a jump in at most 44 bytes, with `s_code_end` behind it.
        let bodies = self.object.kernels.iter().filter_map(|kernel| {
            let jump = self
                .transfers_in(&(kernel.entry..kernel.entry + 44))
                .first()?
                .address;
            let is_stub = self.text.fetch(jump + 4)?.op() == op::S_CODE_END;
            self.resolved.get(&jump).filter(|_| is_stub)
        });
        let bodies: HashSet<u64> = bodies.copied().collect();
        move |symbol| {
            self.is_kernel_entry(symbol.address)
                || bodies.contains(&symbol.address)
                || names.contains(symbol.name)
        }
    }

    pub fn is_kernel_entry(&self, address: u64) -> bool {
        (self.object.kernels)
            .binary_search_by_key(&address, |kernel| kernel.entry)
            .is_ok()
    }
}
