//! A folder as input: the output mirrors the tree, or the tree is rewritten where it is.
//!
//! Files are done one after another, each with all threads, so memory is that of the largest.
//! A file that fails is reported and left out; the others are still done. Links are never
//! followed, in either tree.

use std::fs::{self, DirBuilder, Metadata, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use walkdir::WalkDir;

use super::arguments::Job;
use super::console::shown;
use super::fault::Fault;
use super::input::Input;
use super::output;
use super::work::{Record, Worker};

/// Does a job whose input is a folder. Files that are only carried over get no record.
pub fn rewrite(job: &Job) -> Result<Vec<Record>, Fault> {
    // A bad ISA name is refused before any folder is made.
    job.request()?;
    let root = job
        .input
        .canonicalize()
        .map_err(|error| Fault::open(&job.input, error))?;
    let mut folders = Vec::new();
    let destination = match job.destination() {
        None => Destination::Nowhere,
        Some(path) => Destination::prepare(path, &root, &mut folders)?,
    };
    let (entries, mut records) = list(&job.input, &destination);
    let files = entries.iter().filter(|entry| entry.metadata.is_file());
    let worker = Worker::start(job, files.map(|file| file.metadata.len()).sum())?;
    let mut tree = Tree {
        root,
        destination,
        worker,
        folders,
    };

    let mut failed_folder: Option<&Path> = None;
    for entry in &entries {
        if failed_folder.is_some_and(|folder| entry.name.starts_with(folder)) {
            continue;
        }
        let path = job.input.join(&entry.name);
        match tree.carry(&path, entry) {
            Ok(record) => records.extend(record),
            Err(fault) => {
                failed_folder = Some(&entry.name);
                records.push(Record::failed(&path, fault));
            }
        }
    }
    // Modes come last and from the inside out, since a folder's own may forbid filling it.
    for (folder, mode) in tree.folders.into_iter().rev() {
        if let Err(error) = fs::set_permissions(&folder, mode) {
            records.push(Record::failed(&folder, Fault::write(&folder, error)));
        }
    }
    Ok(records)
}

enum Destination {
    Nowhere,
    InPlace,
    /// Another tree, by its canonical path.
    Mirror(PathBuf),
}

impl Destination {
    fn prepare(
        path: &Path,
        root: &Path,
        folders: &mut Vec<(PathBuf, Permissions)>,
    ) -> Result<Self, Fault> {
        if path == Path::new("-") {
            return Err(Fault::invalid(
                "a folder cannot be written to standard output",
            ));
        }
        if !path.is_dir() {
            let metadata = root.metadata().map_err(|error| Fault::open(root, error))?;
            make_folder(path)?;
            folders.push((path.to_owned(), metadata.permissions()));
        }
        match path
            .canonicalize()
            .map_err(|error| Fault::create(path, error))?
        {
            output if output == root => Ok(Self::InPlace),
            output if root.starts_with(&output) => Err(Fault::invalid(format!(
                "the input lies inside the output {}, whose files could overwrite it",
                shown(path)
            ))),
            output => Ok(Self::Mirror(output)),
        }
    }
}

struct Entry {
    /// Its path within the tree.
    name: PathBuf,
    metadata: Metadata,
}

/// The tree's entries, each folder before its content, and a record for each that is unreadable.
fn list(input: &Path, destination: &Destination) -> (Vec<Entry>, Vec<Record>) {
    let output = match destination {
        Destination::Mirror(output) => output.metadata().ok(),
        _ => None,
    };
    let is_output = |entry: &walkdir::DirEntry| {
        let is_it = |output| output::is_same_file(entry.path(), output);
        entry.file_type().is_dir() && output.as_ref().is_some_and(is_it)
    };
    let (mut entries, mut unreadable) = (Vec::new(), Vec::new());
    let walk = WalkDir::new(input).min_depth(1).sort_by_file_name();
    for found in walk.into_iter().filter_entry(|entry| !is_output(entry)) {
        match found.and_then(|found| Ok((found.metadata()?, found))) {
            Ok((metadata, found)) => {
                let name = found
                    .path()
                    .strip_prefix(input)
                    .expect("the walk starts there");
                entries.push(Entry {
                    name: name.to_owned(),
                    metadata,
                });
            }
            Err(error) => {
                let path = error.path().unwrap_or(input).to_owned();
                let cause = std::io::Error::from(error).kind();
                unreadable.push(Record::failed(&path, Fault::open(&path, cause)));
            }
        }
    }
    (entries, unreadable)
}

struct Tree {
    /// The input's canonical path.
    root: PathBuf,
    destination: Destination,
    worker: Worker,
    /// The output's folders, each with the mode that it gets once it is filled.
    folders: Vec<(PathBuf, Permissions)>,
}

impl Tree {
    fn carry(&mut self, path: &Path, entry: &Entry) -> Result<Option<Record>, Fault> {
        let copy = match &self.destination {
            Destination::Mirror(output) => Some(output.join(&entry.name)),
            _ => None,
        };
        let kind = entry.metadata.file_type();
        if kind.is_file() {
            return self.carry_file(path, copy.as_deref());
        }
        if kind.is_symlink() {
            let target = fs::read_link(path).map_err(Fault::read)?;
            if !self.stays_inside(&entry.name) {
                let target = shown(&target);
                return Err(Fault::invalid(format!(
                    "the link to {target} leads outside the folder"
                )));
            }
            if let Some(copy) = copy {
                output::replace_with_link(not_special(&copy)?, &target)?;
            }
        } else if let Some(copy) = copy {
            if !kind.is_dir() {
                return Err(Fault::invalid(
                    "a device, pipe or socket cannot be carried over",
                ));
            }
            make_folder(&copy)?;
            self.folders.push((copy, entry.metadata.permissions()));
        }
        Ok(None)
    }

    fn carry_file(&self, path: &Path, copy: Option<&Path>) -> Result<Option<Record>, Fault> {
        let input = Input::open(path)?;
        let write = |path: &Path, bytes: &[u8]| {
            output::replace(not_special(path)?, bytes, Some(&input.metadata))
        };
        let keep = || match copy {
            // Python checks its caches against the times of its sources.
            Some(copy) => {
                let file = write(copy, &input)?;
                let dated = input
                    .metadata
                    .modified()
                    .and_then(|time| file.set_modified(time));
                dated.map_err(|error| Fault::write(copy, error))
            }
            None => Ok(()),
        };
        if !hotswap_rewrite::may_hold_code(&input, &self.worker.request) {
            self.worker.progress.inc(input.len() as u64);
            return keep().map(|()| None);
        }
        Ok(Some(self.worker.rewrite(path, &input, |result| {
            match (result, &self.destination) {
                (None, _) | (_, Destination::Nowhere) => keep(),
                (Some(bytes), _) => write(copy.unwrap_or(path), bytes).map(drop),
            }
        })))
    }

    /// Whether the link `name` leads to a place in the resulting tree. One that does not would
    /// pass off code that was never looked at.
    fn stays_inside(&self, name: &Path) -> bool {
        // A copy is elsewhere, so there a link may not leave the tree even to come back.
        let may_come_back = !matches!(self.destination, Destination::Mirror(_));
        let (mut place, mut rest, mut links) = (self.root.clone(), name.to_owned(), 0);
        loop {
            let mut components = rest.components();
            match components.next() {
                None => return place.starts_with(&self.root),
                Some(Component::ParentDir) => drop(place.pop()),
                Some(Component::RootDir) if !may_come_back => return false,
                Some(component) => place.push(component),
            }
            rest = components.as_path().to_owned();
            if !may_come_back && !place.starts_with(&self.root) {
                return false;
            }
            if let Ok(target) = fs::read_link(&place) {
                links += 1;
                if links > output::MAX_LINKS {
                    // A loop leads nowhere.
                    return true;
                }
                place.pop();
                rest = target.join(rest);
            }
        }
    }
}

/// Makes a folder that only we can enter for now. An existing one will do, but not a link to one.
fn make_folder(path: &Path) -> Result<(), Fault> {
    let made = match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::set_permissions(
            path,
            Permissions::from_mode(found.permissions().mode() | 0o700),
        ),
        Ok(_) => {
            return Err(Fault::create(
                path,
                "a file or link stands where a folder must go",
            ));
        }
        Err(_) => DirBuilder::new().mode(0o700).create(path),
    };
    made.map_err(|error| Fault::create(path, error))
}

/// `path`, if it is free or holds what may be replaced: a file or a link.
fn not_special(path: &Path) -> Result<&Path, Fault> {
    match path.symlink_metadata() {
        Ok(found) if !found.is_file() && !found.is_symlink() => Err(Fault::create(
            path,
            "a folder, device or pipe has that name",
        )),
        _ => Ok(path),
    }
}
