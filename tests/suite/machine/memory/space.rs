//! The flat address space: global memory, and the apertures of LDS and scratch (guide 10.2).

use std::ops::Range;
use std::sync::LazyLock;

use crate::machine::Image;
use crate::machine::wave::Wave;

pub const SHARED_BASE: u64 = 0x2000 << 48;
/// The same for all waves, so none can reach another's scratch.
pub const FLAT_SCRATCH_BASE: u64 = 0x4001_5926_8979_3200;
const SCRATCH_LANE_SHIFT: u32 = 52;

/// A workgroup gets all of it, since an object does not say how much dynamic LDS it needs.
pub const LDS_BYTES: u32 = 320 << 10;

pub fn fresh_lds() -> Vec<u8> {
    static JUNK: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut lds = vec![0; LDS_BYTES as usize];
        fastrand::Rng::with_seed(0).fill(&mut lds);
        lds
    });
    JUNK.clone()
}

pub fn in_lds(offset: u32) -> u64 {
    SHARED_BASE + u64::from(offset)
}

pub fn is_in_lds(address: u64) -> bool {
    address >> 32 == SHARED_BASE >> 32
}

pub fn in_scratch(lane: usize, offset: i64) -> u64 {
    (FLAT_SCRATCH_BASE + ((lane as u64) << SCRATCH_LANE_SHIFT)).wrapping_add_signed(offset)
}

/// Global memory.
#[derive(Default)]
pub struct Memory {
    /// Each with its address.
    allocations: Vec<(u64, Vec<u8>)>,
    writable: Vec<Range<u64>>,
    executable: Vec<Range<u64>>,
}

impl Memory {
    pub fn map(&mut self, address: u64, bytes: Vec<u8>) {
        self.writable.push(address..address + bytes.len() as u64);
        self.allocations.push((address, bytes));
    }

    pub fn map_image(&mut self, image: &Image) {
        self.allocations.push((image.base, image.bytes.clone()));
        self.writable.extend_from_slice(&image.writable);
        self.executable.extend_from_slice(&image.executable);
    }

    fn find(&self, address: u64, size: usize) -> Option<(usize, Range<usize>)> {
        self.allocations
            .iter()
            .enumerate()
            .find_map(|(index, (start, bytes))| {
                let offset = address.checked_sub(*start)? as usize;
                (offset.checked_add(size)? <= bytes.len()).then(|| (index, offset..offset + size))
            })
    }

    /// `None` unless all of the bytes are in one allocation.
    pub fn bytes(&self, address: u64, size: usize) -> Option<&[u8]> {
        let (index, range) = self.find(address, size)?;
        Some(&self.allocations[index].1[range])
    }

    fn bytes_mut(&mut self, address: u64, size: usize) -> Option<&mut [u8]> {
        let (index, range) = self.find(address, size)?;
        let is_writable = self.writable.iter().any(|range| range.contains(&address));
        is_writable.then(|| &mut self.allocations[index].1[range])
    }

    /// The rest of the executable segment that holds `address`, if one does.
    pub fn code_at(&self, address: u64) -> &[u8] {
        let segment = self
            .executable
            .iter()
            .find(|code| code.contains(&address) && address.is_multiple_of(4));
        segment
            .and_then(|code| self.bytes(address, (code.end - address) as usize))
            .unwrap_or_default()
    }
}

impl Wave<'_> {
    /// The bytes in this wave's scratch, if the address lies in that aperture and in the allocation.
    fn scratch(&mut self, address: u64, size: usize) -> Option<&mut [u8]> {
        let distance = address.checked_sub(FLAT_SCRATCH_BASE)? as usize;
        let lane = self.scratch.get_mut(distance >> SCRATCH_LANE_SHIFT)?;
        lane.get_mut(distance % (1 << SCRATCH_LANE_SHIFT)..)?
            .get_mut(..size)
    }

    /// Beyond the end of LDS, loads give zero.
    pub(super) fn read(&mut self, address: u64, bytes: &mut [u8]) {
        let (size, around) = (bytes.len(), self.around);
        if is_in_lds(address) {
            match around
                .lds
                .borrow()
                .get(address as u32 as usize..)
                .and_then(|rest| rest.get(..size))
            {
                Some(found) => bytes.copy_from_slice(found),
                None => bytes.fill(0),
            }
        } else if let Some(found) = self.scratch(address, size) {
            bytes.copy_from_slice(found);
        } else if let Some(found) = around.memory.borrow().bytes(address, size) {
            bytes.copy_from_slice(found);
        } else {
            self.fail(format!("nothing is mapped at {address:#x}"));
        }
    }

    /// Beyond the end of LDS, stores are dropped.
    pub(super) fn write(&mut self, address: u64, bytes: &[u8]) {
        let (size, around) = (bytes.len(), self.around);
        if is_in_lds(address) {
            let mut lds = around.lds.borrow_mut();
            if let Some(place) = lds
                .get_mut(address as u32 as usize..)
                .and_then(|rest| rest.get_mut(..size))
            {
                place.copy_from_slice(bytes);
            }
        } else if let Some(place) = self.scratch(address, size) {
            place.copy_from_slice(bytes);
        } else if let Some(place) = around.memory.borrow_mut().bytes_mut(address, size) {
            place.copy_from_slice(bytes);
        } else {
            self.fail(format!("nothing is writable at {address:#x}"));
        }
    }
}
