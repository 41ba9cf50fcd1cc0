//! The AMDGPU metadata notes, which are MessagePack.
//!
//! Nothing is encoded again: we remember where the few values of interest lie, and splice new
//! ones in. Every other byte stays as the producer wrote it.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::NoteIterator;
use rmp::{Marker, decode};

use super::{Draft, Section};
use crate::error::{Result, invalid, printable};

const NT_AMDGPU_METADATA: u32 = 32;
/// A note's header, and its owner `AMDGPU` padded to 8.
const NOTE_PREFIX: usize = 20;

#[derive(Default)]
pub struct Metadata<'a> {
    notes: Vec<Note>,
    pub kernels: Vec<KernelMetadata<'a>>,
}

struct Note {
    section: usize,
    /// The MessagePack bytes, in the section.
    payload: Range<usize>,
}

/// Where a value is stored: its note, and its bytes in that note's section.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    note: usize,
    start: usize,
    end: usize,
}

/// A register count that can be raised.
#[derive(Debug, Clone, Copy)]
pub struct Count {
    pub value: u64,
    place: Place,
}

/// What we use of one entry of `amdhsa.kernels`.
#[derive(Debug, Clone, Default)]
pub struct KernelMetadata<'a> {
    pub name: &'a [u8],
    pub symbol: &'a [u8],
    pub sgpr_count: Option<Count>,
    pub vgpr_count: Option<Count>,
    pub max_flat_workgroup_size: Option<u64>,
    pub wavefront_size: Option<u64>,
    /// The product of `.cluster_dims`.
    pub cluster_size: Option<u64>,
    /// Whether it counts spilled VGPRs, as LLVM does for all that it compiles.
    pub is_compiled: bool,
    /// `.gfx1250_revision`; its text is `None` if it is no string.
    revision: Option<(Option<&'a [u8]>, Place)>,
}

impl<'a> Metadata<'a> {
    pub(super) fn read(sections: &[Section<'a>]) -> Result<Self> {
        let mut metadata = Self::default();
        for (index, section) in sections.iter().enumerate() {
            if section.header.sh_type == elf::SHT_NOTE {
                metadata.read_section(index, section)?;
            }
        }
        Ok(metadata)
    }

    fn read_section(&mut self, index: usize, section: &Section<'a>) -> Result<()> {
        let damaged = |error| invalid!("damaged note in {}: {error}", printable(section.name));
        let alignment = section.header.sh_addralign;
        for note in
            NoteIterator::<FileHeader64<LE>>::new(LE, alignment, section.data).map_err(damaged)?
        {
            let note = note.map_err(damaged)?;
            if note.name() != b"AMDGPU" || note.n_type(LE).0 != NT_AMDGPU_METADATA {
                continue;
            }
            let start = note.desc().as_ptr().addr() - section.data.as_ptr().addr();
            let payload = start..start + note.desc().len();
            let mut reader = Reader {
                rest: note.desc(),
                end: payload.end,
                note: self.notes.len(),
            };
            if alignment > 4 || reader.document(&mut self.kernels).is_none() {
                return Err(invalid!(
                    "the AMDGPU metadata note is not a 4-aligned MessagePack map of kernels \
                     (at byte {} of {})",
                    reader.position(),
                    printable(section.name)
                ));
            }
            self.notes.push(Note {
                section: index,
                payload,
            });
        }
        Ok(())
    }
}

impl KernelMetadata<'_> {
    /// Whether it has a `.gfx1250_revision` other than `A0`.
    pub fn needs_retag(&self) -> bool {
        self.revision
            .is_some_and(|(text, _)| text != Some(b"A0".as_slice()))
    }

    /// Whether its `.gfx1250_revision`, if it has one, is a string.
    pub fn has_sound_revision(&self) -> bool {
        self.revision.is_none_or(|(text, _)| text.is_some())
    }
}

struct Reader<'a> {
    rest: &'a [u8],
    /// Where `rest` ends in the section.
    end: usize,
    note: usize,
}

impl<'a> Reader<'a> {
    fn position(&self) -> usize {
        self.end - self.rest.len()
    }

    /// Steps over one value of any type.
    #[inline]
    fn value(&mut self) -> Option<(&'a [u8], Place)> {
        let start = self.position();
        let value = self.rest.split_off(..value_size(self.rest)?)?;
        let place = Place {
            note: self.note,
            start,
            end: self.position(),
        };
        Some((value, place))
    }

