//! Each format that `formats.py` packs, read back by Python, GNU tar, zstd and dpkg.

use std::io::Cursor;

use hotswap_rewrite::tree::Visit;
use sha2::{Digest, Sha256};

use super::fixtures::*;
use super::*;

const FORMATS: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/suite/containers/formats.py"
);
pub const SAMPLE: &[u8] = include_bytes!("../../sample/stencil.co");

/// `data` in each of `kinds` in turn.
pub fn pack(data: &[u8], kinds: &str) -> Vec<u8> {
    let folder = Folder::new();
    folder.write("in", data);
    let mut command = folder.command("python3");
    crate::support::run(
        command
            .args([FORMATS, "pack", "in", "out"])
            .args(kinds.split(' ')),
    );
    folder.read("out")
}

pub fn contents(file: &[u8]) -> String {
    let folder = Folder::new();
    folder.write("in", file);
    crate::support::run(folder.command("python3").args([FORMATS, "list", "in"]))
}

pub fn sha256(bytes: &[u8]) -> String {
    (Sha256::digest(bytes)
        .iter()
        .map(|byte| format!("{byte:02x}")))
    .collect()
}

/// Checks that `new` holds all that `old` does, with the sample rewritten.
#[track_caller]
pub fn assert_holds_the_rewrite(old: &[u8], new: &[u8]) {
    let (old, before) = (contents(old), sha256(SAMPLE));
    assert!(old.contains(&before), "{old}");
    assert_eq!(
        contents(new),
        old.replace(&before, &sha256(&rewritten(SAMPLE)))
    );
}

#[track_caller]
fn round_trips(all: &[&str]) {
    for kinds in all {
        println!("{kinds}");
        let input = pack(SAMPLE, kinds);
        assert_holds_the_rewrite(&input, &rewritten(&input));
    }
}

#[test]
fn rocm_formats() {
    round_trips(&[
        "kpack",
        "kpack-zstd",
        "aks2",
        "aks2 zip",
        "offload-1",
        "offload-2",
    ]);
}

#[test]
fn zip_files() {
    round_trips(&["zip", "zip-deflate", "zip-bzip2", "zip-lzma", "zip-script"]);
}

#[test]
fn tar_files() {
    round_trips(&["tar", "tar-gnu", "tar-pax"]);
}

#[test]
fn compressed_files() {
    round_trips(&["gzip", "zstd", "xz", "bzip2", "lzma", "zlib"]);
    round_trips(&["gzip-two", "tar zstd-two", "xz-two", "bzip2-two"]);
}

#[test]
fn layers_nest_in_any_order() {
    round_trips(&[
        "kpack-zstd zip-deflate tar-pax xz deb",
        "gzip gzip tar tar-gnu zstd zip",
        "zip aks2 kpack offload-2 bzip2",
    ]);
}

#[test]
fn listed_digests_follow() {
    round_trips(&["zip-listings", "tar-listings gzip", "deb", "deb-plain"]);
}

#[test]
fn what_cannot_be_put_together_again_passes_only_if_it_is_fit() {
    for (kinds, words) in [
        ("sqlite", "in an SQLite database"),
        ("bzip2 sqlite-wal", "with hotswap-run"),
        (
            "conda",
            "in a conda package, which is not rewritten: install it",
        ),
        ("tar zstd rpm", "in an RPM package"),
        ("image", "manifest.json holds the digest of layer.tar.gz"),
        ("tar gzip installer", "embedded at offset 0x27"),
        ("zip-lzma installer", "embedded at offset 0x27"),
        ("aks2 installer", "embedded at offset 0x37"),
        ("kpack-zstd installer tar", "embedded at offset 0x6f"),
    ] {
        assert_refused(&pack(SAMPLE, kinds), words);
        let Outcome { result, report } = rewrite(&pack(&rewritten(SAMPLE), kinds));
        assert!(result == Ok(None) && !report.objects.is_empty(), "{kinds}");
    }
    assert_eq!(
        find(&pack(SAMPLE, "sqlite"), b"\x7fELF"),
        None,
        "a page ends in the magic number"
    );
}

