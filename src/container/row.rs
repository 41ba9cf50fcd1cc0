//! A row: bundles or offload binaries that follow one another with zeros between them, as a linker
//! gathers them in one section.

use std::borrow::Cow;
use std::ops::Range;

use super::bytes::skip_zeros;
use super::confirm;
use crate::error::Result;
use crate::splice::Splices;

/// A row after the rewrite. Offsets count from its start.
pub(super) struct Row<'a> {
    pub(super) parts: Vec<PlacedPart<'a>>,
    /// The images in the parts whose addresses matter, in ascending order.
    pub(super) images: Vec<RowSpan>,
}

pub(super) struct PlacedPart<'a> {
    pub(super) span: RowSpan,
    bytes: Cow<'a, [u8]>,
}

/// Where something lay, and where it lies now.
#[derive(Clone)]
pub(super) struct RowSpan {
    pub(super) old: Range<usize>,
    pub(super) new: Range<usize>,
}

impl<'a> Row<'a> {
    /// Each part is its old offset, its old bytes and any new ones. `place` turns the old offsets
    /// and new sizes into new offsets, and `images` finds the images in a part's old and new bytes.
    pub(super) fn new(
        parts: impl Iterator<Item = ((usize, &'a [u8]), Option<Vec<u8>>)>,
        place: impl FnOnce(&[(usize, usize)]) -> Vec<usize>,
        images: impl Fn(&[u8], &[u8]) -> Vec<RowSpan>,
    ) -> Self {
        let bytes = |old, new: Option<_>| new.map_or(Cow::Borrowed(old), Cow::Owned);
        let parts: Vec<_> = parts
            .map(|((at, old), new)| (at, old, bytes(old, new)))
            .collect();
        let sizes: Vec<_> = parts.iter().map(|part| (part.0, part.2.len())).collect();
        let mut row = Self {
            parts: Vec::new(),
            images: Vec::new(),
        };
        for ((from, old, bytes), to) in parts.into_iter().zip(place(&sizes)) {
            let span = |RowSpan { old, new }| RowSpan {
                old: from + old.start..from + old.end,
                new: to + new.start..to + new.end,
            };
            row.images.extend(images(old, &bytes).into_iter().map(span));
            let span = span(RowSpan {
                old: 0..old.len(),
                new: 0..bytes.len(),
            });
            row.parts.push(PlacedPart { span, bytes });
        }
        row.images.sort_by_key(|image| image.old.start);
        row
    }

    pub(super) fn size(&self) -> usize {
        self.parts.last().map_or(0, |last| last.span.new.end)
    }

    /// The part that started at the old `offset`.
    pub(super) fn part_at(&self, offset: usize) -> Option<&RowSpan> {
        let index = self
            .parts
            .binary_search_by_key(&offset, |part| part.span.old.start);
        Some(&self.parts[index.ok()?].span)
    }

    /// The part or image that started at the old `offset`.
    pub(super) fn span_at(&self, offset: usize) -> Option<&RowSpan> {
        let index = self
            .images
            .binary_search_by_key(&offset, |image| image.old.start);
        index.map_or_else(|_| self.part_at(offset), |index| Some(&self.images[index]))
    }

    /// The new bytes of a file that was this row alone. Zeros at its end stay.
    pub(super) fn into_file(mut self, input: &[u8]) -> Result<Vec<u8>> {
        let old_end = self.parts.last().map_or(0, |last| last.span.old.end);
        if let [only] = &mut self.parts[..]
            && only.span.old == (0..input.len())
        {
            return Ok(std::mem::take(&mut only.bytes).into_owned());
        }
        let mut splices = Splices::default();
        self.splice(&mut splices, 0..old_end, self.size());
        let output = splices.apply(input)?;
        self.verify(&output[..self.size()])?;
        Ok(output)
    }

    /// Replaces `old` by the row, padded to `size`. Returns where the row starts in the result.
    pub(super) fn splice<'s>(
        &'s self,
        splices: &mut Splices<'s>,
        old: Range<usize>,
        size: usize,
    ) -> usize {
        let behind = old.end..old.end;
        let start = splices.push(old, &[], self.parts[0].span.new.start);
        let ends = self.parts[1..].iter().map(|next| next.span.new.start);
        for (part, end) in self.parts.iter().zip(ends.chain([size])) {
            splices.push(behind.clone(), &part.bytes, end - part.span.new.start);
        }
        start
    }

    /// Checks that `written` is these parts in their places, with nothing but zeros between them.
    pub(super) fn verify(&self, written: &[u8]) -> Result<()> {
        let mut end = 0;
        for PlacedPart { span, bytes } in &self.parts {
            confirm(
                written.get(span.new.clone()) == Some(bytes)
                    && skip_zeros(&written[end..span.new.start]).is_empty(),
                "each bundle lies where it was meant to",
            )?;
            end = span.new.end;
        }
        confirm(end == written.len(), "nothing follows the last bundle")
    }
}

/// The parts of a row with their offsets. `parse` reads one, and also returns its size.
///
/// The row is walked by sizes: a search for the next magic number could hit compressed data.
pub(super) fn split<'a, T>(
    row: &'a [u8],
    mut parse: impl FnMut(usize, &'a [u8]) -> Result<(usize, T)>,
) -> Result<Vec<(usize, T)>> {
    let mut parts = Vec::new();
    let mut rest = skip_zeros(row);
    while !rest.is_empty() {
        let at = row.len() - rest.len();
        let (size, part) = parse(at, rest)?;
        rest = skip_zeros(&rest[size..]);
        parts.push((at, part));
    }
    Ok(parts)
}
