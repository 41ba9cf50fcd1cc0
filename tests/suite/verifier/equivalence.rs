//! Patches that compute something else than their instruction.
//!
//! A fault is a change of the patch as `llvm-objdump` shows it, which `llvm-mc` assembles again.

use hotswap_rewrite::testing::{SpanKind, rewrite_tampered};
use hotswap_rewrite::{Error, Request};

use super::{Output, S_NOP, assemble, assert_no_result_of, result_of};
use crate::support::{dump, file, llvm, main_request, run};

const VALUE: &str = "computes another value";
const EFFECT: &str = "has another effect";
const MISSING: &str = "leaves out a destination";
const ALIAS: &str = "takes its operand";
const LIVE: &str = "it overwrites a register that `";
const EXEC: &str = "under another EXEC mask";

/// Texts to replace throughout the listing, and words that the verifier must then say.
type Fault<'a> = (&'a [(&'a str, &'a str)], &'a str);

fn encode(lines: &str) -> Vec<u8> {
    let printed = run(llvm("llvm-mc")
        .args([
            "-triple=amdgcn-amd-amdhsa",
            "-mcpu=gfx1250",
            "-show-encoding",
        ])
        .arg(file(lines.as_bytes()).path()));
    let lists = printed
        .lines()
        .filter_map(|line| line.split_once("encoding: ["));
    let bytes = lists.flat_map(|(_, list)| list.trim_end_matches(']').split(','));
    (bytes.map(|byte| u8::from_str_radix(&byte[2..], 16).unwrap())).collect()
}

/// The instructions from the label `site` up to the next label, each followed by `; `.
fn patch_of(output: &[u8]) -> String {
    let listing = dump("llvm-objdump", &["--disassemble-symbols=site"], output);
    let lines = listing.lines().filter_map(|line| line.split_once("//"));
    let without_comments = |line: &str| -> String {
        let parts = line.trim().split("/*");
        let parts = parts.map(|part| part.split_once("*/").map_or(part, |(_, rest)| rest));
        parts.map(str::trim_end).collect()
    };
    (lines.map(|(line, _)| without_comments(line) + "; ")).collect()
}

/// `source` is a kernel with the labels `site` and `next` around one instruction.
fn assert_caught_for(request: &Request, source: &str, faults: &[Fault]) {
    let input = assemble(&format!("{source}\ns_endpgm"), &[]);
    let output = rewrite_tampered(&input, request, &|_, _| {});
    let patch = patch_of(&output.unwrap().unwrap());
    for (changes, words) in faults {
        let faulty = changes.iter().fold(patch.clone(), |text, (from, to)| {
            assert!(text.contains(from), "{from} is not in {text}");
            text.replace(from, to)
        });
        let code = encode(&faulty.replace("; ", "\n"));
        let result = rewrite_tampered(&input, request, &|bytes, map| {
            let output = Output { bytes, map };
            let place = output.at("site")..output.at("next");
            let (used, rest) = output.bytes[place].split_at_mut(code.len());
            used.copy_from_slice(&code);
            rest.as_chunks_mut().0.fill(S_NOP.to_le_bytes());
        });
        match result.map(drop) {
            Err(Error::Verification(why)) if why.contains(words) => {}
            other => panic!("{changes:?} in {patch} gives {other:?}, not {words}"),
        }
    }
}

fn kernel(vgprs: u32, instruction: &str) -> String {
    format!("kernel k, sgprs=12, vgprs={vgprs}\ns_nop 1\nsite: {instruction}\nnext: ")
}

fn assert_caught(instruction: &str, faults: &[Fault]) {
    assert_caught_for(&main_request(), &kernel(64, instruction), faults);
}

#[test]
fn two_address_loads() {
    assert_caught(
        "ds_load_2addr_b32 v[2:3], v2 offset0:1 offset1:3",
        &[
            (&[("offset:12", "offset:8")], VALUE),
            (&[("v3, v2", "v3, v1")], VALUE),
            (&[("v3, v2", "v4, v2")], MISSING),
            (&[("ds_load_b32 v3", "ds_load_u16 v3")], VALUE),
            // The half that overwrites the address comes first.
            (
                &[
                    ("v3, v2 offset:12", "first"),
                    ("v2, v2 offset:4", "v3, v2 offset:12"),
                    ("first", "v2, v2 offset:4"),
                ],
                VALUE,
            ),
        ],
    );
    assert_caught(
        "ds_load_2addr_stride64_b64 v[4:7], v0 offset0:1 offset1:200",
        &[
            (&[("0x10000", "0x20000")], VALUE),
            (&[("v6, v0, ", "v0, v0, "), ("], v6", "], v0")], ALIAS),
        ],
    );
}

