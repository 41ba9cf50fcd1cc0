//! Device code that we can see but cannot rewrite, and files that only stand for others.
//!
//! Carrying it over in silence would pass a file off as done, so each form is refused by name.

use memchr::memmem;

use super::embedded;
use super::formats::describe;
use super::gpu::Gpu;
use super::scope::Scope;
use crate::error::{Error, Result, invalid, refused};

/// The endings of the files in which device code ships.
const CODE_SUFFIXES: &str = "a aks2 bin bz2 co conda db deb elf fatbin gz hipfb hsaco kdb kpack \
    o out pt2 rpm so tar tgz ukdb whl xz zip zst";

/// The error for an image that is listed under the requested processor, but is no code object for it.
pub(super) fn wrong_image(image: &[u8]) -> Error {
    let kind = describe(image);
    if is_bitcode(image) {
        refused!(
            "the device code is LLVM bitcode (-fgpu-rdc) and has no machine code yet: \
             rewrite the file that it is linked into"
        )
    } else if Gpu::of_object(image).is_some() {
        invalid!("the entry's ID does not match its payload, {kind}")
    } else {
        refused!("the entry holds {kind}, not a code object")
    }
}

pub(super) fn is_bitcode(bytes: &[u8]) -> bool {
    bytes.starts_with(b"BC\xc0\xde") || bytes.starts_with(b"\xde\xc0\x17\x0b")
}

/// Refuses the bitcode that `-flto` makes of a HIP source. Its bundle is packed in bits, so even
/// the targets cannot be read; its symbols are plain text.
pub(super) fn host_bitcode(bytes: &[u8], scope: &mut Scope) -> Result<Option<Vec<u8>>> {
    let marks = ["__hipRegisterFatBinary", "llvm.embedded.object"];
    if marks
        .iter()
        .any(|mark| memmem::find(bytes, mark.as_bytes()).is_some())
    {
        return Err(refused!(
            "device code is held in the LLVM bitcode of host code (-flto): \
             rewrite the file that it is linked into"
        ));
    }
    embedded::search_file(bytes, scope)
}

/// The magic number is a plain word, so the major version must fit too.
pub(super) fn is_squashfs(bytes: &[u8]) -> bool {
    bytes.starts_with(b"hsqs") && bytes.get(28..30) == Some(&[4, 0])
}

/// In a folder its members are files of their own, and get their own turn.
pub(super) fn thin_archive(_: &[u8], scope: &mut Scope) -> Result<Option<Vec<u8>>> {
    let refusal =
        refused!("a thin archive only names its members: rewrite those files and build it again");
    scope.tolerate(refusal).map(|()| None)
}

/// The name is all that tells what a pointer stands for. One with no suffix may be a program.
pub(super) fn lfs_pointer(_: &[u8], scope: &mut Scope) -> Result<Option<Vec<u8>>> {
    let path = String::from_utf8_lossy(scope.name()).to_lowercase();
    let name = path.rsplit('/').next().unwrap_or_default();
    let mut suffixes = name.split('.').skip(1).peekable();
    if suffixes.peek().is_none() || suffixes.any(|s| CODE_SUFFIXES.split(' ').any(|c| c == s)) {
        return Err(refused!(
            "a git-LFS pointer stands in place of a file that may hold device code: \
             run `git lfs pull`, or exclude it"
        ));
    }
    Ok(None)
}
