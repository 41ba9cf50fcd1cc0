//! Files of a tree that have a `gfx1250-strict` twin.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hotswap_rewrite::tree::{Holdings, serving_twin};
use hotswap_rewrite::{Request, printable};

use super::listing::FolderEntry;
use super::{FileState, Tree, TreeFile};
use crate::cli::input::{Input, Stamp};
use crate::cli::work::Record;

/// Settles each file that its twin serves for or stands in the way of, so that it is not examined.
/// Returns the links that are settled likewise, and adds a record for each that fails.
pub(super) fn compare<'a>(
    tree: &Tree,
    request: &Request,
    files: &mut [TreeFile],
    others: &'a [FolderEntry],
    records: &mut Vec<Record>,
) -> BTreeSet<&'a Path> {
    let twin_of = |name: &Path| {
        serving_twin(name.as_os_str().as_bytes(), request, |name| {
            holdings(&tree.source(Path::new(OsStr::from_bytes(name))))
        })
    };
    // A file is rewritten after all if the target can reach it by a name that has no twin.
    let (mut settled, mut reached) = (BTreeSet::new(), BTreeSet::new());
    let is_link = |entry: &&FolderEntry| entry.metadata.is_symlink() && !entry.is_excluded;
    for FolderEntry { name, .. } in others.iter().filter(is_link) {
        match twin_of(name) {
            Ok(None) => reached.extend(tree.source(name).canonicalize()),
            twin => {
                settled.insert(name.as_path());
                let fail = |error: hotswap_rewrite::Error| {
                    Record::failed(&tree.source(name), error.into())
                };
                records.extend(twin.err().map(fail));
            }
        }
    }
    for file in files.iter_mut().filter(|file| !file.is_excluded) {
        let twins: Result<Vec<_>, _> = file.names.iter().map(|name| twin_of(name)).collect();
        let is_reached = |name| reached.contains(&tree.root.join(name));
        let path = tree.source(&file.names[0]);
        match twins.map(Option::<Vec<_>>::from_iter) {
            Err(error) => file.fail(error.into()),
            Ok(Some(twins)) if !file.names.iter().any(is_reached) => {
                let Ok(metadata) = path.metadata() else {
                    continue;
                };
                let mut record = Record::unexamined(&path);
                let twin = printable(&twins[0]);
                record.report.reason = Some(format!("a gfx1250-strict GPU loads {twin} instead"));
                file.record = Some(record.into());
                file.state = FileState::Fit(Stamp::of(&metadata));
            }
            Ok(_) => {}
        }
    }
    settled
}

fn holdings(path: &Path) -> Option<Holdings> {
    path.symlink_metadata().ok()?;
    // Opening a pipe would block.
    let input = path.is_file().then(|| Input::open(path)?.load(true));
    let read = |input: Input| input.bytes().map(Holdings::of);
    Some(
        input
            .and_then(Result::ok)
            .and_then(read)
            .unwrap_or_default(),
    )
}
