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
    let missing = names
        .chain(links.map(|link| &link.name))
        .filter_map(|name| {
            let second = second_name(name.as_os_str().as_bytes(), request)?;
            let second = PathBuf::from(OsStr::from_bytes(&second));
            tree.source(&second)
                .symlink_metadata()
                .is_err()
                .then_some((name, second))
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
            && let Err(fault) = link(tree, name, &second)
        {
            record.fail(fault);
        }
        record
    };
    BTreeSet::from_iter(missing)
        .into_iter()
        .map(record)
        .collect()
}

fn link(tree: &Tree, name: &Path, second: &Path) -> Result<(), Fault> {
    let archive = tree.source(name).symlink_metadata().map_err(Fault::read)?;
    let root = tree
        .mirror
        .as_ref()
        .map_or(&tree.job.input, |mirror| &mirror.named);
    let destination = root.join(second);
    let place = match &tree.mirror {
        Some(mirror) => mirror.place(&destination),
        None => Destination::beside(&destination, false),
    };
    let target = Path::new(name.file_name().unwrap_or_default());
    Staged::commit(vec![Staged::link(place, target, &archive)?])
}
