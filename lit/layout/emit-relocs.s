// Relocations that the linker kept follow the code, and have no say in the placement.

// RUN: export LINK=--emit-relocs
// RUN: %listing 0 --entry-trampolines > %t.listing
// RUN: (cat %t.listing; %llvm-readelf -r %t.out) | %FileCheck %s
// CHECK: callee [[#%x,CALLEE:]]
// CHECK: k [[#%x,K:]]
// CHECK: [[#%x,PC:]] s_get_pc_i64
// CHECK-NEXT: s_add_nc_u64 s[2:3], s[2:3], lit64(0x[[#CALLEE - PC - 4]])
// CHECK-DAG: [[#%.16x,PC + 8]] {{.*}} R_AMDGPU_REL64 [[#%.16x,K]] .text + [[#CALLEE - K + 4]]
// CHECK-DAG: R_AMDGPU_REL64 [[#%.16x,K]] k + 10

// With a stub, the descriptor's relocation leads there, as the descriptor does.
// RUN: %listing 0 --entry-placement stub > %t.listing
// RUN: (cat %t.listing; %llvm-readelf -r %t.out) | %FileCheck %s --check-prefix=STUB
// STUB: k [[#%x,K:]]
// STUB: k.stub [[#%x,STUB:]]
// STUB: R_AMDGPU_REL64 [[#%.16x,K]] k + [[#STUB - K + 16]]

// RUN: %quietly 1 --entry-trampolines --report %t.json
// RUN: grep '"placement": "displacement"' %t.json

.include "layout.inc"
kernel k, sgprs=34
.if CASE == 0
  outgrow
  s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], callee@rel64+4
  s_swap_pc_i64 s[30:31], s[2:3]
.endif
  s_endpgm
end k
.if CASE == 0
.section .text.callee, "ax"
function callee
  s_set_pc_i64 s[30:31]
end callee
.endif
metadata
