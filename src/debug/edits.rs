//! The changes to one debug section, all given in the input's offsets.
//!
//! Most numbers are overwritten in place. One that outgrows its encoding is spliced, which shifts
//! the bytes behind it. [`SectionEdits::moved`] then gives the new value of any offset into the
//! section.

use std::ops::Range;

use super::cursor::{Contribution, NumberField, cannot_follow};
use crate::error::Result;
use crate::splice::Splices;

pub struct SectionEdits<'a> {
    section: &'a [u8],
    /// The input, with the fields overwritten.
    bytes: Vec<u8>,
    /// `None` until a size changes.
    splices: Option<Splices<'static>>,
    /// The old offset of each field that was duplicated, and the new offset of its duplicate.
    pub duplicates: Vec<(usize, usize)>,
}

/// `value` as unsigned LEB128, in at least `size` bytes.
pub fn leb(value: u64, size: u8) -> impl ExactSizeIterator<Item = u8> {
    let size = (value.max(1).ilog2() / 7 + 1).max(size.into());
    (0..size).map(move |index| {
        let bits = value.checked_shr(7 * index).unwrap_or(0) as u8 & 0x7f;
        bits | u8::from(index + 1 < size) << 7
    })
}

/// The low `size` bytes of `value`.
pub fn fixed(value: u64, size: u8) -> impl Iterator<Item = u8> {
    value.to_le_bytes().into_iter().take(size.into())
}

impl NumberField {
    fn can_hold(&self, value: u64) -> bool {
        let bits = u32::from(self.size) * if self.is_leb { 7 } else { 8 };
        value.checked_shr(bits).unwrap_or(0) == 0
    }

    /// Stores as much of `value` as fits.
    pub fn store(&self, bytes: &mut [u8], value: u64) {
        let place = bytes[self.at..self.end()].iter_mut();
        match self.is_leb {
            true => place.zip(leb(value, self.size)).for_each(|(to, b)| *to = b),
            false => place.zip(value.to_le_bytes()).for_each(|(to, b)| *to = b),
        }
    }
}

impl<'a> SectionEdits<'a> {
    pub fn new(section: &'a [u8], bytes: Vec<u8>) -> Self {
        Self {
            section,
            bytes,
            splices: None,
            duplicates: Vec::new(),
        }
    }

    /// Overwrites a field, which keeps its size.
    pub fn set(&mut self, field: NumberField, value: u64) -> Result<()> {
        if !field.can_hold(value) {
            let NumberField { at, size, .. } = field;
            let why = format_args!("{value:#x} does not fit the {size}-byte field at {at:#x}");
            return Err(cannot_follow(self.section, why));
        }
        field.store(&mut self.bytes, value);
        Ok(())
    }

    /// Overwrites a fixed-size field with a number that may be negative.
    pub fn set_signed(&mut self, field: NumberField, value: u64) -> Result<()> {
        if (NumberField { value, ..field }).signed() != value {
            let why = format_args!("the distance at {:#x} grows too long", field.at);
            return Err(cannot_follow(self.section, why));
        }
        field.store(&mut self.bytes, value);
        Ok(())
    }

    pub fn set_low_bits(&mut self, field: NumberField, value: u64) {
        field.store(&mut self.bytes, value);
    }

    /// Overwrites a field, or splices in a longer one if it is LEB128.
    pub fn set_growing(&mut self, field: NumberField, value: u64) -> Result<()> {
        if field.is_leb && !field.can_hold(value) {
            self.splice(field.at..field.end(), leb(value, 1));
            return Ok(());
        }
        self.set(field, value)
    }

    /// Replaces bytes, which must lie behind all earlier splices.
    pub fn splice(&mut self, old: Range<usize>, bytes: impl IntoIterator<Item = u8>) {
        let bytes = Vec::from_iter(bytes);
        if bytes.len() == old.len() {
            self.bytes[old].copy_from_slice(&bytes);
        } else {
            self.splices.get_or_insert_default().replace(old, bytes);
        }
    }

    /// Inserts a field like `original`, relocation included, that holds `value`.
    pub fn duplicate(&mut self, original: NumberField, at: usize, value: u64) {
        self.duplicates.push((original.at, self.moved(at)));
        self.splice(at..at, fixed(value, original.size));
    }

    /// The new offset of an old one, given the splices so far. Bytes inserted at exactly that
    /// offset come before it.
    pub fn moved(&self, offset: usize) -> usize {
        self.splices
            .as_ref()
            .map_or(offset, |splices| splices.new_offset(offset))
    }

    /// [`Self::moved`] for an offset that the input declares.
    pub fn moved_offset(&self, offset: u64) -> u64 {
        match offset <= self.bytes.len() as u64 {
            true => self.moved(offset as usize) as u64,
            false => offset,
        }
    }

    /// Corrects the length of a contribution, once all its splices are made.
    pub fn set_length(&mut self, contribution: &Contribution) -> Result<()> {
        let Contribution { length, body, .. } = contribution;
        let size = self.moved(body.end()) - self.moved(length.end());
        self.set(*length, size as u64)
    }

    pub fn new_size(&self) -> usize {
        self.moved(self.bytes.len())
    }

    pub fn into_bytes(self) -> Result<Vec<u8>> {
        match self.splices {
            Some(splices) => splices.apply(&self.bytes),
            None => Ok(self.bytes),
        }
    }
}
