//! An output folder other than the input. Links in it are never followed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use hotswap_rewrite::Request;
use walkdir::WalkDir;

use super::commit::StagedListings;
use super::listing::FolderEntry;
use super::{FileState, Tree, TreeFile, second_names};
use crate::cli::console::shown;
use crate::cli::fault::Fault;
use crate::cli::input::Input;
use crate::cli::staging::{self, Destination, Staged, have_same_bytes};
use crate::cli::work::{Product, Record};
use crate::cli::{attributes, signals};

const OWNER_ALL: u32 = 0o700;

pub struct Mirror {
    /// As the user named it.
    pub named: PathBuf,
    /// Its canonical path.
    pub root: PathBuf,
    /// The mode that it gets back once it is filled.
    mode: Permissions,
}

impl Mirror {
    /// Makes the folder if need be; `None` if it is the `input` itself.
    pub fn open(path: &Path, input: &Path) -> Result<Option<Self>, Fault> {
        if path == Path::new("-") {
            return Err(Fault::invalid(
                "a folder cannot be written to standard output",
            ));
        }
        if !path.is_dir() {
            // A later run would take the folder for the user's own, so it gets its attributes at once.
            let _both = signals::defer();
            make_folder(path)?;
            finish_folder(input, path)?;
        }
        let root = path
            .canonicalize()
            .map_err(|error| Fault::create(path, error))?;
        if root == input {
            return Ok(None);
        }
        if input.starts_with(&root) {
            return Err(Fault::invalid(format!(
                "the input lies inside the output {}, whose files could overwrite it",
                shown(path)
            )));
        }
        let mode = root
            .metadata()
            .map_err(|error| Fault::create(path, error))?
            .permissions();
        make_folder(&root)?;
        for found in fs::read_dir(&root).into_iter().flatten().flatten() {
            if staging::is_abandoned(&found.file_name()) == Some(true) {
                let _it_does_no_harm = fs::remove_file(found.path());
            }
        }
        let named = path.to_owned();
        Ok(Some(Self { named, root, mode }))
    }

    /// Temporary files lie at the top, since no folder is made before all results are known.
    pub fn place<'a>(&'a self, destination: &'a Path) -> Destination<'a> {
        Destination {
            destination,
            folder: &self.root,
            is_in_place: false,
        }
    }

    /// No link of the input may lead into the output.
    ///
    /// An output inside the input is not searched. So it may hold nothing but what this run would
    /// put there, as it does after an earlier one.
    pub(super) fn check_takes_no_input(
        &self,
        tree: &Tree,
        request: &Request,
        files: &[TreeFile],
        others: &[FolderEntry],
        listings: &StagedListings,
    ) -> Result<(), Fault> {
        for link in others.iter().filter(|entry| entry.metadata.is_symlink()) {
            let path = tree.source(&link.name);
            if path
                .canonicalize()
                .is_ok_and(|target| target.starts_with(&self.root))
            {
                return Err(Fault::invalid(format!(
                    "{} leads into the output, where it could be overwritten: name another folder",
                    shown(&path)
                )));
            }
        }
        if !self.root.starts_with(&tree.root) {
            return Ok(());
        }
        let mut contents = BTreeMap::new();
        for (index, file) in files.iter().enumerate() {
            let content = match (&file.state, listings.get(&index)) {
                (FileState::Rewritten(staged, _), _) | (_, Some((staged, _))) => {
                    staged[0].path().to_owned()
                }
                _ => tree.source(&file.names[0]),
            };
            contents.extend(
                file.names
                    .iter()
                    .map(|name| (name.as_path(), content.clone())),
            );
        }
        let others: BTreeSet<_> = others.iter().map(|entry| entry.name.as_path()).collect();
        for found in WalkDir::new(&self.named).min_depth(1).sort_by_file_name() {
            let found =
                found.map_err(|error| Fault::open(&self.named, io::Error::from(error).kind()))?;
            let (path, kind) = (found.path(), found.file_type());
            let name = path
                .strip_prefix(&self.named)
                .expect("the walk starts there");
            let is_ours = match contents.get(name) {
                Some(content) => kind.is_file() && have_same_bytes(content, path),
                None if !others.contains(name) => {
                    staging::is_abandoned(found.file_name()).is_some()
                        || second_names::is_own_link(path, request)
                }
                None => {
                    !kind.is_file()
                        && fs::read_link(path).ok() == fs::read_link(tree.source(name)).ok()
                }
            };
            if !is_ours {
                return Err(Fault::invalid(format!(
                    "the output lies inside the input, and {} is not what this run would write \
                     there: name a new folder, or remove this one if it is an earlier output",
                    shown(path)
                )));
            }
        }
        Ok(())
    }

