//! Proves that each patch computes what it replaces.
//!
//! The instruction and its patch both run over symbolic values. They must leave the same terms in
//! the instruction's destinations, and have the same effects. No solver is needed, since a right
//! patch builds the very same terms: either those of the instruction's own opcode, or those of a
//! template. Whatever else the patch leaves changed goes to the check of liveness.
//!
//! Waits and no-ops compute nothing here. Whether they suffice is another check.

mod bytes;
mod denormals;
mod dual;
mod execute;
mod lanes;
mod lds;
mod matrix;
mod original;
mod proof;
mod scaled;
mod state;
mod templates;
mod terms;

use std::cell::{OnceCell, RefCell};

use foldhash::HashMap;

use super::{Check, ensure};
use crate::isa::{Instruction, Op, op};
use crate::program::{Analysis, Modes, Registers, Solution};

/// Whether an opcode only waits or passes time.
#[inline]
pub fn is_idle(op: Op) -> bool {
    matches!(op, op::V_NOP | op::S_NOP | op::S_DELAY_ALU) || op.is_wait()
}

/// The key of the cache of proofs: everything that a proof depends on.
#[derive(PartialEq, Eq, Hash)]
struct Shape<'a> {
    original: Instruction,
    patch: &'a [u8],
    /// Unknown modes share one entry, which serves only for the same set of them.
    banks: Option<u8>,
    denormals: Option<u8>,
}

/// The registers that a patch leaves changed, besides its destinations.
#[derive(Clone, Default, PartialEq)]
pub struct Clobbers {
    pub registers: Registers,
    /// The VGPRs among them that are changed in inactive lanes too.
    pub inactive: Registers,
}

/// `None` if a patch leaves nothing changed, as nearly all do.
type Proof = Option<Box<Clobbers>>;

/// The shapes that one thread has proven.
#[derive(Default)]
pub struct Proven<'a>(RefCell<HashMap<Shape<'a>, (Modes, Proof)>>);

/// Proves the patches of one unit of the result.
pub struct Prover<'a, 'unit> {
    analysis: &'unit Analysis<'unit>,
    proven: &'unit Proven<'a>,
    denormals: OnceCell<Solution<denormals::DenormalBits>>,
}

impl<'a, 'unit> Prover<'a, 'unit> {
    pub fn new(analysis: &'unit Analysis<'unit>, proven: &'unit Proven<'a>) -> Self {
        Self {
            analysis,
            proven,
            denormals: OnceCell::new(),
        }
    }

    /// Checks the patch at `address`, which is given as bytes and as what they decode to.
    #[inline]
    pub fn check(
        &self,
        original: &Instruction,
        address: u64,
        bytes: &'a [u8],
        patch: impl Iterator<Item = Option<Instruction>> + Clone,
    ) -> Check<Proof> {
        let work = patch.filter(|one| !one.is_some_and(|one| is_idle(one.op())));
        // Nearly all patches are of a kind whose terms are plainly equal.
        let mut rest = work.clone();
        let is_plain = match (rest.next(), rest.next()) {
            (None, _) => is_idle(original.op()) || original.op() == op::S_CLAUSE,
            (Some(Some(only)), None) => {
                only == *original
                    || (only.op().is_matrix() && matrix::is_same_product(original, &only))
            }
            (Some(Some(first)), Some(Some(second))) if rest.next().is_none() => {
                lds::is_split(original, [&first, &second], self.analysis.modes(address))
            }
            _ => false,
        };
        match is_plain {
            true => Ok(None),
            false => self.check_shape(original, address, bytes, work),
        }
    }

    #[inline(never)]
    fn check_shape(
        &self,
        original: &Instruction,
        address: u64,
        bytes: &'a [u8],
        work: impl Iterator<Item = Option<Instruction>>,
    ) -> Check<Proof> {
        let modes = self.analysis.modes(address);
        let denormals = original::needs_denormals(original).then(|| {
            let solution = self
                .denormals
                .get_or_init(|| denormals::solve(self.analysis));
            denormals::at(solution, self.analysis, address)
        });
        let shape = Shape {
            original: *original,
            patch: bytes,
            banks: modes.known(),
            denormals: denormals.flatten(),
        };
        let mut proven = self.proven.0.borrow_mut();
        if let Some((_, lost)) = proven.get(&shape).filter(|known| known.0 == modes) {
            return Ok(lost.clone());
        }
        let work: Option<Vec<_>> = work.collect();
        let work = work.ok_or(super::replacements::UNDECODABLE)?;
        let lost = proof::prove(original, &work, modes, shape.denormals)?;
        let lost = (!lost.registers.is_empty()).then(|| Box::new(lost));
        proven.insert(shape, (modes, lost.clone()));
        Ok(lost)
    }
}
