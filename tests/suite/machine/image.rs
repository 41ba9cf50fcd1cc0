//! Loads a linked code object as ROCr does: bytes by segment, symbols and relocations by section.

use std::collections::HashMap;
use std::ops::Range;

use goblin::elf::Elf;
use goblin::elf::program_header::PT_LOAD;
use rmpv::Value;

const R_AMDGPU_ABS64: u32 = 3;
const R_AMDGPU_RELATIVE64: u32 = 13;
const NT_AMDGPU_METADATA: u32 = 32;

pub struct Image {
    bytes: Vec<u8>,
    code: Vec<Range<u64>>,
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
            let value = (Self::BASE + symbol).wrapping_add_signed(relocation.r_addend.unwrap());
            bytes[relocation.r_offset as usize..][..8].copy_from_slice(&value.to_le_bytes());
        }
        let code = segments().filter(|segment| segment.is_executable());
        let symbols = elf.dynsyms.iter();
        let notes = elf.iter_note_headers(file).into_iter().flatten();
        let note = notes.flatten().find(|n| n.n_type == NT_AMDGPU_METADATA);
        Self {
            bytes,
            code: code.map(|s| s.p_vaddr..s.p_vaddr + s.p_filesz).collect(),
            symbols: symbols
                .map(|symbol| (elf.dynstrtab[symbol.st_name].into(), symbol.st_value))
                .collect(),
            metadata: note.map_or(Value::Nil, |mut note| {
                rmpv::decode::read_value(&mut note.desc).unwrap()
            }),
        }
    }

    pub fn descriptor(&self, kernel: &str) -> Descriptor {
        let address = Self::BASE + self.symbols[&format!("{kernel}.kd")];
        let bytes = self.read(address, 64).unwrap().try_into().unwrap();
        Descriptor { address, bytes }
    }

    /// A number from the kernel's metadata entry.
    pub fn metadata(&self, kernel: &str, key: &str) -> u32 {
        let mut entries = self.metadata["amdhsa.kernels"].as_array().unwrap().iter();
        let entry = entries.find(|entry| entry[".name"].as_str() == Some(kernel));
        entry.unwrap()[key].as_u64().unwrap() as u32
    }

    /// `None` unless all of the bytes are in the loader's allocation.
    pub(super) fn read(&self, address: u64, size: usize) -> Option<&[u8]> {
        let offset = address.checked_sub(Self::BASE)? as usize;
        self.bytes.get(offset..)?.get(..size)
    }

    /// The rest of the executable segment that holds `address`, if one does.
    pub(super) fn code_at(&self, address: u64) -> &[u8] {
        let offset = address.wrapping_sub(Self::BASE);
        match self.code.iter().find(|code| code.contains(&offset)) {
            Some(code) if offset.is_multiple_of(4) => {
                &self.bytes[offset as usize..code.end as usize]
            }
            _ => &[],
        }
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

    /// How many of the dispatch, queue and argument pointers arrive in the first SGPRs.
    pub(super) fn pointers(&self) -> usize {
        let enabled = self.field(56, 1, 3).count_ones();
        enabled.min(self.field(52, 1, 6) / 2) as usize
    }
}
