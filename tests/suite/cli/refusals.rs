//! What the author of a kernel is told of the sites that cannot be patched.

use hotswap_rewrite::report::{ObjectReport, Status};
use hotswap_rewrite::{Error, Request, rewrite, rewrite_bytes};
use serde_json::Value;

use super::{Scene, exits, with_macros};
use crate::support::{check_each_object, compile, dump, main_request, section};

const UNPATCHABLE: &str = "s_get_barrier_state s2, -1\n";

/// Two kernels hold a site, one calls a function that does, and one is clean.
const SOURCE: &str = r#"
#define KERNEL [[clang::amdgpu_kernel]] [[gnu::visibility("protected")]] void
#define SITE asm volatile("s_get_barrier_state s2, -1" ::: "s2")
KERNEL first(int *out) {
  SITE;
  *out = 1;
    SITE;
}
KERNEL clean(int *out) { *out = 2; }
[[gnu::noinline]] static void helper() { SITE; }
KERNEL caller() { helper(); }
KERNEL last(float *) { SITE; }
"#;

fn compiled(flags: &[&str]) -> Vec<u8> {
    compile("in.cpp", SOURCE, &[&["-O2", "-nogpulib"], flags].concat())
}

fn with_traps() -> Request {
    let mut request = main_request();
    request.trap_unpatchable = true;
    request
}

fn report(input: &[u8], request: &Request) -> ObjectReport {
    rewrite(input, request).report.objects.remove(0)
}

#[test]
fn every_site_is_listed_and_only_its_kernels_are_refused() {
    let input = compiled(&[]);
    let report = report(&input, &main_request());
    let holders = report.refusals.iter().map(|r| r.kernel.as_deref().unwrap());
    assert_eq!(
        holders.collect::<Vec<_>>(),
        ["_Z5firstPi", "_Z5firstPi", "_ZL6helperv", "_Z4lastPf"]
    );
    let statuses: Vec<_> = report.kernels.iter().map(|kernel| kernel.status).collect();
    let [refused, unchanged] = [Status::Refused, Status::Unchanged];
    assert_eq!(statuses, [refused, unchanged, refused, refused]);

    let Err(Error::Refused(first)) = rewrite_bytes(&input, &main_request()) else {
        panic!("it is not refused");
    };
    assert!(first.ends_with("(and 3 more in this object)"), "{first}");
    assert_eq!(first.others, report.refusals[1..]);
    assert!(first.next_step.unwrap().contains("gfx1250-strict"));
    assert!(first.can_trap && first.source.is_none());
}

#[test]
fn each_site_has_its_source_line() {
    for flags in [
        &["-g"][..],
        &["-gdwarf-4"],
        &["-gline-tables-only", "-gz"],
        &["-g", "-c"],
        &["-gdwarf-4", "-c", "-gz", "-ffunction-sections"],
    ] {
        let input = compiled(flags);
        let refusals = report(&input, &main_request()).refusals;
        let traps = report(&input, &with_traps()).traps;
        let lines = refusals.iter().zip(traps).map(|(refusal, trap)| {
            assert_eq!(trap.site, *refusal);
            let source = refusal.source.as_ref().expect("a source line");
            assert!(refusal.starts_with(&format!("{source}: _Z")), "{refusal}");
            assert!(source.file.ends_with("/in.cpp"), "{source}");
            (source.line, source.column.unwrap())
        });
        let expected = [(5, 3), (7, 5), (10, 42), (12, 24)];
        assert_eq!(lines.collect::<Vec<_>>(), expected, "{flags:?}");
    }
}

#[test]
fn damaged_debug_data_costs_only_the_lines() {
    let input = compiled(&["-g"]);
    let mut random = fastrand::Rng::with_seed(1);
    for name in [".debug_line", ".debug_info", ".debug_abbrev"].repeat(30) {
        let bytes = section(&input, name).unwrap().1;
        let offset = input.element_offset(&bytes[random.usize(..bytes.len())]);
        let mut damaged = input.clone();
        damaged[offset.unwrap()] = random.u8(..);
        assert_eq!(report(&damaged, &main_request()).refusals.len(), 4);
    }
}

