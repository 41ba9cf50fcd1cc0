//! Thunks: jumps that stand at old addresses, so that kept addresses still lead to their code.
//!
//! The old range keeps its data and holds nothing else but zeros, which fault when they run. Each
//! thunk takes the first of these forms that is possible:
//!
//! ```text
//! near        s_branch body
//!
//! far         s_wait_kmcnt 0               a load may still be on its way into the pair
//!             s_get_pc_i64 s[N:N+1]
//!             s_add_nc_u64 s[N:N+1], s[N:N+1], distance
//!             s_set_pc_i64 s[N:N+1]
//!
//! displaced   s_branch to a far jump nearby
//!
//! shared      s_wait_kmcnt 0
//!             s_call_i64 s[N:N+1], relay
//!
//! hopping     s_branch along further branches
//! ```
//!
//! A shared thunk serves in a long run of functions that are each smaller than a far jump. Its
//! relay adds one constant to the return address and jumps there. At that address, in a section
//! behind the code, stands the far jump to the body.
//!
//! A hopping thunk serves where no SGPR pair is free. Its branches cross the old range to the
//! gateway, a row of branches in front of the new code, and islands carry it on from there.

use std::cell::LazyCell;
use std::ops::Range;

use super::emit::Window;
use super::free_space::FreeSpace;
use super::islands::{REACH, distance};
use super::thunk_code::{ThunkCode, ThunkEncoder};
use super::{Arrangement, LayoutInput, New, Old};
use crate::elf::{Draft, Image, PAGE};
use crate::error::{Error, Result};
use crate::program::{FETCH_AHEAD, Program, Registers, S_CODE_END, THUNK_SECTION, within};

/// A far jump with its wait and a 32-bit distance, or without the wait and with a 64-bit one.
const FAR_SIZE: u64 = 20;
const SHARED_SIZE: u64 = 8;
/// The thunks of one relay lie within this many bytes, so that they can share their hops.
const RELAY_SPAN: u64 = 96 << 10;
/// A relay's far jumps lie as far apart as its thunks, so a gap wider than this starts another.
const RELAY_GAP: u64 = 1 << 10;
const WRITE_CHUNK: usize = 2 << 20;

pub const NO_WAY: &str = "a pointer leads here, and no thunk can reach the new code: there is no room \
                      or no free SGPR pair for a far jump, and no way for branches";

pub struct PlannedThunk {
    pub address: Old,
    /// The new place of the instruction that stood there.
    body: New,
    /// The bytes at that address.
    pub size: u64,
    /// The first SGPR of the pair that it overwrites.
    pub pair: Option<u8>,
}

/// A new section. If it lies in the old range, `old` is the section whose addresses it takes over.
struct ThunkSection {
    addresses: Range<New>,
    old: Option<usize>,
    /// Its index, once it is in the draft.
    index: usize,
}

#[derive(Default)]
pub struct Thunks {
    /// By address.
    pub list: Vec<PlannedThunk>,
    /// The code of every thunk, hop and relay, by address.
    parts: Vec<(New, ThunkCode)>,
    /// By address.
    sections: Vec<ThunkSection>,
}

pub enum Routing {
    Done(Thunks),
    /// These thunks must hop, and the gateway lacks a branch for some of them.
    NeedsGateway(Vec<Old>),
}

/// Whether the old range of the code must stay mapped, for kept addresses or for data.
pub fn keeps_old_range(program: &Program) -> bool {
    let is_code = |&value: &u64| program.text.at(value).is_some();
    !program.object.is_relocatable()
        && (!program.functions.data.is_empty() || program.addresses.kept.iter().any(is_code))
}

struct Router<'a> {
    program: &'a Program<'a>,
    arrangement: &'a Arrangement,
    free: FreeSpace,
    parts: Vec<(New, ThunkCode)>,
}

/// The thunks that can neither branch nor jump to their bodies.
#[derive(Default)]
struct Deferred {
    /// Each with the first SGPR of its pair.
    shared: Vec<(Old, u8)>,
    /// Sorted.
    hopping: Vec<Old>,
}

/// Shared thunks that have one relay.
struct Relay {
    pair: u8,
    /// By address.
    thunks: Vec<Old>,
}

