"""Shared parts of the corpus builder: running tools, pinned wheels, bundle parsing."""

import hashlib
import importlib
import os
import shutil
import struct
import subprocess
import sys
import time
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

LLVM = Path(os.environ.get("LLVM_BIN", "/usr/lib/llvm-22/bin")).absolute()
TRITON = "triton==3.9.0"
BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
# Binary wheels are only unpacked, never run, so one fixed platform serves every host.
WHEEL_PLATFORM = [
    "--python-version",
    "3.12",
    "--platform",
    "manylinux_2_27_x86_64",
    "--platform",
    "manylinux_2_28_x86_64",
    "--platform",
    "manylinux_2_32_x86_64",
]


def run(*words: str | Path, cwd: Path | None = None, **env: str) -> str:
    """Run a command with some more environment; on failure show its output and stop."""
    cmd = [str(c) for c in words]
    r = subprocess.run(
        cmd,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        cwd=cwd,
        env=os.environ | env,
        check=False,
    )
    if r.returncode:
        sys.exit(f"failed ({r.returncode}): {' '.join(cmd)}\n{r.stdout[-6000:]}")
    return r.stdout


def sha256(path: Path) -> str:
    with open(path, "rb") as f:
        return hashlib.file_digest(f, "sha256").hexdigest()


def sections(elf: bytes) -> dict[str, tuple[int, int]]:
    """Map section name to (file offset, size) for a little-endian ELF64 image."""
    (shoff,) = struct.unpack_from("<Q", elf, 0x28)
    count, names = struct.unpack_from("<HH", elf, 0x3C)
    headers = [struct.unpack_from("<IIQQQQ", elf, shoff + 64 * i) for i in range(count)]
    base = headers[names][4]
    return {elf[base + h[0] : elf.find(b"\0", base + h[0])].decode(): (h[4], h[5]) for h in headers}


def bundle_entries(data: bytes, start: int = 0) -> list[tuple[str, int, int]]:
    """(id, offset from the bundle's start, size) for each entry of a plain bundle."""
    (count,) = struct.unpack_from("<Q", data, start + 24)
    at, entries = start + 32, []
    for _ in range(count):
        offset, size, id_len = struct.unpack_from("<QQQ", data, at)
        entries.append((data[at + 24 : at + 24 + id_len].decode(), offset, size))
        at += 24 + id_len
    return entries


def bundles(fatbin: bytes) -> Iterator[bytes]:
    """Yield each bundle of a .hip_fatbin section in its plain form."""
    zstandard = importlib.import_module("zstandard")  # installed on first need
    at = 0
    while at < len(fatbin):
        if fatbin.startswith(BUNDLE_MAGIC, at):
            size = max(offset + size for _, offset, size in bundle_entries(fatbin, at))
            yield fatbin[at : at + size]
        elif fatbin.startswith(b"CCOB", at):
            header, sizes = {2: (24, "<II"), 3: (32, "<QQ")}[fatbin[at + 4]]
            size, plain_size = struct.unpack_from(sizes, fatbin, at + 8)
            stream = zstandard.ZstdDecompressor(max_window_size=1 << 31)
            yield stream.decompress(fatbin[at + header : at + size], plain_size)
        elif fatbin[at] == 0:
            size = 1
        else:
            raise ValueError(f"neither a bundle nor padding at .hip_fatbin+{at:#x}")
        at += size


