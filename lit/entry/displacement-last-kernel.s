// Only the highest kernel lacks the prologue, so it can take it directly.

// RUN: %assemble %s -o %t.elf
// RUN: hotswap-rewrite %t.elf %b0-to-a0 --entry-trampolines --check-idempotent --output %t.out
// RUN: %disassemble %t.out | %FileCheck %s --implicit-check-not=.stub
// CHECK: <ready>:
// CHECK-NEXT: global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE
// CHECK-NEXT: v_nop
// CHECK-NEXT: s_endpgm
// CHECK: <bare>:
// CHECK-NEXT: global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_mov_b32_e32 v2, 3

.include "kernel.inc"
kernel ready
  global_prefetch_b8 v0, s[0:1] scope:SCOPE_SE
  v_nop
  s_endpgm
end ready
kernel bare
  v_mov_b32 v2, 3
  s_endpgm
end bare
metadata
