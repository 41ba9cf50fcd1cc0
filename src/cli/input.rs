//! An open input. A large file is mapped or streamed; a small one, or a pipe, is read.

use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use hotswap_rewrite::tree;

use super::fault::Fault;
use super::mapping::InputMapping;

/// A pipe declares no size, so reading one fails at this many bytes.
const MAX_PIPED_BYTES: u64 = 4 << 30;

/// Below this size, a copy costs less than setting up a mapping.
const MIN_MAPPED_BYTES: u64 = 128 << 10;

pub struct Input {
    pub file: File,
    pub metadata: Metadata,
    content: InputContent,
}

enum InputContent {
    Read(Vec<u8>),
    Mapped(InputMapping),
    /// It is read from `file` when it is needed.
    Unread,
}

impl Input {
    /// Opens a file, and reads none of it.
    pub fn open(path: &Path) -> Result<Self, Fault> {
        let file = File::open(path).map_err(|error| Fault::open(path, error))?;
        Ok(Self {
            metadata: file.metadata().map_err(Fault::read)?,
            file,
            content: InputContent::Unread,
        })
    }

    /// Maps or reads the file. If `may_stream`, a large archive is left to be read in one pass.
    pub fn load(mut self, may_stream: bool) -> Result<Self, Fault> {
        let (is_file, size) = (self.metadata.is_file(), self.metadata.len());
        if !is_file || size < MIN_MAPPED_BYTES {
            let mut bytes = Vec::with_capacity(size.min(MIN_MAPPED_BYTES) as usize);
            let most = if is_file { size } else { MAX_PIPED_BYTES + 1 };
            let count = (&self.file).take(most).read_to_end(&mut bytes);
            if count.map_err(Fault::read)? as u64 > MAX_PIPED_BYTES {
                return Err(Fault::read("a pipe may carry at most 4 GiB; give a file"));
            }
            self.content = InputContent::Read(bytes);
            return Ok(self);
        }
        let mut head = [0; tree::HEAD_SIZE];
        self.file.read_exact_at(&mut head, 0).map_err(Fault::read)?;
        if !(may_stream && tree::is_stream(&head)) {
            self.content =
                InputContent::Mapped(InputMapping::new(&self.file).map_err(Fault::read)?);
        }
        Ok(self)
    }

    /// `None` unless it is in memory.
    pub fn bytes(&self) -> Option<&[u8]> {
        match &self.content {
            InputContent::Read(bytes) => Some(bytes),
            InputContent::Mapped(mapping) => Some(mapping.bytes()),
            InputContent::Unread => None,
        }
    }

    pub fn size(&self) -> u64 {
        self.bytes()
            .map_or(self.metadata.len(), |bytes| bytes.len() as u64)
    }

    pub fn has_holes(&self) -> bool {
        self.metadata.blocks() * 512 < self.metadata.len()
    }

    /// Fails if the file was written to since it was opened.
    pub fn check_is_intact(&self) -> Result<(), Fault> {
        let now = self.file.metadata().map_err(Fault::read)?;
        if now.is_file() && !Stamp::of(&self.metadata).has_content_of(&now) {
            return Err(Fault::changed());
        }
        match &self.content {
            InputContent::Mapped(mapping) if mapping.is_lost() => {
                Err(Fault::read("a part of it is gone"))
            }
            _ => Ok(()),
        }
    }
}

/// Tells one version of a file from another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    /// The device and inode, the size, and the time of the last write.
    content: ([u64; 3], [i64; 2]),
    /// The time of the last change to anything, its links and attributes too.
    changed: [i64; 2],
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self {
            content: (
                [file.dev(), file.ino(), file.len()],
                [file.mtime(), file.mtime_nsec()],
            ),
            changed: [file.ctime(), file.ctime_nsec()],
        }
    }

    pub fn has_content_of(self, file: &Metadata) -> bool {
        self.content == Self::of(file).content
    }
}
