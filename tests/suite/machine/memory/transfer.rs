//! Loads, stores and atomics between VGPRs and memory, once their addresses are known.

use std::ops::Range;

use super::Addresses;
use super::access::{Access, Update, Verb};
use crate::machine::Lanes;
use crate::machine::number::Type;
use crate::machine::wave::{Wave, lanes_of};

#[derive(Clone)]
pub struct Transfer {
    pub access: Access,
    /// Two for a two-address instruction, and otherwise one.
    pub addresses: Vec<Addresses>,
    /// What to store at each of those, or an atomic's datum and the value to compare with.
    pub data: Vec<Vec<Lanes>>,
    /// The first VGPR of the result.
    pub destination: Option<u32>,
    pub lanes: u32,
}

impl Transfer {
    pub fn span(&self) -> Range<u64> {
        let addresses = || lanes_of(self.lanes).map(|lane| self.addresses[0][lane]);
        let end = addresses()
            .max()
            .map_or(0, |last| last.saturating_add(self.access.bytes as u64));
        addresses().min().unwrap_or(0)..end
    }
}

fn lane_value(registers: &[Lanes], lane: usize) -> u128 {
    registers.iter().rfold(0, |value, register| {
        value << 32 | u128::from(register[lane])
    })
}

/// Element `n` of a lane's result is from the `n`th lane of its group, at the lane's place in it.
fn transposed(loaded: &[u128; 32], element_bytes: usize) -> [u128; 32] {
    let bits = 8 * element_bytes;
    std::array::from_fn(|lane| {
        let element = |n: usize| {
            let source = match element_bytes {
                // Of 16 lanes, 0 to 3 and 8 to 11 load for the first eight.
                1 => lane & 16 | (lane & 8) >> 1 | (n & 4) << 1 | n & 3,
                _ => lane & !7 | n,
            };
            (loaded[source] >> (bits * (lane % 8)) & ((1 << bits) - 1)) << (bits * n)
        };
        (0..8).map(element).sum()
    })
}

impl Wave<'_> {
    pub(super) fn carry_out(&mut self, transfer: &Transfer) {
        let Transfer {
            access,
            addresses,
            data,
            lanes,
            ..
        } = transfer;
        if let Verb::Atomic(kind, update) = access.verb {
            let old = self.update_each(transfer, kind, update);
            return self.deliver(transfer, 0, &old);
        }
        if transfer.destination.is_some() {
            for (part, addresses) in (0..).zip(addresses) {
                let mut loaded = [0; 32];
                for lane in lanes_of(*lanes) {
                    loaded[lane] = self.load_value(addresses[lane], access);
                }
                if let Some(element_bytes) = access.transposed {
                    loaded = transposed(&loaded, element_bytes);
                }
                self.deliver(transfer, part, &loaded);
            }
        }
        let shift = if access.half == Some(true) { 16 } else { 0 };
        for (addresses, data) in addresses.iter().zip(data) {
            for lane in lanes_of(*lanes) {
                let bytes = (lane_value(data, lane) >> shift).to_le_bytes();
                self.write(addresses[lane], &bytes[..access.bytes]);
            }
        }
    }

    /// Up to 16 bytes, extended with zeros or with their sign.
    pub(super) fn load_value(&mut self, address: u64, access: &Access) -> u128 {
        let mut bytes = [0; 16];
        self.read(address, &mut bytes[..access.bytes]);
        if access.is_signed && access.bytes < 4 && bytes[access.bytes - 1] >= 0x80 {
            bytes[access.bytes..4].fill(0xFF);
        }
        u128::from_le_bytes(bytes)
    }

    /// Lanes take their turns from the lowest. Returns the value that each found.
    fn update_each(&mut self, transfer: &Transfer, kind: Type, update: Update) -> [u128; 32] {
        let mut old = [0; 32];
        for lane in lanes_of(transfer.lanes) {
            let address = transfer.addresses[0][lane];
            let datum = |index| {
                transfer
                    .data
                    .get(index)
                    .map_or(0, |data: &Vec<_>| lane_value(data, lane) as u64)
            };
            old[lane] = self.load_value(address, &transfer.access);
            let new = update(kind, old[lane] as u64, datum(0), datum(1));
            self.write(address, &new.to_le_bytes()[..transfer.access.bytes]);
        }
        old
    }

    fn deliver(&mut self, transfer: &Transfer, part: u32, values: &[u128; 32]) {
        let Some(first) = transfer.destination else {
            return;
        };
        let dwords = transfer.access.dwords();
        for dword in 0..dwords {
            let lanes = values.map(|value| (value >> (32 * dword)) as u32);
            self.put_lanes(
                first + part * dwords + dword,
                &lanes,
                transfer.lanes,
                transfer.access.half,
            );
        }
    }
}
