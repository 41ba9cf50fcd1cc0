//! A few instructions under test, with the registers and values that they start from.
//!
//! Generators think in physical registers. Choices lean towards the hard cases: overlaps, bank
//! edges and the top of the allocation.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use fastrand::Rng;

use super::Draw;
use crate::machine::Lanes;

// The place of each role's bank in the operand of `s_set_vgpr_msb`.
pub const SRC0: u32 = 0;
pub const SRC1: u32 = 2;
pub const SRC2: u32 = 4;
pub const DST: u32 = 6;

/// Consecutive physical VGPRs. They print as the assembler wants them, without their bank.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Vgprs {
    pub first: u32,
    pub count: u32,
}

impl Vgprs {
    pub fn range(self) -> Range<u32> {
        self.first..self.first + self.count
    }

    pub fn part(self, offset: u32, count: u32) -> Self {
        Self {
            first: self.first + offset,
            count,
        }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.first < other.range().end && other.first < self.range().end
    }

    pub fn bank(self) -> u32 {
        self.first / 256
    }

    /// Their number within the bank.
    pub fn field(self) -> u32 {
        self.first % 256
    }
}

impl fmt::Display for Vgprs {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "v[{}:{}]", self.field(), self.field() + self.count - 1)
    }
}

/// `s[first:last]`.
pub fn sgprs(first: u32, count: u32) -> String {
    format!("s[{first}:{}]", first + count - 1)
}

/// The code that changes the bank mode, written as carefully as the checker demands.
pub fn switch(from: u32, to: u32) -> String {
    if from == to {
        return String::new();
    }
    format!("s_wait_xcnt 0\ns_set_vgpr_msb {:#x}\n", from << 8 | to)
}

/// What a patch may depend on. A refusal is allowed only where one of these is not to be had.
#[derive(Debug, Clone, Copy, Default)]
pub struct Needs {
    pub vgprs: bool,
    pub sgprs: u32,
    pub known_banks: bool,
    pub dead_scc: bool,
    /// The rule allows a refusal of these operands anywhere.
    pub other_operands: bool,
}

pub struct Site {
    pub rng: Rng,
    /// Unique in the object; it starts every symbol of the case.
    pub name: String,
    pub code: String,
    /// Code that looks like an earlier patch. If it is used, a branch to the site can skip it.
    pub decoy: String,
    pub needs: Needs,
    /// All its VGPRs are below this multiple of 16.
    pub limit: u32,
    /// The starting value of each register that it names.
    pub vgprs: BTreeMap<u32, Lanes>,
    pub sgprs: BTreeMap<u32, u32>,
    pub m0: u32,
    pub exec: u32,
    pub cluster_id: u32,
    /// More lines of the kernels' descriptors.
    pub directives: String,
    /// More metadata for the kernels.
    pub keys: String,
    tuples: Vec<Vgprs>,
    labels: u32,
    /// The bank mode at its start and at its end so far, once an instruction has needed one.
    banks: Option<(u32, u32)>,
}

impl Site {
    pub fn new(mut rng: Rng, name: String) -> Self {
        let masks = [
            u32::MAX,
            u32::MAX,
            rng.u32(..),
            rng.u32(..),
            1 << rng.u32(..32),
            0,
        ];
        Self {
            name,
            code: String::new(),
            decoy: String::new(),
            needs: Needs::default(),
            limit: rng.pick(&[16, 32, 64, 128, 128, 144, 256, 272, 336, 512, 1024]),
            vgprs: BTreeMap::new(),
            sgprs: BTreeMap::new(),
            m0: rng.u32(..),
            exec: rng.pick(&masks),
            cluster_id: 0,
            directives: String::new(),
            keys: String::new(),
            tuples: Vec::new(),
            labels: 0,
            banks: None,
            rng,
        }
    }

    pub fn label(&mut self) -> String {
        self.labels += 1;
        format!(".L{}_{}", self.name, self.labels)
    }

    /// Registers that often overlap earlier ones.
    pub fn any_vgprs(&mut self, count: u32) -> Vgprs {
        if self.tuples.is_empty() || !self.rng.one_in(3) {
            return self.fresh_vgprs(count);
        }
        let earlier = self.rng.pick(&self.tuples);
        self.vgprs_over(earlier, count)
    }

