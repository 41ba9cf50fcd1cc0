//! Chooses among the four placements, by the least disturbance that does the job.

use super::arrange::{Arrangement, CodePosition};
use super::obstacles::{
    check_data_is_apart, check_linked_branches, check_movable, check_unknown_words,
};
use super::piece::{Piece, PieceKind};
use super::thunks::{self, Routing, Thunks};
use super::{KernelEntry, LayoutInput, New, Old, corrections, padding};
use crate::elf::{Descriptor, Object, PAGE};
use crate::error::{Result, printable, refused};
use crate::program::within;
use crate::report::Placement;
use crate::request::EntryPlacement;
use crate::rules::entry::prologue_before;

/// How often the code is arranged again for the sake of kept addresses.
const ATTEMPTS: usize = 8;

/// What the request says about placement.
#[derive(Clone, Copy)]
pub struct PlacementOptions {
    pub entries: Option<EntryPlacement>,
    /// Whether direct displacement is tried before stubs.
    pub may_displace: bool,
    /// Whether stubs get `<kernel>.stub` symbols.
    pub names_stubs: bool,
}

pub struct Placed {
    pub placement: Placement,
    pub declined: Option<String>,
    pub arrangement: Arrangement,
    pub thunks: Thunks,
    pub uses_stubs: bool,
}

fn lacking(entries: &[KernelEntry]) -> impl Iterator<Item = &KernelEntry> {
    entries.iter().filter(|entry| entry.missing.is_some())
}

/// Whether placing the prologues alone may move code, so that all of it must be decoded.
pub fn needs_instructions(
    object: &Object,
    entries: &[KernelEntry],
    choice: PlacementOptions,
) -> bool {
    lacking(entries).next().is_some()
        && match choice.entries {
            Some(placement) => placement == EntryPlacement::Inline,
            None if object.is_relocatable() => true,
            None => choice.may_displace && check_displaced(object, entries).is_ok(),
        }
}

pub fn choose(input: LayoutInput, choice: PlacementOptions) -> Result<Placed> {
    let object = input.program.object;
    let lacks = lacking(input.entries).next().is_some();
    let wants_stubs = choice.entries == Some(EntryPlacement::Stub);
    let resizes = input
        .plan
        .edits()
        .any(|edit| edit.new_size() != u32::from(edit.old_size));
    let wants_line = choice.entries == Some(EntryPlacement::Inline) || object.is_relocatable();
    let placed = |placement, declined, arrangement, uses_stubs| Placed {
        placement,
        declined,
        arrangement,
        thunks: Thunks::default(),
        uses_stubs,
    };
    if resizes || (lacks && wants_line && !wants_stubs) {
        let (arrangement, thunks) = lay_out_again(input, !wants_stubs)?;
        let placed = placed(Placement::Relayout, None, arrangement, lacks && wants_stubs);
        return Ok(Placed { thunks, ..placed });
    }
    let mut declined = None;
    if lacks && choice.may_displace && !wants_stubs {
        match displace(input) {
            Ok(arrangement) => {
                return Ok(placed(Placement::Displacement, None, arrangement, false));
            }
            Err(reason) => declined = Some(reason.to_string()),
        }
    }
    let arrangement = Arrangement::new(input, entry_pieces(input, false), CodePosition::Same, &[])?;
    let placement = if lacks {
        Placement::Stubs
    } else {
        Placement::InPlace
    };
    Ok(placed(placement, declined, arrangement, lacks))
}

/// The repairs of form C, and the prologues if they go in line.
fn entry_pieces(input: LayoutInput, has_prologues: bool) -> Vec<Piece> {
    let repairs = input.entries.iter().filter_map(|entry| entry.repair);
    let repairs = repairs.map(|(old, words)| Piece {
        old: Old(old),
        old_size: 4 * words.len() as u32,
        kind: PieceKind::Repair(words),
    });
    let prologues = input.entries.iter().filter_map(|entry| {
        let form = entry.missing.filter(|_| has_prologues)?;
        let patch = input.plan.replacement(input.program, entry.address);
        Some(Piece {
            old: Old(entry.address),
            old_size: 0,
            kind: PieceKind::Prologue(prologue_before(form, patch.unwrap_or_default())),
        })
    });
    let mut pieces: Vec<_> = repairs.chain(prologues).collect();
    pieces.sort_by_key(Piece::key);
    pieces.dedup_by_key(|piece| piece.key());
    pieces
}

