//! Barriers, the flat-scratch base, MODE writes, long branches and sleeps: R3, and R8 to R11.

use super::Draw;
use super::site::{DST, SRC0, SRC1, SRC2, Site, sgprs, switch};
use super::trial::check;

#[test]
fn r3_first_at_barrier() {
    check("R3", |site| {
        let id = site.rng.pick(&["-1", "-3", "1", "m0"]);
        site.m0 %= 16;
        site.needs.dead_scc = id == "-3";
        emit!(
            site.code,
            "s_barrier_signal_isfirst {id}\ns_barrier_wait -1\ns_wait_kmcnt 0"
        );
    });
}

// LLVM 22 cannot assemble a 64-bit read of selector 231, so these sites are raw words.
const BASE_SELECTORS: [u32; 2] = [230, 231];

#[test]
fn r8_scalar_reads_of_the_flat_scratch_base() {
    check("R8", |site| {
        let (destination, other) = (site.fresh_sgprs(2), site.fresh_sgprs(2));
        let base = site.rng.pick(&BASE_SELECTORS);
        let sources = site
            .rng
            .pick(&[other << 8 | base, base << 8 | other, base << 8 | 231]);
        let (s_mov_b64, s_add_nc_u64, s_cmp_eq_u64) = (0xBE80_0100, 0xA980_0000, 0xBF10_0000);
        let word = site.rng.pick(&[
            s_mov_b64 | destination << 16 | base,
            s_add_nc_u64 | destination << 16 | sources,
            s_cmp_eq_u64 | 230 << 8 | base,
        ]);
        emit!(site.code, ".long {word:#x}");
        // Neither a 32-bit read nor a literal worth 231 is a trigger.
        emit!(
            site.code,
            "s_wait_alu 0\ns_mov_b32 s{other}, src_flat_scratch_base_hi"
        );
        emit!(
            site.code,
            "s_add_nc_u64 {0}, {0}, 231",
            sgprs(destination, 2)
        );
    });
}

#[test]
fn r8_vector_reads_of_the_flat_scratch_base() {
    check("R8", |site| {
        // A dual instruction's second half writes the third of these, in the same bank.
        let written = std::iter::repeat_with(|| site.fresh_vgprs(4)).find(|v| v.field() <= 252);
        let (destination, other) = (written.unwrap().part(0, 2), site.any_vgprs(2));
        let (d, o, v) = (destination.field(), other.field(), 256 + other.field());
        let (base, again) = (
            site.rng.pick(&BASE_SELECTORS),
            site.rng.pick(&BASE_SELECTORS),
        );
        let vop3 = |opcode: u32, d: u32, [a, b, c]: [u32; 3]| {
            vec![0xD400_0000 | opcode << 16 | d, a | b << 9 | c << 18]
        };
        let mask = site.fresh_sgprs(1);
        // The words, the roles of `other` and of the base, and whether the destination could
        // stand in for an SGPR pair.
        let forms: [(_, &[u32], &[u32], bool); 9] = [
            (vec![0x7E00_3A00 | d << 17 | base], &[], &[SRC0], true), // v_mov_b64
            (
                vec![0x5000_0000 | d << 17 | o << 9 | base],
                &[SRC1],
                &[SRC0],
                true,
            ), // v_add_nc_u64
            (vop3(0x128, d, [v, base, 0]), &[SRC0], &[SRC1], true),
            (
                vop3(0x252, d, [base, v, again]),
                &[SRC1],
                &[SRC0, SRC2],
                true,
            ), // v_lshl_add_u64
            (vop3(0x2FA, d, [v, 231, base]), &[SRC0], &[SRC2], true), // v_mad_nc_u64_u32
            (
                vec![0x2E00_0000 | d << 17 | o << 9 | base],
                &[SRC1],
                &[],
                false,
            ), // v_fmac_f64
            (vec![0x7CB2_0000 | o << 9 | base], &[SRC1], &[], false), // v_cmp_lt_u64
            (vop3(0x059, mask, [v, base, 0]), &[SRC0], &[], false),
            // v_dual_add_f64 :: v_dual_mov_b32 of zero
            (
                vec![0xCF84_8000 | base, o << 16 | 128, (d + 2) << 24 | d],
                &[SRC1],
                &[],
                false,
            ),
        ];
        let (words, other_roles, base_roles, can_stand_in) = &forms[site.rng.usize(..forms.len())];
        let shares_bank = site.rng.bool();
        let mut roles = vec![(DST, destination)];
        roles.extend(other_roles.iter().map(|&role| (role, other)));
        roles.extend(
            base_roles
                .iter()
                .filter(|_| shares_bank)
                .map(|&role| (role, destination)),
        );
        site.select(&roles);
        for word in words {
            emit!(site.code, ".long {word:#x}");
        }
        site.needs.known_banks = true;
        if !can_stand_in || !shares_bank || other.overlaps(destination) {
            site.needs.sgprs = 2;
        }
    });
}

