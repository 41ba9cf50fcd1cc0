//! Turns a draft into the bytes of a file.

use object::LittleEndian as LE;
use object::elf;
use object::write::elf::{Encoder, FileHeader, FileHeaderLayout, Rel, SectionHeader, Sym};
use rayon::prelude::*;

use super::segments::FileLayout;
use super::{Draft, PADDING_LIMIT};
use crate::buffer::{Buffer, Lender};
use crate::error::{Result, invalid, refused};

const COPY_CHUNK: usize = 1 << 20;

/// A written file, whose new code and small fields are still to be filled in.
pub struct Image {
    pub bytes: Buffer,
    /// By section index.
    stored: Vec<std::ops::Range<usize>>,
}

impl Image {
    pub fn section_mut(&mut self, index: usize) -> &mut [u8] {
        &mut self.bytes[self.stored[index].clone()]
    }

    /// Says that only `writes` small parts of a section of zeros will be written.
    pub fn expect_writes(&mut self, index: usize, writes: usize) {
        // A page on its own costs as much as this many bytes of a huge page.
        const BYTES_PER_WRITE: usize = 16 << 10;
        let section = self.stored[index].clone();
        if writes < section.len() / BYTES_PER_WRITE {
            self.bytes.expect_sparse(section);
        }
    }

    /// The `size` bytes at `offset` in a section, if it has them.
    pub fn field_mut(&mut self, index: usize, offset: u64, size: usize) -> Option<&mut [u8]> {
        let tail = self.section_mut(index).get_mut(offset as usize..)?;
        tail.get_mut(..size)
    }

    /// Copies in parallel, since the page faults cost more than the copying.
    fn put(&mut self, offset: u64, bytes: &[u8]) {
        let target = &mut self.bytes[offset as usize..][..bytes.len()];
        target
            .par_chunks_mut(COPY_CHUNK)
            .zip(bytes.par_chunks(COPY_CHUNK))
            .for_each(|(target, source)| target.copy_from_slice(source));
    }
}

impl Draft<'_> {
    pub fn write(&mut self, lender: Lender) -> Result<Image> {
        let encoder = Encoder::new(LE, true, elf::EM_AMDGPU);
        self.encode_tables(encoder);
        let layout = self.lay_out();
        let stored_size = |header: &SectionHeader| match header.sh_type {
            elf::SHT_NOBITS => 0,
            _ => header.sh_size,
        };
        let content: u64 = self.sections.iter().map(|s| stored_size(&s.header)).sum();
        if layout.size > content + self.object.bytes.len() as u64 + PADDING_LIMIT {
            return Err(invalid!("its alignments ask for over 256 MiB of padding"));
        }
        let stored = self.sections.iter().zip(&layout.offsets);
        let stored = stored.map(|(section, &offset)| match stored_size(&section.header) {
            0 => 0..0,
            size => offset as usize..(offset + size) as usize,
        });
        let mut image = Image {
            bytes: Buffer::zeroed(layout.size as usize, lender)?,
            stored: stored.collect(),
        };
        for (old, offset) in &layout.loose {
            let old = old.start as usize..old.end as usize;
            image.put(*offset, &self.object.bytes[old]);
        }
        for (section, &offset) in self.sections.iter().zip(&layout.offsets) {
            if !section.data.is_empty() {
                image.put(offset, &section.data);
            }
        }
        self.write_headers(encoder, &layout, &mut image)?;
        Ok(image)
    }

    /// What is added to an offset in a section to give the value that the file stores.
    fn stored_base(&self, section: Option<usize>) -> u64 {
        let section = section.filter(|_| !self.object.is_relocatable());
        section.map_or(0, |index| self.address(index))
    }

    fn encode_tables(&mut self, encoder: Encoder<LE>) {
        let object = self.object;
        for (index, table) in object.symbol_tables.iter().enumerate() {
            let size = self.symbols[index].len() * size_of::<elf::Sym64<LE>>();
            let mut data = Vec::with_capacity(size);
            for symbol in &self.symbols[index] {
                let section = symbol.st_shndx.0;
                let section = (1..elf::SHN_LORESERVE)
                    .contains(&section)
                    .then_some(section);
                let base = self.stored_base(section.map(usize::from));
                let symbol = Sym {
                    st_value: symbol.st_value.wrapping_add(base),
                    ..symbol.clone()
                };
                encoder.symbol(&mut data, &symbol);
            }
            self.replace(table.section, data);
        }
        for (index, table) in object.relocation_tables.iter().enumerate() {
            let base = self.stored_base(table.applies_to);
            let size = self.relocations[index].len() * size_of::<elf::Rela64<LE>>();
            let mut data = Vec::with_capacity(size);
            for entry in self.relocations[index].iter() {
                let entry = Rel {
                    r_offset: base + entry.offset,
                    r_sym: entry.symbol,
                    r_type: elf::RelocationType(entry.kind),
                    r_addend: entry.addend,
                };
                encoder.relocation(&mut data, true, &entry);
            }
            self.replace(table.section, data);
        }
    }

    fn write_headers(
        &self,
        encoder: Encoder<LE>,
        layout: &FileLayout,
        image: &mut Image,
    ) -> Result<()> {
        let mut bytes = Vec::new();
        let header = FileHeader {
            e_entry: self.entry,
            e_flags: elf::FileFlags(self.flags),
            ..self.object.header.clone()
        };
        let tables = FileHeaderLayout {
            e_phoff: layout.program_headers,
            segment_num: layout.segments.len() as u32,
            e_shoff: layout.section_headers,
            section_num: self.sections.len() as u32,
            shstrtab_index: self.object.layout.shstrtab_index,
        };
        encoder
            .file_header(&mut bytes, &header, &tables)
            .map_err(|error| refused!("cannot encode the ELF header: {error}"))?;
        image.put(0, &bytes);

        bytes.clear();
        for segment in &layout.segments {
            encoder.program_header(&mut bytes, segment);
        }
        if !bytes.is_empty() {
            image.put(layout.program_headers, &bytes);
        }

        bytes.clear();
        for (index, section) in self.sections.iter().enumerate() {
            let old = self.object.sections.get(index);
            let has_real_address =
                !self.object.is_relocatable() && old.is_none_or(|old| old.is_allocated());
            let header = SectionHeader {
                sh_addr: match has_real_address {
                    true => section.header.sh_addr,
                    false => old.map_or(0, |old| old.header.sh_addr),
                },
                sh_offset: layout.offsets[index],
                ..section.header.clone()
            };
            encoder.section_header(&mut bytes, &header);
        }
        image.put(layout.section_headers, &bytes);
        Ok(())
    }
}
