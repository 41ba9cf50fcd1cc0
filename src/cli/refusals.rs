//! Names each failure and each trap on standard error, with what to do about it.

use hotswap_rewrite::report::{ObjectReport, Status};
use hotswap_rewrite::{Refusal, demangled};

use super::console::{self, counted};
use super::work::Record;

/// Why each refused object was refused, and the file's fault unless it repeats one of those.
pub fn print_failures(record: &Record) {
    let Some(fault) = &record.fault else { return };
    let mut is_repeated = false;
    for object in &record.report.objects {
        if let (Status::Refused, Some(reason)) = (object.status, &object.reason) {
            print_refused(&record.place_of(object), object, reason);
            is_repeated |= fault.message.contains(reason);
        }
    }
    if !is_repeated {
        console::error(format_args!("{}: {}", record.path, fault.message));
    }
}

fn print_refused(place: &str, object: &ObjectReport, reason: &str) {
    if object.refusals.is_empty() {
        console::error(format_args!("{place}: {}", demangled(reason)));
    }
    for refusal in &object.refusals {
        console::error(format_args!("{place}: {}", demangled(refusal)));
    }
    if let more @ 1.. = object.refusal_count as usize - object.refusals.len() {
        let more = counted(more, "more refused site");
        console::error(format_args!("{place}: and {more}"));
    }
}

pub fn print_traps(record: &Record) {
    for object in &record.report.objects {
        let warn = |text: String| {
            console::remark(format_args!("warning: {}: {text}", record.place_of(object)));
        };
        for trap in &object.traps {
            warn(format!("trap for {}", demangled(&trap.site)));
        }
        if let more @ 1.. = object.trap_count.new as usize - object.traps.len() {
            warn(format!("and {}", counted(more, "more trap")));
        }
    }
}

/// Says each distinct next step once.
pub fn print_next_steps(records: &[Record]) {
    let objects = || records.iter().flat_map(|record| &record.report.objects);
    let refusals = || objects().flat_map(|object| &object.refusals);
    let traps = objects().flat_map(|object| &object.traps);
    let sites = refusals().chain(traps.map(|trap| &trap.site));
    let mut steps = Vec::new();
    for step in sites.filter_map(|site| site.next_step) {
        if !steps.contains(&step) {
            steps.push(step);
            console::remark(format_args!("help: {step}"));
        }
    }
    let can_trap = |refusal: &Refusal| refusal.can_trap;
    let traps_would_do =
        |object: &ObjectReport| !object.refusals.is_empty() && object.refusals.iter().all(can_trap);
    if objects().any(traps_would_do) {
        console::remark(
            "help: --trap-unpatchable makes such a site a trap, so that the other kernels work",
        );
    }
}
