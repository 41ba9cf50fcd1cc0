//! Static libraries in each form that `ar` and `llvm-ar` write.

use super::fixtures::*;
use super::*;

const LONG_NAME: &str = "a_member_with_a_name_too_long_for_its_header.o";

#[test]
fn every_form_links_and_keeps_its_other_members() {
    let folder = Folder::for_linking(&FIRST, &COMPRESSED);
    let old = folder.registered_by(&folder.link("main.o first.o second.o"));
    let expected: Vec<_> = old.iter().map(|bundle| rewritten(bundle)).collect();
    folder.write(LONG_NAME, &*FIRST);
    folder.write("odd.txt", "odd");
    folder.write("foreign.co", &*FOREIGN);
    let members = format!("odd.txt {LONG_NAME} foreign.co second.o");
    for (number, (archiver, index_limit)) in [
        ("ar rcsU", None),
        ("llvm-ar --format=gnu rcs", None),
        ("llvm-ar --format=gnu rcs", Some("0")),
        ("llvm-ar --format=bsd rcs", None),
        ("llvm-ar --format=darwin rcs", Some("0")),
    ]
    .into_iter()
    .enumerate()
    {
        let name = format!("{number}.a");
        let mut command = folder.command(&format!("{archiver} {name} {members}"));
        crate::support::run(command.envs(index_limit.map(|limit| ("SYM64_THRESHOLD", limit))));
        folder.write("new.a", rewritten(&folder.read(&name)));
        // GNU ld reads neither a 64-bit BSD index nor BSD's long names.
        let linkers = &["lld", "bfd"][..if number < 3 { 2 } else { 1 }];
        for linker in linkers {
            let program = folder.link(&format!("-fuse-ld={linker} main.o new.a"));
            assert!(folder.registered_by(&program) == expected, "{archiver}");
        }
        for listing in ["llvm-nm --print-armap --quiet -j", "llvm-ar t", "llvm-ar p"] {
            let only = if listing.ends_with('p') {
                "odd.txt"
            } else {
                ""
            };
            let [old, new] =
                [&name, "new.a"].map(|file| folder.run(&format!("{listing} {file} {only}")));
            let host_part = |text: &str| text.split("foreign.co:").next().unwrap().to_owned();
            assert_eq!(host_part(&old), host_part(&new), "{listing}");
        }
        assert!(find(&folder.read("new.a"), &FOREIGN).is_some());
    }
}

#[test]
fn members_of_any_size_are_padded() {
    let folder = Folder::new();
    let members = [1, 2, 3].map(|size| bundle(&[(OURS, &OBJECT), (OTHER, &vec![7; size])], ""));
    for (number, member) in members.iter().enumerate() {
        folder.write(&number.to_string(), member);
    }
    folder.write("new.a", rewritten(&folder.make("ar rc out 0 1 2")));
    folder.run("ar x new.a");
    for (number, member) in members.iter().enumerate() {
        assert!(folder.read(&number.to_string()) == rewritten(member));
    }
}

#[test]
fn what_cannot_be_done_is_said() {
    let folder = Folder::for_linking(&FIRST, &hip(2, "--offload-arch=gfx1250 -fgpu-rdc -c"));
    let archive = |arguments| {
        folder.write("out", "");
        std::fs::remove_file(folder.path("out")).unwrap();
        folder.make(&format!("ar {arguments}"))
    };
    assert_eq!(
        left_alone(&archive("rcs out main.o")),
        "it holds no device code"
    );
    let thin = archive("rcsT out first.o");
    assert!(failure(&thin).to_string().contains("thin archive"));
    assert_eq!(found(b"thin.a", &thin).result, Ok(None));
    let mixed = archive("rcs out first.o second.o");
    assert_refused(&mixed, "second.o: __CLANG_OFFLOAD_BUNDLE__");
    let first = &rewrite(&mixed).report.objects[0].name;
    assert_eq!(
        *first,
        format!("first.o: .hip_fatbin: bundle at 0x0: {OURS}")
    );
}
