//! Parses a code object, and checks what the later stages take for granted.

use std::ops::Range;

use foldhash::HashSet;
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, Rela64, Sym64};
use object::read::elf::{FileHeader as _, SectionHeader as _};
use object::write::elf::{FileHeader, FileHeaderLayout, ProgramHeader, Rel, SectionHeader, Sym};

use super::segments::{FILE_HEADER_SIZE, PROGRAM_HEADER_SIZE, SECTION_HEADER_SIZE};
use super::{
    Metadata, Object, PAGE, Relocation, RelocationTable, SECTION_GAP, Section, Symbol, SymbolTable,
};
use crate::error::{Error, Result, invalid, printable, refused};
use crate::range::overlap;

/// GPU addresses have 48 bits; staying below that keeps all address sums from overflowing.
const ADDRESS_LIMIT: u64 = 1 << 48;
const ALIGNMENT_LIMIT: u64 = 1 << 24;
/// Sizes inside a code section are held in 32 bits, with room to grow.
const CODE_SECTION_LIMIT: usize = 1 << 31;
const SEGMENT_LIMIT: usize = 1024;
/// Limits the total length of all names. They may share bytes, so a small file could declare gigabytes.
const NAME_BYTES_PER_FILE_BYTE: usize = 16;
const ELFOSABI_AMDGPU_HSA: u8 = 64;
/// The ABI version bytes of code objects v4, v5 and v6.
const ABI_VERSIONS: Range<u8> = 2..5;

fn damaged(error: object::read::Error) -> Error {
    invalid!("damaged ELF file: {error}")
}

