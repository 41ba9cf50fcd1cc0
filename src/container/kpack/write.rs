//! Writes a kpack archive again with payloads replaced or added. All other bytes of its table stay.

use std::collections::BTreeSet;
use std::ops::Range;

use rmp::encode::{ByteBuf, write_array_len, write_map_len};

use super::{Kpack, KpackEntry, PackedPayload, Payload};
use crate::codec::Codec;
use crate::container::bytes::put;
use crate::container::roles::{Role, result_name};
use crate::container::{confirm, unreadable};
use crate::error::{Result, refused};
use crate::msgpack::{self, EncodedValue, Reader};
use crate::splice::Splices;

pub(super) struct Results<'a> {
    /// By ordinal: any new bytes of the old payloads, and behind them the added payloads.
    pub(super) payloads: Vec<Option<PackedPayload>>,
    /// Each entry that gets a strict copy, with the ordinal of the copy's payload.
    pub(super) added: Vec<(&'a KpackEntry<'a>, usize)>,
}

/// New bytes for a range of the table.
type TableEdit = (Range<usize>, Vec<u8>);

fn number(value: usize) -> Vec<u8> {
    msgpack::encode(value as u64)
}

fn strict_name(entry: &KpackEntry) -> Vec<u8> {
    result_name(entry.gpu, Role::Copied)
}

impl Results<'_> {
    fn new_size(&self, ordinal: usize) -> Option<usize> {
        self.payloads[ordinal].as_ref().map(|new| new.1)
    }
}

