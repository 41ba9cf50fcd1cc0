//! Which addresses keep their alignment when code is laid out again, and how far prefetches reach.

use std::collections::BTreeMap;

use super::piece::{Body, Piece};
use super::{AddressMap, Job, corrections};
use crate::elf::{Descriptor, Object};
use crate::program::{PREFETCH_OVERSHOOT_LIMIT, PREFETCH_REACH, S_NOP_0, is_fill};

/// How much of the image that followed the code is kept for a prefetch through a register, which a
/// loop may advance.
const LOOP_PREFETCH_TAIL: u64 = 64 << 10;

/// The padding in front of kernel entries, and of functions and data that were aligned.
pub fn pieces(job: Job, has_prologues: bool) -> Vec<Piece> {
    let program = job.program;
    let natural = |address: u64| {
        let section = &program.object.sections[program.text.of(address).section];
        let most = section.header.sh_addralign.max(4);
        most.min(1 << address.trailing_zeros().min(u32::BITS))
    };
    // By aligned address: its alignment, where the fill in front starts, and whether to bypass it.
    let mut anchors = BTreeMap::new();
    for data in program.functions.iter().filter(|function| function.is_data) {
        let start = data.range.start;
        anchors.insert(start, (natural(start), start, false));
    }
    for gap in &program.gaps {
        let alignment = natural(gap.end).min(Descriptor::ENTRY_ALIGNMENT);
        anchors.entry(gap.end).or_insert((alignment, 0, false)).1 = gap.start;
    }
    for entry in job.entries {
        let code = program.text.of(entry.address);
        let is_fallen_into = code.is_fallen_into(entry.address);
        // A fill word that ends a path stays, so that the path still ends.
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
        let anchor = (anchors.entry(entry.address)).or_insert_with(|| (0, fill_start(), false));
        anchor.0 = Descriptor::ENTRY_ALIGNMENT;
        anchor.2 = is_fallen_into && has_prologues && entry.missing.is_some();
    }
    let mut previous = 0;
    let pieces = anchors.into_iter().filter_map(|(end, anchor)| {
        let (alignment, start, is_bypassed) = anchor;
        let code = program.text.of(end);
        // Fill beyond what alignment explains is somebody's code, and so is any that has a label.
        let start = start.max((end + 4).saturating_sub(alignment)).max(previous);
        let start = (code.labels.within(start..end).last()).map_or(start, |label| label + 4);
        previous = end + 4;
        let fill = if start < end {
            code.word(end - 4)
        } else {
            S_NOP_0
        };
        (alignment > 4 && end > code.addresses.start).then_some(Piece {
            old: start,
            old_size: (end - start) as u32,
            body: Body::Padding {
                alignment,
                fill,
                is_bypassed,
            },
        })
    });
    pieces.collect()
}

/// Where the instructions' prefetches end, and those of the kernels that `starts_in_line`; each
/// with the old address that it comes from.
pub fn prefetch_ends(
    job: Job,
    map: &AddressMap,
    starts_in_line: impl Fn(&super::Entry) -> bool,
) -> Vec<(u64, u64)> {
    let (program, object) = (job.program, job.program.object);
    let entries = job.entries.iter().filter(|entry| starts_in_line(entry));
    let dispatched = entries.flat_map(|entry| {
        let kernels = object.kernels[entry.kernels.clone()].iter();
        let start = map.start(entry.address);
        kernels.map(move |kernel| (entry.address, start + kernel.descriptor.prefetch_bytes()))
    });
    let relative = program.prefetches.iter().filter_map(|&address| {
        let (next, offset) = corrections::prefetch_offset(program, map, address);
        let (old, is_in_section) = program.prefetch_target(address);
        let is_data = is_in_section && program.text.at(old).is_none();
        (!is_data).then(|| (address, next.wrapping_add_signed(offset)))
    });
    let image_end = object.image_end();
    let through_registers = program.traces.iter().filter_map(|trace| {
        let shifts = (trace.references.iter()).map(|r| corrections::shift(program, map, trace, r));
        let distance = trace.prefetch?.wrapping_sub(trace.counter());
        let start = map.end(trace.counter()).wrapping_add(distance);
        let start = start.wrapping_add_signed(shifts.max().unwrap_or(0).max(0));
        let last = &map.sections[padded_section(object, map, trace.get_pc)];
        let tail = match object.is_relocatable() {
            true => 0,
            false => (image_end - last.old.end).min(LOOP_PREFETCH_TAIL),
        };
        let starts = [start, (last.new.end + tail).saturating_sub(PREFETCH_REACH)];
        Some(starts.map(|start| (trace.get_pc, start)))
    });
    let starts = relative.chain(through_registers.flatten());
    let near = starts.filter(|&(origin, start)| {
        let last = &map.sections[padded_section(object, map, origin)];
        start <= last.new.end + PREFETCH_OVERSHOOT_LIMIT
    });
    let ends = near.map(|(origin, start)| (origin, start + PREFETCH_REACH));
    ends.chain(dispatched).collect()
}

/// The position of the section that is padded for a prefetch from an old address: the last, unless
/// a linker is yet to put them in order.
pub fn padded_section(object: &Object, map: &AddressMap, origin: u64) -> usize {
    match object.is_relocatable() {
        true => (map.sections).partition_point(|section| section.old.end <= origin),
        false => map.sections.len() - 1,
    }
}
