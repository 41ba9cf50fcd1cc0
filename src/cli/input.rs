//! The bytes of an input: a file is mapped, a pipe is read.

use std::fs::{File, Metadata};
use std::io::Read;
use std::ops::Deref;
use std::path::Path;

use memmap2::Mmap;

use super::fault::Fault;

/// A pipe declares no size, so this is where an endless one is given up.
const MAX_PIPED_BYTES: u64 = 4 << 30;

pub struct Input {
    bytes: Box<dyn Deref<Target = [u8]>>,
    pub metadata: Metadata,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self, Fault> {
        let file = File::open(path).map_err(|error| Fault::open(path, error))?;
        let metadata = file.metadata().map_err(Fault::read)?;
        let bytes: Box<dyn Deref<Target = [u8]>> = if metadata.is_file() {
            // SAFETY: we replace files by renaming, which leaves a mapped one as it was. Like a
            // linker, we rely on other processes not to edit an input while we run.
            Box::new(unsafe { Mmap::map(&file) }.map_err(Fault::read)?)
        } else {
            let mut bytes = Vec::new();
            let count = file.take(MAX_PIPED_BYTES + 1).read_to_end(&mut bytes);
            if count.map_err(Fault::read)? as u64 > MAX_PIPED_BYTES {
                return Err(Fault::read("a pipe may carry at most 4 GiB; give a file"));
            }
            Box::new(bytes)
        };
        Ok(Self { bytes, metadata })
    }
}

impl Deref for Input {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}
