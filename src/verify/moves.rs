//! The verifier's own address map. It is built from the rewriter's spans, once those are checked to
//! cover the old and the new code without gap or overlap.

use std::borrow::Cow;
use std::ops::Range;

use super::thunks::FoundThunks;
use super::{Check, ensure};
use crate::elf::Object;
use crate::error::printable;
use crate::isa::{self, Instruction};
use crate::layout::{AddressMap, New, Old, Span, SpanKind};
use crate::program::{AddressIndex, KnownThunks, linked_bytes};

/// Which of the new places of one old address is meant. `layout/map.rs` has a picture.
#[derive(Clone, Copy)]
pub enum Side {
    /// Where the preceding code ends, in front of any padding.
    End,
    /// Where its own code starts, behind any padding. Symbols point here.
    Start,
    /// Where a jump to it lands, behind any prologue.
    Landing,
}

/// What a new address stands for.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Copy(Old),
    Span(&'a Span),
}

/// One code section of the input, and what became of it.
pub struct CheckedSection<'a> {
    pub section: usize,
    pub old: Range<Old>,
    /// Its new addresses, without any padding behind the code.
    new: Range<New>,
    pub spans: &'a [Span],
    /// The input's bytes, linked if it is relocatable.
    bytes: Cow<'a, [u8]>,
    /// Finds the spans by where they start in the input, and by where they end in the output.
    by_old_start: AddressIndex,
    by_new_end: AddressIndex,
    /// What to add to a span's new address to get the output's. It is 0 in a linked object.
    shift: u64,
}

impl<'a> CheckedSection<'a> {
    /// Where a span is in the output.
    #[inline]
    pub fn new_of(&self, span: &Span) -> Range<New> {
        span.new + self.shift..span.new_end() + self.shift
    }

    /// Converts an address of the output to the form that the spans use.
    pub fn as_claimed(&self, new: New) -> New {
        new - self.shift
    }

    #[inline]
    pub fn bytes(&self, range: Range<Old>) -> &[u8] {
        &self.bytes[(range.start - self.old.start) as usize..(range.end - self.old.start) as usize]
    }

    /// How many spans start before an address.
    #[inline]
    pub fn count_before(&self, old: Old) -> usize {
        self.by_old_start
            .count_below(self.spans, old.0, |span| span.old.0)
    }

    /// The new address for an old one in this section or at its end.
    #[inline]
    pub fn place(&self, old: Old, side: Side) -> New {
        self.place_behind(self.count_before(old), old, side)
    }

    /// [`CheckedMap::landing`] for an address in this section.
    #[inline]
    pub fn landing(&self, old: Old) -> Option<New> {
        let count = self.count_before(old);
        let (earlier, later) = self.spans.split_at(count);
        let is_gone = |span: &Span| {
            span.old_size > 0 && matches!(span.kind, SpanKind::Padding | SpanKind::Data)
        };
        let is_inside = earlier.last().is_some_and(|span| old < span.old_end());
        (!is_inside && !later.iter().take_while(|span| span.old == old).any(is_gone))
            .then(|| self.place_behind(count, old, Side::Landing))
    }

