"""walk.py FILE LABEL...: follows the code from each label, without disassembling all of a long file.

A branch or call at the label is taken, and later only s_branch. A walk ends at s_endpgm. It prints
the operand of each s_sleep that it passes, how many v_nop it ran and how many jumps it made.
"""

import struct
import subprocess
import sys

S_BRANCH, S_CBRANCH_EXECNZ, S_CALL = 0xBFA0, 0xBFA6, 0xBA00
S_SLEEP, S_ENDPGM, V_NOP = 0xBF83, 0xBFB0, 0x7E00


def run(*command: str) -> bytes:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


path, *labels = sys.argv[1:]
symbols = (line.split() for line in run("llvm-nm", path).decode().splitlines())
addresses = {name: int(address, 16) for address, _, name in symbols}
sections = (line.split() for line in run("llvm-objdump", "-h", path).decode().splitlines())
start = next(int(row[3], 16) for row in sections if row[1:2] == [".text"])
words = list(struct.iter_unpack("<hH", run("llvm-objcopy", "-Obinary", "-j.text", path, "-")))

for label in labels:
    first = index = (addresses[label] - start) // 4
    markers, nops, jumps = [], 0, 0
    for _ in words:
        operand, opcode = words[index]
        if opcode == S_ENDPGM:
            break
        may_jump = S_BRANCH <= opcode <= S_CBRANCH_EXECNZ or opcode & 0xFF80 == S_CALL
        if opcode == S_BRANCH or (may_jump and index == first and jumps == 0):
            index, jumps = index + operand, jumps + 1
        markers += [operand] * (opcode == S_SLEEP)
        nops += opcode == V_NOP
        index += 1
    print(f"{label}: markers {markers}, {nops} nops, {jumps} jumps")
