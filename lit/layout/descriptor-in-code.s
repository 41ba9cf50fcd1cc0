// A descriptor among the code is data, even if its symbol has no type or size: its zeros are no
// padding, and its first field, which reads as `s_clause`, is not patched.

// RUN: %quietly 0 --entry-trampolines
// RUN: %llvm-objdump -s -j .text.thunks %t.out | %FileCheck %s
// CHECK:      {{[048c]}}0 010085bf 00000000 00000000 00000000
// CHECK-NEXT: {{[159d]}}0 {{........}} 00000000 00000000 00000000
// CHECK-NEXT: {{[26ae]}}0 00000000 00000000 00000000 00000000
// CHECK-NEXT: {{[37bf]}}0 00000000 04000000 08040000 00000000

// RUN: %build 1
// RUN: not hotswap-rewrite %t.elf %b0-to-a0 --output %t.out 2>&1 | %FileCheck %s --check-prefix INSIDE
// INSIDE: kernel k: its entry lies inside a descriptor

.include "layout.inc"
function k, 8
  grow
  s_endpgm
end k
.p2align 6
.globl k.kd
k.kd:
  .long 0xbf850001, 0, 0, 0
  .quad (k - k.kd) * (1 - CASE)
  .zero 24
  .long 0, 4, 0x408, 0
