//! LLVM offload binaries in a row, as OpenMP and clang's new driver put them in `.llvm.offloading`.
//!
//! | Part | Fields |
//! | --- | --- |
//! | Header | magic, u32 version, u64 size, u64 offset of the entries, u64 their size (1) or count (2) |
//! | Entry | u16 kind, u16 producer, u32 flags, u64 offset and count of strings, u64 offset and size of the image |
//! | String | u64 offsets of key and value; in version 2 also the value's length |

use std::ops::Range;

use super::bytes::{any_overlap, integer, put, span};
use super::formats::describe;
use super::gpu::Gpu;
use super::out_of_reach::{rewrite_image, roles};
use super::row::{self, Row, Span};
use super::scope::{Part, Scope};
use super::{confirm, unreadable};
use crate::error::{Result, invalid, refused};
use crate::splice::Splices;

pub(super) const MAGIC: &[u8] = b"\x10\xff\x10\xad";
const HEADER_SIZE: usize = 32;
const ENTRY_SIZE: usize = 40;
const ALIGNMENT: usize = 8;

/// There is an entry for each GPU, which a few pairs of short strings describe.
const MAX_ENTRIES: usize = 1024;
const MAX_STRINGS: usize = 64;
const MAX_STRING: usize = 256;

struct Binary<'a> {
    bytes: &'a [u8],
    entries: Vec<Entry<'a>>,
}

struct Entry<'a> {
    at: usize,
    /// Its `arch`, or else its `triple`.
    target: &'a [u8],
    image: Range<usize>,
    /// Where the last of its fields and strings ends.
    end: usize,
}

pub(super) fn rewrite(input: &[u8], scope: &mut Scope) -> Result<Option<Vec<u8>>> {
    let row = rewrite_row(input, scope)?;
    row.map(|row| row.into_file(input)).transpose()
}

/// Rewrites each binary of `row`, and lays the row out again if any changed.
pub(super) fn rewrite_row<'a>(row: &'a [u8], scope: &mut Scope) -> Result<Option<Row<'a>>> {
    let binaries = row::split(row, |_, bytes| {
        let binary = Binary::parse(bytes)?;
        scope.admit_parts(1 + binary.entries.len())?;
        Ok((binary.bytes.len(), binary))
    })?;
    // Version 1 has a binary for each GPU, so the runtime chooses from the whole row.
    let entries = || {
        (binaries.iter()).flat_map(|(at, binary)| {
            let entries = binary.entries.iter();
            entries.map(move |entry| (at, entry.target, &binary.bytes[entry.image.clone()]))
        })
    };
    let gpus = entries().map(|(_, target, image)| Gpu::of_image(image, target));
    let roles = roles(&gpus.collect::<Vec<_>>(), scope)?;
    let Some(mut results) = scope
        .each(
            &entries().zip(roles).collect::<Vec<_>>(),
            |((at, target, image), _)| {
                Part::within(
                    format!("offload binary at {at:#x}").as_bytes(),
                    target,
                    image.len(),
                )
            },
            |&((_, _, image), role), scope, _| rewrite_image(image, role, scope),
        )
        .map(Vec::into_iter)
    else {
        return Ok(None);
    };
    let parts = binaries.iter().map(|(at, binary)| {
        let images: Vec<_> = results.by_ref().take(binary.entries.len()).collect();
        Ok(((*at, binary.bytes), binary.with_images(&images)?))
    });
    let parts = parts.collect::<Result<Vec<_>>>()?;
    Ok(Some(Row::new(parts.into_iter(), back_to_back, images)))
}

/// LLVM's reader expects each binary right behind the one before it.
fn back_to_back(parts: &[(usize, usize)]) -> Vec<usize> {
    let mut end = 0usize;
    let starts = parts.iter().map(|(_, size)| {
        let start = end.next_multiple_of(ALIGNMENT);
        end = start + size;
        start
    });
    starts.collect()
}

fn images(old: &[u8], new: &[u8]) -> Vec<Span> {
    let entries = |binary| {
        Binary::parse(binary)
            .into_iter()
            .flat_map(|binary| binary.entries)
    };
    let spans = entries(old).zip(entries(new)).map(|(old, new)| Span {
        old: old.image,
        new: new.image,
    });
    spans.filter(|span| !span.old.is_empty()).collect()
}

