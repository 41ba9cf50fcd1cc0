//! The bytes of a code object that the program hands to the runtime.
//!
//! A reader is opaque, so the tool notes where its bytes are when it is made. Nothing is read
//! until they are loaded onto an A0.

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;

use hotswap_rewrite::{Error, Result, printable};
use memmap2::{Mmap, MmapOptions};
use object::elf::{FileHeader64, ProgramHeader64, SectionHeader64};
use object::read::elf::{FileHeader as _, ProgramHeader as _, SectionHeader as _};
use object::{LittleEndian as LE, pod};

pub struct Source {
    /// Where the bytes come from, for messages.
    pub name: String,
    /// A failure to reach them counts only if an A0 is to load them.
    bytes: io::Result<Bytes>,
}

enum Bytes {
    Callers(&'static [u8]),
    Mapped(Mmap),
    Copied(Vec<u8>),
}

impl Source {
    /// # Safety
    /// The bytes stay as they are for as long as the source is read, as HSA demands for a reader.
    pub unsafe fn memory(start: *const u8, size: usize) -> Self {
        Self {
            name: format!("memory at {start:p}"),
            // SAFETY: the caller vouches for it.
            bytes: Ok(Bytes::Callers(unsafe {
                std::slice::from_raw_parts(start, size)
            })),
        }
    }

    /// A part of a file; a size of 0 reaches to its end. The caller may close the file afterwards.
    ///
    /// # Safety
    /// `descriptor` is open.
    pub unsafe fn file(descriptor: c_int, offset: usize, size: usize) -> Self {
        let path = std::fs::read_link(format!("/proc/self/fd/{descriptor}"));
        let path = path.map_or("a file".into(), |path| {
            printable(path.as_os_str().as_bytes())
        });
        // SAFETY: it is open, and is not closed here.
        let file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
        Self {
            name: match offset {
                0 => path,
                _ => format!("{path} at offset {offset}"),
            },
            bytes: map(&file, offset, size).map(Bytes::Mapped),
        }
    }

    /// An ELF file of which only the address is known.
    pub fn unsized_elf(start: *const u8) -> Self {
        Self {
            name: format!("memory at {start:p}"),
            bytes: copy_elf(start).map(Bytes::Copied),
        }
    }

    pub fn bytes(&self) -> Result<&[u8]> {
        match &self.bytes {
            Ok(Bytes::Callers(bytes)) => Ok(bytes),
            Ok(Bytes::Mapped(bytes)) => Ok(bytes),
            Ok(Bytes::Copied(bytes)) => Ok(bytes),
            Err(error) if error.kind() == io::ErrorKind::OutOfMemory => {
                Err(Error::OutOfResources("out of memory to read it".into()))
            }
            Err(error) => Err(Error::Invalid(format!("cannot read it: {error}"))),
        }
    }
}

fn map(file: &File, offset: usize, size: usize) -> io::Result<Mmap> {
    let rest = (file.metadata()?.len() as usize).checked_sub(offset);
    // Reading a mapping past the end of its file would end the process.
    let Some(rest) = rest.filter(|&rest| size <= rest) else {
        return Err(io::Error::other("it reaches past the end of its file"));
    };
    let size = if size == 0 { rest } else { size };
    // SAFETY: the runtime maps the same file, so the program may not change it either.
    unsafe {
        MmapOptions::new()
            .offset(offset as u64)
            .len(size)
            .map_copy_read_only(file)
    }
}

/// Copies as many bytes as the headers speak of.
fn copy_elf(start: *const u8) -> io::Result<Vec<u8>> {
    let header = copy(start, 0, size_of::<FileHeader64<LE>>() as u64)?;
    let header = FileHeader64::<LE>::parse(&*header).map_err(io::Error::other)?;
    let segments = (header.e_phoff(LE), header.e_phnum(LE));
    let sections = (header.e_shoff(LE), header.e_shnum(LE));
    let segments_end = table_end(start, segments, |segment: &ProgramHeader64<LE>| {
        Some(segment.file_range(LE))
    })?;
    let sections_end = table_end(start, sections, |section: &SectionHeader64<LE>| {
        section.file_range(LE)
    })?;
    copy(
        start,
        0,
        segments_end
            .max(sections_end)
            .max(size_of_val(header) as u64),
    )
}

/// The offset at which a table of headers, and all that they describe, ends.
fn table_end<Header: pod::Pod>(
    start: *const u8,
    (offset, count): (u64, u16),
    file_range: impl Fn(&Header) -> Option<(u64, u64)>,
) -> io::Result<u64> {
    let size = u64::from(count) * size_of::<Header>() as u64;
    let table = copy(start, offset, size)?;
    let headers = pod::slice_from_all_bytes(&table).expect("the headers need no alignment");
    let ranges = headers
        .iter()
        .filter_map(file_range)
        .chain([(offset, size)]);
    let ends = ranges
        .filter(|&(_, size)| size > 0)
        .map(|(offset, size)| offset.saturating_add(size));
    Ok(ends.max().unwrap_or(0))
}

/// The kernel makes the copy, so that a damaged header gives an error and no segmentation fault.
fn copy(start: *const u8, offset: u64, size: u64) -> io::Result<Vec<u8>> {
    // A size that is far too large shows as damage, not as a lack of memory.
    if size > 1 {
        copy(start, offset.saturating_add(size - 1), 1)?;
    }
    let mut bytes = Vec::<u8>::new();
    let size = size as usize;
    bytes.try_reserve_exact(size)?;
    while bytes.len() < size {
        let rest = |base: *const u8| libc::iovec {
            iov_base: base.wrapping_add(bytes.len()).cast_mut().cast(),
            iov_len: size - bytes.len(),
        };
        let (to, from) = (
            rest(bytes.as_ptr()),
            rest(start.wrapping_add(offset as usize)),
        );
        // SAFETY: `to` is the vector's spare room, and the kernel checks `from`.
        let copied = unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) };
        if copied <= 0 {
            let cause = io::Error::last_os_error();
            return Err(io::Error::other(format!(
                "its headers lead to unreadable memory: {cause}"
            )));
        }
        // SAFETY: the kernel has filled this many more bytes.
        unsafe { bytes.set_len(bytes.len() + copied as usize) };
    }
    Ok(bytes)
}
