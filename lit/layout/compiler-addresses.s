// The two ways in which compilers form an address, to data that stays and to code that moves.

// RUN: %listing 0 | %check
// CHECK: callee [[#%x,CALLEE:]] 4
// CHECK: near [[#%x,NEAR:]] 0
// CHECK: top [[#%x,TOP:]] 0
// CHECK: value [[#%x,VALUE:]] 0
// RUN: diff <(%llvm-nm %t.elf | grep value) <(%llvm-nm %t.out | grep value)

.include "layout.inc"
kernel k, sgprs=34
  s_nop 1
top:
  outgrow

  s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], value@rel64+4
  s_load_b32 s4, s[2:3], 0
// CHECK: [[#%x,PC:]] s_get_pc_i64 s[2:3]
// CHECK-NEXT: {{.*}} s_add_nc_u64 s[2:3], s[2:3], 0x[[#0x10000000000000000 + VALUE - PC - 4]]

  s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], callee@rel64+4
  grow
  s_swap_pc_i64 s[30:31], s[2:3]
// CHECK: [[#%x,PC:]] s_get_pc_i64 s[2:3]
// CHECK-NEXT: {{.*}} s_add_nc_u64 s[2:3], s[2:3], lit64(0x[[#CALLEE - PC - 4]])

  // The data was ahead and is now behind, so the high half changes too.
  s_get_pc_i64 s[2:3]
  s_add_co_u32 s2, s2, value@rel32@lo+4
  s_wait_alu 0xff9e
  s_add_co_ci_u32 s3, s3, value@rel32@hi+16
  global_load_b32 v1, v0, s[2:3]
// CHECK: [[#%x,PC:]] s_get_pc_i64 s[2:3]
// CHECK-NEXT: {{.*}} s_add_co_u32 s2, s2, 0x[[#0x100000000 + VALUE - PC - 4]]
// CHECK-NEXT: {{.*}} s_wait_alu {{.*}}
// CHECK-NEXT: {{.*}} s_add_co_ci_u32 s3, s3, {{-1|lit\(0xffffffff\)}}

  // An inline constant has no room for the new distance.
  s_cbranch_scc0 1f
  s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], 64
  s_set_pc_i64 s[2:3]
1:.rept 7
    grow
  .endr
near:
// CHECK: [[#%x,PC:]] s_get_pc_i64 s[2:3]
// CHECK-NEXT: {{.*}} s_add_nc_u64 s[2:3], s[2:3], lit64(0x[[#NEAR - PC - 4]])

  s_get_pc_i64 s[2:3]
2:s_add_co_u32 s2, s2, (top - 2b) & 0xffffffff
  s_add_co_ci_u32 s3, s3, -1
  s_set_pc_i64 s[2:3]
// CHECK: [[#%x,PC:]] s_get_pc_i64 s[2:3]
// CHECK-NEXT: {{.*}} s_add_co_u32 s2, s2, 0x[[#0x100000000 + TOP - PC - 4]]
// CHECK-NEXT: {{.*}} s_add_co_ci_u32 s3, s3, {{-1|lit\(0xffffffff\)}}
end k

function callee
  s_set_pc_i64 s[30:31]
end callee
.data
value: .long 7
metadata
