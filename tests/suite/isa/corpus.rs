//! Decoding and printing, on real code.

use std::collections::HashMap;

use hotswap_rewrite::isa::{Family, Instruction};
use rayon::prelude::*;

use super::generated::{check_text, is_spelled_as};
use super::oracle::{self, Line, Words, assert_none, mnemonics};
use crate::support::corpus;

#[derive(Default)]
struct Tally {
    agreed: usize,
    /// Instructions that we decode where LLVM shows data.
    only_ours: usize,
    distinct: HashMap<Words, Line>,
    faults: Vec<String>,
}

/// Walks a listing by our own lengths, and compares wherever LLVM has an instruction too.
fn compare(lines: &[Line]) -> Tally {
    let mut tally = Tally::default();
    let mut next = 0;
    for (index, line) in lines.iter().enumerate() {
        if index > 0 && line.address < lines[index - 1].address {
            // Each section of a relocatable object starts at 0.
            next = 0;
        }
        if line.address < next {
            continue;
        }
        let words: Words = lines[index..]
            .iter()
            .flat_map(|l| &l.words)
            .take(4)
            .copied()
            .collect();
        let ours = Instruction::from_words(&words);
        next = line.address + ours.map_or(0, |ours| ours.size() as u64);
        match ours {
            Some(ours) if line.is_instruction() && ours.words() == line.words => {
                tally.agreed += 1;
                if !tally.distinct.contains_key(&line.words) {
                    tally.distinct.insert(line.words.clone(), line.clone());
                }
            }
            Some(ours) if is_variant(ours, line) => tally.only_ours += 1,
            _ => tally.faults.push(format!("{line:x?}: {ours:x?}")),
        }
    }
    tally
}

/// Unusual bits in an unused field make LLVM show data, or a scale prefix without its body.
fn is_variant(ours: Instruction, line: &Line) -> bool {
    let has_variants = ours.op().is_matrix() || ours.family() == Family::Vimage;
    has_variants && (!line.is_instruction() || line.text.contains("ld_scale"))
}

#[test]
#[ignore = "needs the corpus"]
fn every_instruction_reads_as_llvm_reads_it() {
    let objects = corpus("objects");
    let tallies = objects
        .par_iter()
        .map(|path| compare(&oracle::list("gfx1251", path).unwrap()));
    let total = tallies.reduce(Tally::default, |mut total, tally| {
        total.agreed += tally.agreed;
        total.only_ours += tally.only_ours;
        total.distinct.extend(tally.distinct);
        total.faults.extend(tally.faults);
        total
    });
    assert_none(&total.faults);

    let distinct: Vec<_> = total.distinct.into_values().collect();
    let counts = distinct.par_chunks(50_000).map(|lines| {
        for line in lines {
            let ours = Instruction::from_words(&line.words).unwrap().to_string();
            assert_eq!(mnemonics(&ours), mnemonics(&line.text));
            assert!(is_spelled_as(&ours, line), "{line:x?}: {ours}");
        }
        // Later LLVM fills unused source fields differently, so its words need not come back.
        let texts: Vec<_> = lines.iter().map(Line::plain).collect();
        let assembled = lines.iter().zip(oracle::assemble("gfx1251", &texts));
        let canonical: Vec<_> = assembled
            .filter(|(line, words)| words.as_ref() == Some(&line.words))
            .map(|(line, _)| line.clone())
            .collect();
        (canonical.len(), check_text("gfx1251", &canonical))
    });
    let (canonical, same) = counts.reduce(|| (0, 0), |a, b| (a.0 + b.0, a.1 + b.1));
    println!(
        "{} instructions agree and {} are variants; of {} distinct, {canonical} are canonical and \
         assemble back, {same} spelled as LLVM does",
        total.agreed,
        total.only_ours,
        distinct.len()
    );
    assert!(canonical > distinct.len() / 2);
}
