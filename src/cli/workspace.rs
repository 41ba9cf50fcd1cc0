//! The temporary file in which a large code object is built and verified.
//!
//! Its pages belong to the file, so the result takes no memory of the process and needs no copy.

use std::sync::Mutex;

use hotswap_rewrite::tree::Lent;

use super::input::Input;
use super::mapping::OutputMapping;
use super::staging::{Destination, Sink, Staged};

/// Below this size, a copy costs less than setting up a mapping.
const MIN_INPUT_BYTES: u64 = 1 << 20;

pub struct Workspace<'a> {
    place: Destination<'a>,
    input: &'a Input,
    /// The file that was lent last.
    file: Mutex<Option<(Sink, Staged)>>,
}

impl<'a> Workspace<'a> {
    /// `None` if the result is better built on the heap. A mapping would fill the input's holes.
    pub fn new(place: Destination<'a>, input: &'a Input) -> Option<Self> {
        let is_worth_it = input.metadata.is_file() && input.size() >= MIN_INPUT_BYTES;
        (is_worth_it && !input.has_holes()).then(|| Self {
            place,
            input,
            file: Mutex::default(),
        })
    }

    /// If this fails, the result is built on the heap, and the write then names the cause.
    pub fn lend(&self, size: usize) -> Option<Lent> {
        let (sink, staged) = Staged::create(self.place, Some(self.input)).ok()?;
        let is_reserved = sink.reserve(size);
        sink.file.set_len(size as u64).ok()?;
        let mapping = OutputMapping::new(&sink.file, is_reserved).ok()?;
        *self.file.lock().ok()? = Some((sink, staged));
        Some(Box::new(mapping))
    }

    /// Whether the file lacks some of what was written to it, as on a full disk.
    pub fn is_lost(&self) -> bool {
        self.file.lock().is_ok_and(|file| file.is_some()) && OutputMapping::is_lost()
    }

    pub fn take(&self) -> Option<(Sink, Staged)> {
        self.file.lock().ok()?.take()
    }
}
