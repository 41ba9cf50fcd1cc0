//! A code object as a file has it: with bytes behind it, with a build ID, or as a debug file.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use sha2::{Digest, Sha256};

use super::embedded;
use super::gpu::Gpu;
use super::scope::Scope;
use crate::buffer::Buffer;
use crate::error::Result;

pub(super) fn rewrite(input: &[u8], scope: &mut Scope) -> Result<Option<Vec<u8>>> {
    Ok(rewrite_in_buffer(input, scope)?.map(Buffer::into_vec))
}

/// [`rewrite`], with the result left where it was built.
pub(super) fn rewrite_in_buffer(input: &[u8], scope: &mut Scope) -> Result<Option<Buffer>> {
    let is_debug_file = !scope.is_named() && is_debug_file(input);
    let is_ours = match suits_any_gpu(input) {
        true => scope.is_named(),
        false => !is_debug_file && Gpu::of_object(input).is_some_and(|gpu| scope.meets(&gpu)),
    };
    let size = extent(input).unwrap_or(if is_ours { input.len() } else { 1 });
    let (object, trailer) = input.split_at(size);
    let output = is_ours.then(|| scope.rewrite_object(object)).flatten();
    embedded::search(
        trailer,
        size,
        "a file that starts with a code object",
        scope,
    )?;
    Ok(output.map(|mut output| {
        renew_build_id(object, &mut output);
        if trailer.is_empty() {
            return output;
        }
        let mut whole = output.into_vec();
        whole.reserve_exact(trailer.len());
        whole.extend_from_slice(trailer);
        Buffer::Heap(whole)
    }))
}

/// Whether it is an AMDGPU object that names no processor and has no code.
pub(super) fn suits_any_gpu(bytes: &[u8]) -> bool {
    let names_none = |header: &FileHeader64<LE>| {
        header.e_machine(LE) == elf::EM_AMDGPU && header.e_flags(LE).0 == 0
    };
    FileHeader64::<LE>::parse(bytes).is_ok_and(names_none)
        && sections(bytes).is_some_and(|all| !all.is_empty())
        && code(bytes).all(|(_, code)| code.is_empty())
}

/// The size of the object at the start of `bytes`, if all its parts lie within them.
pub(super) fn extent(bytes: &[u8]) -> Option<usize> {
    let header = FileHeader64::<LE>::parse(bytes).ok()?;
    let (sections, segments) = (sections(bytes)?, header.program_headers(LE, bytes).ok()?);
    let tables = [
        (0, size_of_val(header) as u64),
        (header.e_shoff(LE), size_of_val(sections) as u64),
        (header.e_phoff(LE), size_of_val(segments) as u64),
    ];
    let stored = sections.iter().skip(1).filter_map(|s| s.file_range(LE));
    let loaded = segments.iter().map(|segment| segment.file_range(LE));
    let mut parts = tables.into_iter().chain(stored).chain(loaded);
    let end = parts.try_fold(0, |end, (start, size)| match size {
        // An empty section can point behind the rest, and readers check its offset all the same.
        0 if start > bytes.len() as u64 => Some(end),
        _ => Some(start.checked_add(size)?.max(end)),
    })?;
    (end <= bytes.len() as u64).then_some(end as usize)
}

fn sections(bytes: &[u8]) -> Option<&[SectionHeader64<LE>]> {
    let header = FileHeader64::<LE>::parse(bytes).ok()?;
    header.section_headers(LE, bytes).ok()
}

/// Whether nothing of it can be loaded, as in a `.dwo` file or the output of `--only-keep-debug`.
fn is_debug_file(bytes: &[u8]) -> bool {
    let is_loaded = |section: &SectionHeader64<LE>| {
        section.sh_flags(LE).contains(elf::SHF_ALLOC)
            && section.sh_size(LE) > 0
            && ![elf::SHT_NOBITS, elf::SHT_NOTE].contains(&section.sh_type(LE))
    };
    sections(bytes).is_some_and(|all| !all.is_empty() && !all.iter().any(is_loaded))
}

/// Debuggers find a separate debug file by the build ID, and the old one describes the old code.
fn renew_build_id(old: &[u8], new: &mut [u8]) {
    let Some(field) = build_id(new).filter(|_| !code(old).eq(code(new))) else {
        return;
    };
    let mut hash = Sha256::new_with_prefix(&new[field.clone()]);
    for (address, bytes) in code(new) {
        hash.update(address.to_le_bytes());
        hash.update(bytes);
    }
    let id = hash.finalize().into_iter().cycle();
    new[field]
        .iter_mut()
        .zip(id)
        .for_each(|(to, byte)| *to = byte);
}

/// The address and bytes of each executable section.
fn code(bytes: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    let sections = sections(bytes).unwrap_or_default().iter();
    let code = sections.filter(|section| section.sh_flags(LE).contains(elf::SHF_EXECINSTR));
    code.map(move |section| {
        (
            section.sh_addr(LE),
            section.data(LE, bytes).unwrap_or_default(),
        )
    })
}

fn build_id(bytes: &[u8]) -> Option<Range<usize>> {
    let tables = sections(bytes)?.iter();
    let notes = tables.filter_map(|section| section.notes(LE, bytes).ok()?);
    let mut notes = notes.flat_map(|notes| notes.map_while(|note| note.ok()));
    let id = notes.find(|note| note.name() == b"GNU" && note.n_type(LE) == elf::NT_GNU_BUILD_ID)?;
    let start = bytes.element_offset(id.desc().first()?)?;
    Some(start..start + id.desc().len())
}
