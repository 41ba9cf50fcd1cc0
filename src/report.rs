//! What a rewrite did, per file, code object and kernel. `docs/report.md` gives the stored form.
//!
//! Every name here came through [`printable`](crate::printable).

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::Refusal;

/// What a rule does, in a few words for people, given the name that reports have for it.
pub fn rule_title(name: &str) -> Option<&'static str> {
    crate::rules::title(name)
}

/// What became of a file, an object or a kernel.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// It needed no change.
    #[default]
    Unchanged,
    /// It was changed, and the result verified.
    Rewritten,
    /// It could not be rewritten. A kernel that has no part in a refusal counts as unchanged.
    Refused,
}

/// One input file: a code object, or a container of any number of them.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct FileReport {
    /// What the content showed it to be, such as `code-object` or `wheel`.
    pub kind: String,
    /// What became of it.
    pub status: Status,
    /// Why it was refused, or why it holds nothing to rewrite.
    pub reason: Option<String>,
    /// Its code objects for the requested processor, in file order.
    pub objects: Vec<ObjectReport>,
}

/// How an object's edits were placed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Placement {
    /// No edit changed a size.
    InPlace,
    /// The code was laid out again with its edits in line.
    Relayout,
    /// A prologue was inserted and the code behind it slid along.
    Displacement,
    /// Prologues went into appended stubs, and no code moved.
    Stubs,
}

/// One code object.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct ObjectReport {
    /// Where it lies in its container; empty for a bare code object.
    pub name: String,
    /// What became of it.
    pub status: Status,
    /// Why it was refused, or why it holds nothing to rewrite.
    pub reason: Option<String>,
    /// How the edits were placed, if there were any.
    pub placement: Option<Placement>,
    /// Why direct displacement was declined, if it was tried.
    pub displacement_declined: Option<String>,
    /// The size of the input.
    pub old_bytes: u64,
    /// The size of the result.
    pub new_bytes: u64,
    /// How many sites each rule patched, by the rule's name.
    pub sites: BTreeMap<&'static str, u64>,
    /// How many kernels had their `.gfx1250_revision` changed to `A0`.
    pub retagged: u64,
    /// The processor that the result names, if the object was relabelled.
    pub relabelled_for: Option<String>,
    /// What deserves a look, such as a loss of occupancy.
    pub notices: Vec<String>,
    /// How many of its sites are refused.
    pub refusal_count: u64,
    /// Up to 200 of those sites, by address.
    pub refusals: Vec<Refusal>,
    /// How many traps stand for sites that cannot be patched.
    pub trap_count: Change,
    /// Up to 200 of those traps, by address.
    pub traps: Vec<Trap>,
    /// Its kernels, by address.
    pub kernels: Vec<KernelReport>,
    /// Its functions, kernels included, by address.
    pub functions: Vec<FunctionReport>,
    /// Each patched site, if [`Request::list_patches`](crate::Request::list_patches) is set.
    #[serde(skip)]
    pub patches: Vec<Patch>,
    /// The prologues of the kernels that [`Self::condense`] dropped, with their number.
    #[serde(skip)]
    pub condensed: BTreeMap<Prologue, usize>,
}

impl ObjectReport {
    /// Drops the functions and the kernels, of which a tree has millions.
    pub fn condense(&mut self) {
        self.functions = Vec::new();
        for kernel in std::mem::take(&mut self.kernels) {
            *self.condensed.entry(kernel.prologue).or_default() += 1;
        }
    }
}

/// A trap that stands for a site which cannot be patched.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Trap {
    /// The site in the input, and why it has no patch.
    #[serde(flatten)]
    pub site: Refusal,
    /// The trap's address in the result, where a debugger shows it.
    pub new_address: u64,
}

/// A place in the source code.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SourceLine {
    /// The path that the compiler recorded.
    pub file: String,
    /// It counts from 1.
    pub line: u32,
    /// It counts from 1.
    pub column: Option<u32>,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.file, self.line)?;
        self.column
            .map_or(Ok(()), |column| write!(out, ":{column}"))
    }
}

/// What became of a kernel's entry prologue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Prologue {
    /// It has none, and was given none.
    Missing,
    /// It already had one.
    Present,
    /// It had the form that faults, which was replaced.
    Repaired,
    /// One was put in front of its code.
    Inline,
    /// One was put in a stub that jumps to its code.
    Stub,
}

/// A figure before and after the rewrite.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Change {
    /// In the input.
    pub old: u64,
    /// In the result.
    pub new: u64,
}

/// One kernel.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct KernelReport {
    /// Its descriptor's symbol, without `.kd`.
    pub name: String,
    /// What became of it.
    pub status: Status,
    /// What became of its prologue.
    pub prologue: Prologue,
    /// The address at which its waves start.
    pub entry: Change,
    /// The bytes of its own code, without callees or stub.
    pub code_bytes: Change,
    /// How many sites each rule patched in its own code.
    pub sites: BTreeMap<&'static str, u64>,
    /// Its `.sgpr_count`, if the metadata gives one.
    pub sgprs: Option<Change>,
    /// The VGPRs that its descriptor allocates.
    pub vgprs: Change,
    /// The waves per SIMD that those VGPRs allow; a drop is a loss of occupancy.
    pub waves_per_simd: Change,
    /// Whether it holds a [`Trap`], or may call a function that does.
    pub may_trap: bool,
    /// What it gains, if [`Request::count_additions`](crate::Request::count_additions) is set and
    /// its object is not refused.
    pub added: Option<Additions>,
}

/// The instructions that patches and the prologue add to a kernel, without its callees.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Additions {
    /// All of them, waits included.
    pub instructions: u64,
    /// The `s_wait_*` instructions among them.
    pub waits: u64,
    /// The added instructions that lie in a loop.
    pub instructions_in_loops: u64,
    /// The added waits that lie in a loop.
    pub waits_in_loops: u64,
}

/// One function.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct FunctionReport {
    /// Its symbol, if it has one.
    pub name: Option<String>,
    /// Its address; in a relocatable object, its offset in its section.
    pub address: Change,
    /// Its size in bytes.
    pub bytes: Change,
}

/// One patched site, as assembly.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Patch {
    /// The kernel or function that holds it.
    pub function: String,
    /// The rules that made it, joined by `, `.
    pub rule: String,
    /// Its address.
    pub address: Change,
    /// The instructions that were there.
    pub before: Vec<String>,
    /// The instructions that are there now.
    pub after: Vec<String>,
    /// If the patch replaces nothing, the instruction that it was put in front of.
    pub next: Option<String>,
    /// Its source line, if the object has debug information.
    pub source: Option<SourceLine>,
    /// Its old address as the stages use it, which is unique in a relocatable object too.
    pub(crate) code_address: u64,
}
