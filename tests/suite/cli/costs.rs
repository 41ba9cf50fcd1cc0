//! What the report says that a rewrite costs each kernel.

use serde_json::{Value, json};

use super::{Scene, exits, with_macros};
use crate::support::dump;

/// The code from `top` to `behind` is a loop with two ways in, and the last branch makes none.
const LOOPS: &str = "
kernel looped, vgprs=32
  ds_store_addtid_b32 v0
  s_cbranch_scc0 middle
top:
  ds_load_2addr_b32 v[2:3], v0 offset1:9
middle:
  v_wmma_f32_16x16x64_fp8_fp8 v[8:15], v[16:23], v[24:31], v[8:15]
  v_mov_b32 v1, v8
  s_cbranch_scc1 top
behind:
  s_branch later
earlier:
  ds_load_2addr_b32 v[2:3], v0 offset1:9
  s_endpgm
later:
  s_branch earlier
end looped
metadata";

fn object_report(scene: &Scene, input: &str, options: &[&str]) -> (Value, String) {
    let options = [&["--output", "out.co", "--report", "-"], options].concat();
    let (stdout, stderr) = exits(0, scene.command(input, &options));
    let report: Value = serde_json::from_str(&stdout).unwrap();
    (report["files"][0]["objects"][0].clone(), stderr)
}

/// The instructions and the waits under some labels, as LLVM's disassembler shows them.
fn count(object: &[u8], labels: &[&str]) -> [usize; 2] {
    let listing = dump("llvm-objdump", &["-d"], object);
    let parts = listing.split("\n\n").filter(|part| {
        let heading = part.lines().next().unwrap_or_default();
        (labels.iter()).any(|label| heading.ends_with(&format!("<{label}>:")))
    });
    let lines = parts.flat_map(|part| part.lines().skip(1));
    let code: Vec<_> = lines.filter(|line| !line.contains("s_code_end")).collect();
    let waits = code.iter().filter(|line| line.contains("s_wait_"));
    [code.len(), waits.count()]
}

#[test]
fn additions_are_those_that_the_disassembler_counts() {
    let scene = Scene::new();
    let input = with_macros(LOOPS);
    scene.write("in.co", &input);
    for placement in ["inline", "stub"] {
        let (object, _) = object_report(&scene, "in.co", &["--entry-placement", placement]);
        let output = scene.read("out.co");
        let gain = |labels: &[&str]| {
            let (old, new) = (count(&input, labels), count(&output, labels));
            [new[0] - old[0], new[1] - old[1]]
        };
        let all = [
            "looped",
            "looped.stub",
            "top",
            "middle",
            "behind",
            "earlier",
            "later",
        ];
        let (all, in_loops) = (gain(&all), gain(&["top", "middle"]));
        assert!(all[0] > in_loops[0] && in_loops[1] > 0);
        let expected = json!({
            "instructions": all[0], "waits": all[1],
            "instructions_in_loops": in_loops[0], "waits_in_loops": in_loops[1],
        });
        assert_eq!(object["kernels"][0]["added"], expected, "{placement}");
    }
    let (again, _) = object_report(&scene, "out.co", &[]);
    assert_eq!(again["kernels"][0]["added"]["instructions"], 0);
}

#[test]
fn a_loss_of_occupancy_is_a_notice() {
    // All 64 VGPRs are live, so the patch needs a 65th.
    let uses: String = (0..64)
        .map(|n| format!("ds_store_b32 v0, v{n}\n"))
        .collect();
    let scene = Scene::new();
    scene.write(
        "in.co",
        with_macros(&format!(
            "kernel _Z4fullv, vgprs=64\nds_store_addtid_b32 v0\n{uses}s_endpgm\nend _Z4fullv\nmetadata"
        )),
    );
    let (object, stderr) = object_report(&scene, "in.co", &[]);
    let notice =
        |name| format!("kernel {name} now takes 80 VGPRs, so 12 waves fit a SIMD in place of 16");
    assert_eq!(object["notices"], json!([notice("_Z4fullv")]));
    assert_eq!(stderr.matches(&notice("full()")).count(), 1, "{stderr}");
}
