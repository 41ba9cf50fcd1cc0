//! A tar file, a compressed file, or both: read from front to back, one member at a time.
//!
//! Most streams need no change, and a member's new digest may belong in a list that came before it.
//! So a first pass only makes a [`Plan`], and a later one writes the new stream.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, BufReader, BufWriter, Cursor, Read, Seek, Write};
use std::ops::Range;

use flate2::{CrcReader, CrcWriter};
use sha2::{Digest, Sha256};

use super::digests::{self, FileChange};
use super::kpack::second_name;
use super::member::{self, Salvage};
use super::scope::{FileContext, Scope};
use super::tar_twins::TarTwins;
use super::{Settings, confirm, rewrite_member, tar, unreadable};
use crate::codec::Codec;
use crate::error::{Error, Result, invalid, printable, refused};

/// How many of a file's first bytes [`is_stream`] needs.
pub const HEAD_SIZE: usize = tar::BLOCK;

/// The plan for a whole file keeps this much of the new members, and rewrites the others a second
/// time. A stream inside another file is in memory anyway.
const KEPT_OF_FILE: usize = 32 << 20;

const BUFFER_SIZE: usize = 128 << 10;

/// Whether the file that starts with `head` is a tar file or compressed, and can be streamed.
pub fn is_stream(head: &[u8]) -> bool {
    tar::is_header(head) || Codec::of(head) != Codec::Stored
}

/// The changes that a stream needs.
pub struct Plan {
    /// By where their old data starts in the expanded stream.
    splices: BTreeMap<u64, MemberSplice>,
    /// The expanded size of the input.
    old_size: u64,
    /// How many members it has, if it is a tar file.
    members: Option<usize>,
    changes: Vec<FileChange>,
}

/// New content for a member, or for the whole of a stream that is no tar file.
struct MemberSplice {
    /// The old head, data and padding.
    old: Range<u64>,
    old_data: Range<u64>,
    head: Vec<u8>,
    content: MemberContent,
    padding: usize,
}

enum MemberContent {
    Kept(Vec<u8>),
    /// What a rewrite makes of the old bytes, which had this SHA-256 the first time.
    Rewritten {
        size: usize,
        digest: [u8; 32],
    },
}

pub(super) fn rewrite(input: &[u8], scope: &mut Scope) -> Result<Option<Vec<u8>>> {
    Ok(rewrite_after(input, &[], scope)?.map(|rewritten| rewritten.0))
}

/// Like [`rewrite`], but also updates any digests of the `earlier` changes that the stream lists.
/// Returns the new stream and its own changes.
pub(super) fn rewrite_after(
    input: &[u8],
    earlier: &[FileChange],
    scope: &mut Scope,
) -> Result<Option<(Vec<u8>, Vec<FileChange>)>> {
    let (mut input, mut output) = (Cursor::new(input), Cursor::new(Vec::new()));
    let Some(plan) = Plan::new(&mut input, earlier, scope)? else {
        return Ok(None);
    };
    plan.write(&mut input, &mut output, scope.settings())
        .map_err(unreadable)?;
    Ok(Some((output.into_inner(), plan.changes)))
}

pub(super) fn cannot_read(error: &io::Error) -> Error {
    invalid!("cannot read: {error}")
}

/// The start of a file, with room for a gzip header, and its size. The file is left at its start.
pub(super) fn head_and_size(input: &mut (impl Read + Seek)) -> io::Result<(Vec<u8>, u64)> {
    let (mut head, size) = (Vec::new(), input.seek(io::SeekFrom::End(0))?);
    input.rewind()?;
    input.take(4096).read_to_end(&mut head)?;
    input.rewind().map(|()| (head, size))
}

fn codec_of(head: &[u8]) -> Codec {
    match tar::is_header(head) {
        true => Codec::Stored,
        false => Codec::of(head),
    }
}

