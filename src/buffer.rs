//! The memory that a result is built in.

use std::ops::{Deref, DerefMut};

use crate::error::Result;
use crate::guest::zeroed;

/// Memory that the caller owns, such as a mapped file.
pub type Lent = Box<dyn DerefMut<Target = [u8]> + Send + Sync>;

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
