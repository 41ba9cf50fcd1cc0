//! Lays a draft out in the file, and makes the program headers that describe it.
//!
//! Old segments keep their addresses. Appended code gets one new segment and appended data
//! another; the program header table joins the data when it outgrows its place.

use std::ops::Range;

use object::elf;
use object::write::elf::ProgramHeader;

use super::draft::DraftSection;
use super::{Draft, PAGE};
use crate::range::gaps;

pub(super) const FILE_HEADER_SIZE: u64 = 64;
pub(super) const PROGRAM_HEADER_SIZE: u64 = 56;
pub(super) const SECTION_HEADER_SIZE: u64 = 64;

pub(super) struct FileLayout {
    pub segments: Vec<ProgramHeader>,
    pub program_headers: u64,
    pub section_headers: u64,
    /// By section index.
    pub offsets: Vec<u64>,
    /// Input bytes that a segment loads and no section holds, and their new offsets.
    pub loose: Vec<(Range<u64>, u64)>,
    pub size: u64,
}

fn addresses(segment: &ProgramHeader) -> Range<u64> {
    segment.p_vaddr..segment.p_vaddr + segment.p_memsz
}

fn extent<'a>(sections: impl Iterator<Item = &'a DraftSection<'a>>) -> Option<Range<u64>> {
    sections
        .map(|section| section.header.sh_addr..section.end())
        .reduce(|all, one| all.start.min(one.start)..all.end.max(one.end))
}

fn new_load(flags: u32, extent: Range<u64>) -> ProgramHeader {
    ProgramHeader {
        p_type: elf::PT_LOAD,
        p_flags: elf::ProgramFlags(flags),
        p_offset: 0,
        p_vaddr: extent.start,
        p_paddr: extent.start,
        p_filesz: extent.end - extent.start,
        p_memsz: extent.end - extent.start,
        p_align: PAGE,
    }
}

/// Whether a new segment starts where an old one did, and holds at least as much.
fn is_whole(new: &ProgramHeader, old: &ProgramHeader) -> bool {
    new.p_vaddr == old.p_vaddr && new.p_filesz >= old.p_filesz
}

/// The file offset of an address, by the segment that loads it.
fn offset_of(loads: &[ProgramHeader], address: u64) -> Option<u64> {
    let load = &loads[loads
        .partition_point(|load| load.p_vaddr <= address)
        .checked_sub(1)?];
    let within = address - load.p_vaddr;
    (within <= load.p_memsz).then(|| load.p_offset + within.min(load.p_filesz))
}

