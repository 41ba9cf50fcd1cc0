//! Code objects: sections, symbols, relocations, descriptors and metadata, read and written back.
//!
//! Every later stage works in one address space. A linked object has its own. The sections of a
//! relocatable object all start at 0, so the reader gives each allocated one a synthetic address,
//! which the writer takes out again.

mod descriptor;
mod draft;
mod kernel;
mod metadata;
mod read;
pub mod relocation;
mod segments;
mod write;

use std::ops::Range;

use foldhash::HashSet;
use object::elf;
use object::write::elf::{FileHeader, FileHeaderLayout, ProgramHeader, SectionHeader, Sym};

pub use descriptor::{Descriptor, VGPR_GRANULE, waves_per_simd};
pub use draft::Draft;
pub use kernel::Kernel;
pub use metadata::{KernelMetadata, Metadata, MetadataEdits};
pub use relocation::{Relocation, RelocationTable};
pub use write::Image;

/// The alignment of new segments.
pub const PAGE: u64 = 4096;
/// The most padding that a result may gain. A small file's alignments and prefetches could ask for
/// any amount.
pub const PADDING_LIMIT: u64 = 256 << 20;
/// The gap between the synthetic addresses of sections. It is wider than any distance that an
/// instruction can hold without a relocation.
pub const SECTION_GAP: u64 = 16 << 20;

/// A parsed code object. Addresses and sizes of sections and segments are below 2^48.
pub struct Object<'a> {
    pub bytes: &'a [u8],
    pub header: FileHeader,
    layout: FileHeaderLayout,
    /// By section index. No two overlap in the file, and no two allocated ones in memory.
    pub sections: Vec<Section<'a>>,
    pub segments: Vec<ProgramHeader>,
    pub symbol_tables: Vec<SymbolTable<'a>>,
    pub relocation_tables: Vec<RelocationTable>,
    /// One for each descriptor, by entry address.
    pub kernels: Vec<Kernel<'a>>,
    pub metadata: Metadata<'a>,
    /// The allocated sections that are not empty, by address.
    by_address: Vec<usize>,
    kernel_entries: HashSet<u64>,
}

#[derive(Clone)]
pub struct Section<'a> {
    pub name: &'a [u8],
    pub header: SectionHeader,
    /// As stored: empty for `SHT_NOBITS`, and still compressed under `SHF_COMPRESSED`.
    pub data: &'a [u8],
    /// 0 unless allocated, so that a symbol in a debug section yields an offset.
    pub address: u64,
}

pub struct SymbolTable<'a> {
    /// The index of the table's own section.
    pub section: usize,
    /// By symbol index, the null symbol included.
    pub symbols: Vec<Symbol<'a>>,
}

pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub raw: Sym,
    /// `None` if undefined, absolute or common.
    pub section: Option<usize>,
    pub address: u64,
}

impl<'a> Section<'a> {
    pub fn is_allocated(&self) -> bool {
        self.header.sh_flags.0 & elf::SHF_ALLOC.0 != 0
    }

    /// Whether it is executable and not empty.
    pub fn is_code(&self) -> bool {
        self.is_allocated()
            && self.header.sh_flags.0 & elf::SHF_EXECINSTR.0 != 0
            && !self.data.is_empty()
    }

    /// Its name without the dot, and without the `z` that marks GNU's compression.
    pub fn plain_name(&self) -> &'a [u8] {
        match self.name.starts_with(b".zdebug_") {
            true => &self.name[2..],
            false => self.name.strip_prefix(b".").unwrap_or_default(),
        }
    }

    /// Whether it holds debug or unwind data, whose repair also sees to its static relocations.
    pub fn describes_code(&self) -> bool {
        let name = self.plain_name();
        let others: [&[u8]; 4] = [b"eh_frame", b"eh_frame_hdr", b"gdb_index", b"stack_sizes"];
        !self.is_code() && (name.starts_with(b"debug_") || others.contains(&name))
    }

    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address + self.header.sh_size
    }
}

impl Symbol<'_> {
    pub fn is_function(&self) -> bool {
        matches!(
            self.raw.st_info.st_type(),
            elf::STT_FUNC | elf::STT_GNU_IFUNC
        )
    }

    pub fn is_data(&self) -> bool {
        self.raw.st_info.st_type() == elf::STT_OBJECT
    }

    pub fn is_section(&self) -> bool {
        self.raw.st_info.st_type() == elf::STT_SECTION
    }

    pub fn is_local(&self) -> bool {
        self.raw.st_info.st_bind() == elf::STB_LOCAL
    }

    pub fn is_undefined(&self) -> bool {
        self.raw.st_shndx == elf::SHN_UNDEF
    }
}

