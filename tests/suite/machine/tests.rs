//! The interpreter by itself: values worked out by hand, and one planted fault for each check.

use super::{Event, Image, Kernel, Launch, Run, Silicon, float, run, source};
use crate::support::assemble;

/// Builds one kernel of 272 VGPRs for each body, whose lines are separated by `;`.
fn runs(bodies: &[&str], launch: &Launch) -> Vec<Result<Run, String>> {
    let kernels = (0..bodies.len()).map(|index| Kernel::new(format!("k{index}"), 272, 106));
    let kernels: Vec<_> = kernels.collect();
    let mut code = String::new();
    for (kernel, body) in kernels.iter().zip(bodies) {
        code += &format!("{}{}\ns_endpgm\n", kernel.label(), body.replace(';', "\n"));
    }
    let image = Image::load(&assemble(&source(&code, &kernels)));
    kernels
        .iter()
        .map(|kernel| run(&image, &kernel.name, launch))
        .collect()
}

fn on(silicon: Silicon) -> Launch {
    let buffer = (0..=255).collect();
    Launch {
        silicon,
        buffer,
        ..Launch::default()
    }
}

/// Each row: code, and what it leaves in lane 3 of v1.
const VALUES: &[(&str, u32)] = &[
    (
        "v_mov_b32 v2, 0x8001; v_cvt_f32_f16_e64 v1, v2",
        0xB380_0000,
    ),
    (
        "v_mov_b32 v2, 0x8001; s_denorm_mode 8; v_cvt_f32_f16_e64 v1, v2",
        0x8000_0000,
    ),
    (
        "s_denorm_mode 4; v_cvt_pk_f16_f32 v1, 0x33800000, 1.0",
        0x3C00_0000,
    ),
    (
        "v_mov_b32 v2, 0x80332211; v_perm_b32 v1, 0, v2, 0x0D0C0901",
        0xFF00_FF22,
    ),
    (
        "v_add_nc_u32 v2, 64, v0; v_mov_b32 v1, v0; v_permlane16_swap_b32 v2, v1",
        64 + 19,
    ),
    ("v_permlanex16_b32 v1, v0, 0x5000, 0", 21),
    (
        "v_mov_b32 v1, 7; s_mov_b32 exec_lo, 8; v_permlanex16_b32 v1, v0, 0x5000, 0",
        7,
    ),
    (
        "s_mov_b32 exec_lo, 12; v_readfirstlane_b32 s2, v0; v_mov_b32 v1, s2",
        2,
    ),
    ("v_mov_b32 v1, 77; v_mov_b32_dpp v1, v0 row_shr:4", 77),
    (
        "v_mov_b32 v1, 77; v_mov_b32_e64_dpp v1, v0 row_shr:4 bound_ctrl:1",
        0,
    ),
    (
        "v_mov_b32 v1, 77; v_mov_b32_dpp v1, v0 row_xmask:9 bank_mask:0xe",
        77,
    ),
    ("v_mov_b32_dpp v1, v0 row_ror:5", 14),
    (
        "s_mov_b32 exec_lo, 8; v_mov_b32_dpp v1, v0 quad_perm:[0,0,0,2] fi:1",
        2,
    ),
    (
        "s_mov_b32 exec_lo, 8; v_mov_b32_dpp v1, v0 dpp8:[0,0,0,6,0,0,0,0]",
        0,
    ),
    (
        "v_lshlrev_b32 v2, 3, v0; v_cvt_f32_fp8_e64_dpp v1, v2 dpp8:[0,0,0,7,0,0,0,0]",
        0x3F80_0000,
    ),
    (
        "ds_swizzle_b32 v1, v0 offset:swizzle(SWAP,16); s_wait_dscnt 0",
        19,
    ),
    // The exact sum lies just below a tie, and would reach it if it were rounded to an f64 first.
    (
        "v_mov_b32 v2, 0x3F800001; v_mov_b32 v3, 0x337FFFFE; v_fma_f32 v1, v2, v3, v2",
        0x3F80_0001,
    ),
    ("v_mul_f32 v1, 0x00800000, 0.5", 0),
    (
        "s_denorm_mode 15; v_mul_f32 v1, 0x00800000, 0.5",
        0x0040_0000,
    ),
    ("v_add_f32_e64 v1, -|0.5|, 2.0 div:2", 0x3F40_0000),
    ("v_sub_nc_u32_e64 v1, 2, v0 clamp", 0),
    ("v_cvt_i32_f32 v1, 0xCF800000", 0x8000_0000),
    (
        "v_mov_b32 v1, 0x10002; v_add_nc_u16 v1, v1, v0 op_sel:[1,0,1]",
        0x4_0002,
    ),
    (
        "v_mov_b32 v2, 0x40003C00; v_pk_add_f16 v1, v2, v2 op_sel:[1,0] neg_hi:[0,1]",
        0x4200,
    ),
    ("v_bfe_i32 v1, 0xABCD, 4, 8", 0xFFFF_FFBC),
    ("v_cls_i32 v1, 0xFFFF0000", 16),
    (
        "v_cmp_class_f32_e64 s2, 0x80000001, 16; v_cndmask_b32 v1, 5, 6, s2",
        6,
    ),
    (
        "v_mov_b32 v2, 0; v_mov_b32 v3, 9; ds_store_b32 v2, v3; ds_add_rtn_u32 v1, v2, v0; s_wait_dscnt 0",
        12,
    ),
    (
        "v_mov_b32 v2, 0x80; ds_store_b8 v0, v2; ds_load_i8_d16_hi v2, v0; s_wait_dscnt 0; v_mov_b32 v1, v2",
        0xFF80_0080,
    ),
    (
        "global_store_b8 v0, v0, s[0:1] offset:64; global_load_u8 v1, v0, s[0:1] offset:65; s_wait_loadcnt 0",
        4,
    ),
    ("s_round_mode 1; v_add_f32 v1, 0x0C000000, 1.0", 0x3F80_0001),
    ("s_round_mode 3; v_sub_f32 v1, 0x0C000000, 1.0", 0xBF7F_FFFF),
    ("s_round_mode 2; v_sub_f32 v1, 1.0, 1.0", 0x8000_0000),
    (
        "s_round_mode 12; v_mov_b32 v1, 0; v_cvt_f16_f32 v1, 0x48000000",
        0x7BFF,
    ),
    ("v_mbcnt_lo_u32_b32 v1, -1, 16", 19),
    ("v_bfe_u32 v1, 0xABCD, 4, 8", 0xBC),
    (
        "s_mov_b32 s2, 0x12345678; v_bfi_b32 v1, 0xFF00, -1, s2",
        0x1234_FF78,
    ),
    ("v_mov_b32 v1, 7; s_mov_b32 exec_lo, 7; v_mov_b32 v1, 9", 7),
    (
        "v_mov_b32 v1, 5; s_set_vgpr_msb 0x40; v_mov_b32 v1, 6; s_set_vgpr_msb 0x4001
        v_add_nc_u32 v1, v1, v1; s_set_vgpr_msb 0x100",
        11,
    ),
    (
        "v_mov_b32 v1, 5; s_setreg_imm32_b32 hwreg(1, 25, 1), 0x1001; v_mov_b32 v1, 6",
        5,
    ),
    (
        "v_mov_b32 v2, 1; v_dual_mov_b32 v2, v0 :: v_dual_add_nc_u32 v1, 8, v2",
        9,
    ),
    ("v_cvt_pk_f16_f32 v1, 1.0, 0x47800000", 0x7C00_3C00),
    (
        "s_setreg_imm32_b32 hwreg(1, 23, 1), 1; v_cvt_pk_f16_f32 v1, 0x47800000, 0.5",
        0x3800_7BFF,
    ),
    (
        "v_mov_b32 v1, -1; v_cvt_pk_fp8_f32 v1, -1.0, 2.0",
        0xFFFF_40B8,
    ),
    (
        "v_mov_b32 v1, 0; v_cvt_pk_fp8_f32 v1, -1.0, 2.0 op_sel:[0,0,1] clamp",
        0x8078_0000,
    ),
    ("v_cvt_f32_fp8 v1, 0xFE00 byte_sel:1 clamp", 0x47E0_0000),
    (
        "global_load_b32 v1, v0, s[0:1] offset:1 scale_offset; s_wait_loadcnt 0",
        0x100F_0E0D,
    ),
    (
        "v_lshlrev_b32 v2, 2, v0; v_mov_b32 v3, 0; ds_store_2addr_stride64_b32 v2, v3, v0 offset1:2
        s_mov_b32 m0, 504; ds_load_addtid_b32 v1 offset:4; s_wait_dscnt 0",
        2,
    ),
    (
        "s_get_pc_i64 s[2:3]; s_add_nc_u64 s[2:3], s[2:3], pointer@rel64+4
        s_load_b64 s[2:3], s[2:3], 0; s_wait_kmcnt 0; s_load_b32 s2, s[2:3], 0; s_wait_kmcnt 0
        v_mov_b32 v1, s2; .data; pointer: .quad value; value: .long 77; .text",
        77,
    ),
];

