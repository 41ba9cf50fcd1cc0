// Tensile's jumps depend on the sign of their constant, so it stays, and the counter is corrected
// by an addition that leaves SCC alone. Each target is its old distance from the corrected counter.

// RUN: %listing 0 | %check
// CHECK: ahead [[#%x,AHEAD:]] 0
// CHECK: behind [[#%x,BEHIND:]] 0

.include "layout.inc"
.macro begin target
  s_get_pc_i64 s[4:5]
0:s_add_co_i32 s6, \target - 0b - 4, 4
.endm
.macro forward
  s_add_co_u32 s4, s4, s6
  s_wait_xcnt 0
  s_add_co_ci_u32 s5, s5, 0
  s_mov_b32 s7, 31
  s_prefetch_inst_pc_rel 0, s7, 0
  s_set_pc_i64 s[4:5]
.endm
.macro backward
  s_abs_i32 s6, s6
  s_sub_co_u32 s4, s4, s6
  s_sub_co_ci_u32 s5, s5, 0
  s_wait_xcnt 0
  s_set_pc_i64 s[4:5]
.endm
.macro either target
  s_cbranch_execz 2f
  begin \target
  s_cmp_ge_i32 s6, 0
  s_cbranch_scc1 1f
  backward
1:forward
2:grow
.endm

kernel k
  s_nop 1
behind:
  .rept 8
    grow
  .endr

  s_cbranch_execz 2f
  begin ahead
  forward
2:grow
// CHECK: [[#%x,PC:]] s_get_pc_i64 s[4:5]
// CHECK-NEXT: {{.*}} s_add_nc_u64 s[4:5], s[4:5], lit64(0x[[#%x,FIX:]])
// CHECK-NEXT: {{.*}} s_add_co_i32 s6, 0x[[#AHEAD - PC - 4 - FIX - 4]], 4
// CHECK-NEXT: {{.*}} s_add_co_u32 s4, s4, s6

  s_cbranch_execz 2f
  begin behind
  backward
2:grow
// CHECK: [[#%x,PC:]] s_get_pc_i64 s[4:5]
// CHECK-NEXT: {{.*}} s_add_nc_u64 s[4:5], s[4:5], 0x[[#%x,FIX:]]
// CHECK-NEXT: {{.*}} s_add_co_i32 s6, 0x[[#0x10000000100000000 + BEHIND - PC - 4 - FIX - 4]], 4
// CHECK-NEXT: {{.*}} s_abs_i32 s6, s6

  either ahead
// CHECK: [[#%x,PC:]] s_get_pc_i64 s[4:5]
// CHECK-NEXT: {{.*}} s_add_nc_u64 s[4:5], s[4:5], lit64(0x[[#%x,FIX:]])
// CHECK-NEXT: {{.*}} s_add_co_i32 s6, 0x[[#AHEAD - PC - 4 - FIX - 4]], 4
// CHECK-NEXT: {{.*}} s_cmp_ge_i32 s6, 0

  either behind
// CHECK: [[#%x,PC:]] s_get_pc_i64 s[4:5]
// CHECK-NEXT: {{.*}} s_add_nc_u64 s[4:5], s[4:5], 0x[[#%x,FIX:]]
// CHECK-NEXT: {{.*}} s_add_co_i32 s6, 0x[[#0x10000000100000000 + BEHIND - PC - 4 - FIX - 4]], 4
// CHECK-NEXT: {{.*}} s_cmp_ge_i32 s6, 0
ahead:
  s_endpgm
end k
metadata
