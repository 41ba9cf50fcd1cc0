//! Writes a zip file again with some members replaced.
//!
//! The `zip` crate's writer makes each header afresh, which loses extra fields (precise times,
//! owners) and file types. So the old headers are copied, with only their sizes, CRC and offset set.

use std::io::Write;
use std::ops::Range;

use flate2::write::DeflateEncoder;
use rayon::prelude::*;
use zip::CompressionMethod;

use super::bytes::{integer, make_room, put, span};
use crate::error::{Result, refused};

/// Deflate looks back only 32 KiB, so pieces of this size cost almost nothing to pack apart.
const PIECE: usize = 4 << 20;

/// At this level zlib-rs packs as tightly as zlib's default; its own default gives 20% more bytes.
const LEVEL: u32 = 7;

const DIRECTORY_ENTRY_SIZE: usize = 46;
const ZIP64_TAG: usize = 1;
const ZIP64_VERSION: usize = 45;
/// In a 32-bit field: the value is in the zip64 extra field.
const SEE_ZIP64: usize = 0xffff_ffff;
const HAS_DATA_DESCRIPTOR: u8 = 8;

/// A member of the input, and where its records lie.
pub(super) struct Member {
    pub(super) index: usize,
    pub(super) name: Vec<u8>,
    pub(super) method: CompressionMethod,
    pub(super) size: usize,
    pub(super) crc: u32,
    pub(super) is_link: bool,
    /// Where its local header starts.
    pub(super) header: usize,
    pub(super) data: Range<usize>,
    /// Its entry in the central directory.
    pub(super) entry: Range<usize>,
}

/// New content for a member, ready to be written.
pub(super) struct Packed {
    pub(super) data: Vec<u8>,
    pub(super) size: usize,
    pub(super) crc: u32,
}

impl Packed {
    pub(super) fn new(bytes: &[u8], method: CompressionMethod) -> Result<Self> {
        let mut crc = flate2::Crc::new();
        crc.update(bytes);
        let mut data = Vec::new();
        if method == CompressionMethod::Stored {
            make_room(&mut data, bytes.len())?;
            data.extend_from_slice(bytes);
        } else {
            data = deflate(bytes).map_err(|error| refused!("cannot deflate: {error}"))?;
        }
        Ok(Self {
            data,
            size: bytes.len(),
            crc: crc.sum(),
        })
    }
}

/// One deflate stream, made in parallel: a flushed piece ends on a byte, so the next can follow.
fn deflate(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let encoder = || DeflateEncoder::new(Vec::new(), flate2::Compression::new(LEVEL));
    let pieces = bytes.par_chunks(PIECE).map(|piece| {
        let mut encoder = encoder();
        encoder.write_all(piece)?;
        encoder.flush_finish()
    });
    let mut pieces = pieces.collect::<std::io::Result<Vec<_>>>()?;
    pieces.push(encoder().finish()?);
    Ok(pieces.concat())
}

/// The extent of the central directory entry at `at`.
pub(super) fn directory_entry(bytes: &[u8], at: usize) -> Option<Range<usize>> {
    let sizes = [28, 30, 32].map(|field| integer(bytes, at + field, 2));
    let name_extra_and_comment: usize = sizes.into_iter().sum::<Option<_>>()?;
    span(bytes, at, DIRECTORY_ENTRY_SIZE + name_extra_and_comment)
}

/// The zip file `input` with each member that has an entry in `replaced` replaced.
pub(super) fn write(
    input: &[u8],
    members: &[Member],
    replaced: &[Option<&Packed>],
    comment: &[u8],
) -> Result<Vec<u8>> {
    let mut in_file_order: Vec<_> = members.iter().collect();
    in_file_order.sort_by_key(|member| member.header);
    let mut entries = vec![Vec::new(); members.len()];
    let mut output = Vec::new();
    let new_data: usize = replaced.iter().flatten().map(|new| new.data.len()).sum();
    make_room(&mut output, input.len() + new_data)?;
    for member in in_file_order {
        let (data, size, crc) = match replaced[member.index] {
            Some(new) => (&new.data[..], new.size, new.crc),
            None => (&input[member.data.clone()], member.size, member.crc),
        };
        let (local, entry) = (member.header..member.data.start, member.entry.clone());
        let (sizes, offset) = ([size, data.len()], output.len());
        entries[member.index] = updated_header(&input[entry], crc, sizes, Some(offset))?;
        output.extend(updated_header(&input[local], crc, sizes, None)?);
        output.extend_from_slice(data);
    }
    let start = output.len();
    output.extend(entries.concat());
    let directory = start..output.len();
    write_end(&mut output, members.len(), directory, comment);
    Ok(output)
}

