//! `gfx1250 gfx1250-strict` on containers: each gains strict entries, and keeps all that it had.

use std::path::Path;

use hotswap_rewrite::Request;

use super::fixtures::*;
use super::packed::{SAMPLE, contents, pack, sha256};
use super::shipped::bundles_of;
use super::*;
use crate::support::{self, check_each_object, corpus, dump};

const STRICT: &str = "hipv4-amdgcn-amd-amdhsa--gfx1250-strict";
const GENERIC: &str = "hipv4-amdgcn-amd-amdhsa--gfx12-5-generic";
/// The byte of the ELF header that names the processor.
const MACHINE: usize = 48;

fn retarget(input: &[u8]) -> Outcome {
    let [source, target] = ["gfx1250", "gfx1250-strict"].map(|name| name.parse().unwrap());
    let mut request = Request::new(source, target).unwrap();
    request.entry_trampolines = true;
    hotswap_rewrite::rewrite(input, &request)
}

/// The result for a file that needs one; a second run changes nothing.
#[track_caller]
fn retargeted(input: &[u8]) -> Vec<u8> {
    let output = retarget(input).result.unwrap().expect("it needs a rewrite");
    assert!(retarget(&output).result.unwrap().is_none());
    output
}

fn for_machine(object: &[u8], machine: u8) -> Vec<u8> {
    let mut object = object.to_vec();
    object[MACHINE] = machine;
    object
}

/// Checks, through `clang-offload-bundler`, that `new` is `old` plus a strict entry for each gfx1250 one.
#[track_caller]
fn assert_gains_strict_entries(old: &[u8], new: &[u8]) {
    let mut expected = unbundle(old);
    for (id, payload) in expected.clone() {
        if id.contains("gfx1250") {
            let strict = retarget(&payload).result.unwrap().unwrap();
            expected.push((
                id.replace("gfx1250", "gfx1250-strict")
                    .replace("12.50-", "12.50s-"),
                strict,
            ));
        }
    }
    expected.sort();
    let new = unbundle(new);
    let ids = |entries: &[(String, _)]| Vec::from_iter(entries.iter().map(|entry| entry.0.clone()));
    assert_eq!(ids(&new), ids(&expected));
    assert!(new == expected);
}

/// A plain bundle with its payloads on pages. LLVM 22's bundler drops the processors that it does
/// not know from the IDs that it writes, and cannot tell two such entries apart.
fn written_by_hand(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let number = |value: usize| (value as u64).to_le_bytes();
    let mut table = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &number(entries.len())].concat();
    let mut bundle = vec![0];
    for (id, payload) in entries {
        bundle.resize(bundle.len().next_multiple_of(4096), 0);
        table.extend([bundle.len(), payload.len(), id.len()].map(number).concat());
        table.extend(id.bytes());
        bundle.extend(*payload);
    }
    bundle[..table.len()].copy_from_slice(&table);
    bundle
}

#[test]
fn a_bundle_gains_a_strict_entry() {
    let with_feature = format!("{OURS}:xnack-");
    for flags in ["", "--bundle-align=4096", "--compress"] {
        for entries in [
            &[(OURS, SAMPLE)][..],
            &[(&with_feature, SAMPLE), (OTHER, &FOREIGN)],
        ] {
            let input = bundle(entries, flags);
            assert_gains_strict_entries(&input, &retargeted(&input));
        }
    }
}

#[test]
fn each_set_of_features_gets_its_own() {
    let [on, off, strict_on, strict_off] = [(OURS, '+'), (OURS, '-'), (STRICT, '+'), (STRICT, '-')]
        .map(|(id, sign)| format!("{id}:xnack{sign}"));
    let (first, second) = (retargeted(SAMPLE), retargeted(&OBJECT));
    let all = [
        (&*on, SAMPLE),
        (&off, &OBJECT),
        (&strict_on, &first),
        (&strict_off, &second),
    ];
    for known in [2, 3] {
        assert!(retargeted(&written_by_hand(&all[..known])) == written_by_hand(&all));
    }
    let for_both = written_by_hand(&[all[0], all[1], (STRICT, &first)]);
    assert!(retarget(&for_both).result.unwrap().is_none());
}

