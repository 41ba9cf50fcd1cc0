//! The walk through a file's layers: names, findings, limits, threads and progress.
//!
//! A part that fails is recorded and the walk goes on, so that one report names every failure.
//! Parts run in parallel, but their findings are joined in file order.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::Settings;
use super::allowance::{Allowance, PART_COST};
use super::gpu::Gpu;
use crate::buffer::Buffer;
use crate::error::{Error, Result, invalid, printable, refused};
use crate::report::{ObjectReport, Status};
use crate::target::Processor;

/// Real files reach 7: an entry of a bundle in a section of a library in a wheel in a layer of an image.
const MAX_DEPTH: usize = 16;

/// Parts are opened side by side only while their buffers fit in this.
const WORKING_MEMORY: usize = 768 << 20;

/// Longer names are cut, since many members of an archive can share one.
const MAX_NAME: usize = 512;

const RELABELLED_IN_PLACE: &str = "it is in no bundle, so it is replaced by its gfx1250-strict form: \
                                   it keeps its name, and a GPU called gfx1250 no longer loads it";

/// What all the scopes of one file share.
pub(super) struct FileContext<'a> {
    settings: Settings<'a>,
    input_size: u64,
    allowance: Allowance,
}

/// One layer or part of the file, while it is open.
pub(super) struct Scope<'a> {
    context: &'a FileContext<'a>,
    /// The names of the parts that lead here; empty for the file itself.
    path: String,
    /// How many containers lie around it.
    depth: usize,
    /// Set if nothing in it can be replaced: the end of the refusal, with the place and the next step.
    seal: Option<Arc<str>>,
    /// Whether what is made of it goes into a new entry, so that the old one stays too.
    is_copy: bool,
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
    pub(super) failures: Vec<Error>,
}

/// How many objects and failures a scope had found at some time.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    objects: usize,
    failures: usize,
}

/// How [`Scope::each`] is to treat a part.
pub(super) struct Part {
    name: String,
    /// Its size when expanded, which stands for both its time and its memory.
    size: usize,
}

/// Buffers for a part's old and new bytes. They are reused for the next part, which saves page faults.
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

    /// The part `name` of something that needs no scope of its own.
    pub(super) fn within(outer: &[u8], name: &[u8], size: usize) -> Self {
        let [outer, name] = [outer, name].map(|name| Self::new(name, size).name);
        let name = format!("{outer}: {name}");
        Self { name, size }
    }
}

impl<'a> FileContext<'a> {
    pub(super) fn new(input_size: u64, settings: Settings<'a>) -> Self {
        Self {
            settings,
            input_size,
            allowance: Allowance::new(input_size),
        }
    }

    /// Runs `work` on the file as a whole.
    pub(super) fn run<R>(
        &self,
        work: impl FnOnce(&mut Scope) -> Result<Option<R>>,
    ) -> (Option<R>, Findings) {
        let scope = Scope {
            context: self,
            path: String::new(),
            depth: 0,
            seal: None,
            is_copy: false,
            memory: WORKING_MEMORY,
            progress: self.input_size,
            found: Findings::default(),
        };
        let (output, mut found) = scope.run(work);
        // Which part crossed the limit depends on the threads, so only the fact is reported.
        if let Err(error) = self.allowance.check() {
            found = Findings::default();
            found.failures.push(error);
        }
        (output, found)
    }
}

