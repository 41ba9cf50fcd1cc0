//! Updates the relocations for the moved code.
//!
//! In a linked object, what a relocation puts into memory is a kept address. A dynamic relocation
//! therefore stays as it is, and a static one gets an addend that makes up for its symbol's move.
//! In a relocatable object, each relocation follows what it refers to. Those of debug and unwind
//! sections are left to `debug`.

use foldhash::HashMap;
use object::elf::{self, DT_FINI, DT_INIT};

use super::islands::Branch;
use super::piece::PieceKind;
use super::{Layout, New, Old, SectionMap, SpanKind};
use crate::elf::relocation::{Base, StoredBits, formula};
use crate::elf::{Descriptor, Draft, Image, Relocation, RelocationTable};
use crate::error::Result;

/// A few bytes to store once the file is laid out.
pub struct StoredValue {
    section: usize,
    offset: u64,
    bytes: [u8; 8],
    size: usize,
}

impl StoredValue {
    pub fn write(&self, image: &mut Image) {
        if let Some(field) = image.field_mut(self.section, self.offset, self.size) {
            field.copy_from_slice(&self.bytes[..self.size]);
        }
    }
}

/// One static relocation on its way from the input to the result.
struct StaticRelocation<'a> {
    /// The section that it applies to, and its map if that is code.
    section: usize,
    code: Option<&'a SectionMap>,
    base: Base,
    bits: StoredBits,
    place: Old,
    new_place: New,
    symbol: Old,
    new_symbol: New,
    /// The map of the code section that its symbol is in.
    symbol_section: Option<&'a SectionMap>,
    /// Its symbol plus its addend.
    target: Old,
}