#[test]
fn what_cannot_be_searched_is_refused() {
    let pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n";
    assert_refused(&pack(pointer, "tar"), "opt/k.co: a git-LFS pointer");
    assert_eq!(found(b"weights.safetensors", pointer).result, Ok(None));
    assert!(found(b"lib/libk.so.1", pointer).result.is_err());
    assert_refused(
        b"7z\xbc\xaf\x27\x1c\0\x04",
        "a 7z archive cannot be searched",
    );
    assert_refused(
        &[&b"\x37\x7f\x06\x82"[..], &[0; 99]].concat(),
        "wal_checkpoint",
    );

    let needs_dictionary = b"\x28\xb5\x2f\xfd\x01\x58\x07\x01\0\0";
    assert_refused(needs_dictionary, "Dictionary");
    let mut encrypted = pack(SAMPLE, "zip");
    let flags = find(&encrypted, b"PK\x01\x02").unwrap() + 8;
    encrypted[flags] |= 1;
    assert_refused(&encrypted, "device code (it is encrypted)");

    let mut kpack = pack(SAMPLE, "kpack");
    let scheme = find(&kpack, b"none").unwrap();
    kpack[scheme] = b'z';
    assert_refused(&kpack, "scheme 'zone' is unknown");
    assert_refused(b"\x10\xff\x10\xad\x03\0\0\0", "unknown version 3");
}

#[test]
fn a_damaged_archive_is_searched_as_far_as_it_can_be_read() {
    let mut noise = vec![0; 300_000];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    for (kinds, cut) in [
        ("gzip", 9),
        ("zstd", 9),
        ("xz", 9),
        ("zip-deflate", 300),
        ("tar", 20_000),
    ] {
        let [with, without] = [SAMPLE, b"text"].map(|first| {
            let whole = pack(&[first, &noise].concat(), kinds);
            whole[..whole.len() - cut].to_vec()
        });
        assert!(found(b"file", &with).result.is_err(), "{kinds}");
        assert_eq!(found(b"file", &without).result, Ok(None), "{kinds}");
        assert_invalid(&without, "damaged");
    }
}

#[test]
fn bytes_around_the_members_stay_and_are_searched() {
    for kinds in ["tar", "gzip", "zstd", "zip", "kpack", "tar xz"] {
        let input = pack(SAMPLE, kinds);
        let output = rewritten(&[&input[..], b"a trailer"].concat());
        assert!(
            output == [&rewritten(&input)[..], b"a trailer"].concat(),
            "{kinds}"
        );
        assert_refused(&[&input[..], SAMPLE].concat(), "gfx1250 code is");
    }
    let twice = rewritten(&pack(SAMPLE, "tar").repeat(2));
    assert!(twice == rewritten(&pack(SAMPLE, "tar")).repeat(2));
    let indexed = [&pack(SAMPLE, "zstd")[..], b"\x5e\x2a\x4d\x18\x01\0\0\0x"].concat();
    assert_refused(&indexed, "skippable frames");
}

#[test]
fn a_member_with_holes_is_not_taken_for_its_stored_bytes() {
    let folder = Folder::new();
    folder.write("k.co", SAMPLE);
    folder.run("truncate -s 1M k.co");
    for form in ["gnu", "pax"] {
        let input = folder.make(&format!("tar --sparse --format={form} -cf out k.co"));
        assert_refused(&input, "in a sparse member");
    }
}

#[test]
fn stored_members_stay_aligned() {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default().with_alignment(64);
    for (name, data) in [("k.co", &pack(SAMPLE, "gzip")[..]), ("weights", b"1234")] {
        let stored = options.compression_method(zip::CompressionMethod::Stored);
        writer.start_file(name, stored).unwrap();
        std::io::Write::write_all(&mut writer, data).unwrap();
    }
    let output = rewritten(&writer.finish().unwrap().into_inner());
    let mut zip = zip::ZipArchive::new(Cursor::new(&output)).unwrap();
    let start = zip.by_name("weights").unwrap().data_start().unwrap() as usize;
    assert!(start.is_multiple_of(64) && output[start..].starts_with(b"1234"));
}

