//! Clauses, cluster loads and LDS: R1, R2, R4 and R5.

use std::collections::HashSet;

use super::Draw;
use super::frame::BUFFER_BYTES;
use super::site::{DST, SRC0, SRC1, SRC2, Site, Vgprs, sgprs};
use super::trial::check;
use crate::machine::BUFFER;

const LDS_BYTES: u32 = 320 << 10;

#[test]
fn r1_clauses() {
    check("R1", |site| {
        let members = site.rng.u32(2..5);
        let (address, results) = (site.fresh_vgprs(1), site.fresh_vgprs(8));
        site.fill(address, |rng| 4 * rng.u32(..1000));
        site.select(&[(SRC0, address), (DST, results)]);
        emit!(site.code, "s_clause {}", members - 1);
        for member in 0..members {
            let result = results.part(2 * member, 1);
            // The patch of a lane-addressed load has vector instructions, which no clause may hold.
            match site.rng.u32(..4) {
                _ if result.bank() != results.bank() => {
                    emit!(site.code, "ds_load_b32 {}, {address}", results.part(0, 1))
                }
                0 => emit!(site.code, "ds_load_addtid_b32 {result}"),
                _ => emit!(
                    site.code,
                    "ds_load_b32 {result}, {address} offset:{}",
                    4 * member
                ),
            }
        }
        site.m0 &= 0xFFFC;
        site.needs.known_banks = true;
    });
}

#[test]
fn r2_cluster_loads() {
    check("R2", |site| {
        let is_async = site.rng.bool();
        let bytes = site.rng.pick(&[1, 4, 8, 16][usize::from(!is_async)..]);
        let offset = site.rng.i32(-64..64);
        let (address, base) = global_address(site, bytes);
        let (name, destination) = if is_async {
            let target = site.fresh_vgprs(1);
            site.fill(target, |rng| rng.u32(64..LDS_BYTES - 128));
            ("cluster_load_async_to_lds", target)
        } else {
            ("cluster_load", site.any_vgprs(bytes / 4))
        };
        site.decoy = site
            .rng
            .pick(&["s_mov_b32 m0, 0", "s_pack_hh_b32_b16 m0, 0, m0"])
            .into();
        site.select(&[(SRC0, address), (DST, destination)]);
        let (bits, operands) = (8 * bytes, base.replace('@', &format!("offset:{offset}")));
        emit!(
            site.code,
            "{name}_b{bits} {destination}, {address}, {operands}"
        );
    });
}

/// The VGPRs of an address in the buffer, and the operands after them, with `@` for the offset.
fn global_address(site: &mut Site, bytes: u32) -> (Vgprs, String) {
    let inside = 64..BUFFER_BYTES - 128;
    if site.rng.bool() {
        let address = site.fresh_vgprs(2);
        site.fill(address.part(0, 1), |rng| {
            BUFFER as u32 + rng.u32(inside.clone())
        });
        site.fill(address.part(1, 1), |_| (BUFFER >> 32) as u32);
        return (address, "off @".into());
    }
    let (address, base) = (site.fresh_vgprs(1), site.fresh_sgprs(2));
    site.sgprs
        .extend([(base, BUFFER as u32), (base + 1, (BUFFER >> 32) as u32)]);
    let modifier = if bytes > 1 {
        site.rng.maybe("scale_offset")
    } else {
        ""
    };
    let scale = if modifier.is_empty() { 1 } else { bytes };
    site.fill(address, |rng| rng.u32(inside.clone()) / scale);
    (address, format!("{} @ {modifier}", sgprs(base, 2)))
}

#[test]
fn r4_two_address_loads() {
    check("R4", |site| two_address(site, "load"));
}

#[test]
fn r4_two_address_stores() {
    check("R4", |site| two_address(site, "store"));
}

#[test]
fn r4_two_address_exchanges() {
    check("R4", |site| two_address(site, "storexchg"));
}

fn two_address(site: &mut Site, verb: &str) {
    let (loads, stores) = (verb != "store", verb != "load");
    let (width, stride) = (site.rng.u32(1..=2), site.rng.maybe("_stride64"));
    let unit = 4 * width * if stride.is_empty() { 1 } else { 64 };
    let first = site.rng.u32(..256);
    let second = if site.rng.one_in(12) {
        first
    } else {
        site.rng.u32(..256)
    };
    let offsets = [first * unit, second * unit];

    let destination = site.fresh_vgprs(2 * width);
    let mut source = |count| match site.rng.bool() {
        true => site.vgprs_over(destination, count),
        false => site.any_vgprs(count),
    };
    let (address, mut data) = (source(1), [source(width), source(width)]);
    // Two values for one address are always refused.
    if first == second {
        data[1] = data[0];
    }
    fill_with_lds_addresses(site, address, offsets, 4 * width);

    let (mut roles, mut operands) = (vec![(SRC0, address)], address.to_string());
    if loads {
        roles.push((DST, destination));
        operands = format!("{destination}, {operands}");
    }
    if stores {
        roles.extend([(SRC1, data[0]), (SRC2, data[1])]);
        operands = format!("{operands}, {}, {}", data[0], data[1]);
    }
    site.select(&roles);
    let (returns, bits) = (if loads && stores { "_rtn" } else { "" }, 32 * width);
    emit!(
        site.code,
        "ds_{verb}_2addr{stride}{returns}_b{bits} {operands} offset0:{first} offset1:{second}"
    );
    if loads && site.rng.one_in(3) {
        use_after_counted_wait(site, destination);
    }

    let clobbers = |half: u32| {
        let written = destination.part(half * width, width);
        written.overlaps(address) || written.overlaps(data[1 - half as usize])
    };
    let overflows = offsets.iter().any(|offset| *offset > 0xFFFF);
    site.needs.known_banks = true;
    site.needs.vgprs = stores && (overflows || loads && clobbers(0) && clobbers(1));
}

