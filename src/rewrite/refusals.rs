//! Tells the author of a kernel what cannot be patched, where it is and what to do next.

use std::collections::BTreeSet;

use crate::analyses::Analyses;
use crate::elf::Object;
use crate::error::{Error, Refusal};
use crate::layout::{Layout, Old};
use crate::program::{Needs, Obstacle, Program, within};
use crate::report::{Change, ObjectReport, Placement, Status, Trap};
use crate::rules::RuleSet;
use crate::source_lines;
use crate::target::Processor;
use crate::unpatchable::{Cause, Unpatchable};

/// Of the refusals or the traps of one object, this many are listed and the others only counted.
const LISTED: usize = 200;

const COMPILE_OBJECT: &str = "compile the object for gfx1250-strict, with a compiler that writes \
                              entry prologues, so that it needs no rewrite";

fn next_step(program: &Program, site: Unpatchable, rules: &RuleSet) -> &'static str {
    match site.cause {
        Cause::Rule { name, .. }
            if name.starts_with("T1-") && is_b0_code(program, site.address) =>
        {
            "only B0 has this instruction: give gfx1250-b0 as the source, so that it is replaced"
        }
        Cause::Rule { .. } | Cause::Trapped if rules.is_b0_to_a0() => {
            "compile this code for gfx1250-strict; if inline assembly or a builtin asks for the \
             instruction, replace that"
        }
        Cause::Rule { .. } | Cause::Trapped => {
            "compile this code for the target with a newer compiler; if inline assembly or a \
             builtin asks for the instruction, replace that"
        }
        Cause::Obstacle { .. } => COMPILE_OBJECT,
        Cause::UnknownWord => {
            "if the word is data, move it to a data section; otherwise compile this code for \
             gfx1250-strict, or try a newer hotswap-rewrite"
        }
        Cause::MayBeData => {
            "rewrite the object before it is stripped, or give these bytes a function or object \
             symbol with a size"
        }
    }
}

/// Whether the object is built for gfx1250, and B0 has the instruction at `address`.
fn is_b0_code(program: &Program, address: u64) -> bool {
    let instruction = program.text.fetch(address);
    Processor::from_elf_flags(program.object.header.e_flags.0) == Some(Processor::Gfx1250)
        && instruction.is_some_and(|known| known.op().is_on(Processor::Gfx1250))
}

/// The refusal of a program for some `sites`, each with whether it could have a trap.
pub fn refuse_sites(
    program: &Program,
    rules: &RuleSet,
    sites: &[(Unpatchable, bool)],
    report: &mut ObjectReport,
) -> Error {
    let addresses: Vec<u64> = sites.iter().map(|site| site.0.address).collect();
    refuse(program, &addresses, list(program, rules, sites), report)
}

/// Completes a refusal that names a place but comes from no rule, such as one of the layout.
pub fn refuse_object(
    program: &Program,
    rules: &RuleSet,
    mut refusal: Refusal,
    report: &mut ObjectReport,
) -> Error {
    // The layout stops at the first obstacle, and the others are in its way just as much.
    let obstacles = reachable_obstacles(program);
    if obstacles
        .first()
        .is_some_and(|first| first.0.refusal(program) == refusal)
    {
        return refuse_sites(program, rules, &obstacles, report);
    }
    refusal.next_step = Some(COMPILE_OBJECT);
    let address = refusal.code_address;
    refuse(program, address.as_slice(), vec![refusal], report)
}

/// None of them can have a trap.
fn reachable_obstacles(program: &Program) -> Vec<(Unpatchable, bool)> {
    let mut analyses = Analyses::new(program);
    let sites = program
        .obstacles
        .iter()
        .filter_map(|&Obstacle { address, reason }| {
            let cause = Cause::Obstacle { reason };
            let is_reachable = analyses.at(address).is_reachable(address);
            is_reachable.then_some((Unpatchable { address, cause }, false))
        });
    sites.collect()
}

/// `listed` describes at least one of the `addresses`.
fn refuse(
    program: &Program,
    addresses: &[u64],
    mut listed: Vec<Refusal>,
    report: &mut ObjectReport,
) -> Error {
    add_source_lines(program.object, &mut listed);
    for (kernel, is_refused) in report
        .kernels
        .iter_mut()
        .zip(can_run_any(program, addresses))
    {
        if is_refused {
            kernel.status = Status::Refused;
        }
    }
    report.refusal_count = addresses.len() as u64;
    report.refusals.clone_from(&listed);
    let mut first = listed.remove(0);
    first.others = listed;
    if let more @ 1.. = addresses.len() - 1 {
        first.message += &format!(" (and {more} more in this object)");
    }
    first.into()
}

