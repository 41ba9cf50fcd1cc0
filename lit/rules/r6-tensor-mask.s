// A tensor load must see 0 in the low half of group 1's first SGPR, and no other reader a change.

// RUN: %patch 0 | %check
// RUN: %disassemble --disassemble-symbols=variant %t.out | %FileCheck %s --check-prefix=VARIANT
// RUN: %unchanged 1
// RUN: %refusals 2-3 | %check --check-prefix=REFUSED

.include "kernel.inc"
.include "registers.inc"
.macro load
  tensor_load_to_lds s[0:3], s[4:11]
.endm

.if CASE == 0
kernel live, sgprs=14
  load
  s_cmp_eq_u32 s4, 0
  load
  s_endpgm
end live
// CHECK-LABEL: <live>:
// CHECK-NEXT: s_mov_b32 s12, s4
// CHECK-NEXT: s_pack_hh_b32_b16 s4, 0, s4
// CHECK-NEXT: tensor_load_to_lds s[0:3], s[4:11]
// CHECK-NEXT: s_mov_b32 s4, s12
// CHECK-NEXT: s_cmp_eq_u32 s4, 0
// CHECK-NEXT: s_pack_hh_b32_b16 s4, 0, s4
// CHECK-NEXT: tensor_load_to_lds s[0:3], s[4:11]
// CHECK-NEXT: s_endpgm

// Each of these only looks like a guard.
.macro guarded name, guard:vararg
kernel \name, sgprs=14
  \guard
1:load
  s_endpgm
end \name
.endm
guarded other_register, s_pack_hh_b32_b16 s5, 0, s5
guarded other_source, s_pack_hh_b32_b16 s4, s5, s4
guarded wrong_mask, s_and_b32 s4, s4, 0xffff8000
guarded literal, s_mov_b32 s4, 0x9a040480
// CHECK: s_pack_hh_b32_b16 s5, 0, s5
// CHECK-NEXT: s_pack_hh_b32_b16 s4, 0, s4
// CHECK: s_pack_hh_b32_b16 s4, s5, s4
// CHECK-NEXT: s_pack_hh_b32_b16 s4, 0, s4
// CHECK: s_and_b32 s4, s4, 0xffff8000
// CHECK-NEXT: s_pack_hh_b32_b16 s4, 0, s4
// CHECK: s_mov_b32 s4, 0x9a040480
// CHECK-NEXT: s_pack_hh_b32_b16 s4, 0, s4

kernel skipped, sgprs=14
  s_cbranch_scc0 1f
  s_pack_hh_b32_b16 s4, 0, s4
1:load
  s_endpgm
end skipped
// CHECK-LABEL: <skipped>:
// CHECK-NEXT: s_cbranch_scc0 1
// CHECK-COUNT-2: s_pack_hh_b32_b16 s4, 0, s4
// CHECK-NEXT: tensor_load_to_lds s[0:3], s[4:11]

// Hand-written code leaves other bits in the unused fields; they are kept.
kernel variant, sgprs=14
  .long 0xd0310000, 0, 0x7c7c0400
  s_endpgm
end variant
// VARIANT: s_pack_hh_b32_b16 s4, 0, s4
// VARIANT-NEXT: D0310000

.elseif CASE == 1
// The mask is 0 on every path, and stores have none.
kernel k, sgprs=22
  s_mov_b32 s4, 0
1:s_or_b32 s4, s4, 0x30000
  s_and_b32 s4, s4, s2
  load
  s_wait_tensorcnt 0
  s_cbranch_scc0 1b
  s_pack_hh_b32_b16 s12, 0, s12
  tensor_load_to_lds s[0:3], s[12:19]
  tensor_store_from_lds s[0:3], s[8:15]
  s_endpgm
end k

.else
kernel k, sgprs=108
.if CASE == 2
site: tensor_load_to_lds s[0:3], ttmp[4:11]
// REFUSED: k at <site>: `tensor_load_to_lds s[0:3], ttmp[4:11]`: its descriptor group 1 is not in s0 to s105, {{.*}} (R6-tensor-mask)
.else
site: tensor_load_to_lds s[4:7], s[4:11]
// REFUSED: k at <site>: `tensor_load_to_lds s[4:7], s[4:11]`: the register with its mask is part of another descriptor group too (R6-tensor-mask)
.endif
  s_endpgm
end k
.endif
metadata
