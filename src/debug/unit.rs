//! Reads the units of `.debug_info` and the attributes of their entries, with their places.

use std::collections::BTreeMap;

use gimli::constants as dw;
use gimli::{Abbreviation, Abbreviations, AttributeSpecification, DebugAbbrev, LittleEndian};

use super::cursor::{Contribution, Cursor, NumberField, cannot_follow};
use crate::error::Result;

const DW_FORM_LLVM_ADDRX_OFFSET: dw::DwForm = dw::DwForm(0x2001);
/// Attributes can take no bytes, so without a limit a small section could declare endless work.
const ATTRIBUTE_LIMIT: usize = 256;

/// What it takes to read the entries and lists of a unit.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct DwarfUnit {
    pub version: u16,
    pub offset_size: u8,
    pub address_size: u8,
    pub addr_base: u64,
    pub rnglists_base: u64,
    pub loclists_base: u64,
    /// The old address that its lists count from; `None` if its code was discarded.
    pub base: Option<u64>,
}

pub struct UnitHeader<'a> {
    /// The bases are not set yet, because the unit's first entry gives them.
    pub unit: DwarfUnit,
    pub abbreviations: u64,
    pub entries: Cursor<'a>,
}

/// An attribute's value, in the forms that a repair tells apart.
#[derive(Clone, Copy)]
pub enum AttributeValue<'a> {
    Address(NumberField),
    /// An index into `.debug_addr`, and a number to add to that address.
    Indexed(NumberField, Option<NumberField>),
    Constant(NumberField),
    /// A constant that the abbreviation holds.
    Implicit(i64),
    Offset(NumberField),
    RangeListIndex(u64),
    LocationListIndex(u64),
    Block(Cursor<'a>),
}

impl<'a> UnitHeader<'a> {
    /// `in_types` is for `.debug_types`, whose headers do not name their kind.
    pub fn read(contribution: &Contribution<'a>, in_types: bool) -> Result<Self> {
        let (mut input, offset_size) = (contribution.body, contribution.offset_size());
        let version = input.version()?;
        let (kind, address_size, abbreviations);
        if version >= 5 {
            (kind, address_size) = (dw::DwUt(input.byte()?), input.address_size()?);
            abbreviations = input.fixed(offset_size)?.value;
        } else {
            kind = if in_types {
                dw::DW_UT_type
            } else {
                dw::DW_UT_compile
            };
            abbreviations = input.fixed(offset_size)?.value;
            address_size = input.address_size()?;
        }
        input.skip(match kind {
            dw::DW_UT_compile | dw::DW_UT_partial => 0,
            dw::DW_UT_skeleton | dw::DW_UT_split_compile => 8,
            dw::DW_UT_type | dw::DW_UT_split_type => 8 + u64::from(offset_size),
            dw::DwUt(other) => {
                let why = format_args!("unit type {other:#x} is unknown");
                return Err(cannot_follow(input.section, why));
            }
        })?;
        Ok(Self {
            unit: DwarfUnit {
                version,
                offset_size,
                address_size,
                ..DwarfUnit::default()
            },
            abbreviations,
            entries: input,
        })
    }
}

/// Parses the abbreviation tables at the given offsets. Each is read once, and only as far as the
/// next, so that the time is linear.
pub fn abbreviations(
    section: Cursor,
    mut offsets: Vec<u64>,
) -> Result<BTreeMap<u64, Abbreviations>> {
    offsets.sort_unstable();
    offsets.dedup();
    let ends = offsets
        .iter()
        .skip(1)
        .copied()
        .chain([section.end() as u64]);
    let tables = offsets.iter().zip(ends).map(|(&offset, end)| {
        let input = section.seek(offset)?.take(end - offset)?;
        let table = DebugAbbrev::new(input.rest(), LittleEndian)
            .abbreviations(gimli::DebugAbbrevOffset(0))
            .map_err(|error| input.damaged(error))?;
        Ok((offset, table))
    });
    tables.collect()
}

impl DwarfUnit {
    /// Reads one entry into `attributes`, leaving out those that can hold no address or offset.
    /// Returns its tag, or `None` for the entry that ends a list of children.
    pub fn read_entry<'a>(
        &self,
        input: &mut Cursor<'a>,
        abbreviations: &Abbreviations,
        attributes: &mut Vec<(dw::DwAt, AttributeValue<'a>)>,
    ) -> Result<Option<dw::DwTag>> {
        attributes.clear();
        let code = input.leb()?.value;
        if code == 0 {
            return Ok(None);
        }
        let abbreviation: &Abbreviation = abbreviations
            .get(code)
            .ok_or_else(|| input.damaged(format_args!("abbreviation {code} is not defined")))?;
        if abbreviation.attributes().len() > ATTRIBUTE_LIMIT {
            return Err(input.damaged("an entry is past the limit of 256 attributes"));
        }
        for specification in abbreviation.attributes() {
            if let Some(value) = self.read_value(input, specification)? {
                attributes.push((specification.name(), value));
            }
        }
        Ok(Some(abbreviation.tag()))
    }

