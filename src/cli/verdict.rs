//! The last lines and the exit code. Existing lit suites match the wording of AMD's driver.

use std::process::ExitCode;

use clap::ValueEnum;

use super::arguments::Job;
use super::fault::Fault;
use super::work::Record;
use super::{console, summary};

#[derive(Clone, Copy)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    BadInput = 2,
    WorkFound = 3,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// The statuses of AMD's library, in the order of their numbers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
#[value(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum AmdStatus {
    Success,
    Error,
    InvalidArgument,
    OutOfResources,
}

impl AmdStatus {
    /// The status of a whole run. A refusal outranks bad input.
    pub fn of(records: &[Record]) -> Self {
        let faults = records.iter().filter_map(|record| record.fault.as_ref());
        faults
            .map(|fault| fault.status)
            .min()
            .unwrap_or(Self::Success)
    }

    pub fn name(self) -> &'static str {
        ["SUCCESS", "ERROR", "INVALID_ARGUMENT", "OUT_OF_RESOURCES"][self as usize]
    }
}

/// Adds the line that AMD's driver prints for a fault, if there is one, and gives the exit code.
pub fn of_fault(lines: &mut String, fault: &Fault) -> Exit {
    lines.extend(fault.line.iter().flat_map(|line| [line, "\n"]));
    match fault.status {
        AmdStatus::InvalidArgument => Exit::BadInput,
        _ => Exit::Failed,
    }
}

/// Adds the lines that say what became of the files, and gives the exit code.
pub fn of_records(lines: &mut String, job: &Job, records: &[Record], is_folder: bool) -> Exit {
    if let [
        Record {
            fault: Some(fault), ..
        },
    ] = records
        && fault.line.is_some()
    {
        return of_fault(lines, fault);
    }
    let mut say = |line: &str| lines.extend([line, "\n"]);
    let status = AmdStatus::of(records);
    let result = format!("RESULT: {}", status.name());
    let changed = records.iter().find(|record| record.is_rewritten());
    if job.check {
        for need in records.iter().flat_map(summary::needs) {
            say(&format!("NEEDED: {need}"));
        }
    }
    let exit = match (status, job.expect_status, changed) {
        (_, Some(expected), _) => {
            say(&result);
            if expected != status {
                let (expected, status) = (expected.name(), status.name());
                say(&format!("FAILED: expected status {expected}, saw {status}"));
                return Exit::Failed;
            }
            Exit::Done
        }
        (AmdStatus::InvalidArgument, ..) => {
            say(&result);
            // Suites written for AMD's driver pipe a bare query to FileCheck, and need exit 0.
            if job.asks_for_product() || is_folder {
                Exit::BadInput
            } else {
                Exit::Done
            }
        }
        (AmdStatus::Error | AmdStatus::OutOfResources, ..) => {
            say(&format!(
                "FAILED: unexpected error status {}",
                status.name()
            ));
            Exit::Failed
        }
        (_, _, Some(_)) if job.check => Exit::WorkFound,
        _ if job.output.is_none() && (job.dump.is_some() || job.check_idempotent) => {
            say("REWRITE: SUCCESS");
            Exit::Done
        }
        (_, _, Some(record)) if !job.asks_for_product() => {
            console::error(
                "the input needs a rewrite: use --output to write it, or --check to list it",
            );
            say(&match (record.old_bytes, record.new_bytes) {
                (old, Some(new)) if new != old => {
                    format!("FAILED: output size {new} != input size {old}")
                }
                _ => "FAILED: output content differs from input".to_owned(),
            });
            Exit::Failed
        }
        _ => {
            say(&result);
            Exit::Done
        }
    };
    if job.check_idempotent && status == AmdStatus::Success {
        say("IDEMPOTENT: YES");
    }
    exit
}
