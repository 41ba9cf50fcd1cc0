//! Which registers are still in use by instructions that a counter tracks.

use std::collections::VecDeque;

use super::instruction::Counter;
use super::step::Register;

pub struct Scoreboard {
    /// For each register, the last instruction that uses it, numbered from 1.
    last_use: Vec<u32>,
    issued: u32,
    finished: u32,
    /// By counter, the numbers of the instructions that other counters track too.
    also_counted: [VecDeque<u32>; Counter::ALL.len()],
}

fn index(register: Register) -> usize {
    match register {
        Register::Scalar(selector) => selector as usize,
        Register::Vector(number) => 256 + number as usize,
    }
}

impl Default for Scoreboard {
    fn default() -> Self {
        Self {
            last_use: vec![0; 256 + 1024],
            issued: 0,
            finished: 0,
            also_counted: Default::default(),
        }
    }
}

impl Scoreboard {
    pub fn issue<'a>(&mut self, registers: impl IntoIterator<Item = &'a Register>) {
        self.issued += 1;
        for &register in registers {
            self.last_use[index(register)] = self.issued;
        }
    }

    /// Lets all but the latest `count` instructions finish.
    pub fn wait(&mut self, count: u32) {
        self.finished = self.finished.max(self.issued.saturating_sub(count));
    }

    /// Notes the memory counters that the latest instruction raised.
    pub fn count_on(&mut self, counters: &[Counter]) {
        for &counter in counters {
            self.also_counted[counter as usize].push_back(self.issued);
        }
    }

    /// An instruction that a memory counter shows to be complete has finished here too.
    pub fn wait_on(&mut self, counter: Counter, count: u32) {
        let numbers = &mut self.also_counted[counter as usize];
        let complete = numbers.len().saturating_sub(count as usize);
        self.finished = numbers.drain(..complete).fold(self.finished, u32::max);
    }

    pub fn is_idle(&self) -> bool {
        self.finished == self.issued
    }

    /// Fails if one of `registers` is in use; `problem` says what that means.
    pub fn forbid(&self, registers: &[Register], problem: &str) -> Result<(), String> {
        match registers
            .iter()
            .find(|&&r| self.last_use[index(r)] > self.finished)
        {
            Some(register) => Err(format!("{register:?} {problem}")),
            None => Ok(()),
        }
    }
}
