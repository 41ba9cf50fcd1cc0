//! A compressed offload bundle: a header, then one zlib or zstd stream of a whole plain bundle.
//!
//! | Version | Fields after `CCOB`, u16 version and u16 method |
//! | --- | --- |
//! | 1 | u32 plain size, u64 hash |
//! | 2 | u32 total size, u32 plain size, u64 hash |
//! | 3 | u64 total size, u64 plain size, u64 hash |
//!
//! The hash is the start of the plain bundle's MD5. The entries for different GPUs are much alike
//! but megabytes apart, so without long-distance matching a shipped bundle would triple in size.

use super::bundle::Bundle;
use super::bytes::{integer, put};
use super::md5_pair::md5_pair;
use super::scope::{Buffers, Scope};
use super::{confirm, unreadable};
use crate::codec::{Codec, ZSTD_MAGIC};
use crate::error::{Error, Result, invalid, refused};
use crate::splice::make_room;

pub(super) const MAGIC: &[u8] = b"CCOB";
const HASH_SIZE: usize = 8;

pub(super) struct Compressed<'a> {
    /// From the magic to the end of the stream.
    pub(super) bytes: &'a [u8],
    pub(super) plain_size: usize,
    /// zlib or zstd.
    codec: Codec,
    header_size: usize,
    /// The widths of the two size fields; version 1 has no total.
    total_width: usize,
    plain_width: usize,
}

fn damaged(why: impl std::fmt::Display) -> Error {
    invalid!("the compressed bundle is damaged: {why}")
}

impl<'a> Compressed<'a> {
    /// Reads the header at the start of `bytes`. Until [`Self::delimit`], it claims all of them.
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Self> {
        let field = |at, width| integer(bytes, at, width).ok_or_else(Self::truncated);
        let (total_width, plain_width) = match field(4, 2)? {
            1 => (0, 4),
            2 => (4, 4),
            3 => (8, 8),
            other => return Err(invalid!("compressed bundle version {other} is unknown")),
        };
        let codec = match field(6, 2)? {
            0 => Codec::Zlib,
            1 => Codec::Zstd,
            other => return Err(invalid!("bundle compression method {other} is unknown")),
        };
        let header_size = 8 + total_width + plain_width + HASH_SIZE;
        let total = match total_width {
            0 => bytes.len(),
            width => field(8, width)?,
        };
        let bytes = bytes.get(..total).filter(|_| total > header_size);
        let bytes = bytes.ok_or_else(Self::truncated)?;
        let starts_stream = match codec {
            Codec::Zlib => bytes[header_size] & 0xf == 8,
            _ => bytes[header_size..].starts_with(ZSTD_MAGIC),
        };
        if !starts_stream {
            return Err(damaged("no stream of its method follows the header"));
        }
        Ok(Self {
            bytes,
            plain_size: field(8 + total_width, plain_width)?,
            codec,
            header_size,
            total_width,
            plain_width,
        })
    }

    fn truncated() -> Error {
        invalid!("the compressed bundle is truncated")
    }

    /// Checks the declared size against the limit, and finds the end that version 1 does not give.
    pub(super) fn delimit(mut self, scope: &Scope) -> Result<Self> {
        scope.admit(self.plain_size)?;
        scope.admit_parts(1)?;
        if self.total_width == 0 {
            let stream_size = self
                .codec
                .packed_size(self.stream(), self.plain_size)
                .map_err(damaged)?;
            self.bytes = &self.bytes[..self.header_size + stream_size];
        }
        Ok(self)
    }

    fn stream(&self) -> &'a [u8] {
        &self.bytes[self.header_size..]
    }

    /// Writes the plain bundle to `plain`.
    fn expand(&self, plain: &mut Vec<u8>) -> Result<()> {
        make_room(plain, self.plain_size + 1)?;
        self.codec
            .expand(self.stream(), self.plain_size, plain)
            .map_err(damaged)
    }

    /// Rewrites the bundle inside, and compresses it again with the same version and method.
    pub(super) fn rewrite(
        &self,
        scope: &mut Scope,
        Buffers { old, new }: &mut Buffers,
    ) -> Result<Option<Vec<u8>>> {
        self.expand(old)?;
        if !Bundle::parse(old)?.admitted(scope)?.rewrite(scope, new)? {
            return Ok(None);
        }
        // LLVM's zstd frames have no checksum, and a fresh hash would hide damage for good.
        let [old_hash, new_hash] = md5_pair([old, new]);
        let hash_field = self.header_size - HASH_SIZE..self.header_size;
        if old_hash[..HASH_SIZE] != self.bytes[hash_field.clone()] {
            return Err(damaged("its content does not match its hash"));
        }
        let mut output = self.pack(new)?;
        output[hash_field].copy_from_slice(&new_hash[..HASH_SIZE]);
        let read_back = Compressed::parse(&output).map_err(unreadable)?;
        read_back.expand(old).map_err(unreadable)?;
        confirm(
            read_back.bytes.len() == output.len() && old == new,
            "the compressed bundle expands to the plain one",
        )?;
        Ok(Some(output))
    }

    fn pack(&self, plain: &[u8]) -> Result<Vec<u8>> {
        // The producer's level is not recorded: start at LLVM's default, and try harder only if
        // the result is clearly larger than what the producer made.
        let levels: &[u32] = match self.codec {
            Codec::Zlib => &[7, 9],
            _ => &[3, 9, 19],
        };
        let growth = plain.len().saturating_sub(self.plain_size);
        let goal = self.bytes.len() + self.bytes.len() / 10 + growth;
        let mut output = Vec::new();
        for &level in levels {
            output = self.bytes[..self.header_size].to_vec();
            self.codec
                .pack_at_level(level, plain, &mut output)
                .map_err(|error| refused!("cannot compress the bundle: {error}"))?;
            if output.len() <= goal {
                break;
            }
        }
        if self.plain_width == 4 && u32::try_from(plain.len().max(output.len())).is_err() {
            return Err(refused!(
                "the bundle outgrows the 4 GiB that its compressed format can describe"
            ));
        }
        output.shrink_to_fit();
        let total = output.len();
        put(&mut output, 8, self.total_width, total);
        put(
            &mut output,
            8 + self.total_width,
            self.plain_width,
            plain.len(),
        );
        Ok(output)
    }
}
