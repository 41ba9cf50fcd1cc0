//! The command: a drop-in for AMD's test driver that also serves pipelines and people.
//!
//! Every input file becomes one [`Record`]. The report, the diff, the summary and the lines that
//! AMD's driver prints are all views of those records, made after the work is done.

mod arguments;
mod attributes;
mod console;
mod diff;
mod exclude;
mod fault;
mod folder;
mod input;
mod mapping;
mod memory;
mod output;
mod refusals;
mod report;
mod signals;
mod staging;
mod summary;
mod verdict;
mod work;
mod workspace;
mod yaml;

use std::io;

use anyhow::Context;
use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser};

use arguments::{Arguments, Job};
use fault::Fault;
use verdict::Exit;
use work::Record;

const USAGE_LINE: &str =
    "FAILED: usage: hotswap-rewrite <elf_file> <source_isa> <target_isa> [options]\n";

/// Does what the process's arguments ask.
pub fn run() -> Exit {
    let printed = match Arguments::try_parse() {
        Ok(Arguments { job: Some(job), .. }) => run_job(&job),
        Ok(Arguments { completions, .. }) => print_manual(completions),
        Err(error) => explain_usage(&error),
    };
    printed.context("cannot print").unwrap_or_else(|error| {
        console::error(format_args!("{error:#}"));
        Exit::BadInput
    })
}

fn run_job(job: &Job) -> io::Result<Exit> {
    if let Err(fault) = report::check_path(job) {
        console::error(&fault.message);
        return Ok(Exit::BadInput);
    }
    let is_folder = job.input.is_dir();
    let (records, tally) = do_files(job, is_folder)
        .unwrap_or_else(|fault| (vec![Record::failed(&job.input, fault)], None));

    let files = [job.destination(), job.report.as_deref()];
    let stdout_is_taken = files.into_iter().flatten().any(output::is_stdout);
    let mut answers = match job.diff {
        true => diff::show(job, &records, console::has_colour(stdout_is_taken)),
        false => String::new(),
    };
    summary::print(job, &records, tally.as_ref());
    // The run may have made a link under the report's name.
    let reported = report::check_path(job).and_then(|()| report::write(job, &records));
    let unreported = reported.err();
    let exit = match &unreported {
        Some(fault) => {
            console::error(&fault.message);
            verdict::of_fault(&mut answers, fault)
        }
        None => verdict::of_records(&mut answers, job, &records, is_folder),
    };
    // Freeing a name for each of 100,000 functions just before exit is wasted time.
    std::mem::forget(records);

    console::answer(answers.as_bytes(), stdout_is_taken)?;
    Ok(exit)
}

fn do_files(job: &Job, is_folder: bool) -> Result<(Vec<Record>, Option<folder::Tally>), Fault> {
    memory::tune();
    if job.destination().is_some() || job.report.is_some() {
        signals::watch().map_err(Fault::threads)?;
    }
    match is_folder {
        true => folder::rewrite(job).map(|(records, tally)| (records, Some(tally))),
        false => work::rewrite_one(job).map(|record| (vec![record], None)),
    }
}

/// Prints the completion script for `shell`, or else the man page.
fn print_manual(shell: Option<clap_complete::Shell>) -> io::Result<Exit> {
    let (mut command, mut text) = (Arguments::command(), Vec::new());
    match shell {
        Some(shell) => clap_complete::generate(shell, &mut command, "hotswap-rewrite", &mut text),
        None => clap_mangen::Man::new(command).render(&mut text)?,
    }
    console::answer(&text, false)?;
    Ok(Exit::Done)
}

/// Prints help, the version or a usage error, with the phrases that tests of AMD's driver match.
fn explain_usage(error: &clap::Error) -> io::Result<Exit> {
    let text = error.render().to_string();
    let context = |kind| {
        let value = error.get(kind)?.to_string();
        Some(hotswap_rewrite::printable(value.as_bytes()))
    };
    match (error.kind(), context(ContextKind::InvalidArg)) {
        (ErrorKind::DisplayHelp | ErrorKind::DisplayVersion, _) => {
            console::answer(text.as_bytes(), false)?;
            return Ok(Exit::Done);
        }
        (ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand, _) => {
            console::answer(text.as_bytes(), false)?;
        }
        (ErrorKind::UnknownArgument, Some(argument)) => {
            let advice = context(ContextKind::SuggestedArg).unwrap_or("--help".into());
            console::error(format_args!("unknown argument: {argument}; try {advice}"));
        }
        (kind, _) => {
            console::remark(text.trim_end());
            if kind == ErrorKind::MissingRequiredArgument {
                console::answer(USAGE_LINE.as_bytes(), false)?;
            }
        }
    }
    Ok(Exit::BadInput)
}
