//! Turns `opcodes.txt` into the static data that `table.rs` declares, so nothing is parsed at run
//! time. The table is generated and committed; a line that does not parse stops the build.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::Path;

const TABLE: &str = "src/isa/opcodes.txt";

/// High and low bit.
type Span = (u32, u32);

#[derive(Default)]
struct Family<'a> {
    name: &'a str,
    identity: u32,
    identity_width: u32,
    opcode: Span,
    words: u32,
    slots: HashMap<&'a str, Slot<'a>>,
    modifiers: HashMap<&'a str, String>,
    rows: Vec<Row<'a>>,
}

struct Slot<'a> {
    span: Span,
    bank: &'a str,
    is_halved: bool,
}

#[derive(Default)]
struct Row<'a> {
    code: u32,
    mnemonic: &'a str,
    bits: u128,
    is_indexed: bool,
    operands: Vec<&'a str>,
    implicit: Vec<&'a str>,
    modifiers: Vec<&'a str>,
}

fn main() {
    println!("cargo::rerun-if-changed={TABLE}");
    let text = std::fs::read_to_string(TABLE).unwrap();
    let mut output = Output::default();
    for line in text.lines().filter_map(|line| line.strip_prefix("names ")) {
        output.add_names(line);
    }
    let families = parse(&text);
    for (index, family) in families.iter().enumerate() {
        match family.name.split_once('.') {
            None => output.add_family(family),
            Some((name, "x")) => output.add_dual(name, family, &families[index + 1]),
            Some(_) => {}
        }
    }
    let folder = std::env::var_os("OUT_DIR").unwrap();
    std::fs::write(Path::new(&folder).join("names.rs"), &output.names).unwrap();
    std::fs::write(Path::new(&folder).join("table.rs"), output.finish()).unwrap();
}