/// The data among the code of a linked object.
fn data_pieces(input: LayoutInput) -> impl Iterator<Item = Piece> {
    let data = input.program.functions.data.iter();
    let pieces = data.map(|data| Piece {
        old: Old(data.start),
        old_size: (data.end - data.start) as u32 / 4 * 4,
        kind: PieceKind::Data,
    });
    pieces.filter(move |piece| piece.old_size > 0 && !input.program.object.is_relocatable())
}

fn lay_out_again(input: LayoutInput, has_prologues: bool) -> Result<(Arrangement, Thunks)> {
    let object = input.program.object;
    check_movable(input)?;
    if !object.is_relocatable() {
        check_data_is_apart(input)?;
    }
    let (padding, corrections) = rayon::join(
        || padding::pieces(input, has_prologues),
        || corrections::pieces(input),
    );
    let mut pieces = entry_pieces(input, has_prologues);
    pieces.extend(
        padding
            .into_iter()
            .chain(corrections?)
            .chain(data_pieces(input)),
    );
    pieces.sort_by_key(Piece::key);
    let arrange = |home, gated: &[Old]| -> Result<Arrangement> {
        let mut arrangement = Arrangement::new(input, pieces.clone(), home, gated)?;
        let starts_in_line = |entry: &KernelEntry| has_prologues || entry.missing.is_none();
        let ends = padding::prefetch_ends(input, &arrangement.map, starts_in_line);
        let mapped = if home == CodePosition::Same {
            object.image_end()
        } else {
            0
        };
        arrangement.pad_for(input, &ends, New(mapped))?;
        Ok(arrangement)
    };
    let (arrangement, thunks) = match may_stay(input).then(|| arrange(CodePosition::Same, &[])) {
        Some(Ok(arrangement)) if arrangement.fits(input) => (arrangement, Thunks::default()),
        _ => move_behind(input, arrange)?,
    };
    check_unknown_words(input, &arrangement)?;
    check_linked_branches(input, &arrangement.map)?;
    Ok((arrangement, thunks))
}

/// Arranges the code behind the image, with thunks in its old range if that must stay alive.
fn move_behind(
    input: LayoutInput,
    arrange: impl Fn(CodePosition, &[Old]) -> Result<Arrangement>,
) -> Result<(Arrangement, Thunks)> {
    let program = input.program;
    let mut page = New(program.object.image_end()).aligned(PAGE);
    let mut gated: Vec<Old> = Vec::new();
    for attempt in 0.. {
        let arrangement = arrange(CodePosition::Behind(page), &gated)?;
        // A later run would take an offset from data that falls on the new code for a pointer.
        let covered = program
            .addresses
            .kept_within(&(page.0..arrangement.end().0));
        if let Some(&last) = covered.last().filter(|_| attempt < ATTEMPTS / 2)
            && !program.object.is_relocatable()
        {
            page = New(last + 1).aligned(PAGE);
            continue;
        }
        if !thunks::keeps_old_range(program) {
            return Ok((arrangement, Thunks::default()));
        }
        match thunks::route(input, &arrangement)? {
            Routing::Done(thunks) => return Ok((arrangement, thunks)),
            Routing::NeedsGateway(more) => gated.extend(more),
        }
        gated.sort_unstable();
        gated.dedup();
        if attempt == ATTEMPTS {
            break;
        }
    }
    Err(program.refuse(gated[0].0, thunks::NO_WAY))
}

/// A quick test that spares large objects an attempt to grow where they are.
fn may_stay(input: LayoutInput) -> bool {
    let (program, object) = (input.program, input.program.object);
    let is_aligned = input.entries.iter().all(|entry| {
        let start = program.text.of(entry.address).addresses.start;
        entry.address > start || start.is_multiple_of(Descriptor::ENTRY_ALIGNMENT)
    });

    let fill = (program.scan.gaps.len() + input.entries.len()) as u64 * Descriptor::ENTRY_ALIGNMENT;
    let room = object
        .code_sections()
        .map(|(index, section)| object.room_behind(index) - section.addresses().end);
    is_aligned
        && !thunks::keeps_old_range(program)
        && !object.is_relocatable()
        && input.plan.growth().max(0) as u64 <= room.fold(fill, u64::saturating_add)
}

