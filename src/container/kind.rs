//! What a file is, by its content. Kinds that we do not take are told apart only to name them.

use std::fmt;

use object::elf;

use super::bytes::integer;
use super::gpu::Gpu;
use super::{bundle, compressed, out_of_reach, wheel};

pub(super) enum Kind {
    CodeObject(Gpu),
    /// One offload bundle or several in a row, plain or compressed.
    Bundle,
    /// An ELF file for a CPU, or for a machine that we do not know.
    Host {
        machine: elf::Machine,
    },
    Archive,
    ThinArchive,
    Wheel,
    /// A zip file that is no wheel.
    Zip,
    /// The wrapping of clang's new offload driver and of OpenMP.
    OffloadBinary,
    Kpack,
    Bitcode,
    Other(&'static str),
}

const FOREIGN: [(&[u8], &str); 13] = [
    (b"DXBC", "a DirectX container (DXBC)"),
    (b"\x03\x02\x23\x07", "a SPIR-V module"),
    (b"\x07\x23\x02\x03", "a SPIR-V module"),
    (b"\x50\xed\x55\xba", "a CUDA fatbin"),
    (b"\xb1\x43\x62\x46", "a CUDA fatbin"),
    (b"MZ\x90\0", "a Windows (PE) binary"),
    (b"MZx\0", "a Windows (PE) binary"),
    (b"\xcf\xfa\xed\xfe", "a Mach-O binary"),
    (b"\0asm", "a WebAssembly module"),
    (b"\x1f\x8b", "gzip-compressed data"),
    (b"\x28\xb5\x2f\xfd", "zstd-compressed data"),
    (b"\xfd7zXZ\0", "xz-compressed data"),
    (b"PK\x05\x06", "an empty zip file"),
];

impl Kind {
    pub(super) fn of(bytes: &[u8]) -> Self {
        let starts = |magic: &[u8]| bytes.starts_with(magic);
        match () {
            () if starts(&elf::ELFMAG) => Self::of_elf(bytes),
            () if starts(bundle::MAGIC) || starts(compressed::MAGIC) => Self::Bundle,
            () if starts(&object::archive::MAGIC) => Self::Archive,
            () if starts(&object::archive::THIN_MAGIC) => Self::ThinArchive,
            () if starts(b"PK\x03\x04") && wheel::is_wheel(bytes) => Self::Wheel,
            () if starts(b"PK\x03\x04") => Self::Zip,
            () if starts(out_of_reach::OFFLOAD_BINARY_MAGIC) => Self::OffloadBinary,
            () if starts(b"KPAK") => Self::Kpack,
            () if starts(b"BC\xc0\xde") || starts(b"\xde\xc0\x17\x0b") => Self::Bitcode,
            () => {
                let foreign = FOREIGN.iter().find(|foreign| starts(foreign.0));
                Self::Other(foreign.map_or_else(|| without_magic(bytes), |foreign| foreign.1))
            }
        }
    }

    fn of_elf(bytes: &[u8]) -> Self {
        const TRUNCATED: Kind = Kind::Other("a truncated ELF file");
        let Some(&[low, high]) = bytes.get(18..20) else {
            return TRUNCATED;
        };
        let machine = elf::Machine(match elf::DataEncoding(bytes[5]) {
            elf::ELFDATA2MSB => u16::from_be_bytes([low, high]),
            _ => u16::from_le_bytes([low, high]),
        });
        match machine {
            elf::EM_AMDGPU if elf::FileClass(bytes[4]) == elf::ELFCLASS32 => {
                Self::Other("a 32-bit AMDGPU (R600) object")
            }
            elf::EM_AMDGPU => integer(bytes, 48, 4).map_or(TRUNCATED, |flags| {
                Self::CodeObject(Gpu::from_elf_flags(flags as u32))
            }),
            elf::EM_BPF => Self::Other("a BPF object"),
            elf::EM_CUDA => Self::Other("a CUDA cubin"),
            _ => Self::Host { machine },
        }
    }

    /// Its name in a report.
    pub(super) fn label(&self) -> &'static str {
        match self {
            Self::CodeObject(_) => "code-object",
            Self::Bundle => "bundle",
            Self::Host { .. } => "host-elf",
            Self::Archive | Self::ThinArchive => "archive",
            Self::Wheel => "wheel",
            Self::OffloadBinary => "offload-binary",
            Self::Kpack => "kpack",
            Self::Zip | Self::Bitcode | Self::Other(_) => "other",
        }
    }
}

fn without_magic(bytes: &[u8]) -> &'static str {
    const ASSEMBLY: [&str; 6] = [
        ".amdgcn_", ".amdhsa_", ".text", ".globl", ".section", "s_endpgm",
    ];
    let head = &bytes[..bytes.len().min(1 << 16)];
    let is_text = |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace();
    let is_assembly =
        |line: &str| (ASSEMBLY.iter()).any(|word| line.trim_start().starts_with(word));
    if bytes.is_empty() {
        "an empty file"
    } else if elf::ELFMAG.starts_with(bytes) || bundle::MAGIC.starts_with(bytes) {
        "a truncated file"
    } else if !head.iter().all(is_text) {
        "a file of unknown format"
    } else if String::from_utf8_lossy(head).lines().any(is_assembly) {
        "assembly text"
    } else {
        "text"
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CodeObject(gpu) => return write!(f, "a code object for {gpu}"),
            Self::Host { machine } => match *machine {
                elf::EM_X86_64 => "an x86-64 ELF file",
                elf::EM_386 => "an i386 ELF file",
                elf::EM_AARCH64 => "an AArch64 ELF file",
                elf::EM_ARM => "an Arm ELF file",
                elf::EM_PPC64 => "a PowerPC64 ELF file",
                elf::EM_RISCV => "a RISC-V ELF file",
                other => return write!(f, "an ELF file for machine {}", other.0),
            },
            Self::Bundle => "an offload bundle",
            Self::Archive => "an archive",
            Self::ThinArchive => "a thin archive",
            Self::Wheel => "a wheel",
            Self::Zip => "a zip file that is no wheel",
            Self::OffloadBinary => "an LLVM offload binary",
            Self::Kpack => "a kpack archive",
            Self::Bitcode => "LLVM bitcode",
            Self::Other(what) => what,
        })
    }
}
