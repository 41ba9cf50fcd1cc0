//! LDS, global, scalar and tensor memory instructions.
//!
//! Each takes effect at once. That nothing depends on it too early is the hazard checker's job.

use std::array::from_fn;

use super::wave::Type::{B32, B64};
use super::wave::{M0, NULL, Role, Wave};
use super::{BUFFER, Event, Lanes};

/// The bytes that one lane moves, from the number that ends the mnemonic.
fn access_size(name: &str) -> usize {
    let (_, bits) = name.rsplit_once('b').unwrap();
    bits.parse::<usize>().unwrap() / 8
}

fn lane_bytes(registers: &[Lanes], lane: usize) -> Vec<u8> {
    registers
        .iter()
        .flat_map(|r| r[lane].to_le_bytes())
        .collect()
}

fn set_lane_bytes(registers: &mut [Lanes], lane: usize, bytes: &[u8]) {
    for (register, dword) in registers.iter_mut().zip(bytes.as_chunks().0) {
        register[lane] = u32::from_le_bytes(*dword);
    }
}

impl Wave<'_> {
    fn buffer(&mut self, address: u64, size: usize) -> Option<&mut [u8]> {
        let offset = address.checked_sub(BUFFER)? as usize;
        self.output.buffer.get_mut(offset..)?.get_mut(..size)
    }

    fn load(&mut self, address: u64, size: usize) -> Vec<u8> {
        let in_image = self.image.read(address, size).map(<[u8]>::to_vec);
        let bytes = in_image.or_else(|| self.buffer(address, size).map(|bytes| bytes.to_vec()));
        bytes.unwrap_or_else(|| {
            self.fail(format!("nothing is mapped at {address:#x}"));
            vec![0; size]
        })
    }

    fn store(&mut self, address: u64, bytes: &[u8]) {
        match self.buffer(address, bytes.len()) {
            Some(place) => place.copy_from_slice(bytes),
            None => self.fail(format!("nothing is writable at {address:#x}")),
        }
    }

    /// Beyond the end of LDS, loads give zero and stores are dropped.
    fn lds(&mut self, address: u32, size: usize) -> Option<&mut [u8]> {
        self.output.lds.get_mut(address as usize..)?.get_mut(..size)
    }

    pub fn scalar_memory_instruction(&mut self) {
        let name = self.step.name;
        let base = if name.ends_with("pc_rel") {
            self.pc
        } else {
            self.scalar(2 * self.step.field(5, 0), B64)
        };
        let address = base.wrapping_add_signed(self.step.signed_field(55, 32));
        let (data, extra) = (self.step.field(12, 6), self.sgpr(self.step.field(63, 57)));
        if name.starts_with("s_prefetch_") {
            let lines = data.wrapping_add(extra) % 32 + 1;
            self.prefetch(address, 128 * lines as usize);
        } else if name.starts_with("s_load_b") {
            let bytes = self.load(address.wrapping_add(extra.into()), access_size(name));
            for (register, dword) in (data..).zip(bytes.as_chunks().0) {
                self.set_scalar(register, B32, u32::from_le_bytes(*dword).into());
            }
        } else {
            self.step.unknown();
        }
    }

    pub fn lds_instruction(&mut self) {
        let name = self.step.name;
        let (loads, stores) = match name.split('_').nth(1) {
            Some("load") => (true, false),
            Some("store") => (false, true),
            Some("storexchg") => (true, true),
            _ => self.step.unknown(),
        };
        if !name.ends_with("_b32") && !name.ends_with("_b64") {
            self.step.unknown();
        }
        let size = access_size(name);
        let addresses = self.lds_addresses(size as u32);
        let mut data = Vec::new();
        if stores {
            for (role, low) in [(Role::Src1, 40), (Role::Src2, 48)]
                .into_iter()
                .take(addresses.len())
            {
                let first = self.banked(role, self.step.field(low + 7, low));
                data.push(self.vgprs(first, size as u32 / 4));
            }
            if data.len() == 2 && addresses[0] == addresses[1] && data[0] != data[1] {
                self.fail("which of two values remains at one address is not known");
            }
        }
        let mut loaded = vec![[0; 32]; addresses.len() * size / 4];
        for (half, registers) in loaded.chunks_mut(size / 4).enumerate() {
            for lane in self.active_lanes() {
                if let Some(place) = self.lds(addresses[half][lane], size) {
                    set_lane_bytes(registers, lane, place);
                }
            }
        }
        for (half, data) in data.iter().enumerate() {
            for lane in self.active_lanes() {
                if let Some(place) = self.lds(addresses[half][lane], size) {
                    place.copy_from_slice(&lane_bytes(data, lane));
                }
            }
        }
        if loads {
            self.set_vgprs(self.banked(Role::Dst, self.step.field(63, 56)), &loaded);
        }
    }

    /// Each lane's address, for the one or two accesses of a DS instruction.
    fn lds_addresses(&mut self, size: u32) -> Vec<Lanes> {
        let (name, offset) = (self.step.name, self.step.field(15, 0));
        if name.contains("addtid") {
            let base = self.sgpr(M0) & if self.is_a0() { 0xFFFF } else { 0xF_FFFF };
            return vec![from_fn(|lane| {
                (base + 4 * lane as u32) % (1 << 20) + offset
            })];
        }
        let base = self.vgprs(self.banked(Role::Src0, self.step.field(39, 32)), 1)[0];
        if !name.contains("2addr") {
            return vec![base.map(|base| base.wrapping_add(offset))];
        }
        let unit = if name.contains("stride64") {
            64 * size
        } else {
            size
        };
        // A0 needs these addresses aligned; the model drops their low bits.
        let kept = if self.is_a0() { !(size - 1) } else { !0 };
        let half = |offset: u32| base.map(|base| base.wrapping_add(offset * unit) & kept);
        vec![half(offset & 0xFF), half(offset >> 8)]
    }

    pub fn global_instruction(&mut self) {
        let (family, operation) = self.step.name.split_once('_').unwrap();
        if family == "cluster" && self.sgpr(M0) & 0xFFFF != 0 && self.is_a0() {
            self.fail("multicast is misrouted");
        }
        if operation == "wb" {
            return;
        }
        let size = access_size(operation);
        let addresses = self.global_addresses(size);
        let destination = self.banked(Role::Dst, self.step.field(39, 32));
        match operation.rsplit_once("_b").unwrap().0 {
            "prefetch" => {
                // The entry prologue may prefetch from page zero, but not from a stray address.
                for lane in self.active_lanes().filter(|&lane| addresses[lane] >= 4096) {
                    self.load(addresses[lane], size);
                }
            }
            "load" | "load_addtid" => {
                let mut loaded = vec![[0; 32]; size / 4];
                for lane in self.active_lanes() {
                    set_lane_bytes(&mut loaded, lane, &self.load(addresses[lane], size));
                }
                self.set_vgprs(destination, &loaded);
            }
            "store" | "store_addtid" => {
                let first = self.banked(Role::Src1, self.step.field(62, 55));
                let data = self.vgprs(first, size as u32 / 4);
                for lane in self.active_lanes() {
                    self.store(addresses[lane], &lane_bytes(&data, lane));
                }
            }
            "load_async_to_lds" => {
                let offset = self.step.signed_field(95, 72) as u32;
                let targets = self.vgprs(destination, 1)[0];
                for lane in self.active_lanes() {
                    let bytes = self.load(addresses[lane], size);
                    if let Some(place) = self.lds(targets[lane].wrapping_add(offset), size) {
                        place.copy_from_slice(&bytes);
                    }
                }
            }
            _ => self.step.unknown(),
        }
    }

    fn global_addresses(&mut self, size: usize) -> [u64; 32] {
        let (scalar, vector) = (self.step.field(6, 0), 256 + self.step.field(71, 64));
        let base = self.scalar(scalar, B64);
        let base = base.wrapping_add_signed(self.step.signed_field(95, 72));
        let offsets = if self.step.name.contains("addtid") {
            from_fn(|lane| 4 * lane as u64)
        } else if scalar == NULL {
            self.source(vector, Role::Src0, B64)
        } else {
            let scale = if self.step.bit(48) { size as i64 } else { 1 };
            let offsets = self.source(vector, Role::Src0, B32);
            offsets.map(|offset| (i64::from(offset as i32) * scale) as u64)
        };
        offsets.map(|offset| base.wrapping_add(offset))
    }

    /// Nothing is transferred: the event holds the descriptor that the engine would act on.
    pub fn tensor_instruction(&mut self) {
        let mut groups = Vec::new();
        for (low, count) in [(64, 4), (72, 8), (80, 4), (88, 4)] {
            let first = self.step.field(low + 7, low);
            if first != NULL {
                groups.push(
                    (first..first + count)
                        .map(|r| self.sgpr(r))
                        .collect::<Vec<_>>(),
                );
            }
        }
        match self.step.name {
            "tensor_load_to_lds" if self.is_a0() && groups[1][0] & 0xFFFF != 0 => {
                self.fail("a multicast mask hangs the wave");
            }
            "tensor_load_to_lds" => self.record(Event::TensorLoad(groups)),
            "tensor_store_from_lds" => self.record(Event::TensorStore(groups)),
            _ => self.step.unknown(),
        }
    }
}
