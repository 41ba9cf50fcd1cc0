//! The integration tests, as one binary. Those marked `#[ignore]` need the corpus.

mod addresses;
mod cli;
mod containers;
mod damaged;
mod debug;
mod fuzz;
mod guest;
mod isa;
mod kernels;
mod machine;
mod objects;
mod semantics;
mod support;
mod verifier;