/// Addresses of any alignment at which no two accesses meet, since their order is not defined.
fn fill_with_lds_addresses(site: &mut Site, address: Vgprs, offsets: [u32; 2], bytes: u32) {
    let (low, high) = (offsets[0].min(offsets[1]), offsets[0].max(offsets[1]));
    let mut taken = HashSet::new();
    site.fill(address, |rng| {
        loop {
            // A base below zero is brought back by the offsets.
            let base = rng
                .u32(..LDS_BYTES - bytes - (high - low))
                .wrapping_sub(low);
            let starts = offsets.map(|offset| base.wrapping_add(offset));
            let touched: HashSet<_> = starts.iter().flat_map(|&s| s..s + bytes).collect();
            if taken.is_disjoint(&touched) {
                taken.extend(touched);
                return base;
            }
        }
    });
}

/// A later wait that lets one younger load stay in flight must still cover both halves.
fn use_after_counted_wait(site: &mut Site, loaded: Vgprs) {
    let (other, copy) = (site.fresh_vgprs(1), site.fresh_vgprs(1));
    site.select(&[(SRC0, other), (DST, other)]);
    emit!(site.code, "ds_load_b32 {other}, {other}\ns_wait_dscnt 1");
    let last = loaded.part(site.rng.u32(..loaded.count), 1);
    site.select(&[(SRC0, last), (DST, copy)]);
    emit!(site.code, "v_mov_b32 {copy}, {last}");
}

/// Loads on two paths, and then waits that each release one of the loads before the paths part.
#[test]
fn r4_counted_waits_across_branches() {
    check("R4", |site| {
        let address = site.fresh_vgprs(1);
        site.fill(address, |rng| rng.u32(..4000));
        let load = |site: &mut Site| {
            let result = site.fresh_vgprs(2);
            site.select(&[(SRC0, address), (DST, result)]);
            match site.rng.one_in(3) {
                true => emit!(site.code, "ds_load_b64 {result}, {address}"),
                false => emit!(
                    site.code,
                    "ds_load_2addr_b32 {result}, {address} offset0:1 offset1:2"
                ),
            }
            result
        };
        let early: Vec<_> = (0..site.rng.u32(1..4)).map(|_| load(site)).collect();
        let (label, mode) = (site.label(), site.banks().1);
        emit!(site.code, "s_cbranch_scc{} {label}", site.rng.u32(..2));
        for _ in 0..site.rng.u32(..3) {
            load(site);
        }
        site.switch_to(mode);
        emit!(site.code, "{label}:");
        let late = site.rng.usize(..3);
        for _ in 0..late {
            load(site);
        }
        for (position, result) in early.iter().enumerate() {
            let (last, copy) = (result.part(1, 1), site.fresh_vgprs(1));
            emit!(
                site.code,
                "s_wait_dscnt {}",
                late + early.len() - 1 - position
            );
            site.select(&[(SRC0, last), (DST, copy)]);
            emit!(site.code, "v_mov_b32 {copy}, {last}");
        }
        site.needs.known_banks = true;
    });
}

fn lane_addressed(site: &mut Site, stores: bool) {
    let data = site.fresh_vgprs(1);
    let offset = site.rng.pick(&[0, 4, 0x8000, 0xFFFC]);
    // Only 20 bits count, and the sum wraps there.
    let base = if site.rng.one_in(8) {
        0xF_FFC0
    } else {
        4 * site.rng.u32(..0xFF00)
    };
    site.m0 = site.m0 & 0xFFF0_0000 | base;
    site.needs.known_banks = true;
    site.needs.vgprs = stores;
    if stores {
        site.select(&[(SRC1, data)]);
        return emit!(site.code, "ds_store_addtid_b32 {data} offset:{offset}");
    }
    // LDS works in order, so the load needs no wait for earlier LDS work on its destination.
    if site.rng.bool() {
        site.select(&[(SRC0, data), (SRC1, data), (DST, data)]);
        emit!(
            site.code,
            "ds_{}_b32 {data}, {data}",
            site.rng.pick(&["load", "store"])
        );
    }
    site.select(&[(DST, data)]);
    emit!(site.code, "ds_load_addtid_b32 {data} offset:{offset}");
}

#[test]
fn r5_lane_addressed_loads() {
    check("R5", |site| lane_addressed(site, false));
}

#[test]
fn r5_lane_addressed_stores() {
    check("R5", |site| lane_addressed(site, true));
}

/// Every case is checked for its descriptor and metadata; these sit on the workgroup's limit.
#[test]
fn g1_growth_keeps_the_workgroup_fitting() {
    let tally = check("R5", |site| {
        site.limit = site.rng.pick(&[128, 144, 160, 192, 256, 336, 512]) - site.rng.pick(&[0, 16]);
        lane_addressed(site, true);
    });
    assert!(tally.grown >= 10 && tally.refused >= 5, "{tally:?}");
}
