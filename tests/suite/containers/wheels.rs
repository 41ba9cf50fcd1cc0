//! Wheels, written and read back by Python's `zipfile` and `wheel`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::fixtures::*;
use super::*;

/// Packs the folder `files`. The argument is a style of zip file, or a Python statement to run last.
const PACK: &str = r#"
import base64, csv, hashlib, io, pathlib, struct, sys, zipfile
style = sys.argv[1]
class Pipe(io.FileIO):
    def seek(self, *_): raise OSError
if style == "zip64":
    zipfile.ZIP64_LIMIT, zipfile.ZIP_FILECOUNT_LIMIT = 10, 1
with (Pipe if style == "descriptors" else open)("out", "wb") as file, zipfile.ZipFile(file, "w") as z:
    def add(name, data, mode=0o100755):
        info = zipfile.ZipInfo(name, (2024, 2, 29, 12, 34, 56))
        info.external_attr, info.comment = mode << 16, b"note"
        info.extra = struct.pack("<HHBI", 0x5455, 5, 1, 1709210097)
        z.writestr(info, data, zipfile.ZIP_STORED if style == "stored" else zipfile.ZIP_DEFLATED)
    files = {str(p.relative_to("files")): p.read_bytes() for p in sorted(pathlib.Path("files").rglob("*.*"))}
    files["p-1.dist-info/WHEEL"] = b"Wheel-Version: 1.0\n"
    record = io.StringIO()
    for name, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        csv.writer(record).writerow([name, "sha256=" + digest, len(data)])
    add("p/", b"", 0o40755)
    add("p-1.dist-info/RECORD", record.getvalue() + "p-1.dist-info/RECORD,,\r\n", 0o100644)
    for name, data in files.items():
        add(name, data)
    z.comment = b"the end"
    if "(" in style:
        exec(style)
"#;

/// Prints all that is known of each member but its content, after checking every CRC.
const LIST: &str = r#"
import sys, zipfile
z = zipfile.ZipFile(sys.argv[1])
assert z.testzip() is None
print(z.comment)
for i in z.infolist():
    print(i.filename, i.date_time, i.external_attr, i.create_system, i.compress_type, i.comment, i.extra[-9:])
"#;

pub fn wheel(files: &[(&str, &[u8])], style: &str) -> Vec<u8> {
    let folder = Folder::new();
    for (name, bytes) in files {
        folder.write(&format!("files/{name}"), bytes);
    }
    crate::support::run(folder.command("python3 -c").args([PACK, style]));
    folder.read("out")
}

pub fn listing(wheel: &[u8]) -> String {
    let folder = Folder::new();
    folder.write("in", wheel);
    crate::support::run(folder.command("python3 -c").args([LIST, "in"]))
}

/// Unpacks a wheel, which checks every member against RECORD.
pub fn unpack(wheel: &[u8], file_name: &str) -> Folder {
    let folder = Folder::new();
    folder.write(file_name, wheel);
    folder.run(&format!("python3 -m wheel unpack {file_name}"));
    std::fs::remove_file(folder.path(file_name)).unwrap();
    folder
}

#[test]
fn members_are_rewritten_and_all_else_is_kept() {
    let compressed = bundle(&[(OURS, &OBJECT)], "--compress");
    // Large enough to be deflated in several pieces.
    let large = bundle(&[(OURS, &OBJECT), (OTHER, &FOREIGN.repeat(400))], "");
    let ours = [
        ("p/a, \"b\".hsaco", &OBJECT[..]),
        ("p/größe.hipfb", &compressed),
        ("p/large.hipfb", &large),
        ("p/unit.o", &FIRST),
    ];
    let others = [("p/__init__.py", &b""[..]), ("p/other.co", &FOREIGN)];
    for style in ["deflated", "stored", "zip64", "descriptors"] {
        let input = wheel(&[&ours[..], &others].concat(), style);
        let output = rewritten(&input);
        assert_eq!(listing(&input), listing(&output));
        let [old, new] = [&input, &output].map(|wheel| unpack(wheel, "p-1-py3-none-any.whl"));
        for (name, bytes) in ours {
            assert!(
                new.read(&format!("p-1/{name}")) == rewritten(bytes),
                "{name}"
            );
        }
        for (name, bytes) in others {
            assert!(new.read(&format!("p-1/{name}")) == bytes, "{name}");
        }
        let [old, new] =
            [old, new].map(|f| String::from_utf8(f.read("p-1/p-1.dist-info/RECORD")).unwrap());
        let [old, new] = [&old, &new].map(|record| record.split("\r\n").collect::<Vec<_>>());
        assert_eq!(old.len(), new.len());
        assert_eq!(
            old.iter().zip(new).filter(|(old, new)| *old != new).count(),
            ours.len()
        );
    }
}