#[test]
fn two_address_stores_and_exchanges() {
    assert_caught(
        "ds_store_2addr_b32 v0, v1, v2 offset0:1 offset1:3",
        &[
            (&[("v0, v2", "v0, v1")], EFFECT),
            (&[("offset:4", "offset:5")], EFFECT),
            (&[("ds_store_b32 v0, v1 offset:4", "s_nop 0")], EFFECT),
            (
                &[
                    ("v1 offset:4", "first"),
                    ("v2 offset:12", "v1 offset:4"),
                    ("first", "v2 offset:12"),
                ],
                EFFECT,
            ),
        ],
    );
    assert_caught(
        "ds_storexchg_2addr_rtn_b32 v[0:1], v0, v1, v2 offset1:3",
        &[(&[("v0, v2", "v0, v3")], VALUE)],
    );
    // Each half overwrites a source of the other, so v2 is scratch.
    assert_caught(
        "ds_storexchg_2addr_rtn_b32 v[0:1], v0, v1, v1 offset1:3",
        &[(&[("v2", "v1")], VALUE), (&[("v2", "v0")], VALUE)],
    );
}

#[test]
fn banks() {
    let load = "ds_load_2addr_b64 v[254:257], v0 offset1:1";
    let faults: [Fault; _] = [
        (&[("msb 64", "msb 0x80"), ("0x4000", "0x8000")], MISSING),
        (&[("msb 64", "msb 0x41"), ("0x4000", "0x4100")], VALUE),
    ];
    assert_caught_for(&main_request(), &kernel(272, load), &faults);
}

/// Checks the result for one source against another, in which one text differs.
fn assert_wrong_for(source: &str, (from, to): (&str, &str), words: &str) {
    let [input, other] = [source, &source.replace(from, to)]
        .map(|source| assemble(&format!("{source}\ns_endpgm"), &[]));
    let (mut bytes, mut map) = result_of(&input);
    // What is copied must be the other source's.
    let (mut other_bytes, mut no_map) = (other.clone(), Default::default());
    let [old, new] = [(&mut other_bytes, &mut no_map), (&mut bytes, &mut map)]
        .map(|(bytes, map)| Output { bytes, map }.at("site") - 4);
    bytes[new..new + 4].copy_from_slice(&other[old..old + 4]);
    assert_no_result_of(&other, &bytes, &map, words);
}

#[test]
fn modes_that_differ_on_one_path() {
    let behind =
        |mode, site| kernel(272, site).replace("s_nop 1", &format!("s_cbranch_scc0 site\n{mode}"));
    // The second store's data is in the bank of the third source.
    let store = behind(
        "s_set_vgpr_msb 0x14",
        "ds_store_2addr_b32 v0, v1, v2 offset1:1",
    );
    assert_wrong_for(&store, ("0x14", "0x10"), EFFECT);
    let product = "v_wmma_f16_16x16x128_fp8_bf8 v[0:3], v[16:31], v[32:47], v[4:7]";
    let product = behind("s_denorm_mode 15", product).replace(
        "vgprs=272",
        "vgprs=64, directive=\".amdhsa_float_denorm_mode_32 3\"",
    );
    assert_wrong_for(&product, ("mode 15", "mode 3"), VALUE);
}

#[test]
fn instructions_that_no_patch_can_stand_for() {
    let load = kernel(8, "tensor_load_to_lds s[0:3], s[4:11]");
    assert_wrong_for(
        &load,
        ("s[0:3]", "s[4:7]"),
        "part of another descriptor group",
    );
    let conversion = "v_cvt_pk_fp8_f32_e64_dpp v1, v2, v3 clamp row_shl:1 bound_ctrl:1";
    assert_wrong_for(
        &kernel(8, conversion),
        (" bound_ctrl:1", ""),
        "does not know this form",
    );
    let jump = kernel(8, "s_add_pc_i64 4") + "s_nop 0";
    assert_wrong_for(&jump, ("i64 4", "i64 s[0:1]"), "no jump by a constant");
}