/// A local header, or with an `offset` a directory entry, for data of `[plain, packed]` size.
fn updated_header(
    old: &[u8],
    crc: u32,
    sizes: [usize; 2],
    offset: Option<usize>,
) -> Result<Vec<u8>> {
    // From "version needed" to the extra field's size, the two have the same fields.
    let (shared, fixed_size) = offset.map_or((4, 30), |_| (6, DIRECTORY_ENTRY_SIZE));
    let field = |at| integer(old, shared + at, 2).unwrap_or(0);
    let (head, rest) = old.split_at(fixed_size + field(22));
    let (old_extra, comment) = rest.split_at(field(24));

    let mut header = head.to_vec();
    header[shared + 2] &= !HAS_DATA_DESCRIPTOR;
    put(&mut header, shared + 10, 4, crc as usize);
    let mut values = vec![(shared + 18, sizes[0]), (shared + 14, sizes[1])];
    values.extend(offset.map(|offset| (42, offset)));
    let is_large = values.iter().any(|value| value.1 >= SEE_ZIP64);
    if is_large {
        put(&mut header, shared, 2, field(0).max(ZIP64_VERSION));
        append(&mut header, &[(2, ZIP64_TAG), (2, 8 * values.len())]);
    }
    for (at, value) in values {
        put(&mut header, at, 4, if is_large { SEE_ZIP64 } else { value });
        if is_large {
            append(&mut header, &[(8, value)]);
        }
    }
    append_all_but_zip64(&mut header, old_extra);
    let extra_size = header.len() - head.len();
    if extra_size > 0xffff {
        return Err(refused!("a zip header has no room for 64-bit sizes"));
    }
    put(&mut header, shared + 24, 2, extra_size);
    header.extend(comment);
    Ok(header)
}

fn append_all_but_zip64(header: &mut Vec<u8>, mut extra: &[u8]) {
    while let Some(size) = integer(extra, 2, 2)
        && let Some((field, rest)) = extra.split_at_checked(4 + size)
    {
        if integer(field, 0, 2) != Some(ZIP64_TAG) {
            header.extend(field);
        }
        extra = rest;
    }
}

/// Appends the end record, after a zip64 record and its locator if a field is too narrow.
fn write_end(output: &mut Vec<u8>, count: usize, directory: Range<usize>, comment: &[u8]) {
    let (start, size) = (directory.start, directory.len());
    if count >= 0xffff || directory.end >= SEE_ZIP64 {
        output.extend(b"PK\x06\x06");
        append(output, &[(8, 44), (2, ZIP64_VERSION), (2, ZIP64_VERSION)]);
        append(output, &[0, count, count, size, start].map(|v| (8, v)));
        output.extend(b"PK\x06\x07");
        append(output, &[(4, 0), (8, directory.end), (4, 1)]);
    }
    output.extend(b"PK\x05\x06");
    append(output, &[0, 0, count, count].map(|v| (2, v.min(0xffff))));
    append(output, &[size, start].map(|v| (4, v.min(SEE_ZIP64))));
    append(output, &[(2, comment.len())]);
    output.extend(comment);
}

/// Appends little-endian fields, given as (width, value).
fn append(bytes: &mut Vec<u8>, fields: &[(usize, usize)]) {
    for &(width, value) in fields {
        bytes.extend(&(value as u64).to_le_bytes()[..width]);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    /// The `zip` crate reads the headers without unpacking, so the sizes need not be true.
    #[test]
    fn sizes_past_32_bits_go_to_a_zip64_field() {
        let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
        let options = zip::write::SimpleFileOptions::default().large_file(true);
        writer.start_file("name", options).unwrap();
        let input = writer.finish().unwrap().into_inner();
        let mut zip = zip::ZipArchive::new(Cursor::new(&input)).unwrap();
        let file = zip.by_index_raw(0).unwrap();
        let start = file.data_start().unwrap() as usize;
        let local = updated_header(&input[..start], 7, [5 << 30, 3], None).unwrap();
        let entry = directory_entry(&input, file.central_header_start() as usize).unwrap();
        let entry = updated_header(&input[entry], 7, [5 << 30, 3], Some(0)).unwrap();
        let mut output = [&local[..], b"abc", &entry].concat();
        let directory = local.len() + 3..output.len();
        write_end(&mut output, 1, directory, b"");

        let mut zip = zip::ZipArchive::new(Cursor::new(&output)).unwrap();
        let by_directory = zip.by_index_raw(0).unwrap();
        let mut stream = Cursor::new(&output);
        let by_local_header = zip::read::read_zipfile_from_stream(&mut stream);
        let by_local_header = by_local_header.unwrap().unwrap();
        let found = [
            (
                by_directory.size(),
                by_directory.compressed_size(),
                by_directory.crc32(),
            ),
            (
                by_local_header.size(),
                by_local_header.compressed_size(),
                by_local_header.crc32(),
            ),
        ];
        assert_eq!(found, [(5 << 30, 3, 7); 2]);
    }
}
