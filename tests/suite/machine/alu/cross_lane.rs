//! Moves between lanes.

use std::array::from_fn;

use crate::machine::number::Type::B32;
use crate::machine::wave::{EXEC, FIRST_VGPR, Role, Wave, lanes_of};

const DPP8: u32 = 233;
const DPP8_FETCHING_INACTIVE: u32 = 234;
pub const DPP16: u32 = 250;

/// A first source that comes from other lanes (guide 7.9).
#[derive(Clone, Copy)]
pub struct Dpp {
    /// The lane that each lane reads, unless that is outside its row.
    from: [Option<u8>; 32],
    /// The lanes that the row and bank masks let write.
    enabled: u32,
    fetches_inactive: bool,
    /// Whether a lane with no source reads zero. If not, it keeps its destination.
    reads_zero: bool,
}

impl Dpp {
    pub fn is_selected_by(selector: u32) -> bool {
        matches!(selector, DPP8 | DPP8_FETCHING_INACTIVE | DPP16)
    }

    pub fn decode(selector: u32, word: u32) -> Option<Self> {
        if selector != DPP16 {
            return Some(Self {
                from: from_fn(|lane| {
                    Some(lane as u8 & !7 | (word >> (8 + lane % 8 * 3)) as u8 & 7)
                }),
                enabled: u32::MAX,
                fetches_inactive: selector == DPP8_FETCHING_INACTIVE,
                reads_zero: true,
            });
        }
        let (control, amount) = (word >> 8 & 0x1FF, (word >> 8 & 15) as u8);
        let mut from = [None; 32];
        for (lane, from) in (0..).zip(&mut from) {
            let place: u8 = lane % 16;
            let source = match control {
                0..=0xFF => place & !3 | (control >> (place % 4 * 2)) as u8 & 3,
                0x101..=0x10F => place + amount,
                0x111..=0x11F => place.wrapping_sub(amount),
                0x121..=0x12F => place.wrapping_sub(amount) % 16,
                0x140 => place ^ 15,
                0x141 => place ^ 7,
                0x150..=0x15F => amount,
                0x160..=0x16F => place ^ amount,
                _ => return None,
            };
            *from = (source < 16).then_some(lane & 16 | source);
        }
        let is_enabled = |lane: u32| word >> (28 + lane / 16) & word >> (24 + lane / 4 % 4) & 1;
        Some(Self {
            from,
            enabled: (0..32).map(|lane| is_enabled(lane) << lane).sum(),
            fetches_inactive: word >> 18 & 1 == 1,
            reads_zero: word >> 19 & 1 == 1,
        })
    }

    /// Each lane's source, and the lanes that write.
    pub fn gather(&self, values: &[u64; 32], exec: u32) -> ([u64; 32], u32) {
        let (mut gathered, mut written) = ([0; 32], exec & self.enabled);
        for lane in lanes_of(written) {
            match self.from[lane].filter(|from| self.fetches_inactive || exec >> from & 1 == 1) {
                Some(from) => gathered[lane] = values[usize::from(from)],
                None if self.reads_zero => {}
                None => written &= !(1 << lane),
            }
        }
        (gathered, written)
    }
}

impl Wave<'_> {
    pub(super) fn cross_lane(&mut self) {
        let step = &self.step;
        let (destination, sources) = match step.size {
            4 => (step.field(24, 17), [step.field(8, 0); 3]),
            _ => (
                step.field(7, 0),
                [32, 41, 50].map(|low| step.field(low + 8, low)),
            ),
        };
        let values = self.source(sources[0], Role::Src0, B32).map(|v| v as u32);
        let register = self.banked(Role::Dst, destination);
        match self.step.name {
            "v_readfirstlane_b32" => {
                let lane = self.active_lanes().next().unwrap_or(0);
                self.set_scalar(destination, B32, values[lane].into());
            }
            "v_readlane_b32" => {
                let lane = self.scalar(sources[1], B32) % 32;
                self.set_scalar(destination, B32, values[lane as usize].into());
            }
            "v_writelane_b32" => {
                let lane = self.scalar(sources[1], B32) % 32;
                self.set_lanes(register, &[values], 1 << lane);
            }
            "v_permlane16_swap_b32" => {
                let (old, exec) = (self.vgprs(register, 1)[0], self.sgpr(EXEC));
                let source = self.banked(Role::Src0, sources[0] - FIRST_VGPR);
                self.set_lanes(source, &[from_fn(|lane| old[lane ^ 16])], exec & 0xFFFF);
                self.set_lanes(
                    register,
                    &[from_fn(|lane| values[lane ^ 16])],
                    exec & !0xFFFF,
                );
            }
            name @ ("v_permlane16_b32" | "v_permlanex16_b32") => {
                let selects = self.scalar(sources[1], B32) | self.scalar(sources[2], B32) << 32;
                let across = if name.contains("x16") { 16 } else { 0 };
                let from =
                    |lane: usize| lane & 16 ^ across | (selects >> (lane % 16 * 4)) as usize & 15;
                let dpp = Dpp {
                    from: from_fn(|lane| Some(from(lane) as u8)),
                    enabled: u32::MAX,
                    fetches_inactive: self.step.bit(11),
                    reads_zero: self.step.bit(12),
                };
                let (moved, lanes) = dpp.gather(&values.map(u64::from), self.sgpr(EXEC));
                self.set_lanes(register, &[moved.map(|value| value as u32)], lanes);
            }
            _ => self.unknown(),
        }
    }
}
