//! The command's handling of files, folders and reports. Its printed lines are tested in `lit/cli`.

mod carried;
mod costs;
mod faults;
mod folders;
mod output;
mod races;
mod refusals;
mod reports;
mod second_names;

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;

use crate::support::{GFX1250, assemble, hotswap_rewrite, main_request, run};

const SAMPLE: &[u8] = include_bytes!("../../sample/stencil.co");
const REQUEST: [&str; 3] = [GFX1250, GFX1250, "--entry-trampolines"];

/// The sample as the library rewrites it.
fn rewritten() -> Vec<u8> {
    hotswap_rewrite::rewrite(SAMPLE, &main_request())
        .result
        .unwrap()
        .unwrap()
}

/// A sound object that cannot be rewritten.
fn unrewritable() -> Vec<u8> {
    with_macros(include_str!("../../../lit/Inputs/refused.s"))
}

/// Assembles source that uses the macros of `kernel.inc`.
fn with_macros(source: &str) -> Vec<u8> {
    let macros = include_str!("../../../lit/Inputs/kernel.inc");
    assemble(&[macros, &source.replace(".include \"kernel.inc\"", "")].concat())
}

/// A folder to run the command in, which starts with the sample as `in.co`.
struct Scene(TempDir);

impl Scene {
    fn new() -> Self {
        let scene = Self(tempfile::tempdir().unwrap());
        scene.write("in.co", SAMPLE);
        scene
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn link(&self, name: &str, target: impl AsRef<Path>) {
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
    }

    fn fifo(&self, name: &str) {
        run(Command::new("mkfifo").arg(self.path(name)));
    }

    fn mode(&self, name: &str) -> u32 {
        self.path(name).metadata().unwrap().mode() & 0o7777
    }

    fn set_mode(&self, name: &str, mode: u32) {
        fs::set_permissions(self.path(name), Permissions::from_mode(mode)).unwrap();
    }

    /// Every name under `folder`, sorted, so that a stray temporary file shows.
    fn names(&self, folder: &str) -> Vec<String> {
        let root = self.path(folder);
        let walk = walkdir::WalkDir::new(&root)
            .min_depth(1)
            .sort_by_file_name()
            .into_iter();
        let name = |path: &Path| path.strip_prefix(&root).unwrap().display().to_string();
        walk.map(|entry| name(entry.unwrap().path())).collect()
    }

    /// The main command for `input`.
    fn command(&self, input: impl AsRef<OsStr>, flags: &[&str]) -> Command {
        let mut command = hotswap_rewrite();
        command
            .current_dir(&self.0)
            .arg(input)
            .args(REQUEST)
            .args(flags);
        command
    }

    /// A shell script, in which `rewrite INPUT FLAGS...` is the main command.
    fn shell(&self, script: &str) -> Command {
        let request = REQUEST.join(" ");
        let function = format!(r#"rewrite() {{ "$0" "$1" {request} "${{@:2}}"; }}"#);
        let mut command = Command::new("bash");
        command.current_dir(&self.0).args([
            "-o",
            "pipefail",
            "-ec",
            &format!("{function}; {script}"),
        ]);
        command.arg(hotswap_rewrite().get_program());
        command
    }
}

/// Runs a command that must exit with `code`, and returns its standard output and error.
#[track_caller]
fn exits(code: i32, mut command: Command) -> (String, String) {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|text| String::from_utf8(text).unwrap());
    assert_eq!(status.code(), Some(code), "{command:?}\n{stdout}{stderr}");
    (stdout, stderr)
}
