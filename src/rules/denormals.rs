//! MODE's four denormal bits, followed from each kernel's descriptor along every path.

use super::Site;
use crate::isa::{Field, Instruction, field, op};
use crate::program::{Analysis, EntryKind, Program, Solution, is_mode_write};

/// The bits that keep f16 and f64 denormals, in inputs and in results.
pub const KEEP_F16: u32 = 0b1100;
const ALL: u32 = 0b1111;
/// Where the bits start in MODE.
const MODE_SHIFT: u32 = 4;
const SETREG_OFFSET: Field = Field::bits(10, 6);
const SETREG_SIZE_LESS_ONE: Field = Field::bits(15, 11);

/// The values that the bits can have, as a bit for each of the 16. It is empty at a kernel's entry,
/// until [`entering`] adds what the descriptors say.
pub type Values = u16;

/// The bits in front of a site, if all paths agree on them.
pub fn mode_at(site: &Site) -> Option<u32> {
    let solution = site.states.denormals.get_or_init(|| solve(site.analysis));
    let values = *solution.at(site.address) | entering(site.analysis.program, site.address);
    values.is_power_of_two().then(|| values.ilog2())
}

/// The values that waves start with at an address.
fn entering(program: &Program, address: u64) -> Values {
    let kernels = &program.object.kernels;
    let first = kernels.partition_point(|kernel| kernel.entry < address);
    let here = kernels[first..].iter().take_while(|k| k.entry == address);
    here.fold(0, |values, k| values | 1 << k.descriptor.denormal_mode())
}

fn solve(analysis: &Analysis) -> Solution<Values> {
    let seed = |entry| if entry == EntryKind::Kernel { 0 } else { !0 };
    let step = |values, address, instruction: Option<&Instruction>| {
        let values = values | entering(analysis.program, address);
        instruction.map_or(!0, |instruction| after(values, instruction))
    };
    analysis.solve(seed, |a, b| a | b, step)
}

fn after(values: Values, instruction: &Instruction) -> Values {
    match instruction.op() {
        op::S_CALL_I64 | op::S_SWAP_PC_I64 => !0,
        op::S_DENORM_MODE => 1 << (instruction.get(field::SIMM16) & ALL),
        op if is_mode_write(instruction) => {
            let in_place = |bits: u32| bits << instruction.get(SETREG_OFFSET) >> MODE_SHIFT & ALL;
            let written = in_place(u32::MAX >> (31 - instruction.get(SETREG_SIZE_LESS_ONE)));
            match op {
                _ if written == 0 => values,
                op::S_SETREG_IMM32_B32 => {
                    let set = in_place(instruction.words()[1]) & written;
                    let old = super::positions(values.into());
                    old.fold(0, |new, old| new | 1 << (old as u32 & !written | set))
                }
                _ => !0,
            }
        }
        _ => values,
    }
}