#[test]
fn names_are_demangled_for_people_and_exact_in_the_report() {
    let scene = Scene::new();
    scene.write("_Z1fv", compiled(&[]));
    let (_, stderr) = exits(1, scene.command("_Z1fv", &["--report", "report.json"]));
    for name in ["first(int*)", "helper()", "last(float*)"] {
        let line = format!("hotswap: error: _Z1fv: {name} at 0x");
        assert!(stderr.contains(&line), "{stderr}");
    }
    assert_eq!(stderr.matches("gfx1250-strict").count(), 1, "{stderr}");
    let report: Value = serde_json::from_slice(&scene.read("report.json")).unwrap();
    let object = &report["files"][0]["objects"][0];
    assert!(object["reason"].as_str().unwrap().starts_with("_Z5firstPi"));
    assert_eq!(object["refusals"][3]["kernel"], "_Z4lastPf");
    assert_eq!(object["refusal_count"], 4);
}

#[test]
fn a_long_list_is_cut_but_hides_no_kernel() {
    let many = UNPATCHABLE.repeat(1000);
    let input = with_macros(&format!(
        "kernel many\n{many}s_endpgm\nend many\nkernel one\n{UNPATCHABLE}s_endpgm\nend one\nmetadata"
    ));
    let refused = report(&input, &main_request());
    assert_eq!((refused.refusals.len(), refused.refusal_count), (200, 1001));
    assert_eq!(refused.refusals[199].kernel.as_deref(), Some("one"));
    let trapped = report(&input, &with_traps());
    assert_eq!((trapped.traps.len(), trapped.trap_count.new), (200, 1001));
    assert_eq!(trapped.traps[199].site, refused.refusals[199]);

    let scene = Scene::new();
    scene.write("in.co", input);
    let (_, stderr) = exits(1, scene.command("in.co", &["--check"]));
    assert!(stderr.contains("and 801 more refused sites"), "{stderr}");
    let (_, stderr) = exits(
        3,
        scene.command("in.co", &["--check", "--trap-unpatchable"]),
    );
    assert!(stderr.contains("and 801 more traps"), "{stderr}");
}

#[test]
fn a_refusal_of_the_layout_has_a_line_and_a_next_step_too() {
    let source = concat!(
        include_str!("../../../lit/Inputs/kernel.inc"),
        "kernel clean\n s_endpgm\n end clean\n kernel stray\n s_cbranch_scc0 1\n",
        "v_mov_b32 v0, 0x12345678\n s_endpgm\n end stray\n metadata"
    );
    let report = report(&compile("in.s", source, &["-g"]), &with_traps());
    let [refusal] = &report.refusals[..] else {
        panic!("{report:?}");
    };
    let line = source.lines().position(|line| line.contains("s_cbranch"));
    assert_eq!(
        refusal.source.as_ref().unwrap().line - 1,
        line.unwrap() as u32
    );
    assert!(refusal.next_step.is_some() && !refusal.can_trap);
    let statuses: Vec<_> = report.kernels.iter().map(|kernel| kernel.status).collect();
    assert_eq!(statuses, [Status::Unchanged, Status::Refused]);
}

#[test]
fn every_reference_that_keeps_code_from_moving_is_listed() {
    let kernel = |name, code| {
        format!("kernel {name}\nds_store_addtid_b32 v0\n{code}\ns_endpgm\nend {name}\n")
    };
    let stray = "s_cbranch_scc0 0x4000";
    let source = kernel("one", stray) + &kernel("clean", "") + &kernel("two", stray) + "metadata";
    let report = report(&with_macros(&source), &with_traps());
    let holders = report.refusals.iter().map(|r| r.kernel.as_deref().unwrap());
    assert_eq!(holders.collect::<Vec<_>>(), ["one", "two"]);
    assert!(report.refusals[1].ends_with("so the code cannot move"));
}

