//! The one address map: where each old code address went.
//!
//! A section is a sorted list of spans that were replaced or inserted; all between them is copied.
//! One old address can have several spans in front of it, always in this order:
//!
//! ```text
//! end(x)     start(x)     landing(x)
//! | padding  | prologue   | island | the instruction at x, or its replacement
//! ```

use std::ops::Range;

use rayon::prelude::*;

use super::{New, Old};

/// Old bytes per entry of the index that makes a look-up take constant time.
const INDEX_STEP: u64 = 256;
const STEPS_PER_TASK: usize = 1 << 14;

/// Why a span differs from the input.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SpanKind {
    /// Fill in front of an aligned address.
    Padding,
    /// An entry prologue.
    Prologue,
    /// Branches that carry far branches on, behind one that skips them.
    Island,
    /// An instruction that holds a distance, corrected.
    Correction,
    /// Data that stays at its old address. A word that faults takes its place.
    Data,
    /// The replacement of a prologue's prefetch that would fault.
    Repair,
    /// What rules made of one instruction. The bits say which rules.
    Rules(u32),
}

/// Old bytes, and the new bytes that stand for them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    pub old: Old,
    pub new: New,
    pub old_size: u32,
    pub new_size: u32,
    pub kind: SpanKind,
}

impl Span {
    pub fn old_end(&self) -> Old {
        self.old + u64::from(self.old_size)
    }

    pub fn new_end(&self) -> New {
        self.new + u64::from(self.new_size)
    }

    /// The lowest old address that it lies wholly before.
    fn passed_at(&self) -> Old {
        self.old + u64::from(self.old_size.max(1))
    }

    fn is_before(&self, old: Old) -> bool {
        self.passed_at() <= old
    }
}

/// The map of one code section.
#[derive(Debug, Clone)]
pub struct SectionMap {
    /// The section's index.
    pub section: usize,
    pub old: Range<Old>,
    /// It may end with padding that stands for nothing old.
    pub new: Range<New>,
    pub spans: Vec<Span>,
    /// For every [`INDEX_STEP`] old bytes, how many spans lie before them.
    index: Vec<u32>,
}

impl SectionMap {
    pub fn new(section: usize, old: Range<Old>, new: Range<New>, spans: Vec<Span>) -> Self {
        let mut index = vec![0; ((old.end - old.start) / INDEX_STEP + 1) as usize];
        let tasks = index.par_chunks_mut(STEPS_PER_TASK).enumerate();
        tasks.for_each(|(task, index)| {
            let start = old.start + (task * STEPS_PER_TASK) as u64 * INDEX_STEP;
            // Each span counts from the first step that it lies before.
            let first = spans.partition_point(|span| span.is_before(start));
            for span in &spans[first..] {
                let passed = span.passed_at() - start;
                match index.get_mut(passed.div_ceil(INDEX_STEP) as usize) {
                    Some(count) => *count += 1,
                    None => break,
                }
            }
            let mut before = first as u32;
            for count in index {
                before += *count;
                *count = before;
            }
        });
        Self {
            section,
            index,
            old,
            new,
            spans,
        }
    }

    /// How many spans lie wholly before an address in this section or at its end.
    #[inline]
    pub fn spans_before(&self, old: Old) -> usize {
        let before = self.index[((old - self.old.start) / INDEX_STEP) as usize] as usize;
        before + count_before(&self.spans[before..], old)
    }

    /// Where the code that ended at `old` ends.
    pub fn end(&self, old: Old) -> New {
        self.skipping(old, SpanKind::Padding)
    }

    /// Where the code for `old` starts, with all that was put in front of it.
    pub fn start(&self, old: Old) -> New {
        self.skipping(old, SpanKind::Prologue)
    }

    /// Where a jump to `old` lands: behind a prologue, which must not run twice.
    pub fn landing(&self, old: Old) -> New {
        self.skipping(old, SpanKind::Island)
    }

    /// Maps an address inside the section with `inside`. One outside keeps its distance from the
    /// nearer end.
    pub fn beyond(&self, old: Old, inside: impl Fn(Old) -> New) -> New {
        match old {
            _ if old >= self.old.end => self.end(self.old.end) + (old - self.old.end),
            _ if old < self.old.start => self.new.start - (self.old.start - old),
            _ => inside(old),
        }
    }

    /// The new address of `old`. Of what was inserted there, it skips the kinds that come before
    /// `first_kept`.
    #[inline]
    fn skipping(&self, old: Old, first_kept: SpanKind) -> New {
        let before = self.spans_before(old);
        let mut new = match before.checked_sub(1).map(|last| &self.spans[last]) {
            Some(last) => last.new_end() + (old - last.old_end()),
            None => self.new.start + (old - self.old.start),
        };
        for span in self.spans[before..].iter().take_while(|s| s.old <= old) {
            if span.old < old {
                return span.new + (old - span.old).min(span.new_size.into());
            }
            if span.old_size > 0 || span.kind >= first_kept {
                break;
            }
            new = span.new_end();
        }
        new
    }
}

