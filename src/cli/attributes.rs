//! What a file carries beside its bytes: owner, group, mode, ACLs and extended attributes.

use std::ffi::OsString;
use std::fs::{File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

use xattr::FileExt;

use super::input::Input;

const SET_ID_BITS: u32 = 0o6000;

/// Gives `file` the attributes of `original`. If it `replaces` the original, it must get them all.
/// A copy belongs to the user who makes it, unless that is root.
pub fn take_over(file: &File, original: &Input, replaces: bool) -> io::Result<()> {
    let old = &original.metadata;
    let cannot_keep =
        |what: &str, cause| io::Error::other(format!("cannot keep its {what}: {cause}"));
    if let Err(cause) = give_away(old, |owner, group| fchown(file, owner, group))
        && replaces
    {
        return Err(cannot_keep("owner and group", cause));
    }
    let mut names = attribute_names(&original.file)?;
    for inherited in attribute_names(file)? {
        if inherited.as_bytes().starts_with(b"system.posix_acl") && !names.contains(&inherited) {
            file.remove_xattr(inherited)?;
        }
    }
    // ACLs come last, since one can take away the right to set the other attributes.
    names.sort_by_key(|name| name.as_bytes().starts_with(b"system."));
    for name in names {
        let value = original.file.get_xattr(&name)?.unwrap_or_default();
        let is_set = file
            .get_xattr(&name)
            .is_ok_and(|set| set.as_ref() == Some(&value));
        // Labels and capabilities are granted by the system, and no user can copy them.
        if !is_set
            && let Err(cause) = file.set_xattr(&name, &value)
            && (replaces || !name.as_bytes().starts_with(b"security."))
        {
            let name = hotswap_rewrite::printable(name.as_bytes());
            return Err(cannot_keep(&format!("attribute {name}"), cause));
        }
    }
    file.set_permissions(Permissions::from_mode(safe_mode(old, &file.metadata()?)))?;
    match replaces && file.metadata()?.mode() != old.mode() {
        true => Err(cannot_keep("mode", ErrorKind::PermissionDenied.into())),
        false => Ok(()),
    }
}

/// Sets the owner and group of `old` through `chown`, or else at least the group.
pub fn give_away(
    old: &Metadata,
    chown: impl Fn(Option<u32>, Option<u32>) -> io::Result<()>,
) -> io::Result<()> {
    chown(Some(old.uid()), Some(old.gid())).inspect_err(|_| drop(chown(None, Some(old.gid()))))
}

/// The mode of `old`, less what would give rights to another owner or group.
fn safe_mode(old: &Metadata, new: &Metadata) -> u32 {
    let mut mode = old.mode() & 0o7777;
    if (new.uid(), new.gid()) != (old.uid(), old.gid()) {
        mode &= !SET_ID_BITS;
    }
    if new.gid() != old.gid() {
        mode &= !0o070 | (mode & 0o007) << 3;
    }
    mode
}

fn attribute_names(file: &File) -> io::Result<Vec<OsString>> {
    match file.list_xattr() {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(Vec::new()),
        names => names.map(Iterator::collect),
    }
}
