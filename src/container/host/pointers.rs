//! Finds all data that points into a section that moves or is refilled, and its new value.
//!
//! | The pointer is in | Its value is in |
//! | --- | --- |
//! | A shared library or PIE | the addend of `R_X86_64_RELATIVE`; GNU linkers repeat it in the field |
//! | The same, with RELR | the field that the relocation names |
//! | An executable that is not PIE | the field, and no relocation names it |
//! | An object file, or `-fgpu-rdc` code | the symbol and addend of `R_X86_64_64` |
//!
//! The end of an OpenMP image can be the start of the next one, or of the next section. So a pointer
//! to it is known by its place, right behind the pointer to the image's start, and not by its value.

use foldhash::{HashMap, HashSet};
use object::elf::{self, Dyn64, Rela64, Sym64};
use object::read::elf::{Rela, SectionHeader, Sym};
use object::{LittleEndian as LE, SectionIndex};

use super::elf::{Elf, HostSection, Segment, damaged};
use super::{FATBIN, Rewritten, WRAPPER_HEAD, WRAPPERS, holds_device_code};
use crate::container::bytes::integer;
use crate::container::row::{Row, RowSpan};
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
pub(super) struct MovedSection<'a> {
    pub(super) section: &'a HostSection<'a>,
    pub(super) address: usize,
    row: Option<&'a Row<'a>>,
}

impl<'a> MovedSection<'a> {
    pub(super) fn row((section, row): &'a Rewritten, address: usize) -> Self {
        Self {
            row: Some(row),
            ..Self::table(section, address)
        }
    }

    pub(super) fn table(section: &'a HostSection, address: usize) -> Self {
        Self {
            section,
            address,
            row: None,
        }
    }

    pub(super) fn size(&self) -> usize {
        self.row.map_or(self.section.size, Row::size)
    }

    /// Whether a pointer that the runtime is given would go stale.
    fn shifts(&self) -> bool {
        let mut parts = self.row.iter().flat_map(|row| &row.parts);
        self.address != self.section.address
            || (self.row.is_some() && self.section.name != FATBIN)
            || parts.any(|part| part.span.old.start != part.span.new.start)
    }

    /// Whether a bundle that started at `address` still does.
    pub(super) fn keeps(&self, address: usize) -> bool {
        let part = self
            .row
            .and_then(|row| row.part_at(address.wrapping_sub(self.section.address)));
        part.is_some_and(|part| self.address + part.new.start == address)
    }

    fn span_at(&self, address: usize) -> Option<&'a RowSpan> {
        self.row?
            .span_at(address.wrapping_sub(self.section.address))
    }

    /// Whether the section, a bundle or an image started at the old `address`.
    pub(super) fn starts_at(&self, address: usize) -> bool {
        address == self.section.address || self.span_at(address).is_some()
    }

    /// Whether the section, a bundle or an image started at the old `address`, or an image ended there.
    pub(super) fn is_bounded_by(&self, address: usize) -> bool {
        let offset = address.wrapping_sub(self.section.address);
        let ends = |row: &Row| {
            row.images
                .binary_search_by_key(&offset, |image| image.old.end)
                .is_ok()
        };
        self.starts_at(address) || self.row.is_some_and(ends)
    }

    /// The new addresses of the bundle or image that lay from `start` to `end`.
    fn follow_bounds(&self, start: usize, end: usize) -> Option<[usize; 2]> {
        let span = self
            .span_at(start)
            .filter(|span| start + span.old.len() == end)?;
        Some([span.new.start, span.new.end].map(|offset| self.address + offset))
    }

    /// The new address of what started at `address`, or with `as_end`, of what ended there.
    fn follow(&self, address: usize, as_end: bool) -> Option<usize> {
        let offset = address.checked_sub(self.section.address)?;
        let Some(row) = self.row else {
            return self.address.checked_add(offset);
        };
        let started = row.parts.partition_point(|p| {
            p.span.old.start < offset || (p.span.old.start == offset && !as_end)
        });
        let new = match row.parts[..started].last().map(|part| &part.span) {
            None => offset,
            Some(part) if offset == part.old.start => part.new.start,
            Some(part) if (part.old.end..=self.section.size).contains(&offset) => part.new.end,
            Some(_) => return None,
        };
        Some(self.address + new)
    }
}

#[derive(Default)]
pub(super) struct Repairs {
    /// The places in the file whose 64-bit value must change, each with its new value.
    pub(super) words: Vec<(usize, usize)>,
    /// The places of the pairs of pointers that bound an image.
    pub(super) bounds: Vec<usize>,
}