    fn read_value<'a>(
        &self,
        input: &mut Cursor<'a>,
        specification: &AttributeSpecification,
    ) -> Result<Option<AttributeValue<'a>>> {
        let mut form = specification.form();
        while form == dw::DW_FORM_indirect {
            form = dw::DwForm(input.leb()?.value.try_into().unwrap_or(0));
        }
        let mut block = |count_size| {
            let size = input.fixed(count_size)?.value;
            input.take(size).map(AttributeValue::Block)
        };
        Ok(Some(match form {
            dw::DW_FORM_block1 => block(1)?,
            dw::DW_FORM_block2 => block(2)?,
            dw::DW_FORM_block4 => block(4)?,
            dw::DW_FORM_block | dw::DW_FORM_exprloc => AttributeValue::Block(input.block()?),
            dw::DW_FORM_addr => AttributeValue::Address(input.fixed(self.address_size)?),
            dw::DW_FORM_addrx | dw::DW_FORM_GNU_addr_index => {
                AttributeValue::Indexed(input.leb()?, None)
            }
            dw::DW_FORM_addrx1 => AttributeValue::Indexed(input.fixed(1)?, None),
            dw::DW_FORM_addrx2 => AttributeValue::Indexed(input.fixed(2)?, None),
            dw::DW_FORM_addrx3 => AttributeValue::Indexed(input.fixed(3)?, None),
            dw::DW_FORM_addrx4 => AttributeValue::Indexed(input.fixed(4)?, None),
            DW_FORM_LLVM_ADDRX_OFFSET => {
                AttributeValue::Indexed(input.leb()?, Some(input.fixed(4)?))
            }
            dw::DW_FORM_data1 => AttributeValue::Constant(input.fixed(1)?),
            dw::DW_FORM_data2 => AttributeValue::Constant(input.fixed(2)?),
            dw::DW_FORM_data4 => AttributeValue::Constant(input.fixed(4)?),
            dw::DW_FORM_data8 => AttributeValue::Constant(input.fixed(8)?),
            dw::DW_FORM_udata | dw::DW_FORM_sdata => AttributeValue::Constant(input.leb()?),
            dw::DW_FORM_implicit_const => {
                AttributeValue::Implicit(specification.implicit_const_value().unwrap_or(0))
            }
            dw::DW_FORM_sec_offset => AttributeValue::Offset(input.fixed(self.offset_size)?),
            dw::DW_FORM_rnglistx => AttributeValue::RangeListIndex(input.leb()?.value),
            dw::DW_FORM_loclistx => AttributeValue::LocationListIndex(input.leb()?.value),
            _ => return self.skip_value(input, form).map(|()| None),
        }))
    }

    fn skip_value(&self, input: &mut Cursor, form: dw::DwForm) -> Result<()> {
        let size = match form {
            dw::DW_FORM_flag_present => 0,
            dw::DW_FORM_flag | dw::DW_FORM_ref1 | dw::DW_FORM_strx1 => 1,
            dw::DW_FORM_ref2 | dw::DW_FORM_strx2 => 2,
            dw::DW_FORM_strx3 => 3,
            dw::DW_FORM_ref4 | dw::DW_FORM_ref_sup4 | dw::DW_FORM_strx4 => 4,
            dw::DW_FORM_ref8 | dw::DW_FORM_ref_sup8 | dw::DW_FORM_ref_sig8 => 8,
            dw::DW_FORM_data16 => 16,
            dw::DW_FORM_ref_addr if self.version == 2 => self.address_size,
            dw::DW_FORM_ref_addr
            | dw::DW_FORM_strp
            | dw::DW_FORM_line_strp
            | dw::DW_FORM_strp_sup
            | dw::DW_FORM_GNU_ref_alt
            | dw::DW_FORM_GNU_strp_alt => self.offset_size,
            dw::DW_FORM_ref_udata | dw::DW_FORM_strx | dw::DW_FORM_GNU_str_index => {
                return input.leb().map(drop);
            }
            dw::DW_FORM_string => return input.string().map(drop),
            dw::DwForm(other) => {
                let why = format_args!("form {other:#x} at {:#x} is unknown", input.position());
                return Err(cannot_follow(input.section, why));
            }
        };
        input.skip(size.into())
    }
}
