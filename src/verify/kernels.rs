//! Checks each kernel's descriptor, entry, prologue or stub, and register allocation.

use std::ops::Range;

use foldhash::HashMap;

use super::moves::Side;
use super::{Check, Requirements, Versions, ensure};
use crate::elf::{Descriptor, Kernel};
use crate::error::printable;
use crate::layout::{New, Old};
use crate::program::SGPRS;
use crate::rules::entry::{self, FORM_B, FORM_D, KernelEntry};

/// The four instructions of a stub's jump.
const JUMP_SIZE: u64 = 24;

/// Each old kernel with its position, and the new one with the same descriptor.
fn counterparts<'a>(versions: &Versions<'a>) -> Check<Vec<(&'a Kernel<'a>, &'a Kernel<'a>)>> {
    let (old, new) = (&versions.old.kernels, &versions.new.object.kernels);
    ensure!(old.len() == new.len(), "the number of kernels changed");
    let by_address: HashMap<u64, _> = new.iter().map(|kernel| (kernel.address, kernel)).collect();
    let pairs = old.iter().map(|before| {
        // Data never moves, but the synthetic addresses of a relocatable object do.
        let address = match versions.old.is_relocatable() {
            true => {
                (versions
                    .moves
                    .place_in(before.section, Old(before.address), Side::Start))
                .0
            }
            false => before.address,
        };
        let after = by_address.get(&address);
        after
            .map(|after| (before, *after))
            .ok_or_else(|| format!("the descriptor of {} moved", printable(before.name)))
    });
    pairs.collect()
}

/// Returns the addresses of the new stubs' instructions.
pub fn check(versions: &Versions, required: Requirements) -> Check<Vec<Range<New>>> {
    let new = versions.new.object;
    let entries = entry::survey(new);
    let mut stubs = Vec::new();
    for (before, after) in counterparts(versions)? {
        let entry = &entries[entries.partition_point(|entry| entry.address < after.entry)];
        let stub = check_kernel(versions, before, after, entry, required)
            .map_err(|flaw| format!("kernel {}: {flaw}", printable(before.name)))?;
        stubs.extend(stub);
    }
    Ok(stubs)
}

fn starts_with(bytes: &[u8], form: &[u32]) -> bool {
    let words = bytes
        .as_chunks()
        .0
        .iter()
        .map(|word| u32::from_le_bytes(*word));
    words.take(form.len()).eq(form.iter().copied())
}

fn check_kernel(
    versions: &Versions,
    before: &Kernel,
    after: &Kernel,
    entry: &KernelEntry,
    required: Requirements,
) -> Check<Option<Range<New>>> {
    let (old, new) = (versions.old, versions.new.object);
    let [start, landing] =
        [Side::Start, Side::Landing].map(|s| versions.moves.place(Old(before.entry), s).0);
    let is_stub = after.entry != start;
    let code = versions.new.text.of(after.entry);
    let bytes = code.bytes(after.entry..code.addresses.end);
    let form = [FORM_B, FORM_D]
        .into_iter()
        .find(|form| starts_with(bytes, form));
    let form_end = after.entry + 4 * form.map_or(0, <[u32]>::len) as u64;
    if is_stub {
        let jump = entry::stub_jump(new, form_end).filter(|_| form.is_some());
        let free = after.descriptor.initial_sgprs()..u32::from(SGPRS) - 1;
        ensure!(
            jump.is_some_and(|(to, pair)| to == landing
                && pair % 2 == 0
                && free.contains(&pair.into())),
            "its entry is neither its code nor a stub that jumps there through a free SGPR pair"
        );
    } else {
        // The `v_nop` that ends form B may be the first of the kernel's own instructions.
        let shares_v_nop = form == Some(FORM_B) && form_end == landing + 4;
        ensure!(
            start == landing || form_end == landing || shares_v_nop,
            "what was put in front of it is no prologue"
        );
    }
    let is_redirected = is_stub || start != landing;
    let was = versions.moves.holding(Old(before.entry));
    let had_form_b =
        was.is_some_and(|was| starts_with(was.bytes(Old(before.entry)..was.old.end), FORM_B));
    ensure!(
        form != Some(FORM_B)
            || (had_form_b && !is_redirected)
            || after.descriptor.starts_with_pointer(),
        "its prologue reads s[0:1], which holds no pointer"
    );
    ensure!(
        !required.prologues || (entry.missing.is_none() && entry.repair.is_none()),
        "it has no prologue, or one that faults"
    );
    let is_aligned = |address: u64| address.is_multiple_of(Descriptor::ENTRY_ALIGNMENT);
    ensure!(
        is_aligned(after.entry) || (!is_aligned(before.entry) && !is_redirected),
        "its entry is not a multiple of 256"
    );
    let has_new_layout = versions.moves.moves_code || new.sections.len() > old.sections.len();
    ensure!(
        new.is_relocatable()
            || !has_new_layout
            || after.entry + after.descriptor.prefetch_bytes() <= new.image_end(),
        "its instruction prefetch ends outside the image"
    );

    let mut expected = before.descriptor;
    expected.set_entry_offset(after.descriptor.entry_offset());
    expected.reserve_vgprs(after.descriptor.vgprs());
    if is_stub {
        expected.limit_prefetch(after.descriptor.prefetch_bytes());
    }
    if before.descriptor.initial_sgprs() == 0 && after.descriptor.initial_sgprs() > 0 {
        expected.enable_dispatch_pointer();
    }
    ensure!(
        expected == after.descriptor,
        "a fixed field of its descriptor changed"
    );
    ensure!(
        after.descriptor.vgprs() <= before.vgpr_limit(),
        "it has too many VGPRs to leave room for a workgroup"
    );
    Ok(is_stub.then_some(New(after.entry)..New(form_end + JUMP_SIZE)))
}
