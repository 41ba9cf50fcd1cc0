//! A host executable, shared library or object file that carries device code.
//!
//! HIP keeps its bundles in `.hip_fatbin`, and at start-up hands the runtime one wrapper for each:
//! a magic number and a pointer, with no size. OpenMP keeps offload binaries in `.llvm.offloading`,
//! and hands over a pointer to the start and one to the end of each image. So both are free to grow
//! and move, as long as every pointer follows.

mod elf;
mod layout;
mod pointers;
mod references;
mod segments;
#[cfg(test)]
mod tests;
mod verify;

use object::elf::{EM_AMDGPU, EM_BPF, EM_CUDA, EM_X86_64, ET_REL};

use super::formats::{describe, elf_machine};
use super::gpu::Gpu;
use super::out_of_reach::wrong_image;
use super::roles::{Role, roles};
use super::row::Row;
use super::scope::{Part, Scope};
use super::{bundle, embedded, fatbin, offload};
use crate::error::{Result, invalid, printable, refused};
use crate::range::gaps;
use elf::{Elf, HostSection};

const FATBIN: &[u8] = b".hip_fatbin";
/// `-r` links add `.relocatable` to the name.
const OFFLOADING: &[u8] = b".llvm.offloading";
/// It names the kpack archives that hold the file's device code, with no size or hash.
const KPACK_REFERENCE: &[u8] = b".rocm_kpack_ref";
const WRAPPERS: &[u8] = b".hipFatBinSegment";
/// What precedes the pointer in a wrapper: the magic `HIPF`, little-endian, and version 1.
const WRAPPER_HEAD: &[u8] = b"FPIH\x01\0\0\0";

/// Linkers make one; `ld -r --unique` makes one for each source file.
const MAX_CARRIERS: usize = 1024;

/// A section of device code and its new content.
type Rewritten<'a> = (&'a HostSection<'a>, Row<'a>);

/// Whether it is an ELF file for a CPU, or for a machine that we do not know.
pub(super) fn is_host(bytes: &[u8]) -> bool {
    elf_machine(bytes).is_some_and(|machine| ![EM_AMDGPU, EM_BPF, EM_CUDA].contains(&machine))
}

pub(super) fn refers_to_device_code(input: &[u8]) -> bool {
    let refers = |elf: &Elf, s: &HostSection| is_carrier(elf, s) || s.name == KPACK_REFERENCE;
    Elf::parse(input).is_ok_and(|elf| elf.sections.iter().any(|section| refers(&elf, section)))
}

fn holds_device_code(section: &HostSection) -> bool {
    !section.bytes.is_empty() && (section.name == FATBIN || section.name.starts_with(OFFLOADING))
}

/// Whether it is a section of device code that we can rebuild.
fn is_carrier(elf: &Elf, section: &HostSection) -> bool {
    elf.machine() == EM_X86_64
        && holds_device_code(section)
        && (section.is_allocated() || elf.kind() == ET_REL)
}

pub(super) fn rewrite(input: &[u8], scope: &mut Scope) -> Result<Option<Vec<u8>>> {
    let elf = match Elf::parse(input) {
        Ok(elf) if !elf.sections.is_empty() => elf,
        Err(error) if elf_machine(input) == Some(EM_X86_64) && scope.is_named() => {
            return Err(error);
        }
        _ => {
            let place = format!("{} whose sections cannot be read", describe(input));
            return embedded::search(input, 0, &place, scope).map(|()| None);
        }
    };
    let carriers: Vec<_> = elf
        .sections
        .iter()
        .filter(|s| is_carrier(&elf, s))
        .collect();
    if carriers.len() > MAX_CARRIERS {
        return Err(invalid!(
            "the file is past the limit of {MAX_CARRIERS} sections of device code"
        ));
    }
    search_the_rest(&elf, !carriers.is_empty(), scope)?;
    let Some(results) = scope.each(
        &carriers,
        |section| Part::new(section.name, section.bytes.len()),
        |section, scope, _| rewrite_row(section, scope),
    ) else {
        return Ok(None);
    };
    if elf
        .sections
        .iter()
        .any(|section| section.name == b".llvm.lto" && !section.bytes.is_empty())
    {
        return Err(refused!(
            "section .llvm.lto (-ffat-lto-objects) holds a second copy of the device code: \
             rewrite the file that it is linked into"
        ));
    }
    let mut rewritten: Vec<Rewritten> = carriers
        .into_iter()
        .zip(results)
        .filter_map(|(section, row)| Some((section, row?)))
        .collect();
    rewritten.sort_by_key(|(section, _)| section.offset);

    let before = verify::HostImage::read(&elf, input).map_err(elf::damaged)?;
    let written = layout::write(&elf, &rewritten)?;
    verify::check(&elf, &before, &rewritten, &written)?;
    Ok(Some(written.bytes))
}

fn rewrite_row<'a>(section: &HostSection<'a>, scope: &mut Scope) -> Result<Option<Row<'a>>> {
    match section.name {
        FATBIN => fatbin::rewrite_row(section.bytes, scope),
        // A loaded section belongs to a linked program, whose own table lists the images.
        _ => offload::rewrite_row(section.bytes, !section.is_allocated(), scope),
    }
}

/// Searches all that we do not rebuild: the other sections, and what lies between and behind them.
fn search_the_rest(elf: &Elf, has_carrier: bool, scope: &mut Scope) -> Result<()> {
    // `-fgpu-rdc` gives each target a section of its own, named by the bundle magic and an ID.
    let unlinked = elf.sections.iter().filter_map(|s| {
        Some((
            s,
            Gpu::of_image(s.bytes, s.name.strip_prefix(bundle::MAGIC)?),
        ))
    });
    let (sections, gpus): (Vec<&HostSection>, Vec<_>) = unlinked.unzip();
    for (section, role) in sections.into_iter().zip(roles(&gpus, scope)?) {
        if role == Role::Loaded {
            scope.part::<()>(section.name, |_| Err(wrong_image(section.bytes)));
        }
    }
    // Most files need no closer look, and one pass is quicker than one for each section.
    let has_others =
        |section: &HostSection| holds_device_code(section) && !is_carrier(elf, section);
    if !elf.sections.iter().any(has_others) && embedded::first_sign(elf.bytes).is_none() {
        return Ok(());
    }
    for section in elf
        .sections
        .iter()
        .filter(|s| !is_carrier(elf, s) && !s.is_compressed_debug_data())
    {
        if holds_device_code(section) {
            let place = format!(
                "in this section of {}, and only the loaded sections of x86-64 hosts are rebuilt",
                describe(elf.bytes)
            );
            let search = |scope: &mut Scope| rewrite_row(section, scope).map(|_| None::<()>);
            scope.sealed(&place, |scope| scope.part(section.name, search));
        } else if let Some(at) = embedded::first_sign(section.bytes) {
            let (rest, place) = (&section.bytes[at..], printable(section.name));
            let search = |scope: &mut Scope| embedded::search(rest, at, &place, scope).map(Some);
            scope.part(section.name, search);
        }
    }
    // A section that moved can leave its old bytes loaded, where no runtime finds them.
    let loaded = elf
        .segments()
        .ok()
        .filter(|_| has_carrier)
        .unwrap_or_default();
    let known = elf
        .sections
        .iter()
        .map(HostSection::in_file)
        .chain(loaded.iter().map(elf::Segment::in_file));
    for gap in gaps(0..elf.bytes.len(), known) {
        let place = format!("{}, outside its sections", describe(elf.bytes));
        embedded::search(&elf.bytes[gap.clone()], gap.start, &place, scope)?;
    }
    Ok(())
}
