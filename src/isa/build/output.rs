//! Numbers the opcodes, and lays out their rows and the decoder's look-up tables.

use std::collections::HashMap;
use std::fmt::Write;

use crate::parse::{BitRange, ParsedFamily, ParsedRow, number};
use crate::spell::{entry, field, implicit, is_immediate, union, variant};

/// Rust source in the making.
#[derive(Default)]
pub struct Output {
    pub names: String,
    statics: String,
    /// The name of each list that is already in `statics`; most rows share theirs with others.
    lists: HashMap<String, String>,
    rows: Vec<String>,
    families: Vec<String>,
    scaled: Vec<usize>,
    groups: HashMap<u32, String>,
    entries: Vec<String>,
}

impl Output {
    fn list(&mut self, kind: &str, items: impl Iterator<Item = String>) -> String {
        let items: Vec<_> = items.collect();
        let definition = format!("[{kind}; {}] = [{}]", items.len(), items.join(", "));
        let fresh = format!("LIST_{}", self.lists.len());
        let name = self
            .lists
            .entry(definition)
            .or_insert_with_key(|definition| {
                writeln!(self.statics, "static {fresh}: {definition};").unwrap();
                fresh
            });
        format!("&{name}")
    }

    fn row(&mut self, family: &ParsedFamily, row: &ParsedRow) -> String {
        let registers = row.operands.iter().filter(|operand| !is_immediate(operand));
        let explicit = self.list("Slot", registers.map(|operand| family.slot(operand)));
        let implicit = self.list("Operand", row.implicit.iter().copied().map(implicit));
        let modifiers = row
            .modifiers
            .iter()
            .map(|label| family.modifiers[label].clone());
        let modifiers = self.list("Modifier", modifiers);
        let immediates = row
            .operands
            .iter()
            .enumerate()
            .filter(|(_, o)| is_immediate(o));
        let immediates = immediates.map(|(position, operand)| {
            let (name, style) = operand.split_once(':').unwrap();
            let (field, style) = (field(family.slots[name].span), variant(style));
            format!("Immediate {{ position: {position}, field: {field}, style: Style::{style} }}")
        });
        let immediates = self.list("Immediate", immediates);
        let opcode_mask: u128 = match family.name {
            "vop3px2" => 0xffff << 80 | 0xffff << 16,
            name if name.starts_with("vopd") => 0,
            _ => (2 << family.opcode.0) - (1 << family.opcode.1),
        };
        let ParsedRow {
            mnemonic,
            code,
            bits,
            ..
        } = row;
        let classes = row.traits.iter().filter(|word| !word.contains('='));
        let classes = union("class", classes.copied());
        let on = row.processors();
        format!(
            "OpcodeRow {{ mnemonic: {mnemonic:?}, code: {code}, bits: {bits:#x}, \
             opcode_mask: {opcode_mask:#x}, words: {}, classes: {classes}, on: {on}, \
             explicit: {explicit}, implicit: {implicit}, \
             immediates: {immediates}, modifiers: {modifiers} }}",
            family.words
        )
    }

    pub fn add_names(&mut self, line: &str) {
        let (kind, names) = line.split_once(' ').unwrap();
        let names = names.split(' ').map(|pair| pair.split_once('=').unwrap());
        let names: Vec<_> = names.map(|(id, name)| (number(id), name)).collect();
        let kind = kind.to_uppercase();
        writeln!(
            self.statics,
            "pub static {kind}_NAMES: &[(u32, &str)] = &{names:?};"
        )
        .unwrap();
    }

    fn add_op(&mut self, family: &ParsedFamily, row: &ParsedRow) -> usize {
        let (op, name) = (self.rows.len(), row.mnemonic.to_uppercase());
        writeln!(self.names, "/// `{}`", row.mnemonic).unwrap();
        writeln!(self.names, "pub const {name}: Op = Op({op});").unwrap();
        let source = self.row(family, row);
        self.rows.push(source);
        let name = family.name.trim_end_matches(".x");
        self.families.push(format!("Family::{}", variant(name)));
        op
    }

