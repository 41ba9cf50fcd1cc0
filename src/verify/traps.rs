//! Checks the traps that stand for sites which cannot be patched.
//!
//! Traps are written into a copy of the input, which is then rewritten and verified like any other
//! input. This check covers the first step. The copy may differ from the input only by whole traps,
//! each on an instruction that a rule looks at, and the report must list every one.

use std::ops::Range;

use super::{Check, common_prefix, ensure};
use crate::elf::Object;
use crate::error::{Error, Result};
use crate::isa::{self, field, op};
use crate::program::Program;
use crate::request::Request;
use crate::rules::RuleSet;

/// The trap id of `__builtin_trap`. On others the runtime may let the wave go on.
const ABORT: u32 = 2;

/// `listed` has the addresses of the new traps, in order.
pub fn verify_traps(
    input: &Object,
    trapped: &[u8],
    listed: &[u64],
    rules: &RuleSet,
    request: &Request,
) -> Result<()> {
    check(input, trapped, listed, rules, request).map_err(Error::Verification)
}

fn check(
    input: &Object,
    trapped: &[u8],
    listed: &[u64],
    rules: &RuleSet,
    request: &Request,
) -> Check {
    ensure!(
        request.trap_unpatchable || listed.is_empty(),
        "the request does not allow traps"
    );
    ensure!(
        trapped.len() == input.bytes.len(),
        "traps changed the size of the file"
    );
    let program = Program::new(input, rules.site_filter());
    let relocations = input.relocations();
    let loaded = relocations.filter(|(table, _)| {
        table
            .applies_to
            .is_none_or(|section| input.sections[section].is_code())
    });
    let mut relocated: Vec<u64> = loaded
        .map(|(table, entry)| input.place_of(table, entry))
        .collect();
    relocated.sort_unstable();

    let mut restored = trapped.to_vec();
    for &address in listed {
        ensure!(
            program.text.is_start(address),
            "{address:#x}: a trap is not at the start of an instruction"
        );
        let site = check_site(&program, rules, &relocated, address)
            .and_then(|site| check_words(&trapped[site.clone()]).map(|()| site))
            .map_err(|flaw| format!("{}: {flaw}", program.describe(address)))?;
        restored[site.clone()].copy_from_slice(&input.bytes[site]);
    }
    let same = common_prefix(input.bytes, &restored);
    ensure!(
        same == restored.len(),
        "the byte at file offset {same:#x} changed, and no listed trap covers it"
    );
    Ok(())
}

/// Returns the bytes of the file that a trap at `address` must cover.
fn check_site(
    program: &Program,
    rules: &RuleSet,
    relocated: &[u64],
    address: u64,
) -> Check<Range<usize>> {
    let original = program.text.fetch(address);
    let is_trigger = original.map_or(rules.is_b0_to_a0(), |known| rules.triggered_by(&known) != 0);
    ensure!(is_trigger, "a trap stands where no rule applies");
    let size = original.map_or(4, |known| known.size());
    let next_relocation = relocated.get(relocated.partition_point(|&place| place < address));
    ensure!(
        next_relocation.is_none_or(|&place| place >= address + size as u64),
        "a relocation would overwrite its trap"
    );
    let doubtful = &program.doubtful;
    let next_doubtful = doubtful.get(doubtful.partition_point(|range| range.end <= address));
    ensure!(
        next_doubtful.is_none_or(|range| range.start > address),
        "a trap overwrites what may be data"
    );
    let section = &program.object.sections[program.text.of(address).section];
    let start = (section.header.sh_offset + (address - section.address)) as usize;
    Ok(start..start + size)
}

fn check_words(bytes: &[u8]) -> Check {
    let aborts = |word| {
        isa::decode(word)
            .is_some_and(|i| i.op() == op::S_TRAP && i.get(field::SIMM16) % 16 == ABORT)
    };
    ensure!(
        bytes.chunks(4).all(aborts),
        "its trap does not abort in every word"
    );
    Ok(())
}
