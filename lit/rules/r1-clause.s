// A clause goes only if an edit falls in it, or if it may hold the first vector-memory instruction
// of a kernel that has no prologue.

// RUN: %patch 0 | %check --check-prefixes=CHECK,BARE
// RUN: %patch 0 --entry-trampolines | %check --check-prefixes=CHECK,PROLOGUE

.include "kernel.inc"
.macro loads
  s_clause 1
  global_load_b32 v1, v0, s[0:1]
  global_load_b32 v2, v0, s[0:1] offset:4
.endm

kernel k
  s_clause 1
  s_load_b32 s2, s[0:1], 0
  s_load_b32 s3, s[0:1], 4
// CHECK: s_clause 0x1
// CHECK-NEXT: s_load_b32 s2, s[0:1], 0x0
// CHECK-NEXT: s_load_b32 s3, s[0:1], 0x4

  // Either of the first two can hold the first load.
  s_cbranch_scc0 .Lskipped
  loads
.Lskipped:
  loads
  loads
// CHECK-NEXT: s_cbranch_scc0 {{.*}}
// BARE-NEXT: s_nop 0
// PROLOGUE-NEXT: s_clause 0x1
// CHECK: global_load_b32 v2, {{.*}}
// BARE-NEXT: s_nop 0
// PROLOGUE-NEXT: s_clause 0x1
// CHECK: global_load_b32 v2, {{.*}}
// CHECK-NEXT: s_clause 0x1
// CHECK: global_load_b32 v2, {{.*}}

  // The split is the last member of one clause, and directly behind another.
  s_clause 1
  ds_load_b32 v1, v0
  ds_load_2addr_b32 v[2:3], v0 offset1:1
  s_clause 1
  ds_load_b32 v1, v0
  ds_load_b32 v4, v0
  ds_load_2addr_b32 v[2:3], v0 offset1:1
// CHECK-NEXT: s_nop 0
// CHECK: ds_load_b32 v3, v0 offset:4
// CHECK-NEXT: s_clause 0x1
  s_mov_b32 s4, 0xbf850001 // the bits of a clause, as a literal
  s_endpgm
end k
// CHECK: s_mov_b32 s4, 0xbf850001

// Padding can come between this clause's members.
function uncalled
  s_clause 63
  s_set_pc_i64 s[30:31]
end uncalled
// CHECK: <uncalled>:
// CHECK-NEXT: s_nop 0

metadata