    /// Registers that overlap `other`, unless alignment prevents it.
    pub fn vgprs_over(&mut self, other: Vgprs, count: u32) -> Vgprs {
        self.make_room(count);
        let first = self
            .rng
            .u32((other.first + 1).saturating_sub(count)..other.range().end);
        self.claim(self.fitted(first, count))
    }

    /// Registers that the site does not use yet.
    pub fn fresh_vgprs(&mut self, count: u32) -> Vgprs {
        self.make_room(count);
        loop {
            if let Some(found) = self.unused_vgprs(count) {
                return self.claim(found);
            }
            self.limit += 16;
        }
    }

    /// Looks for unused registers without claiming them.
    pub fn unused_vgprs(&mut self, count: u32) -> Option<Vgprs> {
        (0..50).find_map(|_| {
            let edge = 256 * self.rng.u32(1..=self.limit.div_ceil(256));
            let first = match self.rng.one_in(3) {
                true => edge - self.rng.u32(0..=count),
                false => self.rng.u32(..self.limit),
            };
            let found = self.fitted(first, count);
            self.vgprs
                .range(found.range())
                .next()
                .is_none()
                .then_some(found)
        })
    }

    fn make_room(&mut self, count: u32) {
        self.limit = self.limit.max(count.next_multiple_of(16));
    }

    fn fitted(&self, first: u32, count: u32) -> Vgprs {
        let first = first.min(self.limit - count) & !u32::from(count > 1);
        Vgprs { first, count }
    }

    /// Makes the site name these registers; those that are new get random values.
    pub fn claim(&mut self, tuple: Vgprs) -> Vgprs {
        for register in tuple.range() {
            let value = std::array::from_fn(|_| self.rng.u32(..));
            self.vgprs.entry(register).or_insert(value);
        }
        self.tuples.push(tuple);
        tuple
    }

    /// Gives each lane of each register the value that `value` draws.
    pub fn fill(&mut self, tuple: Vgprs, mut value: impl FnMut(&mut Rng) -> u32) {
        for register in tuple.range() {
            self.vgprs
                .insert(register, std::array::from_fn(|_| value(&mut self.rng)));
        }
    }

    /// The first of `count` new SGPRs with random values. s[0:1] belongs to the frame.
    pub fn fresh_sgprs(&mut self, count: u32) -> u32 {
        let first = self.unused_sgprs(count, 106);
        for register in first..first + count {
            self.sgprs.insert(register, self.rng.u32(..));
        }
        first
    }

    pub fn unused_sgprs(&mut self, count: u32, limit: u32) -> u32 {
        loop {
            let first = self.rng.u32(..=limit - count) & !(count.min(4) - 1);
            if first >= 2 && self.sgprs.range(first..first + count).next().is_none() {
                return first;
            }
        }
    }

    pub fn sgpr_with(&mut self, value: u32) -> u32 {
        let register = self.fresh_sgprs(1);
        self.sgprs.insert(register, value);
        register
    }

    /// The bank mode at the start and at the end so far. Unneeded roles get any bank.
    pub fn banks(&mut self) -> (u32, u32) {
        let is_banked = self.limit > 256 || self.rng.one_in(8);
        let random = self.rng.u32(..256) * u32::from(is_banked);
        *self.banks.get_or_insert((random, random))
    }

    /// Selects the banks that the next instruction needs for the operands in these roles.
    pub fn select(&mut self, operands: &[(u32, Vgprs)]) {
        let is_first = self.banks.is_none();
        let old = self.banks().1;
        let with_bank =
            |mode: u32, &(role, tuple): &(u32, Vgprs)| mode & !(3 << role) | tuple.bank() << role;
        let new = operands.iter().fold(old, with_bank);
        if is_first {
            self.banks = Some((new, new));
        }
        self.switch_to(new);
    }

    pub fn switch_to(&mut self, mode: u32) {
        let (start, old) = self.banks();
        self.code += &switch(old, mode);
        self.banks = Some((start, mode));
    }
}
