//! Writes a zip file again with some members replaced.
//!
//! The `zip` crate's writer makes each header afresh, which loses extra fields (precise times,
//! owners) and file types. So the old headers are copied, with only their sizes, CRC and offset set.

use std::io::Write;
use std::ops::Range;

use flate2::write::DeflateEncoder;
use rayon::prelude::*;

use super::directory::{
    ENTRY_SIZE, LZMA_HEADER_SIZE, SEE_ZIP64, ZIP64_TAG, Zip, ZipMember, extra_fields,
};
use crate::codec::{Codec, DEFLATE_LEVEL};
use crate::container::bytes::{integer, put};
use crate::error::{Result, refused};
use crate::splice::make_room;

/// Deflate looks back only 32 KiB, so pieces of this size cost almost nothing to pack apart.
const PIECE: usize = 4 << 20;

const ZIP64_VERSION: usize = 45;
const HAS_DATA_DESCRIPTOR: usize = 8;
const MAX_DATA_DESCRIPTOR: usize = 24;
const HAS_LZMA_END_MARK: u8 = 2;

/// PyTorch aligns stored members so that they can be mapped, with an extra field of this tag.
const ALIGNMENT: usize = 64;
const PADDING_TAG: usize = 0x4246;

/// A member that is stored a second time, and the name of that copy.
pub(super) type Duplicate<'a> = (&'a ZipMember<'a>, Vec<u8>);

/// New content for a member, ready to be written.
pub(super) struct PackedMember {
    pub(super) data: Vec<u8>,
    pub(super) size: usize,
    pub(super) crc: u32,
}

impl PackedMember {
    /// Compresses `bytes` with the `codec` and options of the `old` data.
    pub(super) fn new(bytes: &[u8], codec: Codec, old: &[u8]) -> Result<Self> {
        let mut crc = flate2::Crc::new();
        crc.update(bytes);
        let data = match codec {
            Codec::Deflate => deflate(bytes),
            // A zip file has the encoder's version and the size of the options where `.lzma` has none,
            // and lacks the plain size that follows them there.
            Codec::Lzma => codec
                .pack(old, bytes)
                .map(|lzma| [&old[..LZMA_HEADER_SIZE - 5], &lzma[..5], &lzma[13..]].concat()),
            _ => codec.pack(old, bytes),
        };
        Ok(Self {
            data: data.map_err(|error| refused!("cannot compress: {error}"))?,
            size: bytes.len(),
            crc: crc.sum(),
        })
    }
}

/// One deflate stream, made in parallel: a flushed piece ends on a byte, so the next can follow.
fn deflate(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let encoder = || DeflateEncoder::new(Vec::new(), DEFLATE_LEVEL);
    let pieces = bytes.par_chunks(PIECE).map(|piece| {
        let mut encoder = encoder();
        encoder.write_all(piece)?;
        encoder.flush_finish()
    });
    let mut pieces = pieces.collect::<std::io::Result<Vec<_>>>()?;
    pieces.push(encoder().finish()?);
    Ok(pieces.concat())
}

