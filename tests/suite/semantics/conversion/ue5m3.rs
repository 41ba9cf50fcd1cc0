//! The UE5M3 conversions, C1.
//!
//! The interpreter rounds by comparing exact distances, so agreeing with it is more than the
//! rewriter's integer recipe agreeing with itself.

use fastrand::Rng;

use crate::machine::{self, Image, Kernel, Launch, Silicon};
use crate::semantics::Draw;
use crate::semantics::site::{DST, SRC0, SRC1, Site};
use crate::semantics::trial::{check, request};
use crate::support::assemble;

/// The f32 bits of a code's value; 0xFF stands for the first step beyond the largest number.
fn value_bits(code: u32) -> u32 {
    match code {
        0..8 => (code as f32 / 131_072.).to_bits(),
        _ => (code << 20) + 0x3800_0000,
    }
}

/// The f32 that lies `eighths` of the way from a code to the next.
fn between(code: u32, eighths: u32) -> u32 {
    let [low, high] = [code, code + 1].map(|code| f32::from_bits(value_bits(code)));
    (low + (high - low) * eighths as f32 / 8.).to_bits()
}

const SPECIALS: [u32; 8] = [
    0,
    1,
    0x007F_FFFF,
    0x0080_0000,
    0x7F7F_FFFF,
    0x7F80_0000,
    0x7F80_0001,
    0x7FFF_FFFF,
];

fn interesting_float(rng: &mut Rng) -> u32 {
    let code = if rng.bool() {
        rng.u32(..=255)
    } else {
        rng.pick(&[0, 1, 7, 8, 0xFE, 0xFF])
    };
    let near = between(code, rng.u32(..8)).saturating_add_signed(rng.i32(-1..=1));
    let choices = [near, near, rng.u32(..), rng.pick(&SPECIALS)];
    rng.pick(&choices) ^ rng.u32(..2) << 31
}

#[test]
fn c1_operands_and_surroundings() {
    check("C1", |site| {
        let destination = site.fresh_vgprs(1);
        let mut roles = vec![(DST, destination)];
        let literal = format!("{:#x}", interesting_float(&mut site.rng));
        let mut source = |site: &mut Site, role, is_float| {
            let draw = |rng: &mut Rng| {
                if is_float {
                    interesting_float(rng)
                } else {
                    rng.u32(..)
                }
            };
            let text = match site.rng.u32(..8) {
                0 => return literal.clone(),
                1 => {
                    return site
                        .rng
                        .pick(&["0", "1.0", "-4.0", "0.15915494", "-1", "64"])
                        .into();
                }
                2 => {
                    let value = draw(&mut site.rng);
                    format!("s{}", site.sgpr_with(value))
                }
                3 if site.rng.bool() => site.rng.pick(&["vcc_lo", "m0", "exec_lo"]).into(),
                _ => {
                    let register = site.any_vgprs(1);
                    site.fill(register, draw);
                    roles.push((role, register));
                    register.to_string()
                }
            };
            let forms = [
                text.clone(),
                format!("-{text}"),
                format!("|{text}|"),
                format!("-|{text}|"),
            ];
            forms[if is_float { site.rng.usize(..4) } else { 0 }].clone()
        };
        let byte = site.rng.u32(..4);
        let instruction = match site.rng.u32(..3) {
            0 => {
                let (x, y) = (source(site, SRC0, true), source(site, SRC1, true));
                format!(
                    "v_cvt_pk_fp8_f32 {destination}, {x}, {y} op_sel:[0,0,{}]",
                    byte / 2
                )
            }
            1 => {
                let (x, seed) = (source(site, SRC0, true), source(site, SRC1, false));
                format!("v_cvt_sr_fp8_f32 {destination}, {x}, {seed} byte_sel:{byte}")
            }
            _ => format!(
                "v_cvt_f32_fp8_e64 {destination}, {} byte_sel:{byte}",
                source(site, SRC0, false)
            ),
        };
        site.select(&roles);
        emit!(
            site.code,
            "{instruction} {}",
            if site.rng.one_in(16) { "" } else { "clamp" }
        );
        (site.needs.vgprs, site.needs.sgprs, site.needs.known_banks) = (true, 2, true);
    });
}

