//! A type for the addresses of the input, and one for those of the result.
//!
//! Only the [`AddressMap`](super::AddressMap) turns one into the other. A
//! [`Program`](crate::program::Program) can describe either file, so it uses plain numbers.

use std::ops::{Add, Range, Sub};

macro_rules! address {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u64);

        impl $name {
            /// The range between two plain numbers.
            pub fn range(plain: &Range<u64>) -> Range<Self> {
                Self(plain.start)..Self(plain.end)
            }

            /// The plain numbers of a range.
            pub fn plain(range: &Range<Self>) -> Range<u64> {
                range.start.0..range.end.0
            }
        }

        // Addresses from a file may be anything, so all of this wraps as the hardware does.
        impl Add<u64> for $name {
            type Output = Self;

            fn add(self, bytes: u64) -> Self {
                Self(self.0.wrapping_add(bytes))
            }
        }

        impl Sub<u64> for $name {
            type Output = Self;

            fn sub(self, bytes: u64) -> Self {
                Self(self.0.wrapping_sub(bytes))
            }
        }

        impl Sub for $name {
            type Output = u64;

            fn sub(self, other: Self) -> u64 {
                self.0.wrapping_sub(other.0)
            }
        }
    };
}

address! {
    /// An address in the input.
    Old
}

address! {
    /// An address in the result.
    New
}

impl Old {
    /// The address in the result of something that does not move.
    pub fn unmoved(self) -> New {
        New(self.0)
    }
}

impl New {
    pub fn aligned(self, alignment: u64) -> Self {
        Self(self.0.next_multiple_of(alignment))
    }
}
