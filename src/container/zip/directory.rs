//! Where the members of a zip file lie.
//!
//! The `zip` crate finds the central directory. Its own list of members drops those that share a
//! name with a later one, and each must be searched.

use std::io::{Cursor, Read};
use std::ops::Range;

use crate::codec::Codec;
use crate::container::bytes::{any_overlap, integer, span};
use crate::error::{Error, Result, invalid};

pub(super) const ENTRY_SIZE: usize = 46;
pub(super) const ZIP64_TAG: usize = 1;
/// In a 32-bit field: the value is in the zip64 extra field.
pub(super) const SEE_ZIP64: usize = 0xffff_ffff;
/// The encoder's version, the size of its options, and five bytes of those.
pub(super) const LZMA_HEADER_SIZE: usize = 9;
const IS_ENCRYPTED: usize = 1;

pub(super) struct Zip<'a> {
    pub(super) bytes: &'a [u8],
    /// In the order of the central directory.
    pub(super) members: Vec<ZipMember<'a>>,
    /// What its offsets count from; a script may stand before it.
    pub(super) base: usize,
    pub(super) directory: Range<usize>,
    pub(super) comment: Range<usize>,
}

pub(super) struct ZipMember<'a> {
    pub(super) index: usize,
    pub(super) name: &'a [u8],
    pub(super) flags: usize,
    pub(super) method: usize,
    pub(super) size: usize,
    pub(super) crc: u32,
    pub(super) is_link: bool,
    /// Where its local header starts.
    pub(super) header: usize,
    pub(super) data: Range<usize>,
    /// Its entry in the central directory.
    pub(super) entry: Range<usize>,
}

pub(super) fn damaged(why: impl std::fmt::Display) -> Error {
    invalid!("the zip file is damaged: {why}")
}

impl<'a> Zip<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Self> {
        let found = zip::ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
        let (base, start) = (
            found.offset() as usize,
            found.central_directory_start() as usize,
        );
        let (mut members, mut end) = (Vec::new(), start);
        while bytes
            .get(end..)
            .is_some_and(|rest| rest.starts_with(b"PK\x01\x02"))
        {
            let member = ZipMember::parse(bytes, members.len(), end, base);
            let member = member.filter(|member| member.data.end <= start);
            let member = member.ok_or_else(|| damaged("a member is truncated"))?;
            end = member.entry.end;
            members.push(member);
        }
        if any_overlap(members.iter().map(|member| member.header..member.data.end)) {
            return Err(damaged("its members overlap"));
        }
        let comment = comment(bytes, end).ok_or_else(|| damaged("its end record is missing"))?;
        Ok(Self {
            bytes,
            members,
            base,
            directory: start..end,
            comment,
        })
    }

    pub(super) fn data(&self, member: &ZipMember) -> &'a [u8] {
        &self.bytes[member.data.clone()]
    }
}

/// Where the comment lies, at the end of the records that follow the directory at `at`.
fn comment(bytes: &[u8], mut at: usize) -> Option<Range<usize>> {
    if bytes.get(at..)?.starts_with(b"PK\x06\x06") {
        const LOCATOR_SIZE: usize = 20;
        at = span(bytes, at + 12, integer(bytes, at + 4, 8)?)?.end + LOCATOR_SIZE;
    }
    let size = integer(bytes, at + 20, 2).filter(|_| bytes[at..].starts_with(b"PK\x05\x06"))?;
    span(bytes, at + 22, size)
}

impl<'a> ZipMember<'a> {
    fn parse(bytes: &'a [u8], index: usize, at: usize, base: usize) -> Option<Self> {
        let field = |offset, width| integer(bytes, at + offset, width);
        let name = span(bytes, at + ENTRY_SIZE, field(28, 2)?)?;
        let extra = span(bytes, name.end, field(30, 2)?)?;
        let comment = span(bytes, extra.end, field(32, 2)?)?;
        let zip64 = extra_fields(&bytes[extra]).find(|field| field.0 == ZIP64_TAG);
        let mut large = zip64.map_or(&[][..], |field| &field.1[4..]).chunks(8);
        let mut wide = |offset| match field(offset, 4)? {
            SEE_ZIP64 => integer(large.next()?, 0, 8),
            value => Some(value),
        };
        let (size, packed_size, header) = (wide(24)?, wide(20)?, base.checked_add(wide(42)?)?);
        Some(Self {
            index,
            name: &bytes[name],
            flags: field(8, 2)?,
            method: field(10, 2)?,
            size,
            crc: field(16, 4)? as u32,
            is_link: field(40, 2)? & 0o170000 == 0o120000,
            header,
            data: span(
                bytes,
                header + local_header_size(bytes.get(header..)?)?,
                packed_size,
            )?,
            entry: at..comment.end,
        })
    }

    /// `None` if it is encrypted, or packed by a method that we lack.
    pub(super) fn codec(&self) -> Option<Codec> {
        codec(self.method).filter(|_| self.flags & IS_ENCRYPTED == 0)
    }
}

pub(super) fn codec(method: usize) -> Option<Codec> {
    Some(match method {
        0 => Codec::Stored,
        8 => Codec::Deflate,
        12 => Codec::Bzip2,
        14 => Codec::Lzma,
        93 => Codec::Zstd,
        95 => Codec::Xz,
        _ => return None,
    })
}

/// Gives `read` a decoder for a member's `data`, which expands to `size` bytes.
pub(super) fn decode<R>(
    codec: Codec,
    mut data: &[u8],
    size: usize,
    read: impl FnOnce(&mut dyn Read) -> R,
) -> R {
    match data.split_at_checked(LZMA_HEADER_SIZE) {
        Some((header, stream)) if codec == Codec::Lzma => {
            let size = (size as u64).to_le_bytes();
            read(&mut codec.decoder(&mut (&header[4..]).chain(&size[..]).chain(stream)))
        }
        _ => read(&mut codec.decoder(&mut data)),
    }
}

/// The size of the local header that starts `bytes`, with its name and extra fields.
pub(super) fn local_header_size(bytes: &[u8]) -> Option<usize> {
    let size = 30 + integer(bytes, 26, 2)? + integer(bytes, 28, 2)?;
    (bytes.starts_with(super::MAGIC) && size <= bytes.len()).then_some(size)
}

/// Each extra field's tag, and the whole field.
pub(super) fn extra_fields(mut extra: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    std::iter::from_fn(move || {
        let field = extra.split_off(..4 + integer(extra, 2, 2)?)?;
        Some((integer(field, 0, 2)?, field))
    })
}
