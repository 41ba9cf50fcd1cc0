// An offset from data that falls on a function looks like a pointer to it. The relocations that
// --emit-relocs keeps tell the two apart.

// RUN: export LINK="--emit-relocs -Ttext=0x10000 -Tdata=0x20000"
// RUN: (%listing 0; %llvm-readelf -r %t.out) | %FileCheck %s
// RUN: (%listing 1; %llvm-readelf -r %t.out) | %FileCheck %s
// RUN: llvm-nm %t.elf | grep '10100 t callee'
// CHECK: other [[#%x,OTHER:]]
// CHECK: [[#%x,PC:]] s_get_pc_i64 s[2:3]
// CHECK-NEXT: s_add_nc_u64 s[2:3], s[2:3], 0xffffffff[[#%x,0x100010100 - PC - 4]]
// CHECK: [[#%x,PC:]] s_get_pc_i64 s[4:5]
// CHECK-NEXT: s_add_co_u32 s4, s4, 0x[[#%x,0x100010100 - PC - 4]]
// CHECK: R_AMDGPU_RELATIVE64 10100{{$}}
// CHECK: R_AMDGPU_RELATIVE64 [[#OTHER]]{{$}}

// One address that is meant both ways cannot move, and cannot stay.
// RUN: %refusals 2 | %check --check-prefix=BOTH
// RUN: LINK="-Ttext=0x10000 -Tdata=0x20000" %refusals 3 | %check --check-prefix=BOTH
// BOTH: k at <site>: `s_get_pc_i64 s[6:7]`: the address that it forms may be in code or an offset from data, so the code cannot move

.include "layout.inc"
// Case 0 is written by hand, and the others count as compiled.
.if CASE == 0
kernel k
.else
kernel k, keys=".vgpr_spill_count: 0"
.endif
  grow
  s_get_pc_i64 s[2:3]
  s_add_nc_u64 s[2:3], s[2:3], table@rel64 + 4 - 0xff00
.if CASE == 3
  v_add_nc_u64 v[0:1], s[2:3], v[0:1]
.else
  v_mov_b64 v[0:1], s[2:3]
  s_get_pc_i64 s[4:5]
  s_add_co_u32 s4, s4, table@rel32@lo + 4 - 0xff00
  s_add_co_ci_u32 s5, s5, table@rel32@hi + 12 - 0xff00
  v_mov_b64 v[2:3], s[4:5]
.endif
.if CASE >= 2
site: s_get_pc_i64 s[6:7]
  s_add_nc_u64 s[6:7], s[6:7], callee@rel64 + 4
  v_mov_b64 v[4:5], s[6:7]
.endif
  s_branch .Lmore
function callee, 8
  s_nop 0
  s_set_pc_i64 s[30:31]
end callee
function other
  s_set_pc_i64 s[30:31]
end other
.Lmore:
  .rept 6000
    grow
  .endr
  s_endpgm
.data
table:
.if CASE < 3
  .quad table - 0xff00
  .quad other
.endif
metadata
