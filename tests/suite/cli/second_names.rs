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
fn a_file_of_that_name_is_kept() {
    let scene = Scene::new();
    scene.write(ARCHIVE, pack(SAMPLE, "kpack"));
    scene.write(Path::new("in").join(SECOND), "its own");
    exits(0, retarget(&scene, &["--output", "in"]));
    assert_eq!(scene.read(Path::new("in").join(SECOND)), b"its own");
}