/// The file of `zip`, with each member that has an entry in `replaced` replaced, and with
/// the `copies` last.
pub(super) fn write(
    zip: &Zip,
    replaced: &[Option<PackedMember>],
    copies: &[Duplicate],
) -> Result<Vec<u8>> {
    let (input, members) = (zip.bytes, &zip.members);
    let mut in_file_order: Vec<_> = members.iter().collect();
    in_file_order.sort_by_key(|member| member.header);
    let is_mappable = |member: &ZipMember| member.codec() == Some(Codec::Stored) && member.size > 0;
    let is_padded = |member: &ZipMember| integer(input, member.header + 28, 2) > Some(0);
    let is_aligned = members.iter().any(is_padded)
        && members
            .iter()
            .all(|m| !is_mappable(m) || m.data.start % ALIGNMENT == 0);
    let mut entries = vec![Vec::new(); members.len()];
    let mut output = Vec::new();
    let new_data: usize = replaced.iter().flatten().map(|new| new.data.len()).sum();
    make_room(&mut output, input.len() + new_data)?;
    let starts = in_file_order.iter().map(|member| member.header);
    let mut starts = starts.chain([zip.directory.start]);
    output.extend(&input[..starts.next().unwrap_or(0)]);
    // Appends a member, under another name if one is given, and returns its entry for the directory.
    let store =
        |output: &mut Vec<u8>, member: &ZipMember, name: Option<&[u8]>| -> Result<Vec<u8>> {
            let (data, size, crc) = match &replaced[member.index] {
                Some(new) => (&new.data[..], new.size, new.crc),
                None => (&input[member.data.clone()], member.size, member.crc),
            };
            let (local, entry) = (member.header..member.data.start, member.entry.clone());
            let (sizes, offset) = ([size, data.len()], output.len() - zip.base);
            let mut entry = updated_header(&input[entry], name, crc, sizes, Some(offset))?;
            let mut local = updated_header(&input[local], name, crc, sizes, None)?;
            if replaced[member.index].is_some() && member.codec() == Some(Codec::Lzma) {
                entry[8] |= HAS_LZMA_END_MARK;
                local[6] |= HAS_LZMA_END_MARK;
            }
            if is_aligned && is_mappable(member) {
                align(&mut local, output.len())?;
            }
            output.extend(local);
            output.extend_from_slice(data);
            Ok(entry)
        };
    for (member, next) in in_file_order.iter().zip(starts) {
        entries[member.index] = store(&mut output, member, None)?;
        // The headers now hold what a data descriptor held.
        let gap = &input[member.data.end..next];
        if member.flags & HAS_DATA_DESCRIPTOR == 0 || gap.len() > MAX_DATA_DESCRIPTOR {
            output.extend(gap);
        }
    }
    for (member, name) in copies {
        entries.push(store(&mut output, member, Some(name))?);
    }
    let start = output.len() - zip.base;
    output.extend(entries.concat());
    let directory = start..output.len() - zip.base;
    write_end(
        &mut output,
        entries.len(),
        directory,
        &input[zip.comment.clone()],
    );
    output.extend(&input[zip.comment.end..]);
    Ok(output)
}

/// Pads a local header that will start at `offset`, so that the data behind it is aligned.
fn align(header: &mut Vec<u8>, offset: usize) -> Result<()> {
    if !(offset + header.len()).is_multiple_of(ALIGNMENT) {
        let extra = header.split_off(header.len() - integer(header, 28, 2).unwrap_or(0));
        let start = header.len();
        append_all_but(PADDING_TAG, header, &extra);
        let padding = (offset + header.len() + 4).wrapping_neg() % ALIGNMENT;
        append(header, &[(2, PADDING_TAG), (2, padding)]);
        header.resize(header.len() + padding, 0);
        set_extra_size(header, 28, start)?;
    }
    Ok(())
}

/// Stores in `field` the size of the extra fields, which run from `start` to the end of `header`.
fn set_extra_size(header: &mut [u8], field: usize, start: usize) -> Result<()> {
    match header.len() - start {
        size @ ..=0xffff => put(header, field, 2, size),
        _ => return Err(refused!("a zip header has no room for another extra field")),
    }
    Ok(())
}

/// A local header, or with an `offset` a directory entry, for data of `[plain, packed]` size.
fn updated_header(
    old: &[u8],
    new_name: Option<&[u8]>,
    crc: u32,
    sizes: [usize; 2],
    offset: Option<usize>,
) -> Result<Vec<u8>> {
    // From "version needed" to the extra field's size, the two have the same fields.
    let (shared, fixed_size) = offset.map_or((4, 30), |_| (6, ENTRY_SIZE));
    let field = |at| integer(old, shared + at, 2).unwrap_or(0);
    let (head, rest) = old.split_at(fixed_size + field(22));
    let (old_extra, comment) = rest.split_at(field(24));

    let (fixed, name) = head.split_at(fixed_size);
    let name = new_name.unwrap_or(name);
    let mut header = [fixed, name].concat();
    put(&mut header, shared + 22, 2, name.len());
    header[shared + 2] &= !HAS_DATA_DESCRIPTOR as u8;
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
    append_all_but(ZIP64_TAG, &mut header, old_extra);
    set_extra_size(&mut header, shared + 24, fixed_size + name.len())?;
    header.extend(comment);
    Ok(header)
}

fn append_all_but(tag: usize, header: &mut Vec<u8>, extra: &[u8]) {
    let others = extra_fields(extra).filter(|field| field.0 != tag);
    header.extend(others.flat_map(|field| field.1));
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
        let local = updated_header(&input[..start], None, 7, [5 << 30, 3], None).unwrap();
        let entry = Zip::parse(&input).unwrap().members[0].entry.clone();
        let entry = updated_header(&input[entry], None, 7, [5 << 30, 3], Some(0)).unwrap();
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
