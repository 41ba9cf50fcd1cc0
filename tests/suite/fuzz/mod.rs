//! A short, seeded run of each fuzzed part. `tools/fuzz` makes the long, coverage-guided one.

pub mod parts;

use std::panic::catch_unwind;
use std::path::Path;

use fastrand::Rng;

use crate::support::{SOURCES, compile};

/// Damages the part's bytes in each file in turn. Some must still be accepted, and some not.
pub fn run(part: &str, files: &[Vec<u8>], rounds: usize) {
    run_with(part, files, rounds, |_| {});
}

/// [`run`], with a further check of each damaged file.
pub fn run_with(part: &str, files: &[Vec<u8>], rounds: usize, check: fn(&[u8])) {
    let (mut random, mut accepted) = (Rng::with_seed(1250), 0);
    for (round, file) in files.iter().cycle().take(rounds).enumerate() {
        let mut damaged = file.clone();
        let region = random.choice(parts::regions(part, file)).unwrap();
        for _ in 0..random.usize(1..4) {
            let start = random.usize(region.clone());
            let end = region
                .end
                .min(start + random.choice([1, 1, 1, 4, 8]).unwrap());
            let flipped = damaged[start] ^ 1 << random.u8(..8);
            let bytes = [
                0,
                0xff,
                0x80,
                random.u8(..10),
                random.u8(..),
                flipped,
                flipped,
            ];
            damaged[start..end].fill(random.choice(bytes).unwrap());
        }
        if round % 20 == 19 {
            damaged.truncate(random.usize(..file.len()));
        }
        let damaged = parts::sealed(part, &damaged);
        accepted += usize::from(
            catch_unwind(|| {
                check(&damaged);
                parts::check_rewrite(&damaged).unwrap()
            })
            .unwrap_or_else(|_| {
                let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("fuzz-{part}"));
                std::fs::write(&path, &damaged).unwrap();
                panic!("round {round} fails on {}", path.display())
            }),
        );
    }
    assert!(rounds / 20 < accepted && accepted < rounds, "{accepted}");
}

fn objects() -> Vec<Vec<u8>> {
    let source = |name| std::fs::read_to_string(Path::new(SOURCES).join(name)).unwrap();
    let (assembly, opencl) = (source("handwritten.s"), source("stepping.cl"));
    vec![
        include_bytes!("../../sample/stencil.co").to_vec(),
        compile("in.s", &assembly, &["-Wl,--emit-relocs"]),
        compile("in.s", &assembly, &["-c"]),
        compile("in.cl", &opencl, &["-O2", "-nogpulib"]),
    ]
}

#[test]
fn elf_headers_and_tables() {
    run("elf", &objects(), 2000);
}

#[test]
fn metadata() {
    run("metadata", &objects(), 1000);
}

#[test]
fn code() {
    run("code", &objects(), 2000);
}

#[test]
fn whole_rewrite() {
    run("rewrite", &objects(), 1000);
}

#[test]
fn decoder() {
    let mut bytes = vec![0; 1 << 20];
    Rng::with_seed(1250).fill(&mut bytes);
    parts::check_decoder(&bytes);
}
