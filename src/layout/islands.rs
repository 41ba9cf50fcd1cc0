//! Carries branches that no longer reach their targets.
//!
//! A branch reaches 128 KiB. One that must go further lands on an `s_branch` in an island on the
//! way, and on as many more as it takes; that needs no register and changes no state. Islands only
//! grow, and a hop that growth puts out of reach is split in turn, so the layout settles.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use rayon::prelude::*;

use super::piece::{Body, Piece};
use super::{AddressMap, Job, SectionMap};
use crate::error::Result;
use crate::program::short_target;
use crate::rules;

/// The distance that hops aim for, and the most they start with: the rest is room to grow.
const STRIDE: u64 = 96 << 10;
const LONGEST_NEW_HOP: u64 = 124 << 10;
/// At most one island stands in each cell of old code; every eighth is tried first, to share them.
const CELL: u64 = 1024;
const SHARED_CELLS: u64 = 8;
const CELLS_TRIED: u64 = 128;
const HOPS_PER_ISLAND: u32 = 4096;
const ROUNDS: u32 = 64;

const TOO_DENSE: &str = "no chain of branches can carry it: too many cross the same place, or the \
                         way is one block that cannot be split";

/// The 16-bit field for a branch that ends at `next`, if it reaches `target`.
#[inline]
pub fn distance(next: u64, target: u64) -> Option<u16> {
    let dwords = i16::try_from(target.wrapping_sub(next) as i64 / 4);
    dwords.ok().map(|dwords| dwords as u16)
}

/// A branch in the old code, or one that an edit ends with.
#[derive(Clone, Copy)]
pub struct Jump {
    pub site: u64,
    /// The old address behind it.
    pub next: u64,
    pub target: u64,
}

struct Hop {
    /// The old address that its island stands in front of.
    island: u64,
    slot: u32,
    /// The first branch that took it, for errors.
    jump: Jump,
    via: Option<usize>,
}

#[derive(Default)]
pub struct Islands {
    hops: Vec<Hop>,
    /// The hops of each island.
    sizes: BTreeMap<u64, u32>,
    /// By island and final target.
    shared: HashMap<(u64, u64), usize>,
    /// The first hop of each branch that takes any, by the branch's old address.
    routes: HashMap<u64, usize>,
    /// The place for an island in each cell that was tried.
    places: HashMap<u64, Option<u64>>,
    /// What islands must not split, sorted and merged.
    idioms: Vec<Range<u64>>,
    rounds: u32,
}

/// The edits that end with an `s_branch` in place of a long jump.
pub fn shortened_jumps(job: Job<'_>) -> impl Iterator<Item = Jump> {
    job.program
        .long_jumps
        .iter()
        .filter_map(move |&(site, target)| {
            let words = job.plan.replacement(job.program, site)?;
            let next = site + job.program.text.fetch(site)?.size() as u64;
            (words.len() == 1).then_some(Jump { site, next, target })
        })
}

/// The branches in a range of one section.
pub fn branches<'a>(job: Job<'a>, range: Range<u64>) -> impl Iterator<Item = Jump> + 'a {
    let code = job.program.text.of(range.start);
    code.branches.within(range).map(|site| Jump {
        site,
        next: site + 4,
        target: short_target(site, code.word(site)),
    })
}

impl Islands {
    pub fn pieces(&self) -> impl Iterator<Item = Piece> {
        self.sizes.iter().map(|(&old, &hops)| Piece {
            old,
            old_size: 0,
            body: Body::Island(hops),
        })
    }

    fn address(&self, map: &AddressMap, hop: usize) -> u64 {
        let hop = &self.hops[hop];
        map.landing(hop.island) + 4 + 4 * u64::from(hop.slot)
    }

    fn aim(&self, map: &AddressMap, via: Option<usize>, target: u64) -> u64 {
        via.map_or_else(|| map.landing(target), |hop| self.address(map, hop))
    }

    /// The new address at which the branch at `site` is aimed.
    #[inline]
    pub fn destination(&self, map: &AddressMap, site: u64, target: u64) -> u64 {
        let via = (!self.routes.is_empty()).then(|| self.routes.get(&site).copied());
        self.aim(map, via.flatten(), target)
    }

