//! What happened, in a few lines on standard error. Every failure is named; the rest is cut short
//! unless the run is verbose.

use std::collections::BTreeMap;

use hotswap_rewrite::report::{KernelReport, ObjectReport, Placement, Prologue, Status};

use super::arguments::Job;
use super::console::{self, counted};
use super::work::Record;

/// How many files, and how many notices, a run that is not verbose lists.
const LISTED: usize = 10;

pub fn print(job: &Job, records: &[Record], is_folder: bool) {
    let limit = if job.verbose() { usize::MAX } else { LISTED };
    let changed = if job.destination().is_some() {
        "rewritten"
    } else {
        "needs a rewrite"
    };
    if job.verbose() {
        records.iter().for_each(print_details);
    }
    let done = || records.iter().filter(|record| record.fault.is_none());
    let listed = done().filter(|record| record.is_rewritten() || !is_folder || job.verbose());
    print_some(
        listed.map(|record| describe(record, changed)),
        limit,
        "file",
    );
    print_some(done().flat_map(notices), limit, "notice");
    records.iter().for_each(print_failures);
    if is_folder {
        let count = |status| {
            records
                .iter()
                .filter(|record| record.report.status == status)
                .count()
        };
        console::remark(format_args!(
            "{}: {changed}: {}, unchanged: {}, failed: {}",
            console::shown(&job.input),
            counted(count(Status::Rewritten), "file"),
            count(Status::Unchanged),
            count(Status::Refused),
        ));
    }
}

/// What each object of a file needs in order to be fit for the request.
pub fn needs(record: &Record) -> impl Iterator<Item = String> {
    let objects = record.report.objects.iter();
    objects
        .filter(|object| object.status == Status::Rewritten)
        .map(|object| {
            format!(
                "{}: {}",
                record.place_of(object),
                edits(std::slice::from_ref(object))
            )
        })
}

fn print_some(mut lines: impl Iterator<Item = String>, limit: usize, noun: &str) {
    lines.by_ref().take(limit).for_each(console::remark);
    if let left @ 1.. = lines.count() {
        let left = counted(left, &format!("more {noun}"));
        console::remark(format_args!("and {left}; --verbose or --report lists all"));
    }
}

fn describe(record: &Record, changed: &str) -> String {
    let Record {
        path,
        report,
        bytes,
        ..
    } = record;
    if !record.is_rewritten() {
        let reason = report
            .reason
            .as_deref()
            .unwrap_or("already fit for the request");
        return format!("{path}: unchanged: {reason}");
    }
    let kernels = report
        .objects
        .iter()
        .map(|object| object.kernels.len())
        .sum();
    format!(
        "{path}: {changed}: {} ({}, {}, {} -> {} bytes)",
        edits(&report.objects),
        counted(report.objects.len(), "object"),
        counted(kernels, "kernel"),
        bytes.old,
        bytes.new,
    )
}

/// The edits made to some objects, as in `2 prologues, 14 x clause`.
fn edits(objects: &[ObjectReport]) -> String {
    let kernels = objects.iter().flat_map(|object| &object.kernels);
    let prologues = kernels
        .filter(|kernel| !matches!(kernel.prologue, Prologue::Missing | Prologue::Present))
        .count();
    let retagged = objects.iter().map(|object| object.retagged as usize).sum();
    let mut sites = BTreeMap::new();
    for (rule, count) in objects.iter().flat_map(|object| &object.sites) {
        *sites.entry(rule).or_insert(0) += count;
    }
    let others = [(prologues, "prologue"), (retagged, "revision tag")].into_iter();
    let mut parts: Vec<_> = others
        .filter(|(count, _)| *count > 0)
        .map(|(count, noun)| counted(count, noun))
        .collect();
    parts.extend(
        sites
            .iter()
            .map(|(rule, count)| format!("{count} x {rule}")),
    );
    parts.join(", ")
}

fn notices(record: &Record) -> impl Iterator<Item = String> {
    // For an unchanged file the reason is in its own line.
    let left_alone = record
        .report
        .reason
        .iter()
        .filter(|_| record.is_rewritten());
    let of_objects = record.report.objects.iter().flat_map(|object| {
        let losses = object.kernels.iter().filter_map(occupancy_loss);
        let notices = losses.chain(object.notices.iter().cloned());
        notices.map(|notice| format!("notice: {}: {notice}", record.place_of(object)))
    });
    left_alone
        .map(|reason| format!("notice: {}: {reason}", record.path))
        .chain(of_objects)
}

fn occupancy_loss(kernel: &KernelReport) -> Option<String> {
    let KernelReport {
        name,
        vgprs,
        waves_per_simd: waves,
        ..
    } = kernel;
    (waves.new < waves.old).then(|| {
        format!(
            "kernel {name} now takes {} VGPRs, so {} waves fit a SIMD in place of {}",
            vgprs.new, waves.new, waves.old
        )
    })
}

/// Why each refused object was refused, and the file's fault unless it repeats one of those.
fn print_failures(record: &Record) {
    let Some(fault) = &record.fault else { return };
    let mut repeated = false;
    for object in &record.report.objects {
        if let (Status::Refused, Some(reason)) = (object.status, &object.reason) {
            console::error(format_args!("{}: {reason}", record.place_of(object)));
            repeated |= fault.message.contains(reason);
        }
    }
    if !repeated {
        console::error(format_args!("{}: {}", record.path, fault.message));
    }
}

fn print_details(record: &Record) {
    for object in &record.report.objects {
        let place = record.place_of(object);
        if let Some(reason) = &object.displacement_declined {
            console::remark(format_args!(
                "{place}: direct displacement declined: {reason}"
            ));
        }
        let placement = match object.placement {
            None => continue,
            Some(Placement::InPlace) => "patched in place",
            Some(Placement::Relayout) => "laid out again",
            Some(Placement::Displacement) => "prologue inserted by direct displacement",
            Some(Placement::Stubs) => "entry stubs appended",
        };
        console::remark(format_args!("{place}: {placement}"));
        for kernel in object
            .kernels
            .iter()
            .filter(|kernel| kernel.status == Status::Rewritten)
        {
            console::remark(format_args!(
                "{place}: kernel {}: entry {:#x} -> {:#x}, {}",
                kernel.name,
                kernel.entry.old,
                kernel.entry.new,
                counted(kernel.sites.values().sum::<u64>() as usize, "patched site"),
            ));
        }
    }
}
