// The order in which a scratch VGPR is chosen, shown by where R5 forms its address.

// RUN: %patch 0 | %check

.include "kernel.inc"
.include "registers.inc"
// The allocation is rounded up to 16, so this one is free.
kernel spare, vgprs=9
  ds_store_addtid_b32 v8
  s_endpgm
end spare
// CHECK-LABEL: <spare>:
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_mbcnt_lo_u32_b32 v9, -1, 0

// A dead register may still be the destination or the source of a memory instruction.
kernel dead, vgprs=16
  ds_store_addtid_b32 v0
  v_mov_b32 v9, 0
  read vgpr, 0, 15
  s_endpgm
end dead
// CHECK-LABEL: <dead>:
// CHECK-NEXT: s_wait_loadcnt_dscnt 0x0
// CHECK-NEXT: s_wait_xcnt 0x0
// CHECK-NEXT: s_wait_alu depctr_vm_vsrc(0)
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_mbcnt_lo_u32_b32 v9, -1, 0

// None of these writes ends the old value's life.
kernel seemingly_dead, vgprs=16
  ds_store_addtid_b32 v0
  v_fmac_f32 v1, v0, v0
  v_mov_b16 v2.l, 0
  v_writelane_b32 v3, s0, 0
  v_mov_b32_dpp v4, v0 row_shr:1
  ds_load_u16_d16 v5, v0
  s_cbranch_scc0 1f
  v_mov_b32 v6, 0
1:s_mov_b32 exec_lo, 1
  v_mov_b32 v7, 0
  s_mov_b32 exec_lo, -1
  read vgpr, 0, 15
  s_endpgm
end seemingly_dead
// CHECK-LABEL: <seemingly_dead>:
// CHECK-NEXT: v_nop
// CHECK-NEXT: v_mbcnt_lo_u32_b32 v16, -1, 0

// An indexed read can reach any register, so none is unnamed; but v3 is dead behind it.
kernel indexed, vgprs=16
  v_movrels_b32 v3, v0
  ds_store_addtid_b32 v0
  read vgpr, 0, 2
  s_endpgm
end indexed
// CHECK-LABEL: <indexed>:
// CHECK: s_wait_loadcnt_dscnt 0x0
// CHECK: v_mbcnt_lo_u32_b32 v3, -1, 0
metadata
