//! Calls, returns and computed jumps, each with its target if only one is possible.

use std::ops::{Deref, Range};

use foldhash::{HashMap, HashSet};

use super::addresses::{Addresses, Walk};
use super::convention::LINK_REGISTER;
use super::flow::{Flow, Transfer, branch_target_of, is_short_branch};
use super::functions::Functions;
use super::scan_results::ScanResults;
use super::{AddressIndex, SGPRS, Text, within};
use crate::isa::{Instruction, Value, field, op};

/// A call, a return, a computed jump, or a branch that the linker will aim.
#[derive(Debug, Clone, Copy)]
pub struct TransferSite {
    pub address: u64,
    pub instruction: Instruction,
    pub transfer: Transfer,
}

impl TransferSite {
    /// Whether its target is in a register and is not known.
    pub fn is_unresolved(&self) -> bool {
        matches!(self.transfer, Transfer::Unknown | Transfer::Call(None))
            && !is_short_branch(self.instruction.op())
    }

    /// The register in which a call puts its return address, or from which a jump takes its target.
    pub(super) fn register(&self) -> Value {
        // Every return is asked this, and listing its operands would take several times as long.
        let field = match self.instruction.op() {
            op::S_SET_PC_I64 => self.instruction.get(field::SSRC0),
            op::S_SWAP_PC_I64 | op::S_CALL_I64 => self.instruction.get(field::SDST),
            _ => u32::MAX,
        };
        match field < SGPRS.into() {
            true => Value::Scalar(field as u8),
            false => self.instruction.operands()[0].value,
        }
    }

    /// Whether it has the form of a return under the calling convention.
    pub(super) fn is_conventional_return(&self) -> bool {
        self.instruction.op() == op::S_SET_PC_I64 && self.register() == LINK_REGISTER
    }
}

/// All such sites of a program. It dereferences to their list, by address.
pub struct Transfers {
    sites: Vec<TransferSite>,
    index: AddressIndex,
    /// The targets of computed jumps and calls, by the address of the instruction.
    resolved: HashMap<u64, u64>,
    /// The sites whose target is not known, by address.
    unresolved: Vec<u64>,
    /// The computed jumps that a branch with a known outcome always skips.
    pub(super) dead: HashSet<u64>,
    /// Whether any call or jump other than a return has a target that is not known.
    pub(super) goes_through_pointers: bool,
}

impl Deref for Transfers {
    type Target = [TransferSite];

    fn deref(&self) -> &[TransferSite] {
        &self.sites
    }
}

impl Transfers {
    pub(super) fn new(
        text: &Text,
        functions: &Functions,
        scan: &ScanResults,
        addresses: &Addresses,
    ) -> Self {
        let shared = shared_labels(text, functions, scan, addresses);
        let (mut resolved, mut dead) = (HashMap::default(), HashSet::default());
        for walk in &addresses.walks[..addresses.traces.len()] {
            let has_one_way_in = |site| has_one_way_in(text, addresses, walk, &shared, site);
            let exact = walk
                .jumps
                .iter()
                .filter(|jump| jump.is_exclusive && !jump.is_indexed);
            let exact = exact.filter_map(|jump| Some((jump.site, text.landing(jump.target)?)));
            resolved.extend(exact.filter(|&(site, _)| has_one_way_in(site)));
            dead.extend(walk.dead_jumps.iter().filter(|&&site| has_one_way_in(site)));
        }
        let sites = scan
            .transfers
            .iter()
            .map(|&(address, instruction)| TransferSite {
                address,
                instruction,
                transfer: flow(text, &resolved, address, &instruction).transfer,
            });
        let sites: Vec<_> = sites.collect();
        let goes_through_pointers = sites.iter().any(|site| {
            site.is_unresolved() && !site.is_conventional_return() && !dead.contains(&site.address)
        });
        let unresolved = sites.iter().filter(|site| site.is_unresolved());
        Self {
            unresolved: unresolved.map(|site| site.address).collect(),
            index: AddressIndex::new(&sites, |site| site.address),
            sites,
            resolved,
            dead,
            goes_through_pointers,
        }
    }

    /// The sites in a range.
    pub fn within(&self, range: &Range<u64>) -> &[TransferSite] {
        let below = |end| {
            self.index
                .count_below(&self.sites, end, |site| site.address)
        };
        &self.sites[below(range.start)..below(range.end.max(range.start))]
    }

    pub fn has_unresolved(&self, range: &Range<u64>) -> bool {
        !within(&self.unresolved, range, |&site| site).is_empty()
    }

    /// The flow of an instruction, with computed jumps and calls resolved where they can be.
    pub fn flow(&self, text: &Text, address: u64, instruction: &Instruction) -> Flow {
        flow(text, &self.resolved, address, instruction)
    }
}

fn flow(
    text: &Text,
    resolved: &HashMap<u64, u64>,
    address: u64,
    instruction: &Instruction,
) -> Flow {
    let mut flow = text.flow(address, instruction);
    let target = || resolved.get(&address).copied();
    match instruction.op() {
        op::S_SET_PC_I64 => flow.transfer = target().map_or(Transfer::Unknown, Transfer::Jump),
        op::S_SWAP_PC_I64 => flow.transfer = Transfer::Call(target()),
        _ => {}
    }
    flow
}

/// Whether control can reach a site only through all the instructions that compute its target.
fn has_one_way_in(
    text: &Text,
    addresses: &Addresses,
    walk: &Walk,
    shared: &HashSet<u64>,
    site: u64,
) -> bool {
    let inside = walk.idiom.start + 4..site + 4;
    let code = text.of(walk.origin);
    code.addresses.contains(&site)
        && addresses
            .kept_within(&inside)
            .iter()
            .all(|&value| !code.starts.has(value))
        && code
            .labels
            .within(inside)
            .all(|label| walk.decided.contains(&label) && !shared.contains(&label))
}

/// The labels that a branch with a known outcome leads to, and that another branch or jump leads to
/// as well.
fn shared_labels(
    text: &Text,
    functions: &Functions,
    scan: &ScanResults,
    addresses: &Addresses,
) -> HashSet<u64> {
    let decided = addresses.walks.iter().flat_map(|walk| &walk.decided);
    let mut ways: HashMap<u64, u32> = decided.map(|&label| (label, 0)).collect();
    if ways.is_empty() {
        return HashSet::default();
    }
    let ranges: HashSet<_> = ways
        .keys()
        .map(|&at| functions.at(at).range.clone())
        .collect();
    let inner = ranges.into_iter().flat_map(|range| {
        let code = text.of(range.start);
        let sites = code.branches.within(range.clone());
        let targets = sites.map(|site| branch_target_of(site, code.word(site)));
        targets.filter(move |target| range.contains(target))
    });
    let far = scan.far_jumps.iter().map(|jump| jump.1);
    for target in inner
        .chain(far)
        .chain(text.thunks.bodies())
        .chain(addresses.jumps().map(|jump| jump.target))
    {
        ways.entry(target).and_modify(|count| *count += 1);
    }
    let shared = ways.into_iter().filter(|(_, count)| *count > 1);
    shared.map(|(label, _)| label).collect()
}
