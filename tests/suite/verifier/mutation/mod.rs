//! Damages results at random. The verifier must refuse each mutant, unless LLVM's listing shows
//! that the change is harmless.

mod harmless;
mod listing;
mod specimen;

use std::collections::BTreeMap;

use fastrand::Rng;
use hotswap_rewrite::Error;
use hotswap_rewrite::testing::verifier;
use rayon::prelude::*;

use super::assemble;
use crate::support::{corpus, main_request, seeds};
use specimen::{Kind, Specimen};

/// The verifier reads the whole object for each mutant.
const LARGEST_OBJECT: usize = 100_000;

/// A site for each kind of patch, in several bank modes.
const SITES: &str = include_str!("sites.s");

#[derive(Debug, Default)]
struct Tally {
    caught: usize,
    harmless: usize,
}

/// Tries as many mutants of each kind, spread evenly over the inputs that have a place for it.
fn mutate(inputs: Vec<(String, Vec<u8>)>, count: u64) {
    let request = main_request();
    let specimens: Vec<_> = (inputs.par_iter())
        .map(|(name, input)| {
            (
                name,
                Specimen::new(input),
                verifier(input, &request).unwrap(),
            )
        })
        .collect();
    let verdicts = seeds(count).into_par_iter().map(|seed| {
        let mut random = Rng::with_seed(seed);
        let kind = Kind::ALL[seed as usize % Kind::ALL.len()];
        let suitable: Vec<_> = specimens.iter().filter(|one| one.1.has(kind)).collect();
        let (name, specimen, verify) = *random.choice(&suitable).unwrap();
        let mutant = specimen.mutant(kind, &mut random);
        match verify(&mutant.bytes, &specimen.map) {
            Err(Error::Verification(_)) => Ok((kind, true)),
            Err(other) => panic!("seed {seed}: {other}"),
            Ok(()) if harmless::is_harmless(specimen, &mutant) => Ok((kind, false)),
            Ok(()) => Err(format!(
                "seed {seed}, {name}: {}",
                specimen.describe(&mutant)
            )),
        }
    });
    let (mut tallies, mut survivors) = (BTreeMap::<_, Tally>::new(), Vec::new());
    for verdict in verdicts.collect::<Vec<_>>() {
        match verdict {
            Ok((kind, true)) => tallies.entry(kind).or_default().caught += 1,
            Ok((kind, false)) => tallies.entry(kind).or_default().harmless += 1,
            Err(survivor) => survivors.push(survivor),
        }
    }
    println!("{} objects: {tallies:?}", specimens.len());
    // A verifier that refuses everything would catch every mutant too.
    for (name, specimen, verify) in &specimens {
        if !specimen.map.sections.is_empty() {
            verify(&specimen.output, &specimen.map).expect(name);
        }
    }
    assert!(
        survivors.is_empty(),
        "{} mutants survive:\n{}",
        survivors.len(),
        survivors.join("\n")
    );
}

#[test]
fn mutants_of_each_kind_of_patch() {
    mutate(vec![("sites.s".into(), assemble(SITES, &[]))], 500);
}

#[test]
fn what_the_verifier_refuses_does_not_pass_for_harmless() {
    let (input, request) = (assemble(SITES, &[]), main_request());
    let (specimen, verify) = (Specimen::new(&input), verifier(&input, &request).unwrap());
    let mut random = Rng::with_seed(1250);
    for kind in Kind::ALL.into_iter().flat_map(|kind| [kind; 8]) {
        let mutant = specimen.mutant(kind, &mut random);
        let is_refused = verify(&mutant.bytes, &specimen.map).is_err();
        let is_harmless = harmless::is_harmless(&specimen, &mutant);
        assert_ne!(is_refused, is_harmless, "{}", specimen.describe(&mutant));
    }
}

#[test]
#[ignore = "needs the corpus"]
fn mutants_of_the_corpus() {
    let inputs = corpus("objects").into_iter().filter_map(|path| {
        let (name, input) = (path.display().to_string(), std::fs::read(&path).unwrap());
        // Code for gfx1250-strict gets no patches, and an unlinked object has no addresses.
        let is_suitable = !name.contains("-strict/") && !name.ends_with(".o");
        (is_suitable && input.len() <= LARGEST_OBJECT).then_some((name, input))
    });
    mutate(inputs.collect(), 10_000);
}
