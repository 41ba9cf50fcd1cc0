// Code that only resembles a prologue gets a real one.

// RUN: %assemble %s -o %t.elf
// RUN: hotswap-rewrite %t.elf gfx1250-a0 gfx1250-a0 --entry-trampolines --check-idempotent \
// RUN:   --output %t.out
// RUN: %llvm-nm %t.out | %FileCheck %s
// CHECK: T in_clause.stub
// CHECK: T in_literals.stub
// CHECK: T late_memory.stub
// CHECK: T late_valu.stub
// CHECK: T other_pair.stub
// CHECK: T skipped.stub

.include "kernel.inc"
.macro prologue
  global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE
  v_nop
.endm

kernel in_clause
  s_clause 1
  global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE
  global_load_b32 v1, v0, s[0:1]
  v_nop
  s_endpgm
end in_clause
kernel in_literals
  s_mov_b32 s2, 0xee174000
  s_mov_b32 s3, 0x7e000000
  s_endpgm
end in_literals
kernel late_memory
  global_load_b32 v1, v0, s[0:1]
  prologue
  s_endpgm
end late_memory
kernel late_valu
  v_mov_b32 v1, 0
  prologue
  s_endpgm
end late_valu
kernel other_pair
  global_prefetch_b8 v0, s[4:5] scope:SCOPE_SE
  v_nop
  s_endpgm
end other_pair
kernel skipped
  s_cbranch_scc0 .Lbody
  prologue
.Lbody:
  global_load_b32 v1, v0, s[0:1]
  s_endpgm
end skipped
metadata
