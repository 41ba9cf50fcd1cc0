//! Damaged containers and declared sizes past the limits.

use super::bundles::{ZLIB, ZSTD, compress, plain};
use super::fixtures::*;
use super::wheels::wheel;
use super::*;

fn with(bytes: &[u8], at: usize, value: u64) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes[at..at + 8].copy_from_slice(&value.to_le_bytes());
    bytes
}

#[test]
fn declared_sizes_are_checked() {
    let plain = plain();
    assert_invalid(&with(&plain, 24, 1 << 40), "past the limit of 1024");
    assert_invalid(&with(&plain, 48, 1 << 40), "past the limit of 512");
    assert_invalid(&with(&plain, 40, u64::MAX), "truncated");
    assert_invalid(&with(&plain, 40, 100), "overlap");
    assert_invalid(
        &[&plain[..], b"junk"].concat(),
        "where an offload bundle should start",
    );
    for method in [ZLIB, ZSTD] {
        let packed = compress(&plain, 3, method);
        assert_invalid(&with(&packed, 16, u64::MAX), "past the limit");
        assert_invalid(&with(&packed, 16, 1 << 30), "past the limit");
        assert_invalid(&with(&packed, 16, 100), "damaged");
        assert_invalid(&with(&packed, 16, 1 << 20), "damaged");
        assert_invalid(&with(&packed, 24, 0), "does not match its hash");
        assert_invalid(&packed[..packed.len() - 1], "truncated");
    }
}

#[test]
fn bombs_are_refused_as_a_whole() {
    // Each is within the limit, and together they are not.
    let one = with(&compress(&plain(), 3, ZSTD), 16, 100 << 20);
    assert_invalid(&one.repeat(3), "past the limit");
    let in_members = [("p/a.co", &one[..]), ("p/b.co", &one), ("p/c.co", &one)];
    assert_invalid(&wheel(&in_members, "deflated"), "past the limit");
    let lying = wheel(
        &[("p/a.co", b"")],
        "setattr(z.filelist[0], 'file_size', 1 << 40)",
    );
    assert_invalid(&lying, "past the limit");

    let empty_member = format!("{:<48}{:<10}`\n", "a/", 0);
    let empty_bundle = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &[0; 8]].concat();
    let false_start = with(&empty_bundle, 24, 1000);
    for many in [
        format!("!<arch>\n{}", empty_member.repeat(300_000)).into_bytes(),
        empty_bundle.repeat(300_000),
        [b"text", &false_start.repeat(30_000)[..]].concat(),
    ] {
        assert_invalid(&wheel(&[("p/a.bin", &many)], "deflated"), "past the limit");
    }

    let nested = (0..20).fold(OBJECT.clone(), |inner, _| {
        let header = format!("!<arch>\n{:<48}{:<10}`\n", "inner.a/", inner.len());
        [header.as_bytes(), &inner].concat()
    });
    assert_invalid(&nested, "nested past the limit");
}

#[test]
fn a_host_section_of_the_wrong_kind_is_named() {
    const TYPE: usize = 4;
    const FLAGS: usize = 8;
    let program = Folder::for_linking(&FIRST, &SECOND).link("-pie main.o first.o second.o");
    let elf = goblin::elf::Elf::parse(&program).unwrap();
    let damaged = |name, field, bits: u8| {
        let mut sections = elf.section_headers.iter();
        let index = sections.position(|section| &elf.shdr_strtab[section.sh_name] == name);
        let mut bytes = program.clone();
        bytes[elf.header.e_shoff as usize + 64 * index.unwrap() + field] ^= bits;
        bytes
    };
    assert_invalid(&damaged(".rela.dyn", TYPE, 7), "DT_RELA names no section");
    assert_invalid(&damaged(".dynsym", TYPE, 64), "DT_SYMTAB names no section");
    assert_invalid(&damaged(".dynamic", TYPE, 64), "PT_DYNAMIC names no");
    assert_refused(&damaged(".interp", FLAGS, 4), ".interp is in the way");
}

#[test]
fn a_wrapper_whose_symbol_names_another_section_is_named() {
    let folder = Folder::new();
    folder.write("bundle", plain());
    folder.write(
        "in.s",
        ".section .hip_fatbin,\"a\"\n.globl bundle\nbundle: .incbin \"bundle\"\n\
         .section .hipFatBinSegment,\"aw\"\n.long 0x48495046, 1\n.quad bundle, 0\n",
    );
    let mut library = folder.make("clang -shared -nostdlib in.s -o out");
    rewritten(&library);
    let elf = goblin::elf::Elf::parse(&library).unwrap();
    let index = elf.dynrelas.iter().next().unwrap().r_sym;
    let home = section(&library, ".dynsym").sh_offset as usize + 24 * index + 6;
    for other in [1, 200] {
        library[home] = other;
        assert_invalid(&library, "a wrapper's symbol is out of range");
    }
}

#[test]
fn no_damage_causes_a_panic_or_a_wrong_result() {
    let folder = Folder::for_linking(&FIRST, &COMPRESSED);
    folder.run("ar rcs gnu.a first.o second.o");
    folder.run("llvm-ar --format=bsd rcs bsd.a first.o second.o");
    let files = [
        plain(),
        compress(&plain(), 1, ZLIB),
        compress(&plain(), 1, ZSTD),
        folder.link("-no-pie main.o second.o first.o"),
        folder.link("-fuse-ld=lld -Wl,-z,pack-relative-relocs -shared second.o first.o"),
        folder.make("ld -r first.o second.o -o out"),
        folder.read("gnu.a"),
        folder.read("bsd.a"),
        wheel(&[("p/a.co", &OBJECT)], "zip64"),
        wheel(&[("p/a.co", &OBJECT)], "descriptors"),
    ];
    // Whatever became of the layers around it, a code object that needs work must not pass.
    crate::fuzz::run_with("containers", &files, 1500, |damaged| {
        if let Ok(result) =
            hotswap_rewrite::rewrite(damaged, &crate::support::main_request()).result
        {
            let result = result.as_deref().unwrap_or(damaged);
            let is_left = |object: &[u8]| memchr::memmem::find(result, object).is_some();
            assert!(!is_left(&OBJECT), "an unpatched code object is left");
        }
    });
}
