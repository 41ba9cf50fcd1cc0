//! Runs one instruction over terms.
//!
//! Most instructions are opaque: their results are a function of their opcode, modifiers and
//! sources. One that may do more than write its destinations is also recorded as an effect, and the
//! patch must have the same effect.

use super::lanes::{self, Exec};
use super::state::SymbolicState;
use super::terms::{Operator, Register, Term, Terms};
use super::{Check, bytes, dual, ensure, lds, matrix, scaled};
use crate::isa::{Family, Field, Instruction, Op, Operand, Value, field, op};

/// All of a VOP3 instruction but its opcode and its sources.
const VOP3_MODIFIERS: u128 = !0 << 59 | 0xFFFF;
const VOP1_OPCODE: u128 = 0xFE01_FE00;
const LITERAL_64: u32 = 254;

pub fn execute(state: &mut SymbolicState, instruction: &Instruction) -> Check {
    let immediate = instruction.get(field::SIMM16) as u8;
    match instruction.op() {
        op::S_DENORM_MODE if state.denormals.is_some() => state.denormals = Some(immediate),
        op::S_SET_VGPR_MSB => state.banks = immediate,
        op if op.is_scaled_conversion() => scaled::execute(state, instruction)?,
        _ if lanes::move_lane(state, instruction).is_some() => {}
        _ if lanes::exec(state) != Ok(Exec::Unchanged) => {
            execute_in_other_lanes(state, &Operation::of(instruction))?
        }
        op::V_MOV_B32_E64
            if vop3_modifiers(instruction) == 0
                && let Some(source) = lanes::dpp_source(state, instruction) =>
        {
            state.write(&instruction.operands()[0], [source])
        }
        _ if let Some(access) = lds::LdsAccess::plain(instruction, state.banks) => {
            lds::execute(state, &[access])
        }
        _ if let Some(product) = matrix::MatrixProduct::general(instruction) => {
            product.execute(state)?
        }
        _ if let Some(halves) = dual::halves(instruction) => {
            let results = halves.each_ref().map(|half| half.evaluate(state));
            for (half, results) in halves.iter().zip(results) {
                half.write(state, results);
            }
        }
        _ => Operation::of(instruction).execute(state),
    }
    Ok(())
}

/// While EXEC is changed, a patch may compute in SGPRs, or in all lanes of VGPRs.
fn execute_in_other_lanes(state: &mut SymbolicState, operation: &Operation) -> Check {
    ensure!(operation.is_pure, "{}", lanes::UNKNOWN_EXEC);
    if operation.op.is_valu() {
        let is_vector = |operand: &Operand| matches!(operand.value, Value::Vector(_));
        ensure!(
            lanes::exec(state)? == Exec::All && operation.destinations().all(is_vector),
            "{}",
            lanes::UNKNOWN_EXEC
        );
        state.names_inactive_lanes = true;
        operation.execute(state);
        state.names_inactive_lanes = false;
    }
    operation.execute(state);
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
    fn of(instruction: &Instruction) -> Self {
        let operands = instruction.operands().to_vec();
        Self {
            op: instruction.op(),
            modifiers: modifiers(instruction, &operands),
            is_pure: is_pure(instruction, &operands),
            operands,
        }
    }

    fn execute(&self, state: &mut SymbolicState) {
        let results = self.evaluate(state);
        self.write(state, results);
    }

    /// The dwords of all destinations, in turn.
    fn evaluate(&self, state: &mut SymbolicState) -> Vec<Term> {
        let mut arguments = Vec::new();
        for operand in self.operands.iter().filter(|o| o.reads || o.partial) {
            if operand.value == Value::EXEC_LO && operand.field.is_none() {
                continue;
            }
            let dwords = match self.op.has_16_bit_constants() {
                true => state.read(operand),
                false => state.read_as_32_bits(operand),
            };
            // It may read other lanes. A copy of the base is only ever read in the lane's own.
            if !self.is_pure && dwords[0] != Term::FlatScratchBase(0) {
                let inactive = state.registers(operand).filter_map(Register::inactive);
                arguments.extend(inactive.map(|lanes| state.get(lanes)));
            }
            arguments.extend(dwords);
        }
        let function = Operator::Instruction(self.op, self.modifiers);
        if self.is_pure
            && let Some(copied) = copied(state.terms, function, &arguments)
        {
            return copied;
        }
        // The templates use no other instruction that obeys the mode for f16 denormals.
        if matches!(self.op, op::V_CVT_F32_F16_E64 | op::V_CVT_PK_F16_F32) {
            arguments.extend(state.denormals.map(|bits| Term::Constant(bits.into())));
        }
        let application = state.terms.apply(function, arguments);
        if !self.is_pure {
            state.effects.push(application);
        }
        let count = self.destinations().map(|o| usize::from(o.dwords)).sum();
        application.dwords().take(count).collect()
    }

    fn write(&self, state: &mut SymbolicState, results: Vec<Term>) {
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

/// The term that an instruction passes on unchanged, if it is a move or undoes an earlier
/// instruction.
fn copied(terms: &Terms, function: Operator, arguments: &[Term]) -> Option<Vec<Term>> {
    let Operator::Instruction(op, 0) = function else {
        return None;
    };
    match (op, arguments) {
        (op::V_MOV_B32_E32 | op::V_MOV_B32_E64 | op::S_MOV_B32 | op::S_MOV_B64, _) => {
            Some(arguments.into())
        }
        (op::S_CMP_LG_U32, &[saved, Term::Constant(0)]) => {
            match terms.arguments(saved, op::S_CSELECT_B32)? {
                [Term::Constant(1), Term::Constant(0), scc] => Some(vec![scc]),
                _ => None,
            }
        }
        (op::V_PERM_B32, &[high, low, selectors]) => {
            let permuted = terms.of(op, [high, low, selectors]);
            Some(vec![bytes::unpermuted(terms, permuted)])
        }
        _ => None,
    }
}

fn is_pure(instruction: &Instruction, operands: &[Operand]) -> bool {
    let op = instruction.op();
    match op.family() {
        Family::Sop2 | Family::Sopc => return true,
        Family::Vop1 | Family::Vop2 | Family::Vopc | Family::Vop3 | Family::Vop3p => {}
        _ => return matches!(op, op::S_MOV_B32 | op::S_MOV_B64 | op::S_GETREG_B32),
    }
    !instruction.reads_other_lanes()
        && !instruction.indexes_registers()
        && operands.iter().any(|o| o.writes)
}

/// The bits of a VOP3 instruction beside its opcode, destination and sources.
pub fn vop3_modifiers(instruction: &Instruction) -> u32 {
    instruction.get(Field::bits(63, 59)) << 8 | instruction.get(Field::bits(15, 8))
}

/// The modifier bits of an instruction: those that its opcode and operands do not determine.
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
    let bits = words
        .iter()
        .rfold(0, |bits, &word| bits << 32 | u128::from(word));
    // A literal's size decides how a 64-bit operand extends it.
    let wide_literal = u128::from(literal_words == 2) << 127;
    wide_literal
        | match instruction.family() {
            Family::Sop1 | Family::Sop2 | Family::Sopc => 0,
            Family::Vop1 => bits & !VOP1_OPCODE,
            Family::Sopk => bits & 0xFFFF,
            // The first source field matters only with DPP, where it says which kind of DPP this
            // is.
            Family::Vop3 if words.len() > 2 => bits,
            Family::Vop3 => bits & VOP3_MODIFIERS,
            _ => bits,
        }
}
