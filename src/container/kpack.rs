//! A kpack archive, into which ROCm's packages move the device code of their libraries.
//!
//! `KPAK`, a u32 version and the u64 offset of the table come first, then the payloads. The table is
//! a MessagePack map. Its `toc` gives an `ordinal` and an `original_size` for each name and GPU.
//!
//! | Scheme | Where the payload of an ordinal is |
//! | --- | --- |
//! | `none` | At the `offset` and `size` of that item of `blobs` |
//! | `zstd-per-kernel` | In the `zstd_size` bytes from `zstd_offset`: a u32 count, then each frame behind its u32 size |

use std::ops::Range;

use super::bytes::{any_overlap, gaps, integer, put, span};
use super::gpu::Gpu;
use super::out_of_reach::{Role, rewrite_image, roles};
use super::scope::{Part, Scope};
use super::{confirm, embedded, unreadable};
use crate::codec::Codec;
use crate::error::{Error, Result, invalid, printable, refused};
use crate::msgpack::{self, Reader, Value};
use crate::splice::{Splices, make_room};

pub(super) const MAGIC: &[u8] = b"KPAK";
const HEADER_SIZE: usize = 16;

/// The limit of AMD's reader.
const MAX_PAYLOADS: usize = 1 << 20;

pub(super) struct Kpack<'a> {
    bytes: &'a [u8],
    table: Range<usize>,
    codec: Codec,
    /// By ordinal.
    pub(super) payloads: Vec<Payload>,
    entries: Vec<Entry<'a>>,
    /// The numbers of the table that describe a range of the file.
    extents: Vec<Extent>,
}

pub(super) struct Payload {
    stored: Range<usize>,
    size: usize,
}

struct Entry<'a> {
    name: &'a [u8],
    gpu: &'a [u8],
    ordinal: usize,
    size_field: Range<usize>,
}

struct Extent {
    range: Range<usize>,
    offset_field: Range<usize>,
    size_field: Range<usize>,
}

fn damaged(why: impl std::fmt::Display) -> Error {
    invalid!("the kpack archive is damaged: {why}")
}

pub(super) fn rewrite(input: &[u8], scope: &mut Scope) -> Result<Option<Vec<u8>>> {
    let kpack = Kpack::parse(input)?;
    let mut parts: Vec<_> = kpack
        .payloads
        .iter()
        .map(|payload| (payload, None))
        .collect();
    for entries in kpack.entries.chunk_by(|a, b| a.name == b.name) {
        let gpus: Vec<_> = entries.iter().map(|e| Some(Gpu::from_id(e.gpu))).collect();
        for (entry, role) in entries.iter().zip(roles(&gpus, scope)?) {
            let user = &mut parts[entry.ordinal].1;
            if user.is_none_or(|(_, other)| other < role) {
                *user = Some((entry, role));
            }
        }
    }
    let known = kpack.payloads.iter().map(|payload| payload.stored.clone());
    for gap in gaps(known.chain([kpack.table.clone()]), input.len()) {
        embedded::search(&input[gap.clone()], gap.start, "a kpack archive", scope)?;
    }
    let Some(results) = scope.each(
        &parts,
        |(payload, user)| match user {
            Some((Entry { name, gpu, .. }, _)) => Part::within(name, gpu, payload.size),
            None => Part::new(b"a payload with no name", payload.size),
        },
        |(payload, user), scope, buffers| {
            scope.admit(payload.size)?;
            kpack.expand(payload, &mut buffers.old)?;
            let role = user.map_or(Role::Foreign, |user| user.1);
            let new = rewrite_image(&buffers.old, role, scope)?;
            (new.map(|new| kpack.pack(payload, &new, &mut buffers.old))).transpose()
        },
    ) else {
        return Ok(None);
    };
    let output = kpack.write(&results)?;
    kpack.verify(&results, &output)?;
    Ok(Some(output))
}

