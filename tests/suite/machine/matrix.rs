//! Matrix instructions.
//!
//! The silicon's summation order is not public. All dense forms with 8-, 6- or 4-bit float inputs
//! go through one routine that sums in f64 by ascending k and rounds to f32; an f16 result is
//! narrowed from that. No rule rewrites the other forms, so they yield a digest of their inputs.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use super::Lanes;
use super::float::{self, Format, f32_bits, f32_value};
use super::step::MatrixUse;
use super::wave::{EXEC, Role, Type, Wave};

const FORMATS: [Format; 5] = [float::FP8, float::BF8, float::FP6, float::BF6, float::FP4];
const INLINE_ZERO: u32 = 128;
const F8F6F4: u32 = 0x33;

/// A dense product of small floats: `rows` x `depth` times `depth` x 16.
#[derive(Clone, Copy)]
struct Product {
    rows: usize,
    depth: usize,
    formats: [Format; 2],
    is_f16: bool,
}

impl Product {
    /// The VGPRs of D, A, B and C.
    fn widths(self) -> [u32; 4] {
        let registers = |elements: usize, bits: u32| elements as u32 * bits / (32 * 32);
        let result = registers(self.rows * 16, if self.is_f16 { 16 } else { 32 });
        let a = registers(self.rows * self.depth, self.formats[0].bits());
        [
            result,
            a,
            registers(16 * self.depth, self.formats[1].bits()),
            result,
        ]
    }

    /// The register, lane and bit at which C and D keep an element.
    fn place(self, row: usize, column: usize) -> (usize, usize, usize) {
        let lane = column + 16 * (row / 8 % 2);
        if self.is_f16 {
            (row % 8 / 2, lane, 16 * (row % 2))
        } else {
            (8 * (row / 16) + row % 8, lane, 0)
        }
    }
}

/// Row `n` of A, or column `n` of B.
fn factor(registers: &[Lanes], format: Format, n: usize, depth: usize) -> Vec<f64> {
    let registers = &registers[8 * (n / 16)..];
    let width = format.bits() as usize;
    let group = if width == 8 { 16 } else { 32 };
    let element = |k: usize| {
        let lane = n % 16 + 16 * (k / group % 2);
        let bit = width * (group * (k / (2 * group)) + k % group);
        let dword = |index: usize| registers.get(index).map_or(0, |r| u64::from(r[lane]));
        format.value(((dword(bit / 32) | dword(bit / 32 + 1) << 32) >> (bit % 32)) as u32)
    };
    (0..depth).map(element).collect()
}

