//! The entry point: the bytes of a file and a request in, bytes and a report out.

use crate::error::{Error, Result};
use crate::report::{FileReport, Status};
use crate::request::Request;
use crate::tree::Visit;
use crate::{container, guest};

/// What [`rewrite`] made of a file.
#[derive(Debug)]
pub struct Outcome {
    /// The new file, or `None` if the input is already fit, byte for byte.
    pub result: Result<Option<Vec<u8>>>,
    /// What was found and done; it is filled on failure too.
    pub report: FileReport,
}

/// Rewrites a code object, or every code object for the requested processor in a container.
///
/// The kind of file is recognised by its content, and the result is of the same kind.
pub fn rewrite(input: &[u8], request: &Request) -> Outcome {
    rewrite_with_progress(input, request, &|_| {})
}

/// [`rewrite`] without the report, which costs time and a copy of every name.
///
/// # Errors
/// Those of [`Outcome::result`].
pub fn rewrite_bytes(input: &[u8], request: &Request) -> Result<Option<Vec<u8>>> {
    let mut request = request.clone();
    (request.list_kernels, request.list_patches) = (false, false);
    rewrite(input, &request).result
}

/// [`rewrite`], calling `progress` with counts of input bytes as they are finished.
///
/// The counts add up to at most `input.len()`, and may come from any thread.
pub fn rewrite_with_progress(
    input: &[u8],
    request: &Request,
    progress: &(dyn Fn(u64) + Sync),
) -> Outcome {
    let visit = Visit {
        request,
        found_as: None,
        is_brief: false,
        progress,
    };
    visit.rewrite(input)
}

/// Whether a file met in a folder should go to [`rewrite`].
///
/// The others (text, images, code for other GPUs, host files and archives with no device code)
/// are to be carried over untouched.
pub fn may_hold_code(input: &[u8], request: &Request) -> bool {
    let search = || container::may_hold_code(input, request);
    // A file that could not be searched goes on to `rewrite`, which names the cause.
    guest::run(input, request, search).unwrap_or(true)
}

/// The outcome of a call that could not start, or that panicked.
pub(crate) fn unexamined<R>(error: Error) -> (Result<R>, FileReport) {
    let report = FileReport {
        kind: "unknown".into(),
        status: Status::Refused,
        reason: Some(error.to_string()),
        ..FileReport::default()
    };
    (Err(error), report)
}
