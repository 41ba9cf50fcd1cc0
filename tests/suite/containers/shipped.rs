//! The containers of the corpus: shipped libraries and wheels, and clang's own output.

use std::fs;
use std::path::Path;

use super::fixtures::*;
use super::wheels::{listing, unpack};
use super::*;
use crate::support::corpus;

fn name(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

fn named(is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = (String, Vec<u8>)> {
    let paths: Vec<_> = (corpus("containers")
        .into_iter()
        .filter(|p| is_wanted(name(p))))
    .collect();
    assert!(!paths.is_empty());
    (paths.into_iter()).map(|path| (name(&path).to_owned(), fs::read(&path).unwrap()))
}

/// The bundles of `.hip_fatbin`, which start on pages. The bundler reads only one at a time.
pub fn bundles_of(file: &[u8]) -> Vec<&[u8]> {
    let row = content(file, ".hip_fatbin");
    let is_start =
        |&at: &usize| row[at..].starts_with(b"CCOB") || row[at..].starts_with(b"__CLANG");
    let starts = (0..row.len()).step_by(4096).filter(is_start);
    let bundles = starts.map(|start| match &row[start..] {
        // Nor does it take anything behind a compressed one, whose total size is at offset 8.
        rest @ [b'C', _, _, _, _, _, _, _, a, b, c, d, ..] => {
            &rest[..u32::from_le_bytes([*a, *b, *c, *d]) as usize]
        }
        rest => rest,
    });
    bundles.collect()
}

#[test]
#[ignore = "needs the corpus"]
fn libraries_objects_and_bundles_are_rewritten_or_told_why_not() {
    let is_wanted = |name: &str| {
        [".so", ".o", ".hipfb"]
            .iter()
            .any(|end| name.ends_with(end))
    };
    for (name, input) in named(is_wanted) {
        println!("{name}");
        match name.as_str() {
            "libfakehip.so" => assert_invalid(&input, "no AMDGPU device code"),
            "libkernels.no-gfx1250.so" => assert!(left_alone(&input).ends_with("only for gfx942")),
            _ if name.ends_with(".rdc.o") => assert_refused(&input, "-fgpu-rdc"),
            _ if name.ends_with(".hipfb") => assert_entries_follow(&input, &rewritten(&input)),
            _ => check_host(&input),
        }
    }
}

fn check_host(input: &[u8]) {
    let Outcome { result, report } = rewrite(input);
    let output = result.unwrap().unwrap();
    assert!(is_fit(&output));
    assert!(content(input, ".text") == content(&output, ".text"));
    let (old, new) = (bundles_of(input), bundles_of(&output));
    assert_eq!(
        (old.len(), new.len()),
        (report.objects.len(), report.objects.len())
    );
    for (old, new) in old.into_iter().zip(new) {
        assert_entries_follow(old, new);
    }
    let growth: u64 = (report
        .objects
        .iter()
        .map(|o| o.new_bytes.saturating_sub(o.old_bytes)))
    .sum();
    let [old, new] = [input, &output].map(|file| section(file, ".hip_fatbin").sh_size);
    assert!(
        new <= old * 11 / 10 + growth + 4096,
        "{old} bytes became {new}"
    );
}

#[test]
#[ignore = "needs the corpus"]
fn programs_run_also_after_strip() {
    let folder = Folder::for_linking(&[], &[]);
    for (_, program) in named(|name| name.starts_with("app.")) {
        folder.rewrite_and_run(&program);
    }
}

#[test]
#[ignore = "needs the corpus"]
fn objects_and_archives_link_and_run() {
    let folder = Folder::for_linking(&[], &[]);
    folder.write("empty.c", "int main(void) { return 0; }");
    let is_wanted =
        |name: &str| name.ends_with(".a") || (name.ends_with(".o") && !name.contains("rdc"));
    for (name, input) in named(is_wanted) {
        for linker in ["bfd", "lld"] {
            let [old, new] = [input.clone(), rewritten(&input)].map(|file| {
                folder.write(&name, file);
                let whole = format!("-Wl,--whole-archive {name} -Wl,--no-whole-archive");
                folder.registered_by(&folder.link(&format!("-fuse-ld={linker} empty.c {whole}")))
            });
            let expected: Vec<_> = old.iter().map(|bundle| rewritten(bundle)).collect();
            assert!(!new.is_empty() && new == expected, "{name}");
        }
    }
}

#[test]
#[ignore = "needs the corpus"]
fn wheels_unpack_to_their_rewritten_members() {
    for (name, input) in named(|name| name.ends_with(".whl")) {
        let output = rewritten(&input);
        assert_eq!(listing(&input), listing(&output));
        let [old, new] = [&input, &output].map(|wheel| unpack(wheel, &name));
        let mut changed = 0;
        for entry in walkdir::WalkDir::new(old.path("")) {
            let path = entry.unwrap().into_path();
            if path.is_file() && !path.ends_with("RECORD") {
                let member = path.strip_prefix(old.path("")).unwrap().to_str().unwrap();
                let mut expected = old.read(member);
                if may_hold_code(&expected) {
                    expected = rewritten(&expected);
                    changed += 1;
                }
                assert!(new.read(member) == expected, "{member}");
            }
        }
        assert!(changed >= 3);
    }
}
