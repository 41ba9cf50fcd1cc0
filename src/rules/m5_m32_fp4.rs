//! M5: A0 lacks the 32-row FP4 instruction. Rows are independent, so two 16-row instructions give
//! the same bits; the second takes the second row of A's scales.
//!
//! ```text
//! v_wmma_scale_f32_32x16x128_f4 D[0:15], A[0:15], B, C[0:15], sa, sb
//!     ->   v_wmma_scale_f32_16x16x128_f8f6f4 D[0:7], A[0:7], B, C[0:7], sa, sb
//!          v_wmma_scale_f32_16x16x128_f8f6f4 D[8:15], A[8:15], B, C[8:15], sa, sb ROW1
//! ```
//!
//! The upper half comes first if the lower one would overwrite its sources.

use super::matrix::{
    FIRST_VGPR, FP4, MatrixBody, PREFIX_UNUSED_SOURCE, is_m32_fp4, neutral_prefix,
};
use super::{Rule, RuleResult, Site};
use crate::isa::{Bank, Family, Field, Instruction, Operand};
use crate::program::{Registers, bank_of, physical, with_bank};

pub const RULE: Rule = Rule::new("M5-m32-fp4", is_m32_fp4, apply);

const HALF: u32 = 8;
const A_SCALE_ROW: Field = Field::bits(11, 11);
const REUSE_HINTS: Field = Field::bits(14, 13);

fn apply(site: &mut Site) -> RuleResult {
    let whole = site.instruction;
    let lower = MatrixBody::of(&whole).with_formats([FP4, FP4])?;
    let prefix = match whole.family() {
        Family::Vop3px2 => [whole.words()[0], whole.words()[1]],
        _ => neutral_prefix(),
    };
    let half = |body: MatrixBody, row| -> RuleResult<Instruction> {
        let (unused, value) = PREFIX_UNUSED_SOURCE;
        let half = body.scaled(prefix)?.with(unused, value);
        Ok(half.with(REUSE_HINTS, 0).with(A_SCALE_ROW, row))
    };
    // An upper half that starts past the edge of a bank is in the next one.
    let mut upper = lower;
    let mut crossings = Vec::new();
    let tuples = [
        (&mut upper.d, Bank::Dst, true),
        (&mut upper.a, Bank::Src0, true),
        (&mut upper.c, Bank::Src2, lower.c >= FIRST_VGPR),
    ];
    for (field, bank, _) in tuples.into_iter().filter(|tuple| tuple.2) {
        let number = *field % 256 + HALF;
        *field = *field / 256 * 256 + number % 256;
        crossings.extend((number >= 256).then_some(bank));
    }
    let upper_mode = |mode| {
        crossings.iter().try_fold(mode, |mode, &field| {
            let bank = Some(bank_of(mode, field) + 1).filter(|&bank| bank < 4);
            RuleResult::Ok(with_bank(
                mode,
                field,
                bank.ok_or("an operand lies past v1023")?,
            ))
        })
    };
    let (lower, upper) = (half(lower, 0)?, half(upper, 1)?);
    let is_odd_pair = |scale: &Operand| {
        scale.dwords == 2 && physical(scale, 0).is_some_and(|pair| pair.start % 2 == 1)
    };
    if lower.operands().iter().any(is_odd_pair) {
        return Err("a scale pair starts on an odd VGPR");
    }
    // Whether, in all modes, each half leaves the sources of the other alone.
    let (mut lower_may_lead, mut upper_may_lead) = (true, true);
    for mode in site.modes().iter() {
        let (lower, upper) = ((lower, mode), (upper, upper_mode(mode)?));
        lower_may_lead &= !overwrites_source(lower, upper);
        upper_may_lead &= !overwrites_source(upper, lower);
    }
    let push_upper = |site: &mut Site| {
        if crossings.is_empty() {
            site.push(upper);
            return Ok(());
        }
        site.push_in(upper_mode(site.mode()?)?, upper)
    };
    site.clear();
    if lower_may_lead {
        site.push(lower);
        push_upper(site)
    } else if upper_may_lead {
        push_upper(site)?;
        site.push(lower);
        Ok(())
    } else {
        Err("each half of its result would overwrite a source of the other")
    }
}

/// Each instruction comes with the bank mode that it runs in.
fn overwrites_source(first: (Instruction, u8), second: (Instruction, u8)) -> bool {
    let written = Registers::of(&first.0, Some(first.1), |o| o.writes);
    written.meets(&Registers::of(&second.0, Some(second.1), |o| o.reads))
}
