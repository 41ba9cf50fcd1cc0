//! LLVM offload binaries in a row, as OpenMP and clang's new driver put them in `.llvm.offloading`.
//!
//! | Part | Fields |
//! | --- | --- |
//! | Header | magic, u32 version, u64 size, u64 offset of the entries, u64 their size (1) or count (2) |
//! | Entry | u16 kind, u16 producer, u32 flags, u64 offset and count of strings, u64 offset and size of the image |
//! | String | u64 offsets of key and value; in version 2 also the value's length |

use std::ops::Range;

use foldhash::HashSet;

use super::bytes::{any_overlap, integer, put, span};
use super::formats::describe;
use super::gpu::Gpu;
use super::roles::{Role, choose_copies, needs_no_more, result_name, rewrite_image, roles};
use super::row::{self, Row, RowSpan};
use super::scope::{Part, Scope};
use super::{confirm, unreadable};
use crate::error::{Result, invalid, refused};
use crate::splice::Splices;
use crate::target::strict_id;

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
    /// Whether it is of version 2, which can have several entries.
    is_version_2: bool,
    entries: Vec<OffloadEntry<'a>>,
}

struct OffloadEntry<'a> {
    at: usize,
    /// Its `arch`, or else its `triple`.
    target: &'a [u8],
    image: Range<usize>,
    /// Where each of its string records is, with the key and the value.
    strings: Vec<(usize, &'a [u8], &'a [u8])>,
    /// Where the last of its fields and strings ends.
    end: usize,
}

/// An entry's image, as one of a whole row.
struct OffloadImage<'a> {
    binary_at: usize,
    target: &'a [u8],
    bytes: &'a [u8],
    role: Role,
}

pub(super) fn rewrite(input: &[u8], scope: &mut Scope) -> Result<Option<Vec<u8>>> {
    let row = rewrite_row(input, true, scope)?;
    row.map(|row| row.into_file(input)).transpose()
}

/// Rewrites each binary of `row`, and lays the row out again if any changed. `can_add` says
/// whether its reader would find an image that is added.
pub(super) fn rewrite_row<'a>(
    row: &'a [u8],
    can_add: bool,
    scope: &mut Scope,
) -> Result<Option<Row<'a>>> {
    let binaries = row::split(row, |_, bytes| {
        let binary = Binary::parse(bytes)?;
        scope.admit_parts(1 + binary.entries.len())?;
        Ok((binary.bytes.len(), binary))
    })?;
    let images = binaries.iter().flat_map(|(at, binary)| {
        binary.entries.iter().map(|entry| OffloadImage {
            binary_at: *at,
            target: entry.target,
            bytes: &binary.bytes[entry.image.clone()],
            role: Role::Foreign,
        })
    });
    let mut images: Vec<_> = images.collect();
    assign_roles(&mut images, scope)?;
    if !can_add && images.iter().any(|image| image.role == Role::Copied) {
        return Err(refused!(
            "the linked OpenMP code has a fixed table of images, so none can be added for \
             gfx1250-strict: add --offload-arch=gfx1250-strict, or rewrite for gfx1250-a0 and run \
             with HSA_DISABLE_GFX12_STRICT=1"
        ));
    }
    let Some(results) = scope.each(
        &images,
        |image| {
            let binary = format!("offload binary at {:#x}", image.binary_at);
            let target = result_name(image.target, image.role);
            Part::within(binary.as_bytes(), &target, image.bytes.len())
        },
        |image, scope, _| rewrite_image(image.bytes, image.role, scope),
    ) else {
        return Ok(None);
    };
    let mut results = results.into_iter().zip(&images);
    let parts = binaries.iter().map(|(at, binary)| {
        let (mut replaced, mut copies) = (Vec::new(), Vec::new());
        for (entry, (mut new, image)) in binary.entries.iter().zip(results.by_ref()) {
            copies.extend(
                new.take_if(|_| image.role == Role::Copied)
                    .map(|new| (entry, new)),
            );
            replaced.push(new);
        }
        Ok(((*at, binary.bytes), binary.rebuilt(&replaced, &copies)?))
    });
    let parts = parts.collect::<Result<Vec<_>>>()?;
    Ok(Some(Row::new(parts.into_iter(), back_to_back, image_spans)))
}

