//! One file's way through the command: read, rewrite, check again, write.

use std::io::IsTerminal;
use std::path::Path;
use std::time::Duration;

use hotswap_rewrite::report::{self, Change, FileReport};
use hotswap_rewrite::{Outcome, Request};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::arguments::Job;
use super::console::shown;
use super::fault::Fault;
use super::input::Input;
use super::verdict::Status;
use super::{memory, output, signals};

/// Less input than this is done before a progress bar could be read.
const LONG_WORK_BYTES: u64 = 4 << 20;

/// What became of one file.
pub struct Record {
    pub path: String,
    pub report: FileReport,
    /// The size of the file and of its result.
    pub bytes: Change,
    pub fault: Option<Fault>,
}

impl Record {
    /// A file that did not get as far as the rewrite.
    pub fn failed(path: &Path, fault: Fault) -> Self {
        let report = FileReport {
            kind: "unknown".into(),
            ..FileReport::default()
        };
        let mut record = Self {
            path: shown(path),
            report,
            bytes: Change::default(),
            fault: None,
        };
        record.fail(fault);
        record
    }

    fn fail(&mut self, fault: Fault) {
        self.report.status = report::Status::Refused;
        self.report.reason = Some(fault.message.clone());
        self.fault = Some(fault);
    }

    pub fn is_rewritten(&self) -> bool {
        self.report.status == report::Status::Rewritten
    }

    /// The file, and within it the object.
    pub fn place_of(&self, object: &report::ObjectReport) -> String {
        match object.name.as_str() {
            "" => self.path.clone(),
            name => format!("{}: {name}", self.path),
        }
    }
}

/// What all files of a run share.
pub struct Worker {
    pub request: Request,
    pub progress: ProgressBar,
    check_idempotent: bool,
}

impl Worker {
    /// Starts the threads for a job that has `total_bytes` of input.
    pub fn start(job: &Job, total_bytes: u64) -> Result<Self, Fault> {
        let request = job.request()?;
        memory::tune();
        let _inherited_by_new_threads = signals::Deferred::new();
        rayon::ThreadPoolBuilder::new()
            .num_threads(job.jobs.map_or(0, usize::from))
            .use_current_thread()
            .build_global()
            .map_err(|error| {
                Fault::invalid(format!("cannot start threads (see --jobs): {error}"))
            })?;
        Ok(Self {
            request,
            progress: progress_bar(total_bytes),
            check_idempotent: job.check_idempotent,
        })
    }

    /// Rewrites `input`, and if all is well hands `store` the result: `None` for an unchanged file.
    pub fn rewrite(
        &self,
        path: &Path,
        input: &[u8],
        store: impl FnOnce(Option<&[u8]>) -> Result<(), Fault>,
    ) -> Record {
        let advance = |bytes| self.progress.inc(bytes);
        let Outcome { result, report } =
            hotswap_rewrite::rewrite_with_progress(input, &self.request, &advance);
        let size = input.len() as u64;
        let bytes = Change {
            old: size,
            new: size,
        };
        let mut record = Record {
            path: shown(path),
            report,
            bytes,
            fault: None,
        };
        let stored = result.map_err(Fault::from).and_then(|result| {
            if let Some(result) = &result {
                record.bytes.new = result.len() as u64;
            }
            if self.check_idempotent {
                self.check_fixed_point(result.as_deref().unwrap_or(input))?;
            }
            store(result.as_deref())
        });
        if let Err(fault) = stored {
            record.fail(fault);
        }
        record
    }

    fn check_fixed_point(&self, first: &[u8]) -> Result<(), Fault> {
        let (message, line) = match hotswap_rewrite::rewrite(first, &self.request).result {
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
            status: Status::Error,
            message,
            line: Some(format!("REWRITE: SUCCESS\n{line}")),
        })
    }
}

/// Does a job whose input is a file or a pipe.
pub fn rewrite_one(job: &Job) -> Result<Record, Fault> {
    let input = Input::open(&job.input)?;
    if input.is_empty() {
        return Err(Fault::read("the file is empty"));
    }
    let worker = Worker::start(job, input.len() as u64)?;
    if job.zero_size {
        return Err(Fault::invalid("--zero-size leaves no bytes to rewrite"));
    }
    Ok(
        worker.rewrite(&job.input, &input, |result| match job.destination() {
            Some(path) if result.is_some() || !output::is_same_file(path, &input.metadata) => {
                let original = Some(&input.metadata).filter(|metadata| metadata.is_file());
                output::write(path, result.unwrap_or(&input), original)
            }
            _ => Ok(()),
        }),
    )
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
