//! The integration tests, as one binary. Those marked `#[ignore]` need the corpus.

mod cli;
mod isa;
mod machine;
mod support;
