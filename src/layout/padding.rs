//! Which addresses keep their alignment when code is laid out again, and how far prefetches reach.

use std::collections::BTreeMap;
use std::ops::Range;

use super::piece::{Piece, PieceKind};
use super::{AddressMap, LayoutInput, New, Old, corrections};
use crate::elf::{Descriptor, Object};
use crate::program::{
    FETCH_AHEAD, PREFETCH_OVERSHOOT_LIMIT, PREFETCH_REACH, Program, S_NOP_0, is_fill,
};

/// A loop may advance a prefetch through a register. So up to this much of what followed the code
/// stays mapped behind it.
const LOOP_PREFETCH_TAIL: u64 = 64 << 10;

/// An address that keeps its alignment.
struct AlignedAddress {
    alignment: u64,
    /// Where the fill in front of it starts.
    fill_start: u64,
    /// Whether code runs into it, and must skip the prologue that is put there.
    is_bypassed: bool,
}

/// The padding in front of kernel entries, and of functions and data that were aligned.
pub fn pieces(input: LayoutInput, has_prologues: bool) -> Vec<Piece> {
    let mut previous = 0;
    let pieces = aligned_addresses(input, has_prologues)
        .into_iter()
        .filter_map(|(end, aligned)| {
            let code = input.program.text.of(end);
            // Only as much fill as the alignment explains is padding, and none that has a label.
            // The rest is code.
            let start = aligned
                .fill_start
                .max((end + 4).saturating_sub(aligned.alignment))
                .max(previous);
            let start = code
                .labels
                .within(start..end)
                .last()
                .map_or(start, |label| label + 4);
            previous = end + 4;
            (aligned.alignment > 4 && end > code.addresses.start).then(|| Piece {
                old: Old(start),
                old_size: (end - start) as u32,
                kind: PieceKind::Padding {
                    alignment: aligned.alignment,
                    fill: if start < end {
                        code.word(end - 4)
                    } else {
                        S_NOP_0
                    },
                    is_bypassed: aligned.is_bypassed,
                },
            })
        });
    pieces.collect()
}

fn aligned_addresses(input: LayoutInput, has_prologues: bool) -> BTreeMap<u64, AlignedAddress> {
    let program = input.program;
    let natural = |address: u64| {
        let section = &program.object.sections[program.text.of(address).section];
        let most = section.header.sh_addralign.max(4);
        most.min(1 << address.trailing_zeros().min(u32::BITS))
    };
    let plain = |alignment, fill_start| AlignedAddress {
        alignment,
        fill_start,
        is_bypassed: false,
    };
    let mut found = BTreeMap::new();
    // In a linked object the data stays behind.
    for data in program
        .functions
        .data
        .iter()
        .filter(|_| program.object.is_relocatable())
    {
        found.insert(data.start, plain(natural(data.start), data.start));
    }
    for gap in &program.scan.gaps {
        let alignment = natural(gap.end).min(Descriptor::ENTRY_ALIGNMENT);
        found
            .entry(gap.end)
            .or_insert(plain(alignment, 0))
            .fill_start = gap.start;
    }
    for entry in input.entries {
        let code = program.text.of(entry.address);
        let is_fallen_into = code.is_fallen_into(entry.address);
        // A fill word that ends a path is no padding, since the path must still end.
        let fill_start = || {
            let earlier =
                std::iter::successors(code.before(entry.address), |&(at, _)| code.before(at));
            let fill = earlier
                .take((Descriptor::ENTRY_ALIGNMENT / 4) as usize)
                .take_while(|(at, word)| {
                    is_fill(word.words()[0]) && (is_fallen_into || !code.is_fallen_into(*at))
                });
            fill.last().map_or(entry.address, |(start, _)| start)
        };
        let aligned = found
            .entry(entry.address)
            .or_insert_with(|| plain(0, fill_start()));
        aligned.alignment = Descriptor::ENTRY_ALIGNMENT;
        aligned.is_bypassed = is_fallen_into && has_prologues && entry.missing.is_some();
    }
    found
}

