//! Runs the waves of a cluster in turns.
//!
//! A turn ends when a wave is held by a barrier or sleeps, so each runs ahead as far as it can.
//! Every other wave also stops just behind a signal, with all the memory operations that it has
//! not waited for still in flight.

use std::collections::HashMap;
use std::rc::Rc;

use super::hazards::Checker;
use super::instruction::{Instruction, Unit};
use super::wave::Wave;
use super::{Image, Stop};

const STEP_LIMIT: usize = 10_000_000;

#[derive(Default)]
pub struct Scheduler {
    decoded: HashMap<u64, Rc<Instruction>>,
    steps: usize,
}

impl Scheduler {
    pub fn run(&mut self, waves: &mut [Wave]) -> Result<(), Stop> {
        let mut checkers: Vec<_> = waves
            .iter()
            .map(|wave| Checker::new(wave.around.model))
            .collect();
        while waves.iter().any(|wave| !wave.has_ended) {
            let steps_before = self.steps;
            for (wave, checker) in waves.iter_mut().zip(&mut checkers) {
                wave.yields = wave.is_held();
                while !wave.yields && !wave.has_ended {
                    self.step(wave, checker)?;
                }
            }
            if self.steps == steps_before {
                return Err(Stop::Fault("all waves wait at a barrier".into()));
            }
        }
        Ok(())
    }

    fn fetch(&mut self, wave: &Wave) -> Option<Rc<Instruction>> {
        if let Some(known) = self.decoded.get(&wave.pc) {
            return Some(known.clone());
        }
        let instruction = Rc::new(Instruction::decode(
            wave.around.memory.borrow().code_at(wave.pc),
        )?);
        self.decoded.insert(wave.pc, instruction.clone());
        Some(instruction)
    }

    fn step(&mut self, wave: &mut Wave, checker: &mut Checker) -> Result<(), Stop> {
        let address = wave.pc.wrapping_sub(Image::BASE);
        self.steps += 1;
        if self.steps > STEP_LIMIT {
            return Err(Stop::Fault("the wave does not end".into()));
        }
        let Some(instruction) = self.fetch(wave) else {
            return Err(Stop::Fault(format!("{address:#x}: no instruction here")));
        };
        wave.step
            .begin(&instruction, wave.mode, wave.expert_scheduling);
        wave.pc += instruction.size;
        let next = wave.pc;
        match instruction.unit {
            _ if !instruction.operations.is_empty() => wave.arithmetic(&instruction.operations),
            Unit::Scalar => wave.control_instruction(),
            Unit::Vector => wave.whole_wave_instruction(),
            Unit::Matrix => wave.matrix_instruction(),
            Unit::ScalarMemory => wave.scalar_memory_instruction(),
            Unit::Lds => wave.lds_instruction(),
            Unit::Global | Unit::Flat => wave.global_instruction(),
            Unit::Tensor => wave.tensor_instruction(),
        }
        wave.jumps += usize::from(wave.pc != next);
        wave.watch_for_errata();
        if let Err(hazard) = checker.see(&wave.step) {
            wave.fail(hazard);
        }
        match wave.stop.take() {
            Some(Stop::Fault(fault)) => Err(Stop::Fault(format!(
                "{address:#x}: {}: {fault}",
                instruction.name
            ))),
            stop => stop.map_or(Ok(()), Err),
        }
    }
}
