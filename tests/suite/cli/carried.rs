//! All that a file carries beside its code: owner, ACL, attributes, links, holes and listed digests.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown, lchown};

use super::faults::unprivileged;
use super::{SAMPLE, Scene, exits, rewritten};
use crate::containers::packed::{assert_holds_the_rewrite, pack, sha256};

/// An ACL that lets user 2003 write.
const ACL: &[u8] = b"\x02\0\0\0\x01\0\x07\0\xff\xff\xff\xff\x02\0\x06\0\xd3\x07\0\0\
    \x04\0\x05\0\xff\xff\xff\xff\x10\0\x07\0\xff\xff\xff\xff\x20\0\0\0\xff\xff\xff\xff";

fn is_root(scene: &Scene) -> bool {
    scene.path("").metadata().unwrap().uid() == 0
}

/// Owner, group, mode and extended attributes.
fn carried(scene: &Scene, name: &str) -> String {
    let path = scene.path(name);
    let mut attributes: Vec<_> = xattr::list(&path).unwrap().collect();
    attributes.sort();
    let values: Vec<_> = attributes
        .iter()
        .map(|name| xattr::get(&path, name).unwrap())
        .collect();
    let file = path.symlink_metadata().unwrap();
    format!(
        "{}:{} {:o} {attributes:?} {values:?}",
        file.uid(),
        file.gid(),
        file.mode()
    )
}

#[test]
fn owner_mode_and_attributes_stay() {
    let scene = Scene::new();
    scene.write("in/lib/k.co", SAMPLE);
    scene.write("in/lib/data", "data");
    scene.write("in/plain", "has no ACL, and must not inherit one");
    scene.link("in/lib/link", "k.co");
    for name in ["in/lib", "in/lib/k.co", "in/lib/data"] {
        if is_root(&scene) {
            chown(scene.path(name), Some(2001), Some(3000)).unwrap();
            lchown(scene.path("in/lib/link"), Some(2002), Some(3000)).unwrap();
        }
        xattr::set(scene.path(name), "user.origin", name.as_bytes()).unwrap();
        xattr::set(scene.path(name), "system.posix_acl_access", ACL).unwrap();
        scene.set_mode(name, 0o6770);
    }
    xattr::set(scene.path("in"), "system.posix_acl_default", ACL).unwrap();
    let names = ["", "lib", "lib/k.co", "lib/data", "lib/link", "plain"];
    let all = |folder| names.map(|name| carried(&scene, &format!("{folder}/{name}")));
    let before = all("in");
    exits(0, scene.command("in/lib/k.co", &["-o", "single"]));
    assert_eq!(carried(&scene, "single"), before[2]);
    for output in ["out", "in"] {
        exits(0, scene.command("in", &["-o", output]));
        assert_eq!(all(output), before);
        assert_eq!(scene.read(format!("{output}/lib/k.co")), rewritten());
    }
}

#[test]
fn a_file_is_not_replaced_by_one_with_another_owner() {
    let scene = Scene::new();
    // Only root can make a file that belongs to someone else.
    if is_root(&scene) {
        let (_, stderr) = exits(2, unprivileged(&scene, "in.co", "in.co"));
        assert!(
            stderr.contains("cannot keep its owner and group"),
            "{stderr}"
        );
        assert_eq!(scene.read("in.co"), SAMPLE);

        let copy = unprivileged(&scene, "in.co", "copy.co");
        scene.set_mode("in.co", 0o6674);
        exits(0, copy);
        assert_eq!(scene.mode("copy.co"), 0o644, "the new group gains no right");
    }
}

#[test]
fn hard_links_and_holes_stay() {
    let scene = Scene::new();
    scene.write("in/k.co", SAMPLE);
    scene.write("in/image", "start");
    for name in ["k.co", "image"] {
        let file = fs::File::options()
            .write(true)
            .open(scene.path("in").join(name));
        file.unwrap().set_len(16 << 20).unwrap();
        fs::hard_link(
            scene.path("in").join(name),
            scene.path(format!("in/{name}.2")),
        )
        .unwrap();
    }
    fs::hard_link(scene.path("in/k.co"), scene.path("cache")).unwrap();
    let (image, old) = (scene.read("in/image"), scene.read("cache"));
    for output in ["out", "in"] {
        exits(0, scene.command("in", &["-o", output]));
        for (name, bytes) in [
            ("k.co", [&rewritten(), &old[SAMPLE.len()..]].concat()),
            ("image", image.clone()),
        ] {
            let [one, other] = ["", ".2"].map(|end| scene.path(format!("{output}/{name}{end}")));
            assert!(fs::read(&one).unwrap() == bytes);
            let [one, other] = [one, other].map(|path| path.metadata().unwrap());
            assert!(
                one.ino() == other.ino() && one.blocks() < 2048,
                "{output}/{name}"
            );
        }
    }
    assert!(scene.read("cache") == old);
}