#[test]
fn the_report_names_the_new_entry() {
    let report = retarget(&bundle(&[(OURS, SAMPLE)], "")).report;
    let [object] = &report.objects[..] else {
        panic!("{report:?}")
    };
    assert_eq!(object.name, format!("bundle at 0x0: {STRICT}"));
    assert_eq!(object.notices, [] as [&str; 0]);
}

#[test]
fn a_strict_entry_that_is_there_is_kept_and_given_its_prologues() {
    let bare = for_machine(&OBJECT, 0xeb);
    let [input, expected] = [&bare, &retargeted(&bare)]
        .map(|strict| written_by_hand(&[(OURS, SAMPLE), (STRICT, strict)]));
    assert!(retargeted(&input) == expected);
}

#[test]
fn generic_code_is_patched_only_if_the_target_would_pick_it() {
    let (generic, strict) = (for_machine(SAMPLE, 0x5b), retargeted(SAMPLE));
    let [alone, patched] =
        [&generic, &rewritten(&generic)].map(|code| written_by_hand(&[(GENERIC, code)]));
    assert!(retargeted(&alone) == patched);

    let all = [(GENERIC, &generic[..]), (OURS, SAMPLE), (STRICT, &strict)];
    assert!(retargeted(&written_by_hand(&all[..2])) == written_by_hand(&all));
    assert!(
        retarget(&written_by_hand(&[all[0], all[2]]))
            .result
            .unwrap()
            .is_none()
    );
}

#[test]
fn a_strict_entry_of_another_runtime_serves_nothing() {
    let (strict, openmp) = (retargeted(SAMPLE), STRICT.replace("hipv4", "openmp"));
    let all = [(OURS, SAMPLE), (&openmp, &strict), (STRICT, &strict)];
    assert!(retargeted(&written_by_hand(&all[..2])) == written_by_hand(&all));

    let generic = for_machine(SAMPLE, 0x5b);
    let [old, new] =
        [&generic, &rewritten(&generic)].map(|code| written_by_hand(&[(GENERIC, code), all[1]]));
    assert!(retargeted(&old) == new);
}

#[test]
fn an_entry_whose_id_misleads_is_refused() {
    for (entries, reason) in [
        (&[(OURS, SAMPLE), (STRICT, &[])][..], "would hide a new one"),
        (&[(GENERIC, SAMPLE)], "under another GPU's name"),
    ] {
        let error = retarget(&written_by_hand(entries)).result.unwrap_err();
        assert!(
            matches!(&error, Error::Refused(why) if why.contains(reason)),
            "{error}"
        );
    }
}

#[test]
fn a_program_registers_bundles_with_both_entries() {
    let folder = Folder::for_linking(&FIRST, &COMPRESSED);
    let program = folder.link("main.o first.o second.o");
    let old = folder.registered_by(&program);
    let mut outputs = folder.with_its_copies(&retargeted(&program));
    folder.write("first.o", retargeted(&FIRST));
    folder.write("second.o", retargeted(&COMPRESSED));
    outputs.push(folder.link("main.o first.o second.o"));
    let expected: Vec<_> = old.iter().map(|bundle| retargeted(bundle)).collect();
    for output in outputs {
        assert!(folder.registered_by(&output) == expected);
    }
    for (old, new) in old.iter().zip(&expected) {
        assert_gains_strict_entries(old, new);
    }
}

#[test]
fn llvm_finds_the_image_that_an_offload_binary_gains() {
    let folder = Folder::new();
    folder.write("old.o", SAMPLE);
    folder.write("other.o", &*FOREIGN);
    let image =
        |file, gpu| format!("--image=file={file},triple=amdgcn-amd-amdhsa,arch={gpu},kind=openmp");
    let (ours, other) = (image("old.o", "gfx1250"), image("other.o", "gfx942"));
    let input = folder.make(&format!("llvm-offload-binary -o out {ours} {other}"));
    folder.write("in", retargeted(&input));
    for (gpu, expected) in [
        ("gfx1250", SAMPLE),
        ("gfx1250-strict", &retargeted(SAMPLE)),
        ("gfx942", &FOREIGN),
    ] {
        let found = folder.make(&format!("llvm-offload-binary in {}", image("out", gpu)));
        assert!(found == expected, "{gpu}");
    }
}

