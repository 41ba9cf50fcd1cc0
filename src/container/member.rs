//! A part that comes out of a decoder. It is taken into memory only if it may hold device code.

use std::io::{self, Read};

use super::allowance::Allowance;
use super::formats::{Format, describe};
use super::scope::Scope;
use super::{embedded, rewrite_member};
use crate::codec::{self, Codec};
use crate::error::{Error, Result, refused};

/// A part is read in pieces of this size, and its format is told by the first.
const PIECE: usize = 1 << 20;

/// A reader that stops at the first error or at the file's limit. It reports that as the end of the
/// data, and keeps the error for the caller to judge.
pub(super) struct Salvage<'a, R> {
    pub(super) inner: R,
    allowance: Option<&'a Allowance>,
    pub(super) progress: Option<&'a (dyn Fn(u64) + Sync)>,
    pub(super) position: u64,
    pub(super) fault: Option<io::Error>,
}

impl<'a, R: Read> Salvage<'a, R> {
    pub(super) fn new(inner: R, scope: &Scope<'a>) -> Self {
        Self {
            allowance: Some(scope.allowance()),
            ..Self::uncounted(inner)
        }
    }

    /// For bytes that have been counted against the file's limit already.
    pub(super) fn uncounted(inner: R) -> Self {
        Self {
            inner,
            allowance: None,
            progress: None,
            position: 0,
            fault: None,
        }
    }

    /// Reads to the end. Returns any damage that was met. Data that the decoder lacks a feature for
    /// is refused instead, since it may be sound.
    pub(super) fn finish(&mut self) -> Result<Option<io::Error>> {
        io::copy(self, &mut io::sink()).map_err(cannot_search)?;
        self.allowance.map_or(Ok(()), Allowance::check)?;
        match self.fault.take() {
            Some(fault) if codec::is_unsupported(&fault) => Err(cannot_search(fault)),
            fault => Ok(fault),
        }
    }
}

impl<R: Read> Read for Salvage<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.fault.is_some() {
            return Ok(0);
        }
        let count = self.inner.read(buffer).unwrap_or_else(|fault| {
            self.fault = Some(fault);
            0
        });
        self.position += count as u64;
        self.progress.inspect(|progress| progress(count as u64));
        if let Some(Err(limit)) = self.allowance.map(|allowance| allowance.read(count as u64)) {
            self.fault = Some(io::Error::other(limit));
        }
        Ok(count)
    }
}

pub(super) fn cannot_search(why: impl std::fmt::Display) -> Error {
    refused!("it cannot be searched for device code ({why}): pack it again, or exclude it")
}

/// Rewrites the part that `reader` yields. If it changes, `old` holds all that it was.
pub(super) fn rewrite(
    reader: &mut dyn Read,
    declared_size: Option<u64>,
    old: &mut Vec<u8>,
    scope: &mut Scope,
) -> Result<Option<Vec<u8>>> {
    old.clear();
    let has_more = read_piece(reader, old)? == PIECE;
    if Format::of(old).is_opaque() {
        return search_pieces(reader, old, scope).map(|()| None);
    }
    scope.admit(old.len())?;
    match declared_size {
        _ if !has_more => {}
        Some(size) => {
            let rest = (size as usize).saturating_sub(old.len());
            scope.admit(rest)?;
            // The spare byte lets the reader find the end without growing the buffer.
            old.try_reserve_exact(rest + 1).map_err(cannot_search)?;
            reader
                .take(rest as u64)
                .read_to_end(old)
                .map_err(cannot_search)?;
        }
        None => read_rest(reader, old, scope)?,
    }
    rewrite_member(old, scope)
}

/// Searches the stream at the start of `bytes`, and returns how many of them it took.
pub(super) fn search_compressed(codec: Codec, bytes: &[u8], scope: &mut Scope) -> Result<usize> {
    let mut rest = bytes;
    let mut plain = Salvage::new(codec.decoder(&mut rest), scope);
    rewrite(&mut plain, None, &mut Vec::new(), scope)?;
    let is_sound = plain.fault.is_none();
    drop(plain);
    let size = bytes.len() - rest.len();
    // If this was no stream, the bytes that the decoder took may hold a real one, and are searched.
    match is_sound {
        true => Ok(size),
        false => scope.admit(size).map(|()| 0),
    }
}

/// Searches `piece` and what follows it, as bytes of unknown structure.
pub(super) fn search_pieces(
    reader: &mut dyn Read,
    piece: &mut Vec<u8>,
    scope: &mut Scope,
) -> Result<()> {
    let mut offset = 0;
    let at = loop {
        if let Some(at) = embedded::first_sign(piece) {
            break at;
        }
        // A header can lie across the end of a piece.
        let done = piece.len().saturating_sub(embedded::HEADER_SIZE);
        piece.drain(..done);
        offset += done;
        if read_piece(reader, piece)? == 0 {
            return Ok(());
        }
    };
    let place = match offset {
        0 => describe(piece),
        _ => "other data".to_owned(),
    };
    read_rest(reader, piece, scope)?;
    embedded::search(&piece[at..], offset + at, &place, scope)
}

fn read_piece(reader: &mut dyn Read, buffer: &mut Vec<u8>) -> Result<usize> {
    reader
        .take(PIECE as u64)
        .read_to_end(buffer)
        .map_err(cannot_search)
}

fn read_rest(reader: &mut dyn Read, buffer: &mut Vec<u8>, scope: &Scope) -> Result<()> {
    while let count @ 1.. = read_piece(reader, buffer)? {
        scope.admit(count)?;
    }
    Ok(())
}
