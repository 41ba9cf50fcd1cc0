//! The headers of a 64-bit little-endian host file, checked once so that sums cannot overflow.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable};

use crate::container::bytes::any_overlap;
use crate::error::{Error, Result, invalid};

/// Linkers write about a dozen.
const MAX_SEGMENTS: usize = 256;
/// Object files of large C++ programs reach a few hundred thousand.
const MAX_SECTIONS: usize = 1 << 21;
/// x86-64 has addresses of at most 57 bits.
const MAX_ADDRESS: u64 = 1 << 57;
const MAX_NAME: usize = 512;

pub(super) struct Elf<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) header: &'a FileHeader64<LE>,
    pub(super) table: SectionTable<'a, FileHeader64<LE>>,
    pub(super) sections: Vec<HostSection<'a>>,
}

pub(super) struct HostSection<'a> {
    pub(super) index: usize,
    pub(super) header: &'a SectionHeader64<LE>,
    pub(super) name: &'a [u8],
    /// Empty if it takes no room in the file.
    pub(super) bytes: &'a [u8],
    pub(super) offset: usize,
    /// Zero in an object file, whose symbols count from their section's start.
    pub(super) address: usize,
    pub(super) size: usize,
}

/// A program header in plain numbers.
#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub(super) kind: elf::ProgramType,
    pub(super) flags: elf::ProgramFlags,
    pub(super) offset: usize,
    pub(super) address: usize,
    pub(super) file_size: usize,
    pub(super) memory_size: usize,
    pub(super) alignment: usize,
}

pub(super) fn damaged(why: impl std::fmt::Display) -> Error {
    invalid!("the host ELF file is damaged or truncated: {why}")
}

fn number(value: u64) -> Result<usize> {
    usize::try_from(value)
        .ok()
        .filter(|_| value < MAX_ADDRESS)
        .ok_or_else(|| damaged("an address or size is out of range"))
}

