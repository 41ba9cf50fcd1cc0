//! Compressed debug sections: ELF's `SHF_COMPRESSED` with zlib or zstd, and GNU's older
//! `.zdebug_*`.

use std::borrow::Cow;
use std::io;

use object::elf::{self, CompressionHeader64};
use object::{LittleEndian as LE, U64, pod};

use super::cursor::{cannot_follow, damaged};
use crate::codec::Codec;
use crate::error::{Result, invalid, printable};

/// DWARF compresses to between a third and a twentieth.
const EXPANSION_PER_FILE_BYTE: u64 = 64;
const EXPANSION_FOR_ANY_FILE: u64 = 64 << 20;

/// GNU's header is this, and then the size as a big-endian number of 8 bytes.
const GNU_MAGIC: &[u8] = b"ZLIB";

enum CompressionHeader {
    None,
    Elf(CompressionHeader64<LE>),
    Gnu,
}

/// A section as the file stores it.
pub struct EncodedSection<'a> {
    name: &'a [u8],
    header: CompressionHeader,
    codec: Codec,
    stream: &'a [u8],
    /// The size that the header declares for the plain bytes.
    size: u64,
}

/// The bytes that the compressed sections of one object may still expand to.
pub struct ExpansionLimit(u64);

impl ExpansionLimit {
    pub fn for_file(file: &[u8]) -> Self {
        Self(EXPANSION_FOR_ANY_FILE + EXPANSION_PER_FILE_BYTE * file.len() as u64)
    }
}

impl<'a> EncodedSection<'a> {
    pub fn parse(name: &'a [u8], flags: u64, data: &'a [u8]) -> Result<Self> {
        let cut_short = || damaged(name, 0, "its compression header is cut short");
        let gnu = data.strip_prefix(GNU_MAGIC);
        let (header, codec, size, stream) = if flags & elf::SHF_COMPRESSED.0 != 0 {
            let (header, stream) =
                pod::from_bytes::<CompressionHeader64<LE>>(data).map_err(|()| cut_short())?;
            let codec = match header.ch_type.get(LE) {
                elf::ELFCOMPRESS_ZLIB => Codec::Zlib,
                elf::ELFCOMPRESS_ZSTD => Codec::Zstd,
                other => {
                    let why = format_args!("compression method {} is unknown", other.0);
                    return Err(cannot_follow(name, why));
                }
            };
            (
                CompressionHeader::Elf(*header),
                codec,
                header.ch_size.get(LE),
                stream,
            )
        } else if let Some(rest) = gnu.filter(|_| name.starts_with(b".zdebug_")) {
            let (size, stream) = rest.split_first_chunk().ok_or_else(cut_short)?;
            (
                CompressionHeader::Gnu,
                Codec::Zlib,
                u64::from_be_bytes(*size),
                stream,
            )
        } else {
            (
                CompressionHeader::None,
                Codec::Stored,
                data.len() as u64,
                data,
            )
        };
        Ok(Self {
            name,
            header,
            codec,
            stream,
            size,
        })
    }

    /// The plain bytes. Memory grows with what the stream yields, not with what it declares.
    pub fn expand(&self, allowance: &mut ExpansionLimit) -> Result<Cow<'a, [u8]>> {
        if self.codec == Codec::Stored {
            return Ok(self.stream.into());
        }
        allowance.0 = allowance.0.checked_sub(self.size).ok_or_else(|| {
            invalid!(
                "{} declares {} bytes, past the limit of 64 MiB plus 64 times the code object \
                 for all compressed sections",
                printable(self.name),
                self.size
            )
        })?;
        let mut plain = Vec::new();
        let expanded = self
            .codec
            .expand(self.stream, self.size as usize, &mut plain);
        expanded.map_err(|error| damaged(self.name, 0, error))?;
        Ok(plain.into())
    }

    /// New plain bytes, stored as the old ones were.
    pub fn pack(&self, plain: Vec<u8>) -> io::Result<Vec<u8>> {
        let size = plain.len() as u64;
        let mut output = match self.header {
            CompressionHeader::None => return Ok(plain),
            CompressionHeader::Gnu => [GNU_MAGIC, &size.to_be_bytes()].concat(),
            CompressionHeader::Elf(old) => {
                let ch_size = U64::new(LE, size);
                pod::bytes_of(&CompressionHeader64 { ch_size, ..old }).to_vec()
            }
        };
        self.codec
            .encode(self.stream, size, &mut output, |to| to.write_all(&plain))?;
        Ok(output)
    }
}
