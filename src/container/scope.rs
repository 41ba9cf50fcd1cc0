//! The walk through a file's layers: names, findings, limits, threads and progress.
//!
//! A part that fails is recorded and the walk goes on, so that one report names every failure.
//! Parts run in parallel, but their findings are joined in file order.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::Rewriter;
use super::gpu::Gpu;
use crate::error::{Error, Result, invalid, printable};
use crate::report::{ObjectReport, Status};
use crate::target::Processor;

/// All that a file holds may expand to this much plus [`EXPANSION_RATIO`] times the
/// file's size.
const EXPANSION_FLOOR: usize = 256 << 20;
const EXPANSION_RATIO: usize = 256;

/// What each member, section, bundle and entry counts as, since millions of empty ones compress to
/// nothing but cost time and memory all the same.
const PART_COST: usize = 1024;

/// Parts are opened side by side only while their buffers fit in this.
const WORKING_MEMORY: usize = 768 << 20;

/// Longer names are cut, since many members of an archive can share one.
const MAX_NAME: usize = 512;

/// What all the scopes of one file share.
pub(super) struct Job<'a> {
    processor: Processor,
    rewriter: &'a Rewriter<'a>,
    progress: &'a (dyn Fn(u64) + Sync),
    input_size: usize,
    expanded: AtomicUsize,
}

/// One layer or part of the file, while it is open.
pub(super) struct Scope<'a> {
    job: &'a Job<'a>,
    /// The names of the parts that lead here; empty for the file itself.
    path: String,
    /// How many containers lie around it.
    pub(super) depth: usize,
    /// Its part of [`WORKING_MEMORY`].
    memory: usize,
    /// The input bytes that count as finished when it is.
    progress: u64,
    found: Findings,
}

#[derive(Default)]
pub(super) struct Findings {
    /// The objects for the requested processor, and a refused entry for any other failing part.
    pub(super) objects: Vec<ObjectReport>,
    /// Every GPU for which code was met.
    pub(super) gpus: BTreeSet<Gpu>,
    failures: Vec<Error>,
}

/// How [`Scope::each`] is to treat a part.
pub(super) struct Part {
    name: String,
    /// Its size when expanded, which stands for both its time and its memory.
    size: usize,
}

/// Room for a part before and after, kept from one part to the next to spare the page faults.
#[derive(Default)]
pub(super) struct Buffers {
    pub(super) old: Vec<u8>,
    pub(super) new: Vec<u8>,
}

impl Part {
    pub(super) fn new(name: &[u8], size: usize) -> Self {
        let name = printable(&name[..name.len().min(MAX_NAME)]);
        Self { name, size }
    }
}

impl<'a> Job<'a> {
    pub(super) fn new(
        input: &[u8],
        processor: Processor,
        rewriter: &'a Rewriter<'a>,
        progress: &'a (dyn Fn(u64) + Sync),
    ) -> Self {
        Self {
            processor,
            rewriter,
            progress,
            input_size: input.len(),
            expanded: AtomicUsize::new(0),
        }
    }

    /// Runs `work` on the file as a whole.
    pub(super) fn run<R>(
        &self,
        work: impl FnOnce(&mut Scope) -> Result<Option<R>>,
    ) -> (Option<R>, Findings) {
        let scope = Scope {
            job: self,
            path: String::new(),
            depth: 0,
            memory: WORKING_MEMORY,
            progress: self.input_size as u64,
            found: Findings::default(),
        };
        let (output, mut found) = scope.run(work);
        // Which part crossed the limit depends on the threads, so only the fact is reported.
        if let Err(error) = self.check_expansion() {
            found = Findings::default();
            found.failures.push(error);
        }
        (output, found)
    }

    fn check_expansion(&self) -> Result<()> {
        let limit = EXPANSION_FLOOR + EXPANSION_RATIO * self.input_size;
        if self.expanded.load(Relaxed) > limit {
            return Err(invalid!(
                "the file's declared contents are past the limit of {limit} bytes \
                 ({} MiB plus {EXPANSION_RATIO} times the file's size)",
                EXPANSION_FLOOR >> 20
            ));
        }
        Ok(())
    }
}