/// `moved` is in the order of the old addresses.
pub(super) fn repairs(elf: &Elf, segments: &[Segment], moved: &[MovedSection]) -> Result<Repairs> {
    let occupied = elf
        .sections
        .iter()
        .filter(|s| s.is_allocated() && s.size > 0);
    let ends: HashSet<_> = occupied.map(|section| section.in_memory().end).collect();
    let rows = moved.iter().filter(|moved| moved.row.is_some());
    let starts = rows.map(|moved| moved.section.address);
    let mut search = PointerSearch {
        seams: starts.filter(|start| ends.contains(start)).collect(),
        elf,
        loads: segments.iter().copied().filter(Segment::is_load).collect(),
        moved,
        pointers: Vec::new(),
        symbols: HashMap::default(),
        repairs: Repairs::default(),
    };
    let is_symbols = |s: &&HostSection| [elf::SHT_SYMTAB, elf::SHT_DYNSYM].contains(&s.kind());
    if elf.sections.iter().filter(is_symbols).count() > 2 {
        return Err(damaged("it has more than two symbol tables"));
    }
    for table in elf.sections.iter().filter(is_symbols) {
        search.symbols_of(table)?;
    }
    let any_shifts = moved.iter().any(MovedSection::shifts);
    let may_hold_bare_pointers = |section: &HostSection| {
        elf.kind() == elf::ET_EXEC || (elf.kind() == elf::ET_DYN && section.name == WRAPPERS)
    };
    let is_data = |s: &HostSection| {
        s.kind() == elf::SHT_PROGBITS && s.is_allocated() && !s.is_code() && !holds_device_code(s)
    };
    for section in &elf.sections {
        match section.kind() {
            elf::SHT_RELA | elf::SHT_RELR => search.relocations_of(section)?,
            elf::SHT_DYNAMIC => search.tags_of(section)?,
            _ if may_hold_bare_pointers(section) && is_data(section) => search.words_of(section),
            kind if any_shifts && OTHER_RELOCATIONS.contains(&kind) => {
                return Err(refused!(
                    "device code must move, but the relocations of {} are in a form that cannot be repaired",
                    printable(section.name)
                ));
            }
            _ => {}
        }
    }
    search.resolve()
}

struct PointerSearch<'a> {
    elf: &'a Elf<'a>,
    loads: Vec<Segment>,
    /// In the order of their old addresses.
    moved: &'a [MovedSection<'a>],
    pointers: Vec<HostPointer<'a>>,
    /// The symbols in moved sections, by table and number: the section, and old and new value.
    symbols: HashMap<(usize, usize), (MovedSection<'a>, usize, usize)>,
    /// The addresses at which device code starts right where another section ends.
    seams: HashSet<usize>,
    repairs: Repairs,
}

/// A pointer into a section that changes, or to its end.
struct HostPointer<'a> {
    /// The file offset of the field that holds it once the file is loaded.
    place: Option<usize>,
    old: usize,
    /// The section that it leads into, unless it only leads to its end.
    moved: Option<MovedSection<'a>>,
    source: PointerSource<'a>,
}

enum PointerSource<'a> {
    /// An address in this file, which is in `addend` if there is one.
    Relative { addend: Option<usize> },
    /// An addend to a symbol, whose new value is `base`.
    Symbol { addend: usize, base: usize },
    /// A word that no relocation names, which may be no pointer at all.
    Word { section: &'a HostSection<'a> },
}

fn points_inside(what: &str) -> Error {
    refused!("{what} points into the middle of a bundle, whose layout changes")
}

impl<'a> PointerSearch<'a> {
    fn symbols_of(&mut self, table: &HostSection) -> Result<()> {
        let index = SectionIndex(table.index);
        let symbols = self
            .elf
            .table
            .symbol_table_by_index(LE, self.elf.bytes, index);
        let symbols = symbols.map_err(damaged)?;
        let mut by_section = vec![None; self.elf.sections.len()];
        for moved in self.moved {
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
            self.repairs
                .words
                .extend([(row + 8, new), (row + 16, end - new)]);
            self.symbols
                .insert((table.index, number.0), (moved, old, new));
        }
        Ok(())
    }

