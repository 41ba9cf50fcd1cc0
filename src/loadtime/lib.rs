//! `libhotswap.so`: the rewrite inside other programs, as a tool of the HSA runtime and as a C API.
//!
//! The rewriting library has no `unsafe`; all that it takes to meet C is here.

mod c_api;
mod fork;
mod memory;
mod tool;
mod variables;
