//! Takes DWARF's numbers and blocks from the front of a slice.

use crate::verify::Check;

const CUT_SHORT: &str = "a field is cut short";

/// One of the length-prefixed pieces that most debug sections are made of.
pub struct ReadContribution<'a> {
    pub whole: &'a [u8],
    /// The bytes of its length, which are as many as those of an offset in it.
    pub length: &'a [u8],
    pub body: &'a [u8],
}

pub trait Read<'a> {
    fn take_bytes(&mut self, size: u64) -> Check<&'a [u8]>;

    /// The bytes of a LEB128 number.
    fn leb_bytes(&mut self) -> Check<&'a [u8]>;

    /// A string with its terminator.
    fn string(&mut self) -> Check<&'a [u8]>;

    /// The next contribution, behind any fill of zeros.
    fn contribution(&mut self) -> Check<Option<ReadContribution<'a>>>;

    fn fixed(&mut self, size: usize) -> Check<u64> {
        let bytes = self.take_bytes(size as u64)?.iter();
        Ok(bytes.rfold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    fn byte(&mut self) -> Check<u8> {
        Ok(self.take_bytes(1)?[0])
    }

    fn leb(&mut self) -> Check<u64> {
        let bytes = self.leb_bytes()?.iter();
        Ok(bytes.rfold(0, |value, &byte| value << 7 | u64::from(byte & 0x7f)))
    }

    /// Bytes that follow their count as a LEB128 number.
    fn block(&mut self) -> Check<&'a [u8]> {
        let size = self.leb()?;
        self.take_bytes(size)
    }
}

impl<'a> Read<'a> for &'a [u8] {
    fn take_bytes(&mut self, size: u64) -> Check<&'a [u8]> {
        self.split_off(..size as usize)
            .ok_or_else(|| CUT_SHORT.into())
    }

    fn leb_bytes(&mut self) -> Check<&'a [u8]> {
        let last = self.iter().position(|&byte| byte < 0x80);
        self.take_bytes(last.ok_or(CUT_SHORT)? as u64 + 1)
    }

    fn string(&mut self) -> Check<&'a [u8]> {
        self.take_bytes(memchr::memchr(0, self).ok_or(CUT_SHORT)? as u64 + 1)
    }

    fn contribution(&mut self) -> Check<Option<ReadContribution<'a>>> {
        let Some(first) = self.iter().position(|&byte| byte != 0) else {
            return Ok(None);
        };
        *self = &self[first / 4 * 4..];
        let start = *self;
        let mut length = self.take_bytes(4)?;
        if length == [0xff; 4] {
            length = self.take_bytes(8)?;
        }
        let body = self.take_bytes({ length }.fixed(length.len())?)?;
        Ok(Some(ReadContribution {
            whole: consumed(start, self),
            length,
            body,
        }))
    }
}

/// What has been read of `start` once only `rest` is left.
pub fn consumed<'a>(start: &'a [u8], rest: &[u8]) -> &'a [u8] {
    &start[..start.len() - rest.len()]
}
