//! Folders as input.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::{SAMPLE, Scene, exits, rewritten, unrewritable};

const NAMES: [&str; 7] = [
    "bin",
    "bin/run",
    "empty",
    "latest",
    "lib",
    "lib/.a.co",
    "lib/alias",
];

/// A scene whose folder `in` holds [`NAMES`].
fn tree() -> Scene {
    let scene = Scene::new();
    scene.write("in/bin/run", "#!/bin/sh\n");
    scene.write("in/empty", "");
    scene.write("in/lib/.a.co", SAMPLE);
    scene.link("in/lib/alias", "../lib/.a.co");
    scene.link("in/latest", "lib");
    scene.set_mode("in/bin/run", 0o755);
    scene.set_mode("in/lib", 0o750);
    scene
}

#[test]
fn the_output_mirrors_the_tree() {
    let scene = tree();
    let modified = |name| scene.path(name).metadata().unwrap().modified().unwrap();
    let run = std::fs::File::open(scene.path("in/bin/run")).unwrap();
    run.set_modified(std::time::UNIX_EPOCH).unwrap();
    for input in ["in", "in/"] {
        let (stdout, _) = exits(0, scene.command(input, &["--output", "out"]));
        assert_eq!(stdout, "RESULT: SUCCESS\n");
        assert_eq!(scene.names("out"), NAMES);
    }
    assert_eq!(scene.read("out/latest/alias"), rewritten());
    assert_eq!(
        scene.path("out/latest").read_link().unwrap(),
        Path::new("lib")
    );
    assert_eq!(scene.read("out/bin/run"), b"#!/bin/sh\n");
    assert_eq!(
        [scene.mode("out/bin/run"), scene.mode("out/lib")],
        [0o755, 0o750]
    );
    assert_eq!(modified("out/bin/run"), modified("in/bin/run"));
    assert_eq!(scene.read("in/lib/.a.co"), SAMPLE);
}

#[test]
fn in_place_only_what_changes_is_written() {
    let scene = tree();
    scene.fifo("in/lib/fifo");
    scene.link("in/lib/absolute", scene.path("in/empty"));
    let inode = || scene.path("in/bin/run").metadata().unwrap().ino();
    let (names, before) = (scene.names("in"), inode());
    exits(3, scene.command("in", &["--check"]));
    assert_eq!(scene.read("in/lib/.a.co"), SAMPLE);
    exits(0, scene.command("in", &["--output", "./in/"]));
    exits(0, scene.command("in", &["--check"]));
    assert_eq!(scene.read("in/lib/.a.co"), rewritten());
    assert_eq!((scene.names("in"), inode()), (names, before));
}

#[test]
fn an_output_inside_the_input_is_not_taken_for_input() {
    let scene = tree();
    for _ in 0..2 {
        exits(0, scene.command("in", &["--output", "in/bin/out"]));
        assert_eq!(scene.names("in/bin/out"), NAMES);
    }
}

#[test]
fn a_link_into_the_output_is_refused() {
    let scene = Scene::new();
    scene.write("store/a.co", SAMPLE);
    scene.write("view/other", "");
    scene.link("view/a.co", scene.path("store/a.co"));
    let (_, stderr) = exits(2, scene.command("view", &["--output", "store"]));
    assert!(
        stderr.contains("view/a.co leads into the output"),
        "{stderr}"
    );
    assert_eq!(scene.read("store/a.co"), SAMPLE);
}

#[test]
fn a_mirror_fails_on_a_link_back_to_a_folder_that_needs_work() {
    let scene = tree();
    scene.link("in/tools", scene.path("in/bin"));
    exits(0, scene.command("in", &["--output", "out"]));
    scene.link("in/current", scene.path("in/lib"));
    let (_, stderr) = exits(1, scene.command("in", &["--output", "out"]));
    assert!(
        stderr.contains("in/current: in the mirror the link leads back"),
        "{stderr}"
    );
    exits(0, scene.command("in", &["--output", "in"]));
}

#[test]
fn a_pattern_matches_nothing_above_the_input() {
    let scene = Scene::new();
    scene.write("build/venv/test", SAMPLE);
    for (code, pattern) in [
        (3, "**/build/**"),
        (3, "build/**"),
        (3, "test/"),
        (0, "build/venv/t*"),
    ] {
        exits(
            code,
            scene.command("build/venv", &["--check", "--exclude", pattern]),
        );
    }
}

#[test]
fn an_input_inside_the_output_is_refused() {
    let scene = tree();
    scene.write("in/in/empty", "would land on in/empty");
    let (_, stderr) = exits(2, scene.command("in", &["--output", "."]));
    assert!(
        stderr.contains("the input lies inside the output"),
        "{stderr}"
    );
    assert_eq!(scene.read("in/empty"), b"");
}

#[test]
fn every_failing_file_is_named_and_left_out() {
    let scene = tree();
    scene.write("in/a-damaged.co", &SAMPLE[..1000]);
    scene.write("in/bin/refused.co", unrewritable());
    scene.fifo("in/fifo");
    let (stdout, stderr) = exits(1, scene.command("in", &["--output", "out"]));
    assert_eq!(stdout, "FAILED: unexpected error status ERROR\n");
    for name in ["a-damaged.co", "bin/refused.co", "fifo"] {
        assert!(
            stderr.contains(&format!("hotswap: error: in/{name}: ")),
            "{stderr}"
        );
    }
    assert_eq!(scene.names("out"), NAMES);
    assert_eq!(scene.read("out/lib/.a.co"), rewritten());
}

