//! The pointers of unwind tables, which may count from their own place or from their table.

use gimli::constants as dw;

use super::cursor::{Cursor, NumberField, cannot_follow};
use super::edits::SectionEdits;
use crate::error::Result;

/// A `DW_EH_PE_*` pointer encoding of fixed size.
#[derive(Clone, Copy)]
pub struct Encoding {
    pub size: u8,
    is_signed: bool,
    base: dw::DwEhPe,
}

impl Encoding {
    pub const ABSOLUTE: Self = Self {
        size: 8,
        is_signed: false,
        base: dw::DW_EH_PE_absptr,
    };

    pub fn read(input: &mut Cursor) -> Result<Self> {
        let encoding = dw::DwEhPe(input.byte()?);
        let size = match encoding.format() {
            dw::DW_EH_PE_absptr | dw::DW_EH_PE_udata8 | dw::DW_EH_PE_sdata8 => 8,
            dw::DW_EH_PE_udata4 | dw::DW_EH_PE_sdata4 => 4,
            dw::DW_EH_PE_udata2 | dw::DW_EH_PE_sdata2 => 2,
            _ => 0,
        };
        let base = encoding.application();
        let bases = [
            dw::DW_EH_PE_absptr,
            dw::DW_EH_PE_pcrel,
            dw::DW_EH_PE_datarel,
        ];
        if size == 0 || encoding.is_indirect() || !bases.contains(&base) {
            let why = format_args!("pointer encoding {:#x} is not supported", encoding.0);
            return Err(cannot_follow(input.section, why));
        }
        Ok(Self {
            size,
            is_signed: encoding.0 & 8 != 0,
            base,
        })
    }

    /// What a pointer at `offset` in a table at `address` counts from.
    fn origin(&self, address: u64, offset: usize) -> u64 {
        match self.base {
            dw::DW_EH_PE_pcrel => address + offset as u64,
            dw::DW_EH_PE_datarel => address,
            _ => 0,
        }
    }

    /// Reads a pointer in a table at `address`, and returns it with its target.
    pub fn pointer(&self, input: &mut Cursor, address: u64) -> Result<(NumberField, u64)> {
        let field = input.fixed(self.size)?;
        let value = if self.is_signed {
            field.signed()
        } else {
            field.value
        };
        Ok((field, value.wrapping_add(self.origin(address, field.at))))
    }

    /// What a pointer must hold in the new table at `address`.
    pub fn value(
        &self,
        edits: &SectionEdits,
        address: u64,
        field: NumberField,
        target: u64,
    ) -> u64 {
        target.wrapping_sub(self.origin(address, edits.moved(field.at)))
    }

    pub fn point(
        &self,
        edits: &mut SectionEdits,
        address: u64,
        field: NumberField,
        target: u64,
    ) -> Result<()> {
        let value = self.value(edits, address, field, target);
        match self.is_signed {
            true => edits.set_signed(field, value),
            false => edits.set(field, value),
        }
    }
}
