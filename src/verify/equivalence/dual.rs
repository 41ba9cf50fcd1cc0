//! A dual instruction with three words is two plain ones that read all their sources first.

use super::execute::Operation;
use crate::isa::{Field, Instruction, Op, Value, op};

/// Each half has a bit to negate each of its three sources.
const NEGATIONS: [Field; 2] = [Field::bits(43, 41), Field::bits(46, 44)];
const TRUTH_TABLE: Field = Field::bits(87, 80);
const VOP3_FIRST_NEGATION: u8 = 61;
/// Where `v_bitop3_b32` holds each bit of its truth table.
const VOP3_TRUTH_TABLE: [u8; 8] = [61, 62, 63, 8, 9, 10, 59, 60];

/// The halves as VOP3 instructions, which are found by name: `v_dual_add_f64` is `v_add_f64_e64`.
pub fn halves(dual: &Instruction) -> Option<[Operation; 2]> {
    if dual.op() != op::V_DUAL3 {
        return None;
    }
    let (text, operands) = (dual.to_string(), dual.operands());
    let names = text
        .split(' ')
        .filter_map(|word| word.strip_prefix("v_dual_"));
    let halves = dual.halves(&operands).zip(names).zip(NEGATIONS);
    let mut halves = halves.map(|(((_, operands), name), negations)| {
        let mut operands = operands.to_vec();
        let (op, modifiers) = if name == "bitop2_b32" {
            // It is `v_bitop3_b32` with 0 as the third source.
            let mut zero = *operands.last()?;
            zero.value = Value::int(0);
            operands.push(zero);
            let table = u128::from(dual.get(TRUTH_TABLE));
            let bits = (0..).zip(VOP3_TRUTH_TABLE);
            let spread = bits.map(|(from, to)| (table >> from & 1) << to);
            (op::V_BITOP3_B32, spread.sum())
        } else {
            let negations = u128::from(dual.get(negations));
            (vop3_form(name)?, negations << VOP3_FIRST_NEGATION)
        };
        Some(Operation {
            op,
            modifiers,
            operands,
            is_pure: true,
        })
    });
    Some([halves.next()??, halves.next()??])
}

fn vop3_form(name: &str) -> Option<Op> {
    Op::all().find(|op| {
        let suffix = op
            .mnemonic()
            .strip_prefix("v_")
            .and_then(|own| own.strip_prefix(name));
        matches!(suffix, Some("" | "_e64"))
    })
}
