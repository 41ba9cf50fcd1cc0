//! Carries branches that no longer reach their targets.
//!
//! A branch reaches 128 KiB. One that must go further lands on an `s_branch` in an island on the
//! way, and on as many more as it takes; that needs no register and changes no state.
//!
//! All far branches to one target from one side share a *route*, which has a slot in every island
//! that it passes. Slots are sorted by target, so a hop between two islands crosses each other
//! route at most once. One sweep can therefore space the islands, however dense the branches are.

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;

use super::island_places::Places;
use super::piece::{Piece, PieceKind};
use super::{AddressMap, LayoutInput, New, Old, SectionMap};
use crate::error::Result;
use crate::program::branch_target_of;
use crate::rules::{FixUp, FixUpKind};

pub const REACH: u64 = 128 << 10;
/// The longest hop that is planned; the rest of the reach is for padding that shifts.
const STRIDE: u64 = 124 << 10;
/// The most routes through one place. They leave 4 KiB of code between islands.
const ROUTE_LIMIT: usize = 30 << 10;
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
pub struct Branch {
    pub site: Old,
    /// The old address behind it, or behind the instruction that its patch stands for.
    pub next: Old,
    /// The new bytes between its end and that address.
    tail: u32,
    pub target: Old,
}

impl Branch {
    pub fn copied(site: Old, target: Old) -> Self {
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
        let section = map.holding(self.site);
        section.map_or(self.next.unmoved(), |section| section.end(self.next)) - u64::from(self.tail)
    }

    /// The old addresses that it passes. An island in front of any of them makes it longer.
    fn way(&self) -> Range<Old> {
        self.next.min(self.target)..self.next.max(self.target)
    }
}

/// The branches in a range of one section.
pub fn branches<'a>(
    input: LayoutInput<'a>,
    range: Range<u64>,
) -> impl Iterator<Item = Branch> + 'a {
    let code = input.program.text.of(range.start);
    let sites = code.branches.within(range);
    sites.map(|site| Branch::copied(Old(site), Old(branch_target_of(site, code.word(site)))))
}

struct Island {
    /// The old address that it stands in front of.
    old: Old,
    /// The old target of each slot, sorted.
    targets: Vec<Old>,
}

#[derive(Default)]
pub struct IslandPlan {
    /// By address.
    islands: Vec<Island>,
    /// The targets of the gateway, a row of branches directly in front of the code, sorted.
    gated: Vec<Old>,
    /// The longest branch of each route, by its target and whether it goes forward.
    routes: BTreeMap<(Old, bool), Branch>,
    rounds: u32,
}

