//! Debug data that clang does not write, but other producers may.

use object::{Object as _, ObjectSymbol as _};

use super::{dump, link, rewrite, rewrite_and_compare, rewrite_link_and_compare, section};
use crate::support::compile;

pub const DWARF: &str = include_str!("inputs/dwarf.s");
const CODE: &str = include_str!("inputs/code.s");

/// A relocatable object of the code in `inputs/code.s`, followed by `more`.
pub fn with_code(more: &str) -> Vec<u8> {
    let include = concat!("-I", env!("CARGO_MANIFEST_DIR"), "/lit/Inputs");
    compile("in.s", &[CODE, more].concat(), &["-c", include])
}

pub fn linked(more: &str) -> Vec<u8> {
    link(&[&with_code(more)], &["-shared"])
}

fn address_of(object: &[u8], name: &str) -> u64 {
    let object = object::File::parse(object).unwrap();
    object.symbol_by_name(name).unwrap().address()
}

#[test]
fn every_entry_kind_follows_and_outgrows_its_encoding() {
    let input = linked(DWARF);
    let output = rewrite_and_compare(&input);
    for name in ["addr", "rnglists", "loclists", "line", "frame"] {
        let size = |object| section(object, &format!(".debug_{name}")).unwrap().1.len();
        assert!(size(&output) > size(&input), "{name} did not grow");
    }
    assert_eq!(rewrite(&output, None).0, output);
}

#[test]
fn so_it_does_in_a_relocatable_object() {
    rewrite_link_and_compare(&with_code(DWARF));
}

/// A unit whose numbers, but for two pointers, only look like the address of `second`.
const LOOKALIKES: &str = r#"
.section .debug_abbrev
  .uleb128 1, 0x11, 1, 0x73, 0x17, 0, 0
  .uleb128 2, 0x34, 0, 0x02, 0x18, 0, 0
  .uleb128 3, 0x2e, 0, 0x11, 0x01, 0x12, 0x06, 0x55, 0x17, 0, 0, 0
.section .debug_info
  .long 9f - 1f
1:.byte 5, 0, 1, 8, 0, 0, 0, 0, 1, 8, 0, 0, 0
  .byte 2, 12, 0x03                            // in LDS, as LLVM has it
  .quad .Lsecond
  .byte 0x32, 0x16, 0x18
  .byte 2, 15, 0x03                            // in LDS, as AMD's compiler has it
  .quad .Lsecond
  .byte 0x9f, 0x94, 4, 0x33, 0xe9, 2
  .byte 2, 9, 0x03                             // in LDS by an attribute
  .quad .Lsecond
  .byte 2, 5, 0xa1, 0, 0x33, 0xe9, 2           // in LDS, and a pointer with the same entry
  .byte 2, 3, 0xa1, 0, 0x9f
  .byte 3                                      // discarded, and long enough to reach the code
  .quad 0
  .long .Lsecond, 12
  .byte 0
9:
.section .debug_addr
  .byte 12, 0, 0, 0, 5, 0, 8, 0
  .quad .Lsecond
.section .debug_rnglists
  .long 9f - 1f
1:.byte 5, 0, 8, 0, 0, 0, 0, 0, 5
  .quad 0
  .byte 4
  .uleb128 SECOND, SECOND + 4
  .byte 0
9:
.section .debug_line
  line_header
  set_address 0
  .byte 1, 2
  .uleb128 SECOND / 4
  .byte 1, 2, 3, 0, 1, 1
9:
"#;

