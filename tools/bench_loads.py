"""Times loads by the real HSA runtime onto two pretend A0 GPUs, for tools/bench."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROCR = Path(__file__).resolve().parent.parent / "tests/rocr"


@dataclass
class Loads:
    """Seconds for three loads of one object in one process, and that process's peak memory."""

    first: float
    second_gpu: float
    second_reader: float
    peak_bytes: int


def added(binary: Path, runs: int, path: Path, result: Path, folder: Path) -> Loads:
    """What the `hotswap-run` beside `binary` adds to the loads of `path`; `result` is scratch."""
    request = ["gfx1250-b0", "gfx1250-a0", "--entry-trampolines", "--output"]
    subprocess.run([binary, path, *request, result], capture_output=True, check=True)
    subprocess.run([ROCR / "build", folder], check=True)
    ours = best(folder, runs, path, result, binary.with_name("hotswap-run"))
    plain = best(folder, runs, path, path)
    return Loads(
        ours.first - plain.first,
        ours.second_gpu - plain.second_gpu,
        ours.second_reader - plain.second_reader,
        ours.peak_bytes,
    )


def best(folder: Path, runs: int, path: Path, expected: Path, *under: Path) -> Loads:
    """Load `path` in a client that runs `under` a command. The GPUs must then hold `expected`."""
    client: list[str | Path] = [
        ROCR / "run",
        folder,
        *under,
        folder / "scenarios",
        "time",
        path,
        expected,
    ]
    environment = os.environ | {"FAKEGPU_TOPOLOGY": str(folder / "two-a0")}
    outputs = [subprocess.check_output(client, env=environment).split() for _ in range(runs)]
    *seconds, peaks = zip(*outputs, strict=True)
    first, second_gpu, second_reader = (min(map(float, times)) for times in seconds)
    return Loads(first, second_gpu, second_reader, max(map(int, peaks)))
