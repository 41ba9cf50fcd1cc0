// A dual instruction with a 64-bit first half is split if its second half may read the last VGPR.

// RUN: %patch 0 | %check
// RUN: ISAS="gfx1250-a0 gfx1250-a0" %patch 0 | %check
// RUN: ISAS="gfx1250-b0 gfx1250-b0" %patch 0 --strict-mode | %check
// RUN: ISAS="gfx1250-b0 gfx1250-b0" %unchanged 0
// RUN: %unchanged 1
// RUN: %refusals 2 | %check --check-prefix=REFUSED

.include "kernel.inc"
.macro beside_add second:vararg
  v_dual_add_f64 v[0:1], v[4:5], v[8:9] :: \second
.endm

.if CASE == 0
kernel first_halves, vgprs=16
  v_dual_fma_f64 v[0:1], -v[4:5], v[8:9], -v[10:11] :: v_dual_mov_b32 v3, v15
  v_dual_add_f64 v[0:1], s[2:3], -v[8:9] :: v_dual_mov_b32 v3, v15
  .irp name, mul, max_num, min_num
    v_dual_\name\()_f64 v[0:1], 2.0, v[8:9] :: v_dual_mov_b32 v3, v15
  .endr
  s_endpgm
end first_halves
// CHECK-LABEL: <first_halves>:
// CHECK-NEXT: v_fma_f64 v[0:1], -v[4:5], v[8:9], -v[10:11]
// CHECK-NEXT: v_mov_b32_e64 v3, v15
// CHECK-NEXT: v_add_f64_e64 v[0:1], s[2:3], -v[8:9]
// CHECK: v_mul_f64_e64 v[0:1], 2.0, v[8:9]
// CHECK: v_max_num_f64_e64 v[0:1], 2.0, v[8:9]
// CHECK: v_min_num_f64_e64 v[0:1], 2.0, v[8:9]

kernel second_halves, vgprs=16
  beside_add v_dual_fmac_f32 v3, v15, v6
  beside_add v_dual_mul_f32 v3, -v15, v6
  beside_add v_dual_add_f32 v3, v6, -v15
  beside_add v_dual_sub_f32 v3, s2, v15
  beside_add v_dual_subrev_f32 v3, 1.0, v15
  beside_add v_dual_cndmask_b32 v3, -v15, v6, s2
  beside_add v_dual_bitop2_b32 v3, v15, v6 bitop3:0x94
  beside_add v_dual_fma_f32 v3, v6, v7, -v15
  beside_add v_dual_fmac_f32 v15, v6, v7
  beside_add v_dual_mul_dx9_zero_f32 v3, v15, v6
  beside_add v_dual_max_num_f32 v3, v15, v6
  beside_add v_dual_min_num_f32 v3, v15, v6
  beside_add v_dual_add_nc_u32 v3, v15, v6
  beside_add v_dual_sub_nc_u32 v3, v15, v6
  beside_add v_dual_lshlrev_b32 v3, v15, v6
  beside_add v_dual_lshrrev_b32 v3, v15, v6
  beside_add v_dual_ashrrev_i32 v3, v15, v6
  beside_add v_dual_max_i32 v3, v15, v6
  beside_add v_dual_min_i32 v3, v15, v6
  s_endpgm
end second_halves
// CHECK-LABEL: <second_halves>:
// CHECK: v_fmac_f32_e64 v3, v15, v6
// CHECK: v_mul_f32_e64 v3, -v15, v6
// CHECK: v_add_f32_e64 v3, v6, -v15
// CHECK: v_sub_f32_e64 v3, s2, v15
// CHECK: v_subrev_f32_e64 v3, 1.0, v15
// CHECK: v_cndmask_b32_e64 v3, -v15, v6, s2
// CHECK: v_bitop3_b32 v3, v15, v6, 0 bitop3:0x94
// CHECK: v_fma_f32 v3, v6, v7, -v15
// CHECK: v_fmac_f32_e64 v15, v6, v7
// CHECK: v_mul_dx9_zero_f32_e64 v3, v15, v6
// CHECK: v_max_num_f32_e64 v3, v15, v6
// CHECK: v_min_num_f32_e64 v3, v15, v6
// CHECK: v_add_nc_u32_e64 v3, v15, v6
// CHECK: v_sub_nc_u32_e64 v3, v15, v6
// CHECK: v_lshlrev_b32_e64 v3, v15, v6
// CHECK: v_lshrrev_b32_e64 v3, v15, v6
// CHECK: v_ashrrev_i32_e64 v3, v15, v6
// CHECK: v_max_i32_e64 v3, v15, v6
// CHECK: v_min_i32_e64 v3, v15, v6

// The half that overwrites a source of the other goes last.
kernel order, vgprs=16
  v_dual_add_f64 v[14:15], v[4:5], v[8:9] :: v_dual_mov_b32 v3, v15
  s_endpgm
end order
// CHECK-LABEL: <order>:
// CHECK-NEXT: v_mov_b32_e64 v3, v15
// CHECK-NEXT: v_add_f64_e64 v[14:15], v[4:5], v[8:9]

// Where each does, one result takes a detour.
kernel cycle, vgprs=16
  v_dual_add_f64 v[14:15], v[4:5], v[8:9] :: v_dual_mov_b32 v4, v15
  s_endpgm
end cycle
// CHECK-LABEL: <cycle>:
// CHECK: v_mov_b32_e64 v0, v15
// CHECK-NEXT: v_add_f64_e64 v[14:15], v[4:5], v[8:9]
// CHECK-NEXT: v_mov_b32_e64 v4, v0

// This v15 is v271.
kernel banked, vgprs=272
  s_set_vgpr_msb 1
  beside_add v_dual_mov_b32 v3, v15
  s_endpgm
end banked
// CHECK-LABEL: <banked>:
// CHECK: v_mov_b32_e64 v3, v15

// One of two callers has no more than 32 VGPRs, and nothing is known of the callers of `orphan`.
.irp count, 32, 64
kernel caller\count, vgprs=\count, sgprs=32
  s_call_i64 s[30:31], callee
  s_endpgm
end caller\count
.endr
.irp name, callee, orphan
function \name
  beside_add v_dual_mov_b32 v3, v31
  s_set_pc_i64 s[30:31]
end \name
.endr
// CHECK-LABEL: <callee>:
// CHECK-NEXT: v_add_f64_e64 {{.*}}
// CHECK-LABEL: <orphan>:
// CHECK-NEXT: v_add_f64_e64 {{.*}}

.elseif CASE == 1
kernel k, vgprs=32
  beside_add v_dual_mov_b32 v3, v15
  beside_add v_dual_mov_b32 v3, v30
  beside_add v_dual_mov_b32 v31, v3
  v_dual_add_f64 v[0:1], v[30:31], v[8:9] :: v_dual_mov_b32 v3, v5
  v_dual_fma_f32 v0, v4, v8, v9 :: v_dual_mov_b32 v3, v31
  s_endpgm
end k

.else
kernel k, vgprs=16
  // The second half is v_dual_dot2acc_f32_f16 v3, v15, v6.
site: .long 0xcf84c104, 0x0008010f, 0x03000600
  s_endpgm
end k
// REFUSED: k at <site>: `{{.*}}`: its second half has no form of its own (H2-dual-last-vgpr)
.endif
metadata
