//! Generates programs whose blocks lie in one order and run in another.

use fastrand::Rng;

use super::super::Draw;
use super::super::site::sgprs;
use crate::machine::{self, Kernel};

/// The return address, as LLVM has it.
pub const LINK: &str = "s[30:31]";
/// No instruction that the generator writes on one line is longer.
const LONGEST_INSTRUCTION: usize = 12;
/// More than any jump between blocks takes.
const LONGEST_JUMP: usize = 160;

pub struct Program {
    pub source: String,
    pub kernels: Vec<Kernel>,
}

/// Some code, and an upper bound on the bytes that its `.fill` and `.rept` lines stand for.
#[derive(Default)]
pub struct Piece {
    pub code: String,
    pub bulk: usize,
}

impl Piece {
    fn most_bytes(&self) -> usize {
        self.bulk + LONGEST_INSTRUCTION * self.code.lines().count()
    }
}

pub struct Generator {
    pub rng: Rng,
    /// The first of four scratch SGPRs: an address, a temporary and a counter.
    pub scratch: u32,
    /// Variables and tables.
    pub data: String,
    names: u32,
    functions: usize,
    /// How many more pieces of about 128 KiB the program may get.
    large_pieces: u32,
}

/// Tables and the GOT refer to an exported function by symbol, and to the others by address.
pub fn is_exported(function: usize) -> bool {
    function.is_multiple_of(2)
}

impl Program {
    pub fn generate(mut rng: Rng) -> Self {
        let mut generator = Generator {
            scratch: rng.pick(&[4, 20, 64, 96]),
            data: String::new(),
            names: 0,
            functions: rng.usize(1..5),
            large_pieces: rng.pick(&[0, 1, 3, 5]),
            rng,
        };
        let kernels = 0..generator.rng.u32(1..4);
        let (kernels, mut parts): (Vec<_>, Vec<_>) =
            kernels.map(|index| generator.kernel(index)).unzip();
        parts.extend((0..generator.functions).map(|index| generator.function(index)));
        generator.rng.shuffle(&mut parts);
        let mut code = String::new();
        for part in parts {
            let section =
                generator
                    .rng
                    .pick(&[".text", ".text", ".text", ".text.cold", "more_code"]);
            emit!(code, ".section {section}, \"ax\"\n{part}");
        }
        Self {
            source: machine::source(&(code + &generator.data), &kernels),
            kernels,
        }
    }
}

impl Generator {
    pub fn label(&mut self) -> String {
        self.names += 1;
        format!(".L{}", self.names)
    }

    /// An instruction that says that it ran.
    pub fn marker(&mut self) -> String {
        self.names += 1;
        format!("s_ttracedata_imm {}\n", self.names)
    }

    /// The pair that addresses are computed in.
    pub fn pair(&self) -> String {
        sgprs(self.scratch, 2)
    }

    /// Instructions that grow on A0. Each takes 8 bytes.
    pub fn sites(&mut self, count: usize) -> String {
        let kinds = [
            "ds_load_2addr_b32 v[2:3], v1 offset1:1\n",
            "ds_store_2addr_b32 v1, v0, v1 offset0:2 offset1:3\n",
            "s_setreg_imm32_b32 hwreg(1, 23, 1), 1\n",
        ];
        (0..count).map(|_| self.rng.pick(&kinds)).collect()
    }

    fn kernel(&mut self, index: u32) -> (Kernel, String) {
        let mut kernel = Kernel::new(format!("kernel{index}"), 8, 106);
        kernel.directives = format!(".amdhsa_inst_pref_size {}", self.rng.pick(&[1, 8, 64, 255]));
        let [entry, again] = [(); 2].map(|()| self.label());
        let mut code = kernel.label() + &entry + ":\n";
        code += self.rng.maybe("s_setreg_imm32_b32 hwreg(1, 25, 1), 1\n");
        // A loop back to the entry spoils the pointer that a prologue run twice would use.
        if self.rng.one_in(3) {
            emit!(
                code,
                "{}s_cmp_eq_u32 s0, 7\ns_cbranch_scc1 {again}\ns_mov_b32 s0, 7",
                self.marker()
            );
            emit!(code, "{}{again}:", self.jump(&entry, false, true));
        }
        let all = (2..106).map(|register| format!("s{register}"));
        let mut kept: Vec<_> = all.chain(["vcc_lo".into(), "vcc_hi".into()]).collect();
        if self.rng.one_in(3) {
            kept.drain(..100);
        }
        for register in &kept {
            emit!(code, "s_mov_b32 {register}, {:#x}", self.rng.u32(1..));
        }
        emit!(
            code,
            "s_mov_b32 vcc_lo, 1\nv_mul_lo_u32 v1, v0, 33\n{}",
            self.sites(1)
        );
        code += &self.body(0);
        // Addresses are allowed to change.
        for first in (30..40).step_by(2).chain([self.scratch, self.scratch + 2]) {
            emit!(code, "s_mov_b64 {}, 0", sgprs(first, 2));
        }
        for register in &kept {
            emit!(code, "s_mov_b32 m0, {register}\ns_ttracedata");
        }
        emit!(code, "s_endpgm\n{}", self.size(&kernel.name));
        (kernel, code)
    }

