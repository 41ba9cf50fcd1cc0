// An object with no metadata note passes through, and takes stubs: there is no count to raise.

// RUN: %assemble %s -o %t.elf
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --output %t.plain
// RUN: cmp %t.elf %t.plain
// RUN: hotswap-rewrite %t.elf %b0-to-b0 --entry-trampolines --check-idempotent --output %t.out
// RUN: %disassemble %t.out | %FileCheck %s
// CHECK: file format elf64-amdgpu
// CHECK: <bare>:
// CHECK-NEXT: s_endpgm
// CHECK: global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE
// CHECK-NEXT: v_nop
// CHECK-NEXT: s_get_pc_i64

.include "kernel.inc"
kernel bare
  s_endpgm
end bare