/// Chooses the form of each thunk, and the places of all that it needs.
pub fn route(input: LayoutInput, arrangement: &Arrangement) -> Result<Routing> {
    let program = input.program;
    let (mut list, free) = choose_forms(program, arrangement);
    let mut router = Router {
        program,
        arrangement,
        free: FreeSpace::new(FAR_SIZE, free),
        parts: Vec::with_capacity(2 * list.len()),
    };
    let held_back = router.add_space_behind_sections();
    let Deferred { shared, hopping } = router.route_direct(&mut list);
    let Arrangement { map, islands, .. } = arrangement;
    if hopping
        .iter()
        .any(|&at| islands.gateway_slot(map, at).is_none())
    {
        return Ok(Routing::NeedsGateway(hopping));
    }
    held_back
        .into_iter()
        .for_each(|range| router.free.add(range));
    let behind = router.share(&shared)?;
    let gateway = router.hop(&hopping)?;
    let Router { mut parts, .. } = router;
    parts.sort_unstable_by_key(|part| part.0);
    let appended = [gateway, behind]
        .into_iter()
        .filter(|range| !range.is_empty());
    let appended = appended.map(|addresses| ThunkSection {
        addresses,
        old: None,
        index: 0,
    });
    let sections = old_ranges(program, &parts, arrangement.front())
        .chain(appended)
        .collect();
    Ok(Routing::Done(Thunks {
        list,
        parts,
        sections,
    }))
}

/// The thunks, each with the most bytes that it can use where it stands, and the free words.
fn choose_forms(
    program: &Program,
    arrangement: &Arrangement,
) -> (Vec<PlannedThunk>, Vec<Range<New>>) {
    let occupied = LazyCell::new(|| program.occupied_sgprs(|_| false));
    let (mut list, mut free) = (Vec::new(), Vec::new());
    for code in &program.text.sections {
        let kept = within(&program.entries.kept, &code.addresses, |&at| at);
        let data = within(&program.functions.data, &code.addresses, |d| d.start);
        let mut taken: Vec<_> = kept.iter().map(|&at| (at..at + 4, true)).collect();
        taken.extend(data.iter().map(|data| (data.clone(), false)));
        taken.sort_by_key(|(range, _)| range.start);
        let end = code.addresses.end / 4 * 4;
        let first = taken.first().map_or(end, |(range, _)| range.start);
        free.push(New(code.addresses.start)..New(first));
        for (position, (range, is_thunk)) in taken.iter().enumerate() {
            let next = taken.get(position + 1).map_or(end, |(next, _)| next.start);
            let mut used = range.end;
            if *is_thunk {
                let address = Old(range.start);
                let goal = arrangement.map.landing(address);
                let is_far = distance(address.unmoved() + 4, goal).is_none();
                // A 32-bit distance must mean the same whether it is signed or not.
                let pair = (is_far && goal - address.unmoved() <= i32::MAX as u64)
                    .then(|| free_pair(program, &occupied, range.start))
                    .flatten();
                let sizes = [FAR_SIZE, SHARED_SIZE]
                    .into_iter()
                    .filter(|_| pair.is_some());
                let size = sizes
                    .chain([4])
                    .find(|size| range.start + size <= next)
                    .unwrap_or(4);
                used = range.start + size;
                list.push(PlannedThunk {
                    address,
                    body: goal,
                    size,
                    pair,
                });
            }
            free.push(New(used)..New(next));
        }
    }
    (list, free)
}

/// An SGPR pair that is dead when control arrives at an address.
fn free_pair(program: &Program, occupied: &Registers, address: u64) -> Option<u8> {
    occupied
        .free_sgprs(2, 0)
        .or_else(|| program.live_sgprs(address).free_sgprs(2, 0))
}

/// Where a branch at an address can lead.
fn within_reach(branch: New) -> Range<New> {
    New((branch.0 + 4).saturating_sub(REACH))..branch + 4 + REACH
}

/// A section for the part of each old section that still holds thunks, data or kept addresses.
fn old_ranges<'a>(
    program: &'a Program,
    parts: &'a [(New, ThunkCode)],
    limit: New,
) -> impl Iterator<Item = ThunkSection> + 'a {
    program.text.sections.iter().filter_map(move |code| {
        let own = code.addresses.start..program.object.room_behind(code.section).min(limit.0);
        let parts = within(parts, &own, |part| part.0.0);
        let parts = [parts.first(), parts.last()].into_iter().flatten();
        let kept = program.addresses.kept_within(&code.addresses);
        let kept = [kept.first(), kept.last()].into_iter().flatten();
        let data = within(&program.functions.data, &own, |data| data.start);
        let needed = parts
            .map(|(start, part)| start.0..start.0 + part.size(*start))
            .chain(kept.map(|value| value / 4 * 4..(value / 4 * 4 + 4).min(code.addresses.end)))
            .chain([data.first(), data.last()].into_iter().flatten().cloned());
        let all = needed.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end))?;
        Some(ThunkSection {
            addresses: New::range(&all),
            old: Some(code.section),
            index: 0,
        })
    })
}

