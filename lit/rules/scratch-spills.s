// With every SGPR live, a patch borrows one and keeps its value in a lane of an unused VGPR.

// RUN: %patch 0 | %check
// RUN: ISAS="gfx1250-b0 gfx1250-b0" %patch 0 --strict-mode | %check --check-prefix=STRICT
// RUN: %refusals 1 | %check --check-prefix=REFUSED
// RUN: %refusals 2 | %check --check-prefix=EXPOSED

.include "kernel.inc"
.include "registers.inc"
.if CASE == 0
kernel tensor, sgprs=108
  v_mov_b32 v0, 0
  tensor_load_to_lds s[0:3], s[4:11]
  s_cselect_b32 m0, 1, 0
  read_all_sgprs
  s_endpgm
end tensor
// CHECK-LABEL: <tensor>:
// CHECK: s_wait_kmcnt 0x0
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: v_writelane_b32 v1, s12, 0
// CHECK-NEXT: s_mov_b32 s12, s4
// CHECK-NEXT: s_pack_hh_b32_b16 s4, 0, s4
// CHECK-NEXT: tensor_load_to_lds s[0:3], s[4:11]
// CHECK-NEXT: s_mov_b32 s4, s12
// CHECK-NEXT: v_readlane_b32 s12, v1, 0
// STRICT: v_writelane_b32 v1, s12, 0
// STRICT-NEXT: v_writelane_b32 v1, s13, 1
// STRICT: v_readlane_b32 s12, v1, 0
// STRICT-NEXT: v_readlane_b32 s13, v1, 1

// The halves of the dual instruction are issued one by one, before the pair is given back.
kernel dual, sgprs=108, vgprs=16
  v_dual_add_f64 v[14:15], src_flat_scratch_base_lo, v[2:3] :: v_dual_mov_b32 v3, v15
  read_all_sgprs
  s_endpgm
end dual
// CHECK-LABEL: <dual>:
// CHECK: v_writelane_b32 v0, s1, 1
// CHECK-NEXT: s_mov_b64 s[0:1], src_flat_scratch_base_lo
// CHECK: v_add_f64_e64 v[14:15], s[0:1], v[2:3]
// CHECK: v_readlane_b32 s0, v0, 0

kernel product, sgprs=108, vgprs=64
  v_wmma_f16_16x16x128_fp8_fp8 v[0:3], v[8:23], v[24:39], 0
  read_all_sgprs
  s_endpgm
end product
// CHECK-LABEL: <product>:
// CHECK: v_writelane_b32 v48, s0, 0
// CHECK-NEXT: s_getreg_b32 s0, {{.*}}
// CHECK: v_readlane_b32 s0, v48, 0

.elseif CASE == 1
kernel k, sgprs=108, vgprs=128, workgroup=1024
site: tensor_load_to_lds s[0:3], s[4:11]
  read_all_sgprs
  read vgpr, 0, 127
  s_endpgm
end k

.else
// The lane may be inactive, and hold a value for a caller in another object.
kernel other
  s_endpgm
end other
.globl k
function k
site: tensor_load_to_lds s[0:3], s[4:11]
  read_all_sgprs
  s_set_pc_i64 s[30:31]
end k
.endif
// EXPOSED: k at <site>: {{.*}}: its patch needs a scratch SGPR: all are in use, and a spill could overwrite a lane that its callers in other objects use (R6-tensor-mask)
// REFUSED: k at <site>: `tensor_load_to_lds s[0:3], s[4:11]`: its patch needs a scratch SGPR: all are in use, and no VGPR is free to spill one to (R6-tensor-mask)
metadata
