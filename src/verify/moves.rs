//! The claimed spans, checked to tile both texts, and the correspondence of addresses they give.

use std::ops::Range;

use super::{Check, ensure};
use crate::elf::Object;
use crate::error::printable;
use crate::layout::{AddressMap, Span, SpanKind};

/// A search through a million spans would miss the cache at most steps, so it first finds a block.
const BLOCK: usize = 16;

/// Which of the places that stand for one old address is meant.
#[derive(Clone, Copy)]
pub enum Side {
    /// Behind the code before it.
    End,
    /// In front of all that belongs to it.
    Start,
    /// Behind a prologue.
    Landing,
}

/// Some of a section's spans, and one pair of corresponding addresses in front of them.
#[derive(Clone)]
pub struct Stretch<'a> {
    pub section: usize,
    pub old: Range<u64>,
    pub spans: &'a [Span],
    /// The old address of the first span of each block, unless there are few.
    blocks: Vec<u64>,
    new_start: u64,
    /// From a span's claimed address to the output's; the two differ only if both are made up.
    shift: u64,
}

impl Stretch<'_> {
    /// Where a span starts in the output.
    #[inline]
    pub fn new_of(&self, span: &Span) -> u64 {
        span.new.wrapping_add(self.shift)
    }

    /// An address of the output as the spans have it.
    pub fn as_claimed(&self, new: u64) -> u64 {
        new.wrapping_sub(self.shift)
    }

    /// How many spans start before an address.
    #[inline]
    fn count_before(&self, old: u64) -> usize {
        let block = self.blocks.partition_point(|&first| first < old);
        let start = block.saturating_sub(1) * BLOCK;
        let end = if block < self.blocks.len() {
            block * BLOCK
        } else {
            self.spans.len()
        };
        let spans = &self.spans[start..end];
        // Counting asks for all of a block's cache lines at once.
        start
            + match spans.len() <= BLOCK {
                true => spans.iter().filter(|span| span.old < old).count(),
                false => spans.partition_point(|span| span.old < old),
            }
    }

    /// The new address for an old one in this stretch or at its end.
    #[inline]
    pub fn place(&self, old: u64, side: Side) -> u64 {
        self.place_behind(self.count_before(old), old, side)
    }

    /// [`place`](Self::place) for addresses that each lie near the one before.
    #[inline]
    pub fn cursor(&self) -> impl FnMut(u64, Side) -> u64 {
        let mut count = 0;
        move |old, side| {
            let is_before = |index: usize| self.spans.get(index).map(|span| span.old < old);
            count += usize::from(is_before(count) == Some(true));
            count += usize::from(is_before(count) == Some(true));
            if is_before(count) == Some(true) || is_before(count.wrapping_sub(1)) == Some(false) {
                count = self.count_before(old);
            }
            self.place_behind(count, old, side)
        }
    }

    /// The new address for an old one that `count` spans start before.
    #[inline(always)]
    fn place_behind(&self, count: usize, old: u64, side: Side) -> u64 {
        let (earlier, later) = self.spans.split_at(count);
        let reached = match earlier.last() {
            Some(span) if old < span.old_end() => {
                return self.new_of(span) + (old - span.old).min(span.new_size.into());
            }
            Some(span) => self.new_of(span) + u64::from(span.new_size) + (old - span.old_end()),
            None => self.new_start + (old - self.old.start),
        };
        let is_passed = |span: &&Span| {
            (span.old, span.old_size) == (old, 0)
                && matches!(
                    (span.kind, side),
                    (SpanKind::Padding, Side::Start | Side::Landing)
                        | (SpanKind::Prologue, Side::Landing)
                )
        };
        let passed = later.iter().take_while(is_passed);
        reached + passed.map(|span| u64::from(span.new_size)).sum::<u64>()
    }

    /// The part for a smaller range, in which look-ups are quicker.
    pub fn narrow(&self, range: Range<u64>) -> Self {
        let (first, last) = (self.count_before(range.start), self.count_before(range.end));
        // The span in front is kept, since the range may start inside it.
        Self {
            spans: &self.spans[first.saturating_sub(1)..last],
            new_start: self.place(range.start, Side::End),
            old: range,
            blocks: Vec::new(),
            ..*self
        }
    }
}

