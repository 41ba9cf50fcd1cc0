//! The entry prologue. A wave's first vector-memory instruction must be outside any clause, and its
//! first vector ALU instruction must be a safe one, on both steppings. Compilers have written four
//! forms, each with a `v_nop`:
//!
//! ```text
//! A   global_wb
//! B   global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE
//! C   global_prefetch_b8 v[0:1], off scope:SCOPE_SE        faults: v[0:1] is no address
//! D   s_mov_b64 s[64:65], 0; v_nop; global_prefetch_b8 v0, s[64:65] scope:SCOPE_SE
//! ```
//!
//! We write B where `s[0:1]` holds a pointer or can be made to, and D otherwise. Only the first
//! instructions of each kernel are decoded here.

use std::ops::Range;

use rayon::prelude::*;

use crate::elf::{Descriptor, Object, Section};
use crate::isa::{self, Family, Instruction, Value, field, op, word_of, words_of};
use crate::program::{Registers, S_NOP_0, constant, falls_through, is_short_branch};

/// The first SGPR of the pair that form D clears.
const PAIR_D: u8 = 64;
/// The selectors of `off` and of the constant 0.
const OFF: u8 = 124;
const ZERO: u32 = 128;
const SCOPE_SE: u32 = 1;

const V_NOP: u32 = word_of(op::V_NOP, &[]);
const WRITE_BACK: [u32; 3] = words_of(op::GLOBAL_WB, &[]);
const PREFETCH_B: [u32; 3] = prefetch_through(0);
const PREFETCH_C: [u32; 3] = prefetch_through(OFF);
const PREFETCH_D: [u32; 3] = prefetch_through(PAIR_D);
const CLEAR_D: u32 = word_of(
    op::S_MOV_B64,
    &[(field::SDST, PAIR_D as u32), (field::SSRC0, ZERO)],
);

const fn prefetch_through(base: u8) -> [u32; 3] {
    let fields = [
        (field::VMEM_SADDR, base as u32),
        (field::VMEM_SCOPE, SCOPE_SE),
    ];
    words_of(op::GLOBAL_PREFETCH_B8, &fields)
}

pub const FORM_B: &[u32] = &[PREFETCH_B[0], PREFETCH_B[1], PREFETCH_B[2], V_NOP];
pub const FORM_D: &[u32] = &[CLEAR_D, V_NOP, PREFETCH_D[0], PREFETCH_D[1], PREFETCH_D[2]];

/// How many instructions are searched for a prologue. If none is found, one is added.
const LONGEST_PATH: usize = 256;

/// One address at which waves start.
pub struct KernelEntry {
    pub address: u64,
    /// The kernels that start here, as positions in [`Object::kernels`].
    pub kernels: Range<usize>,
    /// The kernel's own code, which is elsewhere if the entry is a stub.
    pub body: u64,
    /// The end of the prologue that it already has.
    pub prologue_end: u64,
    /// The prologue to add, if it lacks one.
    pub missing: Option<&'static [u32]>,
    /// Form C's prefetch, and the words that take its place.
    pub repair: Option<(u64, [u32; 3])>,
}

impl KernelEntry {
    /// Whether the new prologue or the repair reads `s[0:1]`.
    pub fn needs_pointer(&self) -> bool {
        self.missing == Some(FORM_B) || self.repair.is_some_and(|(_, words)| words == PREFETCH_B)
    }

    /// Whether it gets a prologue or a repair.
    pub fn changes(&self) -> bool {
        self.missing.is_some() || self.repair.is_some()
    }

    /// Drops the prologue and the repair, for a request that does not ask for them.
    pub fn leave_alone(&mut self) {
        (self.missing, self.repair) = (None, None);
    }
}

/// The first SGPR of the pair that one of our prologues prefetches through.
pub fn address_pair(prologue: &[u32]) -> u8 {
    if prologue == FORM_D { PAIR_D } else { 0 }
}

