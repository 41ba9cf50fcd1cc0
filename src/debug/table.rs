//! One debug section, from its stored form to plain numbers and back.
//!
//! The repairs know nothing of compression or relocations. They read a section as a linker would
//! have written it, and edit fields. Each relocation is then made to yield what its field holds.

use std::borrow::Cow;
use std::ops::Range;

use super::compression::{EncodedSection, ExpansionLimit};
use super::cursor::{Cursor, NumberField, cannot_follow, damaged};
use super::edits::SectionEdits;
use crate::elf::relocation::{Base, StoredBits, formula};
use crate::elf::{Draft, Object, Relocation, RelocationTable, Section};
use crate::error::Result;
use crate::layout::{AddressMap, Old, SectionMap};

pub struct Table<'a> {
    pub input: OldBytes<'a>,
    pub edits: SectionEdits<'a>,
    /// `None` if the object has no such section, which then reads as empty.
    source: Option<StoredSection<'a>>,
}

/// The old bytes, expanded and relocated.
pub struct OldBytes<'a> {
    name: &'a [u8],
    bytes: Cow<'a, [u8]>,
    /// If there are relocations: the sorted offsets of the fields tied to code, and their targets.
    code_fields: Option<Vec<(usize, u64)>>,
}

struct StoredSection<'a> {
    index: usize,
    stored: EncodedSection<'a>,
    /// Expanded, but not relocated.
    plain: Cow<'a, [u8]>,
    relocations: Vec<&'a RelocationTable>,
}

/// A relocation against something in this object, and the field that it fills.
struct RelocatedField {
    field: NumberField,
    base: Base,
    bits: StoredBits,
    place: u64,
    target: u64,
    to_code: bool,
}

impl RelocatedField {
    fn new(
        object: &Object,
        table: &RelocationTable,
        entry: &Relocation,
        section: Cursor,
    ) -> Result<Option<Self>> {
        let (Some((base, bits)), Some(target)) =
            (formula(entry.kind), object.target_of(table, entry))
        else {
            return Ok(None);
        };
        let home = object.symbol_of(table, entry).and_then(|s| s.section);
        let code = home
            .map(|home| &object.sections[home])
            .filter(|home| home.is_code());
        // For any other target, the new addend would depend on the synthetic addresses.
        let is_address = |code: &Section| {
            matches!(bits, StoredBits::All | StoredBits::Low)
                && (code.address..=code.addresses().end).contains(&target)
        };
        if object.is_relocatable() && !code.is_none_or(is_address) {
            let why = format_args!(
                "the relocation at {:#x} gives no address in its code",
                entry.offset
            );
            return Err(cannot_follow(section.section, why));
        }
        Ok(Some(Self {
            field: section.seek(entry.offset)?.fixed(bits.size() as u8)?,
            base,
            bits,
            place: object.place_of(table, entry),
            target,
            to_code: code.is_some(),
        }))
    }

    /// What the field holds for a target.
    fn value(&self, target: u64) -> u64 {
        let origin = if self.base == Base::Absolute {
            0
        } else {
            self.place
        };
        let stored = u64::from_le_bytes(self.bits.stored(target.wrapping_sub(origin)));
        stored & u64::MAX >> (64 - 8 * self.field.size)
    }

    /// Whether the field holds what the relocation gives. It does not if the linker folded its code
    /// into other code, and left a tombstone.
    fn agrees(&self) -> bool {
        self.field.value == self.value(self.target)
    }

    /// The target that makes the relocation yield what the field now holds.
    fn new_target(&self, map: &AddressMap, now: NumberField, place: u64) -> u64 {
        let likely = if self.to_code {
            map.pointee(Old(self.target)).0
        } else {
            self.target
        };
        if !self.agrees() || !matches!(self.bits, StoredBits::All | StoredBits::Low) {
            return likely;
        }
        // The field may hold only the low bits of a distance between synthetic addresses.
        let value = now
            .value
            .wrapping_sub(Self { place, ..*self }.value(likely));
        likely.wrapping_add(NumberField { value, ..now }.signed())
    }
}

impl OldBytes<'_> {
    pub fn cursor(&self) -> Cursor<'_> {
        Cursor::new(self.name, &self.bytes)
    }

    /// Fails if two of these parts share a byte, which could then need two values.
    pub fn check_apart(&self, mut parts: Vec<Range<usize>>, why: &str) -> Result<()> {
        parts.sort_unstable_by_key(|part| part.start);
        let shared = parts.windows(2).find(|pair| pair[1].start < pair[0].end);
        shared.map_or(Ok(()), |pair| Err(damaged(self.name, pair[1].start, why)))
    }

    /// Whether a field holds a code address, if relocations can tell.
    pub fn names_code(&self, field: NumberField) -> Option<bool> {
        self.code_fields
            .is_some()
            .then(|| self.code_target(field).is_some())
    }

    /// How many fields relocations tie to code.
    pub fn code_field_count(&self) -> usize {
        self.code_fields.as_ref().map_or(0, Vec::len)
    }

    /// The code that a relocation ties a field to.
    pub fn code_target(&self, field: NumberField) -> Option<u64> {
        let fields = self.code_fields.as_ref()?;
        let found = fields.binary_search_by_key(&field.at, |&(at, _)| at);
        Some(fields[found.ok()?].1)
    }
}

