//! What a tree holds. Symbolic links are listed and never followed.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use walkdir::WalkDir;

use super::{FileState, Tally, Tree, TreeFile};
use crate::cli::fault::Fault;
use crate::cli::work::Record;
use crate::cli::{output, staging};

/// A folder, symbolic link, device, pipe or socket.
pub struct FolderEntry {
    /// Its path within the tree.
    pub name: PathBuf,
    pub metadata: Metadata,
    pub is_excluded: bool,
}

#[derive(Default)]
pub struct Listing {
    pub(super) files: Vec<TreeFile>,
    /// Each folder comes before its content.
    pub others: Vec<FolderEntry>,
    /// The size of all that is to be searched.
    pub bytes: u64,
    /// One for each entry that cannot be read.
    pub records: Vec<Record>,
    pub tally: Tally,
}

impl Listing {
    pub(super) fn read(tree: &Tree) -> Self {
        let (job, mut listing) = (tree.job, Self::default());
        let mirror = tree
            .mirror
            .as_ref()
            .and_then(|mirror| mirror.named.metadata().ok());
        let is_in_place = job.destination().is_some() && mirror.is_none();
        let (mut by_inode, mut excluded) = (BTreeMap::new(), None::<PathBuf>);
        let mut walk = WalkDir::new(&job.input)
            .min_depth(1)
            .sort_by_file_name()
            .into_iter();
        while let Some(found) = walk.next() {
            if let Ok(found) = &found
                && !found.file_type().is_dir()
                && let Some(is_abandoned) = staging::is_abandoned(found.file_name())
            {
                if is_abandoned && is_in_place {
                    let _it_does_no_harm = std::fs::remove_file(found.path());
                }
                continue;
            }
            let (metadata, found) = match found.and_then(|found| Ok((found.metadata()?, found))) {
                Ok(pair) => pair,
                Err(error) => {
                    let path = error.path().unwrap_or(&job.input).to_owned();
                    let cause = std::io::Error::from(error).kind();
                    listing
                        .records
                        .push(Record::failed(&path, Fault::open(&path, cause)));
                    continue;
                }
            };
            let name = found.path().strip_prefix(&job.input);
            let name = name.expect("the walk starts there").to_owned();
            excluded = excluded.filter(|folder| name.starts_with(folder));
            if excluded.is_none() && job.excludes(&job.input, &name) {
                listing.tally.excluded += 1;
                excluded = Some(name.clone());
            }
            let is_excluded = excluded.is_some();
            let is_skipped = || match &mirror {
                Some(mirror) => output::is_same_file(found.path(), mirror),
                None => is_excluded,
            };
            if metadata.is_dir() && is_skipped() {
                walk.skip_current_dir();
            } else if metadata.is_file() {
                let files = &mut listing.files;
                let index = match metadata.nlink() {
                    1 => files.len(),
                    _ => *by_inode
                        .entry((metadata.dev(), metadata.ino(), is_excluded))
                        .or_insert(files.len()),
                };
                if index == files.len() {
                    listing.bytes += if is_excluded { 0 } else { metadata.len() };
                    files.push(TreeFile {
                        names: Vec::with_capacity(1),
                        is_excluded,
                        record: None,
                        state: FileState::Unexamined,
                    });
                }
                files[index].names.push(name);
            } else {
                listing.others.push(FolderEntry {
                    name,
                    metadata,
                    is_excluded,
                });
            }
        }
        listing
    }
}