    /// The new address for an old one, given that `count` spans start before it.
    #[inline(always)]
    fn place_behind(&self, count: usize, old: Old, side: Side) -> New {
        let (earlier, later) = self.spans.split_at(count);
        let reached = match earlier.last() {
            Some(span) if old < span.old_end() => {
                return self.new_of(span).start + (old - span.old).min(span.new_size.into());
            }
            Some(span) => self.new_of(span).end + (old - span.old_end()),
            None => self.new.start + (old - self.old.start),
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

    fn origin(&self, new: New) -> Origin<'a> {
        let spans = self.spans;
        let end = |span: &Span| self.new_of(span).end.0;
        let count = self
            .by_new_end
            .count_below(spans, new.0.saturating_add(1), end);
        match (spans[..count].last(), spans.get(count)) {
            (_, Some(span)) if self.new_of(span).start <= new => Origin::Span(span),
            (Some(span), _) => Origin::Copy(span.old_end() + (new - self.new_of(span).end)),
            (None, _) => Origin::Copy(self.old.start + (new - self.new.start)),
        }
    }

    /// The old range that a new range of the section stands for. Adjacent ranges give adjacent
    /// ranges, and each holds the spans that start in the new one.
    pub fn old_range(&self, new: &Range<New>) -> Range<Old> {
        let boundary = |new: New| match self.origin(new) {
            _ if new <= self.new.start => self.old.start,
            _ if new >= self.new.end => self.old.end,
            Origin::Copy(old) => old,
            Origin::Span(span) if self.new_of(span).start == new => span.old,
            Origin::Span(span) => span.old_end(),
        };
        boundary(new.start)..boundary(new.end)
    }
}

pub struct CheckedMap<'a> {
    old: &'a Object<'a>,
    new: &'a Object<'a>,
    /// One for each old code section, by address.
    pub sections: Vec<CheckedSection<'a>>,
    pub moves_code: bool,
    pub thunks: FoundThunks,
}

impl<'a> CheckedMap<'a> {
    pub fn new(
        old: &'a Object,
        new: &'a Object,
        holes: &[Range<usize>],
        map: &'a AddressMap,
    ) -> Check<Self> {
        let count = old.code_sections().count();
        ensure!(map.sections.len() == count, "the spans leave out a section");
        let mut moves_code = false;
        let mut sections = Vec::new();
        let claims = map.sections.iter().zip(linked_bytes(old).0);
        for ((index, before), (claimed, bytes)) in old.code_sections().zip(claims) {
            let (name, after) = (printable(before.name), &new.sections[index]);
            let (whole, start) = (Old::range(&before.addresses()), New(after.address));
            let is_in_order = sections
                .last()
                .is_none_or(|last: &CheckedSection| last.new.end <= start);
            ensure!(
                after.is_code()
                    && is_in_order
                    && claimed.old == whole
                    && (old.is_relocatable() || claimed.new.start == start),
                "{name} is not where the spans say"
            );
            let (mut old_end, mut new_end) = (whole.start, claimed.new.start);
            for span in &claimed.spans {
                ensure!(
                    (old_end..whole.end).contains(&span.old)
                        && span.old - old_end == span.new - new_end
                        && (span.old.0 | u64::from(span.old_size | span.new_size)) % 4 == 0,
                    "the spans do not tile {name} at {:#x}",
                    old.display_address(span.old.0)
                );
                moves_code |= span.old_size != span.new_size;
                (old_end, new_end) = (span.old_end(), span.new_end());
            }
            let size = new_end + (whole.end - old_end) - claimed.new.start;
            ensure!(
                old_end <= whole.end && size <= after.header.sh_size,
                "the spans do not fit in {name}"
            );
            moves_code |= !old.is_relocatable() && before.address != after.address;
            let shift = start - claimed.new.start;
            let (by_old_start, by_new_end) = rayon::join(
                || AddressIndex::new(&claimed.spans, |span| span.old.0),
                || AddressIndex::new(&claimed.spans, |span| (span.new_end() + shift).0),
            );
            sections.push(CheckedSection {
                section: index,
                old: whole,
                new: start..start + size,
                spans: &claimed.spans,
                bytes,
                by_old_start,
                by_new_end,
                shift,
            });
        }
        let mut moves = Self {
            old,
            new,
            sections,
            moves_code,
            thunks: FoundThunks::default(),
        };
        moves.thunks = FoundThunks::find(old, new, holes, &moves);
        Ok(moves)
    }

    /// The new thunks, for the analysis of the result.
    pub fn known_thunks(&self) -> KnownThunks {
        self.thunks.known(self)
    }

