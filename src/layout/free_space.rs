//! The free words in the old range of the code, from which thunks take what they need.

use std::collections::BTreeMap;
use std::ops::Range;

use super::New;

/// The end of each free range, by its start. Those that can hold a far jump are kept apart, so that
/// a search for one never passes over the many that cannot.
pub struct FreeSpace {
    large: BTreeMap<New, New>,
    small: BTreeMap<New, New>,
    large_size: u64,
}

impl FreeSpace {
    pub fn new(large_size: u64, free: Vec<Range<New>>) -> Self {
        let free = free.into_iter().filter(|range| !range.is_empty());
        let (large, small): (Vec<_>, Vec<_>) = free
            .map(|range| (range.start, range.end))
            .partition(|&(start, end)| end - start >= large_size);
        Self {
            large: large.into_iter().collect(),
            small: small.into_iter().collect(),
            large_size,
        }
    }

    pub fn add(&mut self, range: Range<New>) {
        match range.end - range.start {
            0 => None,
            size if size >= self.large_size => self.large.insert(range.start, range.end),
            _ => self.small.insert(range.start, range.end),
        };
    }

    fn take(&mut self, free: Range<New>, part: Range<New>) -> New {
        self.large
            .remove(&free.start)
            .or_else(|| self.small.remove(&free.start));
        self.add(free.start..part.start);
        self.add(part.end..free.end);
        part.start
    }

    /// Takes the first place for a far jump that starts in a window.
    pub fn take_large(&mut self, window: Range<New>) -> Option<New> {
        let size = self.large_size;
        let earlier = self.large.range(..window.start).next_back();
        let earlier = earlier.filter(|&(_, &end)| window.start + size <= end);
        let (&start, &end) = earlier.or_else(|| self.large.range(window.clone()).next())?;
        let first = start.max(window.start);
        Some(self.take(start..end, first..first + size))
    }

    /// Takes the last free word in a window.
    pub fn take_last_word(&mut self, window: Range<New>) -> Option<New> {
        let lasts = [&self.large, &self.small].map(|free| free.range(..window.end).next_back());
        let (&start, &end) = lasts.into_iter().flatten().max()?;
        let word = end.min(window.end) - 4;
        (word >= window.start).then(|| self.take(start..end, word..word + 4))
    }
}