pub struct Moves<'a> {
    old: &'a Object<'a>,
    new: &'a Object<'a>,
    /// One for each old code section, by address.
    pub sections: Vec<Stretch<'a>>,
    pub moves_code: bool,
}

impl<'a> Moves<'a> {
    pub fn new(old: &'a Object, new: &'a Object, map: &'a AddressMap) -> Check<Self> {
        let count = old.code_sections().count();
        ensure!(map.sections.len() == count, "the spans leave out a section");
        let mut moves_code = false;
        let mut sections = Vec::new();
        for ((index, before), claimed) in old.code_sections().zip(&map.sections) {
            let (name, after) = (printable(before.name), &new.sections[index]);
            ensure!(
                after.is_code() && (old.is_relocatable() || claimed.new.start == after.address),
                "{name} is not where the spans say"
            );
            let (mut old_end, mut new_end) = (before.address, claimed.new.start);
            let mut blocks = Vec::with_capacity(claimed.spans.len().div_ceil(BLOCK));
            for (position, span) in claimed.spans.iter().enumerate() {
                blocks.extend(position.is_multiple_of(BLOCK).then_some(span.old));
                let copied = span.old.checked_sub(old_end);
                ensure!(
                    copied.is_some()
                        && copied == span.new.checked_sub(new_end)
                        && span.old <= before.addresses().end
                        && (span.old | u64::from(span.old_size | span.new_size)) % 4 == 0,
                    "the spans do not tile {name} at {:#x}",
                    old.shown(span.old)
                );
                moves_code |= span.old_size != span.new_size;
                (old_end, new_end) = (span.old_end(), span.new_end());
            }
            let rest = before.addresses().end.checked_sub(old_end);
            ensure!(
                rest.is_some_and(|rest| new_end + rest - claimed.new.start <= after.header.sh_size),
                "the spans do not fit in {name}"
            );
            moves_code |= !old.is_relocatable() && before.address != after.address;
            sections.push(Stretch {
                section: index,
                old: before.addresses(),
                spans: &claimed.spans,
                blocks,
                new_start: after.address,
                shift: after.address.wrapping_sub(claimed.new.start),
            });
        }
        Ok(Self {
            old,
            new,
            sections,
            moves_code,
        })
    }

    /// The stretch of the code section that held an old address.
    pub fn holding(&self, old: u64) -> Option<&Stretch<'a>> {
        let position = (self.sections).partition_point(|section| section.old.end <= old);
        (self.sections.get(position)).filter(|section| section.old.start <= old)
    }

    /// The new address for any old one.
    pub fn place(&self, old: u64, side: Side) -> u64 {
        let section =
            (self.old.section_at(old)).or_else(|| self.old.section_at(old.wrapping_sub(1)));
        match section {
            Some(index) => self.place_in(index, old, side),
            None if self.old.is_relocatable() => self.made_up(old),
            None => old,
        }
    }

    /// The new address for an old one that is counted from a section, and may lie outside it.
    pub fn place_in(&self, index: usize, old: u64, side: Side) -> u64 {
        let before = self.old.sections[index].address;
        let code = self.holding(before).filter(|code| code.section == index);
        match code.filter(|_| old >= before) {
            Some(code) if old >= code.old.end => {
                (code.place(code.old.end, Side::End)).wrapping_add(old - code.old.end)
            }
            Some(code) => code.place(old, side),
            None => self.new.sections[index]
                .address
                .wrapping_add(old.wrapping_sub(before)),
        }
    }

    /// In a relocatable object, an address near a section or among the stand-ins for imports.
    fn made_up(&self, old: u64) -> u64 {
        let sections = self.old.sections.iter().enumerate();
        let allocated = sections.filter(|(_, section)| section.is_allocated());
        let distance =
            |addresses: Range<u64>| old.abs_diff(old.clamp(addresses.start, addresses.end));
        let nearest = allocated
            .map(|(index, s)| (distance(s.addresses()), index))
            .min();
        match nearest.filter(|nearest| nearest.0 < crate::elf::SECTION_GAP / 2) {
            Some((_, index)) => self.place_in(index, old, Side::Start),
            None => (self.new.imports_address())
                .wrapping_add(old.wrapping_sub(self.old.imports_address())),
        }
    }
}
