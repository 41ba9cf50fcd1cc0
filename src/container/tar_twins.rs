//! The members of a tar file that have a [twin](super::twins). A twin can come later in the stream,
//! so every member is examined, and what was found in one that is left alone is then taken back.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::digests::normal;
use super::scope::{Mark, Scope};
use super::tar::TarMember;
use super::twins::{Holdings, MAX_LINKS, serving_twin};
use crate::error::Result;

#[derive(Default)]
pub(super) struct TarTwins {
    /// By normal name.
    members: BTreeMap<Vec<u8>, Noted>,
}

struct Noted {
    holdings: Holdings,
    link_target: Option<Vec<u8>>,
    data_start: u64,
    findings: Range<Mark>,
}

impl TarTwins {
    /// Notes a member that was examined since `start`, if it matters. Returns the memory that takes.
    pub(super) fn note(
        &mut self,
        member: &TarMember,
        data: &[u8],
        start: Mark,
        scope: &Scope,
    ) -> usize {
        if !scope.settings().request.retargets() {
            return 0;
        }
        let holdings = Holdings::of(data);
        let size = holdings.size().or(member.same_as.as_ref().map(Vec::len));
        let size = size.or(member.name.ends_with(b".kpack").then_some(0));
        let size = size.map(|size| size + member.name.len() + size_of::<Noted>());
        let Some(size) = size.filter(|&size| scope.admit(size).is_ok()) else {
            return 0;
        };
        let noted = Noted {
            holdings,
            link_target: member.same_as.as_deref().map(normal),
            data_start: member.data.start,
            findings: start..scope.mark(),
        };
        self.members.insert(normal(&member.name), noted);
        size
    }

    /// Returns where the data of each member that is left alone starts.
    pub(super) fn compare(&self, scope: &mut Scope) -> BTreeSet<u64> {
        let request = scope.settings().request;
        let look_up = |name: &[u8]| Some(&self.follow(self.members.get(name)?).holdings);
        // A member is rewritten after all if the target can reach it by a name that has no twin.
        let (mut served, mut reached) = (BTreeMap::new(), BTreeSet::new());
        for (name, member) in &self.members {
            let file = self.follow(member);
            match serving_twin(name, request, look_up) {
                Ok(Some(_)) => drop(served.insert(file.data_start, file.findings.clone())),
                Ok(None) => drop(reached.insert(file.data_start)),
                Err(error) => drop(scope.part(name, |_| Result::<Option<()>>::Err(error))),
            }
        }
        served.retain(|start, _| !reached.contains(start));
        scope.take_back(&Vec::from_iter(served.values().cloned()));
        served.into_keys().collect()
    }

    /// The last member on the way that a link leads.
    fn follow<'a>(&'a self, member: &'a Noted) -> &'a Noted {
        let next = |member: &&Noted| self.members.get(member.link_target.as_ref()?);
        let way = std::iter::successors(Some(member), next);
        way.take(MAX_LINKS).last().unwrap_or(member)
    }
}
