//! What the standard library's ranges lack.

use std::ops::Range;

/// Whether two ranges share a value. An empty one shares none.
pub fn overlap<T: Ord + Copy>(a: &Range<T>, b: &Range<T>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

/// The parts of `whole` outside all of `taken`, in ascending order.
pub fn gaps<T: Ord + Copy>(
    whole: Range<T>,
    taken: impl IntoIterator<Item = Range<T>>,
) -> Vec<Range<T>> {
    let mut taken: Vec<_> = taken
        .into_iter()
        .filter(|range| !range.is_empty())
        .collect();
    taken.sort_unstable_by_key(|range| range.start);
    taken.push(whole.end..whole.end);
    let mut next = whole.start;
    let gaps = taken.into_iter().map(|range| {
        let gap = next..range.start.min(whole.end);
        next = next.max(range.end);
        gap
    });
    gaps.filter(|gap| !gap.is_empty()).collect()
}
