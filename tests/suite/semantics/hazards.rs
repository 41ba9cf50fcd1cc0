//! The hazards that both steppings have: H1 to H3.

use super::Draw;
use super::site::{DST, SRC0, SRC1, SRC2, Site, Vgprs, sgprs};
use super::trial::check_for;
use crate::machine::Silicon;

fn check_both(rule: &str, generate: fn(&mut Site)) {
    check_for(Silicon::A0, rule, generate);
    check_for(Silicon::B0, rule, generate);
}

#[test]
fn h1_permutes() {
    check_both("H1", |site| {
        let [d, a, b, selectors] = [2, 1, 1, 2].map(|count| site.any_vgprs(count));
        site.select(&[(DST, d), (SRC0, a), (SRC1, b), (SRC2, selectors)]);
        let permute = format!("v_perm_pk16_b4_u4 {d}, {a}, {b}, {selectors}");
        // A0 needs a patch for this follower, which opens with a scalar instruction.
        let conversion = format!("v_cvt_sr_fp8_f32 {}, {a}, {b} clamp", d.part(0, 1));
        let follower = site
            .rng
            .pick(&["s_nop 0\nv_nop", "v_nop", &permute, &conversion]);
        emit!(site.code, "{permute}\n{follower}");
        if follower == conversion {
            (site.needs.vgprs, site.needs.sgprs, site.needs.known_banks) = (true, 1, true);
        }
    });
}

#[test]
fn h2_duals_that_read_the_last_vgpr() {
    check_both("H2", |site| {
        // The halves share one bank mode, and must read through different ports.
        site.limit = site.limit.max(32);
        let base = site.limit - 16 * site.rng.pick(&[1, 1, 1, 2]);
        let mut at = |offset, count| {
            site.claim(Vgprs {
                first: base + offset,
                count,
            })
        };
        let [a, b, other, last] = [at(0, 2), at(4, 2), at(6, 1), at(15, 1)];
        // Each half may overwrite a source of the other.
        let (xs, ys) = ([at(8, 2), at(14, 2)], [at(10, 1), at(0, 1)]);
        let (x, y) = (site.rng.pick(&xs), site.rng.pick(&ys));
        let is_cycle = x.overlaps(last) && y.overlaps(a);
        (site.needs.vgprs, site.needs.known_banks) = (is_cycle, is_cycle);
        let name = site
            .rng
            .pick(&["add_nc_u32", "sub_nc_u32", "lshlrev_b32", "fmac_f32"]);
        let (first, second) = site.rng.pick(&[(last, other), (other, last)]);
        site.select(&[(DST, x), (SRC0, a), (SRC1, b)]);
        emit!(
            site.code,
            "v_dual_add_f64 {x}, {a}, {b} :: v_dual_{name} {y}, {first}, {second}"
        );
        // On A0 this patch may raise the allocation.
        if site.rng.one_in(4) {
            emit!(site.code, "v_cvt_f32_fp8 {y}, {other} clamp");
            (site.needs.vgprs, site.needs.known_banks) = (true, true);
        }
    });
}

#[test]
fn h3_tensor_operations_in_flight() {
    check_both("H3", |site| {
        let groups = [4, 8]
            .map(|count| sgprs(site.fresh_sgprs(count), count))
            .join(", ");
        let (rounds, top) = (site.rng.u32(1..5), site.label());
        let count = site.sgpr_with(rounds);
        emit!(site.code, "{top}:");
        for _ in 0..site.rng.u32(1..16) {
            match site.rng.u32(..8) {
                0 => emit!(site.code, "s_wait_tensorcnt {}", site.rng.u32(7..14)),
                1 => emit!(site.code, "tensor_load_to_lds {groups}"),
                _ => emit!(site.code, "tensor_store_from_lds {groups}"),
            }
        }
        if rounds > 1 {
            emit!(
                site.code,
                "s_add_co_i32 s{count}, s{count}, -1\ns_cmp_lg_u32 s{count}, 0"
            );
            emit!(site.code, "s_cbranch_scc1 {top}");
        }
        site.needs.sgprs = 2;
    });
}
