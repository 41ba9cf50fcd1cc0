//! Runs one instruction over terms.
//!
//! Most are opaque: their results are a function of their opcode, modifiers and sources. Any that
//! may do more than write its destinations is an effect too, which only the same effect matches.

use super::state::State;
use super::terms::{Function, Register, Term};
use super::{Check, dual, lds, matrix};
use crate::isa::{Family, Instruction, Op, Operand, Value, field, op};
use crate::program::mode_after;

const EXEC: Register = Register::Scalar(126);
/// All of a VOP3 instruction but its opcode and its sources.
const VOP3_MODIFIERS: u128 = !0 << 59 | 0xFFFF;
const LITERAL_64: u32 = 254;

pub fn execute(state: &mut State, instruction: &Instruction) -> Check {
    let op = instruction.op();
    if op == op::S_DENORM_MODE && state.denormals.is_some() {
        state.denormals = Some(instruction.get(field::SIMM16) as u8);
    } else if op == op::S_SET_VGPR_MSB {
        state.banks = instruction.get(field::SIMM16) as u8;
    } else if state.get(EXEC) != Term::Initial(EXEC) {
        // Terms stand for the active lanes, so they hold only while those stay the same.
        return Err("its replacement goes on under another EXEC mask".into());
    } else if let Some(access) = lds::Access::plain(instruction, state.banks) {
        lds::execute(state, &[access]);
    } else if let Some(product) = matrix::Product::general(instruction) {
        product.execute(state)?;
    } else if let Some(halves) = dual::halves(instruction) {
        let results = halves.each_ref().map(|half| half.evaluate(state));
        for (half, results) in halves.iter().zip(results) {
            half.write(state, results);
        }
    } else {
        let operation = Operation::of(instruction);
        let results = operation.evaluate(state);
        operation.write(state, results);
        // A write of MODE is an effect, so it can only be the original's own.
        state.banks = mode_after(instruction, None).unwrap_or(state.banks);
    }
    Ok(())
}

/// An opaque instruction, or one half of a dual one.
pub struct Operation {
    pub op: Op,
    pub modifiers: u128,
    pub operands: Vec<Operand>,
    /// Whether it only writes its destinations, and each lane from that lane's sources.
    pub is_pure: bool,
}

impl Operation {
    pub fn of(instruction: &Instruction) -> Self {
        let operands = instruction.operands().to_vec();
        Self {
            op: instruction.op(),
            modifiers: modifiers(instruction, &operands),
            is_pure: is_pure(instruction, &operands),
            operands,
        }
    }

    /// The dwords of all destinations, in turn.
    fn evaluate(&self, state: &mut State) -> Vec<Term> {
        let has_16_bit_types = self.op.mnemonic().contains("16");
        let mut arguments = Vec::new();
        for operand in self.operands.iter().filter(|o| o.reads || o.partial) {
            if operand.value == Value::EXEC_LO && operand.field.is_none() {
                continue;
            }
            let dwords = match has_16_bit_types {
                true => state.read(operand),
                false => state.read_as_32_bits(operand),
            };
            // It may read inactive lanes, which a copy of the register lacks.
            if !self.is_pure && dwords[0] != Term::FlatScratchBase(0) {
                let vectors = state.registers(operand);
                let vectors = vectors.filter(|one| matches!(one, Register::Vector(_)));
                arguments.extend(vectors.map(Term::Initial));
            }
            arguments.extend(dwords);
        }
        let function = Function::Instruction(self.op, self.modifiers);
        if self.is_pure
            && let Some(copied) = state.terms.copied(function, &arguments)
        {
            return copied;
        }
        if self.op.is_valu() && has_16_bit_types {
            arguments.extend(state.denormals.map(|bits| Term::Constant(bits.into())));
        }
        let application = state.terms.apply(function, arguments);
        if !self.is_pure {
            state.effects.push(application);
        }
        let count = self.destinations().map(|o| usize::from(o.dwords)).sum();
        application.dwords().take(count).collect()
    }

    fn write(&self, state: &mut State, results: Vec<Term>) {
        let mut rest = &results[..];
        for operand in self.destinations() {
            let (own, others) = rest.split_at(rest.len().min(operand.dwords.into()));
            state.write(operand, own.iter().copied());
            rest = others;
        }
    }

    fn destinations(&self) -> impl Iterator<Item = &Operand> {
        self.operands.iter().filter(|operand| operand.writes)
    }
}

fn is_pure(instruction: &Instruction, operands: &[Operand]) -> bool {
    let op = instruction.op();
    let plain_size = match op.family() {
        Family::Sop2 | Family::Sopc => return true,
        Family::Vop1 | Family::Vop2 | Family::Vopc => 4,
        Family::Vop3 | Family::Vop3p => 8,
        _ => return matches!(op, op::S_MOV_B32 | op::S_MOV_B64 | op::S_GETREG_B32),
    };
    let has_dpp = instruction.size() > plain_size && instruction.literal().is_none();
    let crosses_lanes = has_dpp || op.is_matrix() || op.mnemonic().contains("lane");
    !crosses_lanes && !instruction.indexes_registers() && operands.iter().any(|o| o.writes)
}

/// The bits of an instruction that its opcode and the values of its operands leave open.
fn modifiers(instruction: &Instruction, operands: &[Operand]) -> u128 {
    let mut rest = *instruction;
    let mut literal_words = usize::from(instruction.literal().is_some());
    for operand in operands {
        let Some(field) = operand.field else {
            continue;
        };
        let selector = instruction.get(field);
        let left = match operand.value {
            // The top bit of the number may pick a half of the register.
            Value::Vector(number) => selector & 0xFF ^ u32::from(number),
            Value::Literal(_) if selector == LITERAL_64 => {
                literal_words = 2;
                0
            }
            _ => 0,
        };
        rest = rest.with(field, left);
    }
    let words = &rest.words()[..rest.words().len() - literal_words];
    let bits = (words.iter()).rfold(0, |bits, &word| bits << 32 | u128::from(word));
    // A literal's size decides how a 64-bit operand extends it.
    let wide_literal = u128::from(literal_words == 2) << 127;
    wide_literal
        | match instruction.family() {
            Family::Sop1 | Family::Sop2 | Family::Sopc => 0,
            Family::Sopk => bits & 0xFFFF,
            // Only DPP leaves anything in the first source: which kind it is.
            Family::Vop3 if words.len() > 2 => bits,
            Family::Vop3 => bits & VOP3_MODIFIERS,
            _ => bits,
        }
}
