//! Keeps true the text files that list the digests of others, in a folder or an archive.
//!
//! | Listing | Entry |
//! | --- | --- |
//! | A Python package's `RECORD` | A row that names the file |
//! | `SHA256SUMS`, Debian's `md5sums` | `DIGEST  NAME`, or `SHA256 (NAME) = DIGEST` |
//! | conda's `paths.json` and `conda-meta` | A JSON object with `_path` and `size_in_bytes` |
//! | A hipDNN descriptor | A JSON object with `library`; the digest is of an object in that kpack |
//!
//! Any other text with the old SHA-256 or MD5 would go stale, so the change is refused. That covers
//! the manifests of container images, lock files and gzipped listings. So is a change to a file that
//! a listing names with a digest of another kind.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufReader, Read};
use std::ops::Range;

use md5::Md5;
use memchr::{memchr, memmem, memrchr};
use sha2::{Digest, Sha256};

use super::kpack::Kpack;
use super::record;
use crate::codec::{Codec, GZIP_MAGIC};
use crate::error::{Error, Result, printable, refused};
use crate::splice::Splices;

/// The largest listings are conda's, at about 20 MB.
const MAX_LISTING: u64 = 64 << 20;
/// A file is text if this many first bytes hold no zero.
const TEXT_TEST: u64 = 512;
/// How far from a digest the rest of its entry is looked for.
const MAX_ENTRY: usize = 4096;
/// A listing can be listed in turn, as a descriptor is in `RECORD`, and that in `SHA256SUMS`.
const MAX_ROUNDS: usize = 8;

const MD5_DIGITS: usize = 32;
const SHA256_DIGITS: usize = 64;
/// Those, and the lengths of SHA-1, SHA-224, SHA-384 and SHA-512 or BLAKE2.
const DIGEST_DIGITS: [usize; 6] = [MD5_DIGITS, SHA256_DIGITS, 40, 56, 96, 128];

/// A file that was given new bytes.
#[derive(Clone)]
pub struct FileChange {
    name: Vec<u8>,
    new_sha256: [u8; 32],
    new_size: u64,
    /// Each old digest and the new one, in hexadecimal. The file's SHA-256 is the first. A file
    /// that is new has none.
    digests: Vec<[String; 2]>,
}

impl FileChange {
    /// `name` is the file's path from the root of its tree.
    pub fn new(name: &[u8], old: &[u8], new: &[u8]) -> Self {
        let (before, after) = rayon::join(|| Hashes::of(old), || Hashes::of(new));
        let mut change = Self::between(name, before, after);
        if old.starts_with(super::kpack::MAGIC)
            && let [Ok(old), Ok(new)] = [old, new].map(Kpack::parse)
        {
            let mut plain = Vec::new();
            for (was, is) in old.payloads.iter().zip(&new.payloads) {
                if old.stored(was) != new.stored(is) {
                    change
                        .digests
                        .push([(&old, was), (&new, is)].map(|(kpack, payload)| {
                            let _was_expanded_before = kpack.expand(payload, &mut plain);
                            hex(&Sha256::digest(&plain))
                        }));
                }
            }
        }
        change
    }

    /// The same for a file that is streamed.
    ///
    /// # Errors
    /// One of the two cannot be read.
    pub fn read(name: &[u8], old: &mut dyn Read, new: &mut dyn Read) -> io::Result<Self> {
        Ok(Self::between(name, Hashes::read(old)?, Hashes::read(new)?))
    }

    /// The same change under another name of the file.
    #[must_use]
    pub fn under(&self, name: &[u8]) -> Self {
        Self {
            name: normal(name),
            ..self.clone()
        }
    }

    /// A new file `name` with the same bytes.
    pub(super) fn copied_to(&self, name: &[u8]) -> Self {
        Self {
            digests: Vec::new(),
            ..self.under(name)
        }
    }

