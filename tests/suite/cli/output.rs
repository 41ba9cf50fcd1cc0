//! Where one file's result goes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use super::{SAMPLE, Scene, exits, rewritten, with_macros};

#[test]
fn the_diff_takes_part_of_a_signature_literally() {
    let scene = Scene::new();
    let kernel = |name| {
        format!("kernel {name}\nds_load_2addr_b32 v[2:3], v0 offset1:1\ns_endpgm\nend {name}\n")
    };
    let kernels = ["_ZN2ns5electIiEEvPT_", "_Z4pickPPi"].map(kernel).concat();
    scene.write("in.co", with_macros(&format!("{kernels}metadata\n")));
    for (text, shown) in [
        ("ns::elect<int>(int*)", [true, false]),
        ("(int**)", [false, true]),
        ("p*k(*", [false, true]),
        ("*", [true, true]),
    ] {
        let (diff, _) = exits(0, scene.command("in.co", &["--diff", "--kernel", text]));
        assert_eq!(
            ["elect", "pick"].map(|name| diff.contains(name)),
            shown,
            "{text}"
        );
    }
}

#[test]
fn the_result_has_the_permissions_of_the_input() {
    let scene = Scene::new();
    for mode in [0o751, 0o400, 0o664] {
        scene.set_mode("in.co", mode);
        let (stdout, _) = exits(0, scene.command("in.co", &["--output", "out.co"]));
        assert_eq!(stdout, "RESULT: SUCCESS\n");
        assert_eq!(scene.mode("out.co"), mode);
    }
    assert_eq!(scene.read("out.co"), rewritten());
    assert_eq!(scene.read("in.co"), SAMPLE);
    assert_eq!(scene.names(""), ["in.co", "out.co"]);
}

#[test]
fn the_input_can_be_replaced_and_is_left_alone_once_fit() {
    let scene = Scene::new();
    let inode = || scene.path("in.co").metadata().unwrap().ino();
    std::fs::hard_link(scene.path("in.co"), scene.path("cache.co")).unwrap();
    exits(0, scene.command("in.co", &["--output", "./in.co"]));
    assert_eq!(scene.read("in.co"), rewritten());
    assert_eq!(scene.read("cache.co"), SAMPLE);

    let first = inode();
    let (_, stderr) = exits(0, scene.command("in.co", &["--output", "in.co"]));
    assert!(stderr.contains("unchanged"), "{stderr}");
    assert_eq!(inode(), first);
}

#[test]
fn a_link_is_written_through() {
    let scene = Scene::new();
    scene.write("lib/real.co", "earlier");
    scene.link("lib/near.co", "real.co");
    scene.link("chain.co", "lib/near.co");
    scene.link("dangling.co", "lib/new.co");
    for (link, file) in [("chain.co", "lib/real.co"), ("dangling.co", "lib/new.co")] {
        exits(0, scene.command("in.co", &["--output", link]));
        assert!(scene.path(link).is_symlink());
        assert_eq!(scene.read(file), rewritten());
    }
    scene.link("loop", "loop");
    exits(2, scene.command("in.co", &["--output", "loop"]));
    assert!(scene.path("loop").is_symlink());
}

#[test]
fn a_fifo_is_written_to() {
    let scene = Scene::new();
    scene.fifo("fifo");
    exits(
        0,
        scene.shell("timeout 60 cat fifo > got & rewrite in.co --output fifo; wait $!"),
    );
    assert!(scene.path("fifo").metadata().unwrap().file_type().is_fifo());
    assert_eq!(scene.read("got"), rewritten());
}

#[test]
fn standard_output_carries_the_result_alone() {
    let scene = Scene::new();
    for script in [
        "rewrite in.co --output /dev/stdout | cat > got",
        "rewrite in.co --output /dev/stdout > got",
        "rewrite in.co --output - > got",
    ] {
        let (_, stderr) = exits(0, scene.shell(script));
        assert!(stderr.ends_with("RESULT: SUCCESS\n"), "{stderr}");
        assert_eq!(scene.read("got"), rewritten(), "{script}");
    }
}

#[test]
fn the_holder_of_a_descriptor_sees_the_result() {
    let scene = Scene::new();
    exits(
        0,
        scene.shell("exec 3<> held; rewrite in.co --output /dev/fd/3; cat <&3 > got"),
    );
    assert_eq!(scene.read("got"), rewritten());
}

#[test]
fn input_can_come_from_a_pipe() {
    let scene = Scene::new();
    let script = "umask 022; cat in.co | rewrite /dev/stdin -o one; rewrite <(cat in.co) -o two";
    exits(0, scene.shell(script));
    for name in ["one", "two"] {
        assert_eq!(scene.read(name), rewritten());
        assert_eq!(scene.mode(name), 0o644);
    }
}

#[test]
fn paths_may_hold_any_bytes() {
    let scene = Scene::new();
    let input = OsStr::from_bytes(b"a folder/caf\xe9 \x1b[2J.co");
    let output = [b"a folder/\xff ".as_slice(), &[b'x'; 253]].concat();
    scene.write(input, SAMPLE);
    let mut command = scene.command(input, &["--output"]);
    command.arg(OsStr::from_bytes(&output));
    let (_, stderr) = exits(0, command);
    assert_eq!(scene.read(OsStr::from_bytes(&output)), rewritten());
    assert!(
        stderr.contains(r"a folder/caf\xe9 \u{1b}[2J.co"),
        "{stderr}"
    );
}

#[test]
fn the_number_of_threads_changes_nothing() {
    let scene = Scene::new();
    for jobs in ["1", "7"] {
        exits(
            0,
            scene.command("in.co", &["--jobs", jobs, "--output", jobs]),
        );
        assert_eq!(scene.read(jobs), rewritten());
    }
    exits(2, scene.command("in.co", &["--jobs", "0"]));
}
