//! A fault while writing loses nothing and leaves no partial file.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::{REQUEST, SAMPLE, Scene, exits, rewritten, with_macros};
use crate::support::{hotswap_rewrite, main_request, run};

/// The main command, run by a user who is bound by permissions and so cannot harm `/dev`.
pub fn unprivileged(scene: &Scene, input: &str, output: &str) -> Command {
    const NOBODY: u32 = 65534;
    // That user may not be able to reach the build folder.
    let copy = scene.path("command");
    run(Command::new("cp")
        .arg(hotswap_rewrite().get_program())
        .arg(&copy));
    scene.set_mode("command", 0o755);
    scene.set_mode("in.co", 0o644);
    scene.set_mode("", 0o777);
    let mut command = Command::new(&copy);
    if copy.metadata().unwrap().uid() == 0 {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
        .current_dir(scene.path(""))
        .arg(input)
        .args(REQUEST)
        .args(["--output", output]);
    command
}

#[test]
fn running_out_of_room_keeps_the_earlier_file() {
    let scene = Scene::new();
    scene.write("out.co", "earlier");
    for output in ["out.co", "in.co", "new.co"] {
        let script = format!("ulimit -f 1; rewrite in.co --output {output}");
        let (stdout, stderr) = exits(2, scene.shell(&script));
        assert_eq!(stdout, "FAILED: fwrite\n");
        assert!(
            stderr.contains(&format!("cannot write {output}: File too large")),
            "{stderr}"
        );
    }
    assert_eq!(scene.read("out.co"), b"earlier");
    assert_eq!(scene.read("in.co"), SAMPLE);
    assert_eq!(scene.names(""), ["in.co", "out.co"]);
}

#[test]
fn a_large_result_is_built_in_its_file() {
    let split = "ds_load_2addr_b32 v[2:3], v0 offset1:1";
    // The thunks of these leave most of the old range as holes.
    let callback = ".pushsection .data\n.quad \\name\n.popsection\nfunction \\name\n.fill 1 << 17, 4, 0x7e000000\ns_set_pc_i64 s[30:31]\nend \\name";
    let input = with_macros(&format!(
        "kernel k\n{split}\ns_endpgm\nend k\n.irp name, a, b, c, d\n{callback}\n.endr\nmetadata"
    ));
    let expected = hotswap_rewrite::rewrite_bytes(&input, &main_request())
        .unwrap()
        .unwrap();
    let scene = Scene::new();
    for name in ["in.co", "tree/in.co"] {
        scene.write(name, &input);
        scene.set_mode(name, 0o751);
    }
    scene.write("old.co", "earlier");
    let names = scene.names("");
    for output in ["new.co", "old.co", "in.co"] {
        let script = format!("ulimit -f 1024; rewrite in.co --output {output}");
        let (_, stderr) = exits(2, scene.shell(&script));
        assert!(stderr.contains("File too large"), "{stderr}");
        assert_eq!(
            (scene.names(""), scene.read("old.co")),
            (names.clone(), b"earlier".into())
        );
    }
    let runs = [
        ("in.co", "new.co"),
        ("in.co", "old.co"),
        ("in.co", "in.co"),
        ("tree", "copy"),
        ("tree", "tree"),
    ];
    for (input, output) in runs {
        exits(0, scene.command(input, &["--output", output]));
    }
    for name in ["new.co", "old.co", "in.co", "copy/in.co", "tree/in.co"] {
        assert!(scene.read(name) == expected, "{name}");
        assert_eq!(scene.mode(name), 0o751);
    }
    assert_eq!(scene.names("").len(), names.len() + 3);
}

#[test]
fn devices_are_written_to() {
    let scene = Scene::new();
    let (stdout, _) = exits(0, unprivileged(&scene, "in.co", "/dev/null"));
    assert_eq!(stdout, "RESULT: SUCCESS\n");
    let (_, stderr) = exits(2, unprivileged(&scene, "in.co", "/dev/full"));
    assert!(stderr.contains("No space left on device"), "{stderr}");
}

#[test]
fn a_read_only_folder_is_named() {
    let scene = Scene::new();
    scene.write("locked/out.co", "earlier");
    scene.set_mode("locked", 0o555);
    let (_, stderr) = exits(2, unprivileged(&scene, "in.co", "locked/out.co"));
    scene.set_mode("locked", 0o755);
    assert!(
        stderr.contains("cannot create locked/out.co: Permission denied"),
        "{stderr}"
    );
    assert_eq!(scene.read("locked/out.co"), b"earlier");
}

#[test]
fn a_read_only_tree_can_be_mirrored_twice() {
    let scene = Scene::new();
    scene.write("in/lib/a.co", SAMPLE);
    for (name, mode) in [("in/lib/a.co", 0o444), ("in/lib", 0o555), ("in", 0o555)] {
        scene.set_mode(name, mode);
    }
    for _ in 0..2 {
        exits(0, unprivileged(&scene, "in", "out"));
        assert_eq!(scene.read("out/lib/a.co"), rewritten());
        assert_eq!([scene.mode("out"), scene.mode("out/lib")], [0o555; 2]);
    }
    run(Command::new("chmod")
        .args(["-R", "u+w"])
        .arg(scene.path("")));
}

#[test]
fn an_unreadable_part_of_a_tree_fails_the_run() {
    let scene = Scene::new();
    scene.write("in/secret/a.co", SAMPLE);
    scene.set_mode("in", 0o755);
    scene.set_mode("in/secret", 0);
    let (_, stderr) = exits(2, unprivileged(&scene, "in", "out"));
    run(Command::new("chmod")
        .args(["-R", "u+rwx"])
        .arg(scene.path("")));
    assert!(stderr.contains("error: in/secret: cannot open"), "{stderr}");
}

#[test]
fn a_closed_pipe_fails_only_what_had_to_go_through_it() {
    let scene = Scene::new();
    for (code, flags) in [
        (0, "--diff --output out.co"),
        (2, "--output -"),
        (2, "--report -"),
    ] {
        // The pipe's only reader has left by the time the command starts.
        let script = format!("exec 3> >(:); wait $!; rewrite in.co {flags} >&3 2>&3");
        exits(code, scene.shell(&script));
    }
    assert_eq!(scene.read("out.co"), rewritten());
}

#[test]
fn a_truncated_file_leaves_no_output_within_2_gib() {
    let scene = Scene::new();
    for size in (0..SAMPLE.len()).step_by(97) {
        scene.write("in.co", &SAMPLE[..size]);
        exits(
            2,
            scene.shell("ulimit -v 2097152; rewrite in.co --output out.co"),
        );
        assert_eq!(scene.names(""), ["in.co"]);
    }
}

#[test]
fn many_threads_start_within_2_gib() {
    let script = "ulimit -v 2097152; rewrite in.co --output out.co --jobs 128";
    let scene = Scene::new();
    exits(0, scene.shell(script));
}

#[test]
fn a_tar_file_larger_than_memory_is_streamed() {
    let scene = Scene::new();
    let script = "truncate -s 3G zeros; tar -cf - zeros in.co | zstd -1 > all.tar.zst
        (ulimit -v 2097152; rewrite all.tar.zst -o all.tar.zst --jobs 2)
        zstd -dc all.tar.zst | tar -x in.co";
    exits(0, scene.shell(script));
    assert_eq!(scene.read("in.co"), rewritten());
}
