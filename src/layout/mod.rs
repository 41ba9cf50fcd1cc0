//! Where code goes.

mod map;

pub use map::{AddressMap, SectionMap, Span, SpanKind};