impl Router<'_> {
    fn goal(&self, thunk: Old) -> New {
        self.arrangement.map.landing(thunk)
    }

    fn no_way(&self, thunk: Old) -> Error {
        self.program.refuse(thunk.0, NO_WAY)
    }

    fn branch(&mut self, address: New, target: New) {
        self.parts.push((address, ThunkCode::Branch { target }));
    }

    fn far(&mut self, address: New, pair: u8, target: New) {
        self.parts
            .push((address, ThunkCode::WaitAndJump { pair, target }));
    }

    /// Makes half of the gap behind each section free space. Returns the other halves, which are
    /// held back for relays and hops.
    fn add_space_behind_sections(&mut self) -> Vec<Range<New>> {
        let program = self.program;
        let halves = program.text.sections.iter().map(|code| {
            let end = New(code.addresses.end).aligned(4);
            let limit = New(program.object.room_behind(code.section) / 4 * 4);
            let limit = limit.min(end + PAGE).min(self.arrangement.front()).max(end);
            let middle = end + (limit - end) / 8 * 4;
            self.free.add(end..middle);
            middle..limit
        });
        halves.collect()
    }

    /// Routes the near, far and displaced thunks, and returns the others.
    fn route_direct(&mut self, thunks: &mut [PlannedThunk]) -> Deferred {
        let mut deferred = Deferred::default();
        // A thunk with only one word has the fewest other forms, so it gets space first.
        let (small, large): (Vec<_>, Vec<_>) = thunks.iter_mut().partition(|t| t.size == 4);
        for thunk in small.into_iter().chain(large) {
            let start = thunk.address.unmoved();
            match thunk.pair {
                None if distance(start + 4, thunk.body).is_some() => self.branch(start, thunk.body),
                Some(pair) if thunk.size == FAR_SIZE => self.far(start, pair, thunk.body),
                Some(pair) => match self.free.take_large(within_reach(start)) {
                    Some(place) => {
                        thunk.size = 4;
                        self.branch(start, place);
                        self.far(place, pair, thunk.body);
                    }
                    None if thunk.size == SHARED_SIZE => {
                        deferred.shared.push((thunk.address, pair))
                    }
                    None => {
                        thunk.pair = None;
                        deferred.hopping.push(thunk.address);
                    }
                },
                None => deferred.hopping.push(thunk.address),
            }
        }
        deferred.hopping.sort_unstable();
        deferred
    }

    /// Lays branches from `start` on until one can reach `goal`, which lies ahead. Returns where a
    /// branch at `start` must lead.
    fn hops(&mut self, start: New, goal: New) -> Option<New> {
        let mut stops = vec![start];
        let mut limit = start + 4 + REACH;
        while goal >= limit {
            let stop = self.free.take_last_word(*stops.last()? + 4..limit)?;
            stops.push(stop);
            limit = stop + 4 + REACH;
        }
        stops.push(goal);
        stops[1..]
            .windows(2)
            .for_each(|hop| self.branch(hop[0], hop[1]));
        Some(stops[1])
    }

    /// Routes the shared thunks, and returns the addresses of their far jumps.
    fn share(&mut self, thunks: &[(Old, u8)]) -> Result<Range<New>> {
        let start = self.arrangement.end().aligned(PAGE);
        let mut next = start;
        for Relay { pair, thunks } in relays(thunks) {
            let (first, last) = (thunks[0].unmoved(), thunks[thunks.len() - 1].unmoved());
            let near = within_reach(last + 4).start..New(u64::MAX);
            let relay = self
                .free
                .take_large(near)
                .ok_or_else(|| self.no_way(thunks[0]))?;
            let stop = self
                .hops(first + 4, relay)
                .ok_or_else(|| self.no_way(thunks[0]))?;
            let shift = next - (first + SHARED_SIZE);
            self.parts.push((relay, ThunkCode::Relay { pair, shift }));
            for &thunk in &thunks {
                let (start, link) = (thunk.unmoved(), thunk.unmoved() + SHARED_SIZE);
                distance(link, stop).ok_or_else(|| self.no_way(thunk))?;
                let target = self.goal(thunk);
                self.parts
                    .push((start, ThunkCode::WaitAndCall { pair, target: stop }));
                self.parts
                    .push((link + shift, ThunkCode::Jump { pair, target }));
                next = link + shift + FAR_SIZE;
            }
        }
        Ok(start..if next > start {
            next + FETCH_AHEAD
        } else {
            start
        })
    }

    /// Routes the hopping thunks, and returns the addresses of the gateway.
    fn hop(&mut self, thunks: &[Old]) -> Result<Range<New>> {
        let Arrangement { map, islands, .. } = self.arrangement;
        let end = map.sections[0].new.start;
        let mut start = end;
        for &thunk in thunks {
            let slot = islands.gateway_slot(map, thunk);
            let (slot, onward) = slot.ok_or_else(|| self.no_way(thunk))?;
            let stop = self.hops(thunk.unmoved(), slot);
            let stop = stop.ok_or_else(|| self.no_way(thunk))?;
            self.branch(thunk.unmoved(), stop);
            self.branch(slot, onward);
            start = start.min(slot);
        }
        Ok(start..end)
    }
}

