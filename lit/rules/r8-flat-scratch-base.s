// Only a 64-bit source whose field is 230 or 231 is a trigger. LLVM 22 cannot assemble the latter.

// RUN: %patch 0 | %check
// RUN: %unchanged 1
// RUN: %refusals 2 | %check --check-prefix=REFUSED

.include "kernel.inc"
.include "registers.inc"
.if CASE == 0
kernel scalar
  .long 0xbe8201e7 // s_mov_b64 s[2:3], 231
  .long 0xa982e704 // s_add_nc_u64 s[2:3], s[4:5], 231
  .long 0xbf10e7e7 // s_cmp_eq_u64 231, 231
  s_endpgm
end scalar
// CHECK-LABEL: <scalar>:
// CHECK-NEXT: s_mov_b64 s[2:3], src_flat_scratch_base_lo
// CHECK-NEXT: s_add_nc_u64 s[2:3], s[4:5], src_flat_scratch_base_lo
// CHECK-NEXT: s_cmp_eq_u64 src_flat_scratch_base_lo, src_flat_scratch_base_lo

kernel vector
  s_cmp_eq_u32 s2, 0
  v_add_nc_u64 v[0:1], src_flat_scratch_base_lo, v[2:3]
  .long 0x7e003ae7 // v_mov_b64 v[0:1], 231
  v_fma_f64 v[0:1], v[2:3], src_flat_scratch_base_lo, src_flat_scratch_base_lo
  v_dual_add_f64 v[0:1], src_flat_scratch_base_lo, v[2:3] :: v_dual_mov_b32 v7, v5
  s_endpgm
end vector
// CHECK-LABEL: <vector>:
// CHECK: s_wait_alu {{.*}}depctr_sa_sdst(0){{.*}}
// CHECK-NEXT: s_mov_b64 s[4:5], src_flat_scratch_base_lo
// CHECK-NEXT: v_add_nc_u64_e32 v[0:1], s[4:5], v[2:3]
// CHECK: s_mov_b64 s[4:5], src_flat_scratch_base_lo
// CHECK-NEXT: v_mov_b64_e32 v[0:1], s[4:5]
// CHECK: s_mov_b64 s[4:5], src_flat_scratch_base_lo
// CHECK-NEXT: v_fma_f64 v[0:1], v[2:3], s[4:5], s[4:5]
// CHECK: s_mov_b64 s[4:5], src_flat_scratch_base_lo
// CHECK-NEXT: v_dual_add_f64 v[0:1], s[4:5], v[2:3] :: v_dual_mov_b32 v7, v5

// With no SGPR pair, the base is built in the destination, or in scratch if that is a source too.
kernel full, sgprs=108
  v_add_nc_u64 v[0:1], src_flat_scratch_base_lo, v[2:3]
  v_add_nc_u64 v[2:3], src_flat_scratch_base_lo, v[2:3]
  read_all_sgprs
  s_endpgm
end full
// CHECK-LABEL: <full>:
// CHECK: v_mov_b32_e64 v0, src_flat_scratch_base_lo
// CHECK-NEXT: v_mov_b32_e64 v1, src_flat_scratch_base_hi
// CHECK-NEXT: v_add_nc_u64_e32 v[0:1], v[0:1], v[2:3]
// CHECK: v_mov_b32_e64 v4, src_flat_scratch_base_lo
// CHECK-NEXT: v_mov_b32_e64 v5, src_flat_scratch_base_hi
// CHECK-NEXT: v_add_nc_u64_e32 v[2:3], v[4:5], v[2:3]

.elseif CASE == 1
kernel k, vgprs=256
  s_mov_b64 s[2:3], src_flat_scratch_base_lo
  s_mov_b32 s2, src_flat_scratch_base_hi
  v_mov_b32 v0, src_flat_scratch_base_lo
  v_lshlrev_b64 v[0:1], src_flat_scratch_base_hi, v[2:3]
  s_mov_b64 s[2:3], 231
  v_mov_b64 v[0:1], 230
  v_add_nc_u64 v[230:231], v[230:231], v[230:231]
  v_fma_f64 v[0:1], v[230:231], v[230:231], v[230:231]
  s_movk_i32 s2, 0xe7e6
  s_endpgm
end k

.else
kernel k, sgprs=108, vgprs=128, workgroup=1024
site: v_add_nc_u64 v[2:3], src_flat_scratch_base_lo, v[2:3]
  read_all_sgprs
  read vgpr, 0, 127
  s_endpgm
end k
// REFUSED: k at <site>: `v_add_nc_u64{{.*}}`: its patch needs scratch VGPRs: {{.*}} (R8-flat-scratch-base)
.endif
metadata