impl Plan {
    /// `None` if nothing needs to change.
    pub(super) fn new(
        input: &mut (impl Read + Seek),
        earlier: &[FileChange],
        scope: &mut Scope,
    ) -> Result<Option<Self>> {
        let codec = codec_of(&head_and_size(input).map_err(|e| cannot_read(&e))?.0);
        let mut plan = Self {
            splices: BTreeMap::new(),
            old_size: 0,
            members: None,
            changes: Vec::new(),
        };
        let mut source = Salvage::new(&mut *input, scope);
        source.progress = scope.take_progress();
        let mut packed = BufReader::with_capacity(BUFFER_SIZE, source);
        let obstacle = plan.read(codec, &mut packed, scope);
        let trailer = "behind a compressed stream, where it cannot be replaced: unpack it first";
        let search = |scope: &mut Scope| member::search_pieces(&mut packed, &mut Vec::new(), scope);
        let searched = scope.sealed(trailer, search);
        if let Some(error) = &packed.get_ref().fault {
            return Err(cannot_read(error));
        }
        let obstacle = searched.and(obstacle)?;
        if scope.has_failed() || (plan.splices.is_empty() && earlier.is_empty()) {
            return Ok(None);
        }
        if let Some(obstacle) = obstacle {
            return Err(obstacle);
        }
        if plan.members.is_some() {
            plan.update_listings(codec, input, earlier, scope)?;
        }
        Ok((!plan.splices.is_empty()).then_some(plan))
    }

    /// Searches the stream. Returns what would keep it from being written again.
    fn read(
        &mut self,
        codec: Codec,
        packed: &mut dyn BufRead,
        scope: &mut Scope,
    ) -> Result<Option<Error>> {
        let mut decoder = Salvage::new(codec.decoder(packed), scope);
        let mut head = Vec::new();
        let _never_fails = (&mut decoder).take(HEAD_SIZE as u64).read_to_end(&mut head);
        let mut plain = head.as_slice().chain(&mut decoder);
        let mut damage = None;
        if tar::is_header(&head) {
            damage = self.read_members(&mut Salvage::uncounted(plain), scope)?;
        } else {
            let mut old = Vec::new();
            let name = format!("{codec:?} stream").to_lowercase();
            let rewrite = |scope: &mut Scope| member::rewrite(&mut plain, None, &mut old, scope);
            if let Some(new) = scope.part(name.as_bytes(), rewrite) {
                let whole = MemberSplice {
                    old: 0..old.len() as u64,
                    old_data: 0..old.len() as u64,
                    head: Vec::new(),
                    content: MemberContent::Kept(new),
                    padding: 0,
                };
                self.splices.insert(0, whole);
            }
        }
        let damage = match (decoder.finish()?, damage) {
            (Some(error), _) => Some(invalid!("the compressed data is damaged: {error}")),
            (None, why) => why.map(|why| invalid!("the tar file is damaged: {why}")),
        };
        self.old_size = decoder.position;
        if let Some(damage) = &damage {
            scope.tolerate(damage.clone())?;
        }
        Ok(damage.or(decoder.inner.has_skippable_frame.then(|| {
            refused!(
                "the zstd stream has skippable frames, such as an index, that a rewrite would void: \
                 compress it again with plain zstd"
            )
        })))
    }

