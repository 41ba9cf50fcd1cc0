//! What the standard library's ranges lack.

use std::ops::Range;

/// Whether two ranges share a value. An empty one shares none.
pub fn overlap<T: Ord + Copy>(a: &Range<T>, b: &Range<T>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}
