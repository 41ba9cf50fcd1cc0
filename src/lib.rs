//! Rewrites compiled AMDGPU gfx1250 code without recompiling it.

mod container;
mod debug;
mod elf;
mod error;
mod file;
#[doc(hidden)]
pub mod isa;
mod layout;
mod program;
pub mod report;
mod request;
mod rewrite;
mod rules;
mod target;
#[doc(hidden)]
pub mod testing;
mod verify;

pub use error::{Error, Result, printable};
pub use file::{Outcome, may_hold_code, rewrite, rewrite_with_progress};
pub use request::{EntryPlacement, Request};
pub use target::{Processor, Stepping, Target};
