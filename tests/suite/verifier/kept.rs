//! Values that the program holds, and the thunks and data that they lead to.

use super::{Fault, Output, S_NOP, V_NOP, assemble, assert_caught_in};
use crate::support::main_request;

const NO_THUNK: &str = "no thunk there leads to its code";

const SOURCE: &str = "
kernel k, sgprs=34
  outgrow
  s_get_pc_i64 s[2:3]
passed: s_add_nc_u64 s[2:3], s[2:3], formed@rel64+4
  v_mov_b32 v0, s2
  s_get_pc_i64 s[2:3]
called: s_add_nc_u64 s[2:3], s[2:3], stored@rel64+4
  s_swap_pc_i64 s[30:31], s[2:3]
  s_get_pc_i64 s[2:3]
followed: s_add_nc_u64 s[2:3], s[2:3], direct@rel64+4
  s_swap_pc_i64 s[30:31], s[2:3]
  s_cmp_eq_u32 s4, 0
  s_endpgm
end k
.globl exported, constants
.irp name, direct, formed, stored, exported
function \\name
  nops 8
  s_set_pc_i64 s[30:31]
end \\name
.endr
.type constants,@object
constants: .long 1, 2
end constants
.data
  .quad stored
";

/// How far the body of a function is from its thunk.
fn distance(output: &Output, function: &str) -> i32 {
    let value = |name: &str| {
        let entry = output.symbol(name).0;
        i32::from_le_bytes(*output.bytes[entry + 8..].first_chunk().unwrap())
    };
    value(function) - value(&format!("{function}.thunk"))
}

/// The file offset of a symbol in `.dynsym`.
fn dynamic_symbol(output: &Output, name: &str) -> usize {
    let elf = output.elf();
    let mut symbols = elf.dynsyms.iter();
    let index = symbols.position(|symbol| &elf.dynstrtab[symbol.st_name] == name);
    output.start_of(".dynsym") + 24 * index.unwrap()
}

#[test]
fn values_that_followed_the_code() {
    let faults: [Fault; _] = [
        (
            |o| o.add_wide(o.at("passed") + 4, distance(o, "formed")),
            "changed, and `v_mov_b32_e32 v0, s2` uses it",
        ),
        (
            |o| o.add_wide(o.at("called") + 4, distance(o, "stored")),
            "differs from the other pointers to it",
        ),
        (
            |o| o.add(o.at("followed") + 4, 4),
            "has another target than before",
        ),
        (
            |o| o.add(o.start_of(".rela.dyn") + 16, distance(o, "stored")),
            "does not refer to what it did",
        ),
        (
            |o| o.add(dynamic_symbol(o, "exported") + 8, distance(o, "exported")),
            "symbol exported does not name",
        ),
    ];
    assert_caught_in(&assemble(SOURCE, &[]), &main_request(), &faults);
}

#[test]
fn the_old_range() {
    let faults: [Fault; _] = [
        (|o| o.put(o.at("formed.thunk"), 0), NO_THUNK),
        (|o| o.put(o.at("stored.thunk"), S_NOP), NO_THUNK),
        (|o| o.add(o.at("exported.thunk"), 1), NO_THUNK),
        (
            |o| o.put(o.at("stored.thunk") + 8, V_NOP),
            "no padding, stub or thunk",
        ),
        (|o| o.add(o.at("constants"), 1), "did not stay"),
        (
            |o| o.add(o.symbol("stored.thunk").0 + 8, 4),
            "neither its kernel's entry nor a thunk",
        ),
        (
            |o| {
                let thunks = o.elf().section_headers.len() - 1;
                let entry = dynamic_symbol(o, "constants");
                o.bytes[entry + 6] = thunks as u8;
            },
            "symbol constants does not name",
        ),
    ];
    assert_caught_in(&assemble(SOURCE, &[]), &main_request(), &faults);
}

#[test]
fn far_thunks() {
    /// Makes a thunk compute its target in another pair.
    fn use_pair<const FIRST: u8>(output: &mut Output) {
        let thunk = output.at("stored.thunk");
        for offset in [6, 8, 10, 16] {
            let byte = &mut output.bytes[thunk + offset];
            *byte = *byte & 0x80 | FIRST;
        }
    }
    let faults: [Fault; _] = [
        (|o| o.add(o.at("stored.thunk") + 12, 4), NO_THUNK),
        (|o| o.put(o.at("stored.thunk"), S_NOP), NO_THUNK),
        (use_pair::<4>, "it overwrites a register that `"),
        (use_pair::<48>, "a caller in another object expects back"),
    ];
    let input = assemble(&format!("{SOURCE}.bss\n.zero 200000"), &[]);
    assert_caught_in(&input, &main_request(), &faults);
}

#[test]
fn a_function_in_a_table_of_distances() {
    let source = "kernel k
        outgrow
        s_swap_pc_i64 s[30:31], s[2:3]
        s_endpgm
        end k
        .irp name, first, second
        function \\name
        s_set_pc_i64 s[30:31]
        end \\name
        .endr
        .section .rodata
        table: .long first - table, second - table";
    let fault: Fault = (|o| o.put(o.at("second.thunk"), 0), NO_THUNK);
    assert_caught_in(&assemble(source, &[]), &main_request(), &[fault]);
}

#[test]
fn shared_thunks() {
    // The functions are too small for far jumps, and too many for those to fit nearby.
    let function = |n| format!("function f{n}\nnops 2\ns_set_pc_i64 s[30:31]\nend f{n}\n");
    let pointer = |n| format!(".quad f{n}\n");
    let functions: String = (0..30_000).map(function).collect();
    let pointers: String = (0..30_000).map(pointer).collect();
    let source = format!("kernel k\noutgrow\ns_endpgm\nend k\n{functions}.data\n{pointers}");
    let faults: [Fault; _] = [
        (|o| o.put(o.at("f15000.thunk"), S_NOP), NO_THUNK),
        (|o| o.add(o.at("f15000.thunk") + 4, 1), NO_THUNK),
        (|o| o.add(o.at("f15000.thunk") + 4, 2 << 16), NO_THUNK),
    ];
    assert_caught_in(&assemble(&source, &[]), &main_request(), &faults);
}
