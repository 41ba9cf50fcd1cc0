//! Patches that overwrite a register which somebody still needs.
//!
//! Each `site` is a clause that cannot stay, whose patch is one `s_nop` that a fault can replace with a write.

use super::{Fault, Output, S_NOP, assemble, assert_caught_in};
use crate::support::main_request;
use hotswap_rewrite::testing::rewrite_tampered;

/// `s_cmp_eq_u32 0, 0`
const SET_SCC: u32 = 0xBF06_8080;
const LIVE: &str = "it overwrites a register that `";

/// Writes `s_mov_b32 sN, 0` at the site.
fn clear_sgpr<const N: u32>(output: &mut Output) {
    output.put(output.at("site"), 0xBE80_0080 | N << 16);
}

/// Writes `v_mov_b32 vN, 0` at the site.
fn clear_vgpr<const N: u32>(output: &mut Output) {
    output.put(output.at("site"), 0x7E00_0280 | N << 17);
}

/// `harmless` shows that it is the register, and not the write, that the verifier objects to.
fn assert_judged(source: &str, harmless: fn(&mut Output), faults: &[Fault]) {
    let input = assemble(&source.replace("site", "site: s_clause 63"), &[]);
    let plant = |bytes: &mut _, map: &mut _| harmless(&mut Output { bytes, map });
    // The planted write has no waits around it, which is checked after its register.
    if let Err(error) = rewrite_tampered(&input, &main_request(), &plant) {
        assert!(error.to_string().contains("does not wait for"), "{error}");
    }
    assert_caught_in(&input, &main_request(), faults);
}

#[test]
fn a_register_that_is_read_later() {
    let source = "kernel k
        s_get_pc_i64 s[2:3]
        again: s_cmp_eq_u32 s5, 0
        site
        s_cbranch_scc0 again
        s_mov_b32 s6, 0
        s_cmov_b32 s4, s6
        s_prefetch_inst s[2:3], 0, null, 0
        v_add_nc_u32 v0, s4, v1
        s_endpgm";
    assert_judged(
        source,
        clear_sgpr::<6>,
        &[
            (clear_sgpr::<3>, LIVE),
            (clear_sgpr::<4>, LIVE),
            (clear_sgpr::<5>, LIVE),
            (clear_vgpr::<1>, LIVE),
            (|o| o.put(o.at("site"), SET_SCC), LIVE),
        ],
    );
}

#[test]
fn a_register_that_an_index_may_name() {
    let source = "kernel k
        s_nop 1
        site
        s_mov_b32 s6, 0
        s_movrels_b32 s2, s4
        s_endpgm";
    let fault: Fault = (clear_sgpr::<7>, "may read anything");
    assert_judged(source, clear_sgpr::<6>, &[fault]);
}

#[test]
fn lanes_that_a_later_write_leaves_out() {
    let source = "kernel k
        s_nop 1
        site
        v_mov_b32 v2, 1
        s_mov_b32 exec_lo, 1
        v_mov_b32 v1, 1
        s_mov_b32 exec_lo, -1
        v_add_nc_u32 v0, v1, v2
        s_endpgm";
    assert_judged(source, clear_vgpr::<2>, &[(clear_vgpr::<1>, LIVE)]);
}

#[test]
fn lanes_that_are_written_again_before_each_read() {
    let source = "kernel k
        s_nop 1
        site
        s_mov_b32 exec_lo, 2
        v_mov_b32 v1, 1
        v_mov_b32 v2, 1
        v_mov_b32 v3, 1
        v_add_nc_u32 v0, v1, v1
        v_readlane_b32 s0, v2, 0
        v_mov_b32_dpp v0, v3 row_shr:1 fi:1
        s_endpgm";
    let faults: [Fault; _] = [(clear_vgpr::<2>, LIVE), (clear_vgpr::<3>, LIVE)];
    assert_judged(source, clear_vgpr::<1>, &faults);
}

#[test]
fn registers_of_callers_and_callees() {
    let source = "kernel k, sgprs=34
        s_call_i64 s[30:31], outer
        s_cmp_eq_u32 s4, 0
        s_endpgm
        function outer
        site
        s_call_i64 s[32:33], inner
        s_set_pc_i64 s[30:31]
        function inner
        s_cmp_eq_u32 s5, 0
        s_set_pc_i64 s[32:33]";
    assert_judged(
        source,
        clear_sgpr::<6>,
        &[
            (clear_sgpr::<4>, LIVE),
            (clear_sgpr::<5>, LIVE),
            (clear_sgpr::<30>, LIVE),
            (clear_vgpr::<100>, "VGPRs which it does not declare"),
        ],
    );
}

