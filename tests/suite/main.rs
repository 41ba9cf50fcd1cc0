//! The integration tests, as one binary. Those marked `#[ignore]` need the corpus.

mod cli;
mod containers;
mod debug;
mod isa;
mod machine;
mod semantics;
mod support;
