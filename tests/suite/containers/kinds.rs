//! A file of another kind is named when it is given, and carried over when it is only met.

use super::fixtures::*;
use super::*;

#[test]
fn other_kinds_are_named() {
    let folder = Folder::new();
    folder.write("in.c", "int f(void) { return 1; }");
    let build = |flags| folder.make(&format!("clang {flags} in.c -o out"));
    let mut cubin = build("-c");
    cubin[18] = 190;
    let files = [
        (build("-c --target=bpfel"), "a BPF object"),
        (build("-c --target=bpfeb"), "a BPF object"),
        (build("-c -emit-llvm"), "LLVM bitcode"),
        (
            build("-c -emit-llvm --target=x86_64-apple-darwin"),
            "LLVM bitcode",
        ),
        (
            build("-c --target=aarch64-linux-gnu"),
            "an AArch64 ELF file",
        ),
        (build("-c --target=i386-linux-gnu"), "an i386 ELF file"),
        (
            build("-c --target=powerpc64-linux-gnu"),
            "a PowerPC64 ELF file",
        ),
        (
            build("-c --target=s390x-linux-gnu"),
            "an ELF file for machine 22",
        ),
        (build("-c --target=x86_64-apple-darwin"), "Mach-O"),
        (build("-c"), "an x86-64 ELF file with no AMDGPU device code"),
        (
            build("-shared"),
            "an x86-64 ELF file with no AMDGPU device code",
        ),
        (build("-c")[..100].to_vec(), "damaged or truncated"),
        (device_code("gfx1250", "-S"), "assembly text"),
        (
            FOREIGN.clone(),
            "a code object for gfx942, but the request is for gfx1250",
        ),
        (cubin, "a CUDA cubin"),
        (b"\x50\xed\x55\xba\x01\0\x10\0".to_vec(), "a CUDA fatbin"),
        (b"DXBC\0\0\0\0".to_vec(), "a DirectX container"),
        (b"\x03\x02\x23\x07\0\0\x01\0".to_vec(), "SPIR-V"),
        ("Grüße: CCOB, __CLANG_OFFLOAD_BUNDLE__\n".into(), "is text"),
        (
            b"\0BZh01AY&SY\0PK\x03\x04\x7fELF".to_vec(),
            "unknown format",
        ),
        (b"\x89PNG\r\n\x1a\n".to_vec(), "unknown format"),
        (OBJECT[..30].to_vec(), "a truncated ELF file"),
        (OBJECT[..2].to_vec(), "a truncated file"),
        (Vec::new(), "an empty file"),
    ];
    let mut members = String::new();
    for (number, (file, name)) in files.iter().enumerate() {
        assert_invalid(file, name);
        assert!(!may_hold_code(file), "{name}");
        folder.write(&number.to_string(), file);
        members += &format!(" {number}");
    }
    folder.run(&format!("llvm-ar rcS --format=gnu all.a {members}"));
    assert!(left_alone(&folder.read("all.a")).ends_with("only for gfx942"));
}

#[test]
fn every_gpu_that_llvm_knows_is_named_as_llvm_does() {
    let folder = Folder::new();
    folder.write("in.s", "");
    let help = folder
        .command("llvm-mc -triple=amdgcn -mcpu=help in.s")
        .output();
    let help = String::from_utf8(help.unwrap().stderr).unwrap();
    let lines = help
        .lines()
        .filter(|line| line.contains("- Select the gfx"));
    let gpus: Vec<_> = lines
        .filter_map(|line| line.split_whitespace().next())
        .collect();
    assert!(gpus.len() > 40);
    for gpu in gpus.into_iter().filter(|&gpu| gpu != "gfx1250") {
        let line =
            format!("llvm-mc -triple=amdgcn-amd-amdhsa -mcpu={gpu} -filetype=obj in.s -o out");
        assert_invalid(
            &folder.make(&line),
            &format!("a code object for {gpu}, but"),
        );
    }
}