/// The words of a prologue that must go in front of `code`. Form B ends with a `v_nop`, which is
/// left out if `code` starts with one.
pub fn prologue_before(form: &'static [u32], code: &[u32]) -> &'static [u32] {
    match form == FORM_B && code.first() == Some(&V_NOP) {
        true => &PREFETCH_B,
        false => form,
    }
}

fn can_have_pointer(descriptor: &Descriptor) -> bool {
    descriptor.starts_with_pointer() || descriptor.initial_sgprs() == 0
}

/// The entries of an object, by address.
pub fn survey(object: &Object) -> Vec<KernelEntry> {
    let mut first = 0;
    let groups = object
        .kernels
        .chunk_by(|a, b| a.entry == b.entry)
        .map(|kernels| {
            first += kernels.len();
            first - kernels.len()..first
        });
    let groups = groups.collect::<Vec<_>>().into_par_iter();
    groups.map(|positions| examine(object, positions)).collect()
}

fn fetch(object: &Object, address: u64) -> Option<Instruction> {
    fetch_in(&object.sections[object.section_at(address)?], address)
}

fn fetch_in(section: &Section, address: u64) -> Option<Instruction> {
    let bytes = section.data.get((address - section.address) as usize..)?;
    isa::decode(bytes).filter(|_| section.is_code() && address.is_multiple_of(4))
}

/// Where the jump of a stub leads, and its SGPR pair, if one starts at `address`.
pub fn stub_jump(object: &Object, address: u64) -> Option<(u64, u8)> {
    let mut next = address;
    let mut expect = |op| {
        let instruction = fetch(object, next).filter(|found| found.op() == op)?;
        next += instruction.size() as u64;
        Some(instruction.operands())
    };
    let Value::Scalar(pair) = expect(op::S_GET_PC_I64)?[0].value else {
        return None;
    };
    let mut distance = 0;
    for (half, op) in [(0, op::S_ADD_CO_U32), (1, op::S_ADD_CO_CI_U32)] {
        let operands = expect(op).filter(|operands| {
            operands[..2]
                .iter()
                .all(|operand| operand.value == Value::Scalar(pair + half))
        })?;
        distance |= u64::from(constant(operands[2].value)? as u32) << (32 * half);
    }
    (expect(op::S_SET_PC_I64)?[0].value == Value::Scalar(pair))
        .then_some(((address + 4).wrapping_add(distance), pair))
}

/// What the straight path from an entry has shown so far.
#[derive(Default)]
struct Seen {
    /// Whether the first vector-memory instruction was a prologue's; form C does not count as one.
    memory: Option<bool>,
    /// Whether the first vector ALU instruction was `v_nop`.
    alu: Option<bool>,
    has_cleared_pair: bool,
    has_changed_pointer: bool,
    has_written_vgprs: bool,
    clause_left: usize,
}

impl Seen {
    fn has_prologue(&self) -> bool {
        self.memory == Some(true) && self.alu == Some(true)
    }

    fn add(&mut self, instruction: &Instruction) {
        let (op, words) = (instruction.op(), instruction.words());
        if op.is_vector_memory() {
            let is_form = words == WRITE_BACK
                || words == PREFETCH_B
                || (words == PREFETCH_D && self.has_cleared_pair);
            self.memory.get_or_insert(is_form && self.clause_left == 0);
            self.has_written_vgprs |= !is_form;
        } else if op.is_valu() || op.family() == Family::Vds {
            self.has_written_vgprs |= op != op::V_NOP;
            self.alu = self.alu.or(op.is_valu().then_some(op == op::V_NOP));
        } else if self.memory.is_none() && op.family() != Family::Sopp {
            let mut writes = Registers::default();
            instruction.for_each_destination(|operand| writes.add_operand(operand, Some(0)));
            let writes_pair = |first| writes.has_scalar(first) || writes.has_scalar(first + 1);
            self.has_changed_pointer |= writes_pair(0);
            self.has_cleared_pair =
                words == [CLEAR_D] || (self.has_cleared_pair && !writes_pair(PAIR_D));
        }
        self.clause_left = match op {
            op::S_CLAUSE => super::r1_clause::length(instruction),
            _ => self.clause_left.saturating_sub(1),
        };
    }
}

fn examine(object: &Object, positions: Range<usize>) -> KernelEntry {
    let kernels = &object.kernels[positions.clone()];
    let has_pointer = kernels
        .iter()
        .all(|kernel| can_have_pointer(&kernel.descriptor));
    let start = kernels[0].entry;
    let mut entry = KernelEntry {
        address: start,
        kernels: positions,
        body: start,
        prologue_end: start,
        missing: Some(if has_pointer { FORM_B } else { FORM_D }),
        repair: None,
    };
    let mut seen = Seen::default();
    let home = object
        .section_at(start)
        .map(|index| &object.sections[index]);
    let fetch = |address| match home.filter(|home| home.addresses().contains(&address)) {
        Some(home) => fetch_in(home, address),
        None => fetch(object, address),
    };
    let mut address = start;
    for _ in 0..LONGEST_PATH {
        let mut found = fetch(address);
        // Behind a stub there can still be a form C.
        if entry.missing.is_none()
            && found.is_some_and(|first| first.op() == op::S_GET_PC_I64)
            && let Some((body, _)) = stub_jump(object, address)
        {
            (address, found) = (body, fetch(body));
            entry.body = found.map_or(entry.body, |_| body);
        }
        let Some(mut instruction) = found else {
            break;
        };
        let next = address + instruction.size() as u64;
        if instruction.words() == PREFETCH_C
            && !seen.has_written_vgprs
            && entry.repair.is_none()
            && fetch(next).is_some_and(|next| next.op() == op::V_NOP)
        {
            let becomes_b = has_pointer
                && seen.memory.is_none()
                && !seen.has_changed_pointer
                && seen.clause_left == 0;
            let words = if becomes_b { PREFETCH_B } else { [S_NOP_0; 3] };
            entry.repair = Some((address, words));
            instruction = Instruction::from_words(&words).unwrap_or(instruction);
        }
        seen.add(&instruction);
        if seen.has_prologue() && entry.missing.take().is_some() {
            entry.prologue_end = next;
        }
        let op = instruction.op();
        let is_decided = entry.missing.is_none() || [seen.memory, seen.alu].contains(&Some(false));
        if (is_decided && seen.has_written_vgprs)
            || !falls_through(op)
            || is_short_branch(op)
            || op == op::S_SWAP_PC_I64
        {
            break;
        }
        address = next;
    }
    entry
}
