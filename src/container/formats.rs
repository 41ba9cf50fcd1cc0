//! The table of formats: how each is recognised by its content, and what is done with it.

use object::{archive as ar, elf};

use super::gpu::Gpu;
use super::scope::Scope;
use super::{aks2, archive, bundle, code_object, compressed, deb, embedded, fatbin, host, kpack};
use super::{offload, out_of_reach, sqlite, stream, tar, zip};
use crate::codec::Codec;
use crate::error::{Result, refused};

/// Returns the new file, or `None` if it stays as it is.
type Open = fn(&[u8], &mut Scope) -> Result<Option<Vec<u8>>>;

pub(super) struct Format {
    /// Its name in a report.
    pub(super) label: &'static str,
    description: &'static str,
    test: Test,
    handling: Handling,
}

enum Test {
    Magic(&'static [u8]),
    At(usize, &'static [u8]),
    Compressed(Codec),
    By(fn(&[u8]) -> bool),
}

enum Handling {
    /// A container, which the module opens.
    Container(Open),
    /// No container, but the module knows where it can have device code.
    Read(Open),
    /// A container that is searched and not put together again, with the next step for the user.
    Sealed(Open, &'static str),
    /// A container that cannot be searched.
    Closed,
    /// Any other bytes.
    Opaque,
}

use Handling::{Closed, Container, Opaque, Read, Sealed};
use Test::{At, By, Compressed, Magic};

const fn row(
    label: &'static str,
    description: &'static str,
    test: Test,
    handling: Handling,
) -> Format {
    Format {
        label,
        description,
        test,
        handling,
    }
}

const CODE_OBJECT: &str = "code-object";
const INSTALL_FIRST: &str = "install it and rewrite the installed files, or rewrite before packing";
const AT_LOAD_TIME: &str = "rewrite its kernels at load time with hotswap-run, and exclude it";

/// The first that fits counts. A tar file starts with a name, which can look like any magic number.
#[rustfmt::skip]
static FORMATS: &[Format] = &[
    row("tar",            "a tar file",                 By(tar::is_header),                     Container(stream::rewrite)),
    row("other",          "an AppImage",                At(8, b"AI\x02"),                       Closed),
    row(CODE_OBJECT,      "a code object",              By(|b| Gpu::of_object(b).is_some()),    Read(code_object::rewrite)),
    row("host-elf",       "an ELF file",                By(host::is_host),                      Read(host::rewrite)),
    row("bundle",         "an offload bundle",          Magic(bundle::MAGIC),                   Container(fatbin::rewrite)),
    row("bundle",         "an offload bundle",          Magic(compressed::MAGIC),               Container(fatbin::rewrite)),
    row("offload-binary", "an LLVM offload binary",     Magic(offload::MAGIC),                  Container(offload::rewrite)),
    row("kpack",          "a kpack archive",            Magic(kpack::MAGIC),                    Container(kpack::rewrite)),
    row("aks2",           "an AKS2 archive",            Magic(aks2::MAGIC),                     Container(aks2::rewrite)),
    row("deb",            "a Debian package",           Magic(deb::MAGIC),                      Container(deb::rewrite)),
    row("archive",        "an archive",                 Magic(&ar::MAGIC),                      Container(archive::rewrite)),
    row("archive",        "a thin archive",             Magic(&ar::THIN_MAGIC),                 Read(out_of_reach::thin_archive)),
    row("wheel",          "a wheel",                    By(zip::is_wheel),                      Container(zip::rewrite)),
    row("conda",          "a conda package",            By(zip::is_conda),                      Sealed(zip::rewrite, INSTALL_FIRST)),
    row("zip",            "a zip file",                 By(zip::is_zip),                        Container(zip::rewrite)),
    row("compressed",     "gzip-compressed data",       Compressed(Codec::Gzip),                Container(stream::rewrite)),
    row("compressed",     "zstd-compressed data",       Compressed(Codec::Zstd),                Container(stream::rewrite)),
    row("compressed",     "xz-compressed data",         Compressed(Codec::Xz),                  Container(stream::rewrite)),
    row("compressed",     "bzip2-compressed data",      Compressed(Codec::Bzip2),               Container(stream::rewrite)),
    row("compressed",     "LZMA-compressed data",       Compressed(Codec::Lzma),                Container(stream::rewrite)),
    row("compressed",     "zlib-compressed data",       Compressed(Codec::Zlib),                Container(stream::rewrite)),
    row("sqlite",         "an SQLite database",         Magic(sqlite::MAGIC),                   Sealed(sqlite::search, AT_LOAD_TIME)),
    row("rpm",            "an RPM package",             Magic(b"\xed\xab\xee\xdb"),             Sealed(embedded::search_file, INSTALL_FIRST)),
    row("other",          "an SQLite write-ahead log",  By(sqlite::is_log),                     Read(sqlite::refuse_log)),
    row("other",          "a git-LFS pointer",          Magic(b"version https://git-lfs."),     Read(out_of_reach::lfs_pointer)),
    row("other",          "LLVM bitcode",               By(out_of_reach::is_bitcode),           Read(out_of_reach::host_bitcode)),
    row("other",          "a 7z archive",               Magic(b"7z\xbc\xaf\x27\x1c"),           Closed),
    row("other",          "a RAR archive",              Magic(b"Rar!\x1a\x07"),                 Closed),
    row("other",          "LZ4-compressed data",        Magic(b"\x04\x22\x4d\x18"),             Closed),
    row("other",          "LZ4-compressed data",        Magic(b"\x02\x21\x4c\x18"),             Closed),
    row("other",          "lzip-compressed data",       Magic(b"LZIP\x01"),                     Closed),
    row("other",          "LZO-compressed data",        Magic(b"\x89LZO\0"),                    Closed),
    row("other",          "LZW-compressed data",        Magic(b"\x1f\x9d\x90"),                 Closed),
    row("other",          "a SquashFS image",           By(out_of_reach::is_squashfs),          Closed),
    row("other",          "an Apptainer image",         At(32, b"SIF_MAGIC\0"),                 Closed),
    row("other",          "a QEMU disk image",          Magic(b"QFI\xfb"),                      Closed),
    row("other",          "a DirectX container (DXBC)", Magic(b"DXBC"),                         Opaque),
    row("other",          "a SPIR-V module",            Magic(b"\x03\x02\x23\x07"),             Opaque),
    row("other",          "a SPIR-V module",            Magic(b"\x07\x23\x02\x03"),             Opaque),
    row("other",          "a CUDA fatbin",              Magic(b"\x50\xed\x55\xba"),             Opaque),
    row("other",          "a CUDA fatbin",              Magic(b"\xb1\x43\x62\x46"),             Opaque),
    row("other",          "a Windows (PE) binary",      Magic(b"MZ\x90\0"),                     Opaque),
    row("other",          "a Windows (PE) binary",      Magic(b"MZx\0"),                        Opaque),
    row("other",          "a Mach-O binary",            Magic(b"\xcf\xfa\xed\xfe"),             Opaque),
    row("other",          "a WebAssembly module",       Magic(b"\0asm"),                        Opaque),
];

static UNKNOWN: Format = row("other", "a file of unknown format", Magic(b""), Opaque);

impl Format {
    pub(super) fn of(bytes: &[u8]) -> &'static Self {
        let codec = Codec::of(bytes);
        let fits = |format: &&Self| match format.test {
            Magic(magic) => bytes.starts_with(magic),
            At(at, magic) => bytes.get(at..).is_some_and(|rest| rest.starts_with(magic)),
            Compressed(wanted) => codec == wanted,
            By(test) => test(bytes),
        };
        FORMATS.iter().find(fits).unwrap_or(&UNKNOWN)
    }

    pub(super) fn is_code_object(&self) -> bool {
        self.label == CODE_OBJECT
    }

    pub(super) fn is_container(&self) -> bool {
        matches!(self.handling, Container(_) | Sealed(..))
    }

    /// Whether nothing is known of its structure, so that it can be searched piece by piece.
    pub(super) fn is_opaque(&self) -> bool {
        matches!(self.handling, Opaque)
    }

    pub(super) fn open(&self, input: &[u8], scope: &mut Scope) -> Result<Option<Vec<u8>>> {
        let what = self.description;
        match self.handling {
            Container(open) | Read(open) => open(input, scope),
            Sealed(open, advice) => {
                let place = format!("in {what}, which is not rewritten: {advice}");
                scope.sealed(&place, |scope| open(input, scope))
            }
            Closed => Err(refused!(
                "{what} cannot be searched for device code: unpack and rewrite it, or exclude {}",
                if scope.is_outermost() {
                    "it"
                } else {
                    "it once its archive is unpacked"
                }
            )),
            Opaque => embedded::search_file(input, scope),
        }
    }
}

/// What a file is, for messages.
pub(super) fn describe(bytes: &[u8]) -> String {
    const ASSEMBLY: [&str; 6] = [
        ".amdgcn_", ".amdhsa_", ".text", ".globl", ".section", "s_endpgm",
    ];
    let head = &bytes[..bytes.len().min(1 << 16)];
    let is_text = |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace();
    let is_assembly = |line: &str| {
        ASSEMBLY
            .iter()
            .any(|word| line.trim_start().starts_with(word))
    };
    let format = Format::of(bytes);
    String::from(if bytes.starts_with(&elf::ELFMAG) {
        return describe_elf(bytes);
    } else if !std::ptr::eq(format, &UNKNOWN) {
        format.description
    } else if bytes.is_empty() {
        "an empty file"
    } else if elf::ELFMAG.starts_with(bytes) || bundle::MAGIC.starts_with(bytes) {
        "a truncated file"
    } else if !head.iter().all(is_text) {
        format.description
    } else if String::from_utf8_lossy(head).lines().any(is_assembly) {
        "assembly text"
    } else {
        "text"
    })
}

/// The machine that an ELF file of any class and byte order is for.
pub(super) fn elf_machine(bytes: &[u8]) -> Option<elf::Machine> {
    let field = *bytes.strip_prefix(&elf::ELFMAG)?.get(14..)?.first_chunk()?;
    Some(elf::Machine(match elf::DataEncoding(bytes[5]) {
        elf::ELFDATA2MSB => u16::from_be_bytes(field),
        _ => u16::from_le_bytes(field),
    }))
}

fn describe_elf(bytes: &[u8]) -> String {
    if let Some(gpu) = Gpu::of_object(bytes) {
        return format!("a code object for {gpu}");
    }
    String::from(match elf_machine(bytes) {
        Some(elf::EM_AMDGPU) if elf::FileClass(bytes[4]) == elf::ELFCLASS32 => {
            "a 32-bit AMDGPU (R600) object"
        }
        None | Some(elf::EM_AMDGPU) => "a truncated ELF file",
        Some(elf::EM_BPF) => "a BPF object",
        Some(elf::EM_CUDA) => "a CUDA cubin",
        Some(elf::EM_X86_64) => "an x86-64 ELF file",
        Some(elf::EM_386) => "an i386 ELF file",
        Some(elf::EM_AARCH64) => "an AArch64 ELF file",
        Some(elf::EM_ARM) => "an Arm ELF file",
        Some(elf::EM_PPC64) => "a PowerPC64 ELF file",
        Some(elf::EM_RISCV) => "a RISC-V ELF file",
        Some(other) => return format!("an ELF file for machine {}", other.0),
    })
}