#[test]
fn computes_known_values() {
    let show = "v_readlane_b32 s2, v1, 3; s_mov_b32 m0, s2; s_ttracedata";
    let bodies: Vec<_> = VALUES
        .iter()
        .map(|(code, _)| format!("{code}; {show}"))
        .collect();
    let bodies: Vec<_> = bodies.iter().map(String::as_str).collect();
    for ((code, value), run) in VALUES.iter().zip(runs(&bodies, &on(Silicon::B0))) {
        assert_eq!(
            run.map(|run| run.events),
            Ok(vec![Event::Marker(*value)]),
            "{code}"
        );
    }
}

#[test]
fn float_formats_have_their_published_extremes() {
    for (format, code, largest) in [
        (float::F16, 0x7BFF, 65504.),
        (float::FP8, 0x7E, 448.),
        (float::BF8, 0x7B, 57344.),
        (float::FP6, 0x1F, 7.5),
        (float::BF6, 0x1F, 28.),
        (float::FP4, 0x7, 6.),
        (float::UE5M3, 0xFE, 114_688.),
    ] {
        assert_eq!(format.value(code), largest);
        assert_eq!(format.nearest(f64::INFINITY, true), code);
    }
}

/// A has the single element A[9][k] = 2, and B the single element B[k][5] = 3, for k = 100.
/// Their product must appear in D[9][5], which is lane 21 of D's second register.
#[test]
fn matrix_elements_lie_where_documented() {
    let zeros: String = (8..44)
        .map(|register| format!("v_mov_b32 v{register}, 0;"))
        .collect();
    let set = |register, lane, value: u32| {
        format!("s_mov_b32 s2, {value}; v_writelane_b32 v{register}, s2, {lane};")
    };
    // 8 bits: lanes n + 0, slot 52. 4 bits: lanes n + 16, slot 36. 6 bits: the same slot, bit 216.
    let (a8, b8) = (set(8 + 13, 9, 0x40), set(24 + 13, 5, 0x44));
    let (a6, b4) = (set(8 + 6, 25, 0x10 << 24), set(24 + 4, 21, 5 << 16));
    // k = 100 is in block 3 of 32 elements, and in block 6 of 16.
    let (scale32, scale16) = (set(40, 25, 129 << 24), set(43, 5, 126 << 16));
    let mixed = "matrix_a_fmt:MATRIX_FMT_FP6 matrix_b_fmt:MATRIX_FMT_FP4";
    let rows = [
        (
            format!("{a8}{b8} v_wmma_f32_16x16x128_fp8_fp8 v[0:7], v[8:23], v[24:39], 1.0"),
            7_f32,
        ),
        (
            format!("{a6}{b4} v_wmma_f32_16x16x128_f8f6f4 v[0:7], v[8:19], v[24:31], 0 {mixed}"),
            6.,
        ),
        (
            format!(
                "{a8}{b8}{scale32} v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], \
            1.0, v40, 0 matrix_a_scale:MATRIX_SCALE_ROW1 neg_lo:[0,0,1]"
            ),
            23.,
        ),
        (
            format!(
                "{a8}{b8}{scale16} v_wmma_scale16_f32_16x16x128_f8f6f4 v[0:7], v[8:23], \
            v[24:39], 0, 0, v[42:43]"
            ),
            3.,
        ),
    ];
    let show = "v_readlane_b32 s2, v1, 21; s_mov_b32 m0, s2; s_ttracedata";
    for (code, value) in rows {
        let run = runs(&[&format!("{zeros}{code}; {show}")], &on(Silicon::B0)).remove(0);
        assert_eq!(
            run.unwrap().events,
            [Event::Marker(value.to_bits())],
            "{code}"
        );
    }
}

