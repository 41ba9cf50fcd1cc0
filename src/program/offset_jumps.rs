//! Finds jumps whose target is an address plus an offset that is not known.
//!
//! Such a jump can land on any instruction, so no thunk can serve it, and nothing can be proven
//! about the paths to an instruction. Forward data flow tracks how each register got its value. A
//! jump is reported if some path adds to a code address to get its target, or if no path takes that
//! target whole from elsewhere. One sum is allowed: a base plus a 32-bit distance from memory, if
//! the object has relative tables.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::flow::constant;
use super::transfers::TransferSite;
use super::{Analysis, Code, Obstacle, Program, VGPRS, convention, physical};
use crate::isa::{Family, Instruction, Op, Operand, Value, op};

/// The ways in which a register can have got its value, as bits. Where paths join, the bits are
/// united.
type Provenance = u8;
/// It came whole from elsewhere, as a pointer in memory or an argument does.
const WHOLE: Provenance = 1;
/// It is a code address that was computed from the PC.
const CODE: Provenance = 2;
/// It is such an address plus an offset.
const OFFSET: Provenance = 4;
/// It was loaded as 32 bits.
const DISTANCE: Provenance = 8;
/// It is a sum with such a distance.
const RELATIVE: Provenance = 16;

const SCALARS: usize = 128;
const REGISTERS: usize = SCALARS + VGPRS as usize;

#[derive(Clone, PartialEq)]
struct RegisterFile {
    registers: [Provenance; REGISTERS],
    /// The VGPR lanes that hold a spilled SGPR whose provenance is not just [`WHOLE`].
    lanes: BTreeMap<(usize, i64), Provenance>,
}

/// Each jump with an unknown offset, by address.
pub(super) fn find(program: &Program) -> Vec<Obstacle> {
    let indexed = program.addresses.jumps().filter(|jump| jump.is_indexed);
    let mut sites: Vec<u64> = indexed.map(|jump| jump.site).collect();
    sites.extend(&program.scan.register_jumps);
    let suspects = program
        .transfers
        .par_iter()
        .filter(|site| site.is_unresolved() && !program.transfers.dead.contains(&site.address));
    let writes_link: Vec<OnceLock<bool>> = program.units.iter().map(|_| OnceLock::new()).collect();
    let suspects: Vec<&TransferSite> = suspects
        .filter(|site| !is_plainly_whole(program, site, &writes_link))
        .collect();
    if !suspects.is_empty() {
        let sums = program.addresses.sums();
        let units: HashSet<usize> = suspects
            .iter()
            .map(|s| program.unit_at(s.address))
            .collect();
        let suspects: HashSet<u64> = suspects.iter().map(|site| site.address).collect();
        let units = Vec::from_iter(units).into_par_iter();
        sites.par_extend(units.flat_map_iter(|unit| {
            let analysis = Analysis::new(program, unit);
            Tracker {
                analysis,
                sums: &sums,
            }
            .offset_jumps(&suspects)
        }));
    }
    sites.sort_unstable();
    sites.dedup();
    let reason = "its target is a constant, or an address plus an offset that is not known";
    sites
        .into_iter()
        .map(|address| Obstacle { address, reason })
        .collect()
}

fn target_operand(jump: &Instruction) -> Option<Operand> {
    jump.operands()
        .iter()
        .copied()
        .find(|operand| operand.reads)
}

/// A quick test that spares most units the data flow. It accepts a target that was just loaded, and
/// a return address that was never overwritten or was just restored. `writes_link` remembers which
/// units overwrite theirs.
fn is_plainly_whole(
    program: &Program,
    site: &TransferSite,
    writes_link: &[OnceLock<bool>],
) -> bool {
    let is_return = site.is_conventional_return();
    let target = match is_return {
        true => Some(convention::LINK_REGISTER),
        false => target_operand(&site.instruction).map(|operand| operand.value),
    };
    let Some(Value::Scalar(low)) = target else {
        return false;
    };
    let unit = program.unit_at(site.address);
    let is_written = || {
        program.units[unit].ranges.iter().any(|range| {
            let code = program.text.of(range.start);
            program.function_at(range.start).written_sgprs(code) >> low & 1 != 0
        })
    };
    if is_return && !writes_link[unit].get_or_init(is_written) {
        return true;
    }
    let code = program.text.of(site.address);
    let writer = code
        .straight_line_before(site.address)
        .find(|(_, instruction)| {
            let mut writes = matches!(instruction.op(), op::S_SWAP_PC_I64 | op::S_CALL_I64);
            instruction.for_each_destination(|operand| {
                writes |= matches!(operand.value, Value::Scalar(first)
                if (first..first + operand.dwords).contains(&low));
            });
            writes
        });
    writer.is_some_and(|(_, writer)| {
        writer.family() == Family::Smem || (is_return && writer.op() == op::V_READLANE_B32)
    })
}

