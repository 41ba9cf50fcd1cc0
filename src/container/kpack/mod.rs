//! A kpack archive, into which ROCm's packages move the device code of their libraries.
//!
//! `KPAK`, a u32 version and the u64 offset of the table come first, then the payloads. The table is
//! a MessagePack map. Its `toc` gives an `ordinal` and an `original_size` for each name and GPU.
//!
//! | Scheme | Where the payload of an ordinal is |
//! | --- | --- |
//! | `none` | At the `offset` and `size` of that item of `blobs` |
//! | `zstd-per-kernel` | In the `zstd_size` bytes from `zstd_offset`: a u32 count, then each frame behind its u32 size |
//!
//! AMD's reader opens the archive by a [name](name) that holds the GPU's, looks for that GPU in the
//! table's `gfx_arches`, and only then in `toc`.

mod catalogue;
mod name;
mod write;

use std::collections::BTreeMap;
use std::ops::Range;

use super::bytes::{any_overlap, integer, span};
use super::gpu::Gpu;
use super::roles::{Role, choose_copies, result_name, rewrite_image, roles};
use super::scope::{Part, Scope};
use super::{confirm, embedded, unreadable};
use crate::codec::Codec;
use crate::error::{Error, Result, invalid, printable, refused};
use crate::msgpack::{EncodedValue, Reader};
use crate::range::gaps;
use crate::splice::make_room;
use crate::target::strict_id;
pub(super) use catalogue::Catalogue;
pub use name::second_name;
pub(super) use name::strict_path;
use write::Results;

pub(super) const MAGIC: &[u8] = b"KPAK";
const HEADER_SIZE: usize = 16;

/// The limit of AMD's reader.
const MAX_PAYLOADS: usize = 1 << 20;
/// For one name, as in a bundle.
const MAX_GPUS: usize = super::bundle::MAX_ENTRIES;

pub(super) struct Kpack<'a> {
    bytes: &'a [u8],
    table: EncodedValue<'a>,
    codec: Codec,
    /// By ordinal.
    pub(super) payloads: Vec<Payload>,
    entries: Vec<KpackEntry<'a>>,
    /// The numbers of the table that describe a range of the file.
    extents: Vec<PayloadExtent>,
}

pub(super) struct Payload {
    stored: Range<usize>,
    size: usize,
}

struct KpackEntry<'a> {
    name: &'a [u8],
    gpu: &'a [u8],
    ordinal: usize,
    ordinal_field: Range<usize>,
    size_field: Range<usize>,
    /// Its own map, and the map of all entries with its name.
    fields: Range<usize>,
    by_gpu: EncodedValue<'a>,
}

struct PayloadExtent {
    range: Range<usize>,
    offset_field: Range<usize>,
    size_field: Range<usize>,
}

fn damaged(why: impl std::fmt::Display) -> Error {
    invalid!("the kpack archive is damaged: {why}")
}

