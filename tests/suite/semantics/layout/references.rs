//! The ways in which compilers and hand-written code refer to code and data.

use super::super::Draw;
use super::program::{Generator, LINK, is_exported};

impl Generator {
    /// What Tensile may put inside an address computation.
    fn interruption(&mut self) -> &'static str {
        self.rng.pick(&[
            "",
            "",
            "s_wait_xcnt 0\n",
            "s_mov_b32 m0, 3\ns_prefetch_inst_pc_rel 0, m0, 0\n",
        ])
    }

    /// Leaves the address of a symbol in the pair, by either of the compilers' idioms.
    fn symbol_address(&mut self, symbol: &str, relocation: &str) -> String {
        let (pair, low, high) = (self.pair(), self.scratch, self.scratch + 1);
        if self.rng.bool() {
            let relocation = if relocation == "rel" {
                "rel64"
            } else {
                relocation
            };
            return format!(
                "s_get_pc_i64 {pair}\ns_add_nc_u64 {pair}, {pair}, {symbol}@{relocation}+4\n"
            );
        }
        let (wait, gap) = self.rng.pick(&[("", 0), ("s_wait_alu 0xFF9E", 4)]);
        format!(
            "s_get_pc_i64 {pair}
            s_add_co_u32 s{low}, s{low}, {symbol}@{relocation}32@lo+4
            {wait}
            s_add_co_ci_u32 s{high}, s{high}, {symbol}@{relocation}32@hi+{}\n",
            12 + gap
        )
    }

    /// Replaces the address in the pair by the pointer that lies there.
    fn dereference(&self) -> String {
        format!("s_load_b64 {0}, {0}, 0\ns_wait_kmcnt 0\n", self.pair())
    }

    /// Leaves the address of `target` in the pair, by way of a table that the loader relocates.
    fn table_entry(&mut self, target: &str) -> String {
        let (table, section) = (self.label(), self.rng.pick(&[".data", ".data.rel.ro"]));
        emit!(
            self.data,
            ".section {section}, \"aw\"\n.p2align 3\n{table}: .quad {target}"
        );
        self.symbol_address(&table, "rel") + &self.dereference()
    }

    pub fn function_address(&mut self, index: usize) -> String {
        let name = format!("function{index}");
        match self.rng.u32(..4) {
            0 => self.table_entry(&name),
            1 if is_exported(index) => self.symbol_address(&name, "gotpcrel") + &self.dereference(),
            _ => self.symbol_address(&format!(".L{name}"), "rel"),
        }
    }

    /// Moves the pair through two lanes of a VGPR, with code that grows in between.
    fn parking(&mut self) -> String {
        let (low, high, pair) = (self.scratch, self.scratch + 1, self.pair());
        format!(
            "v_writelane_b32 v5, s{low}, 6
            v_writelane_b32 v5, s{high}, 7
            s_mov_b64 {pair}, 0
            {}v_readlane_b32 s{low}, v5, 6
            v_readlane_b32 s{high}, v5, 7\n",
            self.sites(2)
        )
    }

    pub fn call(&mut self, index: usize) -> String {
        let mut code = self.function_address(index);
        if self.rng.one_in(3) {
            code += &self.parking();
        }
        code + &format!("s_swap_pc_i64 {LINK}, {}\n", self.pair())
    }

    pub fn data_reference(&mut self) -> String {
        let (variable, section) = (self.label(), self.rng.pick(&[".rodata", ".data"]));
        emit!(
            self.data,
            "{section}\n.p2align 2\n{variable}: .long {}",
            self.rng.u32(..)
        );
        let (address, pair, value) = (
            self.symbol_address(&variable, "rel"),
            self.pair(),
            self.scratch + 2,
        );
        format!(
            "{address}s_load_b32 s{value}, {pair}, 0\ns_wait_kmcnt 0\ns_mov_b32 m0, s{value}\ns_ttracedata\n"
        )
    }

    /// These reach well past the end of the original's image, as real ones do.
    pub fn prefetch(&mut self) -> String {
        let (pair, offset) = (self.pair(), self.rng.pick(&[0, 0x1000, 0x6000]));
        let (kind, lines) = (
            self.rng.pick(&["inst", "data"]),
            self.rng.pick(&["null, 0", "null, 31", "m0, 0"]),
        );
        let code = match self.rng.u32(..3) {
            0 => format!("s_prefetch_{kind}_pc_rel {offset}"),
            1 => format!("s_get_pc_i64 {pair}\ns_prefetch_inst {pair}, {offset}"),
            _ => format!(
                "s_get_pc_i64 {pair}\n{}s_prefetch_inst {pair}, {offset}",
                self.parking()
            ),
        };
        format!("s_mov_b32 m0, 31\n{code}, {lines}\ns_mov_b64 {pair}, 0\n")
    }

    /// A jump whose distance is an inline constant until the code that it skips grows.
    pub fn short_hop(&mut self) -> String {
        let (pair, count) = (self.pair(), self.rng.usize(1..=7));
        let (skipped, bytes) = (self.sites(count), 8 * count);
        if self.rng.bool() {
            return format!("s_add_pc_i64 {bytes}\n{skipped}");
        }
        format!(
            "s_get_pc_i64 {pair}\ns_add_nc_u64 {pair}, {pair}, {}\ns_set_pc_i64 {pair}\n{skipped}",
            bytes + 8
        )
    }

    /// Any jump to a label of the same function. `is_near` allows a short branch.
    pub fn jump(&mut self, target: &str, is_forward: bool, is_near: bool) -> String {
        let (pair, low, high, pc) = (self.pair(), self.scratch, self.scratch + 1, self.label());
        let start = format!("s_get_pc_i64 {pair}\n{pc}:\n");
        let end = format!("s_set_pc_i64 {pair}\n");
        match self.rng.u32(..if is_near { 9 } else { 6 }) {
            0 => format!(".long 0xBE804BFE\n.quad {target} - {pc}\n{pc}:\n"), // s_add_pc_i64
            1 => {
                let s_add_nc_u64 = 0xA980_FE00 | low << 16 | low;
                format!("{start}.long {s_add_nc_u64:#x}\n.quad {target} - {pc}\n{end}")
            }
            2 => {
                let sign = self.rng.pick(if is_forward {
                    &["0", "lit(0)"]
                } else {
                    &["-1", "lit(-1)"]
                });
                format!(
                    "{start}s_add_co_u32 s{low}, s{low}, {target} - {pc}\ns_add_co_ci_u32 s{high}, s{high}, {sign}\n{end}"
                )
            }
            3 => self.table_entry(target) + &end,
            4 | 5 => start + &self.tensile_jump(&format!("{target} - {pc} - 4"), is_forward),
            6 => format!("s_branch {target}\n"),
            _ => format!("{} {target}\ns_trap 2\n", self.condition(true)),
        }
    }

    /// What follows `s_get_pc_i64` in Tensile's one-way and either-way jumps.
    fn tensile_jump(&mut self, distance: &str, is_forward: bool) -> String {
        let (pair, low, high, t) = (
            self.pair(),
            self.scratch,
            self.scratch + 1,
            self.scratch + 2,
        );
        let mut arm = |verb: &str, first: &str| {
            let (early, late) = (self.interruption(), self.interruption());
            format!(
                "{first}{early}s_{verb}_co_u32 s{low}, s{low}, s{t}
                s_{verb}_co_ci_u32 s{high}, s{high}, 0
                {late}s_set_pc_i64 {pair}\n"
            )
        };
        let (forward, backward) = (
            arm("add", ""),
            arm("sub", &format!("s_abs_i32 s{t}, s{t}\n")),
        );
        let start = format!("s_add_co_i32 s{t}, {distance}, 4\n");
        if self.rng.bool() {
            return start + if is_forward { &forward } else { &backward };
        }
        let positive = self.label();
        format!(
            "{start}s_cmp_ge_i32 s{t}, 0\ns_cbranch_scc1 {positive}\n{backward}{positive}:\n{forward}"
        )
    }

    /// A conditional branch without its target. Kernels keep VCC and EXEC above zero.
    pub fn condition(&mut self, is_taken: bool) -> &'static str {
        let pairs = [
            [
                "s_cmp_eq_u32 0, 1\ns_cbranch_scc1",
                "s_cmp_eq_u32 0, 1\ns_cbranch_scc0",
            ],
            [
                "s_cmp_eq_u32 0, 0\ns_cbranch_scc0",
                "s_cmp_eq_u32 0, 0\ns_cbranch_scc1",
            ],
            ["s_cbranch_vccz", "s_cbranch_vccnz"],
            ["s_cbranch_execz", "s_cbranch_execnz"],
        ];
        self.rng.pick(&pairs)[usize::from(is_taken)]
    }
}
