//! A file for gfx1250 whose `gfx1250-strict` twin lies beside it, in a folder or an archive.
//!
//! The target looks under the twin's name. So a twin that has all the code makes a rewrite
//! needless, and a kpack archive whose twin lacks some cannot be made to serve.

use super::gpu::Gpu;
use super::kpack::{self, Catalogue, second_name, strict_path};
use crate::error::{Result, printable, refused};
use crate::request::Request;
use crate::target::Processor;

/// The most symbolic links that Linux follows in one path.
pub(super) const MAX_LINKS: usize = 40;

/// What a file holds, as far as it matters to a comparison with its twin.
#[derive(Default)]
pub struct Holdings {
    /// Set for a code object.
    gpu: Option<Gpu>,
    /// Set for a sound kpack archive.
    catalogue: Option<Catalogue>,
}

impl Holdings {
    /// Reads the header of a code object, or the table of a kpack archive.
    pub fn of(file: &[u8]) -> Self {
        Self {
            gpu: Gpu::of_object(file),
            catalogue: Catalogue::of(file),
        }
    }

    /// Whether more than the first bytes of a file are needed.
    pub(super) fn needs_all(head: &[u8]) -> bool {
        head.starts_with(kpack::MAGIC)
    }

    /// About the memory that it takes; `None` if it is of neither kind.
    pub(super) fn size(&self) -> Option<usize> {
        let object = self.gpu.as_ref().map(|_| size_of::<Self>());
        object.or(self.catalogue.as_ref().map(Catalogue::size))
    }

    fn is_object_for(&self, processor: Processor) -> bool {
        self.gpu.as_ref().is_some_and(|gpu| gpu.is(processor))
    }
}

/// The twin that serves the target in place of the file at `path`, which is then left alone.
///
/// `look_up` follows links. It gives `None` if nothing has a name, and the default if the name
/// leads to no file.
///
/// # Errors
/// The file is a kpack archive, and its second name is taken by something that lacks its code.
pub fn serving_twin<H: std::borrow::Borrow<Holdings>>(
    path: &[u8],
    request: &Request,
    look_up: impl Fn(&[u8]) -> Option<H>,
) -> Result<Option<Vec<u8>>> {
    if let Some(name) = second_name(path, request) {
        let Some((twin, own)) = look_up(&name).and_then(|twin| Some((twin, look_up(path)?))) else {
            return Ok(None);
        };
        let Some(own) = own.borrow().catalogue.as_ref().filter(|own| own.size() > 0) else {
            return Ok(None);
        };
        let fault = match &twin.borrow().catalogue {
            None => "is no kpack archive".to_owned(),
            Some(twin) => match own.first_missing_from(twin) {
                None => return Ok(own.is_replaced_by(twin).then_some(name)),
                Some(library) => format!("has no code for {}", printable(library)),
            },
        };
        return Err(refused!(
            "a gfx1250-strict GPU opens {} instead, which {fault}: remove or complete that",
            printable(&name)
        ));
    }
    if !request.retargets() {
        return Ok(None);
    }
    let is_for = |name: &[u8], processor| {
        look_up(name).is_some_and(|file| file.borrow().is_object_for(processor))
    };
    // The GPU may be in the names of the folders too.
    let file_name = memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1);
    let mut names = [file_name, 0]
        .into_iter()
        .flat_map(|start| strict_path(path, start));
    let twin = names.find(|name| is_for(name, Processor::Gfx1250Strict));
    Ok(twin.filter(|_| is_for(path, Processor::Gfx1250)))
}