impl<'a> Object<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let raw = FileHeader64::<LE>::parse(bytes).map_err(damaged)?;
        raw.endian().map_err(damaged)?;
        let header = FileHeader::from_raw(LE, raw);
        check_identity(&header)?;
        let layout = FileHeaderLayout::from_raw(LE, raw, bytes).map_err(damaged)?;
        check_numbering(raw, &layout)?;
        let mut names = Names {
            budget: bytes.len().saturating_mul(NAME_BYTES_PER_FILE_BYTE),
        };
        let mut object = Self {
            bytes,
            sections: read_sections(raw, bytes, layout.shstrtab_index, &mut names)?,
            segments: read_segments(raw, bytes)?,
            header,
            layout,
            symbol_tables: Vec::new(),
            relocation_tables: Vec::new(),
            kernels: Vec::new(),
            metadata: Metadata::default(),
            by_address: Vec::new(),
            kernel_entries: HashSet::default(),
        };
        object.check_headers_are_apart()?;
        object.index_addresses()?;
        object.check_loaded()?;
        let sections = object.sections.clone();
        let tables = || {
            object.symbol_tables = object.read_symbol_tables(&mut names)?;
            object.relocation_tables = object.read_relocation_tables()?;
            object.find_kernels()
        };
        let (kernels, metadata) = rayon::join(tables, || Metadata::read(&sections));
        let kernels = kernels?;
        object.metadata = metadata?;
        object.kernels = kernels.with_metadata(&object.metadata);
        object.kernel_entries = object.kernels.iter().map(|kernel| kernel.entry).collect();
        Ok(object)
    }

    /// The headers are written afresh, which would change a section that shares their bytes.
    fn check_headers_are_apart(&self) -> Result<()> {
        let table =
            |start: u64, count: usize, size| start..start.saturating_add(count as u64 * size);
        let headers = [
            0..FILE_HEADER_SIZE,
            table(
                self.layout.e_phoff,
                self.segments.len(),
                PROGRAM_HEADER_SIZE,
            ),
            table(
                self.layout.e_shoff,
                self.sections.len(),
                SECTION_HEADER_SIZE,
            ),
        ];
        let overlaps = |section: &&Section| {
            let stored = table(section.header.sh_offset, section.data.len(), 1);
            headers.iter().any(|header| overlap(header, &stored))
        };
        match self.sections.iter().find(overlaps) {
            Some(section) => Err(invalid!(
                "section {} overlaps the file's headers",
                printable(section.name)
            )),
            None => Ok(()),
        }
    }

    fn index_addresses(&mut self) -> Result<()> {
        if self.is_relocatable() {
            if !self.segments.is_empty() {
                return Err(invalid!("it is relocatable, but has program headers"));
            }
            let mut next = SECTION_GAP;
            for section in self.sections.iter_mut().filter(|s| s.is_allocated()) {
                section.address = next.next_multiple_of(section.header.sh_addralign.max(PAGE));
                next = section.addresses().end + SECTION_GAP;
                if next >= ADDRESS_LIMIT {
                    return Err(invalid!("the sections add up to more than 2^48 bytes"));
                }
            }
        }
        let takes_memory = |section: &Section| section.is_allocated() && section.header.sh_size > 0;
        self.by_address = sorted_apart(&self.sections, "memory", |section| {
            takes_memory(section).then(|| section.addresses())
        })?;
        Ok(())
    }

    /// The loader copies by segments and we edit by sections, so the two must agree.
    fn check_loaded(&self) -> Result<()> {
        if self.is_relocatable() {
            return Ok(());
        }
        let mut end = 0;
        for load in self.loads() {
            if load.p_vaddr < end {
                return Err(invalid!("PT_LOAD segments overlap or are out of order"));
            }
            end = load.p_vaddr + load.p_memsz;
        }
        for (_, section) in self.allocated().filter(|(_, s)| !s.data.is_empty()) {
            let loads_it = |load: &ProgramHeader| {
                load.p_vaddr <= section.address
                    && section.addresses().end <= load.p_vaddr + load.p_filesz
                    && section.address - load.p_vaddr + load.p_offset == section.header.sh_offset
            };
            if !self.loads().any(loads_it) {
                let name = printable(section.name);
                return Err(invalid!("no PT_LOAD segment loads section {name}"));
            }
        }
        Ok(())
    }

    fn read_symbol_tables(&self, names: &mut Names) -> Result<Vec<SymbolTable<'a>>> {
        let mut tables = Vec::new();
        for (index, section) in self.sections.iter().enumerate() {
            if !matches!(section.header.sh_type, elf::SHT_SYMTAB | elf::SHT_DYNSYM) {
                continue;
            }
            let strings = self
                .sections
                .get(section.header.sh_link as usize)
                .filter(|strings| strings.header.sh_type == elf::SHT_STRTAB)
                .filter(|strings| {
                    !strings.data.is_empty() || section.data.is_empty() && !strings.is_allocated()
                })
                .ok_or_else(|| invalid!("{} has no string table", printable(section.name)))?;
            let symbols = entries::<Sym64<LE>>(section)?.iter();
            let symbols = symbols.map(|raw| {
                let raw = Sym::from_raw(LE, raw, None);
                self.resolve_symbol(names.at(strings.data, raw.st_name)?, raw)
            });
            tables.push(SymbolTable {
                section: index,
                symbols: collect_all(symbols)?,
            });
        }
        Ok(tables)
    }

    fn resolve_symbol(&self, name: &'a [u8], raw: Sym) -> Result<Symbol<'a>> {
        let index = raw.st_shndx.0;
        let section = (1..elf::SHN_LORESERVE)
            .contains(&index)
            .then_some(usize::from(index));
        let base = match section.map(|index| self.sections.get(index)) {
            Some(None) => return Err(invalid!("symbol {} is in no section", printable(name))),
            Some(Some(section)) if self.is_relocatable() => section.address,
            _ => 0,
        };
        Ok(Symbol {
            name,
            section,
            address: base.wrapping_add(raw.st_value),
            raw,
        })
    }

    fn read_relocation_tables(&self) -> Result<Vec<RelocationTable>> {
        let tables = self.sections.iter().enumerate();
        tables
            .filter(|(_, section)| section.header.sh_type == elf::SHT_RELA)
            .map(|(index, section)| self.read_relocation_table(index, section))
            .collect()
    }

    fn read_relocation_table(&self, index: usize, section: &Section) -> Result<RelocationTable> {
        let damaged = |what| invalid!("{} {what}", printable(section.name));
        let header = &section.header;
        let symbols = self
            .symbol_tables
            .binary_search_by_key(&(header.sh_link as usize), |table| table.section)
            .ok();
        let symbol_count = symbols.map_or(0, |table| self.symbol_tables[table].symbols.len());
        let applies_to = (header.sh_info != 0).then_some(header.sh_info as usize);
        let base = match applies_to.map(|target| self.sections.get(target)) {
            Some(None) => return Err(damaged("applies to no section")),
            Some(Some(target)) if !self.is_relocatable() => target.address,
            _ => 0,
        };
        let entries = entries::<Rela64<LE>>(section)?.iter().map(|raw| {
            let raw = Rel::from_rela(LE, raw, false);
            if raw.r_sym != 0 && raw.r_sym as usize >= symbol_count {
                return Err(damaged("names a symbol that does not exist"));
            }
            let offset = raw.r_offset.wrapping_sub(base);
            if offset >= ADDRESS_LIMIT {
                return Err(damaged("has a place outside the image"));
            }
            Ok(Relocation {
                offset,
                kind: raw.r_type.0,
                symbol: raw.r_sym,
                addend: raw.r_addend,
            })
        });
        Ok(RelocationTable {
            section: index,
            applies_to,
            symbols,
            entries: collect_all(entries)?,
        })
    }
}

