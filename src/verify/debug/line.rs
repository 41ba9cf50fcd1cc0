//! `.debug_line`: only the opcodes that set or advance the address may differ.

use gimli::constants as dw;

use super::read::{Read, ReadContribution, consumed};
use super::{Comparison, Number};
use crate::verify::{Check, ensure};

struct ReadLineHeader<'a> {
    instruction_size: u64,
    line_range: u8,
    opcode_base: u8,
    /// The operand count of each standard opcode, from opcode 1.
    operand_counts: &'a [u8],
}

pub fn check(section: &mut Comparison) -> Check {
    let mut input = section.input();
    while let Some(contribution) = input.contribution()? {
        let (header, mut program) = ReadLineHeader::read(&contribution)?;
        while !program.is_empty() {
            header.check_sequence(section, &mut program)?;
        }
        let end = section.end_of(&contribution)?;
        section.check_offset(end)?;
    }
    Ok(())
}

impl<'a> ReadLineHeader<'a> {
    /// Returns the header and the program.
    fn read(contribution: &ReadContribution<'a>) -> Check<(Self, &'a [u8])> {
        let mut program = contribution.body;
        let version = program.fixed(2)?;
        program.take_bytes(2 * u64::from(version >= 5))?;
        let size = program.fixed(contribution.length.len())?;
        let mut fields = program.take_bytes(size)?;
        let instruction_size = fields.fixed(1)?;
        fields.take_bytes(2 + u64::from(version >= 4))?;
        let (line_range, opcode_base) = (fields.byte()?, fields.byte()?);
        ensure!(line_range != 0 && opcode_base != 0, "a header is damaged");
        let header = Self {
            instruction_size,
            line_range,
            opcode_base,
            operand_counts: fields.take_bytes((opcode_base - 1).into())?,
        };
        Ok((header, program))
    }

    /// The bytes and the lines that a special opcode advances by.
    fn special(&self, opcode: u64) -> Option<(u64, u64)> {
        let (index, range) = (
            opcode.checked_sub(self.opcode_base.into())?,
            u64::from(self.line_range),
        );
        Some((index / range * self.instruction_size, index % range))
    }

    /// Takes the opcodes that only advance the address, and adds them to it.
    fn advances(&self, input: &mut &'a [u8], address: &mut u64) -> Check<&'a [u8]> {
        let start = *input;
        while let Some((&opcode, mut rest)) = input.split_first() {
            let distance = match dw::DwLns(opcode) {
                _ if opcode >= self.opcode_base => break,
                dw::DW_LNS_advance_pc => rest.leb()?.wrapping_mul(self.instruction_size),
                dw::DW_LNS_const_add_pc => self.special(255).unwrap_or_default().0,
                dw::DW_LNS_fixed_advance_pc => rest.fixed(2)?,
                _ => break,
            };
            (*input, *address) = (rest, address.wrapping_add(distance));
        }
        Ok(consumed(start, input))
    }

    fn check_sequence(&self, section: &mut Comparison<'a>, program: &mut &'a [u8]) -> Check {
        let addresses = section.addresses;
        let (mut address, mut anchor) = (Number::default(), None);
        loop {
            let old = self.advances(program, &mut address.old)?;
            let Some(&opcode) = program.first() else {
                return Ok(());
            };
            let new = self.advances(&mut section.output_for(old)?, &mut address.new)?;
            section.accept(old, new)?;
            if opcode >= self.opcode_base {
                let opcodes = section.fixed(program, 1)?;
                let steps = self.special(opcodes.old).zip(self.special(opcodes.new));
                let ((old, _), (new, _)) = steps
                    .filter(|(old, new)| old.1 == new.1)
                    .ok_or("the line of a row changed")?;
                address = address.plus(Number { old, new });
                addresses.check_behind(anchor, address)?;
                continue;
            }
            match dw::DwLns(program.byte()?) {
                dw::DW_LNS_copy => addresses.check_behind(anchor, address)?,
                dw::DwLns(0) => match program.block()?.split_first() {
                    Some((&kind, _)) if kind == dw::DW_LNE_end_sequence.0 => {
                        return addresses.check_behind(anchor, address);
                    }
                    Some((&kind, mut operand)) if kind == dw::DW_LNE_set_address.0 => {
                        let size = operand.len();
                        address = section.fixed(&mut operand, size)?;
                        // The new address either starts other code or ends the current code.
                        match addresses.check(address) {
                            Err(_) if anchor.is_some() => {
                                addresses.check_behind(anchor, address)?
                            }
                            started => anchor = started?,
                        }
                    }
                    _ => {}
                },
                _ => {
                    for _ in 0..self.operand_counts[usize::from(opcode) - 1] {
                        program.leb_bytes()?;
                    }
                }
            }
        }
    }
}