/// How an operation's result comes from its sources.
enum Derivation {
    /// It is one of the first two sources, perhaps with tag bits changed, or merged from halves.
    Choice,
    Sum,
    Load,
    Other,
}

fn operation(op: Op) -> Derivation {
    use op::*;
    match op {
        S_MOV_B32 | S_MOV_B64 | S_CMOV_B32 | S_CMOV_B64 | S_CSELECT_B32 | S_CSELECT_B64
        | S_AND_B32 | S_AND_B64 | S_AND_NOT1_B32 | S_AND_NOT1_B64 | S_OR_B32 | S_OR_B64
        | V_MOV_B32_E32 | V_MOV_B32_E64 | V_MOV_B64_E32 | V_MOV_B64_E64 | V_CNDMASK_B32_E32
        | V_CNDMASK_B32_E64 | V_AND_B32_E32 | V_AND_B32_E64 | V_OR_B32_E32 | V_OR_B32_E64
        | V_READFIRSTLANE_B32 | V_READLANE_B32 => Derivation::Choice,
        S_ADD_NC_U64 | S_SUB_NC_U64 | S_ADD_CO_U32 | S_ADD_CO_I32 | S_SUB_CO_U32 | S_SUB_CO_I32
        | S_ADDK_CO_I32 | S_LSHL1_ADD_U32 | S_LSHL2_ADD_U32 | S_LSHL3_ADD_U32 | S_LSHL4_ADD_U32
        | V_ADD_NC_U64_E32 | V_ADD_NC_U64_E64 | V_SUB_NC_U64_E32 | V_SUB_NC_U64_E64
        | V_ADD_NC_U32_E32 | V_ADD_NC_U32_E64 | V_SUB_NC_U32_E32 | V_SUB_NC_U32_E64
        | V_SUBREV_NC_U32_E32 | V_SUBREV_NC_U32_E64 | V_ADD_CO_U32 | V_SUB_CO_U32
        | V_SUBREV_CO_U32 | V_ADD_NC_I32 | V_SUB_NC_I32 | V_ADD3_U32 | V_LSHL_ADD_U32
        | V_LSHL_ADD_U64 | V_MAD_U32 | V_MAD_U32_U24 | V_MAD_I32_I24 | V_MAD_NC_U64_U32
        | V_MAD_NC_I64_I32 | V_MAD_CO_U64_U32 | V_MAD_CO_I64_I32 => Derivation::Sum,
        _ if op.is_vector_memory() || matches!(op.family(), Family::Smem | Family::Vds) => {
            Derivation::Load
        }
        _ => Derivation::Other,
    }
}

struct Tracker<'a> {
    analysis: Analysis<'a>,
    /// See [`Addresses::sums`](super::Addresses::sums).
    sums: &'a HashMap<u64, Option<u64>>,
}

