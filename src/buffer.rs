//! The memory that a result is built in.

use std::ops::{Deref, DerefMut, Range};

use crate::error::Result;
use crate::guest::zeroed;

/// Memory that the caller owns, such as a mapped file.
///
/// The old range of code that has moved is nearly all zeros. A file need not give those any pages.
pub trait Memory: DerefMut<Target = [u8]> + Send + Sync {
    /// Says that few pages of a range will be written.
    fn expect_sparse(&mut self, range: Range<usize>);

    /// Ranges that are known to hold only zeros, in order. The verifier does not read them.
    fn holes(&self) -> Vec<Range<usize>>;
}

/// What a lender gives.
pub type Lent = Box<dyn Memory>;

/// Lends zeroed memory of exactly a size, or declines, so that the heap is used.
pub type Lender<'a> = &'a (dyn Fn(usize) -> Option<Lent> + Sync);

/// A lender that always declines.
pub const HEAP: Lender = &|_| None;

/// The bytes of a result.
pub enum Buffer {
    /// They are on the heap.
    Heap(Vec<u8>),
    /// They are in the memory that the lender gave last.
    Lent(Lent),
}

impl Buffer {
    pub(crate) fn zeroed(size: usize, lender: Lender) -> Result<Self> {
        lender(size).map_or_else(|| zeroed(size).map(Self::Heap), |lent| Ok(Self::Lent(lent)))
    }

    pub(crate) fn expect_sparse(&mut self, range: Range<usize>) {
        if let Self::Lent(memory) = self {
            memory.expect_sparse(range);
        }
    }

    pub(crate) fn holes(&self) -> Vec<Range<usize>> {
        match self {
            Self::Heap(_) => Vec::new(),
            Self::Lent(memory) => memory.holes(),
        }
    }

    /// The bytes on the heap, to which lent ones are copied.
    pub fn into_vec(self) -> Vec<u8> {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Lent(bytes) => bytes.to_vec(),
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Lent(bytes) => bytes,
        }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Lent(bytes) => bytes,
        }
    }
}
