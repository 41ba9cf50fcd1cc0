//! Reads a result back and checks it against the input, before anything is written.
//!
//! The verifier gets the two files and the address map, and nothing of the rewriter's analysis. It
//! does not trust the map: the spans must cover the old and the new code exactly, and everything
//! else must agree with them. Only the output is scanned. Once the spans are checked, its copied
//! instructions are known to be the input's. `docs/internals/verifier.md` lists what the verifier
//! shows and what it cannot.

mod addresses;
mod branches;
mod calls;
mod code;
mod debug;
mod equivalence;
pub(crate) mod file;
mod first_access;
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

use std::ops::Range;

use rayon::prelude::*;

use crate::elf::Object;
use crate::error::{Error, Result};
use crate::layout::{AddressMap, New, Old};
use crate::program::{Program, TableSlots};
use crate::rules::RuleSet;
use branches::Islands;
use file::RawElf;
use liveness::ClobberingPatch;
use moves::CheckedMap;
use tables::Fields;
pub use traps::verify_traps;

/// What the request asked for.
#[derive(Clone, Copy)]
pub struct Requirements<'a> {
    pub rules: &'a RuleSet,
    pub prologues: bool,
    pub retag: bool,
    /// Whether the gfx1250 input must come out as `gfx1250-strict`.
    pub relabel: bool,
}

/// The input and the result, each as our own reader and as `goblin` sees it.
struct Versions<'a> {
    old: &'a Object<'a>,
    new: &'a Program<'a>,
    old_file: RawElf<'a>,
    new_file: RawElf<'a>,
    moves: CheckedMap<'a>,
    /// The table slots of the input.
    slots: TableSlots,
}

impl Versions<'_> {
    /// Puts the instruction at `address` in front of a failed check's message.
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

/// `holes` are ranges of the output that its file system knows to be zeros.
pub fn verify(
    input: &Object,
    output: &[u8],
    holes: &[Range<usize>],
    map: &AddressMap,
    required: Requirements,
) -> Result<()> {
    check(input, output, holes, map, required).map_err(Error::Verification)
}

fn check(
    old: &Object,
    output: &[u8],
    holes: &[Range<usize>],
    map: &AddressMap,
    required: Requirements,
) -> Check {
    let (old_file, new_file) = (RawElf::parse(old.bytes)?, RawElf::parse(output)?);
    image::check_headers(&old_file, &new_file)?;
    let object = Object::parse(output).map_err(|error| format!("it cannot be read: {error}"))?;
    let moves = CheckedMap::new(old, &object, holes, map)?;
    let new = match !required.rules.is_empty() || map.moves_code() {
        true => Program::with_thunks(&object, required.rules.site_filter(), moves.known_thunks()),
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

    // The passes that are joined run in parallel. Each group needs the results of the one before.
    let (stubs, (tables, islands)) = rayon::join(
        || kernels::check(versions, required),
        || (tables::check(versions), Islands::new(versions)),
    );
    let (stubs, (fields, relocated)) = (stubs?, tables?);
    let (code, data) = rayon::join(
        || code::check(versions, &islands, &fields, required.rules),
        || check_data(versions, required, &fields),
    );
    let code = code?;
    let kept = check_references(versions, relocated, stubs, &code.clobbering, &islands)?;
    data.and(code.hazards)?;
    if required.rules.is_b0_to_a0() && required.rules.runs("R1") && !required.prologues {
        first_access::check(versions, &kept)?;
    }
    Ok(())
}

/// The passes over the sections that hold no code.
fn check_data(versions: &Versions, required: Requirements, fields: &Fields) -> Check {
    let passes: [&(dyn Fn() -> Check + Sync); _] = [
        &|| image::check_data(versions, fields),
        &|| metadata::check(versions, required),
        &|| debug::check(versions),
    ];
    first_flaw(passes.into_par_iter().map(|pass| pass()))
}

/// The passes that follow addresses and registers through the code. The spans must be checked.
/// Returns the addresses that the program holds.
fn check_references(
    versions: &Versions,
    relocated: Vec<Old>,
    stubs: Vec<Range<New>>,
    patches: &[ClobberingPatch],
    islands: &Islands,
) -> Check<Vec<Old>> {
    let addresses = addresses::check(versions, relocated)?;
    let thunks = thunks::check(versions, &addresses.entered, stubs)?;
    let (symbols, registers) = rayon::join(
        || symbols::check(versions, &thunks),
        || liveness::check(versions, patches, &thunks, &addresses.kept),
    );
    symbols.and(registers)?;
    branches::check_moved_code(versions, islands)?;
    Ok(addresses.kept)
}

/// The first failure in the order of the checks, so that the message does not depend on the
/// threads.
fn first_flaw(checks: impl ParallelIterator<Item = Check>) -> Check {
    checks.find_first(Result::is_err).unwrap_or(Ok(()))
}

/// The length of the common prefix of two slices.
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