    /// Each hop's old island, new address and new destination.
    pub fn hops<'a>(&'a self, map: &'a AddressMap) -> impl Iterator<Item = (u64, u64, u64)> {
        (self.hops.iter().enumerate()).map(move |(index, hop)| {
            let destination = self.aim(map, hop.via, hop.jump.target);
            (hop.island, self.address(map, index), destination)
        })
    }

    /// Adds hops for all that does not reach, and says whether there was any.
    pub fn extend(&mut self, job: Job, map: &AddressMap, pieces: &[Piece]) -> Result<bool> {
        let is_far = |jump: &Jump| {
            let destination = self.destination(map, jump.site, jump.target);
            distance(map.end(jump.next), destination).is_none()
        };
        let functions = job.program.functions.par_iter();
        let mut far: Vec<Jump> = match map.moves_code() {
            true => (functions.flat_map_iter(|f| branches(job, f.range.clone()).filter(is_far)))
                .collect(),
            false => Vec::new(),
        };
        far.extend(shortened_jumps(job).filter(is_far));
        let known = self.hops.len();
        let mut culprit = far.first().map(|jump| jump.site);
        for jump in far {
            let via = self.routes.get(&jump.site).copied();
            let hop = self.add_hop(job, map, pieces, jump, map.end(jump.next), via)?;
            self.routes.insert(jump.site, hop);
        }
        // New hops join the end of the list, so this carries each chain all the way.
        let mut index = 0;
        while let Some(&Hop { jump, via, .. }) = self.hops.get(index) {
            let next = self.address(map, index) + 4;
            let destination = self.aim(map, via, jump.target);
            let is_far = match index < known {
                true => distance(next, destination).is_none(),
                false => next.abs_diff(destination) > LONGEST_NEW_HOP,
            };
            if is_far {
                culprit.get_or_insert(jump.site);
                self.hops[index].via = Some(self.add_hop(job, map, pieces, jump, next, via)?);
            }
            index += 1;
        }
        self.rounds += 1;
        match culprit {
            Some(site) if self.rounds > ROUNDS => Err(job.program.refuse(site, TOO_DENSE)),
            _ => Ok(culprit.is_some()),
        }
    }

    /// A hop between the branch that ends at the new address `from` and where it is aimed.
    fn add_hop(
        &mut self,
        job: Job,
        map: &AddressMap,
        pieces: &[Piece],
        jump: Jump,
        from: u64,
        via: Option<usize>,
    ) -> Result<usize> {
        let to = self.aim(map, via, jump.target);
        let length = from.abs_diff(to);
        let step = length / length.div_ceil(STRIDE).max(2);
        let wanted = if from < to { from + step } else { from - step };
        let centre = old_address_near(map, wanted) / CELL;
        let around = (0..CELLS_TRIED).flat_map(|n| [centre.saturating_sub(n), centre + n + 1]);
        for cell in [centre / SHARED_CELLS * SHARED_CELLS]
            .into_iter()
            .chain(around)
        {
            let Some(island) = self.place_in(job, pieces, cell) else {
                continue;
            };
            let size = self.sizes.get(&island).copied().unwrap_or(0);
            let start = map.landing(island);
            let end = start + 4 + 4 * u64::from(size);
            let is_on_the_way = from.min(to) < start && end < from.max(to) - 4;
            if !is_on_the_way || from.abs_diff(start).max(from.abs_diff(end)) > LONGEST_NEW_HOP {
                continue;
            }
            if let Some(&hop) = self.shared.get(&(island, jump.target)) {
                return Ok(hop);
            }
            if size < HOPS_PER_ISLAND {
                self.shared.insert((island, jump.target), self.hops.len());
                self.sizes.insert(island, size + 1);
                self.hops.push(Hop {
                    island,
                    slot: size,
                    jump,
                    via,
                });
                return Ok(self.hops.len() - 1);
            }
        }
        Err(job.program.refuse(jump.site, TOO_DENSE))
    }

    /// The first address in a cell in front of which an island may stand; if possible no label, so
    /// that no branch has to pass the island.
    fn place_in(&mut self, job: Job, pieces: &[Piece], cell: u64) -> Option<u64> {
        if self.places.is_empty() {
            self.idioms = idioms(job);
        }
        let idioms = &self.idioms;
        *self.places.entry(cell).or_insert_with(|| {
            let range = cell * CELL..(cell + 1) * CELL;
            let text = &job.program.text;
            let code = text.at(range.start).or_else(|| text.at(range.end - 4))?;
            let range = range.start.max(code.addresses.start)..range.end.min(code.addresses.end);
            let is_free = |&address: &u64| {
                let idiom = idioms.get(idioms.partition_point(|idiom| idiom.end <= address));
                let piece = pieces.get(pieces.partition_point(|piece| piece.old_end() < address));
                code.before(address).is_some()
                    && idiom.is_none_or(|idiom| address <= idiom.start)
                    && piece
                        .is_none_or(|p| address < p.old || !matches!(p.body, Body::Padding { .. }))
                    && rules::may_insert_before(code, address)
            };
            let starts = || code.starts.within(range.clone());
            let plain = starts().filter(|&address| !code.labels.has(address));
            plain.chain(starts()).find(is_free)
        })
    }
}

/// The stretches whose insides must stay together: computed addresses, and prologues.
fn idioms(job: Job) -> Vec<Range<u64>> {
    let computed = job.program.traces.iter().map(|trace| trace.idiom.clone());
    let prologues = (job.entries.iter())
        .map(|entry| entry.address.saturating_sub(4)..entry.prologue_end.max(entry.address + 4));
    let mut idioms: Vec<_> = computed.chain(prologues).collect();
    idioms.sort_by_key(|idiom| idiom.start);
    idioms.dedup_by(|later, first| {
        let overlaps = later.start < first.end;
        first.end = if overlaps {
            first.end.max(later.end)
        } else {
            first.end
        };
        overlaps
    });
    idioms
}

/// An old address whose code is at about `new`.
fn old_address_near(map: &AddressMap, new: u64) -> u64 {
    let position = (map.sections).partition_point(|section| section.new.start <= new);
    let SectionMap { old, spans, .. } = &map.sections[position.saturating_sub(1)];
    let start = map.sections[position.saturating_sub(1)].new.start;
    let (old_base, new_base) = match spans.partition_point(|span| span.new <= new).checked_sub(1) {
        Some(last) => (spans[last].old_end(), spans[last].new_end()),
        None => (old.start, start),
    };
    (old_base + new.saturating_sub(new_base)).min(old.end)
}
