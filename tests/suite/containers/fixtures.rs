//! A folder in which to run the tools, and the files that many tests start from.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use goblin::elf::{Elf, SectionHeader};

use super::{find, is_fit, rewritten};
use crate::support::{SOURCES, llvm, run};

pub const HOST: &str = "host-x86_64-unknown-linux-gnu-";
pub const OURS: &str = "hipv4-amdgcn-amd-amdhsa--gfx1250";
pub const OTHER: &str = "hipv4-amdgcn-amd-amdhsa--gfx942";

/// Kernels whose code grows by more than a page.
const KERNELS: &str = r#"
#include "minihip.h"
template <int Step> static __global__ void stencil(const float *x, float *y) {
  __shared__ float line[1024];
  line[lane_id()] = x[global_id()];
  block_sync();
  float total = 0;
  _Pragma("unroll") for (int i = 0; i < 64; i++) total += line[lane_id() + i * Step] * (i + SEED);
  y[global_id()] = total;
}
extern "C" void LAUNCH(float *x) {
  stencil<1><<<1, 256>>>(x, x);
  stencil<2><<<1, 256>>>(x, x);
  stencil<3><<<1, 256>>>(x, x);
  stencil<5><<<1, 256>>>(x, x);
}
"#;

/// Calls both units, and fails unless `.bss` is zero to its end.
const MAIN: &str = "
void launch_1(float *), launch_2(float *);
static volatile char zeros[20000];
int main(void) {
  launch_1(0), launch_2(0);
  int any = 0;
  for (unsigned i = 0; i < sizeof zeros; i++) any |= zeros[i], zeros[i] = 1;
  return any;
}";

pub static OBJECT: LazyLock<Vec<u8>> = LazyLock::new(|| device_code("gfx1250", ""));
pub static FOREIGN: LazyLock<Vec<u8>> = LazyLock::new(|| device_code("gfx942", ""));
/// Host objects: the first unit with a plain bundle, the second with either kind.
pub static FIRST: LazyLock<Vec<u8>> = LazyLock::new(|| unit(1, ""));
pub static SECOND: LazyLock<Vec<u8>> = LazyLock::new(|| unit(2, ""));
pub static COMPRESSED: LazyLock<Vec<u8>> = LazyLock::new(|| unit(2, "--offload-compress"));

pub fn device_code(gpu: &str, flags: &str) -> Vec<u8> {
    let device = "--cuda-device-only --no-gpu-bundle-output";
    hip(1, &format!("--offload-arch={gpu} {device} {flags}"))
}

/// A host object with code for three GPUs.
pub fn unit(number: u32, flags: &str) -> Vec<u8> {
    let gpus = "--offload-arch=gfx942:xnack- --offload-arch=gfx1250 --offload-arch=gfx1251";
    hip(number, &format!("{gpus} -fPIC -c {flags}"))
}

pub fn hip(number: u32, flags: &str) -> Vec<u8> {
    let folder = Folder::new();
    let name = format!("unit{number}.hip");
    folder.write(&name, KERNELS);
    folder.copy_source("minihip.h");
    folder.make(&format!(
        "clang -std=c++17 -nogpulib -nogpuinc --no-offload-new-driver -O2 \
         -DSEED={number} -DLAUNCH=launch_{number} {flags} {name} -o out"
    ))
}

/// A bundle of an empty host entry and the given ones, from `clang-offload-bundler`.
pub fn bundle(entries: &[(&str, &[u8])], flags: &str) -> Vec<u8> {
    let folder = Folder::new();
    let mut line = format!("clang-offload-bundler --type=o --output=out {flags}");
    for (number, (id, payload)) in [(HOST, &[][..])].iter().chain(entries).enumerate() {
        folder.write(&number.to_string(), payload);
        line += &format!(" --targets={id} --input={number}");
    }
    folder.make(&line)
}

/// The IDs and payloads of a bundle, from `clang-offload-bundler`.
pub fn unbundle(bundle: &[u8]) -> Vec<(String, Vec<u8>)> {
    let folder = Folder::new();
    folder.write("in", bundle);
    let command = "clang-offload-bundler --type=o --input=in";
    let list = folder.run(&format!("{command} --list"));
    let mut ids: Vec<_> = list.lines().collect();
    ids.sort_unstable();
    let outputs: String = (ids
        .iter()
        .map(|id| format!(" --targets={id} --output={id}")))
    .collect();
    folder.run(&format!("{command} --unbundle{outputs}"));
    (ids.iter().map(|&id| (id.into(), folder.read(id)))).collect()
}

