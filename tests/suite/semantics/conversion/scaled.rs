//! The conversions with scale blocks of 16, C2.

use fastrand::Rng;

use crate::machine::{self, Image, Kernel, Launch, Silicon};
use crate::semantics::Draw;
use crate::semantics::site::{DST, SRC0, SRC1};
use crate::semantics::trial::{check, request};
use crate::support::assemble;

#[derive(Clone)]
struct Conversion {
    name: String,
    result_vgprs: u32,
    source_vgprs: u32,
    /// How many selectors are not reserved.
    selectors: u32,
}

fn conversions() -> Vec<Conversion> {
    let sources = [
        ("fp4", 8, 4),
        ("fp6", 16, 6),
        ("bf6", 16, 6),
        ("fp8", 8, 8),
        ("bf8", 8, 8),
    ];
    let from = |(source, count, bits): (&str, u32, u32)| {
        [("f16", 16), ("bf16", 16), ("f32", 32)].map(|(result, width)| Conversion {
            name: format!("v_cvt_scale_pk{count}_{result}_{source}"),
            result_vgprs: count * width / 32,
            source_vgprs: count * bits / 32,
            selectors: if bits == 8 { 12 } else { 16 },
        })
    };
    sources.into_iter().flat_map(from).collect()
}

/// Four different scales, near enough to 1 that results neither vanish nor overflow.
fn scales(rng: &mut Rng) -> u32 {
    let mut bytes: Vec<u8> = (121..133).collect();
    rng.shuffle(&mut bytes);
    u32::from_le_bytes([0, 1, 2, 3].map(|index| bytes[index]))
}

#[test]
fn c2_operands_and_surroundings() {
    check("C2", |site| {
        let all = conversions();
        let conversion = &all[site.rng.usize(..all.len())];
        let d = site.fresh_vgprs(conversion.result_vgprs);
        // LLVM lets the result overlap the sources of a conversion from FP4.
        let overlaps = conversion.source_vgprs == 1 && !site.rng.one_in(4);
        let x = match overlaps && site.rng.bool() {
            true => site.vgprs_over(d, 1),
            false => site.fresh_vgprs(conversion.source_vgprs),
        };
        let mut roles = vec![(DST, d), (SRC0, x)];
        let value = scales(&mut site.rng);
        let scale = match site.rng.u32(..8) {
            0 => format!("{value:#x}"),
            1 => format!("s{}", site.sgpr_with(value)),
            2 => (site
                .rng
                .pick(&["exec_lo", "vcc_lo", "m0", "64", "-2", "1.0"]))
            .into(),
            _ => {
                let scale = match site.rng.one_in(5) {
                    true => site.vgprs_over(x, 1),
                    false if overlaps => site.vgprs_over(d, 1),
                    false => site.fresh_vgprs(1),
                };
                site.fill(scale, scales);
                site.needs.vgprs = scale.overlaps(x);
                roles.push((SRC1, scale));
                scale.to_string()
            }
        };
        site.select(&roles);
        // A memory instruction on either side reads the scale, which a patch may change for a time.
        let stores = roles.len() == 3 && site.rng.bool();
        let store = format!("global_store_addtid_b32 {scale}, s[0:1]\n");
        let store = if stores && !overlaps {
            store.as_str()
        } else {
            ""
        };
        let (name, selector) = (&conversion.name, site.rng.u32(4..conversion.selectors));
        emit!(
            site.code,
            "{store}{name} {d}, {x}, {scale} scale_sel:{selector}\n{store}"
        );
        (site.needs.sgprs, site.needs.known_banks) = (1, true);
    });
}

/// A kernel that runs a conversion with each selector, and stores each result, the data in v16
/// and the scale in v20. If v16 is the scale too, an exported function does the work, so that no
/// patch can have a whole VGPR.
fn every_selector(conversion: &Conversion, scale: &str, has_spare_vgpr: bool) -> Vec<u8> {
    let kernel = Kernel::new("convert", 32, 8);
    let mut code = kernel.label() + "s_load_b64 s[2:3], s[0:1], 0\n";
    if scale == "v16" {
        code += "s_call_i64 s[4:5], .Lwork\ns_endpgm\n.globl work\n.type work,@function\nwork: .Lwork:\n";
    }
    for register in 0..if has_spare_vgpr { 21 } else { 32 } {
        let offset = 128 * register;
        emit!(
            code,
            "global_load_addtid_b32 v{register}, s[0:1] offset:{offset}"
        );
    }
    let Conversion { name, .. } = conversion;
    let (last_d, last_x) = (conversion.result_vgprs - 1, conversion.source_vgprs + 15);
    let mut offset = 0;
    for selector in 0..conversion.selectors {
        emit!(
            code,
            "s_wait_idle
            s_mov_b32 exec_lo, s2
            {name} v[0:{last_d}], v[16:{last_x}], {scale} scale_sel:{selector}
            s_mov_b32 exec_lo, -1"
        );
        for register in (0..=last_d).chain([16, 20]) {
            emit!(
                code,
                "global_store_addtid_b32 v{register}, s[0:1] offset:{offset}"
            );
            offset += 128;
        }
    }
    assemble(&machine::source(&(code + "s_endpgm"), [&kernel]))
}

#[test]
fn c2_every_opcode_and_selector() {
    let mut rng = Rng::with_seed(1);
    let literal = format!("{:#x}", scales(&mut rng));
    let forms = [
        ("v20", true),
        ("v20", false),
        ("v16", false),
        ("s3", true),
        (&literal, true),
    ];
    for conversion in conversions() {
        for (scale, has_spare_vgpr) in forms {
            let original = every_selector(&conversion, scale, has_spare_vgpr);
            let rewritten = hotswap_rewrite::rewrite(&original, &request(Silicon::A0)).result;
            let images = [original, rewritten.unwrap().unwrap()].map(|bytes| Image::load(&bytes));
            for exec in [u32::MAX, 0xFFFF, 0xFFFF_0000, rng.u32(..)] {
                let mut dwords: Vec<u32> = (0..32 * 18 * 16).map(|_| rng.u32(..)).collect();
                if scale == "v16" {
                    dwords[32 * 16..32 * 17].fill_with(|| scales(&mut rng));
                }
                dwords[32 * 20..32 * 21].fill_with(|| scales(&mut rng));
                dwords[..2].copy_from_slice(&[exec, scales(&mut rng)]);
                let run = |image, silicon| {
                    let launch = Launch {
                        silicon,
                        buffer: dwords.iter().flat_map(|d| d.to_le_bytes()).collect(),
                        ..Launch::default()
                    };
                    machine::run(image, "convert", &launch).unwrap()
                };
                let (b0, a0) = (run(&images[0], Silicon::B0), run(&images[1], Silicon::A0));
                let name = &conversion.name;
                assert_eq!(a0.difference_from(&b0), None, "{name} {scale} {exec:#x}");
            }
        }
    }
}