#[test]
fn a_tuple_on_an_odd_register() {
    let source = kernel(8, "ds_load_2addr_b64 v[4:7], v0 offset1:1") + "s_endpgm";
    let odd: super::Fault = (|o| o.add(o.at("site") + 4, 1 << 24), "on an odd number");
    super::assert_caught_in(&assemble(&source, &[]), &main_request(), &[odd]);
}

#[test]
fn lane_addressed_accesses() {
    assert_caught(
        "ds_store_addtid_b32 v1 offset:8",
        &[
            (&[("0xfffff", "0xffff")], EFFECT),
            (&[("2, m0", "2, s0")], EFFECT),
            (&[("offset:8", "offset:12")], EFFECT),
            (&[("v2", "v1")], EFFECT),
        ],
    );
}

#[test]
fn instructions_with_a_stand_in() {
    assert_caught(
        "cluster_load_b32 v0, v1, s[2:3] offset:16",
        &[
            (&[("offset:16", "offset:32")], VALUE),
            (&[("offset:16", "offset:16 scope:SCOPE_DEV")], VALUE),
            (&[("s[2:3]", "s[4:5]")], VALUE),
        ],
    );
    assert_caught("s_barrier_signal_isfirst -3", &[(&[("-3", "-1")], EFFECT)]);
    assert_caught("s_monitor_sleep 0x8000", &[(&[("0x7f", "0x7e")], EFFECT)]);
    assert_caught(
        "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1",
        &[
            (&[("1), 1", "1), 0")], EFFECT),
            (&[("v_nop", "s_sleep 1")], EFFECT),
            (&[("v_nop", "s_mov_b32 ttmp4, 0")], "no scratch register"),
            (&[("v_nop", "s_mov_b32 exec_lo, 1")], EXEC),
        ],
    );
}

#[test]
fn tensor_masks() {
    let load = kernel(8, "tensor_load_to_lds s[0:3], s[4:11]") + "s_cselect_b32 s0, s4, 0";
    let faults: [Fault; _] = [
        (&[("s4, 0, s4", "s4, 1, s4")], EFFECT),
        (&[("s_pack_hh", "s_pack_hl")], EFFECT),
        (&[("s12", "s5")], EFFECT),
    ];
    assert_caught_for(&main_request(), &load, &faults);

    let b0 = "gfx1250-b0".parse().unwrap();
    let mut strict = Request::new(b0, b0).unwrap();
    strict.strict_mode = true;
    let faults: [Fault; _] = [
        (&[("s4, s4, s12", "s4, s12, s4")], EFFECT),
        (&[("6, 4)", "6, 3)")], EFFECT),
        (&[("s_cmp_lg_u32", "s_cmp_eq_u32")], LIVE),
        (&[("s13, 1, 0", "s13, 0, 1")], LIVE),
    ];
    assert_caught_for(&strict, &load, &faults);
}

#[test]
fn the_flat_scratch_base() {
    assert_caught(
        "v_fma_f64 v[0:1], -v[2:3], src_flat_scratch_base_lo, s[4:5]",
        &[
            (&[("src_flat_scratch_base_lo", "src_shared_base")], VALUE),
            (&[("-v[2:3]", "v[2:3]")], VALUE),
            (&[("s[6:7]", "s[4:5]")], VALUE),
        ],
    );
}

#[test]
fn jumps() {
    let input = assemble(&(kernel(8, "s_add_pc_i64 4") + "s_nop 0\ns_endpgm"), &[]);
    let conditional: super::Fault = (|o| o.add(o.at("site"), 1 << 16), "no jump by a constant");
    super::assert_caught_in(&input, &main_request(), &[conditional]);
}

#[test]
fn dual_instructions() {
    let dual = |second| format!("v_dual_add_f64 v[0:1], v[4:5], -v[8:9] :: {second}");
    assert_caught(
        &dual("v_dual_sub_f32 v3, v63, v2"),
        &[
            (&[("-v[8:9]", "v[8:9]")], VALUE),
            (&[("v_sub_f32", "v_subrev_f32")], VALUE),
            (&[("v63, v2", "v63, v2 clamp")], VALUE),
        ],
    );
    assert_caught(
        &dual("v_dual_bitop2_b32 v3, v63, v2 bitop3:0x94"),
        &[(&[("0x94", "0x14")], VALUE)],
    );
    let (first, second) = (
        "v_add_f64_e64 v[0:1], v[4:5], -v[8:9]",
        "v_mov_b32_e64 v4, v63",
    );
    assert_caught(
        &dual("v_dual_mov_b32 v4, v63"),
        &[(
            &[(first, "first"), (second, first), ("first", second)],
            VALUE,
        )],
    );
}

