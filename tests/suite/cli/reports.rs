//! `--report` and `--check`.

use serde_json::Value;

use super::{SAMPLE, Scene, exits, rewritten, unrewritable};
use crate::support::{compile, llvm, run};

/// A report with its figures, which follow the rules and the layout, set to 0.
fn without_figures(value: Value) -> Value {
    match value {
        Value::Number(_) => 0.into(),
        Value::Array(items) => items.into_iter().map(without_figures).collect(),
        Value::Object(map) => map
            .into_iter()
            .map(|(key, item)| (key, without_figures(item)))
            .collect(),
        other => other,
    }
}

fn json(bytes: impl AsRef<[u8]>) -> Value {
    serde_json::from_slice(bytes.as_ref()).unwrap()
}

#[test]
fn the_format_is_that_of_the_stored_sample() {
    let scene = Scene::new();
    for name in ["report.YML", "report.json"] {
        exits(
            0,
            scene.command("in.co", &["--output", "out.co", "--report", name]),
        );
    }
    assert!(scene.read("report.YML").starts_with(b"format_version: 1\n"));
    let report: Value = serde_yaml::from_slice(&scene.read("report.YML")).unwrap();
    assert_eq!(report, json(scene.read("report.json")));

    let mut stored: Value = serde_yaml::from_str(include_str!("../../sample/report.yaml")).unwrap();
    stored["tool_version"] = env!("CARGO_PKG_VERSION").into();
    assert_eq!(without_figures(report), without_figures(stored));
}

#[test]
fn addresses_and_sizes_are_those_of_the_files() {
    let scene = Scene::new();
    let (stdout, stderr) = exits(
        0,
        scene.command("in.co", &["-o", "out.co", "--report", "-"]),
    );
    assert!(stderr.ends_with("RESULT: SUCCESS\n"), "{stderr}");
    let object = &json(stdout)["files"][0]["objects"][0];
    assert_eq!(object["old_bytes"], SAMPLE.len());
    assert_eq!(object["new_bytes"], rewritten().len());
    let functions = object["functions"].as_array().unwrap();
    assert_eq!(functions.len(), 2);
    for (side, file) in [("old", "in.co"), ("new", "out.co")] {
        let symbols = run(llvm("llvm-nm")
            .args(["--portability", "--radix=d"])
            .arg(scene.path(file)));
        for function in functions {
            let (address, size) = (&function["address"][side], &function["bytes"][side]);
            let line = format!("{} T {address} {size}", function["name"].as_str().unwrap());
            assert!(
                symbols.lines().any(|symbol| symbol == line),
                "{line}\n{symbols}"
            );
        }
    }
}

#[test]
fn a_failure_is_reported_too() {
    let scene = Scene::new();
    scene.write("refused.co", unrewritable());
    for (input, output, code, result, reason) in [
        ("refused.co", "out.co", 1, "ERROR", "unreadable"),
        ("absent.co", "out.co", 2, "INVALID_ARGUMENT", "cannot open"),
        (
            "in.co",
            "absent/out.co",
            2,
            "INVALID_ARGUMENT",
            "cannot create",
        ),
    ] {
        exits(
            code,
            scene.command(input, &["--output", output, "--report", "report.json"]),
        );
        let report = json(scene.read("report.json"));
        let file = &report["files"][0];
        assert_eq!(
            [&report["result"], &file["path"], &file["status"]],
            [result, input, "refused"]
        );
        assert!(file["reason"].as_str().unwrap().contains(reason), "{file}");
    }
}

#[test]
fn a_report_takes_the_place_of_neither_input_nor_result() {
    let scene = Scene::new();
    scene.link("alias", "in.co");
    for (output, report) in [
        ("out.co", "alias"),
        ("out.co", "./out.co"),
        ("-", "/dev/stdout"),
    ] {
        let (_, stderr) = exits(
            2,
            scene.command("in.co", &["-o", output, "--report", report]),
        );
        assert!(stderr.contains("the report would overwrite"), "{stderr}");
    }
    assert_eq!(scene.names(""), ["alias", "in.co"]);
    assert_eq!(scene.read("in.co"), SAMPLE);
}

