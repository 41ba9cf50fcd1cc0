//! A plain offload bundle: a table of (offset, size, ID), then one payload for each target.

use std::collections::BTreeMap;
use std::ops::Range;

use super::bytes::{any_overlap, integer, place, span};
use super::code_object::suits_any_gpu;
use super::gpu::{Gpu, MAX_ID};
use super::out_of_reach::wrong_image;
use super::roles::{Role, choose_copies, needs_no_more, result_name, rewrite_image, roles};
use super::scope::{Part, Scope};
use super::{confirm, unreadable};
use crate::error::{Result, invalid};
use crate::splice::make_room;

pub(super) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";

/// Shipped bundles have up to 30 entries.
pub(super) const MAX_ENTRIES: usize = 1024;

/// The offset, the size and the ID's size.
const ROW_SIZE: usize = 24;

pub(super) struct Bundle<'a> {
    /// From the magic to the end of the last payload.
    pub(super) bytes: &'a [u8],
    pub(super) entries: Vec<BundleEntry<'a>>,
}

pub(super) struct BundleEntry<'a> {
    id: &'a [u8],
    payload: &'a [u8],
    pub(super) range: Range<usize>,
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
            let id = span(bytes, row + ROW_SIZE, id_size).ok_or_else(truncated)?;
            let range = span(bytes, field(row)?, field(row + 8)?).ok_or_else(truncated)?;
            entries.push(BundleEntry {
                id: &bytes[id.clone()],
                payload: &bytes[range.clone()],
                range,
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
        let ids: Vec<_> = self.entries.iter().map(|entry| entry.id).collect();
        let roles = roles_by_runtime(&ids, &gpus, scope)?;
        // An entry whose ID says that it is ours is opened in any case, to name the mismatch.
        let is_opened = |&index: &usize| match roles[index] {
            Role::Loaded | Role::Shared | Role::Copied => true,
            Role::Passed => false,
            Role::Foreign => {
                gpus[index].is_some() && Gpu::from_id(ids[index]).is_covered_by(scope.processor())
            }
        };
        let opened: Vec<_> = (0..ids.len()).filter(is_opened).collect();
        let new_id = |index: usize| result_name(ids[index], roles[index]);
        let Some(results) = scope.each(
            &opened,
            |&index| Part::new(&new_id(index), self.entries[index].payload.len()),
            |&index, scope, _| {
                let payload = self.entries[index].payload;
                let is_ours = Gpu::of_object(payload).is_some_and(|gpu| scope.meets(&gpu));
                match is_ours || suits_any_gpu(payload) {
                    true => rewrite_image(payload, roles[index], scope),
                    false => Err(wrong_image(payload)),
                }
            },
        ) else {
            return Ok(false);
        };
        let old = self.entries.iter();
        let mut contents: Vec<IdAndPayload> = old.map(|e| (e.id.to_vec(), e.payload)).collect();
        for (&index, result) in opened.iter().zip(&results) {
            match (result, roles[index]) {
                (Some(new), Role::Copied) => contents.push((new_id(index), new)),
                (Some(new), _) => contents[index].1 = new,
                (None, _) => {}
            }
        }
        self.write(&contents, output)?;
        verify(&contents, output)?;
        Ok(true)
    }

    /// Writes the old entries with their new contents, and behind them those that are added.
    fn write(&self, contents: &[IdAndPayload], output: &mut Vec<u8>) -> Result<()> {
        let rows = contents.iter().map(|(id, _)| ROW_SIZE + id.len());
        let table_end = MAGIC.len() + 8 + rows.sum::<usize>();
        let old_start = |index: usize| self.entries.get(index).map(|entry| entry.range.start);
        let mut order: Vec<_> = (0..contents.len())
            .filter(|&i| !contents[i].1.is_empty())
            .collect();
        order.sort_by_key(|&index| old_start(index).unwrap_or(usize::MAX));
        let parts = order
            .iter()
            .map(|&i| (old_start(i).unwrap_or(0), contents[i].1.len()));
        let parts: Vec<_> = std::iter::once((0, table_end)).chain(parts).collect();
        // The empty host entry needs no room, and keeps its offset unless the table reaches that.
        let unmoved = |index| old_start(index).unwrap_or(0).max(table_end);
        let mut starts: Vec<_> = (0..contents.len()).map(unmoved).collect();
        for (&index, start) in order.iter().zip(&place(&parts)[1..]) {
            starts[index] = *start;
        }
        let ends = starts
            .iter()
            .zip(contents)
            .map(|(start, (_, payload))| start + payload.len());
        let size = ends.fold(table_end, usize::max);

        make_room(output, size)?;
        output.extend(MAGIC);
        output.extend((contents.len() as u64).to_le_bytes());
        for ((id, payload), &start) in contents.iter().zip(&starts) {
            let row = [start, payload.len(), id.len()];
            output.extend(row.map(|field| (field as u64).to_le_bytes()).as_flattened());
            output.extend(id);
        }
        for index in order {
            output.resize(starts[index], 0);
            output.extend_from_slice(contents[index].1);
        }
        output.resize(size, 0);
        Ok(())
    }
}

/// The role of each entry. A runtime sees only the entries of its own offload kind.
fn roles_by_runtime(ids: &[&[u8]], gpus: &[Option<Gpu>], scope: &mut Scope) -> Result<Vec<Role>> {
    let mut runtimes = BTreeMap::<&[u8], Vec<usize>>::new();
    for (index, id) in ids.iter().enumerate() {
        let runtime = match id.split(|&byte| byte == b'-').next().unwrap_or_default() {
            b"hipv4" | b"hcc" => b"hip",
            kind => kind,
        };
        runtimes.entry(runtime).or_default().push(index);
    }
    let mut all = vec![Role::Foreign; ids.len()];
    for indices in runtimes.values() {
        let (ids, gpus): (Vec<_>, Vec<_>) = indices
            .iter()
            .map(|&at| (ids[at], gpus[at].clone()))
            .unzip();
        let mut roles = roles(&gpus, scope)?;
        choose_copies(&mut roles, &ids, needs_no_more, scope)?;
        for (&index, role) in indices.iter().zip(roles) {
            all[index] = role;
        }
    }
    Ok(all)
}

/// The ID and the payload of an entry.
type IdAndPayload<'a> = (Vec<u8>, &'a [u8]);

fn verify(contents: &[IdAndPayload], output: &[u8]) -> Result<()> {
    let new = Bundle::parse(output).map_err(unreadable)?;
    let meant = contents.iter().map(|(id, payload)| (&id[..], *payload));
    confirm(
        new.bytes.len() == output.len()
            && meant.eq(new.entries.iter().map(|entry| (entry.id, entry.payload))),
        "the bundle holds the entries that were meant",
    )
}
