//! Compressed debug sections: ELF's `SHF_COMPRESSED` with zlib or zstd, and GNU's older `.zdebug_*`.

use std::borrow::Cow;
use std::io::{self, Read, Write};

use flate2::bufread::ZlibDecoder;
use flate2::write::ZlibEncoder;
use object::elf;

use super::cursor::{Cursor, cannot_follow, damaged};
use crate::error::{Result, invalid, printable};

/// DWARF compresses to between a third and a twentieth.
const EXPANSION_PER_FILE_BYTE: u64 = 64;
const EXPANSION_FOR_ANY_FILE: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    None,
    Zlib,
    Zstd,
    Gnu,
}

/// A section as the file stores it.
pub struct Stored<'a> {
    name: &'a [u8],
    method: Method,
    header: &'a [u8],
    stream: &'a [u8],
    size: u64,
}

/// The bytes that the compressed sections of one object may still expand to.
pub struct Allowance(u64);

impl Allowance {
    pub fn for_file(file: &[u8]) -> Self {
        Self(EXPANSION_FOR_ANY_FILE + EXPANSION_PER_FILE_BYTE * file.len() as u64)
    }
}

impl<'a> Stored<'a> {
    pub fn parse(name: &'a [u8], flags: u64, data: &'a [u8]) -> Result<Self> {
        let mut input = Cursor::new(name, data);
        let (method, size) = if flags & elf::SHF_COMPRESSED.0 != 0 {
            let method = match input.fixed(4)?.value {
                1 => Method::Zlib,
                2 => Method::Zstd,
                other => {
                    let why = format_args!("compression method {other} is unknown");
                    return Err(cannot_follow(name, why));
                }
            };
            input.skip(4)?;
            let size = input.fixed(8)?.value;
            input.skip(8)?;
            (method, size)
        } else if name.starts_with(b".zdebug_") && data.starts_with(b"ZLIB") {
            input.skip(4)?;
            (Method::Gnu, input.fixed(8)?.value.swap_bytes())
        } else {
            (Method::None, data.len() as u64)
        };
        Ok(Self {
            name,
            method,
            header: &data[..input.position()],
            stream: input.rest(),
            size,
        })
    }

    /// The plain bytes. Memory grows with what the stream yields, not with what it declares.
    pub fn expand(&self, allowance: &mut Allowance) -> Result<Cow<'a, [u8]>> {
        let broken = |error: io::Error| damaged(self.name, self.header.len(), error);
        let stream: Box<dyn Read> = match self.method {
            Method::None => return Ok(self.stream.into()),
            Method::Zlib | Method::Gnu => Box::new(ZlibDecoder::new(self.stream)),
            Method::Zstd => Box::new(zstd::Decoder::with_buffer(self.stream).map_err(broken)?),
        };
        allowance.0 = allowance.0.checked_sub(self.size).ok_or_else(|| {
            invalid!(
                "{} declares {} bytes, past the limit of 64 MiB plus 64 times the code object \
                 for all compressed sections",
                printable(self.name),
                self.size
            )
        })?;
        let mut plain = Vec::new();
        let size = stream.take(self.size + 1).read_to_end(&mut plain);
        if size.map_err(broken)? as u64 != self.size {
            let why = "it does not expand to the size that it declares";
            return Err(damaged(self.name, 0, why));
        }
        Ok(plain.into())
    }

    /// New plain bytes, stored as the old ones were.
    pub fn pack(&self, plain: Vec<u8>) -> io::Result<Vec<u8>> {
        let size = plain.len() as u64;
        let mut output = self.header.to_vec();
        match self.method {
            Method::None => return Ok(plain),
            Method::Gnu => output[4..12].copy_from_slice(&size.to_be_bytes()),
            Method::Zlib | Method::Zstd => output[8..16].copy_from_slice(&size.to_le_bytes()),
        }
        if self.method == Method::Zstd {
            output.extend(zstd::bulk::compress(&plain, 0)?);
            return Ok(output);
        }
        let mut zlib = ZlibEncoder::new(output, flate2::Compression::default());
        zlib.write_all(&plain)?;
        zlib.finish()
    }
}
