"""formed.py FILE: prints where each pointer leads that code forms or a relocation stores.

One that leads to a symbol, and so cannot be told from a pointer to that, is shown by its name.
"""

import re
import subprocess
import sys


def run(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


path = sys.argv[1]
symbols = (line.split() for line in run("llvm-nm", "--defined-only", path).splitlines())
names = {int(address, 16): name for address, _, name in symbols}
listing = run("llvm-objdump", "-d", path)
addition = r"s_get_pc_i64.*\n\ts_add_nc_u64.*// (\w+): \w+ (\w+) (\w+)"
targets = [
    (int(address, 16) + int(high + low, 16)) % 2**64
    for address, low, high in re.findall(addition, listing)
]
stored = re.findall(r"R_AMDGPU_RELATIVE64 +(\w+)", run("llvm-readelf", "-r", path))
code = [int(address, 16) for address in re.findall(r"// (\w+):", listing)]
for target in targets + [int(addend, 16) for addend in stored]:
    print(names.get(target, hex(target)))
    if code[0] <= target <= code[-1]:
        print("in code", file=sys.stderr)
