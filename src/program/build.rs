//! Builds a [`Program`] from its parts, each of which needs only those before it.

use std::ops::Range;
use std::sync::OnceLock;

use super::addresses::Addresses;
use super::entries::EntryPoints;
use super::functions::Functions;
use super::scan_results::ScanResults;
use super::transfers::Transfers;
use super::units::Units;
use super::unreached::Unreached;
use super::{KnownThunks, Obstacle, Program, SiteFilter, Text, offset_jumps};
use crate::elf::Object;

/// Why bytes that may be code or data can be neither patched nor moved.
pub const MAY_BE_DATA: &str = "no path and no symbol shows whether this is code or data";

/// The parts that come from decoding the code, once it is settled which ranges are data.
struct Decoded<'a> {
    text: Text<'a>,
    functions: Functions<'a>,
    scan: ScanResults,
    addresses: Addresses,
    transfers: Transfers,
    unreached: Unreached,
}

impl<'a> Decoded<'a> {
    fn new(
        object: &'a Object,
        filter: Option<&SiteFilter>,
        thunks: KnownThunks,
        data: &[Range<u64>],
    ) -> Self {
        let text = Text::new(object, thunks);
        let mut functions = Functions::named(object, &text, data);
        let scan = |filter| ScanResults::of(&text, &mut functions, filter);
        let scan = filter.map(scan).unwrap_or_default();
        text.add_labels(object.kernels.iter().map(|kernel| kernel.entry));
        let addresses = match filter {
            Some(_) => Addresses::new(object, &text, &functions, &scan),
            None => Addresses::default(),
        };
        text.add_labels(text.thunks.bodies());
        text.add_labels(addresses.jumps().map(|jump| jump.target));
        text.add_labels(scan.far_jumps.iter().map(|jump| jump.1));
        let transfers = Transfers::new(&text, &functions, &scan, &addresses);
        let unreached = Unreached::new(object, &text, &functions, &scan, &addresses, &transfers);
        Self {
            text,
            functions,
            scan,
            addresses,
            transfers,
            unreached,
        }
    }

    /// All obstacles except jumps with an unknown offset, which need the finished program.
    fn obstacles(&self, object: &Object) -> Vec<Obstacle> {
        let is_among_instructions = |address| match self.text.at(address) {
            Some(_) => !self.functions.at(address).is_data,
            None => self.text.thunks.is_vacated(address),
        };
        // An address with an index is an offset from data, which a linked object can keep.
        let loads = self.addresses.loads().filter(|load| {
            (!load.is_indexed || object.is_relocatable()) && is_among_instructions(load.address)
        });
        let loads = loads.map(|load| Obstacle {
            address: load.site,
            reason: "it loads from among instructions",
        });
        let found = [&self.scan.obstacles, &self.addresses.obstacles];
        found.into_iter().flatten().copied().chain(loads).collect()
    }
}

/// With no `filter`, nothing is decoded.
pub(super) fn build<'a>(
    object: &'a Object,
    filter: Option<&SiteFilter>,
    thunks: KnownThunks,
) -> Program<'a> {
    let mut decoded = Decoded::new(object, filter, thunks, &[]);
    if !decoded.unreached.data.is_empty() {
        // That data was decoded as code, so the results are void. It is rare enough to start again.
        decoded = Decoded::new(object, filter, decoded.text.thunks, &decoded.unreached.data);
    }
    let obstacles = decoded.obstacles(object);
    let Decoded {
        text,
        functions,
        scan,
        addresses,
        transfers,
        unreached,
    } = decoded;
    let entries = EntryPoints::new(
        object, &text, &functions, &addresses, &transfers, &unreached,
    );
    text.add_labels(entries.callable.iter().copied());
    text.add_labels(entries.kept.iter().copied());
    let functions = functions.with_unnamed(&text, &scan, &entries);
    let units = Units::new(&text, &functions, &scan, &transfers);
    // Data that only the second pass finds counts as doubtful, so that there is no third.
    let mut doubtful = [unreached.doubtful, unreached.data].concat();
    doubtful.sort_by_key(|range| range.start);
    let program = Program {
        object,
        is_decoded: filter.is_some(),
        text,
        functions,
        units,
        scan,
        addresses,
        transfers,
        entries,
        doubtful,
        obstacles,
        calls: OnceLock::new(),
    };
    let jumps = offset_jumps::find(&program);
    with_offset_jumps(program, jumps)
}

/// A jump with an unknown offset can land anywhere, so every instruction becomes an entry.
fn with_offset_jumps(mut program: Program, jumps: Vec<Obstacle>) -> Program {
    if !jumps.is_empty() {
        program.entries = program.entries.everywhere(&program.text);
        program
            .text
            .add_labels(program.entries.callable.iter().copied());
        program.calls = OnceLock::new();
    }
    program.obstacles.extend(jumps);
    program.obstacles.sort_by_key(|obstacle| obstacle.address);
    program
}
