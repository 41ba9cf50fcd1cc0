//! Addresses that are computed from the PC, and rewrites that overlook one instruction.

use super::{Fault, Output, assemble, assert_caught_in, assert_no_result_of, result_of};
use crate::support::main_request;

const OTHER_TARGET: &str = "has another target than before";

/// A kernel that runs `code` and then grows, so that the function behind it is further away.
fn caller(code: &str) -> String {
    format!(
        "kernel k, sgprs=34
        s_nop 1
        {code}
        grow
        s_endpgm
        end k
        function callee
        s_set_pc_i64 s[30:31]
        end callee"
    )
}

/// Rewrites `source` with `seen` in place of `OVERLOOKED`, and claims that the result is right for
/// the same code with `real` there. That is what a rewriter would do that misread the instruction.
fn assert_oversight_is_caught(source: &str, [seen, real]: [&str; 2], words: &str) {
    let [seen, mut real] = [seen, real].map(|instruction| {
        let labelled = format!("overlooked: {instruction}\nbehind:");
        assemble(&source.replace("OVERLOOKED", &labelled), &[])
    });
    let (mut result, mut map) = result_of(&seen);
    let mut place_in = |bytes: &mut [u8]| {
        let file = Output {
            bytes,
            map: &mut map,
        };
        file.at("overlooked")..file.at("behind")
    };
    let (from, to) = (place_in(&mut real), place_in(&mut result));
    result[to].copy_from_slice(&real[from]);
    assert_no_result_of(&real, &result, &map, words);
}

#[test]
fn constants_in_two_halves() {
    let source = caller(
        "s_get_pc_i64 s[2:3]
        low: s_add_co_u32 s2, s2, callee@rel32@lo+4
        high: s_add_co_ci_u32 s3, s3, callee@rel32@hi+12
        s_swap_pc_i64 s[30:31], s[2:3]",
    );
    let faults: [Fault; _] = [
        (|o| o.add(o.at("low") + 4, -4), OTHER_TARGET),
        (|o| o.add(o.at("high") + 4, 1), "the address that it forms"),
    ];
    assert_caught_in(&assemble(&source, &[]), &main_request(), &faults);
}

#[test]
fn an_inserted_correction() {
    let source = caller(
        "counter: s_get_pc_i64 s[2:3]
        0: s_add_co_i32 s4, callee - 0b - 4, 4
        s_add_co_u32 s2, s2, s4
        s_add_co_ci_u32 s3, s3, 0
        s_swap_pc_i64 s[30:31], s[2:3]",
    );
    let faults: [Fault; _] = [
        (|o| o.add(o.at("counter") + 8, -4), OTHER_TARGET),
        (
            |o| o.add(o.at("counter") + 4, 2 << 16),
            "more than its distance changed",
        ),
    ];
    assert_caught_in(&assemble(&source, &[]), &main_request(), &faults);
}

#[test]
fn a_use_in_front_of_the_corrected_constant() {
    let source = caller(
        "s_get_pc_i64 s[2:3]
        OVERLOOKED
        s_add_nc_u64 s[2:3], s[2:3], callee@rel64+8
        s_swap_pc_i64 s[30:31], s[2:3]",
    );
    let words = "used without the constant that was corrected";
    assert_oversight_is_caught(&source, ["v_mov_b32 v1, s8", "v_mov_b32 v1, s2"], words);
}

#[test]
fn a_use_of_a_spilled_address() {
    let source = caller(
        "s_get_pc_i64 s[2:3]
        s_add_nc_u64 s[2:3], s[2:3], .Ltarget@rel64+4
        v_writelane_b32 v5, s2, 0
        v_writelane_b32 v5, s3, 1
        s_mov_b64 s[2:3], 0
        OVERLOOKED
        v_readlane_b32 s2, v5, 0
        v_readlane_b32 s3, v5, 1
        s_set_pc_i64 s[2:3]
        grow
        .Ltarget:",
    );
    let words = "changed, and `v_mov_b32_e32 v1, v5` uses it";
    assert_oversight_is_caught(&source, ["v_mov_b32 v1, v6", "v_mov_b32 v1, v5"], words);
}

#[test]
fn a_corrected_constant_that_is_no_distance() {
    let source = caller(
        "OVERLOOKED
        s_add_nc_u64 s[2:3], s[2:3], callee@rel64+4
        s_swap_pc_i64 s[30:31], s[2:3]",
    );
    let both = ["s_get_pc_i64 s[2:3]", "s_mov_b64 s[2:3], s[0:1]"];
    assert_oversight_is_caught(&source, both, "not added to the PC");
}

#[test]
fn a_long_jump_that_is_copied() {
    let source = caller("OVERLOOKED\ngrow");
    let both = ["s_nop 1", "s_add_pc_i64 8"];
    assert_oversight_is_caught(&source, both, "the jump does not lead where it did");
}

#[test]
fn a_load_from_the_old_range() {
    let source = "kernel k
        outgrow
        s_get_pc_i64 s[2:3]
        s_add_nc_u64 s[2:3], s[2:3], constants@rel64+4
        OVERLOOKED
        s_endpgm
        end k
        function stored
        s_set_pc_i64 s[30:31]
        end stored
        .type constants,@object
        constants: .long 1
        end constants
        .data
        .quad stored";
    // The second would read the thunk.
    let both = ["s_load_b32 s4, s[2:3], 0", "s_load_b32 s4, s[2:3], -4"];
    assert_oversight_is_caught(source, both, "it loads from among instructions");
}
