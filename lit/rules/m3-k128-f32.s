// The opcode's types become formats. Reuse hints share bits with those, and must not leak into them.

// RUN: %patch 0 | grep -v s_wait_alu | %check
// RUN: %refusals 1-2 | %check --check-prefix=REFUSED

.include "kernel.inc"
kernel k, vgprs=64
.if CASE == 0
  v_wmma_f32_16x16x128_fp8_fp8 v[0:7], v[8:23], v[24:39], v[40:47] matrix_a_reuse matrix_b_reuse
  v_wmma_f32_16x16x128_fp8_bf8 v[0:7], v[8:23], v[24:39], 1.0
  v_wmma_f32_16x16x128_bf8_fp8 v[0:7], v[8:23], v[24:39], v[0:7] neg_lo:[0,0,1]
  v_wmma_f32_16x16x128_bf8_bf8 v[16:23], v[8:23], v[24:39], v[0:7] neg_hi:[0,0,1]
// CHECK: <k>:
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], v[40:47], 0, 0
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], 1.0, 0, 0 matrix_b_fmt:MATRIX_FMT_BF8
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], v[0:7], 0, 0 matrix_a_fmt:MATRIX_FMT_BF8 neg_lo:[0,0,1]
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[16:23], v[8:23], v[24:39], v[0:7], 0, 0 matrix_a_fmt:MATRIX_FMT_BF8 matrix_b_fmt:MATRIX_FMT_BF8 neg_hi:[0,0,1]
// CHECK-NEXT: s_endpgm
.elseif CASE == 1
site: .long 0xcc800000, 0x1a023008 // A is s8
.else
site: .long 0xcc800000, 0x18223108 // C is s8
.endif
// REFUSED-COUNT-2: k at <site>: `v_wmma_f32_16x16x128_fp8_fp8 {{.*}}`: A and B must be VGPRs, and C a VGPR or an inline constant (M3-k128-f32)
  s_endpgm
end k
metadata
