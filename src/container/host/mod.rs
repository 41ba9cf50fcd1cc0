//! A host executable, shared library or object file that carries device code.
//!
//! HIP keeps its bundles in `.hip_fatbin`, and at start-up hands the runtime one wrapper for each:
//! a magic number and a pointer, with no size. So bundles are free to grow and move, as long as
//! every pointer follows.

mod elf;
mod instructions;
mod layout;
mod pointers;
mod segments;
#[cfg(test)]
mod tests;
mod verify;

use object::elf::{EM_X86_64, ET_REL};

use super::fatbin::Fatbin;
use super::gpu::Gpu;
use super::kind::Kind;
use super::scope::{Part, Scope};
use super::{bundle, out_of_reach};
use crate::error::{Result, invalid, printable, refused};
use elf::{Elf, Section};

const FATBIN: &[u8] = b".hip_fatbin";
const WRAPPERS: &[u8] = b".hipFatBinSegment";
/// What precedes the pointer in a wrapper: the magic `HIPF`, little-endian, and version 1.
const WRAPPER_HEAD: &[u8] = b"FPIH\x01\0\0\0";

/// Linkers make one; `ld -r --unique` makes one for each source file.
const MAX_FATBINS: usize = 1024;

/// A `.hip_fatbin` section and its new content.
type Rewritten<'a> = (&'a Section<'a>, Fatbin<'a>);

pub(super) fn has_fatbin(input: &[u8]) -> bool {
    Elf::parse(input).is_ok_and(|elf| elf.sections.iter().any(|section| is_fatbin(&elf, section)))
}

fn is_fatbin(elf: &Elf, section: &Section) -> bool {
    elf.machine() == EM_X86_64
        && section.name == FATBIN
        && !section.bytes.is_empty()
        && (section.is_allocated() || elf.kind() == ET_REL)
}

pub(super) fn rewrite(input: &[u8], kind: &Kind, scope: &mut Scope) -> Result<Option<Vec<u8>>> {
    let is_x86_64 = matches!(kind, Kind::Host { machine: EM_X86_64 });
    let elf = match Elf::parse(input) {
        Ok(elf) if !elf.sections.is_empty() => elf,
        Err(error) if is_x86_64 && scope.depth == 0 => return Err(error),
        _ => {
            let place = format!("{kind} whose sections cannot be read");
            return out_of_reach::embedded(input, &place, scope).map(|()| None);
        }
    };
    let sections: Vec<_> = (elf.sections.iter().filter(|s| !s.bytes.is_empty())).collect();
    if sections.iter().filter(|s| is_fatbin(&elf, s)).count() > MAX_FATBINS {
        return Err(invalid!(
            "the file is past the limit of {MAX_FATBINS} .hip_fatbin sections"
        ));
    }
    let (fatbins, others): (Vec<_>, Vec<_>) = sections.iter().partition(|s| is_fatbin(&elf, s));

    // The other sections cost little, and must not take the memory or the progress of the bundles.
    scope.each(
        &others,
        |section: &&Section| Part::new(section.name, 0),
        |section, scope, _| search(section, kind, scope).map(|()| None::<()>),
    );
    let unlinked: Vec<_> = others.iter().filter_map(|s| unlinked_gpu(s)).collect();
    out_of_reach::spirv_fallback(unlinked.iter(), scope)?;

    let Some(results) = scope.each(
        &fatbins,
        |section: &&Section| Part::new(section.name, section.bytes.len()),
        |section, scope, _| Fatbin::rewrite(section.bytes, scope),
    ) else {
        return Ok(None);
    };
    if others.iter().any(|section| section.name == b".llvm.lto") {
        return Err(refused!(
            "section .llvm.lto (-ffat-lto-objects) holds a second copy of the device code: \
             rewrite the file that it is linked into"
        ));
    }
    let mut rewritten: Vec<Rewritten> = (fatbins.into_iter().zip(results))
        .filter_map(|(section, fatbin)| Some((section, fatbin?)))
        .collect();
    rewritten.sort_by_key(|(section, _)| section.offset);

    let before = verify::Image::read(&elf, input).map_err(elf::damaged)?;
    let output = layout::write(&elf, &rewritten)?;
    verify::check(&elf, &before, &rewritten, &output)?;
    Ok(Some(output))
}

/// `-fgpu-rdc` gives each target a section of its own, named by the bundle magic and an ID.
fn unlinked_gpu(section: &Section) -> Option<Gpu> {
    let id = section.name.strip_prefix(bundle::MAGIC)?;
    (!id.starts_with(b"host-")).then(|| Gpu::from_id(id))
}

/// Refuses the device code in a section that is not one that we rebuild.
fn search(section: &Section, file: &Kind, scope: &mut Scope) -> Result<()> {
    if unlinked_gpu(section).is_some_and(|gpu| scope.meets(&gpu)) {
        return Err(out_of_reach::bundle_entry(&Kind::of(section.bytes)));
    }
    match section.name {
        b".llvm.offloading" => out_of_reach::offload_binaries(section.bytes, scope),
        b".rocm_kpack_ref" => Err(refused!(
            "the device code was moved out to kpack archives, which cannot be rebuilt"
        )),
        FATBIN if !matches!(file, Kind::Host { machine: EM_X86_64 }) => {
            let place = format!("this section of {file} (only x86-64 hosts are rebuilt)");
            out_of_reach::embedded(section.bytes, &place, scope)
        }
        _ if section.is_table() => Ok(()),
        name => out_of_reach::embedded(section.bytes, &printable(name), scope),
    }
}
