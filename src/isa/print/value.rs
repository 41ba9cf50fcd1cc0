//! The spelling of registers and constants.

use crate::isa::table::{Constant, OperandPlace, Slot};
use crate::isa::{Operand, Value};

/// Selectors 240 to 248, with their bits as f16, f32 and f64.
const FLOATS: [(&str, u16, f32, f64); 9] = [
    ("0.5", 0x3800, 0.5, 0.5),
    ("-0.5", 0xb800, -0.5, -0.5),
    ("1.0", 0x3c00, 1.0, 1.0),
    ("-1.0", 0xbc00, -1.0, -1.0),
    ("2.0", 0x4000, 2.0, 2.0),
    ("-2.0", 0xc000, -2.0, -2.0),
    ("4.0", 0x4400, 4.0, 4.0),
    ("-4.0", 0xc400, -4.0, -4.0),
    ("0.15915494", 0x3118, 0.159_154_94, 0.159_154_943_091_895_32),
];

pub fn text(slot: &Slot, operand: Operand, literal_is_wide: bool) -> String {
    let dwords = operand.dwords;
    match operand.value {
        Value::Vector(number) => tuple("v", number, dwords),
        Value::Scalar(number) => scalar(number, dwords),
        Value::Scc => "src_scc".into(),
        Value::Inline(selector) => inline(selector, slot.constant),
        Value::Literal(bits) if literal_is_wide => literal64(bits, slot),
        Value::Literal(bits) => literal32(bits as u32 & slot.constant.literal_mask(), slot),
    }
}

fn tuple(prefix: &str, first: u8, dwords: u8) -> String {
    match dwords {
        1 => format!("{prefix}{first}"),
        _ => format!(
            "{prefix}[{first}:{}]",
            u16::from(first) + u16::from(dwords) - 1
        ),
    }
}

fn scalar(number: u8, dwords: u8) -> String {
    let name = match (number, dwords) {
        (..106, _) => return tuple("s", number, dwords),
        (108..124, _) => return tuple("ttmp", number - 108, dwords),
        (106, 1) => "vcc_lo",
        (106, _) => "vcc",
        (107, _) => "vcc_hi",
        (124, _) => "null",
        (125, _) => "m0",
        (126, 1) => "exec_lo",
        (126, _) => "exec",
        _ => "exec_hi",
    };
    name.into()
}

fn inline(selector: u8, constant: Constant) -> String {
    let name = match selector {
        128..=192 => return (selector - 128).to_string(),
        193..=208 => return format!("-{}", selector - 192),
        230 => "src_flat_scratch_base_lo",
        231 => "src_flat_scratch_base_hi",
        235 => "src_shared_base",
        236 => "src_shared_limit",
        237 => "src_private_base",
        238 => "src_private_limit",
        248 if matches!(constant, Constant::I64 | Constant::F64) => "0.15915494309189532",
        240..=248 => FLOATS[usize::from(selector - 240)].0,
        251 => "src_vccz",
        252 => "src_execz",
        _ => return format!("reserved({selector})"),
    };
    name.into()
}

/// `lit()` keeps the assembler from choosing an inline constant.
fn literal32(bits: u32, slot: &Slot) -> String {
    use Constant::*;
    let is_small = (-16..=64).contains(&(bits as i32));
    let is_small_half = matches!(bits, 0..=64 | 0xfff0..=0xffff);
    let is_f32 = FLOATS.iter().any(|float| float.2.to_bits() == bits);
    let is_f16 = FLOATS.iter().any(|float| u32::from(float.1) == bits);
    let is_bf16 = FLOATS.iter().any(|float| float.2.to_bits() >> 16 == bits);
    let is_ambiguous = match slot.constant {
        _ if slot.place == OperandPlace::Literal => false,
        I16 | I32 | F32 | V2i16 | V2f32 => is_small || is_f32,
        F16 => is_small_half || is_f16,
        Bf16 => is_small_half || is_bf16,
        V2f16 => is_small || is_f16,
        V2bf16 => is_small || is_bf16,
        V2i32 => bits <= 64 || is_f32,
        I64 => bits <= 64,
        F64 => bits <= 64 || is_inline64(u64::from(bits) << 32),
    };
    match is_ambiguous {
        true => format!("lit({bits:#x})"),
        false => format!("{bits:#x}"),
    }
}

/// `lit64()` keeps the assembler from choosing anything shorter.
fn literal64(bits: u64, slot: &Slot) -> String {
    let (high, low) = (bits >> 32, bits as u32);
    let fits_32_bits = low == 0 || i32::try_from(bits as i64).is_ok();
    if high != 0 && low == 0 && slot.place == OperandPlace::Literal {
        // This operand always takes 64 bits, and a short number is its high half.
        format!("{high:#x}")
    } else if high == 0 || is_inline64(bits) || fits_32_bits && slot.constant != Constant::I64 {
        format!("lit64({bits:#x})")
    } else {
        format!("{bits:#x}")
    }
}

fn is_inline64(bits: u64) -> bool {
    (-16..=64).contains(&(bits as i64)) || FLOATS.iter().any(|float| float.3.to_bits() == bits)
}
