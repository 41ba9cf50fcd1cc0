//! Writes the host file around its new device code.
//!
//! In an object file the section simply grows. In a linked file no address of host code or data may
//! change, so a section that has outgrown its place moves to a new read-only segment behind the
//! highest address. That segment goes in front of the sections that are not loaded, so anything
//! appended to the file stays at its end. Where host code may address the old bytes, they stay too.

use std::collections::BTreeSet;
use std::ops::Range;

use object::elf::{self, FileHeader64, SectionHeader64};
use object::{LittleEndian as LE, bytes_of, bytes_of_slice};

use super::elf::{Elf, HostSection, Segment};
use super::pointers::{self, MovedSection};
use super::references::References;
use super::{Rewritten, segments};
use crate::container::bytes::{PAGE, put};
use crate::error::Result;
use crate::range::overlap;
use crate::splice::Splices;

/// The result, while it is planned.
struct HostLayout<'a> {
    elf: &'a Elf<'a>,
    splices: Splices<'a>,
    header: FileHeader64<LE>,
    sections: Vec<SectionHeader64<LE>>,
    segments: Vec<Segment>,
    /// The sections whose address or content changes, with their new file offsets.
    moved: Vec<(MovedSection<'a>, usize)>,
    /// Where the sections lay whose old bytes are gone.
    vacated: Vec<Range<usize>>,
    /// The bytes that made way for the program headers, and their new file offset.
    evicted: (Range<usize>, usize),
}

/// The result, and what its check must be told.
pub(super) struct Written {
    pub(super) bytes: Vec<u8>,
    /// The sections whose old bytes are still loaded, by index.
    pub(super) kept: BTreeSet<usize>,
    /// Where the input stores each pair of pointers that bounds an image.
    pub(super) bounds: Vec<usize>,
    /// Where the input stores each 64-bit word that was given a new value, in ascending order.
    pub(super) repaired: Vec<usize>,
}

pub(super) fn write(elf: &Elf, rewritten: &[Rewritten]) -> Result<Written> {
    let segments = elf.segments()?;
    let references = References::find(elf, rewritten);
    let mut layout = HostLayout {
        elf,
        splices: Splices::default(),
        header: *elf.header,
        sections: elf.sections.iter().map(|section| *section.header).collect(),
        segments: segments.clone(),
        moved: Vec::new(),
        vacated: Vec::new(),
        evicted: (0..0, 0),
    };
    let leaving = layout.refill(rewritten, &references.doubted)?;
    layout.shift_sections(|_| true);
    if !leaving.is_empty() {
        layout.add_segment(&segments, &leaving)?;
    }

    let mut moved: Vec<_> = layout.moved.iter().map(|(moved, _)| *moved).collect();
    moved.sort_by_key(|moved| moved.section.address);
    let repairs = pointers::repairs(elf, &segments, &moved)?;
    references.check(&moved)?;
    let mut repaired: Vec<_> = repairs.words.iter().map(|word| word.0).collect();
    repaired.sort_unstable();
    Ok(Written {
        repaired,
        bytes: layout.finish(&repairs.words)?,
        kept: references.doubted,
        bounds: repairs.bounds,
    })
}

impl<'a> HostLayout<'a> {
    /// Puts back each row that can stay at its address, and returns the others.
    fn refill(
        &mut self,
        rewritten: &'a [Rewritten],
        kept: &BTreeSet<usize>,
    ) -> Result<Vec<&'a Rewritten<'a>>> {
        let mut leaving = Vec::new();
        for pair @ (section, row) in rewritten {
            let growth = row.size().saturating_sub(section.size);
            if kept.contains(&section.index) {
                leaving.push(pair);
            } else if growth == 0 || self.elf.kind() == elf::ET_REL {
                let room = section.size + growth.next_multiple_of(PAGE);
                let offset = row.splice(&mut self.splices, section.in_file(), room);
                self.moved
                    .push((MovedSection::row(pair, section.address), offset));
            } else {
                let dropped = segments::split_around(self.elf, &mut self.segments, section)?;
                self.splices
                    .push(section.in_file(), &[], section.size - dropped);
                self.vacated.push(section.in_file());
                leaving.push(pair);
            }
        }
        Ok(leaving)
    }

    /// Gives the chosen sections, and the table of all, the file offsets that the splices make.
    fn shift_sections(&mut self, is_chosen: impl Fn(&HostSection) -> bool) {
        let shifted = |offset| self.splices.new_offset(offset) as u64;
        for section in self.elf.sections.iter().filter(|s| is_chosen(s)) {
            self.sections[section.index]
                .sh_offset
                .set(LE, shifted(section.offset));
        }
        self.header
            .e_shoff
            .set(LE, shifted(self.elf.section_table().start));
    }

