//! Plants each kind of fault that the verifier claims to catch in a result, and sees it refuse.

mod computed;
mod debug;
mod equivalence;
mod kept;
mod labels;
mod mutation;
mod output;
mod registers;
mod special;
mod traps;
mod waits;

use std::sync::{LazyLock, OnceLock};

use goblin::elf::program_header::{PT_DYNAMIC, PT_LOAD, PT_NOTE, PT_PHDR};
use hotswap_rewrite::testing::{AddressMap, SpanKind, rewrite_tampered, verifier};
use hotswap_rewrite::{EntryPlacement, Error, Request};

use crate::support::{compile, main_request};
use output::Output;

const S_NOP: u32 = 0xBF80_0000;
const S_ENDPGM: u32 = 0xBFB0_0000;
const V_NOP: u32 = 0x7E00_0000;

/// Each label is a symbol, by which a test finds the instruction behind it.
const SOURCE: &str = r#"
.cfi_sections .eh_frame, .debug_frame
kernel first, sgprs=32, vgprs=16, keys=".gfx1250_revision: B0"
  .cfi_startproc
  s_nop 1
copied: v_mov_b32 v1, 1
branch: s_cbranch_scc0 joined
split: ds_load_2addr_b32 v[2:3], v0 offset0:1 offset1:9
  .cfi_undefined 32
joined: s_get_pc_i64 s[4:5]
address: s_add_nc_u64 s[4:5], s[4:5], helper@rel64+4
  s_swap_pc_i64 s[30:31], s[4:5]
  s_swap_pc_i64 s[30:31], s[6:7]
prefetch: s_prefetch_inst_pc_rel 24, null, 31
cluster: cluster_load_b32 v1, v0, s[0:1]
  s_clause 1
  s_load_b32 s2, s[0:1], 0
  s_load_b32 s3, s[0:1], 4
long_jump: s_add_pc_i64 8
  ds_store_2addr_b32 v0, v2, v3 offset1:1
  v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[8:15], v[0:7]
  s_endpgm
  .cfi_endproc
end first
function helper
grown: ds_store_addtid_b32 v0
  ds_store_addtid_b32 v32
  s_set_pc_i64 s[30:31]
end helper
kernel banked, vgprs=272
edge: ds_load_2addr_b64 v[254:257], v0 offset1:1
far: s_branch distant
  .rept 9000
  ds_load_2addr_b32 v[2:3], v0 offset1:1
  .endr
distant: s_endpgm
end banked
kernel last, pointer=0, directive=".amdhsa_inst_pref_size 64"
  s_endpgm
end last
.data
table: .quad helper
datum: .long 7
"#;

static INPUT: LazyLock<Vec<u8>> = LazyLock::new(|| assemble(SOURCE, &["-g", "-Wl,-init,last"]));

fn assemble(source: &str, options: &[&str]) -> Vec<u8> {
    let includes = concat!("-I", env!("CARGO_MANIFEST_DIR"), "/lit/Inputs");
    let layout = concat!("-I", env!("CARGO_MANIFEST_DIR"), "/lit/layout/Inputs");
    let source = format!(".include \"layout.inc\"\n{source}\nmetadata\n");
    compile("in.s", &source, &[&[includes, layout], options].concat())
}

/// The main command's result with its spans; the input, if that is fit already.
fn result_of(input: &[u8]) -> (Vec<u8>, AddressMap) {
    let spans = OnceLock::new();
    let keep = |_: &mut _, map: &mut AddressMap| spans.set(map.clone()).unwrap();
    let output = rewrite_tampered(input, &main_request(), &keep).unwrap();
    (
        output.unwrap_or_else(|| input.to_vec()),
        spans.into_inner().unwrap_or_default(),
    )
}

/// Claims that a result of the main command is right for `input`, which the verifier must deny.
#[track_caller]
fn assert_no_result_of(input: &[u8], result: &[u8], map: &AddressMap, words: &str) {
    let flaw = verifier(input, &main_request()).unwrap()(result, map).unwrap_err();
    assert!(flaw.to_string().contains(words), "not {words}: {flaw}");
}

