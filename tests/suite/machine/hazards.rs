//! Checks an executed trace for what values cannot show: missing waits and spacing.
//!
//! Nothing finishes until the program waits for it, so a hazard is reported whenever the timing
//! could go wrong. Checks that hold on both steppings also keep the tests' own programs honest.

use std::collections::HashSet;

use super::instruction::{Counter, Unit};
use super::scoreboard::Scoreboard;
use super::step::{MatrixUse, Register, Step};
use super::wave::{FLAT_SCRATCH_HI, FLAT_SCRATCH_LO, SCC};
use super::{Model, Silicon};

type Verdict = Result<(), String>;

const MODE_REPLAY: u32 = 1 << 25;

/// A matrix instruction that may still be running.
struct Running {
    timing: MatrixUse,
    result: Vec<Register>,
    inputs: Vec<Register>,
    slots: u32,
}

#[derive(Default)]
pub struct Checker {
    is_a0: bool,
    has_shared_hazards: bool,
    needs_explicit_drains: bool,
    // Destinations of loads.
    global_loads: Scoreboard,
    lds_loads: Scoreboard,
    scalar_loads: Scoreboard,
    // Sources that a replay would read again.
    global_replays: Scoreboard,
    scalar_replays: Scoreboard,
    // What expert scheduling leaves to software.
    vector_results: Scoreboard,
    global_sources: Scoreboard,
    lds_sources: Scoreboard,
    /// Whether s102 or s103 was written since the last wait for SGPR writes.
    flat_scratch_is_busy: bool,
    running: Vec<Running>,
    /// The results of late-finishing matrix instructions that nothing has waited for.
    late_results: HashSet<Register>,
    /// The VGPRs that those instructions may still read.
    late_sources: HashSet<Register>,
    clause_members_left: u32,
    clause_unit: Option<Unit>,
    v_nops_in_a_row: u32,
    follows_mode_literal: bool,
    follows_permute: bool,
    tensors_in_flight: u32,
    /// The barrier instruction whose SCC is still on its way: a signal's operand, or 0.
    late_scc: Option<u32>,
    has_used_vector_memory: bool,
    needs_prologue: bool,
    awaits_entry_v_nop: bool,
}

fn require(condition: bool, problem: &str) -> Verdict {
    if condition {
        Ok(())
    } else {
        Err(problem.into())
    }
}

fn overlap(some: &[Register], others: &[Register]) -> bool {
    some.iter().any(|r| is_vector(r) && others.contains(r))
}

fn is_vector(register: &Register) -> bool {
    matches!(register, Register::Vector(_))
}

impl Checker {
    pub fn new(model: Model) -> Self {
        Self {
            is_a0: model.silicon == Silicon::A0,
            has_shared_hazards: model.has_shared_hazards,
            needs_explicit_drains: model.needs_explicit_drains,
            needs_prologue: model.needs_prologue,
            awaits_entry_v_nop: model.needs_prologue,
            ..Self::default()
        }
    }

    pub fn see(&mut self, step: &Step) -> Verdict {
        self.entry(step)?;
        self.clause(step)?;
        self.loads(step)?;
        self.replays(step)?;
        self.expert_scheduling(step)?;
        self.flat_scratch(step)?;
        self.mode_changes(step)?;
        self.late_scc(step)?;
        if self.has_shared_hazards {
            self.permute_follower(step)?;
            self.tensor_depth(step)?;
        }
        if self.is_a0 {
            self.matrix_completion(step)?;
            self.matrix_spacing(step)?;
        }
        self.waits(step);
        Ok(())
    }

    fn entry(&mut self, step: &Step) -> Verdict {
        match step.unit {
            Unit::Global | Unit::Flat | Unit::Tensor
                if !std::mem::replace(&mut self.has_used_vector_memory, true) =>
            {
                let is_prologue = matches!(step.name, "global_prefetch_b8" | "global_wb");
                require(
                    is_prologue || !self.needs_prologue,
                    "the entry prologue must come first",
                )?;
                require(
                    self.clause_members_left == 0 || !(self.is_a0 || self.needs_prologue),
                    "a wave's first vector memory instruction is in a clause",
                )
            }
            Unit::Vector | Unit::Matrix if std::mem::take(&mut self.awaits_entry_v_nop) => require(
                step.name == "v_nop",
                "a wave's first VALU instruction must be v_nop",
            ),
            _ => Ok(()),
        }
    }

    fn clause(&mut self, step: &Step) -> Verdict {
        if self.clause_members_left > 0 {
            self.clause_members_left -= 1;
            // Compilers switch banks between the members, and count that as one.
            let switches_banks = step.name == "s_set_vgpr_msb" && self.clause_unit.is_some();
            let unit = *self.clause_unit.get_or_insert(step.unit);
            require(
                switches_banks || unit == step.unit && unit != Unit::Scalar,
                "this breaks a clause",
            )?;
        } else if step.name == "s_clause" {
            (self.clause_members_left, self.clause_unit) = (step.field(5, 0) + 1, None);
        }
        Ok(())
    }

