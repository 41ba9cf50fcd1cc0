//! Moving code: after a rewrite, every reference must reach what it reached before.
//!
//! A generated program sends a marker from each place that it reaches and for each value that it
//! reads, so the two traces agree only if all branches, calls and computed addresses do.

mod program;
mod reach;
mod references;
mod thunks;

use fastrand::Rng;
use hotswap_rewrite::{EntryPlacement, Request};

use super::trial::{keep, request};
use super::{Draw, seeds};
use crate::machine::{self, Image, Launch, Silicon};
use crate::support::{compile, llvm, run};
use program::Program;

/// Runs an LLVM tool that makes one file of another.
fn through(tool: &str, flags: &[&str], input: &[u8]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in"), input).unwrap();
    run(llvm(tool)
        .current_dir(&folder)
        .args(flags)
        .args(["in", "-o", "out"]));
    std::fs::read(folder.path().join("out")).unwrap()
}

fn link(relocatable: &[u8]) -> Vec<u8> {
    through("ld.lld", &["-shared"], relocatable)
}

/// Every program has something to patch, and nothing that may be refused.
fn rewrite(input: &[u8], request: &Request) -> Result<Vec<u8>, String> {
    let rewrite = |input| {
        hotswap_rewrite::rewrite(input, request)
            .result
            .map_err(|e| e.to_string())
    };
    let output = rewrite(input)?.ok_or("nothing was rewritten")?;
    match rewrite(&output)? {
        Some(_) => Err("a second rewrite is no copy".into()),
        None => Ok(output),
    }
}

fn entry_only(placement: Option<EntryPlacement>) -> Request {
    let mut request = request(Silicon::B0);
    (request.entry_trampolines, request.entry_placement) = (true, placement);
    request
}

/// Makes the rewritten and linked object from the relocatable one, its linked form and a request.
type Route = fn(&[u8], &[u8], &Request) -> Result<Vec<u8>, String>;

fn check(first_seed: u64, target: Silicon, route: Route) {
    for seed in seeds(8).map(|seed| first_seed + seed) {
        let mut rng = Rng::with_seed(seed);
        let mut request = request(target);
        request.entry_trampolines = target == Silicon::B0 || rng.bool();
        let placement = rng.pick(&[None, None, Some(EntryPlacement::Stub)]);
        request.entry_placement = if target == Silicon::B0 {
            Some(EntryPlacement::Inline)
        } else {
            placement
        };
        let program = Program::generate(rng);
        let relocatable = compile("in.s", &program.source, &["-c"]);
        let linked = link(&relocatable);
        let fail = |problem: String, output: &[u8]| -> ! {
            let files = [
                ("in.s", program.source.as_bytes()),
                ("in.o", &relocatable),
                ("in.co", &linked),
                ("out.co", output),
            ];
            panic!(
                "seed {seed}: {problem}; see {}",
                keep(&format!("layout-{seed}"), &files).display()
            )
        };
        let output =
            route(&relocatable, &linked, &request).unwrap_or_else(|problem| fail(problem, &[]));
        let (before, after) = (Image::load(&linked), Image::load(&output));
        for kernel in &program.kernels {
            let mut launch = Launch {
                buffer: vec![0; 128],
                ..Launch::default()
            };
            let original = machine::run(&before, &kernel.name, &launch);
            let original =
                original.unwrap_or_else(|e| fail(format!("the program is unsound: {e}"), &[]));
            (launch.silicon, launch.needs_prologue, launch.junk) =
                (target, request.entry_trampolines, 1);
            let rewritten = machine::run(&after, &kernel.name, &launch);
            if let Some(problem) = rewritten.map_or_else(Some, |run| run.difference_from(&original))
            {
                fail(format!("{}: {problem}", kernel.name), &output);
            }
        }
    }
}

#[test]
fn linked_objects() {
    check(1_000_000, Silicon::A0, |_, linked, request| {
        rewrite(linked, request)
    });
}

#[test]
fn stripped_objects() {
    check(2_000_000, Silicon::A0, |_, linked, request| {
        rewrite(&through("llvm-strip", &["--strip-all"], linked), request)
    });
}

#[test]
fn relocatable_objects_then_linked() {
    check(3_000_000, Silicon::A0, |relocatable, _, request| {
        Ok(link(&rewrite(relocatable, request)?))
    });
}

#[test]
fn objects_that_keep_their_relocations() {
    check(4_000_000, Silicon::A0, |relocatable, _, request| {
        rewrite(
            &through("ld.lld", &["-shared", "--emit-relocs"], relocatable),
            request,
        )
    });
}

#[test]
fn objects_that_already_have_stubs() {
    check(5_000_000, Silicon::A0, |_, linked, request| {
        rewrite(
            &rewrite(linked, &entry_only(Some(EntryPlacement::Stub)))?,
            request,
        )
    });
}

#[test]
fn prologues_in_line_and_nothing_else() {
    check(6_000_000, Silicon::B0, |_, linked, request| {
        rewrite(linked, request)
    });
}