/// Where the fetch ahead of the last instruction of a linked object ends.
fn fetch_end(input: LayoutInput, map: &AddressMap) -> Option<(Old, New)> {
    let code = input
        .program
        .text
        .sections
        .last()
        .filter(|_| !input.program.object.is_relocatable())?;
    let Range { start, end } = code.addresses;
    let words = (start / 4..end / 4)
        .rev()
        .take((FETCH_AHEAD / 4) as usize)
        .map(|word| 4 * word);
    let fill = words
        .take_while(|&at| code.starts.has(at) && is_fill(code.word(at)))
        .last();
    let last = Old(fill.unwrap_or(end));
    Some((Old(start), map.sections.last()?.end(last) + FETCH_AHEAD))
}

/// The new address at which each instruction fetch or prefetch ends, with the old address that it
/// comes from. Kernels count only if they `starts_in_line`, and not in a stub.
pub fn prefetch_ends(
    input: LayoutInput,
    map: &AddressMap,
    starts_in_line: impl Fn(&super::KernelEntry) -> bool,
) -> Vec<(Old, New)> {
    let (program, object) = (input.program, input.program.object);
    let starts = relative_prefetches(program, map).chain(register_prefetches(program, map));
    let near = starts.filter(|&(origin, start)| {
        let padded = &map.sections[padded_section(object, map, origin)];
        start <= padded.new.end + PREFETCH_OVERSHOOT_LIMIT
    });
    let mut ends: Vec<_> = near
        .map(|(origin, start)| (origin, start + PREFETCH_REACH))
        .collect();
    for entry in input.entries.iter().filter(|entry| starts_in_line(entry)) {
        let (origin, start) = (Old(entry.address), map.start(Old(entry.address)));
        let kernels = object.kernels[entry.kernels.clone()].iter();
        ends.extend(kernels.map(|kernel| (origin, start + kernel.descriptor.prefetch_bytes())));
    }
    ends.extend(fetch_end(input, map));
    ends
}

/// Each `s_prefetch_*_pc_rel` that does not prefetch data, with the new address at which it starts.
fn relative_prefetches(program: &Program, map: &AddressMap) -> impl Iterator<Item = (Old, New)> {
    program.scan.prefetches.iter().filter_map(|&address| {
        let (next, offset) = corrections::prefetch_offset(program, map, Old(address));
        let (target, is_in_section) = program.prefetch_target(address);
        let is_data = is_in_section && program.text.at(target).is_none();
        (!is_data).then(|| (Old(address), next + offset as u64))
    })
}

/// Each `s_get_pc_i64` whose value is prefetched through, twice: with the furthest start that was
/// seen, and with the furthest that a loop is allowed for.
fn register_prefetches(program: &Program, map: &AddressMap) -> impl Iterator<Item = (Old, New)> {
    let (object, image_end) = (program.object, program.object.image_end());
    let starts = program.addresses.traces.iter().filter_map(move |trace| {
        let (get_pc, pc) = (Old(trace.get_pc), Old(trace.pc()));
        let distance = Old(trace.prefetch?) - pc;
        let references = trace.references.iter();
        let shifts = references.map(|reference| corrections::shift(program, map, trace, reference));
        let seen = map.end(pc) + distance + shifts.max().unwrap_or(0).max(0) as u64;
        let padded = &map.sections[padded_section(object, map, get_pc)];
        let tail = match object.is_relocatable() {
            true => 0,
            false => (image_end - padded.old.end.0).min(LOOP_PREFETCH_TAIL),
        };
        let in_loop = New((padded.new.end.0 + tail).saturating_sub(PREFETCH_REACH));
        Some([(get_pc, seen), (get_pc, in_loop)])
    });
    starts.flatten()
}

/// The position of the section that is padded for a prefetch from an old address. That is the last
/// one, except in a relocatable object, whose sections have no order yet.
pub fn padded_section(object: &Object, map: &AddressMap, origin: Old) -> usize {
    match object.is_relocatable() {
        true => map
            .sections
            .partition_point(|section| section.old.end <= origin),
        false => map.sections.len() - 1,
    }
}
