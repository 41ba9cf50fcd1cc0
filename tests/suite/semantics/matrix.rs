//! Matrix instructions that A0 lacks or needs in another form: M1 to M6.

use fastrand::Rng;

use super::Draw;
use super::site::{DST, SRC0, SRC1, SRC2, Site, Vgprs};
use super::trial::check;

/// Each input format of the f8f6f4 instruction, with the VGPRs that it takes.
const FORMATS: [(&str, u32); 5] = [
    ("FP8", 16),
    ("BF8", 16),
    ("FP6", 12),
    ("BF6", 12),
    ("FP4", 8),
];
const FLOATS: [&str; 9] = [
    "0", "0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0",
];

/// A matrix instruction whose registers are yet to be chosen.
pub struct Form {
    pub name: String,
    /// The VGPRs of D, A, B, and C or the sparse index.
    pub widths: [u32; 4],
    pub modifiers: String,
}

impl Form {
    pub fn new(name: impl Into<String>, widths: [u32; 4]) -> Self {
        Self {
            name: name.into(),
            widths,
            modifiers: String::new(),
        }
    }

    pub fn f8f6f4(rng: &mut Rng) -> Self {
        let ((a, a_width), (b, b_width)) = (rng.pick(&FORMATS), rng.pick(&FORMATS));
        Self {
            modifiers: format!("matrix_a_fmt:MATRIX_FMT_{a} matrix_b_fmt:MATRIX_FMT_{b}"),
            ..Self::new("v_wmma_f32_16x16x128_f8f6f4", [8, a_width, b_width, 8])
        }
    }

    /// One of the four pairings of FP8 and BF8.
    pub fn bytes(rng: &mut Rng, result: &str, depth: u32) -> Self {
        let (a, b) = (rng.pick(&["fp8", "bf8"]), rng.pick(&["fp8", "bf8"]));
        let width = if result == "f16" { 4 } else { 8 };
        Self {
            modifiers: [" matrix_a_reuse", " matrix_b_reuse"]
                .map(|hint| rng.maybe(hint))
                .concat(),
            ..Self::new(
                format!("v_wmma_{result}_16x16x{depth}_{a}_{b}"),
                [width, depth / 8, depth / 8, width],
            )
        }
    }

    pub fn tall() -> Self {
        Self::new("v_wmma_f32_32x16x128_f4", [16, 16, 8, 16])
    }
}

/// The registers of an instruction that was written.
pub struct Operands {
    pub d: Vgprs,
    pub a: Vgprs,
    pub b: Vgprs,
    /// C or the sparse index, unless it is a constant.
    pub c: Option<Vgprs>,
    pub scales: Vec<Vgprs>,
}

/// Four bytes that are ordinary numbers in every format, so that sums neither vanish nor turn NaN.
fn mild(rng: &mut Rng) -> u32 {
    u32::from_le_bytes([(); 4].map(|()| rng.u8(0x2C..0x48) | rng.u8(..2) << 7))
}

impl Operands {
    pub fn choose(site: &mut Site, form: &Form) -> Self {
        site.exec = u32::MAX;
        let [d, a, b, c] = form.widths;
        let d = site.fresh_vgprs(d);
        let [a, b] = [a, b].map(|count| {
            if site.rng.bool() {
                site.any_vgprs(count)
            } else {
                site.fresh_vgprs(count)
            }
        });
        let c = match site.rng.u32(..3) {
            0 if !form.name.contains("swmmac") => None,
            1 if c == d.count => Some(d),
            _ => Some(site.any_vgprs(c)),
        };
        for tuple in [a, b].into_iter().chain(c) {
            site.fill(tuple, mild);
        }
        // A few elements are anything: huge, subnormal, infinite or NaN.
        for tuple in [a, b].into_iter().chain(c) {
            for _ in 0..site.rng.pick(&[0, 2, 8]) {
                let byte = site
                    .rng
                    .pick(&[0x7C, 0xFC, 0x7B, 0x7E, 0xFA, 0xFF, 0x01, 0x80]);
                let lanes = site.vgprs.get_mut(&site.rng.u32(tuple.range())).unwrap();
                let (lane, shift) = (site.rng.usize(..32), 8 * site.rng.u32(..4));
                lanes[lane] = lanes[lane] & !(0xFF << shift) | byte << shift;
            }
        }
        Self {
            d,
            a,
            b,
            c,
            scales: Vec::new(),
        }
    }

    /// Writes the instruction. A scaled one has blocks of 32 or 16.
    pub fn write(&mut self, site: &mut Site, form: &Form, block: Option<u32>) {
        let constant = site
            .rng
            .pick(&FLOATS[..if form.name.contains("iu8") { 1 } else { 9 }]);
        self.write_with(site, form, block, constant);
    }

    fn write_with(&mut self, site: &mut Site, form: &Form, block: Option<u32>, constant: &str) {
        let Self { d, a, b, c, .. } = *self;
        let mut roles = vec![(DST, d), (SRC0, a), (SRC1, b)];
        roles.extend(c.map(|c| (SRC2, c)));
        site.select(&roles);
        if let Some(block) = block {
            self.write_prefix(site, block);
        }
        let c = c.map_or(constant.into(), |c| c.to_string());
        let mut modifiers = form.modifiers.clone();
        if form.name.contains("x128_") && form.name.starts_with("v_wmma") {
            modifiers += &[" neg_lo:[0,0,1]", " neg_hi:[0,0,1]"]
                .map(|m| site.rng.maybe(m))
                .concat();
        }
        emit!(site.code, "{} {d}, {a}, {b}, {c} {modifiers}", form.name);
    }