/// Checks that each gfx1250 entry is the rewrite of that entry alone, and the others are as before.
#[track_caller]
pub fn assert_entries_follow(old: &[u8], new: &[u8]) {
    let (old, new) = (unbundle(old), unbundle(new));
    assert_eq!(old.len(), new.len());
    for ((id, old), (new_id, new)) in old.into_iter().zip(new) {
        let is_ours = id.contains("gfx1250") && !is_fit(&old);
        let expected = if is_ours { rewritten(&old) } else { old };
        assert!(id == new_id && new == expected, "{id} is not as expected");
    }
}

pub fn section(file: &[u8], name: &str) -> SectionHeader {
    let elf = Elf::parse(file).unwrap();
    let is_it = |header: &&SectionHeader| &elf.shdr_strtab[header.sh_name] == name;
    elf.section_headers.iter().find(is_it).unwrap().clone()
}

pub fn content<'a>(file: &'a [u8], name: &str) -> &'a [u8] {
    &file[section(file, name).file_range().unwrap()]
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// One with `main.o`, the two units, and the stand-in for the HIP runtime.
    pub fn for_linking(first: &[u8], second: &[u8]) -> Self {
        static PARTS: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
            let folder = Folder::new();
            folder.write("main.c", MAIN);
            folder.copy_source("fake_runtime.c");
            ["-c main.c", "-shared fake_runtime.c"]
                .map(|f| folder.make(&format!("clang -fPIC {f} -o out")))
        });
        let folder = Self::new();
        folder.write("main.o", &PARTS[0]);
        folder.write("libfakehip.so", &PARTS[1]);
        folder.write("first.o", first);
        folder.write("second.o", second);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn copy_source(&self, name: &str) {
        let sources = Path::new(SOURCES);
        fs::copy(sources.join(name), self.path(name)).unwrap();
    }

    /// A command line, split at spaces. LLVM's tools are those of version 22.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let program = words.next().unwrap();
        let is_llvm = ["clang", "llvm-", "ld.lld"]
            .iter()
            .any(|p| program.starts_with(p));
        let mut command = if is_llvm {
            llvm(program)
        } else {
            Command::new(program)
        };
        command.args(words).current_dir(&self.0);
        command
    }

    pub fn run(&self, line: &str) -> String {
        run(&mut self.command(line))
    }

    /// Runs a command line that writes `out`, and returns that file.
    pub fn make(&self, line: &str) -> Vec<u8> {
        self.run(line);
        self.read("out")
    }

    pub fn link(&self, arguments: &str) -> Vec<u8> {
        self.make(&format!("clang {arguments} -L. -lfakehip -o out"))
    }

    /// Runs a program, and returns the bundles that it registers with the runtime.
    pub fn registered_by(&self, program: &[u8]) -> Vec<Vec<u8>> {
        // Another thread's fork can hold a file that this process wrote open, and so unrunnable.
        self.write("written", program);
        self.run("install written program");
        let mut command = Command::new(self.path("program"));
        command.current_dir(&self.0).env("LD_LIBRARY_PATH", ".");
        let log = run(command.env("FATBIN_DUMP", "dump"));
        let dumps = (0..log.lines().count()).map(|number| self.read(&format!("dump.{number}")));
        dumps.collect()
    }

    /// A linked file as it is, and after each tool that packagers put it through.
    pub fn with_its_copies(&self, file: &[u8]) -> Vec<Vec<u8>> {
        self.write("in", file);
        let tools = [
            "strip in -o",
            "llvm-strip in -o",
            "objcopy in",
            "llvm-objcopy in",
        ];
        let copies = tools.map(|tool| {
            self.assert_silent(&format!("{tool} out"));
            self.read("out")
        });
        self.assert_silent("readelf --all --wide in");
        self.assert_silent("llvm-readelf --all in");
        [file.to_vec()].into_iter().chain(copies).collect()
    }

    fn assert_silent(&self, line: &str) {
        let output = self.command(line).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && errors.is_empty(),
            "{line}: {errors}"
        );
    }

    /// Rewrites a program, and checks that it and its copies register the rewritten bundles.
    #[track_caller]
    pub fn rewrite_and_run(&self, program: &[u8]) -> Vec<u8> {
        let old = self.registered_by(program);
        let expected: Vec<_> = old.iter().map(|bundle| rewritten(bundle)).collect();
        assert!(!expected.is_empty());
        let output = rewritten(program);
        for copy in self.with_its_copies(&output) {
            assert!(self.registered_by(&copy) == expected);
            assert!(is_fit(&copy));
        }
        assert!(content(program, ".text") == content(&output, ".text"));
        for bundle in old {
            assert_eq!(find(&output, &bundle), None, "an unpatched copy is left");
        }
        output
    }
}
