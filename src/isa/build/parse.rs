//! Reads the lines of the table into families and rows.

use std::collections::HashMap;

use crate::TABLE;
use crate::spell::modifier;

/// High and low bit.
pub type BitRange = (u32, u32);

#[derive(Default)]
pub struct ParsedFamily<'a> {
    pub name: &'a str,
    pub identity: u32,
    pub identity_width: u32,
    pub opcode: BitRange,
    pub words: u32,
    pub slots: HashMap<&'a str, ParsedSlot<'a>>,
    pub modifiers: HashMap<&'a str, String>,
    pub rows: Vec<ParsedRow<'a>>,
}

pub struct ParsedSlot<'a> {
    pub span: BitRange,
    pub bank: &'a str,
    pub is_halved: bool,
}

#[derive(Default)]
pub struct ParsedRow<'a> {
    pub code: u32,
    pub mnemonic: &'a str,
    pub bits: u128,
    /// Its classes, and notes such as `on=gfx1251`.
    pub traits: Vec<&'a str>,
    pub operands: Vec<&'a str>,
    pub implicit: Vec<&'a str>,
    pub modifiers: Vec<&'a str>,
}

pub fn parse(text: &str) -> Vec<ParsedFamily<'_>> {
    let mut families: Vec<ParsedFamily> = Vec::new();
    for line in text.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        match (&words[..], families.last_mut()) {
            ([] | ["#" | "names", ..], _) => {}
            (&["family", name, identity, opcode, words], _) => {
                let (identity, width) = identity.split_once('/').unwrap();
                families.push(ParsedFamily {
                    name,
                    identity: number(identity) as u32,
                    identity_width: number(width) as u32,
                    opcode: span(opcode),
                    words: number(words) as u32,
                    ..ParsedFamily::default()
                });
            }
            (&["slot", name, bits, bank, scale], Some(family)) => {
                let slot = ParsedSlot {
                    span: span(bits),
                    bank,
                    is_halved: scale == "2",
                };
                family.slots.insert(name, slot);
            }
            (&["modifier", label, style, bits, ref texts @ ..], Some(family)) => {
                let name = label.split('.').next().unwrap();
                let definition = modifier(name, style, bits, texts);
                family.modifiers.insert(label, definition);
            }
            (&["op", code, mnemonic, bits, ref rest @ ..], Some(family)) => {
                let columns: Vec<_> = rest.split(|&word| word == "|").collect();
                family.rows.push(ParsedRow {
                    code: number(code) as u32,
                    mnemonic,
                    bits: number(bits),
                    traits: columns[0].into(),
                    operands: columns[1].into(),
                    implicit: columns[2].into(),
                    modifiers: columns[3].into(),
                });
            }
            _ => panic!("{TABLE}: cannot read {line}"),
        }
    }
    families
}

pub fn number(text: &str) -> u128 {
    match text.strip_prefix("0x") {
        Some(digits) => u128::from_str_radix(digits, 16).unwrap(),
        None => text.parse().unwrap(),
    }
}

fn span(text: &str) -> BitRange {
    let (high, low) = text.split_once(':').unwrap();
    (number(high) as u32, number(low) as u32)
}

pub fn bit_list(text: &str) -> Vec<u128> {
    match text.split_once('-') {
        Some((low, high)) => (number(low)..=number(high)).collect(),
        None => text.split(',').map(number).collect(),
    }
}
