//! Faults in waits, spacing and clauses.

use std::sync::LazyLock;

use super::output::Output;
use super::{Fault, S_NOP, V_NOP, assemble, assert_caught_in};
use crate::support::main_request;

const S_CLAUSE_1: u32 = 0xBF85_0001;
const WAIT_FOR_RESULTS: u32 = 0xBF88_0F9F;
const WAIT_FOR_SOURCES: u32 = 0xBF88_FF83;
const WAIT_FOR_ALUS: u32 = 0xBF88_0000;
const WAIT_FOR_REPLAYS: u32 = 0xBFC5_0000;
const WAIT_FOR_LDS: u32 = 0xBFC6_0000;
const WAIT_FOR_SCALAR_LOADS: u32 = 0xBFC7_0000;
const WAIT_FOR_LOADS: u32 = 0xBFC8_0000;
const WAIT_FOR_TENSORS: u32 = 0xBFCB_000A;

const SOURCE: &str = r#"
kernel counted
  ds_load_b32 v1, v0
  s_cbranch_scc0 .Lshort
  ds_load_2addr_b32 v[2:3], v0 offset1:1
.Lshort:
  ds_load_2addr_b32 v[4:5], v0 offset1:1
raised: s_wait_dscnt 2
  ds_load_b32 v1, v0
  ds_load_2addr_b32 v[2:3], v0 offset1:1
raised_in_line: s_wait_dscnt 1
clause: s_clause 1
  ds_load_2addr_b32 v[2:3], v0 offset1:1
  ds_load_b32 v1, v0
mode: s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1
permute: v_perm_pk16_b4_u4 v[0:1], v2, v3, v[4:5]
  s_endpgm
end counted
kernel tensors, sgprs=16
  s_mov_b32 s4, 0
tensor: tensor_load_to_lds s[0:3], s[4:11]
  s_cbranch_scc0 tensor
  s_endpgm
end tensors
kernel matrices, vgprs=64
late: v_wmma_f32_16x16x64_fp8_fp8 v[0:7], v[16:23], v[24:31], 0
  s_cbranch_scc0 .Lstore
  s_endpgm
.Lstore:
  ds_store_b32 v32, v0
spaced: v_wmma_i32_16x16x64_iu8 v[0:7], v[16:23], v[24:31], 0
  s_cbranch_scc0 .Lwrite
  s_endpgm
.Lwrite:
  v_mov_b32 v16, 0
  s_endpgm
end matrices
kernel sparse_products, vgprs=64
  s_nop 1
sparse: v_swmmac_f32_16x16x64_f16 v[0:7], v[16:23], v[24:39], v40
  v_mov_b32 v16, 0
  s_endpgm
end sparse_products
function callee
returning: v_wmma_f32_16x16x64_fp8_fp8 v[0:7], v[16:23], v[24:31], 0
  s_set_pc_i64 s[30:31]
end callee
kernel patches, vgprs=272
load: ds_load_addtid_b32 v1
store: ds_store_addtid_b32 v0
banks: ds_load_2addr_b64 v[254:257], v0 offset1:1
base: v_mov_b64 v[0:1], src_flat_scratch_base_lo
  v_exp_f32 v2, v3
slot: ds_load_addtid_b32 v3
  s_endpgm
end patches
kernel full, vgprs=16, sgprs=106
  global_load_b128 v[0:3], v0, s[0:1]
  global_load_b128 v[4:7], v0, s[0:1]
  global_load_b128 v[8:11], v0, s[0:1]
  global_load_b128 v[12:15], v0, s[0:1]
  s_wait_loadcnt 3
borrowed: ds_store_addtid_b32 v0
  s_load_b64 vcc, s[0:1], 0
  s_load_b64 s[104:105], s[0:1], 0
  s_load_b256 s[96:103], s[0:1], 0
  .irp first, 80, 64, 48, 32, 16, 0
  s_load_b512 s[\first:\first+15], s[0:1], 0
  .endr
borrowed_pair: v_mov_b64 v[0:1], src_flat_scratch_base_lo
  s_endpgm
end full
"#;

static INPUT: LazyLock<Vec<u8>> = LazyLock::new(|| assemble(SOURCE, &[]));