impl Tracker<'_> {
    /// Those of the `suspects` sites in the unit whose target has an offset.
    fn offset_jumps(&self, suspects: &HashSet<u64>) -> Vec<u64> {
        let seed = |_| RegisterFile {
            registers: [WHOLE; _],
            lanes: BTreeMap::new(),
        };
        let step = |state: &mut RegisterFile, code: &Code, address| {
            code.fetch(address)
                .inspect(|known| self.step(state, address, known));
        };
        let has_tables = self.analysis.program.addresses.has_relative_tables;
        let allowed = WHOLE | (RELATIVE * u8::from(has_tables));
        let mut found = Vec::new();
        self.analysis
            .visit(seed, RegisterFile::join, step, |state, address| {
                let jump = suspects
                    .get(&address)
                    .and_then(|&site| self.analysis.program.text.fetch(site));
                if let Some(target) = jump.as_ref().and_then(target_operand) {
                    let provenance = index(&target, 0).map_or(0, |low| state.registers[low]);
                    found.extend(
                        (provenance & OFFSET != 0 || provenance & allowed == 0).then_some(address),
                    );
                }
            });
        found
    }

    fn step(&self, state: &mut RegisterFile, address: u64, instruction: &Instruction) {
        let text = &self.analysis.program.text;
        let mode = self.analysis.modes(address).iter().next().unwrap_or(0);
        let operands = instruction.operands();
        let lane = |vector: &Operand| index(vector, mode).zip(constant(operands[2].value));
        let computed = |sum: u64| WHOLE | (CODE * u8::from(text.is_code(sum)));
        let (first, provenance) = match instruction.op() {
            op::V_WRITELANE_B32 => {
                let provenance = index(&operands[1], mode).map_or(WHOLE, |at| state.registers[at]);
                if let Some(lane) = lane(&operands[0]) {
                    state.lanes.remove(&lane);
                    state
                        .lanes
                        .extend((provenance != WHOLE).then_some((lane, provenance)));
                }
                return;
            }
            op::V_READLANE_B32 => {
                let spilled = lane(&operands[1]).and_then(|lane| state.lanes.get(&lane));
                (operands.first(), spilled.copied())
            }
            op::S_GET_PC_I64 => (operands.first(), Some(computed(address))),
            op::S_SWAP_PC_I64 | op::S_CALL_I64 => {
                // The callee may have put a pointer anywhere, and its results replace the
                // arguments.
                state.registers.iter_mut().for_each(|held| *held |= WHOLE);
                if operands[0].value == convention::LINK_REGISTER {
                    state.registers[SCALARS..][..convention::RESULT_VGPRS.len()].fill(WHOLE);
                }
                (None, None)
            }
            _ => (
                operands.first(),
                self.sums.get(&address).and_then(|sum| sum.map(computed)),
            ),
        };
        let mut results = Vec::new();
        for (op, operands) in instruction.halves(&operands) {
            let mut destinations = operands.iter().filter(|operand| operand.writes);
            if let Some(destination) = destinations.next() {
                let of = |dword| self.result(state, op, operands, mode, dword);
                results.extend(dwords(destination, mode).map(|(dword, at)| (at, of(dword))));
            }
            let others = destinations.flat_map(|operand| dwords(operand, mode));
            results.extend(others.map(|(_, at)| (at, WHOLE)));
        }
        results.extend(first.and_then(|first| index(first, mode)).zip(provenance));
        for (at, provenance) in results {
            state.registers[at] = provenance;
            if at >= SCALARS && !state.lanes.is_empty() {
                state
                    .lanes
                    .extract_if((at, i64::MIN)..=(at, i64::MAX), |_, _| true)
                    .for_each(drop);
            }
        }
    }

    /// The provenance of one dword of an operation's first destination.
    fn result(
        &self,
        state: &RegisterFile,
        op: Option<Op>,
        operands: &[Operand],
        mode: u8,
        dword: usize,
    ) -> Provenance {
        let sources = operands
            .iter()
            .filter(|operand| operand.reads && operand.field.is_some());
        let held = |source: &Operand| {
            let at = dwords(source, mode).nth(dword)?.1;
            Some(state.registers[at])
        };
        match op.map_or(Derivation::Other, operation) {
            Derivation::Choice => {
                let program = self.analysis.program;
                // Constants are masks and do not count. A constant that is a code address is no
                // whole pointer, though.
                let names_code = |source: &Operand| match source.value {
                    Value::Literal(value) => program.text.may_be_start(value),
                    _ => false,
                };
                let provenance = sources
                    .clone()
                    .take(2)
                    .filter_map(held)
                    .reduce(|a, b| a | b);
                provenance.unwrap_or(WHOLE * u8::from(!sources.clone().any(names_code)))
            }
            Derivation::Sum if dword == 0 => {
                let all = sources.filter_map(held).fold(0, |a, b| a | b);
                (OFFSET * u8::from(all & (CODE | OFFSET) != 0))
                    | (RELATIVE * u8::from(all & DISTANCE != 0))
            }
            Derivation::Load if operands[0].dwords == 1 => WHOLE | DISTANCE,
            _ => WHOLE,
        }
    }
}

impl RegisterFile {
    fn join(mut self, other: &Self) -> Self {
        self.registers
            .iter_mut()
            .zip(other.registers)
            .for_each(|(own, other)| *own |= other);
        for (lane, provenance) in &mut self.lanes {
            *provenance |= other.lanes.get(lane).unwrap_or(&WHOLE);
        }
        for (&lane, provenance) in &other.lanes {
            self.lanes.entry(lane).or_insert(provenance | WHOLE);
        }
        self
    }
}

/// The position in [`RegisterFile::registers`] of an operand's first register.
fn index(operand: &Operand, mode: u8) -> Option<usize> {
    match operand.value {
        Value::NULL => None,
        Value::Scalar(selector) => Some(selector.into()),
        _ => Some(SCALARS + usize::from(physical(operand, mode)?.start)),
    }
}

/// Each dword of a register operand, with its position in [`RegisterFile::registers`].
fn dwords(operand: &Operand, mode: u8) -> impl Iterator<Item = (usize, usize)> {
    let range = index(operand, mode).map_or(0..0, |at| at..at + usize::from(operand.dwords));
    (range.start..range.end.min(REGISTERS)).enumerate()
}
