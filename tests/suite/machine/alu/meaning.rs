//! What a mnemonic computes.
//!
//! A mnemonic is a stem and types, as in `mad_nc` `u64` `u32`: the first type is the result's and
//! the last the sources'. One formula serves a stem for all its types, scalar and vector alike.

use std::cmp::Ordering;

use super::{Operation, conversion, integer, real};
use crate::machine::Silicon;
use crate::machine::number::Type;

#[derive(Clone, Copy)]
pub enum Formula {
    /// The exact result, which may be beyond its type.
    Integer(fn(&Lane) -> i128),
    /// The result before it is rounded to its type.
    Real(fn(&Lane) -> f64),
}

/// When an operation sets SCC, or its lane's bit of a mask.
#[derive(Clone, Copy)]
pub enum Flag {
    Overflow,
    NonZero,
    When(fn(&Lane) -> bool),
}

/// A letter for each source, which gives its type: `s` the sources', `r` the result's, and `u` 32
/// bits. `c` is a signed count of 32 bits, or 16 among halves. `d` is the destination's old value.
pub type Signature = &'static str;

#[derive(Clone, Copy)]
pub struct Meaning {
    pub signature: Signature,
    pub source: Type,
    pub result: Type,
    pub formula: Formula,
    pub flag: Option<Flag>,
    pub reads_condition: bool,
    /// Whether the flag is its only result.
    pub is_comparison: bool,
    /// The truth table of a bit operation, or the orderings for which a comparison holds.
    pub table: u32,
}

impl Meaning {
    pub fn new(signature: Signature, source: Type, result: Type, formula: Formula) -> Self {
        Self {
            signature,
            source,
            result,
            formula,
            flag: None,
            reads_condition: false,
            is_comparison: false,
            table: 0,
        }
    }

    /// `name` is a mnemonic without its `s_` or `v_`.
    pub fn named(name: &str, is_scalar: bool) -> Option<Self> {
        if let Some(meaning) = conversion::meaning(name).or_else(|| integer::irregular(name)) {
            return Some(meaning);
        }
        let (stem, source) = split_type(name)?;
        let (stem, result) = split_type(stem).unwrap_or((stem, source));
        if let Some(comparison) = comparison(stem, source) {
            return Some(comparison);
        }
        let (signature, formula) = if source.is_float() || result.is_float() {
            real::formula(stem).map(|(signature, formula)| (signature, Formula::Real(formula)))?
        } else {
            integer::formula(stem)
                .map(|(signature, formula)| (signature, Formula::Integer(formula)))?
        };
        let is_choice = matches!(stem, "cndmask" | "cselect" | "cmov" | "cmovk");
        Some(Self {
            flag: match formula {
                Formula::Integer(_) => integer::flag(stem, is_scalar),
                Formula::Real(_) => (stem == "div_scale").then_some(Flag::When(|_| false)),
            },
            reads_condition: is_choice || stem.ends_with("_ci") || stem == "div_fmas",
            ..Self::new(signature, source, result, formula)
        })
    }

    pub fn type_of(&self, letter: char) -> Type {
        match letter {
            's' => self.source,
            'u' => Type::B32,
            'c' if self.source.is_half() => Type::I16,
            'c' => Type::I32,
            _ => self.result,
        }
    }
}

fn split_type(name: &str) -> Option<(&str, Type)> {
    let (stem, last) = name.rsplit_once('_')?;
    Some((stem, Type::named(last)?))
}

const LESS: u32 = 1;
const EQUAL: u32 = 2;
const GREATER: u32 = 4;
const UNORDERED: u32 = 8;

/// The orderings for which a condition such as `le` or `nlt` holds.
fn orderings(condition: &str) -> Option<u32> {
    Some(match condition {
        "lt" => LESS,
        "eq" => EQUAL,
        "le" => LESS | EQUAL,
        "gt" => GREATER,
        "lg" | "ne" => LESS | GREATER,
        "ge" => GREATER | EQUAL,
        "o" => !UNORDERED,
        "u" => UNORDERED,
        _ => !orderings(condition.strip_prefix('n')?)?,
    })
}

fn comparison(stem: &str, source: Type) -> Option<Meaning> {
    let condition = stem.strip_prefix("cmp_").or(stem.strip_prefix("cmpx_"));
    let (signature, table, holds): (_, _, fn(&Lane) -> bool) = match (stem, condition) {
        ("bitcmp0", _) => ("su", 0, |l| l.int(0) >> l.shift(1) & 1 == 0),
        ("bitcmp1", _) => ("su", 0, |l| l.int(0) >> l.shift(1) & 1 == 1),
        (_, Some("class")) => ("su", 0, |l| l.int(1) >> real::class(l) & 1 == 1),
        _ => ("ss", orderings(condition?)?, |l| {
            l.operation.meaning.table & l.ordering() != 0
        }),
    };
    Some(Meaning {
        flag: Some(Flag::When(holds)),
        is_comparison: true,
        table,
        ..Meaning::new(signature, source, Type::B32, Formula::Integer(|_| 0))
    })
}

/// What one lane computes from.
pub struct Lane<'a> {
    pub operation: &'a Operation,
    pub index: u32,
    /// The sources, with their modifiers applied.
    pub bits: [u64; 3],
    /// SCC, or the lane's bit of a mask.
    pub condition: bool,
    pub mode: u32,
    pub silicon: Silicon,
}

impl Lane<'_> {
    pub fn int(&self, source: usize) -> i128 {
        self.operation.sources[source]
            .kind
            .integer(self.bits[source])
    }

    pub fn real(&self, source: usize) -> f64 {
        self.operation.sources[source]
            .kind
            .real(self.bits[source], self.mode)
    }

    /// The bits of the sources' type.
    pub fn width(&self) -> u32 {
        self.operation.meaning.source.bits()
    }

    /// A source as the number of a bit.
    pub fn shift(&self, source: usize) -> u32 {
        self.bits[source] as u32 % self.width()
    }

    fn ordering(&self) -> u32 {
        let ordering = if self.operation.meaning.source.is_float() {
            self.real(0).partial_cmp(&self.real(1))
        } else {
            Some(self.int(0).cmp(&self.int(1)))
        };
        match ordering {
            Some(Ordering::Less) => LESS,
            Some(Ordering::Equal) => EQUAL,
            Some(Ordering::Greater) => GREATER,
            None => UNORDERED,
        }
    }

    /// The result's bits, and the flag.
    pub fn evaluate(&self) -> (u64, bool) {
        let Operation {
            meaning,
            clamp,
            factor,
            ..
        } = self.operation;
        let kind = meaning.result;
        let exact = match meaning.formula {
            Formula::Integer(formula) => formula(self),
            Formula::Real(formula) => {
                let value = formula(self) * factor;
                let value = match *clamp && kind.is_float() {
                    true if value > 0. => value.min(1.),
                    true => 0.,
                    false => value,
                };
                kind.integer(kind.rounded(value, self.mode))
            }
        };
        let value = if *clamp {
            kind.saturate(exact)
        } else {
            kind.integer(exact as u64)
        };
        let flag = match meaning.flag {
            None => false,
            Some(Flag::Overflow) => value != exact,
            Some(Flag::NonZero) => value != 0,
            Some(Flag::When(holds)) => holds(self),
        };
        (value as u64, flag)
    }
}
