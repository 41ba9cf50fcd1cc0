//! The integration tests, as one binary. Those marked `#[ignore]` need the corpus.

mod cli;
mod containers;
mod isa;
mod machine;
mod support;
