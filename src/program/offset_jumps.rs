//! Finds jumps whose target is an address plus an offset that is not known.
//!
//! Such a jump can land on any instruction, so no thunk can serve it and no proof holds across it.
//! A forward data flow over all paths tracks how each register got its value. A jump counts if some
//! path adds to an address in code, or if every path computes its target. The one exception is a
//! 32-bit distance from memory, in an object whose tables of such distances were found.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::flow::constant;
use super::transfers::TransferSite;
use super::{Analysis, Code, Obstacle, Program, VGPRS, convention, physical};
use crate::isa::{Family, Instruction, Op, Operand, Value, op};

/// The ways in which a value can have come about, as bits. Paths that join unite them.
type Origins = u8;
/// It is a whole value from elsewhere, such as a pointer in memory or an argument.
const WHOLE: Origins = 1;
/// It is an address in code that was formed here.
const CODE: Origins = 2;
/// It is such an address plus an offset.
const OFFSET: Origins = 4;
/// It was loaded as 32 bits.
const DISTANCE: Origins = 8;
/// It is a sum with such a distance.
const RELATIVE: Origins = 16;

const SCALARS: usize = 128;
const REGISTERS: usize = SCALARS + VGPRS as usize;

#[derive(Clone, PartialEq)]
struct State {
    registers: [Origins; REGISTERS],
    /// The lanes of VGPRs that hold a spilled value which is not just whole.
    lanes: BTreeMap<(usize, i64), Origins>,
}

/// Each jump with an unknown offset, by address.
pub(super) fn find(program: &Program) -> Vec<Obstacle> {
    let indexed = program.addresses.jumps().filter(|jump| jump.is_indexed);
    let mut sites: Vec<u64> = indexed.map(|jump| jump.site).collect();
    sites.extend(&program.findings.register_jumps);
    let open = program
        .transfers
        .par_iter()
        .filter(|site| site.is_unresolved() && !program.transfers.dead.contains(&site.address));
    let writes_link: Vec<OnceLock<bool>> = program.units.iter().map(|_| OnceLock::new()).collect();
    let open: Vec<&TransferSite> = open
        .filter(|site| !is_plainly_whole(program, site, &writes_link))
        .collect();
    if !open.is_empty() {
        let sums = program.addresses.sums();
        let units: HashSet<usize> = open.iter().map(|s| program.unit_at(s.address)).collect();
        let open: HashSet<u64> = open.iter().map(|site| site.address).collect();
        let units = Vec::from_iter(units).into_par_iter();
        sites.par_extend(units.flat_map_iter(|unit| {
            let analysis = Analysis::new(program, unit);
            Tracker {
                analysis,
                sums: &sums,
            }
            .offset_jumps(&open)
        }));
    }
    sites.sort_unstable();
    sites.dedup();
    let reason = "its target is a constant, or an address plus an offset that is not known";
    (sites
        .into_iter()
        .map(|address| Obstacle { address, reason }))
    .collect()
}

fn target_operand(jump: &Instruction) -> Option<Operand> {
    jump.operands()
        .iter()
        .copied()
        .find(|operand| operand.reads)
}

