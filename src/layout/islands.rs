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
use super::{AddressMap, Job, New, Old, SectionMap};
use crate::error::Result;
use crate::program::short_target;
use crate::rules::{FixUp, FixUpKind};

pub const REACH: u64 = 128 << 10;
/// The longest hop that is planned; the rest of the reach is for padding that shifts.
const STRIDE: u64 = 124 << 10;
/// The most lanes through one place. They leave 4 KiB of code between islands.
const LANE_LIMIT: usize = 30 << 10;
const ROUNDS: u32 = 12;

const TOO_DENSE: &str = "no chain of branches can carry it: too many cross the same place, or the \
                         way is one block that cannot be split";

/// The 16-bit field for a branch that ends at `next`, if it reaches `target`.
#[inline]
pub fn distance(next: New, target: New) -> Option<u16> {
    let dwords = i16::try_from((target - next) as i64 / 4);
    dwords.ok().map(|dwords| dwords as u16)
}

/// A branch in the old code, in a patch, or in the gateway.
#[derive(Clone, Copy)]
pub struct Jump {
    pub site: Old,
    /// The old address behind it, or behind the instruction that its patch stands for.
    pub next: Old,
    /// The new bytes between its end and that address.
    tail: u32,
    pub target: Old,
}

impl Jump {
    pub fn branch(site: Old, target: Old) -> Self {
        Self {
            site,
            next: site + 4,
            tail: 0,
            target,
        }
    }

    pub fn of(fix_up: &FixUp) -> Self {
        Self {
            site: Old(fix_up.site.start),
            next: Old(fix_up.site.end),
            tail: fix_up.tail,
            target: Old(fix_up.target),
        }
    }

    /// The new address behind it.
    #[inline]
    pub fn new_next(&self, map: &AddressMap) -> New {
        let home = map.holding(self.site);
        home.map_or(self.next.unmoved(), |section| section.end(self.next)) - u64::from(self.tail)
    }

    /// The old addresses in front of which an island is in its way.
    fn way(&self) -> Range<Old> {
        self.next.min(self.target)..self.next.max(self.target)
    }
}

/// The branches in a range of one section.
pub fn branches<'a>(job: Job<'a>, range: Range<u64>) -> impl Iterator<Item = Jump> + 'a {
    let code = job.program.text.of(range.start);
    let sites = code.branches.within(range);
    sites.map(|site| Jump::branch(Old(site), Old(short_target(site, code.word(site)))))
}

struct Island {
    /// The old address that it stands in front of.
    old: Old,
    /// The old target of each slot, sorted.
    targets: Vec<Old>,
}

#[derive(Default)]
pub struct Islands {
    /// By address.
    islands: Vec<Island>,
    /// The targets of the gateway, a row of branches directly in front of the code, sorted.
    gated: Vec<Old>,
    /// The longest branch of each lane, by its target and whether it goes forward.
    lanes: BTreeMap<(Old, bool), Jump>,
    rounds: u32,
}

impl Islands {
    pub fn with_gateway(gated: &[Old]) -> Self {
        Self {
            gated: gated.to_vec(),
            ..Self::default()
        }
    }

    pub fn gateway_size(&self) -> u64 {
        4 * self.gated.len() as u64
    }

    /// The gateway's branch to a target, and where that is aimed.
    pub fn gateway_slot(&self, map: &AddressMap, target: Old) -> Option<(New, New)> {
        let jump = self.gateway_jump(map, self.gated.binary_search(&target).ok()?);
        Some((jump.new_next(map) - 4, self.destination(map, &jump)))
    }

    fn gateway_jump(&self, map: &AddressMap, slot: usize) -> Jump {
        let start = map.sections[0].old.start;
        Jump {
            site: start,
            next: start,
            tail: 4 * (self.gated.len() - 1 - slot) as u32,
            target: self.gated[slot],
        }
    }

    pub fn pieces(&self) -> impl Iterator<Item = Piece> {
        self.islands.iter().map(|island| Piece {
            old: island.old,
            old_size: 0,
            body: Body::Island(island.targets.len() as u32),
        })
    }

    /// The new address at which a branch is aimed.
    #[inline]
    pub fn destination(&self, map: &AddressMap, jump: &Jump) -> New {
        match self.islands.is_empty() {
            true => map.landing(jump.target),
            false => self.next_stop(map, jump.new_next(map), jump.next..jump.next, jump.target),
        }
    }

    /// The new address of each slot of the island in front of `old`, and its destination.
    pub fn hops(&self, map: &AddressMap, old: Old) -> impl Iterator<Item = (New, New)> {
        let island = &self.islands[self.before(old)];
        let first = map.landing(old) + 4;
        let slots = (0..).map(move |index| first + 4 * index);
        (slots.zip(&island.targets))
            .map(move |(slot, &to)| (slot, self.next_stop(map, slot + 4, old..old + 1, to)))
    }

