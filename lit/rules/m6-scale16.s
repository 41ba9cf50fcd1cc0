// A0 is taken to have the 16-row form with blocks of 16, so it stays, with both scale registers.

// RUN: %unchanged 0

.include "kernel.inc"
kernel k, vgprs=64
  v_wmma_scale16_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], v[0:7], v[40:41], v[42:43]
  s_wait_alu depctr_va_vdst(0)
  v_wmma_scale16_f32_16x16x128_f8f6f4 v[0:7], v[8:15], v[24:35], 0, s[2:3], s[4:5] matrix_a_fmt:MATRIX_FMT_FP4 matrix_b_fmt:MATRIX_FMT_FP6
  s_wait_alu depctr_va_vdst(0)
  s_endpgm
end k
metadata
