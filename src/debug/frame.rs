//! Unwind tables: `.debug_frame` and `.eh_frame`.
//!
//! An entry's range and the advances between its rules follow the code; the rules are copied. A
//! wider advance first uses up the entry's padding. Pointers are written last, because those of
//! `.eh_frame` count from their own place, which is known only once the table has its size.

use foldhash::HashMap;
use gimli::constants as dw;

use super::cursor::{Contribution, Cursor, NumberField, cannot_follow};
use super::edits::{SectionEdits, fixed};
use super::moved_code::{MovedCode, moved_extent};
use super::pointer::Encoding;
use super::table::{OldBytes, Table};
use crate::elf::Draft;
use crate::error::Result;
use crate::layout::AddressMap;

const DW_CFA_LLVM_DEF_ASPACE_CFA: dw::DwCfa = dw::DwCfa(0x30);
const DW_CFA_LLVM_DEF_ASPACE_CFA_SF: dw::DwCfa = dw::DwCfa(0x31);
/// `DW_CFA_advance_loc`, `DW_CFA_offset` and `DW_CFA_restore` have an operand in these bits.
const OPERAND_BITS: u8 = 0x3f;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flavor {
    Debug,
    Eh,
}

/// What a common information entry says about the entries that name it.
#[derive(Clone, Copy)]
struct Cie {
    code_alignment: u64,
    pointers: Encoding,
    has_augmentation_data: bool,
}

impl Cie {
    /// Reads what follows the entry's id.
    fn read(mut input: Cursor) -> Result<Self> {
        let version = input.byte()?;
        let augmentation = input.string()?;
        let mut pointers = Encoding::ABSOLUTE;
        if version >= 4 {
            pointers.size = input.address_size()?;
            input.skip(1)?;
        }
        let code_alignment = input.leb()?.value;
        if code_alignment == 0 {
            return Err(input.damaged("the code alignment is 0"));
        }
        // AMD's augmentations, such as `[llvm:v0.0]`, add no fields.
        if let Some(letters) = augmentation.strip_prefix(b"z") {
            input.leb()?;
            match version {
                1 => input.fixed(1)?,
                _ => input.leb()?,
            };
            let mut data = input.block()?;
            for letter in letters.iter().take_while(|&&letter| letter != b'[') {
                match letter {
                    b'R' => pointers = Encoding::read(&mut data)?,
                    b'P' | b'L' => {
                        return Err(cannot_follow(input.section, "it has exception handlers"));
                    }
                    _ => {}
                }
            }
        }
        Ok(Self {
            code_alignment,
            pointers,
            has_augmentation_data: augmentation.starts_with(b"z"),
        })
    }
}

/// The repair of one table.
struct Frames<'a, 'e> {
    map: &'a AddressMap,
    flavor: Flavor,
    old_address: u64,
    table: &'a OldBytes<'e>,
    edits: &'a mut SectionEdits<'e>,
    /// Code pointers, with their new targets.
    pointers: Vec<(Encoding, NumberField, u64)>,
}

