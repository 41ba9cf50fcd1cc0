//! The sections that describe code, as a debugger would have them: expanded and relocated.

use std::borrow::Cow;
use std::collections::BTreeMap;

use gimli::{EndianSlice, LittleEndian};
use goblin::elf::section_header::SHT_RELA;

use crate::debug::{Allowance, Stored, describes_code, plain_name};
use crate::elf::Object;
use crate::elf::relocation::{Base, formula};
use crate::verify::Check;
use crate::verify::file::File;
use crate::verify::tables::resolve;

pub type Bytes<'a> = EndianSlice<'a, LittleEndian>;

struct Section<'a> {
    name: &'a [u8],
    address: u64,
    data: Cow<'a, [u8]>,
}

/// By section index.
pub struct Sections<'a>(BTreeMap<usize, Section<'a>>);

impl<'a> Sections<'a> {
    pub fn read(file: &File<'a>, object: &Object<'a>) -> Check<Self> {
        const READ: [&str; 4] = ["aranges", "frame", "info", "line"];
        const FOR_UNITS: [&str; 6] = ["abbrev", "addr", "loc", "loclists", "ranges", "rnglists"];
        let has_units = (object.sections.iter())
            .any(|section| plain_name(section.name) == b"debug_info" && !section.data.is_empty());
        let is_read = |name: &[u8]| {
            let kind = name.strip_prefix(b"debug_").unwrap_or_default();
            let is_among = |kinds: &[&str]| kinds.iter().any(|read| read.as_bytes() == kind);
            name == b"eh_frame" || is_among(&READ) || (has_units && is_among(&FOR_UNITS))
        };
        let mut allowance = Allowance::for_file(file.bytes);
        let mut sections = BTreeMap::new();
        for (index, section) in object.sections.iter().enumerate() {
            let name = plain_name(section.name);
            if describes_code(section) && is_read(name) && !section.data.is_empty() {
                let flags = file.sections[index].sh_flags;
                let data = Stored::parse(section.name, flags, file.data(index))
                    .and_then(|stored| stored.expand(&mut allowance))
                    .map_err(|error| error.to_string())?;
                let address = section.address;
                sections.insert(
                    index,
                    Section {
                        name,
                        address,
                        data,
                    },
                );
            }
        }
        for (table, header) in file.sections.iter().enumerate() {
            let is_pending = file.is_relocatable() && header.sh_type == SHT_RELA;
            if let (true, Some(section)) = (is_pending, sections.get_mut(&(header.sh_info as _))) {
                section.relocate(file, object, table)?;
            }
        }
        Ok(Self(sections))
    }

    /// The address and bytes of each section with a name, such as `.debug_info`.
    pub fn all(&self, name: &'static str) -> impl Iterator<Item = (u64, Bytes<'_>)> {
        let named = (self.0.values()).filter(|section| section.name == &name.as_bytes()[1..]);
        named.map(|section| (section.address, Bytes::new(&section.data, LittleEndian)))
    }

    pub fn first(&self, name: &'static str) -> Bytes<'_> {
        self.all(name).next().unwrap_or_default().1
    }

    pub fn size(&self) -> usize {
        self.0.values().map(|section| section.data.len()).sum()
    }
}

impl Section<'_> {
    fn relocate(&mut self, file: &File, object: &Object, table: usize) -> Check {
        let symbols = file.symbols(file.sections[table].sh_link as usize)?;
        for entry in &file.relocations(table)? {
            let relocation = resolve(file, object, table, &symbols, &entry);
            let (value, bits) = match formula(entry.r_type) {
                Some((Base::Absolute, bits)) => (relocation.target, bits),
                Some((Base::Place, bits)) => {
                    (relocation.target.wrapping_sub(relocation.place), bits)
                }
                _ => continue,
            };
            let tail = self.data.to_mut().get_mut(entry.r_offset as usize..);
            if let Some(field) = tail.and_then(|tail| tail.get_mut(..bits.size())) {
                field.copy_from_slice(&bits.stored(value)[..bits.size()]);
            }
        }
        Ok(())
    }
}
