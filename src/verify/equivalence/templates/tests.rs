//! Proves each template of a conversion against the values of the format's codes.

use rayon::prelude::*;

use super::ranges::{Formula, Range, input};
use super::*;

const SIGN: u32 = 1 << 31;
const NANS: Range = Range(F32_INFINITY + 1, SIGN - 1);
/// Any old contents of a destination.
const OLD: u32 = 0xA5C3_965A;

/// What a code would be worth if none were special.
fn value(format: SmallFloat, code: u32) -> f64 {
    let one = 1 << format.fraction;
    let fraction = f64::from(code % one) / f64::from(one);
    match code / one {
        0 => fraction * 2f64.powi(-14),
        exponent => (1. + fraction) * 2f64.powi(exponent as i32 - 15),
    }
}

/// The bits of the least f32 that is not below a number.
fn ceiling(number: f64) -> u32 {
    let near = number as f32;
    near.to_bits() + u32::from(f64::from(near) < number)
}

/// Every f32 magnitude but NaN, in ranges with their codes. `first` gives the bits of the least
/// that rounds to a code.
fn steps(format: SmallFloat, saturates: bool, first: impl Fn(u32) -> u32) -> Vec<(Range, u32)> {
    let last = format.first_special - u32::from(saturates);
    let mut starts = vec![0];
    starts.extend((1..=last).map(first).chain([NANS.0]));
    let ranges = starts.windows(2).map(|pair| Range(pair[0], pair[1] - 1));
    ranges.zip(0..).collect()
}

fn nearest_steps(format: SmallFloat, saturates: bool) -> Vec<(Range, u32)> {
    steps(format, saturates, |code| {
        // A tie goes to the even code.
        ceiling(value(format, code - 1).midpoint(value(format, code))) + code % 2
    })
}

fn with_sign(Range(low, high): Range, sign: u32) -> Range {
    Range(low | sign, high | sign)
}

#[test]
fn every_ue5m3_code_is_decoded_from_every_byte() {
    for byte in 0..4 {
        let terms = &Terms::default();
        let mut formula = Formula::new(terms, f32_from_ue5m3(terms, input(0), byte), false);
        for (code, others) in
            (0..=0xFF).flat_map(|code| [(code, 0), (code, !0xFF), (code, OLD << 8)])
        {
            let expected = match code {
                0xFF => UE5M3_NAN_AS_F32,
                _ => ceiling(value(UE5M3, code)),
            };
            let packed = Range::only((others | code).rotate_left(8 * byte));
            formula.prove([packed; _], expected);
        }
    }
}

#[test]
fn every_f32_rounds_to_the_nearest_ue5m3() {
    // The other value of the pair, with its code.
    let others = [(1f32, 0x78), (f32::NAN, 0xFF)];
    for case in 0..16 {
        let [saturates, half, position, other] = [0, 1, 2, 3].map(|bit| case >> bit & 1);
        let (other, other_code) = others[other as usize];
        let mut values = [input(0), input(1)];
        values.rotate_left(position as usize);
        let terms = &Terms::default();
        let pair = ue5m3_pair(terms, input(2), values, half);
        let mut formula = Formula::new(terms, pair, saturates == 1);
        let steps = nearest_steps(UE5M3, saturates == 1);
        for (magnitudes, code) in steps.into_iter().chain([(NANS, 0xFF)]) {
            let codes = (other_code << 8 | code as u16).rotate_left(8 * position);
            let expected = OLD & !(0xFFFF << (16 * half)) | u32::from(codes) << (16 * half);
            for sign in [0, SIGN] {
                let [other, old] = [other.to_bits(), OLD].map(Range::only);
                formula.prove([with_sign(magnitudes, sign), other, old], expected);
            }
        }
    }
}

#[test]
fn every_f32_rounds_to_ue5m3_as_a_seed_says() {
    let mut random = fastrand::Rng::with_seed(1250);
    let edges = [0, 0xFF, 0x100, 0xFFF, 0x1000, SIGN - 1, SIGN, !0];
    let seeds = edges.into_iter().chain([(); 8].map(|()| random.u32(..)));
    for (case, seed) in (0..).zip(seeds.flat_map(|seed| [seed; 2])) {
        let (saturates, byte) = (case % 2 == 1, case / 2 % 4);
        let terms = &Terms::default();
        let rounded = stochastic_ue5m3(terms, input(2), input(0), input(1), byte);
        let mut formula = Formula::new(terms, rounded, saturates);
        // The seed is the fraction of a step that is added. Below half the least code all is 0.
        let steps = steps(UE5M3, saturates, |code| {
            let (below, reached) = (value(UE5M3, code - 1), value(UE5M3, code));
            let added = (reached - below) * f64::from(seed) / 2f64.powi(32);
            ceiling((reached - added).max(value(UE5M3, 1) / 2.))
        });
        for (magnitudes, code) in steps.into_iter().chain([(NANS, 0xFF)]) {
            let expected = OLD & !(0xFF << (8 * byte)) | code << (8 * byte);
            for sign in [0, SIGN] {
                let [seed, old] = [seed, OLD].map(Range::only);
                formula.prove([with_sign(magnitudes, sign), seed, old], expected);
            }
        }
    }
}

#[test]
fn every_f16_is_widened_from_either_half() {
    let terms = &Terms::default();
    for (half, term) in (0..).zip(widen_f16_pair(terms, Conversions::Integer, input(0))) {
        let mut formula = Formula::new(terms, term, false);
        for code in 0..=0xFFFF {
            let magnitude = match code & 0x7FFF {
                finite @ ..0x7C00 => ceiling(value(F16, finite)),
                special => F32_INFINITY | (special & 0x3FF) << 13,
            };
            let packed = Range::only((!code << 16 | code).rotate_left(16 * half));
            formula.prove([packed; _], code << 16 & SIGN | magnitude);
        }
    }
}

#[test]
fn every_f32_rounds_to_the_nearest_f16() {
    const MINUS_ONE: u32 = 0xBC00;
    // Both halves hold the same term, so each sign is tried in one of them.
    let cases = [
        (false, 0, 0),
        (false, SIGN, 1),
        (true, 0, 1),
        (true, SIGN, 0),
    ];
    cases.into_par_iter().for_each(|(saturates, sign, half)| {
        let mut values = [input(0), input(1)];
        values.rotate_left(half as usize);
        let terms = &Terms::default();
        let pair = narrow_to_f16_pair(terms, Conversions::Integer, values);
        let mut formula = Formula::new(terms, pair, saturates);
        let other = Range::only((-1f32).to_bits());
        for (magnitudes, code) in nearest_steps(F16, saturates)
            .into_iter()
            .chain([(NANS, 0x7FFF)])
        {
            let expected = (MINUS_ONE << 16 | sign >> 16 | code).rotate_left(16 * half);
            formula.prove([with_sign(magnitudes, sign), other, other], expected);
        }
    });
}

#[test]
fn the_limit_for_the_conversion_instruction_follows_the_mode() {
    let terms = &Terms::default();
    for (saturates, limit) in [(false, f32::INFINITY), (true, value(F16, 0x7BFF) as f32)] {
        let mut formula = Formula::new(terms, f16_limit(terms), saturates);
        formula.prove([Range::ALL; _], limit.to_bits());
    }
}
