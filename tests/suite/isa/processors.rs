//! What the table says about classes of opcodes, and about the processors that have them.

use hotswap_rewrite::Processor::{Gfx1250, Gfx1250Strict};
use hotswap_rewrite::isa::{Instruction, Op};
use hotswap_rewrite::{Error, Request, rewrite_bytes};

use super::oracle::{self, assert_none};
use super::samples::{GFX1250, GFX1251};
use crate::support::{assemble, dump, main_request};

fn decoded(words: &[u32]) -> Instruction {
    Instruction::from_words(words).unwrap()
}

#[test]
fn wide_dpp_is_what_llvm_assembles_for_gfx1251_alone() {
    let canonical = GFX1251.varied.iter().filter(|sample| sample.is_canonical);
    let lines: Vec<_> = canonical.map(|sample| &sample.line).collect();
    let texts: Vec<_> = lines.iter().map(|line| &line.text).collect();
    let (mut faults, mut wide) = (Vec::new(), 0);
    for (line, on_gfx1250) in lines.iter().zip(oracle::assemble("gfx1250", &texts)) {
        let is_wide = decoded(&line.words).has_wide_dpp();
        wide += usize::from(is_wide);
        if is_wide == on_gfx1250.is_some() {
            faults.push(line.text.clone());
        }
    }
    assert_none(&faults);
    assert!(wide > 50, "only {wide} were met");
}

/// T1 lets these pass when the source is B0, and counts on the other rules.
#[test]
fn a_rule_replaces_each_opcode_that_only_a0_lacks() {
    let lacked = |op: &Op| op.is_on(Gfx1250) && !op.is_on(Gfx1250Strict);
    let from_a0 = Request::new("gfx1250-a0".parse().unwrap(), "gfx1250-a0".parse().unwrap());
    let from_a0 = from_a0.unwrap();
    assert_eq!(Op::all().filter(lacked).count(), 11);
    for op in Op::all().filter(lacked) {
        let seed = GFX1250
            .seeds
            .iter()
            .find(|seed| decoded(&seed.words).op() == op);
        let input = assemble(&format!(
            ".include \"{}/lit/Inputs/kernel.inc\"\nkernel k, vgprs=128\n{}\ns_endpgm\nend k\nmetadata\n",
            env!("CARGO_MANIFEST_DIR"),
            seed.unwrap().text
        ));
        let has_it = |object| dump("llvm-objdump", &["-d"], object).contains(op.mnemonic());
        let output = rewrite_bytes(&input, &main_request()).unwrap().unwrap();
        assert!(has_it(&input) && !has_it(&output), "{op:?}");
        let refusal = rewrite_bytes(&input, &from_a0).unwrap_err();
        assert!(matches!(refusal, Error::Refused(why) if why.contains("T1-")));
    }
}
