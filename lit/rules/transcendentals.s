// A transcendental instruction runs beside the next vector instruction, which must not write its
// source. Waits do not part them, so a patch opens with v_nop unless it knows what ran last.

// RUN: %patch 0 | grep -v s_wait | %check

.include "kernel.inc"
kernel k
  v_exp_f32 v1, v2
  s_nop 1
  ds_load_addtid_b32 v2
// CHECK: s_nop 1
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_mbcnt_lo_u32_b32 v2, -1, 0

  v_exp_f32 v1, v3
  v_mov_b32 v4, 0
  ds_load_addtid_b32 v3
// CHECK: v_mov_b32_e32 v4, 0
// CHECK-NEXT: v_mbcnt_lo_u32_b32 v3, -1, 0

  v_rcp_f32 v1, v5
  s_cbranch_scc0 1f
  v_mov_b32 v4, 1
1:ds_load_addtid_b32 v5
// CHECK: v_mov_b32_e32 v4, 1
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_mbcnt_lo_u32_b32 v5, -1, 0
  s_endpgm
end k
metadata