impl Draft<'_> {
    pub(super) fn lay_out(&self) -> FileLayout {
        let old = &self.object.sections;
        let same_extent = |(new, old): (&DraftSection, &super::Section)| {
            !new.appended && new.header.sh_size == old.header.sh_size
        };
        if self.sections.len() == old.len() && self.sections.iter().zip(old).all(same_extent) {
            return self.old_layout();
        }
        let mut loads = self.kept_loads();
        let kept = loads.len();
        let table_address = self.append_loads(&mut loads);

        let mut size = FILE_HEADER_SIZE;
        for (position, load) in loads.iter_mut().enumerate() {
            // The segment that holds the file header stays in front.
            if position > 0 || load.p_offset != 0 {
                let alignment = load.p_align.max(super::Descriptor::ENTRY_ALIGNMENT);
                load.p_offset = size + load.p_vaddr.wrapping_sub(size) % alignment;
            }
            size = size.max(load.p_offset + load.p_filesz);
        }
        let mut offsets = vec![0; self.sections.len()];
        let mut in_file_order: Vec<usize> = (1..self.sections.len()).collect();
        in_file_order.sort_by_key(|&index| old.get(index).map(|old| old.header.sh_offset));
        for index in in_file_order {
            let header = &self.sections[index].header;
            let allocated = header.sh_flags.0 & elf::SHF_ALLOC.0 != 0;
            let loaded = offset_of(&loads, header.sh_addr).filter(|_| allocated);
            offsets[index] = loaded.unwrap_or_else(|| {
                let offset = size.next_multiple_of(header.sh_addralign.clamp(1, PAGE));
                if header.sh_type != elf::SHT_NOBITS {
                    size = offset + header.sh_size;
                }
                offset
            });
        }
        let section_headers = size.next_multiple_of(8);
        let program_headers = table_address.and_then(|address| offset_of(&loads, address));
        FileLayout {
            segments: self.program_headers(&loads, table_address, &offsets),
            program_headers: program_headers.unwrap_or(0),
            section_headers,
            offsets,
            loose: self.loose_bytes(&loads[..kept]),
            size: section_headers + self.sections.len() as u64 * SECTION_HEADER_SIZE,
        }
    }

    fn old_layout(&self) -> FileLayout {
        let object = self.object;
        let size = object.bytes.len() as u64;
        let stored = object.sections.iter().map(|section| {
            let start = section.header.sh_offset;
            start..start.saturating_add(section.data.len() as u64)
        });
        FileLayout {
            segments: object.segments.clone(),
            program_headers: object.layout.e_phoff,
            section_headers: object.layout.e_shoff,
            offsets: object.sections.iter().map(|s| s.header.sh_offset).collect(),
            loose: gaps(0..size, stored)
                .into_iter()
                .map(|gap| (gap.clone(), gap.start))
                .collect(),
            size,
        }
    }

    /// The old segments, grown with their sections. One whose sections all left is cut down to the
    /// new sections in their place, or dropped if there are none.
    fn kept_loads(&self) -> Vec<ProgramHeader> {
        let mut members = self.object.allocated().peekable();
        let loads = self
            .object
            .loads()
            .enumerate()
            .filter_map(|(position, old)| {
                let mut load = old.clone();
                let (mut stayed, mut left) = (false, false);
                while let Some((index, was)) =
                    members.next_if(|(_, s)| s.address < addresses(old).end)
                {
                    let section = &self.sections[index];
                    left |= section.appended;
                    stayed |= !section.appended;
                    if !section.appended && !was.data.is_empty() {
                        load.p_filesz = load.p_filesz.max(section.end() - load.p_vaddr);
                    }
                }
                let added = self.added_within(old);
                // The first one gives the image its base address.
                if left && !stayed && position > 0 {
                    let Range { start, end } = added?;
                    (load.p_vaddr, load.p_paddr) = (start, start);
                    (load.p_filesz, load.p_memsz) = (end - start, end - start);
                } else if let Some(added) = added {
                    load.p_filesz = load.p_filesz.max(added.end - load.p_vaddr);
                }
                load.p_memsz = load.p_memsz.max(load.p_filesz);
                Some(load)
            });
        loads.collect()
    }

    /// The addresses of the new sections that start in an old segment.
    fn added_within(&self, segment: &ProgramHeader) -> Option<Range<u64>> {
        let added = self.sections[self.object.sections.len()..].iter();
        extent(added.filter(|section| addresses(segment).contains(&section.header.sh_addr)))
    }

    /// The addresses of the appended code, or of the appended data.
    fn appended(&self, code: bool) -> Option<Range<u64>> {
        let sections = self.sections.iter().filter(|section| {
            section.appended && section.is_code() == code && !self.object.is_relocatable()
        });
        extent(sections)
    }

    /// Adds the segments for what is appended, and returns the program header table's address.
    fn append_loads(&self, loads: &mut Vec<ProgramHeader>) -> Option<u64> {
        let object = self.object;
        let old_count = object.loads().count();
        if old_count == 0 {
            return None;
        }
        let data = self.appended(false);
        let table = object.layout.e_phoff;
        let table_end = table + object.segments.len() as u64 * PROGRAM_HEADER_SIZE;
        let holder = object.loads().find(|load| {
            (load.p_offset <= table && table_end <= load.p_offset + load.p_filesz)
                && loads.iter().any(|kept| is_whole(kept, load))
        });
        let code = self.appended(true);
        loads.extend(code.map(|code| new_load(elf::PF_R.0 | elf::PF_X.0, code)));
        let stays = holder.filter(|_| loads.len() + usize::from(data.is_some()) <= old_count);
        if let Some(holder) = stays {
            loads.extend(data.map(|data| new_load(elf::PF_R.0, data)));
            return Some(holder.p_vaddr + table - holder.p_offset);
        }
        let data = data.unwrap_or(self.next_page()..self.next_page());
        let count = object.segments.len() - old_count + loads.len() + 1;
        let address = data.end.next_multiple_of(8);
        let end = address + count as u64 * PROGRAM_HEADER_SIZE;
        loads.push(new_load(elf::PF_R.0, data.start..end));
        Some(address)
    }

    /// The old table with `loads` for its `PT_LOAD`s, and the others following what they describe.
    fn program_headers(
        &self,
        loads: &[ProgramHeader],
        table_address: Option<u64>,
        offsets: &[u64],
    ) -> Vec<ProgramHeader> {
        let old = &self.object.segments;
        let is_load = |segment: &ProgramHeader| segment.p_type == elf::PT_LOAD;
        let mut segments: Vec<_> = old.iter().filter(|s| !is_load(s)).cloned().collect();
        let table_size = (segments.len() + loads.len()) as u64 * PROGRAM_HEADER_SIZE;
        for segment in &mut segments {
            if let (elf::PT_PHDR, Some(address)) = (segment.p_type, table_address) {
                (segment.p_vaddr, segment.p_paddr) = (address, address);
                (segment.p_filesz, segment.p_memsz) = (table_size, table_size);
            } else if self.follow_sections(segment, offsets) {
                continue;
            }
            if segment.p_memsz > 0 || segment.p_type == elf::PT_DYNAMIC {
                segment.p_offset = offset_of(loads, segment.p_vaddr).unwrap_or(segment.p_offset);
            }
        }
        let position = old.iter().position(is_load).unwrap_or(0);
        segments.splice(position..position, loads.iter().cloned());
        segments
    }

    /// Makes a segment that covers whole notes or unwind tables cover them still.
    fn follow_sections(&self, segment: &mut ProgramHeader, offsets: &[u64]) -> bool {
        if !matches!(segment.p_type, elf::PT_NOTE | elf::PT_GNU_EH_FRAME) {
            return false;
        }
        let stored = segment.p_offset..segment.p_offset + segment.p_filesz;
        let members = self
            .object
            .sections
            .iter()
            .enumerate()
            .filter(|(_, old)| !old.data.is_empty() && stored.contains(&old.header.sh_offset))
            .map(|(index, _)| (offsets[index], index));
        let (Some((start, first)), Some((last_start, last))) =
            (members.clone().min(), members.max())
        else {
            return false;
        };
        segment.p_offset = start;
        segment.p_filesz = last_start + self.sections[last].header.sh_size - start;
        if segment.p_memsz > 0 {
            segment.p_memsz = segment.p_filesz;
            (segment.p_vaddr, segment.p_paddr) = (self.address(first), self.address(first));
        }
        true
    }

    fn loose_bytes(&self, loads: &[ProgramHeader]) -> Vec<(Range<u64>, u64)> {
        let object = self.object;
        let table = object.layout.e_phoff;
        let table = table..table + object.segments.len() as u64 * PROGRAM_HEADER_SIZE;
        let mut loose = Vec::new();
        for old in object.loads() {
            let Some(load) = loads.iter().find(|load| is_whole(load, old)) else {
                continue;
            };
            let members = object
                .allocated()
                .filter(|(_, section)| addresses(old).contains(&section.address))
                .map(|(index, section)| {
                    let new = &self.sections[index];
                    let size = if new.appended { 0 } else { new.header.sh_size };
                    let start = old.p_offset + section.address - old.p_vaddr;
                    start..start + size.max(section.header.sh_size)
                });
            let stored = old.p_offset..old.p_offset + old.p_filesz;
            let gaps = gaps(stored, members.chain([table.clone()])).into_iter();
            loose.extend(gaps.map(|gap| (gap.clone(), gap.start - old.p_offset + load.p_offset)));
        }
        loose
    }
}
