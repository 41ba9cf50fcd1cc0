//! Replacing ranges of a file by bytes of another size, and following offsets through that.

use std::borrow::Cow;
use std::ops::Range;

use crate::error::Result;

/// Empties `buffer` and makes room for `size` bytes. Pages cost nothing until they are written.
pub fn make_room(buffer: &mut Vec<u8>, size: usize) -> Result<()> {
    buffer.clear();
    buffer
        .try_reserve_exact(size)
        .map_err(|_| crate::guest::out_of_memory(size))
}

/// Replacements for ranges of a file, given in ascending order.
#[derive(Default)]
pub struct Splices<'a>(Vec<Splice<'a>>);

struct Splice<'a> {
    old: Range<usize>,
    /// The start of the replacement; zeros make up the rest.
    bytes: Cow<'a, [u8]>,
    /// Where the replacement ends in the result.
    new_end: usize,
}

impl<'a> Splices<'a> {
    /// Replaces `old` by `bytes`. Returns where they start in the result.
    pub fn replace(&mut self, old: Range<usize>, bytes: impl Into<Cow<'a, [u8]>>) -> usize {
        let (start, bytes) = (self.new_offset(old.start), bytes.into());
        self.0.push(Splice {
            old,
            new_end: start + bytes.len(),
            bytes,
        });
        start
    }

    /// Replaces `old` by `size` bytes: `bytes`, then zeros. Returns where they start in the result.
    pub fn push(&mut self, old: Range<usize>, bytes: &'a [u8], size: usize) -> usize {
        let start = self.new_offset(old.start);
        self.0.push(Splice {
            old,
            bytes: bytes.into(),
            new_end: start + size,
        });
        start
    }

    /// Where the byte at `offset` goes. It must not lie within a range whose size changes.
    pub fn new_offset(&self, offset: usize) -> usize {
        let passed = self.0.partition_point(|splice| splice.old.end <= offset);
        let last = self.0[..passed].last();
        last.map_or(offset, |last| last.new_end + (offset - last.old.end))
    }

    /// Writes `input`, with the replacements made, to the empty `output`.
    pub fn append(&self, input: &[u8], output: &mut Vec<u8>) {
        let mut copied = 0;
        for splice in &self.0 {
            output.extend_from_slice(&input[copied..splice.old.start]);
            output.extend_from_slice(&splice.bytes);
            output.resize(splice.new_end, 0);
            copied = splice.old.end;
        }
        output.extend_from_slice(&input[copied..]);
    }

    /// `input` with the replacements made, unless there is no memory for that.
    pub fn apply(&self, input: &[u8]) -> Result<Vec<u8>> {
        let mut output = Vec::new();
        make_room(&mut output, self.new_offset(input.len()))?;
        self.append(input, &mut output);
        Ok(output)
    }
}
