//! Puts a site into whole kernels, with random surroundings.
//!
//! A kernel gives its registers their values, reaches the site by one of several routes, and then
//! reports everything that is meant to be live: scalars as markers, and VGPR n as 128 bytes at
//! offset 128 n of the buffer, which is also where its value came from.

use super::Draw;
use super::site::{DST, Needs, SRC1, Site, sgprs, switch};
use super::spare::{Registers, Windows};
use crate::machine::{BUFFER, Kernel, Launch};

/// The most VGPRs with which a workgroup of up to each size still fits.
const MOST_VGPRS: [(u32, u32); 8] = [
    (128, 1024),
    (256, 512),
    (384, 336),
    (512, 256),
    (640, 192),
    (768, 160),
    (896, 144),
    (1024, 128),
];

/// Loads in a site may read this much of the buffer.
pub const BUFFER_BYTES: u32 = 2048;

const WAIT_FOR_ALL: &str = "s_wait_idle\ns_wait_alu 0\n";

pub fn most_vgprs(workgroup: u32) -> u32 {
    MOST_VGPRS
        .iter()
        .find(|(size, _)| workgroup <= *size)
        .unwrap()
        .1
}

pub struct Case {
    pub name: String,
    pub code: String,
    /// The site's part of the code, for messages.
    pub site: String,
    /// The kernels that reach the site, and what each is launched with.
    pub kernels: Vec<(Kernel, Launch)>,
    /// Whether the surroundings lack something that the patch may depend on.
    pub may_be_refused: bool,
}

struct Frame {
    site: Site,
    /// Whether the frame may write MODE, which makes any object grow.
    writes_mode: bool,
    scc: bool,
    scc_is_live: bool,
    banks_are_known: bool,
    /// The first register of the return address, if the site is in a function.
    link: Option<u32>,
}

pub fn frame(mut site: Site, writes_mode: bool) -> Case {
    let mut frame = Frame {
        writes_mode,
        scc: site.rng.bool(),
        scc_is_live: site.rng.bool(),
        banks_are_known: true,
        link: site.rng.one_in(5).then(|| site.fresh_sgprs(2)),
        site,
    };
    let (name, limit) = (frame.site.name.clone(), frame.site.limit);
    let windows = Windows::around(&mut frame.site);
    let core = frame.approach() + &frame.site.code;
    let (mut code, mut allocations) = (String::new(), vec![limit]);
    if let Some(link) = frame.link {
        let (back, link) = (switch(frame.site.banks().1, 0), sgprs(link, 2));
        emit!(
            code,
            ".type {name}_f,@function\n{name}_f:\n{core}{back}s_set_pc_i64 {link}"
        );
        emit!(code, ".size {name}_f, . - {name}_f");
        allocations.push((limit + frame.site.rng.pick(&[0, 16, 48, 256])).min(1024));
    }
    let in_callee = frame.link.is_some();
    let grown = allocations.last().unwrap() + 16;
    let (mut can_grow, mut has_vgprs, mut free_sgprs) = (true, true, u32::MAX);
    let mut kernels = Vec::new();
    for (index, allocation) in allocations.into_iter().enumerate() {
        let registers = Registers::new(&mut frame.site, windows, allocation);
        let kernel = frame.declare(format!("{name}_k{index}"), &registers, allocation);
        code += &frame.kernel(&kernel, &registers, &core);
        can_grow &= grown <= most_vgprs(kernel.workgroup);
        has_vgprs &= registers.has_free_vgprs(in_callee);
        free_sgprs = free_sgprs.min(registers.free_sgprs(in_callee));
        kernels.push((kernel, frame.launch(allocation)));
    }
    let Needs {
        vgprs,
        sgprs,
        known_banks,
        dead_scc,
        other_operands,
    } = frame.site.needs;
    let may_be_refused = other_operands
        || vgprs && !has_vgprs && !can_grow
        || sgprs > free_sgprs
        || known_banks && !frame.banks_are_known
        || dead_scc && (frame.scc_is_live || in_callee);
    Case {
        name,
        code,
        site: core,
        kernels,
        may_be_refused,
    }
}

