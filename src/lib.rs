//! Rewrites compiled AMDGPU gfx1250 code without recompiling it.

mod container;
mod error;
#[doc(hidden)]
pub mod isa;
pub mod report;
mod request;
mod target;

pub use error::{Error, Result, printable};
pub use request::{EntryPlacement, Request};
pub use target::{Processor, Stepping, Target};
