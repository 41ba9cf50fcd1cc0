//! What instructions read and write. Liveness rests on this, so a missed read is a miscompile.

use hotswap_rewrite::isa::{Instruction, Op, Operand, Value};

use super::oracle::{self, assert_none};
use super::samples::GFX1251;

/// The first and last number of each numbered register in LLVM's text. A comment gives the physical
/// register behind a banked one, and takes its place.
fn registers(text: &str) -> Vec<(char, u32, u32)> {
    let mut found = Vec::new();
    for word in text.split([' ', ',', '|', '-', '(', ')']) {
        let name = word
            .trim_matches(['/', '*'])
            .trim_end_matches(['.', 'l', 'h']);
        let Some(range) = name.strip_prefix(['s', 'v']) else {
            continue;
        };
        let range = range.trim_matches(['[', ']']);
        let (first, last) = range.split_once(':').unwrap_or((range, range));
        if let (Ok(first), Ok(last)) = (first.parse(), last.parse()) {
            if word.starts_with("/*") {
                found.pop();
            }
            found.push((name.as_bytes()[0].into(), first, last));
        }
    }
    found
}

fn physical(operand: &Operand, banks: u8) -> Option<(char, u32, u32)> {
    let bank = operand.bank.map_or(0, |bank| banks >> (2 * bank as u8) & 3);
    let (file, first) = match operand.value {
        Value::Scalar(number @ ..106) => ('s', number.into()),
        Value::Vector(number) => ('v', u32::from(bank) * 256 + u32::from(number)),
        _ => return None,
    };
    Some((file, first, first + u32::from(operand.dwords) - 1))
}

#[test]
fn registers_widths_and_banks_are_llvms() {
    let canonical = GFX1251.varied.iter().filter(|sample| sample.is_canonical);
    let probes: Vec<_> = canonical.map(|sample| sample.line.words.clone()).collect();
    let (mut faults, mut banked) = (Vec::new(), 0);
    // Each field is in bank 0 once at most, which tells it from having no bank.
    for banks in [0b00_11_10_01, 0b10_01_00_11] {
        for line in oracle::disassemble("gfx1251", banks, &probes)
            .into_iter()
            .flatten()
        {
            let operands = Instruction::from_words(&line.words).unwrap().operands();
            let ours: Vec<_> = operands.iter().filter_map(|o| physical(o, banks)).collect();
            banked += ours.iter().filter(|register| register.1 >= 256).count();
            // LLVM names no physical register for a tuple that runs past the last.
            let exists = ours.iter().all(|register| register.2 < 1024);
            if exists && ours != registers(&line.text) {
                faults.push(format!("{}: {ours:?}", line.text));
            }
        }
    }
    assert_none(&faults);
    assert!(banked > probes.len());
    println!("{} encodings, {banked} banked registers", probes.len());
}

/// Every register operand as `access:name`, where `p` marks a partial write.
fn effects(instruction: Instruction) -> String {
    let describe = |operand: &Operand| {
        let name = match operand.value {
            Value::VCC_LO => "vcc".into(),
            Value::EXEC_LO => "exec".into(),
            Value::M0 => "m0".into(),
            Value::Scc => "scc".into(),
            Value::NULL => "null".into(),
            Value::Scalar(number) => format!("s{number}"),
            Value::Vector(number) => format!("v{number}"),
            Value::Inline(_) | Value::Literal(_) => return None,
        };
        let flags = [
            (operand.reads, "r"),
            (operand.writes, "w"),
            (operand.partial, "p"),
        ];
        let access: String = flags
            .iter()
            .filter(|flag| flag.0)
            .map(|flag| flag.1)
            .collect();
        Some(match operand.dwords {
            1 => format!("{access}:{name}"),
            dwords => format!("{access}:{name}*{dwords}"),
        })
    };
    Vec::from_iter(instruction.operands().iter().filter_map(describe)).join(" ")
}

#[test]
fn reads_and_writes_are_as_listed() {
    let cases = include_str!("effects.txt").lines();
    let cases: Vec<_> = cases.filter_map(|line| line.split_once(" => ")).collect();
    let lines: Vec<_> = cases.iter().map(|case| case.0).collect();
    let mut faults = Vec::new();
    for ((line, expected), instruction) in cases.into_iter().zip(oracle::instructions(&lines)) {
        if effects(instruction) != expected {
            faults.push(format!("{line} => {}", effects(instruction)));
        }
        let is_indexed = line.contains("movrel") || line.contains("swaprel");
        assert_eq!(instruction.indexes_registers(), is_indexed, "{line}");
    }
    assert_none(&faults);
}

/// LLVM 22 does not assemble these selectors for gfx1250.
#[test]
fn vccz_and_execz_read_their_masks() {
    let effects_of =
        |selector: u32| effects(Instruction::from_words(&[0xbe80_0000 | selector]).unwrap());
    assert_eq!(effects_of(251), "w:s0 r:vcc");
    assert_eq!(effects_of(252), "w:s0 r:exec");
}

/// A second opinion on the whole table, from what the mnemonics say.
#[test]
fn destinations_agree_with_mnemonics() {
    let mut faults = Vec::new();
    for seed in &GFX1251.seeds {
        let instruction = Instruction::from_words(&seed.words).unwrap();
        let (op, operands): (Op, _) = (instruction.op(), instruction.operands());
        let named = |parts: &[&str]| parts.iter().any(|part| op.mnemonic().contains(part));
        let Some(first) = operands.explicit().first() else {
            continue;
        };
        let writes = match () {
            () if named(&["_rtn", "cmov"]) => true,
            () if named(&["store", "to_lds", "cmpx", "s_cmp", "prefetch", "ld_scale"]) => false,
            () if named(&["load"]) || op.is_valu() => true,
            () => first.writes,
        };
        let accumulates = named(&[
            "fmac",
            "swmmac",
            "cmov",
            "bitset",
            "mulk",
            "addk",
            "writelane",
        ]);
        let fills_half = op.is_valu() && seed.text.split(',').next().unwrap().ends_with(".l");
        let keeps_bits = writes && (fills_half || named(&["d16", "mixlo", "mixhi", "cmov"]));
        if first.writes != writes || accumulates && !first.reads || keeps_bits && !first.partial {
            faults.push(format!("{}: {first:?}", seed.text));
        }
    }
    assert_none(&faults);
}
