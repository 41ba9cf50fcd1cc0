//! One file's way through the command: read, rewrite, check again, write.

use std::io::{self, IsTerminal, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use hotswap_rewrite::Request;
use hotswap_rewrite::report::{self, FileReport, ObjectReport};
use hotswap_rewrite::tree::{Buffer, Plan, Visit};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::arguments::Job;
use super::console::shown;
use super::fault::Fault;
use super::input::Input;
use super::output;
use super::staging::{Destination, Sink};
use super::verdict::AmdStatus;
use super::workspace::Workspace;

/// Less input than this is done before a progress bar could be read.
const LONG_WORK_BYTES: u64 = 4 << 20;

/// What became of one file.
#[derive(Clone)]
pub struct Record {
    pub path: String,
    pub report: FileReport,
    /// All that `--report` says of its objects, if those in `report` are condensed.
    pub packed_objects: Option<Box<[u8]>>,
    pub old_bytes: u64,
    /// The size of the result, unless that is a stream.
    pub new_bytes: Option<u64>,
    pub fault: Option<Fault>,
}

impl Record {
    /// A file that was not searched.
    pub fn unexamined(path: &Path) -> Self {
        let mut report = FileReport::default();
        report.kind = "unknown".into();
        Self {
            path: shown(path),
            report,
            packed_objects: None,
            old_bytes: 0,
            new_bytes: None,
            fault: None,
        }
    }

    /// A file that did not get as far as the rewrite.
    pub fn failed(path: &Path, fault: Fault) -> Self {
        let mut record = Self::unexamined(path);
        record.fail(fault);
        record
    }

    pub fn fail(&mut self, fault: Fault) {
        self.report.status = report::Status::Refused;
        self.report.reason = Some(fault.message.clone());
        self.fault = Some(fault);
    }

    pub fn is_rewritten(&self) -> bool {
        self.report.status == report::Status::Rewritten
    }

    /// Whether there is nothing to say about it: it was searched, and holds no device code.
    pub fn is_blank(&self) -> bool {
        self.report.objects.is_empty() && self.report.reason.is_none()
    }

    /// The file, and within it the object.
    pub fn place_of(&self, object: &ObjectReport) -> String {
        match object.name.as_str() {
            "" => self.path.clone(),
            name => format!("{}: {name}", self.path),
        }
    }
}

/// The content of a result, ready to be written.
pub enum Product<'a> {
    Bytes(&'a [u8]),
    /// Bytes that are in the workspace's file already.
    Built(&'a [u8], &'a Workspace<'a>),
    /// A stream, which is rewritten while it is written.
    Planned(&'a Plan, &'a Visit<'a>, &'a Input),
    Copy(&'a Input),
    Text(&'a dyn Fn(&mut dyn Write) -> io::Result<()>),
}

impl Product<'_> {
    /// `None` unless it is in memory.
    pub fn bytes(&self) -> Option<&[u8]> {
        match *self {
            Self::Bytes(bytes) | Self::Built(bytes, _) => Some(bytes),
            _ => None,
        }
    }

    pub fn fill(&self, sink: &mut Sink) -> io::Result<()> {
        match *self {
            Self::Bytes(bytes) | Self::Built(bytes, _) => sink.put(bytes),
            Self::Text(write) => write(sink),
            Self::Planned(plan, visit, input) => visit.write(plan, &mut &input.file, sink),
            Self::Copy(input) => match input.bytes().filter(|_| !input.metadata.is_file()) {
                Some(piped) => sink.put(piped),
                None => sink.copy(&input.file),
            },
        }
    }

    /// Writes it to a pipe or a device.
    pub fn send(&self, stream: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Bytes(bytes) | Self::Built(bytes, _) => stream.write_all(bytes),
            Self::Text(write) => write(stream),
            Self::Copy(input) => match input.bytes() {
                Some(bytes) => stream.write_all(bytes),
                None => send_file(&input.file, stream),
            },
            Self::Planned(..) => {
                let mut sink = Sink::unnamed()?;
                self.fill(&mut sink)?;
                send_file(&sink.file, stream)
            }
        }
    }
}

fn send_file(mut file: &std::fs::File, stream: &mut impl Write) -> io::Result<()> {
    file.rewind()?;
    io::copy(&mut file, stream).map(drop)
}

/// What all files of a run share.
pub struct Worker {
    request: Request,
    progress: ProgressBar,
    check_idempotent: bool,
    /// Whether the terminal will show single kernels and functions.
    shows_names: bool,
    /// Whether a report will.
    reports_names: bool,
}

impl Worker {
    /// Starts the threads for a job that has `total_bytes` of input.
    pub fn start(job: &Job, total_bytes: u64) -> Result<Self, Fault> {
        let request = job.request()?;
        rayon::ThreadPoolBuilder::new()
            .num_threads(job.jobs.map_or(0, usize::from))
            .use_current_thread()
            .build_global()
            .map_err(Fault::threads)?;
        Ok(Self {
            request,
            progress: progress_bar(total_bytes),
            check_idempotent: job.check_idempotent,
            shows_names: job.diff || job.verbose(),
            reports_names: job.report.is_some(),
        })
    }

    /// Rewrites `input`, and if all is well hands `store` the result: `None` for an unchanged file.
    /// A file that `is_found` in a folder may be of any kind. `place` is where `store` will put it.
    pub fn rewrite(
        &self,
        path: &Path,
        input: &Input,
        is_found: bool,
        place: Option<Destination>,
        store: impl FnOnce(Option<Product>) -> Result<(), Fault>,
    ) -> Record {
        let visit = Visit {
            request: &self.request,
            found_as: is_found.then_some(path.as_os_str().as_bytes()),
            is_brief: !self.shows_names && !self.reports_names,
            progress: &|bytes| self.progress.inc(bytes),
        };
        let mut record = Record::unexamined(path);
        record.old_bytes = input.size();
        let stored = match input.bytes() {
            Some(bytes) => {
                let workspace = place.and_then(|place| Workspace::new(place, input));
                let (result, report) = build(&visit, bytes, workspace.as_ref());
                record.report = report;
                result.map_err(Fault::from).and_then(|result| {
                    let new = result.as_deref().unwrap_or(bytes);
                    record.new_bytes = Some(new.len() as u64);
                    if self.check_idempotent {
                        check_fixed_point(&visit, new)?;
                    }
                    input.check_is_intact()?;
                    store(result.as_ref().map(|buffer| match (buffer, &workspace) {
                        (Buffer::Lent(_), Some(workspace)) => Product::Built(buffer, workspace),
                        _ => Product::Bytes(buffer),
                    }))
                })
            }
            None => {
                let (plan, report) = visit.plan(&mut &input.file);
                record.report = report;
                let plan = plan.map_err(Fault::from);
                plan.and_then(|plan| {
                    store(
                        plan.as_ref()
                            .map(|plan| Product::Planned(plan, &visit, input)),
                    )
                })
            }
        };
        // If the input changed during the run, that is the fault to report, whatever else failed.
        let is_intact = input
            .check_is_intact()
            .inspect_err(|_| record.report.objects.clear());
        if let Err(fault) = is_intact.and(stored) {
            record.fail(fault);
        }
        if is_found && self.reports_names && !self.shows_names && !record.is_blank() {
            record.packed_objects = super::report::pack(&record.report.objects);
            if record.packed_objects.is_some() {
                record
                    .report
                    .objects
                    .iter_mut()
                    .for_each(ObjectReport::condense);
            }
        }
        record
    }
}

fn build(
    visit: &Visit,
    input: &[u8],
    workspace: Option<&Workspace>,
) -> (hotswap_rewrite::Result<Option<Buffer>>, FileReport) {
    let outcome = visit.rewrite_in(input, &|size| workspace?.lend(size));
    let is_unverified = matches!(outcome.0, Err(hotswap_rewrite::Error::Verification(_)));
    if !workspace.is_some_and(|workspace| workspace.is_lost() || is_unverified) {
        return outcome;
    }
    // The file may be to blame: a page failed, with no error code, or written bytes were reported
    // as a hole. A result on the heap has neither fault, and its plain write names any cause.
    drop((outcome, workspace.and_then(Workspace::take)));
    build(visit, input, None)
}

fn check_fixed_point(visit: &Visit, first: &[u8]) -> Result<(), Fault> {
    let quiet = Visit {
        progress: &|_| {},
        ..*visit
    };
    let (message, line) = match quiet.rewrite(first).result {
        Ok(Some(second)) if second != first => (
            "a second rewrite changes the result".to_owned(),
            format!("IDEMPOTENT: NO ({} vs {})", second.len(), first.len()),
        ),
        Ok(_) => return Ok(()),
        Err(error) => {
            let Fault {
                status, message, ..
            } = error.into();
            (
                format!("a second rewrite fails: {message}"),
                format!(
                    "FAILED: idempotent rewrite failed with status {}",
                    status as u8
                ),
            )
        }
    };
    Err(Fault {
        status: AmdStatus::Error,
        message,
        line: Some(format!("REWRITE: SUCCESS\n{line}")),
    })
}

/// Does a job whose input is a file or a pipe.
pub fn rewrite_one(job: &Job) -> Result<Record, Fault> {
    // This is decided by name before the input is opened, since another file may take the name.
    let is_in_place = job
        .destination()
        .is_some_and(|path| output::is_same_place(path, &job.input));
    let input = Input::open(&job.input)?.load(job.may_stream())?;
    if input.size() == 0 {
        return Err(Fault::read("the file is empty"));
    }
    let worker = Worker::start(job, input.size())?;
    if job.zero_size {
        return Err(Fault::invalid("--zero-size leaves no bytes to rewrite"));
    }
    let store = |product: Option<Product>| match job.destination() {
        Some(path)
            if product.is_some()
                || !(is_in_place || output::is_same_file(path, &input.metadata)) =>
        {
            output::write(
                path,
                &product.unwrap_or(Product::Copy(&input)),
                Some(&input),
                is_in_place,
            )
        }
        _ => Ok(()),
    };
    if job.excludes(Path::new(""), &job.input) {
        let mut record = Record::unexamined(&job.input);
        record.report.reason = Some("it is excluded".to_owned());
        return store(None).map(|()| record);
    }
    let file = job.destination().and_then(output::file_to_replace);
    let place = file
        .as_deref()
        .map(|file| Destination::beside(file, is_in_place));
    Ok(worker.rewrite(&job.input, &input, false, place, store))
}

fn progress_bar(total_bytes: u64) -> ProgressBar {
    if total_bytes < LONG_WORK_BYTES || !std::io::stderr().is_terminal() {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("hotswap: {wide_bar} {bytes}/{total_bytes} {elapsed}");
    let bar = ProgressBar::new(total_bytes)
        .with_style(style.expect("the template is well formed"))
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}
