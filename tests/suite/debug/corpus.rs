//! Every corpus object that has DWARF or unwind tables.

use hotswap_rewrite::EntryPlacement;
use rayon::prelude::*;

use super::compiled::assert_stripping_changes_nothing;
use super::{oracle, rewrite, section};
use crate::support::corpus;

fn objects_with(sections: &[&str]) -> Vec<(String, Vec<u8>)> {
    let objects = corpus("objects").into_iter();
    let objects = objects.map(|path| (path.display().to_string(), std::fs::read(path).unwrap()));
    let has_one = |object: &[u8]| sections.iter().any(|name| section(object, name).is_some());
    objects.filter(|(_, object)| has_one(object)).collect()
}

/// Runs a check on each object, and names all that fail it.
fn check_each(
    objects: &[(String, Vec<u8>)],
    check: impl Fn(&[u8]) + Sync + std::panic::RefUnwindSafe,
) {
    assert!(!objects.is_empty());
    let failed = objects
        .par_iter()
        .filter(|(_, object)| std::panic::catch_unwind(|| check(object)).is_err());
    let failed: Vec<_> = failed.map(|(name, _)| name).collect();
    assert!(failed.is_empty(), "{failed:#?}");
}

#[test]
#[ignore = "needs the corpus"]
fn every_instruction_keeps_its_debug_data() {
    check_each(&objects_with(&[".debug_info", ".eh_frame"]), |input| {
        let (output, report) = rewrite(input, None);
        oracle::compare(input, &output, &report);
        let (inline, report) = rewrite(input, Some(EntryPlacement::Inline));
        if inline != output {
            oracle::compare(input, &inline, &report);
        }
    });
}

#[test]
#[ignore = "needs the corpus"]
fn stripping_first_gives_the_same_code() {
    check_each(
        &objects_with(&[".debug_info"]),
        assert_stripping_changes_nothing,
    );
}
