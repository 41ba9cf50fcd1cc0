//! Calls through a table, whose entries keep their values and lead to thunks of every form.

use super::super::trial::request;
use super::rewrite;
use crate::machine::{self, Image, Kernel, Launch, Silicon};
use crate::support::{assemble, dump};

#[derive(Debug, Clone, Copy)]
struct Shape {
    functions: usize,
    /// The bytes of each function, at least 4.
    size: usize,
    /// The bytes of code, and of data, that lie between the functions and their new place.
    code_behind: usize,
    data_behind: usize,
    /// Whether the caller keeps a value in every SGPR.
    is_crowded: bool,
}

const NEAR: Shape = Shape {
    functions: 40,
    size: 32,
    code_behind: 0,
    data_behind: 0,
    is_crowded: false,
};
const FAR: Shape = Shape {
    data_behind: 3 << 20,
    ..NEAR
};

impl Shape {
    /// The kernel reports each pointer, and whether the last equals the one that it forms itself.
    fn source(self) -> String {
        let kernel = Kernel::new("caller", 8, 106);
        let mut code = kernel.label();
        let all = (8..30).chain(32..106).map(|number| format!("s{number}"));
        let all = all.chain(["s0", "s1", "s7", "vcc_lo", "vcc_hi"].map(String::from));
        let held: Vec<_> = all.filter(|_| self.is_crowded).collect();
        for (value, register) in held.iter().enumerate() {
            emit!(code, "s_mov_b32 {register}, {value}");
        }
        let (count, last) = (self.functions, self.functions - 1);
        emit!(
            code,
            "v_mov_b32 v1, 0
            .rept 600
            ds_load_2addr_b32 v[2:3], v1 offset1:1
            .endr
            s_get_pc_i64 s[2:3]
            s_add_nc_u64 s[2:3], s[2:3], table@rel64+4
            s_mov_b32 s6, 0
            again: s_load_b64 s[4:5], s[2:3], s6
            s_wait_kmcnt 0
            s_swap_pc_i64 s[30:31], s[4:5]
            s_mov_b32 m0, s4
            s_ttracedata
            s_add_co_u32 s6, s6, 8
            s_cmp_lg_u32 s6, 8 * {count}
            s_cbranch_scc1 again
            s_get_pc_i64 s[2:3]
            s_add_nc_u64 s[2:3], s[2:3], f{last}@rel64+4
            s_cmp_eq_u64 s[2:3], s[4:5]
            s_cselect_b32 m0, 1, 0
            s_ttracedata"
        );
        for register in &held {
            emit!(code, "s_mov_b32 m0, {register}\ns_ttracedata");
        }
        code += "s_endpgm\n.size caller, . - caller\n";
        for index in 0..count {
            emit!(code, ".type f{index},@function\nf{index}:");
            for _ in 1..self.size / 4 {
                emit!(code, "s_ttracedata_imm {}", index % 256);
            }
            emit!(code, "s_set_pc_i64 s[30:31]\n.size f{index}, . - f{index}");
            emit!(code, ".data\n.quad f{index}\n.text");
        }
        emit!(
            code,
            ".type bulk,@function\nbulk: .fill {} / 4, 4, 0x7E000000\ns_endpgm\n.bss\n.zero {}",
            self.code_behind,
            self.data_behind
        );
        machine::source(&format!(".data\ntable:\n.text\n{code}"), [&kernel])
    }

    /// Checks the result, and that its thunks have an instruction and add so many jumps to a call.
    fn check(self, instruction: &str, most_jumps: usize) {
        let input = assemble(&self.source());
        let output = rewrite(&input, &request(Silicon::A0)).unwrap();
        let [before, after] =
            [(&input, Silicon::B0), (&output, Silicon::A0)].map(|(file, silicon)| {
                let launch = Launch {
                    silicon,
                    ..Launch::default()
                };
                machine::run(&Image::load(file), "caller", &launch).unwrap()
            });
        assert_eq!(after.difference_from(&before), None, "{self:?}");
        assert_eq!(
            after.events[self.functions * self.size / 4],
            machine::Event::Marker(1)
        );
        let added = after.jumps - before.jumps;
        assert!(
            (self.functions..=most_jumps * self.functions).contains(&added),
            "{self:?}: {added} more jumps"
        );
        let thunks = dump("llvm-objdump", &["-d", "-j", ".text.thunks"], &output);
        assert!(thunks.contains(instruction), "{self:?}: no {instruction}");
    }
}

#[test]
fn a_branch_serves_within_its_reach() {
    for size in [4, 32] {
        Shape { size, ..NEAR }.check("s_branch", 1);
    }
}

#[test]
fn a_far_jump_serves_beyond() {
    for size in [20, 32] {
        Shape { size, ..FAR }.check("s_get_pc_i64", 1);
    }
}

#[test]
fn a_small_function_branches_to_its_far_jump() {
    for size in [4, 8, 16] {
        Shape { size, ..FAR }.check("s_branch", 2);
    }
}

#[test]
fn twenty_thousand_functions_take_few_jumps() {
    let many = Shape {
        functions: 20_000,
        ..FAR
    };
    many.check("s_get_pc_i64", 1);
    Shape { size: 12, ..many }.check("s_call_i64", 4);
}

#[test]
fn branches_serve_where_no_pair_is_free() {
    let crowded = Shape {
        code_behind: 300 << 10,
        is_crowded: true,
        ..NEAR
    };
    crowded.check("s_branch", 5);
}
