//! A Debian package: an archive of `data.tar`, and of a `control.tar` that lists its files' digests.

use super::archive::{self, Archive};
use super::scope::Scope;
use super::{rewrite_member, stream};
use crate::error::{Result, refused};

pub(super) const MAGIC: &[u8] = b"!<arch>\ndebian-binary";

pub(super) fn rewrite(input: &[u8], scope: &mut Scope) -> Result<Option<Vec<u8>>> {
    let Some(package) = Archive::open(input, scope)? else {
        return Ok(None);
    };
    // The data comes last, and goes first.
    let (mut results, mut changes) = (Vec::new(), Vec::new());
    for archive::ArchiveMember { name, data, .. } in package.members.iter().rev() {
        let bytes = &input[data.clone()];
        results.push(scope.part(name, |scope| {
            if !name.starts_with(b"data.tar") && !name.starts_with(b"control.tar") {
                return rewrite_member(bytes, scope);
            }
            let rewritten = stream::rewrite_after(bytes, &changes, scope)?;
            Ok(rewritten.map(|(output, more)| {
                changes.extend(more);
                output
            }))
        }));
    }
    results.reverse();
    if scope.has_failed() || results.iter().all(Option::is_none) {
        return Ok(None);
    }
    if package
        .members
        .iter()
        .any(|member| member.name.starts_with(b"_gpg"))
    {
        return Err(refused!(
            "the package is signed, and a rewrite would void that: rewrite first, then sign"
        ));
    }
    package.with_members(input, &results, scope).map(Some)
}
