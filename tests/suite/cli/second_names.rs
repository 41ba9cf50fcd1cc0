//! The link that a retargeted kpack archive gets in a folder.

use super::*;
use crate::containers::packed::pack;

const ARCHIVE: &str = "in/.kpack/blas_gfx1250.kpack";
const SECOND: &str = ".kpack/blas_gfx1250-strict.kpack";

fn retarget(scene: &Scene, flags: &[&str]) -> Command {
    let mut command = hotswap_rewrite();
    command
        .current_dir(&scene.0)
        .args(["in", "gfx1250", "gfx1250-strict"])
        .args(flags);
    command
}

#[test]
fn the_link_is_made_in_place_and_in_a_mirror() {
    for output in ["in", "out"] {
        let scene = Scene::new();
        scene.write(ARCHIVE, pack(SAMPLE, "kpack"));
        exits(0, retarget(&scene, &["--output", output]));
        let link = fs::read_link(scene.path(output).join(SECOND)).unwrap();
        assert_eq!(link, Path::new("blas_gfx1250.kpack"));
    }
}

#[test]
fn a_missing_link_is_work_to_do() {
    let scene = Scene::new();
    scene.write(ARCHIVE, pack(SAMPLE, "kpack"));
    exits(0, retarget(&scene, &["--output", "in"]));
    exits(0, retarget(&scene, &["--check"]));
    let link = scene.path("in").join(SECOND);
    fs::remove_file(&link).unwrap();
    let (needs, _) = exits(3, retarget(&scene, &["--check"]));
    assert!(needs.contains(&format!("NEEDED: in/{SECOND}: a link to {ARCHIVE}")));
    assert!(!link.exists());
}

#[test]
fn a_file_of_that_name_is_kept_and_named() {
    for folder in ["in", "out"] {
        let (scene, second) = (Scene::new(), Path::new(folder).join(SECOND));
        scene.write(ARCHIVE, pack(SAMPLE, "kpack"));
        scene.write(&second, "its own");
        let (_, errors) = exits(1, retarget(&scene, &["--output", folder]));
        assert!(errors.contains(SECOND), "{errors}");
        assert_eq!(scene.read(&second), b"its own");
    }
}

#[test]
fn a_mirror_can_be_written_again() {
    for output in ["out", "in/out"] {
        let scene = Scene::new();
        scene.write(ARCHIVE, pack(SAMPLE, "kpack"));
        exits(0, retarget(&scene, &["--output", output]));
        exits(0, retarget(&scene, &["--output", output]));
    }
}

#[test]
fn a_report_is_not_written_through_the_link() {
    for output in ["in", "out"] {
        let (scene, second) = (Scene::new(), format!("{output}/{SECOND}"));
        scene.write(ARCHIVE, pack(SAMPLE, "kpack"));
        exits(
            2,
            retarget(&scene, &["--output", output, "--report", &second]),
        );
        assert!(scene.read(second).starts_with(b"KPAK"));
    }
}

#[test]
fn an_archive_that_is_given_by_name_gets_a_notice() {
    let scene = Scene::new();
    scene.write(ARCHIVE, pack(SAMPLE, "kpack"));
    let has_notice = || {
        let mut command = hotswap_rewrite();
        command
            .current_dir(&scene.0)
            .args([ARCHIVE, "gfx1250", "gfx1250-strict", "-o", ARCHIVE]);
        exits(0, command)
            .1
            .contains(&format!("looks for the archive as in/{SECOND}"))
    };
    assert!(has_notice());
    scene.link(&format!("in/{SECOND}"), "blas_gfx1250.kpack");
    assert!(!has_notice());
}

fn strict(input: &[u8]) -> Vec<u8> {
    let [source, target] = ["gfx1250", "gfx1250-strict"].map(|name| name.parse().unwrap());
    let request = hotswap_rewrite::Request::new(source, target).unwrap();
    hotswap_rewrite::rewrite(input, &request)
        .result
        .unwrap()
        .unwrap()
}

