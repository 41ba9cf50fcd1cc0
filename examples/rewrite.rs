//! Makes a file fit for A0 through the library, and says what each kernel needed.
//!
//!     cargo run --example rewrite -- tests/sample/stencil.co stencil.a0.co

use anyhow::Context;
use hotswap_rewrite::{Request, rewrite};

fn main() -> anyhow::Result<()> {
    let mut paths = std::env::args_os().skip(1);
    let (from, to) = paths
        .next()
        .zip(paths.next())
        .context("usage: rewrite INPUT OUTPUT")?;
    let input = std::fs::read(from).context("cannot read the input")?;

    let mut request = Request::new("gfx1250-b0".parse()?, "gfx1250-a0".parse()?)?;
    request.entry_trampolines = true;
    let outcome = rewrite(&input, &request);

    for kernel in outcome
        .report
        .objects
        .iter()
        .flat_map(|object| &object.kernels)
    {
        println!(
            "{}: prologue {:?}, sites {:?}",
            kernel.name, kernel.prologue, kernel.sites
        );
    }
    // `None` means that the input was already fit.
    let output = outcome.result?.unwrap_or(input);
    std::fs::write(to, output).context("cannot write the output")
}
