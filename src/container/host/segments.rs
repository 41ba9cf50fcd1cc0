//! The program headers of a linked file whose section of device code leaves its place.
//!
//! The table has to grow. Moving it elsewhere would be simple, but GNU strip and older kernels
//! expect it where the linker put it. So it grows in place, and the few small tables behind it,
//! which only headers and dynamic tags refer to, make way.

use std::ops::Range;

use object::elf::{self, SectionType};

use super::elf::{Elf, HostSection, Segment, damaged};
use crate::container::bytes::PAGE;
use crate::error::{Result, printable, refused};
use crate::range::overlap;

/// Room for eight more headers is cleared if it can be. Up to version 0.18, patchelf takes the
/// first section's new place to mean that all are out of the way, and writes over the next one.
/// In a file that is not PIE it has the opposite fault, and fills spare room with `.dynamic`.
const SPARE_ROOM: usize = 8 * 56;

const MOVABLE: [SectionType; 8] = [
    elf::SHT_NOTE,
    elf::SHT_DYNSYM,
    elf::SHT_STRTAB,
    elf::SHT_HASH,
    elf::SHT_GNU_HASH,
    elf::SHT_GNU_VERSYM,
    elf::SHT_GNU_VERDEF,
    elf::SHT_GNU_VERNEED,
];

/// Splits the segment of `leaving` around it, and returns how many of its bytes can leave the file.
///
/// Otherwise the hole would double the size of a library that is mostly device code.
pub(super) fn split_around(
    elf: &Elf,
    segments: &mut Vec<Segment>,
    leaving: &HostSection,
) -> Result<usize> {
    let holds_it = |segment: &Segment| overlap(&segment.in_file(), &leaving.in_file());
    let mut holders = (0..segments.len()).filter(|&index| holds_it(&segments[index]));
    let (Some(index), None) = (holders.next(), holders.next()) else {
        return Err(refused!(
            "{} must move, but several segments hold it",
            printable(leaving.name)
        ));
    };
    let whole = segments[index];
    let alignments = segments.iter().filter(|s| s.is_load()).map(|s| s.alignment);
    let unit = alignments.fold(PAGE, usize::max);
    if !unit.is_power_of_two() {
        return Err(damaged("a segment's alignment is no power of two"));
    }

    let table = elf.segment_table(elf.header.e_phnum.get(object::LittleEndian).into());
    let table = whole
        .in_file()
        .contains(&table.start)
        .then(|| whole.address..whole.address + (table.end - whole.offset));
    let neighbours = elf
        .sections
        .iter()
        .filter(|section| section.is_allocated() && section.index != leaving.index)
        .map(HostSection::in_memory)
        .chain(table.clone())
        .filter(|range| overlap(range, &whole.in_memory()));
    let (mut front_end, mut back_start) = (None, None::<usize>);
    for range in neighbours {
        if range.end <= leaving.address {
            front_end = front_end.max(Some(range.end));
        } else if range.start >= leaving.in_memory().end {
            back_start = Some(back_start.map_or(range.start, |start| start.min(range.start)));
        }
    }

    // LLD puts `.llvm.offloading` right behind the table and the notes, so it gives the room.
    let wanted = table.map_or(0, |table| table.end + SPARE_ROOM);
    let lent = wanted.saturating_sub(leaving.address).min(leaving.size);
    if lent > 0 {
        front_end = Some(leaving.address + lent);
    }
    let dropped = (leaving.size - lent) / unit * unit;
    if dropped == 0 && front_end.is_some() && back_start.is_some() {
        return Ok(0);
    }
    let front = front_end.map(|end| Segment {
        file_size: end - whole.address,
        memory_size: end - whole.address,
        ..whole
    });
    let back = back_start.map(|start| Segment {
        offset: whole.offset + (start - whole.address),
        address: start,
        file_size: whole.file_size.saturating_sub(start - whole.address),
        memory_size: whole.in_memory().end - start,
        ..whole
    });
    segments.splice(index..=index, front.into_iter().chain(back));
    Ok(dropped)
}

/// The file range, of whole sections and segments, that must make way for the headers in `table`.
/// The `vacated` sections have left their places already.
pub(super) fn in_the_way(
    elf: &Elf,
    segments: &[Segment],
    table: &Range<usize>,
    vacated: &[Range<usize>],
) -> Result<Range<usize>> {
    let no_room = |why: &str| refused!("there is no room for another program header: {why}");
    let holds_table = |s: &&Segment| s.is_load() && s.in_file().contains(&table.start);
    let holder = segments.iter().find(holds_table);
    let holder = holder
        .filter(|holder| holder.in_file().end >= table.end)
        .ok_or_else(|| no_room("the table does not lie well inside a segment"))?;

    if overlap(table, &elf.section_table()) {
        return Err(no_room("the section headers are in the way"));
    }
    let spare = if elf.kind() == elf::ET_DYN {
        SPARE_ROOM
    } else {
        0
    };

    // A note segment can span several sections, and must stay in one piece.
    let described = segments
        .iter()
        .filter(|s| !s.is_load() && s.kind != elf::PT_PHDR);
    let mut pieces: Vec<_> = elf
        .sections
        .iter()
        .map(HostSection::in_file)
        .chain(described.map(Segment::in_file))
        .filter(|piece| !piece.is_empty() && piece.end > table.start)
        .collect();
    pieces.sort_unstable_by_key(|piece| piece.start);
    let mut groups: Vec<Range<usize>> = Vec::new();
    for piece in pieces {
        match groups.last_mut() {
            Some(group) if piece.start < group.end => group.end = group.end.max(piece.end),
            _ if piece.start >= table.end + spare => break,
            _ => groups.push(piece),
        }
    }

    let mut block: Option<Range<usize>> = None;
    for group in groups {
        let mut sections = elf
            .sections
            .iter()
            .filter(|s| overlap(&s.in_file(), &group));
        let obstacle = match sections.find(|section| !is_movable(section)) {
            Some(section) => Some(printable(section.name)),
            None => (group.start < table.start || group.end > holder.in_file().end)
                .then(|| "a segment".to_owned()),
        };
        match obstacle {
            None => block = Some(block.map_or(group.start, |block| block.start)..group.end),
            Some(_) if group.start >= table.end => break,
            Some(_) if group.end >= table.end && vacated.contains(&group) => break,
            Some(name) => return Err(no_room(&format!("{name} is in the way"))),
        }
    }
    Ok(block.unwrap_or_default())
}

pub(super) fn is_movable(section: &HostSection) -> bool {
    let is_interpreter = section.name == b".interp" && !section.is_code();
    section.is_allocated() && (MOVABLE.contains(&section.kind()) || is_interpreter)
}
