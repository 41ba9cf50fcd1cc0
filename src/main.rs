//! The `hotswap-rewrite` command.

mod cli;

/// It asks for huge pages and reuses freed ones; page faults would be a third of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::run().into()
}
