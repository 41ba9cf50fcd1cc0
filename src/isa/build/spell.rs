//! Spells operands, modifiers and decoder entries as Rust expressions.

use std::collections::HashMap;

use crate::parse::{BitRange, ParsedFamily, ParsedRow, ParsedSlot, bit_list, number};

pub fn field((high, low): BitRange) -> String {
    format!("Field::bits({high}, {low})")
}

/// `signed_hex` as `SignedHex`.
pub fn variant(name: &str) -> String {
    let capitalised = |word: &str| word[..1].to_uppercase() + &word[1..];
    name.split('_').map(capitalised).collect()
}

pub fn modifier(name: &str, style: &str, bits: &str, texts: &[&str]) -> String {
    let arguments = match style {
        "choice" => {
            let texts: Vec<_> = texts.iter().map(|text| text.trim_matches('-')).collect();
            format!("&{:?}, &{texts:?}", bit_list(bits))
        }
        "list" => {
            let bits: Vec<_> = bits.split(',').map(|bit| bit.parse::<u8>().ok()).collect();
            format!("{name:?}, &{bits:?}")
        }
        _ => format!("{name:?}, &{:?}", bit_list(bits)),
    };
    format!("Modifier::{}({arguments})", variant(style))
}

impl ParsedFamily<'_> {
    /// A `table::Slot` for `name:dwords:access:key=value...`.
    pub fn slot(&self, operand: &str) -> String {
        let parts: Vec<_> = operand.split(':').collect();
        let (name, dwords, access) = (parts[0], parts[1], parts[2]);
        let notes: HashMap<_, _> = parts.iter().filter_map(|n| n.split_once('=')).collect();
        let note = |key| notes.get(key).copied();
        let takes = |letter| note("takes").is_some_and(|letters| letters.contains(letter));
        let slot = self.slots.get(name);
        let place = match (name, slot) {
            ("literal", _) => "Literal".into(),
            ("vcc", _) => "Vcc".into(),
            (_, slot) => {
                let ParsedSlot {
                    span, is_halved, ..
                } = *slot.unwrap();
                let coding = match (takes('v'), is_halved) {
                    (true, true) => "OtherParity",
                    (false, true) => "ScalarPair",
                    (true, false) if span.0 - span.1 < 8 => "Vgpr",
                    _ => "Selector",
                };
                format!("{coding}({})", field(span))
            }
        };
        let form = if let Some((widths, bits)) = note("widths").and_then(|n| n.split_once('@')) {
            format!(
                "Widths(&{:?}, &[{}])",
                bit_list(bits),
                widths.replace('/', ",")
            )
        } else if let Some(base) = note("base") {
            format!("Address({})", field(self.slots[base].span))
        } else {
            note("returns").map_or("Constant".into(), |bit| format!("Returns({bit})"))
        };
        let bank = match note("bank").or(slot.map(|slot| slot.bank)) {
            None | Some("-") => "None".into(),
            Some(bank) => format!("Some(Bank::{})", variant(bank)),
        };
        let [reads, writes, partial] = ['r', 'w', 'p'].map(|letter| access.contains(letter));
        let [vector, scalar, m0, inline, literal] = ['v', 's', 'm', 'i', 'l'].map(takes);
        let [neg, abs, sext, high] = ["neg", "abs", "sext", "high"].map(|n| note(n).map(number));
        let constant = variant(note("type").unwrap_or("i32"));
        format!(
            "Slot {{ place: OperandPlace::{place}, dwords: {dwords}, form: OperandForm::{form}, reads: {reads}, \
             writes: {writes}, partial: {partial}, bank: {bank}, takes: Takes {{ vector: {vector}, \
             scalar: {scalar}, m0: {m0}, inline: {inline}, literal: {literal} }}, \
             constant: Constant::{constant}, neg: {neg:?}, abs: {abs:?}, sext: {sext:?}, \
             high: {high:?} }}"
        )
    }

    /// The fields of `row` that can hold any selector, and so call for a suffix.
    pub fn sources(&self, row: &ParsedRow) -> Vec<BitRange> {
        let registers = row.operands.iter().filter(|operand| !is_immediate(operand));
        registers
            .map(|operand| operand.split(':').next().unwrap())
            .filter(|name| name.starts_with("src") || name.starts_with("ssrc"))
            .map(|name| self.slots[name].span)
            .collect()
    }
}

/// An `Operand` for `name:dwords:access`.
pub fn implicit(operand: &str) -> String {
    let parts: Vec<_> = operand.split(':').collect();
    let value = match parts[0] {
        "scc" => "Scc".into(),
        "m0" => "M0".into(),
        mask => format!("{}_LO", mask.to_uppercase()),
    };
    let (dwords, [reads, writes]) = (parts[1], ['r', 'w'].map(|letter| parts[2].contains(letter)));
    format!(
        "Operand {{ value: Value::{value}, dwords: {dwords}, reads: {reads}, writes: {writes}, \
         partial: false, bank: None, field: None }}"
    )
}

/// The bits of `module` that have these names, joined by `|`.
pub fn union<'a>(module: &str, names: impl Iterator<Item = &'a str>) -> String {
    let bits = names.map(|name| format!("{module}::{}", name.replace('-', "_").to_uppercase()));
    let union = bits.reduce(|all, bit| format!("{all} | {bit}"));
    union.unwrap_or("0".into())
}

pub fn is_immediate(operand: &str) -> bool {
    operand.split(':').count() == 2
}

impl ParsedRow<'_> {
    /// The `table::on` bits of the processors that have it.
    pub fn processors(&self) -> String {
        let names = self.traits.iter().find_map(|note| note.strip_prefix("on="));
        union("on", names.unwrap_or("all").split_terminator(','))
    }

    pub fn length(&self) -> Option<&'static str> {
        match self.operands.iter().find(|o| o.starts_with("literal:")) {
            Some(literal) if literal.starts_with("literal:2") => Some("WithLiteral64"),
            Some(_) => Some("WithLiteral32"),
            None => self
                .traits
                .contains(&"scale_prefix")
                .then_some("ScalePrefix"),
        }
    }
}

pub fn entry(op: usize, sources: &[BitRange], length: Option<&str>) -> String {
    let (high, low) = sources.first().copied().unwrap_or_default();
    let mask = if sources.is_empty() {
        0
    } else {
        (2 << (high - low)) - 1
    };
    let shifts = [0, 1, 2].map(|index| sources.get(index).map_or(low, |span| span.1));
    let length = length.unwrap_or("BySources");
    format!(
        "DecodeEntry {{ op: {op}, source_mask: {mask}, source_shifts: {shifts:?}, \
         length: Length::{length} }}"
    )
}
