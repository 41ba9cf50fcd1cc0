//! Turns the sites that cannot be patched into traps.
//!
//! A trap takes exactly the bytes of its site, in a copy of the input, and that copy is then
//! rewritten like any other input. So no rule needs to know of traps, and the code around one is
//! analysed just as a second run will see it.

use super::task::Task;
use super::{refusals, summary};
use crate::analyses::Analyses;
use crate::buffer::Buffer;
use crate::elf::Object;
use crate::error::{Error, Result};
use crate::program::{Program, within};
use crate::report::ObjectReport;
use crate::request::Request;
use crate::unpatchable::{Cause, Unpatchable, trap_words};
use crate::verify::verify_traps;

/// A trap writes no register, so an earlier site can lose the scratch register that it counted on,
/// and need a trap in turn. An object that needs more rounds of traps than this is refused.
const ROUNDS: usize = 4;

/// The rewrite of an object that fails at the first site which cannot be patched.
type Rewrite<'a> = &'a dyn Fn(&Object, &mut ObjectReport) -> Result<Option<Buffer>>;

/// Runs `rewrite`. If that is refused, finds every site that cannot be patched, and either turns
/// them all into traps or lists them in the refusal.
pub fn rewrite_or_trap(
    object: &Object,
    request: &Request,
    rewrite: Rewrite,
    report: &mut ObjectReport,
) -> Result<Option<Buffer>> {
    let rounds = if request.trap_unpatchable { ROUNDS } else { 0 };
    attempt(object, request, rounds, rewrite, report)
}

fn attempt(
    object: &Object,
    request: &Request,
    rounds: usize,
    rewrite: Rewrite,
    report: &mut ObjectReport,
) -> Result<Option<Buffer>> {
    let first = match rewrite(object, report) {
        Err(Error::Refused(first)) if first.code_address.is_some() => *first,
        other => return other,
    };
    let Some(Task { rules, .. }) = Task::new(object, request, None)? else {
        return Err(first.into());
    };
    let program = Program::new(object, rules.site_filter());
    let sites = rules
        .survey(&program)
        .map_or_else(|_| Vec::new(), |survey| survey.unpatchable);
    if sites.is_empty() {
        return Err(refusals::refuse_object(&program, &rules, first, report));
    }
    let judged = sites.iter().copied().zip(can_trap(&program, &sites));
    let refused: Vec<_> = judged.filter(|site| rounds == 0 || !site.1).collect();
    if !refused.is_empty() {
        return Err(refusals::refuse_sites(&program, &rules, &refused, report));
    }

    let addresses: Vec<u64> = sites.iter().map(|site| site.address).collect();
    let copy = with_traps(&program, &addresses)?;
    verify_traps(object, &copy, &addresses, &rules, request)?;
    *report = ObjectReport::default();
    let rewritten = attempt(&Object::parse(&copy)?, request, rounds - 1, rewrite, report)?;
    refusals::describe_new_traps(&program, &rules, &sites, report);
    if request.list_patches {
        summary::add_traps(&program, &addresses, report);
    }
    Ok(rewritten.or(Some(Buffer::Heap(copy))))
}

/// Whether each site can have a trap. Bytes that may be data cannot, since the program would read
/// the trap and go on with a wrong value. Nor can an instruction that a relocation writes to.
fn can_trap(program: &Program, sites: &[Unpatchable]) -> Vec<bool> {
    let relocated = relocated_places(program.object);
    // A pointer into code can be used to read it. One to the start of another function is taken
    // for a function pointer.
    let kept = &program.addresses.kept;
    let points_into_code = kept
        .iter()
        .any(|&at| program.text.at(at).is_some() && !program.functions.is_named(at));
    let may_be_read = |address| {
        points_into_code || !within(kept, &program.function_at(address).range, |&at| at).is_empty()
    };
    let mut analyses = Analyses::new(program);
    let verdicts = sites.iter().map(|&Unpatchable { address, cause }| {
        let is_code = match cause {
            Cause::Rule { .. } => {
                !may_be_read(address) || analyses.at(address).is_reachable(address)
            }
            // That a path reaches it proves little: a table may follow a call that never returns.
            Cause::UnknownWord => !may_be_read(address),
            Cause::MayBeData | Cause::Obstacle { .. } | Cause::Trapped => false,
        };
        let bytes = address..address + 4 * trap_words(program, address).len() as u64;
        is_code && within(&relocated, &bytes, |&place| place).is_empty()
    });
    verdicts.collect()
}

/// The places of all relocations that may apply to code, sorted.
fn relocated_places(object: &Object) -> Vec<u64> {
    let of_code = object.relocations().filter(|(table, _)| {
        table
            .applies_to
            .is_none_or(|section| object.sections[section].is_code())
    });
    let places = of_code.map(|(table, entry)| object.place_of(table, entry));
    let mut places: Vec<u64> = places.collect();
    places.sort_unstable();
    places
}

/// A copy of the program's file with a trap at each address.
fn with_traps(program: &Program, addresses: &[u64]) -> Result<Vec<u8>> {
    let object = program.object;
    let mut copy = crate::guest::zeroed(object.bytes.len())?;
    copy.copy_from_slice(object.bytes);
    for &address in addresses {
        let section = &object.sections[program.text.of(address).section];
        let offset = (section.header.sh_offset + (address - section.address)) as usize;
        let places = copy[offset..].as_chunks_mut().0.iter_mut();
        places
            .zip(trap_words(program, address))
            .for_each(|(to, word)| *to = word.to_le_bytes());
    }
    Ok(copy)
}
