"""formed.py FILE: prints where each pointer leads that code forms or a relocation stores."""

import re
import subprocess
import sys


def run(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


path = sys.argv[1]
listing = run("llvm-objdump", "-d", "-j", ".text", path)
targets = []
# The counter, with all the 64-bit constants that are added right behind it.
for address, additions in re.findall(
    r"s_get_pc_i64.*// (\w+):.*\n((?:\ts_add_nc_u64.*: \w+ \w+ \w+\n)+)", listing
):
    constants = re.findall(r": \w+ (\w+) (\w+)$", additions, re.MULTILINE)
    distance = sum(int(high + low, 16) for low, high in constants)
    targets.append((int(address, 16) + 4 + distance) % 2**64)
stored = re.findall(r"R_AMDGPU_RELATIVE64 +(\w+)", run("llvm-readelf", "-r", path))
code = [int(address, 16) for address in re.findall(r"// (\w+):", listing)]
for target in targets + [int(addend, 16) for addend in stored]:
    print(hex(target))
    if code[0] <= target <= code[-1]:
        print("in code", file=sys.stderr)
