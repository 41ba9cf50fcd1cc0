//! A Python wheel: a zip file whose `*.dist-info/RECORD` lists each member's SHA-256 and size.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Cursor, Read};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};
use zip::{CompressionMethod, ZipArchive};

use super::bytes::{any_overlap, make_room, span};
use super::scope::{Part, Scope};
use super::zip_writer::{self, Member, Packed};
use super::{confirm, rewrite_member, unreadable};
use crate::error::{Error, Result, invalid, refused};

type Zip<'a> = ZipArchive<Cursor<&'a [u8]>>;

/// A rewritten member, and its row for RECORD.
struct Rewritten {
    packed: Packed,
    hash: String,
}

/// Whether a zip file is a wheel, or what is left of one.
pub(super) fn is_wheel(bytes: &[u8]) -> bool {
    match Zip::new(Cursor::new(bytes)) {
        Ok(zip) => zip.file_names().any(is_record),
        Err(_) => memchr::memmem::find(bytes, b".dist-info/").is_some(),
    }
}

fn is_record(name: &str) -> bool {
    (name.strip_suffix(".dist-info/RECORD")).is_some_and(|stem| !stem.contains('/'))
}

fn damaged(why: impl std::fmt::Display) -> Error {
    invalid!("the wheel is damaged: {why}")
}

pub(super) fn rewrite(input: &[u8], scope: &mut Scope) -> Result<Option<Vec<u8>>> {
    let mut zip = Zip::new(Cursor::new(input)).map_err(damaged)?;
    let members = list(input, &mut zip)?;
    for member in &members {
        scope.admit(member.size)?;
    }
    let Some(mut results) = scope.each(
        &members,
        |member| Part::new(&member.name, member.size),
        |member, scope, buffers| {
            extract(&mut zip.clone(), member, &mut buffers.old)?;
            check_stays_inside(member, &buffers.old)?;
            let Some(new) = rewrite_member(&buffers.old, scope)? else {
                return Ok(None);
            };
            buffers.old = Vec::new();
            Rewritten::new(member, &new).map(Some)
        },
    ) else {
        return Ok(None);
    };

    let record = &members[find_record(&zip)?];
    let mut old_record = Vec::new();
    extract(&mut zip, record, &mut old_record)?;
    let changed = (members.iter().zip(&results))
        .filter_map(|(member, new)| Some((&member.name[..], new.as_ref()?)));
    let new_record = updated_record(&old_record, changed.collect())?;
    results[record.index] = Some(Rewritten::new(record, &new_record)?);

    let packed: Vec<_> = (results.iter().map(|new| Some(&new.as_ref()?.packed))).collect();
    let output = zip_writer::write(input, &members, &packed, zip.comment())?;
    verify(input, &members, &packed, &output)?;
    Ok(Some(output))
}

impl Rewritten {
    fn new(member: &Member, bytes: &[u8]) -> Result<Self> {
        let (packed, digest) = rayon::join(
            || Packed::new(bytes, member.method),
            || Sha256::digest(bytes),
        );
        Ok(Self {
            packed: packed?,
            hash: format!("sha256={}", URL_SAFE_NO_PAD.encode(digest)),
        })
    }
}

/// The members, in the order of the central directory.
fn list(bytes: &[u8], zip: &mut Zip) -> Result<Vec<Member>> {
    let mut members = Vec::new();
    let mut next_entry = zip.central_directory_start() as usize;
    for index in 0..zip.len() {
        let file = zip.by_index_raw(index).map_err(damaged)?;
        // Of two members with one name, the reader shows only the later.
        if file.central_header_start() as usize != next_entry {
            return Err(damaged("two members have the same name"));
        }
        let entry = zip_writer::directory_entry(bytes, next_entry);
        let data = (file.data_start())
            .and_then(|start| span(bytes, start as usize, file.compressed_size() as usize));
        let (entry, data) = (entry.zip(data)).ok_or_else(|| damaged("a member is truncated"))?;
        next_entry = entry.end;
        members.push(Member {
            index,
            name: file.name_raw().to_vec(),
            method: file.compression(),
            size: file.size() as usize,
            crc: file.crc32(),
            is_link: file.is_symlink(),
            header: file.header_start() as usize,
            data,
            entry,
        });
    }
    if any_overlap(members.iter().map(|member| member.header..member.data.end)) {
        return Err(damaged("its members overlap"));
    }
    Ok(members)
}

/// Reads a member into `buffer`, checking its CRC.
fn extract(zip: &mut Zip, member: &Member, buffer: &mut Vec<u8>) -> Result<()> {
    if ![CompressionMethod::Stored, CompressionMethod::Deflated].contains(&member.method) {
        return Err(refused!(
            "the member is neither stored nor deflated, so it cannot be searched for device code"
        ));
    }
    let file = zip.by_index(member.index).map_err(damaged)?;
    make_room(buffer, member.size + 1)?;
    match file.take(member.size as u64 + 1).read_to_end(buffer) {
        Ok(size) if size == member.size => Ok(()),
        Ok(_) => Err(damaged("a member is not of the size that it declares")),
        Err(error) => Err(damaged(error)),
    }
}