#[test]
fn lds_addresses_and_discarded_code_stay_although_they_look_like_code() {
    let second = address_of(&linked(""), "second");
    let (macros, _) = DWARF.split_once(".section").unwrap();
    let input = linked(&format!("SECOND = {second}\n{macros}{LOOKALIKES}"));
    assert_eq!(address_of(&input, "second"), second);
    let output = rewrite(&input, None).0;
    let [old, new] = [&input, &output].map(|object| {
        let text = dump("llvm-dwarfdump", &["--debug-info", "--debug-line"], object);
        text.split_once('\n').unwrap().1.to_owned()
    });
    assert_eq!(
        new,
        old.replace("addrx 0x0, DW_OP_stack", "addrx 0x1, DW_OP_stack")
    );
    let entries = [second, address_of(&output, "second")].map(u64::to_le_bytes);
    assert_ne!(entries[0], entries[1]);
    assert_eq!(
        section(&output, ".debug_addr").unwrap().1[8..],
        entries.concat()
    );
}

/// Functions in which every advance needs a byte more once the code has grown.
fn unwound_functions() -> String {
    let function = |n| {
        let rules = "grow 31\n.cfi_llvm_def_aspace_cfa 64, 0, 6\n".repeat(100);
        format!("function f{n}\n.cfi_startproc\n{rules}s_endpgm\n.cfi_endproc\nend f{n}\n")
    };
    (0..4).map(function).collect()
}

/// The search table is sorted, and each row leads to the entry of its function.
fn assert_search_table_is_true(object: &[u8]) {
    let text = dump("llvm-readelf", &["--unwind"], object);
    let (table, frames) = text.split_once(".eh_frame section").unwrap();
    let values = |text: &str, key: &str| -> Vec<String> {
        let values = text
            .lines()
            .filter_map(|line| line.trim().strip_prefix(key));
        values.map(str::to_owned).collect()
    };
    let entries = frames
        .lines()
        .filter_map(|line| line.trim().strip_prefix('[')?.split_once("] FDE"));
    let entries: Vec<_> = entries.map(|(address, _)| address).collect();
    assert_eq!(entries.len(), 4);
    assert_eq!(values(table, "address: "), entries);
    assert_eq!(
        values(table, "initial_location: "),
        values(frames, "initial_location: ")
    );
    let start = section(object, ".eh_frame").unwrap().0;
    assert_eq!(values(table, "eh_frame_ptr: "), [format!("{start:#x}")]);
}

#[test]
fn an_unwind_table_that_outgrows_its_place_is_appended() {
    let script = b"SECTIONS { .eh_frame_hdr : {} .eh_frame : {} .rodata : {} .text : {} }";
    let script = super::file(script);
    let options = [
        "-shared",
        "--eh-frame-hdr",
        "-T",
        script.path().to_str().unwrap(),
    ];
    let input = link(&[&with_code(&unwound_functions())], &options);
    let output = rewrite_and_compare(&input);
    let address = |name| section(&output, name).unwrap().0;
    assert!(address(".eh_frame") > address(".text"));
    assert_search_table_is_true(&output);
}

#[test]
fn an_unwind_table_stays_in_reach_of_code_that_moves_behind_gigabytes() {
    let source = unwound_functions() + ".bss\n.zero 3 << 30\n";
    let input = link(&[&with_code(&source)], &["-shared", "--eh-frame-hdr"]);
    let output = rewrite_and_compare(&input);
    assert!(section(&output, ".text").unwrap().0 > 3 << 30);
    assert_search_table_is_true(&output);
}

#[test]
fn an_unknown_section_is_copied_and_its_relocations_follow() {
    let source = ".section .debug_vendor\n.quad 0x1234, .Lhelper\n";
    let output = link(&[&rewrite(&with_code(source), None).0], &["-shared"]);
    let expected = [0x1234, address_of(&output, "helper")].map(u64::to_le_bytes);
    assert_eq!(
        section(&output, ".debug_vendor").unwrap().1,
        expected.concat()
    );
}

#[test]
fn a_relocatable_object_may_have_hundreds_of_unwound_sections() {
    let function = |n| {
        let body = ".cfi_startproc\ngrow 1\n.cfi_undefined 16\ns_endpgm\n.cfi_endproc";
        format!(".section .text.f{n}, \"ax\"\nfunction f{n}\n{body}\nend f{n}\n")
    };
    rewrite_link_and_compare(&with_code(&(0..300).map(function).collect::<String>()));
}
