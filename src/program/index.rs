//! An index that finds an address in a sorted list in about constant time.
//!
//! A binary search through 100,000 functions misses the cache at most of its 17 steps. The index
//! cuts the addresses into equal buckets, so that only the few items of one bucket are searched.

const ITEMS_PER_BUCKET: usize = 2;

/// It does not hold its list, so each look-up must be given the same list and the same key.
pub struct AddressIndex {
    /// The address of the first item.
    base: u64,
    /// A bucket covers 2 to the power of this many bytes.
    shift: u32,
    /// The position of the first item of each bucket, and then the length of the list.
    firsts: Vec<u32>,
}

impl AddressIndex {
    pub fn new<T>(list: &[T], key: impl Fn(&T) -> u64) -> Self {
        let [base, last] = [list.first(), list.last()].map(|item| item.map_or(0, &key));
        let width = (last - base) / (list.len() / ITEMS_PER_BUCKET + 1) as u64;
        let shift = width.checked_ilog2().map_or(0, |bits| (bits + 1).min(63));
        let mut firsts = vec![0; ((last - base) >> shift) as usize + 2];
        for (count, item) in (1..).zip(list) {
            firsts[((key(item) - base) >> shift) as usize + 1] = count;
        }
        // An empty bucket ends where the one before it does.
        let mut end = 0;
        for first in &mut firsts {
            end = end.max(*first);
            *first = end;
        }
        Self {
            base,
            shift,
            firsts,
        }
    }

    /// How many items lie below an address.
    #[inline]
    pub fn count_below<T>(&self, list: &[T], address: u64, key: impl Fn(&T) -> u64) -> usize {
        let bucket = address.saturating_sub(self.base) >> self.shift;
        let bucket = bucket.min(self.firsts.len() as u64 - 2) as usize;
        let (first, end) = (
            self.firsts[bucket] as usize,
            self.firsts[bucket + 1] as usize,
        );
        first + list[first..end].partition_point(|item| key(item) < address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_binary_search() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let spread = 1 << random.u32(..64);
            let count = random.usize(..40);
            let mut list: Vec<u64> = (0..count).map(|_| 7 + random.u64(..spread)).collect();
            list.extend(random.bool().then_some(u64::MAX));
            list.sort_unstable();
            let index = AddressIndex::new(&list, |&item| item);
            let near = list.iter().flat_map(|&a| [a - 1, a, a.wrapping_add(1)]);
            for address in near.chain([0, u64::MAX, random.u64(..spread)]) {
                assert_eq!(
                    index.count_below(&list, address, |&item| item),
                    list.partition_point(|&item| item < address)
                );
            }
        }
    }
}
