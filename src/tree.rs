//! What it takes to rewrite a whole folder tree: files that were found and not asked for by name,
//! archives too large for memory, and the files that list the digests of others.

use std::io::{self, Read, Seek, Write};

use crate::container::{self, Settings};
use crate::error::Result;
use crate::file::{Outcome, unexamined};
use crate::guest;
use crate::report::FileReport;
use crate::request::Request;
use crate::rewrite::{Interference, rewrite_object};

pub use crate::container::digests::{Change, Listings, Settled, Update, settle};
pub use crate::container::kpack::second_name;
pub use crate::container::stream::{HEAD_SIZE, Plan, is_stream};

/// How one file is to be treated.
pub struct Visit<'a> {
    /// What is asked for.
    pub request: &'a Request,
    /// The name under which the file was found. Such a file may be of any kind, or a damaged
    /// archive, and passes if it holds no code that needs work. `None` if the user named it.
    pub found_as: Option<&'a [u8]>,
    /// Whether to [condense](crate::report::ObjectReport::condense) the report of each object.
    pub is_brief: bool,
    /// Takes counts of input bytes as they are finished.
    pub progress: &'a (dyn Fn(u64) + Sync),
}

impl Visit<'_> {
    /// Like [`rewrite`](crate::rewrite()). A file with no device code has no reason in its report.
    pub fn rewrite(&self, input: &[u8]) -> Outcome {
        let (result, report) = (self.with(input.len(), |settings| {
            container::rewrite_file(input, settings)
        }))
        .unwrap_or_else(unexamined);
        Outcome { result, report }
    }

    /// Reads a file for which [`is_stream`] holds, one member at a time. `None` means that it is fit.
    pub fn plan(
        &self,
        input: &mut (impl Read + Seek + Send),
    ) -> (Result<Option<Plan>>, FileReport) {
        (self.with(usize::MAX, |settings| {
            container::plan_stream(input, settings)
        }))
        .unwrap_or_else(unexamined)
    }

    /// Carries out the `plan` for `input`, and reads the result back from `output`.
    ///
    /// # Errors
    /// A file cannot be read or written, or `input` is no longer what was planned for.
    pub fn write(
        &self,
        plan: &Plan,
        input: &mut (impl Read + Seek + Send),
        output: &mut (impl Read + Write + Seek + Send),
    ) -> io::Result<()> {
        (self.with(usize::MAX, |settings| plan.write(input, output, settings)))
            .map_err(io::Error::other)?
    }

    fn with<R: Send>(&self, size: usize, work: impl FnOnce(Settings) -> R + Send) -> Result<R> {
        guest::run_for(size, self.request, || {
            work(Settings {
                request: self.request,
                rewriter: &|object, report| {
                    let result =
                        rewrite_object(object, self.request, Interference::default(), report);
                    if self.is_brief {
                        report.condense();
                    }
                    result
                },
                progress: self.progress,
                found_as: self.found_as,
            })
        })
    }
}
