//! Debug data that is damaged, past a limit or beyond repair: a clear error, and never a panic.

use hotswap_rewrite::Error;

use super::compiled::unit;
use super::handwritten::{DWARF, linked, with_code};
use super::{link, objcopy, request, section};

fn error(input: &[u8]) -> Error {
    let result = hotswap_rewrite::rewrite(input, &request(None)).result;
    result.map(drop).unwrap_err()
}

/// Where a section's bytes lie in the file.
fn extent(object: &[u8], name: &str) -> Option<std::ops::Range<usize>> {
    let bytes = section(object, name)?.1;
    let start = bytes.as_ptr().addr() - object.as_ptr().addr();
    Some(start..start + bytes.len())
}

#[test]
fn what_cannot_follow_the_code_is_refused_by_name() {
    let split = |flags| link(&[&unit(flags, "")], &["-shared"]);
    let narrow = DWARF
        .replace("0x12, 0x05,", "0x12, 0x0b,")
        .replace(".short .Li -", ".byte .Li -");
    let narrow = narrow.replace(".short .Lsecond_end - .Lsecond", ".byte 252");
    let handler = ".text\n.cfi_startproc\n.cfi_lsda 0x1b, .Li\ns_endpgm\n.cfi_endproc\n";
    for (input, expected) in [
        (split("-O2 -gsplit-dwarf=single"), "-gsplit-dwarf"),
        (split("-O2 -gsplit-dwarf=single -gdwarf-4"), "-gsplit-dwarf"),
        (
            split("-O2 -fexperimental-call-graph-section"),
            ".llvm.callgraph",
        ),
        (
            linked(".section .gnu_debuglink\n.quad 0x61\n"),
            ".gnu_debuglink",
        ),
        (linked(&narrow), "does not fit the 1-byte field"),
        (
            linked(&DWARF.replace("0x30, 64, 0, 6", "0x3e")),
            "the rule 0x3e",
        ),
        (
            linked(&DWARF.replace("1:.short 5", "1:.short 6")),
            "DWARF version 6",
        ),
        (linked(handler), "exception handlers"),
    ] {
        let error = error(&input);
        assert!(
            matches!(&error, Error::Refused(why) if why.contains(expected)),
            "{error:?}"
        );
    }
}

#[test]
fn fields_that_could_need_two_values_are_named() {
    let relocation = |text| with_code(&format!("{DWARF}\n.section .debug_line\n.reloc {text}\n"));
    for (input, expected) in [
        (
            linked(&DWARF.replace(".long .Laddr1", ".long .Laddr0 + 8")),
            "two address tables overlap",
        ),
        (
            linked(&DWARF.replace(".long 1\n.Lrnglists", ".long 2\n.Lrnglists")),
            "a list overlaps a header",
        ),
        (
            relocation(".Lline2 + 44, R_AMDGPU_ABS32, .Li"),
            "two relocations overlap",
        ),
        (
            relocation(".Lline2 + 30, R_AMDGPU_ABS32, .Li"),
            "is on no address",
        ),
        (
            with_code(".section .debug_vendor\n.quad .Li + 4096\n"),
            "gives no address in its code",
        ),
    ] {
        let error = error(&input);
        assert!(!matches!(error, Error::Verification(_)), "{error:?}");
        assert!(error.to_string().contains(expected), "{error:?}");
    }
}

#[test]
fn a_declared_size_is_limited_and_checked() {
    let input = objcopy(
        &link(&[&unit("-O2", "")], &["-shared"]),
        &["--compress-debug-sections=zstd"],
    );
    let size = extent(&input, ".debug_line").unwrap().start + 8;
    for (declared, expected) in [
        (u64::MAX, "past the limit"),
        (1 << 30, "past the limit"),
        (1 << 25, "does not expand to the size"),
        (16, "does not expand to the size"),
    ] {
        let mut input = input.clone();
        input[size..size + 8].copy_from_slice(&declared.to_le_bytes());
        let error = error(&input);
        assert!(
            matches!(&error, Error::Invalid(why) if why.contains(expected)),
            "{error:?}"
        );
    }
}

#[test]
fn lists_that_no_unit_uses_are_copied_unread() {
    let input = linked(".section .zdebug_ranges\n.ascii \"ZLIB and no stream\"\n");
    let (output, report) = super::rewrite(&input, None);
    assert!(report.new_bytes > report.old_bytes);
    let lists = |object| section(object, ".zdebug_ranges").unwrap().1;
    assert_eq!(lists(&output), lists(&input));
}

#[test]
fn mutated_sections_never_cause_a_panic() {
    let compiled = unit(
        "-O2 -funwind-tables -gdwarf-aranges -fstack-size-section",
        "",
    );
    let inputs = [
        linked(DWARF),
        with_code(DWARF),
        link(
            &[&compiled],
            &["-shared", "--eh-frame-hdr", "--emit-relocs", "--gdb-index"],
        ),
        link(&[&unit("-O2 -gdwarf-4 -gdwarf64", "")], &["-shared"]),
        objcopy(&compiled, &["--compress-debug-sections=zlib"]),
    ];
    crate::fuzz::run("dwarf", &inputs, 3000);
}
