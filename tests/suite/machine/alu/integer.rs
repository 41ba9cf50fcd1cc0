//! The formulas of integer and bit operations.

use super::meaning::{Flag, Formula, Lane, Meaning, Signature};
use crate::machine::number::Type::{B32, B64};

type Entry = (Signature, fn(&Lane) -> i128);

pub fn formula(stem: &str) -> Option<Entry> {
    arithmetic(stem)
        .or_else(|| logic(stem))
        .or_else(|| bit_fields(stem))
}

fn arithmetic(stem: &str) -> Option<Entry> {
    Some(match stem {
        "add" | "add_nc" | "add_co" => ("ss", |l| l.int(0) + l.int(1)),
        "sub" | "sub_nc" | "sub_co" => ("ss", |l| l.int(0) - l.int(1)),
        "subrev_nc" | "subrev_co" => ("ss", |l| l.int(1) - l.int(0)),
        "add_co_ci" => ("ss", |l| l.int(0) + l.int(1) + i128::from(l.condition)),
        "sub_co_ci" => ("ss", |l| l.int(0) - l.int(1) - i128::from(l.condition)),
        "subrev_co_ci" => ("ss", |l| l.int(1) - l.int(0) - i128::from(l.condition)),
        "addk_co" => ("sd", |l| l.int(0) + l.int(1)),
        "add3" => ("sss", |l| l.int(0) + l.int(1) + l.int(2)),
        "mul" | "mul_lo" => ("ss", |l| l.int(0).wrapping_mul(l.int(1))),
        "mulk" => ("sd", |l| l.int(0) * l.int(1)),
        "mul_hi" => ("ss", |l| (l.int(0) * l.int(1)) >> 32),
        "mad" | "mad_nc" | "mad_co" => ("ssr", |l| l.int(0) * l.int(1) + l.int(2)),
        "abs" => ("s", |l| l.int(0).abs()),
        "min" => ("ss", |l| l.int(0).min(l.int(1))),
        "max" => ("ss", |l| l.int(0).max(l.int(1))),
        "min3" => ("sss", |l| sorted(l)[0]),
        "med3" => ("sss", |l| sorted(l)[1]),
        "max3" => ("sss", |l| sorted(l)[2]),
        "minmax" => ("sss", |l| l.int(0).min(l.int(1)).max(l.int(2))),
        "maxmin" => ("sss", |l| l.int(0).max(l.int(1)).min(l.int(2))),
        "lshl_add" => ("sus", |l| (l.int(0) << l.shift(1)).wrapping_add(l.int(2))),
        "add_lshl" => ("ssu", |l| (l.int(0) + l.int(1)) << l.shift(2)),
        "lshl1_add" => ("ss", |l| 2 * l.int(0) + l.int(1)),
        "lshl2_add" => ("ss", |l| 4 * l.int(0) + l.int(1)),
        "lshl3_add" => ("ss", |l| 8 * l.int(0) + l.int(1)),
        "lshl4_add" => ("ss", |l| 16 * l.int(0) + l.int(1)),
        "xad" => ("sss", |l| (l.int(0) ^ l.int(1)) + l.int(2)),
        _ => return None,
    })
}

fn logic(stem: &str) -> Option<Entry> {
    Some(match stem {
        "mov" | "movk" | "sext" | "cvt" => ("s", |l| l.int(0)),
        "cndmask" => ("ss", |l| l.int(l.condition.into())),
        "cselect" => ("ss", |l| l.int((!l.condition).into())),
        "cmov" | "cmovk" => ("sd", |l| l.int((!l.condition).into())),
        "not" => ("s", |l| !l.int(0)),
        "and" => ("ss", |l| l.int(0) & l.int(1)),
        "or" => ("ss", |l| l.int(0) | l.int(1)),
        "xor" => ("ss", |l| l.int(0) ^ l.int(1)),
        "nand" => ("ss", |l| !(l.int(0) & l.int(1))),
        "nor" => ("ss", |l| !(l.int(0) | l.int(1))),
        "xnor" => ("ss", |l| !(l.int(0) ^ l.int(1))),
        "and_not0" => ("ss", |l| !l.int(0) & l.int(1)),
        "and_not1" => ("ss", |l| l.int(0) & !l.int(1)),
        "or_not0" => ("ss", |l| !l.int(0) | l.int(1)),
        "or_not1" => ("ss", |l| l.int(0) | !l.int(1)),
        "or3" => ("sss", |l| l.int(0) | l.int(1) | l.int(2)),
        "xor3" => ("sss", |l| l.int(0) ^ l.int(1) ^ l.int(2)),
        "and_or" => ("sss", |l| l.int(0) & l.int(1) | l.int(2)),
        "bfi" => ("sss", |l| l.int(0) & l.int(1) | !l.int(0) & l.int(2)),
        "bitop3" => ("sss", by_truth_table),
        _ => return None,
    })
}