impl<'a> Elf<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Self> {
        let header = FileHeader64::<LE>::parse(bytes).map_err(damaged)?;
        header.endian().map_err(damaged)?;
        let table = header.sections(LE, bytes).map_err(damaged)?;
        if table.len() > MAX_SECTIONS {
            return Err(invalid!(
                "the file is past the limit of {MAX_SECTIONS} sections"
            ));
        }
        let mut names: &[u8] = &[];
        if !table.is_empty() {
            let index = header.section_strings_index(LE, bytes);
            let section = index.and_then(|index| table.section(index));
            names = section.and_then(|s| s.data(LE, bytes)).map_err(damaged)?;
        }
        let is_linked = header.e_type(LE) != elf::ET_REL;
        let sections = table.iter().enumerate().map(|(index, header)| {
            let name = names.get(header.sh_name(LE) as usize..).unwrap_or_default();
            let name = &name[..name.len().min(MAX_NAME)];
            Ok(HostSection {
                index,
                header,
                name: &name[..memchr::memchr(0, name).unwrap_or(name.len())],
                // The null section's size field can hold the number of sections.
                bytes: match header.sh_type(LE) {
                    elf::SHT_NULL => &[],
                    _ => header.data(LE, bytes).map_err(damaged)?,
                },
                offset: number(header.sh_offset(LE))?,
                address: if is_linked {
                    number(header.sh_addr(LE))?
                } else {
                    0
                },
                size: number(header.sh_size(LE))?,
            })
        });
        let elf = Self {
            bytes,
            header,
            table,
            sections: sections.collect::<Result<_>>()?,
        };
        let headers = [0..size_of_val(header), elf.section_table()];
        if any_overlap(elf.sections.iter().map(HostSection::in_file).chain(headers)) {
            return Err(damaged("its sections overlap"));
        }
        Ok(elf)
    }

    pub(super) fn machine(&self) -> elf::Machine {
        self.header.e_machine(LE)
    }

    pub(super) fn kind(&self) -> elf::FileType {
        self.header.e_type(LE)
    }

    /// Where the section headers lie in the file.
    pub(super) fn section_table(&self) -> Range<usize> {
        let start = self.header.e_shoff(LE) as usize;
        start..start + self.sections.len() * size_of::<SectionHeader64<LE>>()
    }

    /// Where a table of `count` program headers would lie in the file.
    pub(super) fn segment_table(&self, count: usize) -> Range<usize> {
        let start = self.header.e_phoff(LE) as usize;
        start..start + count * size_of::<ProgramHeader64<LE>>()
    }

    /// The program headers; none for an object file.
    pub(super) fn segments(&self) -> Result<Vec<Segment>> {
        match self.kind() {
            elf::ET_REL => return Ok(Vec::new()),
            elf::ET_EXEC | elf::ET_DYN => {}
            _ => {
                return Err(damaged(
                    "it is no executable, shared library or object file",
                ));
            }
        }
        let headers = self
            .header
            .program_headers(LE, self.bytes)
            .map_err(damaged)?;
        if !(1..=MAX_SEGMENTS).contains(&headers.len()) {
            return Err(invalid!(
                "the file has {} program headers; the limits are 1 and {MAX_SEGMENTS}",
                headers.len()
            ));
        }
        let in_file = self.sections.iter().map(HostSection::in_file);
        let headers_too = [
            0..size_of_val(self.header),
            self.section_table(),
            self.segment_table(headers.len()),
        ];
        if any_overlap(in_file.chain(headers_too)) {
            return Err(damaged("its program headers overlap something else"));
        }
        let segments = headers.iter().map(|header| {
            let segment = Segment {
                kind: header.p_type(LE),
                flags: header.p_flags(LE),
                offset: number(header.p_offset(LE))?,
                address: number(header.p_vaddr(LE))?,
                file_size: number(header.p_filesz(LE))?,
                memory_size: number(header.p_memsz(LE))?,
                alignment: number(header.p_align(LE))?,
            };
            match segment.in_file().end <= self.bytes.len() || segment.file_size == 0 {
                true => Ok(segment),
                false => Err(damaged("a segment lies outside the file")),
            }
        });
        segments.collect()
    }
}

impl HostSection<'_> {
    pub(super) fn kind(&self) -> elf::SectionType {
        self.header.sh_type(LE)
    }

    pub(super) fn is_allocated(&self) -> bool {
        self.header.sh_flags(LE).contains(elf::SHF_ALLOC)
    }

    pub(super) fn is_code(&self) -> bool {
        self.kind() == elf::SHT_PROGBITS && self.header.sh_flags(LE).contains(elf::SHF_EXECINSTR)
    }

    pub(super) fn is_compressed_debug_data(&self) -> bool {
        self.name.starts_with(b".debug_") && self.header.sh_flags(LE).contains(elf::SHF_COMPRESSED)
    }

    pub(super) fn in_file(&self) -> Range<usize> {
        self.offset..self.offset + self.bytes.len()
    }

    pub(super) fn in_memory(&self) -> Range<usize> {
        self.address..self.address + self.size
    }
}

impl Segment {
    pub(super) fn is_load(&self) -> bool {
        self.kind == elf::PT_LOAD
    }

    pub(super) fn in_file(&self) -> Range<usize> {
        self.offset..self.offset + self.file_size
    }

    pub(super) fn in_memory(&self) -> Range<usize> {
        self.address..self.address + self.memory_size
    }

    pub(super) fn encode(&self) -> ProgramHeader64<LE> {
        let word = |value: usize| object::U64::new(LE, value as u64);
        ProgramHeader64 {
            p_type: object::U32::new(LE, self.kind),
            p_flags: object::U32::new(LE, self.flags),
            p_offset: word(self.offset),
            p_vaddr: word(self.address),
            p_paddr: word(self.address),
            p_filesz: word(self.file_size),
            p_memsz: word(self.memory_size),
            p_align: word(self.alignment),
        }
    }
}
