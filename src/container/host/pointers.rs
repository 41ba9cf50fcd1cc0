//! Finds all data that points into a section that moves or is refilled, and its new value.
//!
//! | The pointer is in | Its value is in |
//! | --- | --- |
//! | A shared library or PIE | the addend of `R_X86_64_RELATIVE`; GNU linkers repeat it in the field |
//! | The same, with RELR | the field that the relocation names |
//! | An executable that is not PIE | the field, and no relocation names it |
//! | An object file, or `-fgpu-rdc` code | the symbol and addend of `R_X86_64_64` |

use foldhash::{HashMap, HashSet};
use object::elf::{self, Dyn64, Rela64, Sym64};
use object::read::elf::{Rela, SectionHeader, Sym};
use object::{LittleEndian as LE, SectionIndex};

use super::elf::{Elf, Section, Segment, damaged};
use super::{Rewritten, WRAPPER_HEAD, WRAPPERS};
use crate::container::bytes::integer;
use crate::container::fatbin::Fatbin;
use crate::error::{Error, Result, printable, refused};

/// The tags that hold the address of a table that can make way for program headers.
const TABLE_TAGS: [elf::DynamicTag; 7] = [
    elf::DT_SYMTAB,
    elf::DT_STRTAB,
    elf::DT_HASH,
    elf::DT_GNU_HASH,
    elf::DT_VERSYM,
    elf::DT_VERDEF,
    elf::DT_VERNEED,
];

/// Forms of relocation that glibc does not load and compilers do not write unless asked.
const OTHER_RELOCATIONS: [elf::SectionType; 5] = [
    elf::SHT_REL,
    elf::SHT_CREL,
    elf::SHT_ANDROID_REL,
    elf::SHT_ANDROID_RELA,
    elf::SHT_ANDROID_RELR,
];

/// A section with a new address, new content, or both.
#[derive(Clone, Copy)]
pub(super) struct Moved<'a> {
    pub(super) section: &'a Section<'a>,
    pub(super) address: usize,
    fatbin: Option<&'a Fatbin<'a>>,
}

impl<'a> Moved<'a> {
    pub(super) fn fatbin((section, fatbin): &'a Rewritten, address: usize) -> Self {
        Self {
            fatbin: Some(fatbin),
            ..Self::table(section, address)
        }
    }

    pub(super) fn table(section: &'a Section, address: usize) -> Self {
        Self {
            section,
            address,
            fatbin: None,
        }
    }

    pub(super) fn size(&self) -> usize {
        self.fatbin.map_or(self.section.size, Fatbin::size)
    }

    /// Whether a pointer to the section or to one of its bundles would go stale.
    pub(super) fn shifts(&self) -> bool {
        let mut bundles = self.fatbin.iter().flat_map(|fatbin| &fatbin.bundles);
        self.address != self.section.address || bundles.any(|b| b.old.start != b.new.start)
    }

    /// Whether the section or one of its bundles started at the old `address`.
    pub(super) fn starts_at(&self, address: usize) -> bool {
        let offset = address.wrapping_sub(self.section.address);
        let is_bundle = |f: &Fatbin| {
            f.bundles
                .binary_search_by_key(&offset, |b| b.old.start)
                .is_ok()
        };
        offset == 0 || self.fatbin.is_some_and(is_bundle)
    }

    /// The new address of what started at `address`, or with `as_end`, of what ended there.
    fn follow(&self, address: usize, as_end: bool) -> Option<usize> {
        let offset = address.checked_sub(self.section.address)?;
        let Some(fatbin) = self.fatbin else {
            return self.address.checked_add(offset);
        };
        let started = (fatbin.bundles)
            .partition_point(|b| b.old.start < offset || (b.old.start == offset && !as_end));
        let new = match fatbin.bundles[..started].last() {
            None => offset,
            Some(bundle) if offset == bundle.old.start => bundle.new.start,
            Some(bundle) if (bundle.old.end..=self.section.size).contains(&offset) => {
                bundle.new.end
            }
            Some(_) => return None,
        };
        Some(self.address + new)
    }
}

