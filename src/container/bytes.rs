//! Reading bytes whose sizes come from a file, without overflow.

use std::ops::Range;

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

/// The new start of each part, given its old start and its new size, in the order of the file.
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

pub(super) fn skip_zeros(bytes: &[u8]) -> &[u8] {
    let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
    &bytes[zeros..]
}