impl IslandPlan {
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
        let branch = self.gateway_branch(map, self.gated.binary_search(&target).ok()?);
        Some((branch.new_next(map) - 4, self.destination(map, &branch)))
    }

    fn gateway_branch(&self, map: &AddressMap, slot: usize) -> Branch {
        let start = map.sections[0].old.start;
        Branch {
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
            kind: PieceKind::Island(island.targets.len() as u32),
        })
    }

    /// The new address at which a branch is aimed.
    #[inline]
    pub fn destination(&self, map: &AddressMap, branch: &Branch) -> New {
        match self.islands.is_empty() {
            true => map.landing(branch.target),
            false => self.next_stop(
                map,
                branch.new_next(map),
                branch.next..branch.next,
                branch.target,
            ),
        }
    }

    /// The new address of each slot of the island in front of `old`, and its destination.
    pub fn hops(&self, map: &AddressMap, old: Old) -> impl Iterator<Item = (New, New)> {
        let island = &self.islands[self.before(old)];
        let first = map.landing(old) + 4;
        let slots = (0..).map(move |index| first + 4 * index);
        slots
            .zip(&island.targets)
            .map(move |(slot, &to)| (slot, self.next_stop(map, slot + 4, old..old + 1, to)))
    }

    fn before(&self, old: Old) -> usize {
        self.islands.partition_point(|island| island.old < old)
    }

    /// Where a branch that ends at `from` must lead: to its target if that is in reach, or else to
    /// the target's slot in the next island on the way. `here` holds the islands that do not count
    /// as next.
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

    /// Gives a route to each branch that falls short in `map`, and says whether there was any.
    pub fn add_routes(&mut self, input: LayoutInput, map: &AddressMap) -> Result<bool> {
        let falls_short =
            |b: &Branch| distance(b.new_next(map), self.destination(map, b)).is_none();
        let mut far = select(input, map, falls_short);
        let gateway = (0..self.gated.len()).map(|slot| self.gateway_branch(map, slot));
        far.extend(gateway.filter(falls_short));
        let Some(first) = far.first() else {
            return self.check_hops(input, map).map(|()| false);
        };
        if self.rounds == ROUNDS {
            return Err(input.program.refuse(first.site.0, TOO_DENSE));
        }
        // Islands push other branches out of reach. So each round also gives routes to shorter
        // branches near islands, which ends that quickly.
        if self.rounds > 0 {
            let longest = REACH.saturating_sub(1024 << (2 * self.rounds));
            far.extend(select(input, map, |branch| {
                let near = self
                    .islands
                    .get(self.before(Old(branch.site.0.saturating_sub(REACH))));
                near.is_some_and(|island| island.old < branch.site + REACH)
                    && branch
                        .new_next(map)
                        .0
                        .abs_diff(map.landing(branch.target).0)
                        > longest
            }));
        }
        self.rounds += 1;
        for branch in far {
            let key = (branch.target, branch.next <= branch.target);
            let longest = self.routes.entry(key).or_insert(branch);
            if longest.next.0.abs_diff(branch.target.0) < branch.next.0.abs_diff(branch.target.0) {
                *longest = branch;
            }
        }
        Ok(true)
    }

    /// Refuses a hop that does not reach. Padding for an alignment of several KiB can cause that.
    fn check_hops(&self, input: LayoutInput, map: &AddressMap) -> Result<()> {
        let reaches = |(slot, destination): (New, New)| distance(slot + 4, destination).is_some();
        let mut islands = self.islands.iter();
        match islands.find(|island| !self.hops(map, island.old).all(reaches)) {
            Some(island) => Err(input.program.refuse(island.old.0, TOO_DENSE)),
            None => Ok(()),
        }
    }

    /// Places the islands afresh, given the map and the pieces of the code without any.
    pub fn place(&mut self, input: LayoutInput, map: &AddressMap, pieces: &[Piece]) -> Result<()> {
        let places = Places::new(input, pieces);
        // `AddressMap::end` would look for the start of a section in the section before it.
        let front = |old| {
            map.holding(old)
                .map_or_else(|| map.end(old), |section| section.end(old))
        };
        let mut routes: Vec<&Branch> = self.routes.values().collect();
        routes.sort_by_key(|route| route.way().start);
        let mut routes = routes.into_iter().peekable();
        let (mut open, mut last) = (Vec::new(), Old(0));
        self.islands.clear();
        loop {
            if open.is_empty() {
                let Some(route) = routes.next() else {
                    return Ok(());
                };
                last = route.way().start;
                open.push(route);
            }
            let site = open[0].site;
            let too_dense = || input.program.refuse(site.0, TOO_DENSE);
            if open.len() > ROUTE_LIMIT {
                return Err(too_dense());
            }
            let mut limit = front(last) + STRIDE - 4 * open.len() as u64;
            while let Some(route) = routes.next_if(|route| front(route.way().start) + 4 <= limit) {
                open.push(route);
                limit = limit - 4;
            }
            if open
                .iter()
                .all(|route| map.landing(route.way().end) <= limit)
            {
                open.clear();
                continue;
            }
            last = places
                .late_in(last + 4..old_address_near(map, limit))
                .ok_or_else(too_dense)?;
            open.retain(|route| last < route.way().end);
            let passing = open.iter().filter(|route| route.way().start <= last);
            let mut targets: Vec<Old> = passing.map(|route| route.target).collect();
            targets.sort_unstable();
            self.islands
                .extend((!targets.is_empty()).then_some(Island { old: last, targets }));
        }
    }
}

/// Of the branches whose distance can have changed, those that `is_wanted` picks.
fn select(
    input: LayoutInput,
    map: &AddressMap,
    is_wanted: impl Fn(&Branch) -> bool + Sync,
) -> Vec<Branch> {
    let functions = input.program.functions.par_iter().filter(|function| {
        let Range { start, end } = Old::range(&function.range);
        let size = map.end(end).0.abs_diff(map.start(start).0);
        !function.has_only_local_branches || size >= STRIDE
    });
    let mut branchs: Vec<Branch> = match map.moves_code() {
        true => functions
            .flat_map_iter(|f| branches(input, f.range.clone()).filter(&is_wanted))
            .collect(),
        false => Vec::new(),
    };
    let patched = input
        .plan
        .fix_ups()
        .filter(|fix_up| fix_up.kind == FixUpKind::Branch);
    branchs.extend(patched.map(Branch::of).filter(is_wanted));
    branchs
}

/// The last old address whose code starts no later than `new`.
fn old_address_near(map: &AddressMap, new: New) -> Old {
    let position = map
        .sections
        .partition_point(|section| section.new.start <= new);
    let SectionMap { old, spans, .. } = &map.sections[position.saturating_sub(1)];
    let start = map.sections[position.saturating_sub(1)].new.start;
    let (old_base, new_base) = match spans.partition_point(|span| span.new <= new).checked_sub(1) {
        Some(last) if new < spans[last].new_end() => return spans[last].old,
        Some(last) => (spans[last].old_end(), spans[last].new_end()),
        None => (old.start, start),
    };
    (old_base + (new.max(new_base) - new_base)).min(old.end)
}
