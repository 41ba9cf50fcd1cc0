//! What must follow a matrix instruction: the slots of M7 and the completion wait of M8.

use super::Draw;
use super::matrix::{Form, Operands};
use super::site::{DST, SRC0, SRC1, Site, Vgprs, sgprs};
use super::trial::check;

/// A form that finishes late on A0, and the size of its scale blocks.
fn low_precision(site: &mut Site) -> (Form, Option<u32>) {
    let rng = &mut site.rng;
    let result = rng.pick(&["f32", "f16"]);
    match rng.u32(..4) {
        0 => (Form::bytes(rng, result, 64), None),
        1 => (Form::bytes(rng, "f32", 128), None),
        _ => (Form::f8f6f4(rng), rng.pick(&[None, Some(32), Some(16)])),
    }
}

fn any_form(site: &mut Site) -> (Form, Option<u32>) {
    if site.rng.one_in(3) {
        return low_precision(site);
    }
    let (name, widths) = site.rng.pick(&[
        ("v_wmma_f32_16x16x4_f32", [8, 2, 2, 8]),
        ("v_wmma_f32_16x16x32_f16", [8, 8, 8, 8]),
        ("v_wmma_bf16_16x16x32_bf16", [4, 8, 8, 4]),
        ("v_wmma_bf16f32_16x16x32_bf16", [4, 8, 8, 8]),
        ("v_wmma_i32_16x16x64_iu8", [8, 8, 8, 8]),
        ("v_swmmac_f32_16x16x64_f16", [8, 8, 16, 1]),
        ("v_swmmac_f16_16x16x128_fp8_bf8", [4, 8, 16, 2]),
        ("v_swmmac_i32_16x16x128_iu8", [8, 8, 16, 2]),
    ]);
    (Form::new(name, widths), None)
}

fn write(site: &mut Site, (form, block): (Form, Option<u32>)) -> Operands {
    let mut operands = Operands::choose(site, &form);
    operands.write(site, &form, block);
    operands
}

#[test]
fn m7_spacing_on_a_straight_path() {
    check("M7", |site| {
        let producer = any_form(site);
        let producer = write(site, producer);
        for _ in 0..site.rng.u32(1..3) {
            fillers(site);
            consumer(site, &producer);
        }
    });
}

#[test]
fn m7_spacing_across_branches_and_calls() {
    check("M7", |site| {
        let form = any_form(site);
        across_branches_and_calls(site, form);
    });
}

#[test]
fn m8_completion_waits_across_branches_and_calls() {
    check("M8", |site| {
        let form = low_precision(site);
        across_branches_and_calls(site, form);
    });
}

fn across_branches_and_calls(site: &mut Site, (form, block): (Form, Option<u32>)) {
    let mut producer = Operands::choose(site, &form);
    let [first, second] = [(); 2].map(|()| site.label());
    match site.rng.u32(..4) {
        // Either path may be the short one.
        0 | 1 => {
            producer.write(site, &form, block);
            let nops = "v_nop\n".repeat(site.rng.usize(..10));
            emit!(
                site.code,
                "s_cbranch_scc{} {first}\n{nops}{first}:",
                site.rng.u32(..2)
            );
            consumer(site, &producer);
        }
        // The consumer is at the top of a loop, and the producer at its bottom.
        2 => {
            let (count, start) = (site.sgpr_with(0), site.banks().0);
            emit!(site.code, "{first}:");
            consumer(site, &producer);
            producer.write(site, &form, block);
            site.switch_to(start);
            emit!(
                site.code,
                "s_xor_b32 s{count}, s{count}, 1\ns_cbranch_scc1 {first}"
            );
        }
        // One of the two is in a subroutine, entered and left in bank 0.
        _ => {
            let (link, is_inside) = (site.fresh_sgprs(2), site.rng.bool());
            if !is_inside {
                producer.write(site, &form, block);
            }
            site.switch_to(0);
            emit!(
                site.code,
                "s_call_i64 {}, {first}\ns_branch {second}\n{first}:",
                sgprs(link, 2)
            );
            match is_inside {
                true => producer.write(site, &form, block),
                false => consumer(site, &producer),
            }
            site.switch_to(0);
            emit!(
                site.code,
                "s_set_pc_i64 {0}\n{second}:\ns_mov_b64 {0}, 0",
                sgprs(link, 2)
            );
            consumer(site, &producer);
        }
    }
}