fn bit_fields(stem: &str) -> Option<Entry> {
    Some(match stem {
        "lshl" => ("su", |l| l.int(0) << l.shift(1)),
        "lshr" | "ashr" => ("su", |l| l.int(0) >> l.shift(1)),
        "lshlrev" => ("cs", |l| l.int(1) << l.shift(0)),
        "lshrrev" | "ashrrev" => ("cs", |l| l.int(1) >> l.shift(0)),
        "lshl_or" => ("sus", |l| l.int(0) << l.shift(1) | l.int(2)),
        "alignbit" => ("sss", |l| (l.int(0) << 32 | l.int(1)) >> l.shift(2)),
        "alignbyte" => ("sss", |l| {
            (l.int(0) << 32 | l.int(1)) >> (8 * (l.int(2) % 4))
        }),
        "bfe" => ("suu", |l| extracted(l, l.shift(2))),
        "scalar_bfe" => ("su", |l| extracted(l, (l.int(1) >> 16 & 0x7F) as u32)),
        "bfm" => ("uu", |l| ((1 << l.shift(0)) - 1) << l.shift(1)),
        "bitset0" => ("ud", |l| l.int(1) & !(1 << l.shift(0))),
        "bitset1" => ("ud", |l| l.int(1) | 1 << l.shift(0)),
        "brev" | "bfrev" => ("s", |l| {
            (l.bits[0].reverse_bits() >> (64 - l.width())).into()
        }),
        "bcnt1" => ("s", |l| l.int(0).count_ones().into()),
        "bcnt" => ("ss", |l| i128::from(l.int(0).count_ones()) + l.int(1)),
        "mbcnt_lo" => ("ss", |l| {
            i128::from((l.int(0) % (1 << l.index)).count_ones()) + l.int(1)
        }),
        "mbcnt_hi" => ("ss", |l| l.int(1)),
        "ctz" => ("s", |l| {
            if l.int(0) == 0 {
                -1
            } else {
                l.int(0).trailing_zeros().into()
            }
        }),
        "clz" => ("s", |l| leading_zeros(l, l.int(0))),
        "cls" => ("s", |l| leading_zeros(l, l.int(0).max(!l.int(0)))),
        "perm" => ("sss", permuted_bytes),
        "pack_ll" => ("uu", |l| l.int(0) & 0xFFFF | l.int(1) << 16),
        "pack_lh" => ("uu", |l| l.int(0) & 0xFFFF | l.int(1) & !0xFFFF),
        "pack_hl" => ("uu", |l| l.int(0) >> 16 | l.int(1) << 16),
        "pack_hh" => ("uu", |l| l.int(0) >> 16 | l.int(1) & !0xFFFF),
        _ => return None,
    })
}

/// The operations whose mnemonics do not give their types.
pub fn irregular(name: &str) -> Option<Meaning> {
    let look_up = Formula::Integer(|l| {
        let table = l.int(0) << 32 | l.int(1);
        let entry = |at: u32| (table >> (4 * (l.int(2) >> at & 15)) & 15) << at;
        (0..64).step_by(4).map(entry).sum()
    });
    (name == "perm_pk16_b4_u4").then(|| Meaning::new("ssr", B32, B64, look_up))
}

pub fn flag(stem: &str, is_scalar: bool) -> Option<Flag> {
    Some(match stem {
        _ if stem.contains("_co") => Flag::Overflow,
        _ if !is_scalar => return None,
        "lshl1_add" | "lshl2_add" | "lshl3_add" | "lshl4_add" => Flag::Overflow,
        "not" | "and" | "or" | "xor" | "nand" | "nor" | "xnor" | "and_not0" | "and_not1"
        | "or_not0" | "or_not1" | "lshl" | "lshr" | "ashr" | "scalar_bfe" | "abs" | "bcnt1" => {
            Flag::NonZero
        }
        "min" => Flag::When(|l| l.int(0) < l.int(1)),
        "max" => Flag::When(|l| l.int(0) >= l.int(1)),
        _ => return None,
    })
}

fn sorted(l: &Lane) -> [i128; 3] {
    let mut values = [0, 1, 2].map(|source| l.int(source));
    values.sort_unstable();
    values
}

fn by_truth_table(l: &Lane) -> i128 {
    let [a, b, c] = l.bits;
    let either = |row: u32, bit: u32, bits: u64| if row & bit == 0 { !bits } else { bits };
    let rows = (0..8).filter(|row| l.operation.meaning.table >> row & 1 == 1);
    rows.fold(0, |bits, row| {
        bits | either(row, 4, a) & either(row, 2, b) & either(row, 1, c)
    })
    .into()
}

/// `width` bits of the first source, from the bit that the second names.
fn extracted(l: &Lane, width: u32) -> i128 {
    if width == 0 {
        return 0;
    }
    let at_top = l.int(0) >> l.shift(1) << (128 - width);
    if l.operation.meaning.source.integer(u64::MAX) < 0 {
        at_top >> (128 - width)
    } else {
        (at_top as u128 >> (128 - width)) as i128
    }
}

fn leading_zeros(l: &Lane, value: i128) -> i128 {
    value
        .checked_ilog2()
        .map_or(-1, |top| (l.width() - 1 - top).into())
}

fn permuted_bytes(l: &Lane) -> i128 {
    let bytes = (l.int(0) << 32 | l.int(1)).to_le_bytes();
    let picked = (l.bits[2] as u32)
        .to_le_bytes()
        .map(|select| match usize::from(select) {
            select @ 0..8 => bytes[select],
            select @ 8..12 => 0xFF * (bytes[2 * select - 15] >> 7),
            12 => 0,
            _ => 0xFF,
        });
    u32::from_le_bytes(picked).into()
}
