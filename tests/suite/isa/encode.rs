//! The encoder, against `llvm-mc`.

use std::collections::BTreeSet;

use hotswap_rewrite::isa::Value::{Literal, Scalar, Vector};
use hotswap_rewrite::isa::{Family, Instruction, Op, Value, encode, field, op};

use super::oracle::{self, assert_none};
use super::samples::GFX1250;

fn values(instruction: &Instruction) -> Vec<Value> {
    instruction
        .operands()
        .explicit()
        .iter()
        .map(|operand| operand.value)
        .collect()
}

/// Whether LLVM 22 has a spelling for these bytes that needs no modifier.
fn has_spelling(instruction: &Instruction) -> bool {
    let op = instruction.op();
    let is_packed_f32 = matches!(op, op::V_PK_FMA_F32 | op::V_PK_MUL_F32 | op::V_PK_ADD_F32);
    instruction
        .operands()
        .explicit()
        .iter()
        .all(|operand| match operand.value {
            // In a 64-bit operand it gives a 32-bit literal only where it would choose one.
            Literal(0x8000_0000..=0xffff_ffff) => operand.dwords == 1,
            Literal(_) => operand.dwords == 1 || !instruction.to_string().contains("lit("),
            Value::Inline(240..) => op != op::V_PK_FMAC_F16,
            Value::NULL if op == op::TENSOR_SAVE => false,
            Scalar(_) | Value::Scc | Value::Inline(230..240) => !is_packed_f32,
            _ => true,
        })
}

/// LLVM accepts these and we do not: `lit()` where no literal belongs, a read-only value where only
/// a register does, a null matrix and an odd destination for a transposing load.
fn is_lax(text: &str) -> bool {
    let is_null_matrix = text.contains("mma") && text.contains("null");
    is_null_matrix
        || ["lit", "src_", "_tr6_"]
            .iter()
            .any(|part| text.contains(part))
}

/// Takes operands from encodings valid and invalid, so refusals are checked as well as bytes.
#[test]
fn whatever_is_encoded_is_what_llvm_assembles() {
    let (mut encoded, mut faults) = (Vec::new(), Vec::new());
    for sample in &GFX1250.varied {
        let Some(model) = Instruction::from_words(&sample.offered) else {
            continue;
        };
        let wanted = values(&model);
        let is_dual = matches!(model.family(), Family::Vopd | Family::Vopd3);
        match encode(model.op(), &wanted) {
            Some(ours) => {
                assert_eq!((ours.op(), values(&ours)), (model.op(), wanted));
                assert_eq!(Instruction::from_words(ours.words()), Some(ours));
                encoded.extend(has_spelling(&ours).then_some(ours));
            }
            None if sample.is_canonical && !is_dual && !is_lax(&sample.line.text) => {
                faults.push(format!("refused {model}"))
            }
            None => {}
        }
    }
    let texts: Vec<_> = encoded.iter().map(Instruction::to_string).collect();
    for (ours, theirs) in encoded.iter().zip(oracle::assemble("gfx1250", &texts)) {
        if theirs.as_deref() != Some(ours.words()) {
            faults.push(format!("{ours} <> {:x?} against {theirs:x?}", ours.words()));
        }
    }
    assert_none(&faults);
    let ops: BTreeSet<_> = encoded.iter().map(Instruction::op).collect();
    // All but the two dual opcodes and the nine that LLVM lacks.
    assert_eq!(ops.len(), Op::COUNT - 11);
    println!("{} encodings of {} opcodes", encoded.len(), ops.len());
}

