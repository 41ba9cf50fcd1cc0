// Where branches and calls land, and which alignment is kept.

// RUN: %listing 0 --entry-placement inline | %check
// CHECK: aligned [[#%x,ALIGNED:]] 4
// CHECK: first [[#%x,FIRST:]] {{.*}}
// CHECK: second [[#%x,SECOND:]] {{.*}}

.include "layout.inc"
// A branch to the entry must not run the prologue again; one to a site runs all of its patch.
kernel first, sgprs=34
0:s_cbranch_scc0 1f
  s_call_i64 s[30:31], aligned
1:grow
  s_cbranch_vccz 0b
  s_cbranch_execz 1b
  nops 58
end first
// CHECK: [[#FIRST]] global_prefetch_b8 {{.*}}
// CHECK: [[#FIRST + 16]] s_cbranch_scc0 1
// CHECK-NEXT: {{.*}} s_call_i64 s[30:31], [[#%u,div(ALIGNED - FIRST - 24, 4)]]
// CHECK-NEXT: {{.*}} ds_load_b32 v2, v0
// CHECK: {{.*}} s_cbranch_vccz [[#0x10000 - 7]]
// CHECK-NEXT: {{.*}} s_cbranch_execz [[#0x10000 - 6]]

// The first kernel runs into this one, so it now jumps over the padding and the prologue.
kernel second
  s_endpgm
end second
// CHECK: [[#FIRST + 280]] s_branch [[#%u,div(512 + 16 - 284, 4)]]
// CHECK: [[#FIRST + 512]] global_prefetch_b8 {{.*}}
// CHECK: [[#SECOND + 16]] s_endpgm

function aligned, 7
  s_set_pc_i64 s[30:31]
end aligned
// CHECK: [[#SECOND + 128]] s_set_pc_i64 s[30:31]
metadata
