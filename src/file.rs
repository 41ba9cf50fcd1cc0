//! The entry point: the bytes of a file and a request in, bytes and a report out.

use crate::container;
use crate::error::Result;
use crate::report::FileReport;
use crate::request::Request;
use crate::rewrite::{Interference, check_bare_file, rewrite_object};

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

/// [`rewrite`], calling `progress` with counts of input bytes as they are finished.
///
/// The counts add up to at most `input.len()`, and may come from any thread.
pub fn rewrite_with_progress(
    input: &[u8],
    request: &Request,
    progress: &(dyn Fn(u64) + Sync),
) -> Outcome {
    let rewriter = |object: &[u8], report: &mut _| {
        let output = rewrite_object(object, request, Interference::default(), report)?;
        if std::ptr::eq(object, input) {
            check_bare_file(object, report)?;
        }
        Ok(output)
    };
    let (result, report) = container::rewrite(input, request.processor(), &rewriter, progress);
    Outcome { result, report }
}

/// Whether a file met in a folder should go to [`rewrite`].
///
/// The others (text, images, code for other GPUs, host files with no device code, zip files that
/// are no wheel) are to be carried over untouched.
pub fn may_hold_code(input: &[u8], request: &Request) -> bool {
    container::may_hold_code(input, request.processor())
}