    fn before(&self, old: Old) -> usize {
        self.islands.partition_point(|island| island.old < old)
    }

    /// The target if it is in reach of `from`, or else its slot in the next island beyond `here`.
    fn next_stop(&self, map: &AddressMap, from: New, here: Range<Old>, target: Old) -> New {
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
        let falls_short = |j: &Jump| distance(j.new_next(map), self.destination(map, j)).is_none();
        let mut far = select(job, map, falls_short);
        let gateway = (0..self.gated.len()).map(|slot| self.gateway_jump(map, slot));
        far.extend(gateway.filter(falls_short));
        let Some(first) = far.first() else {
            return self.check_hops(job, map).map(|()| false);
        };
        if self.rounds == ROUNDS {
            return Err(job.program.refuse(first.site.0, TOO_DENSE));
        }
        // Islands push other branches out of reach. Taking ever shorter ones ends that quickly.
        if self.rounds > 0 {
            let longest = REACH.saturating_sub(1024 << (2 * self.rounds));
            far.extend(select(job, map, |jump| {
                let near = self
                    .islands
                    .get(self.before(Old(jump.site.0.saturating_sub(REACH))));
                near.is_some_and(|island| island.old < jump.site + REACH)
                    && jump.new_next(map).0.abs_diff(map.landing(jump.target).0) > longest
            }));
        }
        self.rounds += 1;
        for jump in far {
            let key = (jump.target, jump.next <= jump.target);
            let longest = self.lanes.entry(key).or_insert(jump);
            if longest.next.0.abs_diff(jump.target.0) < jump.next.0.abs_diff(jump.target.0) {
                *longest = jump;
            }
        }
        Ok(true)
    }

    /// Padding for an alignment of several KiB can take more than a hop has to spare.
    fn check_hops(&self, job: Job, map: &AddressMap) -> Result<()> {
        let reaches = |(slot, destination): (New, New)| distance(slot + 4, destination).is_some();
        let mut islands = self.islands.iter();
        match islands.find(|island| !self.hops(map, island.old).all(reaches)) {
            Some(island) => Err(job.program.refuse(island.old.0, TOO_DENSE)),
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
        let (mut open, mut last) = (Vec::new(), Old(0));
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
            let too_dense = || job.program.refuse(site.0, TOO_DENSE);
            if open.len() > LANE_LIMIT {
                return Err(too_dense());
            }
            let mut limit = front(last) + STRIDE - 4 * open.len() as u64;
            while let Some(lane) = lanes.next_if(|lane| front(lane.way().start) + 4 <= limit) {
                open.push(lane);
                limit = limit - 4;
            }
            if open.iter().all(|lane| map.landing(lane.way().end) <= limit) {
                open.clear();
                continue;
            }
            last =
                (places.late_in(last + 4..old_address_near(map, limit))).ok_or_else(too_dense)?;
            open.retain(|lane| last < lane.way().end);
            let passing = open.iter().filter(|lane| lane.way().start <= last);
            let mut targets: Vec<Old> = passing.map(|lane| lane.target).collect();
            targets.sort_unstable();
            (self.islands).extend((!targets.is_empty()).then_some(Island { old: last, targets }));
        }
    }
}

/// The branches that `is_wanted` picks, of those whose distance can have changed.
fn select(job: Job, map: &AddressMap, is_wanted: impl Fn(&Jump) -> bool + Sync) -> Vec<Jump> {
    let functions = job.program.functions.par_iter().filter(|function| {
        let Range { start, end } = Old::range(&function.range);
        let size = map.end(end).0.abs_diff(map.start(start).0);
        !function.keeps_branches || size >= STRIDE
    });
    let mut jumps: Vec<Jump> = match map.moves_code() {
        true => (functions.flat_map_iter(|f| branches(job, f.range.clone()).filter(&is_wanted)))
            .collect(),
        false => Vec::new(),
    };
    let patched = job
        .plan
        .fix_ups()
        .filter(|fix_up| fix_up.kind == FixUpKind::Branch);
    jumps.extend(patched.map(Jump::of).filter(is_wanted));
    jumps
}

/// The last old address whose code starts no later than `new`.
fn old_address_near(map: &AddressMap, new: New) -> Old {
    let position = (map.sections).partition_point(|section| section.new.start <= new);
    let SectionMap { old, spans, .. } = &map.sections[position.saturating_sub(1)];
    let start = map.sections[position.saturating_sub(1)].new.start;
    let (old_base, new_base) = match spans.partition_point(|span| span.new <= new).checked_sub(1) {
        Some(last) if new < spans[last].new_end() => return spans[last].old,
        Some(last) => (spans[last].old_end(), spans[last].new_end()),
        None => (old.start, start),
    };
    (old_base + (new.max(new_base) - new_base)).min(old.end)
}
