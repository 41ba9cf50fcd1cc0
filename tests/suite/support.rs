//! What the tests share: LLVM's tools as oracles, the built command and the corpus.

use std::ffi::OsStr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::Command;

use hotswap_rewrite::Request;
use object::{Object as _, ObjectSection as _};
use rayon::iter::Either;
use rayon::prelude::*;
use tempfile::NamedTempFile;

/// The sources of the corpus, which tests build too.
pub const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tools/corpus/src");

/// The ISA name of the main command; given twice it asks for the B0-to-A0 rewrite.
pub const GFX1250: &str = "amdgcn-amd-amdhsa--gfx1250";

/// The main command's request: B0 to A0, with entry prologues.
pub fn main_request() -> Request {
    let mut request = Request::new(GFX1250.parse().unwrap(), GFX1250.parse().unwrap()).unwrap();
    request.entry_trampolines = true;
    request
}

/// The seeds of a test that runs `count` of them by default.
pub fn seeds(count: u64) -> std::ops::Range<u64> {
    let times = std::env::var("HOTSWAP_SEEDS").map_or(Ok(1), |text| text.parse::<u64>());
    0..count * times.expect("HOTSWAP_SEEDS must be a number")
}

/// An LLVM 22 tool, from `$LLVM_BIN` or Debian's folder.
pub fn llvm(tool: &str) -> Command {
    let folder = std::env::var_os("LLVM_BIN").unwrap_or_else(|| "/usr/lib/llvm-22/bin".into());
    Command::new(Path::new(&folder).join(tool))
}

/// The command under test.
pub fn hotswap_rewrite() -> Command {
    Command::new(env!("CARGO_BIN_EXE_hotswap-rewrite"))
}

/// Runs a command that must succeed, and returns its standard output.
pub fn run(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {errors}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn file(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

/// What an LLVM tool prints about an object.
pub fn dump(tool: &str, options: &[&str], object: &[u8]) -> String {
    run(llvm(tool).args(options).arg(file(object).path()))
}

/// A section's address and stored bytes.
pub fn section<'a>(object: &'a [u8], name: &str) -> Option<(u64, &'a [u8])> {
    let object = object::File::parse(object).unwrap();
    let section = object.section_by_name(name)?;
    Some((section.address(), section.data().unwrap()))
}

/// Builds `source` for gfx1250 with clang; `name` gives the language by its extension.
pub fn compile(name: &str, source: &str, flags: &[impl AsRef<OsStr>]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), source).unwrap();
    run(llvm("clang")
        .current_dir(&folder)
        .args(["--target=amdgcn-amd-amdhsa", "-mcpu=gfx1250", "-nostdlib"])
        .args(flags)
        .args([name, "-o", "out"]));
    std::fs::read(folder.path().join("out")).unwrap()
}

/// Assembles and links a gfx1250 code object.
pub fn assemble(source: &str) -> Vec<u8> {
    compile("in.s", source, &[] as &[&str])
}

/// The corpus files under `folder`, such as `objects` or `containers/clang22-host`, sorted.
pub fn corpus(folder: &str) -> Vec<PathBuf> {
    let root = std::env::var_os("HOTSWAP_CORPUS").expect("HOTSWAP_CORPUS must name a built corpus");
    let files: Vec<_> = walkdir::WalkDir::new(Path::new(&root).join(folder))
        .sort_by_file_name()
        .into_iter()
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.is_file())
        .collect();
    assert!(!files.is_empty(), "the corpus has nothing in {folder}");
    files
}

/// Runs a check on each code object of the corpus, and names all that fail it.
pub fn check_each_object<T: Send>(check: impl Fn(&Path, &[u8]) -> T + Sync) -> Vec<T> {
    let (results, failed): (Vec<_>, Vec<_>) =
        corpus("objects").into_par_iter().partition_map(|path| {
            let object = std::fs::read(&path).unwrap();
            let result = catch_unwind(AssertUnwindSafe(|| check(&path, &object)));
            result
                .map_err(|_| path)
                .map_or_else(Either::Right, Either::Left)
        });
    assert!(failed.is_empty(), "{failed:#?}");
    results
}
