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


def assemble(lines: list[str]) -> list[int]:
    """The encoding of each line, all of which must assemble."""
    options = ["-triple=amdgcn-amd-amdhsa", "-mcpu=gfx1251", "-mattr=+real-true16"]
    listing = subprocess.check_output(
        [BIN / "llvm-mc", *options, "-show-encoding"], input="\n".join(lines), text=True
    )
    return [
        int.from_bytes(bytes(int(byte, 16) for byte in encoding.split(",")), "little")
        for encoding in re.findall(r"encoding: \[(.*)\]", listing)
    ]
