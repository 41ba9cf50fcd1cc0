// The sum is made in f32 in eight scratch VGPRs, limited if FP16_OVFL is set, and rounded once.

// RUN: %patch 0 | %check
// RUN: %refusals 1 | %check --check-prefix=REFUSED

.include "kernel.inc"
.include "registers.inc"
.if CASE == 0
kernel k, vgprs=48
  v_wmma_f16_16x16x128_bf8_fp8 v[0:3], v[8:23], v[24:39], v[4:7] neg_lo:[0,0,1]
  s_endpgm
end k
// CHECK-LABEL: <k>:
// CHECK-NEXT: s_getreg_b32 s0, hwreg(HW_REG_WAVE_MODE, 23, 1)
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_lshrrev_b32_e64 v41, 16, v4
// CHECK-NEXT: v_cvt_f32_f16_e64 v40, v4.l
// CHECK-NEXT: v_cvt_f32_f16_e64 v41, v41.l
// CHECK: v_cvt_f32_f16_e64 v46, v7.l
// CHECK-NEXT: v_cvt_f32_f16_e64 v47, v47.l
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[40:47], v[8:23], v[24:39], v[40:47], 0, 0 matrix_a_fmt:MATRIX_FMT_BF8 neg_lo:[0,0,1]
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-COUNT-8: v_nop
// The limit is infinity, or 65504.
// CHECK-NEXT: v_mul_lo_u32 v0, s0, 0x[[#%x,0x100000000 + 0x477fe000 - 0x7f800000]]
// CHECK-NEXT: v_add_nc_u32_e64 v0, v0, 0x7f800000
// CHECK-NEXT: v_minimum_f32 v40, v40, v0
// CHECK-NEXT: v_maximum_f32 v40, v40, -v0
// CHECK: v_maximum_f32 v47, v47, -v0
// CHECK-NEXT: v_cvt_pk_f16_f32 v0, v40, v41
// CHECK-NEXT: v_cvt_pk_f16_f32 v1, v42, v43
// CHECK-NEXT: v_cvt_pk_f16_f32 v2, v44, v45
// CHECK-NEXT: v_cvt_pk_f16_f32 v3, v46, v47
// CHECK-NEXT: s_endpgm

// A constant needs no widening, and this result runs on into the next bank.
kernel constant, vgprs=272
  v_wmma_f16_16x16x128_fp8_bf8 v[254:257], v[8:23], v[24:39], 1.0
  s_endpgm
end constant
// CHECK-LABEL: <constant>:
// CHECK-NEXT: s_getreg_b32 {{.*}}
// CHECK-NEXT: v_nop
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: s_set_vgpr_msb 64
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[2:9], v[8:23], v[24:39], 1.0, 0, 0 matrix_b_fmt:MATRIX_FMT_BF8
// CHECK: s_set_vgpr_msb 0x{{..}}05
// CHECK-NEXT: v_cvt_pk_f16_f32 v254, v2, v3
// CHECK-NEXT: v_cvt_pk_f16_f32 v255, v4, v5
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: s_set_vgpr_msb 0x545
// CHECK-NEXT: v_cvt_pk_f16_f32 v0, v6, v7
// CHECK-NEXT: v_cvt_pk_f16_f32 v1, v8, v9
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: s_set_vgpr_msb 0x4500

// As an f16, the integer 1 is 2^-24.
kernel denormal, vgprs=48
  v_wmma_f16_16x16x128_fp8_fp8 v[0:3], v[8:23], v[24:39], 1
  s_endpgm
end denormal
// CHECK-LABEL: <denormal>:
// CHECK-COUNT-8: v_mov_b32_e32 v4{{[0-7]}}, 0x33800000
// CHECK: v_wmma_scale_f32_16x16x128_f8f6f4 v[40:47], v[8:23], v[24:39], v[40:47], 0, 0

// The conversions keep f16 denormals whatever MODE says.
.macro product
  v_wmma_f16_16x16x128_fp8_fp8 v[0:3], v[8:23], v[24:39], v[0:3]
.endm
kernel flushes, vgprs=48, directive=".amdhsa_float_denorm_mode_16_64 0"
  product
  s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 5, 2), 3
  product
  s_endpgm
end flushes
// CHECK-LABEL: <flushes>:
// CHECK: s_denorm_mode 12
// CHECK: v_cvt_f32_f16_e64 {{.*}}
// CHECK: v_cvt_pk_f16_f32 v3, {{.*}}
// CHECK-NEXT: s_denorm_mode 0
// CHECK: s_denorm_mode 14
// CHECK: s_denorm_mode 6

kernel disagrees, vgprs=64
  s_cbranch_scc0 1f
  s_denorm_mode 3
1:product
  s_endpgm
end disagrees
// CHECK-LABEL: <disagrees>:
// CHECK: s_denorm_mode 3
// CHECK-NOT: {{s_denorm_mode|v_cvt.*f16}}{{.*}}
// CHECK: s_endpgm

.else
kernel k, vgprs=128, sgprs=108, workgroup=1024
site: v_wmma_f16_16x16x128_fp8_fp8 v[0:3], v[8:23], v[24:39], 0
  read vgpr, 0, 120 // seven are left
// REFUSED: k at <site>: `v_wmma_f16{{.*}}`: its patch needs scratch VGPRs: {{.*}} (M4-k128-f16)
  s_endpgm
end k
.endif
metadata
