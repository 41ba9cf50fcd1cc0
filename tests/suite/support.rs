//! What the tests share: LLVM's tools as oracles, the built command and the corpus.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The ISA name of the main command; given twice it asks for the B0-to-A0 rewrite.
pub const GFX1250: &str = "amdgcn-amd-amdhsa--gfx1250";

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
