//! Debug and unwind data stay true when code moves. LLVM's tools are the judges.

pub mod compiled;
mod corpus;
mod damaged;
pub mod handwritten;
mod moves;
mod oracle;

use hotswap_rewrite::report::ObjectReport;
use hotswap_rewrite::{EntryPlacement, Request};
use tempfile::NamedTempFile;

use crate::support::{dump, file, llvm, main_request, run, section};

fn request(placement: Option<EntryPlacement>) -> Request {
    let mut request = main_request();
    request.entry_placement = placement;
    request.list_patches = true;
    request
}

fn rewrite(input: &[u8], placement: Option<EntryPlacement>) -> (Vec<u8>, ObjectReport) {
    let mut outcome = hotswap_rewrite::rewrite(input, &request(placement));
    let output = outcome.result.unwrap().unwrap_or_else(|| input.to_vec());
    (output, outcome.report.objects.remove(0))
}

/// Rewrites a linked object, whose code must move, and has LLVM compare the debug data.
fn rewrite_and_compare(input: &[u8]) -> Vec<u8> {
    let (output, report) = rewrite(input, None);
    assert!(oracle::compare(input, &output, &report), "no code moved");
    output
}

/// The same for a relocatable object, which is linked before and after the rewrite.
fn rewrite_link_and_compare(input: &[u8]) {
    let (output, report) = rewrite(input, None);
    let [old, new] = [input, &output].map(|object| link(&[object], &["-shared"]));
    assert!(oracle::compare(&old, &new, &report), "no code moved");
}

pub fn link(objects: &[&[u8]], options: &[&str]) -> Vec<u8> {
    let (inputs, output): (Vec<_>, _) = (objects.iter().map(|o| file(o)).collect(), file(&[]));
    run(llvm("ld.lld")
        .args(options)
        .args(inputs.iter().map(NamedTempFile::path))
        .arg("-o")
        .arg(output.path()));
    std::fs::read(output).unwrap()
}

fn objcopy(object: &[u8], options: &[&str]) -> Vec<u8> {
    let file = file(object);
    run(llvm("llvm-objcopy").args(options).arg(file.path()));
    std::fs::read(file).unwrap()
}