#[test]
fn listed_digests_follow_also_after_a_run_that_was_killed() {
    let scene = Scene::new();
    let packed = pack(SAMPLE, "tar-listings");
    scene.write("all.tar", &packed);
    exits(
        0,
        scene.shell("mkdir in; tar -C in -xf all.tar; rm in/link"),
    );
    let expected = hotswap_rewrite::rewrite(&packed, &crate::support::main_request()).result;
    let expected = expected.unwrap().unwrap();
    assert_holds_the_rewrite(&packed, &expected);
    scene.write("expected.tar", expected);
    exits(
        0,
        scene.shell("mkdir expected; tar -C expected -xf expected.tar; rm expected/link"),
    );

    let (_, stderr) = exits(
        0,
        scene.shell("rewrite in -o out; rewrite in -o in; diff -r in out; diff -r in expected"),
    );
    assert!(
        stderr.contains("in/site/p-1.dist-info/RECORD: digests updated"),
        "{stderr}"
    );
    // The listings have been renamed, and the file has not.
    scene.write("in/site/p/k.co", SAMPLE);
    scene.write("in/site/p/.hotswap-2147483647-abcd1234", &SAMPLE[..999]);
    exits(3, scene.command("in", &["--check"]));
    exits(0, scene.shell("rewrite in -o in; diff -r in expected"));
}

#[test]
fn a_descriptor_follows_the_object_in_its_kpack() {
    let scene = Scene::new();
    let descriptor = |object: &[u8]| {
        let source = r#""kind": "kpack", "library": "../.kpack/a.kpack", "toc_key": "lib/a.so#0""#;
        format!(
            r#"{{"kernel_source": {{{source}, "sha256": "{}"}}}}"#,
            sha256(object)
        )
    };
    scene.write("in/.kpack/a.kpack", pack(SAMPLE, "kpack-zstd"));
    scene.write("in/share/kernel.json", descriptor(SAMPLE));
    exits(0, scene.command("in", &["-o", "in"]));
    assert_eq!(
        scene.read("in/share/kernel.json"),
        descriptor(&rewritten()).as_bytes()
    );
}

#[test]
fn a_file_whose_digest_would_go_stale_is_left_alone() {
    let scene = Scene::new();
    let (other, blob) = (pack(SAMPLE, "gzip"), pack(SAMPLE, "xz"));
    scene.write("in/k.co", SAMPLE);
    scene.write("in/other.gz", &other);
    scene.write(format!("in/blobs/{}", sha256(&blob)), &blob);
    scene.write(
        "in/lock",
        format!("k.co --hash={}", sha256(SAMPLE).to_uppercase()),
    );
    let (_, stderr) = exits(1, scene.command("in", &["-o", "in"]));
    for words in [
        "in/k.co: lock holds the digest of k.co",
        "its own name holds the digest",
    ] {
        assert!(stderr.contains(words), "{stderr}");
    }
    assert_eq!(scene.read("in/k.co"), SAMPLE);
    assert_holds_the_rewrite(&other, &scene.read("in/other.gz"));
    exits(
        0,
        scene.command(
            "in",
            &["-o", "in", "--exclude", "lock", "--exclude", "blobs/"],
        ),
    );
    assert_eq!(scene.read("in/k.co"), rewritten());
}

#[test]
fn digests_that_cannot_be_renewed_stop_the_change() {
    for list in [
        "sha512sum k.co",
        "sha1sum --tag k.co",
        "b2sum k.co",
        "sha256sum k.co | gzip",
    ] {
        let scene = Scene::new();
        scene.write("in/k.co", SAMPLE);
        let script = format!("(cd in; {list} > sums); rewrite in -o in");
        let (_, stderr) = exits(1, scene.shell(&script));
        assert!(
            stderr.contains("sums holds the digest of k.co"),
            "{list}: {stderr}"
        );
        assert_eq!(scene.read("in/k.co"), SAMPLE);
    }
}

#[test]
fn an_excluded_copy_keeps_its_digest() {
    let scene = Scene::new();
    scene.write("in/a0/k.co", SAMPLE);
    scene.write("in/b0/k.co", SAMPLE);
    let script = "for d in in/*; do (cd $d; sha256sum k.co > sums); done; sha256sum in/*/k.co > all
        sed 's| in/| |' all > in/sums
        rewrite in -o in --exclude 'b0/*.co'
        for d in in in/?0; do (cd $d; sha256sum -c sums) || exit; done";
    exits(0, scene.shell(script));
    assert_eq!(scene.read("in/a0/k.co"), rewritten());
}

#[test]
fn a_record_can_name_a_file_through_a_linked_folder() {
    let scene = Scene::new();
    scene.write("in/store/p/k.co", SAMPLE);
    scene.write("in/site/p-1.dist-info/RECORD", "p/k.co,sha256=old,1\n");
    scene.link("in/site/p", "../store/p");
    let script = "tar cf in.tar in; rewrite in -o in; rewrite in.tar -o in.tar
        tar xOf in.tar in/site/p-1.dist-info/RECORD | cmp - in/site/p-1.dist-info/RECORD";
    exits(0, scene.shell(script));
    let record = scene.read("in/site/p-1.dist-info/RECORD");
    assert!(record.ends_with(format!(",{}\n", rewritten().len()).as_bytes()));
}

#[test]
fn a_table_that_cannot_be_read_is_not_passed_over() {
    let scene = Scene::new();
    let script = r#"mkdir in; python3 -c "if 1:
        import sqlite3
        database = sqlite3.connect('in/k.db')
        database.create_collation('own', lambda a, b: 0)
        database.execute('create table t(x text collate own primary key, y) without rowid')"
        rewrite in --check"#;
    let (_, stderr) = exits(1, scene.shell(script));
    assert!(stderr.contains("cannot be searched"), "{stderr}");
}
