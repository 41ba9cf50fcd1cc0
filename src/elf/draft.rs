//! The next version of a code object, while it is being edited.
//!
//! It starts as the input. Symbols and static relocations are held relative to their sections, so
//! a section may move at any time. Code is only given its place here; its bytes go straight into
//! the written [`Image`](super::Image).

use std::borrow::Cow;

use object::elf;
use object::write::elf::{SectionHeader, Sym};

use super::{Object, PAGE, Relocation, RelocationTable};

pub struct Draft<'a> {
    pub object: &'a Object<'a>,
    pub(super) sections: Vec<DraftSection<'a>>,
    /// Beside [`Object::symbol_tables`]. A symbol in a section holds its offset there.
    pub(super) symbols: Vec<Vec<Sym>>,
    /// Beside [`Object::relocation_tables`].
    pub(super) relocations: Vec<Cow<'a, [Relocation]>>,
    /// `e_entry`.
    pub entry: u64,
    /// `e_flags`, which name the processor.
    pub flags: u32,
}

pub(super) struct DraftSection<'a> {
    /// `sh_addr` is the address that the stages use, also in a relocatable object.
    pub header: SectionHeader,
    /// Shorter than the section if its bytes come later.
    pub data: Cow<'a, [u8]>,
    /// Whether it lies behind the old image, in a segment that is yet to be made.
    pub appended: bool,
}

impl DraftSection<'_> {
    pub fn is_code(&self) -> bool {
        self.header.sh_flags.0 & elf::SHF_EXECINSTR.0 != 0
    }

    pub fn end(&self) -> u64 {
        self.header.sh_addr + self.header.sh_size
    }
}

impl<'a> Draft<'a> {
    pub fn new(object: &'a Object<'a>) -> Self {
        let sections = object.sections.iter().map(|section| DraftSection {
            header: SectionHeader {
                sh_addr: section.address,
                ..section.header.clone()
            },
            data: section.data.into(),
            appended: false,
        });
        let symbols = object.symbol_tables.iter().map(|table| {
            let symbols = table.symbols.iter().map(|symbol| {
                let base = symbol.section.map_or(0, |i| object.sections[i].address);
                Sym {
                    st_value: symbol.address.wrapping_sub(base),
                    ..symbol.raw.clone()
                }
            });
            symbols.collect()
        });
        let relocations = object.relocation_tables.iter();
        Self {
            object,
            sections: sections.collect(),
            symbols: symbols.collect(),
            relocations: relocations.map(|table| (&table.entries).into()).collect(),
            entry: object.header.e_entry,
            flags: object.header.e_flags.0,
        }
    }

    pub fn code_section_count(&self) -> usize {
        let sections = self.sections.iter();
        sections
            .filter(|section| section.is_code() && section.header.sh_size > 0)
            .count()
    }

    /// Where a section now starts.
    pub fn address(&self, section: usize) -> u64 {
        self.sections[section].header.sh_addr
    }

    /// The first free page behind everything allocated.
    pub fn next_page(&self) -> u64 {
        self.end()
            .max(self.object.image_end())
            .next_multiple_of(PAGE)
    }

    fn end(&self) -> u64 {
        let allocated = self
            .sections
            .iter()
            .filter(|section| section.header.sh_flags.0 & elf::SHF_ALLOC.0 != 0);
        allocated.map(DraftSection::end).max().unwrap_or(0)
    }

    /// Gives a code section its new extent. Its bytes are the caller's to write.
    pub fn place_code(&mut self, index: usize, address: u64, size: u64, alignment: u64) {
        let section = &mut self.sections[index];
        section.appended = address != section.header.sh_addr;
        section.data = Cow::default();
        section.header.sh_addr = address;
        section.header.sh_size = size;
        section.header.sh_addralign = alignment;
    }

    /// Adds a code section, behind the image or where code has left, and returns its index.
    pub fn add_code(&mut self, name: &[u8], address: u64, size: u64, alignment: u64) -> usize {
        let header = SectionHeader {
            sh_name: self.add_string(self.object.layout.shstrtab_index as usize, &[name]),
            sh_type: elf::SHT_PROGBITS,
            sh_flags: elf::SectionFlags(elf::SHF_ALLOC.0 | elf::SHF_EXECINSTR.0),
            sh_addr: address,
            sh_size: size,
            sh_addralign: alignment,
            ..SectionHeader::default()
        };
        self.sections.push(DraftSection {
            header,
            data: Cow::default(),
            appended: address >= self.object.image_end().next_multiple_of(PAGE),
        });
        self.sections.len() - 1
    }

