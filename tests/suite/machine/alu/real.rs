//! The formulas of operations on floats.
//!
//! They compute in f64. A product of narrower floats is exact there, and their sum is rounded to
//! odd, so that rounding either to its own type gives what one rounding would.

use std::f64::consts::TAU;

use super::meaning::{Lane, Signature};
use crate::machine::float::power_of_two;
use crate::machine::number::{IEEE_MODE, Rounding, Type};

type Entry = (Signature, fn(&Lane) -> f64);

pub fn formula(stem: &str) -> Option<Entry> {
    Some(match stem {
        "cvt" => ("s", |l| l.real(0)),
        "add" => ("ss", |l| sum(l, l.real(0), l.real(1))),
        "sub" => ("ss", |l| sum(l, l.real(0), -l.real(1))),
        "subrev" => ("ss", |l| sum(l, l.real(1), -l.real(0))),
        "mul" => ("ss", |l| l.real(0) * l.real(1)),
        "fma" | "fmaak" | "fmamk" => ("sss", fused),
        "fmac" => ("ssd", fused),
        "min_num" => ("ss", |l| min_num(l.real(0), l.real(1))),
        "max_num" => ("ss", |l| max_num(l.real(0), l.real(1))),
        "min3_num" => ("sss", |l| min_num(min_num(l.real(0), l.real(1)), l.real(2))),
        "max3_num" => ("sss", |l| max_num(max_num(l.real(0), l.real(1)), l.real(2))),
        "minmax_num" => ("sss", |l| max_num(min_num(l.real(0), l.real(1)), l.real(2))),
        "maxmin_num" => ("sss", |l| min_num(max_num(l.real(0), l.real(1)), l.real(2))),
        "med3_num" => ("sss", median),
        "minimum" => ("ss", |l| minimum(l.real(0), l.real(1))),
        "maximum" => ("ss", |l| -minimum(-l.real(0), -l.real(1))),
        "trunc" => ("s", |l| l.real(0).trunc()),
        "ceil" => ("s", |l| l.real(0).ceil()),
        "floor" => ("s", |l| l.real(0).floor()),
        "rndne" => ("s", |l| l.real(0).round_ties_even()),
        "ldexp" => ("sc", scaled),
        // The hardware's are within a unit of the last place of these.
        "rcp" | "rcp_iflag" => ("s", |l| l.real(0).recip()),
        "sqrt" => ("s", |l| l.real(0).sqrt()),
        "rsq" => ("s", |l| l.real(0).sqrt().recip()),
        "exp" => ("s", |l| l.real(0).exp2()),
        "log" => ("s", |l| l.real(0).log2()),
        "sin" => ("s", |l| (TAU * l.real(0)).sin()),
        "cos" => ("s", |l| (TAU * l.real(0)).cos()),
        // A division is never scaled, so it can be wrong near the ends of the type's range.
        "div_scale" => ("sss", |l| l.real(0)),
        "div_fmas" => ("sss", fused),
        "div_fixup" => ("sss", fixed_quotient),
        _ => return None,
    })
}

/// The bit of a class mask that stands for the first source.
pub fn class(l: &Lane) -> u32 {
    let (kind, bits) = (l.operation.meaning.source, l.bits[0]);
    let value = kind.real(bits, IEEE_MODE);
    let magnitude = match value.abs() {
        // The highest bit of the fraction tells a quiet NaN.
        value if value.is_nan() => return (bits >> (kind.fraction_bits() - 1) & 1) as u32,
        0. => 0,
        f64::INFINITY => 3,
        _ if kind.is_denormal_or_zero(bits) => 1,
        _ => 2,
    };
    if value.is_sign_negative() {
        5 - magnitude
    } else {
        6 + magnitude
    }
}

fn fused(l: &Lane) -> f64 {
    let (a, b, c) = (l.real(0), l.real(1), l.real(2));
    if l.operation.meaning.result == Type::F64 {
        return a.mul_add(b, c);
    }
    sum(l, a * b, c)
}

fn sum(l: &Lane, a: f64, b: f64) -> f64 {
    let (kind, sum) = (l.operation.meaning.result, a + b);
    let share_of_b = sum - a;
    let error = (a - (sum - share_of_b)) + (b - share_of_b);
    match sum.to_bits() % 2 {
        _ if kind == Type::F64 => sum,
        // Opposites cancel to -0 only when rounding down.
        _ if sum == 0. && kind.rounding(l.mode) == Rounding::Down => -(-a - b),
        0 if error > 0. => sum.next_up(),
        0 if error < 0. => sum.next_down(),
        _ => sum,
    }
}

fn minimum(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() {
        f64::NAN
    } else {
        std::cmp::min_by(a, b, f64::total_cmp)
    }
}

fn min_num(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() {
        a.min(b)
    } else {
        minimum(a, b)
    }
}

fn max_num(a: f64, b: f64) -> f64 {
    -min_num(-a, -b)
}

fn median(l: &Lane) -> f64 {
    let (a, b, c) = (l.real(0), l.real(1), l.real(2));
    if a.is_nan() || b.is_nan() || c.is_nan() {
        return min_num(min_num(a, b), c);
    }
    max_num(min_num(a, b), min_num(max_num(a, b), c))
}

fn scaled(l: &Lane) -> f64 {
    // No f64 holds the largest factors, so they are applied in thirds.
    let exponent = l.int(1).clamp(-3000, 3000) as i32;
    let third = power_of_two(exponent / 3);
    l.real(0) * power_of_two(exponent - 2 * (exponent / 3)) * third * third
}

/// The first source is the third divided by the second, unless one of those is a special value.
fn fixed_quotient(l: &Lane) -> f64 {
    let (denominator, numerator) = (l.real(1), l.real(2));
    let is_ordinary = |value: f64| value.is_finite() && value != 0.;
    if is_ordinary(denominator) && is_ordinary(numerator) {
        l.real(0).abs() * denominator.signum() * numerator.signum()
    } else {
        numerator / denominator
    }
}
