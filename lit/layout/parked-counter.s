// A program counter is parked in two VGPR lanes and comes back in another pair, beyond a branch.

// RUN: %listing 0 | %check
// CHECK: target [[#%x,TARGET:]] 0

.include "layout.inc"
.macro park
  s_get_pc_i64 s[2:3]
0:v_writelane_b32 v7, s2, 4
  v_writelane_b32 v7, s3, 5
  s_mov_b64 s[2:3], 0
  s_cbranch_scc0 1f
  grow
1:v_readlane_b32 s4, v7, 4
  v_readlane_b32 s5, v7, 5
.endm

// It reaches only prefetches, so nothing is corrected.
kernel prefetches
  park
  s_prefetch_inst s[4:5], 0x100, null, 31
  s_endpgm
end prefetches
// CHECK: {{.*}} s_get_pc_i64 s[2:3]
// CHECK-NEXT: {{.*}} v_writelane_b32 v7, s2, 4
// CHECK: {{.*}} v_readlane_b32 s5, v7, 5
// CHECK-NEXT: {{.*}} s_prefetch_inst s[4:5], 0x100, null, 31

kernel jumps
  park
  s_add_nc_u64 s[4:5], s[4:5], target - 0b
  s_set_pc_i64 s[4:5]
  grow
target: s_endpgm
end jumps
// CHECK: [[#%x,PC:]] s_get_pc_i64 s[2:3]
// CHECK-NEXT: {{.*}} s_add_nc_u64 s[2:3], s[2:3], lit64(0x[[#%x,FIX:]])
// CHECK-NEXT: {{.*}} v_writelane_b32 v7, s2, 4
// CHECK: {{.*}} s_add_nc_u64 s[4:5], s[4:5], lit64(0x[[#%x,TARGET - PC - 4 - FIX]])
metadata
