//! Loads a linked code object as ROCr does: bytes by segment, symbols and relocations by section.

use std::collections::HashMap;
use std::ops::Range;

use goblin::elf::Elf;
use goblin::elf::program_header::{PT_LOAD, ProgramHeader};
use rmpv::Value;

const R_AMDGPU_ABS64: u32 = 3;
const R_AMDGPU_RELATIVE64: u32 = 13;
const NT_AMDGPU_METADATA: u32 = 32;

pub struct Image {
    pub(super) base: u64,
    pub(super) bytes: Vec<u8>,
    pub(super) executable: Vec<Range<u64>>,
    pub(super) writable: Vec<Range<u64>>,
    symbols: HashMap<String, u64>,
    metadata: Value,
}

/// A kernel descriptor.
pub struct Descriptor {
    address: u64,
    pub bytes: [u8; 64],
}

impl Image {
    /// Where images are loaded. Those above 64 KiB straddle a multiple of 2^32, so that address
    /// arithmetic which loses a carry goes wrong.
    pub const BASE: u64 = 0x7F12_FFFF_0000;

    pub fn load(file: &[u8]) -> Self {
        Self::load_at(file, Self::BASE)
    }

    pub fn load_at(file: &[u8], base: u64) -> Self {
        let elf = Elf::parse(file).unwrap();
        let segments = || elf.program_headers.iter().filter(|s| s.p_type == PT_LOAD);
        let mut bytes = vec![0; segments().next_back().unwrap().vm_range().end];
        for segment in segments() {
            bytes[segment.vm_range()][..segment.p_filesz as usize]
                .copy_from_slice(&file[segment.file_range()]);
        }
        let relocations = elf.shdr_relocs.iter();
        let dynamic = relocations.filter(|(index, _)| elf.section_headers[*index].sh_info == 0);
        for relocation in dynamic.flat_map(|(_, section)| section.iter()) {
            let symbol = match relocation.r_type {
                R_AMDGPU_ABS64 => elf.dynsyms.get(relocation.r_sym).unwrap().st_value,
                R_AMDGPU_RELATIVE64 => 0,
                other => panic!("the interpreter does not know relocation type {other}"),
            };
            let value = (base + symbol).wrapping_add_signed(relocation.r_addend.unwrap());
            bytes[relocation.r_offset as usize..][..8].copy_from_slice(&value.to_le_bytes());
        }
        let ranges = |is_wanted: fn(&ProgramHeader) -> bool| {
            let wanted = segments().filter(|segment| is_wanted(segment));
            wanted
                .map(|s| base + s.p_vaddr..base + s.p_vaddr + s.p_memsz)
                .collect()
        };
        let symbols = elf.dynsyms.iter();
        let notes = elf.iter_note_headers(file).into_iter().flatten();
        let note = notes.flatten().find(|n| n.n_type == NT_AMDGPU_METADATA);
        Self {
            bytes,
            base,
            executable: ranges(ProgramHeader::is_executable),
            writable: ranges(ProgramHeader::is_write),
            symbols: symbols
                .map(|symbol| (elf.dynstrtab[symbol.st_name].into(), symbol.st_value))
                .collect(),
            metadata: note.map_or(Value::Nil, |mut note| {
                rmpv::decode::read_value(&mut note.desc).unwrap()
            }),
        }
    }

    pub fn has_kernel(&self, kernel: &str) -> bool {
        self.symbols.contains_key(&format!("{kernel}.kd"))
    }

    pub fn descriptor(&self, kernel: &str) -> Descriptor {
        let address = self.base + self.symbols[&format!("{kernel}.kd")];
        let bytes = *self.bytes[(address - self.base) as usize..]
            .first_chunk()
            .unwrap();
        Descriptor { address, bytes }
    }

    fn entry(&self, kernel: &str) -> &Value {
        let mut entries = self.metadata["amdhsa.kernels"].as_array().unwrap().iter();
        entries
            .find(|entry| entry[".name"].as_str() == Some(kernel))
            .unwrap()
    }

    /// A number from the kernel's metadata entry.
    pub fn metadata(&self, kernel: &str, key: &str) -> u32 {
        self.entry(kernel)[key].as_u64().unwrap() as u32
    }

    /// The kind and the place of each argument.
    pub(super) fn arguments(&self, kernel: &str) -> impl Iterator<Item = (&str, Range<usize>)> {
        self.entry(kernel)[".args"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|argument| {
                let [offset, size] =
                    [".offset", ".size"].map(|key| argument[key].as_u64().unwrap() as usize);
                (
                    argument[".value_kind"].as_str().unwrap(),
                    offset..offset + size,
                )
            })
    }
}

impl Descriptor {
    fn field(&self, offset: usize, low: u32, width: u32) -> u32 {
        let dword = u32::from_le_bytes(*self.bytes[offset..].first_chunk().unwrap());
        (dword >> low) & ((1 << width) - 1)
    }

    /// How many VGPRs a wave gets.
    pub fn vgprs(&self) -> u32 {
        16 * (self.field(48, 0, 6) + 1)
    }

    pub(super) fn entry(&self) -> u64 {
        let offset = u64::from_le_bytes(*self.bytes[16..].first_chunk().unwrap());
        self.address.wrapping_add(offset)
    }

    pub(super) fn prefetched_bytes(&self) -> usize {
        128 * self.field(44, 4, 8) as usize
    }

    /// MODE at entry: the rounding and denormal modes, and FP16_OVFL.
    pub(super) fn mode(&self) -> u32 {
        self.field(48, 12, 8) | self.field(48, 26, 1) << 23
    }

    pub(super) fn scratch_bytes(&self) -> u32 {
        self.field(4, 0, 24)
    }

    /// A bit of `kernel_code_properties`, the first of which enable user SGPRs.
    pub(super) fn has_property(&self, bit: u32) -> bool {
        self.field(56, bit, 1) == 1
    }

    pub(super) fn has_dynamic_stack(&self) -> bool {
        self.has_property(11)
    }

    /// The dwords of the arguments that arrive in SGPRs.
    pub(super) fn preloaded_dwords(&self) -> Range<usize> {
        let first = self.field(56, 23, 9) as usize;
        first..first + self.field(56, 16, 7) as usize
    }

    /// How many of the dispatch, queue and argument pointers arrive in the first SGPRs.
    pub(super) fn pointers(&self) -> usize {
        let enabled = self.field(56, 1, 3).count_ones();
        enabled.min(self.field(52, 1, 6) / 2) as usize
    }
}