/// What to damage, and words that the verifier must then say.
type Fault = (fn(&mut Output), &'static str);

fn assert_caught_in(input: &[u8], request: &Request, faults: &[Fault]) {
    assert!(
        rewrite_tampered(input, request, &|_, _| {})
            .unwrap()
            .is_some()
    );
    let missed = faults
        .iter()
        .enumerate()
        .filter_map(|(index, (plant, words))| {
            let result = rewrite_tampered(input, request, &|bytes, map| {
                plant(&mut Output { bytes, map });
            });
            match result.map(drop) {
                Err(Error::Verification(why)) if why.contains(words) => None,
                other => Some(format!("fault {index} ({words}): {other:?}")),
            }
        });
    let missed: Vec<_> = missed.collect();
    assert!(missed.is_empty(), "{missed:#?}");
}

fn assert_caught(faults: &[Fault]) {
    assert_caught_in(&INPUT, &main_request(), faults);
}

#[test]
fn spans_and_copies() {
    assert_caught(&[
        (|o| o.add(o.at("copied"), 1), "copied bytes changed"),
        (|o| o.span(|s| s.old_size == 8).new.0 += 4, "do not tile"),
        (|o| o.map.sections.clear(), "leave out a section"),
        (
            |o| o.map.sections[0].spans.last_mut().unwrap().new_size += 1 << 20,
            "do not fit",
        ),
        (
            |o| o.map.sections[0].new.start.0 += 256,
            "not where the spans say",
        ),
        (
            |o| o.span(|s| s.old_size == 8).kind = SpanKind::Padding,
            "taken for padding",
        ),
        (
            |o| o.span(|s| s.old_size == 8).kind = SpanKind::Data,
            "taken for data",
        ),
        (
            |o| o.span(|s| s.old_size == 8).kind = SpanKind::Prologue,
            "not at an entry",
        ),
        (
            |o| o.span(|s| s.old_size == 8).kind = SpanKind::Repair,
            "more than a prefetch",
        ),
        (
            |o| o.put(o.at("banked") - 4, V_NOP),
            "padding holds other words than fill",
        ),
        (
            |o| {
                o.put(
                    o.start_of(".text") + o.section(".text").1.sh_size as usize - 4,
                    V_NOP,
                )
            },
            "no padding, stub or thunk",
        ),
    ]);
}

#[test]
fn references() {
    fn island(output: &mut Output) -> usize {
        output.span_at(|span| span.kind == SpanKind::Island)
    }
    assert_caught(&[
        (
            |o| o.add(o.at("branch"), 1),
            "the branch does not lead where it did",
        ),
        (|o| o.add(o.at("branch"), 1 << 16), "copied bytes changed"),
        (
            |o| o.add(o.at("long_jump"), 1),
            "the jump does not lead where it did",
        ),
        (
            |o| o.add(o.at("address") + 4, -4),
            "the address that it forms",
        ),
        (
            |o| o.add(o.at("address"), 2 << 16),
            "more than its distance changed",
        ),
        (
            |o| o.add(o.at("prefetch") + 4, 4),
            "does not prefetch what it did",
        ),
        (
            |o| {
                let at = island(o);
                o.add(at + 4, 2)
            },
            "the branch does not lead where it did",
        ),
        (
            |o| {
                let at = island(o);
                o.put(at, S_NOP)
            },
            "an island is not a row of branches",
        ),
    ]);
}

#[test]
fn replacements() {
    fn switch(output: &Output, modes: u16) -> usize {
        output.find(
            output.at("edge"),
            &(0xBF86_0000 | u32::from(modes)).to_le_bytes(),
        )
    }
    assert_caught(&[
        (|o| o.put(o.at("split") + 8, u32::MAX), "does not decode"),
        (|o| o.put(switch(o, 0x4000), S_ENDPGM), "another exit"),
        (|o| o.put(switch(o, 0x0040) - 4, S_ENDPGM), "a second exit"),
        (|o| o.add(o.at("branch"), -2), "does not lead where it did"),
        (
            |o| o.add(o.at("split") + 4, 1 << 24),
            "leaves out a destination",
        ),
        (
            |o| o.put(switch(o, 0x4000), S_NOP),
            "does not restore the bank mode",
        ),
        (|o| o.add(switch(o, 0x0040), 0x100), "not known to be in"),
        (
            |o| o.add(o.at("cluster"), (0x67 - 0x14) << 14),
            "a trigger of R2-cluster-load remains",
        ),
    ]);
}

#[test]
fn kernels() {
    fn value(output: &Output, key: &[u8]) -> usize {
        output.find(output.start_of(".note"), key) + key.len()
    }
    assert_caught(&[
        (
            |o| o.put(o.at("first") + 12, S_NOP),
            "in front of it is no prologue",
        ),
        (|o| o.rename("last.kd"), "the number of kernels changed"),
        (
            |o| o.add(o.at("first.kd") + 16, 256),
            "neither its code nor a stub",
        ),
        (
            |o| o.add(o.at("first.kd"), 64),
            "a fixed field of its descriptor changed",
        ),
        (|o| o.add(o.at("first.kd") + 48, -1), "does not declare"),
        (|o| o.add(value(o, b".vgpr_count"), -1), "does not declare"),
        (|o| o.add(o.at("first.kd") + 48, 40), "room for a workgroup"),
        (|o| o.add(o.at("last.kd") + 56, -2), "holds no pointer"),
        (
            |o| o.add(o.at("last.kd") + 44, 0x400),
            "prefetch ends outside the image",
        ),
        (
            |o| o.add(value(o, b".kernarg_segment_size"), 8),
            "more than register counts",
        ),
        (
            |o| o.add(value(o, b".gfx1250_revision") + 1, 1),
            "still tagged for B0",
        ),
    ]);
}

#[test]
fn stubs() {
    let mut request = main_request();
    request.entry_placement = Some(EntryPlacement::Stub);
    let faults: [Fault; _] = [
        (
            |o| o.add(o.at("first.stub") + 24, 4),
            "nor a stub that jumps there",
        ),
        (
            |o| o.put(o.at("first.stub") + 12, S_NOP),
            "nor a stub that jumps there",
        ),
        (
            |o| o.put(o.at("first.stub") + 64, V_NOP),
            "no padding, stub or thunk",
        ),
        (
            |o| o.add(o.symbol("first.stub").0 + 8, 256),
            "names neither its kernel's entry nor a thunk",
        ),
        (
            |o| {
                let stub = o.at("first.stub");
                o.bytes.copy_within(stub..stub + 40, stub + 4);
                o.add(stub + 28, -4);
                o.add(o.at("first.kd") + 16, 4);
            },
            "its entry is not a multiple of 256",
        ),
    ];
    assert_caught_in(&INPUT, &request, &faults);
}

#[test]
fn symbols_relocations_and_data() {
    assert_caught(&[
        (
            |o| o.add(o.symbol("distant").0 + 8, 4),
            "symbol distant does not name",
        ),
        (
            |o| o.add(o.symbol("helper").0 + 16, 4),
            "symbol helper does not name",
        ),
        (
            |o| o.add(o.start_of(".rela.dyn") + 16, 4),
            "does not refer to what it did",
        ),
        (
            |o| o.add(o.start_of(".rela.dyn"), 4),
            "does not refer to what it did",
        ),
        (
            |o| o.add(o.header_of(".rela.dyn") + 32, -24),
            "changed its length",
        ),
        (|o| o.add(o.at("datum"), 1), "the contents of .data changed"),
        (
            |o| o.add(o.header_of(".comment") + 16, 64),
            ".comment moved",
        ),
        (|o| o.add(24, 4), "e_entry"),
        (
            |o| {
                let size = crate::support::section(&INPUT, ".symtab").unwrap().1.len();
                o.put(o.header_of(".symtab") + 32, size as u32 - 24);
            },
            "a symbol is gone",
        ),
        (
            |o| o.add(o.header_of(".symtab") + 32, -1),
            "it cannot be read",
        ),
        (
            |o| o.add(o.find(o.start_of(".dynamic"), &12u64.to_le_bytes()) + 8, 4),
            "DT_INIT or DT_FINI did not follow",
        ),
    ]);
}

#[test]
fn the_loaders_rules() {
    assert_caught(&[
        (|o| o.add(48, 1), "identity"),
        (|o| o.add(60, -2), "a section is gone"),
        (
            |o| o.add(o.segment(PT_LOAD) + 32, 1 << 20),
            "past the section header table",
        ),
        (
            |o| o.add(o.header_of(".data") + 8, -1),
            "the header of .data changed",
        ),
        (
            |o| o.add(o.code_segment() + 4, -1),
            "not with its permissions",
        ),
        (
            |o| o.add(o.code_segment() + 32, -4),
            "not loaded where it says",
        ),
        (
            |o| o.add(o.segment(PT_LOAD) - 56 + 40, 1 << 24),
            "out of order or overlap",
        ),
        (
            |o| o.add(o.segment(PT_LOAD) + 48, 4),
            "disagree modulo its alignment",
        ),
        (
            |o| o.add(o.segment(PT_NOTE) + 32, -4),
            "PT_NOTE does not cover",
        ),
        (
            |o| o.add(o.segment(PT_DYNAMIC) + 32, -16),
            "PT_DYNAMIC does not cover",
        ),
        (
            |o| o.add(o.segment(PT_PHDR) + 32, -56),
            "PT_PHDR does not describe",
        ),
        (
            |o| o.put(o.header_of(".text") + 48, 1 << 20),
            "breaks its alignment",
        ),
    ]);
}

#[test]
fn debug_and_unwind_data() {
    /// Puts a section's old bytes back, as a rewriter that ignores it would leave them.
    fn leave_stale(output: &mut Output, name: &str) {
        let old = crate::support::section(&INPUT, name).unwrap().1;
        let start = output.start_of(name);
        output.bytes[start..][..old.len()].copy_from_slice(old);
        output.put(output.header_of(name) + 32, old.len() as u32);
    }
    assert_caught(&[
        (|o| leave_stale(o, ".debug_line"), ".debug_line: "),
        (|o| leave_stale(o, ".debug_info"), ".debug_info: "),
        (|o| leave_stale(o, ".debug_aranges"), ".debug_aranges: "),
        (|o| leave_stale(o, ".debug_frame"), ".debug_frame: "),
        (|o| leave_stale(o, ".eh_frame"), ".eh_frame: "),
        (
            |o| o.add(o.header_of(".debug_line") + 16, 64),
            ".debug_line moved",
        ),
        // The advance in front of `DW_CFA_undefined 32`.
        (
            |o| o.add(o.find(o.start_of(".eh_frame"), &[7, 32]) - 1, -1),
            ".eh_frame: ",
        ),
    ]);
}
