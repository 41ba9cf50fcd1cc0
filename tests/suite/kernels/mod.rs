//! Real kernels, run whole in the interpreter against answers that the host computes.
//!
//! Each must be right as compiled on the modelled B0, and as rewritten on the modelled A0.

mod callback;
mod compiled;
mod gpu;
mod host;

mod shipped;
mod stepping;
mod triton;
mod waits;

use gpu::{Gpu, Verdict};
use hotswap_rewrite::testing::rewrite_without;

use crate::machine::{Model, Silicon};
use crate::support::{compile, corpus, main_request};

const B0: Model = Model {
    silicon: Silicon::B0,
    needs_prologue: false,
    has_shared_hazards: false,
    needs_explicit_drains: false,
    junk: 1,
};
const A0: Model = Model {
    silicon: Silicon::A0,
    needs_prologue: true,
    has_shared_hazards: true,
    junk: 2,
    ..B0
};

/// Launches kernels, and compares what they leave with the known answer.
trait Test: Fn(&mut Gpu) -> Verdict {}

impl<T: Fn(&mut Gpu) -> Verdict> Test for T {}

fn rewritten(object: &[u8]) -> Vec<u8> {
    let result = hotswap_rewrite::rewrite(object, &main_request()).result;
    result.unwrap().unwrap_or_else(|| object.to_vec())
}

/// `needed` names the rules that the kernel goes wrong without.
#[track_caller]
fn check(object: &[u8], needed: &[&str], test: impl Test) {
    check_together(&[object], needed, test);
}

/// [`check`] for objects that are loaded side by side.
#[track_caller]
fn check_together(objects: &[&[u8]], needed: &[&str], test: impl Test) {
    let run = |model, prepare: &dyn Fn(&[u8]) -> Vec<u8>| {
        let objects: Vec<_> = objects.iter().map(|object| prepare(object)).collect();
        test(&mut Gpu::new(model, &objects))
    };
    assert_eq!(run(B0, &<[u8]>::to_vec), Ok(()), "as compiled, on B0");
    assert_eq!(run(A0, &rewritten), Ok(()), "as rewritten, on A0");
    assert!(run(A0, &<[u8]>::to_vec).is_err(), "it needs no rewrite");
    // Every compiled kernel writes MODE as it starts.
    for rule in needed.iter().chain(&["R9"]) {
        let without = |object: &[u8]| {
            let result = rewrite_without(object, &main_request(), rule);
            result.unwrap().unwrap_or_else(|| object.to_vec())
        };
        assert!(run(A0, &without).is_err(), "it does not need {rule}");
    }
}

/// Compiles OpenCL C, behind the definitions that all sources share.
fn opencl(source: &str, flags: &[&str]) -> Vec<u8> {
    let source = [include_str!("sources/prelude.cl"), source].concat();
    compile(
        "in.cl",
        &source,
        &[&["-cl-std=CL2.0", "-nogpulib"], flags].concat(),
    )
}

fn corpus_object(group: &str, name: &str) -> Vec<u8> {
    let files = corpus(&format!("objects/{group}"));
    let path = files.iter().find(|path| path.ends_with(name));
    std::fs::read(path.unwrap_or_else(|| panic!("the corpus has no {name}"))).unwrap()
}
