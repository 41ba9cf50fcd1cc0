//! Writes the code of an arrangement into the image.

use std::ops::Range;

use rayon::prelude::*;

use super::arrange::Arrangement;
use super::islands::{self, Jump, distance};
use super::piece::{Body, Piece};
use super::{Job, SectionMap, Span, SpanKind};
use crate::elf::Image;
use crate::program::{S_BRANCH, S_CODE_END};

/// The old bytes that one task copies and patches, while they are in its cache.
const CHUNK: u64 = 256 << 10;

/// New bytes, by their addresses.
pub struct Window<'a> {
    pub start: u64,
    pub bytes: &'a mut [u8],
}

impl Window<'_> {
    #[inline]
    fn at(&mut self, address: u64, size: usize) -> &mut [u8] {
        &mut self.bytes[(address - self.start) as usize..][..size]
    }

    #[inline]
    pub fn put(&mut self, address: u64, words: &[u32]) {
        let (slots, _) = self.at(address, 4 * words.len()).as_chunks_mut();
        (slots.iter_mut().zip(words)).for_each(|(slot, word)| *slot = word.to_le_bytes());
    }

    /// Fills the whole dwords of a range.
    pub fn fill(&mut self, range: Range<u64>, word: u32) {
        let start = range.start.next_multiple_of(4).min(range.end);
        let (slots, _) = self.at(start, (range.end - start) as usize).as_chunks_mut();
        slots.fill(word.to_le_bytes());
    }

    /// Aims the branch that ends at `next`. One that did not reach would fail verification.
    #[inline]
    fn aim(&mut self, next: u64, destination: u64) {
        let field = distance(next, destination).unwrap_or(0);
        self.at(next - 4, 2).copy_from_slice(&field.to_le_bytes());
    }

    fn branch(&mut self, address: u64, destination: u64) {
        self.put(address, &[S_BRANCH]);
        self.aim(address + 4, destination);
    }
}

pub fn write_code(job: Job, arrangement: &Arrangement, image: &mut Image) {
    let map = &arrangement.map;
    let mut pieces = arrangement.pieces.iter();
    for section in &map.sections {
        let mut window = Window {
            start: section.new.start,
            bytes: image.section_mut(section.section),
        };
        (chunks(section, window.bytes).into_par_iter())
            .for_each(|(old, window)| write_chunk(job, arrangement, section, old, window));
        window.fill(section.end(section.old.end)..section.new.end, S_CODE_END);
        let spans = (section.spans.iter()).filter(|span| !matches!(span.kind, SpanKind::Rules(_)));
        for (span, piece) in spans.zip(&mut pieces) {
            write_piece(job, arrangement, piece, span, &mut window);
        }
    }
    for &(site, target) in &job.program.long_jumps {
        let (Some(words), Some(jump)) = (
            job.plan.replacement(job.program, site),
            job.program.text.fetch(site),
        ) else {
            continue;
        };
        let jump = Jump {
            site,
            next: site + jump.size() as u64,
            target,
        };
        let next = map.end(jump.next);
        let mut window = window_of(arrangement, image, site);
        if words.len() == 1 {
            window.aim(next, arrangement.islands.destination(map, &jump));
        } else {
            // It ends with a get-PC, an addition of a 64-bit literal and a set-PC.
            let distance = map.landing(target).wrapping_sub(next - 16);
            window.put(next - 12, &[distance as u32, (distance >> 32) as u32]);
        }
    }
}

fn window_of<'a>(arrangement: &Arrangement, image: &'a mut Image, old: u64) -> Window<'a> {
    let section = arrangement.map.holding(old).expect("it is in code");
    Window {
        start: section.new.start,
        bytes: image.section_mut(section.section),
    }
}

/// Cuts a section into old ranges that split no span, each with the new bytes for it.
fn chunks<'a>(section: &SectionMap, mut bytes: &'a mut [u8]) -> Vec<(Range<u64>, Window<'a>)> {
    let mut chunks = Vec::new();
    let mut old = section.old.start;
    while old < section.old.end {
        let cut = section.old.end.min(old + CHUNK);
        let split = (section.spans.get(section.spans_before(cut))).filter(|span| span.old < cut);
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
    job: Job,
    arrangement: &Arrangement,
    section: &SectionMap,
    old: Range<u64>,
    mut window: Window,
) {
    let source = job.program.object.sections[section.section].data;
    let mut jumps = islands::branches(job, old.clone()).peekable();
    // A replacement that ends with a branch has it aimed with the copy behind it.
    let mut copy = |window: &mut Window, from: Range<u64>, to: u64| {
        let offset = |address| (address - section.old.start) as usize;
        let bytes = &source[offset(from.start)..offset(from.end)];
        window.at(to, bytes.len()).copy_from_slice(bytes);
        while let Some(jump) = jumps.next_if(|jump| jump.next <= from.end) {
            let destination = (arrangement.islands).destination(&arrangement.map, &jump);
            window.aim(to + (jump.next - from.start), destination);
        }
    };
    let spans = &section.spans[section.spans_before(old.start)..section.spans_before(old.end)];
    let mut edits = job.plan.within(job.program, old.clone());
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

fn write_piece(job: Job, arrangement: &Arrangement, piece: &Piece, span: &Span, to: &mut Window) {
    let map = &arrangement.map;
    match &piece.body {
        &Body::Padding {
            fill, is_bypassed, ..
        } => {
            to.fill(span.new..span.new_end(), fill);
            if is_bypassed {
                to.branch(span.new, map.landing(span.old_end()));
            }
        }
        Body::Prologue(words) => to.put(span.new, words),
        Body::Repair(words) => to.put(span.new, words),
        Body::Correction(correction) => {
            to.put(span.new, &correction.words(job.program, map, span.old));
        }
        Body::Island(_) => {
            to.branch(span.new, span.new_end());
            let hops = arrangement.islands.hops(map, span.old);
            hops.for_each(|(slot, destination)| to.branch(slot, destination));
        }
    }
}