impl<'a> Scope<'a> {
    pub(super) fn settings(&self) -> Settings<'a> {
        self.context.settings
    }

    pub(super) fn processor(&self) -> Processor {
        self.context.settings.request.processor()
    }

    pub(super) fn allowance(&self) -> &'a Allowance {
        &self.context.allowance
    }

    pub(super) fn is_outermost(&self) -> bool {
        self.depth == 0
    }

    /// Whether this is the very file that the user asked for.
    pub(super) fn is_named(&self) -> bool {
        self.is_outermost() && self.context.settings.found_as.is_none()
    }

    /// A path that ends in this file's or member's name.
    pub(super) fn name(&self) -> &[u8] {
        match self.depth {
            0 => self.context.settings.found_as.unwrap_or_default(),
            _ => self.path.as_bytes(),
        }
    }

    pub(super) fn has_failed(&self) -> bool {
        !self.found.failures.is_empty()
    }

    pub(super) fn mark(&self) -> Mark {
        Mark {
            objects: self.found.objects.len(),
            failures: self.found.failures.len(),
        }
    }

    /// Forgets what was found during each of `spans`, which are in order.
    pub(super) fn take_back(&mut self, spans: &[Range<Mark>]) {
        fn remove<T>(items: &mut Vec<T>, spans: &[Range<Mark>], count: fn(Mark) -> usize) {
            let gone = spans
                .iter()
                .flat_map(|span| count(span.start)..count(span.end));
            let (mut gone, mut indices) = (gone.peekable(), 0..);
            items.retain(|_| indices.next().and_then(|at| gone.next_if_eq(&at)).is_none());
        }
        remove(&mut self.found.objects, spans, |mark| mark.objects);
        remove(&mut self.found.failures, spans, |mark| mark.failures);
    }

    /// Notes that the file holds code for `gpu`. Returns whether the request concerns such code,
    /// as it does generic code unless the container also has the processor's own.
    pub(super) fn meets(&mut self, gpu: &Gpu) -> bool {
        self.found.gpus.insert(gpu.clone());
        gpu.is_covered_by(self.processor()) || gpu.is_generic()
    }

    /// Counts data that declares `size` bytes against the file's limit, before it is expanded.
    pub(super) fn admit(&self, size: usize) -> Result<()> {
        self.context.allowance.hold(size)
    }

    /// Counts `count` more parts against the file's limit.
    pub(super) fn admit_parts(&self, count: usize) -> Result<()> {
        self.admit(count.saturating_mul(PART_COST))
    }

    /// Says that a member of a stream has left memory. `kept` bytes remain of all members so far.
    pub(super) fn release_member(&self, kept: usize) {
        // Only the outermost stream has the allowance to itself.
        if self.is_outermost() {
            self.context
                .allowance
                .release(kept + self.found.objects.len() * PART_COST);
        }
    }

    /// For the outermost stream, which reports its progress by itself as it is read.
    pub(super) fn take_progress(&mut self) -> Option<&'a (dyn Fn(u64) + Sync)> {
        self.is_outermost().then(|| {
            self.progress = 0;
            self.context.settings.progress
        })
    }

    /// Lets damage to an archive of a general kind pass, unless the user asked for that very file.
    pub(super) fn tolerate(&self, damage: Error) -> Result<()> {
        if self.is_named() { Err(damage) } else { Ok(()) }
    }

    /// Runs `work`, and refuses any code in it that needs a change. The message is "gfx1250 code is
    /// `place`".
    pub(super) fn sealed<R>(&mut self, place: &str, work: impl FnOnce(&mut Self) -> R) -> R {
        let outer = self.seal.clone();
        self.seal.get_or_insert_with(|| place.into());
        let result = work(self);
        self.seal = outer;
        result
    }

    pub(super) fn is_sealed(&self) -> bool {
        self.seal.is_some()
    }

    /// Says that this part's result goes into a new entry.
    pub(super) fn mark_as_copy(&mut self) {
        self.is_copy = true;
    }

    /// Rewrites the code object that this scope stands for.
    pub(super) fn rewrite_object(&mut self, object: &[u8]) -> Option<Buffer> {
        let mut report = ObjectReport::default();
        let mut result = (self.context.settings.rewriter)(object, &mut report);
        if let (Ok(Some(_)), Some(place)) = (&result, &self.seal) {
            let error = refused!("{} code is {place}", self.processor());
            (report, result) = (refusal(&error), Err(error));
        }
        if result.is_ok() && report.relabelled_for.is_some() && !self.is_copy && !self.is_named() {
            report.notices.push(RELABELLED_IN_PLACE.to_owned());
        }
        report.name.clone_from(&self.path);
        self.found.objects.push(report);
        result.unwrap_or_else(|error| {
            self.fail(error);
            None
        })
    }

    /// Runs `work` on one part.
    pub(super) fn part<R>(
        &mut self,
        name: &[u8],
        work: impl FnOnce(&mut Scope) -> Result<Option<R>>,
    ) -> Option<R> {
        self.admit_parts(1).ok()?;
        let (result, found) = self.child(&Part::new(name, 0).name)?.run(work);
        self.found.extend(found);
        result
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

        // A fixed number of workers draw on one queue. A plain parallel loop would not bound the
        // memory, since a thread that waits inside one part steals and opens the next.
        let most = rayon::current_num_threads().min(items.len());
        let workers = (self.memory / 2 / largest).clamp(1, most);
        let total: u128 = sizes.iter().map(|&size| size as u128).sum();
        // Closing the container again is work too.
        let handed_on = if total == 0 { 0 } else { self.progress / 8 * 7 };
        self.progress -= handed_on;
        let next = AtomicUsize::new(0);
        let worker = |_| {
            let mut buffers = Buffers::default();
            let mut finished = Vec::new();
            while let Some(&index) = queue.get(next.fetch_add(1, Relaxed)) {
                let Part { name, size } = describe(&items[index]);
                let Some(mut scope) = self.child(&name) else {
                    break;
                };
                scope.memory /= workers;
                scope.progress = (u128::from(handed_on) * size as u128 / total.max(1)) as u64;
                let outcome = scope.run(|scope| work(&items[index], scope, &mut buffers));
                finished.push((index, outcome));
            }
            finished
        };
        let mut finished: Vec<_> = (0..workers).into_par_iter().flat_map_iter(worker).collect();
        finished.sort_unstable_by_key(|finished| finished.0);

        let mut results = Vec::with_capacity(finished.len());
        for (_, (result, found)) in finished {
            results.push(result);
            self.found.extend(found);
        }
        let is_whole = results.len() == items.len() && !self.has_failed();
        (is_whole && results.iter().any(Option::is_some)).then_some(results)
    }

    /// `None` once the file is past its limit.
    fn child(&self, name: &str) -> Option<Self> {
        let path = self.under(name);
        // A failure keeps a few copies of the path.
        self.admit(4 * path.len()).ok()?;
        Some(Self {
            context: self.context,
            path,
            depth: self.depth + 1,
            seal: self.seal.clone(),
            is_copy: self.is_copy,
            memory: self.memory,
            progress: 0,
            found: Findings::default(),
        })
    }

    fn run<R>(
        mut self,
        work: impl FnOnce(&mut Scope) -> Result<Option<R>>,
    ) -> (Option<R>, Findings) {
        let result = match self.depth {
            0..=MAX_DEPTH => work(&mut self),
            _ => Err(invalid!(
                "containers are nested past the limit of {MAX_DEPTH} levels"
            )),
        };
        let result = result.unwrap_or_else(|error| {
            if !self.path.is_empty() {
                self.found.objects.push(ObjectReport {
                    name: self.path.clone(),
                    ..refusal(&error)
                });
            }
            self.fail(error);
            None
        });
        (self.context.settings.progress)(self.progress);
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

fn refusal(error: &Error) -> ObjectReport {
    ObjectReport {
        status: Status::Refused,
        reason: Some(error.to_string()),
        ..ObjectReport::default()
    }
}

impl Findings {
    fn extend(&mut self, other: Self) {
        self.objects.extend(other.objects);
        self.gpus.extend(other.gpus);
        self.failures.extend(other.failures);
    }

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