    fn relocations_of(&mut self, section: &HostSection) -> Result<()> {
        let (header, bytes) = (section.header, self.elf.bytes);
        if let Some(places) = header.relr(LE, bytes).map_err(damaged)? {
            for place in places {
                self.relative(self.file_offset(place as usize), None);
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
    fn relocation(
        &mut self,
        section: &HostSection,
        entry: &Rela64<LE>,
        addend: usize,
    ) -> Result<()> {
        let (kind, offset) = (entry.r_type(LE, false), entry.r_offset(LE) as usize);
        if kind == elf::R_X86_64_RELATIVE {
            self.relative(self.file_offset(offset), Some(addend));
            return Ok(());
        }
        let key = (section.header.link(LE).0, entry.r_sym(LE, false) as usize);
        let Some(&(moved, old, new)) = self.symbols.get(&key) else {
            return Ok(());
        };
        let target = old.wrapping_add(self.word(addend));
        match kind {
            elf::R_X86_64_64 => self.pointers.push(HostPointer {
                place: match self.elf.kind() {
                    elf::ET_REL => self
                        .elf
                        .sections
                        .get(section.header.sh_info(LE) as usize)
                        .and_then(|home| (offset < home.bytes.len()).then(|| home.offset + offset)),
                    _ => self.file_offset(offset),
                },
                old: target,
                moved: Some(moved),
                source: PointerSource::Symbol { addend, base: new },
            }),
            elf::R_X86_64_GLOB_DAT | elf::R_X86_64_NONE => {}
            // An offset from the program counter is taken from the end of its four bytes.
            _ if moved.shifts()
                || !(moved.keeps(target) || moved.keeps(target.wrapping_add(4))) =>
            {
                return Err(refused!(
                    "{} must change, but a relocation in {} shows that host code addresses it",
                    printable(moved.section.name),
                    printable(section.name)
                ));
            }
            _ => {}
        }
        Ok(())
    }

    /// A pointer at `place` that is an address in this file, with its value at `addend` if given.
    fn relative(&mut self, place: Option<usize>, addend: Option<usize>) {
        if let Some(at) = addend.or(place) {
            self.consider(place, self.word(at), PointerSource::Relative { addend });
        }
    }

    fn consider(&mut self, place: Option<usize>, old: usize, source: PointerSource<'a>) {
        let moved = self.holding(old);
        if moved.is_some() || self.holding(old.wrapping_sub(1)).is_some() {
            self.pointers.push(HostPointer {
                place,
                old,
                moved,
                source,
            });
        }
    }

    fn tags_of(&mut self, section: &HostSection) -> Result<()> {
        let entries = section.header.data_as_array(LE, self.elf.bytes);
        let entries: &[Dyn64<LE>] = entries.map_err(damaged)?;
        for (number, entry) in entries.iter().enumerate() {
            if TABLE_TAGS.contains(&entry.d_tag.get(LE)) {
                self.relative(Some(section.offset + number * size_of_val(entry) + 8), None);
            }
        }
        Ok(())
    }

    fn words_of(&mut self, section: &'a HostSection<'a>) {
        let first = section.address.wrapping_neg() % 8;
        for at in (first..section.bytes.len().saturating_sub(7)).step_by(8) {
            let place = section.offset + at;
            self.consider(
                Some(place),
                self.word(place),
                PointerSource::Word { section },
            );
        }
    }

    /// Gives each pointer its new value.
    fn resolve(mut self) -> Result<Repairs> {
        let placed = || {
            self.pointers
                .iter()
                .filter_map(|pointer| Some((pointer.place?, pointer)))
        };
        let values: HashMap<_, _> = placed()
            .map(|(place, pointer)| (place, pointer.old))
            .collect();
        let mut bounds = HashMap::default();
        for (place, start) in placed() {
            if let Some((moved, &end)) = start.moved.zip(values.get(&(place + 8)))
                && let Some([start, end]) = moved.follow_bounds(start.old, end)
            {
                bounds.extend([(place, start), (place + 8, end)]);
                self.repairs.bounds.push(place);
            }
        }
        for pointer in &self.pointers {
            let bound = pointer.place.and_then(|place| bounds.get(&place).copied());
            let Some(new) = bound.map_or_else(|| self.follow(pointer), |new| Ok(Some(new)))? else {
                continue;
            };
            let copy = pointer
                .place
                .filter(|&place| self.word(place) == pointer.old);
            let (fields, value) = match pointer.source {
                PointerSource::Symbol { addend, base } => {
                    ([Some(addend), None], new.wrapping_sub(base))
                }
                PointerSource::Relative { addend } => ([addend, copy], new),
                PointerSource::Word { .. } => ([None, copy], new),
            };
            self.repairs
                .words
                .extend(fields.into_iter().flatten().map(|at| (at, value)));
        }
        Ok(self.repairs)
    }

    /// The new value of a pointer that is not one of a pair; `None` if it stays as it is.
    fn follow(&self, pointer: &HostPointer) -> Result<Option<usize>> {
        let HostPointer { place, old, .. } = *pointer;
        let Some(moved) = pointer.moved else {
            return Ok(None);
        };
        let (new, name) = (moved.follow(old, false), printable(moved.section.name));
        let in_wrapper = place.is_some_and(|at| self.elf.bytes[..at].ends_with(WRAPPER_HEAD));
        match pointer.source {
            // For a word that points into the middle, the old bytes stay loaded.
            PointerSource::Word { .. } if !moved.starts_at(old) || new == Some(old) => Ok(None),
            PointerSource::Word { section } if !in_wrapper => Err(refused!(
                "what lies at {old:#x} must move, but a word in {} may point to it: \
                 rewrite the .o files before the link",
                printable(section.name)
            )),
            _ if new.is_none() => Err(points_inside(&format!("a pointer to {old:#x} in {name}"))),
            PointerSource::Relative { .. }
                if new != Some(old) && !in_wrapper && self.seams.contains(&old) =>
            {
                Err(refused!(
                    "a pointer to {old:#x} may mean {name}, which must move, \
                 or the end of the section before it"
                ))
            }
            _ => Ok(new),
        }
    }

    fn holding(&self, address: usize) -> Option<MovedSection<'a>> {
        holding(self.moved, address).copied()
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
pub(super) fn holding<'a, 'b>(
    moved: &'a [MovedSection<'b>],
    address: usize,
) -> Option<&'a MovedSection<'b>> {
    let below = moved.partition_point(|moved| moved.section.address <= address);
    moved[..below]
        .last()
        .filter(|moved| moved.section.in_memory().contains(&address))
}
