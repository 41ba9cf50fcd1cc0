//! The verifier's own account of MODE's four denormal bits, along every path of the result.

use crate::isa::{Instruction, field, op};
use crate::program::{Analysis, EntryKind, Solution, is_mode_write};

/// The lowest of the four bits in MODE.
const POSITION: u32 = 4;

/// Which of the bits can be 0, and which can be 1.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct DenormalBits {
    zeros: u8,
    ones: u8,
}

impl DenormalBits {
    const ANY: Self = Self {
        zeros: 0xF,
        ones: 0xF,
    };

    fn or(self, other: Self) -> Self {
        Self {
            zeros: self.zeros | other.zeros,
            ones: self.ones | other.ones,
        }
    }

    fn overwritten(self, mask: u8, value: u8) -> Self {
        Self {
            zeros: self.zeros & !mask | !value & mask,
            ones: self.ones & !mask | value & mask,
        }
    }

    fn after(self, instruction: &Instruction) -> Self {
        let immediate = instruction.get(field::SIMM16);
        match instruction.op() {
            op::S_DENORM_MODE => self.overwritten(0xF, immediate as u8),
            op::S_CALL_I64 | op::S_SWAP_PC_I64 => Self::ANY,
            _ if is_mode_write(instruction) => {
                let (offset, size) = (immediate >> 6 & 31, (immediate >> 11) + 1);
                let placed = |value: u64| (value << offset >> POSITION) as u8 & 0xF;
                match (placed((1 << size) - 1), instruction.literal()) {
                    (0, _) => self,
                    (mask, Some(value)) => self.overwritten(mask, placed(value)),
                    (_, None) => Self::ANY,
                }
            }
            _ => self,
        }
    }

    /// Adds what the descriptors say of the waves that start at an address.
    fn with_entries(self, analysis: &Analysis, address: u64) -> Self {
        let kernels = &analysis.program.object.kernels;
        let later = &kernels[kernels.partition_point(|kernel| kernel.entry < address)..];
        let starting = later.iter().take_while(|kernel| kernel.entry == address);
        let modes = starting.map(|kernel| kernel.descriptor.denormal_mode() as u8);
        modes.fold(self, |bits, mode| bits.or(bits.overwritten(0xF, mode)))
    }
}

pub fn solve(analysis: &Analysis) -> Solution<DenormalBits> {
    let seed = |entry| match entry {
        EntryKind::Kernel => DenormalBits::default(),
        EntryKind::Callable | EntryKind::Unreachable => DenormalBits::ANY,
    };
    analysis.solve(seed, DenormalBits::or, |bits, address, instruction| {
        let bits = bits.with_entries(analysis, address);
        instruction.map_or(DenormalBits::ANY, |instruction| bits.after(instruction))
    })
}

/// The bits in front of an instruction, if all paths agree on them.
pub fn at(solution: &Solution<DenormalBits>, analysis: &Analysis, address: u64) -> Option<u8> {
    let bits = solution.at(address).with_entries(analysis, address);
    (bits.zeros ^ bits.ones == 0xF).then_some(bits.ones)
}
