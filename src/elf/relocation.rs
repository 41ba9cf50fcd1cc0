//! Relocation tables, and what each AMDGPU relocation type stores.

use object::elf;

use super::{Object, Section};

pub const R_AMDGPU_NONE: u32 = 0;
pub const R_AMDGPU_ABS32_LO: u32 = 1;
pub const R_AMDGPU_ABS32_HI: u32 = 2;
pub const R_AMDGPU_ABS64: u32 = 3;
pub const R_AMDGPU_REL32: u32 = 4;
pub const R_AMDGPU_REL64: u32 = 5;
pub const R_AMDGPU_ABS32: u32 = 6;
pub const R_AMDGPU_GOTPCREL: u32 = 7;
pub const R_AMDGPU_GOTPCREL32_LO: u32 = 8;
pub const R_AMDGPU_GOTPCREL32_HI: u32 = 9;
pub const R_AMDGPU_REL32_LO: u32 = 10;
pub const R_AMDGPU_REL32_HI: u32 = 11;
pub const R_AMDGPU_RELATIVE64: u32 = 13;
pub const R_AMDGPU_REL16: u32 = 14;

/// The forms of relocation table that are not read.
const OTHER_TABLE_TYPES: [elf::SectionType; 6] = [
    elf::SHT_REL,
    elf::SHT_RELR,
    elf::SHT_CREL,
    elf::SHT_ANDROID_REL,
    elf::SHT_ANDROID_RELA,
    elf::SHT_ANDROID_RELR,
];

/// One `SHT_RELA` section.
pub struct RelocationTable {
    /// The index of the table's own section.
    pub section: usize,
    /// The section that a static table applies to; `None` for the loader's table.
    pub applies_to: Option<usize>,
    /// An index into [`Object::symbol_tables`].
    pub symbols: Option<usize>,
    pub entries: Vec<Relocation>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Relocation {
    /// The place: an offset in the section that a static table applies to, else an address.
    pub offset: u64,
    pub kind: u32,
    pub symbol: u32,
    pub addend: i64,
}

/// What a relocation's value is counted from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Base {
    /// Symbol + addend.
    Absolute,
    /// Symbol + addend - place.
    Place,
    /// The symbol's GOT slot + addend - place.
    GotSlot,
}

/// Which bits of the value a relocation stores.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StoredBits {
    All,
    Low,
    High,
    /// Dwords from the next instruction, in 16 bits.
    Branch,
}

/// How a relocation type is computed; `None` for `R_AMDGPU_NONE` and unknown types.
pub fn formula(kind: u32) -> Option<(Base, StoredBits)> {
    Some(match kind {
        R_AMDGPU_ABS32_LO | R_AMDGPU_ABS32 => (Base::Absolute, StoredBits::Low),
        R_AMDGPU_ABS32_HI => (Base::Absolute, StoredBits::High),
        R_AMDGPU_ABS64 | R_AMDGPU_RELATIVE64 => (Base::Absolute, StoredBits::All),
        R_AMDGPU_REL32 | R_AMDGPU_REL32_LO => (Base::Place, StoredBits::Low),
        R_AMDGPU_REL32_HI => (Base::Place, StoredBits::High),
        R_AMDGPU_REL64 => (Base::Place, StoredBits::All),
        R_AMDGPU_REL16 => (Base::Place, StoredBits::Branch),
        R_AMDGPU_GOTPCREL | R_AMDGPU_GOTPCREL32_LO => (Base::GotSlot, StoredBits::Low),
        R_AMDGPU_GOTPCREL32_HI => (Base::GotSlot, StoredBits::High),
        _ => return None,
    })
}

impl StoredBits {
    /// The bytes that the place takes.
    pub fn size(self) -> usize {
        match self {
            Self::All => 8,
            Self::Low | Self::High => 4,
            Self::Branch => 2,
        }
    }

    /// The value as stored, in the first [`size`](Self::size) bytes.
    pub fn stored(self, value: u64) -> [u8; 8] {
        let stored = match self {
            Self::All | Self::Low => value,
            Self::High => value >> 32,
            Self::Branch => value.wrapping_sub(4) >> 2,
        };
        stored.to_le_bytes()
    }
}

impl<'a> Object<'a> {
    /// The address of a relocation's place; in a section that is not allocated, its offset.
    pub fn place_of(&self, table: &RelocationTable, entry: &Relocation) -> u64 {
        let section = table.applies_to.map(|index| &self.sections[index]);
        section.map_or(0, |section| section.address) + entry.offset
    }

    /// Symbol + addend, unless the symbol is in no section of this object.
    pub fn target_of(&self, table: &RelocationTable, entry: &Relocation) -> Option<u64> {
        let base = match self.symbol_of(table, entry) {
            Some(symbol) => symbol.section.map(|_| symbol.address)?,
            None if entry.kind == R_AMDGPU_RELATIVE64 => 0,
            None => return None,
        };
        Some(base.wrapping_add_signed(entry.addend))
    }

    /// Every relocation, with its table.
    pub fn relocations(&self) -> impl Iterator<Item = (&RelocationTable, &Relocation)> {
        let tables = self.relocation_tables.iter();
        tables.flat_map(|table| table.entries.iter().map(move |entry| (table, entry)))
    }

    /// A section with relocations that we cannot follow: not RELA, or of an unknown type.
    pub fn unreadable_relocations(&self) -> Option<&Section<'a>> {
        let other_format = self.sections.iter().find(|section| {
            OTHER_TABLE_TYPES.contains(&section.header.sh_type) && !section.data.is_empty()
        });
        other_format.or_else(|| {
            let (table, _) = self
                .relocations()
                .find(|(_, entry)| entry.kind != R_AMDGPU_NONE && formula(entry.kind).is_none())?;
            Some(&self.sections[table.section])
        })
    }
}
