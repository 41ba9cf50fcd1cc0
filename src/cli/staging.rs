//! New files under temporary names, so that a name holds either all of its old content or all of
//! the new.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};
use nix::unistd::Pid;
use tempfile::TempPath;

use super::fault::Fault;
use super::input::{Input, Stamp};
use super::work::Product;
use super::{attributes, output, signals};

/// A temporary name is this, the number of the process, a dash and random characters.
const PREFIX: &str = ".hotswap-";
const RANDOM_CHARACTERS: usize = 8;

/// The smallest hole that file systems keep.
const BLOCK: usize = 4096;

/// A file or link that is ready to take the name `destination`. Dropping it removes it.
pub struct Staged {
    temporary: Temporary,
    destination: PathBuf,
    /// The version of the input that it replaces, for a rewrite in place.
    replaces: Option<Stamp>,
}

/// A temporary file that is removed when it is dropped or the run is interrupted.
struct Temporary(TempPath);

impl Drop for Temporary {
    fn drop(&mut self) {
        let mut files = signals::temporary_files();
        let _is_gone_once_renamed = fs::remove_file(&self.0);
        files.remove(&*self.0);
    }
}

/// Where a new file is to go.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub destination: &'a Path,
    /// The folder for its temporary name, on the same file system.
    pub folder: &'a Path,
    /// Whether the destination is the file that it is made from.
    pub is_in_place: bool,
}

impl<'a> Destination<'a> {
    pub fn beside(destination: &'a Path, is_in_place: bool) -> Self {
        Self {
            destination,
            folder: output::folder_of(destination),
            is_in_place,
        }
    }
}

impl Staged {
    /// A file that holds `product`, with the owner, mode and attributes of `original`.
    pub fn file(
        place: Destination,
        original: Option<&Input>,
        product: &Product,
    ) -> Result<Self, Fault> {
        let built = match product {
            Product::Built(_, workspace) => workspace.take(),
            _ => None,
        };
        let is_filled = built.is_some();
        let (mut sink, mut staged) = built.map_or_else(|| Self::create(place, original), Ok)?;
        let mut finish = || {
            if !is_filled {
                product.fill(&mut sink)?;
                sink.flush()?;
            }
            // Python checks its caches against the times of its sources.
            if let Product::Copy(Input { metadata, .. }) = product {
                sink.file.set_modified(metadata.modified()?)?;
            }
            original.map_or(Ok(()), |original| {
                attributes::take_over(&sink.file, original, place.is_in_place)
            })?;
            // The only copy is about to go, so the new one must survive a power cut.
            if place.is_in_place {
                sink.file.sync_all()
            } else {
                Ok(())
            }
        };
        finish().map_err(|error| Fault::write(place.destination, error))?;
        if product.bytes().is_none() {
            original.map_or(Ok(()), Input::check_is_intact)?;
        }
        staged.replaces = original
            .filter(|_| place.is_in_place)
            .map(|input| Stamp::of(&input.metadata));
        Ok(staged)
    }

    /// An empty file. Until it has the attributes of an `original`, only its owner may open it.
    pub fn create(place: Destination, original: Option<&Input>) -> Result<(Sink, Self), Fault> {
        let mode = if original.is_some() { 0o600 } else { 0o666 };
        let mut options = File::options();
        options.read(true).write(true).create_new(true).mode(mode);
        let (file, staged) = Self::make(place, |name| options.open(name))?;
        let sink = Sink {
            file,
            leaves_holes: original.is_some_and(Input::has_holes),
            may_reserve: place.is_in_place || !place.destination.exists(),
        };
        Ok((sink, staged))
    }

    /// A symbolic link, with the owner of the `original` link.
    pub fn link(place: Destination, target: &Path, original: &fs::Metadata) -> Result<Self, Fault> {
        let ((), link) = Self::make(place, |name| std::os::unix::fs::symlink(target, name))?;
        let chown = |owner, group| std::os::unix::fs::lchown(link.path(), owner, group);
        let _only_root_can = attributes::give_away(original, chown);
        Ok(link)
    }

    /// Another name for this same file.
    pub fn hard_link(&self, place: Destination) -> Result<Self, Fault> {
        let ((), mut link) = Self::make(place, |name| fs::hard_link(self.path(), name))?;
        link.replaces = self.replaces;
        Ok(link)
    }

    fn make<R>(
        place: Destination,
        make: impl FnMut(&Path) -> io::Result<R>,
    ) -> Result<(R, Self), Fault> {
        let mut files = signals::temporary_files();
        let made = tempfile::Builder::new()
            .prefix(&format!("{PREFIX}{}-", std::process::id()))
            .rand_bytes(RANDOM_CHARACTERS)
            .disable_cleanup(true)
            .make_in(place.folder, make);
        let made = made.map_err(|error| Fault::create(place.destination, error))?;
        let (result, path) = made.into_parts();
        files.insert(path.to_path_buf());
        let staged = Self {
            temporary: Temporary(path),
            destination: place.destination.to_owned(),
            replaces: None,
        };
        Ok((result, staged))
    }

