//! Builds batches of cases, rewrites them, and compares what they do before and after.

use std::path::{Path, PathBuf};

use fastrand::Rng;
use goblin::elf::Elf;
use hotswap_rewrite::{EntryPlacement, Error, Request};

use super::frame::{Case, frame, most_vgprs};
use super::site::Site;
use super::{Draw, seeds};
use crate::machine::{self, Event, Image, Kernel, Launch, Run, Silicon};
use crate::support::assemble;

const BATCHES: u64 = 4;
const CASES_PER_BATCH: usize = 32;
const S_ENDPGM: u32 = 0xBFB0_0000;

type Rewritten = hotswap_rewrite::Result<Option<Vec<u8>>>;

/// A request from B0 to `target`.
pub fn request(target: Silicon) -> Request {
    let target = match target {
        Silicon::B0 => "gfx1250-b0",
        Silicon::A0 => "gfx1250-a0",
    };
    Request::new("gfx1250-b0".parse().unwrap(), target.parse().unwrap()).unwrap()
}

/// Keeps the files of a failed case for a closer look, and returns their folder.
pub fn keep(name: &str, files: &[(&str, &[u8])]) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::create_dir_all(&folder).unwrap();
    for (file, bytes) in files {
        std::fs::write(folder.join(file), bytes).unwrap();
    }
    folder
}

/// What became of a test's cases.
#[derive(Debug, Default)]
pub struct Tally {
    pub rewritten: usize,
    pub refused: usize,
    /// Kernels that were given more VGPRs.
    pub grown: usize,
    /// Cases whose rewrite ran differently from the original.
    wrong: Vec<String>,
    /// Refusals that the case gave no reason for, and other errors.
    errors: Vec<String>,
}

/// Checks the sites that `generate` writes for A0, and that they go wrong without `rule`.
pub fn check(rule: &str, generate: fn(&mut Site)) -> Tally {
    check_for(Silicon::A0, rule, generate)
}

/// [`check`] for either stepping; B0 stands for strict mode.
pub fn check_for(target: Silicon, rule: &str, generate: fn(&mut Site)) -> Tally {
    let (mut with_rule, mut without_rule) = (Tally::default(), Tally::default());
    for seed in seeds(BATCHES) {
        let batch = Batch::new(target, seed, generate);
        let rewrite = |input: &[u8]| hotswap_rewrite::rewrite(input, &batch.request).result;
        let output = batch.judge(&rewrite, &mut with_rule);
        if let Some(output) = &output {
            let is_fixed = rewrite(output).is_ok_and(|again| again.is_none());
            with_rule
                .errors
                .extend((!is_fixed).then(|| "a second rewrite is no copy".into()));
        }
        if let Some(first) = with_rule.wrong.iter().chain(&with_rule.errors).next() {
            let files = [
                ("in.s", batch.source.as_bytes()),
                ("in.co", &batch.object),
                ("out.co", &output.unwrap_or_default()),
            ];
            let test = std::thread::current()
                .name()
                .unwrap_or(rule)
                .replace("::", "-");
            let count = with_rule.wrong.len() + with_rule.errors.len();
            let folder = keep(&test, &files);
            panic!(
                "seed {seed} has {count} failures; see {}. {first}",
                folder.display()
            );
        }
        if without_rule.wrong.is_empty() {
            let request = &batch.request;
            let rewrite =
                |input: &[u8]| hotswap_rewrite::testing::rewrite_without(input, request, rule);
            batch.judge(&rewrite, &mut without_rule);
        }
    }
    assert!(
        !without_rule.wrong.is_empty(),
        "nothing goes wrong without {rule}: {without_rule:?}"
    );
    assert!(
        with_rule.rewritten >= 2 * with_rule.refused,
        "too many refusals: {with_rule:?}"
    );
    println!("{rule}: {with_rule:?}");
    with_rule
}

/// Cases that share a code object, which saves starting the assembler for each.
struct Batch {
    cases: Vec<Case>,
    source: String,
    object: Vec<u8>,
    request: Request,
    target: Silicon,
}

impl Batch {
    fn new(target: Silicon, seed: u64, generate: fn(&mut Site)) -> Self {
        let mut request = request(target);
        request.strict_mode = target == Silicon::B0;
        request.entry_trampolines = seed % 4 >= 2;
        request.entry_placement = (seed % 8 == 3).then_some(EntryPlacement::Stub);
        let mut rng = Rng::with_seed(seed);
        let case = |index| loop {
            let mut site = Site::new(rng.fork(), format!("case{index}"));
            generate(&mut site);
            let case = frame(site, seed % 4 != 1);
            // A refusal shows little, and most random surroundings lack something for a big patch.
            if !case.may_be_refused || rng.one_in(5) {
                break case;
            }
        };
        let cases: Vec<_> = (0..CASES_PER_BATCH).map(case).collect();
        let code: String = cases.iter().map(|case| case.code.as_str()).collect();
        let kernels = cases.iter().flat_map(|case| &case.kernels);
        let source = machine::source(&code, kernels.map(|(kernel, _)| kernel));
        Self {
            object: assemble(&source),
            cases,
            source,
            request,
            target,
        }
    }