    pub(super) fn new_sha256(&self) -> [u8; 32] {
        self.new_sha256
    }

    fn between(name: &[u8], old: Hashes, new: Hashes) -> Self {
        let new_sha256 = new.sha256.finalize().into();
        Self {
            name: normal(name),
            new_sha256,
            new_size: new.size,
            digests: vec![
                [hex(&old.sha256.finalize()), hex(&new_sha256)],
                [old.md5, new.md5].map(|md5| hex(&md5.finalize())),
            ],
        }
    }

    /// Whether an entry that says `path` can mean this file. The two may count from other folders.
    fn is_named(&self, path: &[u8]) -> bool {
        let path = normal(path);
        let steps = |path| <[u8]>::rsplit(path, |&byte| byte == b'/');
        steps(&path)
            .zip(steps(&self.name))
            .all(|(its, ours)| its == ours || its == b"..")
    }
}

#[derive(Default)]
struct Hashes {
    sha256: Sha256,
    md5: Md5,
    size: u64,
}

impl Hashes {
    fn of(bytes: &[u8]) -> Self {
        let mut hashes = Self::default();
        hashes.update(bytes);
        hashes
    }

    fn read(reader: &mut dyn Read) -> io::Result<Self> {
        let (mut hashes, mut buffer) = (Self::default(), vec![0; 1 << 17]);
        while let count @ 1.. = reader.read(&mut buffer)? {
            hashes.update(&buffer[..count]);
        }
        Ok(hashes)
    }

    fn update(&mut self, bytes: &[u8]) {
        self.sha256.update(bytes);
        self.md5.update(bytes);
        self.size += bytes.len() as u64;
    }
}

/// The new text of a listing.
pub struct Update {
    /// The text.
    pub bytes: Vec<u8>,
    /// The changes that led to it, by their index.
    pub causes: BTreeSet<usize>,
}

/// What some changes mean for the other files.
#[derive(Default)]
pub struct Settled {
    /// By the number under which the listing was offered.
    pub updates: BTreeMap<usize, Update>,
    /// The changes, by their index, that would leave a stale digest.
    pub refusals: BTreeMap<usize, Error>,
}

impl Settled {
    pub(super) fn or_refuse(mut self) -> Result<BTreeMap<usize, Update>> {
        match self.refusals.pop_first() {
            Some((_, refusal)) => Err(refusal),
            None => Ok(self.updates),
        }
    }

    fn refuse(&mut self, pending: &PendingChange, holder: &str) {
        for &cause in &pending.causes {
            self.refusals.entry(cause).or_insert_with(|| {
                refused!(
                    "{holder} holds the digest of {}, and cannot be updated: rewrite before the \
                     digest is taken (for a container image, in a build step), or exclude the file",
                    printable(&pending.change.name)
                )
            });
        }
    }
}

struct PendingChange {
    change: FileChange,
    causes: BTreeSet<usize>,
}

/// One round, in which every file is offered.
pub struct Listings<'a> {
    changes: &'a [PendingChange],
    by_name: BTreeMap<&'a [u8], &'a PendingChange>,
    /// Each change that had a digest, with the new one.
    by_digest: BTreeMap<&'a [u8], Vec<(&'a PendingChange, &'a str)>>,
    settled: &'a mut Settled,
    next: Vec<PendingChange>,
    /// Files that stay as they are, though they may have had the same bytes as one that changed.
    unchanged: BTreeSet<Vec<u8>>,
    /// The number of a `RECORD` that must list every file, as a wheel's does.
    pub(super) complete_record: Option<usize>,
}