fn count_before(spans: &[Span], old: Old) -> usize {
    spans.iter().take_while(|span| span.is_before(old)).count()
}

/// The map of all code. An address outside code maps to itself.
#[derive(Debug, Clone, Default)]
pub struct AddressMap {
    /// By old address.
    pub sections: Vec<SectionMap>,
}

impl AddressMap {
    /// The map of the section that held `old`.
    pub fn holding(&self, old: Old) -> Option<&SectionMap> {
        let position = self.sections.partition_point(|map| map.old.end <= old);
        self.sections
            .get(position)
            .filter(|map| map.old.start <= old)
    }

    /// Where the code for `old` starts, with all that was put in front of it: for symbols, line
    /// rows and the low end of a range. The end of a section maps to the end of its code.
    pub fn start(&self, old: Old) -> New {
        self.holding(old)
            .map_or_else(|| self.end(old), |map| map.start(old))
    }

    /// Where a jump to `old` lands.
    pub fn landing(&self, old: Old) -> New {
        self.holding(old)
            .map_or_else(|| self.end(old), |map| map.landing(old))
    }

    /// Where the code that ended at `old` ends: for the high end of a range, and return addresses.
    /// It can be below `start(old)`, so an empty range takes `start` for both ends.
    pub fn end(&self, old: Old) -> New {
        self.holding(old - 1)
            .map_or(old.unmoved(), |map| map.end(old))
    }

    /// Whether an address lies in data that was among the code, and stays.
    pub fn is_data(&self, old: Old) -> bool {
        self.holding(old).is_some_and(|map| {
            let mut spans = map.spans[map.spans_before(old)..]
                .iter()
                .take_while(|s| s.old <= old);
            spans.any(|span| span.kind == SpanKind::Data)
        })
    }

    /// The new address of the code or data that an old one names.
    pub fn pointee(&self, old: Old) -> New {
        match self.is_data(old) {
            true => old.unmoved(),
            false => self.start(old),
        }
    }

    /// Whether any code changed its address.
    pub fn moves_code(&self) -> bool {
        self.sections.iter().any(|map| {
            map.old.start.unmoved() != map.new.start
                || map.spans.iter().any(|s| s.old_size != s.new_size)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_agrees_with_a_search_across_tasks() {
        let mut random = fastrand::Rng::with_seed(6);
        let task = STEPS_PER_TASK as u64 * INDEX_STEP;
        let old = Old(0x104)..Old(0x104 + 2 * task + 40);
        // Spans crowd around the places where one task ends and the next begins.
        for _ in 0..20 {
            let (mut spans, mut probes) = (Vec::new(), vec![old.start, old.end]);
            for cut in [old.start + task, old.start + 2 * task] {
                let mut at = cut - 600;
                while at < old.end.min(cut + 600) - 16 {
                    let old_size = 4 * random.u32(..4);
                    spans.push(Span {
                        old: at,
                        new: at.unmoved(),
                        old_size,
                        new_size: old_size,
                        kind: SpanKind::Padding,
                    });
                    at = at + u64::from(old_size) + 4 * random.u64(..3);
                }
                probes.extend(Old::plain(&(cut - 700..old.end.min(cut + 700))).map(Old));
            }
            let map = SectionMap::new(1, old.clone(), New::range(&Old::plain(&old)), spans);
            for at in probes {
                let expected = map
                    .spans
                    .partition_point(|span| span.old < at && span.old_end() <= at);
                assert_eq!(map.spans_before(at), expected);
            }
        }
    }

    #[test]
    fn each_question_skips_its_own_insertions() {
        let span = |old, old_size, new, new_size, kind| Span {
            old: Old(old),
            new: New(new),
            old_size,
            new_size,
            kind,
        };
        let spans = vec![
            span(0x108, 8, 0x1008, 20, SpanKind::Rules(1)),
            span(0x200, 0, 0x110c, 0xf4, SpanKind::Padding),
            span(0x200, 0, 0x1200, 16, SpanKind::Prologue),
            span(0x200, 8, 0x1210, 16, SpanKind::Rules(1)),
        ];
        let map = AddressMap {
            sections: vec![SectionMap::new(
                1,
                Old(0x100)..Old(0x20c),
                New(0x1000)..New(0x1300),
                spans,
            )],
        };
        let answers = |old| {
            [AddressMap::end, AddressMap::start, AddressMap::landing]
                .map(|ask| ask(&map, Old(old)).0)
        };
        assert_eq!(answers(0x108), [0x1008; 3]);
        assert_eq!(answers(0x110), [0x101c; 3]);
        assert_eq!(answers(0x200), [0x110c, 0x1200, 0x1210]);
        assert_eq!(answers(0x20c), [0x1224; 3]);
        assert_eq!(answers(0x300), [0x300; 3]);
    }
}
