//! `.debug_frame` and `.eh_frame`: only pointers, lengths, advances and padding may differ.

use foldhash::HashMap;
use gimli::constants as dw;

use super::addresses::Anchor;
use super::read::{Read, ReadContribution, consumed};
use super::{Comparison, Number};
use crate::verify::{Check, ensure};

/// `DW_CFA_advance_loc`, `DW_CFA_offset` and `DW_CFA_restore` have an operand in these bits.
const OPERAND_BITS: u8 = 0x3f;

/// Takes a pointer of a fixed size, and returns its target.
pub fn pointer<'a>(
    section: &mut Comparison<'a>,
    input: &mut &'a [u8],
    encoding: dw::DwEhPe,
) -> Check<Number> {
    let old = section.offset_of(input);
    let offset = Number {
        old,
        new: section.moved(old),
    };
    let size = pointer_size(encoding)?;
    let value = section.fixed(input, size)?;
    // Synthetic addresses can lie further apart than a pointer reaches.
    if let (Some(true), [Some(old), Some(new)]) =
        (section.names_code(old), section.links_at(offset))
    {
        return Ok(Number {
            old: old.target,
            new: new.target,
        });
    }
    let unused = if encoding.0 & 8 == 0 {
        0
    } else {
        64 - 8 * size
    };
    let [old, new] =
        [value.old, value.new].map(|value| ((value << unused) as i64 >> unused) as u64);
    Ok(Number { old, new }.plus(match encoding.application() {
        dw::DW_EH_PE_pcrel => section.versions.address.plus(offset),
        dw::DW_EH_PE_datarel => section.versions.address,
        _ => Number::default(),
    }))
}

pub fn pointer_size(encoding: dw::DwEhPe) -> Check<usize> {
    match encoding.0 & 7 {
        0 | 4 => Ok(8),
        3 => Ok(4),
        2 => Ok(2),
        _ => Err("a pointer has no fixed size".into()),
    }
}

/// What a common information entry says about the entries that name it.
#[derive(Clone, Copy)]
struct ReadCie {
    code_alignment: u64,
    pointers: dw::DwEhPe,
    has_augmentation_data: bool,
}

pub fn check(section: &mut Comparison) -> Check {
    let is_eh = section.versions.plain_name == b"eh_frame";
    let (mut input, mut cies, mut fdes) = (section.input(), HashMap::default(), Vec::new());
    while let Some(entry) = input.contribution()? {
        let mut body = entry.body;
        let id = body.take_bytes(if is_eh { 4 } else { entry.length.len() as u64 })?;
        match id.iter().all(|&byte| byte == if is_eh { 0 } else { 0xff }) {
            true => cies.extend([(section.offset_of(entry.whole), ReadCie::read(body)?)]),
            false => fdes.push((entry, id, body)),
        }
    }
    let mut cie_offsets = Vec::new();
    for (entry, id, body) in fdes {
        let mut offset = section.fixed(&mut { id }, id.len())?;
        if is_eh {
            let own = section.offset_of(id);
            offset.old = own.wrapping_sub(offset.old);
            offset.new = section.moved(own).wrapping_sub(offset.new);
        }
        let cie = cies.get(&offset.old).ok_or("an entry has no CIE")?;
        cie.check_entry(section, &entry, body)?;
        cie_offsets.push(offset);
    }
    cie_offsets
        .into_iter()
        .try_for_each(|offset| section.check_offset(offset))
}

impl ReadCie {
    /// Reads what follows the entry's id.
    fn read(mut input: &[u8]) -> Check<Self> {
        let (version, augmentation) = (input.byte()?, input.string()?);
        let is_narrow = version >= 4 && input.take_bytes(2)?[0] == 4;
        let mut cie = Self {
            code_alignment: input.leb()?,
            pointers: if is_narrow {
                dw::DW_EH_PE_udata4
            } else {
                dw::DW_EH_PE_absptr
            },
            has_augmentation_data: augmentation.starts_with(b"z"),
        };
        let letters = augmentation.iter().take_while(|&&letter| letter != b'[');
        if cie.has_augmentation_data {
            input.leb()?;
            let _return_register = if version == 1 {
                input.fixed(1)?
            } else {
                input.leb()?
            };
            let mut data = input.block()?;
            for _ in letters.filter(|&&letter| letter == b'R') {
                cie.pointers = dw::DwEhPe(data.byte()?);
            }
        }
        Ok(cie)
    }

