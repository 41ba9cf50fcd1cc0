//! The members of a tar file, in ustar, GNU or pax form, read in one pass.
//!
//! The `tar` crate reads and sets the fields. Its own walk hides the extension headers, which
//! hold a member's size too, and takes any amount of them into memory.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use memchr::memchr;
use tar::{EntryType, Header};

use super::member::Salvage;

pub(super) const BLOCK: usize = 512;

/// For all the long names, pax records and maps of holes of one member.
const MAX_EXTENSIONS: usize = 16 << 20;

#[derive(Default, Clone)]
pub(super) struct TarMember {
    pub(super) name: Vec<u8>,
    /// The path of the member that it is a hard or symbolic link to.
    pub(super) same_as: Option<Vec<u8>>,
    /// Whether its holes are left out of its data.
    pub(super) is_sparse: bool,
    /// Where its data lies in the tar file.
    pub(super) data: Range<u64>,
    /// The blocks before its data. Unless it is sparse, its own header is the last.
    pub(super) head: Vec<u8>,
    /// Where in `head` its pax records lie, if they give its size.
    sizing_records: Option<Range<usize>>,
}

/// How the members ended.
#[derive(Default)]
pub(super) struct End {
    pub(super) members: usize,
    /// What was read behind them. Anything may follow the end marker.
    pub(super) rest: Vec<u8>,
    pub(super) damage: Option<&'static str>,
}

/// Whether `bytes` starts with a header. Old ones have no magic number, so the checksum must tell.
pub(super) fn is_header(bytes: &[u8]) -> bool {
    const CHECKSUM: Range<usize> = 148..156;
    let Some(block) = bytes.get(..BLOCK) else {
        return false;
    };
    let sum = |range: Range<usize>| block[range].iter().map(|&b| u32::from(b)).sum::<u32>();
    matches!(block[CHECKSUM.start], b' ' | b'0'..=b'7')
        && Header::from_byte_slice(block)
            .cksum()
            .is_ok_and(|stored| stored == sum(0..BLOCK) - sum(CHECKSUM) + 8 * u32::from(b' '))
}

/// Hands `visit` each member and its data.
pub(super) fn walk<R: Read>(
    input: &mut Salvage<R>,
    mut visit: impl FnMut(&TarMember, &mut dyn Read),
) -> End {
    let (mut end, mut is_closed) = (End::default(), false);
    loop {
        let mut member = TarMember::default();
        match member.read_head(input) {
            Some(()) => is_closed = false,
            // Tar files can follow one another.
            None if member.head == [0; BLOCK] => {
                is_closed = true;
                continue;
            }
            None => {
                let is_cut = !is_closed && !member.head.is_empty();
                end.damage = is_cut.then_some("a header cannot be read");
                end.rest = member.head;
                return end;
            }
        }
        end.members += 1;
        visit(&member, &mut input.take(member.size()));
        let next = member.data.end.next_multiple_of(BLOCK as u64);
        let _never_fails = io::copy(&mut input.take(next - input.position), &mut io::sink());
        if input.position < next {
            end.damage = Some("a member is truncated");
            return end;
        }
    }
}

impl TarMember {
    pub(super) fn size(&self) -> u64 {
        self.data.end - self.data.start
    }

    /// Appends whole blocks that hold `size` bytes to the head, and returns where those lie.
    fn read_blocks(&mut self, input: &mut dyn Read, size: u64) -> Option<Range<usize>> {
        let start = self.head.len();
        let end = start
            .checked_add(size as usize)
            .filter(|&end| end <= MAX_EXTENSIONS)?;
        let wanted = end.next_multiple_of(BLOCK) - start;
        let found = input.take(wanted as u64).read_to_end(&mut self.head).ok()?;
        (found == wanted).then_some(start..end)
    }

