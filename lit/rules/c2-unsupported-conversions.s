// Selectors for blocks of 16 become selectors for blocks of 32. tests/suite/semantics compares the
// values. UE5M3 from f16 is refused.

// RUN: %patch 0 | %check
// RUN: %unchanged 1
// RUN: %refusals 2-7 | %check --check-prefix=REFUSED

.include "kernel.inc"
.include "registers.inc"
.if CASE == 0
kernel bytes, vgprs=16
  v_cvt_scale_pk8_f16_fp8 v[0:3], v[4:5], v6 scale_sel:8
  v_cvt_scale_pk8_bf16_bf8 v[0:3], v[4:5], exec_lo scale_sel:11
  s_endpgm
end bytes
// CHECK-LABEL: <bytes>:
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: s_mov_b32 s0, exec_lo
// CHECK-NEXT: v_cvt_scale_pk8_f16_fp8 v[0:3], v[4:5], v6 scale_sel:4
// CHECK-NEXT: s_pack_ll_b32_b16 exec_lo, s0, 0
// CHECK-NEXT: v_cvt_scale_pk8_f16_fp8 v[0:3], v[4:5], v6
// CHECK-NEXT: s_mov_b32 exec_lo, s0
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: s_mov_b32 s0, exec_lo
// CHECK-NEXT: v_cvt_scale_pk8_bf16_bf8 v[0:3], v[4:5], exec_lo scale_sel:3
// CHECK-NEXT: s_pack_lh_b32_b16 exec_lo, 0, s0
// CHECK-NEXT: v_cvt_scale_pk8_bf16_bf8 v[0:3], v[4:5], s0 scale_sel:7
// CHECK-NEXT: s_mov_b32 exec_lo, s0
// CHECK-NEXT: s_endpgm

kernel nibbles, vgprs=16
  v_cvt_scale_pk8_f16_fp4 v[0:3], v4, 0x11223344 scale_sel:6
  v_cvt_scale_pk8_f16_fp4 v[0:3], v4, v5 scale_sel:9
  v_cvt_scale_pk8_f16_fp4 v[0:3], v4, s2 scale_sel:5
  v_cvt_scale_pk8_f16_fp4 v[0:3], v4, v5 scale_sel:7
  s_endpgm
end nibbles
// CHECK-LABEL: <nibbles>:
// CHECK-NEXT: v_cvt_scale_pk8_f16_fp4 v[0:3], v4, 0x11332244 scale_sel:2
// CHECK-NEXT: v_cvt_scale_pk8_f16_fp4 v[0:3], v4, v5 scale_sel:1
// CHECK-NEXT: v_perm_b32 v0, s2, s2, 0x3010200
// CHECK-NEXT: v_readfirstlane_b32 s3, v0
// CHECK-NEXT: v_cvt_scale_pk8_f16_fp4 v[0:3], v4, s3 scale_sel:1
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: s_mov_b32 s3, exec_lo
// CHECK-NEXT: s_mov_b32 exec_lo, -1
// CHECK-NEXT: v_perm_b32 v6, v5, v5, 0x3010200
// CHECK-NEXT: s_mov_b32 exec_lo, s3
// CHECK-NEXT: v_cvt_scale_pk8_f16_fp4 v[0:3], v4, v6 scale_sel:3
// CHECK-NEXT: s_endpgm

// A caller in another object may have values in the inactive lanes of every VGPR.
.globl callback
function callback
  v_nop
  v_cvt_scale_pk16_f16_fp6 v[0:7], v[8:10], v11 scale_sel:5
  s_set_pc_i64 s[30:31]
end callback
// CHECK-LABEL: <callback>:
// CHECK: s_wait_alu depctr_vm_vsrc(0)
// CHECK-NEXT: s_mov_b32 exec_lo, -1
// CHECK-NEXT: v_perm_b32 v11, v11, v11, 0x3010200
// CHECK-NEXT: s_mov_b32 exec_lo, s40
// CHECK-NEXT: v_cvt_scale_pk16_f16_fp6 v[0:7], v[8:10], v11 scale_sel:1
// CHECK-NEXT: s_mov_b32 exec_lo, -1
// CHECK-NEXT: v_perm_b32 v11, v11, v11, 0x3010200
// CHECK-NEXT: s_mov_b32 exec_lo, s40
// CHECK-NEXT: s_wait_alu depctr_va_vdst(0)