class Corpus:
    """An output folder, built in named groups; a group is redone when its inputs change."""

    def __init__(self, out: Path) -> None:
        self.out = out.absolute()
        self.cache = Path(os.environ.get("CORPUS_CACHE") or self.out / ".cache").absolute()
        self.cache.mkdir(parents=True, exist_ok=True)
        (self.out / ".done").mkdir(parents=True, exist_ok=True)

    def group(self, name: str, make: Callable[[Path, Path], None], *inputs: str | Path) -> None:
        """Call make(objects_dir, containers_dir) unless an identical earlier call finished."""
        key = hashlib.sha256()
        for item in (Path(__file__), Path(__file__).with_name("build"), *inputs):
            key.update(item.read_bytes() if isinstance(item, Path) else repr(item).encode())
        stamp = self.out / ".done" / name
        dirs = [self.out / kind / name for kind in ("objects", "containers")]
        if (
            stamp.exists()
            and stamp.read_text() == key.hexdigest()
            and any(d.exists() for d in dirs)
        ):
            print(f"{name}: up to date", flush=True)
            return
        began = time.time()
        stamp.unlink(missing_ok=True)
        for d in dirs:
            shutil.rmtree(d, ignore_errors=True)
            d.mkdir(parents=True)
        make(*dirs)
        counts = [len(list(d.iterdir())) for d in dirs]
        for d, count in zip(dirs, counts, strict=True):
            if not count:
                d.rmdir()
        stamp.write_text(key.hexdigest())
        print(
            f"{name}: {counts[0]} objects, {counts[1]} containers, {time.time() - began:.0f} s",
            flush=True,
        )

    def wheel(self, requirement: str, digest: str) -> Path:
        """Download one pinned wheel without its dependencies and check its SHA-256."""
        folder = self.cache / "wheels" / requirement.replace("==", "-")
        if not any(sha256(w) == digest for w in folder.glob("*.whl")):
            shutil.rmtree(folder, ignore_errors=True)
            run(
                sys.executable,
                "-m",
                "pip",
                "download",
                "--no-deps",
                "--only-binary",
                ":all:",
                *WHEEL_PLATFORM,
                "-d",
                folder,
                requirement,
            )
        (path,) = folder.glob("*.whl")
        if sha256(path) != digest:
            sys.exit(f"{path.name}: SHA-256 is {sha256(path)}, expected {digest}")
        return path

    def python_package(self, requirement: str) -> Path:
        """Install one pinned package for this interpreter; return its import folder."""
        folder = (
            self.cache
            / f"py{sys.version_info[0]}{sys.version_info[1]}"
            / requirement.replace("==", "-")
        )
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            run(
                sys.executable,
                "-m",
                "pip",
                "install",
                "--no-deps",
                "--no-compile",
                "--only-binary",
                ":all:",
                "--target",
                folder,
                requirement,
            )
            (folder / ".complete").touch()
        return folder

    def wheel_group(self, requirement: str, digest: str, keep_wheel: bool) -> None:
        """A wheel's host libraries with device code, and the gfx1250 objects inside them."""

        def make(objects: Path, containers: Path) -> None:
            sys.path.insert(0, str(self.python_package("zstandard==0.25.0")))
            path = self.wheel(requirement, digest)
            if keep_wheel:
                shutil.copyfile(path, containers / path.name)
            with zipfile.ZipFile(path) as wheel:
                for member in wheel.namelist():
                    if not member.endswith(".so"):
                        continue
                    host = wheel.read(member)
                    offset, size = sections(host).get(".hip_fatbin", (0, 0))
                    if not size:
                        continue
                    name = Path(member).name
                    (containers / name).write_bytes(host)
                    for index, plain in enumerate(bundles(host[offset : offset + size])):
                        for entry, at, length in bundle_entries(plain):
                            if entry.endswith("--gfx1250") and length:
                                stem = name.removesuffix(".so").lstrip("_")
                                (objects / f"{stem}.{index:02}.co").write_bytes(
                                    plain[at : at + length]
                                )

        self.group(requirement.split("==")[0], make, digest)

    def triton_group(self, name: str, arch: str, script: Path, *imports: Path) -> None:
        """Run a kernel script under a pinned Triton; it writes one .hsaco per configuration."""

        def make(objects: Path, _: Path) -> None:
            # Compiled from a copy, because Triton records the source's folder in .debug_line.
            work = self.cache / "src" / name
            shutil.rmtree(work, ignore_errors=True)
            work.mkdir(parents=True)
            for source in (script, *imports):
                shutil.copyfile(source, work / source.name)
            run(
                sys.executable,
                work / script.name,
                objects,
                arch,
                cwd=work,
                PYTHONPATH=str(self.python_package(TRITON)),
                PYTHONDONTWRITEBYTECODE="1",
                TRITON_CACHE_DIR=str(self.cache / "triton"),
                TRITON_HOME=str(self.cache),
            )

        self.group(name, make, arch, script, *imports)

    def write_manifest(self) -> None:
        """MANIFEST.tsv: path, size and SHA-256 of every file of the corpus."""
        files = sorted(
            p
            for kind in ("objects", "containers")
            for p in (self.out / kind).rglob("*")
            if p.is_file()
        )
        rows = [f"{p.relative_to(self.out)}\t{p.stat().st_size}\t{sha256(p)}\n" for p in files]
        (self.out / "MANIFEST.tsv").write_text("".join(rows))
        print(f"{len(rows)} files in {self.out}")