#[test]
fn more_members_than_16_bits_can_count() {
    let many = "[z.writestr(f'p/{n}/', b'') for n in range(65536)]";
    let input = wheel(&[("p/k.co", &OBJECT)], many);
    assert!(listing(&input) == listing(&rewritten(&input)));
}

#[test]
fn a_member_that_record_forgot_is_added() {
    let input = wheel(&[("p/k.co", &OBJECT)], "add('p/late.co', files['p/k.co'])");
    let folder = unpack(&rewritten(&input), "p-1-py3-none-any.whl");
    assert!(is_fit(&folder.read("p-1/p/late.co")));
}

#[test]
fn wheels_that_cannot_be_rebuilt_safely_are_refused() {
    let with = |statement| wheel(&[("p/k.co", &OBJECT)], statement);
    assert_refused(
        &with("add('p-1.dist-info/RECORD.jws', b'{}')"),
        "RECORD.jws signs",
    );
    assert_refused(
        &with("add('p/../../x', b'')"),
        "p/../../x: the member's path leads outside",
    );
    assert_refused(&with("add('/x', b'')"), "leads outside");
    assert_refused(
        &with("add('p/l', b'../../x', 0o120777)"),
        "the link leads outside",
    );
    assert_invalid(&with("add('p/k.co', b'')"), "the same name");
    assert_invalid(&with("add('q-1.dist-info/RECORD', b'')"), "several");

    let twice = wheel(&[("p/a.py", b"")], "add('p/a.py', b''), add('/x', b'')");
    assert_eq!(left_alone(&twice), "it holds no device code");
    let linked = with("add('p/l', b'../p/k.co', 0o120777)");
    assert_eq!(listing(&linked), listing(&rewritten(&linked)));
    let signed = "add('p-1.dist-info/RECORD.p7s', b'')";
    assert!(left_alone(&wheel(&[("p/k.co", &FOREIGN)], signed)).ends_with("only for gfx942"));
}

#[test]
fn threads_change_nothing_and_progress_adds_up() {
    let folder = Folder::for_linking(&FIRST, &COMPRESSED);
    let (library, archive) = (folder.link("-shared first.o second.o"), {
        folder.run("ar rcs units.a first.o second.o");
        folder.read("units.a")
    });
    let files = [
        ("p/a.so", &library[..]),
        ("p/b.a", &archive),
        ("p/c.co", &OBJECT),
    ];
    let input = wheel(&files, "deflated");
    let [one, many] = [1, 7].map(|threads| {
        let (done, steps) = (AtomicU64::new(0), AtomicU64::new(0));
        let progress = |bytes| {
            done.fetch_add(bytes, Relaxed);
            steps.fetch_add(u64::from(bytes > 0), Relaxed);
        };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        let work = || hotswap_rewrite::rewrite_with_progress(&input, &request(), &progress);
        let Outcome { result, report } = pool.unwrap().install(work);
        assert!((input.len() * 99 / 100..=input.len()).contains(&(done.into_inner() as usize)));
        assert!(steps.into_inner() >= 5 && report.objects.len() == 5);
        (result.unwrap().unwrap(), format!("{report:?}"))
    });
    assert!(one == many);
}
