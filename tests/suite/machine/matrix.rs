//! Matrix instructions (guide 7.12).
//!
//! The silicon's summation order is not public. All forms go through one routine that sums in f64
//! by ascending k and rounds to f32; a 16-bit result is narrowed from that.

use std::ops::Range;

use super::Lanes;
use super::float::{self, Format, bits_at, f32_bits, f32_value};
use super::instruction::Instruction;
use super::number::{IEEE_MODE, Type, saturates_f16};
use super::step::MatrixUse;
use super::wave::{EXEC, FIRST_VGPR, INLINE_ZERO, Role, Wave};

pub const F8F6F4: u32 = 0x33;
const FORMATS: [Format; 5] = [float::FP8, float::BF8, float::FP6, float::BF6, float::FP4];

/// An element of A or B.
#[derive(Clone, Copy)]
enum Element {
    Float(Format),
    F32,
    Byte { is_signed: bool },
}

impl Element {
    fn bits(self) -> usize {
        match self {
            Self::Float(format) => format.bits() as usize,
            Self::F32 => 32,
            Self::Byte { .. } => 8,
        }
    }

    fn value(self, bits: u32) -> f64 {
        match self {
            Self::Float(format) => format.value(bits),
            Self::F32 => f32_value(bits),
            Self::Byte { is_signed: true } => (bits as i8).into(),
            Self::Byte { is_signed: false } => (bits as u8).into(),
        }
    }

    /// The half of the wave that holds element `k` of a row or column, and its slot in the lane.
    fn place(self, k: usize) -> (usize, usize) {
        let run = match self.bits() {
            32 => 2,
            16 => 8,
            8 => 16,
            _ => 32,
        };
        (k / run % 2, run * (k / (2 * run)) + k % run)
    }
}

/// `rows` x `depth` times `depth` x 16.
struct Product {
    rows: usize,
    depth: usize,
    elements: [Element; 2],
    addend: Type,
    result: Type,
    /// Whether A holds two of each four elements, and the third source says which.
    is_sparse: bool,
}

impl Instruction {
    pub fn has_scale_prefix(&self) -> bool {
        self.size == 16
    }

    /// Bits `[high:low]` behind the prefix, if there is one.
    fn body_field(&self, high: u32, low: u32) -> u32 {
        let start = if self.has_scale_prefix() { 64 } else { 0 };
        self.field(start + high, start + low)
    }

    pub fn matrix_opcode(&self) -> u32 {
        self.body_field(23, 16)
    }
}

impl Product {
    /// From a mnemonic such as `v_wmma_f32_16x16x64_fp8_bf8`, and the modifiers.
    fn of(instruction: &Instruction) -> Option<Self> {
        let field = |high, low| instruction.body_field(high, low);
        let words: Vec<_> = instruction
            .name
            .split('_')
            .filter(|word| !word.starts_with("scale"))
            .collect();
        let [_, family, sum, shape, first, ..] = words[..] else {
            return None;
        };
        let (rows, depth) = shape.split_once("x16x")?;
        let is_sparse = family == "swmmac";
        let element = |side: u32| match [first, words[words.len() - 1]][side as usize] {
            "iu8" => Some(Element::Byte {
                is_signed: field(61 + side, 61 + side) == 1,
            }),
            // Negated factors are not modelled.
            _ if field(62, 61) != 0 || field(9, 8) != 0 => None,
            "f32" => Some(Element::F32),
            "f4" => Some(Element::Float(float::FP4)),
            "f8f6f4" => {
                let code = [field(13, 11), field(14, 14) << 2 | field(60, 59)][side as usize];
                FORMATS.get(code as usize).copied().map(Element::Float)
            }
            name => Format::named(name).map(Element::Float),
        };
        let (addend, result) = match sum {
            "bf16f32" if is_sparse => (Type::F32, Type::F32),
            "bf16f32" => (Type::F32, Type::Bf16),
            _ => (Type::named(sum)?, Type::named(sum)?),
        };
        let product = Self {
            rows: rows.parse().ok()?,
            depth: depth.parse().ok()?,
            elements: [element(0)?, element(1)?],
            addend,
            result,
            is_sparse,
        };
        let has_index_key = is_sparse && field(11, 11) == 1;
        (!has_index_key).then_some(product)
    }

    fn sum_width(&self, kind: Type) -> u32 {
        self.rows as u32 * 16 * kind.bits() / (32 * 32)
    }

    /// The VGPRs of A, of B, and of C or the sparse index.
    fn source_widths(&self) -> [u32; 3] {
        let width = |vectors: usize, side: usize| {
            (vectors * self.depth * self.elements[side].bits() / (32 * 32)) as u32
        };
        if self.is_sparse {
            [
                width(self.rows, 0) / 2,
                width(16, 1),
                self.depth as u32 / 64,
            ]
        } else {
            [
                width(self.rows, 0),
                width(16, 1),
                self.sum_width(self.addend),
            ]
        }
    }

