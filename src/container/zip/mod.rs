//! A zip file, such as a wheel, a PyTorch package or one of AOTriton's.

mod directory;
mod twins;
mod wheel;
mod write;

use std::collections::BTreeMap;
use std::io::{self, Read};

use flate2::CrcReader;

use super::bytes::integer;
use super::digests::{self, FileChange};
use super::kpack::second_name;
use super::member::{self, Salvage, cannot_search};
use super::scope::{Part, Scope};
use super::{confirm, embedded, unreadable};
use crate::codec::Codec;
use crate::error::{Result, refused};
use crate::range::gaps;
use directory::{Zip, ZipMember, damaged, decode};
use write::{Duplicate, PackedMember};

pub(super) const MAGIC: &[u8] = b"PK\x03\x04";

/// An empty zip file is its end record alone, and a Python application starts with a script's line.
pub(super) fn is_zip(bytes: &[u8]) -> bool {
    let after_line = bytes.strip_prefix(b"#!").and_then(|rest| {
        let end = memchr::memchr(b'\n', rest)?;
        Some(&rest[end + 1..])
    });
    after_line.unwrap_or(bytes).starts_with(MAGIC) || bytes.starts_with(b"PK\x05\x06")
}

pub(super) fn is_wheel(bytes: &[u8]) -> bool {
    has_member(bytes, wheel::is_record)
}

/// Its files lie in one tar file, and their digests in another.
pub(super) fn is_conda(bytes: &[u8]) -> bool {
    has_member(bytes, |name| {
        name.starts_with(b"info-") && name.ends_with(b".tar.zst")
    })
}

fn has_member(bytes: &[u8], is_it: fn(&[u8]) -> bool) -> bool {
    bytes.starts_with(MAGIC)
        && Zip::parse(bytes).is_ok_and(|zip| zip.members.iter().any(|member| is_it(member.name)))
}

pub(super) fn rewrite(input: &[u8], scope: &mut Scope) -> Result<Option<Vec<u8>>> {
    let zip = match Zip::parse(input) {
        Ok(zip) => zip,
        Err(damage) => {
            scope.tolerate(damage)?;
            return embedded::search(input, 0, "a damaged zip file", scope).map(|()| None);
        }
    };
    for member in &zip.members {
        scope.allowance().read(member.size as u64)?;
    }
    let known = zip
        .members
        .iter()
        .map(|member| member.header..member.data.end);
    for gap in gaps(0..input.len(), known.chain([zip.directory.clone()])) {
        embedded::search(&input[gap.clone()], gap.start, "a zip file", scope)?;
    }
    let is_named = scope.is_named();
    let served = twins::compare(&zip, scope);
    let results = scope.each(
        &zip.members,
        |member| Part::new(member.name, member.size),
        |member, scope, buffers| {
            if served.contains(&member.index) {
                return Ok(None);
            }
            let codec = member
                .codec()
                .ok_or_else(|| match directory::codec(member.method) {
                    Some(_) => cannot_search("it is encrypted"),
                    None => cannot_search(format_args!("method {} is unknown", member.method)),
                })?;
            let new = decode(codec, zip.data(member), member.size, |plain| {
                let mut plain = Salvage::new(CrcReader::new(plain), scope);
                let new = member::rewrite(
                    &mut plain,
                    Some(member.size as u64),
                    &mut buffers.old,
                    scope,
                )?;
                match damage(member, &mut plain)? {
                    Some(why) if new.is_some() || is_named => Err(damaged(why)),
                    _ => Ok(new),
                }
            })?;
            let Some(new) = new else { return Ok(None) };
            let (packed, change) = rayon::join(
                || PackedMember::new(&new, codec, zip.data(member)),
                || FileChange::new(member.name, &std::mem::take(&mut buffers.old), &new),
            );
            Ok(Some((packed?, change)))
        },
    );
    let copies = copies(&zip, scope);
    if scope.has_failed() || (results.is_none() && copies.is_empty()) {
        return Ok(None);
    }
    let results = results.unwrap_or_else(|| zip.members.iter().map(|_| None).collect());
    let (mut packed, changes): (Vec<_>, Vec<_>) = results.into_iter().map(Option::unzip).unzip();
    check_is_unsigned(&zip)?;
    let record = wheel::check(&zip)?;
    let added = copies
        .iter()
        .map(|(member, name)| match &changes[member.index] {
            Some(change) => Ok(change.copied_to(name)),
            None => read(&zip, member, |plain| {
                FileChange::read(name, &mut io::empty(), plain)
            })
            .map(|change| change.copied_to(name))
            .map_err(damaged),
        });
    let added = added.collect::<Result<Vec<_>>>()?;
    let changes: Vec<_> = changes.into_iter().flatten().chain(added).collect();
    let mut fault = None;
    let settled = digests::settle(&changes, |listings| {
        listings.complete_record = record;
        for member in &zip.members {
            let offer = |plain: &mut dyn Read| listings.offer(member.index, member.name, plain);
            fault = read(&zip, member, offer).err().or(fault.take());
        }
    });
    fault.map_or(Ok(()), |error| Err(damaged(error)))?;
    for (index, update) in settled.or_refuse()? {
        let member = &zip.members[index];
        let codec = member.codec().unwrap_or(Codec::Stored);
        packed[index] = Some(PackedMember::new(&update.bytes, codec, zip.data(member))?);
    }
    let output = write::write(&zip, &packed, &copies)?;
    verify(&zip, &packed, &copies, &output)?;
    Ok(Some(output))
}

