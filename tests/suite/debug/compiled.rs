//! A HIP program, built in each way that changes its debug data.

use std::io::Read;

use hotswap_rewrite::EntryPlacement;
use object::{Object as _, ObjectSection as _, ObjectSymbol as _};
use object::{RelocationFlags, RelocationTarget, SectionKind};

use super::{
    dump, file, link, objcopy, rewrite, rewrite_and_compare, rewrite_link_and_compare, section,
};
use crate::support::{llvm, run};

const PROGRAM: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/lit/debug/Inputs/variables.hip"
);
const GLOBALS: &str =
    "stop_here through first_kernel second_kernel device_counter constant_scale file_shared";

/// The program as a relocatable object, with `suffix` behind its global names.
pub fn unit(flags: &str, suffix: &str) -> Vec<u8> {
    let output = file(&[]);
    run(llvm("clang")
        .args([
            "-xhip",
            "--offload-device-only",
            "--offload-arch=gfx1250",
            "-g",
            "-c",
        ])
        .args([
            "--no-gpu-bundle-output",
            "-fhip-emit-relocatable",
            "-nogpuinc",
            "-nogpulib",
        ])
        .args(flags.split(' '))
        .args(
            GLOBALS
                .split(' ')
                .map(|name| format!("-D{name}={name}{suffix}")),
        )
        .args([PROGRAM, "-o"])
        .arg(output.path()));
    std::fs::read(output).unwrap()
}

/// Two units, so that the growth of the first moves the tables of the second.
pub fn two_units(flags: &str, link_options: &[&str]) -> Vec<u8> {
    link(&[&unit(flags, "_a"), &unit(flags, "_b")], link_options)
}

#[test]
fn each_version_and_format() {
    for flags in [
        "-O0",
        "-O2 -gdwarf-aranges -fdebug-macro -gpubnames",
        "-O2 -gdwarf64 -gdwarf-aranges -fdebug-macro",
        "-O2 -gdwarf-4 -gdwarf-aranges",
        "-O2 -gdwarf-4 -gdwarf64 -ffunction-sections",
        "-O2 -gdwarf-3",
        "-O2 -gdwarf-2",
        "-O2 -gline-tables-only",
        "-O2 -mllvm -minimize-addr-in-v5=Form",
        "-O2 -mllvm -minimize-addr-in-v5=Ranges",
    ] {
        println!("{flags}");
        rewrite_and_compare(&two_units(flags, &["-shared"]));
    }
}

#[test]
fn units_of_different_versions_and_a_gdb_index() {
    let units = [
        unit("-O2 -gdwarf-4", "_a"),
        unit("-O0", "_b"),
        unit("-O2 -gdwarf-4", "_c"),
    ];
    rewrite_and_compare(&link(
        &units.each_ref().map(Vec::as_slice),
        &["-shared", "--gdb-index"],
    ));
}

/// Two units, from which the linker has discarded functions.
pub fn with_discarded_code(flags: &str) -> Vec<u8> {
    let script = file(b"{ global: *_kernel_b*; local: *; };");
    let option = format!("--version-script={}", script.path().display());
    two_units(flags, &["-shared", "--gc-sections", &option])
}

#[test]
fn discarded_code_keeps_its_tombstones() {
    for flags in [
        "-O2 -ffunction-sections",
        "-O2 -ffunction-sections -gdwarf-4",
    ] {
        let input = with_discarded_code(flags);
        let text = dump("llvm-dwarfdump", &[], &input);
        let text: String = text.split_whitespace().collect();
        assert!(text.contains("DW_AT_low_pc(0x0000000000000000)DW_AT_high_pc"));
        rewrite_and_compare(&input);
    }
}

#[test]
fn compressed_sections_keep_their_method() {
    let plain = two_units("-O2", &["-shared"]);
    let expected = rewrite(&plain, None).0;
    for (method, code) in [("zlib", 1), ("zstd", 2)] {
        let input = objcopy(&plain, &[&format!("--compress-debug-sections={method}")]);
        let output = rewrite_and_compare(&input);
        assert_eq!(
            section(&output, ".debug_line").unwrap().1[..4],
            [code, 0, 0, 0]
        );
        assert_eq!(
            section(&output, ".debug_abbrev"),
            section(&input, ".debug_abbrev")
        );
        let expanded = objcopy(&output, &["--decompress-debug-sections"]);
        assert_eq!(
            section(&expanded, ".debug_line"),
            section(&expected, ".debug_line")
        );
    }
}

