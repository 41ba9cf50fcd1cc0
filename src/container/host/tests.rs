//! Grows code objects by any amount, and plants the faults that the check of a host file must catch.

use std::process::Command;

use super::*;
use crate::container::Settings;
use crate::container::scope::FileContext;
use crate::{Error, Request};

/// A shared library with two wrappers and two bundles, and an offload binary with the pointers that
/// bound its image. Each holds one made-up gfx1250 object. `code` is the host's own.
fn library(code: &str) -> Vec<u8> {
    let source = code.to_owned()
        + r#"
        ret
        .macro object
        .ascii "\177ELF\2\1\1"
        .fill 11
        .short 224
        .fill 28
        .quad 0x49, 0
        .endm
        .irp name, first, second
        .section .hip_fatbin, "a"
        .p2align 12
        \name: .ascii "__CLANG_OFFLOAD_BUNDLE__"
        .quad 1, 64, 64, 7
        .asciz "gfx1250"
        object
        .section .hipFatBinSegment, "aw"
        .ascii "FPIH\1\0\0\0"
        .quad \name, 0
        .endr
        .section .llvm.offloading, "a"
        .p2align 3
        .long 0xad10ff10, 1
        .quad 136, 32, 40, 0, 72, 0, 72, 64
        .Limage: object
        .data
        .quad .Limage, .Limage + 64
    "#;
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in.s"), source).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-nostdlib", "in.s"])
        .current_dir(&folder);
    assert!(cc.status().unwrap().success());
    std::fs::read(folder.path().join("a.out")).unwrap()
}

/// The section `name` of `elf`, with `growth` bytes added to each object.
fn grown<'a>(elf: &'a Elf, name: &[u8], growth: isize) -> [Rewritten<'a>; 1] {
    let resize = |object: &[u8], _: &mut _| {
        let mut object = object.to_vec();
        object.resize(object.len().strict_add_signed(growth), 0xaa);
        Ok(Some(crate::buffer::Buffer::Heap(object)))
    };
    let section = named(elf, name);
    let gfx1250 = "gfx1250".parse().unwrap();
    let settings = Settings {
        request: &Request::new(gfx1250, gfx1250).unwrap(),
        rewriter: &resize,
        progress: &|_| {},
        found_as: None,
    };
    let (row, _) =
        FileContext::new(elf.bytes.len() as u64, settings).run(|scope| rewrite_row(section, scope));
    [(section, row.unwrap())]
}

#[test]
fn the_section_moves_exactly_when_it_outgrows_its_place() {
    let input = library("");
    let elf = Elf::parse(&input).unwrap();
    let before = verify::HostImage::read(&elf, &input).unwrap();
    for growth in [-8, 0, 1, 3967, 3968, 3969, 4096, 100_000] {
        let rewritten = grown(&elf, FATBIN, growth);
        let output = layout::write(&elf, &rewritten).unwrap();
        verify::check(&elf, &before, &rewritten, &output).unwrap();
        let old = rewritten[0].0;
        let new = &Elf::parse(&output.bytes).unwrap().sections[old.index];
        assert_eq!(new.address != old.address, growth > 0);
        assert_eq!(new.bytes[4096..].starts_with(bundle::MAGIC), growth <= 3968);
    }
}

#[test]
fn planted_faults_are_caught() {
    let doubtful = ".byte 6\nlea first+100(%rip), %rax";
    // The addend of the relocation for the field at `offset` in a section.
    let addend = |elf: &Elf, name: &[u8], offset: usize| {
        let field = (named(elf, name).address + offset).to_le_bytes();
        let table = named(elf, b".rela.dyn");
        let row = table
            .bytes
            .chunks(24)
            .position(|row| row.starts_with(&field));
        table.offset + 24 * row.unwrap() + 16
    };
    let added = |elf: &Elf| {
        let index = elf.segments().unwrap().iter().rposition(|s| s.is_load());
        elf.segment_table(index.unwrap()).end
    };
    type Place<'a> = &'a dyn Fn(&Elf, &Elf) -> usize;
    let faults: [(&str, &[u8], Place, &str); 11] = [
        (
            "",
            FATBIN,
            &|_, new| named(new, b".text").offset,
            "host code",
        ),
        (
            "",
            FATBIN,
            &|_, new| addend(new, WRAPPERS, 8) + 1,
            "each wrapper",
        ),
        (
            "",
            FATBIN,
            &|_, new| addend(new, WRAPPERS, 32) + 1,
            "each wrapper",
        ),
        (
            "",
            FATBIN,
            &|_, new| named(new, FATBIN).offset + 200,
            "each bundle",
        ),
        (
            "",
            FATBIN,
            &|_, new| named(new, FATBIN).offset + 8000,
            "each bundle",
        ),
        ("", FATBIN, &|_, new| added(new) + 8, "misaligned"),
        (
            "",
            FATBIN,
            &|_, new| named(new, WRAPPERS).offset + 16,
            "keep their bytes",
        ),
        (
            "",
            FATBIN,
            &|_, new| added(new) + 18,
            "not loaded at its address",
        ),
        (
            "",
            OFFLOADING,
            &|_, new| addend(new, b".data", 0),
            "bounds its image",
        ),
        (
            "",
            OFFLOADING,
            &|_, new| addend(new, b".data", 8),
            "bounds its image",
        ),
        (
            doubtful,
            FATBIN,
            &|old, _| named(old, FATBIN).offset + 100,
            "still loaded",
        ),
    ];
    for (code, name, place, words) in faults {
        let input = library(code);
        let elf = Elf::parse(&input).unwrap();
        let before = verify::HostImage::read(&elf, &input).unwrap();
        let rewritten = grown(&elf, name, 5000);
        let mut written = layout::write(&elf, &rewritten).unwrap();
        verify::check(&elf, &before, &rewritten, &written).unwrap();
        let at = place(&elf, &Elf::parse(&written.bytes).unwrap());
        written.bytes[at] ^= 0x20;
        let error = verify::check(&elf, &before, &rewritten, &written).unwrap_err();
        let is_caught = matches!(&error, Error::Verification(why) if why.contains(words));
        assert!(is_caught, "{words}: {error}");
    }
}

fn named<'a>(elf: &'a Elf, name: &[u8]) -> &'a HostSection<'a> {
    elf.sections.iter().find(|s| s.name == name).unwrap()
}