/// The kpack archives that lack their second name. An installer would not make a link of a member,
/// so each gets a copy.
fn copies<'a>(zip: &'a Zip, scope: &Scope) -> Vec<Duplicate<'a>> {
    let request = scope.settings().request;
    let wanted = zip
        .members
        .iter()
        .filter_map(|member| Some((second_name(member.name, request)?, member)));
    let mut wanted: BTreeMap<_, _> = wanted.filter(|_| !scope.is_sealed()).collect();
    for member in &zip.members {
        wanted.remove(member.name);
    }
    wanted
        .into_iter()
        .map(|(name, member)| (member, name))
        .collect()
}

/// Searches the member whose local header starts `bytes`, where no directory leads to it.
pub(super) fn search_stray_member(bytes: &[u8], scope: &mut Scope) -> Result<usize> {
    let codec = integer(bytes, 8, 2).and_then(directory::codec);
    let Some((start, codec)) = directory::local_header_size(bytes).zip(codec) else {
        return Ok(0);
    };
    if codec == Codec::Lzma {
        // All ones stand for a size that is not known.
        return decode(codec, &bytes[start..], usize::MAX, |plain| {
            let mut plain = Salvage::new(plain, scope);
            member::rewrite(&mut plain, None, &mut Vec::new(), scope).map(|_| 0)
        });
    }
    let size = member::search_compressed(codec, &bytes[start..], scope)?;
    Ok(if size == 0 { 0 } else { start + size })
}

/// Gives `read` the plain bytes of a member that has been searched, and so has a codec.
fn read<R>(zip: &Zip, member: &ZipMember, read: impl FnOnce(&mut dyn Read) -> R) -> R {
    let codec = member.codec().unwrap_or(Codec::Stored);
    decode(codec, zip.data(member), member.size, read)
}

/// Reads the rest of a member, and says how it differs from what the directory declares.
fn damage<R: Read>(
    member: &ZipMember,
    plain: &mut Salvage<CrcReader<R>>,
) -> Result<Option<io::Error>> {
    let fault = plain.finish()?;
    let is_declared = (plain.position, plain.inner.crc().sum()) == (member.size as u64, member.crc);
    let lie = || io::Error::other("a member lacks the size or CRC that it declares");
    Ok(fault.or_else(|| (!is_declared).then(lie)))
}

fn check_is_unsigned(zip: &Zip) -> Result<()> {
    let is_signature = |name: &&[u8]| match name.strip_prefix(b"META-INF/") {
        Some(rest) => rest.ends_with(b".SF"),
        None => [b".jws", b".p7s"]
            .iter()
            .any(|end| name.strip_suffix(*end).is_some_and(wheel::is_record)),
    };
    match zip
        .members
        .iter()
        .map(|member| member.name)
        .find(is_signature)
    {
        None => Ok(()),
        Some(name) => Err(refused!(
            "{} signs the file, and a rewrite would void it: rewrite first, then sign",
            crate::printable(name)
        )),
    }
}

/// Reads the result back: kept members have their old bytes, and new ones unpack to their CRC.
fn verify(
    old: &Zip,
    packed: &[Option<PackedMember>],
    copies: &[Duplicate],
    output: &[u8],
) -> Result<()> {
    let new = Zip::parse(output).map_err(unreadable)?;
    confirm(
        new.members.len() == old.members.len() + copies.len(),
        "the zip file has all its members",
    )?;
    let originals = old.members.iter().map(|member| (member, member.name));
    let copies = copies.iter().map(|(member, name)| (*member, &name[..]));
    for ((was, name), is) in originals.chain(copies).zip(&new.members) {
        let packed = &packed[was.index];
        let (size, crc, data) = match packed {
            Some(packed) => (packed.size, packed.crc, &packed.data[..]),
            None => (was.size, was.crc, old.data(was)),
        };
        let check =
            |plain: &mut dyn Read| damage(is, &mut Salvage::uncounted(CrcReader::new(plain)));
        confirm(
            (is.name, is.method, is.size, is.crc, new.data(is))
                == (name, was.method, size, crc, data)
                && (packed.is_none() || read(&new, is, check)?.is_none()),
            "the zip file holds the members that were meant",
        )?;
    }
    Ok(())
}
