// Short and long ISA names ask for the same thing, and a bad pair is INVALID_ARGUMENT.

// RUN: %assemble %s -o %t.elf
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --entry-trampolines --output %t.long
// RUN: hotswap-rewrite %t.elf GFX1250-B0 gfx1250-a0 --entry-trampolines --output %t.short
// RUN: cmp %t.long %t.short

// RUN: hotswap-rewrite %t.elf amdgcn-amd-amdhsa--gfx942 amdgcn-amd-amdhsa--gfx942 2>&1 \
// RUN:   | %FileCheck %s -DWHY="'amdgcn-amd-amdhsa--gfx942': the processor must be"
// RUN: hotswap-rewrite %t.elf nonsense gfx1250 2>&1 | %FileCheck %s -DWHY="bad ISA name 'nonsense'"
// RUN: hotswap-rewrite %t.elf gfx1250 "" 2>&1 | %FileCheck %s -DWHY="bad ISA name ''"
// RUN: hotswap-rewrite %t.elf gfx1250 gfx1251 2>&1 | %FileCheck %s -DWHY="the same processor"
// CHECK: hotswap: error: {{.*}}[[WHY]]
// CHECK-NEXT: RESULT: INVALID_ARGUMENT

.include "kernel.inc"
kernel plain
  s_endpgm
end plain
metadata
