//! Traps where none may stand, and traps that are not whole.

use hotswap_rewrite::testing::verify_traps;
use hotswap_rewrite::{Error, Request};
use object::{Object as _, ObjectSection as _, ObjectSymbol as _};

use super::{Fault, S_NOP, assemble, assert_caught_in};
use crate::support::main_request;

const TRAP: u32 = 0xBF90_A002;
const DEBUG_TRAP: u32 = 0xBF90_0003;

const SOURCE: &str = "
kernel first
plain: v_mov_b32 v1, 1
short: s_get_barrier_state s2, -1
long: v_cvt_pk_fp8_f16 v0, v1 clamp
linked: v_cvt_pk_fp8_f16 v0, 0x12345678 clamp
  .ifdef RELOCATED
  .reloc . - 4, R_AMDGPU_ABS32_LO, elsewhere
  .endif
unknown: .long 0xffffffff
  s_endpgm
end first
.p2align 8
.Lunnamed: s_get_barrier_state s2, -1
  s_set_pc_i64 s[30:31]
.data
  .quad .Lunnamed
";

/// Writes `words` at some bytes behind a label, and tells the verifier of a trap there if `is_listed`.
fn verdict(
    input: &[u8],
    request: &Request,
    (label, distance): (&str, u64),
    words: &[u32],
    is_listed: bool,
) -> Result<(), Error> {
    let file = object::File::parse(input).unwrap();
    let text = file.section_by_name(".text").unwrap();
    let in_text = file.symbol_by_name(label).unwrap().address() + distance - text.address();
    let offset = (text.file_range().unwrap().0 + in_text) as usize;
    let mut trapped = input.to_vec();
    let bytes = words.iter().flat_map(|word| word.to_le_bytes());
    trapped.splice(offset..offset + 4 * words.len(), bytes);
    verify_traps(input, &trapped, is_listed.then_some(in_text), request)
}

fn with_traps(mut request: Request) -> Request {
    request.trap_unpatchable = true;
    request
}

#[track_caller]
fn assert_refused(verdict: Result<(), Error>, words: &str) {
    let is_caught = matches!(&verdict, Err(Error::Verification(why)) if why.contains(words));
    assert!(is_caught, "{words}: {verdict:?}");
}

#[test]
fn traps_leave_the_size_of_the_file_alone() {
    let input = assemble(SOURCE, &[]);
    let longer = [&input[..], &[0; 4]].concat();
    let verdict = verify_traps(&input, &longer, None, &with_traps(main_request()));
    assert_refused(verdict, "changed the size of the file");
}

#[test]
fn a_trap_covers_exactly_one_trigger() {
    let (input, request) = (assemble(SOURCE, &[]), with_traps(main_request()));
    let listed = |place, words: &[u32]| verdict(&input, &request, place, words, true);
    assert_eq!(listed(("short", 0), &[TRAP]), Ok(()));
    assert_eq!(listed(("long", 0), &[TRAP; 2]), Ok(()));
    assert_eq!(listed(("unknown", 0), &[TRAP]), Ok(()));
    for (place, words, flaw) in [
        (("plain", 0), &[TRAP][..], "no rule applies"),
        (("long", 4), &[TRAP], "not at the start"),
        (("long", 0), &[TRAP], "does not abort"),
        (("long", 0), &[S_NOP, TRAP], "does not abort"),
        (("short", 0), &[DEBUG_TRAP], "does not abort"),
        (("short", 0), &[TRAP; 2], "no listed trap covers it"),
        (("first", 256), &[TRAP], "may be data"),
    ] {
        assert_refused(listed(place, words), flaw);
    }
    let unlisted = verdict(&input, &request, ("short", 0), &[TRAP], false);
    assert_refused(unlisted, "no listed trap covers it");
}

#[test]
fn a_trap_needs_a_request_that_allows_it_and_runs_the_rule() {
    let input = assemble(SOURCE, &[]);
    let trap = |request: &Request, label| verdict(&input, request, (label, 0), &[TRAP], true);
    assert_refused(trap(&main_request(), "short"), "does not allow traps");
    let a0 = || "gfx1250-a0".parse().unwrap();
    let a0_to_a0 = with_traps(Request::new(a0(), a0()).unwrap());
    assert_refused(trap(&a0_to_a0, "short"), "no rule applies");
    assert_refused(trap(&a0_to_a0, "unknown"), "no rule applies");
}

#[test]
fn no_relocation_writes_to_a_trap() {
    let input = assemble(SOURCE, &["-c", "-Wa,-defsym,RELOCATED=1"]);
    let request = with_traps(main_request());
    let trap = |label, words: &[u32]| verdict(&input, &request, (label, 0), words, true);
    assert_eq!(trap("long", &[TRAP; 2]), Ok(()));
    assert_refused(trap("linked", &[TRAP; 3]), "a relocation would overwrite");
}

#[test]
fn no_trap_stands_for_a_patch_or_a_copy_and_none_goes_missing() {
    let source = "
kernel first
  s_nop 1
copied: v_mov_b32 v1, 1
patched: s_monitor_sleep 0x8000
trapped: s_get_barrier_state s2, -1
  s_endpgm
end first";
    let faults: [Fault; _] = [
        (|o| o.put(o.at("copied"), TRAP), "copied bytes changed"),
        (|o| o.put(o.at("patched"), TRAP), "`s_trap 0xa002`"),
        (|o| o.put(o.at("trapped"), S_NOP), "copied bytes changed"),
    ];
    assert_caught_in(&assemble(source, &[]), &with_traps(main_request()), &faults);
}
