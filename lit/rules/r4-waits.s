// A split adds no wait. A later wait rises by the fewest splits among its last operations on any path.

// RUN: %patch 0 | grep -E 's_wait|>:' | %check

.include "kernel.inc"
.macro split
  ds_load_2addr_b32 v[2:3], v0 offset1:1
.endm
.macro plain
  ds_load_b32 v1, v0
.endm

kernel straight
  split
  plain
  split
  s_wait_dscnt 3
  s_wait_loadcnt_dscnt 0x102
  s_wait_storecnt_dscnt 0x301
  s_wait_loadcnt 1
  s_wait_dscnt 0
// CHECK: <straight>:
// CHECK-NEXT: s_wait_dscnt 0x5
// CHECK-NEXT: s_wait_loadcnt_dscnt 0x103
// CHECK-NEXT: s_wait_storecnt_dscnt 0x302
// CHECK-NEXT: s_wait_loadcnt 0x1
// CHECK-NEXT: s_wait_dscnt 0x0

  // A flat access counts, and a global one does not. A split that is waited for raises nothing.
  split
  global_load_b32 v1, v0, s[0:1]
  s_wait_dscnt 1
  flat_load_b32 v1, v[4:5]
  s_wait_dscnt 1
// CHECK-NEXT: s_wait_dscnt 0x2
// CHECK-NEXT: s_wait_dscnt 0x1

  // Two writes of one value become one, and the counter ends at 63.
  ds_store_2addr_b32 v0, v1, v1 offset0:2 offset1:2
  s_wait_dscnt 1
  .rept 40
  split
  .endr
  s_wait_dscnt 40
// CHECK-NEXT: s_wait_dscnt 0x1
// CHECK-NEXT: s_wait_dscnt 0x3f
  s_endpgm
end straight

kernel paths, sgprs=32
  plain
  split
.Lloop:
  s_wait_dscnt 2
  s_wait_dscnt 1
  split
  split
  s_cbranch_scc0 .Lloop
// CHECK-NEXT: <paths>:
// CHECK-NEXT: s_wait_dscnt 0x3
// CHECK-NEXT: s_wait_dscnt 0x2

  // What a callee has left in flight is not known.
  s_call_i64 s[30:31], callee
  s_wait_dscnt 1
  split
  s_wait_dscnt 2
  s_endpgm
end paths
// CHECK-NEXT: s_wait_dscnt 0x1
// CHECK-NEXT: s_wait_dscnt 0x3

function callee
  s_wait_dscnt 1
  plain
  s_set_pc_i64 s[30:31]
end callee
// CHECK-NEXT: <callee>:
// CHECK-NEXT: s_wait_dscnt 0x1
metadata
