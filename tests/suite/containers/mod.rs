//! Each kind of container, built by the real tools and read back by them.

mod archives;
mod bundles;
mod damage;
mod fixtures;
mod hosts;
mod kinds;
mod objects;
mod openmp;
pub mod packed;
mod retarget;
mod shipped;
mod wheels;

use hotswap_rewrite::report::Status;
use hotswap_rewrite::tree::Visit;
use hotswap_rewrite::{Error, Outcome};

use crate::support::main_request as request;

fn rewrite(input: &[u8]) -> Outcome {
    hotswap_rewrite::rewrite(input, &request())
}

/// The rewrite of a file that is met in a folder.
fn found(name: &[u8], input: &[u8]) -> Outcome {
    let visit = Visit {
        request: &request(),
        found_as: Some(name),
        is_brief: false,
        progress: &|_| {},
    };
    visit.rewrite(input)
}

fn may_hold_code(input: &[u8]) -> bool {
    hotswap_rewrite::may_hold_code(input, &request())
}

/// The rewrite of a file that needs one; the result needs none.
#[track_caller]
fn rewritten(input: &[u8]) -> Vec<u8> {
    let Outcome { result, report } = rewrite(input);
    let output = result.unwrap().expect("the file needs a rewrite");
    assert_eq!(report.status, Status::Rewritten);
    assert!(may_hold_code(input));
    assert!(is_fit(&output), "a second rewrite changes the file");
    output
}

#[track_caller]
fn is_fit(input: &[u8]) -> bool {
    rewrite(input).result.unwrap().is_none()
}

/// The reason for which a file comes back as it is.
#[track_caller]
fn left_alone(input: &[u8]) -> String {
    let Outcome { result, report } = rewrite(input);
    assert!(result.unwrap().is_none());
    assert_eq!(report.status, Status::Unchanged);
    report.reason.expect("the report gives a reason")
}

#[track_caller]
fn failure(input: &[u8]) -> Error {
    let Outcome { result, report } = rewrite(input);
    let error = result.map(|output| output.is_some()).unwrap_err();
    assert_eq!(report.status, Status::Refused);
    assert_eq!(report.reason, Some(error.to_string()));
    error
}

/// Also checks that the file would not slip through in a folder.
#[track_caller]
fn assert_refused(input: &[u8], words: &str) {
    let error = failure(input);
    let is_as_expected = matches!(&error, Error::Refused(why) if why.contains(words));
    assert!(is_as_expected, "{error:?} is no refusal for '{words}'");
    assert!(found(b"", input).result.is_err());
}

#[track_caller]
fn assert_invalid(input: &[u8], words: &str) {
    let error = failure(input);
    let is_as_expected = matches!(&error, Error::Invalid(why) if why.contains(words));
    assert!(is_as_expected, "{error:?} is no complaint of '{words}'");
}

fn find(bytes: &[u8], part: &[u8]) -> Option<usize> {
    memchr::memmem::find(bytes, part)
}