    /// Adds each case to the tally, and returns the rewritten object.
    fn judge(&self, rewrite: &dyn Fn(&[u8]) -> Rewritten, tally: &mut Tally) -> Option<Vec<u8>> {
        let mut input = self.object.clone();
        let mut cases: Vec<_> = self.cases.iter().collect();
        // One refusal fails the whole object, so the case that it names is erased for another try.
        let output = loop {
            let error = match rewrite(&input) {
                Ok(output) => break output.unwrap_or(input),
                Err(error) => error,
            };
            let is_named = |case: &&Case| error.to_string().contains(&format!("{}_", case.name));
            let Some(case) = cases
                .iter()
                .position(is_named)
                .map(|index| cases.remove(index))
            else {
                tally.errors.push(error.to_string());
                return None;
            };
            if case.may_be_refused && matches!(error, Error::Refused(_)) {
                tally.refused += 1;
            } else {
                tally.errors.push(format!("{error}\n{}", case.site));
            }
            erase(&mut input, &format!("{}_", case.name));
        };
        let (before, after) = (Image::load(&self.object), Image::load(&output));
        for case in cases {
            tally.rewritten += 1;
            for (kernel, launch) in &case.kernels {
                let (name, site) = (&kernel.name, &case.site);
                let original = machine::run(&before, name, launch);
                let original =
                    original.unwrap_or_else(|e| panic!("{name} is unsound: {e}\n{site}"));
                if let Err(problem) = self.compare(original, [&before, &after], kernel, launch) {
                    tally.wrong.push(format!("{name}: {problem}\n{site}"));
                }
                tally.grown +=
                    usize::from(after.descriptor(name).vgprs() > before.descriptor(name).vgprs());
            }
        }
        Some(output)
    }

    fn compare(
        &self,
        mut expected: Run,
        images: [&Image; 2],
        kernel: &Kernel,
        launch: &Launch,
    ) -> Result<(), String> {
        // The one intended change: a tensor load loses its multicast mask.
        for event in &mut expected.events {
            if let Event::TensorLoad(groups) = event
                && (self.target == Silicon::A0 || launch.cluster_id == 0)
            {
                groups[1][0] &= 0xFFFF_0000;
            }
        }
        let launch = Launch {
            silicon: self.target,
            needs_prologue: self.request.entry_trampolines,
            has_shared_hazards: true,
            junk: launch.junk + 1,
            ..launch.clone()
        };
        let run = machine::run(images[1], &kernel.name, &launch)?;
        run.difference_from(&expected).map_or(Ok(()), Err)?;
        check_declarations(images, kernel, &run)
    }
}

/// The descriptor and the metadata must cover what ran, agree, and still fit the workgroup.
fn check_declarations(
    [before, after]: [&Image; 2],
    kernel: &Kernel,
    run: &Run,
) -> Result<(), String> {
    let [old, new] = [before, after].map(|image| image.descriptor(&kernel.name));
    let [vgprs, sgprs] =
        [".vgpr_count", ".sgpr_count"].map(|key| after.metadata(&kernel.name, key));
    let others = |mut bytes: [u8; 64]| {
        // The entry, INST_PREF_SIZE and the VGPR count may change.
        bytes[16..24].fill(0);
        bytes[44] &= 0x0F;
        bytes[45] &= 0xF0;
        bytes[48] &= 0xC0;
        bytes
    };
    let faults = [
        (
            vgprs < run.vgprs_used.max(kernel.vgprs),
            ".vgpr_count is too low",
        ),
        (
            sgprs < run.sgprs_used.max(kernel.sgprs + 2),
            ".sgpr_count is too low",
        ),
        (
            vgprs.next_multiple_of(16) != new.vgprs(),
            ".vgpr_count and the descriptor disagree",
        ),
        (
            new.vgprs() > most_vgprs(kernel.workgroup),
            "the workgroup no longer fits",
        ),
        (
            others(old.bytes) != others(new.bytes),
            "another field of the descriptor changed",
        ),
    ];
    faults
        .iter()
        .find(|(is_found, _)| *is_found)
        .map_or(Ok(()), |(_, fault)| Err((*fault).into()))
}

/// Fills the functions whose names start with `prefix` with `s_endpgm`.
fn erase(object: &mut [u8], prefix: &str) {
    let elf = Elf::parse(object).unwrap();
    let functions = elf.syms.iter().filter(|symbol| symbol.is_function());
    let named = functions.filter(|symbol| elf.strtab[symbol.st_name].starts_with(prefix));
    let places: Vec<_> = named
        .map(|symbol| {
            let section = &elf.section_headers[symbol.st_shndx];
            (
                symbol.st_value - section.sh_addr + section.sh_offset,
                symbol.st_size,
            )
        })
        .collect();
    for (offset, size) in places {
        let (words, _) = object[offset as usize..][..size as usize].as_chunks_mut();
        words.fill(S_ENDPGM.to_le_bytes());
    }
}
