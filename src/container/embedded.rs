//! The search of bytes whose structure is unknown: `.rodata`, an installer, a damaged archive.
//!
//! Code objects, bundles and compressed streams are found by their headers, at any offset. Nothing
//! says what refers to them or knows their size, so code there passes only if it is fit already.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, Input, MatchKind};
use object::elf::ELFMAG;

use super::bundle::{self, Bundle};
use super::bytes::integer;
use super::compressed::{self, Compressed};
use super::formats::describe;
use super::gpu::Gpu;
use super::scope::{Buffers, Scope};
use super::{code_object, member, zip};
use crate::codec::{self, Codec};
use crate::error::Result;

/// No test of a header looks further than this.
pub(super) const HEADER_SIZE: usize = 64;

/// The most that reading an object's two tables, or a bundle's, can cost.
const TABLES_COST: usize = 1 << 20;

struct Sign {
    magic: &'static [u8],
    /// Tells a header from a magic number that is there by chance, or as a program's constant.
    is_header: fn(&[u8]) -> bool,
    /// Searches what starts here, and returns how many bytes need no further search.
    search: fn(&[u8], &mut Scope) -> Result<usize>,
}

const fn sign(
    magic: &'static [u8],
    is_header: fn(&[u8]) -> bool,
    search: fn(&[u8], &mut Scope) -> Result<usize>,
) -> Sign {
    Sign {
        magic,
        is_header,
        search,
    }
}

#[rustfmt::skip]
static SIGNS: [Sign; 8] = [
    sign(&ELFMAG,            is_object,                                                                 search_object),
    sign(bundle::MAGIC,      |b| matches!(integer(b, 24, 8), Some(1..=bundle::MAX_ENTRIES)),            search_bundle),
    sign(compressed::MAGIC,  |b| matches!(b, [_, _, _, _, 1..=3, 0, 0 | 1, 0, ..]),                     search_compressed_bundle),
    sign(zip::MAGIC,         |b| matches!(b, [_, _, _, _, 10..=63, _, _, _, 8 | 12 | 14 | 93 | 95, 0, ..]), zip::search_stray_member),
    sign(codec::GZIP_MAGIC,  |b| matches!(b, [_, _, _, 0..32, _, _, _, _, 0 | 2 | 4, 0..20 | 255, ..]), search_stream),
    sign(codec::ZSTD_MAGIC,  |b| b.get(4).is_some_and(|flags| flags & 0x1b == 0),                       search_stream),
    sign(codec::XZ_MAGIC,    |b| matches!(b, [_, _, _, _, _, _, 0, 0..16, ..]),                         search_stream),
    sign(codec::BZIP2_MAGIC, |b| Codec::of(b) == Codec::Bzip2 && b[4..].starts_with(b"1AY&SY"),         search_stream),
];

static FINDER: LazyLock<AhoCorasick> = LazyLock::new(|| {
    // Only with this kind of match does it use SIMD.
    let mut builder = AhoCorasick::builder();
    let finder = builder
        .match_kind(MatchKind::LeftmostFirst)
        .build(SIGNS.iter().map(|s| s.magic));
    finder.expect("a few short patterns fit")
});

fn next_sign(bytes: &[u8], mut from: usize) -> Option<(usize, &'static Sign)> {
    while from < bytes.len() {
        let found = FINDER.find(Input::new(bytes).range(from..))?;
        let sign = &SIGNS[found.pattern()];
        if (sign.is_header)(&bytes[found.start()..]) {
            return Some((found.start(), sign));
        }
        from = found.start() + 1;
    }
    None
}

/// The offset of the first thing that [`search`] would look into.
pub(super) fn first_sign(bytes: &[u8]) -> Option<usize> {
    next_sign(bytes, 0).map(|found| found.0)
}

pub(super) fn search_file(bytes: &[u8], scope: &mut Scope) -> Result<Option<Vec<u8>>> {
    if let Some(at) = first_sign(bytes) {
        search(&bytes[at..], at, &describe(bytes), scope)?;
    }
    Ok(None)
}

/// Searches `bytes`, which start at `offset` in what `place` describes.
pub(super) fn search(bytes: &[u8], offset: usize, place: &str, scope: &mut Scope) -> Result<()> {
    let mut from = 0;
    while let Some((at, sign)) = next_sign(bytes, from) {
        let name = format!("offset {:#x}", offset + at);
        let seal = format!(
            "embedded at {name} of {place}, where it cannot be replaced: \
             rewrite it before it is embedded"
        );
        let search = |scope: &mut Scope| (sign.search)(&bytes[at..], scope).map(Some);
        let size = scope.sealed(&seal, |scope| scope.part(name.as_bytes(), search));
        scope.allowance().check()?;
        from = at + size.unwrap_or(0).max(1);
    }
    Ok(())
}

/// A header that counts no section and no segment is a template, as compilers have them.
fn is_object(bytes: &[u8]) -> bool {
    let field = |at| integer(bytes, at, 2);
    Gpu::of_object(bytes).is_some()
        && field(52) == Some(HEADER_SIZE)
        && field(56).max(field(60)) > Some(0)
}

fn search_object(bytes: &[u8], scope: &mut Scope) -> Result<usize> {
    if let Some(size) = code_object::extent(bytes) {
        return code_object::rewrite(&bytes[..size], scope).map(|_| size);
    }
    // It is cut short, or scattered over the blocks of a file system; the rewriter will say so.
    scope.admit(TABLES_COST.min(bytes.len()))?;
    if Gpu::of_object(bytes).is_some_and(|gpu| scope.meets(&gpu)) {
        scope.rewrite_object(bytes);
    }
    Ok(0)
}

fn search_bundle(bytes: &[u8], scope: &mut Scope) -> Result<usize> {
    let Ok(bundle) = Bundle::parse(bytes) else {
        return scope.admit(TABLES_COST.min(bytes.len())).map(|()| 0);
    };
    let bundle = bundle.admitted(scope)?;
    bundle.rewrite(scope, &mut Vec::new())?;
    Ok(bundle.bytes.len())
}

fn search_compressed_bundle(bytes: &[u8], scope: &mut Scope) -> Result<usize> {
    let Ok(bundle) = Compressed::parse(bytes) else {
        return Ok(0);
    };
    let bundle = bundle.delimit(scope)?;
    bundle.rewrite(scope, &mut Buffers::default())?;
    Ok(bundle.bytes.len())
}

fn search_stream(bytes: &[u8], scope: &mut Scope) -> Result<usize> {
    member::search_compressed(Codec::of(bytes), bytes, scope)
}
