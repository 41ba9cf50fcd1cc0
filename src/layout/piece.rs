//! Pieces: what the layout itself inserts or replaces, besides the edits of the rules.

use super::corrections::Correction;
use super::{New, Old, SpanKind};

#[derive(Clone)]
pub struct Piece {
    pub old: Old,
    pub old_size: u32,
    pub kind: PieceKind,
}

#[derive(Clone)]
pub enum PieceKind {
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
    pub fn span_kind(&self) -> SpanKind {
        match self.kind {
            PieceKind::Padding { .. } => SpanKind::Padding,
            PieceKind::Prologue(_) => SpanKind::Prologue,
            PieceKind::Data => SpanKind::Data,
            PieceKind::Repair(_) => SpanKind::Repair,
            PieceKind::Correction(_) => SpanKind::Correction,
            PieceKind::Island(_) => SpanKind::Island,
        }
    }

    /// The order of pieces in the code.
    pub fn key(&self) -> (Old, SpanKind) {
        (self.old, self.span_kind())
    }

    pub fn old_end(&self) -> Old {
        self.old + u64::from(self.old_size)
    }

    /// Its size if it starts at `new`.
    pub fn size_at(&self, new: New) -> u32 {
        match &self.kind {
            &PieceKind::Padding {
                alignment,
                is_bypassed,
                ..
            } => ((new + 4 * u64::from(is_bypassed)).aligned(alignment) - new) as u32,
            PieceKind::Prologue(words) => 4 * words.len() as u32,
            PieceKind::Data => 4,
            PieceKind::Repair(words) => 4 * words.len() as u32,
            PieceKind::Correction(correction) => correction.size(),
            PieceKind::Island(hops) => 4 + 4 * hops,
        }
    }
}