    fn function(&mut self, index: usize) -> String {
        let (name, saved) = (format!("function{index}"), sgprs(32 + 2 * index as u32, 2));
        let mut code = String::new();
        if is_exported(index) {
            emit!(code, ".globl {name}");
        }
        emit!(
            code,
            ".type {name},@function\n.p2align 2\n{name}:\n.L{name}:"
        );
        emit!(
            code,
            "s_mov_b64 {saved}, {LINK}\n{}s_mov_b64 {LINK}, {saved}",
            self.body(index + 1)
        );
        match self.callee(index + 1).filter(|_| self.rng.bool()) {
            Some(callee) => emit!(
                code,
                "{}s_set_pc_i64 {}",
                self.function_address(callee),
                self.pair()
            ),
            // A short branch into the function behind this one serves as a tail call too.
            None if self.rng.one_in(3) => {
                let (size, sites, marker) = (self.size(&name), self.sites(2), self.marker());
                emit!(
                    code,
                    "s_branch {name}_tail\n{size}.type {name}_tail,@function\n.p2align 6"
                );
                emit!(code, "{name}_tail:\n{sites}{marker}s_set_pc_i64 {LINK}");
                return code + &self.size(&format!("{name}_tail"));
            }
            None => emit!(code, "s_set_pc_i64 {LINK}"),
        }
        code + &self.size(&name)
    }

    /// Hand-written code leaves its symbols without a size.
    fn size(&mut self, name: &str) -> String {
        if self.rng.one_in(4) {
            String::new()
        } else {
            format!(".size {name}, . - {name}\n")
        }
    }

    fn callee(&mut self, first: usize) -> Option<usize> {
        (first < self.functions).then(|| self.rng.usize(first..self.functions))
    }

    /// Blocks that each run once. They call only functions from `first_callee` on.
    fn body(&mut self, first_callee: usize) -> String {
        let count = self.rng.usize(2..if first_callee == 0 { 10 } else { 5 });
        let labels: Vec<_> = (0..count + 2).map(|_| self.label()).collect();
        let blocks: Vec<_> = (0..=count).map(|_| self.block(first_callee)).collect();
        // The first block stays first, and the label after the last is the way out.
        let mut order: Vec<_> = (0..count + 2).collect();
        self.rng.shuffle(&mut order[1..=count]);
        let mut code = String::new();
        for (place, &block) in order[..=count].iter().enumerate() {
            let target = order.iter().position(|&other| other == block + 1).unwrap();
            let spanned = order[place.min(target)..=place.max(target).min(count)].iter();
            let distance: usize = spanned
                .map(|&other| blocks[other].most_bytes() + LONGEST_JUMP)
                .sum();
            let jump = self.jump(&labels[block + 1], target > place, distance < 131_000);
            emit!(code, "{}:\n{}{jump}", labels[block], blocks[block].code);
        }
        code + &labels[count + 1] + ":\n"
    }

    fn block(&mut self, first_callee: usize) -> Piece {
        let mut block = Piece {
            code: self.marker(),
            bulk: 0,
        };
        for _ in 0..self.rng.u32(..4) {
            let count = self.rng.pick(&[1, 2, 5, 40]);
            let code = match self.rng.u32(..8) {
                0 => self.data_reference(),
                1 => self.prefetch(),
                2 => self.short_hop(),
                3 | 4 => self
                    .callee(first_callee)
                    .map(|callee| self.call(callee))
                    .unwrap_or_default(),
                // Only code that runs a few times may be large, or the test would be slow.
                5 | 6 if first_callee <= 1 && self.large_pieces > 0 => {
                    self.large_pieces -= 1;
                    let piece = self.large_piece();
                    block.bulk += piece.bulk;
                    piece.code
                }
                _ => self.sites(count),
            };
            block.code += &(code + &self.marker());
        }
        block
    }
}
