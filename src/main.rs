//! The `hotswap-rewrite` command.

mod cli;

fn main() -> std::process::ExitCode {
    cli::run().into()
}
