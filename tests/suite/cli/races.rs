//! Files that change during a run, and runs that meet.

use std::process::Stdio;

use super::{REQUEST, SAMPLE, Scene, exits, rewritten};
use crate::containers::packed::pack;
use crate::support::hotswap_rewrite;

/// Runs a command, and a shell line while a lease holds the command up in opening a file.
const WHILE_OPENING: &str = "
import fcntl, signal, subprocess, sys
path, action, *command = sys.argv[1:]
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
with open(path) as leased:
    fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    process = subprocess.Popen(command)
    assert signal.sigtimedwait([signal.SIGIO], 60)
    subprocess.run(action.replace('PID', str(process.pid)), shell=True, check=True)
    if 'kill' in action:
        process.wait(60)
sys.exit(process.wait() % 256)
";

fn while_opening(
    scene: &Scene,
    path: &str,
    action: &str,
    [input, output]: [&str; 2],
) -> std::process::Command {
    let mut command = std::process::Command::new("python3");
    command
        .current_dir(scene.path(""))
        .args(["-c", WHILE_OPENING, path, action]);
    command
        .arg(hotswap_rewrite().get_program())
        .arg(input)
        .args(REQUEST)
        .args(["-o", output]);
    command
}

#[test]
fn a_newer_file_is_not_replaced_by_a_stale_result() {
    for (opened, action, input) in [
        ("in/a.co", "mv newer in/a.co", "in/a.co"),
        ("in/z", "mv newer in/a.co", "in"),
        ("in/z", "cat newer > in/a.co", "in"),
    ] {
        let scene = Scene::new();
        scene.write("in/a.co", SAMPLE);
        scene.write("in/z", "is opened last");
        scene.write("newer", "a newer build");
        let (_, stderr) = exits(2, while_opening(&scene, opened, action, [input; 2]));
        assert!(
            stderr.contains("in/a.co: it changed during the run"),
            "{stderr}"
        );
        assert_eq!(scene.read("in/a.co"), b"a newer build");
        assert_eq!(scene.names("in"), ["a.co", "z"]);
    }
}

#[test]
fn a_mirror_gets_no_file_that_was_not_searched() {
    let scene = Scene::new();
    scene.write("in/a", "harmless");
    scene.write("in/z", "is opened last");
    let (_, stderr) = exits(
        2,
        while_opening(&scene, "in/z", "mv in.co in/a", ["in", "out"]),
    );
    assert!(
        stderr.contains("in/a: it changed during the run"),
        "{stderr}"
    );
    assert_eq!(scene.names("out"), ["z"]);
}

#[test]
fn a_mapped_file_that_is_cut_short_is_named() {
    let scene = Scene::new();
    // Its holes take seconds to search, and no room.
    let script = "truncate -s 4G large
        \"$0\" large gfx1250 gfx1250 --check &
        until grep -q large /proc/$!/maps; do sleep 0.01; done
        truncate -s 0 large; wait $!";
    let (_, stderr) = exits(2, scene.shell(script));
    assert!(
        stderr.contains("large: it changed during the run"),
        "{stderr}"
    );
}

#[test]
fn an_interrupt_leaves_the_tree_as_it_was() {
    let scene = Scene::new();
    scene.write("in/a.co", SAMPLE);
    scene.write("in/z", "is opened last");
    let action = "ls in/.hotswap-* && kill -TERM PID";
    exits(256 - 15, while_opening(&scene, "in/z", action, ["in"; 2]));
    assert_eq!(scene.names("in"), ["a.co", "z"]);
    assert_eq!(scene.read("in/a.co"), SAMPLE);

    let action = "ls in/.hotswap-* && kill -KILL PID";
    exits(256 - 9, while_opening(&scene, "in/z", action, ["in"; 2]));
    exits(0, scene.command("in", &["-o", "in"]));
    assert_eq!(scene.names("in"), ["a.co", "z"]);
    assert_eq!(scene.read("in/a.co"), rewritten());
}

#[test]
fn two_runs_on_one_tree_both_succeed() {
    let scene = Scene::new();
    scene.write("all.tar", pack(SAMPLE, "tar-listings"));
    let unpack =
        "for n in {1..20}; do mkdir -p in/$n; tar -C in/$n -xf all.tar; rm in/$n/link; done";
    exits(0, scene.shell(&format!("{unpack}; rewrite in -o expected")));
    let runs = [(); 3].map(|()| {
        scene
            .command("in", &["-o", "in"])
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
    });
    for run in runs {
        let output = run.unwrap().wait_with_output().unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
    exits(0, scene.shell("diff -r in expected"));
}
