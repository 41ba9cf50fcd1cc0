//! Lays the edits and pieces out in order, and adds islands until every branch reaches.

use super::islands::IslandPlan;
use super::piece::{Piece, PieceKind};
use super::{AddressMap, LayoutInput, New, Old, SectionMap, Span, SpanKind, padding};
use crate::elf::{Descriptor, Draft, PADDING_LIMIT, PAGE, SECTION_GAP};
use crate::error::{Result, refused};
use crate::program::Code;

/// Sizes within a section are held in 32 bits.
const SECTION_LIMIT: u64 = u32::MAX as u64;

/// Where the code sections go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CodePosition {
    /// Each keeps its address.
    Same,
    /// One after the other, from a free page on.
    Behind(New),
}

pub struct Arrangement {
    pub map: AddressMap,
    /// In the order of [`Piece::key`].
    pub pieces: Vec<Piece>,
    pub islands: IslandPlan,
}

impl Arrangement {
    /// `pieces` must be in the order of [`Piece::key`]. Each of the sorted `gated` addresses gets a
    /// branch in the gateway, from which islands lead to it.
    pub fn new(
        input: LayoutInput,
        mut pieces: Vec<Piece>,
        home: CodePosition,
        gated: &[Old],
    ) -> Result<Self> {
        let mut islands = IslandPlan::with_gateway(gated);
        let home = match home {
            CodePosition::Behind(page) => {
                CodePosition::Behind((page + 4 * gated.len() as u64).aligned(PAGE))
            }
            CodePosition::Same => home,
        };
        let plain = lay_out(input, &pieces, home)?;
        let mut with_islands = None;
        while islands.add_routes(input, with_islands.as_ref().unwrap_or(&plain))? {
            pieces.retain(|piece| !matches!(piece.kind, PieceKind::Island(_)));
            islands.place(input, &plain, &pieces)?;
            pieces.extend(islands.pieces());
            pieces.sort_by_key(Piece::key);
            with_islands = Some(lay_out(input, &pieces, home)?);
        }
        Ok(Self {
            map: with_islands.unwrap_or(plain),
            pieces,
            islands,
        })
    }

    /// Where the gateway starts, or else the code.
    pub fn front(&self) -> New {
        self.map.sections[0].new.start - self.islands.gateway_size()
    }

    /// Where the code ends.
    pub fn end(&self) -> New {
        self.map.sections.last().map_or(New(0), |last| last.new.end)
    }

    /// Whether each section ends before whatever follows it, and grows over no kept address.
    pub fn fits(&self, input: LayoutInput) -> bool {
        self.map.sections.iter().all(|map| {
            let grown = map.old.end.0..map.new.end.0;
            grown.end <= input.program.object.room_behind(map.section)
                && input.program.addresses.kept_within(&grown).is_empty()
        })
    }

    /// Pads the code for each of the [`padding::prefetch_ends`] that lies past `mapped`.
    pub fn pad_for(&mut self, input: LayoutInput, ends: &[(Old, New)], mapped: New) -> Result<()> {
        let mut total = 0;
        for &(origin, end) in ends.iter().filter(|(_, end)| *end > mapped) {
            let position = padding::padded_section(input.program.object, &self.map, origin);
            let new = &mut self.map.sections[position].new;
            let padding = end.aligned(4).max(new.end) - new.end;
            new.end = new.end + padding;
            total += padding;
        }
        match total > PADDING_LIMIT {
            true => Err(refused!("its prefetches ask for over 256 MiB of padding")),
            false => Ok(()),
        }
    }

    /// Gives each code section of the draft its new address, size and alignment.
    pub fn place(&self, input: LayoutInput, draft: &mut Draft) {
        let moves = self.map.moves_code();
        for (map, code) in self.map.sections.iter().zip(&input.program.text.sections) {
            let old = input.program.object.sections[map.section]
                .header
                .sh_addralign;
            let new = Some(alignment(input, code)).filter(|&a| moves && map.new.start.0 % a == 0);
            let size = map.new.end - map.new.start;
            draft.place_code(map.section, map.new.start.0, size, new.unwrap_or(old));
        }
    }
}

fn alignment(input: LayoutInput, code: &Code) -> u64 {
    let first = input
        .entries
        .partition_point(|entry| entry.address < code.addresses.start);
    let has_entry = input
        .entries
        .get(first)
        .is_some_and(|e| e.address < code.addresses.end);
    let least = if has_entry {
        Descriptor::ENTRY_ALIGNMENT
    } else {
        4
    };
    least.max(
        input.program.object.sections[code.section]
            .header
            .sh_addralign,
    )
}

fn lay_out(input: LayoutInput, mut pieces: &[Piece], home: CodePosition) -> Result<AddressMap> {
    let object = input.program.object;
    // Synthetic addresses stay apart from the old ones, and leave room for stubs behind each
    // section.
    let gap = if object.is_relocatable() {
        2 * SECTION_GAP
    } else {
        0
    };
    let mut end = None;
    let mut map = AddressMap::default();
    for code in &input.program.text.sections {
        let start = match home {
            CodePosition::Same => New(code.addresses.start),
            CodePosition::Behind(page) => {
                (end.unwrap_or(page) + gap).aligned(alignment(input, code))
            }
        };
        let own;
        (own, pieces) = pieces.split_at(pieces.partition_point(|p| p.old.0 < code.addresses.end));
        let section = lay_out_section(input, code, own, start);
        if section.new.end - section.new.start > SECTION_LIMIT {
            return Err(refused!(
                "a code section would grow past the limit of 4 GiB"
            ));
        }
        end = Some(section.new.end);
        map.sections.push(section);
    }
    Ok(map)
}

fn lay_out_section(input: LayoutInput, code: &Code, pieces: &[Piece], start: New) -> SectionMap {
    let old = Old::range(&code.addresses);
    let lists = || {
        input
            .plan
            .lists_within(input.program, code.addresses.clone())
            .map(|(_, list)| list)
    };
    let mut spans = Vec::with_capacity(pieces.len() + lists().map(<[_]>::len).sum::<usize>());
    let mut shift = start - old.start.unmoved();
    let mut push = |shift: &mut u64, old: Old, old_size: u32, new_size: u32, kind| {
        let new = old.unmoved() + *shift;
        *shift = shift.wrapping_add_signed(i64::from(new_size) - i64::from(old_size));
        spans.push(Span {
            old,
            new,
            old_size,
            new_size,
            kind,
        });
    };
    let mut pieces = pieces.iter().peekable();
    for edit in lists().flatten().map(Some).chain([None]) {
        // At one address, all insertions come before what replaces the instruction.
        let is_due = |piece: &&Piece| {
            edit.is_none_or(|edit| {
                (piece.old.0, piece.old_size > 0) <= (edit.address, edit.old_size > 0)
            })
        };
        while let Some(piece) = pieces.next_if(is_due) {
            let size = piece.size_at(piece.old.unmoved() + shift);
            push(
                &mut shift,
                piece.old,
                piece.old_size,
                size,
                piece.span_kind(),
            );
        }
        if let Some(edit) = edit {
            let (size, kind) = (edit.new_size(), SpanKind::Rules(edit.rules));
            push(
                &mut shift,
                Old(edit.address),
                edit.old_size.into(),
                size,
                kind,
            );
        }
    }
    // Code that shrinks is padded to its old size, so that no segment has to shrink.
    let end = (old.end.unmoved() + shift).max(start + (old.end - old.start));
    SectionMap::new(code.section, old, start..end, spans)
}
