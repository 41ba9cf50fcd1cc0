//! The libFuzzer target for the part that `$FUZZ_PART` names. `tools/fuzz` runs it.

#![no_main]

#[path = "../tests/suite/fuzz/parts.rs"]
mod parts;

use std::sync::LazyLock;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

static PART: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_PART").expect("$FUZZ_PART"));

/// Keeps one file for each kind of objection. The refusal is right, but may hint at a bug.
fn keep(file: &[u8], objection: &str) {
    let words = objection.rsplit(": ").next().unwrap_or_default().split(' ');
    let words: Vec<_> = words
        .filter(|word| word.bytes().all(|byte| byte.is_ascii_lowercase()))
        .collect();
    std::fs::write(format!("unverified/{:.100}_", words.join("-")), file).unwrap();
}

fuzz_target!(
    // Coverage is repeatable only on one thread.
    init: rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap(),
    |file: &[u8]| match PART.as_str() {
        "decoder" => parts::check_decoder(file),
        part => {
            let file = parts::sealed(part, file);
            if let Err(objection) = parts::check_rewrite(&file) {
                keep(&file, &objection);
            }
        }
    }
);

fuzz_mutator!(|file: &mut [u8], size: usize, most: usize, seed: u32| {
    let mut random = fastrand::Rng::with_seed(seed.into());
    // Bytes that shift mostly just break the section table, so few mutations change the size.
    let resizes = (matches!(PART.as_str(), "decoder" | "rewrite") || parts::is_container(&PART))
        && seed.is_multiple_of(16);
    match random.choice(parts::regions(&PART, &file[..size])) {
        Some(region) if !resizes && size <= most => {
            let start = random.usize(region.clone()).max(region.start + 3) / 4 * 4;
            let window = &mut file[start.min(region.end - 1)..region.end.min(start + 64)];
            fuzzer_mutate(window, window.len(), window.len());
            size
        }
        _ => fuzzer_mutate(file, size, most),
    }
});
