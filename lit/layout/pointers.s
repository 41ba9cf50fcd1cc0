// Pointers in data follow the code. Their relocations keep their order, places and types.

// RUN: LINK="-init=start" %listing 0 > %t.listing
// RUN: (cat %t.listing; %llvm-readelf -dr %t.out) | %FileCheck %s
// CHECK: alias [[#%x,ALIAS:]] 20
// CHECK: inner [[#%x,INNER:]] 0
// CHECK: method [[#ALIAS]] 20
// CHECK: start [[#%x,START:]] 4
// CHECK: [[#%x,PC:]] s_get_pc_i64
// CHECK-NEXT: s_add_nc_u64 s[2:3], s[2:3], 0x[[#%x,DISTANCE:]]
// CHECK: [[#ALIAS]] s_sleep 1
// CHECK: [[#INNER]] s_sleep 2
// CHECK: [[#START]] s_set_pc_i64 s[4:5]

// CHECK: (INIT) 0x[[#START]]
// CHECK-DAG: R_AMDGPU_RELATIVE64 [[#START]]
// CHECK-DAG: R_AMDGPU_RELATIVE64 [[#ALIAS]]
// CHECK-DAG: R_AMDGPU_RELATIVE64 [[#INNER]]
// CHECK-DAG: [[#%.16x,PC + 4 + DISTANCE - 0x10000000000000000]] {{.*}} R_AMDGPU_ABS64 [[#%.16x,ALIAS]] alias + 0
// CHECK-DAG: R_AMDGPU_ABS64 [[#%.16x,ALIAS]] alias + 18

// RUN: entries() { %llvm-readelf -r $1 | awk '/R_AMDGPU/ { print $1, $2, $3 }'; }
// RUN: diff <(entries %t.elf) <(entries %t.out)

.include "layout.inc"
kernel k, sgprs=34
  outgrow
  s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], alias@gotpcrel+4
  s_load_b64 s[2:3], s[2:3], 0
  s_wait_kmcnt 0
  s_swap_pc_i64 s[30:31], s[2:3]
  s_endpgm
end k

.globl alias, start
.hidden start
.set alias, method
function method
  s_sleep 1
  grow
inner: s_sleep 2
  s_set_pc_i64 s[30:31]
end method
function start
  s_set_pc_i64 s[4:5]
end start

.section .data.rel.ro, "aw"
  .quad method, inner, alias + 12
.section .init_array, "aw", @init_array
  .quad start
metadata