impl Frame {
    fn declare(&mut self, name: String, registers: &Registers, allocation: u32) -> Kernel {
        let rng = &mut self.site.rng;
        let named = registers.vgprs.last().map_or(0, |last| last + 1);
        let vgprs = named.max(allocation - rng.u32(..16));
        let fitting = MOST_VGPRS.iter().filter(|(_, most)| *most >= allocation);
        let sizes: Vec<_> = fitting.map(|(size, _)| *size).collect();
        let size = if rng.bool() {
            *sizes.last().unwrap()
        } else {
            rng.pick(&sizes)
        };
        Kernel {
            workgroup: size - rng.pick(&[0, 0, 96, 127]),
            directives: format!(
                ".amdhsa_fp16_overflow {}\n{}",
                rng.u32(..2),
                self.site.directives
            ),
            keys: self.site.keys.clone(),
            ..Kernel::new(
                name,
                vgprs,
                registers.sgprs.last().map_or(2, |last| last + 1),
            )
        }
    }

    fn launch(&mut self, allocation: u32) -> Launch {
        let mut buffer = vec![0; (128 * allocation).max(BUFFER_BYTES) as usize];
        self.site.rng.fill(&mut buffer);
        for (register, lanes) in &self.site.vgprs {
            let bytes = lanes.map(u32::to_le_bytes);
            buffer[128 * *register as usize..][..128].copy_from_slice(bytes.as_flattened());
        }
        Launch {
            buffer,
            cluster_id: self.site.cluster_id,
            first_at_barriers: self.site.rng.bool(),
            ..Launch::default()
        }
    }

    /// From bank mode 0 to the site's first instruction.
    fn approach(&mut self) -> String {
        let (banks, label) = (self.site.banks().0, self.site.label());
        let taken = self.site.rng.bool();
        let branch = format!("s_cbranch_scc{} {label}", u32::from(self.scc == taken));
        let in_mode_order = u32::from((banks as u8).rotate_left(2)) << 12;
        match self.site.rng.u32(..8) {
            0 | 1 => format!(
                "{}{branch}\n{}\n{label}:\n",
                switch(0, banks),
                self.site.decoy
            ),
            // Two paths disagree on the mode, and the one that runs has the right one.
            2 => {
                self.banks_are_known = false;
                let other = banks ^ self.site.rng.u32(1..4) << (2 * self.site.rng.u32(..4));
                let (first, second) = if taken {
                    (banks, other)
                } else {
                    (other, banks)
                };
                format!(
                    "{}{branch}\n{}{label}:\n",
                    switch(0, first),
                    switch(first, second)
                )
            }
            3 if self.writes_mode => {
                format!("s_wait_xcnt 0\ns_setreg_imm32_b32 hwreg(1, 0, 4), {in_mode_order:#x}\n")
            }
            _ => switch(0, banks),
        }
    }

    fn kernel(&mut self, kernel: &Kernel, registers: &Registers, core: &str) -> String {
        let mut code = kernel.label() + &self.opening(registers);
        let mut in_flight = String::new();
        if self.site.rng.bool() {
            in_flight = registers.work_in_flight(&mut self.site);
        }
        emit!(code, "{in_flight}s_cmp_eq_u32 1, {}", u32::from(self.scc));
        let (core, banks) = match self.link {
            Some(link) => (self.call(link), 0),
            None => (core.to_owned(), self.site.banks().1),
        };
        let ending = self.ending(registers, banks, !in_flight.is_empty());
        let (start, end) = (self.site.label(), self.site.label());
        match self.site.rng.u32(..4) {
            0 => emit!(
                code,
                "s_branch {start}\n{end}:\n{ending}{start}:\n{core}s_branch {end}"
            ),
            // Everything is dead on the path that falls through.
            1 => emit!(
                code,
                "{core}s_cbranch_execnz {end}\ns_cbranch_execz {end}\ns_endpgm\n{end}:\n{ending}"
            ),
            _ => emit!(code, "{core}{ending}"),
        }
        code + &format!(".size {0}, . - {0}\n", kernel.name)
    }

