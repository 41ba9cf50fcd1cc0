//! Finds the code objects in a file, and puts their replacements back.
//!
//! Device code ships in layers: a code object in an offload bundle, compressed, in a host library,
//! in a wheel. Each layer has a module that opens it, hands its parts on through a [`Scope`], and,
//! if any came back changed, closes it again and reads the result back. What a rewrite does to a
//! code object is the caller's business.

mod archive;
mod bundle;
mod bytes;
mod compressed;
mod fatbin;
mod gpu;
mod host;
mod kind;
mod md5_pair;
mod out_of_reach;
mod scope;
mod wheel;
mod zip_writer;

use crate::error::{Error, Result, invalid, refused};
use crate::report::{FileReport, ObjectReport, Status};
use crate::target::Processor;
use kind::Kind;
use scope::{Findings, Job, Scope};

/// Rewrites one code object and fills in its report; `None` means that it stays as it is.
pub(crate) type Rewriter<'a> =
    dyn Fn(&[u8], &mut ObjectReport) -> Result<Option<Vec<u8>>> + Sync + 'a;

/// Real files reach 4: an entry of a bundle of a member of an archive in a wheel.
const MAX_DEPTH: usize = 8;

/// Passes each code object for `processor` through `rewriter`, and rebuilds the file around them.
pub(crate) fn rewrite(
    input: &[u8],
    processor: Processor,
    rewriter: &Rewriter,
    progress: &(dyn Fn(u64) + Sync),
) -> (Result<Option<Vec<u8>>>, FileReport) {
    let kind = Kind::of(input);
    let job = Job::new(input, processor, rewriter, progress);
    let (output, found) = job.run(|scope| open(input, &kind, scope));
    let result = match found.failure() {
        Some(error) => Err(error),
        None if is_taken(input, &kind, &found) => Ok(output),
        None if matches!(kind, Kind::CodeObject(_)) => Err(invalid!(
            "the input is {kind}, but the request is for {processor}"
        )),
        None if matches!(kind, Kind::Host { .. }) => {
            Err(invalid!("the input is {kind} with no AMDGPU device code"))
        }
        None => Err(invalid!(
            "the input is {kind}, not an AMDGPU code object or a container of one"
        )),
    };
    let (status, reason) = match &result {
        Ok(Some(_)) => (Status::Rewritten, remark(&kind, processor, &found)),
        Ok(None) => (Status::Unchanged, remark(&kind, processor, &found)),
        Err(error) => (Status::Refused, Some(error.to_string())),
    };
    let report = FileReport {
        kind: kind.label().into(),
        status,
        reason,
        objects: found.objects,
    };
    (result, report)
}

/// Whether `input` is a container, or holds device code that a request for `processor` concerns.
pub(crate) fn may_hold_code(input: &[u8], processor: Processor) -> bool {
    match Kind::of(input) {
        Kind::Bundle | Kind::Archive | Kind::Wheel => true,
        Kind::Host { .. } if host::has_fatbin(input) => true,
        kind => {
            let job = Job::new(input, processor, &|_, _| Ok(None), &|_| {});
            let (_, found) = job.run(|scope| {
                scope.depth += 1;
                open(input, &kind, scope)
            });
            !found.objects.is_empty() || found.failure().is_some()
        }
    }
}

/// Rewrites a member of an archive or wheel. One that holds none of our code is left as it is.
fn rewrite_member(member: &[u8], scope: &mut Scope) -> Result<Option<Vec<u8>>> {
    if scope.depth > MAX_DEPTH {
        return Err(invalid!(
            "containers are nested past the limit of {MAX_DEPTH} levels"
        ));
    }
    open(member, &Kind::of(member), scope)
}

fn open(input: &[u8], kind: &Kind, scope: &mut Scope) -> Result<Option<Vec<u8>>> {
    match kind {
        Kind::CodeObject(gpu) if scope.meets(gpu) => return Ok(scope.rewrite_object(input)),
        Kind::Bundle => return fatbin::rewrite(input, scope),
        Kind::Host { .. } => return host::rewrite(input, kind, scope),
        Kind::Archive => return archive::rewrite(input, scope),
        Kind::Wheel => return wheel::rewrite(input, scope),
        Kind::ThinArchive => {
            return Err(refused!(
                "a thin archive only names its members: rewrite those files and build it again"
            ));
        }
        Kind::OffloadBinary => out_of_reach::offload_binaries(input, scope)?,
        Kind::Kpack => out_of_reach::kpack_archive(input, scope)?,
        Kind::Bitcode => out_of_reach::host_bitcode(input)?,
        Kind::Other(_) => out_of_reach::embedded(input, &kind.to_string(), scope)?,
        Kind::CodeObject(_) | Kind::Zip => {}
    }
    Ok(None)
}

/// Whether a file that was asked for by name, and raised no failure, is of a kind that we take.
fn is_taken(input: &[u8], kind: &Kind, found: &Findings) -> bool {
    match kind {
        Kind::CodeObject(_) => !found.objects.is_empty(),
        Kind::Host { .. } => !found.gpus.is_empty() || host::has_fatbin(input),
        Kind::ThinArchive | Kind::Zip | Kind::Bitcode | Kind::Other(_) => false,
        Kind::Bundle | Kind::Archive | Kind::Wheel | Kind::OffloadBinary | Kind::Kpack => true,
    }
}

/// What the reader of a successful report should know about code that was left alone.
fn remark(kind: &Kind, processor: Processor, found: &Findings) -> Option<String> {
    if let (Kind::CodeObject(_), [object]) = (kind, &found.objects[..]) {
        return object.reason.clone();
    }
    let mut remarks = Vec::new();
    if found.gpus.is_empty() {
        remarks.push("it holds no device code".to_owned());
    } else if found.objects.is_empty() {
        let held: Vec<_> = found.gpus.iter().map(ToString::to_string).collect();
        remarks.push(format!(
            "it holds no code for {processor}, only for {}",
            held.join(", ")
        ));
    }
    if processor != Processor::Generic && found.gpus.iter().any(gpu::Gpu::is_generic) {
        remarks.push(format!(
            "its {} code, which {processor} can run too, is left alone",
            Processor::Generic
        ));
    }
    (!remarks.is_empty()).then(|| remarks.join("; "))
}

/// Fails with [`Error::Verification`] unless a rebuilt container reads back as `claim` says.
fn confirm(holds: bool, claim: &str) -> Result<()> {
    match holds {
        true => Ok(()),
        false => Err(Error::Verification(format!("it is not so that {claim}"))),
    }
}

/// An error met while reading our own output is our fault, not the input's.
fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::Verification(format!("the rebuilt container cannot be read: {error}"))
}
