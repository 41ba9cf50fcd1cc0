//! Global, cluster, flat, scratch and buffer instructions (guide 9 and 10).
//!
//! A cluster load gives each wave what it asks for, whoever shares the request.

use std::array::from_fn;

use super::Addresses;
use super::access::{Access, Verb};
use super::in_flight::{Effect, Move};
use super::space::{LDS_BYTES, in_lds, in_scratch, is_in_lds};
use super::transfer::Transfer;
use crate::machine::instruction::{Counter, Unit};
use crate::machine::number::Type::{B32, B64};
use crate::machine::wave::{EXEC, FIRST_VGPR, M0, NULL, Role, Wave, lanes_of};

impl Wave<'_> {
    pub fn global_instruction(&mut self) {
        let name = self.step.name;
        let access = match (name, self.step.access) {
            ("global_inv", _) => return self.issue(Counter::Load, Effect::None),
            ("global_wb" | "global_wbinv", _) => return self.issue(Counter::Store, Effect::None),
            (_, Some(access)) => access,
            _ => return self.unknown(),
        };
        if name.starts_with("cluster_") {
            self.sgpr(M0);
        }
        let addresses = match name.split('_').next() {
            Some("scratch") => self.scratch_addresses(access.bytes),
            Some("buffer") => self.buffer_addresses(access.bytes),
            _ => self.global_addresses(access.bytes),
        };
        match access.verb {
            _ if name.contains("prefetch") => {
                // The entry prologue may prefetch from page zero, but not from a stray address.
                for lane in self.active_lanes().filter(|&lane| addresses[lane] >= 4096) {
                    self.read(addresses[lane], &mut [0]);
                }
            }
            Verb::LoadToLds | Verb::StoreFromLds => self.asynchronous_copy(access, &addresses),
            _ => self.global_transfer(access, &addresses),
        }
    }

    fn global_destination(&self) -> u32 {
        self.banked(Role::Dst, self.step.field(39, 32))
    }

    fn global_data(&self) -> u32 {
        if self.step.name.starts_with("buffer_") {
            self.global_destination()
        } else {
            self.banked(Role::Src1, self.step.field(62, 55))
        }
    }

    fn global_transfer(&mut self, access: Access, addresses: &Addresses) {
        let (dwords, lanes) = (access.dwords(), self.sgpr(EXEC));
        let (data_count, returns) = match access.verb {
            Verb::Load => (0, true),
            Verb::Store => (1, false),
            _ => (1 + u32::from(access.compares), self.step.bit(52)),
        };
        let data = self.vgprs(self.global_data(), data_count * dwords);
        let destination = returns.then(|| self.global_destination());
        if let Some(first) = destination {
            self.claim_vgprs(first, dwords);
        }
        let mut transfer = Transfer {
            access,
            addresses: vec![*addresses],
            data: data.chunks(dwords as usize).map(<[_]>::to_vec).collect(),
            destination,
            lanes,
        };
        // A flat instruction is an LDS and a global one, each for its own lanes.
        if self.step.unit == Unit::Flat {
            let in_lds = lanes_of(lanes).filter(|&lane| is_in_lds(addresses[lane]));
            let lanes: u32 = in_lds.map(|lane| 1 << lane).sum();
            transfer.lanes &= !lanes;
            self.issue(
                Counter::Ds,
                Effect::Transfer(Transfer {
                    lanes,
                    ..transfer.clone()
                }),
            );
        }
        let counter = if returns {
            Counter::Load
        } else {
            Counter::Store
        };
        self.issue(counter, Effect::Transfer(transfer));
    }

    fn asynchronous_copy(&mut self, access: Access, addresses: &Addresses) {
        let is_load = matches!(access.verb, Verb::LoadToLds);
        let register = if is_load {
            self.global_destination()
        } else {
            self.global_data()
        };
        let offset = self.step.signed_field(95, 72) as u32;
        let places = self.vgprs(register, 1)[0].map(|place| place.wrapping_add(offset));
        // Compilers mask a lane off by giving it a place beyond LDS.
        let lanes = self.active_lanes().filter(|&lane| places[lane] < LDS_BYTES);
        let moves = lanes.map(|lane| {
            let (global, lds) = (addresses[lane], in_lds(places[lane]));
            let (from, to) = if is_load {
                (global, lds)
            } else {
                (lds, global)
            };
            Move {
                from: Some(from),
                to,
                bytes: access.bytes,
            }
        });
        self.issue(Counter::Async, Effect::Moves(moves.collect()));
    }

    /// The signed offsets in the address register, times `size` if the instruction scales them.
    fn vector_offsets(&mut self, size: usize) -> [i64; 32] {
        let scale = if self.step.bit(48) { size as i64 } else { 1 };
        let offsets = self.source(FIRST_VGPR + self.step.field(71, 64), Role::Src0, B32);
        offsets.map(|offset| i64::from(offset as i32) * scale)
    }

    fn global_addresses(&mut self, size: usize) -> Addresses {
        let scalar = self.step.field(6, 0);
        let base = self
            .scalar(scalar, B64)
            .wrapping_add_signed(self.step.signed_field(95, 72));
        let offsets = if self.step.name.contains("addtid") {
            from_fn(|lane| 4 * lane as u64)
        } else if scalar == NULL {
            self.source(FIRST_VGPR + self.step.field(71, 64), Role::Src0, B64)
        } else {
            self.vector_offsets(size).map(|offset| offset as u64)
        };
        offsets.map(|offset| base.wrapping_add(offset))
    }

    fn scratch_addresses(&mut self, size: usize) -> Addresses {
        let base =
            i64::from(self.sgpr(self.step.field(6, 0)) as i32) + self.step.signed_field(95, 72);
        let offsets = if self.step.bit(49) {
            self.vector_offsets(size)
        } else {
            [0; 32]
        };
        from_fn(|lane| in_scratch(lane, base + offsets[lane]))
    }

    /// Only raw buffers are modelled: they have no index and no stride.
    fn buffer_addresses(&mut self, size: usize) -> Addresses {
        let first = self.step.field(47, 41);
        let resource =
            u128::from(self.scalar(first, B64)) | u128::from(self.scalar(first + 2, B64)) << 64;
        let (base, length) = (
            (resource % (1 << 57)) as u64,
            (resource >> 57) as u64 % (1 << 45),
        );
        let uniform =
            u64::from(self.sgpr(self.step.field(6, 0))) + u64::from(self.step.field(94, 72));
        let selector = if self.step.bit(62) {
            FIRST_VGPR + self.step.field(71, 64)
        } else {
            NULL
        };
        let offsets = self
            .source(selector, Role::Src0, B32)
            .map(|offset| offset + uniform);
        let straddles =
            |lane: usize| offsets[lane] < length && offsets[lane] + size as u64 > length;
        if self.step.bit(63) || resource >> 108 != 0 || self.active_lanes().any(straddles) {
            self.unknown();
        }
        // Beyond the buffer, as beyond LDS, loads give zero and stores are dropped.
        offsets.map(|offset| {
            if offset < length {
                base + offset
            } else {
                in_lds(LDS_BYTES)
            }
        })
    }
}
