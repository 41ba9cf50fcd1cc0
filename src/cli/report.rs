//! `--report`: the stored form of a run, which `docs/report.md` describes.

use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use hotswap_rewrite::printable;
use hotswap_rewrite::report::{self, ObjectReport};
use serde::Serialize;

use super::arguments::Job;
use super::console::shown;
use super::fault::Fault;
use super::verdict::AmdStatus;
use super::work::{Product, Record};
use super::{output, yaml};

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
    trap_unpatchable: bool,
    output: Option<String>,
    result: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    files: Option<Vec<FileEntry<'a>>>,
}

#[derive(Serialize)]
struct FileEntry<'a> {
    path: &'a str,
    kind: &'a str,
    status: report::Status,
    reason: Option<&'a str>,
    objects: Objects<'a>,
}

struct Objects<'a>(&'a Record);

impl Serialize for Objects<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Some(packed) = &self.0.packed_objects else {
            return self.0.report.objects.serialize(serializer);
        };
        // Unlike the JSON value type, the YAML one keeps the order of its keys.
        let unpack = || {
            io::Result::<serde_yaml::Value>::Ok(serde_json::from_slice(&zstd::decode_all(
                &packed[..],
            )?)?)
        };
        unpack()
            .map_err(serde::ser::Error::custom)?
            .serialize(serializer)
    }
}

/// The objects of a file as compressed JSON. Unpacked, those of a large tree would take gigabytes.
pub fn pack(objects: &[ObjectReport]) -> Option<Box<[u8]>> {
    let packed = zstd::bulk::compress(&serde_json::to_vec(objects).ok()?, 0);
    packed.ok().as_deref().map(Box::from)
}

/// Refuses a report that would take the place of an input or a result.
pub fn check_path(job: &Job) -> Result<(), Fault> {
    let Some(report) = &job.report else {
        return Ok(());
    };
    let mut named = [Some(job.input.as_path()), job.destination()]
        .into_iter()
        .flatten();
    let collides = |other: &&Path| {
        output::is_same_place(report, other)
            || (output::is_stdout(report) && output::is_stdout(other))
    };
    let in_tree = named.clone().find_map(|folder| {
        let name = name_within(folder, report)?;
        Some(job.input.join(name)).filter(|input| input.is_file() && !is_report(input))
    });
    match named.find(collides).or(in_tree.as_deref()) {
        Some(other) => Err(Fault::invalid(format!(
            "the report would overwrite {}",
            shown(other)
        ))),
        None => Ok(()),
    }
}

/// The path from `folder` to `file`, or to where that leads. The folder need not exist yet.
fn name_within(folder: &Path, file: &Path) -> Option<std::path::PathBuf> {
    let as_named = std::path::absolute(file)
        .ok()
        .zip(std::path::absolute(folder).ok());
    let resolved = output::place(file).zip(folder.canonicalize().ok());
    resolved
        .into_iter()
        .chain(as_named)
        .find_map(|(file, folder)| Some(file.strip_prefix(folder).ok()?.to_owned()))
}

/// Whether it is the report of an earlier run, which may be written over.
fn is_report(path: &Path) -> bool {
    let mut head = String::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(48).read_to_string(&mut head));
    let mut words = head
        .split(|c: char| !c.is_ascii_lowercase() && c != '_')
        .filter(|word| !word.is_empty());
    read.is_ok() && [words.next(), words.next()] == [Some("format_version"), Some("tool_version")]
}

/// Writes the report, if the job asks for one.
pub fn write(job: &Job, records: &[Record]) -> Result<(), Fault> {
    let Some(path) = &job.report else {
        return Ok(());
    };
    let files = records.iter().map(|record| FileEntry {
        path: &record.path,
        kind: &record.report.kind,
        status: record.report.status,
        reason: record.report.reason.as_deref(),
        objects: Objects(record),
    });
    let report = |files| Report {
        format_version: FORMAT_VERSION,
        tool_version: env!("CARGO_PKG_VERSION"),
        source_isa: printable(job.source_isa.as_bytes()),
        target_isa: printable(job.target_isa.as_bytes()),
        entry_trampolines: job.entry_trampolines(),
        strict_mode: job.strict_mode(),
        trap_unpatchable: job.trap_unpatchable,
        output: job.destination().map(shown),
        result: AmdStatus::of(records).name(),
        files,
    };
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let write = |to: &mut dyn Write| {
        let mut to = BufWriter::new(to);
        if extension == "yaml" || extension == "yml" {
            // The files come last, and one at a time.
            yaml::write(&mut to, &report(records.is_empty().then(Vec::new)))?;
            if !records.is_empty() {
                writeln!(to, "files:")?;
            }
            files
                .clone()
                .try_for_each(|file| yaml::write(&mut to, &[file]))?;
        } else {
            serde_json::to_writer_pretty(&mut to, &report(Some(files.clone().collect())))?;
            writeln!(to)?;
        }
        to.flush()
    };
    output::write(path, &Product::Text(&write), None, false)
}
