//! A static library, in GNU or BSD form.
//!
//! Members are replaced where they lie, so names, times, modes and order stay. Only the size fields
//! and the offsets in the symbol index change.

use std::ops::Range;

use object::archive::{Header, MAGIC};
use object::read::archive::{ArchiveFile, ArchiveKind};

use super::bytes::span;
use super::scope::{Part, Scope};
use super::{confirm, embedded, rewrite_member, unreadable};
use crate::error::{Result, invalid, refused};
use crate::splice::Splices;

const HEADER_SIZE: usize = size_of::<Header>();
const SIZE_FIELD: Range<usize> = 48..58;

pub(super) struct Archive<'a> {
    file: ArchiveFile<'a>,
    pub(super) members: Vec<ArchiveMember<'a>>,
}

pub(super) struct ArchiveMember<'a> {
    pub(super) name: &'a [u8],
    /// Where its header starts. A BSD archive keeps a long name between header and data.
    header: usize,
    pub(super) data: Range<usize>,
}

pub(super) fn rewrite(input: &[u8], scope: &mut Scope) -> Result<Option<Vec<u8>>> {
    let Some(archive) = Archive::open(input, scope)? else {
        return Ok(None);
    };
    let Some(results) = scope.each(
        &archive.members,
        |member| Part::new(member.name, member.data.len()),
        |member, scope, _| rewrite_member(&input[member.data.clone()], scope),
    ) else {
        return Ok(None);
    };
    archive.with_members(input, &results, scope).map(Some)
}

fn damaged(why: impl std::fmt::Display) -> crate::Error {
    invalid!("the archive is damaged: {why}")
}

impl<'a> Archive<'a> {
    /// `None` for a damaged archive, which has then been searched as plain bytes.
    pub(super) fn open(input: &'a [u8], scope: &mut Scope) -> Result<Option<Self>> {
        match Self::parse(input, &|| scope.admit_parts(1)) {
            Ok(archive) => Ok(Some(archive)),
            Err(damage) => {
                scope.tolerate(damage)?;
                embedded::search(input, 0, "a damaged archive", scope).map(|()| None)
            }
        }
    }

    /// The archive `input`, with each member replaced that has new bytes in `results`.
    pub(super) fn with_members(
        &self,
        input: &[u8],
        results: &[Option<Vec<u8>>],
        scope: &Scope,
    ) -> Result<Vec<u8>> {
        let symbols = self.symbols(&|| scope.admit(size_of::<(&[u8], usize)>() * 4))?;

        let changed = || {
            self.members
                .iter()
                .zip(results)
                .filter_map(|(m, r)| Some((m, r.as_ref()?)))
        };
        let mut splices = Splices::default();
        for (member, new) in changed() {
            // Members start at even offsets, and a newline fills the gap.
            let end = member.data.end.next_multiple_of(2).min(input.len());
            splices.push(member.data.start..end, new, new.len());
            let filler = &b"\n"[..(member.data.start + new.len()) % 2];
            splices.push(end..end, filler, filler.len());
        }
        let mut output = splices.apply(input)?;
        for (member, new) in changed() {
            let size = member.data.start - member.header - HEADER_SIZE + new.len();
            let field = format!("{size:<10}");
            if field.len() > SIZE_FIELD.len() {
                return Err(refused!("a member outgrows the archive format"));
            }
            output[splices.new_offset(member.header)..][SIZE_FIELD]
                .copy_from_slice(field.as_bytes());
        }
        let headers = symbols.iter().map(|symbol| self.members[symbol.1].header);
        let offsets: Vec<_> = headers.map(|header| splices.new_offset(header)).collect();
        update_index(&mut output, self.file.kind(), &offsets)?;

        let new = Archive::parse(&output, &|| Ok(())).map_err(unreadable)?;
        let meant = self
            .members
            .iter()
            .zip(results)
            .map(|(old, new)| (old.name, new.as_deref().unwrap_or(&input[old.data.clone()])));
        confirm(
            meant.eq(new
                .members
                .iter()
                .map(|m| (m.name, &output[m.data.clone()]))),
            "the archive holds the members that were meant",
        )?;
        confirm(
            new.symbols(&|| Ok(())).map_err(unreadable)? == symbols,
            "each symbol of the archive's index leads to the same member",
        )?;
        Ok(output)
    }

    /// Calls `admit` before each member is kept.
    fn parse(bytes: &'a [u8], admit: &dyn Fn() -> Result<()>) -> Result<Self> {
        let file = ArchiveFile::parse(bytes).map_err(damaged)?;
        let members = file.members().map(|member| {
            admit()?;
            let member = member.map_err(damaged)?;
            let (start, size) = member.file_range();
            let header = member.header().map(object::bytes_of);
            let header = header.and_then(|header| bytes.element_offset(&header[0]));
            let (header, data) = header
                .zip(span(bytes, start as usize, size as usize))
                .ok_or_else(|| damaged("a member is truncated"))?;
            Ok(ArchiveMember {
                name: member.name(),
                header,
                data,
            })
        });
        let members = members.collect::<Result<_>>()?;
        Ok(Self { file, members })
    }

    /// The symbol index, as each name with the number of its member.
    fn symbols(&self, admit: &dyn Fn() -> Result<()>) -> Result<Vec<(&'a [u8], usize)>> {
        let symbols = self.file.symbols().map_err(damaged)?.into_iter().flatten();
        let numbered = symbols.map(|symbol| {
            admit()?;
            let symbol = symbol.map_err(damaged)?;
            let number = self
                .members
                .binary_search_by_key(&symbol.offset().0, |member| member.header as u64)
                .map_err(|_| damaged("its symbol index leads to no member"))?;
            Ok((symbol.name(), number))
        });
        numbered.collect()
    }
}

/// Writes each symbol's new member offset into the index, which is the first member.
fn update_index(archive: &mut [u8], kind: ArchiveKind, offsets: &[usize]) -> Result<()> {
    if offsets.is_empty() {
        return Ok(());
    }
    // GNU: a count, then big-endian offsets. BSD: a size, then little-endian (name, offset) pairs.
    let (width, is_bsd) = match kind {
        ArchiveKind::Gnu => (4, false),
        ArchiveKind::Gnu64 => (8, false),
        ArchiveKind::Bsd => (4, true),
        ArchiveKind::Bsd64 => (8, true),
        _ => {
            return Err(refused!(
                "the index of a {kind:?} archive cannot be rebuilt"
            ));
        }
    };
    let (header, index) = archive[MAGIC.len()..].split_at_mut(HEADER_SIZE);
    let digits = header[..16].strip_prefix(b"#1/").unwrap_or_default();
    let digits = digits.iter().take_while(|digit| digit.is_ascii_digit());
    let name_size = digits.fold(0, |size, digit| size * 10 + usize::from(digit - b'0'));
    let step = 1 + usize::from(is_bsd);
    let words = index[name_size..].chunks_exact_mut(width);
    for (field, &offset) in words.skip(step).step_by(step).zip(offsets) {
        if width == 4 && u32::try_from(offset).is_err() {
            return Err(refused!("the archive outgrows the 4 GiB of its index"));
        }
        field.copy_from_slice(&(offset as u64).to_le_bytes()[..width]);
        if !is_bsd {
            field.reverse();
        }
    }
    Ok(())
}