    /// Adds the segment for the rows that are `leaving`, and for the tables that make way.
    fn add_segment(&mut self, old: &[Segment], leaving: &[&'a Rewritten]) -> Result<()> {
        let table = self.elf.segment_table(self.segments.len() + 1);
        self.evicted.0 = segments::in_the_way(self.elf, &self.segments, &table, &self.vacated)?;
        let old_offsets: Vec<_> = self.segments.iter().map(Segment::in_file).collect();
        // What is loaded shifts now. The offset of .bss is where the new segment is about to go.
        for segment in &mut self.segments {
            segment.offset = self.splices.new_offset(segment.offset);
        }
        self.header
            .e_phoff
            .set(LE, self.splices.new_offset(table.start) as u64);
        let added = self.insert_content(old, leaving);
        self.shift_sections(|section| !section.is_allocated());

        let (evicted, evicted_to) = &self.evicted;
        let follow = |old: Range<usize>| {
            let offset =
                overlap(&old, evicted).then(|| evicted_to + (old.start - evicted.start))?;
            Some((offset, added.address + (offset - added.offset)))
        };
        for section in &self.elf.sections {
            if let Some((offset, address)) = follow(section.in_file()) {
                self.moved
                    .push((MovedSection::table(section, address), offset));
            }
        }
        for (segment, old) in self.segments.iter_mut().zip(old_offsets) {
            if segment.kind == elf::PT_PHDR {
                (segment.file_size, segment.memory_size) = (table.len(), table.len());
            } else if !segment.is_load()
                && let Some(new) = follow(old)
            {
                (segment.offset, segment.address) = new;
            }
        }
        // Loadable segments must be listed in the order of their addresses.
        let last_load = self.segments.iter().rposition(Segment::is_load);
        self.segments
            .insert(last_load.map_or(0, |last| last + 1), added);
        self.header.e_phnum.set(LE, self.segments.len() as u16);
        Ok(())
    }

    /// Inserts the bytes of the new segment behind those of the `old` ones, and describes it.
    fn insert_content(&mut self, old: &[Segment], leaving: &[&'a Rewritten]) -> Segment {
        let loaded = old.iter().filter(|segment| segment.file_size > 0);
        let loaded_end = loaded.fold(0, |end, segment| segment.in_file().end.max(end));
        let pieces = self.elf.sections.iter().map(HostSection::in_file);
        let at = pieces
            .chain([self.elf.section_table()])
            .filter(|piece| !piece.is_empty() && piece.start < loaded_end)
            .fold(loaded_end, |end, piece| piece.end.max(end));
        let first = self.splices.new_offset(at);
        let offset = first.next_multiple_of(PAGE);
        let loads = old.iter().filter(|segment| segment.is_load());
        let address = loads
            .fold(0, |end, s| s.in_memory().end.max(end))
            .next_multiple_of(PAGE);

        // Pads until the next byte lies as `old` did within a page, which keeps any alignment.
        let pad_like = |splices: &mut Splices, old: usize| {
            let padding = old.wrapping_sub(splices.new_offset(at)) % PAGE;
            splices.push(at..at, &[], padding);
        };
        for pair @ (_, row) in leaving {
            pad_like(&mut self.splices, 0);
            let start = row.splice(&mut self.splices, at..at, row.size());
            self.moved
                .push((MovedSection::row(pair, address + (start - offset)), start));
        }
        if !self.evicted.0.is_empty() {
            let tables = &self.elf.bytes[self.evicted.0.clone()];
            pad_like(&mut self.splices, self.evicted.0.start);
            self.evicted.1 = self.splices.push(at..at, tables, tables.len());
        }
        let size = self.splices.new_offset(at) - offset;
        pad_like(&mut self.splices, first);
        Segment {
            kind: elf::PT_LOAD,
            flags: elf::PF_R,
            offset,
            address,
            file_size: size,
            memory_size: size,
            alignment: PAGE,
        }
    }

    /// Writes the file, with each repair: a new 64-bit value for a place in the input.
    fn finish(mut self, repairs: &[(usize, usize)]) -> Result<Vec<u8>> {
        let mut output = self.splices.apply(self.elf.bytes)?;
        let (evicted, evicted_to) = &self.evicted;
        if !evicted.is_empty() {
            output[self.splices.new_offset(evicted.start)..][..evicted.len()].fill(0);
        }
        for &(place, value) in repairs {
            let place = match evicted.contains(&place) {
                true => evicted_to + (place - evicted.start),
                false => self.splices.new_offset(place),
            };
            put(&mut output, place, 8, value);
        }
        for (moved, offset) in &self.moved {
            let header = &mut self.sections[moved.section.index];
            header.sh_offset.set(LE, *offset as u64);
            header.sh_addr.set(LE, moved.address as u64);
            header.sh_size.set(LE, moved.size() as u64);
        }
        let mut store = |at: u64, bytes: &[u8]| {
            output[at as usize..][..bytes.len()].copy_from_slice(bytes);
        };
        store(0, bytes_of(&self.header));
        store(self.header.e_shoff.get(LE), bytes_of_slice(&self.sections));
        if !self.segments.is_empty() {
            let segments: Vec<_> = self.segments.iter().map(Segment::encode).collect();
            store(self.header.e_phoff.get(LE), bytes_of_slice(&segments));
        }
        Ok(output)
    }
}
