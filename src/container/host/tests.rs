//! Grows code objects by any amount, and plants the faults that the check of a host file must catch.

use std::process::Command;

use super::*;
use crate::container::scope::Job;
use crate::{Error, Processor};

/// A shared library with two wrappers and two bundles, each of one made-up gfx1250 object.
fn library() -> Vec<u8> {
    let source = r#"
        .text
        ret
        .irp name, first, second
        .section .hip_fatbin, "a"
        .p2align 12
        \name: .ascii "__CLANG_OFFLOAD_BUNDLE__"
        .quad 1, 64, 64, 7
        .asciz "gfx1250"
        .ascii "\177ELF\2\1\1"
        .fill 11
        .short 224
        .fill 28
        .quad 0x49, 0
        .section .hipFatBinSegment, "aw"
        .ascii "FPIH\1\0\0\0"
        .quad \name, 0
        .endr
    "#;
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in.s"), source).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-nostdlib", "in.s"])
        .current_dir(&folder);
    assert!(cc.status().unwrap().success());
    std::fs::read(folder.path().join("a.out")).unwrap()
}

/// The sections of `elf` that hold bundles, with `growth` bytes added to each object.
fn grown<'a>(elf: &'a Elf, growth: isize) -> [Rewritten<'a>; 1] {
    let resize = |object: &[u8], _: &mut _| {
        let mut object = object.to_vec();
        object.resize(object.len().strict_add_signed(growth), 0xaa);
        Ok(Some(object))
    };
    let section = elf.sections.iter().find(|s| s.name == FATBIN).unwrap();
    let job = Job::new(elf.bytes, Processor::Gfx1250, &resize, &|_| {});
    let (fatbin, _) = job.run(|scope| Fatbin::rewrite(section.bytes, scope));
    [(section, fatbin.unwrap())]
}

#[test]
fn the_section_moves_exactly_when_it_outgrows_its_place() {
    let input = library();
    let elf = Elf::parse(&input).unwrap();
    let before = verify::Image::read(&elf, &input).unwrap();
    for growth in [-8, 0, 1, 3967, 3968, 3969, 4096, 100_000] {
        let rewritten = grown(&elf, growth);
        let output = layout::write(&elf, &rewritten).unwrap();
        verify::check(&elf, &before, &rewritten, &output).unwrap();
        let old = rewritten[0].0;
        let new = &Elf::parse(&output).unwrap().sections[old.index];
        assert_eq!(new.address != old.address, growth > 0);
        assert_eq!(new.bytes[4096..].starts_with(bundle::MAGIC), growth <= 3968);
    }
}

#[test]
fn planted_faults_are_caught() {
    let input = library();
    let elf = Elf::parse(&input).unwrap();
    let before = verify::Image::read(&elf, &input).unwrap();
    let rewritten = grown(&elf, 5000);
    let output = layout::write(&elf, &rewritten).unwrap();
    let new = Elf::parse(&output).unwrap();
    let section = |name: &[u8]| new.sections.iter().find(|s| s.name == name).unwrap();
    let added = new.segments().unwrap().iter().rposition(|s| s.is_load());
    let added = new.segment_table(added.unwrap()).end;
    for (at, words) in [
        (section(b".text").offset, "host code"),
        (section(b".rela.dyn").offset + 17, "each wrapper"),
        (section(b".rela.dyn").offset + 41, "each wrapper"),
        (section(FATBIN).offset + 200, "each bundle"),
        (section(FATBIN).offset + 8000, "each bundle"),
        (added + 8, "askew"),
        (added + 18, "not loaded at its address"),
    ] {
        let mut faulty = output.clone();
        faulty[at] ^= 0x20;
        let error = verify::check(&elf, &before, &rewritten, &faulty).unwrap_err();
        let is_caught = matches!(&error, Error::Verification(why) if why.contains(words));
        assert!(is_caught, "{words}: {error}");
    }
}
