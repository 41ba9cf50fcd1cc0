//! `hotswap-run`: runs a program with `libhotswap.so` as a tool of its HSA runtime.

mod environment;
mod library;
#[path = "../variables.rs"]
mod variables;

use std::ffi::{OsStr, OsString};
use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::Parser;

use environment::Syntax;

// As in a shell.
const EXIT_CANNOT_RUN: u8 = 126;
const EXIT_NOT_FOUND: u8 = 127;

/// Runs a program so that each GPU code object that it loads onto a gfx1250 A0 is rewritten first.
///
/// A site that cannot be patched becomes a trap, with a warning on standard error, and its kernel
/// stops if it gets there. An object that cannot be rewritten even so fails to load.
#[derive(Parser)]
#[command(version, arg_required_else_help = true)]
struct RunArguments {
    /// Take every gfx1250 GPU for this stepping, whatever it reports
    #[arg(long, value_parser = ["a0", "b0"], ignore_case = true)]
    stepping: Option<String>,
    /// Fail to load an object with a site that cannot be patched, and make no trap
    #[arg(long)]
    no_trap_unpatchable: bool,
    /// Print a line on standard error for each load
    #[arg(long)]
    log: bool,
    /// Write the input, the result and the report of each rewrite to this folder
    #[arg(long, value_name = "FOLDER")]
    dump: Option<PathBuf>,
    /// Run nothing, and print the environment variables for a job script or a Dockerfile
    #[arg(long, value_name = "SYNTAX", num_args = 0..=1, default_missing_value = "sh")]
    print_env: Option<Syntax>,
    /// The program and its arguments
    #[arg(
        trailing_var_arg = true,
        required_unless_present = "print_env",
        conflicts_with = "print_env"
    )]
    command: Vec<OsString>,
}

fn main() -> ExitCode {
    run(RunArguments::parse()).unwrap_or_else(|error| fail(&error, variables::EXIT_NOT_HOOKED))
}

fn run(arguments: RunArguments) -> Result<ExitCode> {
    let mut environment = environment::for_tool(&library::find()?)?;
    let dump = arguments
        .dump
        .map(std::path::absolute)
        .transpose()
        .context("--dump")?;
    environment.extend(
        arguments
            .stepping
            .map(|stepping| (variables::STEPPING, stepping.into())),
    );
    environment.extend(
        arguments
            .no_trap_unpatchable
            .then(|| (variables::TRAPS, "0".into())),
    );
    environment.extend(arguments.log.then(|| (variables::LOG, "1".into())));
    environment.extend(dump.clone().map(|folder| (variables::DUMP, folder.into())));

    if let Some(syntax) = arguments.print_env {
        let lines = environment::print(&environment, syntax)?;
        std::io::stdout()
            .write_all(lines.as_bytes())
            .context("cannot print")?;
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(folder) = dump {
        prepare(&folder).with_context(|| format!("cannot write to {}", shown(&folder)))?;
    }
    let (program, rest) = arguments
        .command
        .split_first()
        .context("no command is given")?;
    let error = Command::new(program).args(rest).envs(environment).exec();
    let code = match error.kind() {
        ErrorKind::NotFound => EXIT_NOT_FOUND,
        _ => EXIT_CANNOT_RUN,
    };
    Ok(fail(
        &anyhow::anyhow!("cannot run {}: {error}", shown(program)),
        code,
    ))
}

/// Finds out before a long job starts whether its dumps can be written.
fn prepare(folder: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    tempfile::tempfile_in(folder).map(drop)
}

fn fail(error: &anyhow::Error, code: u8) -> ExitCode {
    // With a closed standard error there is nobody to tell.
    let _ = writeln!(std::io::stderr(), "hotswap: error: {error:#}");
    code.into()
}

/// A name as plain text.
fn shown(name: impl AsRef<OsStr>) -> String {
    hotswap_rewrite::printable(name.as_ref().as_bytes())
}
