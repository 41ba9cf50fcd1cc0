// A function that other objects can call may hold the first load of a kernel with no prologue.

// RUN: %patch 0 | %check --check-prefixes=CHECK,BARE
// RUN: %patch 0 --entry-trampolines | %check --check-prefixes=CHECK,PROLOGUE

.include "kernel.inc"
.globl exported
.irp name, exported, private
function \name
  s_clause 1
  global_load_b32 v2, v[0:1], off
  global_load_b32 v3, v[0:1], off offset:4
  s_set_pc_i64 s[30:31]
end \name
.endr
// CHECK: <exported>:
// BARE-NEXT: s_nop 0
// PROLOGUE-NEXT: s_clause 0x1
// CHECK: <private>:
// CHECK-NEXT: s_clause 0x1
metadata
