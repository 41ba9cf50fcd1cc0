//! Rewrites one code object: read, analyse, apply the rules, lay out, write and verify.

mod kernels;
mod summary;

use crate::elf::{Draft, Object};
use crate::error::{Result, invalid, printable};
use crate::layout::{self, AddressMap, Choice, Job, Layout};
use crate::program::Program;
use crate::report::{ObjectReport, Status};
use crate::request::Request;
use crate::rules::{Pass, RuleSet, entry};
use crate::target::Processor;
use crate::verify::{self, Demand};

/// Ways for tests to interfere with a rewrite. None of them skips the verifier.
#[derive(Clone, Copy, Default)]
pub struct Interference<'a> {
    /// The id of a rule to leave out.
    pub without: Option<&'a str>,
    /// Damages the result, or what is claimed about it, before it is verified.
    pub tamper: Option<Tamper<'a>>,
}

pub type Tamper<'a> = &'a (dyn Fn(&mut Vec<u8>, &mut AddressMap) + Sync);

/// Returns `None` if the object is already fit. The report is filled on failure too.
pub fn rewrite_object(
    bytes: &[u8],
    request: &Request,
    interference: Interference,
    report: &mut ObjectReport,
) -> Result<Option<Vec<u8>>> {
    // Inside the pool, parallel work starts without putting this thread to sleep.
    let result = rayon::scope(|_| rewrite(&Object::parse(bytes)?, request, interference, report));
    report.old_bytes = bytes.len() as u64;
    report.new_bytes = report.old_bytes;
    match &result {
        Ok(None) => report.status = Status::Unchanged,
        Ok(Some(new)) => (report.status, report.new_bytes) = (Status::Rewritten, new.len() as u64),
        Err(error) => summary::describe_refusal(error, report),
    }
    result
}

fn rewrite(
    object: &Object,
    request: &Request,
    interference: Interference,
    report: &mut ObjectReport,
) -> Result<Option<Vec<u8>>> {
    let pass = select_pass(object, request)?;
    if is_data_only(object)? {
        report.reason = Some("it is a data-only code object".to_owned());
        return Ok(None);
    }
    let rules = RuleSet::new(pass, request, interference.without);
    let demand = Demand {
        rules: &rules,
        prologues: request.entry_trampolines,
        retag: request.is_b0_to_a0(),
    };
    let choice = Choice {
        entries: request.entry_placement,
        may_displace: !request.is_b0_to_b0(),
        names_stubs: request.stub_symbols || !request.is_b0_to_b0(),
    };

    let decode = || Program::new(object, rules.watch());
    let (decoded, mut entries) = rayon::join(
        || (!rules.is_empty()).then(decode),
        || entry::survey(object),
    );
    let wanted = request.wants_report;
    let found = summary::prologues(&entries);
    if !demand.prologues {
        entries.iter_mut().for_each(entry::Entry::leave_alone);
    }
    // With no rule to run and no code to move, only the entries are ever decoded.
    let program = match decoded {
        Some(program) => program,
        None if layout::needs_instructions(object, &entries, choice) => decode(),
        None => Program::undecoded(object),
    };
    let describe = || wanted.then(|| summary::describe_input(&program, &entries, &found, report));
    let plan = rayon::join(|| rules.plan(&program), describe).0?;
    let job = Job {
        program: &program,
        plan: &plan,
        entries: &entries,
    };
    let mut metadata = kernels::retag(object, demand.retag, report)?;
    let changes_entries =
        (entries.iter()).any(|entry| entry.missing.is_some() || entry.repair.is_some());
    let is_changed = plan.any().is_some() || changes_entries || !metadata.is_empty();

    let mut draft = Draft::new(object);
    let lay_out = || is_changed.then(|| Layout::new(job, choice, &mut draft));
    let describe = || wanted.then(|| summary::describe_plan(job, report));
    let (layout, _) = rayon::join(lay_out, describe);
    let Some(layout) = layout.transpose()? else {
        return Ok(None);
    };
    let updates = kernels::update(job, &layout, &mut metadata);
    metadata.apply(&mut draft);
    if wanted && demand.retag && !object.is_relocatable() && draft.code_section_count() > 1 {
        report.notices.push(summary::SEVERAL_SECTIONS.to_owned());
    }
    if layout.moves_code() {
        crate::debug::repair(layout.map(), &mut draft)?;
    }
    let mut image = draft.write()?;
    let write = || {
        layout.write(&mut image);
        kernels::write(object, &layout, &updates, &mut image);
    };
    let describe = || wanted.then(|| summary::describe_result(job, &layout, &updates, report));
    rayon::join(write, describe);
    if request.list_patches {
        report.patches = summary::patches(job, &layout, &mut image);
    }

    let mut map = layout.into_map();
    // The verifier has no use for the analysis, and its memory takes that place.
    drop(plan);
    drop(program);
    let mut bytes = image.bytes;
    if let Some(tamper) = interference.tamper {
        tamper(&mut bytes, &mut map);
    }
    verify::verify(object, &bytes, &map, demand)?;
    Ok(Some(bytes))
}

/// AMD's driver takes a file with no code and no `.text` for damaged. In a container it is let be,
/// since a linker may have dropped the empty section.
pub fn check_bare_file(bytes: &[u8], report: &mut ObjectReport) -> Result<()> {
    if report.status != Status::Unchanged || report.reason.is_none() {
        return Ok(());
    }
    let object = Object::parse(bytes)?;
    if object
        .sections
        .iter()
        .any(|section| section.is_code() || section.name == b".text")
    {
        return Ok(());
    }
    let error = invalid!("it has no .text section");
    summary::describe_refusal(&error, report);
    Err(error)
}

/// The rules that the request asks of this object, which must be for the processor that it names.
fn select_pass(object: &Object, request: &Request) -> Result<Option<Pass>> {
    let (flags, wanted) = (object.header.e_flags.0, request.processor());
    let built_for = Processor::from_elf_flags(flags)
        .filter(|&built| wanted.covers(built) || built == Processor::Generic);
    let Some(built_for) = built_for else {
        return Err(invalid!(
            "it is code for AMDGPU machine {:#x}, not {wanted}",
            flags as u8
        ));
    };
    Ok(match built_for {
        Processor::Gfx1250 | Processor::Generic if request.is_b0_to_a0() => Some(Pass::B0ToA0),
        Processor::Gfx1250 | Processor::Generic if request.is_strict_b0() => Some(Pass::StrictB0),
        _ => request.avoids_hazards().then_some(Pass::BothSteppings),
    })
}

/// Whether an object has no code. One that has none but speaks of some is damaged.
fn is_data_only(object: &Object) -> Result<bool> {
    let mut functions =
        (object.symbols()).filter(|symbol| symbol.is_function() && !symbol.is_undefined());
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
