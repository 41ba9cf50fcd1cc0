// Only gfx1251 has DPP forms of 64-bit operations and of full-width multiplications.

// RUN: %refusals 1-2 | %check
// RUN: ISAS="gfx1250-a0 gfx1250-a0" %refusals 1-2 | %check
// RUN: CPU=gfx1251 %unchanged 1-2 --strict-mode
// RUN: %unchanged 3

.include "kernel.inc"
kernel k
site:
.if CASE == 1
  .long 0x040008fa, 0xff015102
// CHECK: k at <site>: `v_add_f64_dpp {{.*}}`: the target has no DPP form of this instruction (T1-missing-instruction){{.*}}
.elseif CASE == 2
  .long 0xd72c0000, 0x000204fa, 0xff015101
// CHECK: k at <site>: `v_mul_lo_u32_e64_dpp {{.*}}`: the target has no DPP form of this instruction (T1-missing-instruction){{.*}}
.else
  v_add_f64 v[0:1], v[2:3], v[4:5]
  v_add_f32 v0, v2, v4 row_share:1
.endif
  s_endpgm
end k
metadata
