//! Checks the code that stands for nothing old, by running each thunk.
//!
//! Every kept value that named an instruction must still lead to it. Besides thunks and stubs there
//! is only padding behind the code, and in its old range only its data and zeros.

use std::ops::Range;

use rayon::prelude::*;

use super::branches::Islands;
use super::moves::Side;
use super::{Check, Pair, ensure};
use crate::isa::{self, Value, field, op};
use crate::layout::{New, Old, SpanKind};
use crate::program::{Code, S_CODE_END, constant, short_target};

/// More instructions than the hops across any image take.
const LONGEST_RUN: usize = 1 << 16;

pub struct Thunk {
    pub address: Old,
    pub body: New,
    /// The first SGPR of the pair that it overwrites.
    pub pair: Option<u8>,
}

/// Returns the thunks, by address. `explained` holds the instructions of the new stubs.
pub fn check(
    pair: &Pair,
    islands: &Islands,
    kept: &[Old],
    mut explained: Vec<Range<New>>,
) -> Check<Vec<Thunk>> {
    check_data(pair, &mut explained)?;
    let mut thunks = Vec::new();
    for &value in kept.iter().filter(|_| !pair.old.is_relocatable()) {
        let body = pair
            .moves
            .landing(value)
            .filter(|body| pair.new.text.is_start(body.0));
        let has_stayed = || pair.moves.pointees(value).contains(&value.unmoved());
        if body.is_some() && !has_stayed() {
            let thunk = run(pair, islands, value, &mut explained);
            thunks.push(thunk.ok_or_else(|| {
                format!(
                    "the program holds {:#x}, and no thunk there leads to its code",
                    value.0
                )
            })?);
        }
    }
    // The rewriter may have seen more values, whose thunks must be as right.
    let strays = unexplained(pair, &mut explained);
    if !strays.is_empty() {
        let more = strays.iter().map(|stray| Old(stray.0));
        thunks.extend(more.filter_map(|address| run(pair, islands, address, &mut explained)));
        thunks.sort_by_key(|thunk| thunk.address);
        if let Some(stray) = unexplained(pair, &mut explained).first() {
            let shown = pair.new.object.shown(stray.0);
            return Err(format!(
                "the new word at {shown:#x} is no padding, stub or thunk"
            ));
        }
    }
    Ok(thunks)
}

/// The data among the code of a linked object has its old bytes at its old address.
fn check_data(pair: &Pair, explained: &mut Vec<Range<New>>) -> Check {
    for section in &pair.moves.sections {
        for span in section
            .spans
            .iter()
            .filter(|span| span.kind == SpanKind::Data)
        {
            let new = span.old.unmoved()..span.old_end().unmoved();
            let code = pair
                .new
                .text
                .at(new.start.0)
                .filter(|code| new.end.0 <= code.addresses.end);
            let bytes = code.map(|code| code.bytes(New::plain(&new)));
            let is_same = bytes == Some(section.bytes(span.old..span.old_end()));
            // A descriptor there is checked with its kernel.
            let mut kernels = pair.old.kernels.iter();
            ensure!(
                is_same
                    || (bytes.is_some()
                        && kernels.any(|k| (span.old.0..span.old_end().0).contains(&k.address))),
                "the data at {:#x} did not stay",
                span.old.0
            );
            explained.push(new);
        }
    }
    Ok(())
}

/// Runs the code at an old address until it arrives at the new place of that address, if it does.
fn run(
    pair: &Pair,
    islands: &Islands,
    address: Old,
    explained: &mut Vec<Range<New>>,
) -> Option<Thunk> {
    let known = explained.len();
    let thunk = execute(pair, islands, address, explained);
    explained.truncate(if thunk.is_some() {
        explained.len()
    } else {
        known
    });
    thunk
}

