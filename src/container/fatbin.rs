//! Offload bundles in a row, plain or compressed, as `.hip_fatbin` has them.

use super::bundle::{self, Bundle};
use super::bytes::place;
use super::compressed::{self, Compressed};
use super::formats::describe;
use super::row::{self, Row, RowSpan};
use super::scope::{Part, Scope};
use crate::error::{Result, invalid};

enum StoredBundle<'a> {
    Plain(Bundle<'a>),
    Compressed(Compressed<'a>),
}

impl<'a> StoredBundle<'a> {
    fn parse(at: usize, bytes: &'a [u8], scope: &Scope) -> Result<(usize, Self)> {
        let bundle = if bytes.starts_with(compressed::MAGIC) {
            Self::Compressed(Compressed::parse(bytes)?.delimit(scope)?)
        } else if bytes.starts_with(bundle::MAGIC) {
            Self::Plain(Bundle::parse(bytes)?.admitted(scope)?)
        } else {
            let found = describe(bytes);
            return Err(invalid!(
                "offset {at:#x} holds {found} where an offload bundle should start"
            ));
        };
        Ok((bundle.bytes().len(), bundle))
    }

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
    let row = rewrite_row(input, scope)?;
    row.map(|row| row.into_file(input)).transpose()
}

/// Rewrites each bundle of `row`, and lays the row out again if any changed.
pub(super) fn rewrite_row<'a>(row: &'a [u8], scope: &mut Scope) -> Result<Option<Row<'a>>> {
    let stored = row::split(row, |at, bytes| StoredBundle::parse(at, bytes, scope))?;
    let results = scope.each(
        &stored,
        |(at, bundle)| Part::new(format!("bundle at {at:#x}").as_bytes(), bundle.plain_size()),
        |(_, bundle), scope, buffers| match bundle {
            StoredBundle::Compressed(bundle) => bundle.rewrite(scope, buffers),
            StoredBundle::Plain(bundle) => {
                let mut output = Vec::new();
                Ok(bundle.rewrite(scope, &mut output)?.then_some(output))
            }
        },
    );
    let old = stored.iter().map(|(at, bundle)| (*at, bundle.bytes()));
    Ok(results.map(|results| Row::new(old.zip(results), place, changed_entries)))
}

/// Where the rewritten entries of a plain bundle lie; a compressed one shows none.
fn changed_entries(old: &[u8], new: &[u8]) -> Vec<RowSpan> {
    let entries = |bundle| {
        Bundle::parse(bundle)
            .into_iter()
            .flat_map(|bundle| bundle.entries)
    };
    let spans = entries(old).zip(entries(new)).map(|(old, new)| RowSpan {
        old: old.range,
        new: new.range,
    });
    spans
        .filter(|span| old[span.old.clone()] != new[span.new.clone()])
        .collect()
}
