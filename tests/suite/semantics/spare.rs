//! The registers of a kernel that its site does not use.
//!
//! A rewriter takes scratch from registers that are never named or are dead, so these are set up
//! to tempt it. One window of each kind meets a random fate after the site. The others are either
//! left unnamed or all given a value that the kernel reports at its end.

use std::collections::BTreeSet;

use super::Draw;
use super::site::{DST, SRC0, SRC1, SRC2, Site, Vgprs, sgprs, switch};

/// More than any one patch needs.
const VGPR_WINDOW: u32 = 12;
const SGPR_WINDOW: u32 = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fate {
    Unnamed,
    /// Given a value that nothing reads after the site.
    Abandoned,
    /// Written after the site, and then reported.
    Overwritten,
    /// The same, by writes that keep some of the old value. It only looks dead.
    PartlyOverwritten,
    Reported,
}

const FATES: [Fate; 6] = [
    Fate::Unnamed,
    Fate::Abandoned,
    Fate::Overwritten,
    Fate::PartlyOverwritten,
    Fate::PartlyOverwritten,
    Fate::Reported,
];

/// Where the windows are. The kernels that share a site share these too.
#[derive(Clone, Copy)]
pub struct Windows {
    vgprs: Option<Vgprs>,
    sgpr: u32,
}

impl Windows {
    pub fn around(site: &mut Site) -> Self {
        let within_a_bank = |found: &Vgprs| found.field() + found.count <= 256;
        Self {
            vgprs: (0..8).find_map(|_| site.unused_vgprs(VGPR_WINDOW).filter(within_a_bank)),
            sgpr: site.unused_sgprs(SGPR_WINDOW, 102),
        }
    }
}

/// One kernel's registers.
pub struct Registers {
    windows: Windows,
    vgpr_fate: Fate,
    sgpr_fate: Fate,
    pub names_vcc_hi: bool,
    /// Those that get a value at the start.
    pub vgprs: BTreeSet<u32>,
    pub sgprs: BTreeSet<u32>,
}

/// The mode in which every role uses `bank`.
fn all_in(bank: u32) -> u32 {
    [SRC0, SRC1, SRC2, DST]
        .iter()
        .map(|role| bank << role)
        .sum()
}

impl Registers {
    pub fn new(site: &mut Site, windows: Windows, allocation: u32) -> Self {
        let rng = &mut site.rng;
        let (vgpr_fate, sgpr_fate) = (rng.pick(&FATES), rng.pick(&FATES));
        let mut named = |site: BTreeSet<u32>, all: std::ops::Range<u32>, window: &[u32], fate| {
            let share = rng.pick(&[1, 1, 16]);
            let is_named = |register: &u32| match window.contains(register) {
                true => fate != Fate::Unnamed,
                false => site.contains(register) || rng.one_in(share),
            };
            all.filter(is_named).collect()
        };
        let window: Vec<_> = windows
            .vgprs
            .iter()
            .flat_map(|window| window.range())
            .collect();
        let vgprs = named(
            site.vgprs.keys().copied().collect(),
            0..allocation,
            &window,
            vgpr_fate,
        );
        let window: Vec<_> = (windows.sgpr..windows.sgpr + SGPR_WINDOW).collect();
        let sgprs = named(
            site.sgprs.keys().copied().collect(),
            2..106,
            &window,
            sgpr_fate,
        );
        Self {
            windows,
            vgpr_fate,
            sgpr_fate,
            names_vcc_hi: !rng.one_in(3),
            vgprs,
            sgprs,
        }
    }

    /// Whether a window of VGPRs is sure to be free. Nothing is sure to be dead in a callee.
    pub fn has_free_vgprs(&self, in_callee: bool) -> bool {
        let is_dead = self.vgpr_fate == Fate::Abandoned && !in_callee;
        self.windows.vgprs.is_some() && (self.vgpr_fate == Fate::Unnamed || is_dead)
    }

    /// How many SGPRs are sure to be free. With several kernels, only the window is common.
    pub fn free_sgprs(&self, in_callee: bool) -> u32 {
        match self.sgpr_fate {
            Fate::Unnamed => SGPR_WINDOW,
            _ if in_callee => 0,
            Fate::Abandoned | Fate::Overwritten => SGPR_WINDOW,
            _ => u32::from(!self.names_vcc_hi),
        }
    }

    pub fn reported_vgprs(&self) -> impl Iterator<Item = u32> {
        let lost = self
            .windows
            .vgprs
            .filter(|_| self.vgpr_fate == Fate::Abandoned);
        let is_lost = move |register: &u32| lost.is_some_and(|w| w.range().contains(register));
        self.vgprs
            .iter()
            .copied()
            .filter(move |register| !is_lost(register))
    }