/// The places in the file whose 64-bit value must change, each with its new value.
pub(super) fn repairs(
    elf: &Elf,
    segments: &[Segment],
    moved: &[Moved],
) -> Result<Vec<(usize, usize)>> {
    let occupied = elf
        .sections
        .iter()
        .filter(|s| s.is_allocated() && s.size > 0);
    let ends: HashSet<_> = occupied.map(|section| section.in_memory().end).collect();
    let fatbins = moved.iter().filter(|moved| moved.fatbin.is_some());
    let starts = fatbins.map(|moved| moved.section.address);
    let mut search = Search {
        seams: starts.filter(|start| ends.contains(start)).collect(),
        elf,
        loads: segments.iter().copied().filter(Segment::is_load).collect(),
        moved: moved.to_vec(),
        symbols: HashMap::default(),
        repairs: Vec::new(),
    };
    search.moved.sort_by_key(|moved| moved.section.address);
    let is_symbols = |s: &&Section| [elf::SHT_SYMTAB, elf::SHT_DYNSYM].contains(&s.kind());
    if elf.sections.iter().filter(is_symbols).count() > 2 {
        return Err(damaged("it has more than two symbol tables"));
    }
    for table in elf.sections.iter().filter(is_symbols) {
        search.symbols_of(table)?;
    }
    let any_shifts = moved.iter().any(Moved::shifts);
    let may_hold_bare_pointers = |section: &Section| {
        elf.kind() == elf::ET_EXEC || (elf.kind() == elf::ET_DYN && section.name == WRAPPERS)
    };
    for section in &elf.sections {
        match section.kind() {
            elf::SHT_RELA | elf::SHT_RELR => search.relocations_of(section)?,
            elf::SHT_DYNAMIC => search.tags_of(section)?,
            elf::SHT_PROGBITS if any_shifts && may_hold_bare_pointers(section) => {
                search.words_of(section)?
            }
            kind if any_shifts && OTHER_RELOCATIONS.contains(&kind) => {
                return Err(refused!(
                    "bundles must move, but the relocations of {} are in a form that cannot be repaired",
                    printable(section.name)
                ));
            }
            _ => {}
        }
    }
    Ok(search.repairs)
}

struct Search<'a> {
    elf: &'a Elf<'a>,
    loads: Vec<Segment>,
    /// In the order of their old addresses.
    moved: Vec<Moved<'a>>,
    /// The symbols in moved sections, by table and number: the section, and old and new value.
    symbols: HashMap<(usize, usize), (Moved<'a>, usize, usize)>,
    /// The addresses at which a fatbin starts right where another section ends.
    seams: HashSet<usize>,
    repairs: Vec<(usize, usize)>,
}

fn points_inside(what: &str) -> Error {
    refused!("{what} points into the middle of a bundle, whose layout changes")
}

impl<'a> Search<'a> {
    fn symbols_of(&mut self, table: &Section) -> Result<()> {
        let index = SectionIndex(table.index);
        let symbols = self
            .elf
            .table
            .symbol_table_by_index(LE, self.elf.bytes, index);
        let symbols = symbols.map_err(damaged)?;
        let mut by_section = vec![None; self.elf.sections.len()];
        for moved in &self.moved {
            by_section[moved.section.index] = Some(*moved);
        }
        for (number, symbol) in symbols.enumerate() {
            let section = symbols
                .symbol_section(LE, symbol, number)
                .map_err(damaged)?;
            let Some(moved) = section.and_then(|index| *by_section.get(index.0)?) else {
                continue;
            };
            let (old, size) = (symbol.st_value(LE) as usize, symbol.st_size(LE) as usize);
            // Linkers attach marks such as `__ehdr_start` to a section that does not hold them.
            if old.wrapping_sub(moved.section.address) > moved.section.size {
                continue;
            }
            let new = moved.follow(old, false);
            let end = old
                .checked_add(size)
                .and_then(|end| moved.follow(end, size > 0));
            let Some((new, end)) = new.zip(end) else {
                let name = symbols.symbol_name(LE, symbol).unwrap_or_default();
                return Err(points_inside(&format!("symbol {}", printable(name))));
            };
            let row = table.offset + number.0 * size_of::<Sym64<LE>>();
            self.repairs.extend([(row + 8, new), (row + 16, end - new)]);
            (self.symbols).insert((table.index, number.0), (moved, old, new));
        }
        Ok(())
    }

    fn relocations_of(&mut self, section: &Section) -> Result<()> {
        let (header, bytes) = (section.header, self.elf.bytes);
        if let Some(places) = header.relr(LE, bytes).map_err(damaged)? {
            for place in places {
                self.relative(self.file_offset(place as usize), None)?;
            }
        }
        if let Some((entries, _)) = header.rela(LE, bytes).map_err(damaged)? {
            for (number, entry) in entries.iter().enumerate() {
                let addend = section.offset + number * size_of_val(entry) + 16;
                self.relocation(section, entry, addend)?;
            }
        }
        Ok(())
    }

