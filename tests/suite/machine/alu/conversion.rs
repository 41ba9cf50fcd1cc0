//! The conversions that pack, unpack or select bytes (guide 7.6).

use super::meaning::{Formula, Lane, Meaning};
use crate::machine::float::{self, Format, f32_bits};
use crate::machine::number::Type::{self, B16, B32, B64, Bf16, F16, F32};
use crate::machine::number::saturates_f16;

/// The bits that hardware gives for the UE5M3 NaN.
const UE5M3_NAN: u32 = 0x7FA3_D000;

pub fn meaning(name: &str) -> Option<Meaning> {
    let (signature, source, result, formula): (_, _, _, fn(&Lane) -> i128) = match name {
        "pack_b32_f16" => ("ss", F16, B32, |l| l.int(0) | l.int(1) << 16),
        "cvt_pk_f16_f32" => ("ss", F32, B32, |l| pair(l, F16, [l.real(0), l.real(1)])),
        "cvt_pk_bf16_f32" => ("ss", F32, B32, |l| pair(l, Bf16, [l.real(0), l.real(1)])),
        "cvt_f32_ubyte0" => ("s", B32, B32, |l| byte_as_f32(l, 0)),
        "cvt_f32_ubyte1" => ("s", B32, B32, |l| byte_as_f32(l, 1)),
        "cvt_f32_ubyte2" => ("s", B32, B32, |l| byte_as_f32(l, 2)),
        "cvt_f32_ubyte3" => ("s", B32, B32, |l| byte_as_f32(l, 3)),
        "cvt_pk_fp8_f32" => ("ss", F32, B16, |l| packed(l, fp8_or_ue5m3(l))),
        "cvt_pk_bf8_f32" => ("ss", F32, B16, |l| packed(l, float::BF8)),
        "cvt_sr_fp8_f32" => ("sud", F32, B32, |l| stochastic(l, fp8_or_ue5m3(l))),
        "cvt_sr_bf8_f32" => ("sud", F32, B32, |l| stochastic(l, float::BF8)),
        "cvt_f32_fp8" => ("s", B32, B32, |l| unpacked(l, fp8_or_ue5m3(l))),
        "cvt_f32_bf8" => ("s", B32, B32, |l| unpacked(l, float::BF8)),
        "cvt_pk_f32_fp8" => ("s", B16, B64, |l| pair(l, F32, two_bytes(l, float::FP8))),
        "cvt_pk_f32_bf8" => ("s", B16, B64, |l| pair(l, F32, two_bytes(l, float::BF8))),
        _ => return None,
    };
    Some(Meaning::new(
        signature,
        source,
        result,
        Formula::Integer(formula),
    ))
}

fn fp8_or_ue5m3(l: &Lane) -> Format {
    l.silicon.fp8_format(l.operation.clamp)
}

fn pair(l: &Lane, kind: Type, values: [f64; 2]) -> i128 {
    // These round to nearest whatever MODE says.
    let [low, high] = values.map(|value| kind.rounded(value, l.mode & !0xF));
    (low | high << kind.bits()).into()
}

fn two_bytes(l: &Lane, format: Format) -> [f64; 2] {
    [0, 8].map(|shift| format.value(l.bits[0] as u32 >> shift))
}

fn byte_as_f32(l: &Lane, byte: usize) -> i128 {
    f32_bits(l.bits[0].to_le_bytes()[byte].into()).into()
}

fn packed(l: &Lane, format: Format) -> i128 {
    let byte = |source| format.nearest(l.real(source), saturates_f16(l.mode));
    (byte(0) | byte(1) << 8).into()
}

fn stochastic(l: &Lane, format: Format) -> i128 {
    let byte = format.stochastic(l.real(0), l.bits[1] as u32, saturates_f16(l.mode));
    let shift = 8 * (l.operation.select >> 2);
    l.int(2) & !(0xFF << shift) | i128::from(byte) << shift
}

fn unpacked(l: &Lane, format: Format) -> i128 {
    let select = l.operation.select;
    let byte = (select >> 1 & 1) + 2 * (select & 1);
    let value = format.value(l.bits[0] as u32 >> (8 * byte));
    if value.is_nan() {
        UE5M3_NAN
    } else {
        f32_bits(value)
    }
    .into()
}