pub(super) fn rewrite(input: &[u8], scope: &mut Scope) -> Result<Option<Vec<u8>>> {
    let kpack = Kpack::parse(input)?;
    // A payload has the most demanding role of the entries that share it. Copies are extra parts.
    let mut parts: Vec<Option<(&KpackEntry, Role)>> = vec![None; kpack.payloads.len()];
    let mut copied = Vec::new();
    for entries in kpack.entries.chunk_by(|a, b| a.name == b.name) {
        for (entry, mut role) in entries.iter().zip(roles_of(&kpack, entries, scope)?) {
            if role == Role::Copied {
                copied.push(entry);
                role = Role::Passed;
            }
            let user = &mut parts[entry.ordinal];
            if user.is_none_or(|(_, other)| other < role) {
                *user = Some((entry, role));
            }
        }
    }
    let mut parts: Vec<_> = kpack.payloads.iter().zip(parts).collect();
    let mut ordinal_of_copy = BTreeMap::new();
    let added = copied.into_iter().map(|entry| {
        let ordinal = ordinal_of_copy.entry(entry.ordinal).or_insert_with(|| {
            parts.push((&kpack.payloads[entry.ordinal], Some((entry, Role::Copied))));
            parts.len() - 1
        });
        (entry, *ordinal)
    });
    let added: Vec<_> = added.collect();
    if parts.len().max(kpack.entries.len() + added.len()) > MAX_PAYLOADS {
        return Err(refused!(
            "the kpack archive would outgrow the {MAX_PAYLOADS} entries of AMD's reader"
        ));
    }
    let known = kpack.payloads.iter().map(|payload| payload.stored.clone());
    for gap in gaps(0..input.len(), known.chain([kpack.table.range()])) {
        embedded::search(&input[gap.clone()], gap.start, "a kpack archive", scope)?;
    }
    let Some(payloads) = scope.each(
        &parts,
        |(payload, user)| match user {
            Some((entry, role)) => {
                Part::within(entry.name, &result_name(entry.gpu, *role), payload.size)
            }
            None => Part::new(b"a payload with no name", payload.size),
        },
        |(payload, user), scope, buffers| {
            let role = user.map_or(Role::Foreign, |user| user.1);
            if role == Role::Passed {
                return Ok(None);
            }
            scope.admit(payload.size)?;
            kpack.expand(payload, &mut buffers.old)?;
            let new = rewrite_image(&buffers.old, role, scope)?;
            new.map(|new| kpack.pack(payload, &new, &mut buffers.old))
                .transpose()
        },
    ) else {
        return Ok(None);
    };
    let results = Results { payloads, added };
    let output = kpack.write(&results)?;
    kpack.verify(&results, &output)?;
    Ok(Some(output))
}

/// The roles of the entries that share a name.
fn roles_of(kpack: &Kpack, entries: &[KpackEntry], scope: &mut Scope) -> Result<Vec<Role>> {
    if entries.len() > MAX_GPUS {
        return Err(invalid!(
            "a name in the kpack archive is past the limit of {MAX_GPUS} GPUs"
        ));
    }
    let names: Vec<_> = entries.iter().map(|entry| entry.gpu).collect();
    let gpu = |entry: &KpackEntry| {
        (kpack.payloads[entry.ordinal].size > 0).then(|| Gpu::from_id(entry.gpu))
    };
    let gpus: Vec<_> = entries.iter().map(gpu).collect();
    let mut roles = roles(&gpus, scope)?;
    // The reader fails on a name that lacks the very target ID that it chose from `gfx_arches`.
    let is_same = |strict: &[u8], old: &[u8]| strict_id(old).is_some_and(|new| new == strict);
    choose_copies(&mut roles, &names, is_same, scope)?;
    Ok(roles)
}

/// A new payload as it is stored, and its plain size.
type PackedPayload = (Vec<u8>, usize);