impl<'a> Binary<'a> {
    /// Reads the binary at the start of `bytes`.
    fn parse(bytes: &'a [u8]) -> Result<Self> {
        let damaged = || invalid!("the LLVM offload binary is damaged or truncated");
        if !bytes.starts_with(MAGIC) {
            let found = describe(bytes);
            return Err(invalid!(
                "{found} lies where an LLVM offload binary should start"
            ));
        }
        let field = |at, width| integer(bytes, at, width).ok_or_else(damaged);
        let (count, string_size) = match field(4, 4)? {
            1 => (1, 16),
            2 => (field(24, 8)?, 24),
            version => {
                return Err(refused!(
                    "the device code is in an LLVM offload binary of the unknown version {version}"
                ));
            }
        };
        if count > MAX_ENTRIES {
            return Err(invalid!(
                "the LLVM offload binary declares {count} entries, past the limit of {MAX_ENTRIES}"
            ));
        }
        let bytes = bytes.get(..field(8, 8)?).ok_or_else(damaged)?;
        let table = span(bytes, field(16, 8)?, count * ENTRY_SIZE);
        let table = (table.filter(|table| table.start >= HEADER_SIZE)).ok_or_else(damaged)?;
        let entries = (table.step_by(ENTRY_SIZE)).map(|at| Entry::parse(bytes, at, string_size));
        let entries: Vec<_> = entries.collect::<Option<_>>().ok_or_else(damaged)?;
        // With the images behind all else, only their own offsets can change.
        let front = entries.iter().fold(0, |end, entry| entry.end.max(end));
        let images = entries.iter().map(|entry| entry.image.clone());
        if any_overlap(images.chain(std::iter::once(0..front))) {
            return Err(damaged());
        }
        Ok(Self { bytes, entries })
    }

    /// The binary with some images replaced, unless none is.
    fn with_images(&self, images: &[Option<Vec<u8>>]) -> Result<Option<Vec<u8>>> {
        let pairs = || self.entries.iter().zip(images);
        let mut changed: Vec<_> =
            (pairs().filter_map(|(e, new)| Some((e, new.as_ref()?)))).collect();
        if changed.is_empty() {
            return Ok(None);
        }
        changed.sort_by_key(|(entry, _)| entry.image.start);
        let mut splices = Splices::default();
        for (entry, new) in changed {
            let padding = entry.image.len().wrapping_sub(new.len()) % ALIGNMENT;
            splices.push(entry.image.clone(), new, new.len() + padding);
        }
        let mut output = splices.apply(self.bytes)?;
        put(&mut output, 8, 8, splices.new_offset(self.bytes.len()));
        let meant = pairs().map(|(entry, new)| {
            let image = new.as_deref().unwrap_or(&self.bytes[entry.image.clone()]);
            put(
                &mut output,
                entry.at + 24,
                8,
                splices.new_offset(entry.image.start),
            );
            put(&mut output, entry.at + 32, 8, image.len());
            (entry.target, image)
        });
        let meant: Vec<_> = meant.collect();

        let new = Binary::parse(&output).map_err(unreadable)?;
        let found = (new.entries.iter()).map(|entry| (entry.target, &output[entry.image.clone()]));
        confirm(
            new.bytes.len() == output.len() && found.eq(meant),
            "the offload binary holds the images that were meant",
        )?;
        Ok(Some(output))
    }
}

impl<'a> Entry<'a> {
    fn parse(bytes: &'a [u8], at: usize, string_size: usize) -> Option<Self> {
        let field = |offset| integer(bytes, at + offset, 8);
        let count = field(16).filter(|&count| count <= MAX_STRINGS)?;
        let records = span(bytes, field(8)?, count * string_size)?;
        let mut end = records.end.max(at + ENTRY_SIZE);
        let mut string = |field| {
            let start = integer(bytes, field, 8)?;
            let text = bytes.get(start..)?;
            let text = text[..text.len().min(MAX_STRING)]
                .split(|&b| b == 0)
                .next()?;
            end = end.max(start + text.len() + 1);
            Some(text)
        };
        let strings = (records.step_by(string_size)).map(|at| string(at).zip(string(at + 8)));
        let strings: Vec<_> = strings.collect::<Option<_>>()?;
        let value = |key: &[u8]| (strings.iter()).find(|pair| pair.0 == key && !pair.1.is_empty());
        Some(Self {
            at,
            target: (value(b"arch").or_else(|| value(b"triple"))).map_or(&[], |pair| pair.1),
            image: span(bytes, field(24)?, field(32)?)?,
            end,
        })
    }
}
