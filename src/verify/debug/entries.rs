//! Splits the units of `.debug_info` and `.debug_types` into entries and attributes.

use std::collections::BTreeMap;

use gimli::constants as dw;
use gimli::{
    Abbreviations, AttributeSpecification, DebugAbbrev, DebugAbbrevOffset, DebugInfo, DebugTypes,
    EndianSlice, LittleEndian,
};

use super::Comparison;
use super::read::{Read, consumed};
use crate::verify::Check;

/// An index into `.debug_addr`, and a number to add to that address.
pub const DW_FORM_LLVM_ADDRX_OFFSET: dw::DwForm = dw::DwForm(0x2001);

type GimliHeader<'a> = gimli::UnitHeader<EndianSlice<'a, LittleEndian>>;

/// Reads the entries of one unit in order.
pub struct EntryReader<'a> {
    pub header: GimliHeader<'a>,
    rest: &'a [u8],
}

#[derive(Clone, Copy)]
pub struct Attribute<'a> {
    pub name: dw::DwAt,
    pub form: dw::DwForm,
    /// The value's bytes, without the size prefix of a block.
    pub bytes: &'a [u8],
    /// The value of `DW_FORM_implicit_const`.
    pub implicit: Option<i64>,
}

fn unreadable(error: gimli::Error) -> String {
    format!("it cannot be read: {error}")
}

/// The units of a section.
pub fn units<'a>(section: &Comparison<'a>) -> Check<Vec<EntryReader<'a>>> {
    let (mut input, mut units) = (section.input(), Vec::new());
    while let Some(unit) = input.contribution()? {
        let header = match section.versions.plain_name {
            b"debug_types" => DebugTypes::new(unit.whole, LittleEndian).units().next(),
            _ => DebugInfo::new(unit.whole, LittleEndian).units().next(),
        };
        units.extend(header.map_err(unreadable)?.map(|header| EntryReader {
            rest: &unit.whole[header.header_size()..],
            header,
        }));
    }
    Ok(units)
}

/// The abbreviation tables of some units by their offsets. None is read past the start of the next.
pub fn abbreviations(
    mut section: &[u8],
    units: &[Vec<EntryReader>],
) -> Check<BTreeMap<usize, Abbreviations>> {
    let offsets = units.iter().flatten().map(|unit| {
        (
            unit.header.debug_abbrev_offset().0,
            Abbreviations::default(),
        )
    });
    let mut tables: BTreeMap<_, _> = offsets.collect();
    for (&offset, table) in tables.iter_mut().rev() {
        let bytes = DebugAbbrev::new(section, LittleEndian);
        *table = bytes
            .abbreviations(DebugAbbrevOffset(offset))
            .map_err(unreadable)?;
        section = &section[..offset];
    }
    Ok(tables)
}

impl<'a> EntryReader<'a> {
    /// Reads the attributes of the next entry, and returns whether there is one.
    pub fn next(
        &mut self,
        table: &Abbreviations,
        attributes: &mut Vec<Attribute<'a>>,
    ) -> Check<bool> {
        attributes.clear();
        while !self.rest.is_empty() {
            let code = self.rest.leb()?;
            if code != 0 {
                let abbreviation = table.get(code).ok_or("an abbreviation is not defined")?;
                for &specification in abbreviation.attributes() {
                    attributes.push(self.attribute(specification)?);
                }
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn attribute(&mut self, mut specification: AttributeSpecification) -> Check<Attribute<'a>> {
        let (name, input) = (specification.name(), &mut self.rest);
        while specification.form() == dw::DW_FORM_indirect {
            let form = dw::DwForm(input.leb()? as u16);
            let implicit = (form == dw::DW_FORM_implicit_const).then_some(0);
            specification = AttributeSpecification::new(name, form, implicit);
        }
        let (form, start) = (specification.form(), *input);
        let mut block = |size| input.fixed(size).and_then(|size| input.take_bytes(size));
        let bytes = match (specification.size(&self.header), form) {
            (Some(size), _) => input.take_bytes(size as u64)?,
            (_, dw::DW_FORM_block1) => block(1)?,
            (_, dw::DW_FORM_block2) => block(2)?,
            (_, dw::DW_FORM_block4) => block(4)?,
            (_, dw::DW_FORM_block | dw::DW_FORM_exprloc) => input.block()?,
            (_, dw::DW_FORM_string) => input.string()?,
            (_, DW_FORM_LLVM_ADDRX_OFFSET) => {
                input.leb_bytes().and_then(|_| input.take_bytes(4))?;
                consumed(start, input)
            }
            // All other forms are one LEB128 number.
            _ => input.leb_bytes()?,
        };
        Ok(Attribute {
            name,
            form,
            bytes,
            implicit: specification.implicit_const_value(),
        })
    }
}

impl<'a> Attribute<'a> {
    pub fn is_block(&self) -> bool {
        use dw::*;
        [
            DW_FORM_exprloc,
            DW_FORM_block,
            DW_FORM_block1,
            DW_FORM_block2,
            DW_FORM_block4,
        ]
        .contains(&self.form)
    }

    /// Takes its value, which must be a number.
    pub fn number(mut self, section: &mut Comparison<'a>) -> Check<super::Number> {
        use dw::*;
        let size = self.bytes.len();
        match [
            DW_FORM_udata,
            DW_FORM_sdata,
            DW_FORM_addrx,
            DW_FORM_GNU_addr_index,
        ]
        .contains(&self.form)
        {
            true => section.leb(&mut self.bytes),
            false => section.fixed(&mut self.bytes, size),
        }
    }
}
