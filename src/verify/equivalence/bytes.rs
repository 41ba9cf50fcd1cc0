//! Follows single bytes through `v_perm_b32`.

use super::terms::{Register, Term, Terms};
use crate::isa::op;

/// The term that a byte comes from, and its position there. A constant is cut down to the byte.
pub fn origin(terms: &Terms, term: Term, position: u32) -> (Term, u32) {
    let byte_of = |dword: u32| dword >> (8 * position) & 0xFF;
    match (term, terms.arguments(term, op::V_PERM_B32)) {
        (Term::Constant(dword), _) => (Term::Constant(byte_of(dword)), 0),
        (_, Some([high, low, Term::Constant(selectors)])) => match byte_of(selectors) {
            selector @ 0..4 => origin(terms, low, selector),
            selector @ 4..8 => origin(terms, high, selector - 4),
            _ => (term, position),
        },
        _ => (term, position),
    }
}

/// The term that this one equals, if permutations have put each of its bytes back in place.
pub fn unpermuted(terms: &Terms, term: Term) -> Term {
    let (first, _) = origin(terms, term, 0);
    let is_restored = (0..4).all(|position| origin(terms, term, position) == (first, position));
    if is_restored { first } else { term }
}

/// Whether all lanes are known to hold the same value.
pub fn is_uniform(terms: &Terms, term: Term) -> bool {
    (0..4).all(|position| {
        matches!(
            origin(terms, term, position).0,
            Term::Constant(_)
                | Term::FlatScratchBase(_)
                | Term::Selector(..)
                | Term::Initial(Register::Scalar(_) | Register::Scc)
        )
    })
}
