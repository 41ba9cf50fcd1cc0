// Encodings whose behaviour on A0 is unknown are refused. Most need raw words.

// RUN: %refusals 1-5 | %check

.include "kernel.inc"
kernel k, vgprs=64
site:
.if CASE == 1
  v_wmma_ld_scale_paired_b32 v1, v2
  v_nop
// CHECK: k at <site>: `v_wmma_ld_scale_paired_b32 v1, v2`: this scale prefix has no matrix instruction behind it (M0-unsupported-forms)
.elseif CASE == 2
  // Only two opcodes can be the body.
  v_wmma_ld_scale16_paired_b64 v[2:3], v[4:5]
  v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], 0
// CHECK: k at <site>: `v_wmma_ld_scale16_paired_b64 v[2:3], v[4:5]`: this scale prefix has no {{.*}}
.elseif CASE == 3
  .long 0xcc6a8000, 0x1a022108 // bit 15
// CHECK: k at <site>: `v_wmma_f32_16x16x64_fp8_fp8 {{.*}}`: clamp must not be set on a floating-point matrix instruction (M0-unsupported-forms)
.elseif CASE == 4
  .long 0xcc358000, 0x04010080, 0xcc330000, 0x02023108 // bit 15 of the prefix
// CHECK: k at <site>: `v_wmma_scale_f32_16x16x128_f8f6f4 {{.*}}`: clamp must not be set {{.*}}
.else
  .long 0xcc6a0000, 0x1bfe2108, 0x12345 // C is a literal
// CHECK: k at <site>: `v_wmma_f32_16x16x64_fp8_fp8 {{.*}}`: a matrix instruction cannot take a literal or DPP (M0-unsupported-forms)
.endif
  s_endpgm
end k
metadata