/// Refuses a member, or a link to `content`, that leads out of the folder it is unpacked in.
fn check_stays_inside(member: &Member, content: &[u8]) -> Result<()> {
    fn depth_after(path: &[u8], depth: usize) -> Option<usize> {
        if matches!(path, [b'/' | b'\\', ..] | [_, b':', ..]) {
            return None;
        }
        let mut steps = path.split(|byte| b"/\\".contains(byte));
        steps.try_fold(depth, |depth, step| match step {
            b"" | b"." => Some(depth),
            b".." => depth.checked_sub(1),
            _ => Some(depth + 1),
        })
    }
    match depth_after(&member.name, 0) {
        None => Err(refused!("the member's path leads outside the wheel")),
        Some(depth) if member.is_link && depth_after(content, depth.max(1) - 1).is_none() => {
            Err(refused!("the link leads outside the wheel"))
        }
        Some(_) => Ok(()),
    }
}

/// The index of the one RECORD, which must be ours to change.
fn find_record(zip: &Zip) -> Result<usize> {
    let records: Vec<_> = zip.file_names().filter(|name| is_record(name)).collect();
    let [record] = records[..] else {
        return Err(damaged("it has several .dist-info folders with a RECORD"));
    };
    for signature in ["jws", "p7s"] {
        if (zip.index_for_name(&format!("{record}.{signature}"))).is_some() {
            return Err(refused!(
                "RECORD.{signature} signs the wheel, and a rewrite would void it: \
                 rewrite first, then sign"
            ));
        }
    }
    (zip.index_for_name(record)).ok_or_else(|| damaged("its RECORD cannot be found"))
}

/// RECORD with new rows for the `changed` members. All other rows keep their bytes.
fn updated_record(record: &[u8], changed: BTreeMap<&[u8], &Rewritten>) -> Result<Vec<u8>> {
    let row = |name: &[u8]| -> Result<Vec<u8>> {
        let Rewritten { packed, hash } = changed[name];
        let mut writer = csv::Writer::from_writer(Vec::new());
        let size = packed.size.to_string();
        (writer.write_record([name, hash.as_bytes(), size.as_bytes()])).map_err(unreadable)?;
        let mut row = writer.into_inner().map_err(unreadable)?;
        row.pop();
        Ok(row)
    };
    let is_newline = |byte: &&u8| b"\r\n".contains(byte);
    let mut reader =
        (csv::ReaderBuilder::new().has_headers(false).flexible(true)).from_reader(record);
    let mut unlisted: BTreeSet<_> = changed.keys().copied().collect();
    let (mut output, mut fields, mut start) = (Vec::new(), csv::ByteRecord::new(), 0);
    while reader.read_byte_record(&mut fields).map_err(damaged)? {
        let line = &record[start..reader.position().byte() as usize];
        start += line.len();
        if changed.contains_key(&fields[0]) {
            unlisted.remove(&fields[0]);
            let ending = line.iter().rev().take_while(is_newline).count();
            output.extend(line.iter().take_while(is_newline));
            output.extend(row(&fields[0])?);
            output.extend(&line[line.len() - ending..]);
        } else {
            output.extend(line);
        }
    }
    output.extend(&record[start..]);
    for name in unlisted {
        if output.last().is_some_and(|last| !is_newline(&last)) {
            output.push(b'\n');
        }
        output.extend(row(name)?);
        output.push(b'\n');
    }
    Ok(output)
}

/// Reads the result back: kept members have their old bytes, and new ones unpack to their CRC.
fn verify(input: &[u8], old: &[Member], packed: &[Option<&Packed>], output: &[u8]) -> Result<()> {
    let mut zip = Zip::new(Cursor::new(output)).map_err(unreadable)?;
    let new = list(output, &mut zip).map_err(unreadable)?;
    confirm(new.len() == old.len(), "the wheel has all its members")?;
    for ((old, new), packed) in old.iter().zip(&new).zip(packed) {
        let (size, crc, data) = match packed {
            Some(packed) => (packed.size, packed.crc, &packed.data[..]),
            None => (old.size, old.crc, &input[old.data.clone()]),
        };
        confirm(
            (&new.name, new.method, new.size, new.crc) == (&old.name, old.method, size, crc)
                && &output[new.data.clone()] == data,
            "the wheel holds the members that were meant",
        )?;
        if packed.is_some() {
            let mut file = zip.by_index(new.index).map_err(unreadable)?;
            std::io::copy(&mut file, &mut std::io::sink()).map_err(unreadable)?;
        }
    }
    Ok(())
}
