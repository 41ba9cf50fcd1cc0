//! Prints instructions as assembly that `llvm-mc` accepts, in its spelling wherever that reads back
//! to the same bytes.

mod immediate;
mod value;

use std::fmt::{self, Display, Formatter};

use super::instruction::Suffix;
use super::table::{Modifier, OpcodeRow, OperandForm, Slot, Style};
use super::{Family, Instruction, Operand, Value, field, op};

impl Display for Instruction {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self.rows() {
            (only, None) => out.pad(&self.half(only)),
            (x, Some(y)) => out.pad(&format!("{} :: {}", self.half(x), self.half(y))),
        }
    }
}

impl Instruction {
    fn half(&self, row: &OpcodeRow) -> String {
        let mut parts = vec![self.mnemonic(row), self.operand_texts(row).join(", ")];
        parts.extend(row.modifiers.iter().map(|m| self.modifier(row, m)));
        parts.push(self.dpp_controls());
        parts.retain(|part| !part.is_empty());
        parts.join(" ")
    }

    fn mnemonic(&self, row: &OpcodeRow) -> String {
        let name = row.mnemonic;
        let stem = name.trim_end_matches("_e32").trim_end_matches("_e64");
        match self.family() {
            _ if !self.suffix.is_dpp() => name.into(),
            Family::Vopc => stem.into(),
            Family::Vop1 | Family::Vop2 => format!("{stem}_dpp"),
            _ => format!("{stem}_e64_dpp"),
        }
    }

    fn operand_texts(&self, row: &OpcodeRow) -> Vec<String> {
        let mut texts: Vec<_> = row
            .explicit
            .iter()
            .filter_map(|slot| Some(self.operand_text(slot, self.operand(slot)?)))
            .collect();
        for immediate in row.immediates {
            let text = immediate::text(immediate.style, self.get(immediate.field));
            texts.insert(immediate.position, text);
        }
        let has_offset_operand = row.immediates.iter().any(|i| i.style == Style::SignedHex);
        match (self.family(), &mut texts[..]) {
            (Family::Sopp, [status]) if self.op() == op::S_ENDPGM && status == "0" => texts.clear(),
            (Family::Sopk, [_, value]) if self.op() == op::S_SETREG_IMM32_B32 => {
                if let small @ -16..=64 = self.suffix_bits() as i32 {
                    *value = small.to_string();
                }
            }
            (Family::Vflat, [.., base]) if base == "off" => drop(texts.pop()),
            (Family::Vimage, [.., third, fourth]) if third == "null" && fourth == "null" => {
                texts.truncate(2);
            }
            (Family::Smem, [.., register]) if !has_offset_operand => {
                let offset = immediate::text(Style::SignedHex, self.get(field::SMEM_OFFSET));
                *register = match (register.as_str(), offset.as_str()) {
                    ("null", _) => offset,
                    _ => format!("{register} offset:{offset}"),
                };
            }
            _ => {}
        }
        texts
    }

    fn operand_text(&self, slot: &Slot, operand: Operand) -> String {
        let is_address = match self.family() {
            Family::Vflat | Family::Vglobal | Family::Vscratch => true,
            _ => matches!(slot.form, OperandForm::Widths(_, [0, ..])),
        };
        if is_address && operand.value == Value::NULL {
            return "off".into();
        }
        let mut text = value::text(slot, operand, self.suffix == Suffix::Literal64);
        let is_set = |bit: Option<u8>| bit.is_some_and(|bit| self.bit(bit));
        if let (Value::Vector(_), Some(high)) = (operand.value, slot.high) {
            let in_suffix = self.is_dpp_source(slot) && slot.holds_half_in_number();
            let high = if in_suffix {
                self.suffix_start() + 7
            } else {
                high
            };
            text += if self.bit(high) { ".h" } else { ".l" };
        }
        let (neg, abs) = self.dpp_signs(operand).unwrap_or((slot.neg, slot.abs));
        let is_constant = text.starts_with(|first: char| "-0123456789l".contains(first));
        match (is_set(neg), is_set(abs)) {
            (true, true) => format!("-|{text}|"),
            (false, true) => format!("|{text}|"),
            // A bare minus would become part of the number.
            (true, false) if is_constant => format!("neg({text})"),
            (true, false) => format!("-{text}"),
            (false, false) if is_set(slot.sext) => format!("sext({text})"),
            (false, false) => text,
        }
    }

    /// The short encodings have `neg` and `abs` bits only in a DPP16 suffix.
    fn dpp_signs(&self, operand: Operand) -> Option<(Option<u8>, Option<u8>)> {
        let neg = match operand.bank? {
            _ if self.suffix != Suffix::Dpp16 || self.size() != 8 => return None,
            super::Bank::Src0 => 52,
            super::Bank::Src1 => 54,
            _ => return None,
        };
        Some((Some(neg), Some(neg + 1)))
    }

    fn modifier(&self, row: &OpcodeRow, modifier: &Modifier) -> String {
        const SYSTEM_SCOPE: usize = 3;
        match *modifier {
            Modifier::Choice(bits, texts) => {
                let scope = if self.family() == Family::Smem {
                    [21, 22]
                } else {
                    [50, 51]
                };
                match (texts[self.gather(bits)], self.gather(&scope)) {
                    ("th:TH_LOAD_LU", SYSTEM_SCOPE) => "th:TH_LOAD_BYPASS".into(),
                    ("th:TH_STORE_WB", SYSTEM_SCOPE) => "th:TH_STORE_BYPASS".into(),
                    (text, _) => text.into(),
                }
            }
            Modifier::List(name, bits) => {
                let changed = self.bits() ^ row.bits;
                if bits.iter().flatten().all(|bit| changed >> bit & 1 == 0) {
                    return String::new();
                }
                let digit = |bit: &Option<u8>| ["0", "1"][self.gather(bit.as_slice())];
                format!(
                    "{name}:[{}]",
                    Vec::from_iter(bits.iter().map(digit)).join(",")
                )
            }
            Modifier::Decimal(name, bits)
            | Modifier::Signed(name, bits)
            | Modifier::Table(name, bits) => match (modifier, self.gather(bits) as u32) {
                (_, 0) => String::new(),
                (Modifier::Signed(..), value) => format!("{name}:{}", immediate::offset(value)),
                (Modifier::Table(..), value @ 11..) => format!("{name}:{value:#x}"),
                (_, value) => format!("{name}:{value}"),
            },
        }
    }

    fn dpp_controls(&self) -> String {
        match self.suffix {
            Suffix::Dpp16 => immediate::dpp16(self.suffix_bits() as u32),
            Suffix::Dpp8 => {
                let source = if self.size() == 8 {
                    field::VOP_SRC0
                } else {
                    field::VOP3_SRC0
                };
                immediate::dpp8(self.suffix_bits() as u32, self.get(source) == 234)
            }
            _ => String::new(),
        }
    }
}
