// Operands are resolved through the bank of their position. The mode byte is DST, SRC2, SRC1 and
// SRC0 from the top, and the byte above it is the mode before.

// RUN: %patch 0 | %check
// RUN: %refusals 1-4 | %check --check-prefix=REFUSED

.include "kernel.inc"
.if CASE == 0
// The second value moves from SRC2 to SRC1, and takes its bank along.
kernel data, vgprs=1024, workgroup=128
  s_set_vgpr_msb 0x24
  ds_store_2addr_b32 v0, v1, v2 offset1:1
  s_endpgm
end data
// CHECK-LABEL: <data>:
// CHECK-NEXT: s_set_vgpr_msb 36
// CHECK-NEXT: ds_store_b32 v0, v1
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: s_set_vgpr_msb 0x2428
// CHECK-NEXT: ds_store_b32 v0, v2 offset:4
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: s_set_vgpr_msb 0x2824
// CHECK-NEXT: s_endpgm

kernel edge, vgprs=512
  ds_load_2addr_b64 v[254:257], v0 offset1:1
  s_endpgm
end edge
// CHECK-LABEL: <edge>:
// CHECK-NEXT: ds_load_b64 v[254:255], v0
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: s_set_vgpr_msb 64
// CHECK-NEXT: ds_load_b64 v[0:1], v0 offset:8
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: s_set_vgpr_msb 0x4000
// CHECK-NEXT: s_endpgm

// v256 is not v0, so the halves keep their order.
kernel namesake, vgprs=512
  s_set_vgpr_msb 0x40
  ds_load_2addr_b32 v[0:1], v0 offset1:1
  s_endpgm
end namesake
// CHECK-LABEL: <namesake>:
// CHECK-NEXT: s_set_vgpr_msb 64
// CHECK-NEXT: ds_load_b32 v0, v0
// CHECK-NEXT: ds_load_b32 v1, v0 offset:4

// The paths disagree, but one order without a switch suits both.
kernel either, vgprs=512
  s_cbranch_scc0 1f
  s_set_vgpr_msb 0x40
1:ds_load_2addr_b32 v[0:1], v0 offset1:1
  s_endpgm
end either
// CHECK-LABEL: <either>:
// CHECK: s_set_vgpr_msb 64
// CHECK-NEXT: ds_load_b32 v1, v0 offset:4
// CHECK-NEXT: ds_load_b32 v0, v0

// A write of any field of MODE sets the banks: bits 19:18 are SRC2.
kernel through_mode, vgprs=512
  s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), 1 << 18
  ds_store_2addr_b32 v0, v1, v2 offset1:1
  s_endpgm
end through_mode
// CHECK-LABEL: <through_mode>:
// CHECK: ds_store_b32 v0, v1
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: s_set_vgpr_msb 0x1014

.else
kernel k, vgprs=1024, workgroup=128
.if CASE == 1
  s_cbranch_scc0 site
  s_set_vgpr_msb 0x10
.elseif CASE == 2
  s_setreg_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), s0
.elseif CASE == 3
  // The hardware can lose this switch.
  s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1
  s_set_vgpr_msb 0x10
.endif
.if CASE < 4
site: ds_store_2addr_b32 v0, v1, v2 offset1:1
// REFUSED-COUNT-3: k at <site>: `ds_store_2addr_b32 v0, v1, v2 offset1:1`: its patch must switch VGPR banks, and the paths to it do not show one bank mode (R4-two-address-ds)
.else
  s_set_vgpr_msb 0xc0
site: ds_load_2addr_b64 v[254:257], v0 offset1:1
// REFUSED: k at <site>: `ds_load_2addr_b64 v[254:257], v0 offset1:1`: an operand lies past v1023 (R4-two-address-ds)
.endif
  s_endpgm
end k
.endif
metadata
