// Every executable section is patched. They move together, and what leads from one to another follows.

// RUN: %listing 0 | %check --implicit-check-not='{{.*2addr.*}}'
// CHECK: cold [[#%x,COLD:]] 14
// CHECK: resume [[#%x,RESUME:]] 0
// CHECK: [[#%x,PC:]] s_get_pc_i64 s[2:3]
// CHECK-NEXT: {{.*}} s_add_nc_u64 s[2:3], s[2:3], lit64(0x[[#COLD - PC - 4]])
// CHECK: [[#RESUME]] s_endpgm
// CHECK: [[#COLD]] ds_load_b32 v2, v0
// CHECK: [[#COLD + 16]] s_branch [[#%u,0x10000 - div(COLD + 20 - RESUME, 4)]]

.include "layout.inc"
kernel k
  s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], cold@rel64+4
  s_set_pc_i64 s[2:3]
  outgrow
.globl resume
.hidden resume
resume: s_endpgm
end k

.section .cold, "ax"
function cold
  grow
  s_branch resume
end cold
metadata