    fn check_entry<'a>(
        &self,
        section: &mut Comparison<'a>,
        entry: &ReadContribution<'a>,
        mut body: &'a [u8],
    ) -> Check {
        let start = pointer(section, &mut body, self.pointers)?;
        let end = start.plus(section.fixed(&mut body, pointer_size(self.pointers)?)?);
        let anchor = section.addresses.check_range(start, end)?;
        if anchor.is_none() {
            return Ok(());
        }
        if self.has_augmentation_data {
            body.block()?;
        }
        self.check_rules(section, &mut body, anchor, [start, end])?;
        let padding = section.new_tail(entry, body)?;
        ensure!(
            padding.iter().all(|&byte| byte == dw::DW_CFA_nop.0),
            "an entry has gained a rule"
        );
        Ok(())
    }

    /// Leaves only the padding in `rules`.
    fn check_rules<'a>(
        &self,
        section: &mut Comparison<'a>,
        rules: &mut &'a [u8],
        anchor: Option<Anchor>,
        [mut address, end]: [Number; 2],
    ) -> Check {
        let padding = rules.iter().rev().take_while(|&&byte| byte == 0).count();
        while rules.len() > padding {
            let rule = *rules;
            if let Some(old) = advance(rules)? {
                let output = section.output_for(rule)?;
                let mut rest = output;
                let new = advance(&mut rest)?.ok_or("an advance is gone")?;
                section.accept(consumed(rule, rules), consumed(output, rest))?;
                let [old, new] = [old, new].map(|count| count.wrapping_mul(self.code_alignment));
                address = address.plus(Number { old, new });
            } else if rule[0] == dw::DW_CFA_set_loc.0 {
                address = pointer(section, rules, self.pointers)?;
            } else if skip_operands(rule[0], rules)? {
                continue;
            } else {
                ensure!(
                    end.old.wrapping_sub(address.old) == end.new.wrapping_sub(address.new),
                    "code changed its size behind a rule that is not known"
                );
                rules.take_bytes(rules.len() as u64)?;
                break;
            }
            section.addresses.check_behind(anchor, address)?;
        }
        Ok(())
    }
}

/// Reads a rule's opcode, and its count if it is an advance.
fn advance(input: &mut &[u8]) -> Check<Option<u64>> {
    let opcode = input.byte()?;
    Ok(Some(match dw::DwCfa(opcode) {
        dw::DW_CFA_advance_loc1 => input.fixed(1)?,
        dw::DW_CFA_advance_loc2 => input.fixed(2)?,
        dw::DW_CFA_advance_loc4 => input.fixed(4)?,
        _ if opcode & !OPERAND_BITS == dw::DW_CFA_advance_loc.0 => (opcode & OPERAND_BITS).into(),
        _ => return Ok(None),
    }))
}

/// Skips the operands of a rule that is no advance. Returns whether the rule is known.
fn skip_operands(opcode: u8, input: &mut &[u8]) -> Check<bool> {
    // Codes 0x2d to 0x2f are GNU's, and 0x30 and 0x31 are LLVM's.
    let (numbers, blocks) = match opcode {
        0x00 | 0x0a | 0x0b | 0x2d | 0xc0.. => (0, 0),
        0x06..=0x08 | 0x0d | 0x0e | 0x13 | 0x2e | 0x80..=0xbf => (1, 0),
        0x05 | 0x09 | 0x0c | 0x11 | 0x12 | 0x14 | 0x15 | 0x2f => (2, 0),
        0x30 | 0x31 => (3, 0),
        0x0f => (0, 1),
        0x10 | 0x16 => (1, 1),
        _ => return Ok(false),
    };
    (0..numbers).try_for_each(|_| input.leb_bytes().map(drop))?;
    (0..blocks).try_for_each(|_| input.block().map(drop))?;
    Ok(true)
}
