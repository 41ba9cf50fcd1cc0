//! The instructions that thunks are made of.

use super::New;
use super::emit::Window;
use super::islands::distance;
use crate::isa::{self, Instruction, Value, field, op};

/// A few instructions that end with a transfer of control. `pair` is the first SGPR of a pair.
pub enum ThunkCode {
    /// `s_branch`.
    Branch { target: New },
    /// `s_get_pc_i64`, `s_add_nc_u64` and `s_set_pc_i64`.
    Jump { pair: u8, target: New },
    /// `s_wait_kmcnt 0` and such a jump.
    WaitAndJump { pair: u8, target: New },
    /// `s_wait_kmcnt 0` and `s_call_i64`.
    WaitAndCall { pair: u8, target: New },
    /// `s_add_nc_u64` and `s_set_pc_i64`: a jump to `shift` bytes behind the address in the pair.
    Relay { pair: u8, shift: u64 },
}

impl ThunkCode {
    /// Its size if it starts at an address.
    pub fn size(&self, start: New) -> u64 {
        let literal_size = |value: u64| if is_32_bits(value) { 4 } else { 8 };
        match *self {
            Self::Branch { .. } => 4,
            Self::Jump { target, .. } => 12 + literal_size(target - (start + 4)),
            Self::WaitAndJump { target, .. } => 16 + literal_size(target - (start + 8)),
            Self::WaitAndCall { .. } => 8,
            Self::Relay { shift, .. } => 8 + literal_size(shift),
        }
    }
}

fn is_32_bits(value: u64) -> bool {
    u32::try_from(value).is_ok()
}

/// The literal of a scalar instruction that has a 32-bit one.
const LITERAL: isa::Field = isa::Field::bits(63, 32);

/// Nearly all thunks of an object use one pair, so the encoder keeps the instructions for the last
/// one.
pub struct ThunkEncoder {
    wait: Instruction,
    last: PairInstructions,
}

struct PairInstructions {
    pair: u8,
    get_pc: Instruction,
    /// With a 32-bit literal.
    add: Instruction,
    set_pc: Instruction,
    call: Instruction,
}

fn encode(op: isa::Op, operands: &[Value]) -> Instruction {
    isa::encode(op, operands).expect("the pair is aligned")
}

fn encode_add(pair: u8, addend: u64) -> Instruction {
    let pair = Value::Scalar(pair);
    encode(op::S_ADD_NC_U64, &[pair, pair, Value::Literal(addend)])
}

impl PairInstructions {
    fn new(pair: u8) -> Self {
        let operand = [Value::Scalar(pair)];
        Self {
            pair,
            get_pc: encode(op::S_GET_PC_I64, &operand),
            add: encode_add(pair, 0),
            set_pc: encode(op::S_SET_PC_I64, &operand),
            call: encode(op::S_CALL_I64, &operand),
        }
    }

    fn add(&self, addend: u64) -> Instruction {
        match is_32_bits(addend) {
            true => self.add.with(LITERAL, addend as u32),
            false => encode_add(self.pair, addend),
        }
    }
}

impl ThunkEncoder {
    pub fn new() -> Self {
        Self {
            wait: encode(op::S_WAIT_KMCNT, &[]),
            last: PairInstructions::new(0),
        }
    }

    fn on(&mut self, pair: u8) -> &PairInstructions {
        if self.last.pair != pair {
            self.last = PairInstructions::new(pair);
        }
        &self.last
    }

    pub fn write(&mut self, window: &mut Window, start: New, code: &ThunkCode) {
        let wait = self.wait;
        let mut put = |instructions: &[Instruction]| {
            instructions.iter().fold(start, |address, instruction| {
                window.put(address, instruction.words());
                address + instruction.size() as u64
            });
        };
        match *code {
            ThunkCode::Branch { target } => window.branch(start, target),
            ThunkCode::Jump { pair, target } => {
                let on = self.on(pair);
                put(&[on.get_pc, on.add(target - (start + 4)), on.set_pc]);
            }
            ThunkCode::WaitAndJump { pair, target } => {
                let on = self.on(pair);
                put(&[wait, on.get_pc, on.add(target - (start + 8)), on.set_pc]);
            }
            ThunkCode::WaitAndCall { pair, target } => {
                // One that did not reach would fail verification.
                let dwords = distance(start + 8, target).unwrap_or(0);
                put(&[wait, self.on(pair).call.with(field::SIMM16, dwords.into())]);
            }
            ThunkCode::Relay { pair, shift } => {
                let on = self.on(pair);
                put(&[on.add(shift), on.set_pc]);
            }
        }
    }
}