/// Lists the traps that an input has, and marks the kernels that can run into one.
pub fn describe_traps(
    program: &Program,
    rules: &RuleSet,
    traps: &[Unpatchable],
    report: &mut ObjectReport,
) {
    if traps.is_empty() {
        return;
    }
    let listed = list_traps(program, rules, traps).into_iter();
    let listed = listed.map(|site| Trap {
        new_address: site.address.unwrap_or_default(),
        site,
    });
    report.traps = listed.collect();
    let (old, new) = (traps.len() as u64, traps.len() as u64);
    report.trap_count = Change { old, new };
    let addresses: Vec<u64> = traps.iter().map(|trap| trap.address).collect();
    for (kernel, may_trap) in report
        .kernels
        .iter_mut()
        .zip(can_run_any(program, &addresses))
    {
        kernel.may_trap = may_trap;
    }
}

/// Gives the listed traps their addresses in the result.
pub fn follow_traps(layout: &Layout, report: &mut ObjectReport) {
    for trap in &mut report.traps {
        if let Some(old) = trap.site.code_address.map(Old) {
            trap.new_address = layout.display_address(old, layout.map().landing(old));
        }
    }
}

/// Corrects the report of a copy of `program`, whose traps at `sites` it took for part of the input.
pub fn describe_new_traps(
    program: &Program,
    rules: &RuleSet,
    sites: &[Unpatchable],
    report: &mut ObjectReport,
) {
    let site_at = |address| {
        let found = sites.binary_search_by_key(&address, |site: &Unpatchable| site.address);
        found.ok().map(|position| sites[position])
    };
    let (traps, causes): (Vec<_>, Vec<_>) = report
        .traps
        .iter_mut()
        .filter_map(|trap| site_at(trap.site.code_address?).map(|site| (trap, site)))
        .unzip();
    for (trap, site) in traps.into_iter().zip(list_traps(program, rules, &causes)) {
        trap.site = site;
    }
    report.trap_count.old = report.trap_count.old.saturating_sub(sites.len() as u64);
    report.placement.get_or_insert(Placement::InPlace);
    for (kernel, input) in report.kernels.iter_mut().zip(&program.object.kernels) {
        let own_code = &program.function_at(input.entry).range;
        if !within(sites, own_code, |site| site.address).is_empty() {
            kernel.status = Status::Rewritten;
        }
    }
}

fn list_traps(program: &Program, rules: &RuleSet, traps: &[Unpatchable]) -> Vec<Refusal> {
    let sites: Vec<_> = traps.iter().map(|&trap| (trap, true)).collect();
    let mut listed = list(program, rules, &sites);
    add_source_lines(program.object, &mut listed);
    listed
}

/// Describes up to [`LISTED`] sites, by address. The first of each function comes before any second,
/// so that one kernel with thousands does not hide the others.
fn list(program: &Program, rules: &RuleSet, sites: &[(Unpatchable, bool)]) -> Vec<Refusal> {
    let function = |index: usize| program.function_at(sites[index].0.address).range.start;
    let firsts = (0..sites.len()).filter(|&at| at == 0 || function(at - 1) != function(at));
    let mut chosen = BTreeSet::new();
    for index in firsts.chain(0..sites.len()) {
        if chosen.len() == LISTED {
            break;
        }
        chosen.insert(index);
    }
    let refusals = chosen.into_iter().map(|index| {
        let (site, can_trap) = sites[index];
        Refusal {
            next_step: Some(next_step(program, site, rules)),
            can_trap,
            ..site.refusal(program)
        }
    });
    refusals.collect()
}

/// For each kernel, whether it holds one of `addresses` or may call a function that does.
fn can_run_any(program: &Program, addresses: &[u64]) -> Vec<bool> {
    // Register needs spread from callees to kernels in just this way.
    let token = Needs::for_sgprs(1);
    let needs = program.charge(addresses.iter().map(|&at| (program.unit_at(at), token)));
    needs.into_iter().map(|needs| needs == token).collect()
}

fn add_source_lines(object: &Object, refusals: &mut [Refusal]) {
    let addresses: Vec<u64> = refusals.iter().filter_map(|r| r.code_address).collect();
    let placed = refusals.iter_mut().filter(|r| r.code_address.is_some());
    for (refusal, line) in placed.zip(source_lines::find(object, &addresses)) {
        if let Some(line) = &line {
            refusal.message = format!("{line}: {}", refusal.message);
        }
        refusal.source = line;
    }
}
