"""LLVM as the generator sees it: a disassembler that also tells def/use, and an assembler."""

import ctypes
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

BIN = Path(os.environ.get("LLVM_BIN", "/usr/lib/llvm-22/bin"))


@dataclass
class Register:
    """One register operand of an MCInst. A tied operand appears twice, as a write and a read."""

    name: str
    group: str
    operand_type: int
    access: str


@dataclass
class Decoded:
    text: str
    size: int
    registers: list[Register]
    implicit_reads: list[str]
    implicit_writes: list[str]


def config(*options: str) -> list[str]:
    return subprocess.check_output([BIN / "llvm-config", *options], text=True).split()


class Disassembler:
    def __init__(self) -> None:
        source = Path(__file__).with_name("describe.cpp")
        with tempfile.TemporaryDirectory() as folder:
            library = f"{folder}/describe.so"
            flags = config("--cxxflags", "--ldflags", "--libs")
            subprocess.check_call(["g++", "-shared", "-fPIC", "-o", library, source, *flags])
            self.describe = ctypes.CDLL(library).describe
        self.describe.restype = ctypes.c_char_p

    def __call__(self, bits: int) -> Decoded | None:
        answer = self.describe(bits.to_bytes(20, "little")).decode()
        if not answer:
            return None
        text, size, operands, reads, writes = answer.split("\n")
        parts = (operand.split(",") for operand in operands.split())
        registers = [
            Register(name, group, int(kind), access) for name, group, kind, access in parts
        ]
        return Decoded(text.strip(), int(size), registers, reads.split(), writes.split())


def llvm_mc(lines: list[str], processor: str) -> subprocess.CompletedProcess[str]:
    options = ["-triple=amdgcn-amd-amdhsa", f"-mcpu={processor}", "-mattr=+real-true16"]
    command = [str(BIN / "llvm-mc"), *options, "-show-encoding"]
    source = "\n".join(lines)
    return subprocess.run(command, input=source, text=True, capture_output=True, check=False)


def rejected(lines: list[str], processor: str) -> set[int]:
    """The positions of the lines that do not assemble for a processor."""
    errors = re.findall(r"<stdin>:(\d+):\d+: error", llvm_mc(lines, processor).stderr)
    return {int(number) - 1 for number in errors}


def assemble(lines: list[str]) -> list[int]:
    """The encoding of each line, all of which must assemble."""
    result = llvm_mc(lines, "gfx1251")
    if result.returncode != 0:
        raise RuntimeError(result.stderr)
    return [
        int.from_bytes(bytes(int(byte, 16) for byte in encoding.split(",")), "little")
        for encoding in re.findall(r"encoding: \[(.*)\]", result.stdout)
    ]
