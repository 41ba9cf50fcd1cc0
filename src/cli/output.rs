//! Writes files so that a name holds either all of its old content or all of the new.
//!
//! A regular file is written beside its destination and renamed over it. Devices, pipes and open
//! descriptors are not ours to replace, so they are written to.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{FallocateFlags, fallocate};

use super::fault::Fault;
use super::signals;

/// The most symbolic links that Linux follows in one path.
pub const MAX_LINKS: usize = 40;

/// Writes to a path that the user named, through any links. See [`replace`] for `original`.
pub fn write(path: &Path, bytes: &[u8], original: Option<&Metadata>) -> Result<(), Fault> {
    let written = if is_stdout(path) {
        stdout().and_then(|mut stdout| stdout.write_all(bytes))
    } else if let Some(file) = replaceable_file(path) {
        return replace(&file, bytes, original).map(drop);
    } else {
        let stream = File::create(path).map_err(|error| Fault::create(path, error));
        stream?.write_all(bytes)
    };
    written.map_err(|error| Fault::write(path, error))
}

/// Puts a new file under the name `path`, with the permissions of the `original` it was made from.
pub fn replace(path: &Path, bytes: &[u8], original: Option<&Metadata>) -> Result<File, Fault> {
    let _until_renamed = signals::Deferred::new();
    let mode = if original.is_some() { 0o600 } else { 0o666 };
    let temporary = temporary_beside(path, |name| {
        File::options()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(name)
    })?;
    let mut file = temporary.as_file();
    // Writing is a third quicker into reserved space. But ext4 flushes a file that is renamed over
    // another only if its space is yet to be found, and an older result must survive a power cut.
    if !path.exists() {
        let _only_a_hint = fallocate(file, FallocateFlags::empty(), 0, bytes.len() as _);
    }
    let filled = file.write_all(bytes).and_then(|()| match original {
        Some(original) => take_over(file, original, is_same_file(path, original)),
        None => Ok(()),
    });
    filled.map_err(|error| Fault::write(path, error))?;
    temporary
        .persist(path)
        .map_err(|failed| Fault::create(path, failed.error))
}

/// Puts a symbolic link to `target` under the name `path`.
pub fn replace_with_link(path: &Path, target: &Path) -> Result<(), Fault> {
    let _until_renamed = signals::Deferred::new();
    let link = temporary_beside(path, |name| std::os::unix::fs::symlink(target, name))?;
    link.persist(path)
        .map_err(|failed| Fault::create(path, failed.error))
}

fn temporary_beside<F>(
    path: &Path,
    make: impl FnMut(&Path) -> io::Result<F>,
) -> Result<tempfile::NamedTempFile<F>, Fault> {
    let made = tempfile::Builder::new()
        .prefix(".hotswap-")
        .make_in(folder_of(path), make);
    made.map_err(|error| Fault::create(path, error))
}

fn take_over(file: &File, original: &Metadata, replaces_it: bool) -> io::Result<()> {
    if replaces_it {
        // Only root may give a file away; anyone else becomes its owner, as with `sed -i`.
        let _ = std::os::unix::fs::fchown(file, Some(original.uid()), Some(original.gid()));
    }
    // A set-id bit must not pass to another owner.
    let new = file.metadata()?;
    let same_owner = (new.uid(), new.gid()) == (original.uid(), original.gid());
    let kept = if same_owner { 0o7777 } else { 0o777 };
    file.set_permissions(Permissions::from_mode(original.mode() & kept))?;
    // The only copy is about to go, so the new one must survive a power cut.
    if replaces_it { file.sync_all() } else { Ok(()) }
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

/// Whether writing to one path would replace what is, or will be, under the other.
pub fn collide(one: &Path, other: &Path) -> bool {
    let place = |path| {
        let file = replaceable_file(path)?;
        Some(
            folder_of(&file)
                .canonicalize()
                .ok()?
                .join(file.file_name()?),
        )
    };
    (is_stdout(one) && is_stdout(other)) || place(one).is_some_and(|one| Some(one) == place(other))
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

fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}
