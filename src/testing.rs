//! Entry points for this crate's own tests, which show that each rule is needed and that the
//! verifier refuses what is wrong. They are no part of the API.

pub use crate::layout::{AddressMap, New, Old, Span, SpanKind};

use crate::buffer::{Buffer, HEAP};
use crate::elf::Object;
use crate::error::Result;
use crate::report::ObjectReport;
use crate::request::Request;
use crate::rewrite::{Interference, Tamper, rewrite_object};
use crate::rules::{Pass, RuleSet};
use crate::verify::{self, Requirements};

/// Rewrites a code object with one rule, such as `R4`, left out.
pub fn rewrite_without(input: &[u8], request: &Request, rule: &str) -> Result<Option<Vec<u8>>> {
    let interference = Interference {
        without: Some(rule),
        tamper: None,
    };
    rewrite_with(input, request, interference)
}

/// Rewrites a code object, and lets `tamper` damage the result before it is verified.
pub fn rewrite_tampered(
    input: &[u8],
    request: &Request,
    tamper: Tamper,
) -> Result<Option<Vec<u8>>> {
    let interference = Interference {
        without: None,
        tamper: Some(tamper),
    };
    rewrite_with(input, request, interference)
}

fn rewrite_with(
    input: &[u8],
    request: &Request,
    interference: Interference,
) -> Result<Option<Vec<u8>>> {
    let output = rewrite_object(
        input,
        request,
        HEAP,
        interference,
        &mut ObjectReport::default(),
    );
    Ok(output?.map(Buffer::into_vec))
}

/// The verifier alone, for results of rewriting `input` from B0 to A0.
pub fn verifier<'a>(
    input: &'a [u8],
    request: &'a Request,
) -> Result<impl Fn(&[u8], &AddressMap) -> Result<()> + Sync + 'a> {
    let object = Object::parse(input)?;
    let rules = RuleSet::new(Some(Pass::B0ToA0), request, None);
    Ok(move |output: &[u8], map: &AddressMap| {
        let required = Requirements {
            rules: &rules,
            prologues: request.entry_trampolines,
            retag: true,
            relabel: false,
        };
        verify::verify(&object, output, &[], map, required)
    })
}

/// The verifier of traps alone. `listed` is the offset in the code at which it is told of one.
pub fn verify_traps(
    input: &[u8],
    trapped: &[u8],
    listed: Option<u64>,
    request: &Request,
) -> Result<()> {
    let object = Object::parse(input)?;
    let pass = match request.is_b0_to_a0() {
        true => Pass::B0ToA0,
        false => Pass::BothSteppings,
    };
    let rules = RuleSet::new(Some(pass), request, None);
    let addresses = object
        .code_sections()
        .zip(listed)
        .map(|((_, code), at)| code.address + at);
    let addresses: Vec<u64> = addresses.collect();
    verify::verify_traps(&object, trapped, &addresses, &rules, request)
}