    /// Makes the folders, links and unchanged files. Returns each folder's source and copy.
    pub(super) fn carry_over(
        &self,
        tree: &Tree,
        files: &mut [TreeFile],
        others: &[FolderEntry],
        listings: &StagedListings,
        records: &mut Vec<Record>,
    ) -> Vec<(PathBuf, PathBuf)> {
        let (mut folders, mut failed) = (Vec::new(), BTreeSet::<&Path>::new());
        let is_left_out = |name: &Path, failed: &BTreeSet<&Path>| {
            name.ancestors().any(|name| failed.contains(name))
        };
        for FolderEntry {
            name,
            metadata,
            is_excluded,
        } in others
        {
            let (source, copy) = (tree.source(name), self.named.join(name));
            let carried = if is_left_out(name, &failed) {
                Ok(())
            } else if metadata.is_dir() {
                make_folder(&copy).map(|()| folders.push((source.clone(), copy)))
            } else if metadata.is_symlink() {
                let target = fs::read_link(&source).map_err(Fault::read);
                let link =
                    target.and_then(|target| Staged::link(self.place(&copy), &target, metadata));
                link.and_then(|link| Staged::commit(vec![link]))
            } else if *is_excluded {
                Ok(())
            } else {
                Err(Fault::invalid(
                    "a device, pipe or socket cannot be carried over: exclude it",
                ))
            };
            if let Err(fault) = carried {
                failed.insert(name);
                records.push(Record::failed(&source, fault));
            }
        }
        for (index, file) in files.iter_mut().enumerate() {
            if file.names.iter().any(|name| is_left_out(name, &failed)) {
                file.fail(Fault::invalid("its folder cannot be made"));
            } else if matches!(file.state, FileState::Fit(_) | FileState::Unexamined)
                && !listings.contains_key(&index)
                && let Err(fault) = copy(tree, file)
            {
                file.fail(fault);
            }
        }
        folders
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        if self.mode.mode() & OWNER_ALL != OWNER_ALL {
            let _it_was_allowed_before = fs::set_permissions(&self.root, self.mode.clone());
        }
    }
}

fn copy(tree: &Tree, file: &TreeFile) -> Result<(), Fault> {
    let input = Input::open(&tree.source(&file.names[0]))?;
    if matches!(file.state, FileState::Fit(searched) if !searched.has_content_of(&input.metadata)) {
        return Err(Fault::changed());
    }
    Staged::commit(tree.stage(&file.names, &input, &Product::Copy(&input))?)
}

/// Attributes come last and from the inside out, since a folder's mode may forbid filling it.
pub fn finish_folders(folders: &[(PathBuf, PathBuf)]) -> impl Iterator<Item = Record> {
    let finish = |(source, copy): &(PathBuf, PathBuf)| {
        Some(Record::failed(source, finish_folder(source, copy).err()?))
    };
    folders.iter().rev().filter_map(finish)
}

fn finish_folder(source: &Path, copy: &Path) -> Result<(), Fault> {
    let original = Input::open(source)?;
    let finished = fs::File::open(copy).and_then(|folder| {
        folder.set_modified(original.metadata.modified()?)?;
        attributes::take_over(&folder, &original, false)
    });
    finished.map_err(|error| Fault::write(copy, error))
}

/// Makes a folder that only we can enter for now. An existing one will do, but not a link to one.
fn make_folder(path: &Path) -> Result<(), Fault> {
    let made = DirBuilder::new()
        .mode(OWNER_ALL)
        .create(path)
        .or_else(|error| {
            let found = path.symlink_metadata().map_err(|_| error)?;
            match found.permissions().mode() {
                _ if !found.is_dir() => Err(io::Error::other(
                    "a file or link stands where a folder must go",
                )),
                mode if mode & OWNER_ALL == OWNER_ALL => Ok(()),
                mode => fs::set_permissions(path, Permissions::from_mode(mode | OWNER_ALL)),
            }
        });
    made.map_err(|error| Fault::create(path, error))
}