    fn document(&mut self, kernels: &mut Vec<KernelMetadata<'a>>) -> Option<()> {
        for _ in 0..decode::read_map_len(&mut self.rest).ok()? {
            if text(self.value()?.0) != Some(b"amdhsa.kernels") {
                self.value()?;
                continue;
            }
            for _ in 0..decode::read_array_len(&mut self.rest).ok()? {
                let kernel = self.kernel()?;
                if kernel.name.is_empty() && kernel.symbol.is_empty() {
                    return None;
                }
                kernels.push(kernel);
            }
        }
        Some(())
    }

    fn kernel(&mut self) -> Option<KernelMetadata<'a>> {
        let mut kernel = KernelMetadata::default();
        for _ in 0..decode::read_map_len(&mut self.rest).ok()? {
            let key = text(self.value()?.0)?;
            let (value, place) = self.value()?;
            let count = || integer(&mut &*value).map(|value| Count { value, place });
            match key {
                b".name" => kernel.name = text(value)?,
                b".symbol" => kernel.symbol = text(value)?,
                b".sgpr_count" => kernel.sgpr_count = count(),
                b".vgpr_count" => kernel.vgpr_count = count(),
                b".max_flat_workgroup_size" => {
                    kernel.max_flat_workgroup_size = integer(&mut &*value);
                }
                b".vgpr_spill_count" => kernel.is_compiled = true,
                b".wavefront_size" => kernel.wavefront_size = integer(&mut &*value),
                b".cluster_dims" => kernel.cluster_size = cluster_size(value),
                b".gfx1250_revision" => kernel.revision = Some((text(value), place)),
                _ => {}
            }
        }
        Some(kernel)
    }
}

/// The size of the first value. It counts the values still to come, so nesting costs nothing.
/// `rmp::decode::MessageLen` would do, but panics on extension types.
#[inline]
fn value_size(bytes: &[u8]) -> Option<usize> {
    let (mut rest, mut pending) = (bytes, 1u64);
    while pending > 0 {
        let marker = Marker::from_u8(*rest.split_off_first()?);
        // Most values are keys, and a test is quicker than the jump below.
        if let Marker::FixStr(size) = marker {
            (rest, pending) = (rest.get(size.into()..)?, pending - 1);
            continue;
        }
        let mut length = |size: usize| {
            let digits = rest.split_off(..size)?.iter();
            Some(digits.fold(0, |length, &digit| length << 8 | u64::from(digit)))
        };
        let (payload, members) = match marker {
            Marker::FixPos(_) | Marker::FixNeg(_) => (0, 0),
            Marker::Null | Marker::True | Marker::False => (0, 0),
            Marker::U8 | Marker::I8 => (1, 0),
            Marker::U16 | Marker::I16 | Marker::FixExt1 => (2, 0),
            Marker::U32 | Marker::I32 | Marker::F32 => (4, 0),
            Marker::U64 | Marker::I64 | Marker::F64 => (8, 0),
            Marker::FixStr(size) => (size.into(), 0),
            Marker::Str8 | Marker::Bin8 => (length(1)?, 0),
            Marker::Str16 | Marker::Bin16 => (length(2)?, 0),
            Marker::Str32 | Marker::Bin32 => (length(4)?, 0),
            Marker::FixExt2 => (3, 0),
            Marker::FixExt4 => (5, 0),
            Marker::FixExt8 => (9, 0),
            Marker::FixExt16 => (17, 0),
            Marker::Ext8 => (length(1)? + 1, 0),
            Marker::Ext16 => (length(2)? + 1, 0),
            Marker::Ext32 => (length(4)? + 1, 0),
            Marker::FixArray(count) => (0, count.into()),
            Marker::Array16 => (0, length(2)?),
            Marker::Array32 => (0, length(4)?),
            Marker::FixMap(count) => (0, 2 * u64::from(count)),
            Marker::Map16 => (0, 2 * length(2)?),
            Marker::Map32 => (0, 2 * length(4)?),
            Marker::Reserved => return None,
        };
        rest = rest.get(payload as usize..)?;
        pending = pending.checked_add(members)? - 1;
    }
    Some(bytes.len() - rest.len())
}