fn check_identity(header: &FileHeader) -> Result<()> {
    if header.e_machine != elf::EM_AMDGPU {
        return Err(invalid!("ELF machine {} is not AMDGPU", header.e_machine.0));
    }
    if header.os_abi.0 != ELFOSABI_AMDGPU_HSA {
        let abi = header.os_abi.0;
        return Err(invalid!("OS ABI {abi} is not amdhsa (64)"));
    }
    // An object that names no processor can only hold data, which needs no version either.
    if !ABI_VERSIONS.contains(&header.abi_version) && header.e_flags.0 != 0 {
        let version = u32::from(header.abi_version) + 2;
        return Err(invalid!("code object v{version} is not one of v4 to v6"));
    }
    if !matches!(header.e_type, elf::ET_DYN | elf::ET_EXEC | elf::ET_REL) {
        return Err(invalid!("ELF type {} is no code object", header.e_type.0));
    }
    Ok(())
}

/// ELF moves a count that outgrows its field in the header to section 0.
fn check_numbering(raw: &FileHeader64<LE>, layout: &FileHeaderLayout) -> Result<()> {
    // The stubs may need one more section.
    let is_plain = layout.section_num < u32::from(elf::SHN_LORESERVE) - 1
        && layout.section_num == u32::from(raw.e_shnum(LE))
        && raw.e_shstrndx(LE) != elf::SHN_XINDEX
        && raw.e_phnum(LE) != elf::PN_XNUM;
    match is_plain || raw.e_shoff(LE) == 0 {
        true => Ok(()),
        false => Err(refused!(
            "it has, or would need, ELF's extended numbering ({} sections, {} segments), \
             which the ROCm loader cannot read",
            layout.section_num,
            layout.segment_num
        )),
    }
}

fn read_sections<'a>(
    raw: &FileHeader64<LE>,
    bytes: &'a [u8],
    names_index: u32,
    names: &mut Names,
) -> Result<Vec<Section<'a>>> {
    let headers = raw.section_headers(LE, bytes).map_err(damaged)?;
    let strings = headers
        .get(names_index as usize)
        .filter(|strings| strings.sh_type(LE) == elf::SHT_STRTAB)
        .filter(|strings| strings.sh_flags(LE).0 & elf::SHF_ALLOC.0 == 0)
        .ok_or_else(|| invalid!("the section table or its names are missing"))?;
    let strings = strings.data(LE, bytes).map_err(damaged)?;
    let sections = headers.iter().enumerate().map(|(index, raw)| {
        let header = SectionHeader::from_raw(LE, raw);
        let name = names.at(strings, header.sh_name)?;
        let damaged = |what| invalid!("section {index} ({}) {what}", printable(name));
        if (index == 0) != (header.sh_type == elf::SHT_NULL) || (index == 0 && header.sh_size > 0) {
            return Err(damaged(
                "must be null if it is section 0, and must not be otherwise",
            ));
        }
        let data = raw
            .data(LE, bytes)
            .map_err(|_| damaged("lies outside the file"))?;
        if header.sh_addr.saturating_add(header.sh_size) >= ADDRESS_LIMIT {
            return Err(damaged("ends past the address limit of 2^48"));
        }
        if !is_alignment(header.sh_addralign) {
            return Err(damaged(
                "has an alignment that is no power of two to 16 MiB",
            ));
        }
        let mut section = Section {
            name,
            data,
            address: 0,
            header,
        };
        if section.is_allocated() {
            section.address = section.header.sh_addr;
        }
        if section.is_code() && section.header.sh_type != elf::SHT_PROGBITS {
            return Err(damaged("is executable but not SHT_PROGBITS"));
        }
        if section.is_code() && !section.address.is_multiple_of(4) {
            return Err(damaged("holds code at an address that is no multiple of 4"));
        }
        if section.is_code() && data.len() >= CODE_SECTION_LIMIT {
            return Err(damaged("is past the limit of 2 GiB of code"));
        }
        Ok(section)
    });
    let sections = sections.collect::<Result<Vec<_>>>()?;
    sorted_apart(&sections, "the file", |section| {
        let start = section.header.sh_offset;
        (!section.data.is_empty()).then(|| start..start + section.data.len() as u64)
    })?;
    Ok(sections)
}

