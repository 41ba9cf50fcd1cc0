//! Faults in debug data and in its relocations.

use hotswap_rewrite::Error;
use hotswap_rewrite::testing::rewrite_tampered;
use rayon::prelude::*;

use super::{Output, assert_no_result_of, result_of};
use crate::debug::compiled::{two_units, unit, with_discarded_code};
use crate::debug::handwritten::{DWARF, linked, with_code};
use crate::debug::link;
use crate::support::{main_request, section};

/// The verifier's objection to a fault, if it has one.
fn objection(input: &[u8], plant: impl Fn(&mut Output) + Sync) -> Option<String> {
    let result = rewrite_tampered(input, &main_request(), &|bytes, map| {
        plant(&mut Output { bytes, map });
    });
    match result {
        Err(Error::Verification(why)) => Some(why),
        other => other.map(|_| None).unwrap(),
    }
}

fn rewritten(input: &[u8]) -> Vec<u8> {
    let result = hotswap_rewrite::rewrite(input, &main_request()).result;
    result.unwrap().unwrap()
}

/// Flips a bit at each of some offsets in a section in turn.
fn assert_flips_are_caught(input: &[u8], name: &str, offsets: impl Iterator<Item = usize>) {
    let mut offsets: Vec<_> = offsets.collect();
    assert!(!offsets.is_empty(), "{name} is empty");
    offsets = (offsets.into_par_iter())
        .filter(|&offset| {
            let flip = |output: &mut Output| {
                let start = output.start_of(name);
                output.bytes[start + offset] ^= 1 << (offset % 7);
            };
            objection(input, flip).is_none()
        })
        .collect();
    assert!(offsets.is_empty(), "{name}: {offsets:x?}");
}

fn size_of(object: &[u8], name: &str) -> usize {
    section(object, name).unwrap().1.len()
}

#[test]
fn every_byte_of_handwritten_dwarf_counts() {
    let input = linked(DWARF);
    let output = rewritten(&input);
    for kind in "info abbrev addr rnglists loclists loc line frame".split(' ') {
        let name = format!(".debug_{kind}");
        assert_flips_are_caught(&input, &name, 0..size_of(&output, &name));
    }
}

#[test]
fn every_section_of_a_compiled_program_counts() {
    let flags = "-O2 -funwind-tables -gdwarf-aranges -fdebug-macro -fstack-size-section";
    let names = ".debug_str .debug_str_offsets .debug_line_str .debug_abbrev .debug_macro \
                 .debug_info .debug_addr .debug_line .debug_loclists .debug_aranges .gdb_index \
                 .stack_sizes .eh_frame .eh_frame_hdr";
    let input = link(
        &[&unit(flags, "")],
        &["-shared", "--eh-frame-hdr", "--gdb-index"],
    );
    let output = rewritten(&input);
    for name in names.split(' ') {
        let size = size_of(&output, name);
        assert_flips_are_caught(&input, name, (0..size).step_by((size / 24) | 1));
    }
}

#[test]
fn a_discarded_function_does_not_excuse_its_unit() {
    for (flags, names) in [
        (
            "-gdwarf-4",
            &[".debug_info", ".debug_ranges", ".debug_loc"][..],
        ),
        ("-gdwarf-5", &[".debug_info", ".debug_addr"]),
    ] {
        let input = with_discarded_code(&format!("-O2 -ffunction-sections {flags}"));
        for stale in names.chunks(1).chain([names]) {
            let why = objection(&input, |output| {
                for name in stale {
                    let (start, old) = (output.start_of(name), section(&input, name).unwrap().1);
                    output.bytes[start..][..old.len()].copy_from_slice(old);
                }
            });
            let is_caught = why
                .as_ref()
                .is_some_and(|why| why.contains("did not follow"));
            assert!(is_caught, "{flags} {stale:?}: {why:?}");
        }
    }
}

#[test]
fn every_field_of_a_relocation_counts() {
    let flags = "-O2 -funwind-tables";
    let compiled = ".debug_addr .debug_line .debug_info .debug_str_offsets .eh_frame";
    let handwritten = ".debug_addr .debug_line .debug_rnglists .debug_frame";
    for (input, names) in [
        (two_units(flags, &["-shared", "--emit-relocs"]), compiled),
        (two_units(flags, &["-r"]), compiled),
        (
            link(&[&with_code(DWARF)], &["-shared", "--emit-relocs"]),
            handwritten,
        ),
    ] {
        let output = rewritten(&input);
        for name in names.split(' ').map(|name| format!(".rela{name}")) {
            // The place, the type, and both halves of the addend, of the first and the last.
            let entries = [0, size_of(&output, &name) - 24].into_iter();
            let offsets = entries.flat_map(|entry| [0, 8, 16, 21].map(|field| entry + field));
            assert_flips_are_caught(&input, &name, offsets);
            let drop_last = |output: &mut Output| output.add(output.header_of(&name) + 32, -24);
            assert!(objection(&input, drop_last).is_some(), "{name}");
        }
    }
}

#[test]
fn a_range_must_not_become_the_end_of_its_list() {
    let input = link(&[&unit("-O2 -gdwarf-4", "")], &["-shared"]);
    let why = objection(&input, |output| {
        let start = output.start_of(".debug_ranges");
        output.bytes[start..][..16].fill(0);
    });
    assert!(why.unwrap().contains("an entry changed its kind"));
}

#[test]
fn an_unknown_unwind_rule_cannot_excuse_code_that_grew() {
    let source = |rule| {
        let body =
            format!(".cfi_startproc\n.cfi_escape 7, 99, {rule}\ngrow 1\ns_endpgm\n.cfi_endproc");
        linked(&format!("function f\n{body}\nend f"))
    };
    // The rewriter refuses the rule, so the result for a known one stands in.
    let (mut result, map) = result_of(&source(0x0a));
    let rules = memchr::memmem::find(&result, &[7, 99, 0x0a]).unwrap();
    result[rules + 2] = 0x3f;
    assert_no_result_of(&source(0x3f), &result, &map, "a rule that is not known");
}

#[test]
fn a_function_pointer_in_an_expression_must_follow() {
    let input = linked(DWARF);
    let pointer = |bytes: &[u8]| memchr::memmem::find(bytes, b"pointer\0\x0a\x03").unwrap() + 10;
    let old = &input[pointer(&input)..][..8];
    let why = objection(&input, |output| {
        let at = pointer(output.bytes);
        output.bytes[at..at + 8].copy_from_slice(old);
    });
    assert!(why.is_some_and(|why| why.contains("did not follow")));
}
