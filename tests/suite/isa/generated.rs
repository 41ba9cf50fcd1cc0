//! Decoding and printing, on generated encodings of every opcode.

use std::collections::BTreeSet;

use hotswap_rewrite::isa::{Family, Instruction, Op, Value, decode, op};

use super::oracle::{self, assert_none, mnemonics};
use super::samples::{GFX1250, GFX1251, Samples};

/// The opcodes that only gfx1251 has, with the encodings that later LLVM gives them.
const UNKNOWN_TO_LLVM: [(u32, u32, &str); 9] = [
    (
        0xcc3b_4004,
        0x1c42_1908,
        "v_pk_fma_f64 v[4:7], v[8:11], v[12:15], v[16:19]",
    ),
    (
        0xcc3c_4004,
        0x1a02_1908,
        "v_pk_mul_f64 v[4:7], v[8:11], v[12:15]",
    ),
    (
        0xcc4b_4004,
        0x1a00_1808,
        "v_pk_add_f64 v[4:7], s[8:11], s[12:15]",
    ),
    (
        0xcc4c_4004,
        0x1a02_1908,
        "v_pk_add_nc_u64 v[4:7], v[8:11], v[12:15]",
    ),
    (
        0xcc4d_4004,
        0x1a02_1908,
        "v_pk_sub_nc_u64 v[4:7], v[8:11], v[12:15]",
    ),
    (
        0xcc4e_4004,
        0x1a02_1908,
        "v_pk_max_num_f64 v[4:7], v[8:11], v[12:15]",
    ),
    (
        0xcc4f_4004,
        0x1a02_1908,
        "v_pk_min_num_f64 v[4:7], v[8:11], v[12:15]",
    ),
    (
        0xcc5b_0008,
        0x1c22_0900,
        "v_wmma_f64_16x16x4_f64 v[8:23], v[0:3], v[4:7], v[8:23]",
    ),
    (
        0xcc7e_4004,
        0x1c42_1908,
        "v_pk_lshl_add_u64 v[4:7], v[8:11], v[12:13], v[16:19]",
    ),
];

fn both() -> [&'static Samples; 2] {
    [&GFX1250, &GFX1251]
}

#[test]
fn the_table_has_llvms_opcodes_and_nine_more() {
    for samples in both() {
        let op = |words: &[u32]| Instruction::from_words(words).unwrap().op();
        let mut found: BTreeSet<_> = samples.seeds.iter().map(|seed| op(&seed.words)).collect();
        for (first, second, text) in UNKNOWN_TO_LLVM {
            assert_eq!(
                Instruction::from_words(&[first, second])
                    .unwrap()
                    .to_string(),
                text
            );
            assert!(found.insert(op(&[first, second])));
        }
        let unconfirmed: Vec<_> = Op::all().filter(|op| !found.contains(op)).collect();
        assert_eq!(unconfirmed, []);
    }
}

#[test]
fn lengths_and_mnemonics_are_llvms() {
    for samples in both() {
        let mut faults = Vec::new();
        let canonical: Vec<_> = samples.varied.iter().filter(|s| s.is_canonical).collect();
        for sample in &canonical {
            let ours = Instruction::from_words(&sample.offered);
            let agrees = ours.is_some_and(|ours| {
                ours.words() == sample.line.words
                    && mnemonics(&ours.to_string()) == mnemonics(&sample.line.text)
            });
            if !agrees {
                faults.push(format!("{:x?}: {ours:x?}", sample.line));
            }
        }
        assert_none(&faults);
        let opcodes_with = |suffix: &dyn Fn(&Instruction, &str) -> bool| {
            let decoded = canonical
                .iter()
                .map(|s| (Instruction::from_words(&s.offered).unwrap(), &s.line.text));
            let having = decoded.filter(|(ours, text)| suffix(ours, text));
            BTreeSet::from_iter(having.map(|(ours, _)| ours.op())).len()
        };
        let counts = [
            opcodes_with(&|ours, _| ours.literal() == Some(0x1234)),
            opcodes_with(&|ours, _| ours.literal() == Some(0x5678_0000_1234)),
            opcodes_with(&|_, text| text.contains("row_mask")),
            opcodes_with(&|_, text| text.contains("dpp8")),
        ];
        assert!(counts.iter().all(|&count| count > 100), "{counts:?}");
        println!(
            "{}: {} encodings; opcodes with literal, 64-bit literal, DPP16, DPP8: {counts:?}",
            samples.processor,
            canonical.len()
        );
    }
}

#[test]
fn text_is_llvms_and_assembles_back() {
    for samples in both() {
        let canonical = samples.varied.iter().filter(|sample| sample.is_canonical);
        let lines: Vec<_> = canonical.map(|sample| sample.line.clone()).collect();
        let same = check_text(samples.processor, &lines);
        println!(
            "{}: {same} of {} spelled as LLVM does",
            samples.processor,
            lines.len()
        );
    }
}

pub fn is_spelled_as(ours: &str, line: &oracle::Line) -> bool {
    let theirs = line.plain();
    // We print swizzle patterns and microcode versions as the numbers they are.
    ours == theirs || theirs.contains("swizzle(") || theirs.contains("s_version")
}

/// Checks our text for canonical encodings, and counts those that are spelled exactly as LLVM does.
pub fn check_text(processor: &str, lines: &[oracle::Line]) -> usize {
    let print = |line: &oracle::Line| Instruction::from_words(&line.words).unwrap().to_string();
    let texts: Vec<_> = lines.iter().map(print).collect();
    let (mut faults, mut same) = (Vec::new(), 0);
    for ((line, ours), back) in lines
        .iter()
        .zip(&texts)
        .zip(oracle::assemble(processor, &texts))
    {
        same += usize::from(*ours == line.plain());
        if back.as_ref() != Some(&line.words) || !is_spelled_as(ours, line) {
            faults.push(format!("{line:x?}: {ours} is {back:x?}"));
        }
    }
    assert_none(&faults);
    same
}