#[test]
fn matrix_products() {
    assert_caught(
        "v_wmma_f32_16x16x128_fp8_bf8 v[0:7], v[16:31], v[32:47], 1.0 neg_lo:[0,0,1]",
        &[
            (&[("matrix_b_fmt", "matrix_a_fmt")], VALUE),
            (&[(" neg_lo:[0,0,1]", "")], VALUE),
            (&[("1.0", "2.0")], VALUE),
            (&[("0, 0 ", "s0, 0 ")], VALUE),
            (&[("v[32:47]", "v[34:49]")], VALUE),
            (&[(" neg_lo", " matrix_a_reuse neg_lo")], "adds a hint"),
        ],
    );
    assert_caught(
        "v_wmma_f32_16x16x128_f8f6f4 v[0:7], v[16:31], v[32:47], v[8:15]",
        &[
            (
                &[("0, 0", "0, 0 matrix_b_scale_fmt:MATRIX_SCALE_FMT_E4M3")],
                VALUE,
            ),
            (&[("v_wmma_scale_", "v_wmma_scale16_")], VALUE),
            (&[("v[8:15]", "v[0:7]")], VALUE),
        ],
    );
    assert_caught(
        "v_wmma_scale_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], v[0:15], v40, v41",
        &[
            (&[(" matrix_a_scale:MATRIX_SCALE_ROW1", "")], VALUE),
            (&[("v[24:31]", "v[16:23]")], VALUE),
            (&[("v40, v41", "v41, v40")], VALUE),
        ],
    );
}

#[test]
fn a_matrix_operand_that_is_no_vgpr() {
    let product = "v_wmma_f32_16x16x128_fp8_fp8 v[0:7], v[16:31], v[32:47], 0";
    // The assembler has no such form. This is the bit that makes A a VGPR, behind the prefix.
    let fault: super::Fault = (|o| o.add(o.at("site") + 12, -0x100), "matrix operand");
    let input = assemble(&(kernel(64, product) + "s_endpgm"), &[]);
    super::assert_caught_in(&input, &main_request(), &[fault]);
}

#[test]
fn f16_products() {
    let product = "v_wmma_f16_16x16x128_fp8_bf8 v[0:3], v[16:31], v[32:47], v[4:7]";
    assert_caught(
        product,
        &[
            (&[("0xc7ffe000", "0xc7fff000")], VALUE),
            (&[("v55, -v0", "v55, v0")], VALUE),
            (&[("v3, v54, v55", "v3, v55, v54")], VALUE),
            (&[("23, 1)", "24, 1)")], VALUE),
        ],
    );
    assert_caught(
        &product.replace("v[4:7]", "0.15915494"),
        &[(&[("0x3e230000", "0x3e22f984")], VALUE)],
    );
    let faults: [Fault; _] = [
        (&[("s_denorm_mode 15", "s_denorm_mode 7")], VALUE),
        (&[("s_denorm_mode 15", "s_nop 0")], VALUE),
        (
            &[("s_denorm_mode 3", "s_denorm_mode 15")],
            "does not restore the denormal mode",
        ),
    ];
    let by_setreg = "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 4, 4), 3";
    for flush in ["s_denorm_mode 3", by_setreg] {
        let source = kernel(64, product).replace("s_nop 1", flush);
        assert_caught_for(&main_request(), &source, &faults);
    }
    let unknown = "s_cbranch_scc0 site\ns_denorm_mode 3";
    let faults: [Fault; _] = [
        (&[("0x7c00", "0x7c01")], VALUE),
        (&[("v_max_i32", "v_max_u32")], VALUE),
    ];
    let source = kernel(64, product).replace("s_nop 1", unknown);
    assert_caught_for(&main_request(), &source, &faults);
}

