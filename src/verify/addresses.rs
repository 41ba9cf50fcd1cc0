//! Checks each address that is computed from the PC.
//!
//! Such an address changes by as much as its `s_get_pc_i64` moved, plus as much as its constants
//! grew. In a linked object it may change only if nothing but jumps and prefetches use it.

use rayon::prelude::*;

use super::moves::Origin;
use super::uses::UseSearch;
use super::{Check, Versions, ensure};
use crate::isa::op;
use crate::layout::{New, Old, SpanKind};
use crate::program::{Addition, Fate, Reference, Registers, Trace, constant_of, relative_pointers};

/// What became of the addresses that one function computes.
#[derive(Default)]
struct TraceResults {
    /// The addresses that the program may hold.
    kept: Vec<Old>,
    /// The targets of jumps and calls whose addresses did not change.
    unchanged: Vec<Old>,
    /// The calls whose targets moved with the code, each with its old target.
    followed: Vec<(New, Old)>,
}

/// Addresses in the old code, sorted.
pub struct OldAddresses {
    /// The kept addresses: the program holds them, and so may give them to other objects.
    pub kept: Vec<Old>,
    /// The kept addresses, and all others at which control still arrives.
    pub entered: Vec<Old>,
}

/// `kept` holds the addresses that relocations and symbols give the program.
pub fn check(versions: &Versions, mut kept: Vec<Old>) -> Check<OldAddresses> {
    let (new, traces) = (versions.new, &versions.new.addresses.traces);
    let mut groups = Vec::new();
    let mut start = 0;
    while let Some(first) = traces.get(start) {
        let end = new.function_at(first.get_pc).range.end;
        let count = traces[start..].partition_point(|trace| trace.get_pc < end);
        groups.push(start..start + count);
        start += count;
    }
    groups.retain(|group| {
        versions
            .moves
            .origin(New(traces[group.start].get_pc))
            .is_some()
    });
    let by_function = groups.into_par_iter().map(|positions| {
        let mut search = UseSearch::new(new, traces[positions.start].get_pc);
        let mut results = TraceResults::default();
        for position in positions {
            let checked = check_trace(versions, position, &mut search, &mut results);
            versions.at(New(traces[position].get_pc), checked)?;
        }
        Ok(results)
    });
    let by_function: Vec<Check<TraceResults>> = by_function.collect();
    let (mut followed, mut entered) = (Vec::new(), Vec::new());
    for results in by_function {
        let mut results = results?;
        kept.append(&mut results.kept);
        entered.append(&mut results.unchanged);
        followed.append(&mut results.followed);
    }
    if versions.moves.moves_code {
        kept.extend(relative_table_targets(versions));
    }
    entered.extend(&kept);
    for values in [&mut kept, &mut entered] {
        values.retain(|&value| versions.moves.holding(value).is_some());
        values.sort();
        values.dedup();
    }
    for (site, target) in followed {
        if kept.binary_search(&target).is_ok() {
            let flaw = "the address that it calls differs from the other pointers to it";
            return versions.at(site, Err(flaw.to_owned()));
        }
    }
    Ok(OldAddresses { kept, entered })
}

/// The named functions that the input's relative tables lead to.
fn relative_table_targets(versions: &Versions) -> impl Iterator<Item = Old> {
    let is_function = |address| {
        let body = versions.moves.landing(Old(address));
        let body = body.filter(|body| versions.new.text.is_start(body.0));
        body.is_some_and(|body| versions.new.functions.is_named(body.0))
            && !versions.old.is_kernel_entry(address)
    };
    let found = relative_pointers(versions.old, is_function, |address, _| is_function(address));
    found.likely.into_iter().map(Old)
}

/// By how much the constant of an addition grew.
fn growth(versions: &Versions, addition: Addition) -> Option<u64> {
    let constants = |at| {
        let (_, old) = versions.moves.original(New(at))?;
        Some([old, versions.new.text.fetch(at)?].map(|add| constant_of(&add)))
    };
    let [old, new] = match addition {
        Addition::Wide(at) => constants(at)?,
        Addition::Halves(low, high) => {
            let (low, high) = (constants(low)?, constants(high)?);
            [0, 1].map(|side| high[side] << 32 | u64::from(low[side] as u32))
        }
    };
    Some(new.wrapping_sub(old))
}

