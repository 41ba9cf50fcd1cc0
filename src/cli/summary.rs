//! What happened, in a few lines on standard error. Every failure and trap is named; the rest is
//! cut short unless the run is verbose.

use std::collections::BTreeMap;

use hotswap_rewrite::demangled;
use hotswap_rewrite::report::{
    Additions, FileReport, ObjectReport, Placement, Prologue, Status, rule_title,
};

use super::arguments::Job;
use super::console::{self, counted};
use super::folder::{Tally, second_path};
use super::work::Record;
use super::{output, refusals};

/// How many files, and how many notices, a run that is not verbose lists.
const LISTED: usize = 10;

pub fn print(job: &Job, records: &[Record], tally: Option<&Tally>) {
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
    let listed = done().filter(|record| record.is_rewritten() || tally.is_none() || job.verbose());
    print_some(
        listed.map(|record| describe(record, changed)),
        limit,
        "file",
    );
    let updated = tally.iter().flat_map(|tally| &tally.updated);
    print_some(
        updated.map(|path| format!("{path}: digests updated")),
        limit,
        "listing",
    );
    print_some(done().flat_map(notices), limit, "notice");
    if tally.is_none() {
        done()
            .filter_map(|record| missing_link(job, record))
            .for_each(console::remark);
    }
    // What was not examined is always named.
    for notice in tally.iter().flat_map(|tally| &tally.notices) {
        console::remark(format_args!("notice: {notice}"));
    }
    let objects = done().flat_map(|record| &record.report.objects);
    let bare = count_kernels(objects, |prologue| prologue == Prologue::Missing);
    if bare > 0 && !job.entry_trampolines() {
        console::remark(format_args!(
            "notice: the entry prologue is missing from {}; --entry-trampolines adds it",
            counted(bare, "kernel")
        ));
    }
    done().for_each(refusals::print_traps);
    records.iter().for_each(refusals::print_failures);
    refusals::print_next_steps(records);
    if let Some(tally) = tally {
        let count = |status| {
            records
                .iter()
                .filter(|record| record.report.status == status)
                .count()
        };
        console::remark(format_args!(
            "{}: searched: {}, {changed}: {}, excluded: {}, refused: {}",
            console::shown(&job.input),
            counted(tally.searched, "file"),
            count(Status::Rewritten),
            tally.excluded,
            count(Status::Refused),
        ));
    }
}

/// The notice for a kpack archive that was given by name, and so is given no second one.
fn missing_link(job: &Job, record: &Record) -> Option<String> {
    if record.report.kind != "kpack" || record.report.objects.is_empty() {
        return None;
    }
    let (request, archive) = (job.request().ok()?, job.destination().unwrap_or(&job.input));
    let second = second_path(archive, &request).or_else(|| second_path(&job.input, &request))?;
    (!output::is_same_place(&second, archive)).then(|| {
        format!(
            "notice: a gfx1250-strict GPU looks for the archive as {}: make that link, or give \
             the command the folder",
            console::shown(&second)
        )
    })
}

fn count_kernels<'a>(
    objects: impl IntoIterator<Item = &'a ObjectReport>,
    is_counted: fn(Prologue) -> bool,
) -> usize {
    let counts = objects.into_iter().flat_map(|object| {
        let listed = object.kernels.iter().map(|kernel| (&kernel.prologue, &1));
        listed.chain(&object.condensed)
    });
    counts
        .filter(|count| is_counted(*count.0))
        .map(|count| count.1)
        .sum()
}

/// What each object of a file needs in order to be fit for the request.
pub fn needs(record: &Record) -> impl Iterator<Item = String> {
    let objects = record.report.objects.iter();
    let rewritten = objects.filter(|object| object.status == Status::Rewritten);
    let needs = rewritten.map(|object| {
        let edits = edits(std::slice::from_ref(object));
        format!("{}: {edits}", record.place_of(object))
    });
    needs.chain(new_name(record).map(|name| format!("{}: {name}", record.path)))
}

/// What is done for a file that changes although none of its objects does.
fn new_name(record: &Record) -> Option<&str> {
    let FileReport {
        objects, reason, ..
    } = &record.report;
    let keeps_code = objects
        .iter()
        .all(|object| object.status != Status::Rewritten);
    (record.is_rewritten() && keeps_code).then(|| {
        reason
            .as_deref()
            .unwrap_or("a gfx1250-strict name for code that needs no change")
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
        old_bytes,
        new_bytes,
        ..
    } = record;
    if !record.is_rewritten() {
        let fit = match report.objects.iter().all(|object| object.traps.is_empty()) {
            true => "already fit for the request",
            false => "already fit for the request, but for its traps",
        };
        let reason = report.reason.as_deref().unwrap_or(fit);
        return format!("{path}: unchanged: {reason}");
    }
    if let Some(name) = new_name(record) {
        return format!("{path}: {changed}: {name}");
    }
    let kernels = count_kernels(&report.objects, |_| true);
    let sizes = new_bytes.map_or(String::new(), |new| format!(", {old_bytes} -> {new} bytes"));
    format!(
        "{path}: {changed}: {} ({}, {}{sizes})",
        edits(&report.objects),
        counted(report.objects.len(), "object"),
        counted(kernels, "kernel"),
    )
}

/// The edits made to some objects, as in `2 prologues, 14 x clause removed`.
fn edits(objects: &[ObjectReport]) -> String {
    let prologues = count_kernels(objects, |prologue| {
        !matches!(prologue, Prologue::Missing | Prologue::Present)
    });
    let retagged = objects.iter().map(|object| object.retagged as usize).sum();
    let mut sites = BTreeMap::new();
    for (rule, count) in objects.iter().flat_map(|object| &object.sites) {
        *sites.entry(rule_title(rule).unwrap_or(rule)).or_insert(0) += count;
    }
    let counts = objects.iter().map(|object| object.trap_count);
    let traps = counts.map(|count| (count.new - count.old) as usize).sum();
    let others = [
        (traps, "trap"),
        (prologues, "prologue"),
        (retagged, "revision tag"),
    ];
    let mut parts: Vec<_> = others
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, noun)| counted(count, noun))
        .collect();
    parts.extend(
        sites
            .iter()
            .map(|(rule, count)| format!("{count} x {rule}")),
    );
    let label = objects
        .iter()
        .find_map(|object| object.relabelled_for.as_ref());
    parts.extend(label.map(|processor| format!("relabelled for {processor}")));
    parts.join(", ")
}

fn notices(record: &Record) -> impl Iterator<Item = String> {
    record.report.objects.iter().flat_map(|object| {
        let notices = object.notices.iter().map(|notice| demangled(notice));
        notices.map(|notice| format!("notice: {}: {notice}", record.place_of(object)))
    })
}

fn print_details(record: &Record) {
    for object in &record.report.objects {
        let place = record.place_of(object);
        if let Some(reason) = &object.displacement_declined {
            console::remark(format_args!(
                "{place}: direct displacement declined: {}",
                demangled(reason)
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
                "{place}: kernel {}: entry {:#x} -> {:#x}, {}{}",
                demangled(&kernel.name),
                kernel.entry.old,
                kernel.entry.new,
                counted(kernel.sites.values().sum::<u64>() as usize, "patched site"),
                kernel.added.map(describe_additions).unwrap_or_default(),
            ));
        }
    }
}

fn describe_additions(added: Additions) -> String {
    format!(
        "; adds {} ({} in loops), among them {} ({} in loops)",
        counted(added.instructions as usize, "instruction"),
        added.instructions_in_loops,
        counted(added.waits as usize, "wait"),
        added.waits_in_loops,
    )
}