#[test]
fn optional_operands_and_literals_choose_the_form() {
    let null = Value::NULL;
    let cases: &[(&str, Op, &[Value])] = &[
        (
            "s_add_nc_u64 s[2:3], s[2:3], -16",
            op::S_ADD_NC_U64,
            &[Scalar(2), Scalar(2), Value::int(-16)],
        ),
        (
            "s_add_nc_u64 s[2:3], s[2:3], 65",
            op::S_ADD_NC_U64,
            &[Scalar(2), Scalar(2), Value::int(65)],
        ),
        (
            "s_add_nc_u64 s[2:3], s[2:3], -17",
            op::S_ADD_NC_U64,
            &[Scalar(2), Scalar(2), Literal(-17i64 as u64)],
        ),
        (
            "s_mov_b32 m0, -17",
            op::S_MOV_B32,
            &[Value::M0, Value::int(-17)],
        ),
        (
            "s_load_b32 s0, s[4:5], 0",
            op::S_LOAD_B32,
            &[Scalar(0), Scalar(4)],
        ),
        (
            "global_prefetch_b8 v0, s[0:1]",
            op::GLOBAL_PREFETCH_B8,
            &[Vector(0), Scalar(0)],
        ),
        (
            "global_load_b32 v1, v[2:3], off",
            op::GLOBAL_LOAD_B32,
            &[Vector(1), Vector(2), null],
        ),
        (
            "flat_atomic_add_u32 v[2:3], v4",
            op::FLAT_ATOMIC_ADD_U32,
            &[Vector(2), Vector(4)],
        ),
        (
            "flat_atomic_add_u32 v1, v[2:3], v4 th:TH_ATOMIC_RETURN",
            op::FLAT_ATOMIC_ADD_U32,
            &[Vector(1), Vector(2), Vector(4)],
        ),
        (
            "scratch_load_b32 v1, off, s2",
            op::SCRATCH_LOAD_B32,
            &[Vector(1), null, Scalar(2)],
        ),
        (
            "buffer_load_b32 v1, v2, s[4:7], null offen",
            op::BUFFER_LOAD_B32,
            &[Vector(1), Vector(2), Scalar(4), null],
        ),
        (
            "tensor_load_to_lds s[0:3], s[4:11]",
            op::TENSOR_LOAD_TO_LDS,
            &[Scalar(0), Scalar(4)],
        ),
        (
            "v_cmp_eq_u32_e32 vcc_lo, 0, v1",
            op::V_CMP_EQ_U32_E32,
            &[Value::VCC_LO, Value::int(0), Vector(1)],
        ),
    ];
    let lines: Vec<_> = cases.iter().map(|case| case.0).collect();
    for (&(line, op, operands), expected) in cases.iter().zip(oracle::instructions(&lines)) {
        assert_eq!(encode(op, operands), Some(expected), "{line}");
    }
}

#[test]
fn impossible_operands_are_refused() {
    let cases: &[(Op, &[Value])] = &[
        (op::S_MOV_B32, &[Scalar(0)]),
        (op::S_MOV_B32, &[Scalar(0), Scalar(1), Scalar(2)]),
        (op::S_MOV_B32, &[Scalar(0), Vector(1)]),
        (op::S_MOV_B32, &[Scalar(0), Literal(1 << 32)]),
        (op::S_MOV_B64, &[Scalar(1), Scalar(2)]),
        (op::S_ADD_CO_U32, &[Scalar(0), Literal(100), Literal(200)]),
        (op::V_MOV_B64_E32, &[Vector(1), Vector(2)]),
        (op::V_MOV_B64_E64, &[Vector(0), Literal(1 << 32)]),
        (op::V_MOV_B16_E32, &[Vector(128), Vector(0)]),
        (op::V_ADD_F32_E32, &[Vector(0), Vector(1), Scalar(2)]),
        (op::V_CMP_EQ_U32_E32, &[Scalar(0), Vector(0), Vector(1)]),
        (
            op::V_FMA_F32,
            &[Vector(0), Scalar(0), Scalar(1), Literal(100)],
        ),
        (op::GLOBAL_LOAD_B32, &[Vector(0), Vector(1), Value::NULL]),
        (op::V_DUAL, &[]),
    ];
    for &(op, operands) in cases {
        assert_eq!(encode(op, operands), None, "{op:?} {operands:?}");
    }
}

#[test]
fn fields_and_opcodes_can_be_edited() {
    let cases = [
        "ds_store_2addr_b32 v1, v2, v3 offset0:4 offset1:5",
        "ds_store_2addr_b32 v9, v2, v7 offset0:4 offset1:255",
        "ds_store_2addr_stride64_b32 v1, v2, v3 offset0:4 offset1:5",
        "v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], v[0:7], v40, v42",
        "v_wmma_scale16_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], v[0:7], v[40:41], v[42:43]",
    ];
    let [store, edited, strided, scaled, scaled16] = oracle::instructions(&cases)[..] else {
        unreachable!()
    };
    let moved = store.with(field::DS_ADDR, 9).with(field::DS_DATA1, 7);
    assert_eq!(moved.with(field::DS_OFFSET1, u32::MAX), edited);
    assert_eq!(store.with_op(op::DS_STORE_2ADDR_STRIDE64_B32), strided);
    assert_eq!(scaled.with_op(scaled16.op()), scaled16);
}