/// A new payload as it is stored, and its plain size.
type Packed = (Vec<u8>, usize);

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
            table: table.range(),
            codec: Codec::Stored,
            payloads: Vec::new(),
            entries: Vec::new(),
            extents: Vec::new(),
        };
        let payloads = match table.get("compression_scheme").and_then(Value::text) {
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
    fn read_extent(&mut self, map: Value, offset: &str, size: &str) -> Option<Range<usize>> {
        let (offset, size) = (map.get(offset)?, map.get(size)?);
        let data = &self.bytes[..self.table.start];
        let range = span(data, offset.integer()? as usize, size.integer()? as usize)?;
        self.extents.push(Extent {
            range: range.clone(),
            offset_field: offset.range(),
            size_field: size.range(),
        });
        (range.start >= HEADER_SIZE).then_some(range)
    }

    fn read_blobs(&mut self, table: Value) -> Option<()> {
        for blob in table.get("blobs")?.items()?.take(MAX_PAYLOADS + 1) {
            let stored = self.read_extent(blob, "offset", "size")?;
            let size = stored.len();
            self.payloads.push(Payload { stored, size });
        }
        Some(())
    }

    fn read_frames(&mut self, table: Value) -> Option<()> {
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

    fn read_entries(&mut self, table: Value<'a>) -> Option<()> {
        for (name, by_gpu) in table.get("toc")?.entries()? {
            for (gpu, entry) in by_gpu.entries()? {
                let (ordinal, size) = (entry.get("ordinal")?, entry.get("original_size")?);
                let ordinal = ordinal.integer()? as usize;
                let payload = self.payloads.get_mut(ordinal)?;
                if self.codec == Codec::Zstd && payload.size == 0 {
                    payload.size = size.integer()? as usize;
                }
                if size.integer()? != payload.size as u64 || self.entries.len() > MAX_PAYLOADS {
                    return None;
                }
                self.entries.push(Entry {
                    name: name.text()?,
                    gpu: gpu.text()?,
                    ordinal,
                    size_field: size.range(),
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
        (self.codec.expand(self.stored(payload), payload.size, plain)).map_err(damaged)
    }

    /// Compresses `plain` as `old` was, and reads it back through `buffer`.
    fn pack(&self, old: &Payload, plain: &[u8], buffer: &mut Vec<u8>) -> Result<Packed> {
        let packed = self
            .codec
            .pack(self.stored(old), plain)
            .map_err(unreadable)?;
        buffer.clear();
        (self.codec.expand(&packed, plain.len(), buffer)).map_err(unreadable)?;
        confirm(buffer == plain, "the payload expands to the new code")?;
        Ok((packed, plain.len()))
    }

    fn write(&self, results: &[Option<Packed>]) -> Result<Vec<u8>> {
        let changed = self.payloads.iter().zip(results);
        let mut changed: Vec<_> =
            (changed.filter_map(|(p, new)| Some((p, new.as_ref()?)))).collect();
        changed.sort_by_key(|(payload, _)| payload.stored.start);
        let mut splices = Splices::default();
        for (Payload { stored, .. }, (packed, _)) in changed {
            if self.codec == Codec::Zstd {
                let size = (packed.len() as u32).to_le_bytes();
                splices.replace(stored.start - 4..stored.start, size.to_vec());
            }
            splices.replace(stored.clone(), packed);
        }

        let mut numbers = Vec::new();
        for extent in &self.extents {
            let [start, end] =
                [extent.range.start, extent.range.end].map(|at| splices.new_offset(at));
            if self.codec == Codec::Zstd && u32::try_from(end - start).is_err() {
                return Err(refused!(
                    "the kpack archive outgrows the 4 GiB of AMD's reader"
                ));
            }
            numbers.extend([
                (&extent.offset_field, start),
                (&extent.size_field, end - start),
            ]);
        }
        for entry in &self.entries {
            numbers.extend(
                results[entry.ordinal]
                    .iter()
                    .map(|new| (&entry.size_field, new.1)),
            );
        }
        numbers.sort_by_key(|number| number.0.start);
        let table_start = splices.new_offset(self.table.start);
        for (field, number) in numbers {
            splices.replace(field.clone(), msgpack::encode(number as u64));
        }
        let mut output = splices.apply(self.bytes)?;
        put(&mut output, 8, 8, table_start);
        Ok(output)
    }

    fn verify(&self, results: &[Option<Packed>], output: &[u8]) -> Result<()> {
        let new = Kpack::parse(output).map_err(unreadable)?;
        let meant = self
            .payloads
            .iter()
            .zip(results)
            .map(|(old, new)| match new {
                Some((packed, size)) => (&packed[..], *size),
                None => (self.stored(old), old.size),
            });
        let is_same =
            |(a, b): (&Entry, &Entry)| (a.name, a.gpu, a.ordinal) == (b.name, b.gpu, b.ordinal);
        confirm(
            meant.eq(new.payloads.iter().map(|p| (new.stored(p), p.size)))
                && self.entries.len() == new.entries.len()
                && self.entries.iter().zip(&new.entries).all(is_same),
            "the kpack archive holds the payloads that were meant",
        )
    }
}
