// A bare body gets the neutral prefix and keeps its own bits. One that has a prefix gets no second.

// RUN: %patch 0 | %check
// RUN: %disassemble %t.out | grep 'CC350000 04010080 CC33'

.include "kernel.inc"
kernel k, vgprs=64
  v_wmma_f32_16x16x128_f8f6f4 v[0:7], v[8:19], v[24:31], v[0:7] matrix_a_fmt:MATRIX_FMT_BF6 matrix_b_fmt:MATRIX_FMT_FP4 neg_lo:[0,0,1]
  s_nop 1
// CHECK: <k>:
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[8:19], v[24:31], v[0:7], 0, 0 matrix_a_fmt:MATRIX_FMT_BF6 matrix_b_fmt:MATRIX_FMT_FP4 neg_lo:[0,0,1]
// CHECK-NEXT: s_nop 1
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)

  v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], v[0:7], v40, s2
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], v[0:7], v40, s2

  // The last eight bytes in front of this body only look like a prefix.
  s_mov_b64 s[2:3], 0x04010080cc350000
  v_wmma_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], 1.0
// CHECK-NEXT: s_mov_b64 s[2:3], 0x4010080cc350000
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)
// CHECK-NEXT: v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], 1.0, 0, 0
  s_endpgm
end k
metadata
