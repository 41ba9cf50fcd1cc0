//! Rewrites one code object: read, analyse, apply the rules, lay out, write and verify.

mod kernels;
mod labels;
mod refusals;
mod reporter;
mod summary;
mod task;
mod traps;

use crate::buffer::{Buffer, Lender};
use crate::elf::{Draft, MetadataEdits, Object};
use crate::error::{Result, invalid};
use crate::layout::{self, AddressMap, Layout, LayoutInput};
use crate::program::Program;
use crate::report::{ObjectReport, Status};
use crate::request::Request;
use crate::rules::entry::{self, KernelEntry};
use crate::{debug, verify};
use reporter::Reporter;
use task::Task;

/// Ways for tests to interfere with a rewrite. None of them skips the verifier, and a build without
/// the `testing` feature has none.
#[derive(Clone, Copy, Default)]
pub struct Interference<'a> {
    /// The id of a rule to leave out.
    pub without: Option<&'a str>,
    /// Damages the result, or what is claimed about it, before it is verified.
    pub tamper: Option<Tamper<'a>>,
}

pub type Tamper<'a> = &'a (dyn Fn(&mut [u8], &mut AddressMap) + Sync);

/// Returns `None` if the object is already fit. The report is filled on failure too.
pub fn rewrite_object(
    bytes: &[u8],
    request: &Request,
    lender: Lender,
    interference: Interference,
    report: &mut ObjectReport,
) -> Result<Option<Buffer>> {
    let interference = match cfg!(feature = "testing") {
        true => interference,
        false => Interference::default(),
    };
    let rewrite =
        |object: &Object, report: &mut _| rewrite(object, request, lender, interference, report);
    // Inside the pool, parallel work starts without putting this thread to sleep.
    let result =
        rayon::scope(|_| traps::rewrite_or_trap(&Object::parse(bytes)?, request, &rewrite, report));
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
    lender: Lender,
    interference: Interference,
    report: &mut ObjectReport,
) -> Result<Option<Buffer>> {
    let Some(task) = Task::new(object, request, interference.without)? else {
        report.reason = Some("it is a data-only code object".to_owned());
        return Ok(None);
    };
    // The analysis ends with `build`, so the verifier can neither trust it nor compete for memory.
    let Some((mut bytes, mut map)) = build(object, &task, lender, Reporter::new(&task, report))?
    else {
        return Ok(None);
    };
    if let Some(tamper) = interference.tamper {
        tamper(&mut bytes, &mut map);
    }
    verify::verify(object, &bytes, &bytes.holes(), &map, task.requirements())?;
    Ok(Some(bytes))
}

/// The new file and the map from old addresses to new, unless nothing has to change.
fn build(
    object: &Object,
    task: &Task,
    lender: Lender,
    mut reporter: Reporter,
) -> Result<Option<(Buffer, AddressMap)>> {
    // Find the functions and the kernels' entries, and let the rules plan their edits.
    let (program, entries) = analyse(object, task, &mut reporter);
    let survey = reporter.input_beside(&program, &entries, || task.rules.survey(&program))?;
    reporter.note_traps(&program, &survey.traps);
    let plan = survey.into_plan(&program)?;
    let input = LayoutInput {
        program: &program,
        plan: &plan,
        entries: &entries,
    };

    // Name the target in the header and the metadata.
    let (mut draft, mut metadata) = (Draft::new(object), MetadataEdits::default());
    reporter.note_labels(labels::retag(object, task, &mut metadata)?);
    labels::relabel(task, &mut draft, &mut metadata)?;

    // Give the code its new addresses.
    let changes_code = plan.any().is_some() || entries.iter().any(KernelEntry::changes);
    let is_changed = changes_code || task.relabels || !metadata.is_empty();
    let lay_out = || is_changed.then(|| Layout::new(input, task.choice(), &mut draft));
    let layout = reporter.plan_beside(input, lay_out).transpose()?;
    reporter.note_additions(input, layout.as_ref());
    let Some(layout) = layout else {
        return Ok(None);
    };

    // Bring the descriptors, the metadata and the debug data in line with the code.
    let updates = kernels::update(input, &layout, &mut metadata);
    metadata.apply(&mut draft);
    if layout.moves_code() {
        debug::repair(layout.map(), &mut draft)?;
    }

    // Write the file, and then the code and the descriptors into it.
    let mut image = draft.write(lender)?;
    reporter.layout_beside(input, &layout, &updates, || {
        layout.write(&mut image);
        kernels::write(object, &layout, &updates, &mut image);
    });
    reporter.note_image(input, &layout, &draft, &mut image);
    Ok(Some((image.bytes, layout.into_map())))
}

fn analyse<'a>(
    object: &'a Object<'a>,
    task: &Task,
    reporter: &mut Reporter,
) -> (Program<'a>, Vec<KernelEntry>) {
    let decode = || Program::new(object, task.rules.site_filter());
    let (decoded, mut entries) = rayon::join(
        || (!task.rules.is_empty()).then(decode),
        || entry::survey(object),
    );
    reporter.note_entries(&entries);
    if !task.request.entry_trampolines {
        entries.iter_mut().for_each(KernelEntry::leave_alone);
    }
    // With no rule to run and no code to move, only the entries are ever decoded.
    let program = match decoded {
        Some(program) => program,
        None if layout::needs_instructions(object, &entries, task.choice()) => decode(),
        None => Program::undecoded(object),
    };
    (program, entries)
}

/// Like AMD's driver, calls a bare code object damaged if it has no code and no `.text`. In a
/// container such an object passes, since a linker may have dropped the empty section.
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
