//! Seeded property tests: the original on B0 must equal its rewrite on A0, in the interpreter.
//!
//! A rule's generator writes a [`site::Site`]. [`frame`] puts it in random surroundings, and
//! [`trial`] builds, rewrites and compares. `HOTSWAP_SEEDS=N` runs N times as many seeds.

/// Appends formatted lines to a `String` of assembly.
macro_rules! emit {
    ($code:expr, $($format:tt)*) => {{
        let lines = format!($($format)*);
        $code.push_str(&lines);
        $code.push('\n');
    }};
}

mod control;
mod conversion;
mod frame;
mod hazards;
mod layout;
mod matrix;
mod memory;
mod site;
mod spacing;
mod spare;
mod tensor;
mod trial;

use fastrand::Rng;

use crate::support::seeds;

trait Draw {
    /// True once in `times`.
    fn one_in(&mut self, times: u32) -> bool;

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T;

    /// `text` or nothing.
    fn maybe<'a>(&mut self, text: &'a str) -> &'a str {
        self.pick(&[text, ""])
    }
}

impl Draw for Rng {
    fn one_in(&mut self, times: u32) -> bool {
        self.u32(..times) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.usize(..choices.len())]
    }
}
