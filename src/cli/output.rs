//! Writes to a path that the user named.
//!
//! A regular file is written beside its destination and renamed over it. Devices, pipes and open
//! descriptors are not ours to replace, so they are written to.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::fault::Fault;
use super::input::Input;
use super::staging::{Destination, Staged};
use super::work::Product;

/// The most symbolic links that Linux follows in one path.
const MAX_LINKS: usize = 40;

/// Writes to the file that `path` leads to. A new file gets the attributes of `original`.
pub fn write(
    path: &Path,
    product: &Product,
    original: Option<&Input>,
    is_in_place: bool,
) -> Result<(), Fault> {
    let original = original.filter(|input| input.metadata.is_file());
    let stream = if is_stdout(path) {
        stdout()
    } else if let Some(file) = replaceable_file(path) {
        return Staged::commit(vec![Staged::file(
            Destination::beside(&file, is_in_place),
            original,
            product,
        )?]);
    } else if original.is_some_and(|input| is_same_file(path, &input.metadata)) {
        Err(io::Error::other(
            "the input is replaced only under its own name",
        ))
    } else {
        File::create(path)
    };
    let mut stream = stream.map_err(|error| Fault::create(path, error))?;
    product
        .send(&mut stream)
        .map_err(|error| Fault::write(path, error))
}

/// The file that [`write`] would replace, unless it would write to a stream.
pub fn file_to_replace(path: &Path) -> Option<PathBuf> {
    replaceable_file(path).filter(|_| !is_stdout(path))
}

/// The regular file, existing or not, that `path` names once links are followed.
fn replaceable_file(path: &Path) -> Option<PathBuf> {
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return None;
    }
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else {
            return Some(path);
        };
        let folder = folder_of(&path).canonicalize().ok()?;
        // `/dev/fd/3` names an open descriptor, whose holder would never see a new file.
        if folder.starts_with("/proc") {
            return None;
        }
        path = folder.join(target);
    }
    None
}

/// The canonical path of the file that writing to `path` would make or replace.
pub fn place(path: &Path) -> Option<PathBuf> {
    let file = replaceable_file(path).filter(|_| path != Path::new("-"))?;
    Some(
        folder_of(&file)
            .canonicalize()
            .ok()?
            .join(file.file_name()?),
    )
}

/// Whether writing to one path would replace what is, or will be, under the other.
pub fn is_same_place(one: &Path, other: &Path) -> bool {
    place(one).is_some_and(|one| Some(one) == place(other))
}

/// Whether `path` is `-`, or names the pipe or file that standard output leads to.
pub fn is_stdout(path: &Path) -> bool {
    let stream = stdout().and_then(|stdout| stdout.metadata());
    // Any number of writers can share a terminal or `/dev/null`.
    let names_stream =
        |stream: Metadata| !stream.file_type().is_char_device() && is_same_file(path, &stream);
    path == Path::new("-") || stream.is_ok_and(names_stream)
}

pub fn is_same_file(path: &Path, file: &Metadata) -> bool {
    let identity = |metadata: &Metadata| (metadata.dev(), metadata.ino());
    path.metadata()
        .is_ok_and(|named| identity(&named) == identity(file))
}

/// Standard output without its line buffer.
fn stdout() -> io::Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(File::from)
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}
