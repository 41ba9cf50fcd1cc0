"""What the load-time tests share: the built product, inputs, and the runtime in tests/rocr."""

import os
import struct
import subprocess
import tempfile
import unittest
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LLVM = Path(os.environ.get("LLVM_BIN", "/usr/lib/llvm-22/bin"))
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).absolute()
HOTSWAP_REWRITE = TARGET / "debug/hotswap-rewrite"
HOTSWAP_RUN = TARGET / "debug/hotswap-run"
LIBRARY = TARGET / "debug/libhotswap.so"
SAMPLE = ROOT / "tests/sample/stencil.co"
REQUEST = ["gfx1250-b0", "gfx1250-a0", "--entry-trampolines"]
VALGRIND = [
    "valgrind",
    "--quiet",
    "--error-exitcode=99",
    "--leak-check=full",
    "--show-leak-kinds=definite",
    "--errors-for-leak-kinds=definite",
    "--fair-sched=yes",
    "--num-callers=40",
]

Word = str | Path
Finished = subprocess.CompletedProcess[str]


def run(*command: Word, code: int | None = 0, **variables: str) -> Finished:
    """Run a command with more environment variables; it must exit with `code`, if one is given."""
    done = subprocess.run(
        command,
        check=False,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=200,
    )
    if code not in (None, done.returncode):
        raise AssertionError(f"{command} gave {done.returncode}:\n{done.stdout}{done.stderr}")
    return done


@cache
def rocr() -> Path:
    """The folder that holds the runtime, its pretend GPUs and its clients."""
    run(ROOT / "tests/rocr/build", TARGET / "rocr")
    return TARGET / "rocr"


def on_gpus(*command: Word, code: int | None = 0, **variables: str) -> Finished:
    """Run a command with an A0 and a B0. Freed memory is overwritten, so that its use shows."""
    return run(
        ROOT / "tests/rocr/run", rocr(), *command, code=code, MALLOC_PERTURB_="165", **variables
    )


@dataclass
class Load:
    """What the loader has for one GPU."""

    status: int
    uri: str = ""
    elf: bytes = b""
    elf_address: int = 0
    image: bytes = b""


class Case(unittest.TestCase):
    """A test with a folder of its own."""

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()

    def file(self, name: str, content: bytes) -> Path:
        (self.folder / name).write_bytes(content)
        return self.folder / name

    def offline(self, path: Path, *options: str) -> Path:
        """What the command makes of a file."""
        output = self.folder / f"{path.stem}.a0.co"
        run(HOTSWAP_REWRITE, path, *REQUEST, *options, "--output", output)
        return output

    def kernel(self, name: str, code: str, *flags: str, after: str = "") -> Path:
        """A code object with one kernel."""
        lines = ['.include "kernel.inc"', f"kernel {name}", code, "s_endpgm", f"end {name}", after]
        source = self.file(f"{name}.s", "\n".join([*lines, "metadata\n"]).encode())
        clang = [f"{LLVM}/clang", "--target=amdgcn-amd-amdhsa", "-mcpu=gfx1250", "-nostdlib"]
        run(*clang, f"-I{ROOT}/lit/Inputs", *flags, source, "-o", source.with_suffix(".co"))
        return source.with_suffix(".co")

    def refused(self) -> Path:
        """An object with one site that cannot be patched, on line 3 of its source."""
        return self.kernel("convert", "v_cvt_pk_fp8_f16 v0, v1 clamp", "-g")

    def load(
        self,
        route: str,
        path: Path,
        *part: str,
        under: Sequence[Word] = (HOTSWAP_RUN,),
        **variables: str,
    ) -> list[Load]:
        """Load a file onto each GPU, and leave what was printed about it in `self.stderr`."""
        out = self.folder / "out"
        done = on_gpus(*under, rocr() / "load", route, path, out, *part, code=0, **variables)
        self.stderr = done.stderr
        loads = []
        for line in done.stdout.splitlines():
            _, gpu, status, *found = line.split()
            load = Load(int(status, 16))
            if found:
                load.uri, load.elf_address = found[0], int(found[1], 16)
                load.elf = Path(f"{out}.{gpu[0]}.elf").read_bytes()
                load.image = Path(f"{out}.{gpu[0]}.image").read_bytes()
            loads.append(load)
        return loads

    def assert_hold(self, loads: list[Load], *paths: Path) -> None:
        """Each GPU has exactly its file: for profilers, and as code in device memory."""
        self.assertEqual([load.status for load in loads], [0] * len(paths), self.stderr)
        for gpu, (load, path) in enumerate(zip(loads, paths, strict=True)):
            content = path.read_bytes()
            self.assertTrue(load.elf == content, f"GPU {gpu} does not hold {path}")
            for address, code in code_segments(content):
                self.assertTrue(load.image.startswith(code, address), f"GPU {gpu} has other code")


def code_segments(elf: bytes) -> list[tuple[int, bytes]]:
    """The address and bytes of each loaded, executable segment."""
    (table,), (count,) = struct.unpack_from("<Q", elf, 32), struct.unpack_from("<H", elf, 56)
    headers = struct.iter_unpack("<2I6Q", elf[table : table + 56 * count])
    return [
        (address, elf[offset : offset + size])
        for kind, flags, offset, address, _, size, _, _ in headers
        if kind == 1 and flags & 1
    ]