/// Groups shared thunks so that the far jumps of a group do not overlap.
fn relays(thunks: &[(Old, u8)]) -> Vec<Relay> {
    let (mut relays, mut open): (Vec<Relay>, Vec<usize>) = Default::default();
    for &(address, pair) in thunks {
        let last = |relay: &Relay| relay.thunks[relay.thunks.len() - 1];
        open.retain(|&at| {
            address - last(&relays[at]) <= RELAY_GAP && address - relays[at].thunks[0] <= RELAY_SPAN
        });
        let fits =
            |&&at: &&usize| relays[at].pair == pair && address - last(&relays[at]) >= FAR_SIZE;
        match open.iter().find(fits) {
            Some(&at) => relays[at].thunks.push(address),
            None => {
                open.push(relays.len());
                let thunks = vec![address];
                relays.push(Relay { pair, thunks });
            }
        }
    }
    relays
}

impl Thunks {
    /// Adds the sections to a draft whose code has its place.
    pub(super) fn place(&mut self, program: &Program, draft: &mut Draft) {
        for section in &mut self.sections {
            let Range { start, end } = section.addresses;
            section.index = draft.add_code(THUNK_SECTION, start.0, end - start, 4);
        }
        for thunk in &self.list {
            let function = program.function_at(thunk.address.0);
            let numbered;
            let name = match function
                .name
                .filter(|_| function.range.start == thunk.address.0)
            {
                Some(name) => name,
                None => {
                    numbered = format!("{:#x}", thunk.address.0);
                    numbered.as_bytes()
                }
            };
            if let Some((section, offset)) = self.home_of(thunk.address) {
                draft.add_function(&[name, b".thunk"], section, offset, thunk.size);
            }
        }
    }

    /// The section that holds an old address now, with the offset in it.
    pub fn home_of(&self, old: Old) -> Option<(usize, u64)> {
        let address = old.unmoved();
        let position = self
            .sections
            .partition_point(|section| section.addresses.end <= address);
        let section = self.sections.get(position)?;
        (section.addresses.start <= address)
            .then(|| (section.index, address - section.addresses.start))
    }

    pub fn at(&self, address: Old) -> Option<&PlannedThunk> {
        let position = self
            .list
            .binary_search_by_key(&address, |thunk| thunk.address);
        position.ok().map(|position| &self.list[position])
    }

    /// Writes the thunks, and the data that stays among them.
    pub(super) fn write(&self, program: &Program, image: &mut Image) {
        for section in &self.sections {
            let own = New::plain(&section.addresses);
            let parts = within(&self.parts, &own, |part| part.0.0);
            if section.old.is_some() {
                image.expect_writes(section.index, parts.len());
            }
            let mut window = Window {
                start: section.addresses.start,
                bytes: image.section_mut(section.index),
            };
            match section.old.map(|index| &program.object.sections[index]) {
                Some(old) => {
                    for data in within(&program.functions.data, &own, |d| d.start) {
                        let offsets =
                            (data.start - old.address) as usize..(data.end - old.address) as usize;
                        window.copy(Old(data.start).unmoved(), &old.data[offsets]);
                    }
                }
                None => window.fill(section.addresses.clone(), S_CODE_END),
            }
            write_parts(parts, window);
        }
    }
}

/// Threads share the work, which in a large old range is nearly all page faults.
fn write_parts(parts: &[(New, ThunkCode)], mut window: Window) {
    if window.bytes.len() <= WRITE_CHUNK || parts.len() < 2 {
        let mut encoder = ThunkEncoder::new();
        for (address, part) in parts {
            encoder.write(&mut window, *address, part);
        }
        return;
    }
    let (first, second) = parts.split_at(parts.len() / 2);
    let (start, middle) = (window.start, second[0].0);
    let (front, back) = window.bytes.split_at_mut((middle - start) as usize);
    let write = |parts, start, bytes| write_parts(parts, Window { start, bytes });
    rayon::join(
        || write(first, start, front),
        || write(second, middle, back),
    );
}
