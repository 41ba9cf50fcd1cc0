//! Fills in an object's report, stage by stage, so that a refusal leaves what was known by then.

mod additions;
mod patches;

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;

pub use additions::describe_additions;
pub use patches::{add_traps, patches};

use super::kernels::KernelUpdate;
use crate::elf::waves_per_simd;
use crate::error::{Error, printable};
use crate::isa::{self, Instruction};
use crate::layout::{Layout, LayoutInput, Old};
use crate::program::{Function, Program};
use crate::report::{Change, FunctionReport, KernelReport, ObjectReport, Prologue, Status};
use crate::rules::entry::KernelEntry;
use crate::rules::{self, Edit};

/// Notices past this many are only counted.
const NOTICES: usize = 100;

pub const SEVERAL_SECTIONS: &str = "the result has several code sections, which AMD's load-time \
                                    translator refuses; it needs none, so set HSA_HOTSWAP_DISABLE=1";

fn unchanged(value: impl Into<u64>) -> Change {
    let value = value.into();
    Change {
        old: value,
        new: value,
    }
}

/// What each entry has before anything is done about it.
pub fn prologues(entries: &[KernelEntry]) -> Vec<Prologue> {
    let found = entries
        .iter()
        .map(|entry| match (entry.missing, entry.repair) {
            (None, None) => Prologue::Present,
            _ => Prologue::Missing,
        });
    found.collect()
}

fn extent(program: &Program, function: &Function) -> Range<u64> {
    function.extent(program.text.of(function.range.start))
}

/// The functions that are reported, with their bytes.
fn functions<'a>(program: &'a Program) -> impl Iterator<Item = (&'a Function<'a>, Range<u64>)> {
    let code = program
        .functions
        .iter()
        .filter(|function| !function.is_data);
    let extents = code.map(|function| (function, extent(program, function)));
    extents.filter(|(function, extent)| function.name.is_some() || !extent.is_empty())
}

/// A kernel's own code.
fn body(program: &Program, entry: &KernelEntry) -> Range<u64> {
    let extent = extent(program, program.function_at(entry.body));
    entry.body..extent.end.max(entry.body)
}

pub fn describe_input(
    program: &Program,
    entries: &[KernelEntry],
    found: &[Prologue],
    report: &mut ObjectReport,
) {
    let object = program.object;
    let kernels = entries
        .par_iter()
        .zip(found)
        .flat_map_iter(|(entry, &prologue)| {
            let body = body(program, entry);
            object.kernels[entry.kernels.clone()]
                .iter()
                .map(move |kernel| KernelReport {
                    name: printable(kernel.name),
                    status: Status::Unchanged,
                    prologue,
                    entry: unchanged(object.display_address(kernel.entry)),
                    code_bytes: unchanged(body.end - body.start),
                    sites: BTreeMap::new(),
                    sgprs: kernel.sgpr_count().map(unchanged),
                    vgprs: unchanged(kernel.descriptor.vgprs()),
                    waves_per_simd: unchanged(waves_per_simd(kernel.descriptor.vgprs())),
                    may_trap: false,
                    added: None,
                })
        });
    report.kernels = kernels.collect();
    let functions = functions(program).map(|(function, extent)| FunctionReport {
        name: function.name.map(printable),
        address: unchanged(object.display_address(extent.start)),
        bytes: unchanged(extent.end - extent.start),
    });
    report.functions = functions.collect();
}

/// A failure that names no site concerns every kernel.
pub fn describe_refusal(error: &Error, report: &mut ObjectReport) {
    (report.status, report.reason) = (Status::Refused, Some(error.to_string()));
    (report.traps, report.trap_count) = Default::default();
    for kernel in &mut report.kernels {
        (kernel.added, kernel.may_trap) = (None, false);
        if report.refusals.is_empty() {
            kernel.status = Status::Refused;
        } else if kernel.status == Status::Rewritten {
            kernel.status = Status::Unchanged;
        }
    }
}

fn count_sites<'a>(edits: impl Iterator<Item = &'a Edit>) -> BTreeMap<&'static str, u64> {
    let mut counts = [0; u32::BITS as usize];
    for edit in edits {
        rules::positions(edit.rules).for_each(|position| counts[position] += 1);
    }
    let counts = counts
        .into_iter()
        .enumerate()
        .filter(|(_, count)| *count > 0);
    counts
        .flat_map(|(position, count)| rules::names(1 << position).zip([count]))
        .collect()
}

