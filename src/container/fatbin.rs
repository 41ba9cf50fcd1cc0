//! Bundles in a row with zeros between them, as a linker gathers them in `.hip_fatbin`.
//!
//! The row is walked by sizes: a search for the next magic could hit compressed data.

use std::borrow::Cow;
use std::ops::Range;

use super::bundle::{self, Bundle};
use super::bytes::{Splices, place};
use super::compressed::{self, Compressed};
use super::confirm;
use super::kind::Kind;
use super::scope::{Part, Scope};
use crate::error::{Result, invalid};

/// A row after the rewrite. Offsets count from its start.
pub(super) struct Fatbin<'a> {
    pub(super) bundles: Vec<Placed<'a>>,
}

pub(super) struct Placed<'a> {
    pub(super) old: Range<usize>,
    pub(super) new: Range<usize>,
    pub(super) bytes: Cow<'a, [u8]>,
}

enum Stored<'a> {
    Plain(Bundle<'a>),
    Compressed(Compressed<'a>),
}

impl<'a> Stored<'a> {
    fn bytes(&self) -> &'a [u8] {
        match self {
            Self::Plain(bundle) => bundle.bytes,
            Self::Compressed(bundle) => bundle.bytes,
        }
    }

    fn plain_size(&self) -> usize {
        match self {
            Self::Plain(bundle) => bundle.bytes.len(),
            Self::Compressed(bundle) => bundle.plain_size,
        }
    }
}

/// Rewrites a file that is one bundle, or a dumped section of several.
pub(super) fn rewrite(input: &[u8], scope: &mut Scope) -> Result<Option<Vec<u8>>> {
    let Some(mut fatbin) = Fatbin::rewrite(input, scope)? else {
        return Ok(None);
    };
    if let [only] = &mut fatbin.bundles[..] {
        return Ok(Some(std::mem::take(&mut only.bytes).into_owned()));
    }
    let (mut splices, mut output) = (Splices::default(), Vec::new());
    fatbin.splice(&mut splices, 0..input.len(), fatbin.size());
    splices.apply(input, &mut output)?;
    fatbin.verify(&output)?;
    Ok(Some(output))
}

impl<'a> Fatbin<'a> {
    /// Rewrites each bundle of `row`, and lays the row out again if any changed.
    pub(super) fn rewrite(row: &'a [u8], scope: &mut Scope) -> Result<Option<Self>> {
        let stored = split(row, scope)?;
        let Some(results) = scope.each(
            &stored,
            |(at, bundle)| Part::new(format!("bundle at {at:#x}").as_bytes(), bundle.plain_size()),
            |(_, bundle), scope, buffers| match bundle {
                Stored::Compressed(bundle) => bundle.rewrite(scope, buffers),
                Stored::Plain(bundle) => {
                    let mut output = Vec::new();
                    Ok(bundle.rewrite(scope, &mut output)?.then_some(output))
                }
            },
        ) else {
            return Ok(None);
        };
        let mut bundles: Vec<_> = (stored.iter().zip(results))
            .map(|((at, old), new)| Placed {
                old: *at..at + old.bytes().len(),
                new: 0..0,
                bytes: new.map_or(Cow::Borrowed(old.bytes()), Cow::Owned),
            })
            .collect();
        let sizes: Vec<_> = (bundles.iter().map(|b| (b.old.start, b.bytes.len()))).collect();
        for (bundle, start) in bundles.iter_mut().zip(place(&sizes)) {
            bundle.new = start..start + bundle.bytes.len();
        }
        Ok(Some(Self { bundles }))
    }

    pub(super) fn size(&self) -> usize {
        self.bundles.last().map_or(0, |last| last.new.end)
    }

    /// Replaces `old` by the row, padded to `size`. Returns where the row starts in the result.
    pub(super) fn splice<'s>(
        &'s self,
        splices: &mut Splices<'s>,
        old: Range<usize>,
        size: usize,
    ) -> usize {
        let behind = old.end..old.end;
        let start = splices.push(old, &[], self.bundles[0].new.start);
        let ends = self.bundles[1..].iter().map(|next| next.new.start);
        for (bundle, end) in self.bundles.iter().zip(ends.chain([size])) {
            splices.push(behind.clone(), &bundle.bytes, end - bundle.new.start);
        }
        start
    }

    /// Checks that `written` is these bundles in their places, with nothing but zeros between them.
    pub(super) fn verify(&self, written: &[u8]) -> Result<()> {
        let mut end = 0;
        for bundle in &self.bundles {
            confirm(
                written.get(bundle.new.clone()) == Some(&bundle.bytes)
                    && skip_zeros(&written[end..bundle.new.start]).is_empty(),
                "each bundle lies where it was meant to",
            )?;
            end = bundle.new.end;
        }
        confirm(end == written.len(), "nothing follows the last bundle")
    }
}

/// The bundles of a row, each with its offset.
fn split<'a>(row: &'a [u8], scope: &Scope) -> Result<Vec<(usize, Stored<'a>)>> {
    let mut bundles = Vec::new();
    let mut rest = skip_zeros(row);
    while !rest.is_empty() {
        let at = row.len() - rest.len();
        let bundle = if rest.starts_with(compressed::MAGIC) {
            Stored::Compressed(Compressed::parse(rest)?.delimit(scope)?)
        } else if rest.starts_with(bundle::MAGIC) {
            Stored::Plain(Bundle::parse(rest)?.admitted(scope)?)
        } else {
            return Err(invalid!(
                "offset {at:#x} holds {} where an offload bundle should start",
                Kind::of(rest)
            ));
        };
        rest = skip_zeros(&rest[bundle.bytes().len()..]);
        bundles.push((at, bundle));
    }
    Ok(bundles)
}

fn skip_zeros(bytes: &[u8]) -> &[u8] {
    let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
    &bytes[zeros..]
}