    /// Raw words, because LLVM 22 knows only one of the three fillings of the unused source.
    fn write_prefix(&mut self, site: &mut Site, block: u32) {
        let [(a, a_format), (b, b_format)] = [(); 2].map(|()| self.scale(site, 32 / block));
        let rng = &mut site.rng;
        let opcode = if block == 16 { 0x3A } else { 0x35 };
        let (reuse, [a_row, b_row]) = (rng.u32(..4), [rng.u32(..2), rng.u32(..2)]);
        let low = 0xCC00_0000 | opcode << 16 | reuse << 13 | a_row << 11 | b_format << 8;
        let high = a_format << 29 | b_row << 27 | rng.pick(&[0, 0x80, 0x100]) << 18 | b << 9 | a;
        emit!(site.code, ".long {low:#x}, {high:#x}");
    }

    /// The selector and format of a scale operand. Neighbouring scales differ.
    fn scale(&mut self, site: &mut Site, count: u32) -> (u32, u32) {
        let format = site.rng.pick(&[0, 0, 1, 2]);
        let near_one = [124..131, 0x68..0x88, 0x28..0x48][format as usize].clone();
        let value = |rng: &mut Rng| u32::from_le_bytes([(); 4].map(|()| rng.u8(near_one.clone())));
        let selector = match site.rng.u32(..5) {
            0 => return (128, 0),
            1 => {
                let register = site.fresh_sgprs(count);
                site.sgprs.insert(register, value(&mut site.rng));
                register
            }
            _ => {
                // Scales are read from bank 0 whatever the mode.
                let over_d = site.rng.one_in(8).then(|| site.vgprs_over(self.d, count));
                let mut choices = over_d
                    .into_iter()
                    .chain(std::iter::repeat_with(|| site.fresh_vgprs(count)));
                let scale = choices.find(|tuple| tuple.bank() == 0).unwrap();
                site.fill(scale, value);
                self.scales.push(scale);
                256 + scale.first
            }
        };
        (selector, format)
    }
}

fn instruction(site: &mut Site, form: &Form, block: Option<u32>) -> Operands {
    let mut operands = Operands::choose(site, form);
    operands.write(site, form, block);
    operands
}

fn f8f6f4(site: &mut Site, block: Option<u32>) {
    let form = Form::f8f6f4(&mut site.rng);
    instruction(site, &form, block);
}

#[test]
fn m1_unused_prefix_source() {
    check("M1", |site| f8f6f4(site, Some(32)));
}

#[test]
fn m2_bare_f8f6f4() {
    check("M2", |site| f8f6f4(site, None));
}

#[test]
fn m3_k128_with_f32_result() {
    check("M3", |site| {
        let form = Form::bytes(&mut site.rng, "f32", 128);
        instruction(site, &form, None);
    });
}

#[test]
fn m4_k128_with_f16_result() {
    check("M4", |site| {
        let form = Form::bytes(&mut site.rng, "f16", 128);
        let mut operands = Operands::choose(site, &form);
        if operands.c.is_none() && site.rng.bool() {
            // These are other numbers as f32 than as f16.
            let constant = site.rng.pick(&["0.15915494", "1", "64", "-1", "-16"]);
            operands.write_with(site, &form, None, constant);
        } else {
            operands.write(site, &form, None);
        }
        (site.needs.vgprs, site.needs.sgprs, site.needs.known_banks) = (true, 1, true);
    });
}

#[test]
fn m4_keeps_denormals_in_every_mode() {
    check("M4", |site| {
        let form = Form::bytes(&mut site.rng, "f16", 128);
        let mut operands = Operands::choose(site, &form);
        // With few and tiny products, results keep the size of C, and some are halfway cases.
        for factor in [operands.a, operands.b] {
            site.fill(factor, |rng| {
                u32::from(rng.one_in(2)) * rng.pick(&[0x01, 0x82, 0x08, 0x10])
            });
        }
        if let Some(c) = operands.c {
            site.fill(c, |rng| {
                rng.u32(..) & rng.pick(&[!0, 0x83FF_87FF, 0xFC00_8003])
            });
        }
        site.directives = format!(".amdhsa_float_denorm_mode_16_64 {}", site.rng.u32(..4));
        let (mode, join) = (site.rng.u32(..16), site.label());
        match site.rng.u32(..4) {
            0 => emit!(site.code, "s_denorm_mode {mode}"),
            1 => emit!(
                site.code,
                "s_cbranch_scc0 {join}\ns_denorm_mode {mode}\n{join}:"
            ),
            _ => {}
        }
        operands.write(site, &form, None);
        (site.needs.vgprs, site.needs.sgprs, site.needs.known_banks) = (true, 1, true);
    });
}

#[test]
fn m5_32_rows() {
    check("M5", |site| {
        let block = site.rng.pick(&[None, Some(32), Some(16)]);
        let Operands { d, a, b, c, scales } = instruction(site, &Form::tall(), block);
        let overwrites = |first: u32, second: u32| {
            let halves = [Some(a), c].into_iter().flatten();
            let mut sources = (halves.map(|v| v.part(second, 8))).chain(scales.iter().copied());
            b.overlaps(d.part(first, 8)) || sources.any(|v| v.overlaps(d.part(first, 8)))
        };
        site.needs.other_operands = overwrites(0, 8) && overwrites(8, 0);
        site.needs.known_banks = true;
    });
}

/// M6 is the decision to keep this instruction, so all that can be switched off is M1.
#[test]
fn m6_blocks_of_16_are_kept() {
    check("M1", |site| f8f6f4(site, Some(16)));
}
