//! LLVM's reading of words and of text, in batches.

use std::fmt::Write;
use std::path::Path;

use hotswap_rewrite::isa::Instruction;

use crate::support::{llvm, run};

pub type Words = Vec<u32>;

/// One line of `llvm-objdump`.
#[derive(Clone, Debug)]
pub struct Line {
    pub text: String,
    pub address: u64,
    pub words: Words,
}

impl Line {
    fn parse(line: &str) -> Option<Line> {
        let (text, comment) = line.strip_prefix('\t')?.split_once("// ")?;
        let (address, words) = comment.split_once(':')?;
        let words = words.split_whitespace().take_while(|word| word.len() == 8);
        Some(Line {
            text: text.trim().into(),
            address: u64::from_str_radix(address.trim(), 16).ok()?,
            words: words
                .map_while(|word| u32::from_str_radix(word, 16).ok())
                .collect(),
        })
    }

    pub fn is_instruction(&self) -> bool {
        !self.text.starts_with('.')
    }

    /// The text without comments, which name the physical registers behind banked ones.
    pub fn plain(&self) -> String {
        let text = self.text.replace("  ", " ");
        let mut pieces = text.split(" /*v");
        let first = pieces.next().unwrap().to_owned();
        pieces.fold(first, |text, piece| {
            text + piece.split_once("*/").unwrap().1
        })
    }
}

/// The mnemonics in `text`, without the endings that name an encoding.
pub fn mnemonics(text: &str) -> Vec<&str> {
    let names = text
        .split(" :: ")
        .map(|half| half.split(' ').next().unwrap());
    let endings = ["_dpp", "_e64", "_e32"];
    names
        .map(|name| endings.into_iter().fold(name, str::trim_end_matches))
        .collect()
}

/// `None` if the disassembler crashes, as it does on some malformed words.
pub fn list(processor: &str, object: &Path) -> Option<Vec<Line>> {
    let mut command = llvm("llvm-objdump");
    command
        .args(["-d", "-z", "--mattr=+real-true16"])
        .arg(object);
    command.args(["--triple=amdgcn-amd-amdhsa", &format!("--mcpu={processor}")]);
    let output = command
        .env("LLVM_DISABLE_SYMBOLIZATION", "1")
        .output()
        .unwrap();
    let listing = String::from_utf8_lossy(&output.stdout);
    output
        .status
        .success()
        .then(|| listing.lines().filter_map(Line::parse).collect())
}

fn llvm_mc(processor: &str, source: &str, folder: &Path) -> std::process::Command {
    std::fs::write(folder.join("in.s"), source).unwrap();
    let mut command = llvm("llvm-mc");
    command
        .current_dir(folder)
        .arg(format!("-mcpu={processor}"));
    command.args(["-triple=amdgcn-amd-amdhsa", "-mattr=+real-true16", "in.s"]);
    command
}

/// The instruction that starts each probe, read with `banks` as the operand of `s_set_vgpr_msb`.
pub fn disassemble(processor: &str, banks: u8, probes: &[Words]) -> Vec<Option<Line>> {
    const STRIDE: u64 = 20;
    let mut source = String::new();
    for (index, probe) in probes.iter().enumerate() {
        // The disassembler starts afresh at each symbol, so one probe cannot shift the next.
        writeln!(
            source,
            ".type p{index},@function\np{index}: s_set_vgpr_msb {banks}"
        )
        .unwrap();
        for word in probe.iter().chain(&[0xbf80_0000; 4]).take(4) {
            writeln!(source, ".long {word}").unwrap();
        }
    }
    let folder = tempfile::tempdir().unwrap();
    run(llvm_mc(processor, &source, folder.path()).args(["-filetype=obj", "-o", "out.o"]));
    let Some(mut lines) = list(processor, &folder.path().join("out.o")) else {
        let (first, second) = probes.split_at(probes.len() / 2);
        if first.is_empty() {
            return vec![None];
        }
        return [first, second]
            .map(|half| disassemble(processor, banks, half))
            .concat();
    };
    lines.retain(|line| line.address % STRIDE == 4);
    assert_eq!(lines.len(), probes.len());
    lines
        .into_iter()
        .map(|line| line.is_instruction().then_some(line))
        .collect()
}

/// The words of each line, or `None` where the assembler refuses it.
pub fn assemble(processor: &str, lines: &[impl AsRef<str>]) -> Vec<Option<Words>> {
    let mut source = String::new();
    for (index, line) in lines.iter().enumerate() {
        writeln!(source, "p{index}:\n{}", line.as_ref()).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let output = llvm_mc(processor, &source, folder.path())
        .arg("-show-encoding")
        .output()
        .unwrap();
    let mut results = Vec::new();
    for line in String::from_utf8(output.stdout).unwrap().lines() {
        if line.starts_with('p') {
            results.push(None);
        } else if let Some((_, bytes)) = line.split_once("encoding: [") {
            let byte = |text: &str| u8::from_str_radix(text.get(2..4)?, 16).ok();
            let bytes: Option<Vec<u8>> = bytes.split(',').map(byte).collect();
            let words = |bytes: Vec<u8>| {
                bytes
                    .as_chunks()
                    .0
                    .iter()
                    .copied()
                    .map(u32::from_le_bytes)
                    .collect()
            };
            *results.last_mut().unwrap() = bytes.map(words);
        }
    }
    assert_eq!(results.len(), lines.len(), "llvm-mc stopped early");
    results
}

/// Our decoding of what LLVM makes of each line.
pub fn instructions(lines: &[&str]) -> Vec<Instruction> {
    let assembled = lines.iter().zip(assemble("gfx1250", lines));
    let decode = |(line, words): (_, Option<Words>)| {
        let words = words.unwrap_or_else(|| panic!("LLVM refuses {line}"));
        Instruction::from_words(&words).unwrap_or_else(|| panic!("cannot decode {line}"))
    };
    assembled.map(decode).collect()
}

/// Fails with the first few of `faults`, if there are any.
#[track_caller]
pub fn assert_none(faults: &[String]) {
    let shown = &faults[..faults.len().min(20)];
    assert!(
        faults.is_empty(),
        "{} faults:\n{}",
        faults.len(),
        shown.join("\n")
    );
}
