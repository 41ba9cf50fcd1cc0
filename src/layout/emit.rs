//! Writes the code of an arrangement into the image.

use std::ops::Range;

use rayon::prelude::*;

use super::arrange::Arrangement;
use super::islands::{self, Branch, distance};
use super::piece::{Piece, PieceKind};
use super::{LayoutInput, New, Old, SectionMap, Span, SpanKind};
use crate::elf::Image;
use crate::program::{S_BRANCH, S_CODE_END};
use crate::rules::FixUpKind;

/// The old bytes that one task copies and patches, while they are in its cache.
const CHUNK: u64 = 256 << 10;

/// New bytes, by their addresses.
pub struct Window<'a> {
    pub start: New,
    pub bytes: &'a mut [u8],
}

impl Window<'_> {
    #[inline]
    fn at(&mut self, address: New, size: usize) -> &mut [u8] {
        &mut self.bytes[(address - self.start) as usize..][..size]
    }

    #[inline]
    pub fn put(&mut self, address: New, words: &[u32]) {
        let (slots, _) = self.at(address, 4 * words.len()).as_chunks_mut();
        slots
            .iter_mut()
            .zip(words)
            .for_each(|(slot, word)| *slot = word.to_le_bytes());
    }

    #[inline]
    pub fn copy(&mut self, address: New, bytes: &[u8]) {
        self.at(address, bytes.len()).copy_from_slice(bytes);
    }

    /// Fills the whole dwords of a range.
    pub fn fill(&mut self, range: Range<New>, word: u32) {
        let start = range.start.aligned(4).min(range.end);
        let (slots, _) = self.at(start, (range.end - start) as usize).as_chunks_mut();
        slots.fill(word.to_le_bytes());
    }

    /// Aims the branch that ends at `next`. One that did not reach would fail verification.
    #[inline]
    fn aim(&mut self, next: New, destination: New) {
        let field = distance(next, destination).unwrap_or(0);
        self.copy(next - 4, &field.to_le_bytes());
    }

    pub fn branch(&mut self, address: New, destination: New) {
        self.put(address, &[S_BRANCH]);
        self.aim(address + 4, destination);
    }
}

pub fn write_code(input: LayoutInput, arrangement: &Arrangement, image: &mut Image) {
    let map = &arrangement.map;
    let mut pieces = arrangement.pieces.iter();
    for section in &map.sections {
        let mut window = Window {
            start: section.new.start,
            bytes: image.section_mut(section.section),
        };
        chunks(section, window.bytes)
            .into_par_iter()
            .for_each(|(old, window)| write_chunk(input, arrangement, section, old, window));
        window.fill(section.end(section.old.end)..section.new.end, S_CODE_END);
        let spans = section
            .spans
            .iter()
            .filter(|span| !matches!(span.kind, SpanKind::Rules(_)));
        for (span, piece) in spans.zip(&mut pieces) {
            write_piece(input, arrangement, piece, span, &mut window);
        }
    }
    for fix_up in input.plan.fix_ups() {
        let branch = Branch::of(fix_up);
        let (next, mut window) = (
            branch.new_next(map),
            window_of(arrangement, image, branch.site),
        );
        match fix_up.kind {
            FixUpKind::Branch => window.aim(next, arrangement.islands.destination(map, &branch)),
            FixUpKind::Literal { from_pc } => {
                let distance = map.landing(branch.target) - (next - u64::from(from_pc));
                window.copy(next - 8, &distance.to_le_bytes());
            }
        }
    }
}

fn window_of<'a>(arrangement: &Arrangement, image: &'a mut Image, old: Old) -> Window<'a> {
    let section = arrangement.map.holding(old).expect("it is in code");
    Window {
        start: section.new.start,
        bytes: image.section_mut(section.section),
    }
}

/// Cuts a section into old ranges that split no span, each with the new bytes for it.
fn chunks<'a>(section: &SectionMap, mut bytes: &'a mut [u8]) -> Vec<(Range<Old>, Window<'a>)> {
    let mut chunks = Vec::new();
    let mut old = section.old.start;
    while old < section.old.end {
        let cut = section.old.end.min(old + CHUNK);
        let split = section
            .spans
            .get(section.spans_before(cut))
            .filter(|span| span.old < cut);
        let end = split.map_or(cut, Span::old_end);
        let start = section.end(old);
        let own;
        (own, bytes) = bytes.split_at_mut((section.end(end) - start) as usize);
        chunks.push((old..end, Window { start, bytes: own }));
        old = end;
    }
    chunks
}

/// Copies what no span replaces, and writes the edits and the branches' distances.
fn write_chunk(
    input: LayoutInput,
    arrangement: &Arrangement,
    section: &SectionMap,
    old: Range<Old>,
    mut window: Window,
) {
    let source = input.program.object.sections[section.section].data;
    let mut branchs = islands::branches(input, Old::plain(&old)).peekable();
    // A branch inside a replacement is aimed with the copy behind it.
    let mut copy = |window: &mut Window, from: Range<Old>, to: New| {
        let offset = |address: Old| (address - section.old.start) as usize;
        let bytes = &source[offset(from.start)..offset(from.end)];
        window.copy(to, bytes);
        while let Some(branch) = branchs.next_if(|branch| branch.next <= from.end) {
            let destination = arrangement.islands.destination(&arrangement.map, &branch);
            window.aim(to + (branch.next - from.start), destination);
        }
    };
    let spans = &section.spans[section.spans_before(old.start)..section.spans_before(old.end)];
    let mut edits = input.plan.within(input.program, Old::plain(&old));
    let (mut old_end, mut new_end) = (old.start, window.start);
    for span in spans {
        copy(&mut window, old_end..span.old, new_end);
        if let SpanKind::Rules(_) = span.kind
            && let Some((_, words)) = edits.next()
        {
            window.put(span.new, words);
        }
        (old_end, new_end) = (span.old_end(), span.new_end());
    }
    copy(&mut window, old_end..old.end, new_end);
}

fn write_piece(
    input: LayoutInput,
    arrangement: &Arrangement,
    piece: &Piece,
    span: &Span,
    to: &mut Window,
) {
    let map = &arrangement.map;
    match &piece.kind {
        &PieceKind::Padding {
            fill, is_bypassed, ..
        } => {
            to.fill(span.new..span.new_end(), fill);
            if is_bypassed {
                to.branch(span.new, map.landing(span.old_end()));
            }
        }
        PieceKind::Prologue(words) => to.put(span.new, words),
        PieceKind::Data => to.put(span.new, &[0]),
        PieceKind::Repair(words) => to.put(span.new, words),
        PieceKind::Correction(correction) => {
            to.put(span.new, &correction.words(input.program, map, span.old));
        }
        PieceKind::Island(_) => {
            to.branch(span.new, span.new_end());
            let hops = arrangement.islands.hops(map, span.old);
            hops.for_each(|(slot, destination)| to.branch(slot, destination));
        }
    }
}