/// The reasons to decline direct displacement that need no instruction decoded.
fn check_displaced(object: &Object, entries: &[KernelEntry]) -> Result<()> {
    let Some(entry) = lacking(entries).next() else {
        return Ok(());
    };
    let Some(index) = object.section_at(entry.address) else {
        return Ok(());
    };
    let end = object.sections[index].addresses().end;
    let displaced = entry.address + 1..end;
    let name = |entry: &KernelEntry| printable(object.kernels[entry.kernels.start].name);
    let is_other = |other: &&KernelEntry| {
        displaced.contains(&other.address) || (other.missing.is_some() && other.address >= end)
    };
    if let Some(other) = entries.iter().find(|other| other.body != other.address) {
        return Err(refused!("{} has a stub already", name(other)));
    }
    if let Some(other) = entries.iter().find(is_other) {
        return Err(refused!(
            "the entry of {} lies behind that of {}",
            name(other),
            name(entry)
        ));
    }
    if !entry.address.is_multiple_of(Descriptor::ENTRY_ALIGNMENT) {
        return Err(refused!("the entry of {} is not aligned", name(entry)));
    }
    let dynamic = object
        .relocations()
        .filter(|(table, _)| table.applies_to.is_none());
    for (table, relocation) in dynamic {
        let symbol = object
            .symbol_of(table, relocation)
            .map(|symbol| symbol.address);
        let addresses = [
            Some(relocation.offset + 1),
            object.target_of(table, relocation),
            symbol,
        ];
        if addresses
            .iter()
            .flatten()
            .any(|at| displaced.contains(at) || *at == end && object.section_at(end).is_none())
        {
            let place = relocation.offset;
            return Err(refused!(
                "the dynamic relocation at {place:#x} refers to displaced code"
            ));
        }
    }
    let mut symbols = object
        .symbols()
        .filter(|symbol| symbol.section == Some(index));
    let stuck = symbols.find(|symbol| {
        let last = symbol.address.saturating_add(symbol.raw.st_size);
        last > end || (symbol.is_data() && last > entry.address)
    });
    match stuck.map(|symbol| printable(symbol.name)) {
        Some(name) => Err(refused!("symbol {name} cannot follow the displaced code")),
        None => Ok(()),
    }
}

/// A kept address or data in the code that a missing prologue would displace.
fn held_behind_prologue(input: LayoutInput) -> Option<u64> {
    let (program, entry) = (input.program, lacking(input.entries).next()?.address);
    let displaced = entry + 1..program.text.of(entry).addresses.end;
    let data = within(&program.functions.data, &displaced, |data| data.start);
    let kept = program.addresses.kept_within(&displaced);
    kept.first()
        .copied()
        .or(data.first().map(|data| data.start))
}

/// The corrections of distances from the PC, provided that none of them moves code
/// that the prologue would leave where it is.
fn corrections_behind_prologue(input: LayoutInput) -> Result<Vec<Piece>> {
    let (program, pieces) = (input.program, corrections::pieces(input)?);
    let displaced = lacking(input.entries).next().map_or(0..0, |entry| {
        entry.address..program.text.of(entry.address).addresses.end
    });
    let grows = |piece: &&Piece| piece.size_at(piece.old.unmoved()) != piece.old_size;
    let mut growing = pieces.iter().filter(grows).map(|piece| piece.old.0);
    match growing.find(|address| !displaced.contains(address)) {
        Some(address) => Err(program.refuse(address, "its distance has no room for a correction")),
        None => Ok(pieces),
    }
}

/// Inserts the one prologue that is missing and slides what follows, if that is harmless.
fn displace(input: LayoutInput) -> Result<Arrangement> {
    let (program, object) = (input.program, input.program.object);
    check_displaced(object, input.entries)?;
    if let Some(site) = program.transfers.iter().find(|site| site.is_unresolved()) {
        return Err(program.refuse(site.address, "its target is not known"));
    }
    let mut lacking = lacking(input.entries).map(|entry| entry.address);
    if let Some(entry) = lacking.find(|&entry| program.text.of(entry).is_fallen_into(entry)) {
        return Err(program.refuse(entry, "other code runs into this entry"));
    }
    check_movable(input)?;
    if let Some(held) = held_behind_prologue(input) {
        return Err(program.refuse(held, "its address must stay"));
    }
    let mut pieces = entry_pieces(input, true);
    pieces.extend(corrections_behind_prologue(input)?);
    pieces.sort_by_key(Piece::key);
    let arrangement = Arrangement::new(input, pieces, CodePosition::Same, &[])?;
    check_unknown_words(input, &arrangement)?;
    if arrangement.islands.pieces().next().is_some() {
        return Err(refused!("a branch would no longer reach its target"));
    }
    let mapped = New(object.image_end()).max(arrangement.end());
    let ends = padding::prefetch_ends(input, &arrangement.map, |_| true);
    if !arrangement.fits(input) || ends.iter().any(|&(_, end)| end > mapped) {
        return Err(refused!("there is no room behind the code"));
    }
    Ok(arrangement)
}