#[test]
fn a_link_fails_only_if_it_leads_outside_to_code_that_needs_work() {
    let scene = tree();
    scene.write("fit.co", rewritten());
    scene.link("in/bin/top", "..");
    scene.link("in/up", "../in.co");
    scene.link("in/disguised", "bin/top/../in.co");
    // In a copy, these two lead back to the code that was not rewritten.
    scene.link("in/absolute", scene.path("in/lib/.a.co"));
    scene.link("in/round", "../in/lib/.a.co");
    let harmless = [
        ("fit", "../fit.co"),
        ("shell", "/bin/sh"),
        ("above", ".."),
        ("null", "/dev/null"),
        ("dangling", "lib/absent"),
        ("loop", "loop"),
    ];
    for (name, target) in harmless {
        scene.link(&format!("in/{name}"), target);
    }
    let refused = |flags| {
        let (_, stderr) = exits(1, scene.command("in", flags));
        assert!(
            stderr.contains("notice: in/above: the folder /"),
            "{stderr}"
        );
        let lines = stderr.lines().filter(|line| line.contains("error: "));
        lines
            .map(|line| line.split(": ").nth(2).unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(refused(&["--check"]), ["in/disguised", "in/up"]);
    assert_eq!(
        refused(&["-o", "out"]),
        ["in/absolute", "in/disguised", "in/round", "in/up"]
    );
    assert_eq!(refused(&["-o", "in"]), ["in/disguised", "in/up"]);
    assert_eq!(scene.read("in.co"), SAMPLE);
    for (name, target) in harmless {
        assert_eq!(
            scene.path("out").join(name).read_link().unwrap(),
            Path::new(target)
        );
    }
}

#[test]
fn an_output_inside_the_input_takes_the_place_of_no_input() {
    for (name, bytes) in [
        ("in/sub/empty", &b"would be lost"[..]),
        ("in/sub/k.co", SAMPLE),
    ] {
        let scene = tree();
        scene.write(name, bytes);
        let before = scene.names("in");
        let (_, stderr) = exits(2, scene.command("in", &["--output", "in/sub"]));
        assert!(
            stderr.contains(&format!("{name} is not what this run would write")),
            "{stderr}"
        );
        assert_eq!(
            (scene.names("in"), scene.read(name)),
            (before, bytes.to_vec())
        );
    }
}

#[test]
fn an_excluded_file_is_carried_over_as_it_is() {
    let scene = Scene::new();
    let names = [
        "a.co",
        "lib/a.co",
        "lib/b.old.co",
        "lib/deep/c.co",
        "vendor/lib/d.co",
    ];
    names
        .iter()
        .for_each(|name| scene.write(format!("in/{name}"), SAMPLE));
    for (glob, excluded) in [
        ("a.co", &[0, 1][..]),
        ("/a.co", &[0]),
        ("*.old.co", &[2]),
        ("lib/*.co", &[1, 2]),
        ("./in/lib/**/c.co", &[3]),
        ("vendor/", &[4]),
    ] {
        exits(0, scene.command("in", &["--exclude", glob, "-o", "out"]));
        let kept =
            (0..names.len()).filter(|&at| scene.read(format!("out/{}", names[at])) == SAMPLE);
        assert_eq!(kept.collect::<Vec<_>>(), excluded, "{glob}");
    }
    exits(3, scene.command("out", &["--check"]));
    let (_, stderr) = exits(0, scene.command("out", &["--check", "--exclude", "vendor"]));
    assert!(
        stderr.ends_with("searched: 4 files, needs a rewrite: 0, excluded: 1, refused: 0\n"),
        "{stderr}"
    );
    exits(0, scene.command("in.co", &["--check", "--exclude", "*.co"]));
}

#[test]
fn the_summary_says_that_prologues_are_missing() {
    let scene = tree();
    let words = "the entry prologue is missing from 2 kernels; --entry-trampolines adds it";
    for input in ["in", "in.co"] {
        let (_, stderr) = exits(
            0,
            scene.shell(&format!("$0 {input} gfx1250 gfx1250 -o {input}.out")),
        );
        assert!(stderr.contains(words), "{stderr}");
    }
    assert!(
        !exits(0, scene.command("in", &["-o", "out"]))
            .1
            .contains("missing")
    );
}

#[test]
fn nothing_is_written_through_a_link_in_the_output() {
    let scene = tree();
    scene.write("elsewhere/file", "not ours");
    std::fs::create_dir(scene.path("out")).unwrap();
    scene.link("out/lib", "../elsewhere");
    scene.link("out/empty", "../elsewhere/file");
    let (_, stderr) = exits(2, scene.command("in", &["--output", "out"]));
    assert!(
        stderr.contains("out/lib: a file or link stands where a folder must go"),
        "{stderr}"
    );
    assert_eq!(scene.names("elsewhere"), ["file"]);
    assert_eq!(scene.read("elsewhere/file"), b"not ours");
    assert_eq!(scene.read("out/empty"), b"");
}

#[test]
fn the_summary_of_many_files_is_short() {
    let scene = Scene::new();
    (0..25).for_each(|number| scene.write(format!("in/{number}.co"), SAMPLE));
    let (stdout, stderr) = exits(3, scene.command("in", &["--check"]));
    assert_eq!(
        stdout
            .lines()
            .filter(|line| line.starts_with("NEEDED: "))
            .count(),
        25
    );
    assert_eq!(stderr.lines().count(), 12, "{stderr}");
    assert!(stderr.contains("and 15 more files"), "{stderr}");
}