impl Layout<'_> {
    /// Repairs the draft's tables, and returns the stored fields that change with them.
    pub(super) fn follow_relocations(&self, draft: &mut Draft) -> Result<Vec<StoredValue>> {
        let object = draft.object;
        let kernels = object.kernels.iter().enumerate();
        let entry_fields: HashMap<Old, usize> = kernels
            .map(|(position, kernel)| (Old(kernel.address + Descriptor::ENTRY_FIELD), position))
            .collect();
        let mut fields = self.dynamic_fields();
        for table in &object.relocation_tables {
            let mut entries = Vec::with_capacity(table.entries.len());
            match table.applies_to {
                Some(section) if object.sections[section].describes_code() => continue,
                Some(section) => {
                    for entry in &table.entries {
                        let Some(site) = self.resolve(draft, table, section, entry)? else {
                            continue;
                        };
                        let target = self.new_target(&site, &entry_fields);
                        let start = site.code.map(|code| code.new.start);
                        entries.push(Relocation {
                            offset: start.map_or(entry.offset, |start| site.new_place - start),
                            addend: (target - site.new_symbol) as i64,
                            ..*entry
                        });
                        fields.extend(self.stored_value(&site, target).filter(|_| entry.kind != 0));
                    }
                }
                None => {
                    for entry in &table.entries {
                        let offset = self.dynamic_place(entry)?.0;
                        entries.push(Relocation { offset, ..*entry });
                    }
                }
            }
            draft.set_relocations(table, entries);
        }
        Ok(fields)
    }

    /// The new place of a dynamic relocation. It moves only if it lies inside an instruction.
    fn dynamic_place(&self, entry: &Relocation) -> Result<New> {
        let place = Old(entry.offset);
        let bits = formula(entry.kind).map_or(StoredBits::Low, |formula| formula.1);
        match self
            .map()
            .holding(place)
            .filter(|_| !self.map().is_data(place))
        {
            Some(code) => self.place_in_code(code, place, bits),
            None => Ok(place.unmoved()),
        }
    }

    /// `None` if its place is in data that stayed behind, and so has left the section.
    fn resolve(
        &self,
        draft: &Draft,
        table: &RelocationTable,
        section: usize,
        entry: &Relocation,
    ) -> Result<Option<StaticRelocation<'_>>> {
        let (object, map) = (draft.object, self.map());
        let (base, bits) = formula(entry.kind).unwrap_or((Base::Absolute, StoredBits::Low));
        let place = Old(object.place_of(table, entry));
        let code = map.holding(place).filter(|code| code.section == section);
        let new_place = match code {
            Some(_) if map.is_data(place) => return Ok(None),
            Some(code) => self.place_in_code(code, place, bits)?,
            None => place.unmoved(),
        };
        let symbol = object.symbol_of(table, entry);
        let address = Old(symbol.map_or(0, |symbol| symbol.address));
        let symbol_section = symbol.and_then(|symbol| Some(&object.sections[symbol.section?]));
        let symbol_section = symbol_section.filter(|symbol_section| symbol_section.is_code());
        Ok(Some(StaticRelocation {
            section,
            code,
            base,
            bits,
            place,
            new_place,
            symbol: address,
            new_symbol: New(draft.symbol_address(table, entry)),
            symbol_section: symbol_section
                .and_then(|symbol_section| map.holding(Old(symbol_section.address))),
            target: address + entry.addend as u64,
        }))
    }

    fn is_in_instruction(&self, site: &StaticRelocation) -> bool {
        site.code.is_some() && !self.input.program.function_at(site.place.0).is_data
    }

    /// The new value of symbol + addend.
    fn new_target(&self, site: &StaticRelocation, entry_fields: &HashMap<Old, usize>) -> New {
        let (program, map) = (self.input.program, self.map());
        let (place, new_place, target) = (site.place, site.new_place, site.target);
        let is_loaded = program.object.sections[site.section].is_allocated();
        let kernel = entry_fields.get(&place).filter(|_| is_loaded);
        let with_symbol = site.new_symbol + (target - site.symbol);
        match (kernel, site.base, site.bits) {
            (Some(&kernel), Base::Place, _) => self.entry_of(kernel) + Descriptor::ENTRY_FIELD,
            (_, _, StoredBits::Branch) if program.text.linked_target(place.0).is_some() => {
                map.landing(target)
            }
            (_, _, StoredBits::Branch) if site.code.is_some() && map.holding(target).is_some() => {
                self.arrangement
                    .islands
                    .destination(map, &Branch::copied(place, target))
            }
            // The addend also makes up for the distance from the PC to the place.
            (
                _,
                Base::Place | Base::GotSlot,
                StoredBits::All | StoredBits::Low | StoredBits::High,
            ) if self.is_in_instruction(site) => {
                let start = match site.base {
                    Base::GotSlot => with_symbol,
                    _ => target.unmoved(),
                };
                start + (new_place - place.unmoved()) + self.shift_of_constant(place) as u64
            }
            (_, Base::GotSlot, _) => with_symbol,
            _ if is_loaded && !program.object.is_relocatable() => target.unmoved(),
            _ => site.symbol_section.map_or(with_symbol, |code| {
                let excess = program.addresses.slots.excess(place.0, target.0);
                let excess = if is_loaded { excess } else { 0 };
                let meant = code.beyond(target - excess, |old| match program.is_reentered(old.0) {
                    true => code.landing(old),
                    false => map.pointee(old),
                });
                meant + excess
            }),
        }
    }

    /// What must be stored at the place, if the code as written does not hold it already.
    fn stored_value(&self, site: &StaticRelocation, target: New) -> Option<StoredValue> {
        let object = self.input.program.object;
        let (section, place, new_place) =
            (&object.sections[site.section], site.place, site.new_place);
        let stored = section
            .data
            .get((place - Old(section.address)) as usize..)?;
        let stored = stored.get(..site.bits.size())?;
        let value = |target: u64, place: u64| match site.base {
            Base::Absolute => site.bits.stored(target),
            _ => site.bits.stored(target.wrapping_sub(place)),
        };
        let bytes = if object.is_relocatable() {
            // Corrections were computed as if the code were linked, but the linker wants the field
            // as it was.
            site.code?;
            std::array::from_fn(|i| stored.get(i).copied().unwrap_or(0))
        } else {
            let holds_value = *stored == value(site.target.0, place.0)[..stored.len()];
            let is_ours = site.base == Base::Absolute
                || (site.base == Base::Place && !self.is_in_instruction(site));
            (holds_value && is_ours).then(|| value(target.0, new_place.0))?
        };
        Some(StoredValue {
            section: site.section,
            offset: new_place
                - site
                    .code
                    .map_or(New(section.address), |code| code.new.start),
            bytes,
            size: stored.len(),
        })
    }

    fn place_in_code(&self, section: &SectionMap, place: Old, bits: StoredBits) -> Result<New> {
        let end = (place + bits.size() as u64).min(section.old.end);
        let spans = section.spans[section.spans_before(place)..].iter();
        let mut touched = spans
            .take_while(|span| span.old < end)
            .filter(|s| s.old_size > 0);
        if let Some(span) = touched.find(|span| span.kind != SpanKind::Correction) {
            let reason = "it must be patched, and a relocation applies to it";
            return Err(self.input.program.refuse(span.old.0, reason));
        }
        // Mapping the place's second byte skips all that was inserted in front of its instruction.
        Ok(section.end(place + 1) - 1)
    }

    /// By how much the number grows that the literal at `place` is a part of.
    fn shift_of_constant(&self, place: Old) -> i64 {
        let pieces = &self.arrangement.pieces;
        let piece = pieces.get(pieces.partition_point(|piece| piece.old_end() <= place));
        match piece
            .filter(|piece| piece.old < place)
            .map(|piece| &piece.kind)
        {
            Some(PieceKind::Correction(correction)) => {
                correction.shift(self.input.program, self.map())
            }
            _ => 0,
        }
    }

    /// The entries of `.dynamic` that name code.
    fn dynamic_fields(&self) -> Vec<StoredValue> {
        let sections = self.input.program.object.sections.iter().enumerate();
        let dynamic = sections.filter(|(_, section)| section.header.sh_type == elf::SHT_DYNAMIC);
        let fields = dynamic.flat_map(|(section, dynamic)| {
            let entries = dynamic.data.as_chunks::<8>().0.as_chunks::<2>().0.iter();
            entries.enumerate().filter_map(move |(index, entry)| {
                let [tag, value] = entry.map(u64::from_le_bytes);
                matches!(elf::DynamicTag(tag as _), DT_INIT | DT_FINI).then(|| StoredValue {
                    section,
                    offset: 16 * index as u64 + 8,
                    bytes: self.map().start(Old(value)).0.to_le_bytes(),
                    size: 8,
                })
            })
        });
        fields.collect()
    }
}