#[test]
fn offload_binaries_of_both_versions_gain_images() {
    for kind in ["offload-1", "offload-2"] {
        let input = pack(SAMPLE, kind);
        let (old, new) = (contents(&input), contents(&retargeted(&input)));
        let (strict, kept): (Vec<_>, Vec<_>) =
            new.lines().partition(|line| line.contains("-strict"));
        assert_eq!(kept, Vec::from_iter(old.lines()));
        let expected = old
            .lines()
            .filter(|line| line.contains("gfx1250"))
            .map(|line| {
                (line.replace("gfx1250", "gfx1250-strict"))
                    .replace(&sha256(SAMPLE), &sha256(&retargeted(SAMPLE)))
            });
        assert_eq!(strict, Vec::from_iter(expected));
    }
}

#[test]
fn a_linked_openmp_program_is_told_the_next_step() {
    let folder = Folder::new();
    folder.write("main.c", super::openmp::PROGRAM);
    let input = folder.make(
        "clang -O2 -fPIC -fopenmp -fopenmp-extensions -nogpulib -nodefaultlibs -shared \
         --offload-arch=gfx1250 main.c -o out",
    );
    let error = retarget(&input).result.unwrap_err();
    assert!(matches!(error, Error::Refused(why) if why.contains("--offload-arch=gfx1250-strict")));
}

/// The SHA-256 of what a GPU gets from an archive, by the steps of AMD's reader.
fn loaded(archive: &Path, name: &str, gpu: &str) -> String {
    let script = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/suite/containers/formats.py"
    );
    let mut command = std::process::Command::new("python3");
    support::run(
        command
            .args([script, "load"])
            .arg(archive)
            .args([name, gpu]),
    )
}

#[track_caller]
fn assert_serves_both_steppings(folder: &Folder, pattern: &str) {
    for (gpu, code) in [("gfx1250", SAMPLE), ("gfx1250-strict", &retargeted(SAMPLE))] {
        let archive = folder.path(&pattern.replace("@GFXARCH@", gpu));
        assert_eq!(loaded(&archive, "lib/a.so#0", gpu).trim(), sha256(code));
        let with_feature = format!("{gpu}:xnack-");
        assert_eq!(
            loaded(&archive, "lib/b.so#0", &with_feature).trim(),
            sha256(code)
        );
    }
}

#[test]
fn a_kpack_archive_gains_entries() {
    for kind in ["kpack", "kpack-zstd"] {
        let folder = Folder::new();
        folder.write("all.kpack", retargeted(&pack(SAMPLE, kind)));
        assert_serves_both_steppings(&folder, "all.kpack");
    }
}

const PATTERN: &str = "torch/.kpack/torch_@GFXARCH@.kpack";

#[test]
fn a_kpack_archive_gets_its_second_name_in_a_wheel_or_tar_file() {
    let archive = pack(SAMPLE, "kpack-zstd");
    // The second has its strict entries already, and lacks only the name.
    for archive in [archive.clone(), retargeted(&archive)] {
        let folder = Folder::new();
        folder.write(
            &format!("in/{}", PATTERN.replace("@GFXARCH@", "gfx1250")),
            archive,
        );
        folder.write(
            "in/torch-1.dist-info/WHEEL",
            "Wheel-Version: 1.0\nTag: py3-none-any\n",
        );
        folder.write("in/torch-1.dist-info/METADATA", "Name: torch\nVersion: 1\n");

        folder.write("new.tar", retargeted(&folder.make("tar -C in -czf out .")));
        folder.run("tar -xf new.tar --one-top-level=untarred");
        assert_serves_both_steppings(&folder, &format!("untarred/{PATTERN}"));

        // `wheel unpack` checks each member against RECORD.
        let wheel = "torch-1-py3-none-any.whl";
        folder.run("python3 -m wheel pack in");
        folder.write(wheel, retargeted(&folder.read(wheel)));
        folder.run(&format!("python3 -m wheel unpack {wheel}"));
        assert_serves_both_steppings(&folder, &format!("torch-1/{PATTERN}"));
    }
}

#[test]
fn an_object_in_no_bundle_is_replaced_with_a_notice() {
    for kind in ["aks2", "zip", "tar"] {
        let input = pack(SAMPLE, kind);
        let expected = contents(&input).replace(&sha256(SAMPLE), &sha256(&retargeted(SAMPLE)));
        assert_eq!(contents(&retargeted(&input)), expected);
        for object in retarget(&input).report.objects {
            assert!(object.notices.concat().contains("no longer loads it"));
        }
    }
}