#[test]
fn c1_sources_from_other_lanes() {
    check("C1", |site| {
        let d = site.fresh_vgprs(1);
        let [x, y] = [(); 2].map(|()| site.any_vgprs(1));
        for source in [x, y] {
            site.fill(source, interesting_float);
        }
        site.select(&[(DST, d), (SRC0, x), (SRC1, y)]);
        let byte = site.rng.u32(..4);
        let instruction = match site.rng.u32(..3) {
            0 => format!("v_cvt_pk_fp8_f32_e64_dpp {d}, -{x}, {y}"),
            1 => format!("v_cvt_sr_fp8_f32_e64_dpp {d}, {x}, {y} byte_sel:{byte}"),
            _ => format!("v_cvt_f32_fp8_e64_dpp {d}, {x} byte_sel:{byte}"),
        };
        let lanes = site.rng.pick(&[
            "quad_perm:[1,0,3,2] bound_ctrl:1",
            "row_shr:3 bound_ctrl:1",
            "row_xmask:5 bound_ctrl:1 fi:1",
            "dpp8:[7,0,3,3,5,4,1,6]",
            "dpp8:[1,2,3,4,5,6,7,0] fi:1",
        ]);
        emit!(site.code, "{instruction} clamp {lanes}");
        (site.needs.vgprs, site.needs.sgprs, site.needs.known_banks) = (true, 2, true);
    });
}

/// For each pair of inputs, what `instruction` makes of v1 and v2 in v3, which starts as zero.
///
/// The original on B0 and its rewrite on A0 must agree.
fn convert(instruction: &str, saturates: bool, inputs: &[(u32, u32)]) -> Vec<u32> {
    let rounds = inputs.len().div_ceil(32);
    let mut kernel = Kernel::new("convert", 4, 4);
    kernel.directives = format!(".amdhsa_fp16_overflow {}", u32::from(saturates));
    let code = format!(
        "{}s_mov_b32 s2, {rounds}
        .Lround:
        global_load_b32 v1, v0, s[0:1] scale_offset
        global_load_b32 v2, v0, s[0:1] offset:128 scale_offset
        s_wait_loadcnt 0
        v_mov_b32 v3, 0
        {instruction} clamp
        global_store_b32 v0, v3, s[0:1] scale_offset
        s_add_nc_u64 s[0:1], s[0:1], 256
        s_sub_co_u32 s2, s2, 1
        s_cmp_lg_u32 s2, 0
        s_cbranch_scc1 .Lround
        s_endpgm",
        kernel.label()
    );
    let place = |index: usize| 64 * (index / 32) + index % 32;
    let mut dwords = vec![0; 64 * rounds];
    for (index, input) in inputs.iter().enumerate() {
        (dwords[place(index)], dwords[place(index) + 32]) = *input;
    }
    let buffer: Vec<_> = dwords.into_iter().flat_map(u32::to_le_bytes).collect();
    let original = assemble(&machine::source(&code, [&kernel]));
    let rewritten = hotswap_rewrite::rewrite(&original, &request(Silicon::A0))
        .result
        .unwrap();
    let runs = [(original, Silicon::B0), (rewritten.unwrap(), Silicon::A0)];
    let [on_b0, on_a0] = runs.map(|(object, silicon)| {
        let launch = Launch {
            silicon,
            buffer: buffer.clone(),
            ..Launch::default()
        };
        let dwords = machine::run(&Image::load(&object), "convert", &launch)
            .unwrap()
            .dwords();
        (0..inputs.len())
            .map(|index| dwords[place(index)])
            .collect::<Vec<_>>()
    });
    for ((input, b0), a0) in inputs.iter().zip(&on_b0).zip(on_a0) {
        assert!(
            *b0 == a0,
            "{instruction} of {input:x?} is {a0:#x}, not {b0:#x}"
        );
    }
    on_b0
}