    fn read_head<R: Read>(&mut self, input: &mut Salvage<R>) -> Option<()> {
        let (mut name, mut link, mut size) = (None, None, None);
        let header = loop {
            let block = self.read_blocks(input, BLOCK as u64)?;
            let block = Some(&self.head[block]).filter(|block| is_header(block))?;
            let header = Header::from_byte_slice(block).clone();
            let kind = header.entry_type();
            if !(kind.is_gnu_longname() || kind.is_gnu_longlink() || kind.is_pax_local_extensions())
            {
                break header;
            }
            let range = self.read_blocks(input, header.entry_size().ok()?)?;
            let text = || {
                self.head[range.clone()]
                    .split(|&b| b == 0)
                    .next()
                    .map(Vec::from)
            };
            match kind {
                EntryType::GNULongName => name = text(),
                EntryType::GNULongLink => link = text(),
                _ => {
                    for (key, value, _) in pax_records(&self.head[range.clone()]) {
                        match key {
                            b"path" => name = Some(value.to_vec()),
                            b"linkpath" => link = Some(value.to_vec()),
                            b"size" => {
                                size = Some(number(value)? as u64);
                                self.sizing_records = Some(range.clone());
                            }
                            _ => self.is_sparse |= key.starts_with(b"GNU.sparse."),
                        }
                    }
                }
            }
        };
        let kind = header.entry_type();
        self.is_sparse |= kind.is_gnu_sparse();
        let mut has_more_holes = kind.is_gnu_sparse() && header.as_gnu()?.is_extended();
        while has_more_holes {
            const IS_EXTENDED: usize = 504;
            let block = self.read_blocks(input, BLOCK as u64)?;
            has_more_holes = self.head[block][IS_EXTENDED] != 0;
        }
        self.name = name.unwrap_or_else(|| header.path_bytes().into_owned());
        let link = link.or_else(|| header.link_name_bytes().map(Vec::from));
        self.same_as = match kind {
            EntryType::Link => link,
            EntryType::Symlink => link.map(|to| match to.starts_with(b"/") {
                true => to,
                false => [&self.name[..], b"/../", &to].concat(),
            }),
            _ => None,
        };
        // Some writers give a folder or a link a size, but no data follows.
        let size = match kind.is_dir() || kind.is_symlink() || kind.is_hard_link() {
            true => 0,
            false => size
                .or(header.entry_size().ok())
                .filter(|&size| size < 1 << 62)?,
        };
        self.data = input.position..input.position + size;
        Some(())
    }

    /// A member that is a symbolic link to this one from `path`, which is in the same folder. It has
    /// the owner and time of this one, which must not be sparse.
    pub(super) fn link_from(&self, path: &[u8]) -> io::Result<Vec<u8>> {
        let own = Header::from_byte_slice(&self.head[self.head.len() - BLOCK..]);
        let mut link = Header::new_gnu();
        link.set_entry_type(EntryType::Symlink);
        link.set_size(0);
        link.set_mode(0o777);
        link.set_uid(own.uid().unwrap_or(0));
        link.set_gid(own.gid().unwrap_or(0));
        link.set_mtime(own.mtime().unwrap_or(0));
        let target = self
            .name
            .rsplit(|&byte| byte == b'/')
            .next()
            .unwrap_or_default();
        let mut builder = tar::Builder::new(Vec::new());
        builder.preserve_absolute(true);
        builder.append_link(
            &mut link,
            OsStr::from_bytes(path),
            OsStr::from_bytes(target),
        )?;
        // Taken before the builder adds the end marker.
        Ok(builder.get_ref().clone())
    }

    /// Its head for `size` bytes of data. It must not be sparse.
    pub(super) fn resized_head(&self, size: usize) -> Vec<u8> {
        let resize = |block: &[u8], size: usize| {
            let mut header = Header::from_byte_slice(block).clone();
            header.set_size(size as u64);
            header.set_cksum();
            header.as_bytes().to_vec()
        };
        let (front, header) = self.head.split_at(self.head.len() - BLOCK);
        let mut head = front.to_vec();
        if let Some(old) = self.sizing_records.clone() {
            let mut records = with_size_record(&front[old.clone()], size);
            let blocks = old.start - BLOCK..old.end.next_multiple_of(BLOCK);
            let pax_header = resize(&front[blocks.start..old.start], records.len());
            records.resize(records.len().next_multiple_of(BLOCK), 0);
            head.splice(blocks, [pax_header, records].concat());
        }
        [head, resize(header, size)].concat()
    }
}

/// The key, value and bytes of each record. A record starts with its own length, and an extended
/// attribute's may hold line breaks, at which the `tar` crate would split it.
fn pax_records(mut records: &[u8]) -> impl Iterator<Item = (&[u8], &[u8], &[u8])> {
    std::iter::from_fn(move || {
        let space = memchr(b' ', records)?;
        let record = records.split_off(..number(&records[..space])?)?;
        let text = record.get(space + 1..)?.strip_suffix(b"\n")?;
        let equals = memchr(b'=', text)?;
        Some((&text[..equals], &text[equals + 1..], record))
    })
}

fn with_size_record(records: &[u8], size: usize) -> Vec<u8> {
    // With at least two digits in the size, the length has two digits too.
    let tail = format!(" size={size:02}\n");
    let new = format!("{}{tail}", tail.len() + 2);
    let records = pax_records(records).flat_map(|(key, _, old)| match key {
        b"size" => new.as_bytes(),
        _ => old,
    });
    records.copied().collect()
}

fn number(digits: &[u8]) -> Option<usize> {
    str::from_utf8(digits).ok()?.parse().ok()
}
