//! Numbers as the host sees them. Known answers share no code with the interpreter.

use fastrand::Rng;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// Signed, with so many bits.
    Integer(usize),
    /// A sign, and so many bits of exponent and of fraction. No code counts as infinite or NaN.
    Float(usize, usize),
}

pub const I8: Format = Format::Integer(8);
pub const I32: Format = Format::Integer(32);
pub const I64: Format = Format::Integer(64);
pub const F64: Format = Format::Float(11, 52);
pub const F32: Format = Format::Float(8, 23);
pub const F16: Format = Format::Float(5, 10);
pub const BF16: Format = Format::Float(8, 7);
pub const E4M3: Format = Format::Float(4, 3);
pub const E5M2: Format = Format::Float(5, 2);
pub const E2M1: Format = Format::Float(2, 1);

/// The exponent of the smallest normal number.
fn least_exponent(exponent_bits: usize) -> i32 {
    2 - (1 << (exponent_bits - 1))
}

/// The distance between the floats around `value`, and how many such distances are smaller.
fn spacing(exponent_bits: usize, fraction_bits: usize, value: f64) -> (f64, u64) {
    let least = least_exponent(exponent_bits);
    let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).max(least);
    (
        f64::from(exponent - fraction_bits as i32).exp2(),
        (exponent - least) as u64,
    )
}

impl Format {
    pub fn bits(self) -> usize {
        match self {
            Self::Integer(bits) => bits,
            Self::Float(exponent, fraction) => 1 + exponent + fraction,
        }
    }

    /// The bytes of `count` elements.
    pub fn size(self, count: usize) -> usize {
        count * self.bits() / 8
    }

    /// The most by which rounding to nearest changes `value`.
    pub fn rounding_error(self, value: f64) -> f64 {
        match self {
            Self::Integer(_) => 0.,
            Self::Float(exponent, fraction) => spacing(exponent, fraction, value).0 / 2.,
        }
    }

    /// Rounds towards zero.
    fn encode(self, value: f64) -> u64 {
        let Self::Float(exponent, fraction) = self else {
            return value as i64 as u64;
        };
        let (step, binade) = spacing(exponent, fraction, value);
        u64::from(value < 0.) << (exponent + fraction)
            | ((binade << fraction) + (value.abs() / step) as u64)
    }

    fn decode(self, code: u64) -> f64 {
        let unused = 64 - self.bits();
        let signed = (code << unused) as i64;
        let Self::Float(exponent, fraction) = self else {
            return (signed >> unused) as f64;
        };
        let magnitude = code % (1 << (exponent + fraction));
        let binade = (magnitude >> fraction).saturating_sub(1);
        let step = f64::from(binade as i32 + least_exponent(exponent) - fraction as i32).exp2();
        ((magnitude - (binade << fraction)) as f64 * step).copysign(signed as f64)
    }
}

/// Packed elements, and what each is worth.
pub struct Array {
    pub format: Format,
    pub bytes: Vec<u8>,
    pub values: Vec<f64>,
}

impl Array {
    pub fn new(format: Format, values: impl IntoIterator<Item = f64>) -> Self {
        let codes: Vec<_> = values
            .into_iter()
            .map(|value| format.encode(value))
            .collect();
        let bytes = match format.bits() {
            4 => codes
                .chunks(2)
                .map(|pair| (pair[0] | pair[1] << 4) as u8)
                .collect(),
            bits => codes
                .iter()
                .flat_map(|code| code.to_le_bytes().into_iter().take(bits / 8))
                .collect(),
        };
        Self::from_bytes(format, bytes)
    }

    pub fn from_bytes(format: Format, bytes: Vec<u8>) -> Self {
        let code = |bytes: &[u8]| {
            bytes
                .iter()
                .rfold(0, |code, &byte| code << 8 | u64::from(byte))
        };
        let codes: Vec<u64> = match format.bits() {
            4 => bytes
                .iter()
                .flat_map(|byte| [byte & 15, byte >> 4])
                .map(u64::from)
                .collect(),
            bits => bytes.chunks(bits / 8).map(code).collect(),
        };
        let values = codes.into_iter().map(|code| format.decode(code)).collect();
        Self {
            format,
            bytes,
            values,
        }
    }

    /// Integers below 128, or multiples of 1/8 up to 4, whose products add up exactly in an f32.
    pub fn random(format: Format, count: usize, rng: &mut Rng) -> Self {
        let mut draw = || match format {
            Format::Integer(_) => rng.i8(..).into(),
            Format::Float(..) => f64::from(rng.i8(-32..=32)) / 8.,
        };
        Self::new(format, (0..count).map(|_| draw()))
    }

    pub fn drawn_from(format: Format, count: usize, choices: &[f64], rng: &mut Rng) -> Self {
        Self::new(
            format,
            (0..count).map(|_| choices[rng.usize(..choices.len())]),
        )
    }

    pub fn rows(&self, length: usize) -> Vec<&[f64]> {
        self.values.chunks(length).collect()
    }
}

pub fn rng() -> Rng {
    Rng::with_seed(1250)
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// A times B by rows, from the rows of A and the columns of B.
pub fn product(rows: &[impl AsRef<[f64]>], columns: &[impl AsRef<[f64]>]) -> Vec<f64> {
    let row = |row| columns.iter().map(move |column| dot(row, column.as_ref()));
    rows.iter().map(AsRef::as_ref).flat_map(row).collect()
}

pub fn transposed(values: &[f64], columns: usize) -> Vec<f64> {
    (0..columns)
        .flat_map(|column| values[column..].iter().step_by(columns).copied())
        .collect()
}

#[test]
fn formats_have_their_published_codes() {
    for (format, code, value) in [
        (F64, (-0.1_f64).to_bits(), -0.1),
        (F32, 2.75_f32.to_bits().into(), 2.75),
        (F16, 0x7BFF, 65504.),
        (BF16, 0xBFC0, -1.5),
        (E4M3, 0x7E, 448.),
        (E4M3, 0x01, 1. / 512.),
        (E5M2, 0x7B, 57344.),
        (E2M1, 0xF, -6.),
        (I64, u64::MAX, -1.),
    ] {
        assert_eq!((format.encode(value), format.decode(code)), (code, value));
    }
}