#[test]
fn the_report_says_where_each_trap_is_and_which_kernels_can_reach_one() {
    let outcome = rewrite(&compiled(&["-g"]), &with_traps());
    let (output, first) = (outcome.result.unwrap().unwrap(), &outcome.report.objects[0]);
    let listing = dump("llvm-objdump", &["-d"], &output);
    let addresses = listing.lines().filter_map(|line| {
        let comment = line.trim().strip_prefix("s_trap")?.split_once("// ")?.1;
        u64::from_str_radix(comment.split_once(':')?.0, 16).ok()
    });
    let addresses: Vec<u64> = addresses.collect();
    assert_eq!(addresses.len(), 4);

    let second = report(&output, &main_request());
    assert_eq!(second.status, Status::Unchanged);
    for (report, earlier) in [(first, 0), (&second, 4)] {
        assert_eq!((report.trap_count.old, report.trap_count.new), (earlier, 4));
        let listed = report.traps.iter().map(|trap| trap.new_address);
        assert_eq!(listed.collect::<Vec<_>>(), addresses);
        let may_trap = report.kernels.iter().map(|kernel| kernel.may_trap);
        assert_eq!(may_trap.collect::<Vec<_>>(), [true, false, true, true]);
    }
}

#[test]
fn a_trap_may_be_the_only_change() {
    let input = with_macros(&format!(
        "kernel one\n{UNPATCHABLE}s_endpgm\nend one\nkernel clean\ns_endpgm\nend clean\nmetadata"
    ));
    let mut request = with_traps();
    request.entry_trampolines = false;
    let outcome = rewrite(&input, &request);
    let output = outcome.result.unwrap().unwrap();
    let changed = input
        .chunks(4)
        .zip(output.chunks(4))
        .filter(|(a, b)| a != b);
    assert_eq!((changed.count(), output.len()), (1, input.len()));
    let kernels = outcome.report.objects[0].kernels.iter();
    let statuses: Vec<_> = kernels.map(|kernel| kernel.status).collect();
    assert_eq!(statuses, [Status::Rewritten, Status::Unchanged]);
}

#[test]
fn a_site_in_front_of_a_trap_keeps_its_patch() {
    // The signal can be patched only as long as nothing reads its SCC.
    let input = with_macros(&format!(
        "kernel k\ns_barrier_signal_isfirst -3\n{UNPATCHABLE}s_endpgm\nend k\nmetadata"
    ));
    let report = report(&input, &with_traps());
    assert_eq!(report.trap_count.new, 1);
    assert_eq!(report.sites["R3-barrier-first"], 1);
}

/// Replaces some vector instruction in each of an object's first kernels, and counts those.
fn plant_unpatchable_sites(object: &mut [u8], report: &ObjectReport) -> u64 {
    const GET_BARRIER_STATE: u32 = 0xBE82_50C1;
    let mut random = fastrand::Rng::with_seed(object.len() as u64);
    let mut planted = 0;
    for kernel in report.kernels.iter().take(8) {
        let (start, text) = section(object, ".text").unwrap();
        let Some(code) = text.get((kernel.entry.old - start) as usize..) else {
            continue;
        };
        let mut rest = &code[..code.len().min(kernel.code_bytes.old as usize)];
        let mut places = Vec::new();
        while let Some(instruction) = hotswap_rewrite::isa::decode(rest) {
            if instruction.size() == 4 && instruction.op().is_valu() {
                places.extend(object.element_offset(&rest[0]));
            }
            rest = &rest[instruction.size()..];
        }
        if let Some(place) = random.choice(places) {
            object[place..][..4].copy_from_slice(&GET_BARRIER_STATE.to_le_bytes());
            planted += 1;
        }
    }
    planted
}

#[test]
#[ignore = "needs the corpus"]
fn a_trap_anywhere_in_real_code_costs_no_other_site() {
    let counts = check_each_object(|path, object| {
        let plain = rewrite(object, &main_request());
        let is_gfx1250 = object[48] == 0x49;
        let mut object = object.to_vec();
        let planted = match plain.result {
            Ok(Some(_)) if is_gfx1250 => {
                plant_unpatchable_sites(&mut object, &plain.report.objects[0])
            }
            _ => return 0,
        };
        let outcome = rewrite(&object, &with_traps());
        let output = outcome.result.unwrap().unwrap();
        let traps = outcome.report.objects[0].trap_count.new;
        assert!(traps <= planted, "{path:?}: {traps} traps for {planted}");
        assert_eq!(rewrite_bytes(&output, &main_request()), Ok(None));
        traps
    });
    assert!(counts.iter().sum::<u64>() > 100);
}