fn parse(text: &str) -> Vec<Family<'_>> {
    let mut families: Vec<Family> = Vec::new();
    for line in text.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        match (&words[..], families.last_mut()) {
            ([] | ["#" | "names", ..], _) => {}
            (&["family", name, identity, opcode, words], _) => {
                let (identity, width) = identity.split_once('/').unwrap();
                families.push(Family {
                    name,
                    identity: number(identity) as u32,
                    identity_width: number(width) as u32,
                    opcode: span(opcode),
                    words: number(words) as u32,
                    ..Family::default()
                });
            }
            (&["slot", name, bits, bank, scale], Some(family)) => {
                let slot = Slot {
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
                family.rows.push(Row {
                    code: number(code) as u32,
                    mnemonic,
                    bits: number(bits),
                    is_indexed: columns[0] == ["indexed"],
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

fn number(text: &str) -> u128 {
    match text.strip_prefix("0x") {
        Some(digits) => u128::from_str_radix(digits, 16).unwrap(),
        None => text.parse().unwrap(),
    }
}

fn span(text: &str) -> Span {
    let (high, low) = text.split_once(':').unwrap();
    (number(high) as u32, number(low) as u32)
}

fn bit_list(text: &str) -> Vec<u128> {
    match text.split_once('-') {
        Some((low, high)) => (number(low)..=number(high)).collect(),
        None => text.split(',').map(number).collect(),
    }
}

fn field((high, low): Span) -> String {
    format!("Field::bits({high}, {low})")
}

/// `signed_hex` as `SignedHex`.
fn variant(name: &str) -> String {
    let capitalised = |word: &str| word[..1].to_uppercase() + &word[1..];
    name.split('_').map(capitalised).collect()
}

fn modifier(name: &str, style: &str, bits: &str, texts: &[&str]) -> String {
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

impl Family<'_> {
    /// A `table::Slot` for `name:dwords:access:key=value...`.
    fn slot(&self, operand: &str) -> String {
        let parts: Vec<_> = operand.split(':').collect();
        let (name, dwords, access) = (parts[0], parts[1], parts[2]);
        let notes: HashMap<_, _> = parts.iter().filter_map(|n| n.split_once('=')).collect();
        let note = |key| notes.get(key).copied();
        let takes = |letter| note("takes").is_some_and(|letters| letters.contains(letter));
        let slot = self.slots.get(name);
        let place = match (name, slot) {
            ("literal", _) => "Literal".into(),
            ("vcc", _) => "Fixed(Value::VCC_LO)".into(),
            ("exec", _) => "Fixed(Value::EXEC_LO)".into(),
            ("m0", _) => "Fixed(Value::M0)".into(),
            ("scc", _) => "Fixed(Value::Scc)".into(),
            (_, slot) => {
                let Slot {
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
        let [vector, scalar, inline, literal] = ['v', 's', 'i', 'l'].map(takes);
        let [neg, abs, sext, high] = ["neg", "abs", "sext", "high"].map(|n| note(n).map(number));
        let constant = variant(note("type").unwrap_or("i32"));
        format!(
            "Slot {{ place: Place::{place}, dwords: {dwords}, form: Form::{form}, reads: {reads}, \
             writes: {writes}, partial: {partial}, bank: {bank}, takes: Takes {{ vector: {vector}, \
             scalar: {scalar}, inline: {inline}, literal: {literal} }}, \
             constant: Constant::{constant}, neg: {neg:?}, abs: {abs:?}, sext: {sext:?}, \
             high: {high:?} }}"
        )
    }

    /// The fields of `row` that can call for a suffix, which only instructions of one or two words have.
    fn sources(&self, row: &Row) -> Vec<Span> {
        let registers = row.operands.iter().filter(|operand| !is_immediate(operand));
        registers
            .map(|operand| operand.split(':').next().unwrap())
            .filter(|name| self.words <= 2 && (name.starts_with("src") || name.starts_with("ssrc")))
            .map(|name| self.slots[name].span)
            .collect()
    }
}

fn is_immediate(operand: &str) -> bool {
    operand.split(':').count() == 2
}

impl Row<'_> {
    fn length(&self) -> Option<&'static str> {
        match self.operands.iter().find(|o| o.starts_with("literal:")) {
            Some(literal) if literal.starts_with("literal:2") => Some("WithLiteral64"),
            Some(_) => Some("WithLiteral32"),
            None => self
                .mnemonic
                .starts_with("v_wmma_ld_scale")
                .then_some("ScalePrefix"),
        }
    }
}

fn entry(op: usize, sources: &[Span], length: Option<&str>) -> String {
    let (high, low) = sources.first().copied().unwrap_or_default();
    let mask = if sources.is_empty() {
        0
    } else {
        (2 << (high - low)) - 1
    };
    let shifts = [0, 1, 2].map(|index| sources.get(index).map_or(low, |span| span.1));
    let length = length.unwrap_or("BySources");
    format!(
        "Entry {{ op: {op}, source_mask: {mask}, source_shifts: {shifts:?}, length: Length::{length} }}"
    )
}

/// Rust source in the making.
#[derive(Default)]
struct Output {
    names: String,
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

    fn row(&mut self, family: &Family, row: &Row) -> String {
        let registers = row.operands.iter().filter(|operand| !is_immediate(operand));
        let explicit = self.list("Slot", registers.map(|operand| family.slot(operand)));
        let implicit = self.list(
            "Slot",
            row.implicit.iter().map(|operand| family.slot(operand)),
        );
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
        let Row {
            mnemonic,
            code,
            bits,
            is_indexed,
            ..
        } = row;
        let is_matrix = mnemonic.contains("mma") && mnemonic.contains("x16x");
        format!(
            "Row {{ mnemonic: {mnemonic:?}, code: {code}, bits: {bits:#x}, \
             opcode_mask: {opcode_mask:#x}, words: {}, is_matrix: {is_matrix}, \
             is_indexed: {is_indexed}, explicit: {explicit}, implicit: {implicit}, \
             immediates: {immediates}, modifiers: {modifiers} }}",
            family.words
        )
    }

    fn add_names(&mut self, line: &str) {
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

    fn add_op(&mut self, family: &Family, row: &Row) -> usize {
        let (op, name) = (self.rows.len(), row.mnemonic.to_uppercase());
        writeln!(self.names, "pub const {name}: Op = Op({op});").unwrap();
        let source = self.row(family, row);
        self.rows.push(source);
        let name = family.name.trim_end_matches(".x");
        self.families.push(format!("Family::{}", variant(name)));
        op
    }

    /// Claims the groups that no earlier family has, with an entry for each value of `opcode`.
    fn add_entries(&mut self, family: &Family, opcode: Span, mut known: HashMap<u32, String>) {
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

    fn add_family(&mut self, family: &Family) {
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
    fn add_dual(&mut self, name: &str, x: &Family, y: &Family) {
        let whole = Row {
            mnemonic: &name.replace("vopd", "v_dual"),
            ..Row::default()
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
            known.insert(
                code,
                entry(op, &sources, first.length().or(second.length())),
            );
        }
        self.add_entries(x, (x.opcode.0, y.opcode.1), known);
        for side in [x, y] {
            let mut halves = vec!["None".to_owned(); 2 << (side.opcode.0 - side.opcode.1)];
            for row in &side.rows {
                halves[row.code as usize] = format!("Some({})", self.row(side, row));
            }
            let halves = self.list("Option<Row>", halves.into_iter());
            let (name, opcode) = (
                side.name.replace('.', "_").to_uppercase(),
                field(side.opcode),
            );
            let value = format!("Side {{ opcode: {opcode}, halves: {halves} }}");
            writeln!(self.statics, "pub static {name}: Side = {value};").unwrap();
        }
    }

    fn finish(&self) -> String {
        let none = "Group { words: 1, opcode_shift: 0, opcode_mask: 0, first_entry: 0 }".to_owned();
        let groups = (0..512).map(|top_bits| self.groups.get(&top_bits).unwrap_or(&none).as_str());
        [
            self.statics.clone(),
            format!("pub const OP_COUNT: usize = {};", self.rows.len()),
            format!(
                "pub static ROWS: [Row; OP_COUNT] = [{}];",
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
            format!("const UNKNOWN: Entry = {};", entry(0, &[], Some("Unknown"))),
            format!(
                "pub static ENTRIES: [Entry; {}] = [UNKNOWN, {}];",
                1 + self.entries.len(),
                self.entries.join(",\n")
            ),
        ]
        .join("\n")
    }
}
