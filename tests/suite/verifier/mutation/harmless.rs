//! Shows from LLVM's listing, and with nothing of the verifier, that a mutant does what the result
//! does. Each argument covers one kind of change, and any other mutant counts as harmful.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::listing::{Line, Listing};
use super::specimen::{Kind, Mutant, Specimen};

pub fn is_harmless(specimen: &Specimen, mutant: &Mutant) -> bool {
    let listing = specimen.listing();
    let addresses = mutant.span.new.0..mutant.span.new_end().0;
    match mutant.kind {
        Kind::RaisedWait | Kind::RemovedWait => {
            orders_only_arithmetic(listing, listing.position(mutant.address))
        }
        Kind::Register | Kind::Offset | Kind::Bank => {
            let [old, new] = [listing, &Listing::of(&mutant.bytes)]
                .map(|listing| meaning(&listing.0[listing.within(addresses.clone())]));
            old == new
        }
    }
}

/// A patch with physical registers, less what is known to make no difference: the banks that no
/// operand uses, which of two copies of an SGPR is read, and a source whose bytes are not picked.
fn meaning(patch: &[Line]) -> Vec<String> {
    let mut copies = HashMap::<&str, &str>::new();
    let (mut lines, mut banks) = (Vec::new(), None);
    for line in patch {
        if line.mnemonic == "s_set_vgpr_msb" {
            banks = Some(line.first_word as u8);
            continue;
        }
        let mut operands: Vec<_> = line.operands.trim().split(", ").collect();
        for source in &mut operands[1..] {
            *source = copies.get(source).unwrap_or(source);
        }
        if line.mnemonic == "v_perm_b32" && operands[3] == "0x3010200" {
            operands[1] = "unused";
        }
        let written = registers(operands[0], 's');
        let is_kept = |name: &str| !overlap(&registers(name, 's'), &written);
        copies.retain(|copy, original| is_kept(copy) && is_kept(original));
        let is_sgpr = |name: &&str| !registers(name, 's').is_empty();
        if line.mnemonic == "s_mov_b32" && operands.iter().all(is_sgpr) {
            copies.insert(operands[0], operands[1]);
        }
        lines.push(format!("{} {operands:?}", line.mnemonic));
    }
    lines.push(format!("ends in {banks:?}"));
    lines
}

/// The numbers of the registers with this letter in some operands, as in `v1, -v[2:3]`.
fn registers(operands: &str, letter: char) -> Vec<Range<u32>> {
    let words = operands.split([' ', ',', '-', '|', '(', ')']);
    let numbers = words.filter_map(|word| {
        let numbers = word.strip_prefix(letter)?.split('.').next()?;
        let numbers = numbers.trim_matches(['[', ']']);
        let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
        Some(first.parse().ok()?..last.parse::<u32>().ok()? + 1)
    });
    numbers.collect()
}

fn overlap(some: &[Range<u32>], others: &[Range<u32>]) -> bool {
    (some.iter()).any(|a| others.iter().any(|b| a.start < b.end && b.start < a.end))
}

fn drains_vector_results(line: &Line) -> bool {
    line.mnemonic == "s_wait_alu" && line.operands.trim() == "depctr_va_vdst(0)"
}

/// Whether a wait for vector results stands before one vector instruction and another such wait.
/// The hardware keeps vector instructions in order by itself, except for A0's matrix instructions,
/// so none of those that can still be running may share a VGPR with it.
fn orders_only_arithmetic(listing: &Listing, wait: usize) -> bool {
    let switches_banks = |line: &&Line| matches!(&*line.mnemonic, "s_wait_xcnt" | "s_set_vgpr_msb");
    let first = &listing.0[wait];
    let mut later = listing.0[wait + 1..]
        .iter()
        .filter(|line| !switches_banks(line));
    let (Some(between), Some(second)) = (later.next(), later.next()) else {
        return false;
    };
    if !drains_vector_results(first)
        || !between.mnemonic.starts_with("v_")
        || !drains_vector_results(second)
    {
        return false;
    }
    let conflicts = |earlier: &Line| {
        let result = |line: &Line| registers(line.operands.split(',').next().unwrap(), 'v');
        let all = |line: &Line| registers(&line.operands, 'v');
        overlap(&result(earlier), &all(between)) || overlap(&all(earlier), &result(between))
    };
    let (mut pending, mut seen) = (first.previous.clone(), HashSet::new());
    while let Some(index) = pending.pop() {
        let line = &listing.0[index];
        if !seen.insert(index) || drains_vector_results(line) {
            continue;
        }
        let is_unknown = line.mnemonic == ".long" || (line.previous.is_empty() && !line.is_entry);
        if is_unknown || (line.mnemonic.contains("mma") && conflicts(line)) {
            return false;
        }
        if !line.is_entry {
            pending.extend(&line.previous);
        }
    }
    true
}