fn execute(
    pair: &Pair,
    islands: &Islands,
    address: Old,
    ran: &mut Vec<Range<New>>,
) -> Option<Thunk> {
    let body = pair.moves.landing(address)?;
    let (mut at, mut has_waited) = (address.unmoved(), false);
    let mut held: Option<(u8, New)> = None;
    for _ in 0..LONGEST_RUN {
        let code = pair.new.text.at(at.0).filter(|_| at.0.is_multiple_of(4))?;
        if code.section < pair.old.sections.len() {
            let thunk = Thunk {
                address,
                body,
                pair: held.map(|(first, _)| first),
            };
            return (at != address.unmoved() && islands.lead(pair, at, body)).then_some(thunk);
        }
        let instruction = isa::decode(code.bytes(at.0..code.addresses.end))?;
        let next = at + instruction.size() as u64;
        match ran
            .last_mut()
            .filter(|last| last.end == at && at != address.unmoved())
        {
            Some(last) => last.end = next,
            None => ran.push(at..next),
        }
        let operands = instruction.operands();
        let is_held = |index: usize| {
            held.is_some_and(|(first, _)| operands[index].value == Value::Scalar(first))
        };
        let short = New(short_target(at.0, instruction.words()[0]));
        at = match instruction.op() {
            op::S_BRANCH => short,
            op::S_WAIT_KMCNT if instruction.get(field::SIMM16) == 0 => {
                has_waited = true;
                next
            }
            op::S_GET_PC_I64 | op::S_CALL_I64 if has_waited && (held.is_none() || is_held(0)) => {
                let Value::Scalar(first) = operands[0].value else {
                    return None;
                };
                held = Some((first, next));
                if instruction.op() == op::S_CALL_I64 {
                    short
                } else {
                    next
                }
            }
            op::S_ADD_NC_U64 if is_held(0) && is_held(1) => {
                held.as_mut()?.1 = held?.1 + constant(operands[2].value)? as u64;
                next
            }
            op::S_SET_PC_I64 if is_held(0) => held?.1,
            _ => return None,
        };
    }
    None
}

/// The words that stand for nothing old, and that are neither padding nor `explained`.
fn unexplained(pair: &Pair, explained: &mut [Range<New>]) -> Vec<New> {
    explained.sort_unstable_by_key(|range| range.start);
    let mut gaps = Vec::new();
    for code in &pair.new.text.sections {
        let old = (pair.old.sections.get(code.section)).filter(|old| old.is_code());
        let mut next = old.map_or(New(code.addresses.start), |old| {
            (pair.moves).place_in(code.section, Old(old.addresses().end), Side::End)
        });
        let is_old_range = old.is_none() && code.addresses.start < pair.old.image_end();
        let padding = if is_old_range { 0 } else { S_CODE_END };
        let end = New(code.addresses.end);
        let first = explained.partition_point(|range| range.start < next);
        let own = explained[first..]
            .iter()
            .take_while(|range| range.start < end);
        for range in own.chain([&(end..end)]) {
            gaps.extend((next < range.start).then_some((code, next..range.start, padding)));
            next = next.max(range.end);
        }
    }
    let gaps = gaps.into_par_iter();
    (gaps.flat_map_iter(|(code, range, padding)| other_words(code, range, padding))).collect()
}

/// The addresses of the whole words in a range that differ from `word`.
fn other_words(code: &Code, range: Range<New>, word: u32) -> impl Iterator<Item = New> {
    const LINE: usize = 64;
    let start = range.start.aligned(4).min(range.end);
    let (words, _) = code
        .bytes(start.0..range.end.0.max(start.0))
        .as_chunks::<4>();
    let expected = [word.to_le_bytes(); LINE];
    let lines = words.chunks(LINE).enumerate();
    let lines = lines.filter(move |(_, line)| **line != expected[..line.len()]);
    lines.flat_map(move |(number, line)| {
        let differing = (0..line.len()).filter(move |&index| line[index] != expected[0]);
        differing.map(move |index| start + 4 * (LINE * number + index) as u64)
    })
}