impl Wave<'_> {
    pub fn matrix_instruction(&mut self) {
        let is_scaled = self.step.size == 16;
        let body = if is_scaled { 64 } else { 0 };
        let opcode = self.step.field(body + 23, body + 16);
        self.check_matrix_form(opcode, is_scaled);
        let product = self.product(opcode, body);
        let widths = product.map_or_else(|| self.other_widths(opcode), Product::widths);
        let is_sparse = self.step.name.starts_with("v_swmmac");
        let destination = self.banked(Role::Dst, self.step.field(body + 7, body));
        let mut factors = Vec::new();
        let operands = [(Role::Src0, 0), (Role::Src1, 1), (Role::Src2, 2)].map(|(role, index)| {
            let low = body + 32 + 9 * index;
            let (selector, width) = (self.step.field(low + 8, low), widths[1 + index as usize]);
            if selector < 256 {
                return self.constant_operand(selector, width, product.is_some_and(|p| p.is_f16));
            }
            let first = self.banked(role, selector - 256);
            if index < 2 || is_sparse {
                factors.push(first..first + width);
            }
            self.vgprs(first, width)
        });
        let result = match product {
            Some(product) => self.multiply(product, &operands, body),
            None => {
                let accumulator = is_sparse.then(|| self.vgprs(destination, widths[0]));
                digest((opcode, operands, accumulator), widths[0])
            }
        };
        self.set_vgprs(destination, &result);
        self.step.matrix = Some(timing(opcode, product, factors));
    }

    fn check_matrix_form(&mut self, opcode: u32, is_scaled: bool) {
        if self.sgpr(EXEC) != u32::MAX {
            self.fail("what this does under a partial EXEC is not known");
        }
        if self.is_a0() {
            if opcode >= 0x80 {
                self.fail("A0 has no such opcode");
            } else if opcode == F8F6F4 && !is_scaled {
                self.fail("A0 cannot resume this without a prefix");
            } else if is_scaled && self.step.field(58, 50) != 0x100 {
                self.fail("the prefix's unused source stalls the scalar unit");
            }
        }
    }

    fn product(&self, opcode: u32, body: u32) -> Option<Product> {
        let field = |high, low| self.step.field(body + high, body + low);
        let by_name = |first: u32| [(opcode - first) >> 1 & 1, (opcode - first) & 1];
        let (rows, depth, formats, is_f16) = match opcode {
            F8F6F4 => (
                16,
                128,
                [field(13, 11), field(14, 14) << 2 | field(60, 59)],
                false,
            ),
            0x6A..=0x71 => (16, 64, by_name(0x6A), opcode >= 0x6E),
            0x80..=0x87 => (16, 128, by_name(0x80), opcode >= 0x84),
            0x88 => (32, 128, [4, 4], false),
            _ => return None,
        };
        let formats = formats.map(|format| FORMATS[format as usize]);
        Some(Product {
            rows,
            depth,
            formats,
            is_f16,
        })
    }

    /// The VGPRs of D, A, B, and C or the sparse index.
    fn other_widths(&self, opcode: u32) -> [u32; 4] {
        match opcode {
            0x5D => [8, 2, 2, 8],
            0x60 | 0x62 | 0x72 => [8, 8, 8, 8],
            0x61 | 0x63 => [4, 8, 8, 4],
            0x64 => [4, 8, 8, 8],
            0x65 | 0x66 | 0x69 => [8, 8, 16, 1],
            0x67 | 0x68 => [4, 8, 16, 1],
            0x73..=0x76 | 0x7B => [8, 8, 16, 2],
            0x77..=0x7A => [4, 8, 16, 2],
            _ => self.step.unknown(),
        }
    }

    fn constant_operand(&mut self, selector: u32, width: u32, is_f16: bool) -> Vec<Lanes> {
        let value = if is_f16 {
            (self.scalar(selector, Type::F16) as u32 & 0xFFFF) * 0x1_0001
        } else {
            self.scalar(selector, Type::F32) as u32
        };
        vec![[value; 32]; width as usize]
    }

    fn multiply(&mut self, product: Product, operands: &[Vec<Lanes>; 3], body: u32) -> Vec<Lanes> {
        let [a, b] = [(0, product.rows), (1, 16)].map(|(side, count)| {
            let vector = |n| factor(&operands[side], product.formats[side], n, product.depth);
            let mut vectors: Vec<_> = (0..count).map(vector).collect();
            if body > 0 {
                self.scale(side, &mut vectors);
            }
            vectors
        });
        let mut result = vec![[0; 32]; operands[2].len()];
        for (row, column) in (0..product.rows * 16).map(|index| (index / 16, index % 16)) {
            let (register, lane, shift) = product.place(row, column);
            let bits = operands[2][register][lane] >> shift;
            let mut sum = if product.is_f16 {
                float::F16.value(bits)
            } else {
                f32_value(bits)
            };
            if self.step.bit(body + 10) {
                sum = sum.abs();
            }
            if self.step.bit(body + 63) {
                sum = -sum;
            }
            for k in 0..product.depth {
                sum += a[row][k] * b[column][k];
            }
            let mut bits = f32_bits(sum);
            if product.is_f16 {
                bits = float::F16.nearest(f32_value(bits), self.saturates_f16());
            }
            result[register][lane] |= bits << shift;
        }
        result
    }

    /// Applies the prefix's scales to the rows of A (side 0) or the columns of B.
    fn scale(&mut self, side: usize, vectors: &mut [Vec<f64>]) {
        let field = |high, low| self.step.field(high, low);
        let (selector, upper_lanes, format) = [
            (field(40, 32), field(11, 11), field(62, 61)),
            (field(49, 41), field(59, 59), field(9, 8)),
        ][side];
        let block = if field(23, 16) == 0x3A { 16 } else { 32 };
        let registers = match selector {
            INLINE_ZERO if format == 0 => return,
            // A scalar's low byte serves every row and block.
            0..128 => vec![[(self.sgpr(selector) & 0xFF) * 0x0101_0101; 32]; 2],
            256.. => self.vgprs(selector - 256, 32 / block as u32),
            _ => self.step.unknown(),
        };
        let first_lane = if vectors.len() == 32 {
            0
        } else {
            16 * upper_lanes as usize
        };
        for (lane, vector) in (first_lane..).zip(vectors) {
            for (index, elements) in vector.chunks_mut(block).enumerate() {
                let byte = registers[index / 4][lane] >> (8 * (index % 4)) & 0xFF;
                let scale = match format {
                    0 => float::e8m0(byte),
                    1 => float::UE5M3.value(byte),
                    2 => float::FP8.value(byte),
                    _ => self.step.unknown(),
                };
                elements.iter_mut().for_each(|element| *element *= scale);
            }
        }
    }
}

fn digest(inputs: impl Hash, width: u32) -> Vec<Lanes> {
    let mut hasher = DefaultHasher::new();
    inputs.hash(&mut hasher);
    let mut rng = fastrand::Rng::with_seed(hasher.finish());
    (0..width)
        .map(|_| std::array::from_fn(|_| rng.u32(..)))
        .collect()
}

fn timing(opcode: u32, product: Option<Product>, factors: Vec<Range<u32>>) -> MatrixUse {
    let has_bytes = product.is_some_and(|p| p.formats.iter().any(|format| format.bits() == 8));
    let (slots_before_vector, slots_before_matrix) = match opcode {
        0x5D => (0, 1),
        0x65..=0x69 | 0x73..=0x7A => (2, 3),
        0x72 => (8, 9),
        F8F6F4 if has_bytes => (8, 9),
        0x7B => (8, 5),
        _ => (4, 5),
    };
    MatrixUse {
        factors,
        slots_before_vector,
        slots_before_matrix,
        finishes_late: product.is_some(),
    }
}