    pub fn reported_sgprs(&self) -> impl Iterator<Item = u32> {
        let lost = self
            .sgpr_window()
            .filter(|_| self.sgpr_fate == Fate::Abandoned);
        let lost: Vec<_> = lost.collect();
        self.sgprs
            .iter()
            .copied()
            .filter(move |register| !lost.contains(register))
    }

    fn sgpr_window(&self) -> impl Iterator<Item = u32> {
        (self.windows.sgpr..self.windows.sgpr + SGPR_WINDOW)
            .filter(|_| self.sgpr_fate != Fate::Unnamed)
    }

    fn vgpr_window(&self) -> Option<Vgprs> {
        self.windows
            .vgprs
            .filter(|_| self.vgpr_fate != Fate::Unnamed)
    }

    /// Work on a window that is still under way when the site runs. It starts and ends in bank 0.
    pub fn work_in_flight(&self, site: &mut Site) -> String {
        let mut code = String::new();
        let Some(window) = self.vgpr_window().filter(|_| !site.rng.one_in(3)) else {
            let first = self.windows.sgpr;
            if self.sgpr_fate != Fate::Unnamed {
                let (address, data) = (sgprs(first + 4, 2), sgprs(first, 4));
                emit!(
                    code,
                    "s_mov_b64 {address}, s[0:1]\ns_load_b128 {data}, {address}, 0"
                );
            }
            return code;
        };
        code += &switch(0, all_in(window.bank()));
        if site.exec == u32::MAX && site.rng.bool() {
            let (low, high) = (window.part(0, 8), window.part(4, 8));
            emit!(code, "v_wmma_f32_16x16x32_f16 {high}, {low}, {low}, 0");
        } else {
            let template = site.rng.pick(&[
                "global_load_addtid_b32 @, s[0:1]",
                "global_store_addtid_b32 @, s[0:1]",
                "ds_load_b32 @, @",
                "ds_store_b32 @, @",
            ]);
            code += &for_each(window, template);
        }
        code + &switch(all_in(window.bank()), 0)
    }

    /// Carries out the windows' fates, from the mode `banks` back to that mode.
    pub fn meet_fates(&self, site: &mut Site, banks: u32) -> String {
        let (rng, mut code) = (&mut site.rng, String::new());
        let skip = format!(".L{}_skip{}", site.name, rng.u32(..));
        let template = match self.sgpr_fate {
            Fate::Overwritten => "s_mov_b32 @, 7",
            Fate::PartlyOverwritten => rng.pick(&[
                "s_cmp_eq_u32 0, 1\ns_cmov_b32 @, 7",
                "s_bitset1_b32 @, 3",
                "s_mulk_i32 @, 3",
                "s_cmp_eq_u32 0, 0\ns_cbranch_scc1 #\ns_mov_b32 @, 7\n#:",
            ]),
            _ => "",
        };
        for register in self.sgpr_window() {
            let lines = template.replace('#', &format!("{skip}_{register}"));
            emit!(code, "{}", lines.replace('@', &format!("s{register}")));
        }
        let Some(window) = self.vgpr_window() else {
            return code;
        };
        let other_exec = format!("s_mov_b32 exec_lo, {:#x}\n", rng.u32(..));
        let (before, template) = match self.vgpr_fate {
            Fate::Overwritten => (
                rng.maybe("s_mov_b32 exec_lo, -1\n"),
                rng.pick(&["v_mov_b32 @, 7", "global_load_addtid_b32 @, s[0:1]"]),
            ),
            Fate::PartlyOverwritten => rng.pick(&[
                (other_exec.as_str(), "v_mov_b32 @, 7"),
                (other_exec.as_str(), "global_load_addtid_b32 @, s[0:1]"),
                (other_exec.as_str(), "v_mov_b32 @, 7\nv_add_nc_u32 @, 1, @"),
                ("", "v_writelane_b32 @, 7, 5"),
                ("", "v_cvt_pk_fp8_f32 @, 1.0, 2.0"),
                ("s_mov_b32 m0, 0\n", "v_fmac_f32_e64 @, m0, 0"),
            ]),
            _ => return code,
        };
        let mode = all_in(window.bank());
        code + before + &switch(banks, mode) + &for_each(window, template) + &switch(mode, banks)
    }
}

/// `template` once for each register, which `@` stands for.
fn for_each(window: Vgprs, template: &str) -> String {
    let line = |offset| template.replace('@', &window.part(offset, 1).to_string()) + "\n";
    (0..window.count).map(line).collect()
}