    /// One relocation of `section`, whose addend is at the file offset `addend`.
    fn relocation(&mut self, section: &Section, entry: &Rela64<LE>, addend: usize) -> Result<()> {
        let kind = entry.r_type(LE, false);
        if kind == elf::R_X86_64_RELATIVE {
            return self.relative(self.file_offset(entry.r_offset(LE) as usize), Some(addend));
        }
        let key = (section.header.link(LE).0, entry.r_sym(LE, false) as usize);
        let Some(&(moved, old, new)) = self.symbols.get(&key) else {
            return Ok(());
        };
        let what = format!("a relocation in {}", printable(section.name));
        match kind {
            elf::R_X86_64_64 => {
                let target = moved.follow(old.wrapping_add(self.word(addend)), false);
                let target = target.ok_or_else(|| points_inside(&what))?;
                self.repairs.push((addend, target.wrapping_sub(new)));
            }
            elf::R_X86_64_GLOB_DAT | elf::R_X86_64_NONE => {}
            _ if moved.shifts() => {
                return Err(refused!(
                    "{} must move, but {what} shows that host code addresses it",
                    printable(moved.section.name)
                ));
            }
            _ => {}
        }
        Ok(())
    }

    /// A pointer at `place` that is an address in this file, with its value at `addend` if given.
    fn relative(&mut self, place: Option<usize>, addend: Option<usize>) -> Result<()> {
        let Some(old) = addend.or(place).map(|at| self.word(at)) else {
            return Ok(());
        };
        let Some(moved) = self.holding(old) else {
            return Ok(());
        };
        let new = moved.follow(old, false);
        let new = new.ok_or_else(|| points_inside(&format!("a pointer to {old:#x}")))?;
        let in_wrapper = place.is_some_and(|at| self.elf.bytes[..at].ends_with(WRAPPER_HEAD));
        if new != old && !in_wrapper && self.seams.contains(&old) {
            return Err(refused!(
                "a pointer to {old:#x} may mean .hip_fatbin, which must move, \
                 or the end of the section before it"
            ));
        }
        let copy = place.filter(|&place| self.word(place) == old);
        self.repairs
            .extend(addend.into_iter().chain(copy).map(|at| (at, new)));
        Ok(())
    }

    fn tags_of(&mut self, section: &Section) -> Result<()> {
        let entries = section.header.data_as_array(LE, self.elf.bytes);
        let entries: &[Dyn64<LE>] = entries.map_err(damaged)?;
        for (number, entry) in entries.iter().enumerate() {
            if TABLE_TAGS.contains(&entry.d_tag.get(LE)) {
                self.relative(Some(section.offset + number * size_of_val(entry) + 8), None)?;
            }
        }
        Ok(())
    }

    /// Without relocations, a word that equals a bundle's address is surely a pointer only in a
    /// wrapper.
    fn words_of(&mut self, section: &Section) -> Result<()> {
        if !section.is_allocated() || section.is_code() || section.name == super::FATBIN {
            return Ok(());
        }
        let first = section.address.wrapping_neg() % 8;
        for at in (first..section.bytes.len().saturating_sub(7)).step_by(8) {
            let word = self.word(section.offset + at);
            let is_stale =
                |moved: Moved| moved.starts_at(word) && moved.follow(word, false) != Some(word);
            if !self.holding(word).is_some_and(is_stale) {
                continue;
            }
            if !section.bytes[..at].ends_with(WRAPPER_HEAD) {
                return Err(refused!(
                    "what lies at {word:#x} must move, but the word at {:#x} in {} may point to it",
                    section.address + at,
                    printable(section.name)
                ));
            }
            self.relative(Some(section.offset + at), None)?;
        }
        Ok(())
    }

    fn holding(&self, address: usize) -> Option<Moved<'a>> {
        holding(&self.moved, address).copied()
    }

    fn word(&self, offset: usize) -> usize {
        integer(self.elf.bytes, offset, 8).unwrap_or(0)
    }

    /// Where the file keeps the 64-bit field at `address`, unless that is in a section that moves.
    fn file_offset(&self, address: usize) -> Option<usize> {
        let below = self.loads.partition_point(|load| load.address <= address);
        let load = self.loads[..below].last()?;
        let within = address - load.address;
        (within < load.file_size.saturating_sub(7) && self.holding(address).is_none())
            .then(|| load.offset + within)
    }
}

/// The one of `moved`, in the order of their old addresses, that held `address`.
pub(super) fn holding<'a, 'b>(moved: &'a [Moved<'b>], address: usize) -> Option<&'a Moved<'b>> {
    let below = moved.partition_point(|moved| moved.section.address <= address);
    (moved[..below].last()).filter(|moved| moved.section.in_memory().contains(&address))
}