#[test]
fn long_forms_that_llvm_cannot_print_back_keep_their_encoding() {
    let lines = [
        "v_nop_e64",
        "v_pipeflush_e64",
        "v_cvt_pk_f16_fp8_e64 v1, v2.l",
        "v_cvt_pk_f16_bf8_e64 v1, v2.l",
    ];
    for (line, ours) in lines.iter().zip(oracle::instructions(&lines)) {
        assert_eq!(
            (ours.family(), ours.to_string().as_str()),
            (Family::Vop3, *line)
        );
    }
}

/// Shipped code has these, and LLVM 22 decodes none of them.
#[test]
fn unused_fields_are_ignored() {
    let lines = [
        "v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], v[0:7], v40, v41",
        "tensor_load_to_lds s[0:3], s[4:11]",
        "tensor_store_from_lds s[0:3], s[4:11], s[12:15], s[16:19]",
        "v_wmma_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], v[0:15]",
        "v_wmma_scale16_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], v[0:15], v[40:41], v[42:43]",
    ];
    let [scaled, load, store, fp4, scaled_fp4] = oracle::instructions(&lines)[..] else {
        unreachable!()
    };
    for (usual, word, flipped) in [
        (scaled, 1, 0x180 << 18),
        (scaled, 1, 0x100 << 18),
        (load, 0, 0x0040_0001),
        (store, 0, 0x0040_0001),
        (fp4, 0, 1 << 14),
        (scaled_fp4, 2, 1 << 14),
    ] {
        let mut words = usual.words().to_vec();
        words[word] ^= flipped;
        let variant = Instruction::from_words(&words).unwrap();
        assert_eq!((variant.op(), variant.words()), (usual.op(), &words[..]));
        assert_eq!(*variant.operands(), *usual.operands());
        assert_eq!(variant.to_string(), usual.to_string());
    }
}

/// Compilers store some 16-bit literals sign-extended, which the assembler would refuse as text.
#[test]
fn a_16_bit_operand_prints_the_low_half_of_its_literal() {
    let xor = Instruction::from_words(&[0xd764_003c, 0x0202_60ff, 0xffff_8000]).unwrap();
    assert_eq!(xor.to_string(), "v_xor_b16 v60.l, 0x8000, v48.l");
}

#[test]
fn a_selector_in_an_unused_source_adds_no_literal() {
    let add = oracle::instructions(&["v_add_f32_e64 v0, v1, v2"])[0];
    let words = [add.words()[0], add.words()[1] | 255 << 18, 0x1234_5678];
    assert_eq!(Instruction::from_words(&words).unwrap().size(), 8);
}

#[test]
fn a_prefix_pairs_only_with_a_scalable_body() {
    let op = |words: &[u32]| Instruction::from_words(words).map(|found| found.op());
    let with_body = |body| op(&[0xcc35_0000, 0x0401_0080, body, 0x0402_0100]).unwrap();
    assert_eq!(with_body(0xcc88_0000), op::V_WMMA_SCALE_F32_32X16X128_F4);
    assert!(with_body(0xcc33_0000).is_matrix());
    assert_eq!(with_body(0xcc6a_0000), op::V_WMMA_LD_SCALE_PAIRED_B32);
    assert!(!with_body(0xbf33_0000).is_matrix());
    assert_eq!(op(&[0xcc35_0000, 0x0401_0080, 0xcc33_0000]), None);
}

#[test]
fn random_words_never_panic_and_truncation_is_noticed() {
    let mut rng = fastrand::Rng::with_seed(7);
    let top_bytes = [
        0x7e, 0xbe, 0xbf, 0xc4, 0xc8, 0xcc, 0xcf, 0xd5, 0xd6, 0xec, 0xed, 0xee, 0xf4,
    ];
    let mut seen = BTreeSet::new();
    for _ in 0..500_000 {
        let mut bytes = rng.u128(..).to_le_bytes();
        if rng.bool() {
            bytes[3] = rng.choice(top_bytes).unwrap();
            bytes[rng.choice([0, 4]).unwrap()] = rng.u8(228..);
        }
        if rng.u8(..) == 0 {
            bytes[2..4].copy_from_slice(&[rng.choice([0x35, 0x3a]).unwrap(), 0xcc]);
            bytes[10..12].copy_from_slice(&[rng.choice([0x33, 0x88]).unwrap(), 0xcc]);
        }
        let Some(found) = decode(&bytes) else {
            continue;
        };
        seen.insert(found.op());
        let mut written = Vec::new();
        written.extend(found.words().iter().flat_map(|word| word.to_le_bytes()));
        assert_eq!(written, bytes[..found.size()]);
        assert_eq!(decode(&written), Some(found));
        let cut = decode(&written[..rng.usize(..written.len())]);
        assert!(cut.is_none() || found.family() == Family::Vop3px2);
        for operand in found.operands().iter() {
            assert!(operand.dwords > 0 && (operand.reads || operand.writes));
            if let Value::Literal(bits) = operand.value {
                assert_eq!(found.literal(), Some(bits));
            }
        }
        assert!(
            found
                .to_string()
                .starts_with(mnemonics(found.op().mnemonic())[0].trim_end_matches('3'))
        );
    }
    assert!(
        seen.len() > Op::COUNT * 9 / 10,
        "only {} opcodes were met",
        seen.len()
    );
}
