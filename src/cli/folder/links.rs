//! Symbolic links that lead out of the tree. Their targets are searched, since programs use them as
//! part of the tree, but are never written to.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::listing::FolderEntry;
use super::{Tally, Tree};
use crate::cli::console::shown;
use crate::cli::fault::Fault;
use crate::cli::input::Input;
use crate::cli::work::{Record, Worker};

/// Searches each outside file that a link names, and names each outside folder. `stale` holds the
/// canonical paths of the inputs that were rewritten.
pub(super) fn examine<'a>(
    tree: &Tree,
    entries: impl Iterator<Item = &'a FolderEntry>,
    stale: &BTreeSet<PathBuf>,
    worker: &Worker,
    records: &mut Vec<Record>,
    tally: &mut Tally,
) {
    let mut known = BTreeMap::new();
    for link in entries.filter(|entry| entry.metadata.is_symlink() && !entry.is_excluded) {
        let path = tree.source(&link.name);
        // In a mirror a link can lead elsewhere, and an absolute one back to the old code.
        let roots = tree
            .mirror
            .iter()
            .map(|mirror| &mirror.root)
            .chain([&tree.root]);
        let target = roots
            .map(|root| outside_target(root, &link.name))
            .find_map(Result::transpose);
        match target {
            Some(Err(fault)) => records.push(Record::failed(&path, fault)),
            Some(Ok(target))
                if target.is_dir()
                    && target.starts_with(&tree.root)
                    && holds_any(&target, stale) =>
            {
                let fault = Fault::refused(format!(
                    "in the mirror the link leads back to {}, which needs a rewrite: make it \
                     relative, or exclude it",
                    shown(&target)
                ));
                records.push(Record::failed(&path, fault));
            }
            Some(Ok(target)) if target.is_dir() => tally.notices.push(format!(
                "{}: the folder {} lies outside, and was not examined",
                shown(&path),
                shown(&target)
            )),
            Some(Ok(target)) if target.is_file() && !is_waived(tree, &target) => {
                let record = known
                    .entry(target)
                    .or_insert_with_key(|target| search(tree, target, worker));
                tally.searched += 1;
                records.extend((!record.is_blank()).then(|| Record {
                    path: shown(&path),
                    ..record.clone()
                }));
            }
            _ => {}
        }
    }
}

fn holds_any(folder: &Path, files: &BTreeSet<PathBuf>) -> bool {
    let mut later = files.range(folder.to_owned()..);
    later.next().is_some_and(|file| file.starts_with(folder))
}

/// Where the link `name` leads, unless that is nowhere or within `root`.
fn outside_target(root: &Path, name: &Path) -> Result<Option<PathBuf>, Fault> {
    match root.join(name).canonicalize() {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            Err(Fault::invalid(format!("cannot follow the link: {error}")))
        }
        target => Ok(target.ok().filter(|target| !target.starts_with(root))),
    }
}

fn is_waived(tree: &Tree, target: &Path) -> bool {
    let name = target.strip_prefix(&tree.root);
    name.is_ok_and(|name| {
        name.ancestors()
            .any(|name| tree.job.excludes(&tree.job.input, name))
    })
}

fn search(tree: &Tree, target: &Path, worker: &Worker) -> Record {
    let needs_work = || {
        Fault::refused(format!(
            "the link leads outside, to {}, which needs a rewrite: rewrite that file, \
             put a copy in place of the link, or exclude it",
            shown(target)
        ))
    };
    match Input::open(target).and_then(|input| input.load(tree.job.may_stream())) {
        Ok(input) => worker.rewrite(target, &input, true, None, |product| {
            product.map_or(Ok(()), |_| Err(needs_work()))
        }),
        Err(fault) => Record::failed(target, fault),
    }
}
