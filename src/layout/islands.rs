//! Carries branches that no longer reach their targets.
//!
//! A branch reaches 128 KiB. One that must go further lands on an `s_branch` in an island on the
//! way, and on as many more as it takes; that needs no register and changes no state.
//!
//! The far branches to one target from one side share a lane, which has a slot in every island that
//! it passes. Slots are sorted by target, so a hop between two islands crosses each other lane at
//! most once. One sweep can therefore space the islands, however dense the branches are.

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;

use super::island_places::Places;
use super::piece::{Body, Piece};
use super::{AddressMap, Job, SectionMap};
use crate::error::Result;
use crate::program::short_target;

const REACH: u64 = 128 << 10;
/// The longest hop that is planned; the rest of the reach is for padding that shifts.
const STRIDE: u64 = 124 << 10;
/// The most lanes through one place. They leave 4 KiB of code between islands.
const LANE_LIMIT: usize = 30 << 10;
const ROUNDS: u32 = 12;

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

impl Jump {
    /// The old addresses in front of which an island is in its way.
    fn way(&self) -> Range<u64> {
        self.next.min(self.target)..self.next.max(self.target)
    }
}

/// The edits that end with an `s_branch` in place of a long jump.
fn shortened_jumps(job: Job<'_>) -> impl Iterator<Item = Jump> {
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

struct Island {
    /// The old address that it stands in front of.
    old: u64,
    /// The old target of each slot, sorted.
    targets: Vec<u64>,
}

#[derive(Default)]
pub struct Islands {
    /// By address.
    islands: Vec<Island>,
    /// The longest branch of each lane, by its target and whether it goes forward.
    lanes: BTreeMap<(u64, bool), Jump>,
    rounds: u32,
}

impl Islands {
    pub fn pieces(&self) -> impl Iterator<Item = Piece> {
        self.islands.iter().map(|island| Piece {
            old: island.old,
            old_size: 0,
            body: Body::Island(island.targets.len() as u32),
        })
    }

    /// The new address at which a branch is aimed.
    #[inline]
    pub fn destination(&self, map: &AddressMap, jump: &Jump) -> u64 {
        match self.islands.is_empty() {
            true => map.landing(jump.target),
            false => self.next_stop(map, map.end(jump.next), jump.next..jump.next, jump.target),
        }
    }

    /// The new address of each slot of the island in front of `old`, and its destination.
    pub fn hops(&self, map: &AddressMap, old: u64) -> impl Iterator<Item = (u64, u64)> {
        let island = &self.islands[self.before(old)];
        let slots = (map.landing(old) + 4..).step_by(4);
        (slots.zip(&island.targets))
            .map(move |(slot, &to)| (slot, self.next_stop(map, slot + 4, old..old + 1, to)))
    }

    fn before(&self, old: u64) -> usize {
        self.islands.partition_point(|island| island.old < old)
    }

    /// The target if it is in reach of `from`, or else its slot in the next island beyond `here`.
    fn next_stop(&self, map: &AddressMap, from: u64, here: Range<u64>, target: u64) -> u64 {
        let goal = map.landing(target);
        let slot = || {
            let island = match from <= goal {
                true => self.islands.get(self.before(here.end))?,
                false => self.islands[..self.before(here.start)].last()?,
            };
            let index = island.targets.binary_search(&target).ok()?;
            Some(map.landing(island.old) + 4 + 4 * index as u64)
        };
        match distance(from, goal) {
            Some(_) => goal,
            None => slot().unwrap_or(goal),
        }
    }

    /// Gives a lane to each branch that falls short in `map`, and says whether there was any.
    pub fn add_lanes(&mut self, job: Job, map: &AddressMap) -> Result<bool> {
        let falls_short = |j: &Jump| distance(map.end(j.next), self.destination(map, j)).is_none();
        let mut far = select(job, map, falls_short);
        let Some(first) = far.first() else {
            return self.check_hops(job, map).map(|()| false);
        };
        if self.rounds == ROUNDS {
            return Err(job.program.refuse(first.site, TOO_DENSE));
        }
        // Islands push other branches out of reach. Taking ever shorter ones ends that quickly.
        if self.rounds > 0 {
            let longest = REACH.saturating_sub(1024 << (2 * self.rounds));
            far.extend(select(job, map, |jump| {
                let near = self
                    .islands
                    .get(self.before(jump.site.saturating_sub(REACH)));
                near.is_some_and(|island| island.old < jump.site + REACH)
                    && map.end(jump.next).abs_diff(map.landing(jump.target)) > longest
            }));
        }
        self.rounds += 1;
        for jump in far {
            let key = (jump.target, jump.next <= jump.target);
            let longest = self.lanes.entry(key).or_insert(jump);
            if longest.next.abs_diff(jump.target) < jump.next.abs_diff(jump.target) {
                *longest = jump;
            }
        }
        Ok(true)
    }

    /// Padding for an alignment of several KiB can take more than a hop has to spare.
    fn check_hops(&self, job: Job, map: &AddressMap) -> Result<()> {
        let reaches = |(slot, destination): (u64, u64)| distance(slot + 4, destination).is_some();
        let mut islands = self.islands.iter();
        match islands.find(|island| !self.hops(map, island.old).all(reaches)) {
            Some(island) => Err(job.program.refuse(island.old, TOO_DENSE)),
            None => Ok(()),
        }
    }

    /// Places the islands afresh, given the map and the pieces of the code without any.
    pub fn place(&mut self, job: Job, map: &AddressMap, pieces: &[Piece]) -> Result<()> {
        let places = Places::new(job, pieces);
        // What ends at a section's start is not in that section.
        let front = |old| {
            map.holding(old)
                .map_or_else(|| map.end(old), |section| section.end(old))
        };
        let mut lanes: Vec<&Jump> = self.lanes.values().collect();
        lanes.sort_by_key(|lane| lane.way().start);
        let mut lanes = lanes.into_iter().peekable();
        let (mut open, mut last) = (Vec::new(), 0);
        self.islands.clear();
        loop {
            if open.is_empty() {
                let Some(lane) = lanes.next() else {
                    return Ok(());
                };
                last = lane.way().start;
                open.push(lane);
            }
            let site = open[0].site;
            let too_dense = || job.program.refuse(site, TOO_DENSE);
            if open.len() > LANE_LIMIT {
                return Err(too_dense());
            }
            let mut limit = front(last) + STRIDE - 4 * open.len() as u64;
            while let Some(lane) = lanes.next_if(|lane| front(lane.way().start) + 4 <= limit) {
                open.push(lane);
                limit -= 4;
            }
            if open.iter().all(|lane| map.landing(lane.way().end) <= limit) {
                open.clear();
                continue;
            }
            last =
                (places.late_in(last + 4..old_address_near(map, limit))).ok_or_else(too_dense)?;
            open.retain(|lane| last < lane.way().end);
            let passing = open.iter().filter(|lane| lane.way().start <= last);
            let mut targets: Vec<u64> = passing.map(|lane| lane.target).collect();
            targets.sort_unstable();
            (self.islands).extend((!targets.is_empty()).then_some(Island { old: last, targets }));
        }
    }
}

/// The branches that `is_wanted` picks, of those whose distance can have changed.
fn select(job: Job, map: &AddressMap, is_wanted: impl Fn(&Jump) -> bool + Sync) -> Vec<Jump> {
    let functions = job.program.functions.par_iter().filter(|function| {
        let size = map
            .end(function.range.end)
            .abs_diff(map.start(function.range.start));
        !function.keeps_branches || size >= STRIDE
    });
    let mut jumps: Vec<Jump> = match map.moves_code() {
        true => (functions.flat_map_iter(|f| branches(job, f.range.clone()).filter(&is_wanted)))
            .collect(),
        false => Vec::new(),
    };
    jumps.extend(shortened_jumps(job).filter(is_wanted));
    jumps
}

/// The last old address whose code starts no later than `new`.
fn old_address_near(map: &AddressMap, new: u64) -> u64 {
    let position = (map.sections).partition_point(|section| section.new.start <= new);
    let SectionMap { old, spans, .. } = &map.sections[position.saturating_sub(1)];
    let start = map.sections[position.saturating_sub(1)].new.start;
    let (old_base, new_base) = match spans.partition_point(|span| span.new <= new).checked_sub(1) {
        Some(last) if new < spans[last].new_end() => return spans[last].old,
        Some(last) => (spans[last].old_end(), spans[last].new_end()),
        None => (old.start, start),
    };
    (old_base + new.saturating_sub(new_base)).min(old.end)
}