/// Every element is 1, and each byte of each lane holds a scale of its own.
#[test]
fn scaled_conversions_select_the_documented_scale() {
    let fp4 = ("pk8_f32_fp4 v[8:15], v4", 0x2222_2222);
    let fp8 = ("pk8_f32_fp8 v[8:15], v[4:5]", 0x3838_3838);
    let fp6 = ("pk16_f32_fp6 v[8:23], v[4:6]", 0x0820_8208);
    // The form, `scale_sel`, the lane of the scale, and its byte for lanes 3 and 19.
    for ((form, ones), select, lane, bytes) in [
        (fp4, 0, 3, [0, 1]),
        (fp4, 3, 19, [2, 3]),
        (fp4, 5, 19, [0, 2]),
        (fp6, 6, 3, [1, 3]),
        (fp8, 2, 3, [2, 2]),
        (fp8, 5, 19, [1, 1]),
        (fp8, 8, 3, [0, 1]),
        (fp8, 10, 19, [2, 3]),
    ] {
        let code = format!(
            "v_mov_b32 v4, {ones}; v_mul_lo_u32 v2, v0, 0x04040404; v_add_nc_u32 v2, 0x04030201, v2
            v_cvt_scale_{form}, v2 scale_sel:{select}
            v_readlane_b32 s2, v9, 3; s_mov_b32 m0, s2; s_ttracedata
            v_readlane_b32 s2, v9, 19; s_mov_b32 m0, s2; s_ttracedata"
        );
        let run = runs(&[&code], &on(Silicon::B0)).remove(0).unwrap();
        let expected = bytes.map(|byte| Event::Marker((4 * lane + byte + 1) << 23));
        assert_eq!(run.events, expected, "{form} {select}");
    }
}

