//! What a file has around a code object: trailing bytes, a build ID, separate debug data.

use super::fixtures::*;
use super::packed::SAMPLE;
use super::*;
use crate::support::dump;

#[test]
fn trailing_bytes_stay_and_are_searched() {
    let fit = rewritten(SAMPLE);
    let with_trailer = [SAMPLE, b"a signature"].concat();
    assert!(rewritten(&with_trailer) == [&fit[..], b"a signature"].concat());
    assert!(rewritten(&[SAMPLE, &fit].concat()) == fit.repeat(2));
    for first in [&fit, &*FOREIGN] {
        assert_refused(
            &[first, SAMPLE].concat(),
            "a file that starts with a code object",
        );
    }
    let input = bundle(&[(OURS, &with_trailer)], "");
    assert_entries_follow(&input, &rewritten(&input));
    assert!(
        rewritten(&[&input[..], &[0; 9]].concat()) == [&rewritten(&input)[..], &[0; 9]].concat()
    );
}

#[test]
fn changed_code_gets_a_new_build_id() {
    let id = |object: &[u8]| {
        let notes = dump("llvm-readelf", &["--notes"], object);
        let id = notes
            .lines()
            .find_map(|line| line.trim().strip_prefix("Build ID: "));
        id.unwrap().to_owned()
    };
    for style in ["sha1", "fast", &format!("0x{}", "ab".repeat(40))] {
        let input = device_code("gfx1250", &format!("-Xoffload-linker --build-id={style}"));
        let (old, new) = (id(&input), id(&rewritten(&input)));
        assert!(old.len() == new.len() && old != new, "{old} {new}");

        let mut without_prologues = request();
        without_prologues.entry_trampolines = false;
        let other = hotswap_rewrite::rewrite(&input, &without_prologues).result;
        assert_ne!(id(&other.unwrap().unwrap()), new);
    }
}

#[test]
fn separate_debug_data_is_passed_over() {
    let folder = Folder::for_linking(&FIRST, &SECOND);
    folder.write("host", folder.link("main.o first.o second.o"));
    folder.write("device", device_code("gfx1250", "-g"));
    folder.write("k.cl", "kernel void k(global int *out) { *out = 1; }");
    folder.run("clang -target amdgcn-amd-amdhsa -mcpu=gfx1250 -nogpulib -g -gsplit-dwarf -c k.cl");
    for file in [
        folder.make("llvm-objcopy --only-keep-debug device out"),
        folder.make("objcopy --only-keep-debug host out"),
        folder.read("k.dwo"),
    ] {
        let Outcome { result, report } = found(b"file", &file);
        assert!(result == Ok(None) && report.reason.is_none(), "{report:?}");
    }
}
