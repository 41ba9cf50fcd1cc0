// Two instructions of 16 rows share B and the scales; the second takes the second row of A's.

// RUN: %patch 0 | sed 's/ matrix_a_fmt:MATRIX_FMT_FP4 matrix_b_fmt:MATRIX_FMT_FP4/ FP4/' | %check
// RUN: %refusals 1-8 | %check --check-prefix=REFUSED

.include "kernel.inc"
kernel k, vgprs=1024, workgroup=128
.if CASE == 0
  v_wmma_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], v[0:15] neg_lo:[0,0,1] neg_hi:[0,0,1]
// CHECK: <k>:
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[16:23], v[32:39], v[0:7], 0, 0 FP4 neg_lo:[0,0,1] neg_hi:[0,0,1]
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[8:15], v[24:31], v[32:39], v[8:15], 0, 0 FP4 matrix_a_scale:MATRIX_SCALE_ROW1 neg_lo:[0,0,1] neg_hi:[0,0,1]
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)

  v_wmma_scale_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], 2.0, v40, s2 matrix_a_scale:MATRIX_SCALE_ROW1 matrix_b_scale:MATRIX_SCALE_ROW1 matrix_a_reuse
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[16:23], v[32:39], 2.0, v40, s2 FP4 matrix_b_scale:MATRIX_SCALE_ROW1
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[8:15], v[24:31], v[32:39], 2.0, v40, s2 FP4 matrix_a_scale:MATRIX_SCALE_ROW1 matrix_b_scale:MATRIX_SCALE_ROW1
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)

  v_wmma_scale16_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], 0, v[40:41], s[2:3] matrix_a_scale_fmt:MATRIX_SCALE_FMT_E4M3 matrix_b_scale_fmt:MATRIX_SCALE_FMT_E4M3
// CHECK-NEXT: v_wmma_scale16_f32_16x16x128_f8f6f4 v[0:7], v[16:23], v[32:39], 0, v[40:41], s[2:3] FP4 matrix_a_scale_fmt:MATRIX_SCALE_FMT_E4M3 matrix_b_scale_fmt:MATRIX_SCALE_FMT_E4M3
// CHECK-NEXT: v_wmma_scale16_f32_16x16x128_f8f6f4 v[8:15], v[24:31], v[32:39], 0, v[40:41], s[2:3] FP4 matrix_a_scale:MATRIX_SCALE_ROW1 matrix_a_scale_fmt:MATRIX_SCALE_FMT_E4M3 matrix_b_scale_fmt:MATRIX_SCALE_FMT_E4M3

  // The upper halves of D and C are in the next bank.
  v_wmma_f32_32x16x128_f4 v[250:265], v[16:31], v[32:39], v[250:265]
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[250:257], v[16:23], v[32:39], v[250:257], 0, 0 FP4
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: s_set_vgpr_msb 0x50
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[2:9], v[24:31], v[32:39], v[2:9], 0, 0 FP4 matrix_a_scale:MATRIX_SCALE_ROW1
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: s_set_vgpr_msb 0x5000

  // The lower half would overwrite the upper half of C.
  v_wmma_f32_32x16x128_f4 v[8:23], v[32:47], v[48:55], v[0:15]
// CHECK: v_wmma_scale_f32_16x16x128_f8f6f4 v[16:23], v[40:47], v[48:55], v[8:15], 0, 0 FP4 matrix_a_scale:MATRIX_SCALE_ROW1
// CHECK: v_wmma_scale_f32_16x16x128_f8f6f4 v[8:15], v[32:39], v[48:55], v[0:7], 0, 0 FP4

  s_endpgm
end k

// Scales are in bank 0 in any mode, so v0 is no part of this result.
kernel scales, vgprs=512
  s_set_vgpr_msb 0x45
  v_wmma_scale_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], 0, v0, v1
// CHECK: v_wmma_scale_f32_16x16x128_f8f6f4 v[8:15], v[24:31], v[32:39], 0, v0, v1 FP4 matrix_a_scale:MATRIX_SCALE_ROW1

.elseif CASE == 1
site: v_wmma_f32_32x16x128_f4 v[24:39], v[16:31], v[32:39], 0
.elseif CASE == 2
site: v_wmma_f32_32x16x128_f4 v[0:15], v[16:31], v[6:13], 0
.elseif CASE == 3
site: v_wmma_f32_32x16x128_f4 v[8:23], v[16:31], v[48:55], v[0:15]
.elseif CASE == 4
site: v_wmma_scale_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], 0, v8, v7
// REFUSED-COUNT-4: k at <site>: `v_wmma_{{.*}}32x16x128_f4 {{.*}}`: each half of its result would overwrite a source of the other (M5-m32-fp4)
.elseif CASE == 5
site: .long 0xcc3a0000, 0x04025529, 0xcc884000, 0x1a024110 // v[41:42]
// REFUSED: k at <site>: `v_wmma_scale16_f32_32x16x128_f4 {{.*}}`: a scale pair starts on an odd VGPR (M5-m32-fp4)
.elseif CASE == 6
  s_set_vgpr_msb 0xc0
site: v_wmma_f32_32x16x128_f4 v[250:265], v[16:31], v[32:39], 0
// REFUSED: k at <site>: `v_wmma_f32_32x16x128_f4 {{.*}}`: an operand lies past v1023 (M5-m32-fp4)
.elseif CASE == 7
  s_cbranch_scc0 site
  s_set_vgpr_msb 0x40
site: v_wmma_f32_32x16x128_f4 v[250:265], v[16:31], v[32:39], 0
// REFUSED: k at <site>: `v_wmma_f32_32x16x128_f4 {{.*}}`: its patch must switch VGPR banks, {{.*}} (M5-m32-fp4)
.else
site: .long 0xcc884000, 0x1a004110 // B is s32
// REFUSED: k at <site>: `v_wmma_f32_32x16x128_f4 {{.*}}`: A and B must be VGPRs, {{.*}} (M5-m32-fp4)
.endif
  s_endpgm
metadata