#[test]
fn the_calling_convention() {
    const SAVED: &str = "a caller in another object expects back";
    let function = "function callback\nsite\ns_set_pc_i64 s[30:31]\nend callback";
    for exposure in [".globl callback", ".data\n.quad callback"] {
        assert_judged(
            &format!("kernel k\ns_endpgm\n{function}\n{exposure}"),
            clear_sgpr::<40>,
            &[
                (clear_sgpr::<33>, SAVED),
                (clear_sgpr::<48>, SAVED),
                (clear_vgpr::<0>, SAVED),
                (clear_vgpr::<40>, SAVED),
                (clear_vgpr::<48>, "a caller in another object may lack"),
            ],
        );
    }
    assert_judged(
        "kernel k\ns_endpgm\n.globl passes\nfunction passes\nsite\ns_set_pc_i64 s[0:1]",
        clear_sgpr::<40>,
        &[(clear_vgpr::<20>, "may be an argument for another object")],
    );
}

#[test]
fn what_passes_through_a_call_by_pointer() {
    const ARGUMENT: &str = "may be an argument for another object";
    let call = "s_swap_pc_i64 s[30:31], s[36:37]";
    let (call_helper, back) = ("s_call_i64 s[38:39], helper", "s_set_pc_i64 s[38:39]");
    let end = "s_endpgm\nfunction helper";
    for body in [
        format!("{call}\nsite\n{call}\ns_endpgm"),
        format!("{call}\n{call_helper}\n{call}\n{end}\nsite\n{back}"),
        format!("{call_helper}\nsite\n{call_helper}\n{end}\n{call}\n{back}"),
        format!("{call_helper}\n{end}\nsite\ns_set_pc_i64 s[36:37]"),
    ] {
        assert_judged(
            &format!("kernel k, sgprs=48, vgprs=48\ns_nop 1\n{body}"),
            clear_vgpr::<32>,
            &[
                (clear_vgpr::<1>, ARGUMENT),
                (clear_vgpr::<30>, ARGUMENT),
                (clear_sgpr::<20>, ARGUMENT),
                (clear_sgpr::<32>, ARGUMENT),
                (clear_vgpr::<32>, "does not wait for"),
            ],
        );
    }
    const RESULT: &str = "a caller in another object expects back";
    assert_judged(
        &format!("kernel k\ns_endpgm\n.globl f\nfunction f\n{call}\nsite\ns_set_pc_i64 s[30:31]"),
        clear_sgpr::<40>,
        &[(clear_vgpr::<20>, RESULT), (clear_sgpr::<20>, RESULT)],
    );
}

#[test]
fn a_restore_that_is_left_out() {
    let source = "kernel k, sgprs=12
        tensor_load_to_lds s[0:3], s[4:11]
        next: s_cmp_eq_u32 s4, 0
        s_endpgm";
    let faults: [Fault; _] = [
        (|o| o.put(o.at("next") - 4, S_NOP), LIVE),
        (|o| o.add(o.at("next") - 4, 1), LIVE),
    ];
    assert_caught_in(&assemble(source, &[]), &main_request(), &faults);
}

#[test]
fn the_vgprs_of_every_way_into_a_function() {
    let source = "kernel k
        s_endpgm
        .globl large
        function large
        v_mov_b32 v64, 0
        s_call_i64 s[40:41], helper
        s_set_pc_i64 s[30:31]
        .globl small
        function small
        v_mov_b32 v33, 0
        s_call_i64 s[40:41], helper
        s_set_pc_i64 s[30:31]
        function helper
        site
        s_set_pc_i64 s[40:41]";
    let faults: [Fault; _] = [(clear_vgpr::<48>, "a caller in another object may lack")];
    assert_judged(source, clear_vgpr::<32>, &faults);
}

/// Makes the patch of a conversion in front of `next` swap the scale's bytes in v`N`.
fn swap_bytes_in<const N: u8>(output: &mut Output) {
    let selector = 0x0301_0200_u32.to_le_bytes();
    let (site, next) = (output.at("site"), output.at("next"));
    let is_swap = |&at: &usize| output.bytes[at + 8..].starts_with(&selector);
    let swaps: Vec<_> = (site..next - 8).step_by(4).filter(is_swap).collect();
    for &swap in &swaps {
        output.bytes[swap] = N;
    }
    // Past the swap and the write of EXEC, this byte has the scale's register from its bit 1 on.
    output.bytes[swaps[0] + 21] = N << 1 | 1;
}

#[test]
fn inactive_lanes() {
    let conversion = "site: v_cvt_scale_pk8_f16_fp4 v[0:3], v4, v5 scale_sel:4\nnext:";
    let in_kernel = format!(
        "kernel k, vgprs=16
        {conversion} v_mov_b32 v6, 0
        s_mov_b32 exec_lo, -1
        v_mov_b32 v0, v6
        s_endpgm"
    );
    let faults: [Fault; _] = [(swap_bytes_in::<6>, LIVE)];
    assert_caught_in(&assemble(&in_kernel, &[]), &main_request(), &faults);
    let in_callback = format!(
        "kernel k\ns_endpgm\n.globl callback\nfunction callback\n{conversion} s_set_pc_i64 s[30:31]"
    );
    let faults: [Fault; _] = [(swap_bytes_in::<20>, "it overwrites inactive lanes")];
    assert_caught_in(&assemble(&in_callback, &[]), &main_request(), &faults);
}
