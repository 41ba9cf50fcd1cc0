// Two v_nop stand directly in front of a write of MODE, on every path.

// RUN: %patch 0 | %check
// RUN: %unchanged 1

.include "kernel.inc"
kernel k
.if CASE == 0
  s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1
// CHECK: <k>:
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_nop
// CHECK-NEXT: s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1

  v_nop
  s_setreg_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), s0
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_nop
// CHECK-NEXT: s_setreg_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), s0

  // Neither s_nop nor a literal with the bits of v_nop counts.
  s_nop 0
  s_mov_b32 s2, 0x7e000000
  s_setreg_b32 hwreg(HW_REG_WAVE_MODE), s1
// CHECK-NEXT: s_nop 0
// CHECK-NEXT: s_mov_b32 s2, 0x7e000000
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_nop
// CHECK-NEXT: s_setreg_b32 hwreg(HW_REG_WAVE_MODE), s1

  // Nor do those that a branch skips. It lands on the new ones.
  s_cbranch_scc0 1f
  v_nop
  v_nop
1:s_setreg_b32 hwreg(HW_REG_WAVE_MODE), s2
// CHECK-NEXT: s_cbranch_scc0 2
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_nop
// CHECK-NEXT: s_setreg_b32 hwreg(HW_REG_WAVE_MODE), s2

.else
  v_nop
  v_nop
  s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1
  s_setreg_imm32_b32 hwreg(26, 0, 2), 2
  s_getreg_b32 s2, hwreg(HW_REG_WAVE_MODE)
  s_set_vgpr_msb 0
  s_round_mode 0
  s_denorm_mode 0
.endif
  s_endpgm
end k
metadata
