//! Which registers are still in use by instructions that a counter tracks.

use super::step::Register;

pub struct Scoreboard {
    /// For each register, the last instruction that uses it, numbered from 1.
    last_use: Vec<u32>,
    issued: u32,
    finished: u32,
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
