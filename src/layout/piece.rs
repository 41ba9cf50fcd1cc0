//! Pieces: what the layout itself inserts or replaces, besides the edits of the rules.

use super::corrections::Correction;
use super::{New, Old, SpanKind};

#[derive(Clone)]
pub struct Piece {
    pub old: Old,
    pub old_size: u32,
    pub body: Body,
}

#[derive(Clone)]
pub enum Body {
    /// Fill up to a multiple of `alignment`, in place of the fill that was there.
    Padding {
        alignment: u64,
        fill: u32,
        /// It starts with a branch, because code runs into it and must skip the prologue behind it.
        is_bypassed: bool,
    },
    Prologue(&'static [u32]),
    /// Data that stays at its old address. A word that faults takes its place.
    Data,
    /// The replacement of a prologue's prefetch that would fault.
    Repair([u32; 3]),
    Correction(Correction),
    /// An island with this many slots, behind a branch that skips them.
    Island(u32),
}

impl Piece {
    pub fn kind(&self) -> SpanKind {
        match self.body {
            Body::Padding { .. } => SpanKind::Padding,
            Body::Prologue(_) => SpanKind::Prologue,
            Body::Data => SpanKind::Data,
            Body::Repair(_) => SpanKind::Repair,
            Body::Correction(_) => SpanKind::Reference,
            Body::Island(_) => SpanKind::Island,
        }
    }

    /// The order of pieces in the code.
    pub fn key(&self) -> (Old, SpanKind) {
        (self.old, self.kind())
    }

    pub fn old_end(&self) -> Old {
        self.old + u64::from(self.old_size)
    }

    /// Its size if it starts at `new`.
    pub fn size_at(&self, new: New) -> u32 {
        match &self.body {
            &Body::Padding {
                alignment,
                is_bypassed,
                ..
            } => ((new + 4 * u64::from(is_bypassed)).aligned(alignment) - new) as u32,
            Body::Prologue(words) => 4 * words.len() as u32,
            Body::Data => 4,
            Body::Repair(words) => 4 * words.len() as u32,
            Body::Correction(correction) => correction.size(),
            Body::Island(hops) => 4 + 4 * hops,
        }
    }
}
