//! Pieces of about 128 KiB, whose short branches only just reach until the code in them grows.

use super::super::Draw;
use super::program::{Generator, LINK, Piece};

/// The reach of a short branch, from the instruction after it.
const FORWARD: usize = 131_068;
const BACKWARD: usize = 131_072;

const REPORT_SCC: &str = "s_cselect_b32 m0, 1, 0\ns_ttracedata\n";

impl Generator {
    pub fn large_piece(&mut self) -> Piece {
        let code = match self.rng.u32(..5) {
            0 => self.forward_branches(),
            1 | 2 => self.overlapping_loops(),
            3 => self.subroutine_ahead(),
            _ => self.subroutine_behind(),
        };
        Piece {
            code,
            bulk: BACKWARD,
        }
    }

    /// Code that makes the labels `start` and `end` lie `reach` apart, or slightly less.
    fn stretch(&mut self, start: &str, end: &str, reach: usize) -> String {
        let (reach, count) = (
            reach - 4 * self.rng.pick(&[0, 0, 1, 2, 5, 30]),
            self.rng.pick(&[1, 3, 20]),
        );
        let [before, after] = [(); 2].map(|()| self.label());
        // Thousands of sites make the span so long that one island cannot bridge it.
        let repeats = if self.rng.one_in(6) {
            15_000 / count
        } else {
            1
        };
        format!(
            ".rept {repeats}
            {}.endr
            {before}:
            .fill ({reach} - ({before} - {start}) - ({end} - {after})) / 4, 4, 0xBF800000
            {after}:\n",
            self.sites(count)
        )
    }

    fn forward_branches(&mut self) -> String {
        let start = self.label();
        let targets: Vec<_> = (0..self.rng.u32(1..5)).map(|_| self.label()).collect();
        let taken = self.rng.usize(..=targets.len());
        let mut code = String::from("s_cmp_eq_u32 0, 0\n");
        for (index, target) in targets.iter().rev().enumerate() {
            let is_plain = index == taken && self.rng.one_in(3);
            let branch = if is_plain {
                "s_branch"
            } else {
                self.condition(index == taken)
            };
            emit!(code, "{branch} {target}");
            if index == 0 {
                emit!(code, "{start}:");
            }
        }
        code += &self.stretch(&start, targets.last().unwrap(), FORWARD);
        for target in &targets {
            emit!(code, "{target}:\n{}", self.marker());
        }
        code + REPORT_SCC
    }

    /// Each round enters at another label, and may skip the stretch by a forward branch.
    fn overlapping_loops(&mut self) -> String {
        let (counter, end) = (self.scratch + 3, self.label());
        let rounds: Vec<_> = (0..self.rng.u32(1..4))
            .map(|_| [self.label(), self.label()])
            .collect();
        let mut code = format!("s_mov_b32 s{counter}, 0\n");
        for [top, _] in &rounds {
            emit!(code, "{top}:\n{}", self.marker());
        }
        for (round, [_, bottom]) in rounds.iter().enumerate().skip(1) {
            emit!(
                code,
                "s_cmp_eq_u32 s{counter}, {round}\ns_cbranch_scc1 {bottom}"
            );
        }
        code += &self.stretch(&rounds[0][0], &end, BACKWARD);
        for [_, bottom] in &rounds {
            emit!(code, "{bottom}:\n{}", self.marker());
        }
        emit!(code, "s_add_co_u32 s{counter}, s{counter}, 1");
        for (round, [top, _]) in rounds.iter().rev().enumerate() {
            emit!(
                code,
                "s_cmp_eq_u32 s{counter}, {}\ns_cbranch_scc1 {top}",
                round + 1
            );
        }
        code + &end + ":\n" + REPORT_SCC
    }

    fn subroutine(&mut self, label: &str) -> String {
        format!("{label}:\n{}s_set_pc_i64 {LINK}\n", self.marker())
    }

    fn subroutine_ahead(&mut self) -> String {
        let [back, subroutine, over] = [(); 3].map(|()| self.label());
        let (stretch, body) = (
            self.stretch(&back, &subroutine, FORWARD),
            self.subroutine(&subroutine),
        );
        format!(
            "s_call_i64 {LINK}, {subroutine}\n{back}:\n{}{stretch}s_branch {over}\n{body}{over}:\n",
            self.marker()
        )
    }

    fn subroutine_behind(&mut self) -> String {
        let [back, subroutine, over] = [(); 3].map(|()| self.label());
        let (stretch, body) = (
            self.stretch(&subroutine, &back, BACKWARD),
            self.subroutine(&subroutine),
        );
        format!(
            "s_branch {over}\n{body}{over}:\n{stretch}s_call_i64 {LINK}, {subroutine}\n{back}:\n"
        )
    }
}