    /// Claims the groups that no earlier family has, with an entry for each value of `opcode`.
    fn add_entries(
        &mut self,
        family: &ParsedFamily,
        opcode: BitRange,
        mut known: HashMap<u32, String>,
    ) {
        let mask = (2 << (opcode.0 - opcode.1)) - 1;
        let group = format!(
            "Group {{ words: {}, opcode_shift: {}, opcode_mask: {mask}, first_entry: {} }}",
            family.words,
            opcode.1,
            // The first entry of all is for words of no family.
            1 + self.entries.len()
        );
        for rest in 0..1 << (9 - family.identity_width) {
            let top_bits = family.identity >> 23 | rest;
            self.groups.entry(top_bits).or_insert(group.clone());
        }
        let entries = (0..=mask).map(|code| known.remove(&code).unwrap_or("UNKNOWN".into()));
        self.entries.extend(entries);
    }

    pub fn add_family(&mut self, family: &ParsedFamily) {
        let mut known = HashMap::new();
        for row in &family.rows {
            let op = self.add_op(family, row);
            if family.name == "vop3px2" {
                self.scaled.push(op);
            } else {
                known.insert(row.code, entry(op, &family.sources(row), row.length()));
            }
        }
        if !known.is_empty() {
            self.add_entries(family, family.opcode, known);
        }
    }

    /// One opcode for all pairs, whose two adjacent opcode fields the decoder reads as one.
    pub fn add_dual(&mut self, name: &str, x: &ParsedFamily, y: &ParsedFamily) {
        let whole = ParsedRow {
            mnemonic: &name.replace("vopd", "v_dual"),
            ..ParsedRow::default()
        };
        let op = self.add_op(x, &whole);
        let mut known = HashMap::new();
        for (first, second) in x
            .rows
            .iter()
            .flat_map(|a| y.rows.iter().map(move |b| (a, b)))
        {
            let code = first.code << (x.opcode.1 - y.opcode.1) | second.code;
            let sources = [x.sources(first), y.sources(second)].concat();
            let length = (x.words > 2).then_some("Fixed");
            let length = length.or(first.length()).or(second.length());
            known.insert(code, entry(op, &sources, length));
        }
        self.add_entries(x, (x.opcode.0, y.opcode.1), known);
        for side in [x, y] {
            let mut halves = vec!["None".to_owned(); 2 << (side.opcode.0 - side.opcode.1)];
            for row in &side.rows {
                halves[row.code as usize] = format!("Some({})", self.row(side, row));
            }
            let halves = self.list("Option<OpcodeRow>", halves.into_iter());
            let (name, opcode) = (
                side.name.replace('.', "_").to_uppercase(),
                field(side.opcode),
            );
            let value = format!("DualSide {{ opcode: {opcode}, halves: {halves} }}");
            writeln!(self.statics, "pub static {name}: DualSide = {value};").unwrap();
        }
    }

    pub fn finish(&self) -> String {
        let none = "Group { words: 1, opcode_shift: 0, opcode_mask: 0, first_entry: 0 }".to_owned();
        let groups = (0..512).map(|top_bits| self.groups.get(&top_bits).unwrap_or(&none).as_str());
        [
            self.statics.clone(),
            format!("pub const OP_COUNT: usize = {};", self.rows.len()),
            format!(
                "pub static ROWS: [OpcodeRow; OP_COUNT] = [{}];",
                self.rows.join(",\n")
            ),
            format!(
                "pub static FAMILIES: [Family; OP_COUNT] = [{}];",
                self.families.join(",")
            ),
            format!(
                "pub const SCALED: [u16; {}] = {:?};",
                self.scaled.len(),
                self.scaled
            ),
            format!(
                "pub static GROUPS: [Group; 512] = [{}];",
                Vec::from_iter(groups).join(",\n")
            ),
            format!(
                "const UNKNOWN: DecodeEntry = {};",
                entry(0, &[], Some("Unknown"))
            ),
            format!(
                "pub static ENTRIES: [DecodeEntry; {}] = [UNKNOWN, {}];",
                1 + self.entries.len(),
                self.entries.join(",\n")
            ),
        ]
        .join("\n")
    }
}
