//! What must hold of a zip file that is a Python wheel, before its `RECORD` is given new rows.

use std::collections::BTreeSet;
use std::io::Read;

use super::directory::{Zip, ZipMember};
use crate::error::{Result, invalid, printable, refused};

const MAX_LINK: u64 = 4096;

pub(super) fn is_record(name: &[u8]) -> bool {
    name.strip_suffix(b".dist-info/RECORD")
        .is_some_and(|stem| !stem.contains(&b'/'))
}

/// The index of the member that is the wheel's `RECORD`; `None` if it is no wheel.
pub(super) fn check(zip: &Zip) -> Result<Option<usize>> {
    let mut records = zip.members.iter().filter(|member| is_record(member.name));
    let Some(record) = records.next() else {
        return Ok(None);
    };
    let mut names = BTreeSet::new();
    for member in &zip.members {
        let name = printable(member.name);
        if !names.insert(member.name) {
            return Err(invalid!(
                "two members of the wheel have the same name, {name}"
            ));
        }
        if let Some(what) = escape(zip, member) {
            return Err(refused!("{name}: {what} leads outside the wheel"));
        }
    }
    match records.next() {
        Some(_) => Err(invalid!(
            "the wheel has several .dist-info folders with a RECORD"
        )),
        None => Ok(Some(record.index)),
    }
}

/// What of a member leads out of the folder that it is unpacked in.
fn escape(zip: &Zip, member: &ZipMember) -> Option<&'static str> {
    let Some(depth) = depth_after(member.name, 0) else {
        return Some("the member's path");
    };
    let mut target = Vec::new();
    let is_link = member.is_link
        && super::read(zip, member, |plain| {
            plain.take(MAX_LINK).read_to_end(&mut target)
        })
        .is_ok();
    (is_link && depth_after(&target, depth.max(1) - 1).is_none()).then_some("the link")
}

fn depth_after(path: &[u8], depth: usize) -> Option<usize> {
    if matches!(path, [b'/' | b'\\', ..] | [_, b':', ..]) {
        return None;
    }
    let mut steps = path.split(|byte| b"/\\".contains(byte));
    steps.try_fold(depth, |depth, step| match step {
        b"" | b"." => Some(depth),
        b".." => depth.checked_sub(1),
        _ => Some(depth + 1),
    })
}
