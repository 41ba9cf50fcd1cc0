//! Which addresses keep their alignment when code is laid out again, and how far prefetches reach.

use std::collections::BTreeMap;
use std::ops::Range;

use super::piece::{Body, Piece};
use super::{AddressMap, Job, New, Old, corrections};
use crate::elf::{Descriptor, Object};
use crate::program::{FETCH_AHEAD, PREFETCH_OVERSHOOT_LIMIT, PREFETCH_REACH, S_NOP_0, is_fill};

/// How much of the image that followed the code is kept for a prefetch through a register, which a
/// loop may advance.
const LOOP_PREFETCH_TAIL: u64 = 64 << 10;

/// An address that keeps its alignment.
struct Anchor {
    alignment: u64,
    /// Where the fill in front of it starts.
    fill_start: u64,
    /// Code runs into it, and must not run the prologue that is put there.
    is_bypassed: bool,
}

/// The padding in front of kernel entries, and of functions and data that were aligned.
pub fn pieces(job: Job, has_prologues: bool) -> Vec<Piece> {
    let mut previous = 0;
    let pieces = anchors(job, has_prologues)
        .into_iter()
        .filter_map(|(end, anchor)| {
            let code = job.program.text.of(end);
            // Fill beyond what alignment explains is somebody's code, and so is any that has a label.
            let start = (anchor.fill_start)
                .max((end + 4).saturating_sub(anchor.alignment))
                .max(previous);
            let start = (code.labels.within(start..end).last()).map_or(start, |label| label + 4);
            previous = end + 4;
            (anchor.alignment > 4 && end > code.addresses.start).then(|| Piece {
                old: Old(start),
                old_size: (end - start) as u32,
                body: Body::Padding {
                    alignment: anchor.alignment,
                    fill: if start < end {
                        code.word(end - 4)
                    } else {
                        S_NOP_0
                    },
                    is_bypassed: anchor.is_bypassed,
                },
            })
        });
    pieces.collect()
}

fn anchors(job: Job, has_prologues: bool) -> BTreeMap<u64, Anchor> {
    let program = job.program;
    let natural = |address: u64| {
        let section = &program.object.sections[program.text.of(address).section];
        let most = section.header.sh_addralign.max(4);
        most.min(1 << address.trailing_zeros().min(u32::BITS))
    };
    let plain = |alignment, fill_start| Anchor {
        alignment,
        fill_start,
        is_bypassed: false,
    };
    let mut anchors = BTreeMap::new();
    // In a linked object the data stays behind.
    for data in (program.functions.data.iter()).filter(|_| program.object.is_relocatable()) {
        anchors.insert(data.start, plain(natural(data.start), data.start));
    }
    for gap in &program.findings.gaps {
        let alignment = natural(gap.end).min(Descriptor::ENTRY_ALIGNMENT);
        (anchors.entry(gap.end).or_insert(plain(alignment, 0))).fill_start = gap.start;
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
        let anchor = (anchors.entry(entry.address)).or_insert_with(|| plain(0, fill_start()));
        anchor.alignment = Descriptor::ENTRY_ALIGNMENT;
        anchor.is_bypassed = is_fallen_into && has_prologues && entry.missing.is_some();
    }
    anchors
}

/// Where the fetch ahead of the last instruction of a linked object ends.
fn fetch_end(job: Job, map: &AddressMap) -> Option<(Old, New)> {
    let code = job
        .program
        .text
        .sections
        .last()
        .filter(|_| !job.program.object.is_relocatable())?;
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

/// Where fetches and the instructions' prefetches end, and those of the kernels that `starts_in_line`; each
/// with the old address that it comes from.
pub fn prefetch_ends(
    job: Job,
    map: &AddressMap,
    starts_in_line: impl Fn(&super::Entry) -> bool,
) -> Vec<(Old, New)> {
    let (program, object) = (job.program, job.program.object);
    let entries = job.entries.iter().filter(|entry| starts_in_line(entry));
    let dispatched = entries.flat_map(|entry| {
        let kernels = object.kernels[entry.kernels.clone()].iter();
        let start = map.start(Old(entry.address));
        kernels.map(move |kernel| {
            (
                Old(entry.address),
                start + kernel.descriptor.prefetch_bytes(),
            )
        })
    });
    let relative = program.findings.prefetches.iter().filter_map(|&address| {
        let (next, offset) = corrections::prefetch_offset(program, map, Old(address));
        let (old, is_in_section) = program.prefetch_target(address);
        let is_data = is_in_section && program.text.at(old).is_none();
        (!is_data).then(|| (Old(address), next + offset as u64))
    });
    let image_end = object.image_end();
    let through_registers = program.addresses.traces.iter().filter_map(|trace| {
        let (get_pc, counter) = (Old(trace.get_pc), Old(trace.counter()));
        let shifts = (trace.references.iter()).map(|r| corrections::shift(program, map, trace, r));
        let start = map.end(counter) + (Old(trace.prefetch?) - counter);
        let start = start + shifts.max().unwrap_or(0).max(0) as u64;
        let last = &map.sections[padded_section(object, map, get_pc)];
        let tail = match object.is_relocatable() {
            true => 0,
            false => (image_end - last.old.end.0).min(LOOP_PREFETCH_TAIL),
        };
        let starts = [
            start,
            New((last.new.end.0 + tail).saturating_sub(PREFETCH_REACH)),
        ];
        Some(starts.map(|start| (get_pc, start)))
    });
    let starts = relative.chain(through_registers.flatten());
    let near = starts.filter(|&(origin, start)| {
        let last = &map.sections[padded_section(object, map, origin)];
        start <= last.new.end + PREFETCH_OVERSHOOT_LIMIT
    });
    let ends = near.map(|(origin, start)| (origin, start + PREFETCH_REACH));
    ends.chain(dispatched).chain(fetch_end(job, map)).collect()
}

/// The position of the section that is padded for a prefetch from an old address: the last, unless
/// a linker is yet to put them in order.
pub fn padded_section(object: &Object, map: &AddressMap, origin: Old) -> usize {
    match object.is_relocatable() {
        true => (map.sections).partition_point(|section| section.old.end <= origin),
        false => map.sections.len() - 1,
    }
}
