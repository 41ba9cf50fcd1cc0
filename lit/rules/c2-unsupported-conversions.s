// The upper values of scale_sel, and UE5M3 from f16, are refused. The values just below are not.

// RUN: %unchanged 0
// RUN: %refusals 1-5 | %check

.include "kernel.inc"
kernel k, vgprs=32
site:
.if CASE == 0
  v_cvt_scale_pk8_f16_fp8 v[0:3], v[4:5], v6 scale_sel:7
  v_cvt_scale_pk8_f32_fp4 v[0:7], v8, v9 scale_sel:3
  v_cvt_scale_pk16_bf16_bf6 v[0:7], v[8:10], v11 scale_sel:3
  v_cvt_pk_fp8_f16 v0.l, v1
  v_cvt_sr_fp8_f16 v0, v1.l, v2
.elseif CASE == 1
  v_cvt_scale_pk8_f16_fp8 v[0:3], v[4:5], v6 scale_sel:8
// CHECK: k at <site>: `v_cvt_scale_pk8_f16_fp8 {{.*}} scale_sel:8`: A0 has no scale blocks of 16 in conversions (C2-unsupported-conversions)
.elseif CASE == 2
  v_cvt_scale_pk8_f32_fp4 v[0:7], v8, v9 scale_sel:4
// CHECK: k at <site>: `v_cvt_scale_pk8_f32_fp4 {{.*}} scale_sel:4`: A0 has no scale blocks {{.*}}
.elseif CASE == 3
  v_cvt_scale_pk16_bf16_bf6 v[0:7], v[8:10], v11 scale_sel:4
// CHECK: k at <site>: `v_cvt_scale_pk16_bf16_bf6 {{.*}} scale_sel:4`: A0 has no scale blocks {{.*}}
.elseif CASE == 4
  v_cvt_pk_fp8_f16 v0.l, v1 clamp
// CHECK: k at <site>: `v_cvt_pk_fp8_f16 {{.*}}`: what clamp means on an FP8 conversion from f16 is not known (C2-unsupported-conversions)
.else
  .long 0xd7748000, 0x02020501 // LLVM has no clamp for this one
// CHECK: k at <site>: `v_cvt_sr_fp8_f16 {{.*}}`: what clamp means {{.*}}
.endif
  s_endpgm
end k
metadata
