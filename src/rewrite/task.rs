//! What a request means for one code object: the rules, the labels and the placement of prologues.

use crate::elf::Object;
use crate::error::{Result, invalid, printable};
use crate::layout::PlacementOptions;
use crate::request::Request;
use crate::rules::{Pass, RuleSet};
use crate::target::Processor;
use crate::verify::Requirements;

pub struct Task {
    /// The caller's request, with the source stepping that holds for this object.
    pub request: Request,
    pub rules: RuleSet,
    /// Whether the kernels' `.gfx1250_revision` becomes `A0`.
    pub retags: bool,
    /// Whether the object comes to name `gfx1250-strict`.
    pub relabels: bool,
}

impl Task {
    /// `None` for an object that holds only data and keeps its label. `without` is the id of a rule
    /// to leave out.
    pub fn new(object: &Object, request: &Request, without: Option<&str>) -> Result<Option<Self>> {
        let (flags, wanted) = (object.header.e_flags.0, request.processor());
        if flags == 0 && is_data_only(object)? {
            return Ok(None);
        }
        let built_for = Processor::from_elf_flags(flags)
            .filter(|&built| wanted.covers(built) || built == Processor::Generic)
            .ok_or_else(|| {
                let machine = flags as u8;
                invalid!("it is code for AMDGPU machine {machine:#x}, not {wanted}")
            })?;
        let request = request.for_code(built_for);
        let relabels = request.retargets() && built_for == Processor::Gfx1250;
        if is_data_only(object)? && !relabels {
            return Ok(None);
        }
        Ok(Some(Self {
            rules: RuleSet::new(select_pass(&request, built_for), &request, without),
            retags: request.is_b0_to_a0(),
            relabels,
            request,
        }))
    }

    pub fn choice(&self) -> PlacementOptions {
        let request = &self.request;
        PlacementOptions {
            entries: request.entry_placement,
            may_displace: !request.is_b0_to_b0(),
            names_stubs: request.stub_symbols || !request.is_b0_to_b0(),
        }
    }

    /// What the verifier is to find in the result.
    pub fn requirements(&self) -> Requirements<'_> {
        Requirements {
            rules: &self.rules,
            prologues: self.request.entry_trampolines,
            retag: self.retags,
            relabel: self.relabels,
        }
    }
}

fn select_pass(request: &Request, built_for: Processor) -> Option<Pass> {
    if request.is_b0_to_a0() {
        Some(Pass::B0ToA0)
    } else if request.is_strict_b0() && built_for != Processor::Gfx1250Strict {
        Some(Pass::StrictB0)
    } else {
        request.avoids_hazards().then_some(Pass::BothSteppings)
    }
}

/// Whether an object has no code. It is damaged if its symbols or metadata describe code all the same.
fn is_data_only(object: &Object) -> Result<bool> {
    let mut functions = object
        .symbols()
        .filter(|symbol| symbol.is_function() && !symbol.is_undefined());
    if let Some((_, code)) = object.code_sections().next() {
        let is_empty_text = |s: &crate::elf::Section| s.name == b".text" && s.data.is_empty();
        let is_unnamed = object.kernels.is_empty() && functions.next().is_none();
        if is_unnamed && object.sections.iter().any(is_empty_text) {
            let name = printable(code.name);
            return Err(invalid!(
                ".text is empty, and no symbol names the code in {name}"
            ));
        }
        return Ok(false);
    }
    if let Some(function) = functions.next() {
        let name = printable(function.name);
        return Err(invalid!("it has no code, but defines the function {name}"));
    }
    match object.metadata.kernels.len() {
        0 => Ok(true),
        count => Err(invalid!(
            "it has no code, but its metadata lists {count} kernel(s)"
        )),
    }
}
