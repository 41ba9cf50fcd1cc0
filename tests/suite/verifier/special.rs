//! Faults that need an input of their own.

use goblin::elf::program_header::PT_LOAD;
use hotswap_rewrite::Request;
use hotswap_rewrite::testing::{Span, SpanKind};

use super::{Fault, Output, S_NOP, V_NOP, assemble, assert_caught_in};
use crate::support::main_request;

#[test]
fn a_prologue_that_is_left_out() {
    let input = assemble("kernel k\nglobal_wb\nnop: v_nop\ns_clause 1\ns_endpgm", &[]);
    let fault: Fault = (|o| o.put(o.at("nop"), S_NOP), "it has no prologue");
    assert_caught_in(&input, &main_request(), &[fault]);
}

#[test]
fn a_replacement_for_two_instructions() {
    let input = assemble("kernel k\ns_clause 1\ns_nop 1\ns_endpgm", &[]);
    let widen = |o: &mut Output| {
        let span = o.span(|span| span.old_size == 4);
        (span.old_size, span.new_size) = (8, 8);
    };
    assert_caught_in(
        &input,
        &main_request(),
        &[(widen, "does not stand for one instruction")],
    );
}

#[test]
fn a_replacement_inside_an_instruction() {
    let source = format!("kernel k\nv_mov_b32 v0, {V_NOP}\ns_clause 1\ns_endpgm");
    let claim_literal = |o: &mut Output| {
        let mut span = *o.span(|span| span.old_size == 4);
        (span.old, span.new) = (span.old - 4, span.new - 4);
        o.map.sections[0].spans.insert(1, span);
    };
    let fault: Fault = (claim_literal, "does not start with an instruction");
    assert_caught_in(&assemble(&source, &[]), &main_request(), &[fault]);
}

#[test]
fn a_descriptor_that_moves() {
    let source = "kernel k\ns_endpgm\n.section .rodata\n.fill 64";
    let slide = |o: &mut Output| {
        let at = o.at("k.kd");
        o.bytes.copy_within(at..at + 64, at + 64);
        o.add(at + 64 + 16, -64);
        let elf = o.elf();
        let mut exports = elf.dynsyms.iter();
        let export = exports.position(|symbol| &elf.dynstrtab[symbol.st_name] == "k.kd");
        for symbol in [
            o.symbol("k.kd").0,
            o.start_of(".dynsym") + 24 * export.unwrap(),
        ] {
            o.add(symbol + 8, 64);
        }
    };
    let fault: Fault = (slide, "the descriptor of k moved");
    assert_caught_in(&assemble(source, &[]), &main_request(), &[fault]);
}

#[test]
fn a_prefetch_past_the_image() {
    let source = "kernel k\n.rept 400\nds_load_2addr_b32 v[2:3], v0 offset1:1\n.endr\n\
                  s_prefetch_inst_pc_rel 0x2000, null, 31\ns_endpgm\nend k";
    let cut_short = |o: &mut Output| {
        let (section, segment) = (o.header_of(".text"), o.segment(PT_LOAD));
        for size in [section + 32, segment + 32, segment + 40] {
            o.add(size, -4);
        }
    };
    let fault: Fault = (cut_short, "a prefetch ends outside the image");
    assert_caught_in(&assemble(source, &[]), &main_request(), &[fault]);
}

#[test]
fn a_fetch_past_the_image() {
    let cut_short = |o: &mut Output| {
        let (section, segment) = (o.header_of(".text"), o.segment(PT_LOAD));
        let room = o.start_of(".text") + o.section(".text").1.sh_size as usize - o.at("last") - 4;
        for size in [section + 32, segment + 32, segment + 40] {
            o.add(size, 252 - room as i32);
        }
    };
    let input = assemble("kernel k\noutgrow\nlast: s_endpgm\nend k", &[]);
    let fault: Fault = (cut_short, "instruction fetch runs past the end");
    assert_caught_in(&input, &main_request(), &[fault]);
}

#[test]
fn a_branch_to_another_section() {
    let source = "kernel k\ns_branch far\n.section .text.far, \"ax\"\nfar: s_nop 1\ns_endpgm";
    let fault: Fault = (
        |o| o.add(o.start_of(".rela.text") + 16, 4),
        "in .rela.text does not refer to what it did",
    );
    assert_caught_in(&assemble(source, &["-c"]), &main_request(), &[fault]);
}

#[test]
fn code_that_runs_on_into_padding() {
    let source = "kernel k\nds_load_2addr_b32 v[2:3], v0 offset1:1\nkernel next\ns_endpgm";
    let fault: Fault = (
        |o| {
            let at = o.span_at(|span| span.kind == SpanKind::Padding);
            o.put(at, S_NOP);
        },
        "code that fell through now runs into padding or a prologue",
    );
    assert_caught_in(&assemble(source, &[]), &main_request(), &[fault]);
}

#[test]
fn code_that_must_not_move() {
    /// Claims that the last word, which is fill, was dropped.
    fn shrink(output: &mut Output) {
        let code = &mut output.map.sections[0];
        code.spans.push(Span {
            old: code.old.end - 4,
            new: code.new.end - 4,
            old_size: 4,
            new_size: 0,
            kind: SpanKind::Padding,
        });
    }
    let source =
        "kernel k\ns_mov_b64 s[2:3], 0x2000\ns_set_pc_i64 s[2:3]\nend k\ns_code_end\ns_code_end";
    let input = assemble(source, &["-Wl,-Ttext=0x2000"]);
    assert_caught_in(
        &input,
        &main_request(),
        &[(shrink, "code moved although its target is a constant")],
    );
    let b0 = || "gfx1250-b0".parse().unwrap();
    let mut entry_only = Request::new(b0(), b0()).unwrap();
    entry_only.entry_trampolines = true;
    assert_caught_in(&input, &entry_only, &[(shrink, "code moved although")]);
}