pub fn describe_plan(input: LayoutInput, report: &mut ObjectReport) {
    let program = input.program;
    let of_entry = |entry: &KernelEntry| {
        let range = entry.body..program.function_at(entry.body).range.end;
        count_sites(input.plan.within(program, range).map(|(edit, _)| edit))
    };
    let sites: Vec<_>;
    (report.sites, sites) = rayon::join(
        || count_sites(input.plan.edits()),
        || input.entries.par_iter().map(of_entry).collect(),
    );
    for (entry, sites) in input.entries.iter().zip(sites) {
        for kernel in &mut report.kernels[entry.kernels.clone()] {
            kernel.sites.clone_from(&sites);
        }
    }
    let unknown = program.scan.undecodable.iter();
    let unknown = unknown.map(|&address| (address, "copied, but it is no known instruction"));
    let notices = input.plan.notices().chain(unknown);
    report.notices = first_notices(notices, |(at, notice)| {
        format!("{}: {notice}", program.describe(at))
    });
}

/// The texts of the first [`NOTICES`] findings, and a count of the others.
fn first_notices<T>(mut all: impl Iterator<Item = T>, text: impl Fn(T) -> String) -> Vec<String> {
    let mut notices: Vec<_> = all.by_ref().take(NOTICES).map(text).collect();
    if let others @ 1.. = all.count() {
        notices.push(format!("and {others} more"));
    }
    notices
}

pub fn describe_result(
    input: LayoutInput,
    layout: &Layout,
    updates: &[KernelUpdate],
    report: &mut ObjectReport,
) {
    let (program, map) = (input.program, layout.map());
    report.placement = Some(layout.placement);
    report.displacement_declined.clone_from(&layout.declined);
    let size = |old: &Range<u64>| {
        map.end(Old(old.end))
            .0
            .saturating_sub(map.start(Old(old.start)).0)
    };
    for entry in input.entries {
        let code_bytes = size(&body(program, entry));
        for position in entry.kernels.clone() {
            let (old, update) = (&program.object.kernels[position], &updates[position]);
            let kernel = &mut report.kernels[position];
            kernel.prologue = match (entry.repair, entry.missing, &layout.stubs[position]) {
                (Some(_), ..) => Prologue::Repaired,
                (_, Some(_), Some(_)) => Prologue::Stub,
                (_, Some(_), None) => Prologue::Inline,
                _ => kernel.prologue,
            };
            kernel.entry.new = layout.display_address(Old(old.entry), layout.entry_of(position));
            kernel.code_bytes.new = code_bytes;
            kernel.sgprs = kernel
                .sgprs
                .zip(update.sgpr_count)
                .map(|(old, new)| Change { new, ..old });
            kernel.vgprs.new = update.descriptor.vgprs().into();
            kernel.waves_per_simd.new = waves_per_simd(update.descriptor.vgprs()).into();
            let figures = [
                Some(kernel.entry),
                Some(kernel.code_bytes),
                kernel.sgprs,
                Some(kernel.vgprs),
            ];
            let is_changed = figures
                .iter()
                .flatten()
                .any(|figure| figure.old != figure.new)
                || !kernel.sites.is_empty()
                || entry.missing.is_some()
                || entry.repair.is_some()
                || (report.retagged > 0 && old.metadata.iter().any(|entry| entry.needs_retag()));
            kernel.status = if is_changed {
                Status::Rewritten
            } else {
                Status::Unchanged
            };
        }
    }
    for (function, (_, extent)) in report.functions.iter_mut().zip(functions(program)) {
        function.address.new =
            layout.display_address(Old(extent.start), map.start(Old(extent.start)));
        function.bytes.new = size(&extent);
    }
    note_occupancy_losses(report);
}

/// Puts a notice for each kernel that loses occupancy in front of the others.
fn note_occupancy_losses(report: &mut ObjectReport) {
    let losses = report.kernels.iter().filter_map(|kernel| {
        let (name, vgprs, Change { old, new }) =
            (&kernel.name, kernel.vgprs.new, kernel.waves_per_simd);
        (new < old).then(|| {
            format!(
                "kernel {name} now takes {vgprs} VGPRs, so {new} waves fit a SIMD in place of {old}"
            )
        })
    });
    let notices = first_notices(losses, |loss| loss);
    report.notices.splice(..0, notices);
}

/// The instructions that some bytes start with.
fn instructions(mut bytes: &[u8]) -> impl Iterator<Item = Instruction> {
    std::iter::from_fn(move || {
        let instruction = isa::decode(bytes)?;
        bytes = &bytes[instruction.size()..];
        Some(instruction)
    })
}
