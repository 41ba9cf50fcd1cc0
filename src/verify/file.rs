//! An ELF file as `goblin` reads it. A second parser catches mistakes that our own reader and
//! writer share. The checks of code objects and of host files both use it.
//!
//! Only `goblin`'s table readers are used, because names need not be UTF-8.

use goblin::container::{Container, Ctx, Endian};
use goblin::elf::header::ET_REL;
use goblin::elf::program_header::{PT_LOAD, PT_PHDR};
use goblin::elf::section_header::SHT_NOBITS;
use goblin::elf::{Elf, Header, ProgramHeader, RelocSection, SectionHeader, Symtab};

use super::Check;
use crate::error::printable;

const ENTRY_SIZE: u64 = 24;

pub struct RawElf<'a> {
    pub bytes: &'a [u8],
    pub header: Header,
    pub segments: Vec<ProgramHeader>,
    pub sections: Vec<SectionHeader>,
}

pub fn context() -> Ctx {
    Ctx::new(Container::Big, Endian::Little)
}

fn unreadable(error: goblin::error::Error) -> String {
    format!("it cannot be read: {error}")
}

/// Whether a segment maps these bytes of the file to this address.
pub fn maps(segment: &ProgramHeader, offset: u64, address: u64, size: u64) -> bool {
    let within = offset.checked_sub(segment.p_offset);
    within.is_some_and(|within| within.saturating_add(size) <= segment.p_filesz)
        && within == address.checked_sub(segment.p_vaddr)
}

impl<'a> RawElf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Check<Self> {
        let header = Elf::parse_header(bytes).map_err(unreadable)?;
        // A linker ignores the program headers of an object file.
        let segments = usize::from(header.e_phnum) * usize::from(header.e_type != ET_REL);
        let sections = header.e_shnum.into();
        let segments = ProgramHeader::parse(bytes, header.e_phoff as usize, segments, context());
        let sections = SectionHeader::parse(bytes, header.e_shoff as usize, sections, context());
        Ok(Self {
            bytes,
            header,
            segments: segments.map_err(unreadable)?,
            sections: sections.map_err(unreadable)?,
        })
    }

    pub fn is_relocatable(&self) -> bool {
        self.header.e_type == ET_REL
    }

    pub fn segments_of(&self, kind: u32) -> impl Iterator<Item = &ProgramHeader> {
        self.segments
            .iter()
            .filter(move |segment| segment.p_type == kind)
    }

    pub fn loads(&self) -> impl Iterator<Item = &ProgramHeader> {
        self.segments_of(PT_LOAD)
    }

    /// Whether the loaded segments are in the order of their addresses, and do not overlap.
    pub fn has_loads_in_order(&self) -> bool {
        self.loads()
            .zip(self.loads().skip(1))
            .all(|(a, b)| a.p_vaddr.saturating_add(a.p_memsz) <= b.p_vaddr)
    }

    /// Whether `PT_PHDR`, if there is one, describes the program header table where it is loaded.
    pub fn has_true_phdr(&self) -> bool {
        let offset = self.header.e_phoff;
        let size = (self.segments.len() * ProgramHeader::size(context())) as u64;
        self.segments_of(PT_PHDR).all(|table| {
            (table.p_offset, table.p_filesz) == (offset, size)
                && self
                    .loads()
                    .any(|load| maps(load, offset, table.p_vaddr, size))
        })
    }

    /// A section's bytes; none if it has none or they are not in the file.
    pub fn data(&self, index: usize) -> &'a [u8] {
        let stored = self
            .sections
            .get(index)
            .filter(|section| section.sh_type != SHT_NOBITS);
        let bytes = stored.and_then(|section| {
            let tail = self.bytes.get(section.sh_offset as usize..)?;
            tail.get(..section.sh_size as usize)
        });
        bytes.unwrap_or_default()
    }

    /// The string at an offset in a string table.
    pub fn string(&self, table: usize, offset: usize) -> &'a [u8] {
        let tail = self.data(table).get(offset..).unwrap_or_default();
        std::ffi::CStr::from_bytes_until_nul(tail).map_or(tail, |name| name.to_bytes())
    }

    pub fn name(&self, index: usize) -> String {
        let names = self.header.e_shstrndx.into();
        printable(self.string(names, self.sections[index].sh_name))
    }

    pub fn symbols(&self, index: usize) -> Check<Symtab<'a>> {
        let bytes = self.data(index);
        match bytes.len() / ENTRY_SIZE as usize {
            0 => Ok(Symtab::default()),
            count => Symtab::parse(bytes, 0, count, context()).map_err(unreadable),
        }
    }

    pub fn relocations(&self, index: usize) -> Check<RelocSection<'a>> {
        let bytes = self.data(index);
        RelocSection::parse(bytes, 0, bytes.len(), true, context()).map_err(unreadable)
    }
}
