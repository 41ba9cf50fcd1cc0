//! Tensor loads: R6 for A0, and R7 for strict mode on B0.

use super::Draw;
use super::site::{Site, sgprs};
use super::trial::{check, check_for, request};
use crate::machine::{self, Event, Image, Kernel, Launch, Silicon};
use crate::support::assemble;

#[test]
fn r6_masks_on_a0() {
    check("R6", |site| {
        site.needs.sgprs = 1;
        tensor_loads(site);
    });
}

#[test]
fn r7_masks_outside_clusters() {
    check_for(Silicon::B0, "R7", |site| {
        let dimensions = site
            .rng
            .pick(&["", "", "", "0, 0, 0", "1, 1, 1", "2, 1, 1", "1, 2, 4"]);
        if !dimensions.is_empty() {
            site.keys = format!(".cluster_dims: [{dimensions}]");
        }
        if !["0, 0, 0", "1, 1, 1"].contains(&dimensions) {
            site.cluster_id = site.rng.pick(&[0, 0, 1, 8, 15]);
        }
        site.needs.sgprs = 2;
        tensor_loads(site);
    });
}

#[test]
fn r7_awaits_a_late_scc() {
    check_for(Silicon::B0, "R7", |site| {
        let [first, second] = [4, 8].map(|count| sgprs(site.fresh_sgprs(count), count));
        let producer = site
            .rng
            .pick(&["s_barrier_signal_isfirst -1", "s_barrier_leave"]);
        let wait = site.rng.pick(&[
            "s_nop 0",
            "s_barrier_wait -1",
            "s_barrier_wait -3",
            "s_wait_kmcnt 1",
        ]);
        emit!(
            site.code,
            "{producer}\n{wait}\ntensor_load_to_lds {first}, {second}\ns_wait_kmcnt 0"
        );
        site.needs.sgprs = 2;
    });
}

fn tensor_loads(site: &mut Site) {
    let [first, second, third, fourth] = [4, 8, 4, 4].map(|count| site.fresh_sgprs(count));
    let mask = format!("s{second}");
    let mut groups = format!("{}, {}", sgprs(first, 4), sgprs(second, 8));
    if site.rng.one_in(3) {
        groups += &format!(", {}, {}", sgprs(third, 4), sgprs(fourth, 4));
    }
    site.decoy = format!("s_pack_hh_b32_b16 {mask}, 0, {mask}");
    let (other, join) = (format!("s{third}"), site.label());
    // Ways to build the descriptor's first word. Some clear the mask, and some only seem to.
    let builds = [
        "s_mov_b32 @, 0\ns_or_b32 @, @, 0x12340000\ns_and_b32 @, @, $",
        "s_mov_b32 @, 0\ns_or_b32 @, @, 0x12348000",
        "s_mov_b32 @, 0\ns_or_b32 @, @, $",
        "s_mov_b32 @, 0\ns_bitset1_b32 @, 3",
        "s_mov_b32 @, 0\ns_load_b64 %, s[0:1], 0\ns_wait_kmcnt 0",
        "s_and_b32 @, @, 0xFFFF0000",
        "s_and_b32 @, @, 0xFFFF0001",
        "s_cbranch_scc1 #\ns_mov_b32 @, 0\n#:",
        "s_cmov_b32 @, 0",
        "s_pack_hh_b32_b16 @, 0, @",
        "s_pack_hh_b32_b16 $, 0, @",
        "s_pack_hh_b32_b16 @, $, @",
    ];
    if site.rng.bool() {
        let build = site
            .rng
            .pick(&builds)
            .replace('@', &mask)
            .replace('$', &other);
        emit!(
            site.code,
            "{}",
            build.replace('#', &join).replace('%', &sgprs(second, 2))
        );
    }
    match site.rng.u32(..8) {
        // As hand-scheduled kernels encode it, with the unused fields at zero.
        0 => emit!(
            site.code,
            ".long 0xD0310000, 0, {:#x}",
            0x7C7C_0000 | second << 8 | first
        ),
        1 => emit!(
            site.code,
            "s_clause 1\ntensor_load_to_lds {groups}\ntensor_load_to_lds {groups}"
        ),
        2 => emit!(
            site.code,
            "tensor_load_to_lds {groups}\ntensor_store_from_lds {groups}"
        ),
        // The second time round, the mask is not what it was the first time.
        3 => {
            let (count, top) = (site.sgpr_with(0), site.label());
            emit!(
                site.code,
                "{top}:\ntensor_load_to_lds {groups}\ns_or_b32 {mask}, {mask}, 5"
            );
            emit!(
                site.code,
                "s_xor_b32 s{count}, s{count}, 1\ns_cbranch_scc1 {top}"
            );
        }
        _ => emit!(site.code, "tensor_load_to_lds {groups}"),
    }
    if site.rng.one_in(3) {
        emit!(site.code, "s_mov_b32 {mask}, 0");
    }
}

/// With every SGPR and SCC live, the patch spills to a VGPR, and does so with no lane active too.
#[test]
fn masks_with_no_free_sgpr() {
    let kernel = Kernel::new("full", 16, 106);
    let sgprs = (0..106).map(|number| format!("s{number}"));
    let registers: Vec<_> = sgprs.chain(["vcc_lo".into(), "vcc_hi".into()]).collect();
    let mut code = kernel.label();
    for (value, register) in (0x2_0001..).zip(&registers) {
        emit!(code, "s_mov_b32 {register}, {value:#x}");
    }
    code += "s_mov_b32 exec_lo, 0\ns_cmp_eq_u32 0, 1\ntensor_load_to_lds s[8:11], s[12:19]\n";
    code += "s_cselect_b32 m0, 1, 0\ns_ttracedata\n";
    for register in &registers {
        emit!(code, "s_mov_b32 m0, {register}\ns_ttracedata");
    }
    let original = assemble(&machine::source(&(code + "s_endpgm"), [&kernel]));
    let events = |object: &[u8], silicon| {
        let launch = Launch {
            silicon,
            ..Launch::default()
        };
        let run = machine::run(&Image::load(object), "full", &launch);
        run.unwrap().events
    };
    let mut expected = events(&original, Silicon::B0);
    let Event::TensorLoad(groups) = &mut expected[0] else {
        panic!("the load comes first");
    };
    groups[1][0] &= 0xFFFF_0000;
    for target in [Silicon::A0, Silicon::B0] {
        let mut request = request(target);
        request.strict_mode = target == Silicon::B0;
        let rewritten = hotswap_rewrite::rewrite(&original, &request).result;
        assert_eq!(events(&rewritten.unwrap().unwrap(), target), expected);
    }
}