    fn call(&mut self, link: u32) -> String {
        let (name, link) = (&self.site.name, sgprs(link, 2));
        if self.site.rng.bool() {
            return format!("s_call_i64 {link}, {name}_f\n");
        }
        format!(
            "s_get_pc_i64 {link}
            s_add_nc_u64 {link}, {link}, {name}_f@rel64+4
            s_swap_pc_i64 {link}, {link}\n"
        )
    }

    fn opening(&mut self, registers: &Registers) -> String {
        let (site, mut code) = (&mut self.site, String::new());
        if self.writes_mode {
            emit!(code, "s_setreg_imm32_b32 hwreg(1, 25, 1), 1");
            if site.rng.one_in(3) {
                emit!(
                    code,
                    "s_setreg_imm32_b32 hwreg(1, 23, 1), {}",
                    site.rng.u32(..2)
                );
            }
        }
        if site.rng.one_in(3) {
            emit!(
                code,
                "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), 2"
            );
        }
        code += &transfer("load", DST, registers.vgprs.iter().copied(), 0);
        for register in &registers.sgprs {
            let value = site
                .sgprs
                .get(register)
                .copied()
                .unwrap_or(site.rng.u32(..));
            emit!(code, "s_mov_b32 s{register}, {value:#x}");
        }
        if registers.names_vcc_hi {
            emit!(code, "s_mov_b32 vcc_hi, {:#x}", site.rng.u32(..));
        }
        emit!(
            code,
            "s_mov_b32 vcc_lo, {:#x}\ns_mov_b32 m0, {:#x}",
            site.rng.u32(..),
            site.m0
        );
        code + WAIT_FOR_ALL + &format!("s_mov_b32 exec_lo, {:#x}\n", site.exec)
    }

    fn ending(&mut self, registers: &Registers, banks: u32, windows_are_busy: bool) -> String {
        let report = |register: &str| format!("s_mov_b32 m0, {register}\ns_ttracedata\n");
        let mut code = String::from("s_ttracedata\ns_wait_xcnt 0\n");
        if !self.scc_is_live {
            emit!(code, "s_cmp_eq_u32 0, 0");
        }
        emit!(
            code,
            "s_cselect_b32 m0, 1, 0\ns_ttracedata\n{}",
            report("exec_lo")
        );
        emit!(code, "s_getreg_b32 m0, hwreg(1)\ns_ttracedata");
        if windows_are_busy {
            code += WAIT_FOR_ALL;
        }
        code += &registers.meet_fates(&mut self.site, banks);
        code += WAIT_FOR_ALL;
        // A return address is allowed to change.
        let is_link = |register: &u32| self.link == Some(register & !1);
        for register in registers
            .reported_sgprs()
            .filter(|register| !is_link(register))
        {
            code += &report(&format!("s{register}"));
        }
        code += &["s0", "s1", "vcc_lo"].map(report).concat();
        if registers.names_vcc_hi {
            code += &report("vcc_hi");
        }
        emit!(code, "s_mov_b64 s[0:1], {BUFFER:#x}\ns_mov_b32 exec_lo, -1");
        code + &transfer("store", SRC1, registers.reported_vgprs(), banks) + "s_endpgm\n"
    }
}

/// Loads or stores each register at its place in the buffer, from the mode `banks` to mode 0.
fn transfer(verb: &str, role: u32, registers: impl Iterator<Item = u32>, mut banks: u32) -> String {
    let mut code = String::new();
    for register in registers {
        let needed = (register / 256) << role;
        code += &switch(std::mem::replace(&mut banks, needed), needed);
        let (field, offset) = (register % 256, 128 * register);
        emit!(
            code,
            "global_{verb}_addtid_b32 v{field}, s[0:1] offset:{offset}"
        );
    }
    code + &switch(banks, 0)
}