/// A[9][k] = 2 is the second of its pair, and its index makes it meet B[k][5] = 3 for k = 3.
#[test]
fn a_sparse_matrix_is_expanded_by_its_index() {
    let zeros: String = (0..33)
        .map(|register| format!("v_mov_b32 v{register}, 0;"))
        .collect();
    for (index, value) in [(0b1100, 6_f32), (0b1000, 0.)] {
        let code = format!(
            "{zeros} v_writelane_b32 v8, 0x40000000, 9; v_writelane_b32 v17, 0x42000000, 5
            v_writelane_b32 v32, {index}, 9; v_swmmac_f32_16x16x64_f16 v[0:7], v[8:15], v[16:31], v32
            v_readlane_b32 s2, v1, 21; s_mov_b32 m0, s2; s_ttracedata"
        );
        let run = runs(&[&code], &on(Silicon::B0)).remove(0).unwrap();
        assert_eq!(run.events, [Event::Marker(value.to_bits())]);
    }
}

const REPLAY: &str = "s_setreg_imm32_b32 hwreg(1, 25, 1), 1";
const EXPERT: &str = "s_setreg_imm32_b32 hwreg(26, 0, 2), 2";
const LOAD: &str = "global_load_b32 v1, v0, s[0:1]";
const IU8: &str = "v_wmma_i32_16x16x64_iu8 v[0:7], v[8:15], v[16:23], v[24:31]";
const FP8: &str = "v_wmma_f32_16x16x64_fp8_fp8 v[0:7], v[8:15], v[16:23], 0";