    /// Row `n` of A (side 0), or column `n` of B.
    fn factor(&self, sources: &[Vec<Lanes>; 3], side: usize, n: usize) -> Vec<f64> {
        let (registers, element) = (&sources[side][8 * (n / 16)..], self.elements[side]);
        let stored = |lane, slot| element.value(bits_at(registers, lane, slot * element.bits()));
        let value = |k| {
            let (half, slot) = element.place(k);
            let lane = n % 16 + 16 * half;
            if side == 1 || !self.is_sparse {
                return stored(lane, slot);
            }
            let mut candidates = [0, 1].into_iter().map(|second| slot / 4 * 2 + second);
            let found = candidates
                .find(|kept| bits_at(&sources[2], lane, 2 * kept) as usize % 4 == slot % 4);
            found.map_or(0., |kept| stored(lane, kept))
        };
        (0..self.depth).map(value).collect()
    }

    fn timing(&self, opcode: u32, factors: Vec<Range<u32>>) -> MatrixUse {
        let has_bytes = self.elements.iter().any(|element| element.bits() == 8);
        let (slots_before_vector, slots_before_matrix) = match opcode {
            0x5D => (0, 1),
            0x65..=0x69 | 0x73..=0x7A => (2, 3),
            0x72 => (8, 9),
            F8F6F4 if has_bytes => (8, 9),
            0x7B => (8, 5),
            _ => (4, 5),
        };
        let is_small_float =
            matches!(self.elements[0], Element::Float(format) if format.bits() <= 8);
        MatrixUse {
            factors,
            slots_before_vector,
            slots_before_matrix,
            finishes_late: is_small_float && !self.is_sparse,
        }
    }
}

/// The register, lane and bit at which C or D keeps an element.
fn place_in_sum(kind: Type, row: usize, column: usize) -> (usize, usize, usize) {
    let lane = column + 16 * (row / 8 % 2);
    if kind.is_half() {
        (row % 8 / 2, lane, 16 * (row % 2))
    } else {
        (8 * (row / 16) + row % 8, lane, 0)
    }
}

impl Wave<'_> {
    pub fn matrix_instruction(&mut self) {
        let Some(product) = Product::of(&self.step) else {
            return self.unknown();
        };
        if self.sgpr(EXEC) != u32::MAX {
            self.fail("what this does under a partial EXEC is not known");
        }
        let (widths, mut factors) = (product.source_widths(), Vec::new());
        let sources = [(Role::Src0, 0), (Role::Src1, 1), (Role::Src2, 2)].map(|(role, index)| {
            let low = 32 + 9 * index;
            let (selector, width) = (self.step.body_field(low + 8, low), widths[index as usize]);
            if selector < FIRST_VGPR {
                return self.constant_operand(selector, width, product.addend);
            }
            let first = self.banked(role, selector - FIRST_VGPR);
            if index < 2 || product.is_sparse {
                factors.push(first..first + width);
            }
            self.vgprs(first, width)
        });
        let destination = self.banked(Role::Dst, self.step.body_field(7, 0));
        let addend = match product.is_sparse {
            true => self.vgprs(destination, product.sum_width(product.addend)),
            false => sources[2].clone(),
        };
        let result = self.multiply(&product, &sources, &addend);
        self.set_vgprs(destination, &result);
        self.step.matrix = Some(product.timing(self.step.matrix_opcode(), factors));
    }

    fn constant_operand(&mut self, selector: u32, width: u32, kind: Type) -> Vec<Lanes> {
        let value = self.scalar(selector, kind) as u32;
        let value = match kind {
            Type::F16 => (value & 0xFFFF) * 0x1_0001,
            Type::Bf16 => (value >> 16) * 0x1_0001,
            _ => value,
        };
        vec![[value; 32]; width as usize]
    }

    fn multiply(
        &mut self,
        product: &Product,
        sources: &[Vec<Lanes>; 3],
        addend: &[Lanes],
    ) -> Vec<Lanes> {
        let [a, b] = [(0, product.rows), (1, 16)].map(|(side, count)| {
            let mut vectors: Vec<_> = (0..count)
                .map(|n| product.factor(sources, side, n))
                .collect();
            if self.step.has_scale_prefix() {
                self.scale(side, &mut vectors);
            }
            vectors
        });
        let [absolute, negated, clamps] =
            [10, 63, 15].map(|bit| self.step.body_field(bit, bit) == 1);
        let saturates = saturates_f16(self.mode);
        let mut result = vec![[0; 32]; product.sum_width(product.result) as usize];
        for (row, column) in (0..product.rows * 16).map(|index| (index / 16, index % 16)) {
            let (register, lane, shift) = place_in_sum(product.addend, row, column);
            let start = product
                .addend
                .real((addend[register][lane] >> shift).into(), IEEE_MODE);
            let start = if absolute { start.abs() } else { start };
            let start = if negated { -start } else { start };
            let sum = a[row]
                .iter()
                .zip(&b[column])
                .fold(start, |sum, (a, b)| sum + a * b);
            let bits = match product.result {
                Type::I32 if clamps => sum as i32 as u32,
                Type::I32 => sum as i64 as u32,
                Type::F16 => float::F16.nearest(f32_value(f32_bits(sum)), saturates),
                Type::Bf16 => float::BF16.nearest(f32_value(f32_bits(sum)), saturates),
                _ => f32_bits(sum),
            };
            let (register, lane, shift) = place_in_sum(product.result, row, column);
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
            _ => return self.unknown(),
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
                    _ => return self.unknown(),
                };
                elements.iter_mut().for_each(|element| *element *= scale);
            }
        }
    }
}
