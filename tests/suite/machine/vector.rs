//! Vector arithmetic in all its encodings, with the FP8 conversions.

use std::array::from_fn;

use super::float::{self, f32_bits, f32_value};
use super::wave::Type::{B32, B64, F16, F32, F64};
use super::wave::{NULL, Role, Type, VCC, Wave};

/// The bits that hardware gives for the UE5M3 NaN.
const UE5M3_NAN: u32 = 0x7FA3_D000;

/// One operation, whichever encoding held it. A dual instruction holds two.
struct Operation {
    name: &'static str,
    destination: u32,
    /// 9-bit selectors.
    sources: [u32; 3],
    /// Whether it is VOP3, the one encoding whose modifiers are modelled.
    has_modifiers: bool,
}

/// What one lane computes from.
struct Lane {
    index: u32,
    sources: [u64; 3],
    /// The destination's value, for operations that read it.
    old: u64,
    /// The `op_sel` bits.
    select: u32,
    clamp: bool,
    saturates_f16: bool,
    /// Whether MODE keeps f16 denormals, in inputs and in results.
    keeps_f16_denormals: [bool; 2],
    is_a0: bool,
}

/// The types of the sources, that of the result, and how to compute it.
type Meaning = (&'static [Type], Type, fn(&Lane) -> u64);

impl Lane {
    fn int(&self, source: usize) -> u32 {
        self.sources[source] as u32
    }

    fn float(&self, source: usize) -> f64 {
        f32_value(self.int(source))
    }

    fn double(&self, source: usize) -> f64 {
        f64::from_bits(self.sources[source])
    }

    /// A0 ignores the bit that selects UE5M3.
    fn fp8_format(&self) -> float::Format {
        if self.clamp && !self.is_a0 {
            float::UE5M3
        } else {
            float::FP8
        }
    }

    /// The destination with its `index`th field of `width` bits replaced.
    fn merged(&self, width: u32, index: u32, value: u32) -> u64 {
        let shift = width * index;
        self.old & !(((1 << width) - 1) << shift) | u64::from(value) << shift
    }

    /// The first source or the second, by IEEE 754's `minimum` and `maximum`.
    fn extreme(&self, wanted: std::cmp::Ordering) -> u64 {
        let (a, b) = (self.float(0), self.float(1));
        let chosen = if a.total_cmp(&b) == wanted { a } else { b };
        f32_bits(if a.is_nan() || b.is_nan() {
            f64::NAN
        } else {
            chosen
        })
        .into()
    }
}

fn flushed_f16(bits: u32, keeps_denormals: bool) -> u32 {
    let is_flushed = bits & 0x7C00 == 0 && !keeps_denormals;
    if is_flushed { bits & 0x8000 } else { bits }
}

fn integer_meaning(name: &str) -> Option<Meaning> {
    let binary = |compute: fn(&Lane) -> u64| (&[B32, B32][..], B32, compute);
    let ternary = |compute: fn(&Lane) -> u64| (&[B32, B32, B32][..], B32, compute);
    Some(match name {
        "v_mov_b32" => (&[B32], B32, |l| l.sources[0]),
        "v_mov_b64" => (&[B64], B64, |l| l.sources[0]),
        "v_and_b32" => binary(|l| l.sources[0] & l.sources[1]),
        "v_or_b32" => binary(|l| l.sources[0] | l.sources[1]),
        "v_xor_b32" => binary(|l| l.sources[0] ^ l.sources[1]),
        "v_add_nc_u32" => binary(|l| l.sources[0] + l.sources[1]),
        "v_sub_nc_u32" => binary(|l| l.sources[0].wrapping_sub(l.sources[1])),
        "v_mul_lo_u32" => binary(|l| l.sources[0] * l.sources[1]),
        "v_lshlrev_b32" => binary(|l| l.sources[1] << (l.int(0) % 32)),
        "v_lshrrev_b32" => binary(|l| l.sources[1] >> (l.int(0) % 32)),
        "v_ashrrev_i32" => binary(|l| (l.int(1) as i32 >> (l.int(0) % 32)) as u64),
        "v_min_u32" => binary(|l| l.sources[0].min(l.sources[1])),
        "v_max_u32" => binary(|l| l.sources[0].max(l.sources[1])),
        "v_min_i32" => binary(|l| (l.int(0) as i32).min(l.int(1) as i32) as u64),
        "v_max_i32" => binary(|l| (l.int(0) as i32).max(l.int(1) as i32) as u64),
        "v_mbcnt_lo_u32_b32" => {
            binary(|l| u64::from((l.int(0) & ((1 << l.index) - 1)).count_ones()) + l.sources[1])
        }
        "v_bfe_u32" => ternary(|l| l.sources[0] >> (l.int(1) % 32) & ((1 << (l.int(2) % 32)) - 1)),
        "v_bfi_b32" => ternary(|l| l.sources[0] & l.sources[1] | !l.sources[0] & l.sources[2]),
        "v_lshl_add_u32" => ternary(|l| (l.sources[0] << (l.int(1) % 32)) + l.sources[2]),
        "v_and_or_b32" => ternary(|l| l.sources[0] & l.sources[1] | l.sources[2]),
        "v_lshl_or_b32" => ternary(|l| l.sources[0] << (l.int(1) % 32) | l.sources[2]),
        "v_perm_b32" => ternary(|l| {
            let bytes = (l.sources[0] << 32 | l.sources[1]).to_le_bytes();
            let picked = l
                .int(2)
                .to_le_bytes()
                .map(|select| match usize::from(select) {
                    select @ 0..8 => bytes[select],
                    select @ 8..12 => 0xFF * (bytes[2 * select - 15] >> 7),
                    12 => 0,
                    _ => 0xFF,
                });
            u32::from_le_bytes(picked).into()
        }),
        "v_add_nc_u64" => (&[B64, B64], B64, |l| {
            l.sources[0].wrapping_add(l.sources[1])
        }),
        "v_lshl_add_u64" => (&[B64, B32, B64], B64, |l| {
            (l.sources[0] << (l.int(1) % 8)).wrapping_add(l.sources[2])
        }),
        "v_mad_nc_u64_u32" => (&[B32, B32, B64], B64, |l| {
            (l.sources[0] * l.sources[1]).wrapping_add(l.sources[2])
        }),
        "v_perm_pk16_b4_u4" => (&[B32, B32, B64], B64, |l| {
            let table = l.sources[0] << 32 | l.sources[1];
            let entry = |at: u32| (table >> (4 * (l.sources[2] >> at & 15)) & 15) << at;
            (0..64).step_by(4).map(entry).sum()
        }),
        "v_cmp_lt_u64" => (&[B64, B64], B32, |l| (l.sources[0] < l.sources[1]).into()),
        _ => return None,
    })
}

fn float_meaning(name: &str) -> Option<Meaning> {
    Some(match name {
        "v_add_f64" => (&[F64, F64], F64, |l| (l.double(0) + l.double(1)).to_bits()),
        "v_fmac_f64" => (&[F64, F64], F64, |l| {
            l.double(0)
                .mul_add(l.double(1), f64::from_bits(l.old))
                .to_bits()
        }),
        "v_fmac_f32" => (&[F32, F32], F32, |l| {
            f32_bits(l.float(0) * l.float(1) + f32_value(l.old as u32)).into()
        }),
        "v_minimum_f32" => (&[F32, F32], F32, |l| l.extreme(std::cmp::Ordering::Less)),
        "v_maximum_f32" => (&[F32, F32], F32, |l| l.extreme(std::cmp::Ordering::Greater)),
        "v_cvt_f32_u32" => (&[B32], F32, |l| f32_bits(l.int(0).into()).into()),
        "v_cvt_f32_f16" => (&[F16], F32, |l| {
            let input = flushed_f16(l.int(0), l.keeps_f16_denormals[0]);
            f32_bits(float::F16.value(input)).into()
        }),
        "v_cvt_pk_f16_f32" => (&[F32, F32], B32, |l| {
            // Unlike a matrix instruction, this keeps true infinities under FP16_OVFL.
            let half = |x: f64| float::F16.nearest(x, l.saturates_f16 && x.is_finite());
            let half = |x| flushed_f16(half(x), l.keeps_f16_denormals[1]);
            (half(l.float(0)) | half(l.float(1)) << 16).into()
        }),
        "v_cvt_pk_fp8_f32" => (&[F32, F32], B32, |l| {
            let byte = |source| l.fp8_format().nearest(l.float(source), l.saturates_f16);
            l.merged(16, l.select >> 3, byte(0) | byte(1) << 8)
        }),
        "v_cvt_sr_fp8_f32" => (&[F32, B32], B32, |l| {
            let byte = l
                .fp8_format()
                .stochastic(l.float(0), l.int(1), l.saturates_f16);
            l.merged(8, l.select >> 2, byte)
        }),
        "v_cvt_f32_fp8" => (&[B32], F32, |l| {
            let byte = (l.select >> 1 & 1) + 2 * (l.select & 1);
            let value = l.fp8_format().value(l.int(0) >> (8 * byte));
            if value.is_nan() {
                UE5M3_NAN
            } else {
                f32_bits(value)
            }
            .into()
        }),
        _ => return None,
    })
}

impl Wave<'_> {
    pub fn vector_instruction(&mut self) {
        if self.step.name == "v_nop" {
            return;
        }
        let operations = self.operations();
        if self.step.name.starts_with("v_cvt_scale_pk") {
            return self.scaled_conversion();
        }
        if self.step.name.contains("lane") {
            return self.cross_lane(operations[0].destination, operations[0].sources);
        }
        // Both halves of a dual instruction read before either writes.
        let mut results = vec![self.compute(&operations[0])];
        if let Some(second) = operations.get(1) {
            let first_reads = self.step.reads.len();
            results.push(self.compute(second));
            let reads_last = self.step.reads[first_reads..].contains(&self.last_vgpr());
            if self.launch.has_shared_hazards && results[0].0.is_wide() && reads_last {
                self.fail("its second half reads the last VGPR wrongly");
            }
        }
        for (operation, (kind, values)) in operations.iter().zip(results) {
            if operation.name.starts_with("v_cmp_") {
                let mask = self.active_lanes().map(|lane| values[lane] << lane).sum();
                self.set_scalar(operation.destination, B32, mask);
            } else {
                let halves = [0, 32].map(|shift| values.map(|value| (value >> shift) as u32));
                let first = self.banked(Role::Dst, operation.destination);
                self.set_vgprs(first, &halves[..1 + usize::from(kind.is_wide())]);
            }
        }
    }

    fn operations(&self) -> Vec<Operation> {
        let step = &self.step;
        let field = |high, low| step.field(high, low);
        let short = |name, destination, first, second: u32| Operation {
            name,
            destination,
            sources: [first, 256 + second, NULL],
            has_modifiers: false,
        };
        let dual = |opcode| match opcode {
            0x00 => "v_fmac_f32",
            0x08 => "v_mov_b32",
            0x10 => "v_add_nc_u32",
            0x11 => "v_lshlrev_b32",
            0x14 => "v_sub_nc_u32",
            0x21 => "v_add_f64",
            _ => step.unknown(),
        };
        match field(31, 24) {
            0x7C | 0x7D => vec![short(step.name, VCC, field(8, 0), field(16, 9))],
            0x00..=0x7F => vec![short(step.name, field(24, 17), field(8, 0), field(16, 9))],
            0xC8..=0xCB => {
                let second = field(55, 49) << 1 | u32::from(!step.bit(56));
                vec![
                    short(
                        dual(field(25, 22)),
                        field(63, 56),
                        field(8, 0),
                        field(16, 9),
                    ),
                    short(dual(field(21, 17)), second, field(40, 32), field(48, 41)),
                ]
            }
            0xCF if field(46, 41) == 0 => vec![
                short(
                    dual(field(23, 18)),
                    field(71, 64),
                    field(8, 0),
                    field(55, 48),
                ),
                short(
                    dual(field(17, 12)),
                    field(95, 88),
                    field(40, 32),
                    field(79, 72),
                ),
            ],
            0xD4..=0xD7 if field(60, 59) == 0 => vec![Operation {
                name: step.name,
                destination: field(7, 0),
                sources: [field(40, 32), field(49, 41), field(58, 50)],
                has_modifiers: true,
            }],
            _ => step.unknown(),
        }
    }

    fn compute(&mut self, operation: &Operation) -> (Type, [u64; 32]) {
        let name = operation.name;
        let meaning = integer_meaning(name).or_else(|| float_meaning(name));
        let (types, result, compute) = meaning.unwrap_or_else(|| self.step.unknown());
        let modifiers = self.step.field(15, 11) * u32::from(operation.has_modifiers);
        let (select, clamp) = (modifiers & 15, modifiers > 15);
        let is_fp8 = name.contains("fp8");
        if !is_fp8 && (clamp || select > u32::from(types[0] == F16)) {
            self.step.unknown();
        }
        let mut sources = [[0; 32]; 3];
        for (index, &kind) in types.iter().enumerate() {
            sources[index] = self.modified_source(operation, index, kind);
        }
        let mut old = [0; 32];
        if name.starts_with("v_fmac") || name.ends_with("fp8_f32") {
            old = self.source(256 + operation.destination, Role::Dst, result);
        }
        let values = from_fn(|lane| {
            compute(&Lane {
                index: lane as u32,
                sources: [sources[0][lane], sources[1][lane], sources[2][lane]],
                old: old[lane],
                select,
                clamp,
                saturates_f16: self.saturates_f16(),
                keeps_f16_denormals: [6, 7].map(|bit| self.mode >> bit & 1 == 1),
                is_a0: self.is_a0(),
            })
        });
        (result, values)
    }

    fn modified_source(&mut self, operation: &Operation, index: usize, kind: Type) -> [u64; 32] {
        let role = [Role::Src0, Role::Src1, Role::Src2][index];
        let values = self.source(operation.sources[index], role, kind);
        let is_set = |first: u32| operation.has_modifiers && self.step.bit(first + index as u32);
        let (absolute, negated) = (is_set(8), is_set(61));
        let (shift, sign) = match kind {
            F16 if operation.has_modifiers => (16 * u32::from(is_set(11)), 1 << 15),
            F32 => (0, 1 << 31),
            F64 => (0, 1 << 63),
            B32 | B64 if !absolute && !negated => (0, 0),
            _ => self.step.unknown(),
        };
        let (cleared, flipped) = (sign * u64::from(absolute), sign * u64::from(negated));
        values.map(|value| (value >> shift & !cleared) ^ flipped)
    }
}
