//! Offload bundles on their own, plain and compressed.

use std::io::Write;

use hotswap_rewrite::report::Status;
use md5::{Digest, Md5};

use super::fixtures::*;
use super::*;

pub const ZLIB: u16 = 0;
pub const ZSTD: u16 = 1;

pub fn plain() -> Vec<u8> {
    bundle(&[(OURS, &OBJECT), (OTHER, &FOREIGN)], "--bundle-align=4096")
}

/// LLVM 22 no longer writes version 1, and takes zlib only where zstd is missing.
pub fn compress(plain: &[u8], version: u16, method: u16) -> Vec<u8> {
    let stream = if method == ZLIB {
        let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::best());
        zlib.write_all(plain).unwrap();
        zlib.finish().unwrap()
    } else {
        zstd::bulk::compress(plain, 3).unwrap()
    };
    let sizes = match version {
        1 => (plain.len() as u32).to_le_bytes().to_vec(),
        2 => [stream.len() + 24, plain.len()]
            .map(|n| (n as u32).to_le_bytes())
            .concat(),
        _ => [stream.len() + 32, plain.len()]
            .map(|n| (n as u64).to_le_bytes())
            .concat(),
    };
    let kind = [version, method].map(u16::to_le_bytes).concat();
    [
        b"CCOB",
        &kind[..],
        &sizes,
        &Md5::digest(plain)[..8],
        &stream,
    ]
    .concat()
}

#[test]
fn only_our_entry_changes_and_alignment_is_kept() {
    for alignment in [1, 64, 4096] {
        let flags = format!("--bundle-align={alignment}");
        let input = bundle(&[(OURS, &OBJECT), (OTHER, &FOREIGN)], &flags);
        let output = rewritten(&input);
        assert_entries_follow(&input, &output);
        assert_eq!(find(&output, &FOREIGN).unwrap() % alignment, 0);
    }
}

#[test]
fn version_and_method_are_kept_and_the_hash_is_right() {
    let plain = plain();
    for version in 1..=3 {
        for method in [ZLIB, ZSTD] {
            let input = compress(&plain, version, method);
            let output = rewritten(&input);
            assert_eq!(output[..8], input[..8]);
            assert_entries_follow(&input, &output);
            let folder = Folder::new();
            folder.write("in", &output);
            let mut list =
                folder.command("clang-offload-bundler --type=o --input=in --list --verbose");
            let log = String::from_utf8(list.output().unwrap().stderr).unwrap();
            assert!(log.contains("Hashes match: Yes"), "{log}");
        }
    }
}

#[test]
fn a_tightly_compressed_bundle_stays_tight() {
    // The sources compress much better at a high level, and dwarf the code's growth.
    let sources = walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src"));
    let text = (sources.into_iter()).filter_map(|entry| std::fs::read(entry.unwrap().path()).ok());
    let text = text.flatten().collect::<Vec<_>>();
    let input = bundle(
        &[(OURS, &OBJECT), (OTHER, &text)],
        "--compress --compression-level=19",
    );
    let growth = rewritten(&OBJECT).len() - OBJECT.len();
    assert!(rewritten(&input).len() <= input.len() * 11 / 10 + growth);
}

#[test]
fn a_dumped_section_of_mixed_bundles_is_walked_by_sizes() {
    let plain = plain();
    let parts = [
        compress(&plain, 1, ZLIB),
        plain.clone(),
        compress(&plain, 1, ZSTD),
        compress(&plain, 3, ZSTD),
    ];
    let mut row = Vec::new();
    for part in &parts {
        row.resize(row.len().next_multiple_of(4096), 0);
        row.extend(part);
    }
    let output = rewritten(&row);
    let starts = parts.map(|part| find(&output, &rewritten(&part)).unwrap());
    assert!(starts.is_sorted() && starts.iter().all(|start| start % 4096 == 0));
    assert_eq!(rewrite(&row).report.objects.len(), 4);
}

#[test]
fn every_spelling_of_an_id_is_taken() {
    let ids = [
        "hip-amdgcn-amd-amdhsa--gfx1250",
        "hipv4-amdgcn-amd-amdhsa--gfx1250:xnack-",
        "hip-amdgcn-amd-amdhsa-unknown-gfx1250",
        "hip-amdgpu12.50-amd-amdhsa-unknown-gfx1250",
        "openmp-amdgcn-amd-amdhsa--gfx1250",
    ];
    let new_object = rewritten(&OBJECT);
    for id in ids {
        // By hand, since the bundler respells IDs.
        let row = [1, 56 + id.len(), OBJECT.len(), id.len()].map(|n| (n as u64).to_le_bytes());
        let input = [
            b"__CLANG_OFFLOAD_BUNDLE__",
            &row.concat()[..],
            id.as_bytes(),
            &OBJECT,
        ]
        .concat();
        assert!(rewritten(&input).ends_with(&new_object), "{id}");
        let name = &rewrite(&input).report.objects[0].name;
        assert_eq!(*name, format!("bundle at 0x0: {id}"));
    }
}

#[test]
fn code_that_is_left_alone_is_named() {
    let for_others = bundle(&[(OTHER, &FOREIGN)], "--compress");
    assert_eq!(
        left_alone(&for_others),
        "it holds no code for gfx1250, only for gfx942"
    );
}

#[test]
fn generic_code_is_rewritten_where_it_is_what_would_run() {
    let as_generic = |object: &[u8]| [&object[..48], &[0x5b], &object[49..]].concat();
    let (generic, fit) = (as_generic(&OBJECT), as_generic(&rewritten(&OBJECT)));
    assert!(rewritten(&generic) == fit);
    let entry = ("hipv4-amdgcn-amd-amdhsa--gfx12-5-generic", &generic[..]);
    assert!(find(&rewritten(&bundle(&[entry, (OTHER, &FOREIGN)], "")), &fit).is_some());
    assert!(find(&rewritten(&bundle(&[entry, (OURS, &OBJECT)], "")), &generic).is_some());
}

#[test]
fn spirv_is_refused_only_where_it_is_what_would_run() {
    let spirv = (
        "hip-spirv64-amd-amdhsa--amdgcnspirv",
        &b"\x03\x02\x23\x07"[..],
    );
    assert_refused(&bundle(&[spirv, (OTHER, &FOREIGN)], ""), "SPIR-V");
    rewritten(&bundle(&[spirv, (OURS, &OBJECT)], ""));
}

#[test]
fn an_entry_that_is_not_what_its_id_says_is_named() {
    let bitcode = device_code("gfx1250", "-emit-llvm -c");
    assert_refused(&bundle(&[(OURS, &bitcode)], ""), "LLVM bitcode");
    assert_invalid(&bundle(&[(OURS, &FOREIGN)], ""), "a code object for gfx942");
    assert!(left_alone(&bundle(&[(OTHER, &bitcode)], "")).ends_with("only for gfx942"));
}

#[test]
fn one_failure_hides_no_other_object() {
    let bad = bundle(&[(OURS, b"BC\xc0\xde")], "");
    let Outcome { result, report } = rewrite(&[&bad[..], &plain(), &bad].concat());
    assert!(result.unwrap_err().to_string().ends_with("(and 1 more)"));
    let statuses: Vec<_> = report.objects.iter().map(|object| object.status).collect();
    assert_eq!(
        statuses,
        [Status::Refused, Status::Rewritten, Status::Refused]
    );
}
