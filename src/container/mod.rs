//! Finds the code objects in a file, and puts their replacements back.
//!
//! Device code ships in layers: a code object in an offload bundle, compressed, in a host library,
//! in a wheel. Each format has a module, and a line in the table of [`formats`]. The module opens
//! its layer, hands the parts on through a [`Scope`], and, if any came back changed, closes it again
//! and reads the result back. What a rewrite does to a code object is the caller's business.

mod aks2;
mod allowance;
mod archive;
mod bundle;
mod bytes;
mod code_object;
mod compressed;
mod deb;
pub(crate) mod digests;
mod embedded;
mod fatbin;
mod formats;
mod gpu;
mod host;
pub(crate) mod kpack;
mod md5_pair;
mod member;
mod offload;
mod out_of_reach;
mod record;
mod roles;
mod row;
mod scope;
mod sqlite;
pub(crate) mod stream;
mod tar;
mod tar_twins;
pub(crate) mod twins;
mod zip;

use std::io::{Read, Seek};

use crate::buffer::Buffer;
use crate::error::{Error, Result, invalid};
use crate::report::{FileReport, ObjectReport, Status};
use crate::request::Request;
use crate::target::Processor;
use formats::{Format, describe};
use gpu::Gpu;
use scope::{FileContext, Findings, Scope};

/// Rewrites one code object and fills in its report; `None` means that it stays as it is.
pub(crate) type Rewriter<'a> =
    dyn Fn(&[u8], &mut ObjectReport) -> Result<Option<Buffer>> + Sync + 'a;

/// What the caller wants of one file.
#[derive(Clone, Copy)]
pub(crate) struct Settings<'a> {
    pub(crate) request: &'a Request,
    pub(crate) rewriter: &'a Rewriter<'a>,
    pub(crate) progress: &'a (dyn Fn(u64) + Sync),
    /// The file's name if it was met in a folder, and `None` if it was asked for.
    pub(crate) found_as: Option<&'a [u8]>,
}

/// Whether `input` holds device code that `request` concerns, or cannot be searched.
pub(crate) fn may_hold_code(input: &[u8], request: &Request) -> bool {
    let settings = Settings {
        request,
        rewriter: &|_, _| Ok(None),
        progress: &|_| {},
        found_as: Some(b""),
    };
    let (result, report) = rewrite_file(input, settings);
    result.is_err() || !report.objects.is_empty()
}

/// Whether `input` is a code object, and no container.
pub(crate) fn is_code_object(input: &[u8]) -> bool {
    Gpu::of_object(input).is_some()
}

/// Passes each code object that the request concerns through the rewriter, and rebuilds the file
/// around them.
pub(crate) fn rewrite_file(
    input: &[u8],
    settings: Settings,
) -> (Result<Option<Buffer>>, FileReport) {
    let format = Format::of(input);
    let context = FileContext::new(input.len() as u64, settings);
    let (output, mut found) = context.run(|scope| match format.is_code_object() {
        true => code_object::rewrite_in_buffer(input, scope),
        false => Ok(format.open(input, scope)?.map(Buffer::Heap)),
    });
    if settings.found_as.is_none() && found.failure().is_none() && found.objects.is_empty() {
        let complaint = wrong_kind(input, format, settings.request.processor(), &found);
        found.failures.extend(complaint);
    }
    conclude(format, output, found, settings)
}

pub(crate) fn plan_stream(
    input: &mut (impl Read + Seek),
    settings: Settings,
) -> (Result<Option<stream::Plan>>, FileReport) {
    let measured = stream::head_and_size(input);
    let (head, size) = measured.as_ref().map_or((&[][..], 0), |m| (&m.0, m.1));
    let (plan, found) = FileContext::new(size, settings).run(|scope| match &measured {
        Ok(_) => stream::Plan::new(input, &[], scope),
        Err(error) => Err(stream::cannot_read(error)),
    });
    conclude(Format::of(head), plan, found, settings)
}

/// Rewrites a part of a container. One that holds none of our code is left as it is.
fn rewrite_member(member: &[u8], scope: &mut Scope) -> Result<Option<Vec<u8>>> {
    Format::of(member).open(member, scope)
}

/// The complaint about a file that was asked for by name, holds none of our code and is no container.
fn wrong_kind(input: &[u8], format: &Format, wanted: Processor, found: &Findings) -> Option<Error> {
    let kind = describe(input);
    if Gpu::of_object(input).is_some() {
        Some(invalid!(
            "the input is {kind}, but the request is for {wanted}"
        ))
    } else if host::is_host(input) {
        (found.gpus.is_empty() && !host::refers_to_device_code(input))
            .then(|| invalid!("the input is {kind} with no AMDGPU device code"))
    } else {
        (!format.is_container()).then(|| {
            invalid!("the input is {kind}, not an AMDGPU code object or a container of one")
        })
    }
}

fn conclude<R>(
    format: &Format,
    output: Option<R>,
    found: Findings,
    settings: Settings,
) -> (Result<Option<R>>, FileReport) {
    let result = found.failure().map_or(Ok(output), Err);
    let (status, reason) = match &result {
        Ok(Some(_)) => (Status::Rewritten, remark(&found, settings)),
        Ok(None) => (Status::Unchanged, remark(&found, settings)),
        Err(error) => (Status::Refused, Some(error.to_string())),
    };
    let report = FileReport {
        kind: format.label.into(),
        status,
        reason,
        objects: found.objects,
    };
    (result, report)
}

/// What the reader of a successful report should know about code that was left alone.
fn remark(found: &Findings, settings: Settings) -> Option<String> {
    match &found.objects[..] {
        [bare] if bare.name.is_empty() => bare.reason.clone(),
        [] if found.gpus.is_empty() => settings
            .found_as
            .is_none()
            .then(|| "it holds no device code".to_owned()),
        [] => {
            let held: Vec<_> = found.gpus.iter().map(ToString::to_string).collect();
            let (wanted, held) = (settings.request.processor(), held.join(", "));
            Some(format!("it holds no code for {wanted}, only for {held}"))
        }
        _ => None,
    }
}

/// Fails with [`Error::Verification`] unless a rebuilt container reads back as `claim` says.
fn confirm(holds: bool, claim: &str) -> Result<()> {
    match holds {
        true => Ok(()),
        false => Err(Error::Verification(format!("cannot confirm that {claim}"))),
    }
}

/// An error met while reading our own output is our fault, not the input's.
fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::Verification(format!("the rebuilt container cannot be read: {error}"))
}
