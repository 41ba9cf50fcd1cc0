//! Symbolic values. Each is built once, so two are equal exactly if they are the same term.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;

use foldhash::HashMap;

use crate::isa::Op;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub enum Register {
    /// By selector.
    Scalar(u8),
    /// The lanes of a VGPR that are active in front of the patch, by its physical number.
    Vector(u16),
    /// Its other lanes.
    Inactive(u16),
    Scc,
}

impl Register {
    /// The inactive lanes, if this is a VGPR.
    pub fn inactive(self) -> Option<Self> {
        match self {
            Self::Vector(number) => Some(Self::Inactive(number)),
            _ => None,
        }
    }
}

impl fmt::Display for Register {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(selector) => write!(out, "s{selector}"),
            Self::Vector(number) | Self::Inactive(number) => write!(out, "v{number}"),
            Self::Scc => write!(out, "SCC"),
        }
    }
}

/// One dword: a scalar, or some lanes of a vector.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub enum Term {
    /// What a register holds in front of the patch.
    Initial(Register),
    Constant(u32),
    /// The low or the high half.
    FlatScratchBase(u8),
    /// A dword of a source that is no register, and whose value depends on the instruction.
    Selector(u8, u8),
    /// A dword of the result of an operator.
    Result(Application, u8),
}

/// An operator with its arguments.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct Application(u32);

impl Application {
    pub fn dword(self, index: u8) -> Term {
        Term::Result(self, index)
    }

    pub fn dwords(self) -> impl Iterator<Item = Term> {
        (0..=u8::MAX).map(move |index| self.dword(index))
    }
}

/// An uninterpreted function: the proof knows only that equal arguments give equal results.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Operator {
    /// An opcode, with the bits of the instruction that are neither opcode nor operand.
    Instruction(Op, u128),
    /// A literal in a 64-bit operand, whose type says how to extend it.
    Literal(u64),
    /// Lanes 0 to 15 of its first argument, and the others of its second.
    Halves,
    /// Each lane's value from another lane, by a DPP selector and control word.
    Dpp(u32, u32),
    /// An LDS access of some dwords, at an offset from its first argument.
    Lds { kind: Lds, dwords: u8, offset: u32 },
    /// Sixteen rows of a matrix product with K=128, with the bits that configure it.
    Product(u128),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Lds {
    Load,
    Store,
    Exchange,
}

pub type Definition = Rc<(Operator, Vec<Term>)>;

/// The applications of one proof. A shared reference adds to them, so that calls can nest.
#[derive(Default)]
pub struct Terms {
    definitions: RefCell<Vec<Definition>>,
    known: RefCell<HashMap<Definition, Application>>,
}

impl Terms {
    pub fn apply(&self, function: Operator, arguments: Vec<Term>) -> Application {
        let mut known = self.known.borrow_mut();
        let entry = known.entry(Rc::new((function, arguments)));
        *entry.or_insert_with_key(|definition| {
            let mut definitions = self.definitions.borrow_mut();
            definitions.push(definition.clone());
            Application(definitions.len() as u32 - 1)
        })
    }

    /// The one-dword result of an instruction with no modifiers.
    pub fn of<const N: usize>(&self, op: Op, arguments: [Term; N]) -> Term {
        self.modified(op, 0, arguments)
    }

    pub fn modified<const N: usize>(&self, op: Op, modifiers: u128, arguments: [Term; N]) -> Term {
        let function = Operator::Instruction(op, modifiers);
        self.apply(function, arguments.into()).dword(0)
    }

    pub fn definition(&self, application: Application) -> Definition {
        self.definitions.borrow()[application.0 as usize].clone()
    }

    /// The arguments of a term that is [`of`](Self::of) this opcode.
    pub fn arguments<const N: usize>(&self, term: Term, op: Op) -> Option<[Term; N]> {
        self.arguments_of(term, Operator::Instruction(op, 0))
    }

    pub fn arguments_of<const N: usize>(
        &self,
        term: Term,
        function: Operator,
    ) -> Option<[Term; N]> {
        let Term::Result(application, 0) = term else {
            return None;
        };
        let (own, arguments) = &*self.definition(application);
        (*own == function).then(|| arguments[..].try_into().ok())?
    }
}