/// Repairs `.debug_frame` or `.eh_frame`, and gives it its place in the draft.
pub fn repair(
    map: &AddressMap,
    flavor: Flavor,
    table: &mut Table,
    draft: &mut Draft,
) -> Result<()> {
    let mut cies = HashMap::default();
    let mut fdes = Vec::new();
    let mut input = table.input.cursor();
    while let Some(mut entry) = input.contribution()? {
        let id = match flavor {
            Flavor::Debug => entry.body.fixed(entry.offset_size())?,
            Flavor::Eh => entry.body.fixed(4)?,
        };
        match (flavor, id.signed()) {
            (Flavor::Debug, u64::MAX) | (Flavor::Eh, 0) => {
                cies.insert(entry.start as u64, Cie::read(entry.body)?);
            }
            (Flavor::Debug, _) => fdes.push((entry, id, id.value)),
            (Flavor::Eh, _) => fdes.push((entry, id, (id.at as u64).wrapping_sub(id.value))),
        }
    }
    let mut frames = Frames {
        map,
        flavor,
        old_address: table.old_address(draft),
        table: &table.input,
        edits: &mut table.edits,
        pointers: Vec::new(),
    };
    for (fde, _, cie) in &fdes {
        let cie = cies.get(cie);
        frames.move_fde(
            fde,
            cie.ok_or_else(|| fde.body.damaged("an entry has no CIE"))?,
        )?;
    }
    let pointers = frames.pointers;
    let address = table.place(map, draft);
    let edits = &mut table.edits;
    for (_, id, cie) in fdes {
        let cie = edits.moved_offset(cie);
        match flavor {
            Flavor::Debug => edits.set(id, cie)?,
            Flavor::Eh => edits.set(id, edits.moved(id.at) as u64 - cie)?,
        }
    }
    for (encoding, field, target) in pointers {
        match draft.object.is_relocatable() {
            // Its relocation will hold the pointer, however far the synthetic addresses are apart.
            true => edits.set_low_bits(field, encoding.value(edits, address, field, target)),
            false => encoding.point(edits, address, field, target)?,
        }
    }
    Ok(())
}

impl Frames<'_, '_> {
    fn code_pointer(&self, input: &mut Cursor, cie: &Cie) -> Result<(NumberField, u64)> {
        let (field, target) = cie.pointers.pointer(input, self.old_address)?;
        // The field may hold only the low bits of a distance between synthetic addresses.
        let whole = self.table.code_target(field).unwrap_or(target);
        if whole as u32 != target as u32 {
            return Err(input.damaged("a pointer and its relocation disagree"));
        }
        Ok((field, whole))
    }

    fn move_fde(&mut self, fde: &Contribution, cie: &Cie) -> Result<()> {
        let mut input = fde.body;
        let (pointer, start) = self.code_pointer(&mut input, cie)?;
        let length = input.fixed(pointer.size)?;
        let (new_start, new_length) = moved_extent(self.map, start, length.value);
        self.pointers.push((cie.pointers, pointer, new_start));
        self.edits.set(length, new_length)?;
        let Some(code) = MovedCode::at(self.map, start) else {
            return Ok(());
        };
        if cie.has_augmentation_data {
            input.block()?;
        }
        let end = start.wrapping_add(length.value);
        let padding = self.move_rules(input, cie, code, start..end)?..input.end();
        let size = |from, to| self.edits.moved(to) - self.edits.moved(from);
        let growth = size(fde.start, padding.end) - (padding.end - fde.start);
        let alignment = if self.flavor == Flavor::Eh { 4 } else { 8 };
        let excess = growth.saturating_sub(padding.len());
        let new_padding = padding.len() + excess.next_multiple_of(alignment) - growth;
        let fill = std::iter::repeat_n(dw::DW_CFA_nop.0, new_padding);
        self.edits.splice(padding, fill);
        self.edits.set_length(fde)
    }

