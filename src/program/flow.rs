//! Where control goes after an instruction.

use super::marks::GROUP;
use super::text::{Code, S_NOP_0, Text};
use crate::isa::{Instruction, Op, Value, field, op};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Flow {
    /// Whether the next instruction can run next, or after a call returns.
    pub falls_through: bool,
    pub transfer: Transfer,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transfer {
    None,
    Jump(u64),
    /// `None` for a call through a pointer.
    Call(Option<u64>),
    /// A return, or a jump to a place that is not known.
    Unknown,
}

impl Transfer {
    /// Where it leads, if that is known.
    pub fn target(self) -> Option<u64> {
        match self {
            Self::Jump(target) | Self::Call(Some(target)) => Some(target),
            _ => None,
        }
    }
}

/// Whether an opcode holds a 16-bit distance in dwords.
pub fn is_short_branch(op: Op) -> bool {
    matches!(
        op,
        op::S_BRANCH
            | op::S_CBRANCH_SCC0
            | op::S_CBRANCH_SCC1
            | op::S_CBRANCH_VCCZ
            | op::S_CBRANCH_VCCNZ
            | op::S_CBRANCH_EXECZ
            | op::S_CBRANCH_EXECNZ
            | op::S_CALL_I64
    )
}

/// Whether an opcode jumps, calls or ends a path, and holds no 16-bit distance.
pub(super) fn is_other_transfer(op: Op) -> bool {
    op == op::S_SWAP_PC_I64 || (op != op::S_BRANCH && !falls_through(op))
}

pub fn falls_through(op: Op) -> bool {
    !matches!(
        op,
        op::S_BRANCH
            | op::S_ADD_PC_I64
            | op::S_SET_PC_I64
            | op::S_RFE_I64
            | op::S_ENDPGM
            | op::S_ENDPGM_SAVED
            | op::S_CODE_END
            | op::V_ILLEGAL
    )
}

/// The target of the branch `word` at `address`.
#[inline]
pub fn branch_target_of(address: u64, word: u32) -> u64 {
    (address + 4).wrapping_add_signed(4 * i64::from(word as i16))
}

/// The value of an integer constant in a 64-bit operand; a 32-bit literal is zero-extended.
pub fn constant(value: Value) -> Option<i64> {
    match value {
        Value::Inline(selector @ 128..=192) => Some(i64::from(selector) - 128),
        Value::Inline(selector @ 193..=208) => Some(192 - i64::from(selector)),
        Value::Literal(literal) => Some(literal as i64),
        Value::NULL => Some(0),
        _ => None,
    }
}

/// The constant that an addition adds, or 0 if it has none.
pub fn constant_of(instruction: &Instruction) -> u64 {
    let operands = instruction.operands();
    let mut sources = operands.iter().filter(|operand| operand.reads);
    sources
        .find_map(|source| constant(source.value))
        .unwrap_or(0) as u64
}

/// The target of an `s_add_pc_i64` with a constant operand, which is signed.
pub fn long_target(address: u64, jump: &Instruction) -> Option<u64> {
    let distance = match (constant(jump.operands()[0].value)?, jump.size()) {
        (literal, 8) => i64::from(literal as i32),
        (distance, _) => distance,
    };
    Some((address + jump.size() as u64).wrapping_add_signed(distance))
}

/// The signed byte offset of a scalar memory instruction.
pub fn scalar_offset(instruction: &Instruction) -> i64 {
    i64::from((instruction.get(field::SMEM_OFFSET) << 8) as i32 >> 8)
}

/// Where the `s_prefetch_*_pc_rel` at an address starts.
pub fn prefetch_target(address: u64, prefetch: &Instruction) -> u64 {
    (address + 8).wrapping_add_signed(scalar_offset(prefetch))
}

impl Code<'_> {
    /// Whether running code can arrive at `address` from the bytes before it, across any `s_nop`.
    pub fn is_fallen_into(&self, address: u64) -> bool {
        let address = self.skip_nops_before(address);
        match self.before(address) {
            Some((_, instruction)) => falls_through(instruction.op()),
            None => address > self.addresses.start && self.starts.has(address - 4),
        }
    }

    /// The start of the `s_nop 0` instructions without labels that directly precede an address.
    /// Such padding is long, so it is passed one group of marks at a time.
    fn skip_nops_before(&self, mut address: u64) -> u64 {
        while address > self.addresses.start && address.is_multiple_of(4) {
            let last = address - 4;
            let first = (last / GROUP * GROUP).max(self.addresses.start);
            let unlabelled = self.starts.bits(last) & !self.labels.bits(last);
            let most = (unlabelled << (63 - last / 4 % 64)).leading_ones() as usize;
            let words = self.bytes(first..address).as_chunks().0.iter().rev();
            let nops = words
                .take(most)
                .take_while(|&&word| word == S_NOP_0.to_le_bytes());
            address -= 4 * nops.count() as u64;
            if address > first {
                break;
            }
        }
        address
    }
}

impl Text<'_> {
    /// The flow of an instruction, without what is known about the targets of computed jumps.
    pub(super) fn flow(&self, address: u64, instruction: &Instruction) -> Flow {
        let op = instruction.op();
        let target = match op {
            op::S_ADD_PC_I64 => long_target(address, instruction),
            _ if is_short_branch(op) => self
                .linked_branches
                .get(&address)
                .copied()
                .unwrap_or(Some(branch_target_of(address, instruction.words()[0]))),
            _ => None,
        };
        let target = target.filter(|&target| self.is_start(target));
        let transfer = match op {
            op::S_CALL_I64 | op::S_SWAP_PC_I64 => Transfer::Call(target),
            op::S_ADD_PC_I64 | op::S_SET_PC_I64 | op::S_RFE_I64 => {
                target.map_or(Transfer::Unknown, Transfer::Jump)
            }
            _ if is_short_branch(op) => target.map_or(Transfer::Unknown, Transfer::Jump),
            _ => Transfer::None,
        };
        Flow {
            falls_through: falls_through(op),
            transfer,
        }
    }
}
