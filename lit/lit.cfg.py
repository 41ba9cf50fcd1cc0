"""Runs the RUN lines of every test under this folder: $LLVM_BIN/lit lit

$HOTSWAP_BIN names the folder of the command under test (default: cargo's dev build), and
$LLVM_BIN that of LLVM 22 (default: Debian's).
"""

import os
import re
from pathlib import Path
from typing import Any

import lit.formats

config: Any = globals()["config"]
lit_config: Any = globals()["lit_config"]

here = Path(__file__).resolve().parent
target = Path(os.environ.get("CARGO_TARGET_DIR", here.parent / "target")).resolve()
llvm = Path(os.environ.get("LLVM_BIN", "/usr/lib/llvm-22/bin")).resolve()
command = Path(os.environ.get("HOTSWAP_BIN", target / "debug")).resolve()
if not (command / "hotswap-rewrite").exists():
    lit_config.fatal(f"{command} has no hotswap-rewrite: run cargo build")

config.name = "hotswap-rewrite"
# Subshells and $(...) need a real shell.
config.test_format = lit.formats.ShTest(execute_external=True)
config.suffixes = [".s", ".test", ".hip", ".cl"]
config.excludes = ["Inputs"]
config.test_exec_root = str(target / "lit")
config.environment["PATH"] = os.pathsep.join([str(command), str(llvm), os.environ["PATH"]])

GFX1250 = "amdgcn-amd-amdhsa--gfx1250"
TOOLS = ["FileCheck", "clang-offload-bundler", "clang", "ld.lld", "yaml2obj", "obj2yaml"]
config.substitutions += [
    # Assembles and links a test, which may include Inputs/kernel.inc.
    ("%assemble", "%clang --target=amdgcn-amd-amdhsa -mcpu=gfx1250 -nostdlib -I %inputs"),
    ("%disassemble", "%llvm-objdump -d --mattr=+real-true16"),
    ("%b0-to-a0", f"{GFX1250} {GFX1250}"),
    ("%b0-to-b0", f"{GFX1250}:gfx1250-b0-specific+ {GFX1250}:gfx1250-b0-specific+"),
    ("%inputs", str(here / "Inputs")),
    ("%llvm-", f"{llvm}/llvm-"),
    *((re.escape(f"%{tool}"), str(llvm / tool)) for tool in TOOLS),
]
