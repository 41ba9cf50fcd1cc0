// The conversions with clamp become integer code that reads the right byte and writes only the
// right part of the destination. tests/suite/semantics compares the values.

// RUN: %patch 0 | %check --implicit-check-not='{{.*(fp8|vcc).*}}'
// RUN: %unchanged 1
// RUN: %refusals 2-7 | %check --check-prefix=REFUSED

.include "kernel.inc"
.include "registers.inc"
.if CASE == 0
kernel across
  v_cvt_f32_fp8_e64_dpp v0, v1 clamp row_shr:1 bound_ctrl:1
  v_cvt_pk_fp8_f32_e64_dpp v0.l, v1, v2 clamp dpp8:[1,0,3,2,5,4,7,6]
  s_endpgm
end across
// CHECK-LABEL: <across>:
// CHECK: v_mov_b32_e64_dpp v0, v1 row_shr:1 row_mask:0xf bank_mask:0xf bound_ctrl:1
// CHECK: v_bfe_u32 v0, v0, 0, 8
// CHECK: v_mov_b32_e64_dpp v6, v1 dpp8:[1,0,3,2,5,4,7,6]
// CHECK-NEXT: v_bfe_u32 v3, v6, 0, 31

kernel unpack
  v_cvt_f32_fp8 v0, v1 clamp
  v_cvt_f32_fp8 v0, s2 byte_sel:1 clamp
  v_cvt_f32_fp8 v0, 0x12345678 byte_sel:2 clamp
  v_cvt_f32_fp8 v0, v0 byte_sel:3 clamp
  s_endpgm
end unpack
// CHECK-LABEL: <unpack>:
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_bfe_u32 v0, v1, 0, 8
// CHECK: v_lshl_add_u32 v0, v0, 20, 0x38000000
// CHECK: v_bfi_b32 v0, v3, 0x7fa3d000, v2
// CHECK-NEXT: v_bfe_u32 v0, s2, 8, 8
// CHECK: v_bfe_u32 v0, 0x12345678, 16, 8
// CHECK: v_bfe_u32 v0, v0, 24, 8

// The destination is also a source, so only the last instruction may write it.
kernel pack
  v_cvt_pk_fp8_f32 v0.l, v0, 1.0 clamp
  s_nop 1
  v_cvt_pk_fp8_f32 v0.h, s2, 0x47e80000 op_sel:[0,0,1] clamp
  s_endpgm
end pack
// CHECK-LABEL: <pack>:
// CHECK-NEXT: s_getreg_b32 s3, hwreg(HW_REG_WAVE_MODE, 23, 1)
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_bfe_u32 v1, v0, 0, 31
// CHECK-NOT: {{v_[a-z0-9_]+ v0,.*}}
// CHECK: v_bfe_u32 v1, 1.0, 0, 31
// CHECK-NOT: {{v_[a-z0-9_]+ v0,.*}}
// CHECK: v_bfi_b32 v0, 0xffff, v1, v0
// CHECK-NEXT: s_nop 1
// CHECK: v_bfe_u32 v1, s2, 0, 31
// CHECK: v_bfe_u32 v1, 0x47e80000, 0, 31
// CHECK: v_lshlrev_b32_e64 v1, 16, v1
// CHECK-NEXT: v_bfi_b32 v0, 0xffff0000, v1, v0

kernel stochastic
  v_cvt_sr_fp8_f32 v0, v1, v2 byte_sel:1 clamp
  v_cvt_sr_fp8_f32 v0, v1, s2 byte_sel:2 clamp
  s_endpgm
end stochastic
// CHECK-LABEL: <stochastic>:
// CHECK: v_lshrrev_b32_e64 v5, v5, v2
// CHECK: v_lshlrev_b32_e64 v3, 8, v3
// CHECK-NEXT: v_bfi_b32 v0, 0xff00, v3, v0
// CHECK: v_lshrrev_b32_e64 v5, v5, s2
// CHECK: v_lshlrev_b32_e64 v3, 16, v3
// CHECK-NEXT: v_bfi_b32 v0, 0xff0000, v3, v0

.else
kernel k, vgprs=128, workgroup=1024
.if CASE == 1
  v_cvt_f32_fp8_e32 v0, v1
  v_cvt_f32_fp8 v0, v1 byte_sel:3
  v_cvt_pk_fp8_f32 v0.l, v1, v2
  v_cvt_sr_fp8_f32 v0, v1, v2 byte_sel:3
.elseif CASE == 2
site: v_cvt_f32_fp8_e64_dpp v0, v1 clamp quad_perm:[1,0,3,2]
.elseif CASE == 3
site: v_cvt_sr_fp8_f32_e64_dpp v0, v1, v2 clamp row_shr:1 bank_mask:7 bound_ctrl:1
// REFUSED-COUNT-2: k at <site>: `v_cvt_{{.*}}`: its DPP form may leave active lanes unwritten, {{.*}} (C1-ue5m3)
.elseif CASE == 4
site: .long 0xd7698000, 0x0201fd01, 1, 1
// REFUSED: k at <site>: `v_cvt_{{.*}}`: a 32-bit source cannot be a 64-bit literal (C1-ue5m3)
.elseif CASE == 5
site: .long 0xd5ec8000, 0x08000101 // mul:2
// REFUSED: k at <site>: `v_cvt_f32_fp8{{.*}}`: its output modifier is not emulated (C1-ue5m3)
.elseif CASE == 6
site: .long 0xd5ec8000, 224 // a reserved source
// REFUSED: k at <site>: `v_cvt_f32_fp8{{.*}}`: its operands have no encoding in the replacement (C1-ue5m3)
.else
site: v_cvt_f32_fp8 v0, v1 clamp
  read vgpr, 0, 126
// REFUSED: k at <site>: `v_cvt_f32_fp8{{.*}}`: its patch needs scratch VGPRs: {{.*}} (C1-ue5m3)
.endif
  s_endpgm
end k
.endif
metadata
