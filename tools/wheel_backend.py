"""Builds the wheel for pip.

maturin packs the commands of one crate, and no shared library beside them. So it makes the wheel
with `hotswap-rewrite`, and this backend adds `hotswap-run`, the library and its header.
"""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin

build_sdist = maturin.build_sdist


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    built = cargo_build()
    # pip puts `scripts` in the prefix's bin folder, and `data` in the prefix itself.
    additions = {
        "scripts": built["hotswap-run"],
        "data/lib": built["hotswap"],
        "data/include": "src/loadtime/hotswap.h",
    }
    wheel = [sys.executable, "-m", "wheel"]
    with tempfile.TemporaryDirectory() as scratch:
        name: str = maturin.build_wheel(scratch, config_settings, metadata_directory)
        subprocess.run([*wheel, "unpack", "--dest", scratch, Path(scratch, name)], check=True)
        (data,) = Path(scratch).glob("*/*.data")
        for folder, file in additions.items():
            (data / folder).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, data / folder)
        packed = Path(scratch, "packed")
        packed.mkdir()
        subprocess.run([*wheel, "pack", "--dest-dir", packed, data.parent], check=True)
        (result,) = packed.iterdir()
        shutil.copy(result, wheel_directory)
        return result.name


# There is no Python code to edit, so `pip install -e` installs the same files.
build_editable = build_wheel


def cargo_build() -> dict[str, str]:
    """Build the library and `hotswap-run`, and return the file of each target by its name."""
    # With the whole workspace selected, maturin's build finds its dependencies ready.
    targets = ["--workspace", "--lib", "--bin", "hotswap-run"]
    options = ["--release", "--locked", "--message-format=json-render-diagnostics"]
    lines = subprocess.check_output(["cargo", "build", *targets, *options], text=True).splitlines()
    artifacts = (line for line in map(json.loads, lines) if line["reason"] == "compiler-artifact")
    return {artifact["target"]["name"]: artifact["filenames"][0] for artifact in artifacts}
