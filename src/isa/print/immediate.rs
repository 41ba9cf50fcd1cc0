//! The spelling of immediates that have fields of their own, and of DPP controls.

use crate::isa::Field;
use crate::isa::table::{HWREG_NAMES, SENDMSG_NAMES, Style};

pub fn text(style: Style, value: u32) -> String {
    let symbolic = match style {
        Style::Decimal => Some(value.to_string()),
        Style::Short => (value <= 64).then(|| value.to_string()),
        Style::Hex => None,
        Style::SignedHex => (offset(value) < 0).then(|| format!("-{:#x}", -offset(value))),
        Style::Hwreg => Some(hardware_register(value)),
        Style::Sendmsg => Some(message(value)),
        Style::Instid => delay(value),
        Style::Depctr => dependency_counters(value),
    };
    symbolic.unwrap_or_else(|| format!("{value:#x}"))
}

/// Signed memory offsets have 24 bits.
pub fn offset(field: u32) -> i32 {
    (field << 8) as i32 >> 8
}

fn bits(value: u32, high: u8, low: u8) -> u32 {
    Field::bits(high, low).extract(value.into())
}

fn name_of(id: u32, names: &[(u32, &str)]) -> Option<String> {
    Some(names.iter().find(|name| name.0 == id)?.1.into())
}

fn hardware_register(value: u32) -> String {
    let id = bits(value, 5, 0);
    let name = name_of(id, HWREG_NAMES).unwrap_or_else(|| id.to_string());
    match (bits(value, 10, 6), bits(value, 15, 11) + 1) {
        (0, 32) => format!("hwreg({name})"),
        (first, count) => format!("hwreg({name}, {first}, {count})"),
    }
}

fn message(id: u32) -> String {
    match name_of(id, SENDMSG_NAMES) {
        Some(name) => format!("sendmsg({name})"),
        None if id < 256 => format!("sendmsg({id}, 0, 0)"),
        None => id.to_string(),
    }
}

/// The operand of `s_delay_alu`, unless it has a reserved value.
fn delay(value: u32) -> Option<String> {
    let dependency = |id| match id {
        1..=4 => Some(format!("VALU_DEP_{id}")),
        5..=7 => Some(format!("TRANS32_DEP_{}", id - 4)),
        8 => Some("FMA_ACCUM_CYCLE_1".into()),
        9..=11 => Some(format!("SALU_CYCLE_{}", id - 8)),
        _ => None,
    };
    let mut parts = Vec::new();
    if let id @ 1.. = bits(value, 3, 0) {
        parts.push(format!("instid0({})", dependency(id)?));
    }
    match bits(value, 6, 4) {
        0 => {}
        1 => parts.push("instskip(NEXT)".into()),
        skip @ 2..=5 => parts.push(format!("instskip(SKIP_{})", skip - 1)),
        _ => return None,
    }
    if let id @ 1.. = bits(value, 15, 7) {
        parts.push(format!("instid1({})", dependency(id)?));
    }
    Some(if value == 0 {
        "0".into()
    } else {
        parts.join(" | ")
    })
}

/// The operand of `s_wait_alu`, unless a reserved bit is set. Counters not awaited are all ones.
fn dependency_counters(value: u32) -> Option<String> {
    const COUNTERS: [(&str, Field); 7] = [
        ("hold_cnt", Field::bits(7, 7)),
        ("sa_sdst", Field::bits(0, 0)),
        ("va_vdst", Field::bits(15, 12)),
        ("va_sdst", Field::bits(11, 9)),
        ("va_ssrc", Field::bits(8, 8)),
        ("va_vcc", Field::bits(1, 1)),
        ("vm_vsrc", Field::bits(4, 2)),
    ];
    const NO_WAIT: u32 = 0xff9f;
    let shown = COUNTERS.iter().filter_map(|(name, field)| {
        let count = field.extract(value.into());
        (count != field.max() || value == NO_WAIT).then(|| format!("depctr_{name}({count})"))
    });
    (value & !NO_WAIT == 0).then(|| Vec::from_iter(shown).join(" "))
}

/// `count` lane numbers of `width` bits each.
fn lanes(value: u32, count: u8, width: u8) -> String {
    let lane = |index| bits(value, width * index + width - 1, width * index).to_string();
    Vec::from_iter((0..count).map(lane)).join(",")
}

pub fn dpp8(word: u32, fetches_inactive: bool) -> String {
    let fetch = if fetches_inactive { " fi:1" } else { "" };
    format!("dpp8:[{}]{fetch}", lanes(word >> 8, 8, 3))
}

pub fn dpp16(word: u32) -> String {
    let amount = bits(word, 11, 8);
    let pattern = match bits(word, 16, 8) {
        control @ ..=0xff => format!("quad_perm:[{}]", lanes(control, 4, 2)),
        0x101..=0x10f => format!("row_shl:{amount}"),
        0x111..=0x11f => format!("row_shr:{amount}"),
        0x121..=0x12f => format!("row_ror:{amount}"),
        0x140 => "row_mirror".into(),
        0x141 => "row_half_mirror".into(),
        0x150..=0x15f => format!("row_share:{amount}"),
        0x160..=0x16f => format!("row_xmask:{amount}"),
        control => format!("reserved({control:#x})"),
    };
    let (rows, banks) = (bits(word, 31, 28), bits(word, 27, 24));
    let bound = if bits(word, 19, 19) == 1 {
        " bound_ctrl:1"
    } else {
        ""
    };
    let fetch = if bits(word, 18, 18) == 1 { " fi:1" } else { "" };
    format!("{pattern} row_mask:{rows:#x} bank_mask:{banks:#x}{bound}{fetch}")
}
