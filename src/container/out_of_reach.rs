//! Device code that we can see but cannot rewrite.
//!
//! Carrying it over in silence would pass a file off as done. So each form is read just far enough
//! to tell which GPUs it is for, and refused by name if the request concerns one of them.

use memchr::memmem;
use object::LittleEndian;
use object::elf::{ELFMAG, FileHeader64};
use object::read::elf::FileHeader;

use super::bundle::{self, Bundle, Entry};
use super::bytes::{integer, span};
use super::compressed::{self, Compressed};
use super::gpu::Gpu;
use super::kind::Kind;
use super::scope::Scope;
use crate::error::{Error, Result, invalid, refused};

pub(super) const OFFLOAD_BINARY_MAGIC: &[u8] = b"\x10\xff\x10\xad";

/// An offload binary describes its image by a few pairs of short strings.
const MAX_STRINGS: usize = 64;
const MAX_STRING: usize = 256;

/// Why an entry whose ID names the requested processor, but which is no code object for it, fails.
pub(super) fn bundle_entry(payload: &Kind) -> Error {
    match payload {
        Kind::Bitcode => refused!(
            "the device code is LLVM bitcode (-fgpu-rdc) and has no machine code yet: \
             rewrite the file that it is linked into"
        ),
        Kind::CodeObject(_) => invalid!("the entry's ID does not match its payload, {payload}"),
        _ => refused!("the entry holds {payload}, not a code object"),
    }
}

/// Refuses SPIR-V that the runtime would compile for the requested processor, for want of better.
pub(super) fn spirv_fallback<'a>(
    gpus: impl Iterator<Item = &'a Gpu> + Clone,
    scope: &Scope,
) -> Result<()> {
    let processor = scope.processor();
    let runs_as_it_is = |gpu: &Gpu| gpu.is_covered_by(processor) || gpu.is_generic();
    if gpus.clone().any(Gpu::is_spirv) && !gpus.clone().any(runs_as_it_is) {
        return Err(refused!(
            "the only code for {processor} is SPIR-V (amdgcnspirv), which is compiled at run time"
        ));
    }
    Ok(())
}

/// Refuses the images of a row of offload binaries, such as the section `.llvm.offloading`.
pub(super) fn offload_binaries(mut row: &[u8], scope: &mut Scope) -> Result<()> {
    let mut gpus = Vec::new();
    while let Some(start) = memmem::find(row, OFFLOAD_BINARY_MAGIC) {
        row = &row[start..];
        if let Some(version @ 2..) = integer(row, 4, 4) {
            return Err(refused!(
                "the device code is in an LLVM offload binary of the unknown version {version}"
            ));
        }
        let (size, gpu, image) =
            offload_binary(row).ok_or_else(|| invalid!("the LLVM offload binary is damaged"))?;
        if scope.meets(&gpu) {
            return Err(match image {
                Kind::Bitcode => bundle_entry(&image),
                _ => refused!(
                    "{image} is wrapped in an LLVM offload binary (OpenMP, or clang's new offload \
                     driver), which cannot be rebuilt"
                ),
            });
        }
        scope.admit_parts(1)?;
        gpus.push(gpu);
        row = &row[size..];
    }
    spirv_fallback(gpus.iter(), scope)
}

/// The size of the offload binary at the start of `bytes`, its GPU, and the kind of its image.
fn offload_binary(bytes: &[u8]) -> Option<(usize, Gpu, Kind)> {
    let bytes = bytes.get(..integer(bytes, 8, 8)?)?;
    let entry = bytes.get(integer(bytes, 16, 8)?..)?;
    let image = span(bytes, integer(entry, 24, 8)?, integer(entry, 32, 8)?)?;
    let image = Kind::of(&bytes[image]);
    let string = |pair, at| {
        let text = bytes.get(integer(pair, at, 8)?..)?;
        text[..text.len().min(MAX_STRING)].split(|&b| b == 0).next()
    };
    let pairs = bytes.get(integer(entry, 8, 8)?..)?.chunks_exact(16);
    let pairs = pairs.take(integer(entry, 16, 8)?.min(MAX_STRINGS));
    let value = |key: &[u8]| {
        let pair = pairs.clone().find(|pair| string(pair, 0) == Some(key))?;
        string(pair, 8).filter(|value| !value.is_empty())
    };
    let gpu = match &image {
        Kind::CodeObject(gpu) => gpu.clone(),
        _ => Gpu::from_id(value(b"arch").or_else(|| value(b"triple"))?),
    };
    Some((bytes.len(), gpu, image))
}

