//! Reads a debug section, and tells where each number was so that it can be replaced.

use std::fmt::Display;

use crate::error::{Error, Result, invalid, printable, refused};

const WAY_OUT: &str = "to rewrite without it, remove it first with llvm-objcopy";

/// The error for a section that breaks its format.
#[cold]
pub fn damaged(section: &[u8], at: usize, why: impl Display) -> Error {
    let section = printable(section);
    invalid!("{section} is damaged at {at:#x}: {why}; {WAY_OUT}")
}

/// The error for valid debug data that cannot be made to describe the moved code.
#[cold]
pub fn cannot_follow(section: &[u8], why: impl Display) -> Error {
    let section = printable(section);
    refused!("the code must move, and {section} cannot follow it: {why}; {WAY_OUT}")
}

/// A number of the input, and its place in its section.
#[derive(Debug, Clone, Copy)]
pub struct NumberField {
    pub value: u64,
    pub at: usize,
    pub size: u8,
    pub is_leb: bool,
}

impl NumberField {
    pub fn end(&self) -> usize {
        self.at + usize::from(self.size)
    }

    /// The value of a fixed-size field, sign-extended.
    pub fn signed(&self) -> u64 {
        let unused = 64 - 8 * u32::from(self.size);
        (((self.value << unused) as i64) >> unused) as u64
    }
}

/// A position in a part of a section. Positions count from the start of the section.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub section: &'a [u8],
    /// From the start of the section to the end of the part.
    bytes: &'a [u8],
    at: usize,
}

/// One of the length-prefixed pieces that most debug sections are made of.
pub struct Contribution<'a> {
    pub start: usize,
    pub length: NumberField,
    pub body: Cursor<'a>,
}

impl Contribution<'_> {
    /// 4 in 32-bit DWARF, 8 in 64-bit DWARF.
    pub fn offset_size(&self) -> u8 {
        self.length.size
    }
}

impl<'a> Cursor<'a> {
    pub fn new(section: &'a [u8], bytes: &'a [u8]) -> Self {
        Self {
            section,
            bytes,
            at: 0,
        }
    }

    pub fn position(&self) -> usize {
        self.at
    }

    pub fn end(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.at == self.end()
    }

    pub fn rest(&self) -> &'a [u8] {
        &self.bytes[self.at..]
    }

    pub fn damaged(&self, why: impl Display) -> Error {
        damaged(self.section, self.at, why)
    }

    /// A cursor at another position of the section.
    pub fn seek(&self, position: u64) -> Result<Self> {
        let mut other = Self::new(self.section, self.bytes);
        other.skip(position)?;
        Ok(other)
    }

    pub fn skip(&mut self, size: u64) -> Result<()> {
        if size > self.rest().len() as u64 {
            return Err(self.damaged("a size or offset leads past the end"));
        }
        self.at += size as usize;
        Ok(())
    }

    /// Splits off the next `size` bytes.
    pub fn take(&mut self, size: u64) -> Result<Self> {
        let mut part = *self;
        self.skip(size)?;
        part.bytes = &self.bytes[..self.at];
        Ok(part)
    }

    /// Splits off bytes that follow their count as a LEB128 number.
    pub fn block(&mut self) -> Result<Self> {
        let size = self.leb()?.value;
        self.take(size)
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.skip(1)?;
        Ok(self.bytes[self.at - 1])
    }

    /// A little-endian number of 1 to 8 bytes.
    pub fn fixed(&mut self, size: u8) -> Result<NumberField> {
        let at = self.at;
        let bytes = self.take(size.into())?.rest().iter();
        Ok(NumberField {
            value: bytes.rfold(0, |value, &byte| value << 8 | u64::from(byte)),
            at,
            size,
            is_leb: false,
        })
    }

    /// A LEB128 number, read as unsigned.
    pub fn leb(&mut self) -> Result<NumberField> {
        let (at, mut value) = (self.at, 0);
        for size in 1..=u8::MAX {
            let byte = self.byte()?;
            let bits = u64::from(byte & 0x7f).checked_shl(7 * u32::from(size - 1));
            value |= bits.unwrap_or(0);
            if byte < 0x80 {
                return Ok(NumberField {
                    value,
                    at,
                    size,
                    is_leb: true,
                });
            }
        }
        Err(self.damaged("a number does not end"))
    }

    pub fn string(&mut self) -> Result<&'a [u8]> {
        let rest = self.rest();
        let size = memchr::memchr(0, rest).ok_or_else(|| self.damaged("a string does not end"))?;
        self.at += size + 1;
        Ok(&rest[..size])
    }

    pub fn address_size(&mut self) -> Result<u8> {
        match self.byte()? {
            size @ (4 | 8) => Ok(size),
            size => Err(self.damaged(format_args!("addresses cannot have {size} bytes"))),
        }
    }

    /// The version of a unit or a line table.
    pub fn version(&mut self) -> Result<u16> {
        match self.fixed(2)?.value {
            version @ 2..=5 => Ok(version as u16),
            version => Err(cannot_follow(
                self.section,
                format_args!("DWARF version {version} is not one of 2 to 5"),
            )),
        }
    }

    /// The next contribution. Zeros between and behind them are fill.
    pub fn contribution(&mut self) -> Result<Option<Contribution<'a>>> {
        while self.rest().iter().take(4).all(|&byte| byte == 0) {
            if self.rest().len() <= 4 {
                return Ok(None);
            }
            self.at += 4;
        }
        let start = self.at;
        let mut length = self.fixed(4)?;
        if length.value == 0xffff_ffff {
            length = self.fixed(8)?;
        }
        Ok(Some(Contribution {
            start,
            length,
            body: self.take(length.value)?,
        }))
    }
}
