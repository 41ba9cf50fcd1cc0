//! Every code object of the corpus, rewritten and read back by LLVM.

use std::path::Path;

use goblin::elf::Elf;
use goblin::elf::header::ET_REL;
use hotswap_rewrite::report::{ObjectReport, Prologue};
use hotswap_rewrite::{EntryPlacement, Request};

use crate::support::{check_each_object, dump, file, llvm, main_request, run, section};

/// The result, which must be a fixed point.
fn rewrite(input: &[u8], request: &Request) -> (Vec<u8>, ObjectReport) {
    let mut outcome = hotswap_rewrite::rewrite(input, request);
    let output = outcome.result.unwrap().unwrap_or_else(|| input.to_vec());
    assert!(is_fit(&output, request), "a second rewrite changes it");
    (output, outcome.report.objects.remove(0))
}

fn is_fit(object: &[u8], request: &Request) -> bool {
    let result = hotswap_rewrite::rewrite(object, request).result;
    result.unwrap().is_none()
}

fn b0_to_b0() -> Request {
    let b0 = "gfx1250-b0".parse().unwrap();
    let mut request = Request::new(b0, b0).unwrap();
    request.entry_trampolines = true;
    request
}

/// Whether a line of `llvm-objdump` shows an instruction that A0 must not run.
fn is_trigger(line: &str) -> bool {
    let mnemonic = line.split_whitespace().next().unwrap_or_default();
    let is_matrix = mnemonic.starts_with("v_wmma");
    (mnemonic.starts_with("ds_") && (mnemonic.contains("2addr") || mnemonic.contains("addtid")))
        || matches!(mnemonic, "s_add_pc_i64" | "v_wmma_f32_16x16x128_f8f6f4")
        // LLVM 22 decodes a scale prefix only if its unused source is as M1 leaves it.
        || line.contains(".long 0xcc35") || line.contains(".long 0xcc3a")
        || (mnemonic.starts_with("v_") && mnemonic.trim_end_matches("_e64").ends_with("64") && line.contains("src_flat_scratch_base"))
        || mnemonic.starts_with("cluster_load")
        || (is_matrix
            && ["x128_fp8", "x128_bf8", "32x16x128"]
                .iter()
                .any(|f| mnemonic.contains(f)))
        || (!is_matrix && mnemonic.contains("fp8") && line.contains(" clamp"))
        || line.contains("s_barrier_signal_isfirst -3")
}

/// The first write of MODE that lacks its two `v_nop`, or low-precision matrix instruction whose
/// whole result is named again before a wait.
fn first_hazard(listing: &str) -> Option<&str> {
    let lines: Vec<_> = listing.lines().map(str::trim_start).collect();
    let lacks_nops = |at: usize| {
        lines[at].starts_with("s_setreg")
            && lines[at].contains("HW_REG_WAVE_MODE")
            && !lines[at - 2..at]
                .iter()
                .all(|line| line.starts_with("v_nop"))
    };
    let lacks_wait = |at: usize| {
        let (name, operands) = lines[at].split_once(' ')?;
        let is_late = name.starts_with("v_wmma")
            && ["fp8", "bf8", "f4"].iter().any(|end| name.ends_with(end));
        let result = operands.split(',').next().filter(|_| is_late)?;
        let ends_search = |line: &&&str| {
            ["va_vdst(0)", "s_branch", "s_endpgm"]
                .iter()
                .any(|end| line.contains(end))
        };
        let mut later = lines[at + 1..].iter().take_while(|line| !ends_search(line));
        later.find(|line| line.contains(&format!(" {result},")))
    };
    (0..lines.len())
        .find(|&at| lacks_nops(at) || lacks_wait(at).is_some())
        .map(|at| lines[at])
}

fn assert_conforms(object: &[u8]) {
    let read = llvm("llvm-readelf")
        .arg("--all")
        .arg(file(object).path())
        .output();
    let read = read.unwrap();
    assert!(read.status.success() && read.stderr.is_empty(), "{read:?}");
}

#[test]
#[ignore = "needs the corpus"]
fn the_main_command_leaves_no_trigger() {
    let had_trigger = check_each_object(|path: &Path, input| {
        let (output, report) = rewrite(input, &main_request());
        assert!(
            report
                .kernels
                .iter()
                .all(|k| k.prologue != Prologue::Missing)
        );
        assert_conforms(&output);
        let relocations = |object| section(object, ".rela.dyn").map(|(_, bytes)| bytes);
        assert_eq!(relocations(&output), relocations(input));
        for tool in ["llvm-strip", "llvm-objcopy"] {
            let copy = file(&output);
            run(llvm(tool).arg("--strip-debug").arg(copy.path()));
            let copy = std::fs::read(copy).unwrap();
            assert_conforms(&copy);
            assert_eq!(section(&copy, ".text"), section(&output, ".text"));
            assert!(is_fit(&copy, &main_request()));
        }
        // Code for gfx1250-strict was compiled for A0, and LLVM 22 does not know its machine.
        if path.to_string_lossy().contains("-strict/") {
            assert!(report.sites.is_empty());
            return false;
        }
        let listing = dump("llvm-objdump", &["-d", "--mattr=+real-true16"], &output);
        assert_eq!(listing.lines().find(|line| is_trigger(line)), None);
        assert_eq!(first_hazard(&listing), None);
        let before = (input.len() < 100_000).then(|| dump("llvm-objdump", &["-d"], input));
        before
            .is_some_and(|before| before.lines().any(is_trigger) && first_hazard(&before).is_some())
    });
    assert!(had_trigger.contains(&true));
}

#[test]
#[ignore = "needs the corpus"]
fn entry_only_changes_no_code_and_no_dynamic_relocation() {
    check_each_object(|_, input| {
        let (output, report) = rewrite(input, &b0_to_b0());
        assert_conforms(&output);
        if Elf::parse_header(input).unwrap().e_type != ET_REL {
            assert_eq!(section(input, ".rela.dyn"), section(&output, ".rela.dyn"));
            let is_repaired = report
                .kernels
                .iter()
                .any(|k| k.prologue == Prologue::Repaired);
            assert!(is_repaired || section(input, ".text") == section(&output, ".text"));
        }
        // The result is valid input for another request.
        rewrite(&output, &main_request());
    });
}

#[test]
#[ignore = "needs the corpus"]
fn every_placement_and_strict_mode_succeed() {
    let placed = |mut request: Request, placement| {
        request.entry_placement = Some(placement);
        request
    };
    let mut strict = b0_to_b0();
    strict.strict_mode = true;
    let inline = placed(b0_to_b0(), EntryPlacement::Inline);
    let requests = [strict, inline, placed(main_request(), EntryPlacement::Stub)];
    check_each_object(|_, input| {
        for request in &requests {
            assert_conforms(&rewrite(input, request).0);
        }
    });
}

#[test]
#[ignore = "needs the corpus"]
fn the_number_of_threads_changes_nothing() {
    let pools = [1, 5].map(|count| rayon::ThreadPoolBuilder::new().num_threads(count).build());
    let pools = pools.map(Result::unwrap);
    check_each_object(|_, input| {
        let request = main_request();
        let rewrite = || hotswap_rewrite::rewrite(input, &request).result.unwrap();
        assert!(pools[0].install(rewrite) == pools[1].install(rewrite));
    });
}
