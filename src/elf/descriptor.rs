//! The 64-byte kernel descriptor. Only named fields change; all other bits are kept.

/// A field: its dword's byte offset, its lowest bit and its width.
#[derive(Clone, Copy)]
struct DescriptorField(usize, u32, u32);

const INST_PREF_SIZE: DescriptorField = DescriptorField(44, 4, 8);
const ENABLE_DYNAMIC_VGPR: DescriptorField = DescriptorField(44, 17, 1);
const GRANULATED_WORKITEM_VGPR_COUNT: DescriptorField = DescriptorField(48, 0, 6);
/// `FLOAT_DENORM_MODE_32`, and above it `FLOAT_DENORM_MODE_16_64`.
const FLOAT_DENORM_MODE: DescriptorField = DescriptorField(48, 16, 4);
const USER_SGPR_COUNT: DescriptorField = DescriptorField(52, 1, 6);
const ENABLE_SGPR_WORKGROUP_INFO: DescriptorField = DescriptorField(52, 10, 1);
const ENABLE_SGPR_DISPATCH_PTR: DescriptorField = DescriptorField(56, 1, 1);
/// Private segment buffer, dispatch, queue and kernel arguments: the first one set is in `s[0:1]`.
const ENABLE_SGPR_POINTERS: DescriptorField = DescriptorField(56, 0, 4);

const PREFETCH_LINE: u64 = 128;
/// A wave gets its VGPRs in blocks of this many.
pub const VGPR_GRANULE: u32 = 16;
const VGPRS_PER_SIMD: u32 = 1024;
const WAVE_SLOTS_PER_SIMD: u32 = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Descriptor(pub [u8; Self::SIZE]);

/// How many waves with this many VGPRs fit on one SIMD.
pub fn waves_per_simd(vgprs: u32) -> u32 {
    WAVE_SLOTS_PER_SIMD.min(VGPRS_PER_SIMD / vgprs.max(1).next_multiple_of(VGPR_GRANULE))
}

impl Descriptor {
    pub const SIZE: usize = 64;
    /// Where `kernel_code_entry_byte_offset` is.
    pub const ENTRY_FIELD: u64 = 16;
    /// Every kernel entry is a multiple of this.
    pub const ENTRY_ALIGNMENT: u64 = 256;

    pub fn read(bytes: &[u8]) -> Option<Self> {
        bytes.first_chunk().copied().map(Self)
    }

    /// From the descriptor's own address to the entry.
    pub fn entry_offset(&self) -> u64 {
        u64::from_le_bytes(std::array::from_fn(|i| {
            self.0[Self::ENTRY_FIELD as usize + i]
        }))
    }

    pub fn set_entry_offset(&mut self, offset: u64) {
        self.0[Self::ENTRY_FIELD as usize..][..8].copy_from_slice(&offset.to_le_bytes());
    }

    /// How much the dispatcher prefetches from the entry.
    pub fn prefetch_bytes(&self) -> u64 {
        u64::from(self.get(INST_PREF_SIZE)) * PREFETCH_LINE
    }

    pub fn limit_prefetch(&mut self, bytes: u64) {
        let lines = self.prefetch_bytes().min(bytes) / PREFETCH_LINE;
        self.set(INST_PREF_SIZE, lines as u32);
    }

    /// The VGPRs that each wave gets.
    pub fn vgprs(&self) -> u32 {
        (self.get(GRANULATED_WORKITEM_VGPR_COUNT) + 1) * VGPR_GRANULE
    }

    /// Raises the allocation to at least `count`.
    pub fn reserve_vgprs(&mut self, count: u32) {
        let granules = count.max(self.vgprs()).div_ceil(VGPR_GRANULE);
        self.set(GRANULATED_WORKITEM_VGPR_COUNT, granules - 1);
    }

    /// The largest allocation with which a workgroup of this size fits as well as it does now.
    pub fn vgpr_limit(&self, workgroup_size: u64) -> u32 {
        const LANES: u32 = 32;
        const SIMDS: u32 = 4;
        if self.get(ENABLE_DYNAMIC_VGPR) != 0 || !(1..=1024).contains(&workgroup_size) {
            return self.vgprs();
        }
        let needed = (workgroup_size as u32).div_ceil(LANES).div_ceil(SIMDS);
        let waves = needed.min(waves_per_simd(self.vgprs()));
        VGPRS_PER_SIMD / waves / VGPR_GRANULE * VGPR_GRANULE
    }

    /// The denormal bits of MODE that its waves start with.
    pub fn denormal_mode(&self) -> u32 {
        self.get(FLOAT_DENORM_MODE)
    }

    /// The SGPRs that hold a value at entry. Workgroup ids arrive in TTMPs on gfx12.5.
    pub fn initial_sgprs(&self) -> u32 {
        self.get(USER_SGPR_COUNT) + self.get(ENABLE_SGPR_WORKGROUP_INFO)
    }

    /// Whether `s[0:1]` holds a pointer at entry.
    pub fn starts_with_pointer(&self) -> bool {
        self.get(ENABLE_SGPR_POINTERS) != 0 && self.get(USER_SGPR_COUNT) >= 2
    }

    /// Puts the dispatch pointer in `s[0:1]`, which must have held nothing.
    pub fn enable_dispatch_pointer(&mut self) {
        self.set(ENABLE_SGPR_DISPATCH_PTR, 1);
        self.set(USER_SGPR_COUNT, 2);
    }

    fn dword(&self, offset: usize) -> u32 {
        u32::from_le_bytes(std::array::from_fn(|i| self.0[offset + i]))
    }

    fn get(&self, DescriptorField(offset, shift, width): DescriptorField) -> u32 {
        (self.dword(offset) >> shift) & ((1 << width) - 1)
    }

    fn set(&mut self, DescriptorField(offset, shift, width): DescriptorField, value: u32) {
        let mask = ((1 << width) - 1) << shift;
        let dword = (self.dword(offset) & !mask) | ((value << shift) & mask);
        self.0[offset..][..4].copy_from_slice(&dword.to_le_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growth_stops_where_a_workgroup_no_longer_fits() {
        let small = Descriptor([0; 64]);
        let limits = [128, 256, 384, 512, 640, 768, 896, 1024].map(|size| small.vgpr_limit(size));
        assert_eq!(limits, [1024, 512, 336, 256, 192, 160, 144, 128]);
        assert_eq!([0, 1025].map(|size| small.vgpr_limit(size)), [16, 16]);
    }

    #[test]
    fn a_workgroup_that_does_not_fit_may_grow_without_losing_a_wave() {
        let mut descriptor = Descriptor([0; 64]);
        descriptor.reserve_vgprs(260);
        assert_eq!(descriptor.vgprs(), 272);
        assert_eq!(descriptor.vgpr_limit(1024), 336);
    }
}
