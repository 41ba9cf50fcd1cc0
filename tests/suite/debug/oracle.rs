//! Compares what LLVM reads in an object's debug data before and after a rewrite.

use std::fmt::Write;

use hotswap_rewrite::report::ObjectReport;

use super::moves::Moves;
use super::{dump, file};
use crate::support::{llvm, run};

/// Panics on any difference. Returns whether code moved.
pub fn compare(old: &[u8], new: &[u8], report: &ObjectReport) -> bool {
    let moves = Moves::find(old, new, report);
    compare_source_positions(old, new, &moves);
    compare_dumps(old, new, &moves);
    assert_eq!(complaints(old), complaints(new));
    moves.all.iter().any(|one| one.old != one.new)
}

/// Each new instruction has the function, inlining chain, line and column of its old one.
fn compare_source_positions(old: &[u8], new: &[u8], moves: &Moves) {
    let pairs = moves.all.iter();
    let pairs = pairs.flat_map(|one| one.new_instructions.iter().map(|&new| (one.old.start, new)));
    let (old_addresses, new_addresses): (Vec<_>, Vec<_>) = pairs.unzip();
    let (old, new) = (
        symbolize(old, &old_addresses),
        symbolize(new, &new_addresses),
    );
    assert_eq!((old.len(), new.len()), (old_addresses.len(), old.len()));
    for ((old, new), address) in old.iter().zip(new).zip(old_addresses) {
        assert_eq!(*old, new, "at the old address {address:#x}");
    }
}

fn symbolize(object: &[u8], addresses: &[u64]) -> Vec<String> {
    let mut lines = String::new();
    (addresses.iter()).for_each(|address| writeln!(lines, "{address:#x}").unwrap());
    let (object, lines) = (file(object), file(lines.as_bytes()));
    let answers = run(llvm("llvm-symbolizer")
        .args(["--inlines", "--no-demangle", "--obj"])
        .arg(object.path())
        .stdin(lines.reopen().unwrap()));
    answers
        .split_terminator("\n\n")
        .map(str::to_owned)
        .collect()
}

/// What `llvm-dwarfdump --verify` objects to, without the numbers.
fn complaints(object: &[u8]) -> Vec<String> {
    let object = file(object);
    let output = llvm("llvm-dwarfdump")
        .arg("--verify")
        .arg(object.path())
        .output()
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let lines = text
        .lines()
        .filter(|line| line.contains("error") || line.contains("warning"));
    lines
        .map(|line| line.replace(|c: char| c.is_ascii_hexdigit(), ""))
        .collect()
}

/// What a line of `llvm-dwarfdump` says about code.
#[derive(Debug)]
enum Said {
    Nothing,
    Start(u64),
    End(u64),
    Range(u64, u64),
    Variable(u64),
}

/// Every line must be the same, but for addresses, which must have followed their instructions.
fn compare_dumps(old: &[u8], new: &[u8], moves: &Moves) {
    let options = [
        "--debug-info",
        "--debug-types",
        "--debug-line",
        "--debug-frame",
    ];
    let more = ["--debug-aranges", "--debug-macro", "--gdb-index"];
    let [old, new] =
        [old, new].map(|object| dump("llvm-dwarfdump", &[&options[..], &more].concat(), object));
    let [old, new] = [&old, &new].map(|text| parse_dump(text));
    for ((old_text, old_said), (new_text, new_said)) in old.iter().zip(&new) {
        let is_right = match (old_said, new_said) {
            (Said::Nothing, Said::Nothing) => true,
            (&Said::Start(old), &Said::Start(new)) => moves.starts_at(old, new),
            (&Said::Variable(old), &Said::Variable(new)) => moves.variable(old) == new,
            (&Said::End(old), &Said::End(new)) => {
                moves.ends_at(old, new) || !moves.was_code(old.wrapping_sub(1)) && old == new
            }
            (&Said::Range(low, high), &Said::Range(new_low, new_high)) => {
                moves.starts_at(low, new_low)
                    && match low < high && moves.was_code(low) {
                        true => moves.ends_at(high, new_high),
                        false => high.wrapping_sub(low) == new_high.wrapping_sub(new_low),
                    }
            }
            _ => false,
        };
        assert_eq!(old_text, new_text);
        assert!(is_right, "{old_text}: {old_said:x?} became {new_said:x?}");
    }
    assert_eq!(old.len(), new.len());
}

