//! The scan: the one pass over every instruction, which marks those that later steps decode.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use wide::u8x16;

use super::flow::{is_other_transfer, is_short_branch};
use super::marks::{GROUP, Marks};
use super::text::Code;
use crate::isa::{Family, Instruction, Op, SKIM_BLOCK, SkimBlock, Skimmer, op};

/// The bits of an instruction's class. Each fills one bitmap of [`Code`].
const START: u8 = 0;
const BRANCH: u8 = 1;
const SPECIAL: u8 = 2;
const SITE: u8 = 3;
const UNKNOWN: u8 = 4;
const SCALAR_WRITE: u8 = 5;
const LDS: u8 = 6;

/// Which instructions to mark as sites.
pub struct SiteFilter {
    classes: Vec<u8>,
    skimmer: Box<Skimmer>,
    also: fn(&Instruction) -> bool,
}

impl SiteFilter {
    /// `is_site` picks by opcode. `also` picks among the few instructions that the scan must
    /// decode, which include all that read the flat-scratch base.
    pub fn new(is_site: impl Fn(Op) -> bool, also: fn(&Instruction) -> bool) -> Self {
        let class = |op| {
            1 << START
                | u8::from(is_short_branch(op)) << BRANCH
                | u8::from(is_special(op)) << SPECIAL
                | u8::from(is_site(op)) << SITE
                | u8::from(op.writes_scalar_register()) << SCALAR_WRITE
                | u8::from(concerns_lds(op)) << LDS
        };
        let classes: Vec<u8> = Op::all().map(class).collect();
        Self {
            skimmer: Skimmer::new(|op| classes[op.index()]),
            classes,
            also,
        }
    }
}

fn concerns_lds(op: Op) -> bool {
    matches!(op.family(), Family::Vds | Family::Vflat)
        || matches!(
            op,
            op::S_WAIT_DSCNT | op::S_WAIT_LOADCNT_DSCNT | op::S_WAIT_STORECNT_DSCNT
        )
}

fn is_special(op: Op) -> bool {
    is_other_transfer(op)
        || matches!(
            op,
            op::S_GET_PC_I64
                | op::S_PREFETCH_INST_PC_REL
                | op::S_PREFETCH_DATA_PC_REL
                | op::S_SET_VGPR_MSB
                | op::S_SETREG_B32
                | op::S_SETREG_IMM32_B32
        )
}

/// Collects one bit from each of 64 classes into a group of marks.
#[inline]
fn gather(classes: &[u8; 64], bit: u8) -> u64 {
    let sixteens = classes.as_chunks().0.iter().rev();
    sixteens.fold(0, |bits, sixteen: &[u8; 16]| {
        let mask = u8x16::splat(1 << bit);
        bits << 16
            | u64::from(
                (u8x16::from_array(*sixteen) & mask)
                    .simd_eq(mask)
                    .to_bitmask(),
            )
    })
}

impl Code<'_> {
    /// Marks a range that starts with an instruction.
    pub(super) fn scan(&self, range: Range<u64>, filter: &SiteFilter, block: &mut SkimBlock) {
        let classify = |instruction: Option<Instruction>| match instruction {
            Some(known) => {
                filter.classes[known.op().index()] | u8::from((filter.also)(&known)) << SITE
            }
            None => 1 << START | 1 << SPECIAL | 1 << UNKNOWN,
        };
        let (mut next, end) = (range.start, range.end / 4 * 4);
        while next < end {
            let base = next / GROUP * GROUP;
            let dwords = |address: u64| ((address - base) / 4) as usize;
            let stop = end.min(base + 4 * SKIM_BLOCK as u64);
            // After an earlier rewrite, the old range of the code is mostly zeros. Each zero word
            // is an instruction that faults, so a run of them is marked without a look. The first
            // 64 bytes of a run are scanned, since they may hold an operand.
            let (_, lines) = self.bytes(next..stop).as_rchunks::<64>();
            let zeros = lines
                .iter()
                .rev()
                .take_while(|line| **line == [0; 64])
                .count();
            let places = dwords(next)..dwords(stop - 64 * zeros.saturating_sub(1) as u64);
            let count = places.end.div_ceil(64);
            let code = self.bytes(next..end).as_chunks().0;
            next = base + 4 * filter.skimmer.run(code, block, places, &classify) as u64;
            let groups = block.classes.as_chunks().0;
            for (address, classes) in (base..).step_by(GROUP as usize).zip(&groups[..count]) {
                let add =
                    |marks: &Marks, bit| marks.add_bits(address, gather(classes, bit), &range);
                add(&self.starts, START);
                add(&self.branches, BRANCH);
                add(&self.sites, SITE);
                add(&self.scalar_writes, SCALAR_WRITE);
                let any = classes.iter().fold(0, |any, class| any | class);
                if any >> SPECIAL & 1 != 0 {
                    add(&self.special, SPECIAL);
                }
                if any >> LDS & 1 != 0 {
                    add(&self.lds, LDS);
                }
                if any >> UNKNOWN & 1 != 0 {
                    add(&self.unknown, UNKNOWN);
                    self.has_unknown.store(true, Relaxed);
                }
            }
            if next < stop {
                self.starts.fill(next..stop, &range);
                self.special.fill(next..stop, &range);
                next = stop;
            }
        }
    }
}