#[test]
fn a_damaged_table_gives_a_clean_error_or_a_fixed_point() {
    let inputs = [
        pack(SAMPLE, "kpack"),
        pack(SAMPLE, "kpack-zstd"),
        pack(SAMPLE, "offload-1"),
        pack(SAMPLE, "offload-2"),
        bundle(&[(OURS, SAMPLE)], ""),
    ];
    let mut results = 0;
    for seed in support::seeds(100) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut input = random.choice(&inputs).unwrap().clone();
        // A kpack archive ends with its table, and the others start with theirs.
        let table = match input.starts_with(b"KPAK") {
            true => input.len() - 400..input.len(),
            false => 4..find(&input, b"\x7fELF").unwrap(),
        };
        let at = random.usize(table);
        input[at] = random
            .choice([0, 1, input[at] ^ 1, input[at] ^ 8, 0xff])
            .unwrap();
        match retarget(&input).result {
            Ok(Some(output)) => {
                assert_eq!(retarget(&output).result, Ok(None), "seed {seed}");
                results += 1;
            }
            Ok(None) | Err(Error::Invalid(_) | Error::Refused(_)) => {}
            Err(error) => panic!("seed {seed}: {error}"),
        }
    }
    assert!(results > 20, "only {results} were rewritten");
}

#[test]
#[ignore = "needs the corpus"]
fn every_object_of_the_corpus_is_retargeted() {
    check_each_object(|_, input| {
        let (for_a0, strict) = (rewrite(input).result, retarget(input).result);
        assert_eq!(strict.as_ref().err(), for_a0.as_ref().err());
        let (Ok(for_a0), Ok(strict)) = (for_a0, strict) else {
            return;
        };
        let [for_a0, strict] = [&for_a0, &strict].map(|output| output.as_deref().unwrap_or(input));
        assert_eq!(strict[MACHINE], 0xeb);
        assert!(support::section(strict, ".text") == support::section(for_a0, ".text"));
        let notes = dump("llvm-readelf", &["--notes"], strict);
        let mut targets = notes
            .lines()
            .filter(|line| line.starts_with("amdhsa.target"));
        assert!(targets.all(|line| line.contains("-gfx1250-strict")));
        assert!(retarget(strict).result.unwrap().is_none());
    });
}

#[test]
#[ignore = "needs the corpus"]
fn every_container_of_the_corpus_is_retargeted() {
    let mut bundles = 0;
    for path in corpus("containers") {
        println!("{}", path.display());
        let (input, name) = (std::fs::read(&path).unwrap(), path.file_name().unwrap());
        let output = match retarget(&input).result {
            Ok(Some(output)) => output,
            // What holds for this target must hold for gfx1250-a0 too.
            other => {
                assert_eq!(other, rewrite(&input).result);
                continue;
            }
        };
        assert!(retarget(&output).result.unwrap().is_none());
        let [old, new] = [&input, &output].map(|file| files_in(file, name.to_str().unwrap()));
        assert_eq!(old.len(), new.len());
        for (old, new) in old.iter().zip(&new).filter(|(old, _)| may_hold_code(old)) {
            let [old, new] = [old, new].map(|file| match file.starts_with(b"\x7fELF") {
                true => bundles_of(file),
                false => vec![&file[..]],
            });
            assert_eq!(old.len(), new.len());
            for (old, new) in old.into_iter().zip(new) {
                assert_gains_strict_entries(old, new);
                bundles += 1;
            }
        }
    }
    println!("{bundles} bundles");
    assert!(bundles > 0);
}

/// The members of a wheel or a static library, by name, or else the file itself.
fn files_in(file: &[u8], name: &str) -> Vec<Vec<u8>> {
    let folder = if name.ends_with(".whl") {
        super::wheels::unpack(file, name)
    } else if name.ends_with(".a") {
        let folder = Folder::new();
        folder.write(name, file);
        folder.run(&format!("llvm-ar x {name}"));
        folder
    } else {
        return vec![file.to_vec()];
    };
    let walk = walkdir::WalkDir::new(folder.path("")).sort_by_file_name();
    let paths = walk.into_iter().map(|entry| entry.unwrap().into_path());
    let members = paths.filter(|path| path.is_file() && !path.ends_with(name));
    members.map(|path| std::fs::read(path).unwrap()).collect()
}
