//! LDS loads, stores and exchanges, with one address or two.

use std::ops::Range;

use super::state::SymbolicState;
use super::terms::{Lds, Operator, Register, Term};
use crate::isa::{Bank, Field, Instruction, field, op};
use crate::program::{Modes, bank_of};
use crate::range::overlap;

/// One access, with its physical registers.
#[derive(Clone, PartialEq)]
pub struct LdsAccess {
    kind: Lds,
    address: u16,
    offset: u32,
    /// Empty for a load.
    data: Range<u16>,
    /// Empty for a store.
    result: Range<u16>,
}

impl LdsAccess {
    #[inline(always)]
    fn new(kind: Lds, dwords: u16, [address, data, result]: [u16; 3], offset: u32) -> Self {
        let tuple = |first, exists| if exists { first..first + dwords } else { 0..0 };
        Self {
            kind,
            address,
            offset,
            data: tuple(data, kind != Lds::Load),
            result: tuple(result, kind != Lds::Store),
        }
    }

    #[inline(always)]
    pub fn plain(instruction: &Instruction, banks: u8) -> Option<Self> {
        let (kind, dwords) = match instruction.op() {
            op::DS_LOAD_B32 => (Lds::Load, 1),
            op::DS_LOAD_B64 => (Lds::Load, 2),
            op::DS_STORE_B32 => (Lds::Store, 1),
            op::DS_STORE_B64 => (Lds::Store, 2),
            op::DS_STOREXCHG_RTN_B32 => (Lds::Exchange, 1),
            op::DS_STOREXCHG_RTN_B64 => (Lds::Exchange, 2),
            _ => return None,
        };
        let [address, data, _, result] = vgprs(instruction, banks);
        let offset = instruction.get(field::DS_OFFSET);
        Some(Self::new(kind, dwords, [address, data, result], offset))
    }

    /// The accesses of a two-address instruction. Its offsets count elements, or 64 of them.
    #[inline(always)]
    pub fn pair(instruction: &Instruction, banks: u8) -> Option<[Self; 2]> {
        let (kind, dwords, stride) = match instruction.op() {
            op::DS_LOAD_2ADDR_B32 => (Lds::Load, 1, 1),
            op::DS_LOAD_2ADDR_B64 => (Lds::Load, 2, 1),
            op::DS_LOAD_2ADDR_STRIDE64_B32 => (Lds::Load, 1, 64),
            op::DS_LOAD_2ADDR_STRIDE64_B64 => (Lds::Load, 2, 64),
            op::DS_STORE_2ADDR_B32 => (Lds::Store, 1, 1),
            op::DS_STORE_2ADDR_B64 => (Lds::Store, 2, 1),
            op::DS_STORE_2ADDR_STRIDE64_B32 => (Lds::Store, 1, 64),
            op::DS_STORE_2ADDR_STRIDE64_B64 => (Lds::Store, 2, 64),
            op::DS_STOREXCHG_2ADDR_RTN_B32 => (Lds::Exchange, 1, 1),
            op::DS_STOREXCHG_2ADDR_RTN_B64 => (Lds::Exchange, 2, 1),
            op::DS_STOREXCHG_2ADDR_STRIDE64_RTN_B32 => (Lds::Exchange, 1, 64),
            op::DS_STOREXCHG_2ADDR_STRIDE64_RTN_B64 => (Lds::Exchange, 2, 64),
            _ => return None,
        };
        let [address, data0, data1, result] = vgprs(instruction, banks);
        let access = |data, result, offset| {
            let offset = instruction.get(offset) * stride * 4 * u32::from(dwords);
            Self::new(kind, dwords, [address, data, result], offset)
        };
        Some([
            access(data0, result, field::DS_OFFSET0),
            access(data1, result + dwords, field::DS_OFFSET1),
        ])
    }

    /// The access of a `ds_*_addtid_b32`, without its address.
    fn lane_addressed(instruction: &Instruction, banks: u8) -> Option<Self> {
        let kind = match instruction.op() {
            op::DS_LOAD_ADDTID_B32 => Lds::Load,
            op::DS_STORE_ADDTID_B32 => Lds::Store,
            _ => return None,
        };
        let [_, data, _, result] = vgprs(instruction, banks);
        let offset = instruction.get(field::DS_OFFSET);
        Some(Self::new(kind, 1, [0, data, result], offset))
    }

    /// Notes the access, and returns what it writes to each register.
    fn perform(&self, state: &mut SymbolicState, address: Term) -> Vec<(Register, Term)> {
        let (base, added) = match state.terms.arguments(address, op::V_ADD_NC_U32_E64) {
            Some([base, Term::Constant(added)]) => (base, added),
            _ => (address, 0),
        };
        let function = Operator::Lds {
            kind: self.kind,
            dwords: self.data.len().max(self.result.len()) as u8,
            offset: self.offset.wrapping_add(added),
        };
        let data = self.data.clone().map(|n| state.get(Register::Vector(n)));
        let access = state
            .terms
            .apply(function, [base].into_iter().chain(data).collect());
        match self.kind {
            Lds::Store => state.effects.push(access),
            Lds::Load | Lds::Exchange => state.unordered.push(access),
        }
        let registers = self.result.clone().map(Register::Vector);
        registers.zip(access.dwords()).collect()
    }
}

#[inline(always)]
fn vgprs(instruction: &Instruction, banks: u8) -> [u16; 4] {
    let physical =
        |field: Field, bank| u16::from(bank_of(banks, bank)) << 8 | instruction.get(field) as u16;
    [
        physical(field::DS_ADDR, Bank::Src0),
        physical(field::DS_DATA0, Bank::Src1),
        physical(field::DS_DATA1, Bank::Src2),
        physical(field::DS_VDST, Bank::Dst),
    ]
}

/// Runs the accesses of one instruction, which reads all its sources before it writes a result.
pub fn execute(state: &mut SymbolicState, accesses: &[LdsAccess]) {
    let mut results = Vec::new();
    for access in accesses {
        let address = state.get(Register::Vector(access.address));
        results.extend(access.perform(state, address));
    }
    for (register, term) in results {
        state.set(register, term);
    }
}

/// Runs a two-address or lane-addressed instruction; `false` if it is neither.
pub fn execute_original(state: &mut SymbolicState, original: &Instruction) -> bool {
    if let Some(pair) = LdsAccess::pair(original, state.banks) {
        execute(state, &pair);
        // To write one value to one address twice is to write it once.
        state.effects.dedup();
        if pair[0].kind == Lds::Exchange {
            state.unordered.dedup();
        }
    } else if let Some(access) = LdsAccess::lane_addressed(original, state.banks) {
        let address = super::templates::lane_address(state.terms);
        for (register, term) in access.perform(state, address) {
            state.set(register, term);
        }
    } else {
        return false;
    }
    true
}

/// Whether two instructions are just the accesses of a two-address one, and the first leaves the
/// sources of the second alone. Then the terms are equal, and need not be built.
#[inline]
pub fn is_split(original: &Instruction, halves: [&Instruction; 2], modes: Modes) -> bool {
    modes.iter().all(|banks| {
        let (Some([low, high]), Some(first), Some(second)) = (
            LdsAccess::pair(original, banks),
            LdsAccess::plain(halves[0], banks),
            LdsAccess::plain(halves[1], banks),
        ) else {
            return false;
        };
        let is_in_order = first == low && second == high;
        (is_in_order || (low.kind != Lds::Store && first == high && second == low))
            && (low.kind == Lds::Load || low.offset != high.offset)
            && !first.result.contains(&second.address)
            && !overlap(&first.result, &second.data)
    })
}