/// Checks the folder `in`, and tar files in both orders and a zip file of it. Returns the messages.
#[track_caller]
fn check_in_each_form(scene: &Scene, code: i32) -> Vec<String> {
    // The zip file has the target of a link as its data, as `zip --symlinks` stores it.
    let script = r#"cd in; find . ! -type d | sort | tar -cf ../a.tar -T -
        find . ! -type d | sort -r | tar -czf ../b.tgz -T -
        python3 -c 'if True:
            import tarfile, zipfile
            with tarfile.open("../a.tar") as tar, zipfile.ZipFile("../c.zip", "w") as out:
                for file in tar:
                    entry = zipfile.ZipInfo(file.name[2:])
                    entry.external_attr = (0o120777 if file.issym() else 0o100644) << 16
                    out.writestr(entry, file.linkname or tar.extractfile(file).read())'"#;
    exits(0, scene.shell(script));
    let check = |input| {
        let mut command = hotswap_rewrite();
        command
            .current_dir(&scene.0)
            .args([input, "gfx1250", "gfx1250-strict", "--check"]);
        exits(code, command).1
    };
    ["in", "a.tar", "b.tgz", "c.zip"].map(check).into()
}

#[test]
fn a_twin_that_lacks_a_library_is_refused() {
    let (scene, archive) = (Scene::new(), pack(SAMPLE, "kpack"));
    let mut twin = strict(&archive);
    let name = twin.windows(8).position(|at| at == b"lib/b.so").unwrap();
    twin[name + 4] = b'c';
    scene.write(ARCHIVE, archive);
    scene.write(Path::new("in").join(SECOND), twin);
    for errors in check_in_each_form(&scene, 1) {
        assert!(errors.contains("has no code for lib/b.so#0"), "{errors}");
    }
}

#[test]
fn a_dangling_twin_is_refused() {
    let scene = Scene::new();
    scene.write(ARCHIVE, pack(SAMPLE, "kpack"));
    scene.link(&format!("in/{SECOND}"), "gone");
    for errors in check_in_each_form(&scene, 1) {
        assert!(errors.contains("is no kpack archive"), "{errors}");
    }
}

#[test]
fn a_link_to_the_archive_does_not_serve_in_its_place() {
    let scene = Scene::new();
    scene.write(ARCHIVE, pack(SAMPLE, "kpack"));
    scene.link(&format!("in/{SECOND}"), "blas_gfx1250.kpack");
    check_in_each_form(&scene, 3);
    exits(0, retarget(&scene, &["--output", "in"]));
    check_in_each_form(&scene, 0);
}

#[test]
fn a_file_whose_twin_serves_is_left_alone() {
    let scene = Scene::new();
    let (archive, twin) = (
        pack(&unrewritable(), "kpack"),
        strict(&pack(SAMPLE, "kpack")),
    );
    let files = [
        (".kpack/blas_@.kpack", archive, twin),
        ("k_@.co", SAMPLE.to_vec(), strict(SAMPLE)),
        ("@/k_@.co", unrewritable(), strict(SAMPLE)),
    ];
    for (name, own, twin) in &files {
        scene.write(format!("in/{name}").replace('@', "gfx1250"), own);
        scene.write(format!("in/{name}").replace('@', "gfx1250-strict"), twin);
    }
    check_in_each_form(&scene, 0);
    exits(0, retarget(&scene, &["--output", "out"]));
    for (name, own, _) in &files {
        assert!(scene.read(format!("out/{name}").replace('@', "gfx1250")) == *own);
    }
    // A twin that is no strict code serves nothing.
    scene.write("in/k_gfx1250-strict.co", "text");
    check_in_each_form(&scene, 3);
}

#[test]
fn a_file_that_a_link_without_a_twin_leads_to_is_rewritten() {
    let scene = Scene::new();
    scene.write("in/lib/k_gfx1250.co", SAMPLE);
    scene.write("in/lib/k_gfx1250-strict.co", strict(SAMPLE));
    scene.write("in/bin/notes", "text");
    check_in_each_form(&scene, 0);
    scene.link("in/bin/plain.co", "../lib/k_gfx1250.co");
    check_in_each_form(&scene, 3);
}
