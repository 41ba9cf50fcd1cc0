//! A folder as input: the output mirrors the tree, or the tree is rewritten where it is.
//!
//! Files are done one after another, each with all threads, so memory is that of the largest. A file
//! that fails is reported and left out; the others are still done. Results wait under temporary
//! names until it is known which other files list their digests.

mod commit;
mod links;
mod listing;
mod mirror;
mod second_names;
mod twins;

use std::io::Seek;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hotswap_rewrite::tree::FileChange;

use super::arguments::Job;
use super::fault::Fault;
use super::input::{Input, Stamp};
use super::staging::{Destination, Staged};
use super::work::{Product, Record, Worker};
use listing::Listing;
use mirror::Mirror;
pub use second_names::second_path;

/// What a folder's summary says beside its records.
#[derive(Default)]
pub struct Tally {
    pub searched: usize,
    pub excluded: usize,
    /// The files that list the digests of rewritten ones.
    pub updated: Vec<String>,
    pub notices: Vec<String>,
}

/// A regular file of the tree.
struct TreeFile {
    /// Its paths within the tree; there are several if it has hard links.
    names: Vec<PathBuf>,
    is_excluded: bool,
    /// Files with no device code have none, unless they fail.
    record: Option<Box<Record>>,
    state: FileState,
}

enum FileState {
    Unexamined,
    /// This version of it needs no change.
    Fit(Stamp),
    /// Its result under each of its names.
    Rewritten(Vec<Staged>, Box<FileChange>),
    Failed,
}

struct Tree<'a> {
    job: &'a Job,
    /// The input's canonical path.
    root: PathBuf,
    mirror: Option<Mirror>,
}

/// Does a job whose input is a folder.
pub fn rewrite(job: &Job) -> Result<(Vec<Record>, Tally), Fault> {
    // A bad ISA name is refused before any folder is made.
    let request = job.request()?;
    let root = job
        .input
        .canonicalize()
        .map_err(|error| Fault::open(&job.input, error))?;
    let mirror = job.destination().map(|path| Mirror::open(path, &root));
    let tree = Tree {
        job,
        mirror: mirror.transpose()?.flatten(),
        root,
    };
    let Listing {
        mut files,
        others,
        bytes,
        mut records,
        mut tally,
    } = Listing::read(&tree);
    let worker = Worker::start(job, bytes)?;
    let settled_links = twins::compare(&tree, &request, &mut files, &others, &mut records);
    for file in files.iter_mut().filter(|file| !file.is_excluded) {
        if matches!(file.state, FileState::Unexamined) {
            tree.examine(file, &worker);
        }
        tally.searched += file.names.len();
    }
    if job.destination().is_some() {
        let listings = tree.update_listings(&mut files, &others);
        let folders = match &tree.mirror {
            Some(mirror) => {
                mirror.check_takes_no_input(&tree, &request, &files, &others, &listings)?;
                mirror.carry_over(&tree, &mut files, &others, &listings, &mut records)
            }
            None => Vec::new(),
        };
        tree.commit(&mut files, listings, &mut tally);
        records.extend(mirror::finish_folders(&folders));
    }
    records.extend(second_names::add(&tree, &request, &files, &others));
    let rewritten = files
        .iter()
        .filter(|file| matches!(file.state, FileState::Rewritten(..)));
    let stale = rewritten.flat_map(|file| file.names.iter().map(|name| tree.root.join(name)));
    links::examine(
        &tree,
        others
            .iter()
            .filter(|entry| !settled_links.contains(entry.name.as_path())),
        &stale.collect(),
        &worker,
        &mut records,
        &mut tally,
    );
    for TreeFile { names, record, .. } in files {
        let Some(record) = record else { continue };
        let all = std::iter::repeat_n(*record, names.len()).zip(names);
        records.extend(all.map(|(record, name)| Record {
            path: super::console::shown(&tree.source(&name)),
            ..record
        }));
    }
    records.sort_by(|a, b| Path::new(&a.path).cmp(Path::new(&b.path)));
    Ok((records, tally))
}

impl TreeFile {
    fn fail(&mut self, fault: Fault) {
        match &mut self.record {
            Some(record) => record.fail(fault),
            None => self.record = Some(Record::failed(&self.names[0], fault).into()),
        }
        self.state = FileState::Failed;
    }
}

impl Tree<'_> {
    /// The file `name`, as reached from the command's argument.
    fn source(&self, name: &Path) -> PathBuf {
        self.job.input.join(name)
    }

    fn destination(&self, name: &Path) -> PathBuf {
        match &self.mirror {
            Some(mirror) => mirror.named.join(name),
            None => self.source(name),
        }
    }

    fn place<'a>(&'a self, destination: &'a Path) -> Destination<'a> {
        match &self.mirror {
            Some(mirror) => mirror.place(destination),
            None => Destination::beside(destination, true),
        }
    }

    /// Searches a file, and stages its result.
    fn examine(&self, file: &mut TreeFile, worker: &Worker) {
        let path = self.source(&file.names[0]);
        let input = match Input::open(&path).and_then(|input| input.load(self.job.may_stream())) {
            Ok(input) => input,
            Err(fault) => return file.fail(fault),
        };
        file.state = FileState::Fit(Stamp::of(&input.metadata));
        let destination = self
            .job
            .destination()
            .map(|_| self.destination(&file.names[0]));
        let place = destination.as_deref().map(|path| self.place(path));
        let record = worker.rewrite(&path, &input, true, place, |product| {
            if let Some(product) = product.filter(|_| self.job.destination().is_some()) {
                let staged = self.stage(&file.names, &input, &product)?;
                let change =
                    change(&file.names[0], &input, &product, &staged[0]).map_err(Fault::read)?;
                file.state = FileState::Rewritten(staged, change.into());
            }
            Ok(())
        });
        if record.fault.is_some() {
            file.state = FileState::Failed;
        }
        file.record = (!record.is_blank()).then(|| record.into());
    }

    /// Writes `product`, which was made from `input`, under a temporary name for each of `names`.
    fn stage(
        &self,
        names: &[PathBuf],
        input: &Input,
        product: &Product,
    ) -> Result<Vec<Staged>, Fault> {
        let mut staged: Vec<Staged> = Vec::new();
        for name in names {
            let destination = self.destination(name);
            let place = self.place(&destination);
            staged.push(match staged.first() {
                Some(first) => first.hard_link(place)?,
                None => Staged::file(place, Some(input), product)?,
            });
        }
        Ok(staged)
    }
}

fn change(
    name: &Path,
    input: &Input,
    product: &Product,
    staged: &Staged,
) -> std::io::Result<FileChange> {
    let name = name.as_os_str().as_bytes();
    if let (Some(old), Some(new)) = (input.bytes(), product.bytes()) {
        return Ok(FileChange::new(name, old, new));
    }
    (&input.file).rewind()?;
    FileChange::read(
        name,
        &mut &input.file,
        &mut std::fs::File::open(staged.path())?,
    )
}