impl Scope<'_> {
    pub(super) fn processor(&self) -> Processor {
        self.job.processor
    }

    /// Notes that the file holds code for `gpu`, and says whether the request concerns it.
    pub(super) fn meets(&mut self, gpu: &Gpu) -> bool {
        self.found.gpus.insert(gpu.clone());
        gpu.is_covered_by(self.job.processor)
    }

    /// Asks leave to expand data that declares `size` bytes.
    pub(super) fn admit(&self, size: usize) -> Result<()> {
        let add = |total: usize| total.saturating_add(size);
        self.job.expanded.update(Relaxed, Relaxed, add);
        self.job.check_expansion()
    }

    /// Asks leave to keep track of `count` more parts.
    pub(super) fn admit_parts(&self, count: usize) -> Result<()> {
        self.admit(count.saturating_mul(PART_COST))
    }

    /// Rewrites the code object that this scope stands for.
    pub(super) fn rewrite_object(&mut self, object: &[u8]) -> Option<Vec<u8>> {
        let mut report = ObjectReport::default();
        let result = (self.job.rewriter)(object, &mut report);
        report.name.clone_from(&self.path);
        self.found.objects.push(report);
        result.unwrap_or_else(|error| {
            self.fail(error);
            None
        })
    }

    /// Runs `work` on every part, and returns what came of each if some changed and none failed.
    pub(super) fn each<T: Sync, R: Send>(
        &mut self,
        items: &[T],
        describe: impl Fn(&T) -> Part + Sync,
        work: impl Fn(&T, &mut Scope, &mut Buffers) -> Result<Option<R>> + Sync,
    ) -> Option<Vec<Option<R>>> {
        self.admit_parts(items.len()).ok()?;
        let sizes: Vec<_> = items.iter().map(|item| describe(item).size).collect();
        let mut queue: Vec<_> = (0..items.len()).collect();
        queue.sort_by_key(|&index| Reverse(sizes[index]));
        let largest = sizes[*queue.first()?].max(1);

        // A fixed number of lanes draw on one queue. A plain parallel loop would not bound the
        // memory, since a thread that waits inside one part steals and opens the next.
        let most = rayon::current_num_threads().min(items.len());
        let lanes = (self.memory / 2 / largest).clamp(1, most);
        let total: u128 = sizes.iter().map(|&size| size as u128).sum();
        // Closing the container again is work too.
        let handed_on = if total == 0 { 0 } else { self.progress / 8 * 7 };
        self.progress -= handed_on;
        let next = AtomicUsize::new(0);
        let lane = |_| {
            let mut buffers = Buffers::default();
            let mut finished = Vec::new();
            while let Some(&index) = queue.get(next.fetch_add(1, Relaxed)) {
                let Part { name, size } = describe(&items[index]);
                let path = self.under(&name);
                // A failure keeps a few copies of the path.
                if self.admit(4 * path.len()).is_err() {
                    break;
                }
                let scope = Scope {
                    job: self.job,
                    path,
                    depth: self.depth + 1,
                    memory: self.memory / lanes,
                    progress: (u128::from(handed_on) * size as u128 / total.max(1)) as u64,
                    found: Findings::default(),
                };
                let outcome = scope.run(|scope| work(&items[index], scope, &mut buffers));
                finished.push((index, outcome));
            }
            finished
        };
        let mut finished: Vec<_> = (0..lanes).into_par_iter().flat_map_iter(lane).collect();
        finished.sort_unstable_by_key(|finished| finished.0);

        let mut results = Vec::with_capacity(finished.len());
        for (_, (result, found)) in finished {
            results.push(result);
            self.found.objects.extend(found.objects);
            self.found.gpus.extend(found.gpus);
            self.found.failures.extend(found.failures);
        }
        let is_whole = results.len() == items.len() && self.found.failures.is_empty();
        (is_whole && results.iter().any(Option::is_some)).then_some(results)
    }

    fn run<R>(
        mut self,
        work: impl FnOnce(&mut Scope) -> Result<Option<R>>,
    ) -> (Option<R>, Findings) {
        let result = work(&mut self).unwrap_or_else(|error| {
            if !self.path.is_empty() {
                self.found.objects.push(ObjectReport {
                    name: self.path.clone(),
                    status: Status::Refused,
                    reason: Some(error.to_string()),
                    ..ObjectReport::default()
                });
            }
            self.fail(error);
            None
        });
        (self.job.progress)(self.progress);
        (result, self.found)
    }

    fn fail(&mut self, error: Error) {
        let error = error.reworded(|text| self.under(text));
        self.found.failures.push(error);
    }

    fn under(&self, text: &str) -> String {
        match self.path.as_str() {
            "" => text.to_owned(),
            path => format!("{path}: {text}"),
        }
    }
}

impl Findings {
    /// The first of the gravest failures, with a count of the others.
    pub(super) fn failure(&self) -> Option<Error> {
        let gravest = self.failures.iter().min_by_key(|error| match error {
            Error::Verification(_) | Error::Internal(_) => 0,
            Error::Invalid(_) => 1,
            Error::Refused(_) | Error::OutOfResources(_) => 2,
        })?;
        Some(
            gravest
                .clone()
                .reworded(|text| match self.failures.len() - 1 {
                    0 => text.to_owned(),
                    others => format!("{text} (and {others} more)"),
                }),
        )
    }
}