    /// Corrects the advances of one entry, and returns where its padding starts.
    fn move_rules(
        &mut self,
        mut input: Cursor,
        cie: &Cie,
        code: MovedCode,
        range: std::ops::Range<u64>,
    ) -> Result<usize> {
        let moved = |old| {
            if old < range.end {
                code.start(old)
            } else {
                code.end(old)
            }
        };
        let (mut old, mut new) = (range.start, code.new_start);
        let mut padding = input.position();
        while !input.is_empty() {
            let at = input.position();
            let opcode = input.byte()?;
            let count = match dw::DwCfa(opcode) {
                dw::DW_CFA_nop => continue,
                dw::DW_CFA_advance_loc1 => Some(input.fixed(1)?.value),
                dw::DW_CFA_advance_loc2 => Some(input.fixed(2)?.value),
                dw::DW_CFA_advance_loc4 => Some(input.fixed(4)?.value),
                dw::DW_CFA_set_loc => {
                    let (field, target) = self.code_pointer(&mut input, cie)?;
                    (old, new) = (target, moved(target));
                    self.pointers.push((cie.pointers, field, new));
                    None
                }
                _ if opcode & !OPERAND_BITS == dw::DW_CFA_advance_loc.0 => {
                    Some((opcode & OPERAND_BITS).into())
                }
                _ if skip_operands(opcode, &mut input)? => None,
                // The rest cannot be parsed. That does no harm if the distances in its code did not
                // change.
                _ if moved(range.end).wrapping_sub(new) == range.end.wrapping_sub(old) => {
                    return Ok(input.end());
                }
                _ => {
                    let why = format_args!("the rule {opcode:#x} at {at:#x} is unknown");
                    return Err(cannot_follow(input.section, why));
                }
            };
            padding = input.position();
            let Some(count) = count else { continue };
            old = old.wrapping_add(count.wrapping_mul(cie.code_alignment));
            let distance = moved(old).checked_sub(new);
            let count = distance
                .filter(|distance| distance.is_multiple_of(cie.code_alignment))
                .and_then(|distance| u32::try_from(distance / cie.code_alignment).ok())
                .ok_or_else(|| {
                    let why = format_args!("the advance at {at:#x} cannot be encoded");
                    cannot_follow(input.section, why)
                })?;
            self.edits.splice(at..padding, advance(count, padding - at));
            new = moved(old);
        }
        Ok(padding)
    }
}

/// An advance by `count` units, in at least `size` bytes.
fn advance(count: u32, size: usize) -> impl Iterator<Item = u8> {
    let (opcode, operand_size) = match (count, size) {
        (..0x40, 1) => (dw::DW_CFA_advance_loc.0 | count as u8, 0),
        (..0x100, ..=2) => (dw::DW_CFA_advance_loc1.0, 1),
        (..0x1_0000, ..=3) => (dw::DW_CFA_advance_loc2.0, 2),
        _ => (dw::DW_CFA_advance_loc4.0, 4),
    };
    std::iter::once(opcode).chain(fixed(count.into(), operand_size))
}

/// Skips a rule that is no advance. Returns whether the rule is known.
fn skip_operands(opcode: u8, input: &mut Cursor) -> Result<bool> {
    let opcode = if opcode > OPERAND_BITS {
        opcode & !OPERAND_BITS
    } else {
        opcode
    };
    let (numbers, has_expression) = match dw::DwCfa(opcode) {
        dw::DW_CFA_restore
        | dw::DW_CFA_remember_state
        | dw::DW_CFA_restore_state
        | dw::DW_CFA_GNU_window_save => (0, false),
        dw::DW_CFA_offset
        | dw::DW_CFA_restore_extended
        | dw::DW_CFA_undefined
        | dw::DW_CFA_same_value
        | dw::DW_CFA_def_cfa_register
        | dw::DW_CFA_def_cfa_offset
        | dw::DW_CFA_def_cfa_offset_sf
        | dw::DW_CFA_GNU_args_size => (1, false),
        dw::DW_CFA_offset_extended
        | dw::DW_CFA_offset_extended_sf
        | dw::DW_CFA_register
        | dw::DW_CFA_def_cfa
        | dw::DW_CFA_def_cfa_sf
        | dw::DW_CFA_val_offset
        | dw::DW_CFA_val_offset_sf
        | dw::DW_CFA_GNU_negative_offset_extended => (2, false),
        DW_CFA_LLVM_DEF_ASPACE_CFA | DW_CFA_LLVM_DEF_ASPACE_CFA_SF => (3, false),
        dw::DW_CFA_def_cfa_expression => (0, true),
        dw::DW_CFA_expression | dw::DW_CFA_val_expression => (1, true),
        _ => return Ok(false),
    };
    for _ in 0..numbers {
        input.leb()?;
    }
    if has_expression {
        input.block()?;
    }
    Ok(true)
}
