//! What a rewrite did, per file, code object and kernel. `docs/report.md` gives the stored form.
//!
//! Every name here came through [`printable`](crate::printable).

use std::collections::BTreeMap;

use serde::Serialize;

/// What became of a file, an object or a kernel.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// It needed no change.
    #[default]
    Unchanged,
    /// It was changed, and the result verified.
    Rewritten,
    /// It could not be rewritten.
    Refused,
}

/// One input file: a code object, or a container of any number of them.
#[derive(Debug, Clone, Default, Serialize)]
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
    /// What was copied unchanged but deserves a look.
    pub notices: Vec<String>,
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
    /// Drops the functions, and the kernels that keep their occupancy. A tree has millions.
    pub fn condense(&mut self) {
        self.functions = Vec::new();
        for kernel in std::mem::take(&mut self.kernels) {
            match kernel.waves_per_simd.new < kernel.waves_per_simd.old {
                true => self.kernels.push(kernel),
                false => *self.condensed.entry(kernel.prologue).or_default() += 1,
            }
        }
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
}

/// One function.
#[derive(Debug, Clone, Serialize)]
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
}