// LLVM lets the result overlap the sources of a conversion from FP4.
.globl overlaps
function overlaps
  v_nop
  v_cvt_scale_pk8_f32_fp4 v[0:7], v0, v1 scale_sel:4
  v_cvt_scale_pk8_f32_fp4 v[0:7], v0, s2 scale_sel:4
  s_set_pc_i64 s[30:31]
end overlaps
// CHECK-LABEL: <overlaps>:
// CHECK: v_cvt_scale_pk8_f32_fp4 v[0:7], v0, v1
// CHECK-NEXT: v_perm_b32 v1, v1, v1, 0x3010200
// CHECK-NEXT: s_mov_b32 exec_lo, -1
// CHECK-NEXT: v_perm_b32 v1, v1, v1, 0x3010200
// CHECK: v_perm_b32 v1, s2, s2, 0x3010200

// The scale is data too, so the conversion reads a copy of the data.
.globl shares
function shares
  v_nop
  v_cvt_scale_pk8_f32_fp4 v[0:7], v0, v0 scale_sel:5
  v_cvt_scale_pk16_f16_fp6 v[0:7], v[8:10], v9 scale_sel:6
  s_set_pc_i64 s[30:31]
end shares
// CHECK-LABEL: <shares>:
// CHECK: v_mov_b32_e32 v16, v0
// CHECK: v_perm_b32 v0, v0, v0, 0x3010200
// CHECK: v_cvt_scale_pk8_f32_fp4 v[0:7], v16, v0 scale_sel:1
// CHECK: v_mov_b32_e32 v16, v8
// CHECK-NEXT: v_mov_b32_e32 v17, v9
// CHECK-NEXT: v_mov_b32_e32 v18, v10
// CHECK: v_perm_b32 v9, v9, v9, 0x3010200
// CHECK: v_cvt_scale_pk16_f16_fp6 v[0:7], v[16:18], v9 scale_sel:2
// CHECK: v_perm_b32 v9, v9, v9, 0x3010200

.else
kernel k, vgprs=128, workgroup=1024
site:
.if CASE == 1
  v_cvt_scale_pk8_f16_fp8 v[0:3], v[4:5], v6 scale_sel:7
  v_cvt_scale_pk8_f32_fp4 v[0:7], v8, v9 scale_sel:3
  v_cvt_scale_pk16_bf16_bf6 v[0:7], v[8:10], v11 scale_sel:3
  v_cvt_pk_fp8_f16 v0.l, v1
  v_cvt_sr_fp8_f16 v0, v1.l, v2
.elseif CASE == 2
  v_cvt_scale_pk8_f16_fp8 v[0:3], v[4:5], v6 scale_sel:12
// REFUSED: k at <site>: `v_cvt_scale_pk8_f16_fp8 {{.*}} scale_sel:12`: its scale_sel is reserved (C2-{{.*}})
.elseif CASE == 3
  v_cvt_scale_pk8_f16_fp8 v[0:3], v[4:5], v3 scale_sel:8
.elseif CASE == 4
  v_cvt_scale_pk8_f32_bf8 v[0:7], v[0:1], s9 scale_sel:10
// REFUSED-COUNT-2: k at <site>: `v_cvt_scale_pk8_{{.*}}`: its result overlaps a source (C2-{{.*}})
.elseif CASE == 5
  v_cvt_scale_pk8_f32_fp4 v[0:7], v8, v8 scale_sel:4
  read vgpr, 0, 127
// REFUSED: k at <site>: `v_cvt_scale_pk8_f32_fp4 {{.*}}`: its patch needs scratch VGPRs: {{.*}} (C2-{{.*}})
.elseif CASE == 6
  v_cvt_pk_fp8_f16 v0.l, v1 clamp
// REFUSED: k at <site>: `v_cvt_pk_fp8_f16 {{.*}}`: what clamp means on an FP8 conversion from f16 is not known (C2-{{.*}})
.else
  .long 0xd7748000, 0x02020501 // LLVM has no clamp for this one
// REFUSED: k at <site>: `v_cvt_sr_fp8_f16 {{.*}}`: what clamp means {{.*}}
.endif
  s_endpgm
end k
.endif
metadata