impl<'a> Kpack<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Self> {
        let truncated = || damaged("its table of contents is missing or truncated");
        let version = integer(bytes, 4, 4).ok_or_else(truncated)?;
        if version != 1 {
            return Err(refused!("kpack version {version} is unknown"));
        }
        let start = integer(bytes, 8, 8).filter(|&start| start >= HEADER_SIZE);
        let table = start.and_then(|start| Reader::new(bytes.get(start..)?, start).next());
        let table = table.ok_or_else(truncated)?;
        let mut kpack = Self {
            bytes,
            table,
            codec: Codec::Stored,
            payloads: Vec::new(),
            entries: Vec::new(),
            extents: Vec::new(),
        };
        let payloads = match table.get("compression_scheme").and_then(EncodedValue::text) {
            None | Some(b"none") => kpack.read_blobs(table),
            Some(b"zstd-per-kernel") => kpack.read_frames(table),
            Some(other) => {
                let scheme = printable(&other[..other.len().min(64)]);
                return Err(refused!(
                    "the kpack compression scheme '{scheme}' is unknown"
                ));
            }
        };
        let entries = payloads.and_then(|()| kpack.read_entries(table));
        if kpack.payloads.len().max(kpack.entries.len()) > MAX_PAYLOADS {
            return Err(invalid!(
                "the kpack archive is past the limit of {MAX_PAYLOADS} entries"
            ));
        }
        payloads.ok_or_else(|| damaged("a payload lies outside its data"))?;
        entries.ok_or_else(|| damaged("an entry of its table does not describe a payload"))?;
        if any_overlap(kpack.payloads.iter().map(|payload| payload.stored.clone())) {
            return Err(damaged("its payloads overlap"));
        }
        Ok(kpack)
    }

    /// The range of the data that two keys of `map` give.
    fn read_extent(&mut self, map: EncodedValue, offset: &str, size: &str) -> Option<Range<usize>> {
        let (offset, size) = (map.get(offset)?, map.get(size)?);
        let data = &self.bytes[..self.table.range().start];
        let range = span(data, offset.integer()? as usize, size.integer()? as usize)?;
        self.extents.push(PayloadExtent {
            range: range.clone(),
            offset_field: offset.range(),
            size_field: size.range(),
        });
        (range.start >= HEADER_SIZE).then_some(range)
    }

    fn read_blobs(&mut self, table: EncodedValue) -> Option<()> {
        for blob in table.get("blobs")?.items()?.take(MAX_PAYLOADS + 1) {
            let stored = self.read_extent(blob, "offset", "size")?;
            let size = stored.len();
            self.payloads.push(Payload { stored, size });
        }
        Some(())
    }

    fn read_frames(&mut self, table: EncodedValue) -> Option<()> {
        self.codec = Codec::Zstd;
        let range = self.read_extent(table, "zstd_offset", "zstd_size")?;
        let (data, mut at) = (&self.bytes[..range.end], range.start + 4);
        for _ in 0..integer(data, range.start, 4)?.min(MAX_PAYLOADS + 1) {
            let stored = span(data, at + 4, integer(data, at, 4)?)?;
            let size = zstd::zstd_safe::get_frame_content_size(&data[stored.clone()]);
            let size = size.ok().flatten().unwrap_or(0) as usize;
            at = stored.end;
            self.payloads.push(Payload { stored, size });
        }
        Some(())
    }

    fn read_entries(&mut self, table: EncodedValue<'a>) -> Option<()> {
        for (name, by_gpu) in table.get("toc")?.entries()? {
            for (gpu, entry) in by_gpu.entries()? {
                let (ordinal, size) = (entry.get("ordinal")?, entry.get("original_size")?);
                let (ordinal_field, ordinal) = (ordinal.range(), ordinal.integer()? as usize);
                let payload = self.payloads.get_mut(ordinal)?;
                if self.codec == Codec::Zstd && payload.size == 0 {
                    payload.size = size.integer()? as usize;
                }
                if size.integer()? != payload.size as u64 || self.entries.len() > MAX_PAYLOADS {
                    return None;
                }
                self.entries.push(KpackEntry {
                    name: name.text()?,
                    gpu: gpu.text()?,
                    ordinal,
                    ordinal_field,
                    size_field: size.range(),
                    fields: entry.range(),
                    by_gpu,
                });
            }
        }
        Some(())
    }

    pub(super) fn stored(&self, payload: &Payload) -> &'a [u8] {
        &self.bytes[payload.stored.clone()]
    }

    pub(super) fn expand(&self, payload: &Payload, plain: &mut Vec<u8>) -> Result<()> {
        make_room(plain, payload.size.saturating_add(1))?;
        if payload.stored.is_empty() && payload.size == 0 {
            return Ok(());
        }
        self.codec
            .expand(self.stored(payload), payload.size, plain)
            .map_err(damaged)
    }

    /// Compresses `plain` as `old` was, and reads it back through `buffer`.
    fn pack(&self, old: &Payload, plain: &[u8], buffer: &mut Vec<u8>) -> Result<PackedPayload> {
        let packed = self
            .codec
            .pack(self.stored(old), plain)
            .map_err(unreadable)?;
        buffer.clear();
        self.codec
            .expand(&packed, plain.len(), buffer)
            .map_err(unreadable)?;
        confirm(buffer == plain, "the payload expands to the new code")?;
        Ok((packed, plain.len()))
    }
}
