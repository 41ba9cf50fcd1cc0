//! `.debug_line`: gives each row its new address, and leaves all else as it is.
//!
//! Only the opcodes that advance the address are touched, and only where the distance between two
//! rows changed. The header, the other registers and vendor opcodes thus need no understanding.

use std::ops::Range;

use gimli::constants as dw;

use super::cursor::{Contribution, Cursor, NumberField, cannot_follow};
use super::edits::{SectionEdits, leb};
use super::moved_code::MovedCode;
use super::table::Table;
use crate::error::Result;
use crate::layout::AddressMap;

struct LineHeader<'a> {
    section: &'a [u8],
    /// The unit of all advances but `DW_LNS_fixed_advance_pc`.
    instruction_size: u64,
    line_range: u8,
    opcode_base: u8,
    /// The operand count of each standard opcode, from opcode 1.
    operand_counts: &'a [u8],
}

/// An opcode that sets, advances or uses the address.
struct AddressOpcode {
    bytes: Range<usize>,
    /// The old address once it has run.
    address: u64,
    action: Action,
}

#[derive(Clone, Copy)]
enum Action {
    Set(NumberField),
    Advance,
    /// Adds a row with a special opcode, given as it would be with no advance.
    Special(u8),
    Copy,
    End,
}

pub fn repair(map: &AddressMap, table: &mut Table) -> Result<()> {
    let mut input = table.input.cursor();
    let (mut sequence, mut tied) = (Vec::new(), 0);
    while let Some(contribution) = input.contribution()? {
        let (header, mut program) = LineHeader::read(&contribution)?;
        while !program.is_empty() {
            header.read_sequence(&mut program, &mut sequence)?;
            let addresses = sequence
                .iter()
                .filter_map(|step: &AddressOpcode| match step.action {
                    Action::Set(field) => table.input.code_target(field),
                    _ => None,
                });
            tied += addresses.count();
            header.move_sequence(map, &sequence, &mut table.edits)?;
        }
        table.edits.set_length(&contribution)?;
    }
    if tied < table.input.code_field_count() {
        return Err(cannot_follow(
            input.section,
            "a relocation against code is on no address",
        ));
    }
    Ok(())
}

impl<'a> LineHeader<'a> {
    /// Returns the header and the program.
    fn read(contribution: &Contribution<'a>) -> Result<(Self, Cursor<'a>)> {
        let mut program = contribution.body;
        let version = program.version()?;
        program.skip(if version >= 5 { 2 } else { 0 })?;
        let size = program.fixed(contribution.offset_size())?.value;
        let mut input = program.take(size)?;
        let instruction_size = input.byte()?.into();
        if version >= 4 && input.byte()? > 1 {
            return Err(cannot_follow(input.section, "it is for a VLIW processor"));
        }
        input.skip(2)?;
        let (line_range, opcode_base) = (input.byte()?, input.byte()?);
        if instruction_size == 0 || line_range == 0 || opcode_base == 0 {
            return Err(input.damaged("the header has a 0 where none can be"));
        }
        let header = Self {
            section: input.section,
            instruction_size,
            line_range,
            opcode_base,
            operand_counts: input.take(u64::from(opcode_base) - 1)?.rest(),
        };
        Ok((header, program))
    }

    fn read_sequence(&self, program: &mut Cursor, steps: &mut Vec<AddressOpcode>) -> Result<()> {
        steps.clear();
        let mut address = 0u64;
        while !program.is_empty() {
            let start = program.position();
            let Some((action, advance)) = self.read_opcode(program)? else {
                continue;
            };
            address = match action {
                Action::Set(field) => field.value,
                _ => address.wrapping_add(advance),
            };
            steps.push(AddressOpcode {
                bytes: start..program.position(),
                address,
                action,
            });
            if matches!(action, Action::End) {
                break;
            }
        }
        Ok(())
    }