/// Each row: code in which `?` stands for a cure, that cure, and the fault on A0 without it.
#[test]
fn reports_each_hazard_and_accepts_its_cure() {
    let nops = |count| "v_nop;".repeat(count);
    let replay = format!("v_nop; v_nop; {REPLAY}");
    let rows = [
        (
            format!("{LOAD}; ?; v_mov_b32 v1, 0"),
            "s_wait_loadcnt 0",
            "written while a load",
        ),
        (
            "ds_load_b32 v1, v0; ds_load_b32 v2, v0; ?; v_mov_b32 v3, v1".into(),
            "s_wait_dscnt 1",
            "read while",
        ),
        (
            "s_load_b32 s2, s[0:1], 0; s_wait_kmcnt 1; ?; s_mov_b32 s2, 0".into(),
            "s_wait_kmcnt 0",
            "in flight",
        ),
        (
            format!("{replay}; {LOAD}; ?; s_mov_b32 s0, 0"),
            "s_wait_xcnt 0",
            "replay",
        ),
        (
            format!("{replay}; {LOAD}; ?; s_set_vgpr_msb 1"),
            "s_wait_xcnt 0",
            "XCNT",
        ),
(format!("{replay}; {LOAD}; ?; s_mov_b32 exec_lo, 1"), "s_wait_loadcnt 0", "replay"),
("v_mov_b64 v[2:3], s[0:1]; flat_load_b32 v1, v[2:3]; s_wait_loadcnt 0; ?; v_mov_b32 v4, v1".into(), "s_wait_dscnt 0", "read while"),
(format!("{EXPERT}; v_mov_b32 v1, 0; v_mov_b32 v3, 0; s_wait_alu 0x2F9F; ?; ds_load_b32 v2, v1"), "s_wait_alu 0x1F9F", "VA_VDST"),
        (format!("{replay}; ?; s_set_vgpr_msb 1"), "s_nop 0", "lost"),
        (
            "s_barrier_signal_isfirst -1; s_barrier_wait -3; ?; s_cmp_eq_u32 0, 0".into(),
            "s_barrier_wait -1",
            "on its way",
        ),
        (
            "s_barrier_leave; s_wait_kmcnt 1; ?; s_cselect_b32 s2, 1, 0".into(),
            "s_wait_kmcnt 0",
            "on its way",
        ),
        (
            "?; s_set_vgpr_msb 0x100".into(),
            "s_set_vgpr_msb 1",
            "previous mode",
        ),
        (
            format!("v_nop; s_nop 0; v_nop; ?; {REPLAY}"),
            "v_nop",
            "two v_nop",
        ),
        (
            format!("{EXPERT}; v_mov_b32 v1, 0; ?; ds_load_b32 v2, v1"),
            "s_wait_alu 0x0F9F",
            "VA_VDST",
        ),
        (
            format!("{EXPERT}; ds_store_b32 v0, v1; ?; v_mov_b32 v1, 0"),
            "s_wait_alu 0xFF83",
            "VM_VSRC",
        ),
        (
            "s_mov_b32 s102, 0; ?; s_mov_b64 s[2:3], src_flat_scratch_base_lo".into(),
            "s_wait_alu 0xF19E",
            "s102",
        ),
        (
            format!("{IU8}; {} s_nop 7; ?; v_mov_b32 v40, v7", nops(7)),
            "v_mov_b32 v41, 0",
            "7 of 8",
        ),
        (
            format!("{IU8}; {} ?; v_mov_b32 v31, 0", nops(7)),
            "v_nop",
            "7 of 8",
        ),
        (
            format!(
                "{IU8}; {IU8}; {} ?; {}",
                nops(8),
                IU8.replace("8:15", "0:7")
            ),
            "v_nop",
            "8 of 9",
        ),
        (
            format!("{FP8}; {} ?; v_mov_b32 v40, v7", nops(9)),
            "s_wait_alu 0x0F9F",
            "a result is used",
        ),
        (
            format!("{FP8}; ?; {}", FP8.replace(", 0", ", v[0:7]")),
            "s_wait_alu 0x0F9F",
            "a result is used",
        ),
        (
            format!("{FP8}; ds_store_b32 v8, v9; ?; ds_load_b32 v23, v8"),
            "s_wait_alu 0x0F9F",
            "a source is written",
        ),
        (
            format!("{FP8}; ?; s_sendmsg 3"),
            "s_wait_alu 0x0F9F",
            "freed",
        ),
        (
            format!("?; s_clause 1; {LOAD}; {LOAD}"),
            LOAD,
            "first vector memory",
        ),
        (
            format!("{LOAD}; s_clause 1; {LOAD}; ?; s_branch 0"),
            LOAD,
            "breaks a clause",
        ),
        (
            "?; v_cvt_scale_pk8_f16_fp4 v[4:7], v0, v1 scale_sel:4".into(),
            "s_endpgm",
            "blocks of 16",
        ),
        (
            "s_set_vgpr_msb 0x40; ?; v_mov_b32 v16, 0".into(),
            "s_set_vgpr_msb 0x4000",
            "allocation",
        ),
        (
            "?; s_prefetch_inst_pc_rel 0x100000, null, 0".into(),
            "s_endpgm",
            "prefetch",
        ),
    ];
    let bodies = rows
        .iter()
        .flat_map(|(code, cure, _)| ["", cure].map(|c| code.replace('?', c)));
    let bodies: Vec<_> = bodies.collect();
    let results = runs(
        &bodies.iter().map(String::as_str).collect::<Vec<_>>(),
        &on(Silicon::A0),
    );
    for ((code, _, fault), pair) in rows.iter().zip(results.chunks(2)) {
        let faults: Vec<_> = pair.iter().map(|run| run.as_ref().err()).collect();
        assert!(
            faults[0].is_some_and(|text| text.contains(fault)),
            "{code}: {faults:?}"
        );
        assert_eq!(faults[1], None, "{code}");
    }
}

#[test]
fn checks_the_entry_prologue() {
    let prefetch = "global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE";
    let rows = [
        (format!("{prefetch}; v_nop; {LOAD}"), true),
        (format!("s_mov_b64 s[0:1], 0; v_nop; {prefetch}"), true),
        (format!("v_nop; {LOAD}"), false),
        (format!("{prefetch}; v_mov_b32 v1, 0"), false),
        (format!("s_clause 1; {prefetch}; {LOAD}; v_nop"), false),
        (format!("s_mov_b32 s1, 1; {prefetch}; v_nop"), false),
    ];
    let bodies: Vec<_> = rows.iter().map(|(code, _)| code.as_str()).collect();
    let launch = Launch {
        needs_prologue: true,
        ..on(Silicon::B0)
    };
    for ((code, is_sound), run) in rows.iter().zip(runs(&bodies, &launch)) {
        assert_eq!(run.is_ok(), *is_sound, "{code}");
    }
}

#[test]
#[should_panic(expected = "does not know v_prng_b32")]
fn an_unknown_instruction_fails_loudly() {
    runs(&["v_prng_b32 v1, v0"], &on(Silicon::B0));
}
