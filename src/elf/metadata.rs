//! The AMDGPU metadata notes, which are MessagePack.
//!
//! Nothing is encoded again: we remember where the few values of interest lie, and splice new
//! ones in. Every other byte stays as the producer wrote it.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::NoteIterator;

use super::{Draft, Section};
use crate::error::{Result, invalid, printable};
use crate::msgpack::{self, EncodedValue, Reader};
use crate::splice::Splices;

const NT_AMDGPU_METADATA: u32 = 32;
/// A note's header, and its owner `AMDGPU` padded to 8.
const NOTE_PREFIX: usize = 20;

#[derive(Default)]
pub struct Metadata<'a> {
    notes: Vec<MetadataNote>,
    pub kernels: Vec<KernelMetadata<'a>>,
    /// The `amdhsa.target` of each note that has one.
    pub targets: Vec<MetadataString<'a>>,
}

struct MetadataNote {
    section: usize,
    /// The MessagePack bytes, in the section.
    payload: Range<usize>,
}

/// Where a value is stored: its note, and its bytes in that note's section.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct NoteRange {
    note: usize,
    start: usize,
    end: usize,
}

/// A register count that can be raised.
#[derive(Debug, Clone, Copy)]
pub struct Count {
    pub value: u64,
    place: NoteRange,
}

/// A string that can be replaced.
#[derive(Debug, Clone, Copy)]
pub struct MetadataString<'a> {
    /// `None` if the stored value is no string.
    pub value: Option<&'a [u8]>,
    place: NoteRange,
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
    /// `.gfx1250_revision`.
    pub revision: Option<MetadataString<'a>>,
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
            let mut reader = Reader::new(note.desc(), start);
            let number = self.notes.len();
            if alignment > 4 || self.read_document(&mut reader, number).is_none() {
                return Err(invalid!(
                    "the AMDGPU metadata note is not a 4-aligned MessagePack map of kernels \
                     (at byte {} of {})",
                    reader.offset(),
                    printable(section.name)
                ));
            }
            self.notes.push(MetadataNote {
                section: index,
                payload,
            });
        }
        Ok(())
    }

    fn read_document(&mut self, reader: &mut Reader<'a>, note: usize) -> Option<()> {
        for _ in 0..reader.enter_map()? {
            match reader.next()?.text() {
                Some(b"amdhsa.kernels") => {
                    for _ in 0..reader.enter_array()? {
                        self.kernels.push(read_kernel(reader, note)?);
                    }
                }
                Some(b"amdhsa.target") => {
                    self.targets.push(MetadataString::of(reader.next()?, note))
                }
                _ => drop(reader.next()?),
            }
        }
        Some(())
    }
}

impl NoteRange {
    fn of(value: EncodedValue, note: usize) -> Self {
        let Range { start, end } = value.range();
        Self { note, start, end }
    }
}

impl<'a> MetadataString<'a> {
    fn of(value: EncodedValue<'a>, note: usize) -> Self {
        Self {
            value: value.text(),
            place: NoteRange::of(value, note),
        }
    }
}

impl KernelMetadata<'_> {
    /// Whether it has a `.gfx1250_revision` other than `A0`.
    pub fn needs_retag(&self) -> bool {
        self.revision.is_some_and(|text| text.value != Some(b"A0"))
    }
}

fn read_kernel<'a>(reader: &mut Reader<'a>, note: usize) -> Option<KernelMetadata<'a>> {
    let mut kernel = KernelMetadata::default();
    for _ in 0..reader.enter_map()? {
        let (key, value) = (reader.next()?.text()?, reader.next()?);
        let place = NoteRange::of(value, note);
        let count = || value.integer().map(|value| Count { value, place });
        match key {
            b".name" => kernel.name = value.text()?,
            b".symbol" => kernel.symbol = value.text()?,
            b".sgpr_count" => kernel.sgpr_count = count(),
            b".vgpr_count" => kernel.vgpr_count = count(),
            b".max_flat_workgroup_size" => kernel.max_flat_workgroup_size = value.integer(),
            b".vgpr_spill_count" => kernel.is_compiled = true,
            b".wavefront_size" => kernel.wavefront_size = value.integer(),
            b".cluster_dims" => kernel.cluster_size = cluster_size(value),
            b".gfx1250_revision" => kernel.revision = Some(MetadataString::of(value, note)),
            _ => {}
        }
    }
    (!kernel.name.is_empty() || !kernel.symbol.is_empty()).then_some(kernel)
}

/// The product of the sizes. `None` if some are 0 and some are not, which has no meaning.
fn cluster_size(value: EncodedValue) -> Option<u64> {
    let sizes: Vec<u64> = value
        .items()?
        .map(EncodedValue::integer)
        .collect::<Option<_>>()?;
    let product = sizes
        .iter()
        .try_fold(1u64, |product, &size| product.checked_mul(size))?;
    (product != 0 || sizes.iter().all(|&size| size == 0)).then_some(product)
}

/// New values for the metadata.
#[derive(Default)]
pub struct MetadataEdits(Vec<(NoteRange, Vec<u8>)>);

impl MetadataEdits {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Raises a count to `needed`, and returns what it then is.
    pub fn raise(&mut self, count: Count, needed: u32) -> u64 {
        if count.value < u64::from(needed) {
            self.0.push((count.place, msgpack::encode(needed.into())));
        }
        count.value.max(needed.into())
    }

    pub fn replace(&mut self, old: MetadataString, new: &[u8]) {
        self.0.push((old.place, msgpack::encode_text(new)));
    }

    /// Writes the changed notes into the draft. Code must be placed first.
    pub fn apply(mut self, draft: &mut Draft) {
        let object = draft.object;
        let notes = &object.metadata.notes;
        // If one count is raised twice, the larger value wins. Its encoding sorts later, byte by byte.
        self.0.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.cmp(&a.1)));
        self.0.dedup_by_key(|edit| edit.0);
        let section_of = |edit: &(NoteRange, Vec<u8>)| notes[edit.0.note].section;
        for edits in self.0.chunk_by(|a, b| section_of(a) == section_of(b)) {
            let index = section_of(&edits[0]);
            let old = object.sections[index].data;
            let mut splices = Splices::default();
            for edits in edits.chunk_by(|a, b| a.0.note == b.0.note) {
                let payload = &notes[edits[0].0.note].payload;
                let size = edits.iter().fold(payload.len(), |size, (place, value)| {
                    size + value.len() - (place.end - place.start)
                });
                let size_field = payload.start - NOTE_PREFIX + 4;
                let size_bytes = (size as u32).to_le_bytes().to_vec();
                splices.replace(size_field..size_field + 4, size_bytes);
                for (place, value) in edits {
                    splices.replace(place.start..place.end, value);
                }
                let padding = payload.end..payload.end.next_multiple_of(4).min(old.len());
                splices.push(padding, &[], size.wrapping_neg() % 4);
            }
            let mut new = Vec::with_capacity(splices.new_offset(old.len()));
            splices.append(old, &mut new);
            draft.replace(index, new);
        }
    }
}