    /// Where it is for now.
    pub fn path(&self) -> &Path {
        &self.temporary.0
    }

    /// Fails if the file that it would replace has changed. A file that another run has already
    /// given the same new bytes passes.
    pub fn check_is_current(&self) -> Result<(), Fault> {
        let now = || {
            self.destination
                .symlink_metadata()
                .ok()
                .map(|now| Stamp::of(&now))
        };
        let is_stale = self.replaces.is_some_and(|old| now() != Some(old));
        match is_stale && !have_same_bytes(self.path(), &self.destination) {
            true => Err(Fault::changed()),
            false => Ok(()),
        }
    }

    /// Renames the hard links of one new file to their destinations.
    pub fn commit(names: Vec<Self>) -> Result<(), Fault> {
        names.iter().try_for_each(Self::check_is_current)?;
        names.into_iter().try_for_each(|staged| {
            if staged
                .destination
                .symlink_metadata()
                .is_ok_and(|old| !old.is_file() && !old.is_symlink())
            {
                return Err(Fault::create(
                    &staged.destination,
                    "a folder, device or pipe has that name",
                ));
            }
            let renamed = fs::rename(staged.path(), &staged.destination);
            renamed.map_err(|error| Fault::create(&staged.destination, error))
        })
    }
}

/// Whether the run that made a temporary file has ended; `None` for any other name. Call it before
/// this run makes temporary files of its own.
pub fn is_abandoned(name: &OsStr) -> Option<bool> {
    let (process, random) = name.to_str()?.strip_prefix(PREFIX)?.split_once('-')?;
    let process = process
        .parse()
        .ok()
        .filter(|&id| id > 0)
        .map(Pid::from_raw)?;
    let is_over =
        || process == Pid::this() || nix::sys::signal::kill(process, None) == Err(Errno::ESRCH);
    (random.len() == RANDOM_CHARACTERS && random.bytes().all(|byte| byte.is_ascii_alphanumeric()))
        .then(is_over)
}

/// Whether two paths name regular files with the same content.
pub fn have_same_bytes(one: &Path, other: &Path) -> bool {
    let compare = || {
        let mut readers = [
            BufReader::new(File::open(one)?),
            BufReader::new(File::open(other)?),
        ];
        loop {
            let [one, other] = &mut readers;
            let (one, other) = (one.fill_buf()?, other.fill_buf()?);
            let count = one.len().min(other.len());
            if count == 0 || one[..count] != other[..count] {
                return io::Result::Ok(one.is_empty() && other.is_empty());
            }
            readers.iter_mut().for_each(|reader| reader.consume(count));
        }
    };
    one.is_file() && other.is_file() && compare().unwrap_or(false)
}

/// A new file that is written from front to back. If its original has holes, zeros become holes.
pub struct Sink {
    pub file: File,
    leaves_holes: bool,
    /// Writing is a third quicker into reserved space. But ext4 then does not flush the file when
    /// it is renamed over another, so space is reserved only if no older file is at stake, or if
    /// the file will be synced anyway.
    may_reserve: bool,
}

impl Sink {
    /// A file with no name, for a result that must be read back before it goes into a pipe.
    pub fn unnamed() -> io::Result<Self> {
        Ok(Self {
            file: tempfile::tempfile()?,
            leaves_holes: false,
            may_reserve: false,
        })
    }

    /// Returns whether the space was reserved.
    pub fn reserve(&self, size: usize) -> bool {
        self.may_reserve
            && !self.leaves_holes
            && fallocate(&self.file, FallocateFlags::empty(), 0, size as _).is_ok()
    }

    pub fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.reserve(bytes.len());
        self.write_all(bytes)
    }

    /// Copies a whole file. From file to file, the kernel shares the blocks where it can.
    pub fn copy(&mut self, mut file: &File) -> io::Result<()> {
        file.rewind()?;
        match self.leaves_holes {
            true => io::copy(&mut BufReader::with_capacity(1 << 20, file), self).map(drop),
            false => io::copy(&mut file, &mut self.file).map(drop),
        }
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.leaves_holes {
            return self.file.write(bytes);
        }
        let to_next_block = BLOCK - self.file.stream_position()? as usize % BLOCK;
        let (first, rest) = bytes.split_at(to_next_block.min(bytes.len()));
        let is_hole = |block: &[u8]| block == &[0; BLOCK][..block.len()];
        let alike = rest
            .chunks(BLOCK)
            .take_while(|block| is_hole(block) == is_hole(first));
        let size = first.len() + alike.map(<[u8]>::len).sum::<usize>();
        match is_hole(first) {
            true => self.file.seek_relative(size as i64).map(|()| size),
            false => self.file.write(&bytes[..size]),
        }
    }

    /// A hole at the end exists only once the size is set.
    fn flush(&mut self) -> io::Result<()> {
        let end = self.file.stream_position()?;
        match self.leaves_holes && end > self.file.metadata()?.len() {
            true => self.file.set_len(end),
            false => Ok(()),
        }
    }
}

impl Read for Sink {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer)
    }
}

impl Seek for Sink {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}
