//! Rewrites compiled AMDGPU gfx1250 code without recompiling it.
//!
//! [`rewrite()`] takes the bytes of a file and a [`Request`], and gives back bytes and a report;
//! [`rewrite_bytes()`] builds no report. Both are safe to call inside another program: no thread
//! outlives the call, so the process may `fork` afterwards, and a panic becomes an [`Error`].
//!
//! ```
//! use hotswap_rewrite::{Request, rewrite};
//!
//! let input = std::fs::read("tests/sample/stencil.co")?;
//! let mut request = Request::new("gfx1250-b0".parse()?, "gfx1250-a0".parse()?)?;
//! request.entry_trampolines = true;
//!
//! let outcome = rewrite(&input, &request);
//! assert_eq!(outcome.report.objects[0].kernels[0].name, "stencil");
//! let output = outcome.result?.expect("the sample needs patches");
//!
//! // `None` means that the input is already fit.
//! assert_eq!(rewrite(&output, &request).result?, None);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod analyses;
mod buffer;
mod codec;
mod container;
mod debug;
mod demangle;
mod elf;
mod error;
mod file;
mod guest;
pub mod isa;
mod layout;
mod msgpack;
mod program;
mod range;
pub mod report;
mod request;
mod rewrite;
mod rules;
mod source_lines;
mod splice;
mod target;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod testing;
pub mod tree;
mod unpatchable;
mod verify;

pub use demangle::demangled;
pub use error::{Error, Refusal, Result, printable};
pub use file::{Outcome, may_hold_code, rewrite, rewrite_bytes, rewrite_with_progress};
pub use request::{EntryPlacement, Request};
pub use target::{Processor, Stepping, Target};
