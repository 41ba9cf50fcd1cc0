//! A plain offload bundle: a table of (offset, size, ID), then one payload for each target.

use std::ops::Range;

use super::bytes::{any_overlap, integer, place, put, span};
use super::gpu::{Gpu, MAX_ID};
use super::out_of_reach::{Role, roles, wrong_image};
use super::scope::{Part, Scope};
use super::{code_object, confirm, unreadable};
use crate::error::{Result, invalid};
use crate::splice::{Splices, make_room};

pub(super) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";

/// Shipped bundles have up to 30 entries.
pub(super) const MAX_ENTRIES: usize = 1024;

pub(super) struct Bundle<'a> {
    /// From the magic to the end of the last payload.
    pub(super) bytes: &'a [u8],
    pub(super) entries: Vec<Entry<'a>>,
    table_end: usize,
}

pub(super) struct Entry<'a> {
    id: &'a [u8],
    payload: &'a [u8],
    pub(super) range: Range<usize>,
    /// Where its row of the table is.
    row: usize,
}

impl<'a> Bundle<'a> {
    /// Reads the bundle at the start of `bytes`.
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Self> {
        if !bytes.starts_with(MAGIC) {
            return Err(invalid!("the data is no offload bundle"));
        }
        let truncated = || invalid!("the offload bundle is truncated");
        let field = |at| integer(bytes, at, 8).ok_or_else(truncated);
        let count = field(MAGIC.len())?;
        if count > MAX_ENTRIES {
            return Err(invalid!(
                "the offload bundle declares {count} entries, past the limit of {MAX_ENTRIES}"
            ));
        }
        let mut entries = Vec::new();
        let mut row = MAGIC.len() + 8;
        for _ in 0..count {
            let id_size = field(row + 16)?;
            if id_size > MAX_ID {
                return Err(invalid!(
                    "a bundle entry declares an ID of {id_size} bytes, past the limit of {MAX_ID}"
                ));
            }
            let id = span(bytes, row + 24, id_size).ok_or_else(truncated)?;
            let range = span(bytes, field(row)?, field(row + 8)?).ok_or_else(truncated)?;
            entries.push(Entry {
                id: &bytes[id.clone()],
                payload: &bytes[range.clone()],
                range,
                row,
            });
            row = id.end;
        }
        let ranges = entries.iter().map(|entry| entry.range.clone());
        if any_overlap(ranges.clone().chain(std::iter::once(0..row))) {
            return Err(invalid!("the entries of the offload bundle overlap"));
        }
        let end = ranges.fold(row, |end, range| end.max(range.end));
        Ok(Self {
            bytes: &bytes[..end],
            entries,
            table_end: row,
        })
    }

    /// Counts it and its entries against the file's limit.
    pub(super) fn admitted(self, scope: &Scope) -> Result<Self> {
        scope.admit_parts(1 + self.entries.len()).map(|()| self)
    }

    /// Rewrites the entries for the requested processor. If any changed, `output` is the new bundle.
    pub(super) fn rewrite(&self, scope: &mut Scope, output: &mut Vec<u8>) -> Result<bool> {
        let gpus = self.entries.iter().map(|e| Gpu::of_image(e.payload, e.id));
        let gpus: Vec<_> = gpus.collect();
        let processor = scope.processor();
        let ours: Vec<_> = (self
            .entries
            .iter()
            .zip(gpus.iter().zip(roles(&gpus, scope)?)))
        .filter(|(entry, (gpu, role))| {
            *role == Role::Loaded
                || (gpu.is_some() && Gpu::from_id(entry.id).is_covered_by(processor))
        })
        .map(|(entry, _)| entry)
        .collect();
        let Some(results) = scope.each(
            &ours,
            |entry| Part::new(entry.id, entry.payload.len()),
            |entry, scope, _| match Gpu::of_object(entry.payload) {
                Some(gpu) if scope.meets(&gpu) => code_object::rewrite(entry.payload, scope),
                _ => Err(wrong_image(entry.payload)),
            },
        ) else {
            return Ok(false);
        };
        let payloads: Vec<_> = (self.entries.iter())
            .map(|entry| {
                let index = ours.binary_search_by_key(&entry.row, |ours| ours.row);
                let new = index.ok().and_then(|index| results[index].as_deref());
                new.unwrap_or(entry.payload)
            })
            .collect();
        self.write(&payloads, output)?;
        self.verify(&payloads, output)?;
        Ok(true)
    }

    fn write(&self, payloads: &[&[u8]], output: &mut Vec<u8>) -> Result<()> {
        // The empty host entry keeps its offset; it needs no room.
        let mut order: Vec<_> = (self.entries.iter().zip(payloads))
            .filter(|(entry, _)| !entry.payload.is_empty())
            .collect();
        order.sort_by_key(|(entry, _)| entry.range.start);
        let sizes = order.iter().map(|(old, new)| (old.range.start, new.len()));
        let starts = place(&sizes.collect::<Vec<_>>());

        let mut splices = Splices::default();
        let (old_end, mut end) = (self.bytes.len(), self.table_end);
        splices.push(end..old_end, &[], 0);
        for ((_, payload), start) in order.iter().zip(&starts) {
            splices.push(old_end..old_end, &[], start - end);
            splices.push(old_end..old_end, payload, payload.len());
            end = start + payload.len();
        }
        let empty = self.entries.iter().filter(|entry| entry.payload.is_empty());
        let last_empty = empty.map(|entry| entry.range.end).max().unwrap_or(0);
        splices.push(old_end..old_end, &[], last_empty.saturating_sub(end));
        make_room(output, splices.new_offset(old_end))?;
        splices.append(self.bytes, output);
        for ((entry, payload), start) in order.iter().zip(starts) {
            put(output, entry.row, 8, start);
            put(output, entry.row + 8, 8, payload.len());
        }
        Ok(())
    }

    fn verify(&self, payloads: &[&[u8]], output: &[u8]) -> Result<()> {
        let new = Bundle::parse(output).map_err(unreadable)?;
        let meant = (self.entries.iter().zip(payloads)).map(|(entry, &bytes)| (entry.id, bytes));
        confirm(
            new.bytes.len() == output.len()
                && meant.eq(new.entries.iter().map(|entry| (entry.id, entry.payload))),
            "the bundle holds the entries that were meant",
        )
    }
}
