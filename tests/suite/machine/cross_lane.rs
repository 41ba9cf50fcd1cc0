//! Moves between lanes.

use std::array::from_fn;

use super::wave::Type::B32;
use super::wave::{EXEC, Role, Wave};

impl Wave<'_> {
    /// `sources` are 9-bit selectors.
    pub fn cross_lane(&mut self, destination: u32, sources: [u32; 3]) {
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
                let source = self.banked(Role::Src0, sources[0] - 256);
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
                let exec = self.sgpr(EXEC);
                let (fetches_inactive, writes_zero) = (self.step.bit(11), self.step.bit(12));
                let is_valid = |lane| fetches_inactive || exec >> from(lane) & 1 == 1;
                let written: u32 = (0..32)
                    .map(|l| u32::from(writes_zero || is_valid(l)) << l)
                    .sum();
                let moved = from_fn(|lane| {
                    if is_valid(lane) {
                        values[from(lane)]
                    } else {
                        0
                    }
                });
                self.set_lanes(register, &[moved], exec & written);
            }
            _ => self.step.unknown(),
        }
    }
}
