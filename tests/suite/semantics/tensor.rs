//! Tensor loads: R6 for A0, and R7 for strict mode on B0.

use super::Draw;
use super::site::{Site, sgprs};
use super::trial::{check, check_for};
use crate::machine::Silicon;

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