/// A quick test that spares most units the data flow: the target was just loaded, or it is a
/// return address that was left alone or restored. `writes_link` caches an answer for each unit.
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
    let writer = code.straight_before(site.address).find(|(_, instruction)| {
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
enum Kind {
    /// It is one of the first two, perhaps with tag bits changed or merged from halves.
    Choice,
    Sum,
    Load,
    Other,
}

fn kind(op: Op) -> Kind {
    use op::*;
    match op {
        S_MOV_B32 | S_MOV_B64 | S_CMOV_B32 | S_CMOV_B64 | S_CSELECT_B32 | S_CSELECT_B64
        | S_AND_B32 | S_AND_B64 | S_AND_NOT1_B32 | S_AND_NOT1_B64 | S_OR_B32 | S_OR_B64
        | V_MOV_B32_E32 | V_MOV_B32_E64 | V_MOV_B64_E32 | V_MOV_B64_E64 | V_CNDMASK_B32_E32
        | V_CNDMASK_B32_E64 | V_AND_B32_E32 | V_AND_B32_E64 | V_OR_B32_E32 | V_OR_B32_E64
        | V_READFIRSTLANE_B32 | V_READLANE_B32 => Kind::Choice,
        S_ADD_NC_U64 | S_SUB_NC_U64 | S_ADD_CO_U32 | S_ADD_CO_I32 | S_SUB_CO_U32 | S_SUB_CO_I32
        | S_ADDK_CO_I32 | S_LSHL1_ADD_U32 | S_LSHL2_ADD_U32 | S_LSHL3_ADD_U32 | S_LSHL4_ADD_U32
        | V_ADD_NC_U64_E32 | V_ADD_NC_U64_E64 | V_SUB_NC_U64_E32 | V_SUB_NC_U64_E64
        | V_ADD_NC_U32_E32 | V_ADD_NC_U32_E64 | V_SUB_NC_U32_E32 | V_SUB_NC_U32_E64
        | V_SUBREV_NC_U32_E32 | V_SUBREV_NC_U32_E64 | V_ADD_CO_U32 | V_SUB_CO_U32
        | V_SUBREV_CO_U32 | V_ADD_NC_I32 | V_SUB_NC_I32 | V_ADD3_U32 | V_LSHL_ADD_U32
        | V_LSHL_ADD_U64 | V_MAD_U32 | V_MAD_U32_U24 | V_MAD_I32_I24 | V_MAD_NC_U64_U32
        | V_MAD_NC_I64_I32 | V_MAD_CO_U64_U32 | V_MAD_CO_I64_I32 => Kind::Sum,
        _ if op.is_vector_memory() || matches!(op.family(), Family::Smem | Family::Vds) => {
            Kind::Load
        }
        _ => Kind::Other,
    }
}

struct Tracker<'a> {
    analysis: Analysis<'a>,
    /// See [`Addresses::sums`](super::Addresses::sums).
    sums: &'a HashMap<u64, Option<u64>>,
}

impl Tracker<'_> {
    /// Those of the `open` sites in the unit whose target has an offset.
    fn offset_jumps(&self, open: &HashSet<u64>) -> Vec<u64> {
        let seed = |_| State {
            registers: [WHOLE; _],
            lanes: BTreeMap::new(),
        };
        let step = |state: &mut State, code: &Code, address| {
            code.fetch(address)
                .inspect(|known| self.step(state, address, known));
        };
        let has_tables = self.analysis.program.addresses.has_relative_tables;
        let allowed = WHOLE | (RELATIVE * u8::from(has_tables));
        let mut found = Vec::new();
        (self.analysis).visit(seed, State::join, step, |state, address| {
            let jump = open
                .get(&address)
                .and_then(|&site| self.analysis.program.text.fetch(site));
            if let Some(target) = jump.as_ref().and_then(target_operand) {
                let origins = index(&target, 0).map_or(0, |low| state.registers[low]);
                found.extend((origins & OFFSET != 0 || origins & allowed == 0).then_some(address));
            }
        });
        found
    }

    fn step(&self, state: &mut State, address: u64, instruction: &Instruction) {
        let text = &self.analysis.program.text;
        let mode = self.analysis.modes(address).iter().next().unwrap_or(0);
        let operands = instruction.operands();
        let lane = |vector: &Operand| index(vector, mode).zip(constant(operands[2].value));
        let formed = |sum: u64| WHOLE | (CODE * u8::from(text.is_code(sum)));
        let (first, origins) = match instruction.op() {
            op::V_WRITELANE_B32 => {
                let origins = index(&operands[1], mode).map_or(WHOLE, |at| state.registers[at]);
                if let Some(lane) = lane(&operands[0]) {
                    state.lanes.remove(&lane);
                    state
                        .lanes
                        .extend((origins != WHOLE).then_some((lane, origins)));
                }
                return;
            }
            op::V_READLANE_B32 => {
                let spilled = lane(&operands[1]).and_then(|lane| state.lanes.get(&lane));
                (operands.first(), spilled.copied())
            }
            op::S_GET_PC_I64 => (operands.first(), Some(formed(address))),
            op::S_SWAP_PC_I64 | op::S_CALL_I64 => {
                // The callee may have put a pointer anywhere, and its results replace the arguments.
                state.registers.iter_mut().for_each(|held| *held |= WHOLE);
                if operands[0].value == convention::LINK_REGISTER {
                    state.registers[SCALARS..][..convention::RESULT_VGPRS.len()].fill(WHOLE);
                }
                (None, None)
            }
            _ => (
                operands.first(),
                self.sums.get(&address).and_then(|sum| sum.map(formed)),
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
        results.extend(first.and_then(|first| index(first, mode)).zip(origins));
        for (at, origins) in results {
            state.registers[at] = origins;
            if at >= SCALARS && !state.lanes.is_empty() {
                state
                    .lanes
                    .extract_if((at, i64::MIN)..=(at, i64::MAX), |_, _| true)
                    .for_each(drop);
            }
        }
    }

    /// The origins of one dword of an operation's first destination.
    fn result(
        &self,
        state: &State,
        op: Option<Op>,
        operands: &[Operand],
        mode: u8,
        dword: usize,
    ) -> Origins {
        let sources = (operands.iter()).filter(|operand| operand.reads && operand.field.is_some());
        let held = |source: &Operand| {
            let at = dwords(source, mode).nth(dword)?.1;
            Some(state.registers[at])
        };
        match op.map_or(Kind::Other, kind) {
            Kind::Choice => {
                let program = self.analysis.program;
                // A mask says nothing, and a number that is an address in code is no pointer.
                let names_code = |source: &Operand| matches!(source.value, Value::Literal(value) if program.text.may_be_start(value));
                let origins = sources
                    .clone()
                    .take(2)
                    .filter_map(held)
                    .reduce(|a, b| a | b);
                origins.unwrap_or(WHOLE * u8::from(!sources.clone().any(names_code)))
            }
            Kind::Sum if dword == 0 => {
                let all = sources.filter_map(held).fold(0, |a, b| a | b);
                (OFFSET * u8::from(all & (CODE | OFFSET) != 0))
                    | (RELATIVE * u8::from(all & DISTANCE != 0))
            }
            Kind::Load if operands[0].dwords == 1 => WHOLE | DISTANCE,
            _ => WHOLE,
        }
    }
}

impl State {
    fn join(mut self, other: &Self) -> Self {
        (self.registers.iter_mut().zip(other.registers)).for_each(|(own, other)| *own |= other);
        for (lane, origins) in &mut self.lanes {
            *origins |= other.lanes.get(lane).unwrap_or(&WHOLE);
        }
        for (&lane, origins) in &other.lanes {
            self.lanes.entry(lane).or_insert(origins | WHOLE);
        }
        self
    }
}

/// The position in [`State::registers`] of an operand's first register.
fn index(operand: &Operand, mode: u8) -> Option<usize> {
    match operand.value {
        Value::NULL => None,
        Value::Scalar(selector) => Some(selector.into()),
        _ => Some(SCALARS + usize::from(physical(operand, mode)?.start)),
    }
}

/// Each dword of a register operand, with its position in [`State::registers`].
fn dwords(operand: &Operand, mode: u8) -> impl Iterator<Item = (usize, usize)> {
    let range = index(operand, mode).map_or(0..0, |at| at..at + usize::from(operand.dwords));
    (range.start..range.end.min(REGISTERS)).enumerate()
}