impl<'a> Table<'a> {
    pub fn absent(name: &'static str) -> Self {
        Self {
            input: OldBytes {
                name: name.as_bytes(),
                bytes: Cow::default(),
                code_fields: None,
            },
            edits: SectionEdits::new(name.as_bytes(), Vec::new()),
            source: None,
        }
    }

    /// Reads a section. Each field that a relocation ties to code is first set to the new address
    /// of that code. This also covers the fields of formats that no repair parses.
    pub fn open(
        object: &'a Object<'a>,
        index: usize,
        relocations: Vec<&'a RelocationTable>,
        map: &AddressMap,
        allowance: &mut ExpansionLimit,
    ) -> Result<Self> {
        let section = &object.sections[index];
        let stored = EncodedSection::parse(section.name, section.header.sh_flags.0, section.data)?;
        let plain = stored.expand(allowance)?;
        let (mut old, mut new) = (plain.clone(), plain.to_vec());
        let (mut code_fields, mut fields) = (Vec::new(), Vec::new());
        for table in &relocations {
            for entry in &table.entries {
                let input = Cursor::new(section.name, &plain);
                let Some(mut relocated) = RelocatedField::new(object, table, entry, input)? else {
                    continue;
                };
                fields.push(relocated.field.at..relocated.field.end());
                if object.is_relocatable() {
                    relocated.field.value = relocated.value(relocated.target);
                    relocated.field.store(old.to_mut(), relocated.field.value);
                    relocated.field.store(&mut new, relocated.field.value);
                }
                if relocated.to_code && relocated.agrees() {
                    relocated.field.store(
                        &mut new,
                        relocated.value(map.pointee(Old(relocated.target)).0),
                    );
                    code_fields.push((relocated.field.at, relocated.target));
                }
            }
        }
        code_fields.sort_unstable();
        let input = OldBytes {
            name: section.name,
            bytes: old,
            code_fields: (!relocations.is_empty()).then_some(code_fields),
        };
        input.check_apart(fields, "two relocations overlap")?;
        Ok(Self {
            input,
            edits: SectionEdits::new(section.name, new),
            source: Some(StoredSection {
                index,
                stored,
                plain,
                relocations,
            }),
        })
    }

    /// 0 unless the section is allocated.
    pub fn old_address(&self, draft: &Draft) -> u64 {
        self.source
            .as_ref()
            .map_or(0, |source| draft.object.sections[source.index].address)
    }

    /// Finds room for the section, whose splices must all be made, and returns its new address.
    pub fn place(&self, map: &AddressMap, draft: &mut Draft) -> u64 {
        let object = draft.object;
        let index = self.source.as_ref().map(|source| source.index);
        let Some(index) = index.filter(|&index| object.sections[index].is_allocated()) else {
            return 0;
        };
        let address = draft.make_room(index, self.edits.new_size() as u64);
        // Code that moved behind gigabytes of variables is out of reach of 32-bit pointers.
        let is_far = |code: &SectionMap| code.new.end.0 > address + i32::MAX as u64;
        if map.sections.iter().any(is_far) && !object.is_relocatable() {
            draft.append(index);
        }
        draft.address(index)
    }

    /// Puts the section and its relocations in the draft. An unchanged one keeps its bytes.
    pub fn close(self, map: &AddressMap, draft: &mut Draft) -> Result<()> {
        let Self {
            input,
            mut edits,
            source,
        } = self;
        let Some(source) = source else { return Ok(()) };
        let object = draft.object;
        let mut duplicates = std::mem::take(&mut edits.duplicates);
        duplicates.sort_unstable();
        let places = source.relocations.iter().map(|table| {
            let entries = table.entries.iter().flat_map(|entry| {
                let first = duplicates.partition_point(|&(old, _)| (old as u64) < entry.offset);
                let copies = duplicates[first..].iter();
                let copies = copies.take_while(|&&(old, _)| old as u64 == entry.offset);
                let offsets = copies.map(|&(_, new)| new as u64);
                let offsets = offsets.chain([edits.moved_offset(entry.offset)]);
                offsets.map(move |offset| (offset, entry))
            });
            let mut entries: Vec<_> = entries.collect();
            entries.sort_by_key(|&(offset, _)| offset);
            (*table, entries)
        });
        let places: Vec<_> = places.collect();
        let mut bytes = edits.into_bytes()?;
        for (table, old_entries) in places {
            let mut entries = Vec::with_capacity(old_entries.len());
            for (offset, old) in old_entries {
                let mut entry = Relocation { offset, ..*old };
                if let Some(relocated) = RelocatedField::new(object, table, old, input.cursor())? {
                    let size = relocated.field.size;
                    let now = Cursor::new(input.name, &bytes).seek(offset)?.fixed(size)?;
                    let target =
                        relocated.new_target(map, now, draft.address(source.index) + offset);
                    entry.addend = target.wrapping_sub(draft.symbol_address(table, old)) as i64;
                    if object.is_relocatable() {
                        let stored = &source.plain[relocated.field.at..relocated.field.end()];
                        bytes[now.at..now.end()].copy_from_slice(stored);
                    }
                }
                entries.push(entry);
            }
            draft.set_relocations(table, entries);
        }
        if bytes != *source.plain {
            let stored = source.stored.pack(bytes);
            draft.replace(
                source.index,
                stored.map_err(|e| cannot_follow(input.name, e))?,
            );
        }
        Ok(())
    }
}