    /// How the next opcode affects the address, and by how many bytes it advances it.
    fn read_opcode(&self, program: &mut Cursor) -> Result<Option<(Action, u64)>> {
        let opcode = program.byte()?;
        let scaled = |count: u64| count.wrapping_mul(self.instruction_size);
        let advance_of =
            |opcode: u8| scaled(((opcode - self.opcode_base) / self.line_range).into());
        if opcode >= self.opcode_base {
            let in_place = self.opcode_base + (opcode - self.opcode_base) % self.line_range;
            return Ok(Some((Action::Special(in_place), advance_of(opcode))));
        }
        Ok(match dw::DwLns(opcode) {
            dw::DwLns(0) => {
                let mut extended = program.block()?;
                let operand_size = extended.rest().len().wrapping_sub(1);
                match (extended.byte().map(dw::DwLne), operand_size) {
                    (Ok(dw::DW_LNE_end_sequence), _) => Some((Action::End, 0)),
                    (Ok(dw::DW_LNE_set_address), 4 | 8) => {
                        Some((Action::Set(extended.fixed(operand_size as u8)?), 0))
                    }
                    (Ok(dw::DW_LNE_set_address), _) => {
                        return Err(extended.damaged("an address has neither 4 nor 8 bytes"));
                    }
                    _ => None,
                }
            }
            dw::DW_LNS_copy => Some((Action::Copy, 0)),
            dw::DW_LNS_advance_pc => Some((Action::Advance, scaled(program.leb()?.value))),
            dw::DW_LNS_const_add_pc => Some((Action::Advance, advance_of(u8::MAX))),
            dw::DW_LNS_fixed_advance_pc => Some((Action::Advance, program.fixed(2)?.value)),
            _ => {
                for _ in 0..self.operand_counts[usize::from(opcode) - 1] {
                    program.leb()?;
                }
                None
            }
        })
    }

    fn move_sequence(
        &self,
        map: &AddressMap,
        steps: &[AddressOpcode],
        edits: &mut SectionEdits,
    ) -> Result<()> {
        let end = steps
            .last()
            .filter(|last| matches!(last.action, Action::End));
        let end = end.map(|last| last.address);
        let mut code: Option<MovedCode> = None;
        // The address register behind the last row or `Set`, and the first step after that.
        let (mut old, mut new, mut first_advance) = (0, 0, 0);
        for (index, step) in steps.iter().enumerate() {
            let at_end = Some(step.address) == end;
            match step.action {
                Action::Advance => continue,
                Action::Set(_) if !at_end || code.is_none() => {
                    code = MovedCode::at(map, step.address)
                }
                _ => {}
            }
            let Some(code) = code else { continue };
            // An empty last row must not slip behind the padding that follows its sequence.
            let wanted = match at_end {
                true => code.end(step.address),
                false => code.start(step.address),
            };
            if let Action::Set(field) = step.action {
                edits.set(field, wanted)?;
            } else if wanted.wrapping_sub(new) != step.address.wrapping_sub(old) {
                for advance in &steps[first_advance..index] {
                    edits.splice(advance.bytes.clone(), []);
                }
                self.advance_to_row(step, wanted.checked_sub(new), edits)?;
            }
            (old, new, first_advance) = (step.address, wanted, index + 1);
        }
        Ok(())
    }

    /// Makes a row's opcode, or a new one in front of it, advance by `distance` bytes.
    fn advance_to_row(
        &self,
        row: &AddressOpcode,
        distance: Option<u64>,
        edits: &mut SectionEdits,
    ) -> Result<()> {
        let encodable = |distance: &u64| {
            distance.is_multiple_of(self.instruction_size)
                && self.opcode_base > dw::DW_LNS_advance_pc.0
        };
        let Some(distance) = distance.filter(encodable) else {
            let why = format_args!("no opcode advances to the row at {:#x}", row.bytes.start);
            return Err(cannot_follow(self.section, why));
        };
        let count = distance / self.instruction_size;
        let advance = [dw::DW_LNS_advance_pc.0].into_iter().chain(leb(count, 1));
        let Action::Special(in_place) = row.action else {
            edits.splice(row.bytes.start..row.bytes.start, advance);
            return Ok(());
        };
        let special = u8::try_from(count).ok();
        match special.and_then(|count| count.checked_mul(self.line_range)?.checked_add(in_place)) {
            Some(special) => edits.splice(row.bytes.clone(), [special]),
            None => edits.splice(row.bytes.clone(), advance.chain([in_place])),
        }
        Ok(())
    }
}
