//! Reading and splicing bytes whose sizes come from a file, without overflow or abort.

use std::ops::Range;

use crate::error::Result;

/// The page size of x86-64, and the alignment of HIP's bundles and their entries.
pub(super) const PAGE: usize = 4096;

/// The little-endian integer of `width` bytes at `at`.
pub(super) fn integer(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    let mut word = [0; 8];
    word[..width].copy_from_slice(bytes.get(at..)?.get(..width)?);
    usize::try_from(u64::from_le_bytes(word)).ok()
}

/// Stores the low `width` bytes of `value` at `at`, little-endian.
pub(super) fn put(bytes: &mut [u8], at: usize, width: usize, value: usize) {
    bytes[at..at + width].copy_from_slice(&(value as u64).to_le_bytes()[..width]);
}

/// The `size` bytes from `start`, as a range, if `bytes` has them all.
pub(super) fn span(bytes: &[u8], start: usize, size: usize) -> Option<Range<usize>> {
    let end = start.checked_add(size)?;
    (end <= bytes.len()).then_some(start..end)
}

/// Whether any two of the ranges share a byte.
pub(super) fn any_overlap(ranges: impl IntoIterator<Item = Range<usize>>) -> bool {
    let mut ranges: Vec<_> = ranges.into_iter().filter(|r| !r.is_empty()).collect();
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.windows(2).any(|pair| pair[0].end > pair[1].start)
}

/// Empties `buffer` and makes room for `size` bytes. Pages cost nothing until they are written.
pub(super) fn make_room(buffer: &mut Vec<u8>, size: usize) -> Result<()> {
    buffer.clear();
    (buffer.try_reserve_exact(size)).map_err(|_| crate::guest::out_of_memory(size))
}

/// New starts for parts that lay at `old` (ascending) and now have the given sizes.
///
/// A part stays where it was unless the one before it needs the room. No format records its
/// alignment, so the largest that all the old starts share is kept.
pub(super) fn place(parts: &[(usize, usize)]) -> Vec<usize> {
    let all_starts = parts.iter().fold(PAGE, |bits, part| bits | part.0);
    let alignment = 1 << all_starts.trailing_zeros();
    let mut end = 0usize;
    let starts = parts.iter().map(|&(old, size)| {
        let start = old.max(end.next_multiple_of(alignment));
        end = start + size;
        start
    });
    starts.collect()
}

/// Replacements for ranges of a file, given in ascending order.
#[derive(Default)]
pub(super) struct Splices<'a>(Vec<Splice<'a>>);

struct Splice<'a> {
    old: Range<usize>,
    /// The start of the replacement; zeros make up the rest.
    bytes: &'a [u8],
    /// Where the replacement ends in the result.
    new_end: usize,
}

impl<'a> Splices<'a> {
    /// Replaces `old` by `size` bytes: `bytes`, then zeros. Returns where they start in the result.
    pub(super) fn push(&mut self, old: Range<usize>, bytes: &'a [u8], size: usize) -> usize {
        let start = self.new_offset(old.start);
        self.0.push(Splice {
            old,
            bytes,
            new_end: start + size,
        });
        start
    }

    /// Where the byte at `offset` goes. It must not lie within a range whose size changes.
    pub(super) fn new_offset(&self, offset: usize) -> usize {
        let passed = self.0.partition_point(|splice| splice.old.end <= offset);
        let last = self.0[..passed].last();
        last.map_or(offset, |last| last.new_end + (offset - last.old.end))
    }

    /// Writes `input`, with the replacements made, to `output`.
    pub(super) fn apply(&self, input: &[u8], output: &mut Vec<u8>) -> Result<()> {
        make_room(output, self.new_offset(input.len()))?;
        let mut copied = 0;
        for splice in &self.0 {
            output.extend_from_slice(&input[copied..splice.old.start]);
            output.extend_from_slice(splice.bytes);
            output.resize(splice.new_end, 0);
            copied = splice.old.end;
        }
        output.extend_from_slice(&input[copied..]);
        Ok(())
    }
}