/// Removes the first such wait or no-op from a label on.
fn remove(output: &mut Output, label: &str, word: u32) {
    let at = output.find(output.at(label), &word.to_le_bytes());
    output.put(at, S_NOP);
}

#[test]
fn counted_waits() {
    assert_caught_in(
        &INPUT,
        &main_request(),
        &[
            (
                |o| o.add(o.at("raised_in_line"), 1),
                "2 LDS operations of the input",
            ),
            // It would do for the path with two splits.
            (
                |o| o.add(o.at("raised"), 1),
                "leaves 3 LDS operations of the input in flight",
            ),
            (|o| o.put(o.at("raised"), WAIT_FOR_LOADS), "wait"),
            (
                |o| remove(o, "tensor", WAIT_FOR_TENSORS),
                "ten other tensor operations",
            ),
        ],
    );
}

#[test]
fn neighbours_and_clauses() {
    assert_caught_in(
        &INPUT,
        &main_request(),
        &[
            (
                |o| o.put(o.at("clause"), S_CLAUSE_1),
                "members of this clause changed",
            ),
            (|o| remove(o, "mode", V_NOP), "without two v_nop"),
            (|o| remove(o, "permute", V_NOP), "no v_nop follows"),
        ],
    );
}

#[test]
fn a_first_access_inside_a_clause() {
    const LOADS: &str =
        "s_clause 1\nglobal_load_b32 v1, v0, s[0:1]\nglobal_load_b32 v2, v0, s[0:1]";
    let function = format!("function f\nclause: {LOADS}\ns_set_pc_i64 s[30:31]\nend f");
    let sources = [
        format!("kernel k\ns_cbranch_scc0 clause\nglobal_wb\nclause: {LOADS}\ns_endpgm\nend k"),
        format!("kernel k\ns_call_i64 s[30:31], f\ns_endpgm\nend k\n{function}"),
        // Only a kernel of another object can come here without a prologue.
        format!("kernel k\nglobal_wb\nv_nop\ns_endpgm\nend k\n{function}\n.data\n.quad f"),
    ];
    let mut request = main_request();
    request.entry_trampolines = false;
    for source in sources {
        let fault: Fault = (
            |o| o.put(o.at("clause"), S_CLAUSE_1),
            "first vector-memory instruction can lie in this clause",
        );
        assert_caught_in(&assemble(&source, &[]), &request, &[fault]);
    }
}

#[test]
fn matrix_instructions() {
    assert_caught_in(
        &INPUT,
        &main_request(),
        &[
            (
                |o| remove(o, "late", WAIT_FOR_RESULTS),
                "nothing has waited",
            ),
            (|o| remove(o, "spaced", V_NOP), "too soon"),
            (|o| remove(o, "sparse", V_NOP), "too soon"),
            (
                |o| remove(o, "returning", WAIT_FOR_RESULTS),
                "when control leaves",
            ),
            (|o| remove(o, "returning", V_NOP), "when control leaves"),
        ],
    );
}

#[test]
fn waits_inside_patches() {
    assert_caught_in(
        &INPUT,
        &main_request(),
        &[
            (
                |o| remove(o, "load", WAIT_FOR_LDS),
                "does not wait for an LDS load",
            ),
            (
                |o| remove(o, "load", WAIT_FOR_SOURCES),
                "does not wait for a memory instruction's read",
            ),
            (
                |o| remove(o, "load", WAIT_FOR_RESULTS),
                "does not wait for a vector instruction",
            ),
            (
                |o| remove(o, "store", WAIT_FOR_SOURCES),
                "leaves a memory instruction's read in flight",
            ),
            (
                |o| remove(o, "banks", WAIT_FOR_REPLAYS),
                "switches banks while",
            ),
            (
                |o| remove(o, "base", WAIT_FOR_ALUS),
                "without a wait for the ALUs",
            ),
            (
                |o| remove(o, "slot", V_NOP),
                "does not wait for a transcendental",
            ),
            (
                |o| remove(o, "borrowed", WAIT_FOR_LOADS),
                "does not wait for a vector load",
            ),
            (
                |o| remove(o, "borrowed", WAIT_FOR_REPLAYS),
                "does not wait for a replay",
            ),
            (
                |o| remove(o, "borrowed_pair", WAIT_FOR_SCALAR_LOADS),
                "does not wait for a scalar load",
            ),
        ],
    );
}