#[test]
fn llvm_reads_a_rewritten_offload_binary() {
    let folder = Folder::new();
    folder.write("a.o", SAMPLE);
    folder.write("b.o", &*FOREIGN);
    let image = |file, gpu| format!("--image=file={file},triple=amdgcn-amd-amdhsa,arch={gpu}");
    let images = [image("a.o", "gfx1250"), image("b.o", "gfx942")].join(" ");
    folder.write(
        "new",
        rewritten(&folder.make(&format!("llvm-offload-binary {images} -o out"))),
    );
    folder.run(&format!(
        "llvm-offload-binary new {}",
        images.replace(".o", ".new")
    ));
    assert!(folder.read("a.new") == rewritten(SAMPLE) && folder.read("b.new") == *FOREIGN);
}

#[test]
fn a_plan_holds_only_for_the_stream_that_it_was_made_for() {
    // Too much for a plan to keep, so the last members are rewritten twice.
    let folder = Folder::new();
    for number in 0..5 {
        folder.write(
            &format!("{number}.co"),
            [SAMPLE, &vec![number; 9 << 20]].concat(),
        );
    }
    let input = folder.make("tar -cf out 0.co 1.co 2.co 3.co 4.co");
    let visit = Visit {
        request: &request(),
        found_as: None,
        is_brief: true,
        progress: &|_| {},
    };
    let (plan, report) = visit.plan(&mut Cursor::new(&input));
    let (plan, mut output) = (plan.unwrap().unwrap(), Cursor::new(Vec::new()));
    visit
        .write(&plan, &mut Cursor::new(&input), &mut output)
        .unwrap();
    assert_eq!(report.objects.len(), 5);
    folder.write("new", output.into_inner());
    folder.run("tar -xf new");
    for number in 0..5 {
        let expected = [rewritten(SAMPLE), vec![number; 9 << 20]].concat();
        assert!(folder.read(&format!("{number}.co")) == expected);
    }

    let mut changed = input.clone();
    changed[input.len() - (1 << 20)] ^= 1;
    let error = visit.write(
        &plan,
        &mut Cursor::new(&changed),
        &mut Cursor::new(Vec::new()),
    );
    assert!(
        error
            .unwrap_err()
            .to_string()
            .contains("changed between two passes")
    );
}

#[test]
fn code_is_found_across_the_pieces_of_a_large_member() {
    for offset in [(1 << 20) - 70, (1 << 20) - 2, 3 << 20] {
        let input = pack(&[&vec![1; offset], SAMPLE].concat(), "zstd");
        assert_refused(&input, &format!("embedded at offset {offset:#x}"));
    }
}

#[test]
fn sizes_past_the_limits_are_refused_before_they_are_expanded() {
    let with = |kinds, at: usize, value: u32| {
        let mut file = pack(SAMPLE, kinds);
        file[at..at + 4].copy_from_slice(&value.to_le_bytes());
        file
    };
    assert_invalid(&with("aks2", 4, u32::MAX), "past the limit");
    assert_invalid(&with("aks2", 8, u32::MAX), "past the limit");
    assert_invalid(&with("offload-2", 24, 1025), "past the limit of 1024");
    assert_invalid(&with("kpack", 8, u32::MAX), "missing or truncated");
    assert_invalid(
        &pack(SAMPLE, &["gzip"; 17].join(" ")),
        "nested past the limit",
    );
}

#[test]
fn no_damage_causes_a_panic() {
    let folder = Folder::new();
    folder.write("in", SAMPLE);
    crate::support::run(
        folder
            .command("python3")
            .args([FORMATS, "seeds", "in", "."]),
    );
    for part in crate::fuzz::parts::FORMATS {
        let seeds = walkdir::WalkDir::new(folder.path(part))
            .min_depth(1)
            .sort_by_file_name();
        let read = |seed: walkdir::Result<walkdir::DirEntry>| std::fs::read(seed.unwrap().path());
        let seeds: Vec<_> = seeds.into_iter().map(|seed| read(seed).unwrap()).collect();
        crate::fuzz::run(part, &seeds, 300);
    }
}