/// Refuses a kpack archive whose MessagePack table of contents names the requested processor.
pub(super) fn kpack_archive(bytes: &[u8], scope: &mut Scope) -> Result<()> {
    let table = integer(bytes, 8, 8).and_then(|at| bytes.get(at..));
    let table = table.filter(|table| !table.is_empty());
    let table = table.ok_or_else(|| invalid!("the kpack archive is truncated"))?;
    for at in memmem::find_iter(table, "gfx") {
        scope.admit_parts(1)?;
        // A string has a marker byte before it and, from 32 bytes on, a length byte too.
        let starts = at.saturating_sub(2)..at;
        let strings = starts.map(|start| rmp::decode::read_str_from_slice(&table[start..]));
        let is_gpu = |name: &&str| matches!(name.as_bytes(), [b'g', b'f', b'x', b'0'..=b'9', ..]);
        let name = strings.flatten().map(|(name, _)| name).find(is_gpu);
        if name.is_some_and(|name| scope.meets(&Gpu::from_id(name.as_bytes()))) {
            return Err(refused!(
                "the {} code is in a kpack archive, which cannot be rebuilt",
                scope.processor()
            ));
        }
    }
    Ok(())
}

/// Refuses the bitcode that `-flto` makes of a HIP source. Its bundle is packed in bits, so even
/// the targets cannot be read; its symbols are plain text.
pub(super) fn host_bitcode(bytes: &[u8]) -> Result<()> {
    let marks = ["__hipRegisterFatBinary", "llvm.embedded.object"];
    if marks
        .iter()
        .any(|mark| memmem::find(bytes, mark.as_bytes()).is_some())
    {
        return Err(refused!(
            "device code is held in the LLVM bitcode of host code (-flto): \
             rewrite the file that it is linked into"
        ));
    }
    Ok(())
}

/// Refuses code objects and bundles that lie somewhere in `bytes`, which `place` describes.
///
/// Nothing says what refers to them or knows their size, so they can neither grow nor move.
pub(super) fn embedded(bytes: &[u8], place: &str, scope: &mut Scope) -> Result<()> {
    // A look at a false start costs time too, and more for a bundle, whose table is walked.
    for (magic, cost) in [
        (&ELFMAG[..], 1),
        (bundle::MAGIC, 16),
        (compressed::MAGIC, 1),
    ] {
        for at in memmem::find_iter(bytes, magic) {
            scope.admit_parts(cost)?;
            let gpus = embedded_gpus(&bytes[at..], scope)?;
            spirv_fallback(gpus.iter(), scope)?;
            if let Some(gpu) = gpus.iter().find(|gpu| scope.meets(gpu)) {
                return Err(refused!(
                    "{gpu} code is embedded at offset {at:#x} of {place}, \
                     where it cannot be replaced"
                ));
            }
        }
    }
    Ok(())
}

/// The GPUs of the object or bundle that starts `bytes`; none if the magic was there by chance.
fn embedded_gpus(bytes: &[u8], scope: &Scope) -> Result<Vec<Gpu>> {
    let of_bundle = |bytes: &[u8]| {
        let entries = Bundle::parse(bytes).map(|bundle| bundle.entries);
        (entries.unwrap_or_default().iter().filter_map(Entry::gpu)).collect()
    };
    if bytes.starts_with(bundle::MAGIC) {
        return Ok(of_bundle(bytes));
    }
    if bytes.starts_with(compressed::MAGIC) {
        let Ok(bundle) = Compressed::parse(bytes) else {
            return Ok(Vec::new());
        };
        let (claimed, mut plain) = (bundle.bytes.len(), Vec::new());
        return match bundle.delimit(scope).and_then(|b| b.expand(&mut plain)) {
            Ok(()) => Ok(of_bundle(&plain)),
            // False starts count against the limit too, or a file full of them would take forever.
            Err(Error::Invalid(_)) => scope.admit(claimed).map(|()| Vec::new()),
            Err(error) => Err(error),
        };
    }
    let sections = FileHeader64::<LittleEndian>::parse(bytes)
        .and_then(|header| header.section_headers(LittleEndian, bytes));
    Ok(match Kind::of(bytes) {
        Kind::CodeObject(gpu) if sections.is_ok() => vec![gpu],
        _ => Vec::new(),
    })
}
