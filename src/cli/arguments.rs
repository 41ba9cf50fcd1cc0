//! The command's arguments. Help, the man page and shell completions all come from here.

use std::path::{Path, PathBuf};

use clap::{Args, Parser, ValueEnum, ValueHint};
use hotswap_rewrite::{EntryPlacement, Request};

use super::exclude::Exclusion;
use super::verdict::AmdStatus;

const AFTER_HELP: &str = "\
Examples:
  hotswap-rewrite in.co gfx1250 gfx1250 --entry-trampolines --output out.co
  hotswap-rewrite dist/ gfx1250-b0 gfx1250-a0 --entry-trampolines --check

Environment:
  AMD_COMGR_EMIT_VERBOSE_LOGS           Unless 0, acts as --verbose
  AMD_COMGR_HOTSWAP_ENTRY_STUB_SYMBOLS  If 1, a B0-to-B0 request adds <kernel>.stub symbols too
  NO_COLOR, CLICOLOR_FORCE              Turn the colours of --diff off or on

Exit codes:
  0  Done
  1  The input cannot be rewritten
  2  Bad arguments, bad input, or a file that cannot be read or written
  3  --check found work to do";

#[derive(Parser)]
#[command(version, about, after_help = AFTER_HELP)]
#[command(arg_required_else_help = true, args_override_self = true)]
pub struct Arguments {
    #[command(flatten)]
    pub job: Option<Job>,
    /// Print the man page
    #[arg(long, exclusive = true)]
    pub man: bool,
    /// Print a completion script
    #[arg(long, exclusive = true, value_name = "SHELL")]
    pub completions: Option<clap_complete::Shell>,
}

#[derive(Args)]
pub struct Job {
    /// A code object, a library, archive or package that holds some, or a folder
    #[arg(value_hint = ValueHint::AnyPath)]
    pub input: PathBuf,
    /// What the code was built for, such as gfx1250 or amdgcn-amd-amdhsa--gfx1250 (B0 by default)
    pub source_isa: String,
    /// What it is to run on, such as gfx1250 or gfx1250-b0 (A0 by default)
    pub target_isa: String,

    /// Give every kernel the entry prologue
    #[arg(long)]
    entry_trampolines: bool,
    /// Where prologues go; implies --entry-trampolines
    #[arg(long, value_name = "WHERE", ignore_case = true)]
    entry_placement: Option<PlacementArgument>,
    /// For a B0 target, work around its hazards and mask tensor loads outside a cluster
    #[arg(long)]
    strict_mode: bool,
    /// Turn each site that cannot be patched into a trap, so that the other kernels work
    #[arg(long)]
    pub trap_unpatchable: bool,

    /// Write the result here, which may be the input's own path
    #[arg(short, long, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    pub output: Option<PathBuf>,
    /// Write nothing; list what the input needs, and exit 3 if it needs anything
    #[arg(long, conflicts_with_all = ["output", "dump", "expect_status"])]
    pub check: bool,
    /// Leave alone the files and folders that match, as in .gitignore; can be repeated
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<Exclusion>,
    /// Write a report: YAML to a .yaml or .yml file, otherwise JSON; - is standard output
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub report: Option<PathBuf>,
    /// Show each patched site before and after
    #[arg(long)]
    pub diff: bool,
    /// Narrow --diff to functions with this name, part of a name, or glob
    #[arg(long, value_name = "PATTERN", requires = "diff")]
    pub kernel: Option<String>,
    /// Use this many threads [default: one per core]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub jobs: Option<u16>,
    /// Describe every object and kernel, and do not fold like sites in --diff
    #[arg(short, long)]
    verbose: bool,

    /// Like --output, but print REWRITE: in place of RESULT:
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath, help_heading = "For tests")]
    pub dump: Option<PathBuf>,
    /// Rewrite the result again, and fail if that changes it
    #[arg(long, help_heading = "For tests")]
    pub check_idempotent: bool,
    /// Exit 0 if the request ends with this status, and 1 otherwise
    #[arg(
        long,
        value_name = "STATUS",
        ignore_case = true,
        help_heading = "For tests"
    )]
    pub expect_status: Option<AmdStatus>,
    /// Treat the input as an object of no bytes
    #[arg(long, help_heading = "For tests")]
    pub zero_size: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum PlacementArgument {
    /// In front of each kernel, laying the code out again
    Inline,
    /// In appended stubs
    Stub,
}

impl Job {
    /// What to ask of the library.
    pub fn request(&self) -> hotswap_rewrite::Result<Request> {
        let mut request = Request::new(self.source_isa.parse()?, self.target_isa.parse()?)?;
        request.entry_trampolines = self.entry_trampolines();
        request.strict_mode = self.strict_mode;
        request.entry_placement = self.entry_placement.map(|placement| match placement {
            PlacementArgument::Inline => EntryPlacement::Inline,
            PlacementArgument::Stub => EntryPlacement::Stub,
        });
        request.stub_symbols =
            std::env::var_os("AMD_COMGR_HOTSWAP_ENTRY_STUB_SYMBOLS").is_some_and(|set| set == "1");
        request.trap_unpatchable = self.trap_unpatchable;
        request.list_patches = self.diff;
        request.count_additions = self.report.is_some() || self.verbose();
        Ok(request)
    }

    pub fn entry_trampolines(&self) -> bool {
        self.entry_trampolines || self.entry_placement.is_some()
    }

    pub fn strict_mode(&self) -> bool {
        self.strict_mode
    }

    pub fn verbose(&self) -> bool {
        self.verbose
            || std::env::var_os("AMD_COMGR_EMIT_VERBOSE_LOGS").is_some_and(|set| set != "0")
    }

    /// Whether the file `name` of the folder `input` is waived.
    pub fn excludes(&self, input: &Path, name: &Path) -> bool {
        self.exclude.iter().any(|glob| glob.matches(input, name))
    }

    /// A second rewrite needs the first one's result in memory.
    pub fn may_stream(&self) -> bool {
        !self.check_idempotent
    }

    /// Where the result goes. As in AMD's driver, `--output` wins over `--dump`.
    pub fn destination(&self) -> Option<&Path> {
        self.output.as_deref().or(self.dump.as_deref())
    }

    /// Whether the caller wants more than a status: a file, a check, a report or a diff.
    pub fn asks_for_product(&self) -> bool {
        self.destination().is_some() || self.check || self.report.is_some() || self.diff
    }
}