#[test]
fn a_report_that_cannot_be_written_fails_the_run() {
    let (stdout, _) = exits(
        2,
        Scene::new().command("in.co", &["--report", "absent/report.json"]),
    );
    assert_eq!(stdout, "FAILED: fopen : absent/report.json\n");
}

#[test]
fn check_lists_what_is_needed_and_writes_nothing() {
    let scene = Scene::new();
    let (stdout, _) = exits(3, scene.command("in.co", &["--check"]));
    assert!(
        stdout.starts_with("NEEDED: in.co: 2 prologues, "),
        "{stdout}"
    );
    assert_eq!(stdout.lines().count(), 1);
    assert_eq!(scene.names(""), ["in.co"]);
    assert_eq!(scene.read("in.co"), SAMPLE);

    scene.write("fit.co", rewritten());
    let (stdout, _) = exits(0, scene.command("fit.co", &["--check"]));
    assert_eq!(stdout, "RESULT: SUCCESS\n");
}

#[test]
fn a_report_takes_the_place_of_no_file_of_a_tree() {
    let scene = Scene::new();
    scene.write("in/data.json", "{}");
    scene.link("in/link", "../in.co");
    scene.link("alias", "in/data.json");
    for report in ["in/data.json", "alias", "out/data.json", "in/link"] {
        let (_, stderr) = exits(2, scene.command("in", &["-o", "out", "--report", report]));
        assert!(stderr.contains("the report would overwrite"), "{stderr}");
    }
    assert_eq!(scene.read("in/data.json"), b"{}");
    for report in ["in/report.json", "in/report.yaml"].repeat(2) {
        exits(
            0,
            scene.command("in", &["--exclude", "link", "--report", report]),
        );
    }
}

#[test]
fn yaml_1_1_reads_the_same_values() {
    let names = [
        "on",
        "No",
        "y",
        "null",
        "~",
        "1_000",
        "017",
        "12",
        "0b1",
        "12:30",
        "2024-01-01",
        "1.",
        ".inf",
        "=",
        "<<",
        "-1_0",
        "1's",
        "a: b",
    ];
    let source = names.iter().enumerate().map(|(number, name)| {
        format!("kernel void k{number}() __asm__(\"{name}\"); kernel void k{number}() {{}}\n")
    });
    let scene = Scene::new();
    scene.write(
        "off",
        compile("in.cl", &source.collect::<String>(), &["-nogpulib", "-O2"]),
    );
    let convert = "import json, sys, yaml; json.dump(yaml.safe_load(sys.stdin), sys.stdout)";
    let script = format!(
        "for report in r.json r.yaml; do rewrite off --report $report >&2; done; python3 -c '{convert}' < r.yaml"
    );
    let expected = |scene: &Scene| json(scene.read("r.json"));
    assert_eq!(json(exits(0, scene.shell(&script)).0), expected(&scene));
    assert_eq!(
        serde_yaml::from_slice::<Value>(&scene.read("r.yaml")).unwrap(),
        expected(&scene)
    );
}

#[test]
fn a_file_has_the_same_report_in_a_folder() {
    let scene = Scene::new();
    scene.write("in/k.co", SAMPLE);
    std::fs::create_dir(scene.path("empty")).unwrap();
    for report in ["report.json", "report.yaml"] {
        let [alone, found, empty] = ["in/k.co", "in", "empty"].map(|input| {
            exits(0, scene.command(input, &["--report", report]));
            String::from_utf8(scene.read(report)).unwrap()
        });
        assert_eq!(alone, found);
        assert_eq!(
            serde_yaml::from_str::<Value>(&empty).unwrap()["files"],
            json("[]")
        );
    }
}
