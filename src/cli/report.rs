//! `--report`: the stored form of a run, which `docs/report.md` describes.

use hotswap_rewrite::printable;
use hotswap_rewrite::report::FileReport;
use serde::Serialize;

use super::arguments::Job;
use super::console::shown;
use super::fault::Fault;
use super::output;
use super::verdict::Status;
use super::work::Record;

/// Raised when a field goes or changes its meaning; a new field does not raise it.
const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
struct Report<'a> {
    format_version: u32,
    tool_version: &'static str,
    source_isa: String,
    target_isa: String,
    entry_trampolines: bool,
    strict_mode: bool,
    output: Option<String>,
    result: &'static str,
    files: Vec<File<'a>>,
}

#[derive(Serialize)]
struct File<'a> {
    path: &'a str,
    #[serde(flatten)]
    report: &'a FileReport,
}

/// Refuses a report that would take the place of the input or the result.
pub fn check_path(job: &Job) -> Result<(), Fault> {
    let Some(report) = &job.report else {
        return Ok(());
    };
    let mut others = [Some(job.input.as_path()), job.destination()]
        .into_iter()
        .flatten();
    match others.find(|other| output::collide(report, other)) {
        Some(other) => Err(Fault::invalid(format!(
            "the report would overwrite {}",
            shown(other)
        ))),
        None => Ok(()),
    }
}

/// Writes the report, if the job asks for one.
pub fn write(job: &Job, records: &[Record]) -> Result<(), Fault> {
    let Some(path) = &job.report else {
        return Ok(());
    };
    let files = records.iter().map(|record| File {
        path: &record.path,
        report: &record.report,
    });
    let report = Report {
        format_version: FORMAT_VERSION,
        tool_version: env!("CARGO_PKG_VERSION"),
        source_isa: printable(job.source_isa.as_bytes()),
        target_isa: printable(job.target_isa.as_bytes()),
        entry_trampolines: job.entry_trampolines(),
        strict_mode: job.strict_mode(),
        output: job.destination().map(shown),
        result: Status::of(records).name(),
        files: files.collect(),
    };
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let text = if extension == "yaml" || extension == "yml" {
        serde_yaml::to_string(&report).map_err(|error| Fault::write(path, error))?
    } else {
        serde_json::to_string_pretty(&report).map_err(|error| Fault::write(path, error))? + "\n"
    };
    output::write(path, text.as_bytes(), None)
}