#[test]
fn ue5m3_conversions() {
    assert_caught(
        "v_cvt_f32_fp8_e64 v1, v2 byte_sel:1 clamp",
        &[
            (&[("v2, 8, 8", "v2, 16, 8")], VALUE),
            (&[("0x7fa3d000", "0x7fc00000")], VALUE),
            (&[("v4", "v2")], ALIAS),
        ],
    );
    assert_caught(
        "v_cvt_pk_fp8_f32 v1, v2, v3 op_sel:[0,0,1] clamp",
        &[
            (&[("0xffff0000", "0xffffff00")], VALUE),
            (&[("v3, 0, 31", "v2, 0, 31")], VALUE),
        ],
    );
    assert_caught(
        "v_cvt_pk_fp8_f32_e64_dpp v1, v2, v3 clamp row_shl:1 bound_ctrl:1",
        &[
            (&[("row_shl:1", "row_shr:1")], VALUE),
            (&[("row_mask:0xf", "row_mask:0x7")], VALUE),
        ],
    );
    assert_caught(
        "v_cvt_sr_fp8_f32 v1, v2, v3 byte_sel:2 clamp",
        &[(&[(", v3;", ", v2;")], VALUE)],
    );
}

#[test]
fn scaled_conversions() {
    assert_caught(
        "v_cvt_scale_pk8_bf16_fp8 v[0:3], v[4:5], v6 scale_sel:10",
        &[
            (&[("scale_sel:3", "scale_sel:2")], VALUE),
            (&[("scale_sel:7", "scale_sel:5")], VALUE),
            (&[("scale_sel:7", "scale_sel:6")], EXEC),
            (&[("scale_sel:7", "scale_sel:12")], "reserved"),
            (&[("s_pack_lh", "s_pack_ll")], EXEC),
            (&[("s_mov_b32 exec_lo, s0", "v_mov_b32 v7, 0")], EXEC),
            (&[("s_mov_b32 exec_lo, s0", "s_nop 0")], ALIAS),
        ],
    );
    let of_fp4 = |scale| format!("v_cvt_scale_pk8_bf16_fp4 v[0:3], v4, {scale} scale_sel:5");
    assert_caught(
        &of_fp4("v6"),
        &[
            (&[("0x3010200", "0x3020100")], VALUE),
            // The scales of inactive lanes count too.
            (&[("s_mov_b32 exec_lo, -1", "s_nop 0")], VALUE),
            (&[("v7", "v3")], "overlaps a source"),
        ],
    );
    assert_caught(&of_fp4("s6"), &[(&[("s6, s6", "s7, s7")], VALUE)]);
    assert_caught(
        &of_fp4("0x11223344"),
        &[(&[("0x11332244", "0x11223344")], VALUE)],
    );
}

#[test]
fn a_spilled_sgpr() {
    let reads: String = (0..108)
        .map(|n| format!(".long 0xBF068000 + {n}\n"))
        .collect();
    let source = kernel(8, "tensor_load_to_lds s[0:3], s[4:11]") + &reads;
    let faults: [Fault; _] = [
        (
            &[("v_readlane_b32 s12, v0, 0", "v_readlane_b32 s12, v0, 1")],
            EFFECT,
        ),
        (&[("v_readlane_b32 s12, v0, 0", "s_nop 0")], LIVE),
        (
            &[("v_writelane_b32 v0, s12", "v_writelane_b32 v0, s13")],
            LIVE,
        ),
    ];
    assert_caught_for(&main_request(), &source, &faults);
}

#[test]
fn a_branch_or_an_insertion_that_passes_for_a_patch() {
    let source = "kernel k
        s_cbranch_scc0 site
        site: ds_load_2addr_b32 v[2:3], v0 offset1:1
        s_endpgm";
    let faults: [super::Fault; _] = [
        (
            |o| o.span(|s| s.kind == SpanKind::Prologue).kind = SpanKind::Rules(1),
            "more than waits",
        ),
        (
            |o| {
                let mut branch = *o.span(|s| s.old_size == 8);
                (branch.old.0, branch.new.0) = (branch.old.0 - 4, branch.new.0 - 4);
                (branch.old_size, branch.new_size) = (4, 4);
                let spans = &mut o.map.sections[0].spans;
                spans.insert(spans.partition_point(|span| span.old <= branch.old), branch);
            },
            "a branch was replaced",
        ),
    ];
    super::assert_caught_in(&assemble(source, &[]), &main_request(), &faults);
}
