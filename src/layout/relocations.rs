//! Keeps every relocation referring to the same thing, from the same place.
//!
//! The tables for debug and unwind sections are left to the repair of those sections.

use foldhash::HashMap;
use object::elf;

use super::islands::Jump;
use super::piece::Body;
use super::{Layout, SpanKind, corrections};
use crate::debug::describes_code;
use crate::elf::relocation::{Base, Bits, formula};
use crate::elf::{Descriptor, Draft, Image, Relocation, RelocationTable, Symbol};
use crate::error::Result;

const DT_INIT: u64 = 12;
const DT_FINI: u64 = 13;

/// A few bytes to store once the file is laid out.
pub struct Field {
    section: usize,
    offset: u64,
    bytes: [u8; 8],
    size: usize,
}

impl Field {
    pub fn write(&self, image: &mut Image) {
        if let Some(field) = image.field_mut(self.section, self.offset, self.size) {
            field.copy_from_slice(&self.bytes[..self.size]);
        }
    }
}

impl Layout<'_> {
    /// Repairs the draft's tables, and returns the stored fields that change with them.
    pub(super) fn follow_relocations(&self, draft: &mut Draft) -> Result<Vec<Field>> {
        let object = draft.object;
        let kernels = object.kernels.iter().enumerate();
        let entry_fields: HashMap<u64, usize> = kernels
            .map(|(position, kernel)| (kernel.address + Descriptor::ENTRY_FIELD, position))
            .collect();
        let mut fields = self.dynamic_fields();
        for table in &object.relocation_tables {
            if (table.applies_to).is_some_and(|index| describes_code(&object.sections[index])) {
                continue;
            }
            let entries = table.entries.iter().map(|entry| {
                let (new, field) = self.follow(draft, table, entry, &entry_fields)?;
                fields.extend(field);
                Ok(new)
            });
            let entries = entries.collect::<Result<_>>()?;
            draft.set_relocations(table, entries);
        }
        Ok(fields)
    }

    fn follow(
        &self,
        draft: &Draft,
        table: &RelocationTable,
        entry: &Relocation,
        entry_fields: &HashMap<u64, usize>,
    ) -> Result<(Relocation, Option<Field>)> {
        let (program, object, map) = (self.job.program, draft.object, self.map());
        let place = object.place_of(table, entry);
        let old_symbol = object
            .symbol_of(table, entry)
            .map_or(0, |symbol| symbol.address);
        let new_symbol = draft.symbol_address(table, entry);
        let old_target = old_symbol.wrapping_add_signed(entry.addend);
        let is_in_code = |symbol: &Symbol| program.text.at(symbol.address).is_some();
        if table.applies_to.is_none()
            && object
                .symbol_of(table, entry)
                .map_or(!program.is_offset_from_data(old_target), is_in_code)
        {
            self.check_pointer(old_target)?;
        }
        let Some(section) = table.applies_to.or_else(|| object.section_at(place)) else {
            let addend = self
                .target(table, entry, old_target, new_symbol)
                .wrapping_sub(new_symbol) as i64;
            return Ok((Relocation { addend, ..*entry }, None));
        };
        let (base, bits) = formula(entry.kind).unwrap_or((Base::Absolute, Bits::Low));
        let is_loaded = object.sections[section].is_allocated();
        let code = map.holding(place).filter(|code| code.section == section);
        let new_place = match code {
            Some(_) => self.place_in_code(place, bits)?,
            None => place,
        };
        let is_in_instruction = code.is_some() && !program.function_at(place).is_data;
        let kernel = entry_fields.get(&place).filter(|_| is_loaded);
        let new_target = match (kernel, base, bits) {
            (Some(&kernel), Base::Place, _) => self.entry_of(kernel) + Descriptor::ENTRY_FIELD,
            (_, _, Bits::Branch) if program.text.linked_target(place).is_some() => {
                map.landing(old_target)
            }
            (_, _, Bits::Branch) if program.text.at(old_target).is_some() => {
                let jump = Jump {
                    site: place,
                    next: place + 4,
                    target: old_target,
                };
                self.arrangement.islands.destination(map, &jump)
            }
            // The addend also makes up for the distance from the program counter to the place.
            (_, Base::Place | Base::GotSlot, _) if is_in_instruction && bits != Bits::Branch => {
                let follows_symbol = match base {
                    Base::GotSlot => new_symbol.wrapping_sub(old_symbol),
                    _ => 0,
                };
                (old_target.wrapping_add(follows_symbol))
                    .wrapping_add(new_place.wrapping_sub(place))
                    .wrapping_add_signed(self.shift_of_constant(place))
            }
            (_, Base::GotSlot, _) => new_symbol.wrapping_add_signed(entry.addend),
            _ => self.target(table, entry, old_target, new_symbol),
        };
        let moved = match table.applies_to {
            Some(_) => code.map_or(0, |code| code.new.start.wrapping_sub(code.old.start)),
            None => 0,
        };
        let new = Relocation {
            offset: (entry.offset.wrapping_add(new_place.wrapping_sub(place))).wrapping_sub(moved),
            addend: new_target.wrapping_sub(new_symbol) as i64,
            ..*entry
        };

        let start = object.sections[section].address;
        let stored = object.sections[section]
            .data
            .get((place - start) as usize..);
        let Some(stored) = stored.and_then(|stored| stored.get(..bits.size())) else {
            return Ok((new, None));
        };
        let value = |target: u64, place| match base {
            Base::Absolute => bits.stored(target),
            _ => bits.stored(target.wrapping_sub(place)),
        };
        let bytes = if object.is_relocatable() {
            // The code was written as if linked; the linker wants the field as it was.
            let unlinked = std::array::from_fn(|i| stored.get(i).copied().unwrap_or(0));
            code.map(|_| unlinked)
        } else {
            let holds_value = *stored == value(old_target, place)[..bits.size()];
            let is_ours = base == Base::Absolute || (base == Base::Place && !is_in_instruction);
            (holds_value && is_ours && entry.kind != 0).then(|| value(new_target, new_place))
        };
        let field = bytes.map(|bytes| Field {
            section,
            offset: new_place - code.map_or(start, |code| code.new.start),
            bytes,
            size: bits.size(),
        });
        Ok((new, field))
    }

    /// No address corresponds to one inside a patched instruction.
    fn check_pointer(&self, target: u64) -> Result<()> {
        let section = self.map().holding(target);
        let span = section.and_then(|section| section.spans.get(section.spans_before(target)));
        match span.filter(|span| span.old < target && matches!(span.kind, SpanKind::Rules(_))) {
            Some(span) => Err(self
                .job
                .program
                .refuse(span.old, "it must be patched, and a pointer leads into it")),
            None => Ok(()),
        }
    }

    /// The new value of symbol + addend, where that is an address.
    fn target(&self, table: &RelocationTable, entry: &Relocation, old: u64, symbol: u64) -> u64 {
        let (program, object) = (self.job.program, self.job.program.object);
        let home = match object.symbol_of(table, entry) {
            None if object.target_of(table, entry).is_some() => {
                return corrections::follow(program, self.map(), old);
            }
            named => named.and_then(|named| named.section),
        };
        let code = (home
            .map(|index| &object.sections[index])
            .filter(|home| home.is_code()))
        .and_then(|home| self.map().holding(home.address));
        match code {
            Some(code) if program.is_reentered(old) && code.old.contains(&old) => code.landing(old),
            Some(code) => code.beyond(old, |old| code.start(old)),
            None => symbol.wrapping_add_signed(entry.addend),
        }
    }

    fn place_in_code(&self, place: u64, bits: Bits) -> Result<u64> {
        let section = self.map().holding(place).expect("the place is in code");
        let end = (place + bits.size() as u64).min(section.old.end);
        let spans = section.spans[section.spans_before(place)..].iter();
        let mut touched = spans
            .take_while(|span| span.old < end)
            .filter(|s| s.old_size > 0);
        if let Some(span) = touched.find(|span| span.kind != SpanKind::Reference) {
            let reason = "it must be patched, and a relocation applies to it";
            return Err(self.job.program.refuse(span.old, reason));
        }
        // One byte in, all that was inserted in front of its instruction is passed.
        Ok(section.end(place + 1) - 1)
    }

    /// By how much the number grows that the literal at `place` is a part of.
    fn shift_of_constant(&self, place: u64) -> i64 {
        let pieces = &self.arrangement.pieces;
        let piece = pieces.get(pieces.partition_point(|piece| piece.old_end() <= place));
        match piece
            .filter(|piece| piece.old < place)
            .map(|piece| &piece.body)
        {
            Some(Body::Correction(correction)) => correction.shift(self.job.program, self.map()),
            _ => 0,
        }
    }

    /// The entries of `.dynamic` that name code.
    fn dynamic_fields(&self) -> Vec<Field> {
        let sections = self.job.program.object.sections.iter().enumerate();
        let dynamic = sections.filter(|(_, section)| section.header.sh_type == elf::SHT_DYNAMIC);
        let fields = dynamic.flat_map(|(section, dynamic)| {
            let entries = dynamic.data.as_chunks::<8>().0.as_chunks::<2>().0.iter();
            entries.enumerate().filter_map(move |(index, entry)| {
                let [tag, value] = entry.map(u64::from_le_bytes);
                matches!(tag, DT_INIT | DT_FINI).then(|| Field {
                    section,
                    offset: 16 * index as u64 + 8,
                    bytes: self.map().start(value).to_le_bytes(),
                    size: 8,
                })
            })
        });
        fields.collect()
    }
}