impl Kpack<'_> {
    pub(super) fn write(&self, results: &Results) -> Result<Vec<u8>> {
        let (replaced, added) = results.payloads.split_at(self.payloads.len());
        let added: Vec<_> = added.iter().flatten().map(|new| &new.0[..]).collect();
        let mut splices = Splices::default();
        let mut edits = match self.codec {
            Codec::Zstd => self.splice_frames(replaced, &added, &mut splices)?,
            _ => self.splice_blobs(replaced, &added, &mut splices),
        };
        for entry in &self.entries {
            let size = results.new_size(entry.ordinal);
            edits.extend(size.map(|size| (entry.size_field.clone(), number(size))));
        }
        edits.extend(self.add_entries(results));
        edits.sort_by_key(|(old, _)| (old.start, old.end));
        let table_start = splices.new_offset(self.table.range().start);
        for (old, new) in edits {
            splices.replace(old, new);
        }
        let mut output = splices.apply(self.bytes)?;
        put(&mut output, 8, 8, table_start);
        Ok(output)
    }

    /// The payloads that have new bytes, in file order.
    fn changed<'a>(&self, replaced: &'a [Option<PackedPayload>]) -> Vec<(Range<usize>, &'a [u8])> {
        let pairs = self.payloads.iter().zip(replaced);
        let changed =
            pairs.filter_map(|(old, new)| Some((old.stored.clone(), &new.as_ref()?.0[..])));
        let mut changed: Vec<_> = changed.collect();
        changed.sort_by_key(|(old, _)| old.start);
        changed
    }

    /// The offsets and sizes in the table, as `splices` make them.
    fn follow_extents(&self, splices: &Splices) -> Vec<TableEdit> {
        let edits = self.extents.iter().flat_map(|extent| {
            let [start, end] =
                [extent.range.start, extent.range.end].map(|at| splices.new_offset(at));
            [
                (extent.offset_field.clone(), number(start)),
                (extent.size_field.clone(), number(end - start)),
            ]
        });
        edits.collect()
    }

    fn splice_frames<'a>(
        &self,
        replaced: &'a [Option<PackedPayload>],
        added: &[&'a [u8]],
        splices: &mut Splices<'a>,
    ) -> Result<Vec<TableEdit>> {
        let word = |value: usize| (value as u32).to_le_bytes().to_vec();
        let data = &self.extents[0].range;
        splices.replace(
            data.start..data.start + 4,
            word(replaced.len() + added.len()),
        );
        for (old, frame) in self.changed(replaced) {
            splices.replace(old.start - 4..old.start, word(frame.len()));
            splices.replace(old, frame);
        }
        let end = self
            .payloads
            .last()
            .map_or(data.start + 4, |last| last.stored.end);
        for &frame in added {
            splices.replace(end..end, word(frame.len()));
            splices.replace(end..end, frame);
        }
        match u32::try_from(splices.new_offset(data.end) - data.start) {
            Ok(_) => Ok(self.follow_extents(splices)),
            Err(_) => Err(refused!(
                "the kpack archive outgrows the 4 GiB of AMD's reader"
            )),
        }
    }

    fn splice_blobs<'a>(
        &self,
        replaced: &'a [Option<PackedPayload>],
        added: &[&'a [u8]],
        splices: &mut Splices<'a>,
    ) -> Vec<TableEdit> {
        for (old, blob) in self.changed(replaced) {
            splices.replace(old, blob);
        }
        // Before the additions, which would count as a part of the last blob.
        let mut edits = self.follow_extents(splices);
        let end = self.table.range().start;
        let items = added.iter().map(|&blob| {
            let offset = splices.replace(end..end, blob);
            [
                &b"\x82\xa6offset"[..],
                &number(offset),
                b"\xa4size",
                &number(blob.len()),
            ]
            .concat()
        });
        edits.extend(
            self.table
                .get("blobs")
                .map(|blobs| self.append(blobs, items.collect()))
                .unwrap_or_default(),
        );
        edits
    }

    /// Lists the strict copies in `toc`, and their target IDs in `gfx_arches`.
    fn add_entries(&self, results: &Results) -> Vec<TableEdit> {
        let mut edits = Vec::new();
        for added in results
            .added
            .chunk_by(|a, b| a.0.by_gpu.range() == b.0.by_gpu.range())
        {
            let pairs = added.iter().map(|&(entry, ordinal)| {
                let fields =
                    self.fields_for(entry, ordinal, results.new_size(ordinal).unwrap_or(0));
                [msgpack::encode_text(&strict_name(entry)), fields].concat()
            });
            edits.extend(self.append(added[0].0.by_gpu, pairs.collect()));
        }
        let unlisted = self.unlisted(results).into_iter();
        let names = unlisted.map(|name| msgpack::encode_text(&name)).collect();
        edits.extend(
            self.table
                .get("gfx_arches")
                .map(|list| self.append(list, names))
                .unwrap_or_default(),
        );
        edits
    }

    /// The target IDs of the strict copies that `gfx_arches` lacks, if there is such a list.
    fn unlisted(&self, results: &Results) -> BTreeSet<Vec<u8>> {
        let Some(listed) = self.table.get("gfx_arches").and_then(EncodedValue::items) else {
            return BTreeSet::new();
        };
        let mut names: BTreeSet<_> = results
            .added
            .iter()
            .map(|added| strict_name(added.0))
            .collect();
        for name in listed.filter_map(EncodedValue::text) {
            names.remove(name);
        }
        names
    }

    /// The map of an entry, for another payload.
    fn fields_for(&self, entry: &KpackEntry, ordinal: usize, size: usize) -> Vec<u8> {
        let mut fields = [(&entry.ordinal_field, ordinal), (&entry.size_field, size)];
        fields.sort_by_key(|field| field.0.start);
        let (base, mut splices) = (entry.fields.start, Splices::default());
        for (old, value) in fields {
            splices.replace(old.start - base..old.end - base, number(value));
        }
        let mut map = Vec::new();
        splices.append(&self.bytes[entry.fields.clone()], &mut map);
        map
    }

    /// Appends encoded items to an array, or pairs of a key and a value to a map.
    fn append(&self, collection: EncodedValue, items: Vec<Vec<u8>>) -> Vec<TableEdit> {
        if items.is_empty() {
            return Vec::new();
        }
        let Range { start, end } = collection.range();
        let (mut reader, mut header) =
            (Reader::new(&self.bytes[start..end], start), ByteBuf::new());
        let count = |old: Option<u32>| old.unwrap_or(0) + items.len() as u32;
        let Ok(_) = match collection.items() {
            Some(_) => write_array_len(&mut header, count(reader.enter_array())),
            None => write_map_len(&mut header, count(reader.enter_map())),
        };
        vec![
            (start..reader.offset(), header.into_vec()),
            (end..end, items.concat()),
        ]
    }

    pub(super) fn verify<'a>(&'a self, results: &'a Results, output: &'a [u8]) -> Result<()> {
        let new = Kpack::parse(output).map_err(unreadable)?;
        let content = |kpack: &Kpack<'a>, payload: &Payload| (kpack.stored(payload), payload.size);
        let payloads = results
            .payloads
            .iter()
            .enumerate()
            .map(|(ordinal, new)| match new {
                Some((packed, size)) => Some((&packed[..], *size)),
                None => self.payloads.get(ordinal).map(|old| content(self, old)),
            });
        let listed = |kpack: &Kpack<'a>| -> BTreeSet<_> {
            let entries = kpack.entries.iter();
            entries
                .map(|entry| (entry.name, entry.gpu.to_vec(), entry.ordinal))
                .collect()
        };
        let mut entries = listed(self);
        entries.extend(
            results
                .added
                .iter()
                .map(|&(entry, ordinal)| (entry.name, strict_name(entry), ordinal)),
        );
        confirm(
            payloads.eq(new
                .payloads
                .iter()
                .map(|payload| Some(content(&new, payload))))
                && entries == listed(&new)
                && new.unlisted(results).is_empty(),
            "the kpack archive holds the payloads that were meant",
        )
    }
}
