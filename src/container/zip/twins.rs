//! The members of a zip file that have a [twin](crate::container::twins).

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use super::directory::{Zip, ZipMember};
use super::read;
use crate::container::digests::normal;
use crate::container::scope::Scope;
use crate::container::twins::{Holdings, MAX_LINKS, serving_twin};
use crate::error::Result;

/// It holds an ELF header, or the name of a file.
const HEAD_SIZE: usize = 256;

/// Returns the index of each member that is left alone, and fails each whose twin is in its way.
pub(super) fn compare(zip: &Zip, scope: &mut Scope) -> BTreeSet<usize> {
    let (request, mut served) = (scope.settings().request, BTreeSet::new());
    if !request.retargets() {
        return served;
    }
    let members: BTreeMap<_, _> = zip
        .members
        .iter()
        .map(|member| (normal(member.name), member))
        .collect();
    // A member is rewritten after all if the target can reach it by a link that has no twin.
    let mut reached = BTreeSet::new();
    for (name, member) in &members {
        let look_up = |name: &[u8]| {
            let bytes = needed_bytes(zip, members.get(name)?, scope);
            // `zip --symlinks` stores the target of a link as its data.
            let folder = memchr::memrchr(b'/', name).map_or(0, |slash| slash + 1);
            let target = [&name[..folder], &bytes[..bytes.len().min(HEAD_SIZE)]].concat();
            Some(Holdings::of(&match members.get(&target[..]) {
                Some(target) => needed_bytes(zip, target, scope),
                None => bytes,
            }))
        };
        match serving_twin(name, request, look_up) {
            Ok(Some(_)) => drop(served.insert(member.index)),
            Ok(None) => {
                let next = |link: &&ZipMember| {
                    let target = link.is_link.then(|| needed_bytes(zip, link, scope))?;
                    members
                        .get(&normal(&[link.name, b"/../", &target].concat()))
                        .copied()
                };
                let way = std::iter::successors(Some(*member), next);
                reached.extend(way.take(MAX_LINKS).map(|member| member.index));
            }
            Err(error) => drop(scope.part(member.name, |_| Result::<Option<()>>::Err(error))),
        }
    }
    &served - &reached
}

/// As much of a member as [`Holdings::of`] needs. A damaged one is cut short, and so serves nothing.
fn needed_bytes(zip: &Zip, member: &ZipMember, scope: &Scope) -> Vec<u8> {
    read(zip, member, |plain| {
        let mut bytes = Vec::new();
        let head = plain.take(HEAD_SIZE as u64).read_to_end(&mut bytes);
        if head.is_ok() && Holdings::needs_all(&bytes) && scope.admit(member.size).is_ok() {
            let _the_search_names_damage = plain.take(member.size as u64).read_to_end(&mut bytes);
        }
        bytes
    })
}
