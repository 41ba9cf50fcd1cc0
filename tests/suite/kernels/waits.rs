//! The interpreter can fail: a real kernel goes wrong if one of its waits is raised or removed.

use hotswap_rewrite::isa;

use super::gpu::Gpu;
use super::host::{BF16, E4M3, E5M2, F16, F32};
use super::{A0, Test, compiled, rewritten, shipped, stepping, triton};
use crate::support::section;

const S_NOP: u32 = 0xBF80_0000;

/// The file offset of each instruction in `.text` that has this mnemonic.
fn places(object: &[u8], mnemonic: &str) -> Vec<usize> {
    let (_, text) = section(object, ".text").unwrap();
    let mut at = text.as_ptr().addr() - object.as_ptr().addr();
    let (end, mut places) = (at + text.len(), Vec::new());
    while at < end {
        let instruction = isa::decode(&object[at..end]);
        places.extend(
            instruction
                .filter(|i| i.op().mnemonic() == mnemonic)
                .map(|_| at),
        );
        at += instruction.map_or(4, |i| i.size());
    }
    places
}

/// What happens to the rewritten kernel when one such instruction at a time is changed.
fn failures(
    object: &[u8],
    mnemonic: &str,
    change: fn(u32) -> u32,
    test: &impl Test,
) -> impl Iterator<Item = String> {
    let object = rewritten(object);
    assert_eq!(
        test(&mut Gpu::new(A0, std::slice::from_ref(&object))),
        Ok(())
    );
    places(&object, mnemonic).into_iter().filter_map(move |at| {
        let mut mutant = object.clone();
        let word = mutant[at..].first_chunk_mut().unwrap();
        *word = change(u32::from_le_bytes(*word)).to_le_bytes();
        test(&mut Gpu::new(A0, &[mutant])).err()
    })
}

/// Compilers also emit waits that nothing needs, so only some change must cause the `symptom`.
#[track_caller]
fn needs(object: &[u8], wait: &str, symptom: &str, test: impl Test) {
    let raise: fn(u32) -> u32 = match wait {
        "s_wait_alu" => |word| word | 1 << 12,
        _ => |word| word + 1,
    };
    for (verb, change) in [("raising", raise), ("removing", |_| S_NOP)] {
        let shows = failures(object, wait, change, &test).any(|failure| failure.contains(symptom));
        assert!(shows, "{verb} no {wait} gives \"{symptom}\"");
    }
}

const WRONG_ANSWER: &str = "element";
const EARLY_USE: &str = "while a load to it is in flight";

#[test]
fn a_store_to_lds_must_finish_before_the_barrier() {
    needs(
        &compiled::OPTIMISED,
        "s_wait_dscnt",
        WRONG_ANSWER,
        compiled::transposes,
    );
}

#[test]
fn a_load_must_finish_before_its_use() {
    for wait in ["s_wait_loadcnt", "s_wait_dscnt"] {
        needs(&compiled::OPTIMISED, wait, EARLY_USE, compiled::transposes);
    }
}

#[test]
fn a_copy_to_lds_must_finish_before_the_barrier() {
    needs(
        &stepping::OBJECT,
        "s_wait_asynccnt",
        WRONG_ANSWER,
        stepping::shares_a_table,
    );
    needs(
        &stepping::OBJECT,
        "s_wait_tensorcnt",
        WRONG_ANSWER,
        stepping::shares_a_tile,
    );
}

#[test]
fn a_matrix_instruction_must_finish_before_its_result_is_used() {
    let test = stepping::gemm("gemm_fp8_bf8", [E4M3, E5M2, F32], 16);
    needs(&stepping::OBJECT, "s_wait_alu", "completion wait", test);
}

#[test]
fn a_wave_must_wait_at_the_barrier() {
    let mut failures = failures(
        &compiled::OPTIMISED,
        "s_barrier_wait",
        |_| S_NOP,
        &compiled::transposes,
    );
    assert!(failures.any(|failure| failure.contains(WRONG_ANSWER)));
}

#[test]
#[ignore = "needs the corpus"]
fn pipelined_kernels_need_their_waits() {
    let (object, test) = (
        triton::object("gemm_e4m3_k64"),
        triton::gemm([E4M3, E4M3, BF16], [64, 64, 256], 64, 128),
    );
    needs(&object, "s_wait_asynccnt", WRONG_ANSWER, &test);
    needs(&object, "s_wait_dscnt", EARLY_USE, &test);
    needs(&object, "s_wait_alu", "VA_VDST", &test);
    let test = triton::tensor_gemm([F16; 2], [128, 128, 192], 128);
    needs(
        &triton::object("gemm_tdm_f16"),
        "s_wait_tensorcnt",
        WRONG_ANSWER,
        test,
    );
    needs(
        &triton::object("transpose_f32"),
        "s_wait_dscnt",
        WRONG_ANSWER,
        triton::transpose,
    );
    let test = shipped::nearest_points(shipped::NEAREST_F32, F32);
    needs(
        &shipped::torch_cluster("nearest_cuda.00.co"),
        "s_wait_dscnt",
        EARLY_USE,
        test,
    );
}