    /// The bytes of the result from an address in a code section to the end of that section.
    pub fn new_code(&self, address: New) -> Option<&'a [u8]> {
        let section = &self.new.sections[self.new.section_at(address.0)?];
        let bytes = section.data.get((address.0 - section.address) as usize..);
        bytes.filter(|_| section.is_code())
    }

    /// The code section that held an old address.
    pub fn holding(&self, old: Old) -> Option<&CheckedSection<'a>> {
        let position = self
            .sections
            .partition_point(|section| section.old.end <= old);
        self.sections
            .get(position)
            .filter(|section| section.old.start <= old)
    }

    /// What a new address stands for, if anything, and in which section.
    pub fn origin(&self, new: New) -> Option<(&CheckedSection<'a>, Origin<'a>)> {
        let position = self
            .sections
            .partition_point(|section| section.new.end <= new);
        let section = self
            .sections
            .get(position)
            .filter(|section| section.new.start <= new)?;
        Some((section, section.origin(new)))
    }

    /// The input's instruction that is copied or corrected at a new address, with its own address.
    pub fn original(&self, new: New) -> Option<(Old, Instruction)> {
        let (section, origin) = self.origin(new)?;
        let old = match origin {
            Origin::Copy(old) => old,
            Origin::Span(span) => Some(span.old).filter(|_| {
                span.kind == SpanKind::Correction && section.new_of(span).start == new
            })?,
        };
        Some((old, isa::decode(section.bytes(old..section.old.end))?))
    }

    /// Where a jump to an old address must land; `None` if no instruction can stand for it.
    pub fn landing(&self, old: Old) -> Option<New> {
        self.holding(old)?.landing(old)
    }

    /// Whether the map says that an old address is in data that stayed in place.
    pub fn is_data(&self, old: Old) -> bool {
        self.holding(old).is_some_and(|section| {
            let last = section.spans[..section.count_before(old + 1)].last();
            last.is_some_and(|span| span.kind == SpanKind::Data && old < span.old_end())
        })
    }

    /// The new addresses that a pointer to an old one may have: in front of a prologue, and behind
    /// it.
    pub fn pointees(&self, old: Old) -> [New; 2] {
        match self.is_data(old) {
            true => [old.unmoved(); 2],
            false => [Side::Start, Side::Landing].map(|side| self.place(old, side)),
        }
    }

    /// The new address for any old one.
    pub fn place(&self, old: Old, side: Side) -> New {
        let section = self
            .old
            .section_at(old.0)
            .or_else(|| self.old.section_at((old - 1).0));
        match section {
            Some(index) => self.place_in(index, old, side),
            None if self.old.is_relocatable() => self.place_synthetic(old),
            None => old.unmoved(),
        }
    }

    /// The new address for an old one that is relative to a section, and may lie outside it.
    pub fn place_in(&self, index: usize, old: Old, side: Side) -> New {
        let before = Old(self.old.sections[index].address);
        let code = self.holding(before).filter(|code| code.section == index);
        match code.filter(|_| old >= before) {
            Some(code) if old >= code.old.end => code.new.end + (old - code.old.end),
            Some(code) => code.place(old, side),
            None => New(self.new.sections[index].address) + (old - before),
        }
    }

    /// Maps a synthetic address outside all sections: one near a section moves with it, and any
    /// other stands for an import.
    fn place_synthetic(&self, old: Old) -> New {
        let sections = self.old.sections.iter().enumerate();
        let allocated = sections.filter(|(_, section)| section.is_allocated());
        let distance =
            |addresses: Range<u64>| old.0.abs_diff(old.0.clamp(addresses.start, addresses.end));
        let nearest = allocated
            .map(|(index, s)| (distance(s.addresses()), index))
            .min();
        match nearest.filter(|nearest| nearest.0 < crate::elf::SECTION_GAP / 2) {
            Some((_, index)) => self.place_in(index, old, Side::Start),
            None => New(self.new.imports_address()) + (old - Old(self.old.imports_address())),
        }
    }
}