/// Adds a change for each of the `links`, given as a name and a target, that leads to a changed file
/// or to one of its folders.
pub(super) fn follow_links(changes: &mut Vec<FileChange>, links: &[(Vec<u8>, Vec<u8>)]) {
    let mut by_target = BTreeMap::<_, Vec<_>>::new();
    for (name, target) in links {
        by_target.entry(normal(target)).or_default().push(name);
    }
    let mut next = 0;
    while let Some(change) = changes.get(next) {
        let names = by_target.remove(&change.name).unwrap_or_default();
        let more: Vec<_> = names.into_iter().map(|name| change.under(name)).collect();
        changes.extend(more);
        next += 1;
    }
    let mut through_folders = Vec::new();
    for change in changes.iter() {
        for slash in memchr::memchr_iter(b'/', &change.name) {
            let (folder, rest) = change.name.split_at(slash);
            let links = by_target.get(folder).into_iter().flatten();
            through_folders.extend(links.map(|link| change.under(&[link, rest].concat())));
        }
    }
    changes.append(&mut through_folders);
}

/// Finds what `changes` mean for the files that `offer_all` offers. It is called once a round.
pub fn settle(changes: &[FileChange], mut offer_all: impl FnMut(&mut Listings)) -> Settled {
    let mut settled = Settled::default();
    let pending = changes
        .iter()
        .enumerate()
        .map(|(index, change)| PendingChange {
            change: change.clone(),
            causes: [index].into(),
        });
    let mut pending: Vec<_> = pending.collect();
    for own in &pending {
        let old_sha256 = own.change.digests.first().map(|[old, _]| old.as_bytes());
        if old_sha256.is_some_and(|digest| memmem::find(&own.change.name, digest).is_some()) {
            settled.refuse(own, "its own name");
        }
    }
    for _ in 0..MAX_ROUNDS {
        if pending.is_empty() {
            break;
        }
        let mut listings = Listings::new(&pending, &mut settled);
        offer_all(&mut listings);
        pending = listings.next;
    }
    for endless in &pending {
        settled.refuse(endless, "a circle of listings");
    }
    settled
}

impl<'a> Listings<'a> {
    fn new(changes: &'a [PendingChange], settled: &'a mut Settled) -> Self {
        let mut by_digest = BTreeMap::<_, Vec<_>>::new();
        for pending in changes {
            for [old, new] in &pending.change.digests {
                by_digest
                    .entry(old.as_bytes())
                    .or_default()
                    .push((pending, &new[..]));
            }
        }
        Self {
            changes,
            by_name: changes.iter().map(|p| (&p.change.name[..], p)).collect(),
            by_digest,
            settled,
            next: Vec::new(),
            unchanged: BTreeSet::new(),
            complete_record: None,
        }
    }

    /// Says that the file `name` keeps its bytes, so that its entries stay in this round.
    pub fn note_unchanged(&mut self, name: &[u8]) {
        self.unchanged.insert(normal(name));
    }

    /// Looks at the file `name`, which has the same `number` in each round. Says if it changed.
    ///
    /// # Errors
    /// It cannot be read.
    pub fn offer(
        &mut self,
        number: usize,
        name: &[u8],
        content: &mut dyn Read,
    ) -> io::Result<bool> {
        let mut old = Vec::new();
        content.take(TEXT_TEST).read_to_end(&mut old)?;
        if old.starts_with(GZIP_MAGIC) {
            // What cannot be expanded is no listing.
            let mut packed = BufReader::new(old.as_slice().chain(content));
            let mut plain = Codec::Gzip.decoder(&mut packed);
            if let Ok(Some(text)) = read_text(Vec::new(), &mut plain) {
                self.refuse_all(name, &text);
            }
            return Ok(false);
        }
        let Some(mut old) = read_text(old, content)? else {
            return Ok(false);
        };
        if let Some(earlier) = self.settled.updates.get(&number) {
            old.clone_from(&earlier.bytes);
        }
        let mut causes = BTreeSet::new();
        let new = match record::root(name) {
            Some(root) => Some(self.update_record(number, root, &old, &mut causes)),
            None => self.update_digests(name, &old, &mut causes),
        };
        let Some(bytes) = new.filter(|new| *new != old) else {
            return Ok(false);
        };
        let change = FileChange::between(name, Hashes::of(&old), Hashes::of(&bytes));
        let earlier = self.settled.updates.remove(&number);
        causes.extend(earlier.into_iter().flat_map(|earlier| earlier.causes));
        let update = Update {
            bytes,
            causes: causes.clone(),
        };
        self.settled.updates.insert(number, update);
        self.next.push(PendingChange { change, causes });
        Ok(true)
    }