/// Version 1 has a binary for each GPU, so the runtime chooses among neighbours in the row. A binary
/// that repeats a target starts the next program.
fn assign_roles(mut images: &mut [OffloadImage], scope: &mut Scope) -> Result<()> {
    while !images.is_empty() {
        let (mut seen, mut count) = (HashSet::default(), 0);
        for binary in images.chunk_by(|a, b| a.binary_at == b.binary_at) {
            let targets = binary.iter().map(|image| image.target);
            if count >= MAX_ENTRIES || targets.clone().any(|target| seen.contains(target)) {
                break;
            }
            seen.extend(targets);
            count += binary.len();
        }
        let program;
        (program, images) = images.split_at_mut(count);
        let gpus = program
            .iter()
            .map(|image| Gpu::of_image(image.bytes, image.target));
        let targets: Vec<_> = program.iter().map(|image| image.target).collect();
        let mut roles = roles(&gpus.collect::<Vec<_>>(), scope)?;
        choose_copies(&mut roles, &targets, needs_no_more, scope)?;
        for (image, role) in program.iter_mut().zip(roles) {
            image.role = role;
        }
    }
    Ok(())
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

fn image_spans(old: &[u8], new: &[u8]) -> Vec<RowSpan> {
    let entries = |binary| {
        Binary::parse(binary)
            .into_iter()
            .flat_map(|binary| binary.entries)
    };
    let spans = entries(old).zip(entries(new)).map(|(old, new)| RowSpan {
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
        let (count, is_version_2) = match field(4, 4)? {
            1 => (1, false),
            2 => (field(24, 8)?, true),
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
        let table = table
            .filter(|table| table.start >= HEADER_SIZE)
            .ok_or_else(damaged)?;
        let entries = table
            .step_by(ENTRY_SIZE)
            .map(|at| OffloadEntry::parse(bytes, at, record_size(is_version_2)));
        let entries: Vec<_> = entries.collect::<Option<_>>().ok_or_else(damaged)?;
        // With the images behind all else, only their own offsets can change.
        let front = entries.iter().fold(0, |end, entry| entry.end.max(end));
        let images = entries.iter().map(|entry| entry.image.clone());
        if any_overlap(images.chain(std::iter::once(0..front))) {
            return Err(damaged());
        }
        Ok(Self {
            bytes,
            is_version_2,
            entries,
        })
    }

    /// The binary with some images replaced, and with a strict copy of some entries, each with its
    /// image. In version 1 the copy is a binary of its own, which follows this one.
    fn rebuilt(
        &self,
        replaced: &[Option<Vec<u8>>],
        copies: &[(&OffloadEntry, Vec<u8>)],
    ) -> Result<Option<Vec<u8>>> {
        if copies.is_empty() {
            return self.with_images(replaced);
        }
        let copies = copies
            .iter()
            .map(|(entry, image)| (*entry, Role::Copied, &image[..]));
        if !self.is_version_2 {
            let mut both = self.bytes.to_vec();
            pad(&mut both);
            both.extend(self.with_entries(&copies.collect::<Vec<_>>())?);
            return Ok(Some(both));
        }
        let kept = self.entries.iter().zip(replaced).map(|(entry, new)| {
            let image = new.as_deref().unwrap_or(&self.bytes[entry.image.clone()]);
            (entry, Role::Loaded, image)
        });
        self.with_entries(&kept.chain(copies).collect::<Vec<_>>())
            .map(Some)
    }

    /// A binary of just these entries and images. It starts like this one, up to the first image,
    /// so that all strings stay where they are. New strings and a new table of entries follow.
    fn with_entries(&self, entries: &[(&OffloadEntry, Role, &[u8])]) -> Result<Vec<u8>> {
        let images = self.entries.iter().filter(|entry| !entry.image.is_empty());
        let front = images.fold(self.bytes.len(), |front, entry| {
            front.min(entry.image.start)
        });
        let mut output = self.bytes[..front].to_vec();
        let mut table = Vec::new();
        for &(entry, role, _) in entries {
            let mut fields = self.bytes[entry.at..][..ENTRY_SIZE].to_vec();
            if role == Role::Copied {
                let records = self.strict_records(entry, &mut output);
                put(&mut fields, 8, 8, pad(&mut output));
                output.extend(records);
            }
            table.extend(fields);
        }
        let table_at = pad(&mut output);
        output.extend(table);
        for (at, (_, _, image)) in (table_at..).step_by(ENTRY_SIZE).zip(entries) {
            let start = pad(&mut output);
            put(&mut output, at + 24, 8, start);
            put(&mut output, at + 32, 8, image.len());
            output.extend_from_slice(image);
        }
        let size = pad(&mut output);
        put(&mut output, 8, 8, size);
        put(&mut output, 16, 8, table_at);
        if self.is_version_2 {
            put(&mut output, 24, 8, entries.len());
        }
        let meant = entries
            .iter()
            .map(|&(entry, role, image)| (result_name(entry.target, role), image));
        verify(&meant.collect::<Vec<_>>(), &output).map(|()| output)
    }

    /// The string records of an entry's strict copy. Their new values are appended to `strings`.
    fn strict_records(&self, entry: &OffloadEntry, strings: &mut Vec<u8>) -> Vec<u8> {
        let records = entry.strings.iter().flat_map(|&(at, key, value)| {
            let mut record = self.bytes[at..][..record_size(self.is_version_2)].to_vec();
            if let (b"arch" | b"triple", Some(strict)) = (key, strict_id(value)) {
                put(&mut record, 8, 8, strings.len());
                if self.is_version_2 {
                    put(&mut record, 16, 8, strict.len());
                }
                strings.extend(strict);
                strings.push(0);
            }
            record
        });
        records.collect()
    }

    /// The binary with some images replaced, unless none is.
    fn with_images(&self, images: &[Option<Vec<u8>>]) -> Result<Option<Vec<u8>>> {
        let pairs = || self.entries.iter().zip(images);
        let mut changed: Vec<_> = pairs()
            .filter_map(|(e, new)| Some((e, new.as_ref()?)))
            .collect();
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
            (entry.target.to_vec(), image)
        });
        verify(&meant.collect::<Vec<_>>(), &output).map(|()| Some(output))
    }
}

fn record_size(is_version_2: bool) -> usize {
    if is_version_2 { 24 } else { 16 }
}

/// Pads a binary in the making for its next part, and returns where that will start.
fn pad(bytes: &mut Vec<u8>) -> usize {
    bytes.resize(bytes.len().next_multiple_of(ALIGNMENT), 0);
    bytes.len()
}

/// Checks that `output` is one binary with these targets and images.
fn verify(meant: &[(Vec<u8>, &[u8])], output: &[u8]) -> Result<()> {
    let new = Binary::parse(output).map_err(unreadable)?;
    let found = new
        .entries
        .iter()
        .map(|entry| (entry.target, &output[entry.image.clone()]));
    let meant = meant.iter().map(|(target, image)| (&target[..], *image));
    confirm(
        new.bytes.len() == output.len() && found.eq(meant),
        "the offload binary holds the images that were meant",
    )
}

impl<'a> OffloadEntry<'a> {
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
        let strings = records
            .step_by(string_size)
            .map(|at| Some((at, string(at)?, string(at + 8)?)));
        let strings: Vec<_> = strings.collect::<Option<_>>()?;
        let value = |key: &[u8]| {
            strings
                .iter()
                .find(|found| found.1 == key && !found.2.is_empty())
        };
        Some(Self {
            at,
            target: value(b"arch")
                .or_else(|| value(b"triple"))
                .map_or(&[], |found| found.2),
            image: span(bytes, field(24)?, field(32)?)?,
            strings,
            end,
        })
    }
}