#[test]
fn r9_mode_writes() {
    check("R9", |site| {
        let banks = site.banks().0;
        let (offset, size) = site.rng.pick(&[(0, 4), (4, 4), (23, 1), (25, 1), (0, 32)]);
        // Any write takes the banks from bits 19:12, so only offset 0 can keep them.
        let (new_banks, field) = (
            if offset == 0 { site.rng.u8(..) } else { 0 },
            site.rng.u32(..2),
        );
        let value = u32::from(new_banks.rotate_left(2)) << 12 | field;
        site.decoy = "v_nop\nv_nop".into();
        let before = site.rng.pick(&[
            "",
            "v_nop",
            "v_nop\nv_nop",
            "v_nop\nv_nop\ns_nop 0",
            "s_nop 1",
        ]);
        emit!(site.code, "{before}");
        if site.rng.bool() {
            emit!(
                site.code,
                "s_setreg_imm32_b32 hwreg(1, {offset}, {size}), {value:#x}"
            );
        } else {
            emit!(
                site.code,
                "s_setreg_b32 hwreg(1, {offset}, {size}), s{}",
                site.sgpr_with(value)
            );
        }
        emit!(
            site.code,
            "s_wait_xcnt 0\ns_getreg_b32 m0, hwreg(1)\n{}",
            switch(new_banks.into(), banks)
        );
    });
}

#[test]
fn r10_pc_additions() {
    check("R10", |site| {
        let [target, back, out] = [(); 3].map(|()| site.label());
        let filler = site.rng.pick(&[0, 1, 20, 2000]);
        let skipped = format!("s_ttracedata_imm 1\n.fill {filler}, 4, 0xBF800000");
        let add_pc = |site: &mut Site, to: &str| {
            let end = site.label();
            let (selector, size) = site.rng.pick(&[(254, ".quad"), (255, ".long")]);
            format!(".long 0xBE804B00 | {selector}\n{size} {to} - {end}\n{end}:")
        };
        match site.rng.u32(..16) {
            0 => {
                site.needs.other_operands = true;
                let pair = sgprs(site.fresh_sgprs(2), 2);
                emit!(
                    site.code,
                    "s_mov_b64 {pair}, 4\ns_add_pc_i64 {pair}\ns_ttracedata_imm 1"
                );
            }
            1..4 => emit!(site.code, "s_add_pc_i64 4\ns_ttracedata_imm 1"),
            4..10 => emit!(site.code, "{}\n{skipped}\n{target}:", add_pc(site, &target)),
            _ => {
                let [down, up, away] = [&back, &target, &out].map(|to| add_pc(site, to));
                emit!(
                    site.code,
                    "{down}\n{target}:\ns_ttracedata_imm 2\n{away}\n{skipped}"
                );
                emit!(
                    site.code,
                    "{back}:\ns_ttracedata_imm 3\n{up}\ns_ttracedata_imm 4\n{out}:"
                );
            }
        }
    });
}

#[test]
fn r11_sleeps_with_no_time_limit() {
    check("R11", |site| {
        emit!(
            site.code,
            "s_wait_xcnt 0\ns_monitor_sleep {}",
            site.rng.u16(..)
        );
    });
}