    fn loads(&mut self, step: &Step) -> Verdict {
        for (board, counter) in [
            (&mut self.global_loads, Counter::Load),
            (&mut self.lds_loads, Counter::Ds),
            (&mut self.scalar_loads, Counter::Km),
        ] {
            board.forbid(&step.reads, "is read while a load to it is in flight")?;
            // Vector loads of one kind return in order.
            if step.counters.contains(&counter) {
                board.issue(&step.writes);
                board.wait(Counter::MOST);
            } else {
                board.forbid(&step.writes, "is written while a load to it is in flight")?;
            }
        }
        if step.unit == Unit::ScalarMemory {
            self.scalar_loads.issue(&step.writes);
        }
        Ok(())
    }

    fn replays(&mut self, step: &Step) -> Verdict {
        let (global, scalar) = (&mut self.global_replays, &mut self.scalar_replays);
        match step.unit {
            // A prefetch is a hint, which is dropped rather than replayed.
            _ if step.name.contains("prefetch") => {}
            Unit::Global | Unit::Flat => {
                scalar.wait(0);
                // Compilers overwrite the sources of an asynchronous copy at once.
                if self.needs_explicit_drains || step.counters != [Counter::Async] {
                    global.issue(&step.reads);
                    global.count_on(&step.counters);
                }
            }
            Unit::ScalarMemory => {
                global.wait(0);
                scalar.issue(&step.reads);
            }
            _ => {
                let is_trusted = step.name == "s_set_vgpr_msb"
                    || step.name.starts_with("s_setreg")
                    || step.frees_vgprs();
                let drains = step.jumped
                    || step.name.starts_with("s_barrier_")
                    || is_trusted && !self.needs_explicit_drains;
                for board in [global, scalar] {
                    if drains || step.mode & MODE_REPLAY == 0 {
                        board.wait(0);
                    }
                    board.forbid(&step.writes, "is written while a replay may read it")?;
                    let switches = step.name == "s_set_vgpr_msb";
                    require(!switches || board.is_idle(), "XCNT was not drained")?;
                }
            }
        }
        Ok(())
    }

    fn expert_scheduling(&mut self, step: &Step) -> Verdict {
        match step.unit {
            _ if !step.expert_scheduling => {}
            Unit::Vector | Unit::Matrix => {
                for board in [&self.global_sources, &self.lds_sources] {
                    board.forbid(&step.writes, "is written without a wait for VM_VSRC")?;
                }
                self.vector_results
                    .issue(step.writes.iter().filter(|r| is_vector(r)));
            }
            Unit::Global | Unit::Flat | Unit::Lds => {
                for registers in [&step.reads, &step.writes] {
                    self.vector_results
                        .forbid(registers, "is used without a wait for VA_VDST")?;
                }
                let is_lds = step.unit == Unit::Lds;
                let board = if is_lds {
                    &mut self.lds_sources
                } else {
                    &mut self.global_sources
                };
                board.issue(step.reads.iter().filter(|r| is_vector(r)));
                board.count_on(&step.counters);
            }
            _ => {}
        }
        Ok(())
    }

    fn flat_scratch(&mut self, step: &Step) -> Verdict {
        let is_base = |r: &_| matches!(r, &Register::Scalar(FLAT_SCRATCH_LO | FLAT_SCRATCH_HI));
        let too_early = self.flat_scratch_is_busy && step.reads.iter().any(is_base);
        let is_tied = |r: &_| matches!(r, &Register::Scalar(102 | 103));
        self.flat_scratch_is_busy |= step.writes.iter().any(is_tied);
        require(!too_early, "no wait follows the write to s102 or s103")
    }

    fn mode_changes(&mut self, step: &Step) -> Verdict {
        if step.name == "s_set_vgpr_msb" {
            require(
                !self.follows_mode_literal,
                "this is lost after a write to MODE",
            )?;
            require(
                step.field(15, 8) == step.banks(),
                "the previous mode is misstated",
            )?;
        }
        if self.is_a0 && step.is_mode_write() {
            require(self.v_nops_in_a_row >= 2, "two v_nop must come first")?;
        }
        self.follows_mode_literal = step.is_mode_write() && step.size == 8;
        self.v_nops_in_a_row = if step.name == "v_nop" {
            self.v_nops_in_a_row + 1
        } else {
            0
        };
        Ok(())
    }