fn parse_dump(text: &str) -> Vec<(String, Said)> {
    let mut lines: Vec<(String, Said)> = Vec::new();
    let (mut low_pc, mut range_end) = (0, 0);
    for (text, mut said) in text.lines().skip(1).filter_map(parse) {
        match said {
            Said::Start(low) if text.contains("low_pc") => low_pc = low,
            Said::Start(offset) if text.contains("entry_pc") => said = Said::Start(low_pc + offset),
            Said::Range(_, end) => range_end = end,
            // A rule or row that covers no code stays with the end of its function.
            Said::Start(end) if text.contains("CFA=") && end == range_end => said = Said::End(end),
            Said::End(end) if text.ends_with("end_sequence") => {
                let rows = lines.iter_mut().rev();
                let empty = rows.take_while(|row| matches!(row.1, Said::Start(at) if at == end));
                empty.for_each(|row| row.1 = Said::End(end));
            }
            _ => {}
        }
        lines.push((text, said));
    }
    lines
}

/// The hexadecimal number at the start of `text`, and what follows it.
fn number(text: &str) -> Option<(u64, &str)> {
    let text = text.strip_prefix("0x").unwrap_or(text);
    let (digits, rest) = text.split_at(
        text.find(|c: char| !c.is_ascii_hexdigit())
            .unwrap_or(text.len()),
    );
    Some((u64::from_str_radix(digits, 16).ok()?, rest))
}

/// A line without its addresses, and those; `None` if it tells only of the encoding.
fn parse(line: &str) -> Option<(String, Said)> {
    const ENCODING: [&str; 13] = [
        "DW_CFA_nop",
        "DW_CFA_advance_loc",
        "DW_CFA_set_loc",
        " CIE",
        "ZERO terminator",
        "debug_line[",
        "total_length",
        "debug_line_offset",
        "DW_AT_stmt_list",
        "_base\t",
        "DW_AT_ranges",
        "list = 0x",
        "DW_AT_LLVM_stmt_sequence",
    ];
    let line = line.trim();
    let starts_list = line.contains("\t(0x") && line.ends_with(':');
    if starts_list || ENCODING.iter().any(|part| line.contains(part)) {
        return None;
    }
    let after = |prefix: &str| number(line.split_once(prefix)?.1);
    let range = |prefix, between| {
        let (low, rest) = after(prefix)?;
        let (high, rest) = number(rest.strip_prefix(between)?)?;
        Some((rest.split(" (Size").next()?, Said::Range(low, high)))
    };
    let attribute = |names: &[&'static str], said: fn(u64) -> Said| {
        (names.iter()).find_map(|&name| Some((name, said(after(name)?.0))))
    };
    let row = || {
        let (address, rest) = number(line.strip_prefix("0x")?)?;
        let said = if rest.ends_with("end_sequence") {
            Said::End
        } else {
            Said::Start
        };
        (rest.starts_with(' ') || rest.starts_with(": CFA=")).then(|| (rest, said(address)))
    };
    let pointer = || {
        let (address, rest) = after("DW_OP_addr ")?;
        Some(match rest {
            ", DW_OP_stack_value)" => (rest, Said::Start(address)),
            _ => (rest, Said::Variable(address)),
        })
    };
    let (text, said) = (range("[", ", ").or_else(|| range(" pc=", "...")))
        .or_else(|| attribute(&["_low_pc\t(", "_entry_pc\t(", "_call_pc\t("], Said::Start))
        .or_else(|| attribute(&["_high_pc\t(", "_return_pc\t("], Said::End))
        .or_else(row)
        .or_else(pointer)
        .unwrap_or((line, Said::Nothing));
    Some((text.to_owned(), said))
}