    fn read_members<R: Read>(
        &mut self,
        plain: &mut Salvage<R>,
        scope: &mut Scope,
    ) -> Result<Option<&'static str>> {
        const SPARSE: &str = "in a sparse member: pack the files again without --sparse";
        let mut room = if scope.is_outermost() {
            KEPT_OF_FILE
        } else {
            usize::MAX
        };
        let (mut old, mut links, mut kept) = (Vec::new(), Vec::new(), 0);
        let (mut kpacks, mut twins, mut changes) = (Vec::new(), TarTwins::default(), Vec::new());
        let mut end = tar::walk(plain, |member, data| {
            if member.name.ends_with(b".kpack") && scope.admit(2 * member.head.len()).is_ok() {
                kept += 2 * member.head.len();
                kpacks.push(member.clone());
            }
            let start = scope.mark();
            let new = scope.part(&member.name, |scope| match member.is_sparse {
                true => scope.sealed(SPARSE, |scope| member::rewrite(data, None, &mut old, scope)),
                false => member::rewrite(data, Some(member.size()), &mut old, scope),
            });
            kept += twins.note(member, &old, start, scope);
            scope.release_member(kept);
            if let Some(new) = new {
                let change = FileChange::new(&member.name, &old, &new);
                let (size, digest) = (new.len(), change.new_sha256());
                changes.push((member.data.start, change));
                room = room.saturating_sub(size);
                let content = match room {
                    0 => MemberContent::Rewritten { size, digest },
                    _ => MemberContent::Kept(new),
                };
                self.replace(member, content);
            } else if let Some(target) = &member.same_as
                && let size = member.name.len() + target.len()
                && scope.admit(size).is_ok()
            {
                kept += size;
                links.push((member.name.clone(), target.clone()));
            }
        });
        let left_alone = twins.compare(scope);
        self.splices.retain(|start, _| !left_alone.contains(start));
        changes.retain(|(start, _)| !left_alone.contains(start));
        self.changes
            .extend(changes.into_iter().map(|(_, change)| change));
        digests::follow_links(&mut self.changes, &links);
        self.members = Some(end.members + self.add_second_names(&kpacks, scope)?);
        let stray = "in no member of the tar file: pack the files again";
        scope.sealed(stray, |scope| {
            member::search_pieces(plain, &mut end.rest, scope)
        })?;
        Ok(end.damage)
    }

    /// Adds a link behind each kpack archive that lacks its second name, and returns their number.
    fn add_second_names(&mut self, kpacks: &[tar::TarMember], scope: &Scope) -> Result<usize> {
        let names = kpacks.iter().map(|member| digests::normal(&member.name));
        let (mut names, before): (BTreeSet<_>, _) = (names.collect(), self.splices.len());
        for member in kpacks
            .iter()
            .filter(|member| !member.is_sparse && !scope.is_sealed())
        {
            let name = second_name(&member.name, scope.settings().request);
            let Some(name) = name.filter(|name| names.insert(digests::normal(name))) else {
                continue;
            };
            let head = member
                .link_from(&name)
                .map_err(|error| refused!("cannot add the link {}: {error}", printable(&name)))?;
            let at = member.data.end.next_multiple_of(tar::BLOCK as u64);
            let link = MemberSplice {
                old: at..at,
                old_data: at..at,
                head,
                content: MemberContent::Kept(Vec::new()),
                padding: 0,
            };
            // An empty member has its data there, so this comes just behind.
            self.splices.insert(at + 1, link);
        }
        Ok(self.splices.len() - before)
    }

    /// Updates the members that list the digests of changed ones.
    fn update_listings(
        &mut self,
        codec: Codec,
        input: &mut (impl Read + Seek),
        earlier: &[FileChange],
        scope: &Scope,
    ) -> Result<()> {
        let (mut members, mut fault) = (BTreeMap::new(), None);
        let settled = digests::settle(&[earlier, &self.changes].concat(), |listings| {
            fault = input.rewind().err().or(fault.take());
            let mut packed = BufReader::with_capacity(BUFFER_SIZE, &mut *input);
            let mut plain = Salvage::uncounted(codec.decoder(&mut packed));
            tar::walk(&mut plain, |member, data| {
                let id = member.data.start as usize;
                if !member.is_sparse && listings.offer(id, &member.name, data).unwrap_or(false) {
                    members.insert(id, member.clone());
                }
            });
            fault = plain.fault.or(fault.take());
        });
        fault.map_or(Ok(()), |error| Err(cannot_read(&error)))?;
        for (id, update) in settled.or_refuse()? {
            scope.admit(update.bytes.len())?;
            self.replace(&members[&id], MemberContent::Kept(update.bytes));
        }
        Ok(())
    }

    fn replace(&mut self, member: &tar::TarMember, content: MemberContent) {
        let Range { start, end } = member.data;
        let splice = MemberSplice {
            old: start - member.head.len() as u64..end.next_multiple_of(tar::BLOCK as u64),
            old_data: start..end,
            head: member.resized_head(content.size()),
            padding: content.size().wrapping_neg() % tar::BLOCK,
            content,
        };
        self.splices.insert(start, splice);
    }

    /// Writes the new stream, and reads it back.
    pub(crate) fn write(
        &self,
        input: &mut (impl Read + Seek),
        output: &mut (impl Read + Write + Seek),
        settings: Settings,
    ) -> io::Result<()> {
        let (head, input_size) = head_and_size(input)?;
        let codec = codec_of(&head);
        let size = self.splices.values().fold(self.old_size, |size, splice| {
            let new = splice.head.len() + splice.content.size() + splice.padding;
            size + new as u64 - (splice.old.end - splice.old.start)
        });
        let mut packed = BufReader::with_capacity(BUFFER_SIZE, input);
        let mut sink = BufWriter::with_capacity(BUFFER_SIZE, &mut *output);
        let mut crc = 0;
        codec.encode(&head, size, &mut sink, |new| {
            let mut new = CrcWriter::new(new);
            self.splice(
                &mut codec.decoder(&mut packed),
                &mut new,
                input_size,
                settings,
            )?;
            crc = new.crc().sum();
            Ok(())
        })?;
        io::copy(&mut packed, &mut sink)?;
        sink.flush()?;
        drop(sink);

        output.rewind()?;
        let mut packed = BufReader::with_capacity(BUFFER_SIZE, output);
        let mut new = Salvage::uncounted(CrcReader::new(codec.decoder(&mut packed)));
        let end = self.members.map(|_| tar::walk(&mut new, |_, _| {}));
        io::copy(&mut new, &mut io::sink())?;
        let reads_back = new.fault.is_none()
            && (new.position, new.inner.crc().sum()) == (size, crc)
            && end.map(|end| (end.members, end.damage)) == self.members.map(|count| (count, None));
        confirm(reads_back, "the stream holds what was meant").map_err(io::Error::other)
    }

    /// Copies the expanded stream, with the replacements made.
    fn splice(
        &self,
        old: &mut dyn Read,
        new: &mut dyn Write,
        input_size: u64,
        settings: Settings,
    ) -> io::Result<()> {
        let (mut position, mut buffer) = (0, vec![0; BUFFER_SIZE]);
        // `io::copy` would move 8 KiB at a time.
        let mut copy_until = |end: u64, to: &mut dyn Write| {
            while position < end {
                let piece = &mut buffer[..BUFFER_SIZE.min((end - position) as usize)];
                old.read_exact(piece)?;
                to.write_all(piece)?;
                position += piece.len() as u64;
            }
            io::Result::Ok(())
        };
        let mut data = Vec::new();
        for splice in self.splices.values() {
            copy_until(splice.old.start, new)?;
            new.write_all(&splice.head)?;
            match &splice.content {
                MemberContent::Kept(bytes) => new.write_all(bytes)?,
                MemberContent::Rewritten { digest, .. } => {
                    copy_until(splice.old_data.start, &mut io::sink())?;
                    data.clear();
                    copy_until(splice.old_data.end, &mut data)?;
                    let settings = Settings {
                        progress: &|_| {},
                        found_as: Some(b""),
                        ..settings
                    };
                    let context = FileContext::new(input_size, settings);
                    let bytes = context.run(|scope| rewrite_member(&data, scope)).0;
                    let bytes = bytes.filter(|bytes| Sha256::digest(bytes) == *digest);
                    new.write_all(&bytes.ok_or_else(changed_meanwhile)?)?;
                }
            }
            copy_until(splice.old.end, &mut io::sink())?;
            new.write_all(&[0; tar::BLOCK][..splice.padding])?;
        }
        copy_until(self.old_size, new)?;
        // Only now does the decoder check the stream's end, and step behind it.
        match old.read(&mut [0])? {
            0 => Ok(()),
            _ => Err(changed_meanwhile()),
        }
    }
}

impl MemberContent {
    fn size(&self) -> usize {
        match self {
            Self::Kept(bytes) => bytes.len(),
            Self::Rewritten { size, .. } => *size,
        }
    }
}

fn changed_meanwhile() -> io::Error {
    io::Error::other("the input changed between two passes")
}