impl<'a> Object<'a> {
    pub fn is_relocatable(&self) -> bool {
        self.header.e_type == elf::ET_REL
    }

    /// The symbols of every table.
    pub fn symbols(&self) -> impl Iterator<Item = &Symbol<'a>> {
        self.symbol_tables.iter().flat_map(|table| &table.symbols)
    }

    /// The symbol that a relocation names, unless that is the null symbol.
    pub fn symbol_of(&self, table: &RelocationTable, entry: &Relocation) -> Option<&Symbol<'a>> {
        let symbols = &self.symbol_tables[table.symbols?].symbols;
        (entry.symbol != 0).then(|| &symbols[entry.symbol as usize])
    }

    /// The allocated sections that are not empty, with their indices, by address.
    pub fn allocated(&self) -> impl Iterator<Item = (usize, &Section<'a>)> {
        self.by_address
            .iter()
            .map(|&index| (index, &self.sections[index]))
    }

    /// The sections that hold code, with their indices, by address.
    pub fn code_sections(&self) -> impl Iterator<Item = (usize, &Section<'a>)> {
        self.allocated().filter(|(_, section)| section.is_code())
    }

    /// The index of the allocated section that holds `address`.
    pub fn section_at(&self, address: u64) -> Option<usize> {
        let index = *self.by_address.get(self.first_ending_after(address))?;
        (self.sections[index].address <= address).then_some(index)
    }

    /// Whether an address lies in a section that is not code.
    pub fn is_data(&self, address: u64) -> bool {
        self.section_at(address)
            .is_some_and(|index| !self.sections[index].is_code())
    }

    pub fn is_kernel_entry(&self, address: u64) -> bool {
        self.kernel_entries.contains(&address)
    }

    /// Where the kernels' own symbols are. That is not the entry if a kernel has a stub.
    pub fn kernel_symbol_addresses(&self) -> HashSet<u64> {
        let names: HashSet<&[u8]> = self.kernels.iter().map(|kernel| kernel.name).collect();
        let symbols = self.symbols().filter(|symbol| names.contains(symbol.name));
        symbols.map(|symbol| symbol.address).collect()
    }

    /// Whether its local symbols were removed.
    pub fn is_stripped(&self) -> bool {
        let mut symbols = self.symbols();
        !symbols.any(|symbol| symbol.is_local() && symbol.section.is_some() && !symbol.is_section())
    }

    /// An address as other tools show it: in a relocatable object, the offset in its section.
    pub fn display_address(&self, address: u64) -> u64 {
        match self.section_at(address) {
            Some(index) if self.is_relocatable() => address - self.sections[index].address,
            _ => address,
        }
    }

    /// The end of what the loader allocates.
    pub fn image_end(&self) -> u64 {
        let sections = self.allocated().map(|(_, section)| section.addresses().end);
        let loads = self.loads().map(|load| load.p_vaddr + load.p_memsz);
        sections.chain(loads).max().unwrap_or(0)
    }

    /// In a relocatable object, the synthetic address at which imports and GOT slots start.
    pub fn imports_address(&self) -> u64 {
        let sections = self
            .sections
            .iter()
            .filter(|section| section.is_allocated());
        sections
            .map(|section| section.addresses().end)
            .max()
            .unwrap_or(0)
            + SECTION_GAP
    }

    /// The address up to which a section may grow where it is.
    pub fn room_behind(&self, index: usize) -> u64 {
        let end = self.sections[index].addresses().end;
        let next = self.by_address.get(self.first_ending_after(end));
        let section = next.map(|&next| self.sections[next].address);
        let loads = self.loads().map(|load| load.p_vaddr);
        let limits = loads.filter(|&start| start >= end).chain(section);
        limits.min().unwrap_or(u64::MAX)
    }

    fn first_ending_after(&self, address: u64) -> usize {
        self.by_address
            .partition_point(|&index| self.sections[index].addresses().end <= address)
    }

    fn loads(&self) -> impl Iterator<Item = &ProgramHeader> {
        self.segments
            .iter()
            .filter(|segment| segment.p_type == elf::PT_LOAD)
    }
}