    /// Refuses each change whose old digest is in a text that is not written again.
    fn refuse_all(&mut self, name: &[u8], text: &[u8]) {
        for digest in digests_in(text) {
            let owners = self.by_digest.get(&text[digest].to_ascii_lowercase()[..]);
            for (pending, _) in owners.into_iter().flatten() {
                self.settled.refuse(pending, &printable(name));
            }
        }
    }

    fn update_record(
        &self,
        number: usize,
        root: &[u8],
        text: &[u8],
        causes: &mut BTreeSet<usize>,
    ) -> Vec<u8> {
        let mut listed = BTreeSet::new();
        let mut row = |path: &[u8], pending: &PendingChange| {
            causes.extend(&pending.causes);
            record::row(path, &pending.change.new_sha256, pending.change.new_size)
        };
        let mut new = record::updated(text, |path| {
            let pending = self.by_name.get(&normal(&[root, path].concat())[..])?;
            listed.insert(&pending.change.name[..]);
            Some(row(path, pending))
        });
        if self.complete_record == Some(number) {
            let is_missing = |name: &[u8]| !listed.contains(name) && record::root(name).is_none();
            for pending in self.changes.iter().filter(|p| is_missing(&p.change.name)) {
                record::append(&mut new, &row(&pending.change.name, pending));
            }
        }
        new
    }

    fn update_digests(
        &mut self,
        name: &[u8],
        text: &[u8],
        causes: &mut BTreeSet<usize>,
    ) -> Option<Vec<u8>> {
        let mut edits = BTreeMap::new();
        for digest in digests_in(text) {
            let old = text[digest.clone()].to_ascii_lowercase();
            let beside = |path| normal(&[name, b"/../", path].concat());
            if ![MD5_DIGITS, SHA256_DIGITS].contains(&old.len()) {
                let path = ListingEntry::line_around(text, &digest).map(beside);
                if let Some(pending) = path.and_then(|path| self.by_name.get(&path[..])) {
                    self.settled.refuse(pending, &printable(name));
                }
                continue;
            }
            let Some(owners) = self.by_digest.get(&old[..]) else {
                continue;
            };
            let entry = ListingEntry::around(text, &digest);
            if entry
                .path
                .is_some_and(|path| self.unchanged.contains(&beside(path)))
            {
                continue;
            }
            let is_meant = |owner: &&(&PendingChange, _)| {
                entry.path.is_some_and(|path| owner.0.change.is_named(path))
            };
            let Some((pending, new)) = owners.iter().find(is_meant) else {
                for (pending, _) in owners {
                    self.settled.refuse(pending, &printable(name));
                }
                continue;
            };
            causes.extend(&pending.causes);
            edits.insert(digest.start, (digest.end, (*new).to_owned()));
            let new_size = pending.change.new_size.to_string();
            edits.extend(entry.size.map(|size| (size.start, (size.end, new_size))));
        }
        let (mut splices, mut done) = (Splices::default(), 0);
        for (start, (end, new)) in edits {
            if start >= done {
                splices.replace(start..end, new.into_bytes());
                done = end;
            }
        }
        (done > 0).then(|| {
            let mut new = Vec::new();
            splices.append(text, &mut new);
            new
        })
    }
}

/// What stands around a digest, in a listing of a form that we know.
struct ListingEntry<'a> {
    path: Option<&'a [u8]>,
    /// The digits of the file's size.
    size: Option<Range<usize>>,
}

