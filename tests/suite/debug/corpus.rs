//! Every corpus object that has DWARF or unwind tables.

use hotswap_rewrite::EntryPlacement;

use super::compiled::assert_stripping_changes_nothing;
use super::{oracle, rewrite, section};
use crate::support::check_each_object;

/// Runs a check on each object that has one of the sections.
fn check_each(sections: &[&str], check: impl Fn(&[u8]) + Sync) {
    let checked = check_each_object(|_, object| {
        let has_one = sections.iter().any(|name| section(object, name).is_some());
        has_one.then(|| check(object))
    });
    assert!(checked.contains(&Some(())));
}

#[test]
#[ignore = "needs the corpus"]
fn every_instruction_keeps_its_debug_data() {
    check_each(&[".debug_info", ".eh_frame"], |input| {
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
    check_each(&[".debug_info"], assert_stripping_changes_nothing);
}