fn read_segments(raw: &FileHeader64<LE>, bytes: &[u8]) -> Result<Vec<ProgramHeader>> {
    let headers = raw.program_headers(LE, bytes).map_err(damaged)?;
    if headers.len() != usize::from(raw.e_phnum(LE)) {
        return Err(invalid!("its program header table is missing"));
    }
    if headers.len() > SEGMENT_LIMIT {
        let count = headers.len();
        return Err(invalid!("{count} segments are past the limit of 1,024"));
    }
    let segments = headers.iter().enumerate().map(|(index, raw)| {
        let segment = ProgramHeader::from_raw(LE, raw);
        let sound = segment.p_offset.saturating_add(segment.p_filesz) < ADDRESS_LIMIT
            && segment.p_vaddr.saturating_add(segment.p_memsz) < ADDRESS_LIMIT;
        let loads = segment.p_filesz <= segment.p_memsz
            && is_alignment(segment.p_align)
            && (segment.p_filesz == 0
                || segment.p_offset.saturating_add(segment.p_filesz) <= bytes.len() as u64);
        if !sound || (segment.p_type == elf::PT_LOAD && !loads) {
            return Err(invalid!("segment {index} has a bad range or alignment"));
        }
        Ok(segment)
    });
    segments.collect()
}

fn is_alignment(value: u64) -> bool {
    value.max(1).is_power_of_two() && value <= ALIGNMENT_LIMIT
}

/// The indices of the sections that have an `extent`, in its order, provided that none overlap.
fn sorted_apart(
    sections: &[Section],
    space: &str,
    extent: impl Fn(&Section) -> Option<Range<u64>>,
) -> Result<Vec<usize>> {
    let extents = sections.iter().enumerate();
    let mut extents: Vec<_> = extents
        .filter_map(|(index, section)| Some((extent(section)?, index)))
        .collect();
    extents.sort_by_key(|(extent, _)| extent.start);
    if let Some(pair) = extents.windows(2).find(|p| p[0].0.end > p[1].0.start) {
        let [first, second] = [0, 1].map(|i| printable(sections[pair[i].1].name));
        return Err(invalid!("sections {first} and {second} overlap in {space}"));
    }
    Ok(extents.into_iter().map(|(_, index)| index).collect())
}

fn entries<'a, T: object::Pod>(section: &Section<'a>) -> Result<&'a [T]> {
    object::pod::slice_from_all_bytes(section.data)
        .map_err(|()| invalid!("{} ends inside an entry", printable(section.name)))
}

/// `collect` through a `Result` does not know the length, and would copy a large table many times.
fn collect_all<T>(items: impl ExactSizeIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut all = Vec::with_capacity(items.len());
    for item in items {
        all.push(item?);
    }
    Ok(all)
}

struct Names {
    budget: usize,
}

impl Names {
    fn at<'a>(&mut self, strings: &'a [u8], offset: u32) -> Result<&'a [u8]> {
        let name = strings
            .get(offset as usize..)
            .and_then(|tail| tail.get(..memchr::memchr(0, tail)?))
            .ok_or_else(|| invalid!("a name at {offset:#x} lies outside its string table"))?;
        self.budget = self
            .budget
            .checked_sub(name.len())
            .ok_or_else(|| invalid!("the names add up to more than 16 times the file"))?;
        Ok(name)
    }
}
