//! Reads a result back and checks it against the input, before anything is written.
//!
//! It is told which old bytes each stretch of new bytes stands for, and trusts none of that: the
//! spans must tile both texts, and every reference must lead to the corresponding place. It has its
//! own ELF reader and its own address look-up, and knows nothing of how the layout was made.
//! `docs/verifier.md` lists what it shows and what it cannot.

mod debug;
mod file;
mod image;
mod kernels;
mod metadata;
mod moves;
mod references;
mod replacements;
mod spans;
mod tables;

use foldhash::HashMap;
use rayon::prelude::*;

use crate::elf::Object;
use crate::error::{Error, Result};
use crate::layout::AddressMap;
use crate::program::{Program, Registers};
use crate::rules::{self, RuleSet};
use file::File;
use moves::{Moves, Side};

/// What the rewriter says it did.
pub struct Claim {
    pub map: AddressMap,
    /// What each replacement may overwrite besides its destinations, by its old address.
    pub scratch: HashMap<u64, Registers>,
}

/// What the request asked for.
#[derive(Clone, Copy)]
pub struct Demand<'a> {
    pub rules: &'a RuleSet,
    pub prologues: bool,
    pub retag: bool,
}

/// Both versions of the object, as programs and as the second reader sees them.
struct Pair<'a> {
    old: &'a Program<'a>,
    new: &'a Program<'a>,
    old_file: File<'a>,
    new_file: File<'a>,
    moves: Moves<'a>,
}

impl Pair<'_> {
    /// Which of an old address's places a pointer to it must hold.
    fn side_of_pointer(&self, old: u64) -> Side {
        match self.old.is_reentered(old) {
            true => Side::Landing,
            false => Side::Start,
        }
    }

    /// What a pointer that names no section must become.
    fn place_of_pointer(&self, old: u64) -> u64 {
        match self.old.is_offset_from_data(old) {
            true => old,
            false => self.moves.place(old, self.side_of_pointer(old)),
        }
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

pub fn verify(input: &Program, output: &[u8], claim: &Claim, demand: Demand) -> Result<()> {
    check(input, output, claim, demand).map_err(Error::Verification)
}

fn check(old: &Program, output: &[u8], claim: &Claim, demand: Demand) -> Check {
    let (old_file, new_file) = (File::parse(old.object.bytes)?, File::parse(output)?);
    image::check_headers(&old_file, &new_file)?;
    let object = Object::parse(output).map_err(|error| format!("it cannot be read: {error}"))?;
    let read = || match old.is_decoded || !demand.rules.is_empty() {
        true => Program::new(&object, demand.rules.watch()),
        false => Program::undecoded(&object),
    };
    let (new, moves) = rayon::join(read, || Moves::new(old.object, &object, &claim.map));
    let pair = Pair {
        old,
        new: &new,
        old_file,
        new_file,
        moves: moves?,
    };
    let (stubs, (fields, hops)) = rayon::join(
        || kernels::check(&pair, demand),
        || (tables::check(&pair), references::Hops::new(&pair)),
    );
    let (stubs, fields) = (stubs?, fields?);
    let checks: [&(dyn Fn() -> Check + Sync); _] = [
        &|| tables::check_symbols(&pair),
        &|| image::check_data(&pair, &fields),
        &|| metadata::check(&pair, demand),
        &|| spans::check(&pair, claim, &hops, &fields, &stubs),
        &|| kernels::check_allocations(&pair, claim),
        &|| debug::check(&pair),
    ];
    first_flaw(checks.into_par_iter().map(|check| check()))?;
    // These take for granted that the spans hold the code.
    let (references, triggers) = rayon::join(
        || references::check(&pair, &hops),
        || check_triggers(&new, demand.rules),
    );
    references.and(triggers)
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
    let plan = (rules.plan(new)).map_err(|error| format!("a trigger remains: {error}"))?;
    plan.any().map_or(Ok(()), |edit| {
        let names: Vec<_> = rules::names(edit.rules).collect();
        let site = new.describe(edit.address);
        Err(format!("a trigger of {} remains: {site}", names.join(", ")))
    })
}