/// Instructions of which some give a slot and some do not.
fn fillers(site: &mut Site) {
    for _ in 0..site.rng.pick(&[0, 1, 3, 4, 7, 8]) {
        match site.rng.u32(..6) {
            0 => emit!(site.code, "s_nop 7"),
            1 => {
                let other = site.fresh_vgprs(1);
                site.select(&[(SRC0, other), (SRC1, other)]);
                emit!(site.code, "ds_store_b32 {other}, {other}\ns_wait_dscnt 0");
            }
            2 | 3 => {
                let other = site.fresh_vgprs(1);
                site.select(&[(DST, other)]);
                emit!(site.code, "v_mov_b32 {other}, 1");
            }
            _ => emit!(site.code, "v_nop"),
        }
    }
}

/// One register of a tuple, often at one of its ends.
fn one_of(site: &mut Site, tuple: Vgprs) -> Vgprs {
    let any = site.rng.u32(..tuple.count);
    tuple.part(site.rng.pick(&[0, any, tuple.count - 1]), 1)
}

/// An instruction that depends on the producer.
fn consumer(site: &mut Site, producer: &Operands) {
    let Operands { d, a, b, c, scales } = producer;
    let all: Vec<_> = [d, a, b]
        .into_iter()
        .chain(c)
        .chain(scales)
        .copied()
        .collect();
    let tuple = site.rng.pick(&all);
    let (read, written, other) = (one_of(site, *d), one_of(site, tuple), site.fresh_vgprs(1));
    match site.rng.u32(..6) {
        0 => {
            site.select(&[(SRC1, read), (DST, other)]);
            emit!(site.code, "v_add_nc_u32 {other}, 1, {read}");
        }
        1 => {
            site.select(&[(SRC0, read)]);
            emit!(
                site.code,
                "v_readlane_b32 s{}, {read}, 3",
                site.fresh_sgprs(1)
            );
        }
        2 => {
            site.select(&[(DST, written)]);
            emit!(site.code, "v_mov_b32 {written}, 0x38383838");
        }
        // Only the second half depends on it.
        3 => {
            let pair = site.fresh_vgprs(2);
            site.select(&[(SRC0, read), (DST, pair)]);
            let (x, y) = (pair.part(0, 1), pair.part(1, 1));
            emit!(
                site.code,
                "v_dual_mov_b32 {x}, 1 :: v_dual_mov_b32 {y}, {read}"
            );
        }
        _ => {
            let (form, block) = any_form(site);
            let mut operands = Operands::choose(site, &form);
            match site.rng.u32(..3) {
                0 => operands.a = site.vgprs_over(*d, operands.a.count),
                1 => operands.b = site.vgprs_over(*d, operands.b.count),
                _ => operands.c = Some(site.vgprs_over(*d, form.widths[3])),
            }
            operands.write(site, &form, block);
        }
    }
}

#[test]
fn m8_completion_waits() {
    check("M8", |site| {
        let (form, block) = low_precision(site);
        let mut operands = Operands::choose(site, &form);
        operands.write(site, &form, block);
        match site.rng.u32(..3) {
            0 => {}
            1 => {
                let next = low_precision(site);
                write(site, next);
            }
            // The next one accumulates onto the pending result.
            _ => {
                operands.c = Some(operands.d);
                operands.write(site, &form, block);
            }
        }
        // Waits that will do, and waits that will not.
        let wait = site.rng.pick(&[
            "",
            "s_wait_alu 0x0F9F",
            "s_wait_xcnt 0\ns_wait_alu 0",
            "s_wait_alu 0x1F9F",
            "s_wait_alu 0xFF83",
            "s_nop 0\ns_wait_alu 0x0F9F",
            "s_cbranch_execnz #\ns_wait_alu 0x0F9F\n#:",
        ]);
        emit!(site.code, "{}", wait.replace('#', &site.label()));
        fillers(site);
        consumer(site, &operands);
    });
}