const PACK: &str = "v_cvt_pk_fp8_f32 v3, v1, v2";
const STOCHASTIC: &str = "v_cvt_sr_fp8_f32 v3, v1, v2";

#[test]
fn c1_decodes_all_codes_from_every_byte() {
    let mut expected: Vec<_> = (0..0xFF).map(value_bits).collect();
    expected.push(0x7FA3_D000);
    for byte in 0..4 {
        let inputs: Vec<_> = (0..256_u32)
            .map(|code| ((0xA5C3_9600 | code).rotate_left(8 * byte), 0))
            .collect();
        assert_eq!(
            convert(
                &format!("v_cvt_f32_fp8 v3, v1 byte_sel:{byte}"),
                false,
                &inputs
            ),
            expected
        );
    }
}

#[test]
fn c1_known_encodings() {
    for saturates in [false, true] {
        let overflow = if saturates { 0xFE } else { 0xFF };
        let nearest = [
            (0x3F88_0000, 0x78), // ties go to even
            (0x3F98_0000, 0x7A),
            (0xBF80_0000, 0x78), // the sign is dropped
            (0x3F88_0001, 0x79), // rounding through f16 would give 0x78
            (0x3680_0000, 0x00),
            (0x3680_0001, 0x01),
            (0x3870_0000, 0x08), // a subnormal carries into the exponent
            (0x4788_0000, 0xF8),
            (0x47E8_0000, 0xFE),
            (0x47E8_0001, overflow),
            (0x7F80_0000, overflow),
            (0x7FC0_0000, 0xFF),
        ];
        let found = convert(PACK, saturates, &nearest.map(|(x, _)| (x, x)));
        assert_eq!(found, nearest.map(|(_, code)| code * 0x101));
        let halfway = [0x3F88_0000, 0x3740_0000].map(|x| [(x, 0x7FFF_FFFF), (x, 0x8000_0000)]);
        assert_eq!(
            convert(STOCHASTIC, saturates, halfway.as_flattened()),
            [0x78, 0x79, 0x01, 0x02]
        );
    }
}

/// Each code, each eighth of the way to the next, and the f32 on either side, with both signs;
/// then every power of two, which covers the range that underflows or overflows.
fn boundaries() -> Vec<u32> {
    let steps = (0..=255).flat_map(|code| (0..8).map(move |eighths| between(code, eighths)));
    let centres = steps.chain((0..=255).map(|exponent| exponent << 23));
    let near = centres.flat_map(|bits| [bits.saturating_sub(1), bits, bits + 1]);
    near.chain(SPECIALS)
        .flat_map(|bits| [bits, bits | 1 << 31])
        .collect()
}

#[test]
fn c1_rounds_every_boundary_to_nearest() {
    let values = boundaries();
    let inputs: Vec<_> = values
        .iter()
        .copied()
        .zip(values.iter().copied().rev())
        .collect();
    for saturates in [false, true] {
        let results = convert(PACK, saturates, &inputs);
        assert!((0..256).all(|code| results.iter().any(|result| result & 0xFF == code)));
    }
}

#[test]
fn c1_rounds_every_boundary_stochastically() {
    // A value lies on an eighth or next to one, so the seeds at which it flips do too.
    let eighths = (0..8_u32).map(|eighths| eighths << 29);
    let seeds: Vec<_> = eighths
        .flat_map(|seed| [0, 1, 0x100, 0x1000, 0x1001].map(|less| seed.wrapping_sub(less)))
        .collect();
    let values = boundaries().into_iter().filter(|bits| bits >> 31 == 0);
    let inputs: Vec<_> = values
        .flat_map(|x| seeds.iter().map(move |seed| (x, *seed)))
        .collect();
    for saturates in [false, true] {
        let results = convert(STOCHASTIC, saturates, &inputs);
        assert!((0..256).all(|code| results.contains(&code)));
    }
}