    fn late_scc(&mut self, step: &Step) -> Verdict {
        let scc = Register::Scalar(SCC);
        require(
            self.late_scc.is_none() || !step.reads.contains(&scc) && !step.writes.contains(&scc),
            "a barrier's SCC is still on its way",
        )?;
        let name = step.name.strip_prefix("s_").unwrap_or_default();
        match name {
            "barrier_signal_isfirst" => self.late_scc = Some(step.field(7, 0)),
            "barrier_leave" => self.late_scc = Some(0),
            // The selector of a negative constant is 192 less that constant.
            "barrier_wait" if step.bit(15) => {
                let selector = 192 - step.signed_field(15, 0);
                self.late_scc.take_if(|late| i64::from(*late) == selector);
            }
            _ => {}
        }
        Ok(())
    }

    fn permute_follower(&mut self, step: &Step) -> Verdict {
        let is_permute = step.name.starts_with("v_perm_pk16");
        let is_safe = matches!(step.unit, Unit::Vector | Unit::Matrix)
            && !is_permute
            && !step.name.ends_with("64");
        let follows = std::mem::replace(&mut self.follows_permute, is_permute);
        require(is_safe || !follows, "this is no safe follower of a permute")
    }

    fn tensor_depth(&mut self, step: &Step) -> Verdict {
        self.tensors_in_flight += u32::from(step.unit == Unit::Tensor);
        require(
            self.tensors_in_flight <= 11,
            "more than ten others are in flight",
        )
    }

    fn matrix_completion(&mut self, step: &Step) -> Verdict {
        let mut used = step.reads.iter().chain(&step.writes);
        require(
            !used.any(|r| self.late_results.contains(r)),
            "a result is used before the completion wait",
        )?;
        require(
            !step.writes.iter().any(|r| self.late_sources.contains(r)),
            "a source is written before the completion wait",
        )?;
        require(
            !step.frees_vgprs() || self.late_results.is_empty(),
            "VGPRs are freed before the completion wait",
        )?;
        if step.matrix.as_ref().is_some_and(|m| m.finishes_late) {
            self.late_sources
                .extend(step.reads.iter().filter(|r| is_vector(r)));
            self.late_results.extend(&step.writes);
        }
        Ok(())
    }

    fn matrix_spacing(&mut self, step: &Step) -> Verdict {
        if !matches!(step.unit, Unit::Vector | Unit::Matrix) {
            return Ok(());
        }
        for earlier in &mut self.running {
            let (depends, needed) = match &step.matrix {
                Some(matrix) => {
                    let factors = matrix.factors.iter().cloned().flatten();
                    let factors: Vec<_> = factors.map(Register::Vector).collect();
                    (
                        overlap(&factors, &earlier.result),
                        earlier.timing.slots_before_matrix,
                    )
                }
                None => (
                    overlap(&step.reads, &earlier.result)
                        || overlap(&step.writes, &earlier.result)
                        || overlap(&step.writes, &earlier.inputs),
                    earlier.timing.slots_before_vector,
                ),
            };
            let slots = earlier.slots;
            if depends && slots < needed {
                return Err(format!(
                    "{slots} of {needed} slots follow the matrix instruction"
                ));
            }
            earlier.slots += 1;
        }
        self.running.retain(|Running { timing, slots, .. }| {
            *slots < timing.slots_before_vector.max(timing.slots_before_matrix)
        });
        self.running
            .extend(step.matrix.clone().map(|timing| Running {
                timing,
                result: step.writes.clone(),
                inputs: step.reads.clone(),
                slots: 0,
            }));
        Ok(())
    }

    fn waits(&mut self, step: &Step) {
        for &(counter, count) in &step.waits {
            self.wait(counter, count);
        }
        if step.name == "s_wait_alu" {
            // The largest value of a field waits for nothing.
            let (results, sources) = (step.field(15, 12), step.field(4, 2));
            if results < 15 {
                self.vector_results.wait(results);
            }
            if results == 0 {
                self.late_results.clear();
                self.late_sources.clear();
            }
            if sources < 7 {
                self.global_sources.wait(sources);
                self.lds_sources.wait(sources);
            }
            self.flat_scratch_is_busy &= step.bit(0) || step.field(11, 9) != 0;
        }
    }

    fn wait(&mut self, counter: Counter, count: u32) {
        // Scalar memory finishes out of order, so only a count of zero says anything about it.
        let unordered = if count == 0 { 0 } else { u32::MAX };
        // A flat instruction's global half may outlast its LDS half.
        if counter != Counter::Ds {
            self.global_replays.wait_on(counter, count);
            self.global_sources.wait_on(counter, count);
        }
        self.lds_sources.wait_on(counter, count);
        match counter {
            Counter::Load => self.global_loads.wait(count),
            Counter::Ds => self.lds_loads.wait(count),
            Counter::Km => {
                self.late_scc.take_if(|_| count == 0);
                self.scalar_loads.wait(unordered);
                self.scalar_replays.wait(unordered);
            }
            Counter::Tensor => self.tensors_in_flight = self.tensors_in_flight.min(count),
            Counter::X => {
                self.global_replays.wait(count);
                self.scalar_replays.wait(unordered);
            }
            Counter::Store | Counter::Async => {}
        }
    }
}