fn text(mut value: &[u8]) -> Option<&[u8]> {
    decode::read_str_len(&mut value).ok().map(|_| value)
}

fn integer(value: &mut &[u8]) -> Option<u64> {
    decode::read_int(value).ok()
}

/// `None` if only some of the sizes are 0, which says nothing.
fn cluster_size(mut value: &[u8]) -> Option<u64> {
    let length = decode::read_array_len(&mut value).ok()?;
    let sizes: Vec<u64> = (0..length)
        .map(|_| integer(&mut value))
        .collect::<Option<_>>()?;
    let product = (sizes.iter()).try_fold(1u64, |product, &size| product.checked_mul(size))?;
    (product != 0 || sizes.iter().all(|&size| size == 0)).then_some(product)
}

/// New values for the metadata.
#[derive(Default)]
pub struct MetadataEdits(Vec<(Place, Vec<u8>)>);

impl MetadataEdits {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Raises a count to `needed`, and returns what it then is.
    pub fn raise(&mut self, count: Count, needed: u32) -> u64 {
        if count.value < u64::from(needed) {
            let mut value = rmp::encode::ByteBuf::new();
            let Ok(_) = rmp::encode::write_uint(&mut value, needed.into());
            self.0.push((count.place, value.into_vec()));
        }
        count.value.max(needed.into())
    }

    /// Sets a kernel's `.gfx1250_revision` to `A0`, if it has one.
    pub fn retag(&mut self, kernel: &KernelMetadata) {
        const FIXSTR_A0: &[u8] = b"\xa2A0";
        let place = kernel.revision.map(|(_, place)| place);
        self.0.extend(place.map(|place| (place, FIXSTR_A0.into())));
    }

    /// Writes the changed notes into the draft. Code must be placed first.
    pub fn apply(mut self, draft: &mut Draft) {
        let object = draft.object;
        let notes = &object.metadata.notes;
        // Of two edits to one count the larger encodes to the later bytes, and wins.
        self.0.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.cmp(&a.1)));
        self.0.dedup_by_key(|edit| edit.0);
        let section_of = |edit: &(Place, Vec<u8>)| notes[edit.0.note].section;
        for edits in self.0.chunk_by(|a, b| section_of(a) == section_of(b)) {
            let index = section_of(&edits[0]);
            let old = object.sections[index].data;
            let mut new = Vec::with_capacity(old.len() + 2 * edits.len());
            let mut copied = 0;
            for edits in edits.chunk_by(|a, b| a.0.note == b.0.note) {
                let payload = &notes[edits[0].0.note].payload;
                let start = new.len() + payload.start - copied;
                for (place, value) in edits {
                    new.extend_from_slice(&old[copied..place.start]);
                    new.extend_from_slice(value);
                    copied = place.end;
                }
                new.extend_from_slice(&old[copied..payload.end]);
                let size = (new.len() - start) as u32;
                new[start - NOTE_PREFIX + 4..][..4].copy_from_slice(&size.to_le_bytes());
                new.resize(new.len().next_multiple_of(4), 0);
                copied = payload.end.next_multiple_of(4).min(old.len());
            }
            new.extend_from_slice(&old[copied..]);
            draft.replace(index, new);
        }
    }
}

#[cfg(test)]
mod tests {
    use rmpv::Value;

    use super::value_size;

    #[test]
    fn every_kind_of_value_is_stepped_over() {
        let mut values = vec![Value::Nil, true.into(), 1.5f32.into(), 0.1f64.into()];
        values.extend((0..63).flat_map(|n| [Value::from(1i64 << n), Value::from(-1i64 << n)]));
        for size in [0, 1, 2, 3, 4, 8, 16, 40, 300, 70_000] {
            values.push("a".repeat(size).into());
            values.push(Value::Binary(vec![0xc1; size]));
            values.push(Value::Ext(7, vec![0xc1; size]));
            values.push(Value::Array(vec![300.into(); size]));
            values.push(Value::Map(vec![("key".into(), Value::Nil); size]));
        }
        values.push(Value::Array(values.clone()));
        for value in values {
            let mut bytes = Vec::new();
            rmpv::encode::write_value(&mut bytes, &value).unwrap();
            let size = bytes.len();
            assert_eq!(value_size(&bytes[..size - 1]), None);
            bytes.push(0);
            assert_eq!(value_size(&bytes), Some(size));
        }
    }
}
