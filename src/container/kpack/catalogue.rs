//! Which libraries an archive has code for on a `gfx1250-strict` GPU, now or once it is retargeted.

use std::collections::{BTreeMap, BTreeSet};

use super::{Kpack, MAGIC, MAX_GPUS};
use crate::container::gpu::{Gpu, MAX_ID};
use crate::container::roles::needs_no_more;
use crate::msgpack::EncodedValue;
use crate::target::{Processor, strict_id};

/// By the name of the library.
pub(in crate::container) struct Catalogue(BTreeMap<Vec<u8>, Vec<Offer>>);

struct Offer {
    /// The target ID under which the GPU gets the code.
    id: Vec<u8>,
    is_strict: bool,
    /// Whether the entry is there, and need not be made from a gfx1250 one.
    exists: bool,
}

impl Catalogue {
    /// `None` unless `file` is a sound archive.
    pub(in crate::container) fn of(file: &[u8]) -> Option<Self> {
        let kpack = Kpack::parse(file.starts_with(MAGIC).then_some(file)?).ok()?;
        let listed = kpack.table.get("gfx_arches").and_then(EncodedValue::items);
        let listed = listed.into_iter().flatten().filter_map(EncodedValue::text);
        let listed: BTreeSet<_> = listed.collect();
        let mut offers = BTreeMap::<_, Vec<_>>::new();
        for entries in kpack.entries.chunk_by(|a, b| a.name == b.name) {
            let with_code = entries.iter().filter(|entry| {
                kpack.payloads[entry.ordinal].size > 0 && entry.gpu.len() <= MAX_ID
            });
            let found = with_code.filter_map(|entry| {
                let (gpu, made) = (Gpu::from_id(entry.gpu), strict_id(entry.gpu));
                let exists = (gpu.is(Processor::Gfx1250Strict) || gpu.is_generic())
                    && listed.contains(entry.gpu);
                Some(Offer {
                    id: made.or_else(|| exists.then(|| entry.gpu.to_vec()))?,
                    is_strict: !gpu.is_generic(),
                    exists,
                })
            });
            let known = offers.entry(entries[0].name.to_vec()).or_default();
            known.extend(found);
            if known.len() > MAX_GPUS {
                return None;
            }
        }
        offers.retain(|_, offers| !offers.is_empty());
        Some(Self(offers))
    }

    /// The bytes of its names and IDs.
    pub(in crate::container) fn size(&self) -> usize {
        let ids = self.0.values().flatten().map(|offer| offer.id.len());
        self.0.keys().map(Vec::len).chain(ids).sum()
    }

    /// A library for which `twin` would lack code even when it is retargeted.
    pub(in crate::container) fn first_missing_from(&self, twin: &Self) -> Option<&[u8]> {
        self.first_unmatched(twin, |_| true)
    }

    /// Whether `twin` has all the code as it is, and this archive none that is strict. That never
    /// holds for a link to this archive, or for a copy of it.
    pub(in crate::container) fn is_replaced_by(&self, twin: &Self) -> bool {
        let strict = || self.0.values().flatten().filter(|offer| offer.is_strict);
        strict().next().is_some()
            && strict().all(|offer| !offer.exists)
            && self.first_unmatched(twin, |offer| offer.exists).is_none()
    }

    fn first_unmatched(&self, twin: &Self, counts: fn(&Offer) -> bool) -> Option<&[u8]> {
        let is_matched = |name: &[u8], own: &Offer| {
            twin.0.get(name).into_iter().flatten().any(|other| {
                counts(other)
                    && (other.is_strict || !own.is_strict)
                    && needs_no_more(&other.id, &own.id)
            })
        };
        let mut libraries = self.0.iter();
        let missing = libraries.find(|(name, own)| !own.iter().all(|own| is_matched(name, own)));
        missing.map(|(name, _)| &name[..])
    }
}
