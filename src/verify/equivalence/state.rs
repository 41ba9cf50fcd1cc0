//! A wave's registers and effects as terms, and what the operands of an instruction mean in them.

use super::terms::{Application, Operator, Register, Term, Terms};
use crate::isa::{Operand, Value};
use crate::program::{constant, physical};

const NULL: u8 = 124;
const FLAT_SCRATCH_BASE_LO: u8 = 230;
const FLAT_SCRATCH_BASE_HI: u8 = 231;
const FIRST_INLINE_FLOAT: u8 = 240;
const INLINE_FLOATS: [f32; 9] = [0.5, -0.5, 1., -1., 2., -2., 4., -4., 0.159_154_94];

pub struct SymbolicState<'a> {
    pub terms: &'a Terms,
    /// The VGPR bank mode.
    pub banks: u8,
    /// MODE's four denormal bits, if the proof needs them and they are known.
    pub denormals: Option<u8>,
    /// Whether VGPR operands stand for the inactive lanes just now.
    pub names_inactive_lanes: bool,
    /// Whether the result of a scaled conversion has overlapped one of its sources.
    pub has_overlapping_conversion: bool,
    /// Every other register still has its initial value.
    pub written: Vec<(Register, Term)>,
    /// What it did besides writing registers, in order.
    pub effects: Vec<Application>,
    /// The LDS loads and exchanges, whose order shows only in the registers.
    pub unordered: Vec<Application>,
}

impl<'a> SymbolicState<'a> {
    pub fn new(terms: &'a Terms, banks: u8, denormals: Option<u8>) -> Self {
        Self {
            terms,
            banks,
            denormals,
            names_inactive_lanes: false,
            has_overlapping_conversion: false,
            written: Vec::new(),
            effects: Vec::new(),
            unordered: Vec::new(),
        }
    }

    pub fn get(&self, register: Register) -> Term {
        let entry = self.written.iter().find(|entry| entry.0 == register);
        entry.map_or(Term::Initial(register), |entry| entry.1)
    }

    pub fn set(&mut self, register: Register, term: Term) {
        match self.written.iter_mut().find(|entry| entry.0 == register) {
            Some(entry) => entry.1 = term,
            None => self.written.push((register, term)),
        }
    }

    /// The registers that an operand names; a constant names none.
    pub fn registers(&self, operand: &Operand) -> impl Iterator<Item = Register> + use<> {
        let (value, vectors) = (operand.value, physical(operand, self.banks));
        let lanes = match self.names_inactive_lanes {
            true => Register::Inactive,
            false => Register::Vector,
        };
        (0..operand.dwords).map_while(move |index| match value {
            Value::NULL | Value::Inline(_) | Value::Literal(_) => None,
            Value::Scalar(first) => Some(Register::Scalar(first + index)),
            Value::Vector(_) => Some(lanes(vectors.as_ref()?.start + u16::from(index))),
            Value::Scc => Some(Register::Scc),
        })
    }

    /// The dwords of an operand, whatever its type.
    pub fn read(&self, operand: &Operand) -> Vec<Term> {
        match (operand.value, operand.dwords) {
            (Value::Inline(FLAT_SCRATCH_BASE_LO | FLAT_SCRATCH_BASE_HI), 2) => {
                vec![Term::FlatScratchBase(0), Term::FlatScratchBase(1)]
            }
            (Value::Inline(half @ (FLAT_SCRATCH_BASE_LO | FLAT_SCRATCH_BASE_HI)), 1) => {
                vec![Term::FlatScratchBase(half - FLAT_SCRATCH_BASE_LO)]
            }
            (value @ (Value::Inline(_) | Value::Literal(_)), 1)
                if let Some(number) = constant(value) =>
            {
                vec![Term::Constant(number as u32)]
            }
            (Value::Literal(literal), dwords) => {
                let literal = self.terms.apply(Operator::Literal(literal), Vec::new());
                literal.dwords().take(dwords.into()).collect()
            }
            (Value::Inline(selector) | Value::Scalar(selector @ NULL), dwords) => (0..dwords)
                .map(|index| Term::Selector(selector, index))
                .collect(),
            _ => self.registers(operand).map(|one| self.get(one)).collect(),
        }
    }

    /// The dwords of an operand that takes an inline float as an f32.
    pub fn read_as_32_bits(&self, operand: &Operand) -> Vec<Term> {
        match inline_float(operand.value) {
            Some(float) if operand.dwords == 1 => vec![Term::Constant(float.to_bits())],
            _ => self.read(operand),
        }
    }

    pub fn write(&mut self, operand: &Operand, dwords: impl IntoIterator<Item = Term>) {
        for (register, term) in self.registers(operand).zip(dwords) {
            self.set(register, term);
        }
    }
}

pub fn inline_float(value: Value) -> Option<f32> {
    let Value::Inline(selector) = value else {
        return None;
    };
    let index = selector.checked_sub(FIRST_INLINE_FLOAT)?;
    INLINE_FLOATS.get(usize::from(index)).copied()
}
