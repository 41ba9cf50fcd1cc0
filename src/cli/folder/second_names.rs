//! Links that let AMD's reader find a retargeted kpack archive by the new target's name.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hotswap_rewrite::Request;
use hotswap_rewrite::report::Status;
use hotswap_rewrite::tree::second_name;

use super::listing::FolderEntry;
use super::{FileState, Tree, TreeFile};
use crate::cli::console::shown;
use crate::cli::fault::Fault;
use crate::cli::output::folder_of;
use crate::cli::staging::{Destination, Staged};
use crate::cli::work::Record;

/// Makes each link that is missing, if the job writes anything, and returns a record for each.
pub(super) fn add(
    tree: &Tree,
    request: &Request,
    files: &[TreeFile],
    others: &[FolderEntry],
) -> Vec<Record> {
    let is_done =
        |file: &&TreeFile| matches!(file.state, FileState::Fit(_) | FileState::Rewritten(..));
    let links = others
        .iter()
        .filter(|entry| entry.metadata.is_symlink() && !entry.is_excluded);
    let names = files.iter().filter(is_done).flat_map(|file| &file.names);
    let seconds = names
        .chain(links.map(|link| &link.name))
        .filter_map(|name| Some((name, second_path(name, request)?)));
    let (missing, taken): (BTreeSet<_>, BTreeSet<_>) =
        seconds.partition(|(_, second)| tree.source(second).symlink_metadata().is_err());
    // A link that is carried over to a mirror can lose its target.
    let broken = taken.iter().filter(|(_, second)| {
        let copy = tree.destination(second);
        tree.source(second).is_file() && copy.is_symlink() && !copy.is_file()
    });
    let broken = broken.map(|(_, second)| {
        let why = "in the mirror the link leads to no archive: put a copy in its place";
        Record::failed(&tree.source(second), Fault::refused(why.to_owned()))
    });
    let record = |(name, second): (&PathBuf, PathBuf)| {
        let mut record = Record::unexamined(&tree.source(&second));
        record.report.kind = "link".into();
        record.report.status = Status::Rewritten;
        let archive = shown(&tree.source(name));
        record.report.reason = Some(format!(
            "a link to {archive}, by which a gfx1250-strict GPU finds it"
        ));
        if tree.job.destination().is_some()
            && let Err(fault) = link(tree, request, name, &second)
        {
            record.fail(fault);
        }
        record
    };
    missing.into_iter().map(record).chain(broken).collect()
}

/// The other path that a kpack archive at `path` must have.
pub fn second_path(path: &Path, request: &Request) -> Option<PathBuf> {
    let second = second_name(path.as_os_str().as_bytes(), request)?;
    Some(OsStr::from_bytes(&second).into())
}

/// Whether `path` is a link such as [`add`] makes.
pub(super) fn is_own_link(path: &Path, request: &Request) -> bool {
    let second = path
        .read_link()
        .ok()
        .and_then(|target| second_path(&target, request));
    second.is_some_and(|second| Some(second.as_os_str()) == path.file_name())
}

fn link(tree: &Tree, request: &Request, name: &Path, second: &Path) -> Result<(), Fault> {
    let archive = tree.source(name).symlink_metadata().map_err(Fault::read)?;
    let destination = tree.destination(second);
    let place = match &tree.mirror {
        Some(mirror) => {
            // Links in a mirror are never followed.
            let folder = folder_of(&destination).canonicalize().ok();
            if folder.as_deref() != mirror.root.join(second).parent() {
                return Err(Fault::invalid("its folder cannot be made"));
            }
            mirror.place(&destination)
        }
        None => Destination::beside(&destination, false),
    };
    if is_own_link(&destination, request) {
        return Ok(());
    }
    if destination.symlink_metadata().is_ok() {
        return Err(Fault::refused(format!(
            "{} is in the way of the link by which a gfx1250-strict GPU finds {}: move it away",
            shown(&destination),
            shown(&tree.destination(name))
        )));
    }
    let target = Path::new(name.file_name().unwrap_or_default());
    Staged::commit(vec![Staged::link(place, target, &archive)?])
}
