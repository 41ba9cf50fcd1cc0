//! Entry stubs: a prologue and a jump to the kernel, for kernels whose code is to stay as it is.
//!
//! ```text
//! <prologue>
//! s_get_pc_i64 s[N:N+1]
//! s_add_co_u32 sN, sN, distance
//! s_add_co_ci_u32 sN+1, sN+1, distance >> 32
//! s_set_pc_i64 s[N:N+1]
//! ```
//!
//! They go in a new section. In a relocatable object they go behind their kernels' own sections
//! instead, where the jump needs no relocation and the linker keeps or drops the two together.

use std::ops::Range;

use super::emit::Window;
use super::{KernelEntry, Layout, New, Old};
use crate::elf::{Descriptor, Draft, Image, Kernel};
use crate::isa::{self, Value, op};
use crate::program::{FETCH_AHEAD, LONGEST_STUB, S_CODE_END, SGPRS};
use crate::rules::entry::address_pair;

pub const STUB_SIZE: u64 = Descriptor::ENTRY_ALIGNMENT;
const SECTION_NAME: &[u8] = b".text.stubs";

/// Above every user SGPR; every wave owns it, whatever its metadata says.
const SPARE_PAIR: u8 = 100;
/// A write to this pair delays a later read of the flat-scratch base.
const FLAT_SCRATCH_PAIR: u8 = 102;

#[derive(Clone)]
pub struct Stub {
    pub address: New,
    prologue: &'static [u32],
    pair: u8,
    /// The `.sgpr_count` that covers its pair; 0 if the count is to stay.
    pub sgpr_count: u32,
}

/// Stubs in a row, and the padding behind them.
pub(super) struct StubPool {
    section: usize,
    section_start: New,
    addresses: Range<New>,
    kernels: Vec<usize>,
}

/// The first SGPR of a stub's pair, and the `.sgpr_count` that covers it. Only user and system
/// SGPRs are live at entry. The first pair above the declared count is preferred, unless the
/// prologue's prefetch reads it, since that may be replayed.
fn pair_for(kernel: &Kernel, prologue: &[u32]) -> (u8, u32) {
    let above = kernel.sgpr_count().and_then(|count| {
        let first = count.clamp(kernel.descriptor.initial_sgprs().into(), SGPRS.into()) as u8;
        let mut pairs = (first.next_multiple_of(2)..SGPRS).step_by(2);
        pairs.find(|&pair| pair != FLAT_SCRATCH_PAIR && pair != address_pair(prologue))
    });
    above.map_or((SPARE_PAIR, 0), |pair| (pair, u32::from(pair) + 2))
}

impl Layout<'_> {
    pub(super) fn place_stubs(&mut self, draft: &mut Draft, are_named: bool) {
        let object = self.input.program.object;
        let own_section = |entry: &KernelEntry| {
            object
                .section_at(entry.address)
                .filter(|_| object.is_relocatable())
        };
        for entries in self
            .input
            .entries
            .chunk_by(|a, b| own_section(a) == own_section(b))
        {
            let lacking = entries
                .iter()
                .filter_map(|e| Some((e.kernels.clone(), e.missing?)));
            let lacking: Vec<_> = lacking
                .flat_map(|(kernels, prologue)| kernels.map(move |kernel| (kernel, prologue)))
                .collect();
            if lacking.is_empty() {
                continue;
            }
            let own = self
                .map()
                .holding(Old(entries[0].address))
                .filter(|_| object.is_relocatable());
            let own = own.map(|map| (map.section, map.new.clone()));
            let start = own
                .as_ref()
                .map_or_else(|| New(draft.next_page()), |(_, code)| code.end);
            let mut end = start.aligned(STUB_SIZE);
            for &(kernel, prologue) in &lacking {
                let (pair, sgpr_count) = pair_for(&object.kernels[kernel], prologue);
                self.stubs[kernel] = Some(Stub {
                    address: end,
                    prologue,
                    pair,
                    sgpr_count,
                });
                end = end + STUB_SIZE;
            }
            let (section, section_start) = match own {
                Some((section, code)) => {
                    let alignment = object.sections[section].header.sh_addralign.max(STUB_SIZE);
                    draft.place_code(section, code.start.0, end - code.start, alignment);
                    (section, code.start)
                }
                None => {
                    let fetched = end - STUB_SIZE + LONGEST_STUB + FETCH_AHEAD;
                    end = fetched.max(self.dispatch_prefetch_end());
                    (
                        draft.add_code(SECTION_NAME, start.0, end - start, STUB_SIZE),
                        start,
                    )
                }
            };
            let kernels: Vec<usize> = lacking.iter().map(|&(kernel, _)| kernel).collect();
            for &kernel in kernels.iter().filter(|_| are_named) {
                let name = [object.kernels[kernel].name, b".stub"];
                let offset = self.entry_of(kernel) - section_start;
                draft.add_function(&name, section, offset, STUB_SIZE);
            }
            self.pools.push(StubPool {
                section,
                section_start,
                addresses: start..end,
                kernels,
            });
        }
    }

    /// How far the kernels that get no stub prefetch.
    fn dispatch_prefetch_end(&self) -> New {
        let kernels = self.input.program.object.kernels.iter().enumerate();
        let in_line = kernels.filter(|(position, _)| self.stubs[*position].is_none());
        let ends =
            in_line.map(|(at, kernel)| self.entry_of(at) + kernel.descriptor.prefetch_bytes());
        ends.max().unwrap_or_default()
    }

    pub(super) fn write_stubs(&self, image: &mut Image) {
        for pool in &self.pools {
            let mut window = Window {
                start: pool.section_start,
                bytes: image.section_mut(pool.section),
            };
            window.fill(pool.addresses.clone(), S_CODE_END);
            for &kernel in &pool.kernels {
                let words = self.stub_words(kernel).unwrap_or_default();
                window.put(self.entry_of(kernel), &words);
            }
        }
    }

    /// The instructions of the stub of the kernel at a position, if it gets one.
    pub fn stub_words(&self, kernel: usize) -> Option<Vec<u32>> {
        let stub = self.stubs[kernel].as_ref()?;
        let target = self
            .map()
            .landing(Old(self.input.program.object.kernels[kernel].entry));
        let pc = stub.address + 4 * stub.prologue.len() as u64 + 4;
        Some([stub.prologue, &jump_words(stub.pair, target - pc)].concat())
    }
}

/// A jump through an SGPR pair, by a distance from the end of its first instruction.
fn jump_words(pair: u8, distance: u64) -> Vec<u32> {
    let [low, high] = [pair, pair + 1].map(Value::Scalar);
    let [low_part, high_part] = [distance & 0xffff_ffff, distance >> 32].map(Value::Literal);
    let instructions = [
        isa::encode(op::S_GET_PC_I64, &[low]),
        isa::encode(op::S_ADD_CO_U32, &[low, low, low_part]),
        isa::encode(op::S_ADD_CO_CI_U32, &[high, high, high_part]),
        isa::encode(op::S_SET_PC_I64, &[low]),
    ];
    let mut words = Vec::new();
    for instruction in instructions {
        words.extend(instruction.expect("the pair is aligned").words());
    }
    words
}