    /// Makes room for `size` bytes in a section that is not code, and returns its address. An
    /// allocated section that outgrows its place is appended, so place the code first.
    pub fn make_room(&mut self, index: usize, size: u64) -> u64 {
        let old = &self.object.sections[index];
        let section = &mut self.sections[index];
        let fits = match section.appended {
            true => size <= section.header.sh_size,
            false if size <= old.header.sh_size || !old.is_allocated() => true,
            false => old.address + size <= self.object.room_behind(index),
        };
        section.header.sh_size = size;
        if !fits && !self.object.is_relocatable() {
            for member in self.object.note_segment_with(index) {
                self.append(member);
            }
        }
        self.address(index)
    }

    /// Moves an allocated section that is not code behind everything else.
    pub fn append(&mut self, index: usize) {
        // Until it has its new address, its grown size must not count.
        let size = std::mem::take(&mut self.sections[index].header.sh_size);
        let follows_data = self
            .sections
            .iter()
            .any(|other| other.appended && !other.is_code());
        let start = match follows_data {
            true => self.end(),
            false => self.next_page(),
        };
        let section = &mut self.sections[index];
        section.header.sh_addr = start.next_multiple_of(section.header.sh_addralign.max(1));
        section.header.sh_size = size;
        section.appended = true;
    }

    /// Gives a section that is not code new bytes, as they are to be stored.
    pub fn replace(&mut self, index: usize, data: Vec<u8>) {
        self.make_room(index, data.len() as u64);
        self.sections[index].data = data.into();
    }

    /// Sets the section, the offset in that and the size of a symbol of table number `table`.
    pub fn move_symbol(&mut self, table: usize, index: usize, home: usize, offset: u64, size: u64) {
        let symbol = &mut self.symbols[table][index];
        symbol.st_shndx = elf::SymbolSection(home as u16);
        (symbol.st_value, symbol.st_size) = (offset, size);
    }

    /// Adds a global function to `.symtab`, if there is one. Its name is the parts joined.
    pub fn add_function(&mut self, name: &[&[u8]], section: usize, offset: u64, size: u64) {
        let mut tables = self.object.symbol_tables.iter();
        let header = |section: usize| &self.object.sections[section].header;
        let is_loaded = |section: usize| self.object.sections[section].is_allocated();
        // A table that is loaded is data, and must not grow.
        let Some(table) = tables.rposition(|table| {
            header(table.section).sh_type == elf::SHT_SYMTAB
                && !is_loaded(table.section)
                && !is_loaded(header(table.section).sh_link as usize)
        }) else {
            return;
        };
        let strings = header(self.object.symbol_tables[table].section).sh_link;
        // Another object that is linked with this one may have a kernel of the same name.
        let binding = if self.object.is_relocatable() {
            elf::STB_WEAK
        } else {
            elf::STB_GLOBAL
        };
        let symbol = Sym {
            section: None,
            st_name: self.add_string(strings as usize, name),
            st_info: elf::SymbolInfo::new(binding, elf::STT_FUNC),
            st_other: elf::SymbolOther(0),
            st_shndx: elf::SymbolSection(section as u16),
            st_value: offset,
            st_size: size,
        };
        self.symbols[table].push(symbol);
    }

    fn add_string(&mut self, table: usize, parts: &[&[u8]]) -> u32 {
        let section = &mut self.sections[table];
        let strings = section.data.to_mut();
        let offset = strings.len() as u32;
        parts.iter().for_each(|part| strings.extend(*part));
        strings.push(0);
        section.header.sh_size = strings.len() as u64;
        offset
    }

    /// The new address of the symbol that a relocation names; 0 for the null symbol.
    pub fn symbol_address(&self, table: &RelocationTable, entry: &Relocation) -> u64 {
        let (Some(symbols), Some(old)) = (table.symbols, self.object.symbol_of(table, entry))
        else {
            return 0;
        };
        let new = &self.symbols[symbols][entry.symbol as usize];
        let base = old
            .section
            .map_or(0, |_| self.address(new.st_shndx.0.into()));
        base.wrapping_add(new.st_value)
    }

    /// Replaces the entries of a relocation table. Only a static one may change its length.
    pub fn set_relocations(&mut self, table: &RelocationTable, entries: Vec<Relocation>) {
        let tables = &self.object.relocation_tables;
        let index = tables.partition_point(|other| other.section < table.section);
        self.relocations[index] = entries.into();
    }
}

impl Object<'_> {
    /// A section, and those that share a `PT_NOTE` with it and so must stay beside it.
    fn note_segment_with(&self, index: usize) -> Vec<usize> {
        let address = self.sections[index].address;
        let notes = self
            .segments
            .iter()
            .filter(|segment| segment.p_type == elf::PT_NOTE);
        let mut extents = notes.map(|note| note.p_vaddr..note.p_vaddr + note.p_memsz);
        let Some(extent) = extents.find(|extent| extent.contains(&address)) else {
            return vec![index];
        };
        let members = self.allocated().filter(|(_, section)| {
            extent.contains(&section.address) && section.header.sh_type == elf::SHT_NOTE
        });
        members.map(|(index, _)| index).collect()
    }
}