#[test]
fn gnu_compression_is_kept() {
    let plain = two_units("-O2", &["-shared"]);
    let line = section(&plain, ".debug_line").unwrap().1;
    let elf_style = objcopy(&plain, &["--compress-debug-sections=zlib"]);
    let stream = &section(&elf_style, ".debug_line").unwrap().1[24..];
    let stored = file(&[b"ZLIB", &(line.len() as u64).to_be_bytes()[..], stream].concat());
    let add = format!("--add-section=.zdebug_line={}", stored.path().display());
    let output = rewrite(
        &objcopy(&plain, &["--remove-section=.debug_line", &add]),
        None,
    )
    .0;
    let (header, stream) = section(&output, ".zdebug_line").unwrap().1.split_at(12);
    let mut line = Vec::new();
    flate2::read::ZlibDecoder::new(stream)
        .read_to_end(&mut line)
        .unwrap();
    assert_eq!(
        header,
        [&b"ZLIB"[..], &(line.len() as u64).to_be_bytes()].concat()
    );
    assert_eq!(
        line,
        section(&rewrite(&plain, None).0, ".debug_line").unwrap().1
    );
}

#[test]
fn relocatable_objects_link_into_true_debug_data() {
    for flags in [
        "-O0 -gz -funwind-tables",
        "-O2 -gdwarf-aranges -fdebug-macro",
        "-O2 -ffunction-sections -funwind-tables",
        "-O2 -gdwarf-4 -ffunction-sections",
        "-O2 -gdwarf64",
    ] {
        println!("{flags}");
        rewrite_link_and_compare(&two_units(flags, &["-r"]));
    }
}

#[test]
fn emitted_relocations_yield_what_their_fields_hold() {
    for flags in [
        "-O2 -funwind-tables -fstack-size-section",
        "-O2 -gdwarf-4 -ffunction-sections",
    ] {
        let output = rewrite_and_compare(&two_units(flags, &["-shared", "--emit-relocs"]));
        let object = object::File::parse(&*output).unwrap();
        let mut checked = 0;
        for section in object.sections().filter(|s| s.kind() != SectionKind::Text) {
            for (place, relocation) in section.relocations() {
                let RelocationTarget::Symbol(symbol) = relocation.target() else {
                    continue;
                };
                let symbol = object.symbol_by_index(symbol).unwrap().address();
                let target = symbol.wrapping_add_signed(relocation.addend());
                let RelocationFlags::Elf { r_type } = relocation.flags() else {
                    unreachable!()
                };
                let (value, size) = match r_type.0 {
                    3 => (target, 8),
                    4 => (target.wrapping_sub(place), 4),
                    5 => (target.wrapping_sub(place), 8),
                    6 => (target, 4),
                    other => panic!("relocation type {other}"),
                };
                let field = section.data_range(place, size as u64).unwrap().unwrap();
                let name = section.name().unwrap();
                assert_eq!(field, &value.to_le_bytes()[..size], "{name} at {place:#x}");
                checked += 1;
            }
        }
        assert!(checked > 100);
    }
}

#[test]
fn stack_sizes_follow_their_functions() {
    let input = two_units("-O0 -fstack-size-section", &["-shared"]);
    let [old, new] = [&input, &rewrite(&input, None).0].map(|object| {
        let table = dump("llvm-readelf", &["--stack-sizes"], object);
        assert!(table.contains("second_kernel_b"), "{table}");
        table
    });
    assert_eq!(old, new);
}

/// The code, descriptors and metadata do not depend on debug data or symbols.
pub fn assert_stripping_changes_nothing(input: &[u8]) {
    for placement in [None, Some(EntryPlacement::Inline)] {
        let expected = rewrite(input, placement).0;
        for option in ["--strip-debug", "--strip-all"] {
            let output = rewrite(&objcopy(input, &[option]), placement).0;
            for name in [".text", ".rodata", ".note"] {
                let is_same = section(&output, name).unwrap() == section(&expected, name).unwrap();
                assert!(is_same, "{name} differs after {option}, with {placement:?}");
            }
        }
    }
}

#[test]
fn stripping_first_gives_the_same_code() {
    for flags in ["-O0", "-O2", "-O2 -funwind-tables"] {
        assert_stripping_changes_nothing(&two_units(flags, &["-shared"]));
    }
}
