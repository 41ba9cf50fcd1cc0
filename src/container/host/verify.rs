//! Reads a rebuilt host file back as a loader or linker would, with another ELF parser.

use std::ops::Range;

use foldhash::HashMap;
use goblin::elf::program_header::PT_DYNAMIC;
use goblin::elf::section_header::{
    SHN_LORESERVE, SHN_XINDEX, SHT_DYNAMIC, SHT_DYNSYM, SHT_NOBITS, SHT_NULL, SHT_PROGBITS,
    SHT_RELA, SHT_SYMTAB,
};
use goblin::elf::sym::sym64::SIZEOF_SYM;
use goblin::elf::{Dynamic, Reloc, RelocSection, SectionHeader, Sym, Symtab};

use super::elf::{Elf, HostSection};
use super::layout::Written;
use super::{Rewritten, WRAPPER_HEAD, WRAPPERS};
use crate::container::bytes::{PAGE, integer, span};
use crate::container::{confirm, unreadable};
use crate::error::Result;
use crate::range::gaps;
use crate::verify::file::{RawElf, context, maps};

type ReadResult<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// A section's index, and an offset in it.
type SectionOffset = (usize, usize);

/// A section's index, and a range of it.
type SectionRange = (usize, Range<usize>);

/// A host file whose sections are all loaded where their headers say.
pub(super) struct HostImage<'a> {
    file: RawElf<'a>,
    /// Where each wrapper leads, unless that is outside the file.
    wrappers: Vec<Option<SectionOffset>>,
}

/// Checks `output` against the input, which `old` and `before` describe.
pub(super) fn check(
    old: &Elf,
    before: &HostImage,
    rewritten: &[Rewritten],
    written: &Written,
) -> Result<()> {
    let after = HostImage::read(old, &written.bytes).map_err(unreadable)?;
    let rows: HashMap<_, _> = rewritten
        .iter()
        .map(|(old, new)| (old.index, new))
        .collect();
    for (old, new) in old.sections.iter().zip(&after.file.sections).skip(1) {
        let content = after.content(new).map_err(unreadable)?;
        if let Some(row) = rows.get(&old.index) {
            row.verify(content)?;
            confirm(
                !written.kept.contains(&old.index)
                    || after.loaded(old.address, old.size) == Some(old.bytes),
                "the old bytes that host code may address are still loaded",
            )?;
        } else if old.is_code() {
            confirm(
                new.sh_addr == before.file.sections[old.index].sh_addr && content == old.bytes,
                "host code keeps its address and its bytes",
            )?;
        } else {
            confirm(
                new.sh_size as usize == old.size
                    && differs_only_in(&written.repaired, old, content),
                "other sections keep their bytes, but for the pointers that were repaired",
            )?;
        }
    }
    let meant = before.wrappers.iter().map(|&target| {
        let (section, offset) = target?;
        let Some(row) = rows.get(&section) else {
            return target;
        };
        Some((section, row.part_at(offset)?.new.start))
    });
    confirm(
        meant.eq(after.wrappers.iter().copied()),
        "each wrapper leads to its bundle",
    )?;

    let fields = written.bounds.iter().flat_map(|&at| {
        let home = old
            .sections
            .iter()
            .find(|section| section.in_file().contains(&at));
        home.map(|home| [0, 8].map(|step| (home.index, at - home.offset + step)))
    });
    let fields: Vec<_> = fields.flatten().collect();
    let was = before.spans(&fields).map_err(unreadable)?;
    let meant = was.into_iter().map(|span| {
        let (section, old) = span?;
        Some((section, rows.get(&section)?.span_at(old.start)?.new.clone()))
    });
    let found = after.spans(&fields).map_err(unreadable)?;
    confirm(meant.eq(found), "each pair of pointers bounds its image")
}

/// Whether `new` is the content of `old`, apart from the 64-bit words at some sorted file offsets.
fn differs_only_in(words: &[usize], old: &HostSection, new: &[u8]) -> bool {
    let [first, end] =
        [old.offset, old.in_file().end].map(|at| words.partition_point(|&word| word < at));
    let words = words[first..end]
        .iter()
        .map(|word| word - old.offset..word - old.offset + 8);
    let mut kept = gaps(0..old.bytes.len(), words).into_iter();
    kept.all(|range| new.get(range.clone()) == Some(&old.bytes[range]))
}

impl<'a> HostImage<'a> {
    /// Reads `bytes`, whose sections have the names of those of `named`.
    pub(super) fn read(named: &Elf, bytes: &'a [u8]) -> ReadResult<Self> {
        let mut image = Self {
            file: RawElf::parse(bytes)?,
            wrappers: Vec::new(),
        };
        if image.file.sections.len() != named.sections.len() {
            return Err("the number of sections is unclear".into());
        }
        let places = image.wrapper_pointers(named)?;
        if !image.file.is_relocatable() {
            image.check_mapping()?;
        }
        image.wrappers = image.follow(&places, 0)?;
        Ok(image)
    }