fn check_trace(
    versions: &Versions,
    position: usize,
    search: &mut UseSearch,
    results: &mut TraceResults,
) -> Check {
    let trace = &versions.new.addresses.traces[position];
    let get_pc = New(trace.get_pc);
    let (site, inserted) = match versions.moves.origin(get_pc) {
        Some((_, Origin::Copy(site))) => (site, 0),
        Some((_, Origin::Span(span))) if span.kind == SpanKind::Correction => {
            let add = versions.new.text.fetch(trace.pc());
            (span.old, add.map_or(0, |add| constant_of(&add)))
        }
        // An `s_get_pc_i64` inside a patch is checked with the jump that the patch stands for.
        _ => return Ok(()),
    };
    let moved = get_pc - site.unmoved();
    let added = |reference: &Reference| {
        let grown = reference
            .addition
            .and_then(|addition| growth(versions, addition));
        inserted.wrapping_add(grown.unwrap_or(0))
    };
    if versions.old.is_relocatable() {
        let mut references = trace.references.iter();
        return references.try_for_each(|r| check_target(versions, r, moved, added(r)).map(drop));
    }
    let reference = trace.references.first();
    let added = reference.map_or(inserted, added);
    if let Some(addition) = reference
        .and_then(|r| r.addition)
        .filter(|_| added != inserted)
    {
        ensure!(
            is_only_use(versions, trace, addition),
            "its value is used without the constant that was corrected"
        );
    }
    if moved.wrapping_add(added) == 0 {
        let is_in_new_section = |address| {
            let section = versions.new.object.section_at(address);
            section.is_some_and(|index| index >= versions.old.sections.len())
        };
        let jump = reference.filter(|r| r.fate == Fate::Jump && !is_in_new_section(r.target));
        if let Some(jump) = jump {
            return check_target(versions, jump, moved, added).map(drop);
        }
        let values = versions.new.addresses.values_of(position).map(Old);
        match reference.map(|reference| reference.fate) {
            Some(Fate::Kept) => results.kept.extend(values),
            Some(Fate::Jump) => results.unchanged.extend(values),
            Some(Fate::Hint) | None => {}
        }
        return Ok(());
    }
    let uses = search.uses(trace.get_pc)?;
    let fate = reference.map_or(Fate::Hint, |reference| reference.fate);
    ensure!(
        fate != Fate::Kept && (fate == Fate::Jump || !uses.is_jumped_to),
        "the address that it forms changed, and is not only the target of one jump"
    );
    if let Some(reference) = reference {
        let target = check_target(versions, reference, moved, added)?;
        results
            .followed
            .extend(uses.is_called.then_some((get_pc, target)));
    }
    Ok(())
}

/// Checks an address that moved with the code, and returns its old value.
fn check_target(versions: &Versions, reference: &Reference, moved: u64, added: u64) -> Check<Old> {
    let new = New(reference.target);
    let old = Old((new - moved - added).0);
    let is_right = match reference.fate {
        Fate::Jump => versions.moves.landing(old) == Some(new),
        Fate::Hint if added == 0 && versions.old.section_at(old.0).is_none() => true,
        Fate::Hint | Fate::Kept => versions.moves.pointees(old).contains(&new),
    };
    ensure!(
        is_right,
        "the address that it forms has another target than before"
    );
    Ok(old)
}

/// Whether an addition is the only use of a PC value: it is the first to read it, it overwrites it,
/// and no label lies between.
fn is_only_use(versions: &Versions, trace: &Trace, addition: Addition) -> bool {
    let code = versions.new.text.of(trace.get_pc);
    let Some(get_pc) = code.fetch(trace.get_pc) else {
        return false;
    };
    let pc = Registers::of(&get_pc, None, |operand| operand.writes);
    let (Addition::Wide(first) | Addition::Halves(first, _)) = addition;
    let mut way = code
        .following(trace.pc())
        .take_while(|&(at, _)| at <= addition.last());
    way.all(|(at, instruction)| {
        let touches = |pick| Registers::of(&instruction, None, pick).meets(&pc);
        let is_prefetch = matches!(instruction.op(), op::S_PREFETCH_INST | op::S_PREFETCH_DATA);
        !code.labels.has(at)
            && match at == first || at == addition.last() {
                true => touches(|operand| operand.writes),
                false => is_prefetch || !touches(|_| true),
            }
    })
}
