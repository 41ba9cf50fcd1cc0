//! Scalar and vector arithmetic.
//!
//! Each encoding decodes to [`Operation`]s: one, or two for a dual or packed instruction.

mod conversion;
mod cross_lane;
mod encoding;
mod integer;
mod meaning;
mod real;
mod scaled;

use super::number::Rounding;
use super::number::Type::{self, B32, F64};
use super::wave::{EXEC, Role, Wave, lanes_of};
use cross_lane::Dpp;
pub use encoding::decode;
use meaning::{Lane, Meaning};

#[derive(Clone, Copy)]
pub struct Source {
    /// 9 bits.
    selector: u32,
    role: Role,
    kind: Type,
    /// Whether it is the upper 16 bits.
    high: bool,
    absolute: bool,
    negated: bool,
}

#[derive(Clone, Copy)]
enum Destination {
    None,
    Sgpr(u32),
    Vgpr { field: u32, high: bool },
}

pub struct Operation {
    pub meaning: Meaning,
    is_scalar: bool,
    sources: Vec<Source>,
    dpp: Option<Dpp>,
    /// The selector of the lane mask or SCC that it reads, if it reads one.
    condition: u32,
    destination: Destination,
    /// The same for the one that it writes.
    flag: u32,
    /// The `op_sel` bits.
    select: u32,
    clamp: bool,
    /// The factor that `omod` stands for.
    factor: f64,
}

/// What an operation is about to write.
struct Outcome {
    values: [u64; 32],
    flags: u32,
    lanes: u32,
}

impl Wave<'_> {
    pub fn arithmetic(&mut self, operations: &[Operation]) {
        // All operations read before any writes.
        let outcomes: Vec<_> = operations.iter().map(|o| self.compute(o)).collect();
        for (operation, outcome) in operations.iter().zip(&outcomes) {
            self.write_outcome(operation, outcome);
        }
    }

    /// The vector instructions that are no [`Operation`].
    pub fn whole_wave_instruction(&mut self) {
        match self.step.name {
            "v_nop" => {}
            name if name.starts_with("v_cvt_scale_pk") => self.widen_scaled(),
            name if name.starts_with("v_cvt_scalef32_pk") => self.narrow_scaled(),
            name if name.contains("lane") => self.cross_lane(),
            _ => self.unknown(),
        }
    }

    fn compute(&mut self, operation: &Operation) -> Outcome {
        self.step.last_operation_reads = self.step.reads.len();
        let meaning = &operation.meaning;
        // The host computes an f64, and so it is always rounded to nearest.
        if meaning.result == F64 && F64.rounding(self.mode) != Rounding::Nearest {
            self.unknown();
        }
        let lanes = if operation.is_scalar {
            1
        } else {
            self.sgpr(EXEC)
        };
        let mut outcome = Outcome {
            values: [0; 32],
            flags: 0,
            lanes,
        };
        let mut sources = [[0; 32]; 3];
        for (values, source) in sources.iter_mut().zip(&operation.sources) {
            *values = self.source(source.selector, source.role, source.kind);
        }
        if let Some(dpp) = operation.dpp {
            (sources[0], outcome.lanes) = dpp.gather(&sources[0], lanes);
        }
        let conditions = if meaning.reads_condition {
            self.scalar(operation.condition, B32)
        } else {
            0
        };
        let mut lane = Lane {
            operation,
            index: 0,
            bits: [0; 3],
            condition: false,
            mode: self.mode,
            silicon: self.around.model.silicon,
        };
        for index in lanes_of(outcome.lanes) {
            (lane.index, lane.condition) = (index as u32, conditions >> index & 1 == 1);
            for (position, source) in operation.sources.iter().enumerate() {
                lane.bits[position] = source.modified(sources[position][index]);
            }
            let (value, flag) = lane.evaluate();
            outcome.values[index] = value;
            outcome.flags |= u32::from(flag) << index;
        }
        outcome
    }

    fn write_outcome(&mut self, operation: &Operation, outcome: &Outcome) {
        let kind = operation.meaning.result;
        match operation.destination {
            Destination::None => {}
            Destination::Sgpr(selector) => self.set_scalar(selector, kind, outcome.values[0]),
            Destination::Vgpr { field, high } => {
                let first = self.banked(Role::Dst, field);
                let part = |shift: u32| outcome.values.map(|value| (value >> shift) as u32);
                self.claim_vgprs(first, 1 + u32::from(kind.is_wide()));
                self.put_lanes(
                    first,
                    &part(0),
                    outcome.lanes,
                    kind.is_half().then_some(high),
                );
                if kind.is_wide() {
                    self.put_lanes(first + 1, &part(32), outcome.lanes, None);
                }
            }
        }
        if operation.meaning.flag.is_some() {
            self.set_scalar(operation.flag, B32, outcome.flags.into());
        }
    }
}

impl Source {
    fn modified(&self, bits: u64) -> u64 {
        let mut bits = if self.high { bits >> 16 } else { bits };
        if self.absolute {
            bits &= !self.kind.sign_bit();
        }
        if self.negated {
            bits ^= self.kind.sign_bit();
        }
        bits
    }
}
