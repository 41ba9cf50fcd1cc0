//! What it takes to rewrite a whole folder tree: files that were found and not asked for by name,
//! archives too large for memory, and the files that list the digests of others.

use std::io::{self, Read, Seek, Write};

use crate::buffer::HEAP;
use crate::container::{self, Rewriter, Settings};
use crate::error::Result;
use crate::file::{Outcome, unexamined};
use crate::guest;
use crate::report::{FileReport, ObjectReport};
use crate::request::Request;
use crate::rewrite::{Interference, check_bare_file, rewrite_object};

pub use crate::buffer::{Buffer, Lender, Lent, Memory};
pub use crate::container::digests::{FileChange, Listings, Settled, Update, settle};
pub use crate::container::kpack::second_name;
pub use crate::container::stream::{HEAD_SIZE, Plan, is_stream};
pub use crate::container::twins::{Holdings, serving_twin};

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
        let (result, report) = self.rewrite_in(input, HEAP);
        let result = result.map(|output| output.map(Buffer::into_vec));
        Outcome { result, report }
    }

    /// [`rewrite`](Self::rewrite), with `lender` asked for the memory of the result if `input` is a
    /// code object and nothing more.
    pub fn rewrite_in(&self, input: &[u8], lender: Lender) -> (Result<Option<Buffer>>, FileReport) {
        let is_named_object = self.found_as.is_none() && container::is_code_object(input);
        let rewriter = |object: &[u8], report: &mut _| {
            let lender = if std::ptr::eq(object, input) {
                lender
            } else {
                HEAP
            };
            let output = self.rewrite_object(object, lender, report)?;
            if is_named_object {
                check_bare_file(object, report)?;
            }
            Ok(output)
        };
        let work = || container::rewrite_file(input, self.settings(&rewriter));
        guest::run(input, self.request, work).unwrap_or_else(unexamined)
    }

    /// Reads a file for which [`is_stream`] holds, one member at a time. `None` means that it is fit.
    pub fn plan(
        &self,
        input: &mut (impl Read + Seek + Send),
    ) -> (Result<Option<Plan>>, FileReport) {
        self.streaming(|settings| container::plan_stream(input, settings))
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
        self.streaming(|settings| plan.write(input, output, settings))
            .map_err(io::Error::other)?
    }

    fn streaming<R: Send>(&self, work: impl FnOnce(Settings) -> R + Send) -> Result<R> {
        let rewriter = |object: &[u8], report: &mut _| self.rewrite_object(object, HEAP, report);
        guest::run_for(usize::MAX, self.request, || work(self.settings(&rewriter)))
    }

    fn rewrite_object(
        &self,
        object: &[u8],
        lender: Lender,
        report: &mut ObjectReport,
    ) -> Result<Option<Buffer>> {
        let result = rewrite_object(
            object,
            self.request,
            lender,
            Interference::default(),
            report,
        );
        if self.is_brief {
            report.condense();
        }
        result
    }

    fn settings<'a>(&'a self, rewriter: &'a Rewriter<'a>) -> Settings<'a> {
        Settings {
            request: self.request,
            rewriter,
            progress: self.progress,
            found_as: self.found_as,
        }
    }
}
