//! Finds and damages the parts of a result.

use goblin::elf::{Elf, SectionHeader};
use hotswap_rewrite::testing::{AddressMap, Span};

/// A result that is about to be verified.
pub struct Output<'a> {
    pub bytes: &'a mut [u8],
    pub map: &'a mut AddressMap,
}

impl Output<'_> {
    pub fn elf(&self) -> Elf<'_> {
        Elf::parse(self.bytes).unwrap()
    }

    pub fn section(&self, name: &str) -> (usize, SectionHeader) {
        let elf = self.elf();
        let mut sections = elf.section_headers.iter().cloned().enumerate();
        (sections.find(|(_, section)| &elf.shdr_strtab[section.sh_name] == name)).unwrap()
    }

    pub fn start_of(&self, section: &str) -> usize {
        self.section(section).1.sh_offset as usize
    }

    pub fn header_of(&self, section: &str) -> usize {
        self.elf().header.e_shoff as usize + 64 * self.section(section).0
    }

    /// The header of the last segment of a type.
    pub fn segment(&self, kind: u32) -> usize {
        let elf = self.elf();
        let index = elf.program_headers.iter().rposition(|s| s.p_type == kind);
        elf.header.e_phoff as usize + 56 * index.unwrap()
    }

    /// The header of the last segment with code.
    pub fn code_segment(&self) -> usize {
        let elf = self.elf();
        let index = elf.program_headers.iter().rposition(|s| s.is_executable());
        elf.header.e_phoff as usize + 56 * index.unwrap()
    }

    /// The file offsets of a symbol's entry, and of what it names.
    pub fn symbol(&self, name: &str) -> (usize, usize) {
        let elf = self.elf();
        let mut symbols = elf.syms.iter().enumerate();
        let (index, symbol) = symbols
            .find(|(_, s)| &elf.strtab[s.st_name] == name)
            .unwrap();
        let section = &elf.section_headers[symbol.st_shndx];
        let offset = symbol.st_value - section.sh_addr + section.sh_offset;
        (self.start_of(".symtab") + 24 * index, offset as usize)
    }

    pub fn at(&self, symbol: &str) -> usize {
        self.symbol(symbol).1
    }

    pub fn find(&self, from: usize, bytes: &[u8]) -> usize {
        from + memchr::memmem::find(&self.bytes[from..], bytes).unwrap()
    }

    pub fn span(&mut self, is_it: fn(&Span) -> bool) -> &mut Span {
        let mut spans = self.map.sections[0].spans.iter_mut();
        spans.find(|span| is_it(span)).unwrap()
    }

    /// The file offset of the first span of a kind that has bytes.
    pub fn span_at(&mut self, is_it: fn(&Span) -> bool) -> usize {
        let text = self.section(".text").1;
        (self.span(is_it).new.0 - text.sh_addr + text.sh_offset) as usize
    }

    /// Changes the last letter of a name in every string table.
    pub fn rename(&mut self, name: &str) {
        for table in [".dynstr", ".strtab"] {
            let at = self.find(self.start_of(table), name.as_bytes());
            self.bytes[at + name.len() - 1] += 1;
        }
    }

    pub fn put(&mut self, at: usize, word: u32) {
        self.bytes[at..at + 4].copy_from_slice(&word.to_le_bytes());
    }

    pub fn add(&mut self, at: usize, amount: i32) {
        let word = u32::from_le_bytes(*self.bytes[at..].first_chunk().unwrap());
        self.put(at, word.wrapping_add_signed(amount));
    }

    pub fn add_wide(&mut self, at: usize, amount: i32) {
        let number = self.bytes[at..].first_chunk_mut().unwrap();
        *number = (i64::from_le_bytes(*number) + i64::from(amount)).to_le_bytes();
    }
}
