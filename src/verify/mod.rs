//! Reads a result back and checks it against the input, before anything is written.
//!
//! It gets the two files and a list of the old bytes that each stretch of new bytes stands for, and
//! nothing of the rewriter's analysis. It does not trust the list either: the spans must tile both
//! texts, and everything else must agree with them. Only the output is scanned; where the spans
//! hold, its instructions are those of the input, whose bytes are read at the matching places.
//! `docs/internals/verifier.md` lists what it shows and what it cannot.

mod addresses;
mod branches;
mod calls;
mod debug;
mod equivalence;
pub(crate) mod file;
mod image;
mod kernels;
mod liveness;
mod metadata;
mod moves;
mod replacements;
mod spans;
mod symbols;
mod tables;
mod thunks;
mod traps;
mod uses;
mod waits;

use rayon::prelude::*;

use crate::elf::Object;
use crate::error::{Error, Result};
use crate::layout::{AddressMap, New};
use crate::program::{Program, TableSlots};
use crate::rules::{self, RuleSet};
use file::RawElf;
use moves::CheckedMap;
pub use traps::verify_traps;

/// What the request asked for.
#[derive(Clone, Copy)]
pub struct Demand<'a> {
    pub rules: &'a RuleSet,
    pub prologues: bool,
    pub retag: bool,
    /// Whether the gfx1250 input must come out as `gfx1250-strict`.
    pub relabel: bool,
}

/// Both versions of the object, and both as the second ELF reader sees them.
struct Versions<'a> {
    old: &'a Object<'a>,
    new: &'a Program<'a>,
    old_file: RawElf<'a>,
    new_file: RawElf<'a>,
    moves: CheckedMap<'a>,
    /// Those of the input.
    slots: TableSlots,
}

impl Versions<'_> {
    /// Says which instruction of the result a check is about.
    fn at<T>(&self, address: New, check: Check<T>) -> Check<T> {
        check.map_err(|flaw| match self.new.text.at(address.0) {
            Some(_) => format!("{}: {flaw}", self.new.describe(address.0)),
            None => format!("{:#x}: {flaw}", address.0),
        })
    }
}

/// Fails with a message, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*));
        }
    };
}
use ensure;

type Check<T = ()> = std::result::Result<T, String>;

pub fn verify(input: &Object, output: &[u8], map: &AddressMap, demand: Demand) -> Result<()> {
    check(input, output, map, demand).map_err(Error::Verification)
}

fn check(old: &Object, output: &[u8], map: &AddressMap, demand: Demand) -> Check {
    let (old_file, new_file) = (RawElf::parse(old.bytes)?, RawElf::parse(output)?);
    image::check_headers(&old_file, &new_file)?;
    let object = Object::parse(output).map_err(|error| format!("it cannot be read: {error}"))?;
    let moves = CheckedMap::new(old, &object, map)?;
    let new = match !demand.rules.is_empty() || map.moves_code() {
        true => Program::with_thunks(&object, demand.rules.site_filter(), moves.known_thunks()),
        false => Program::undecoded(&object),
    };
    let versions = &Versions {
        old,
        new: &new,
        old_file,
        new_file,
        moves,
        slots: TableSlots::new(old),
    };
    let (stubs, (tables, islands)) = rayon::join(
        || kernels::check(versions, demand),
        || (tables::check(versions), branches::Islands::new(versions)),
    );
    let (stubs, (fields, relocated)) = (stubs?, tables?);
    let others: [&(dyn Fn() -> Check + Sync); _] = [
        &|| image::check_data(versions, &fields),
        &|| metadata::check(versions, demand),
        &|| debug::check(versions),
    ];
    let (patches, others) = rayon::join(
        || spans::check(versions, &islands, &fields),
        || first_flaw(others.into_par_iter().map(|check| check())),
    );
    let patches = patches?;
    // These take for granted that the spans hold the code.
    let references = || {
        let values = addresses::check(versions, relocated)?;
        let thunks = thunks::check(versions, &values.entered, stubs)?;
        let (symbols, registers) = rayon::join(
            || symbols::check(versions, &thunks),
            || liveness::check(versions, &patches, &thunks, &values.kept),
        );
        symbols.and(registers)?;
        branches::check_moved_code(versions, &islands)
    };
    let hazards =
        || waits::check(versions, demand.rules).and_then(|()| check_triggers(&new, demand.rules));
    let (references, hazards) = rayon::join(references, hazards);
    references.and(others).and(hazards)
}

/// The same flaw, whichever thread finds one first.
fn first_flaw(checks: impl ParallelIterator<Item = Check>) -> Check {
    checks.find_first(Result::is_err).unwrap_or(Ok(()))
}

/// How many bytes two slices start with alike.
fn common_prefix(old: &[u8], new: &[u8]) -> usize {
    const BLOCK: usize = 32;
    let blocks = old.as_chunks::<BLOCK>().0.iter().zip(new.as_chunks().0);
    let same = BLOCK * blocks.take_while(|(a, b)| a == b).count();
    same + old[same..]
        .iter()
        .zip(&new[same..])
        .take_while(|(a, b)| a == b)
        .count()
}

fn check_triggers(new: &Program, rules: &RuleSet) -> Check {
    let plan = (rules.plan_sites(new)).map_err(|error| format!("a trigger remains: {error}"))?;
    plan.any().map_or(Ok(()), |edit| {
        let names: Vec<_> = rules::names(edit.rules).collect();
        let site = new.describe(edit.address);
        Err(format!("a trigger of {} remains: {site}", names.join(", ")))
    })
}