impl<'a> ListingEntry<'a> {
    /// The name in `DIGEST  NAME` or `KIND (NAME) = DIGEST`.
    fn line_around(text: &'a [u8], digest: &Range<usize>) -> Option<&'a [u8]> {
        let (before, after) = surroundings(text, digest);
        let front = &before[memrchr(b'\n', before).map_or(0, |at| at + 1)..];
        match (
            front,
            after[..memchr(b'\n', after).unwrap_or(after.len())].trim_ascii_end(),
        ) {
            ([], [b' ', b' ' | b'*', path @ ..]) => Some(path),
            (_, []) => {
                let (kind, path) = front
                    .strip_suffix(b") = ")?
                    .split_at_checked(memchr(b' ', front)?)?;
                path.strip_prefix(b" (")
                    .filter(|_| kind.first().is_some_and(u8::is_ascii_uppercase))
            }
            _ => None,
        }
    }

    fn around(text: &'a [u8], digest: &Range<usize>) -> Self {
        let (before, after) = surroundings(text, digest);
        let (from, path) = (digest.start - before.len(), Self::line_around(text, digest));
        let Some((open, close)) = memrchr(b'{', before)
            .zip(memchr(b'}', after))
            .filter(|_| path.is_none())
        else {
            return Self { path, size: None };
        };
        let (start, end) = (from + open, digest.end + close);
        // Where the JSON value of `key` starts.
        let value = |key: &str| {
            let behind = start + memmem::find(&text[start..end], key.as_bytes())? + key.len();
            let value = text[behind..end].trim_ascii_start().strip_prefix(b":")?;
            Some(end - value.trim_ascii_start().len())
        };
        let path = value("\"_path\"").or_else(|| value("\"library\""));
        let size = value("\"size_in_bytes\"");
        Self {
            path: path.and_then(|at| text[at..end].split(|&byte| byte == b'"').nth(1)),
            size: size.map(|at| {
                at..at
                    + text[at..end]
                        .iter()
                        .take_while(|b| b.is_ascii_digit())
                        .count()
            }),
        }
    }
}

fn surroundings<'a>(text: &'a [u8], digest: &Range<usize>) -> (&'a [u8], &'a [u8]) {
    let before = &text[digest.start.saturating_sub(MAX_ENTRY)..digest.start];
    (
        before,
        &text[digest.end..text.len().min(digest.end + MAX_ENTRY)],
    )
}

/// `head` and the `rest` of a file, unless that is no text or too large for a listing.
fn read_text(mut head: Vec<u8>, rest: &mut dyn Read) -> io::Result<Option<Vec<u8>>> {
    rest.take(TEXT_TEST - head.len() as u64)
        .read_to_end(&mut head)?;
    let is_text =
        !head.contains(&0) && (rest.take(MAX_LISTING).read_to_end(&mut head)? as u64) < MAX_LISTING;
    Ok(is_text.then_some(head))
}

/// The runs of hexadecimal digits that are as long as a digest.
fn digests_in(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            // A digest is longer than this step, so none is skipped.
            at += MD5_DIGITS - 1;
            let (before, after) = text.split_at_checked(at)?;
            let start = at
                - before
                    .iter()
                    .rev()
                    .take_while(|b| b.is_ascii_hexdigit())
                    .count();
            at += after.iter().take_while(|b| b.is_ascii_hexdigit()).count();
            if DIGEST_DIGITS.contains(&(at - start)) {
                return Some(start..at);
            }
        }
    })
}

/// `path` without empty steps, `.`, and any `..` that can be resolved.
pub(super) fn normal(path: &[u8]) -> Vec<u8> {
    let mut steps: Vec<&[u8]> = Vec::new();
    for step in path.split(|&byte| byte == b'/') {
        match step {
            b"" | b"." => {}
            b".." if steps.last().is_some_and(|last| last != b"..") => drop(steps.pop()),
            _ => steps.push(step),
        }
    }
    steps.join(&b'/')
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
