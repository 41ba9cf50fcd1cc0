//! Puts the results in their places, with the listings of their digests.
//!
//! A listing is renamed before the files that it lists. If the run is killed in between, the next
//! run finds the old files and rewrites them to the very bytes that the listing describes.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use hotswap_rewrite::tree;

use super::listing::FolderEntry;
use super::{FileState, Tally, Tree, TreeFile};
use crate::cli::console::shown;
use crate::cli::fault::Fault;
use crate::cli::input::Input;
use crate::cli::signals;
use crate::cli::staging::Staged;
use crate::cli::work::Product;

/// The new version of each listing under its names, and the files that it is for; all by index.
pub type StagedListings = BTreeMap<usize, (Vec<Staged>, BTreeSet<usize>)>;

impl Tree<'_> {
    /// Stages the listings, and fails each file whose digest cannot be kept right.
    pub(super) fn update_listings(
        &self,
        files: &mut [TreeFile],
        others: &[FolderEntry],
    ) -> StagedListings {
        // A listing can name a file by a link to it, as conda's do, or to one of its folders.
        let mut links = BTreeMap::<_, Vec<_>>::new();
        for link in others.iter().filter(|entry| entry.metadata.is_symlink()) {
            if let Ok(target) = self.root.join(&link.name).canonicalize() {
                links.entry(target).or_default().push(&link.name);
            }
        }
        loop {
            let (listings, faults) = self.try_listings(files, &links);
            if faults.is_empty() {
                return listings;
            }
            for (index, fault) in faults {
                files[index].fail(fault);
            }
        }
    }

    fn try_listings(
        &self,
        files: &[TreeFile],
        links: &BTreeMap<PathBuf, Vec<&PathBuf>>,
    ) -> (StagedListings, BTreeMap<usize, Fault>) {
        let (mut owners, mut changes, mut faults) = (Vec::new(), Vec::new(), BTreeMap::new());
        for (index, file) in files.iter().enumerate() {
            if let FileState::Rewritten(staged, change) = &file.state {
                if let Err(fault) = staged.iter().try_for_each(Staged::check_is_current) {
                    faults.insert(index, fault);
                }
                let mut names = file.names.clone();
                for name in &file.names {
                    for target in name.ancestors() {
                        let rest = name.strip_prefix(target).expect("it is an ancestor");
                        let links = links.get(&self.root.join(target)).into_iter().flatten();
                        names.extend(links.map(|link| link.join(rest)));
                    }
                }
                for name in names {
                    owners.push(index);
                    changes.push(change.under(name.as_os_str().as_bytes()));
                }
            }
        }
        let mut versions = BTreeMap::new();
        let settled = tree::settle(&changes, |listings| {
            let is_left =
                |file: &&TreeFile| matches!(file.state, FileState::Unexamined | FileState::Failed);
            for name in files.iter().filter(is_left).flat_map(|file| &file.names) {
                listings.note_unchanged(name.as_os_str().as_bytes());
            }
            let is_fit = |(_, file): &(_, &TreeFile)| matches!(file.state, FileState::Fit(_));
            for (index, TreeFile { names, .. }) in files.iter().enumerate().filter(is_fit) {
                let offered = Input::open(&self.source(&names[0])).and_then(|mut input| {
                    let name = names[0].as_os_str().as_bytes();
                    let is_updated = listings.offer(index, name, &mut input.file);
                    if is_updated.map_err(Fault::read)? {
                        versions.entry(index).or_insert(input.metadata);
                    }
                    Ok(())
                });
                faults.extend(offered.err().map(|fault| (index, fault)));
            }
        });
        for (cause, error) in settled.refusals {
            faults.insert(owners[cause], error.into());
        }
        let mut listings = StagedListings::new();
        for (index, update) in settled.updates {
            let causes: BTreeSet<_> = update.causes.iter().map(|&cause| owners[cause]).collect();
            let names = &files[index].names;
            let staged = Input::open(&self.source(&names[0])).and_then(|mut input| {
                // The new text is based on this version of the listing, and must not replace a later one.
                input.metadata = versions[&index].clone();
                self.stage(names, &input, &Product::Bytes(&update.bytes))
            });
            match staged {
                Ok(staged) => drop(listings.insert(index, (staged, causes))),
                Err(fault) => {
                    let fault = self.unlisted(&files[index], &fault);
                    faults.extend(causes.iter().map(|&cause| (cause, fault.clone())));
                }
            }
        }
        (listings, faults)
    }

    fn unlisted(&self, listing: &TreeFile, fault: &Fault) -> Fault {
        let name = shown(&self.source(&listing.names[0]));
        Fault::invalid(format!("{name} lists its digest: {}", fault.message))
    }

    pub(super) fn commit(
        &self,
        files: &mut [TreeFile],
        listings: StagedListings,
        tally: &mut Tally,
    ) {
        let _all_or_none = signals::defer();
        for (index, (staged, causes)) in listings {
            let Err(fault) = Staged::commit(staged) else {
                let path = self.source(&files[index].names[0]);
                tally.updated.push(shown(&path));
                continue;
            };
            let fault = self.unlisted(&files[index], &fault);
            for cause in causes {
                files[cause].fail(fault.clone());
            }
        }
        for file in files {
            if let FileState::Rewritten(staged, _) = &mut file.state
                && let Err(fault) = Staged::commit(std::mem::take(staged))
            {
                file.fail(fault);
            }
        }
    }
}