    /// Where the pointers at `places` lead. `back` is 1 for pointers to the end of something, which
    /// belong to the section of the byte before them, and otherwise 0.
    fn follow(
        &self,
        places: &[SectionOffset],
        back: u64,
    ) -> ReadResult<Vec<Option<SectionOffset>>> {
        match self.file.is_relocatable() {
            true => self.link(places),
            false => self.load(places, back),
        }
    }

    /// The section and range that each two of `places` bound.
    fn spans(&self, places: &[SectionOffset]) -> ReadResult<Vec<Option<SectionRange>>> {
        if places.is_empty() {
            return Ok(Vec::new());
        }
        let starts = self.follow(places, 0)?.into_iter().step_by(2);
        let ends = self.follow(places, 1)?.into_iter().skip(1).step_by(2);
        let spans = starts.zip(ends).map(|(start, end)| {
            let (start, end) = (start?, end?);
            (start.0 == end.0).then_some((start.0, start.1..end.1))
        });
        Ok(spans.collect())
    }

    /// The `size` bytes that are loaded at `address`.
    fn loaded(&self, address: usize, size: usize) -> Option<&'a [u8]> {
        self.file.loads().find_map(|load| {
            let segment = span(
                self.file.bytes,
                load.p_offset as usize,
                load.p_filesz as usize,
            )?;
            let within = address.checked_sub(load.p_vaddr as usize)?;
            self.file.bytes[segment].get(within..)?.get(..size)
        })
    }

    fn content(&self, section: &SectionHeader) -> ReadResult<&'a [u8]> {
        if [SHT_NULL, SHT_NOBITS].contains(&section.sh_type) || section.sh_size == 0 {
            return Ok(&[]);
        }
        let range = span(
            self.file.bytes,
            section.sh_offset as usize,
            section.sh_size as usize,
        );
        Ok(&self.file.bytes[range.ok_or("a section lies outside the file")?])
    }

    /// The pointer field of each wrapper.
    fn wrapper_pointers(&self, named: &Elf) -> ReadResult<Vec<SectionOffset>> {
        let mut places = Vec::new();
        for section in named
            .sections
            .iter()
            .filter(|section| section.name == WRAPPERS)
        {
            let header = &self.file.sections[section.index];
            if header.sh_type != SHT_PROGBITS || !header.is_alloc() || header.is_executable() {
                return Err("the section of wrappers is not one of data".into());
            }
            let words = self.content(header)?.windows(16).step_by(8);
            let heads = words
                .enumerate()
                .filter(|(_, word)| word.starts_with(WRAPPER_HEAD));
            places.extend(heads.map(|(number, _)| (section.index, number * 8 + 8)));
        }
        Ok(places)
    }

    fn check_mapping(&self) -> ReadResult<()> {
        let file = &self.file;
        let is_sound = file.loads().all(|load| {
            load.p_filesz <= load.p_memsz
                && load.p_vaddr.wrapping_sub(load.p_offset) % PAGE as u64 == 0
        });
        if !is_sound || !file.has_loads_in_order() {
            return Err("its loadable segments overlap, or are out of order or misaligned".into());
        }
        let mut sections = file
            .sections
            .iter()
            .filter(|s| s.is_alloc() && s.sh_type != SHT_NOBITS && s.sh_size > 0);
        if !sections.all(|s| {
            file.loads()
                .any(|load| maps(load, s.sh_offset, s.sh_addr, s.sh_size))
        }) {
            return Err("a section is not loaded at its address".into());
        }
        if !file.has_true_phdr() {
            return Err("PT_PHDR does not describe the program headers".into());
        }
        Ok(())
    }

    /// Follows the pointers at `places` as the dynamic loader would, by the program headers alone.
    fn load(&self, places: &[SectionOffset], back: u64) -> ReadResult<Vec<Option<SectionOffset>>> {
        let address = |&(section, offset): &SectionOffset| {
            self.file.sections[section].sh_addr + offset as u64
        };
        let field = |&(section, offset): &SectionOffset| {
            let at = self.file.sections[section].sh_offset as usize + offset;
            integer(self.file.bytes, at, 8).map(|value| value as u64)
        };
        let mut values: HashMap<_, _> = places.iter().map(|p| (address(p), field(p))).collect();
        if let Some(Dynamic { info, .. }) =
            Dynamic::parse(self.file.bytes, &self.file.segments, context())?
        {
            // The repair finds these tables by their sections.
            let is_section = |kind, offset: usize| {
                self.file
                    .sections
                    .iter()
                    .any(|s| (s.sh_type, s.sh_offset) == (kind, offset as u64))
            };
            let mut tags = self.file.segments.iter().filter(|s| s.p_type == PT_DYNAMIC);
            if !tags.all(|tags| is_section(SHT_DYNAMIC, tags.p_offset as usize)) {
                return Err("PT_DYNAMIC names no dynamic section".into());
            }
            if info.relasz > 0 && !is_section(SHT_RELA, info.rela) {
                return Err("DT_RELA names no section of relocations".into());
            }
            if info.symtab > 0 && !is_section(SHT_DYNSYM, info.symtab) {
                return Err("DT_SYMTAB names no section of symbols".into());
            }
            let relocations =
                RelocSection::parse(self.file.bytes, info.rela, info.relasz, true, context())?;
            for relocation in &relocations {
                if let Some(value) = values.get_mut(&relocation.r_offset) {
                    let addend = relocation.r_addend.map(|addend| addend as u64);
                    let symbol = self.symbol(info.symtab, &relocation)?;
                    let is_here = relocation.r_sym == 0 || symbol.st_shndx != 0;
                    if self.is_out_of_range(&symbol) {
                        return Err("a wrapper's symbol is out of range".into());
                    }
                    *value = addend
                        .filter(|_| is_here)
                        .map(|a| a.wrapping_add(symbol.st_value));
                }
            }
        }
        let mut loaded: Vec<_> = self
            .file
            .sections
            .iter()
            .enumerate()
            .filter(|(_, s)| s.is_alloc() && s.sh_type != SHT_NOBITS && s.sh_size > 0)
            .collect();
        loaded.sort_by_key(|(_, section)| section.sh_addr);
        let resolve = |place| {
            let target = values[&address(place)]?.checked_sub(back)?;
            let below = loaded.partition_point(|(_, section)| section.sh_addr <= target);
            let (index, section) = loaded[..below].last()?;
            let offset = target - section.sh_addr;
            (offset < section.sh_size).then_some((*index, (offset + back) as usize))
        };
        Ok(places.iter().map(resolve).collect())
    }

    /// Follows the pointers at `places` in an object file, as a linker would.
    fn link(&self, places: &[SectionOffset]) -> ReadResult<Vec<Option<SectionOffset>>> {
        let mut targets: HashMap<_, _> = places.iter().map(|&place| (place, None)).collect();
        for section in self.file.sections.iter().filter(|s| s.sh_type == SHT_RELA) {
            let (offset, size) = (section.sh_offset as usize, section.sh_size as usize);
            for relocation in &RelocSection::parse(self.file.bytes, offset, size, true, context())?
            {
                let place = (section.sh_info as usize, relocation.r_offset as usize);
                if let Some(target) = targets.get_mut(&place) {
                    let table = self.file.sections.get(section.sh_link as usize);
                    let table = table.filter(|table| table.sh_type == SHT_SYMTAB);
                    let table = table.ok_or("relocations have no symbol table")?;
                    let symbol = self.symbol(table.sh_offset as usize, &relocation)?;
                    let offset = symbol
                        .st_value
                        .wrapping_add_signed(relocation.r_addend.unwrap_or(0));
                    let home = self.file.sections.get(symbol.st_shndx);
                    let home =
                        home.filter(|_| ![0, SHN_XINDEX as usize].contains(&symbol.st_shndx));
                    if relocation.r_sym as u64 >= table.sh_size / SIZEOF_SYM as u64
                        || home.is_some_and(|home| symbol.st_value > home.sh_size)
                    {
                        return Err("a wrapper's symbol is out of range".into());
                    }
                    *target = home.map(|_| (symbol.st_shndx, offset as usize));
                }
            }
        }
        Ok(places.iter().map(|place| targets[place]).collect())
    }

    /// Whether a symbol of a linked file names a section that does not hold it.
    fn is_out_of_range(&self, symbol: &Sym) -> bool {
        let holds_it = |s: &SectionHeader| symbol.st_value.wrapping_sub(s.sh_addr) <= s.sh_size;
        (1..SHN_LORESERVE as usize).contains(&symbol.st_shndx)
            && !self
                .file
                .sections
                .get(symbol.st_shndx)
                .is_some_and(holds_it)
    }

    fn symbol(&self, table: usize, relocation: &Reloc) -> ReadResult<Sym> {
        let symbols = Symtab::parse(self.file.bytes, table, relocation.r_sym + 1, context())?;
        Ok(symbols.get(relocation.r_sym).ok_or("a symbol is missing")?)
    }
}
